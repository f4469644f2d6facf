//! Warnings: what is allowed, but usually a mistake or a cost that the author did not mean.

pub(super) mod assume;

use super::check::Checked;
use super::diagnostic::{Code, Diagnostics, Remedy};
use super::program::{Instruction, ItemKind, Operation, Protection, Rule, Term};
use super::source::Location;
use super::syntax::{Statement, StatementKind, SyntaxTree};
use super::vocabulary::{Availability, FACTS, Fact};

/// Where a rule's heading is written.
pub(super) struct RuleSite {
    pub name: Location,
    /// Before its brace.
    pub last_word: Location,
    pub has_despite: bool,
}

pub(super) fn lint(checked: &Checked, files: &[SyntaxTree]) -> Diagnostics {
    let mut warnings = checked.warnings.clone();
    lint_conditions(&checked.conditions, &mut warnings);
    lint_instructions(&checked.program.instructions, false, checked, &mut warnings);
    warnings.retain(|code, place| !files.iter().any(|file| is_allowed(&file.statements, code, place)));
    warnings.sorted()
}

/// An `# allow` above a statement, or after it, covers all of it, wherever `fmt` breaks its lines.
fn is_allowed(statements: &[Statement], code: &str, place: &Location) -> bool {
    statements.iter().filter(|statement| statement.location.holds(place)).any(|statement| {
        let whole = &statement.location;
        let inner = match &statement.kind {
            StatementKind::When { body, otherwise, .. } => [Some(body), otherwise.as_ref()],
            _ => [None, None],
        };
        whole.allows(code)
            || Location { start: whole.end, ..whole.clone() }.allows(code)
            || inner.into_iter().flatten().any(|body| is_allowed(&body.statements, code, place))
    })
}

fn lint_conditions(conditions: &[(Term, Location)], warnings: &mut Diagnostics) {
    let mut reported: Option<&Location> = None;
    for (condition, location) in conditions {
        let holds_reported = reported.is_some_and(|inner| location.holds(inner));
        if !holds_reported && let Some(value) = assume::constant(condition) {
            let help = "check its numbers and its `and`, `or` and `not`; to switch something on and off, use a `param`";
            warnings.report(Code::ConstantCondition, location, format!("this is always {value}"), help);
            reported = Some(location);
        }
    }
}

fn lint_instructions(instructions: &[Instruction], gated: bool, checked: &Checked, warnings: &mut Diagnostics) {
    for instruction in instructions {
        match instruction {
            Instruction::When { condition, body, otherwise, .. } => {
                let is_gate = condition.volatile;
                // What stands after `when cold { … } else` runs on every warm cache.
                let else_is_gate = is_gate && assume::value(condition, Some((Fact::Cold, 0.0))) != Some(false);
                lint_instructions(body, gated || is_gate, checked, warnings);
                lint_instructions(otherwise, gated || else_is_gate, checked, warnings);
            }
            Instruction::Rule(rule) if rule.kind == super::program::RuleKind::Guards => {}
            Instruction::Rule(rule) => lint_rule(rule, gated, checked, warnings),
        }
    }
}

fn lint_rule(rule: &Rule, gated: bool, checked: &Checked, warnings: &mut Diagnostics) {
    let site = &checked.rule_sites[&rule.name];
    if rule.says_despite_all && rule.effect.patterns().next().is_some() {
        let message =
            format!("`{}` depends on time or on other items, so it is an ordinary rule and no guard", rule.name);
        let help = "to keep a secret out, narrow it only by the tool, the arguments, the model or a parameter";
        warnings.report(Code::WaitingGuard, &site.name, message, help);
    }
    let protections = checked.program.protections.iter().enumerate().filter(|(index, _)| !rule.despite.contains(index));
    let protections: Vec<&Protection> = protections.map(|(_, protection)| protection).collect();
    let only_unsent = always(&rule.selection, &is_only_for_unsent);
    let only_sent = has_only_sent_results(&rule.selection);
    let spares_unsent = only_sent || protections.iter().any(|protection| holds_all_unsent(&protection.selection));
    // It edits each item as that arrives. Any wait would let a secret through.
    let redacts_on_sight = rule.is_redaction() && rule.selection.is_timeless();
    if rule.kinds.has(ItemKind::Result) && !only_unsent && !spares_unsent && !redacts_on_sight {
        let message = format!("`{}` can replace a result that the model has not yet seen", rule.name);
        let help =
            "add `where sent` or `where age >= 3`; to shorten output before it is first sent, say `where not sent`";
        warnings.report(Code::UnsentResult, &site.name, message, help);
    }
    let is_gated =
        gated || rule.only_if.iter().chain(&rule.until).any(|gate| gate.volatile) || always(&rule.selection, &is_gate);
    if !is_gated && !only_unsent && !redacts_on_sight {
        let message = format!("`{}` has no gate, so it can rewrite a warm cache on every request", rule.name);
        let help = "put it in `when cold { … }`, or make it wait for a batch with `only if carried >= 5 * penalty`";
        warnings.report(Code::UngatedRule, &site.name, message, help);
    }
    // A rule that waits, or leaves new text alone, is not there to keep anything from the provider.
    let waits = (is_gated && !only_unsent) || (only_sent && rule.kinds.has(ItemKind::Result));
    let in_the_way: Vec<&str> = protections
        .iter()
        .filter(|protection| protection.kinds.overlaps(rule.kinds))
        .map(|protection| &*protection.name)
        .collect();
    if rule.is_redaction() && !waits && !in_the_way.is_empty() {
        let more = if in_the_way.len() > 1 { format!(" and {} more", in_the_way.len() - 1) } else { String::new() };
        let message = format!("`{}` does not reach what is protected as `{}`{more}", rule.name, in_the_way[0]);
        let after_heading = Location { start: site.last_word.end, ..site.last_word.clone() };
        let remedy = Remedy::writing(
            "if it takes out secrets, write `despite all`",
            if site.has_despite { ", all" } else { " despite all" },
        );
        warnings.report(Code::ProtectedRedaction, &site.name, message, remedy.at(after_heading));
    }
}

