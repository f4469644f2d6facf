//! Running a log again, request by request, through the same call as a live request. Snapshots and
//! the simulator watch it.

mod requests;
pub(crate) mod scenario;
pub(crate) mod simulate;
pub(crate) mod snapshot;
#[cfg(test)]
mod tests;
pub(crate) mod tuning;

use std::time::Duration;

use oxc_index::IndexVec;

pub(crate) use requests::LoggedRequest;
pub use simulate::Totals;

use crate::base::time;
use crate::conversation::{Document, Redacted};
use crate::error::Error;
use crate::evaluate::{Detail, Options, Outcome, Request};
use crate::guard;
use crate::prune::Policy;
use crate::read;
use crate::session::CachedDocument;
use crate::state::State;
use simulate::Simulation;
use snapshot::SnapshotWriter;

oxc_index::define_index_type! {
    /// One of a log's requests, in the log's order.
    pub(crate) struct RequestIndex = usize;
}

/// A log's requests, read once for any number of policies.
///
/// ```
/// # let log = std::fs::read("examples/logs/pi-refactor.jsonl")?;
/// use secateur::{Options, Policy, Replay};
///
/// let replay = Replay::new(&log, &Options::default())?;
/// let totals = replay.price(&Policy::load("thrifty")?);
/// assert!(totals.net_saving > Some(0.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Replay<'a> {
    pub(crate) cached: CachedDocument<'a>,
    pub(crate) requests: IndexVec<RequestIndex, LoggedRequest>,
    options: Options,
    /// What a policy's guards have changed, if this is the log as they leave it.
    redacted: Option<&'a Redacted>,
}

impl<'a> Replay<'a> {
    /// Reads a log, or a request as the conversation that led to it. With a model in the options, it
    /// is replayed as if on that one. Its own timestamps count, and not the options' times.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if the input is not a conversation.
    pub fn new(input: &'a [u8], options: &Options) -> Result<Self, Error> {
        let cached = CachedDocument::new(read::every_request(input, options.format)?);
        Ok(Self { requests: requests::of(&cached, options), cached, options: options.clone(), redacted: None })
    }

    /// Fills each pause with requests that repeat the one before it at this interval, and so restart `idle`.
    #[must_use]
    pub fn with_heartbeats(mut self, every: Duration) -> Self {
        requests::add_heartbeats(&mut self.requests, time::milliseconds(every));
        self
    }

    /// Gives times to a log that has none: this pause before each new turn, and also after `every` so
    /// many requests, and a few seconds before any other request.
    #[must_use]
    pub fn with_pauses(mut self, pause: Duration, every: Option<u32>) -> Self {
        requests::add_pauses(&mut self.requests, &self.cached.document, time::milliseconds(pause), every);
        self
    }

    /// What the log costs under a policy, as `secateur simulate` reports it.
    pub fn price(&self, policy: &Policy) -> Totals {
        self.under(policy, |guarded| {
            let simulation = Simulation::new(guarded.replay);
            simulation.totals(&simulation.price(guarded))
        })
    }

    /// Every edit that a policy makes, as the body of a snapshot of `secateur test`.
    pub fn snapshot(&self, policy: &Policy) -> String {
        let mut writer = SnapshotWriter::new(self);
        self.under(policy, |guarded| guarded.run(Detail::Edits, |request, outcome| writer.observe(request, outcome)));
        writer.body()
    }

    /// A hash for each request that a fork or a resumed conversation would repeat. Times stay out of
    /// it, since a fork can write its own.
    pub(crate) fn identities(&self) -> Vec<u64> {
        use std::hash::BuildHasher;
        let identity = |logged: &LoggedRequest| {
            let key = logged.reply.or(logged.history).map(|node| self.cached.fingerprints()[node].key);
            let usage = logged.usage.map(|usage| [usage.uncached, usage.read, usage.written]);
            foldhash::quality::FixedState::default().hash_one((key.map(|key| [key.history.0, key.details.0]), usage))
        };
        self.requests.iter().map(identity).collect()
    }

    pub(crate) fn document(&self) -> &Document<'a> {
        &self.cached.document
    }

    pub(crate) fn request(&self, index: RequestIndex) -> Request<'_> {
        Request { redacted: self.redacted, ..self.requests[index].request(&self.cached, &self.options) }
    }

    /// Works on the log as a policy's guards leave it, which is the only way to run that policy.
    pub(crate) fn under<T>(&self, policy: &Policy, work: impl FnOnce(Guarded<'_>) -> T) -> T {
        let redacted = guard::redact(&policy.program, &Request::next(&self.cached, &self.options));
        let Some(redacted) = redacted else { return work(Guarded { replay: self, policy }) };
        let cached = match read::every_request(redacted.text.as_bytes(), self.options.format) {
            Ok(document) => CachedDocument::new(document),
            Err(error) => {
                let mut nothing = CachedDocument::of_text_alone("");
                nothing.document.notes.push(format!("it cannot be read once its guards have run: {}", error.cause));
                nothing
            }
        };
        let mut requests = requests::of(&cached, &self.options);
        requests.iter_mut().zip(&self.requests).for_each(|(logged, original)| logged.take_setting_of(original));
        let replay = Replay { cached, requests, options: self.options.clone(), redacted: Some(&redacted) };
        work(Guarded { replay: &replay, policy })
    }
}

/// A policy, and a log that its guards have been over.
#[derive(Clone, Copy)]
pub(crate) struct Guarded<'g> {
    pub replay: &'g Replay<'g>,
    policy: &'g Policy,
}

impl Guarded<'_> {
    /// Shows each request's outcome to `observe`.
    pub fn run(self, detail: Detail, mut observe: impl FnMut(RequestIndex, &Outcome<'_>)) {
        let Self { replay, policy } = self;
        let mut state = State::default();
        replay.cached.memo.open(replay.document());
        let mut previous: Option<(Option<&str>, Outcome<'_>)> = None;
        for index in replay.requests.indices() {
            let request = Request { detail, ..replay.request(index) };
            let on_this_model = previous.take().filter(|(model, _)| *model == request.model_id);
            let on_this_model = on_this_model.map(|(_, outcome)| outcome);
            let mut outcome = policy.decide_after(on_this_model, &request, Some(&state));
            observe(index, &outcome);
            outcome.bookkeeping.new_records.drain(..).for_each(|record| state.insert(record));
            previous = Some((request.model_id, outcome));
        }
    }
}

impl std::fmt::Debug for Replay<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Replay").field("requests", &self.requests.len()).finish_non_exhaustive()
    }
}
