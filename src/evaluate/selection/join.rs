//! `followed by` and `preceded by`.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::shortlist::{Among, ViewPosition};
use crate::base::Digest;
use crate::evaluate::{ItemIndex, Scope, Value};
use crate::language::program::{Direction, SlotNumber, Term};
use crate::session::{Answer, Lookup};

/// The other side of a join, by key.
#[derive(Default)]
pub(crate) struct JoinIndex {
    position: ViewPosition,
    keys: HashMap<ItemIndex, Arc<str>>,
    by_key: BTreeSet<(Arc<str>, ItemIndex)>,
    /// The facts that were looked up to make it.
    lookups: Vec<Lookup>,
}

impl JoinIndex {
    fn has_partner(&self, key: Arc<str>, item: ItemIndex, direction: Direction) -> bool {
        let nearest = match direction {
            Direction::Later => self.by_key.range((Arc::clone(&key), item + 1)..).next(),
            Direction::Earlier => self.by_key.range(..(Arc::clone(&key), item)).next_back(),
        };
        nearest.is_some_and(|(other, _)| *other == key)
    }
}

impl Scope<'_> {
    /// `from` gives the items that need a partner. A join in a test's `expect` has no slot.
    pub(super) fn join(
        &self,
        slot: Option<SlotNumber>,
        from: impl Fn() -> Vec<ItemIndex>,
        direction: Direction,
        others: &Term,
        keys: &[Term],
    ) -> Vec<ItemIndex> {
        let key_slot = slot.filter(|_| !keys.iter().any(|key| key.volatile));
        // An index lasts as long as the draft, unless time can change it.
        let index_slot = key_slot.filter(|_| others.is_timeless());
        let updated = |mut index: JoinIndex| {
            self.update(&mut index, others, |item| self.key(key_slot, keys, item));
            index
        };
        // Whichever side is known to be empty spares the work on the other.
        let mut index = index_slot.and_then(|slot| self.draft.views.joins.borrow_mut().remove(&slot)).map(updated);
        let mut items = if index.as_ref().is_some_and(|index| index.by_key.is_empty()) { Vec::new() } else { from() };
        if !items.is_empty() {
            let index = index.get_or_insert_with(|| updated(JoinIndex::default()));
            items.retain(|item| {
                self.key(key_slot, keys, *item).is_some_and(|key| index.has_partner(key, *item, direction))
            });
        }
        self.draft.views.joins.borrow_mut().extend(index_slot.zip(index));
        items
    }

    fn update(&self, index: &mut JoinIndex, others: &Term, key_of: impl Fn(ItemIndex) -> Option<Arc<str>>) {
        let mut stale = index.position.advance(self.draft, self.draft.items.len());
        for item in &stale {
            if let Some(key) = index.keys.remove(item) {
                index.by_key.remove(&(key, *item));
            }
        }
        let read = Among::read(self.draft);
        stale.retain(|item| read.contains(*item));
        let ((), lookups) = self.apart(|| {
            for other in self.select(others, &read.only(&stale)) {
                if let Some(key) = key_of(other) {
                    index.keys.insert(other, Arc::clone(&key));
                    index.by_key.insert((key, other));
                }
            }
        });
        Lookup::merge(&mut index.lookups, &lookups);
        self.note_all(&index.lookups);
    }

    /// All of an item's keys as one text. `None` if one is unknown.
    fn key(&self, slot: Option<SlotNumber>, keys: &[Term], item: ItemIndex) -> Option<Arc<str>> {
        let compute = || {
            let mut joined = String::new();
            for key in keys {
                let text = match self.value(key, Some(&self.subject(item))).ok()? {
                    Value::Text(text) => text,
                    Value::Number(number) => number.to_string().into(),
                    Value::Boolean(value) => value.to_string().into(),
                };
                joined.extend([&text.len().to_string(), ":", &text]);
            }
            // A key can be a whole result, and a join holds the keys of all items.
            Some(if joined.len() > 64 { Digest::of(joined.as_bytes()).to_string() } else { joined }.into())
        };
        match slot.map(|slot| self.remembered(item, slot, || Answer::Key(compute()))) {
            Some(Answer::Key(key)) => key,
            _ => compute(),
        }
    }
}
