//! Gemini CLI's sessions: one JSON object, or a header and then a line for each change.
//!
//! A record is written again whenever it grows, and its last version counts. So records join the
//! history late: when a change reaches back into it, or at the end.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::injected;
use super::log::LogReader;
use super::{gemini, parts};
use crate::base::time::Milliseconds;
use crate::conversation::{Block, Builder, CallId, Exchange, Message, MessageId, Output, Role, Usage};
use crate::harness::Harness;
use crate::json::Json;

pub(super) fn is_record(record: Json<'_, '_>) -> bool {
    let [kind, role, timestamp] = record.fields(["type", "role", "timestamp"]);
    !role.is_set() && timestamp.is_set() && matches!(&*kind.word(), "user" | "gemini" | "info" | "warning" | "error")
}

pub(super) fn recognises(entry: Json<'_, '_>) -> bool {
    let [session, project, messages] = entry.fields(["sessionId", "projectHash", "messages"]);
    session.is_set() && (project.is_set() || messages.elements().next().is_some_and(is_record))
}

#[derive(Default)]
pub(super) struct GeminiCliLog<'a> {
    records: Vec<ChatRecord<'a>>,
    by_id: HashMap<Cow<'a, str>, usize>,
    /// The records that the next request would send.
    order: Vec<usize>,
    /// How many of those are in the builder's history.
    linked: usize,
    /// The builder's history no longer matches the linked records.
    is_stale: bool,
    /// For each call's id, the call and the record that made it.
    calls: HashMap<Cow<'a, str>, (CallId, usize)>,
    /// When the newest input arrived, which is when the next request leaves.
    ready: Option<Milliseconds>,
}

#[derive(Default)]
struct ChatRecord<'a> {
    /// A prompt, or a reply and its results.
    messages: Vec<MessageId>,
    /// The request that a reply answered, until it joins the history.
    exchange: Option<Exchange<'a>>,
    /// When the last of it arrived.
    complete: Option<Milliseconds>,
    was_linked: bool,
}

impl<'a> LogReader<'a> for GeminiCliLog<'a> {
    fn entry(&mut self, entry: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [set, patch, rewind, messages] = entry.fields(["$set", "$patch", "$rewindTo", "messages"]);
        if let Some(id) = rewind.string() {
            let target = self.by_id.get(&id.word());
            let kept = self.order.iter().rposition(|record| Some(record) == target).unwrap_or(0);
            self.reorder(self.order[..kept].to_vec(), builder);
        } else if patch.is_object() {
            self.patch(patch, builder);
        } else if set.get("messages").is_array() {
            self.link(builder);
            let order = set.get("messages").elements().map(|record| self.record(record, builder)).collect();
            self.reorder(order, builder);
        } else {
            for record in messages.elements().chain([entry]).filter(|record| record.get("type").is_set()) {
                let known = self.records.len();
                if self.record(record, builder) == known {
                    self.order.push(known);
                }
            }
        }
    }

    fn finish(&mut self, builder: &mut Builder<'a>) {
        self.link(builder);
        self.refresh(builder);
    }
}

impl<'a> GeminiCliLog<'a> {
    /// Reads a version of a record, and returns which record that is.
    fn record(&mut self, source: Json<'_, 'a>, builder: &mut Builder<'a>) -> usize {
        let [id, kind, content, timestamp] = source.fields(["id", "type", "content", "timestamp"]);
        let next = self.records.len();
        let index = id.string().map_or(next, |id| *self.by_id.entry(id.word()).or_insert(next));
        self.records.resize_with(next.max(index + 1), ChatRecord::default);
        if !self.records[index].was_linked {
            let complete = parts::moment(timestamp);
            self.records[index] = match &*kind.word() {
                "user" => {
                    ChatRecord { messages: Vec::from_iter(said(content, builder)), complete, ..ChatRecord::default() }
                }
                "gemini" => self.reply(source, index, builder),
                _ => ChatRecord::default(),
            };
        }
        self.results(source, builder);
        index
    }

