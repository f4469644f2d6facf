//! A checked expression or selection, and its type.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::language::json_path::JsonPath;
use crate::language::pattern::{Globs, Needles, Pattern};
use crate::language::vocabulary::{Fact, Function};

/// An expression or a selection.
#[derive(Clone)]
pub(crate) struct Term {
    /// Every use of a name shares the one node.
    node: Arc<Node>,
    pub kind: Type,
    /// What an explanation calls it. A literal speaks for itself.
    pub label: Option<Arc<str>>,
    /// Its value can differ from one request to the next, for an item that has not changed.
    pub volatile: bool,
    /// It reads an item's text or arguments.
    pub costly: bool,
    /// It is worked out from other terms, and is the same for every item of one rule.
    pub is_shared: bool,
    /// It reads what a regex has matched.
    pub uses_match: bool,
}

struct Node {
    operation: Operation,
    slot: OnceLock<Slot>,
}

/// The number under which the evaluator keeps what it has worked out for a term, a rule or a protection.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct SlotNumber(pub(in crate::language) u32);

/// How long a term's value is worth keeping. A term without a slot is worked out at each use.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    pub number: SlotNumber,
    /// While one rule runs, since the rule would otherwise work it out again.
    pub for_the_rule: bool,
    /// For as long as the item stays as it is, since later requests ask again.
    pub for_the_session: bool,
}

impl Term {
    /// A term that depends on nothing.
    pub(in crate::language) fn new(operation: Operation, kind: Type) -> Self {
        let node = Arc::new(Node { operation, slot: OnceLock::new() });
        Self { node, kind, label: None, volatile: false, costly: false, is_shared: false, uses_match: false }
    }

    /// The same term, worked out in another way.
    pub(in crate::language) fn with_operation(&self, operation: Operation) -> Self {
        Self { node: Self::new(operation, self.kind).node, ..self.clone() }
    }

    #[inline]
    pub fn operation(&self) -> &Operation {
        &self.node.operation
    }

    #[inline]
    pub fn slot(&self) -> Option<Slot> {
        self.node.slot.get().copied()
    }

    pub(in crate::language) fn set_slot(&self, slot: Slot) {
        self.node.slot.get_or_init(|| slot);
    }

    /// Tells this node from every other in the policy.
    pub(in crate::language) fn identity(&self) -> usize {
        Arc::as_ptr(&self.node).addr()
    }

    /// Whether a replacement tidies text, and so is no reason to lose the screenshot beside it. `takes`
    /// says whether a condition can have a value.
    pub fn tidies(&self, takes: &dyn Fn(&Self, bool) -> bool) -> bool {
        use Function::{Drop, Keep, Shrink, Squeeze, StripAnsi, StripHtml};
        let tidies = |part: &Self| part.kind == Type::Text && part.tidies(takes);
        match self.operation() {
            Operation::Call(Keep | Drop | Shrink | StripAnsi | StripHtml | Squeeze, _) => true,
            Operation::Call(_, arguments) => tidies(&arguments[0]),
            Operation::Choice { condition, then, otherwise } => {
                (tidies(then) && takes(condition, true)) || (tidies(otherwise) && takes(condition, false))
            }
            Operation::Template(parts) => parts.iter().any(tidies),
            _ => false,
        }
    }

    /// Whether the text is made of the ends of the item's own, with at most a notice around them.
    pub(super) fn is_cut(&self) -> bool {
        match self.operation() {
            Operation::Call(Function::Head | Function::Tail | Function::Ending, arguments) => {
                matches!(arguments[0].operation(), Operation::Fact(Fact::Text))
            }
            Operation::Template(parts) => {
                let is_notice =
                    |part: &Self| !matches!(part.operation(), Operation::Call(..) | Operation::Json(_)) || !part.costly;
                parts.iter().any(Self::is_cut) && parts.iter().all(|part| part.is_cut() || is_notice(part))
            }
            Operation::Choice { then, otherwise, .. } => then.is_cut() && otherwise.is_cut(),
            _ => false,
        }
    }

    pub fn is_same_for_all(&self) -> bool {
        self.is_shared || matches!(*self.operation(), Operation::Number(_))
    }

