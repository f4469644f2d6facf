//! The time by which things are deleted. A clock that has leapt cannot be told from a long pause,
//! so it is believed only once it has been seen to run on from there for a day.

use serde::{Deserialize, Serialize};

use super::{DAY, Store, StoreError};
use crate::base::time::{HOUR, Milliseconds};

pub(in crate::proxy) const LIFETIME: Milliseconds = 30 * DAY;
/// A clock that moves further than this between two readings has leapt.
pub(in crate::proxy) const LEAP: Milliseconds = 2 * DAY;
/// How much later a second reading must be to confirm a leap. After more than a year it is another leap.
const CONFIRMATION: std::ops::Range<Milliseconds> = DAY..366 * DAY;

/// Rounded up to the hour, so that a conversation's older records need renewing only once an hour
/// and still never expire before its newest.
pub(in crate::proxy) fn expiry(used: Milliseconds) -> Milliseconds {
    (used / HOUR * HOUR).saturating_add(HOUR + LIFETIME)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Readings {
    trusted: Milliseconds,
    /// The first reading after a leap.
    doubted: Option<Milliseconds>,
}

impl Readings {
    fn then(self, now: Milliseconds) -> Self {
        if now.abs_diff(self.trusted) <= LEAP.unsigned_abs() {
            return Self { trusted: now, doubted: None };
        }
        match self.doubted.map(|doubted| (doubted, now.saturating_sub(doubted))) {
            Some((doubted, since)) if CONFIRMATION.contains(&since) => Self { trusted: doubted, doubted: Some(now) },
            Some((_, 0..DAY)) => self,
            _ => Self { doubted: Some(now), ..self },
        }
    }
}

impl dyn Store {
    /// Takes in a reading of the clock, and returns the newest one that is believed. The store and
    /// each folder are a `subject` of their own. `last_use` stands in where there is no earlier reading.
    pub fn trusted_time(
        &self,
        subject: &str,
        now: Milliseconds,
        last_use: impl FnOnce() -> Result<Milliseconds, StoreError>,
    ) -> Result<Milliseconds, StoreError> {
        let earlier = match self.readings(subject)?.and_then(|stored| serde_json::from_slice(&stored).ok()) {
            Some(earlier) => earlier,
            None => Readings { trusted: last_use()?, doubted: None },
        };
        let readings = earlier.then(now);
        self.set_readings(subject, &serde_json::to_vec(&readings)?)?;
        Ok(readings.trusted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The day that is trusted after readings on these days, from day 0 on.
    fn trusted_after(days: &[f64]) -> f64 {
        let readings = days.iter().map(|day| (day * DAY as f64) as Milliseconds);
        readings.fold(Readings { trusted: 0, doubted: None }, Readings::then).trusted as f64 / DAY as f64
    }

    #[test]
    fn a_clock_that_runs_on_is_believed() {
        assert_eq!(trusted_after(&[0.5, 2.0, 1.5, 3.0]), 3.0);
    }

    #[test]
    fn a_leap_is_not_believed_however_often_it_is_seen() {
        assert_eq!(trusted_after(&[4000.0, 4000.25, 4000.5]), 0.0);
        assert_eq!(trusted_after(&[-9000.0, 4000.0, 8000.0, 40.0]), 0.0);
        assert_eq!(trusted_after(&[4000.0, 1.0, 4001.0, 2.0, 4002.0]), 2.0);
    }

    #[test]
    fn a_pause_is_believed_a_day_later() {
        assert_eq!(trusted_after(&[45.0, 45.5, 46.0]), 45.0);
        assert_eq!(trusted_after(&[45.0, 46.0, 46.25]), 46.25);
        assert_eq!(trusted_after(&[45.0, 90.0, 135.0]), 90.0);
        assert_eq!(trusted_after(&[-4000.0, -3999.0, -3998.5]), -3998.5);
    }
}
