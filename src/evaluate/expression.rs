//! The value of a term. The checker has settled every type, so a mismatch here is just "unknown".

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::cmp::Ordering;

use foldhash::HashMap;
use regex::Captures;

use super::clock::Clock;
use super::inherit::Inheritance;
use super::money::{Estimate, Pending};
use super::text::json;
use super::{Draft, ItemIndex, Memo, Request};
use crate::base::limits;
use crate::base::time;
use crate::conversation::{BlockEdit, CallId, Content};
use crate::evaluate::decisions::Lookup;
use crate::json::Text;
use crate::language::pattern::Globs;
use crate::language::program::{ItemKind, Operation, Patterns, Program, Term, Type};
use crate::language::vocabulary::Fact;

pub(super) const TOO_LONG: &str = "its replacement would be longer than the limit";

/// What terms are evaluated against. It lasts for one rule or one gate, while the draft stands still.
pub(super) struct Scope<'s> {
    pub program: &'s Program,
    pub request: &'s Request<'s>,
    pub inheritance: Option<&'s Inheritance<'s>>,
    pub clock: &'s Clock,
    pub draft: &'s Draft<'s>,
    /// Selections also hold the items before a compaction.
    pub includes_ignored: bool,
    /// A test's label stands for a call and its result, and its `args` are those that are sent.
    pub is_reading_label: Cell<bool>,

    pub memo: &'s Memo,
    pub selected: OnceCell<Vec<ItemIndex>>,
    /// The rule's edits so far, which are not in the draft yet.
    pub pending: Cell<Pending>,
    /// An edit of this request has run into the limit on growth.
    pub has_overgrown: Cell<bool>,
    pub estimate: OnceCell<Estimate>,
    pub media_fill: OnceCell<f64>,
    pub partners: OnceCell<HashMap<(CallId, ItemKind), ItemIndex>>,
    /// Why a text had no value, where more can be said than that.
    pub why_unknown: Cell<Option<Cow<'static, str>>>,
    pub per_match: RefCell<MatchMemo>,
    shared_numbers: RefCell<HashMap<usize, Option<f64>>>,
    pub lookups: RefCell<Vec<Lookup>>,
}

/// A replacement is worked out for each match of a regex. What it reads of the whole item is worked out once.
#[derive(Default)]
pub(super) struct MatchMemo {
    values: HashMap<usize, Value<'static>>,
    /// The text that has been handed out, which bounds the work.
    pub bytes_read: usize,
}

/// The item that a term is about.
#[derive(Clone, Copy)]
pub(super) struct Subject<'s> {
    pub item: ItemIndex,
    /// What the rule's earlier `replace` clauses have made of it.
    pub edits: Option<&'s [BlockEdit]>,
    /// The match that is being replaced.
    pub found: Option<&'s Captures<'s>>,
}

impl Subject<'_> {
    pub fn of(item: ItemIndex) -> Option<Self> {
        Some(Self { item, edits: None, found: None })
    }
}

#[derive(Clone)]
pub(super) enum Value<'s> {
    Unknown,
    Boolean(bool),
    Number(f64),
    Text(Cow<'s, str>),
}

