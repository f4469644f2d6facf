//! One request's history, as the edits so far have left it.

mod history;
mod inherit;
mod item;
mod turns;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
pub(crate) use inherit::Inheritance;
pub(crate) use item::{Item, ItemIndex, ItemName};
use oxc_index::IndexVec;
use turns::Turns;

use super::Request;
use super::selection::{JoinIndex, Shortlist};
use crate::base::time::Milliseconds;
use crate::conversation::{
    Arguments, BlockEdit, Bulk, Call, CallId, Content, Document, Message, MessageIndex, NodeId, Redacted, Thinking,
};
use crate::language::program::{ItemKind, Kinds, SlotNumber};
use crate::pricing::Binding;

pub(crate) struct Draft<'v> {
    pub document: &'v Document<'v>,
    pub messages: IndexVec<MessageIndex, DraftMessage<'v>>,
    pub items: IndexVec<ItemIndex, Item<'v>>,
    /// The server ignores the messages before this one, which holds its summary of them.
    pub first_read: MessageIndex,
    /// The server strips the thinking of the messages before this one.
    pub first_thought_read: MessageIndex,
    pub total: Bulk,
    pub original_total: Bulk,
    pub turns: Turns,
    /// The oldest and the newest time that the document gives for a request of this history.
    pub logged_times: Option<[Milliseconds; 2]>,
    /// The newest reply that reports its usage.
    pub last_usage: Option<MessageIndex>,
    pub edited_items: usize,
    pub dropped_thoughts: usize,
    /// Each item that an earlier request edited, with the rule.
    pub earlier_edits: Vec<(ItemIndex, Arc<str>)>,
    /// The edits that this request adds, in the order in which they were made.
    pub new_edits: Vec<(ItemIndex, Arc<str>)>,
    /// So many of the new edits, from the first, are guards' edits that earlier requests are taken to have had too.
    pub presumed_edits: usize,
    /// How many of the guards' redactions are in no item's text, and so in no edit.
    pub loose_redactions: usize,
    /// This request is the first to find the thinking from here on stale, without an edit as the cause.
    pub stale_from: Option<MessageIndex>,
    /// What the guards have changed in the document's text.
    pub redacted: Option<&'v Redacted>,
    /// The files that the new edits name.
    pub archived: Vec<super::ArchivedText>,
    /// This request is the first to drop some thinking.
    pub drops_thinking: bool,
    /// An edit of this request has run into the limit on growth.
    pub has_overgrown: Cell<bool>,
    /// Each message that has changed since it was added, in the order of the changes.
    pub(super) changes: Vec<MessageIndex>,
    pub(super) views: Views,
    /// The same as `earlier_edits`, by rule.
    edited_by: HashMap<Arc<str>, Vec<bool>>,
    /// Each call's item and its result's, if the draft lists calls.
    by_call: HashMap<(CallId, ItemKind), ItemIndex>,
    /// The binding of each other model that has written a reply.
    bindings: HashMap<&'v str, Binding>,
    /// How many messages and changes there were when this request took the draft over.
    inherited: (MessageIndex, usize),
    kinds: Kinds,
    counts_stripped_thinking: bool,
    /// The number of the next item of each kind.
    numbers: [u32; 5],
}

/// What is worked out from a draft, and kept up as that grows and changes.
#[derive(Default)]
pub(super) struct Views {
    /// One for each rule and protection.
    pub shortlists: RefCell<HashMap<SlotNumber, Shortlist>>,
    pub joins: RefCell<HashMap<SlotNumber, JoinIndex>>,
    /// The protections that have held something.
    pub proven: RefCell<HashSet<SlotNumber>>,
    /// The number of leading messages that are known to have no bound thinking.
    pub unbound: Cell<usize>,
}

pub(crate) struct DraftMessage<'v> {
    pub node: NodeId,
    pub original: &'v Message<'v>,
    pub bulk: Bulk,
    pub original_bulk: Bulk,
    /// The part of `bulk` that is thinking.
    pub thinking: Bulk,
    /// Whether its thinking is bound, if a record knows.
    pub is_bound: Option<bool>,
    /// The binding of the model that wrote this reply. `Never` if the request goes to the same model.
    pub other_signer: Binding,
    pub thinking_dropped: bool,
    /// A rule removed the thinking. Otherwise dropped thinking went because an edit had made it stale.
    pub thinking_removed_by_rule: bool,
}

impl<'v> Draft<'v> {
    /// The messages before this one are as the previous request of a replay left them.
    pub fn unchanged_until(&self) -> MessageIndex {
        let (messages, changes) = self.inherited;
        self.changes[changes..].iter().copied().fold(messages, Ord::min)
    }

    /// The first message that the draft did not have for an earlier request.
    pub fn first_added(&self) -> MessageIndex {
        self.inherited.0
    }

    /// It was the draft of a replay's previous request.
    pub fn is_carried(&self) -> bool {
        self.inherited.0 > 0
    }

    pub fn age(&self, item: ItemIndex) -> u32 {
        self.turns.replies - self.items[item].replies
    }

