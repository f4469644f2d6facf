//! Hosts the engine: finds a request's records, evaluates it, and makes its new edits durable.

use super::body::Fault;
use super::calibration::{Calibration, Sample};
use super::records::{Lineage, Records, Saved};
use super::reload::LivePolicy;
use super::report::Finding;
use crate::document::Document;
use crate::evaluate::{Memo, Outcome, Request, evaluate};
use crate::formats::api::Endpoint;
use crate::state::{Digest, Record};
use crate::time::Milliseconds;
use crate::{Format, Options, Pruned};

/// After a lost race the request is a recorded one, which cannot lose again unless the store forgets.
const ATTEMPTS: usize = 3;

pub(super) struct Pruner {
    pub policy: LivePolicy,
    pub records: Records,
    pub calibration: Calibration,
    pub shadow: bool,
    options: Options,
}

pub(super) struct Prepared {
    /// Absent if the request goes on as it came.
    pub body: Option<Vec<u8>>,
    pub finding: Finding,
    pub sequel: Option<Sequel>,
}

/// What is left to do once the provider has accepted the request.
pub(super) struct Sequel {
    pub format: Format,
    pub sample: Option<Sample>,
    /// What was sent while the store was down. A refused request leaves none: it may have been
    /// refused for lacking edits that only the store knows, and its retry must find them.
    pub unsaved: Option<Record>,
}

impl Pruner {
    pub fn new(policy: LivePolicy, options: Options, records: Records, shadow: bool) -> Self {
        Self { policy, records, calibration: Calibration::new(), shadow, options }
    }

    pub fn prepare(&self, endpoint: &Endpoint, body: &[u8], now: Milliseconds) -> Result<Prepared, Fault> {
        let within = endpoint.request_within(body);
        let (before, input, after) = (&body[..within.start], &body[within.clone()], &body[within.end..]);
        let document =
            Document::read(input, Some(endpoint.format)).map_err(|error| Fault::Unreadable(error.to_string()))?;
        let options = Options { model: self.options.model.clone().or(endpoint.model.clone()), ..self.options.clone() };
        let mut request = Request::next(&document, &options, now);
        let prefixes = prefixes(&document);
        let model = Digest::of(request.model_id.unwrap_or_default().as_bytes());
        let previous = self.calibration.latest(&prefixes, model);
        request.tokens_per_char = previous.and_then(|reading| reading.tokens_per_char());

        let finish = |outcome: Outcome<'_>, circumstance: Option<&str>, unsaved: Option<Record>| {
            let chars = if self.shadow { outcome.view.original_total } else { outcome.view.total }.billed;
            let sample = prefixes.last().map(|&history| Sample { history, model, chars, previous });
            let pruned = Pruned::new(input, outcome);
            let body = (pruned.is_changed() && !self.shadow).then(|| {
                let body = pruned.to_vec();
                if before.is_empty() { body } else { [before, &body, after].concat() }
            });
            let finding = Finding::of(pruned.decisions, circumstance);
            Prepared {
                body,
                finding: Finding { tokens_per_char: request.tokens_per_char, ..finding },
                sequel: (!endpoint.counts_tokens).then_some(Sequel { format: endpoint.format, sample, unsaved }),
            }
        };

        let program = &self.policy.current().program;
        let mut lineage = self.records.find(&prefixes, now);
        for _ in 0..ATTEMPTS {
            if endpoint.counts_tokens || !lineage.is_from_store {
                break;
            }
            let state = lineage.to_state();
            let outcome = evaluate(program, &request, Some(&state), &Memo::default());
            match outcome.record.as_ref().map_or(Saved::Yes, |record| self.records.save(record, &lineage, now)) {
                Saved::Yes => {
                    // On every request, this is the sign of a client that rewrites its own history.
                    let is_stranger =
                        outcome.record.is_some() && lineage.newest().is_none() && !document.exchanges.is_empty();
                    let circumstance = is_stranger.then_some("no earlier request of this conversation is recorded");
                    return Ok(finish(outcome, circumstance, None));
                }
                Saved::AnotherWasFirst => lineage = self.records.find(&prefixes, now),
                Saved::StoreIsDown => break,
            }
        }
        let state = lineage.to_state();
        let outcome = evaluate(program, &Request { replays_only: true, ..request }, Some(&state), &Memo::default());
        Ok(if endpoint.counts_tokens {
            finish(outcome, Some("a token count"), None)
        } else {
            finish(
                outcome,
                Some("the store is down"),
                prefixes.last().map(|history| as_replayed(*history, &lineage, now)),
            )
        })
    }
}

/// The hashes under which the request and those that it may extend are recorded, oldest first.
fn prefixes(document: &Document<'_>) -> Vec<Digest> {
    // Where the server holds the history, the engine neither reads nor leaves a record.
    let nodes = document.history(document.tip.filter(|_| !document.envelope.held_by_server));
    let mut prefixes: Vec<Digest> = nodes.into_iter().map(|node| document.history_digest(node)).collect();
    prefixes.dedup();
    prefixes
}

/// The record of a request that was sent with its inherited edits and no others.
fn as_replayed(history: Digest, lineage: &Lineage, now: Milliseconds) -> Record {
    match lineage.newest() {
        Some(same) if same.history == history => Record { repeated: Some(now), ..same.clone() },
        parent => Record { history, parent: parent.map(|parent| parent.history), time: Some(now), ..Record::default() },
    }
}
