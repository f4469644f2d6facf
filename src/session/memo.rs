//! Answers that cannot change while an item stays as it is. Each request asks the same questions of
//! the same items, and without this a conversation would take time quadratic in its bytes.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use oxc_index::IndexVec;
use serde::Serialize;

use crate::conversation::{BlockEdit, CallId, Document, NodeId};
use crate::language::program::SlotNumber;

/// Remembered answers, one row for each item. It stores nothing until [`Memo::open`] is called.
#[derive(Default)]
pub(crate) struct Memo(RefCell<Tables>);

#[derive(Default)]
struct Tables {
    premises: Premises,
    nodes: IndexVec<NodeId, Answers>,
    calls: IndexVec<CallId, Answers>,
}

/// What all answers depend on beside their items.
#[derive(Default, PartialEq)]
pub(crate) struct Premises {
    pub program: u64,
    /// The conversation, if there is an archive whose paths name it.
    pub archive: Option<String>,
    /// Whether each guard runs, which can depend on the model. An edit holds the guards' work.
    pub open_guards: Vec<bool>,
}

/// The item that an answer is about.
#[derive(Clone, Copy)]
pub(crate) enum Row {
    Node(NodeId),
    /// With the node of its result, on which `error` and `outcome` depend.
    Call(CallId, Option<NodeId>),
}

type Edits = Option<Arc<[BlockEdit]>>;

#[derive(Default)]
struct Answers {
    /// The item's edits when the answers were worked out.
    edits: Edits,
    /// A call's result at that time.
    result: Option<NodeId>,
    /// Each question, with its answer and the facts that were looked up for it.
    list: Vec<(SlotNumber, Answer, Box<[Lookup]>)>,
}

#[derive(Clone)]
pub(crate) enum Answer {
    /// `None` if it is unknown.
    Truth(Option<bool>),
    /// The item's keys in a join. `None` if one is unknown.
    Key(Option<Arc<str>>),
    Rewrite(Rewrite),
}

/// What a rule's clauses make of an item.
#[derive(Clone)]
pub(crate) enum Rewrite {
    Unchanged,
    Changed(Arc<[BlockEdit]>),
    /// The edit would not be valid, for this reason.
    Skipped(Cow<'static, str>),
}

/// A fact that can be unknown, and how it turned out over the items that it was asked of.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Lookup {
    pub name: Arc<str>,
    pub known: bool,
    pub unknown: bool,
}

impl Lookup {
    pub fn merge(lookups: &mut Vec<Self>, others: &[Self]) {
        others.iter().for_each(|other| Self::note(lookups, &other.name, other.known, other.unknown));
    }

    pub fn note(lookups: &mut Vec<Self>, name: &Arc<str>, known: bool, unknown: bool) {
        match lookups.iter_mut().find(|lookup| lookup.name == *name) {
            Some(lookup) => (lookup.known, lookup.unknown) = (lookup.known | known, lookup.unknown | unknown),
            None => lookups.push(Self { name: Arc::clone(name), known, unknown }),
        }
    }
}

impl Memo {
    /// Gives each item of a document a row.
    pub fn open(&self, document: &Document<'_>) {
        let mut tables = self.0.borrow_mut();
        tables.nodes.resize_with(document.nodes.len(), Answers::default);
        tables.calls.resize_with(document.calls.len(), Answers::default);
    }

    /// Keeps the rows of the first nodes. The calls' rows all go, since a call's result may not be among those nodes.
    pub(super) fn truncate(&mut self, nodes: usize) {
        self.0.get_mut().nodes.truncate(nodes);
        self.0.get_mut().calls.clear();
    }

    /// Forgets every answer if the premises have changed.
    pub fn rest_on(&self, premises: Premises) {
        let Tables { premises: earlier, nodes, calls } = &mut *self.0.borrow_mut();
        if *earlier != premises {
            *earlier = premises;
            nodes.iter_mut().chain(calls).for_each(|answers| *answers = Answers::default());
        }
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        let answer = |entry: &(SlotNumber, Answer, Box<[Lookup]>)| {
            let edits = if let Answer::Rewrite(Rewrite::Changed(edits)) = &entry.1 { &edits[..] } else { &[] };
            let text =
                |edit: &BlockEdit| if let BlockEdit::Text(text) = edit { text.escaped().source().len() } else { 0 };
            size_of_val(entry) + size_of_val(edits) + edits.iter().map(text).sum::<usize>()
        };
        let tables = self.0.borrow();
        let rows = tables.nodes.iter().chain(&tables.calls);
        rows.map(|row| size_of_val(row) + row.list.iter().map(answer).sum::<usize>()).sum()
    }

    pub fn is_open(&self) -> bool {
        !self.0.borrow().nodes.is_empty()
    }

    /// The remembered answer about an item with these edits. The facts that it rests on are added to `lookups`.
    pub fn get(&self, row: Row, edits: &Edits, question: SlotNumber, lookups: &mut Vec<Lookup>) -> Option<Answer> {
        self.with_row(row, edits, |list| {
            let (_, answer, looked_up) = list.iter().find(|(asked, ..)| *asked == question)?;
            Lookup::merge(lookups, looked_up);
            Some(answer.clone())
        })?
    }

    pub fn set(&self, row: Row, edits: &Edits, question: SlotNumber, answer: Answer, lookups: Vec<Lookup>) {
        self.with_row(row, edits, |list| {
            list.reserve_exact(1);
            list.push((question, answer, lookups.into()));
        });
    }

    fn with_row<T>(
        &self,
        row: Row,
        edits: &Edits,
        work: impl FnOnce(&mut Vec<(SlotNumber, Answer, Box<[Lookup]>)>) -> T,
    ) -> Option<T> {
        let mut tables = self.0.borrow_mut();
        let (answers, result) = match row {
            Row::Node(node) => (tables.nodes.get_mut(node)?, None),
            Row::Call(call, result) => (tables.calls.get_mut(call)?, result),
        };
        if (answers.edits.as_ref().map(Arc::as_ptr), answers.result) != (edits.as_ref().map(Arc::as_ptr), result) {
            *answers = Answers { edits: edits.clone(), result, list: Vec::new() };
        }
        Some(work(&mut answers.list))
    }
}
