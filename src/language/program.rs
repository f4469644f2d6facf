//! A policy after checking: names are resolved, types agree, and every fact is in scope.

use std::fmt;
use std::sync::{Arc, OnceLock};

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
    pub slot: SlotNumber,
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
    pub kind: RuleKind,
    pub slot: SlotNumber,
    pub selection: Term,
    pub kinds: Kinds,
    pub effect: Effect,
    pub until: Option<Term>,
    pub only_if: Option<Term>,
    /// Its `only if` asks about `selected`.
    pub reads_selected: bool,
    /// Its `until` is about the request's size.
    pub is_until_about_size: bool,
    /// It stands in the policy's own file, not in one that this extends.
    pub is_own: bool,
}

/// What follows from a rule's clauses for the items that it can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RuleKind {
    #[default]
    Ordinary,
    /// It only replaces what regexes match, so it reaches all that is sent.
    Redaction,
    /// Its regexes have become guards, and it has no other clause.
    Guards,
}

impl RuleKind {
    pub(super) fn of(effect: &Effect, selected: Kinds) -> Self {
        let removes = selected.overlaps(Kinds::of(&[ItemKind::Call, ItemKind::Thinking]));
        match effect.patterns().count() {
            regexes if removes || regexes < effect.actions.len() => Self::Ordinary,
            0 => Self::Guards,
            _ => Self::Redaction,
        }
    }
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
    /// Some branch of the text tidies the item's own.
    pub may_tidy: bool,
}

pub(crate) enum Target {
    Whole,

    Images,
    Matches(Arc<Pattern>),
}

impl Effect {
    /// Whether it puts other text in the place of an item's, which nearly always changes that. Tidying often does not.
    pub fn replaces_whole(&self) -> bool {
        self.actions.iter().any(|action| matches!(action.target, Target::Whole) && !action.may_tidy)
    }

    /// Whether it keeps the ends of an item's own text, and does nothing else with that text.
    pub fn only_cuts(&self) -> bool {
        self.actions.iter().all(|action| matches!(action.target, Target::Whole) && action.text.is_cut())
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
    pub fn is_redaction(&self) -> bool {
        self.kind == RuleKind::Redaction
    }

    /// The size that the rule must reach, unless an `only if` may hold it back. It says when it falls short.
    pub fn budget(&self) -> Option<&Term> {
        self.until.as_ref().filter(|_| self.is_until_about_size && self.only_if.is_none())
    }

    /// Whether an item that the rule leaves as it is can be passed over from then on. That holds if the rule
    /// has no `until`, does not read `selected`, and writes text that does not depend on time.
    pub fn judges_each_item_alone(&self) -> bool {
        self.until.is_none() && !self.reads_selected && !self.effect.is_volatile()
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
pub(crate) struct SlotNumber(pub(super) u32);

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
    pub(super) fn new(operation: Operation, kind: Type) -> Self {
        let node = Arc::new(Node { operation, slot: OnceLock::new() });
        Self { node, kind, label: None, volatile: false, costly: false, is_shared: false, uses_match: false }
    }

    /// The same term, worked out in another way.
    pub(super) fn with_operation(&self, operation: Operation) -> Self {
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

    pub(super) fn set_slot(&self, slot: Slot) {
        self.node.slot.get_or_init(|| slot);
    }

    /// Tells this node from every other in the policy.
    pub(super) fn identity(&self) -> usize {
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

    fn is_cut(&self) -> bool {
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