impl Value<'_> {
    fn into_owned(self) -> Value<'static> {
        match self {
            Self::Unknown => Value::Unknown,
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
        inheritance: Option<&'s Inheritance<'s>>,
        clock: &'s Clock,
        draft: &'s Draft<'s>,
        memo: &'s Memo,
    ) -> Self {
        Self {
            program,

            request,
            inheritance,
            clock,
            draft,
            includes_ignored: false,
            memo,
            selected: OnceCell::new(),
            pending: Cell::default(),
            has_overgrown: Cell::default(),
            estimate: OnceCell::new(),
            media_fill: OnceCell::new(),
            is_reading_label: Cell::new(false),
            partners: OnceCell::new(),
            why_unknown: Cell::default(),
            per_match: RefCell::default(),
            shared_numbers: RefCell::default(),
            lookups: RefCell::default(),
        }
    }

    pub fn into_lookups(self) -> Vec<Lookup> {
        self.lookups.into_inner()
    }

    /// How much an edit may still add to its item. Finding out that one is too long takes as much
    /// work as there is room, so after the first there is only the least.
    pub fn room(&self) -> usize {
        let size = self.draft.total.size as f64 - self.pending.get().freed_size;
        let added = (size - self.draft.original_total.size as f64).max(0.0) as usize;
        let left = if self.has_overgrown.get() { 0 } else { limits::REQUEST_GROWTH.saturating_sub(added) };
        left.max(limits::FREE_GROWTH)
    }

    pub fn too_long(&self) -> Cow<'static, str> {
        self.has_overgrown.set(true);
        TOO_LONG.into()
    }

    pub fn content<'c>(&'c self, subject: Subject<'c>) -> Content<'c> {
        let content = self.draft.items[subject.item].content();
        Content { edits: subject.edits.or(content.edits).filter(|edits| !edits.is_empty()), ..content }
    }

    #[inline]
    pub fn truth(&self, term: &Term, subject: Option<Subject<'_>>) -> bool {
        match subject {
            Some(Subject { item, edits: None, found: None }) if !term.volatile && !self.is_reading_label.get() => {
                let compute = || self.compute_truth(term, subject);
                self.memo.recall(
                    &self.draft.items[item],
                    &self.lookups,
                    |answers| &mut answers.truths,
                    term.identity(),
                    compute,
                )
            }
            _ => self.compute_truth(term, subject),
        }
    }

    /// Logic and numbers are most of what is asked of every item on every request, so they go
    /// without a [`Value`].
    fn compute_truth(&self, term: &Term, subject: Option<Subject<'_>>) -> bool {
        match &*term.operation {
            Operation::Not(inner) => !self.truth(inner, subject),
            Operation::All(parts) => parts.iter().all(|part| self.truth(part, subject)),
            Operation::Any(parts) => parts.iter().any(|part| self.truth(part, subject)),
            Operation::Compare(comparator, left, right) => {
                let order = if matches!(left.kind, Type::Boolean | Type::Text | Type::Argument) {
                    self.value(left, subject).order(&self.value(right, subject))
                } else {
                    let both = self.number(left, subject).zip(self.number(right, subject));
                    both.and_then(|(left, right)| left.partial_cmp(&right))
                };
                order.is_some_and(|order| comparator.accepts(order))
            }
            _ => matches!(self.value(term, subject), Value::Boolean(true)),
        }
    }

    #[inline]
    pub fn number(&self, term: &Term, subject: Option<Subject<'_>>) -> Option<f64> {
        match *term.operation {
            Operation::Number(number) => Some(number),
            Operation::Fact(Fact::Age) => Some(self.draft.age(subject?.item).into()),
            _ if term.is_shared && subject.is_some() => self.shared_number(term, || self.compute_number(term, None)),
            _ => self.compute_number(term, subject),
        }
    }

    /// Computed once a rule, so that asking it of each item stays linear.
    pub fn shared_number(&self, term: &Term, compute: impl FnOnce() -> Option<f64>) -> Option<f64> {
        let known = self.shared_numbers.borrow().get(&term.identity()).copied();
        known.unwrap_or_else(|| {
            let number = compute();
            self.shared_numbers.borrow_mut().insert(term.identity(), number);
            number
        })
    }

    fn compute_number(&self, term: &Term, subject: Option<Subject<'_>>) -> Option<f64> {
        if let Value::Number(number) = self.value(term, subject) { Some(number) } else { None }
    }

    /// Any value, as a template prints it.
    pub fn text<'c>(&'c self, term: &'c Term, subject: Option<Subject<'c>>) -> Option<Cow<'c, str>> {
        Some(match (self.value(term, subject), term.kind) {
            (Value::Unknown, _) => return None,
            (Value::Text(text), _) => text,
            (Value::Boolean(value), _) => value.to_string().into(),
            (Value::Number(number), Type::Duration) => time::describe_duration(number as i64).into(),
            (Value::Number(number), Type::Share) => format!("{}%", (number * 1e3).round() / 10.0).into(),
            (Value::Number(number), Type::Size(_) | Type::Lines) => (number.round() as i64).to_string().into(),
            (Value::Number(number), _) => ((number * 1e6).round() / 1e6).to_string().into(),
        })
    }

    #[inline]
    pub fn value<'c>(&'c self, term: &'c Term, subject: Option<Subject<'c>>) -> Value<'c> {
        match *term.operation {
            Operation::Number(number) => Value::Number(number),
            _ if term.costly && !term.uses_match && subject.is_some_and(|subject| subject.found.is_some()) => {
                self.value_for_all_matches(term, subject)
            }
            _ => self.compute(term, subject).unwrap_or(Value::Unknown),
        }
    }

    fn value_for_all_matches(&self, term: &Term, subject: Option<Subject<'_>>) -> Value<'static> {
        let known = self.per_match.borrow().values.get(&term.identity()).cloned();
        let value = known.unwrap_or_else(|| {
            let value = self.value(term, subject.map(|subject| Subject { found: None, ..subject })).into_owned();
            self.per_match.borrow_mut().values.insert(term.identity(), value.clone());
            value
        });
        if let Value::Text(text) = &value {
            self.per_match.borrow_mut().bytes_read += text.len();
        }
        value
    }

    /// Keeps the reason, for an edit that is skipped because of it.
    pub fn or_unknown<T>(&self, result: Result<T, Cow<'static, str>>) -> Option<T> {
        result.map_err(|reason| self.why_unknown.set(Some(reason))).ok()
    }

    fn compute<'c>(&'c self, term: &'c Term, subject: Option<Subject<'c>>) -> Option<Value<'c>> {
        let passes =
            |left: &Term, test: &dyn Fn(&str) -> bool| self.text(left, subject).is_some_and(|text| test(&text));
        Some(match &*term.operation {
            Operation::Boolean(value) => Value::Boolean(*value),
            Operation::Number(number) => Value::Number(*number),
            Operation::Text(text) => Value::Text(text.into()),
            Operation::Fact(
                fact @ (Fact::Path | Fact::Args | Fact::Action | Fact::Model | Fact::Idle | Fact::SinceEdit),
            ) => self.looked_up(term, self.fact(*fact, subject))?,
            Operation::Fact(fact) => self.fact(*fact, subject)?,
            Operation::Argument(names) => {
                let found = self.arguments(subject?.item, |arguments| arguments.get(names));
                self.looked_up(term, found.map(|text| Value::Text(text.into())))?
            }
            Operation::Json(fields) => {
                let found = self.or_unknown(json::value_at(&self.content(subject?).text(), fields)).flatten();
                self.looked_up(term, found.map(|text| Value::Text(text.into())))?
            }
            Operation::Group(group) => {
                let found = subject?.found?;
                let group = group.parse().map_or_else(|_| found.name(group), |number| found.get(number));
                // An unknown value would skip the edit, and so let through what the rest has matched.
                Value::Text(group.map_or("", |group| group.as_str()).into())
            }
            Operation::Labelled { label, is_call, term } => {
                let subject = Subject::of(self.labelled(label, *is_call)?);
                self.is_reading_label.set(true);
                let value = self.value(term, subject);
                self.is_reading_label.set(false);
                value
            }
            Operation::AsNumber(text, unit) => {
                Value::Number(self.text(text, subject)?.trim().parse::<f64>().ok()? * unit)
            }
            Operation::AsBoolean(text) => Value::Boolean(self.text(text, subject)?.parse().ok()?),
            Operation::Template(parts) => Value::Text(self.template(parts, subject)?.into()),
            Operation::Call(function, arguments) => self.call(term, *function, arguments, subject)?,
            Operation::Choice { condition, then, otherwise } => {
                self.value(if self.truth(condition, subject) { then } else { otherwise }, subject)
            }
            Operation::Not(_) | Operation::All(_) | Operation::Any(_) | Operation::Compare(..) => {
                Value::Boolean(self.compute_truth(term, subject))
            }
            Operation::Arithmetic(operator, left, right) => {
                Value::Number(operator.apply(self.number(left, subject)?, self.number(right, subject)?))
            }
            Operation::Like(left, Patterns::Fixed(globs)) => Value::Boolean(passes(left, &|text| globs.is_match(text))),
            Operation::Like(left, Patterns::Computed(glob)) => {
                Value::Boolean(passes(glob, &|glob| passes(left, &|text| Globs::new([glob]).is_match(text))))
            }
            Operation::Contains(left, Patterns::Computed(needle)) => {
                Value::Boolean(passes(needle, &|needle| passes(left, &|text| text.contains(needle))))
            }
            Operation::Contains(left, Patterns::Fixed(needles)) => Value::Boolean(
                self.sifts(left, subject, |text| needles.may_match(text))
                    && passes(left, &|text| needles.is_match(text)),
            ),
            Operation::Matches(left, pattern) => Value::Boolean(
                self.sifts(left, subject, |text| pattern.may_match(text))
                    && passes(left, &|text| pattern.is_match(text)),
            ),
            Operation::List(_)
            | Operation::Regex(_)
            | Operation::Paths(_)
            | Operation::Union(..)
            | Operation::Where(..)
            | Operation::Except(..)
            | Operation::Join { .. } => return None,
        })
    }

    /// False if `left` is the item's text and a search of its escaped form rules a match out.
    fn sifts(&self, left: &Term, subject: Option<Subject<'_>>, may_match: impl Fn(&Text<'_>) -> bool) -> bool {
        let subject = subject.filter(|_| matches!(*left.operation, Operation::Fact(Fact::Text)));
        subject.and_then(|subject| self.content(subject).only_text().map(may_match)).unwrap_or(true)
    }

    /// Notes whether a fact that can be unknown was.
    fn looked_up<'c>(&self, term: &Term, value: Option<Value<'c>>) -> Option<Value<'c>> {
        if let Some(name) = &term.label {
            Lookup::note(&mut self.lookups.borrow_mut(), name, value.is_some(), value.is_none());
        }
        value
    }

    fn template(&self, parts: &[Term], subject: Option<Subject<'_>>) -> Option<String> {
        /// UTF-8 bytes in one UTF-16 unit, at most.
        const WIDEST: usize = 3;
        let longest = self.room() + subject.map_or(0, |subject| WIDEST * self.content(subject).length());
        let texts = parts.iter().scan(0, |length, part| {
            let text = self.text(part, subject);
            *length += text.as_ref().map_or(0, |text| text.len());
            Some(if *length > longest { self.or_unknown(Err(self.too_long())) } else { text })
        });
        Some(texts.collect::<Option<Vec<_>>>()?.concat())
    }
}
