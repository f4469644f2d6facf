//! Running a log again, request by request, through the same evaluator as a live request.

use crate::document::{Document, Exchange, Tip, Usage};
use crate::evaluate::{Memo, Outcome, Request, evaluate};
use crate::models::Model;
use crate::time::{self, Milliseconds};
use crate::{Options, Policy, State};

/// A document's requests, worked out once for any number of policies.
pub(crate) struct Log<'d> {
    pub document: &'d Document<'d>,
    pub requests: Vec<Recorded<'d>>,
}

pub(crate) struct Recorded<'d> {
    pub request: Request<'d>,
    pub reply: Tip,
    pub usage: Option<Usage>,
    /// The model that really answered, whatever the replay imagines.
    pub original_model: Model,
    /// The keep-alive requests since the log's previous request.
    pub heartbeats: Option<Heartbeats>,
}

#[derive(Clone, Copy)]
pub(crate) struct Heartbeats {
    pub count: i64,
    pub every: Milliseconds,
    pub last: Milliseconds,
}

impl<'d> Log<'d> {
    pub fn new(document: &'d Document<'d>, options: &'d Options) -> Self {
        let next =
            Request { now: None, idle: None, imagined: options.model.is_some(), ..Request::next(document, options, 0) };
        let has_usage = document.exchanges.iter().any(|exchange| exchange.usage.is_some());
        let answered =
            document.exchanges.iter().filter(|exchange| exchange.reply.is_some() && exchange.history.is_some());
        // A request body is itself the last request of its conversation.
        let is_unanswered = |tip: &u32| !document.is_log && !has_usage && document.message(*tip).is_item();
        let last = document.tip.filter(is_unanswered).map(|tip| Exchange { history: Some(tip), ..Exchange::default() });
        let mut known_models = foldhash::HashMap::default();
        let mut record = |exchange: &Exchange<'_>, logged_id: Option<&'d str>| {
            let logged_id = logged_id.or(document.envelope.model.as_deref());
            let original_model = *known_models.entry(logged_id).or_insert_with(|| options.models.find(logged_id));
            let (model_id, model) =
                if next.imagined { (next.model_id, next.model) } else { (logged_id, original_model) };
            let logged_lifetime =
                if document.is_log { exchange.cache_lifetime } else { document.envelope.asked_lifetime() };
            // Another provider would not have had the cache that this one was asked for.
            let same_provider = model.long_write == original_model.long_write;
            let request = Request {
                tip: exchange.history,
                now: exchange.time,
                model_id,
                model,
                window: options.window(document, &model),
                cache_lifetime: logged_lifetime.filter(|_| same_provider).unwrap_or(model.cache_lifetime),
                tokens_per_char: document
                    .tokens_per_char()
                    .map(|rate| rate * original_model.chars_per_token / model.chars_per_token),
                ..next
            };
            Recorded { request, reply: exchange.reply, usage: exchange.usage, original_model, heartbeats: None }
        };
        // Where a log has usage, a reply without any has failed or is part of the one before.
        let billed = answered.filter(|exchange| exchange.usage.is_some() || !has_usage);
        let mut requests: Vec<_> = billed.map(|exchange| record(exchange, exchange.model.as_deref())).collect();
        requests.extend(last.map(|last| record(&last, None)));
        Self { document, requests }
    }

    /// Fills each pause with requests that repeat the one before it, and so restart `idle`.
    pub fn add_heartbeats(&mut self, every: Milliseconds) {
        let mut previous = None;
        for recorded in &mut self.requests {
            let now = recorded.request.now;
            let count = time::elapsed(previous, now)
                .and_then(|pause| (pause - 1).checked_div(every))
                .filter(|count| *count > 0);
            recorded.heartbeats = count.zip(previous).map(|(count, previous)| Heartbeats {
                count,
                every,
                last: previous + count * every,
            });
            recorded.request.idle = time::elapsed(recorded.heartbeats.map(|heartbeats| heartbeats.last), now);
            previous = now;
        }
    }

    /// Shows each request's outcome to `observe`, with its index.
    pub fn replay(&self, policy: &Policy, surveys_protections: bool, mut observe: impl FnMut(usize, &Outcome<'_>)) {
        let (mut state, memo) = (State::default(), Memo::new(self.document));
        for (index, recorded) in self.requests.iter().enumerate() {
            let request = Request { surveys_protections, ..recorded.request };
            let outcome = evaluate(&policy.program, &request, Some(&state), &memo);
            observe(index, &outcome);
            if let Some(record) = outcome.record {
                state.insert(record);
            }
        }
    }
}
