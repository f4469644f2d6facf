//! What a condition comes to when only some facts are known.

use crate::language::program::{Operation, Term};
use crate::language::vocabulary::Fact;

/// These are whole numbers, never negative and never unknown.
const COUNTS: [Fact; 10] = [
    Fact::Age,
    Fact::Turn,
    Fact::TurnAge,
    Fact::Turns,
    Fact::Images,
    Fact::Lines,
    Fact::Length,
    Fact::Size,
    Fact::Total,
    Fact::OriginalTotal,
];

/// The value of one fact. A boolean is 0 or 1.
type Assumption = Option<(Fact, f64)>;

/// The condition's value, if the assumption and its constants decide it.
pub(in crate::language) fn value(condition: &Term, assumed: Assumption) -> Option<bool> {
    let decided_by = |parts: &[Term], deciding: bool| {
        let values: Vec<_> = parts.iter().map(|part| value(part, assumed)).collect();
        if values.contains(&Some(deciding)) { Some(deciding) } else { (!values.contains(&None)).then_some(!deciding) }
    };
    match condition.operation() {
        Operation::Boolean(constant) => Some(*constant),
        Operation::Fact(_) => Some(number(condition, assumed)? > 0.0),
        Operation::Not(inner) => value(inner, assumed).map(|value| !value),
        Operation::All(parts) => decided_by(parts, false),
        Operation::Any(parts) => decided_by(parts, true),
        Operation::Compare(comparator, left, right) => {
            Some(comparator.accepts(match (left.operation(), right.operation()) {
                (Operation::Text(left), Operation::Text(right)) => left.cmp(right),
                _ => number(left, assumed)?.partial_cmp(&number(right, assumed)?)?,
            }))
        }
        _ => None,
    }
}

fn number(term: &Term, assumed: Assumption) -> Option<f64> {
    match (term.operation(), assumed) {
        (Operation::Number(number), _) => Some(*number),
        (Operation::Boolean(constant), _) => Some(f64::from(*constant)),
        (Operation::Fact(asked), Some((fact, value))) if *asked == fact => Some(value),
        (Operation::Fact(Fact::Sent), Some((Fact::Age, age))) => Some(age.min(1.0)),
        (Operation::Fact(Fact::TurnAge), Some((Fact::Age, 0.0))) => Some(0.0),
        _ => None,
    }
}

/// The condition's values, one for each stretch of a fact's values that it can tell apart, from zero up.
pub(super) fn values_over(condition: &Term, fact: Fact) -> Vec<Option<bool>> {
    let mut samples = vec![0.0, 1.0];
    each_operand(condition, &mut |operand| {
        if let Operation::Number(bound) = *operand.operation() {
            samples.extend([bound.floor(), bound.floor() + 1.0].into_iter().filter(|sample| *sample > 0.0));
        }
    });
    samples.into_iter().map(|sample| value(condition, Some((fact, sample)))).collect()
}

/// The value that a condition has whatever the request.
pub(super) fn constant(condition: &Term) -> Option<bool> {
    let mut facts = Vec::new();
    each_operand(condition, &mut |operand| match *operand.operation() {
        Operation::Fact(fact) if COUNTS.contains(&fact) || operand.kind == crate::language::program::Type::Boolean => {
            facts.push(fact)
        }
        _ => {}
    });
    let whatever_it_is = |fact: Fact| {
        let values = values_over(condition, fact);
        values[0].filter(|_| values.iter().all(|value| *value == values[0]))
    };
    value(condition, None).or_else(|| facts.into_iter().find_map(whatever_it_is))
}

fn each_operand(condition: &Term, visit: &mut impl FnMut(&Term)) {
    match condition.operation() {
        Operation::Not(inner) => each_operand(inner, visit),
        Operation::All(parts) | Operation::Any(parts) => parts.iter().for_each(|part| each_operand(part, visit)),
        Operation::Compare(_, left, right) => [left, right].into_iter().for_each(visit),
        _ => visit(condition),
    }
}
