//! Operators and function calls.

use super::Checker;
use super::typed::Typed;
use crate::base::limits;
use crate::language::diagnostic::Code;
use crate::language::pattern::{Globs, Needles};
use crate::language::program::{Comparator, Operation, Operator, Patterns, Term, Type};
use crate::language::source::Location;
use crate::language::syntax::{Expression, ExpressionKind as Kind, Relation};
use crate::language::vocabulary::Fact;

pub(super) fn terms(parts: &[Typed]) -> Vec<Term> {
    parts.iter().map(|part| part.term.clone()).collect()
}

impl Checker<'_> {
    pub(super) fn expression(&mut self, expression: &Expression) -> Option<Typed> {
        if self.depth > 2 * limits::POLICY_DEPTH {
            return self.too_complex(&expression.location);
        }
        self.depth += 1;
        let typed = self.expression_kind(&expression.kind, &expression.location);
        self.depth -= 1;
        let is_test = matches!(expression.kind, Kind::Relation { .. } | Kind::All(_) | Kind::Any(_));
        typed.iter().filter(|_| is_test).for_each(|typed| self.note_condition(typed));
        typed
    }

    /// Checks all of them, so that one's error does not hide another's.
    pub(super) fn expressions(&mut self, expressions: &[Expression]) -> Option<Vec<Typed>> {
        let checked: Vec<_> = expressions.iter().map(|expression| self.expression(expression)).collect();
        checked.into_iter().collect()
    }

    pub(super) fn expect(&mut self, expression: &Expression, kind: Type) -> Option<Typed> {
        let typed = self.expression(expression)?;
        self.convert(typed, kind)
    }

    fn expression_kind(&mut self, kind: &Kind, location: &Location) -> Option<Typed> {
        match kind {
            Kind::Boolean(value) => Some(Typed::constant(Operation::Boolean(*value), Type::Boolean, location)),
            Kind::Quantity { amount, unit } => self.quantity(amount, unit.as_ref(), location),
            Kind::Template(parts) => self.template(parts, location),
            Kind::Regex(source) => self.regex(source, location),
            Kind::List(elements) => self.list(elements, location),
            Kind::Group(inner) => self.expression(inner),
            Kind::Reference { name, fields } => {
                self.labelled(name, fields, location).unwrap_or_else(|| self.reference(name, fields, location))
            }
            Kind::Call { function, arguments } => self.call(None, function, arguments, location),
            Kind::Method { receiver, function, arguments } => self.call(Some(receiver), function, arguments, location),
            Kind::Choice { condition, then, otherwise } => self.choice(condition, [then, otherwise], location),
            Kind::Not(inner) => {
                self.logic(std::slice::from_ref(inner), |mut parts| Operation::Not(parts.swap_remove(0)), location)
            }
            Kind::All(parts) => self.logic(parts, Operation::All, location),
            Kind::Any(parts) => self.logic(parts, Operation::Any, location),
            Kind::Arithmetic { first, rest } => rest.iter().fold(self.expression(first), |left, (operator, right)| {
                let (location, right) = (location.through(&right.location), self.expression(right));
                self.arithmetic(*operator, left?, right?, &location)
            }),
            Kind::Relation { left, test, right } => {
                let (left, right) = (self.expression(left), self.expression(right));
                self.test(*test, left?, right?, location)
            }
            Kind::Pipeline { source, stages } => self.pipeline(source, stages),
        }
    }

    fn choice(&mut self, condition: &Expression, branches: [&Expression; 2], location: &Location) -> Option<Typed> {
        let condition = self.expect(condition, Type::Boolean);
        let [then, otherwise] = branches.map(|branch| self.expression(branch));
        let [then, otherwise] = self.unify(vec![then?, otherwise?])?.try_into().ok()?;
        let (condition, kind) = (condition?, then.term.kind);
        if let Operation::Boolean(holds) = *condition.term.operation() {
            let mut chosen = if holds { then } else { otherwise }.used_at(location);
            chosen.uses_parameter |= condition.uses_parameter;
            return Some(chosen);
        } else if matches!(kind, Type::List | Type::Regex) {
            let message = format!("a {kind} must be known before any request, and this one depends on a condition");
            let help = "choose between whole tests, as in `if cold then tool like a else tool like b`";
            return self.fail(Code::BadValue, location, message, help);
        } else if kind == Type::Selection {
            self.forbid(condition.needs.of_one_item())?;
        }
        let operation = Operation::Choice {
            condition: condition.term.clone(),
            then: then.term.clone(),
            otherwise: otherwise.term.clone(),
        };
        let chosen = self.combine(operation, kind, location, [&condition, &then, &otherwise])?;
        Some(chosen.selecting(then.kinds.with(otherwise.kinds)))
    }

    fn logic(
        &mut self,
        parts: &[Expression],
        operation: fn(Vec<Term>) -> Operation,
        location: &Location,
    ) -> Option<Typed> {
        let parts: Vec<_> = parts.iter().map(|part| self.expect(part, Type::Boolean)).collect();
        let parts: Vec<Typed> = parts.into_iter().collect::<Option<_>>()?;
        self.combine(operation(terms(&parts)), Type::Boolean, location, &parts)
    }

    fn arithmetic(&mut self, operator: Operator, left: Typed, right: Typed, location: &Location) -> Option<Typed> {
        let operands = match (operator, left.term.kind, left.term.operation(), right.term.operation()) {
            (Operator::Add, Type::Selection, ..) => {
                let right = self.convert(right, Type::Selection)?;
                let union = Operation::Union(left.term.clone(), right.term.clone());
                let union = self.combine(union, Type::Selection, location, [&left, &right])?;
                return Some(union.selecting(left.kinds.with(right.kinds)));
            }
            (Operator::Add, _, Operation::List(left), Operation::List(right)) => {
                return self.fixed_list([&left[..], right].concat(), location);
            }
            (Operator::Multiply, ..) => self.factors(left, right)?,
            _ => self.unify_quantities(vec![left, right])?,
        };
        let [left, right] = operands.as_slice() else { return None };
        let operation = match (left.term.operation(), right.term.operation()) {
            (Operation::Number(left), Operation::Number(right)) => Operation::Number(operator.apply(*left, *right)),
            _ => Operation::Arithmetic(operator, left.term.clone(), right.term.clone()),
        };
        self.combine(operation, left.term.kind, location, &operands)
    }

    /// One factor is a plain number. The other comes first, and gives the product its type.
    fn factors(&mut self, left: Typed, right: Typed) -> Option<Vec<Typed>> {
        let is_plain = matches!(left.term.kind, Type::Number | Type::Share | Type::Argument);
        let (quantity, number) = if is_plain { (right, left) } else { (left, right) };
        let mut factors = self.unify_quantities(vec![quantity])?;
        factors.push(self.convert(number, Type::Number)?);
        Some(factors)
    }

    fn test(&mut self, test: Relation, left: Typed, right: Typed, location: &Location) -> Option<Typed> {
        if let Relation::Compare(comparator) = test {
            if let (Operation::Fact(Fact::Fill | Fact::MediaFill), Operation::Number(5.0..), Type::Number) =
                (left.term.operation(), right.term.operation(), right.term.kind)
            {
                let message = format!("a share of 1 is 100%, so this is never near {}", right.location.text());
                self.warn(Code::ConstantCondition, location, message, "write `%` after the number");
            }
            let is_equality = matches!(comparator, Comparator::Equal | Comparator::NotEqual);
            let has_equality = matches!(left.term.kind, Type::Text | Type::Argument | Type::Boolean);
            let operands = if is_equality && has_equality {
                self.unify(vec![left, right])?
            } else {
                self.unify_quantities(vec![left, right])?
            };
            let [left, right] = operands.as_slice() else { return None };
            if matches!(left.term.kind, Type::List | Type::Regex | Type::Selection) {
                return self.convert(right.clone(), Type::Text);
            }
            return self.combine(
                Operation::Compare(comparator, left.term.clone(), right.term.clone()),
                Type::Boolean,
                location,
                &operands,
            );
        }
        let left = self.convert(left, Type::Text)?;
        let operation = match test {
            Relation::Matches => Operation::Matches(left.term.clone(), self.pattern(right.clone())?),
            Relation::Like => Operation::Like(left.term.clone(), self.patterns(&right, Globs::new)?),
            _ => Operation::Contains(left.term.clone(), self.patterns(&right, Needles::new)?),
        };
        self.combine(operation, Type::Boolean, location, [&left, &right])
    }

    fn patterns<T>(&mut self, typed: &Typed, compile: fn(Vec<String>) -> T) -> Option<Patterns<T>> {
        Some(match typed.term.operation() {
            Operation::List(texts) => Patterns::Fixed(compile(texts.clone())),
            Operation::Text(text) => Patterns::Fixed(compile(vec![text.clone()])),
            _ => Patterns::Computed(self.convert(typed.clone(), Type::Text)?.term),
        })
    }
}
