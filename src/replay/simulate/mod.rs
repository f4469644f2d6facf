//! Pricing a log under a policy. `docs/savings.md` gives the method.

mod account;
mod comparison;
mod meter;
mod misses;
mod output;
mod session;
mod shapes;
mod sources;
mod totals;

use oxc_index::IndexVec;

pub use totals::Totals;
pub(crate) use {
    comparison::{Comparison, Measures},
    session::Session,
    sources::TokenSources,
};

use super::{Guarded, Replay, RequestIndex};
use crate::evaluate::Detail;
use crate::pricing::Charge;

use account::{Account, Changes};
use meter::Meter;
use misses::{LogIndex, Miss};
use shapes::Shapes;

/// What pricing a log needs, whatever the policy.
pub(crate) struct Simulation<'r> {
    replay: &'r Replay<'r>,
    shapes: Shapes,
    log_index: LogIndex<'r>,
    /// Each request with no pruning.
    baseline: IndexVec<RequestIndex, Charge>,
}

/// A log under one policy, request by request.
#[derive(Default)]
pub(crate) struct Priced {
    pub gross: IndexVec<RequestIndex, Charge>,
    /// With misses and dropped thinking charged.
    pub net: IndexVec<RequestIndex, Charge>,
    /// The requests with new edits.
    pub rounds: Vec<RequestIndex>,
    pub misses: Vec<Miss>,
    pub unseen_losses: usize,
    /// The requests that were over a budget.
    pub budgets_unmet: usize,
}

impl<'r> Simulation<'r> {
    pub fn new(replay: &'r Replay<'r>) -> Self {
        let (shapes, mut baseline) = (shapes::of(replay), Account::default());
        for (index, shape) in shapes.requests.iter_enumerated() {
            baseline.add(&replay.requests[index], &replay.request(index), shape, Changes::NONE);
        }
        Self { replay, shapes, log_index: LogIndex::new(replay.document()), baseline: baseline.charges }
    }

    pub fn meter(&self) -> Meter<'_> {
        Meter::new(self)
    }

    /// [`Replay::under`], with this simulation unless the guards have changed the log.
    pub fn under<T>(&self, policy: &crate::prune::Policy, work: impl FnOnce(&Simulation<'_>, Guarded<'_>) -> T) -> T {
        self.replay.under(policy, |guarded| match guarded.replay.redacted {
            Some(_) => work(&Simulation::new(guarded.replay), guarded),
            None => work(self, guarded),
        })
    }

    pub fn price(&self, guarded: Guarded<'_>) -> Priced {
        let mut meter = self.meter();
        guarded.run(Detail::Edits, |request, outcome| meter.observe(request, outcome));
        meter.finish()
    }

    /// The log with no pruning, in the shape of a policy's result.
    pub fn unpruned(&self) -> Priced {
        Priced { gross: self.baseline.clone(), net: self.baseline.clone(), ..Priced::default() }
    }
}