    fn reply(&mut self, source: Json<'_, 'a>, index: usize, builder: &mut Builder<'a>) -> ChatRecord<'a> {
        let [content, calls, tokens, model, timestamp] =
            source.fields(["content", "toolCalls", "tokens", "model", "timestamp"]);
        let mut reply = Message::new(Role::Assistant);
        let texts = content.elements().filter(|part| !part.get("thought").is_true()).map(|part| part.get("text"));
        reply.blocks.extend(texts.chain([content]).filter_map(Block::string));
        let in_content = content.elements().map(|part| part.get("functionCall")).filter(|_| !calls.is_set());
        for call in calls.elements().chain(in_content).filter(|call| call.is_object()) {
            let [id, tool, arguments] = call.fields(["id", "name", "args"]);
            builder.call(&mut reply, id, tool, arguments);
            self.calls.extend(reply.calls.last().map(|call| (id.word(), (*call, index))));
        }
        let [prompt, read, said, thought] = tokens.fields(["input", "cached", "output", "thoughts"]).map(Json::count);
        let exchange = Exchange {
            time: parts::moment(timestamp),
            model: model.string().map(|model| model.word()),
            usage: Usage::within_prompt(prompt, read, 0),
            output: Output { tokens: said.saturating_add(thought), thinking: Some(thought) },
            ..Exchange::default()
        };
        let complete = calls.elements().filter_map(|call| parts::moment(call.get("timestamp"))).max();
        ChatRecord {
            messages: vec![builder.messages.push(reply)],
            exchange: Some(exchange),
            complete,
            was_linked: false,
        }
    }

    /// Takes in the results of a record or a patch. A result can stand with its call and again in
    /// the user's next message, and Gemini CLI masks old ones. The newest copy is what it sends.
    fn results(&mut self, source: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [content, calls] = source.fields(["content", "toolCalls"]);
        let with_calls = calls.elements().flat_map(|call| call.get("result").elements().map(move |part| (call, part)));
        for (call, part) in with_calls.chain(content.elements().map(|part| (Json::default(), part))) {
            let response = part.get("functionResponse");
            let made = self.calls.get(&call.get("id").or(response.get("id")).word());
            let Some(&(call, index)) = made.filter(|_| response.is_object()) else { continue };
            let (result, record) =
                (gemini::result(Message::answering(call, response), response), &mut self.records[index]);
            let answers_call = |known: &&mut MessageId| builder.messages[**known].calls == result.calls;
            match record.messages.iter_mut().skip(1).find(answers_call) {
                Some(known) if !record.was_linked => builder.messages[*known] = result,
                Some(known) if builder.messages[*known].texts().eq(result.texts()) => continue,
                Some(known) => *known = builder.messages.push(result),
                None => record.messages.push(builder.messages.push(result)),
            }
            self.is_stale |= record.was_linked;
        }
    }

    fn patch(&mut self, patch: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [updates, removed, ordered] = patch.fields(["updates", "removeIds", "orderIds"]);
        self.link(builder);
        updates.elements().chain([patch]).for_each(|update| self.results(update, builder));
        let records =
            |ids: Json<'_, 'a>| Vec::from_iter(ids.elements().filter_map(|id| self.by_id.get(&id.word()).copied()));
        let (removed, mut ordered) = (HashSet::from_iter(records(removed)), records(ordered));
        if removed.is_empty() && ordered.is_empty() {
            return;
        }
        let mut placed = removed;
        ordered.retain(|record| placed.insert(*record));
        let others = self.order.iter().filter(|record| !placed.contains(record));
        self.reorder(others.chain(&ordered).copied().collect(), builder);
    }

    fn reorder(&mut self, order: Vec<usize>, builder: &mut Builder<'a>) {
        self.link(builder);
        // A rewind keeps how the history opens, and a summary does not.
        if !order.is_empty() && !order.iter().take(2).eq(self.order.iter().take(2.min(order.len()))) {
            builder.compacted.extend(builder.tip);
        }
        // Replies that are carried over were not asked for again.
        self.linked = order.iter().take_while(|record| self.records[**record].was_linked).count();
        (self.order, self.is_stale) = (order, true);
    }

    fn refresh(&mut self, builder: &mut Builder<'a>) {
        if std::mem::take(&mut self.is_stale) {
            let linked = self.order[..self.linked].iter().flat_map(|record| &self.records[*record].messages);
            builder.replace_history(&Vec::from_iter(linked.copied()));
        }
    }

    /// Adds the records that are still waiting to the history.
    fn link(&mut self, builder: &mut Builder<'a>) {
        while let Some(&index) = self.order.get(self.linked) {
            self.refresh(builder);
            let record = &mut self.records[index];
            for message in &record.messages {
                let history = builder.tip;
                let reply = Some(builder.link(*message));
                if let Some(exchange) = record.exchange.take() {
                    builder.envelope.model = exchange.model.clone().or(builder.envelope.model.take());
                    let time = self.ready.take().or(exchange.time);
                    let exchange = builder.exchanges.push(Exchange { history, reply, time, ..exchange });
                    builder.messages[*message].exchange = Some(exchange);
                }
            }
            self.ready = self.ready.max(record.complete.filter(|_| !record.was_linked));
            (record.was_linked, self.linked) = (true, self.linked + 1);
        }
    }
}

/// What a user record says beside its results.
fn said<'a>(content: Json<'_, 'a>, builder: &mut Builder<'a>) -> Option<MessageId> {
    let mut said = Message::new(Role::Prompt);
    said.blocks.extend(Block::string(content).into_iter().chain(content.elements().filter_map(gemini::block)));
    let has_result = content.elements().any(|part| part.get("functionResponse").is_set());
    if has_result || injected::is_logged_notice(&said, Harness::GeminiCli) {
        said.role = Role::Aside;
    }
    (!has_result || !said.blocks.is_empty()).then(|| builder.messages.push(said))
}
