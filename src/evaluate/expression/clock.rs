//! How long ago the conversation was last heard from, and what the provider's cache still holds of it.

use crate::base::time::{self, Milliseconds};
use crate::evaluate::{Draft, Inheritance, Request};
use crate::pricing::{Footprint, Warmth};
use crate::state::{CacheEntry, Record};

pub(crate) struct Clock {
    pub idle: Option<Milliseconds>,
    pub cache: Warmth,
    /// The previous request is cached, but only for another model.
    pub has_switched: bool,
    /// A caller can state an `idle` that the recorded times do not bear out. They are then all moved
    /// by this much, so that the previous request is that long ago.
    shift: Milliseconds,
}

fn cache_for<'r>(record: &'r Record, model: Option<&str>) -> Option<&'r CacheEntry> {
    record.caches.iter().filter(|cache| cache.is_of(model)).max_by_key(|cache| cache.used)
}

/// What a recorded request left in the cache that `this` request uses.
fn footprint(record: &Record, this: &Footprint, shift: Milliseconds) -> Footprint {
    let entry = cache_for(record, this.model.as_deref());
    Footprint {
        time: entry.and_then(|entry| entry.used).map(|used| used.saturating_add(shift)),
        lifetime: entry.and_then(|entry| entry.lifetime.or(this.lifetime)),
        ..this.clone()
    }
}

impl Clock {
    pub fn new(request: &Request<'_>, inheritance: Option<Inheritance<'_>>, draft: &Draft<'_>) -> Self {
        let records = inheritance.map_or(&[][..], |inheritance| &inheritance.lineage.records);
        let last_logged = draft.logged_times.map(|[_, last]| last);
        let previous = records.last().and_then(|newest| newest.last_used()).or(last_logged);
        let idle = request.idle.or(time::elapsed(previous, request.now));
        let shift = match (request.idle, request.now, previous) {
            (Some(idle), Some(now), Some(previous)) => now.saturating_sub(idle).saturating_sub(previous),
            _ => 0,
        };

        let this = request.footprint(0);
        let (model, lifetime) = (&this.model, request.cache_lifetime);
        let cache = match this.warmth(records.iter().rev().map(|record| footprint(record, &this, shift))) {
            Warmth::Unknown => idle.map_or(Warmth::Unknown, |age| Warmth::Aged { age, lifetime }),
            known => known,
        };
        let is_alive = |entry: &CacheEntry| idle.is_some_and(|idle| idle < entry.lifetime.unwrap_or(lifetime));
        let has_switched = records.last().is_some_and(|previous| {
            cache_for(previous, model.as_deref()).is_none() && previous.caches.iter().any(is_alive)
        });
        Self { idle, cache, has_switched, shift }
    }

    pub fn since_edit(
        &self,
        request: &Request<'_>,
        inheritance: Option<Inheritance<'_>>,
        draft: &Draft<'_>,
    ) -> Option<Milliseconds> {
        let records = inheritance.map_or(&[][..], |inheritance| &inheritance.lineage.records);
        let last_round = records.iter().rfind(|record| !record.edits.is_empty()).or(records.first());
        let start = last_round.and_then(|record| record.time).or(draft.logged_times.map(|[first, _]| first));
        time::elapsed(start, request.now).max(self.idle)
    }

    /// The requests which this one extends, newest first. Without records, each reply stands for one.
    pub fn past(
        &self,
        request: &Request<'_>,
        inheritance: Option<Inheritance<'_>>,
        draft: &Draft<'_>,
    ) -> impl Iterator<Item = Footprint> + Clone {
        let inheritance = inheritance.filter(|inheritance| !inheritance.lineage.records.is_empty());
        let (like_this, shift) = (request.footprint(0), self.shift);
        let count = inheritance.map_or(draft.messages.len(), |inheritance| inheritance.lineage.records.len());
        (0..count).rev().filter_map(move |place| match inheritance {
            Some(inheritance) => {
                let record = &inheritance.lineage.records[place];
                let (length, first_change) = (inheritance.end(record).index(), inheritance.first_change(record));
                Some(Footprint { length, first_change, ..footprint(record, &like_this, shift) })
            }
            None => {
                let time = request.exchange(draft.messages.raw[place].original)?.time;
                Some(Footprint {
                    length: place,
                    time: time.map(|time| time.saturating_add(shift)),
                    ..like_this.clone()
                })
            }
        })
    }
}