    /// Whether an item is in this selection from its first request on, or else never, as long as it stays as it is.
    pub fn is_timeless(&self) -> bool {
        match self.operation() {
            Operation::Fact(fact) => *fact != Fact::Selected,
            Operation::Union(left, right) => left.is_timeless() && right.is_timeless(),
            Operation::Where(from, condition) => !condition.volatile && from.is_timeless(),
            _ => false,
        }
    }
}

pub(crate) enum Operation {
    Boolean(bool),
    /// Sizes are in chars and durations in milliseconds.
    Number(f64),
    Text(String),
    List(Vec<String>),
    Regex(Arc<Pattern>),
    Fact(Fact),
    Argument(Vec<String>),
    /// A value inside the item's text.
    Json(Vec<String>),
    /// A group of the match, by its name or number.
    Group(String),
    Paths(Vec<JsonPath>),
    /// In a test, a term about the item with a label, or about its call.
    Labelled {
        label: Arc<str>,
        is_call: bool,
        term: Term,
    },
    /// An argument's text as a number, times a unit.
    AsNumber(Term, f64),
    AsBoolean(Term),
    Template(Vec<Term>),
    Call(Function, Vec<Term>),
    Choice {
        condition: Term,
        then: Term,
        otherwise: Term,
    },
    Not(Term),
    All(Vec<Term>),
    Any(Vec<Term>),
    Arithmetic(Operator, Term, Term),
    Compare(Comparator, Term, Term),
    Like(Term, Patterns<Globs>),
    Contains(Term, Patterns<Needles>),
    Matches(Term, Arc<Pattern>),
    Union(Term, Term),
    Where(Term, Term),
    Except(Term, End, Term),
    Join {
        selection: Term,
        direction: Direction,
        others: Term,
        keys: Vec<Term>,
    },
}

impl Operation {
    /// The terms that it is made of, in the order in which they are written.
    pub fn parts(&self) -> Vec<&Term> {
        match self {
            Self::Boolean(_) | Self::Number(_) | Self::Text(_) | Self::List(_) | Self::Regex(_) | Self::Paths(_) => {
                Vec::new()
            }
            Self::Fact(_) | Self::Argument(_) | Self::Json(_) | Self::Group(_) => Vec::new(),
            Self::Template(parts) | Self::Call(_, parts) | Self::All(parts) | Self::Any(parts) => {
                parts.iter().collect()
            }
            Self::Labelled { term, .. } | Self::AsNumber(term, _) | Self::AsBoolean(term) | Self::Not(term) => {
                vec![term]
            }
            Self::Like(text, Patterns::Fixed(_))
            | Self::Contains(text, Patterns::Fixed(_))
            | Self::Matches(text, _) => vec![text],
            Self::Like(left, Patterns::Computed(right))
            | Self::Contains(left, Patterns::Computed(right))
            | Self::Arithmetic(_, left, right)
            | Self::Compare(_, left, right)
            | Self::Union(left, right)
            | Self::Where(left, right)
            | Self::Except(left, _, right) => vec![left, right],
            Self::Choice { condition, then, otherwise } => vec![condition, then, otherwise],
            Self::Join { selection, others, keys, .. } => [selection, others].into_iter().chain(keys).collect(),
        }
    }
}

/// The right side of `like` or `contains`.
pub(crate) enum Patterns<T> {
    Fixed(T),
    Computed(Term),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Boolean,
    Number,
    /// A number that is shown as a percentage.
    Share,
    Duration,
    Size(Unit),
    Lines,
    Money,
    Text,
    /// Text until it meets a number or a boolean.
    Argument,
    List,
    Regex,
    Selection,
}

/// The unit that a size is shown in, and that a bare number beside it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Chars,
    Tokens,
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Boolean => "boolean",
            Self::Number | Self::Share => "number",
            Self::Duration => "duration",
            Self::Size(_) => "size",
            Self::Lines => "line count",
            Self::Money => "price",
            Self::Text | Self::Argument => "text",
            Self::List => "list",
            Self::Regex => "regex",
            Self::Selection => "selection",
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
}

impl Operator {
    pub const ALL: [Self; 3] = [Self::Add, Self::Subtract, Self::Multiply];

    pub fn sign(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
        }
    }

    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparator {
    pub fn accepts(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    First,
    Last,
}

/// Where `followed by` and `preceded by` look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Later,
    Earlier,
}
