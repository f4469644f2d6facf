//! Choosing among policies on some logs, so that the others can say what the choice is worth.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::simulate::{Measures, Session, Totals};

/// The logs, parted into those to choose on and those to check the choice on. Each log has a session for each candidate.
pub(crate) struct Halves<'h> {
    choosing: Vec<&'h [Session]>,
    held_out: Vec<&'h [Session]>,
    /// "project", or "log" where that would leave one half with next to nothing.
    pub parted_by: &'static str,
}

fn cost(logs: &[&[Session]]) -> f64 {
    logs.iter().filter_map(|sessions| sessions[0].totals.baseline_cost).sum()
}

impl<'h> Halves<'h> {
    /// Parts the logs by their cost without pruning, so that no candidate bears on the halves. `None` if one
    /// half would be too small to show anything.
    pub fn of(logs: &[&'h [Session]]) -> Option<Self> {
        const LEAST_SHARE: f64 = 0.2;
        let is_even = |halves: &Self| cost(&halves.held_out).min(cost(&halves.choosing)) > LEAST_SHARE * cost(logs);
        let by_project = Self::parted(logs, "project", |session| session.project.as_deref().unwrap_or(&session.file));
        [by_project, Self::parted(logs, "log", |session| &session.file)].into_iter().find(is_even)
    }

    /// Gives each group of logs, the costliest first, to the half that has cost less so far.
    fn parted(logs: &[&'h [Session]], parted_by: &'static str, group_of: fn(&Session) -> &str) -> Self {
        let mut groups = BTreeMap::<&str, Vec<&'h [Session]>>::new();
        for sessions in logs.iter().filter(|sessions| sessions[0].totals.baseline_cost > Some(0.0)) {
            groups.entry(group_of(&sessions[0])).or_default().push(sessions);
        }
        let mut groups: Vec<_> = groups.into_values().map(|group| (cost(&group), group)).collect();
        groups.sort_by(|left, right| right.0.total_cmp(&left.0));
        let (mut halves, mut lead) = (Self { choosing: Vec::new(), held_out: Vec::new(), parted_by }, 0.0);
        for (cost, group) in groups {
            let (half, sign) = if lead > 0.0 { (&mut halves.held_out, -1.0) } else { (&mut halves.choosing, 1.0) };
            half.extend(group);
            lead += sign * cost;
        }
        halves
    }

    fn choosing(&self, candidate: usize) -> Measures {
        Measures::of(self.choosing.iter().map(|sessions| &sessions[candidate]))
    }

    pub fn held_out_projects(&self) -> Vec<&str> {
        let projects = self.held_out.iter().filter_map(|sessions| sessions[0].project.as_deref());
        projects.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn held_out(&self, candidate: usize) -> Measures {
        Measures::of(self.held_out.iter().map(|sessions| &sessions[candidate]))
    }
}

/// Which candidate is best, and whether that holds on the held-out logs. Candidate 0 is the policy as it is.
pub(crate) struct Verdict {
    /// Each candidate's measures on the logs that the choice was made on.
    pub choosing: Vec<Measures>,
    /// The best candidate on those logs.
    pub chosen: usize,
    pub held_out: HeldOut,
    /// The candidate to use: the chosen one if it beats the policy as it is on the held-out logs too, and else 0.
    pub recommended: usize,
    pub warning: Option<Warning>,
}

/// Measures on the held-out logs. The other candidates have none, so that nobody is tempted to choose by these.
#[derive(Serialize)]
pub(crate) struct HeldOut {
    pub as_it_is: Measures,
    pub chosen: Measures,
}

/// Why a choice is not to be trusted. All but the first are about the held-out logs.
#[derive(Clone, Copy)]
pub(crate) enum Warning {
    NoneUnderCeiling,
    OverCeiling,
    NoBetter,
    PruningLoses,
}

impl Verdict {
    /// `most_misses` is the ceiling on misses, as a share of requests.
    pub fn of(halves: &Halves<'_>, candidates: usize, most_misses: f64) -> Self {
        let choosing: Vec<Measures> = (0..candidates).map(|candidate| halves.choosing(candidate)).collect();
        let best = best(choosing.iter().map(|measures| &measures.totals), most_misses);
        let chosen = best.unwrap_or(0);
        let held_out = HeldOut { as_it_is: halves.held_out(0), chosen: halves.held_out(chosen) };
        let (before, after) = (held_out.as_it_is.totals, held_out.chosen.totals);
        let warning = if best.is_none() {
            Some(Warning::NoneUnderCeiling)
        } else if after.miss_rate > most_misses {
            Some(Warning::OverCeiling)
        } else if chosen > 0 && after.net_saving <= before.net_saving {
            Some(Warning::NoBetter)
        } else if after.net_saving < Some(0.0) {
            Some(Warning::PruningLoses)
        } else {
            None
        };
        let has_held = after.miss_rate <= most_misses && after.net_saving > before.net_saving;
        Self { choosing, chosen, held_out, recommended: if has_held { chosen } else { 0 }, warning }
    }
}

/// The candidate that saves most within the ceiling on misses, and of equals the first.
fn best<'t>(candidates: impl Iterator<Item = &'t Totals>, most_misses: f64) -> Option<usize> {
    let allowed = candidates.enumerate().filter(|(_, totals)| totals.miss_rate <= most_misses);
    allowed.reduce(|best, next| if next.1.net_saving > best.1.net_saving { next } else { best }).map(|(index, _)| index)
}
