//! Filling a draft with a history's messages, and listing their items.

use foldhash::HashMap;
use oxc_index::IndexVec;

use super::item::{self, Item};
use super::turns::Turns;
use super::{Draft, DraftMessage, Views};
use crate::conversation::{Bulk, Content, Message, MessageIndex, NodeId, Role};
use crate::evaluate::Request;

use crate::language::program::{ItemKind, Kinds};
use crate::pricing::Binding;

impl<'v> Draft<'v> {
    /// It lists the prompts and results, and the items of any other of these `kinds`.
    pub fn new(request: &Request<'v>, counts_stripped_thinking: bool, kinds: Kinds) -> Self {
        let (document, nodes) = (request.document, request.document.history(request.tip));
        let first_read = nodes.rposition(|node| document.message(*node).compacts).unwrap_or(MessageIndex::new(0));
        let mut draft = Self {
            document,
            messages: IndexVec::with_capacity(nodes.len()),
            items: IndexVec::with_capacity(nodes.len()),
            first_read,
            first_thought_read: first_read,
            total: Bulk::default(),
            original_total: Bulk::default(),
            turns: Turns::new(),
            logged_times: None,
            last_usage: None,
            edited_items: 0,
            dropped_thoughts: 0,
            earlier_edits: Vec::new(),
            new_edits: Vec::new(),
            presumed_edits: 0,
            loose_redactions: 0,
            stale_from: None,
            redacted: request.redacted,
            archived: Vec::new(),
            drops_thinking: false,
            has_overgrown: false.into(),
            changes: Vec::new(),
            by_call: HashMap::default(),
            views: Views::default(),
            edited_by: HashMap::default(),
            bindings: HashMap::default(),
            inherited: (MessageIndex::new(0), 0),
            kinds,
            counts_stripped_thinking,
            numbers: [0; 5],
        };
        draft.extend(request, &nodes.raw);
        draft
    }

    /// A draft of some prompts and results with no history around them, for terms that ask only about content.
    pub fn of_items(request: &Request<'v>, items: impl Iterator<Item = (NodeId, &'v Message<'v>)>) -> Self {
        let item = |(node, message): (NodeId, &'v Message<'v>)| {
            let kind = if message.role == Role::Result { ItemKind::Result } else { ItemKind::Prompt };
            let (number, replies, turn, completed_turns, edits) = Default::default();
            Item { kind, number, index: MessageIndex::new(0), node, message, replies, turn, completed_turns, edits }
        };
        Self {
            items: items.map(item).collect(),
            ..Self::new(&Request { tip: None, ..*request }, false, Kinds::default())
        }
    }

    /// Makes this the draft of a request that adds some messages. None of them may be a compaction.
    pub fn extend(&mut self, request: &Request<'v>, nodes: &[NodeId]) {
        self.inherited = (self.messages.next_idx(), self.changes.len());
        (
            self.new_edits,
            self.presumed_edits,
            self.stale_from,
            self.archived,
            self.drops_thinking,
            self.has_overgrown,
        ) = Default::default();
        nodes.iter().for_each(|node| self.add(request, *node));

        // Many models are shown only the thinking of the turn that is running.
        if let Some(prompt) = self.turns.last_prompt.filter(|_| !request.keeps_thinking()) {
            (self.first_thought_read.index()..prompt.index()).for_each(|index| self.strip(MessageIndex::new(index)));
            self.first_thought_read = self.first_thought_read.max(prompt);
        }
    }

    fn add(&mut self, request: &Request<'v>, node: NodeId) {
        let (index, original) = (self.messages.next_idx(), self.document.message(node));
        let (bulk, thinking) = match index < self.first_read {
            true => Default::default(),
            false => (Content::original(original).bulk(), original.thinking_bulk()),
        };
        self.total += bulk;
        self.original_total += bulk;
        let author = request.exchange(original).and_then(|exchange| exchange.model.as_deref());
        let other = author.filter(|_| !original.thinking.is_empty() && !request.imagined && author != request.model_id);
        let other_signer = other.map_or(Binding::Never, |other| {
            *self.bindings.entry(other).or_insert_with(|| request.models.find(Some(other)).binding)
        });
        self.messages.push(DraftMessage {
            other_signer,
            node,
            original,
            bulk,
            original_bulk: bulk,
            thinking,
            is_bound: None,
            thinking_dropped: false,
            thinking_removed_by_rule: false,
        });
        if let Some(exchange) = request.exchange(original) {
            let times = exchange.time.map(|time| [self.logged_times.map_or(time, |[first, _]| first), time]);
            self.logged_times = times.or(self.logged_times);
            self.last_usage = exchange.usage.map(|_| index).or(self.last_usage);
        }
        self.turns.add(index, original);

        let kinds = self.kinds;
        let mut list = |kind: ItemKind, message: &'v Message<'v>| {
            let next = &mut self.numbers[if kind == ItemKind::Prompt { ItemKind::Result } else { kind } as usize];
            let (number, replies, turn) = (std::mem::replace(next, *next + 1), self.turns.replies, self.turns.prompts);
            let completed_turns = self.turns.completed.len() as u32;
            let item = self.items.push(Item {
                kind,
                number,
                index,
                node,
                message,
                replies,
                turn,
                completed_turns,
                edits: None,
            });
            if let Some(call) = message.calls.first().filter(|_| kinds.has(ItemKind::Call)) {
                self.by_call.insert((*call, kind), item);
            }
        };
        match original.role {
            Role::Prompt => list(ItemKind::Prompt, original),
            Role::Result => list(ItemKind::Result, original),
            Role::Aside if kinds.has(ItemKind::Aside) && crate::state::has_ordinal(original) => {
                list(ItemKind::Aside, original)
            }
            Role::Aside => {}
            Role::Assistant => {
                if kinds.has(ItemKind::Thinking) && !original.thinking.is_empty() {
                    list(ItemKind::Thinking, &item::NOTHING);
                }
                for call in original.calls.iter().filter(|_| kinds.has(ItemKind::Call)) {
                    list(ItemKind::Call, request.cached.call_message(*call));
                }
            }
        }
    }

    /// Takes a message's thinking out of the sizes, as the server takes it out of the prompt.
    fn strip(&mut self, index: MessageIndex) {
        let message = &mut self.messages[index];
        if message.original.thinking.is_empty() {
            return;
        }
        let [now, originally] = [message.thinking, message.original.thinking_bulk()]
            .map(|bulk| Bulk { size: if self.counts_stripped_thinking { 0 } else { bulk.size }, ..bulk });
        message.thinking -= now;
        message.bulk -= now;
        self.total -= now;
        message.original_bulk -= originally;
        self.original_total -= originally;
        self.changes.push(index);
    }
}
