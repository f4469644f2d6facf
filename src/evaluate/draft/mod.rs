//! One request's history, as the edits so far have left it.

mod history;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use oxc_index::IndexVec;

use super::Request;
use super::item::{Item, ItemIndex, ItemName};
use super::join::JoinIndex;
use super::shortlist::Shortlist;
use super::turns::Turns;
use crate::base::time::Milliseconds;
use crate::conversation::{
    Arguments, BlockEdit, Bulk, Call, Content, Document, Message, MessageIndex, NodeId, Thinking,
};
use crate::language::program::{ItemKind, Kinds};
use crate::pricing::Binding;

pub(crate) struct Draft<'v> {
    pub document: &'v Document<'v>,
    pub messages: IndexVec<MessageIndex, DraftMessage<'v>>,
    pub items: IndexVec<ItemIndex, Item<'v>>,
    /// The server ignores the messages before this one, which holds its summary of them.
    pub first_read: MessageIndex,
    /// It strips the thinking before this one.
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
    /// So many of those, from the first, are guards' edits that earlier requests are taken to have had too.
    pub presumed_edits: usize,
    /// How many of the guards' redactions are in no item's text, and so in no edit.
    pub loose_redactions: usize,
    /// This request is the first to find the thinking from here on stale, without an edit as the cause.
    pub stale_from: Option<MessageIndex>,
    /// What the guards have changed in the document's text.
    pub redacted: Option<&'v super::Redacted>,
    /// The files that the new edits name.
    pub archived: Vec<super::ArchivedText>,
    /// This request is the first to drop some thinking.
    pub drops_thinking: bool,
    /// Each message that has changed since it was added, in the order of the changes.
    pub(super) changes: Vec<MessageIndex>,
    pub(super) views: Views,
    /// The same as `earlier_edits`, by rule.
    edited_by: HashMap<Arc<str>, Vec<bool>>,
    /// Of the other models that have written replies.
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
    /// By the address of a rule or a protection.
    pub shortlists: RefCell<HashMap<usize, Shortlist>>,
    pub joins: RefCell<HashMap<(usize, bool), JoinIndex>>,
    /// The protections that have held something.
    pub proven: RefCell<HashSet<usize>>,
    /// So many first messages have no bound thinking.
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
    /// That of the model which the document names as its author, if that is not the request's.
    pub other_signer: Binding,
    pub thinking_dropped: bool,
    /// A rule asked for that. Otherwise an edit has made it stale.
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
