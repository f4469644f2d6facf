//! Taking a policy's guards out of its rules. A guard depends on nothing but the request's text, so it
//! can run before everything else and needs no state.

use std::sync::Arc;

use super::lint::assume;
use super::pattern::Pattern;
use super::program::{Instruction, Operation, Patterns, Rule, RuleKind, Target, Term};
use super::vocabulary::Fact;

/// One `replace /REGEX/` clause of a `despite all` rule that does not wait for time.
pub(crate) struct Guard {
    pub rule: Arc<str>,
    pub description: Option<Arc<str>>,
    /// The conditions around the rule, each with the value that it must have.
    pub gates: Vec<(Term, bool)>,
    pub selection: Term,
    pub pattern: Arc<Pattern>,
    pub replacement: Term,
}

/// Moves each guard out of its rule. The rule keeps its other clauses.
pub(super) fn extract(instructions: &mut [Instruction], gates: &[(Term, bool)], guards: &mut Vec<Guard>) {
    for instruction in instructions {
        match instruction {
            Instruction::When { condition, body, otherwise, .. } => {
                for (branch, holds) in [(body, true), (otherwise, false)] {
                    extract(branch, &[gates, &[(condition.clone(), holds)]].concat(), guards);
                }
            }
            Instruction::Rule(rule) => extract_from_rule(rule, gates, guards),
        }
    }
}

fn extract_from_rule(rule: &mut Rule, gates: &[(Term, bool)], guards: &mut Vec<Guard>) {
    if !rule.says_despite_all || rule.until.is_some() || rule.effect.patterns().next().is_none() {
        return;
    }
    let gates = gates.iter().cloned().chain(rule.only_if.clone().map(|condition| (condition, true)));
    let gates: Option<Vec<_>> = gates.map(|(gate, holds)| Some((timeless(&gate)?, holds))).collect();
    let Some((gates, selection)) = gates.zip(timeless(&rule.selection)) else { return };
    let is_switched_off = gates.iter().any(|(gate, holds)| assume::value(gate, None) == Some(!holds));
    for action in rule.effect.actions.extract_if(.., |action| matches!(action.target, Target::Matches(_))) {
        if let Target::Matches(pattern) = action.target
            && !is_switched_off
        {
            let (rule, description) = (Arc::clone(&rule.name), rule.description.clone());
            let (gates, selection) = (gates.clone(), selection.clone());
            guards.push(Guard { rule, description, gates, selection, pattern, replacement: action.text });
        }
    }
    rule.kind = RuleKind::of(&rule.effect, rule.kinds);
}

/// A selection or a condition as a guard has it, or `None` if time bears on it. `not sent` becomes
/// true, since every item was unsent once and a guard is taken to have been there all along.
fn timeless(term: &Term) -> Option<Term> {
    let all = |parts: &[Term]| parts.iter().map(timeless).collect::<Option<Vec<_>>>();
    let operation = match term.operation() {
        Operation::Not(inner) if matches!(*inner.operation(), Operation::Fact(Fact::Sent)) => Operation::Boolean(true),
        Operation::Fact(Fact::Results | Fact::Prompts | Fact::Calls | Fact::Thinking) => return Some(term.clone()),
        Operation::All(parts) => Operation::All(all(parts)?),
        Operation::Any(parts) => Operation::Any(all(parts)?),
        Operation::Union(left, right) => Operation::Union(timeless(left)?, timeless(right)?),
        Operation::Where(from, condition) => Operation::Where(timeless(from)?, timeless(condition)?),
        Operation::Choice { condition, then, otherwise } => Operation::Choice {
            condition: timeless(condition)?,
            then: timeless(then)?,
            otherwise: timeless(otherwise)?,
        },
        _ => return is_in_the_request(term).then(|| term.clone()),
    };
    let mut timeless = term.with_operation(operation);
    timeless.volatile = false;
    Some(timeless)
}

/// Whether the request's own text settles a value. The model can change, but each request names it.
fn is_in_the_request(term: &Term) -> bool {
    match term.operation() {
        _ if !term.volatile => true,
        Operation::Fact(Fact::Model) => true,
        Operation::All(parts) | Operation::Any(parts) => parts.iter().all(is_in_the_request),
        Operation::Compare(_, left, right) => is_in_the_request(left) && is_in_the_request(right),
        Operation::Not(inner)
        | Operation::Matches(inner, _)
        | Operation::Like(inner, Patterns::Fixed(_))
        | Operation::Contains(inner, Patterns::Fixed(_)) => is_in_the_request(inner),
        _ => false,
    }
}