    /// How many complete turns began after an item.
    pub fn turn_age(&self, item: ItemIndex) -> usize {
        let item = &self.items[item];
        let since = &self.turns.completed[item.completed_turns as usize..];
        // The first of those may be the item's own.
        since.len() - usize::from(since.first().is_some_and(|start| *start <= item.index))
    }

    pub fn note_earlier_edit(&mut self, item: ItemIndex, rule: &Arc<str>) {
        self.earlier_edits.push((item, Arc::clone(rule)));
        let edited = self.edited_by.entry(Arc::clone(rule)).or_default();
        edited.resize(self.items.len(), false);
        edited[item.index()] = true;
    }

    /// Tells which items a rule has edited on an earlier request.
    pub fn edited_earlier_by(&self, rule: &str) -> impl Fn(ItemIndex) -> bool {
        let edited = self.edited_by.get(rule).map_or(&[][..], Vec::as_slice);
        move |item| edited.get(item.index()) == Some(&true)
    }

    pub fn name(&self, index: ItemIndex) -> ItemName {
        ItemName { index, kind: self.items[index].kind, number: self.items[index].number }
    }

    pub fn bulk(&self, item: ItemIndex) -> Bulk {
        let Item { kind, index, edits, .. } = &self.items[item];
        match kind {
            ItemKind::Thinking => self.messages[*index].thinking,
            ItemKind::Call => self.bulk_with(item, edits.as_deref()),
            _ => self.messages[*index].bulk,
        }
    }

    pub fn original_bulk(&self, item: ItemIndex) -> Bulk {
        if self.items[item].is_message() {
            self.messages[self.items[item].index].original_bulk
        } else {
            self.bulk_with(item, None)
        }
    }

    /// What an item would count with these edits.
    pub fn bulk_with(&self, item: ItemIndex, edits: Option<&[BlockEdit]>) -> Bulk {
        let Item { kind, index, message, .. } = self.items[item];
        let size = match (kind, edits) {
            _ if index < self.first_read => 0,
            (ItemKind::Thinking, None) => return self.messages[index].original.thinking_bulk(),
            (ItemKind::Thinking, Some(_)) => 0,
            (ItemKind::Call, None) => message.extra_size,
            (ItemKind::Call, Some(_)) => Arguments::size_of(&Content { message, edits }.text()),
            _ => return Content { message, edits }.bulk(),
        };
        Bulk { size, billed: size }
    }

    /// The items that some messages are or hold.
    pub fn items_in(&self, messages: Range<MessageIndex>) -> impl Iterator<Item = ItemIndex> + use<> {
        let [start, end] =
            [messages.start, messages.end].map(|bound| self.items.raw.partition_point(|item| item.index < bound));
        (start..end).map(ItemIndex::new)
    }

    /// The call that an item is, or answers.
    pub fn call(&self, item: ItemIndex) -> Option<&'v Call<'v>> {
        self.document.calls_of(self.items[item].message).next()
    }

    /// A call's result, or a result's call.
    pub fn partner(&self, item: ItemIndex) -> Option<ItemIndex> {
        let item = &self.items[item];
        let other = if item.kind == ItemKind::Call { ItemKind::Result } else { ItemKind::Call };
        self.by_call.get(&(*item.message.calls.first()?, other)).copied()
    }

    pub fn rewrite(&mut self, item: ItemIndex, edits: Arc<[BlockEdit]>) {
        let (before, after) = (self.bulk(item), self.bulk_with(item, Some(&edits)));
        let item = &mut self.items[item];
        self.edited_items += usize::from(item.edits.replace(edits).is_none());
        self.changes.push(item.index);
        let message = &mut self.messages[item.index];
        for bulk in [&mut self.total, &mut message.bulk] {
            *bulk += after;
            *bulk -= before;
        }
        if item.kind == ItemKind::Thinking {
            self.dropped_thoughts += if message.thinking_dropped { 0 } else { message.original.thinking.len() };
            (message.thinking, message.thinking_dropped, message.thinking_removed_by_rule) = (after, true, true);
        }
    }

    /// The first message that this request changes.
    pub fn first_change(&self) -> Option<MessageIndex> {
        self.new_edits[self.presumed_edits..]
            .iter()
            .map(|(item, _)| self.items[*item].index)
            .chain(self.stale_from)
            .min()
    }

    pub fn drop_thinking(&mut self, within: Range<MessageIndex>, request: &Request<'_>) {
        for (offset, message) in self.messages[within.clone()].iter_mut().enumerate() {
            if message.thinking_dropped || message.original.thinking.is_empty() {
                continue;
            }
            let removable = message.original.thinking.iter().filter(|thinking| request.can_remove(thinking));
            let Bulk { size, billed } = removable.map(Thinking::bulk).sum();
            let removed = Bulk { size: size.min(message.thinking.size), billed: billed.min(message.thinking.billed) };
            self.changes.push(within.start + offset);
            self.dropped_thoughts += message.original.thinking.len();
            message.thinking_dropped = true;
            message.thinking -= removed;
            message.bulk -= removed;
            self.total -= removed;
        }
    }
}
