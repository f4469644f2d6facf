//! What each live conversation's replies have reported. A log holds its usage; a request body does not.

use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use crate::base::Digest;
use crate::conversation::{NodeId, Usage};
use crate::evaluate::Request;
use crate::pricing::{Addition, Calibration};

/// A few for each live conversation are enough; the rest are forgotten.
const REMEMBERED_REQUESTS: u64 = 10_000;

/// By the hash of a request's history.
pub(super) struct UsageMemory(Cache<Digest, ReportedUsage>);

#[derive(Clone)]
pub(super) struct ReportedUsage {
    /// Stands for the model, whose tokenizer it is.
    model: Digest,
    tokens: f64,
    pub calibration: Calibration,
    /// The provider used its cache. A gateway can add markers that the request does not have.
    pub is_cached: bool,
}

/// A request that awaits its usage.
#[derive(Clone)]
pub(super) struct PendingUsage {
    history: Digest,
    model: Digest,
    /// The usage of the newest request that this one extends.
    pub previous: Option<ReportedUsage>,
    /// What this request adds to that one, if they differ in nothing else.
    pub addition: Option<Addition>,
}

impl UsageMemory {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(REMEMBERED_REQUESTS).eviction_policy(EvictionPolicy::lru()).build())
    }

    /// `None` where the server holds the history, since a request's size then says nothing about its tokens.
    pub fn await_usage(&self, request: &Request<'_>) -> Option<PendingUsage> {
        let document = request.document;
        let tip = request.tip.filter(|_| !document.envelope.held_by_server)?;
        let history = |node: NodeId| request.cached.fingerprints()[node].key.history;
        let model = Digest::of(request.model_id.unwrap_or("").as_bytes());
        let newest = document.backwards(Some(tip)).find_map(|node| Some((history(node), self.0.get(&history(node))?)));
        let (extended, previous) = newest.filter(|(_, previous)| previous.model == model).unzip();
        let is_all_that_is_new =
            |addition: &Addition| document.exchanges[addition.previous].history.map(history) == extended;
        let addition = Addition::at(document, Some(tip)).filter(is_all_that_is_new);
        Some(PendingUsage { history: history(tip), model, previous, addition })
    }

    /// Returns the conversation's tokens for each character, if they are known by now.
    pub fn learn(
        &self,
        PendingUsage { history, model, previous, addition }: PendingUsage,
        usage: Usage,
    ) -> Option<f64> {
        let (tokens, is_cached) = (usage.prompt(), usage.read > 0 || usage.written > 0);
        let mut calibration = Calibration::default();
        if let Some(previous) = previous {
            calibration = previous.calibration;
            addition.into_iter().for_each(|addition| calibration.learn(addition, tokens - previous.tokens));
        }
        let tokens_per_char = calibration.tokens_per_char();
        self.0.insert(history, ReportedUsage { model, tokens, calibration, is_cached });
        tokens_per_char
    }
}
