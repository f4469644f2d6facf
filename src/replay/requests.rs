//! The requests that a document records, each with its circumstances.

use std::sync::Arc;

use oxc_index::IndexVec;

use super::RequestIndex;
use crate::base::time::{self, Milliseconds};
use crate::conversation::{Document, Exchange, Role, Tip, Usage};
use crate::evaluate::{Options, Request};
use crate::pricing::{Calibration, Model};
use crate::session::CachedDocument;

pub(crate) struct LoggedRequest {
    pub history: Tip,
    pub reply: Tip,
    pub time: Option<Milliseconds>,
    pub usage: Option<Usage>,
    /// The usage that was billed, over all of the server's passes.
    pub billed: Option<Usage>,
    /// Another log has this request too, and it counts there.
    pub is_repeat: bool,
    /// It is from before the time that a report covers.
    pub is_too_old: bool,
    /// The size of its system prompt and tools, as far as the log has them.
    pub preamble: usize,
    is_cached: bool,
    /// The model that the replay sends it to.
    pub model_id: Option<Arc<str>>,
    pub model: Model,
    /// The model that really answered, whatever the replay imagines.
    pub original_model: Model,
    /// What the log shows of the cache's lifetime, if that holds for the replay's model too.
    cache_lifetime: Option<Milliseconds>,
    /// By the whole log's usage. Bills go by this.
    pub tokens_per_char: f64,
    /// By the usage before this request, which is all that a policy could have known.
    tokens_per_char_so_far: f64,
    /// The keep-alive requests since the log's previous request.
    pub heartbeats: Option<Heartbeats>,
}

#[derive(Clone, Copy)]
pub(crate) struct Heartbeats {
    pub count: i64,
    pub every: Milliseconds,
    pub last: Milliseconds,
}

pub(super) fn of(cached: &CachedDocument<'_>, options: &Options) -> IndexVec<RequestIndex, LoggedRequest> {
    let document = &cached.document;
    let has_usage = document.exchanges.iter().any(|exchange| exchange.usage.is_some());
    // Where a log has usage, a reply without any has failed or is part of the one before.
    let is_billed = |exchange: &&Exchange<'_>| {
        let was_answered = exchange.reply.is_some() && (exchange.usage.is_some() || !has_usage);
        exchange.history.is_some() && (was_answered || exchange.envelope.is_some())
    };
    // A request body is itself the last request of its conversation.
    let awaits_reply =
        !document.is_log && !has_usage && document.tip.is_some_and(|tip| document.message(tip).is_item());
    let last = awaits_reply.then(|| Exchange { history: document.tip, ..Exchange::default() });

    let mut known_models = foldhash::HashMap::default();
    let mut find = |id: Option<&str>| -> (Option<Arc<str>>, Model) {
        let id: Option<Arc<str>> = id.map(Arc::from);
        known_models.entry(id.clone()).or_insert_with(|| (id.clone(), options.models.find(id.as_deref()))).clone()
    };
    let mut calibration = Calibration::default();
    let mut requests = IndexVec::new();
    for exchange in document.exchanges.iter().filter(is_billed).chain(&last) {
        let logged_id = exchange.model.as_deref().or(document.envelope.model.as_deref());
        let (original_model, (model_id, model)) = (find(logged_id).1, find(options.model.as_deref().or(logged_id)));
        let lifetime = if document.is_log { exchange.cache_lifetime } else { document.envelope.asked_lifetime() };
        let on_this_model = |tokens_per_char: Option<f64>| {
            let on_original_model = tokens_per_char.unwrap_or(1.0 / original_model.chars_per_token);
            on_original_model * original_model.chars_per_token / model.chars_per_token
        };
        let envelope = exchange.envelope.as_deref().unwrap_or(&document.envelope);
        requests.push(LoggedRequest {
            history: exchange.history,
            reply: exchange.reply,
            time: exchange.time,
            usage: exchange.usage,
            billed: exchange.all_passes.or(exchange.usage),
            is_repeat: false,
            is_too_old: false,
            preamble: envelope.preamble,
            is_cached: envelope.is_cached(model.needs_marker),
            model_id,
            model,
            original_model,
            // Another provider would not have had the cache that this one was asked for.
            cache_lifetime: if model.provider == original_model.provider { lifetime } else { None },
            tokens_per_char: on_this_model(cached.tokens_per_char()),
            tokens_per_char_so_far: on_this_model(calibration.tokens_per_char()),
            heartbeats: None,
        });
        calibration.learn_exchange(document, exchange);
    }
    requests
}

pub(super) fn add_heartbeats(requests: &mut IndexVec<RequestIndex, LoggedRequest>, every: Milliseconds) {
    let mut previous = None;
    for logged in requests {
        logged.heartbeats = None;
        if let (Some(pause), Some(previous)) = (time::elapsed(previous, logged.time), previous)
            && every > 0
            && pause > every
        {
            let count = (pause - 1) / every;
            logged.heartbeats = Some(Heartbeats { count, every, last: previous + count * every });
        }
        previous = logged.time;
    }
}

