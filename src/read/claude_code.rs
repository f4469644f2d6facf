//! Claude Code's session logs.
//!
//! `parentUuid` does not trace what was sent: parallel results hang off the chain, and progress
//! lines bypass whole turns. So lines are taken in file order, and a parent matters only where a
//! new prompt attaches to an earlier turn, which is a rewind.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::injected;
use super::log::LogReader;
use super::{anthropic, parts};
use crate::base::time::{HOUR, MINUTE, Milliseconds};
use crate::conversation::{Block, Builder, Exchange, Layout, Message, NodeId, Output, Role, Tip};
use crate::harness::Harness;
use crate::json::Json;

pub(super) fn recognises(entry: Json<'_, '_>) -> bool {
    let [kind, message, uuid, session, leaf] = entry.fields(["type", "message", "uuid", "sessionId", "leafUuid"]);
    let spoken = matches!(&*kind.word(), "user" | "assistant") && message.is_object();
    spoken || kind.word() == "file-history-snapshot" || (kind.is_set() && uuid.or(session).or(leaf).is_set())
}

pub(super) struct ClaudeCodeLog<'a> {
    /// Each turn of the main conversation, and each sub-agent's whole conversation.
    stretches: Vec<Stretch>,
    main: usize,
    last_sidechain: Option<usize>,
    /// The stretch that a compaction began, until the next reply. The echo of `/compact` comes after
    /// it and names a parent from before it, which is no rewind.
    fresh_summary: Option<usize>,
    stretch_of_line: HashMap<Cow<'a, str>, usize>,
    /// A reply is written a block a line, with results in between.
    replies: HashMap<Cow<'a, str>, NodeId>,
}

#[derive(Clone, Copy, Default)]
struct Stretch {
    tip: Tip,
    /// When the newest input arrived, which is when the next request leaves.
    ready: Option<Milliseconds>,
}

/// The empty stretch that comes before the first prompt.
const START: usize = 0;

impl Default for ClaudeCodeLog<'_> {
    fn default() -> Self {
        Self {
            stretches: vec![Stretch::default()],
            main: START,
            last_sidechain: None,
            fresh_summary: None,
            stretch_of_line: HashMap::default(),
            replies: HashMap::default(),
        }
    }
}

impl<'a> LogReader<'a> for ClaudeCodeLog<'a> {
    fn entry(&mut self, entry: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [kind, uuid, parent, sidechain, message] =
            entry.fields(["type", "uuid", "parentUuid", "isSidechain", "message"]);
        let (kind, uuid, sidechain) = (kind.word(), uuid.word(), sidechain.is_true());
        // A resumed session can repeat lines.
        if self.stretch_of_line.contains_key(&uuid) {
            return;
        }
        let attached = if parent.is_null() { Some(START) } else { self.stretch_of_line.get(&parent.word()).copied() };
        let mut stretch = if sidechain { self.sidechain(attached) } else { self.main };
        builder.tip = self.stretches[stretch].tip;
        match &*kind {
            "user" => stretch = self.user(entry, message, stretch, attached.filter(|_| !sidechain), builder),
            "assistant" => self.assistant(entry, message, stretch, sidechain, builder),
            "system" => stretch = self.system(entry, stretch, builder),
            _ => {}
        }
        self.stretches[stretch].tip = builder.tip;
        if sidechain {
            self.last_sidechain = Some(stretch);
        } else {
            self.main = stretch;
        }
        if !uuid.is_empty() {
            // What the harness puts before a prompt leads to wherever the prompt attaches.
            let leads_on = !sidechain && (kind == "attachment" || entry.get("isMeta").is_true());
            self.stretch_of_line.insert(uuid, attached.filter(|_| leads_on).unwrap_or(stretch));
        }
    }

    fn finish(&mut self, builder: &mut Builder<'a>) {
        // A sub-agent's own file has no main conversation.
        builder.tip = self.stretches[self.main].tip.or(self.last_sidechain.and_then(|last| self.stretches[last].tip));
    }
}

impl<'a> ClaudeCodeLog<'a> {
    fn begin(&mut self) -> usize {
        self.stretches.push(Stretch::default());
        self.stretches.len() - 1
    }

    fn sidechain(&mut self, attached: Option<usize>) -> usize {
        match attached.or(self.last_sidechain) {
            Some(stretch) if stretch != START && stretch != self.main => stretch,
            _ => self.begin(),
        }
    }

