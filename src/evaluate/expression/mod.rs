//! The value of a term. It depends on the scope, which is the request as it stands, and on the subject,
//! which is the item that the term is about. Nothing else changes what a term means.

mod clock;
mod facts;
mod functions;
mod money;
mod operations;
mod slots;

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Ordering;
use std::sync::Arc;

pub(crate) use clock::Clock;
use money::Progress;
use regex::Captures;
use slots::WorkedOut;

use super::{Draft, Inheritance, ItemIndex, Request};
use crate::conversation::Content;
use crate::language::program::Program;

/// A request as it stands at one step of a policy: one gate, or one rule before its edits are kept.
pub(crate) struct Scope<'s> {
    pub program: &'s Program,
    pub request: &'s Request<'s>,
    pub inheritance: Option<Inheritance<'s>>,
    pub clock: &'s Clock,
    pub draft: &'s Draft<'s>,
    /// The items that a test has named.
    pub labels: Vec<(Arc<str>, ItemIndex)>,
    /// How far the rule has come, if this is the scope of one.
    pub progress: Progress,
    worked_out: WorkedOut,
}

/// The item that a term is about.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'s> {
    pub item: ItemIndex,
    /// The item's content, which may be as the rule's earlier `replace` clauses have left it.
    pub content: Content<'s>,
    /// The call whose edits `args` shows. A result's arguments are otherwise the original ones.
    pub call: Option<ItemIndex>,
    /// The match that is being replaced.
    pub found: Option<Found<'s>>,
    /// Tells apart the subjects of one item in one scope. It is 0 for the item as the draft has it.
    revision: u32,
}

/// One match of a regex.
#[derive(Clone, Copy)]
pub(crate) struct Found<'s> {
    pub groups: &'s Captures<'s>,
    /// How much of the item's text the replacements of all its matches have read, which bounds the work.
    pub bytes_read: &'s Cell<usize>,
}

#[derive(Clone)]
pub(crate) enum Value<'s> {
    Boolean(bool),
    /// Sizes are in chars and durations in milliseconds.
    Number(f64),
    Text(Cow<'s, str>),
}

/// A term has no value.
#[derive(Clone, Default)]
pub(crate) struct Unknown {
    /// Present where more can be said than that a fact is unknown.
    pub cause: Option<Cow<'static, str>>,
}

pub(crate) type Known<T> = Result<T, Unknown>;

impl From<Cow<'static, str>> for Unknown {
    fn from(cause: Cow<'static, str>) -> Self {
        Self { cause: Some(cause) }
    }
}

fn known<T>(value: Option<T>) -> Known<T> {
    value.ok_or_else(Unknown::default)
}

impl Value<'_> {
    fn into_owned(self) -> Value<'static> {
        match self {
            Self::Boolean(value) => Value::Boolean(value),
            Self::Number(number) => Value::Number(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
        }
    }

    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.partial_cmp(right),
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Boolean(left), Self::Boolean(right)) => Some(left.cmp(right)),
            _ => None,
        }
    }
}

impl<'s> Scope<'s> {
    pub fn new(
        program: &'s Program,
        request: &'s Request<'s>,
        inheritance: Option<Inheritance<'s>>,
        clock: &'s Clock,
        draft: &'s Draft<'s>,
    ) -> Self {
        let (labels, progress, worked_out) = Default::default();
        Self { program, request, inheritance, clock, draft, labels, progress, worked_out }
    }

    /// An item as the draft has it.
    #[inline]
    pub fn subject(&self, item: ItemIndex) -> Subject<'s> {
        Subject { item, content: self.draft.items[item].content(), call: None, found: None, revision: 0 }
    }

    /// An item with other content than the draft has.
    pub fn revised<'c>(&self, item: ItemIndex, content: Content<'c>) -> Subject<'c> {
        Subject { item, content, call: None, found: None, revision: self.worked_out.next_revision() }
    }

    /// The item with a test's label, or its call.
    pub fn labelled(&self, label: &str, is_call: bool) -> Option<ItemIndex> {
        let (_, item) = self.labels.iter().find(|(given, _)| **given == *label)?;
        if is_call { self.draft.partner(*item).filter(|_| self.draft.items[*item].is_message()) } else { Some(*item) }
    }
}

impl<'s> Subject<'s> {
    pub fn at(self, found: Found<'s>) -> Self {
        Self { found: Some(found), ..self }
    }
}
