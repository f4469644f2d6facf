//! One request's history, as the edits so far have left it.

use std::ops::Range;
use std::sync::Arc;

use crate::content::{Bulk, Content, Slot};
use crate::document::{Call, Document, Message, Removal, Role, Thinking, Tip};

pub(crate) struct View<'v> {
    pub document: &'v Document<'v>,
    pub entries: Vec<Entry<'v>>,
    /// The prompts and results, oldest first.
    pub items: Vec<Item<'v>>,
    pub total: Bulk,
    pub original_total: Bulk,
    pub turns: u32,
    pub new_turn: bool,
    /// Each item that an earlier request edited, with the rule.
    pub earlier_edits: Vec<(usize, &'v str)>,
    /// The edits that this request adds, in the order in which they were made.
    pub new_edits: Vec<(usize, Arc<str>)>,
    /// The item after which this request drops the thinking.
    pub thinking_dropped_after: Option<usize>,
}

pub(crate) struct Entry<'v> {
    pub node: u32,
    pub message: &'v Message<'v>,
    pub bulk: Bulk,
    thinking_dropped: bool,
}

pub(crate) struct Item<'v> {
    /// Its place among the entries.
    pub entry: usize,
    pub node: u32,
    pub message: &'v Message<'v>,
    pub age: u32,
    pub turn: u32,
    pub turn_age: u32,
    pub slots: Option<Arc<[Slot]>>,
}

impl Item<'_> {
    pub fn content(&self) -> Content<'_> {
        Content { message: self.message, slots: self.slots.as_deref() }
    }
}

impl<'v> View<'v> {
    pub fn new(document: &'v Document<'v>, tip: Tip) -> Self {
        let nodes = document.history(tip);
        let (mut entries, mut items) = (Vec::with_capacity(nodes.len()), Vec::with_capacity(nodes.len()));
        let (mut total, mut new_turn) = (Bulk::default(), false);
        let (mut replies, mut prompts) = (0, 0);
        // A turn begins at the last of a run of prompts, and is complete once a prompt follows its reply.
        let (mut completed, mut open_turn, mut answered) = (Vec::new(), None, false);
        for (entry, node) in nodes.into_iter().enumerate() {
            let message = document.message(node);
            let bulk = Content::original(message).bulk();
            total += bulk;
            entries.push(Entry { node, message, bulk, thinking_dropped: false });
            match message.role {
                Role::Aside => continue,
                Role::Assistant => (replies, answered) = (replies + 1, true),
                Role::Result => {}
                Role::Prompt => {
                    completed.extend(open_turn.filter(|_| answered));
                    (prompts, open_turn, answered) = (prompts + 1, Some(entry), false);
                }
            }
            new_turn = message.role == Role::Prompt;
            if message.is_item() {
                items.push(Item { entry, node, message, age: replies, turn: prompts, turn_age: 0, slots: None });
            }
        }
        let mut later_turns = completed.as_slice();
        for item in &mut items {
            later_turns = &later_turns[later_turns.iter().take_while(|start| **start <= item.entry).count()..];
            (item.age, item.turn_age) = (replies - item.age, later_turns.len() as u32);
        }
        let turns = completed.len() as u32;
        Self {
            document,
            entries,
            items,
            total,
            original_total: total,
            turns,
            new_turn,
            earlier_edits: Vec::new(),
            new_edits: Vec::new(),
            thinking_dropped_after: None,
        }
    }

    pub fn bulk(&self, item: usize) -> Bulk {
        self.entries[self.items[item].entry].bulk
    }

    /// The call that a result answers.
    pub fn call(&self, item: usize) -> Option<&'v Call<'v>> {
        self.items[item].message.calls.first().map(|call| self.document.call(*call))
    }

    pub fn rewrite(&mut self, item: usize, slots: Arc<[Slot]>) {
        let item = &mut self.items[item];
        item.slots = Some(slots);
        let bulk = item.content().bulk();
        self.total += bulk;
        self.total -= std::mem::replace(&mut self.entries[item.entry].bulk, bulk);
    }

    /// The first entry that this request changes.
    pub fn first_change(&self) -> Option<usize> {
        self.new_edits.iter().map(|(item, _)| self.items[*item].entry).min()
    }

    /// The last entry that still has a thinking block which passes the test.
    pub fn last_thinking(&self, test: impl Fn(&Thinking) -> bool) -> Option<usize> {
        self.last_thinking_in(0..self.entries.len(), test)
    }

    pub fn last_thinking_in(&self, entries: Range<usize>, test: impl Fn(&Thinking) -> bool) -> Option<usize> {
        let has_one = |entry: &Entry<'_>| !entry.thinking_dropped && entry.message.thinking.iter().any(&test);
        Some(entries.start + self.entries.get(entries.clone())?.iter().rposition(has_one)?)
    }

    /// Drops the thinking after an item, up to the entry `end`.
    pub fn drop_thinking(&mut self, item: usize, end: usize, imagined: bool) {
        let entries = self.items.get(item).and_then(|item| self.entries.get_mut(item.entry..end)).unwrap_or_default();
        for entry in entries.iter_mut().filter(|entry| !entry.thinking_dropped && !entry.message.thinking.is_empty()) {
            let removable =
                entry.message.thinking.iter().filter(|thinking| imagined || thinking.removal != Removal::Impossible);
            let size = removable.map(|thinking| thinking.size).sum();
            entry.thinking_dropped = true;
            entry.bulk -= Bulk { size, billed: size };
            self.total -= Bulk { size, billed: size };
        }
    }

    pub fn dropped_thinking(&self) -> impl Iterator<Item = &'v Thinking> {
        self.entries.iter().filter(|entry| entry.thinking_dropped).flat_map(|entry| &entry.message.thinking)
    }
}
