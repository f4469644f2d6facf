//! Working a thing out once: for one rule in the scope, or for the session in its memo. Lowering has
//! decided which terms are worth either.

use std::cell::{Cell, OnceCell, RefCell};

use foldhash::HashMap;

use super::money::Estimate;
use super::{Known, Scope, Subject, Value, known};
use crate::evaluate::ItemIndex;
use crate::language::program::{ItemKind, Slot, SlotNumber, Term};
use crate::session::{Answer, Lookup, Row};

/// A slot, with the item and its revision unless the term is the same for every item, and with the
/// number of the rule's edits so far if the term can read them.
type Question = (SlotNumber, Option<(ItemIndex, u32)>, usize);

/// A value, and the facts that were looked up for it.
type Kept = (Known<Value<'static>>, Vec<Lookup>);

/// What one scope has worked out.
#[derive(Default)]
pub(super) struct WorkedOut {
    values: RefCell<HashMap<Question, Kept>>,
    revisions: Cell<u32>,
    pub estimate: OnceCell<Estimate>,
    lookups: RefCell<Vec<Lookup>>,
}

impl WorkedOut {
    pub fn next_revision(&self) -> u32 {
        self.revisions.update(|revisions| revisions.saturating_add(1));
        self.revisions.get()
    }
}

impl Scope<'_> {
    /// The value of a term that has a slot.
    pub(super) fn recall<'c>(&'c self, slot: Slot, term: &'c Term, subject: Option<&Subject<'c>>) -> Known<Value<'c>> {
        let compute = || if slot.for_the_rule { self.once(slot, term, subject) } else { self.compute(term, subject) };
        let Some(subject) = subject.filter(|subject| slot.for_the_session && subject.revision == 0) else {
            return compute();
        };
        let truth = || compute().ok().map(|value| matches!(value, Value::Boolean(true)));
        match self.remembered(subject.item, slot.number, || Answer::Truth(truth())) {
            Answer::Truth(truth) => known(truth.map(Value::Boolean)),
            _ => compute(),
        }
    }

    fn once(&self, slot: Slot, term: &Term, subject: Option<&Subject<'_>>) -> Known<Value<'static>> {
        let about =
            subject.filter(|_| term.costly && !term.is_shared).map(|subject| Subject { found: None, ..*subject });
        let edits = if term.costly && term.volatile && !term.is_shared { self.progress.edits() } else { 0 };
        let question = (slot.number, about.map(|subject| (subject.item, subject.revision)), edits);
        if !self.worked_out.values.borrow().contains_key(&question) {
            let worked_out = self.apart(|| self.compute(term, about.as_ref()).map(Value::into_owned));
            self.worked_out.values.borrow_mut().insert(question, worked_out);
        }
        let (value, lookups) = &self.worked_out.values.borrow()[&question];
        self.note_all(lookups);
        if let (Ok(Value::Text(text)), Some(found)) = (value, subject.and_then(|subject| subject.found)) {
            found.bytes_read.update(|bytes| bytes + text.len());
        }
        value.clone()
    }

    /// The session's answer to a question about an item as the draft has it, or else the computed one.
    #[inline]
    pub fn remembered(&self, item: ItemIndex, question: SlotNumber, compute: impl FnOnce() -> Answer) -> Answer {
        let (index, item, memo) = (item, &self.draft.items[item], &self.request.cached.memo);
        let row = match item.kind {
            _ if !memo.is_open() => return compute(),
            ItemKind::Thinking => return compute(),
            ItemKind::Call => {
                Row::Call(item.message.calls[0], self.draft.partner(index).map(|result| self.draft.items[result].node))
            }
            _ => Row::Node(item.node),
        };
        if let Some(answer) = memo.get(row, &item.edits, question, &mut self.worked_out.lookups.borrow_mut()) {
            return answer;
        }
        let (answer, lookups) = self.apart(compute);
        self.note_all(&lookups);
        memo.set(row, &item.edits, question, answer.clone(), lookups);
        answer
    }

    /// Notes for the trace whether a fact that can be unknown was.
    pub(super) fn looked_up<'c>(&self, term: &Term, value: Known<Value<'c>>) -> Known<Value<'c>> {
        if let Some(name) = &term.label {
            Lookup::note(&mut self.worked_out.lookups.borrow_mut(), name, value.is_ok(), value.is_err());
        }
        value
    }

    pub fn note_all(&self, lookups: &[Lookup]) {
        Lookup::merge(&mut self.worked_out.lookups.borrow_mut(), lookups);
    }

    /// Does some work, and returns the facts that it looked up in place of noting them.
    pub fn apart<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Lookup>) {
        let earlier = self.worked_out.lookups.take();
        let done = work();
        (done, self.worked_out.lookups.replace(earlier))
    }

    pub fn into_lookups(self) -> Vec<Lookup> {
        self.worked_out.lookups.into_inner()
    }
}
