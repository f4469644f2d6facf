//! A policy after checking: names are resolved, types agree, and every fact is in scope.

use std::fmt;
use std::sync::Arc;

use super::guard::Guard;
use super::json_path::JsonPath;
use super::pattern::{Globs, Needles, Pattern};
use super::scenario::Scenario;
use super::vocabulary::{Fact, Function};
use crate::base::Digest;

pub(crate) const CHARS_PER_TOKEN: f64 = 4.0;

pub(crate) struct Program {
    /// No other in this process has it, whereas a later one may have its address.
    pub serial_number: u64,
    /// A hash of the policy's files and settings, which is the same in every process.
    pub digest: Digest,
    pub parameters: Vec<Parameter>,
    pub protections: Vec<Protection>,
    /// They run before the instructions, in this order.
    pub guards: Vec<Guard>,
    pub instructions: Vec<Instruction>,
    pub signed_thinking: SignedThinking,
    pub counts_stripped_thinking: bool,
    /// The longer fixed phrases of the replacement texts, by which a copied placeholder is known.
    pub phrases: Vec<String>,
    /// The kinds of item that it can ask about. A request lists no others.
    pub kinds: Kinds,
    /// The tests of the policy's own file.
    pub scenarios: Vec<Scenario>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ItemKind {
    Prompt,
    Result,
    /// A user's text beside results, or a harness's. Only a redaction of `prompts` reaches it.
    Aside,
    Thinking,
    Call,
}

/// A set of [`ItemKind`]s.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Kinds(u8);

impl Kinds {
    pub fn of(kinds: &[ItemKind]) -> Self {
        Self(kinds.iter().fold(0, |bits, kind| bits | 1 << *kind as u8))
    }

    pub fn has(self, kind: ItemKind) -> bool {
        self.overlaps(Self::of(&[kind]))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What happens, on a model that binds thinking, to an edit that signed thinking follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SignedThinking {
    Keep,
    Drop,
}

#[derive(serde::Serialize)]
pub(crate) struct Parameter {
    pub name: String,
    pub value: String,
    pub description: Option<String>,
}

pub(crate) struct Protection {
    pub name: Arc<str>,
    pub description: Option<Arc<str>>,
    pub selection: Term,
    pub kinds: Kinds,
    /// It stands in the policy's own file, not in one that this extends.
    pub is_own: bool,
}

pub(crate) enum Instruction {
    When { condition: Term, text: Arc<str>, description: Option<Arc<str>>, body: Vec<Self>, otherwise: Vec<Self> },
    Rule(Rule),
}

pub(crate) struct Rule {
    pub name: Arc<str>,
    pub description: Option<Arc<str>>,
    /// The protections that do not hold for it, by index.
    pub despite: Vec<usize>,
    pub says_despite_all: bool,
    /// Its regexes have become guards, and it has no other clause.
    pub is_only_guards: bool,
    pub selection: Term,
    pub kinds: Kinds,
    pub effect: Effect,
    pub until: Option<Term>,
    pub only_if: Option<Term>,
    /// Its `only if` asks about `selected`.
    pub reads_selected: bool,
    /// Its `until` is about the request's size, and nothing else holds it back. So it is to say when it falls short.
    pub is_budget: bool,
    /// It stands in the policy's own file, not in one that this extends.
    pub is_own: bool,
}

/// What a rule does to each kind of item. Thinking can only be removed.
#[derive(Default)]
pub(crate) struct Effect {
    /// For prompts and results.
    pub actions: Vec<Action>,
    /// Those that calls lose.
    pub arguments: Vec<String>,
}

pub(crate) struct Action {
    pub target: Target,
    pub text: Term,
}

pub(crate) enum Target {
    Whole,
    /// All the text, while the images stay.
    Text,
    Images,
    Matches(Arc<Pattern>),
}

impl Effect {
    pub fn replaces_whole(&self) -> bool {
        self.actions.iter().any(|action| matches!(action.target, Target::Whole))
    }

    pub fn patterns(&self) -> impl Iterator<Item = (&Action, &Pattern)> {
        self.actions.iter().filter_map(|action| match &action.target {
            Target::Matches(pattern) => Some((action, &**pattern)),
            _ => None,
        })
    }

    /// What it makes of one and the same item can differ from one request to the next.
    pub fn is_volatile(&self) -> bool {
        self.actions.iter().any(|action| action.text.volatile)
    }
}

impl Rule {
    /// Whether the rule only replaces what a regex matches.
    pub fn is_redaction(&self) -> bool {
        let is_of_matches = |action: &Action| matches!(action.target, Target::Matches(_));
        let removes = self.kinds.overlaps(Kinds::of(&[ItemKind::Call, ItemKind::Thinking]));
        !removes && self.effect.actions.iter().all(is_of_matches)
    }
}

impl Program {
    pub fn next_serial_number() -> u64 {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    }

    pub fn rules(&self) -> Vec<&Rule> {
        fn gather<'p>(instructions: &'p [Instruction], rules: &mut Vec<&'p Rule>) {
            for instruction in instructions {
                match instruction {
                    Instruction::When { body, otherwise, .. } => {
                        [body, otherwise].iter().for_each(|part| gather(part, rules))
                    }
                    Instruction::Rule(rule) => rules.push(rule),
                }
            }
        }
        let mut rules = Vec::new();
        gather(&self.instructions, &mut rules);
        rules
    }
}

/// An expression or a selection. Every use of a name shares the one node.
#[derive(Clone)]
pub(crate) struct Term {
    pub operation: Arc<Operation>,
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

impl Term {
    /// Tells this node from every other in the policy.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.operation).addr()
    }

    pub fn is_same_for_all(&self) -> bool {
        self.is_shared || matches!(*self.operation, Operation::Number(_))
    }

    /// Whether an item is in this selection from its first request on, or else never, as long as it stays as it is.
    pub fn is_timeless(&self) -> bool {
        match &*self.operation {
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
