//! Codex's rollout logs: Responses items in order, among events.

use super::injected;
use super::log::LogReader;
use super::parts;
use super::request_format::RequestFormat;
use super::responses::Responses;
use crate::base::time::Milliseconds;
use crate::conversation::{Builder, ExchangeId, Output, Removal, Role, Tip, Usage};
use crate::harness::Harness;
use crate::json::Json;

pub(super) fn recognises(entry: Json<'_, '_>) -> bool {
    let [kind, payload] = entry.fields(["type", "payload"]);
    payload.is_object()
        && matches!(&*kind.word(), "session_meta" | "response_item" | "turn_context" | "event_msg" | "compacted")
}

#[derive(Default)]
pub(super) struct CodexLog {
    /// When the newest input arrived, which is when the next request leaves.
    ready: Option<Milliseconds>,
    /// The exchange that the next usage report is about.
    unreported: Option<ExchangeId>,
    /// The running total of the last report. Reports repeat, and then it has not moved.
    reported_total: Option<f64>,
    /// The history before each user turn, for a rollback.
    turns: Vec<Tip>,
}

impl<'a> LogReader<'a> for CodexLog {
    fn entry(&mut self, entry: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [kind, payload, timestamp] = entry.fields(["type", "payload", "timestamp"]);
        match &*kind.word() {
            "response_item" => {
                self.item(payload, parts::moment(timestamp), builder);
                // Reasoning that is removed takes its whole line along.
                let newest = builder.open_reply.and_then(|node| builder.message(node).thinking.last_mut());
                if let Some(thinking) = newest.filter(|_| payload.get("type").word() == "reasoning") {
                    thinking.removal = Removal::AfterItsTurn(vec![entry.span()]);
                }
            }
            "turn_context" if payload.get("model").is_set() => {
                builder.envelope.model = Some(payload.get("model").word())
            }
            "session_meta" => builder.envelope.folder = payload.get("cwd").string().map(|folder| folder.word()),
            "compacted" => self.compact(payload, parts::moment(timestamp), builder),
            "event_msg" => match &*payload.get("type").word() {
                "token_count" => self.report(payload.get("info"), builder),
                "thread_rolled_back" => self.roll_back(payload.get("num_turns").count(), builder),
                _ => {}
            },
            _ => {}
        }
    }

    fn finish(&mut self, _: &mut Builder<'a>) {}
}

impl CodexLog {
    fn item<'a>(&mut self, item: Json<'_, 'a>, time: Option<Milliseconds>, builder: &mut Builder<'a>) {
        let (before, known) = (builder.tip, builder.exchanges.next_idx());
        Responses.message(item, builder);
        let Some(node) = builder.tip.filter(|_| builder.tip != before) else { return };
        if let Some(exchange) = builder.exchanges.get_mut(known) {
            exchange.time = self.ready.or(time);
            exchange.model.clone_from(&builder.envelope.model);
            // Of two messages in one reply, the first marks the request.
            self.unreported = self.unreported.filter(|_| self.ready.is_none()).or(Some(known));
            self.ready = None;
            return;
        }
        self.ready = time;
        let message = builder.message(node);
        if message.role == Role::Prompt && injected::is_logged_notice(message, Harness::Codex) {
            message.role = Role::Aside;
        } else if message.role == Role::Prompt {
            self.turns.push(before);
        }
    }

    fn report(&mut self, info: Json<'_, '_>, builder: &mut Builder<'_>) {
        let [total, last, window] = info.fields(["total_token_usage", "last_token_usage", "model_context_window"]);
        builder.envelope.window = Some(window.count()).filter(|window| *window > 0).or(builder.envelope.window);
        let total = total.get("total_tokens").or(total.get("input_tokens")).number();
        if !last.is_object() || (total.is_some() && total == self.reported_total) {
            return;
        }
        self.reported_total = total;
        builder.open_reply = None;
        let [input, read, written] =
            last.fields(["input_tokens", "cached_input_tokens", "cache_write_input_tokens"]).map(Json::count);
        if let Some(exchange) = self.unreported.take().and_then(|index| builder.exchanges.get_mut(index)) {
            exchange.usage = Usage::within_prompt(input, read, written);
            let [tokens, thinking] = last.fields(["output_tokens", "reasoning_output_tokens"]);
            exchange.output = Output { tokens: tokens.count(), thinking: thinking.is_set().then(|| thinking.count()) };
        }
    }

    fn compact<'a>(&mut self, payload: Json<'_, 'a>, time: Option<Milliseconds>, builder: &mut Builder<'a>) {
        let known = builder.exchanges.next_idx();
        builder.compacted.extend(builder.tip.take());
        self.turns.clear();
        builder.open_reply = None;
        for item in payload.get("replacement_history").elements() {
            self.item(item, time, builder);
        }
        // Replies that are carried over were not asked for again.
        builder.exchanges[known..].iter_mut().for_each(|exchange| exchange.reply = None);
        builder.open_reply = None;
        (self.ready, self.unreported) = (time, None);
    }

    fn roll_back(&mut self, turns: u32, builder: &mut Builder<'_>) {
        let kept = self.turns.len().saturating_sub(turns as usize);
        builder.tip = self.turns.get(kept).copied().unwrap_or(builder.tip);
        self.turns.truncate(kept);
        builder.open_reply = None;
    }
}
