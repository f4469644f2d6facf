//! A checked term with what it needs from its surroundings, and the rules for mixing types.

use super::Checker;
use crate::base::limits;
use crate::language::diagnostic::Code;
use crate::language::program::{CHARS_PER_TOKEN, ItemKind, Kinds, Operation, Operator, Term, Type, Unit};
use crate::language::source::{Location, Origin};
use crate::language::vocabulary::{Availability, Fact, FactRow};

#[derive(Clone)]
pub(super) struct Typed {
    pub term: Term,
    pub location: Location,
    pub needs: Needs,
    /// What a selection can hold.
    pub kinds: Kinds,
    /// It follows a rule's edits as they are made.
    pub is_running: bool,
    pub uses_parameter: bool,
    /// Its height and its number of parts with every name written out, which bound its evaluation.
    depth: usize,
    parts: usize,
}

/// The first place at which a term asks for each thing that is not there everywhere.
#[derive(Clone, Default)]
pub(super) struct Needs {
    pub item: Option<Location>,
    pub rule: Option<Location>,
    pub edits: Option<Location>,
    /// Each group of a regex's match that it reads.
    pub groups: Vec<(String, Location)>,
}

impl Needs {
    pub fn is_of_request(&self) -> bool {
        self.item.is_none() && self.edits.is_none()
    }

    pub fn of_one_item(&self) -> Self {
        Self { item: self.item.clone(), ..Self::default() }
    }
}

/// The places in a policy where a term can stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Context {
    When,
    Selection,
    Replacement,
    /// The replacement of a regex's match.
    Match,
    Until,
    OnlyIf,
}

impl Typed {
    pub fn constant(operation: Operation, kind: Type, location: &Location) -> Self {
        let term = Term::new(operation, kind);
        let (needs, kinds, is_running, uses_parameter) = Default::default();
        Self { term, location: location.clone(), needs, kinds, is_running, uses_parameter, depth: 0, parts: 1 }
    }

    pub fn selecting(self, kinds: Kinds) -> Self {
        Self { kinds, ..self }
    }

    pub fn fact(row: &FactRow, location: &Location) -> Self {
        let mut typed = Self::constant(Operation::Fact(row.fact), row.kind, location);
        typed.term.label = Some(location.text().into());
        typed.term.volatile = !matches!(row.availability, Availability::Content | Availability::Match);
        typed.is_running =
            matches!(row.fact, Fact::Total | Fact::Fill | Fact::Input) || row.availability == Availability::Edits;
        let is_measured = matches!(row.fact, Fact::Images | Fact::Length | Fact::Size | Fact::Edited);
        typed.term.costly = row.availability == Availability::Content && !is_measured;
        match row.availability {
            Availability::Request => {}
            Availability::Content | Availability::Position => typed.needs.item = Some(location.clone()),
            Availability::Rule => typed.needs.rule = Some(location.clone()),
            Availability::Edits => typed.needs.edits = Some(location.clone()),
            Availability::Match => typed.term.uses_match = true,
        }
        typed.selecting(Kinds::of(match row.fact {
            Fact::Results => &[ItemKind::Result],
            Fact::Prompts => &[ItemKind::Prompt],
            Fact::Calls => &[ItemKind::Call],
            Fact::Thinking => &[ItemKind::Thinking],
            _ => &[],
        }))
    }

    pub fn with_operation(mut self, operation: Operation, kind: Type) -> Self {
        self.term = self.term.with_operation(operation);
        self.term.kind = kind;
        self
    }

    /// A definition's term at the place where its name is used.
    pub fn used_at(mut self, location: &Location) -> Self {
        // "idle 2m is under ttl" says more than the name of a parameter that stands for `idle`.
        if !matches!(*self.term.operation(), Operation::Fact(_) | Operation::Argument(_) | Operation::Json(_)) {
            self.term.label = Some(location.text().into());
        }
        let needs = [&mut self.needs.item, &mut self.needs.rule, &mut self.needs.edits];
        let groups = self.needs.groups.iter_mut().map(|(_, need)| need);
        needs.into_iter().flatten().chain(groups).for_each(|need| *need = location.clone());
        Self { location: location.clone(), ..self }
    }

    /// A number that is written in the policy and has no unit.
    pub fn is_bare(&self) -> bool {
        self.term.kind == Type::Number && !self.term.volatile && self.needs.item.is_none() && !self.term.uses_match
    }

    fn scaled(self, factor: f64, kind: Type) -> Self {
        let operation = match *self.term.operation() {
            Operation::Number(number) => Operation::Number(number * factor),
            _ => Operation::Arithmetic(
                Operator::Multiply,
                self.term.clone(),
                Self::constant(Operation::Number(factor), kind, &self.location).term,
            ),
        };
        self.with_operation(operation, kind)
    }
}