/// Whether every item in a selection, prompts aside, has passed a `where` whose condition passes the test.
fn always(selection: &Term, test: &dyn Fn(&Term) -> bool) -> bool {
    match selection.operation() {
        Operation::Fact(Fact::Prompts) => true,
        Operation::Union(left, right) | Operation::Choice { then: left, otherwise: right, .. } => {
            always(left, test) && always(right, test)
        }
        Operation::Where(from, condition) => test(condition) || always(from, test),
        Operation::Except(from, ..) | Operation::Join { selection: from, .. } => always(from, test),
        _ => false,
    }
}

fn has_only_sent_results(selection: &Term) -> bool {
    match selection.operation() {
        Operation::Fact(fact) => matches!(fact, Fact::Prompts | Fact::Calls | Fact::Thinking),
        Operation::Union(left, right) | Operation::Choice { then: left, otherwise: right, .. } => {
            has_only_sent_results(left) && has_only_sent_results(right)
        }
        Operation::Where(from, condition) => when_unsent(condition) == Some(false) || has_only_sent_results(from),
        Operation::Except(from, ..) | Operation::Join { selection: from, .. } => has_only_sent_results(from),
        _ => false,
    }
}

fn when_unsent(condition: &Term) -> Option<bool> {
    assume::value(condition, Some((Fact::Age, 0.0)))
}

fn is_only_for_unsent(condition: &Term) -> bool {
    assume::values_over(condition, Fact::Age)[1..].iter().all(|value| *value == Some(false))
}

fn holds_all_unsent(selection: &Term) -> bool {
    match selection.operation() {
        Operation::Fact(Fact::Results) => true,
        Operation::Union(left, right) => holds_all_unsent(left) || holds_all_unsent(right),
        Operation::Where(from, condition) => holds_all_unsent(from) && when_unsent(condition) == Some(true),
        _ => false,
    }
}

/// Whether a condition asks about the request as a whole, as a `when` would.
fn is_gate(condition: &Term) -> bool {
    match condition.operation() {
        Operation::All(parts) => parts.iter().any(is_gate),
        Operation::Any(parts) => parts.iter().all(is_gate),
        Operation::Fact(fact) => FACTS.iter().any(|row| row.fact == *fact && row.availability == Availability::Request),
        Operation::Compare(_, left, right) => is_gate(left) || is_gate(right),
        _ => false,
    }
}

/// The rules that the parameters alone keep from ever running.
pub(crate) fn disabled_rules(instructions: &[Instruction], is_shut: bool) -> Vec<&str> {
    let is_always = |condition: &Term, value: bool| assume::value(condition, None) == Some(value);
    let mut names = Vec::new();
    for instruction in instructions {
        match instruction {
            Instruction::When { condition, body, otherwise, .. } => {
                names.extend(disabled_rules(body, is_shut || is_always(condition, false)));
                names.extend(disabled_rules(otherwise, is_shut || is_always(condition, true)));
            }
            Instruction::Rule(rule) if is_shut || rule.only_if.iter().any(|gate| is_always(gate, false)) => {
                names.push(&rule.name)
            }
            Instruction::Rule(_) => {}
        }
    }
    names
}