pub(super) fn add_pauses(
    requests: &mut IndexVec<RequestIndex, LoggedRequest>,
    document: &Document<'_>,
    pause: Milliseconds,
    every: Option<u32>,
) {
    const STEP: Milliseconds = 10 * time::SECOND;
    if requests.iter().any(|logged| logged.time.is_some()) {
        return;
    }
    let mut now: Milliseconds = 0;
    for (logged, earlier) in requests.iter_mut().zip(0_u32..) {
        let mut messages = document.backwards(logged.history).map(|node| document.message(node).role);
        let is_new_turn = messages.find(|role| *role != Role::Aside) == Some(Role::Prompt);
        let pauses = is_new_turn || every.is_some_and(|every| earlier.is_multiple_of(every));
        now = now.saturating_add(if pauses { pause } else { STEP });
        logged.time = Some(now);
    }
}

impl LoggedRequest {
    /// Takes over what the replay's caller has set on the same request in another reading of the log.
    pub(super) fn take_setting_of(&mut self, other: &Self) {
        (self.time, self.heartbeats) = (other.time, other.heartbeats);
        (self.is_repeat, self.is_too_old) = (other.is_repeat, other.is_too_old);
    }

    /// Whether a report includes it. The others are still replayed, for their edits and their cache.
    pub fn counts(&self) -> bool {
        !self.is_repeat && !self.is_too_old
    }

    /// The replay's tokens for each one that the log reports.
    pub fn scale(&self) -> f64 {
        self.original_model.chars_per_token / self.model.chars_per_token
    }

    pub(super) fn request<'r>(&'r self, cached: &'r CachedDocument<'r>, options: &'r Options) -> Request<'r> {
        Request {
            tip: self.history,
            now: self.time,
            idle: time::elapsed(self.heartbeats.map(|heartbeats| heartbeats.last), self.time),
            cache_lifetime: self.cache_lifetime.unwrap_or(self.model.cache_lifetime),
            tokens_per_char: Some(self.tokens_per_char_so_far),
            is_cached: self.is_cached,
            imagined: options.model.is_some(),
            ..Request::for_model(cached, options, self.model_id.as_deref(), self.model)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LoggedRequest;
    use crate::conversation::Content;
    use crate::{Options, Replay};

    /// Each step at which a log's reported prompt changes by over 10,000 tokens more than its history explains,
    /// as the file's name and the thousands of tokens. A lost message, a false rewind or a missed compaction makes one.
    fn unexplained_jumps(folder: &str) -> Vec<(String, i64)> {
        let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
        let files: Vec<_> = files.filter(|entry| entry.file_type().is_file()).collect();
        assert!(!files.is_empty());
        let mut jumps = Vec::new();
        for file in files {
            let bytes = std::fs::read(file.path()).unwrap();
            let replay = Replay::new(&bytes, &Options::default()).unwrap();
            let document = replay.document();
            let length = |logged: &LoggedRequest| document.backwards(logged.history).count();
            let prompt = |logged: &LoggedRequest| logged.usage.unwrap().prompt();
            let unexplained = |logged: &LoggedRequest| {
                let history = document.backwards(logged.history).map(|node| Content::original(document.message(node)));
                let chars: usize = history.map(|content| content.bulk().billed).sum();
                prompt(logged) - chars as f64 * logged.tokens_per_char
            };
            // What is left over is the system prompt and the tools. A compaction adds files that no log holds.
            let is_compacted =
                |pair: &[LoggedRequest]| length(&pair[1]) < length(&pair[0]) && prompt(&pair[1]) < prompt(&pair[0]);
            let steps = replay.requests.raw.windows(2).filter(|pair| !is_compacted(pair));
            let changes = steps.map(|pair| unexplained(&pair[1]) - unexplained(&pair[0]));
            let name = file.file_name().to_string_lossy().into_owned();
            let large = changes.filter(|change| change.abs() > 10_000.0);
            jumps.extend(large.map(|change| (name.clone(), (change / 1000.0).round() as i64)));
        }
        jumps
    }

    #[test]
    fn the_example_logs_are_read_whole() {
        assert_eq!(unexplained_jumps("examples/logs"), []);
    }

    #[test]
    #[ignore = "needs the recorded logs in ../shared"]
    fn recorded_logs_are_read_whole() {
        // In each of these, the prompt once shrinks while the log's history does not.
        let known = [("entire-d-long.jsonl".to_owned(), -19), ("entire-e-microcompact.jsonl".to_owned(), -44)];
        assert_eq!(unexplained_jumps("../shared/transcripts"), known);
    }
}