    fn user(
        &mut self,
        entry: Json<'_, 'a>,
        message: Json<'_, 'a>,
        mut stretch: usize,
        attached: Option<usize>,
        builder: &mut Builder<'a>,
    ) -> usize {
        let [meta, origin, timestamp, folder] = entry.fields(["isMeta", "origin", "timestamp", "cwd"]);
        builder.envelope.folder = builder.envelope.folder.take().or_else(|| Some(folder.string()?.word()));
        if let Some(mut said) = anthropic::user_content(message.get("content"), builder) {
            let from_machine = origin.get("kind").is_set() && origin.get("kind").word() != "human";
            if meta.is_true() || from_machine || injected::is_logged_notice(&said, Harness::ClaudeCode) {
                said.role = Role::Aside;
            }
            if said.role == Role::Prompt && stretch == self.main {
                let attached = attached.filter(|attached| Some(*attached) >= self.fresh_summary);
                builder.tip = attached.map_or(builder.tip, |attached| self.stretches[attached].tip);
                stretch = self.begin();
            }
            builder.push(said);
        }
        self.stretches[stretch].ready = parts::moment(timestamp);
        stretch
    }

    fn assistant(
        &mut self,
        entry: Json<'_, 'a>,
        message: Json<'_, 'a>,
        stretch: usize,
        sidechain: bool,
        builder: &mut Builder<'a>,
    ) {
        let [id, model, content, usage] = message.fields(["id", "model", "content", "usage"]);
        let model = model.string().map(|model| model.word());
        // The harness writes errors and stand-ins as replies, but no model said them.
        if model.as_deref() == Some("<synthetic>") {
            return;
        }
        self.fresh_summary = None;
        let part = anthropic::reply_content(content, builder);
        let output = Output { tokens: usage.get("output_tokens").count(), thinking: None };
        if let Some(node) = self.replies.get(&id.word()) {
            if let Some(exchange) = builder.message(*node).exchange {
                let known = &mut builder.exchanges[exchange].output;
                known.tokens = known.tokens.max(output.tokens);
            }
            return builder.message(*node).absorb(part);
        }
        let (usage, all_passes) = (anthropic::usage(usage), anthropic::all_passes(usage));
        let shown = usage.filter(|usage| usage.written > 0);
        let lifetime = shown.map(|usage| if usage.written_for_long > 0 { HOUR } else { 5 * MINUTE });
        let cache_lifetime = lifetime.or(builder.envelope.cache_lifetime);
        if !sidechain || self.main == START {
            builder.envelope.cache_lifetime = cache_lifetime;
            builder.envelope.model = model.clone().or(builder.envelope.model.take());
        }
        let time = self.stretches[stretch].ready.take().or_else(|| parts::moment(entry.get("timestamp")));
        let exchange = Exchange { time, model, usage, all_passes, output, cache_lifetime, ..Exchange::default() };
        let node = builder.push_reply(part, exchange);
        if let Some(id) = id.string() {
            self.replies.insert(id.word(), node);
        }
    }

    fn system(&mut self, entry: Json<'_, 'a>, stretch: usize, builder: &mut Builder<'a>) -> usize {
        match &*entry.get("subtype").word() {
            "compact_boundary" => {
                builder.compacted.extend(builder.tip.take());
                let summary = self.begin();
                self.fresh_summary = Some(summary);
                return summary;
            }
            "microcompact_boundary" => forget_cleared_results(entry, builder),
            _ => {}
        }
        stretch
    }
}

/// The file keeps the results that Claude Code's own pruning cleared, but they are sent no more.
/// The boundary's short notice stands in for the placeholder, which the log does not hold.
fn forget_cleared_results<'a>(boundary: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let ids = boundary.get("microcompactMetadata").get("compactedToolIds");
    let cleared: HashSet<_> = ids.elements().map(Json::word).collect();
    let mut messages = builder.current_messages();
    for message in &mut messages {
        if builder.call_id(*message).is_some_and(|id| cleared.contains(&id)) {
            let blocks = Block::string(boundary.get("content")).into_iter().collect();
            *message =
                builder.messages.push(Message { blocks, layout: Layout::Fixed, ..builder.messages[*message].clone() });
        }
    }
    builder.replace_history(&messages);
}