impl Type {
    pub(super) fn is_quantity(self) -> bool {
        matches!(self, Self::Number | Self::Share | Self::Duration | Self::Size(_) | Self::Lines | Self::Money)
    }

    fn example(self) -> &'static str {
        match self {
            Self::Boolean => "a condition, such as `length > 0` or `true`",
            Self::Number | Self::Share => "a number, such as `3` or `30%`",
            Self::Duration => "a duration, such as `90s` or `1h30m`",
            Self::Size(_) => "a size, such as `4000 chars` or `1000 tokens`",
            Self::Lines => "a line count, such as `40 lines`",
            Self::Money => "dollars as a plain number, or a multiple of `penalty` or `carried`",
            Self::Text | Self::Argument => "text in double quotes",
            Self::List => r#"a list, such as `["read", "web_*"]`"#,
            Self::Regex => "a regex, such as `/error|FAILED/`",
            Self::Selection => "a selection, such as `results | where age > 3`",
        }
    }
}

impl Checker<'_> {
    /// A term that needs whatever its parts need.
    pub(super) fn combine<'t>(
        &mut self,
        operation: Operation,
        kind: Type,
        location: &Location,
        parts: impl IntoIterator<Item = &'t Typed>,
    ) -> Option<Typed> {
        let mut typed = Typed::constant(operation, kind, location);
        for part in parts {
            typed.term.volatile |= part.term.volatile;
            typed.term.costly |= part.term.costly;
            typed.term.uses_match |= part.term.uses_match;
            typed.is_running |= part.is_running;
            typed.uses_parameter |= part.uses_parameter;
            typed.needs.groups.extend(part.needs.groups.iter().cloned());
            typed.needs.item = typed.needs.item.or_else(|| part.needs.item.clone());
            typed.needs.rule = typed.needs.rule.or_else(|| part.needs.rule.clone());
            typed.needs.edits = typed.needs.edits.or_else(|| part.needs.edits.clone());
            typed.depth = typed.depth.max(part.depth + 1);
            typed.parts += part.parts;
        }
        if typed.depth > limits::POLICY_DEPTH || typed.parts > limits::EXPRESSION_PARTS {
            return self.too_complex(location);
        }
        typed.term.is_shared = typed.needs.item.is_none() && !typed.term.uses_match && !typed.is_running;
        typed.term.label = Some(location.excerpt().into());
        Some(typed)
    }

    /// Keeps a condition for the lint that asks whether it is constant. A parameter is a switch, and may be.
    pub(super) fn note_condition(&mut self, condition: &Typed) {
        /// The lint tries many values on each.
        const MOST_PARTS: usize = 40;
        let is_users = condition.location.source.origin == Origin::User;
        if is_users && !condition.uses_parameter && condition.parts <= MOST_PARTS {
            self.conditions.push((condition.term.clone(), condition.location.clone()));
        }
    }

    /// The same for a bare `true` or `false`, which is only a mistake where a condition belongs.
    pub(super) fn note_literal(&mut self, condition: &Typed) {
        if matches!(*condition.term.operation(), Operation::Boolean(_)) {
            self.note_condition(condition);
        }
    }

    pub(super) fn too_complex<T>(&mut self, location: &Location) -> Option<T> {
        let (depth, parts) = (limits::POLICY_DEPTH, limits::EXPRESSION_PARTS);
        let message = format!("with its names written out, this is past the limit of {depth} levels or {parts} parts");
        self.fail(
            Code::OverLimit,
            location,
            message,
            "simplify it; a list after `like` or `contains` counts as one part",
        )
    }

    /// Makes a term of the wanted type, if it is one or can stand for one.
    pub(super) fn convert(&mut self, mut typed: Typed, wanted: Type) -> Option<Typed> {
        let factor = if wanted == Type::Size(Unit::Tokens) { CHARS_PER_TOKEN } else { 1.0 };
        match (typed.term.kind, wanted, typed.term.operation()) {
            (found, ..) if found == wanted => Some(typed),
            (Type::Size(_), Type::Size(_), _)
            | (Type::Number | Type::Share, Type::Number | Type::Share, _)
            | (Type::Argument, Type::Text, _)
            | (Type::Text, Type::Argument, _) => {
                typed.term.kind = wanted;
                Some(typed)
            }
            (Type::Number, Type::Duration, _) if typed.is_bare() => {
                let help = format!("write `{0}s`, `{0}m` or `{0}h`", typed.location.excerpt());
                self.fail(Code::BareDuration, &typed.location, "a duration needs a unit", help)
            }
            (Type::Number, ..) if typed.is_bare() && wanted.is_quantity() => Some(typed.scaled(factor, wanted)),
            (Type::Argument, Type::Boolean, _) => {
                Some(typed.clone().with_operation(Operation::AsBoolean(typed.term), wanted))
            }
            (Type::Argument, ..) if wanted.is_quantity() && wanted != Type::Duration => {
                Some(typed.clone().with_operation(Operation::AsNumber(typed.term, factor), wanted))
            }
            (Type::Text, Type::List, Operation::Text(text)) => {
                Some(typed.clone().with_operation(Operation::List(vec![text.clone()]), wanted))
            }
            (found, ..) => {
                let message = format!("expected a {wanted}, but `{}` is a {found}", typed.location.excerpt());
                let help = match (found, wanted) {
                    (Type::List, Type::Text) => "a list goes after `like` or `contains`".to_owned(),
                    (Type::Regex, Type::Text) => "a regex goes after `matches`, or in `grep`".to_owned(),
                    (Type::Selection, Type::Boolean) => "ask how many it has, as in `count(…) > 0`".to_owned(),
                    (Type::Text, _) if wanted.is_quantity() => {
                        "join texts as in \"{a}{b}\", and measure one with `.length()`".to_owned()
                    }
                    (Type::Argument, Type::Duration) => "an argument has no unit; compare it with a number".to_owned(),
                    _ => format!("write {}", wanted.example()),
                };
                self.fail(Code::TypeMismatch, &typed.location, message, help)
            }
        }
    }

    /// Brings operands to one type: that of the first one which insists on its own.
    pub(super) fn unify(&mut self, operands: Vec<Typed>) -> Option<Vec<Typed>> {
        let firmness = |typed: &&Typed| if typed.term.kind == Type::Argument { 2 } else { u8::from(typed.is_bare()) };
        let wanted = operands.iter().min_by_key(firmness)?.term.kind;
        let converted: Vec<_> = operands.into_iter().map(|operand| self.convert(operand, wanted)).collect();
        converted.into_iter().collect()
    }

    /// Like [`Self::unify`], for operands that must be quantities.
    pub(super) fn unify_quantities(&mut self, operands: Vec<Typed>) -> Option<Vec<Typed>> {
        let unified = self.unify(operands)?;
        if unified.first()?.term.kind.is_quantity() {
            return Some(unified);
        }
        unified.into_iter().map(|operand| self.convert(operand, Type::Number)).collect()
    }

    /// Checks that a term has the type of its place and asks for nothing that is not there.
    pub(super) fn in_context(&mut self, typed: Typed, context: Context) -> Option<Typed> {
        let wanted = match context {
            Context::Selection => Type::Selection,
            Context::Replacement | Context::Match => Type::Text,
            Context::When | Context::Until | Context::OnlyIf => Type::Boolean,
        };
        let typed = self.convert(typed, wanted)?;
        self.note_literal(&typed);
        let Needs { item, rule, edits, groups } = typed.needs.clone();
        self.forbid(Needs {
            item: item.filter(|_| !matches!(context, Context::Replacement | Context::Match | Context::Until)),
            groups: if context == Context::Match { Vec::new() } else { groups },
            rule: rule.filter(|_| matches!(context, Context::When | Context::Selection)),
            edits: edits.filter(|_| !matches!(context, Context::Until | Context::OnlyIf)),
        })?;
        Some(typed)
    }

    /// Reports each of these needs as one that cannot be met.
    pub(super) fn forbid(&mut self, needs: Needs) -> Option<()> {
        let for_item = match self.labels.keys().min() {
            Some(label) => {
                format!("ask it of a label, as in `{label}.edited`, or of all items with `count(results | where …)`")
            }
            None => "use it after `where`, in `replace` or in `until`; `count(results | where …)` asks about all items"
                .to_owned(),
        };
        let first_group = needs.groups.into_iter().next().map(|(_, location)| location);
        let faults = [
            (needs.item, "one item", &*for_item),
            (first_group, "a regex's match", "use it in the text of `replace /regex/ with …`"),
            (needs.rule, "a rule's selection", "use it in `replace`, `until` or `only if`"),
            (needs.edits, "a rule's edits", "use it directly in `until` or `only if`"),
        ];
        let mut outcome = Some(());
        for (location, about, help) in faults {
            if let Some(location) = location {
                outcome = self.fail(
                    Code::OutOfScope,
                    &location,
                    format!("`{}` is about {about}, and there is none here", location.excerpt()),
                    help,
                );
            }
        }
        outcome
    }
}
