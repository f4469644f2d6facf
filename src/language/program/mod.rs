//! A policy after checking: names are resolved, types agree, and every fact is in scope.

mod term;

use std::sync::Arc;

pub(crate) use term::{Comparator, Direction, End, Operation, Operator, Patterns, Slot, SlotNumber, Term, Type, Unit};

use super::guard::Guard;
use super::pattern::Pattern;
use super::scenario::Scenario;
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
