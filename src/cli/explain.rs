//! `secateur explain`

use serde::Serialize;

use super::arguments::RequestArguments;
use super::output::{self, BAD, FAINT, Failure, GOOD, STRONG, Status, paint};
use super::storage;
use crate::base::time::describe_duration;
use crate::base::wording::{counted, grouped, printable};
use crate::evaluate::trace::{Decision, Decisions, RuleDecision, Verdict};
use crate::language::program::RuleKind;

/// Show each gate with its numbers, and each item with the rule that edited or protected it
///
/// It judges the same request as `apply`, and changes nothing, not even the state.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  secateur explain session.jsonl --idle 2h")]
pub(super) struct Explain {
    #[command(flatten)]
    request: RequestArguments,
}

#[derive(Serialize)]
struct Explanation<'d> {
    policy: &'d str,
    summary: String,
    #[serde(flatten)]
    decisions: &'d Decisions,
}

impl Explain {
    pub fn run(self) -> Result<Status, Failure> {
        let arguments = &self.request;
        let (policy, options) = (arguments.policy.compile()?, arguments.options()?);
        let input = storage::read_input(&arguments.file)?;
        let mut state = arguments.state.as_deref().map(storage::read_state).transpose()?;
        let pruned =
            policy.prune(&input, state.as_mut(), &options.explain()).map_err(Failure::in_file(&arguments.file))?;
        let decisions = pruned.decisions();
        let explanation = Explanation { policy: &policy.name, summary: decisions.to_string(), decisions };
        if arguments.json {
            output::print_json(&explanation)?
        } else {
            output::print_lines(&explanation.lines())?
        }
        Ok(Status::Done)
    }
}

impl Explanation<'_> {
    fn lines(&self) -> Vec<String> {
        let decisions = self.decisions;
        let circumstances = format!(
            "format {}, model {}, window {} tokens, idle {}, cache_ttl {}",
            decisions.format,
            printable(decisions.model.as_deref().unwrap_or("unknown")),
            grouped(decisions.window.into()),
            decisions.idle_ms.map_or("unknown".to_owned(), describe_duration),
            describe_duration(decisions.cache_ttl_ms),
        );
        let mut lines = vec![format!("policy {}: {circumstances}", paint(STRONG, printable(self.policy)))];
        for group in decisions.protected.iter().filter(|group| !group.items.is_empty()) {
            lines.push(String::new());
            lines.extend(group.description.as_deref().map(described));
            lines.push(format!(
                "{}: {}",
                paint(STRONG, format!("protect {}", group.reason)),
                counted(group.items.len(), "item")
            ));
        }
        for step in &decisions.steps {
            let (depth, description, step_lines) = match step {
                Decision::When(gate) => {
                    let state = if gate.verdict.holds { paint(GOOD, "open") } else { paint(BAD, "closed") };
                    let heading =
                        if gate.is_else { "else".to_owned() } else { format!("when {}", printable(&gate.condition)) };
                    let title = format!("{}: {state}", paint(STRONG, heading));
                    (gate.depth, &gate.description, [title].into_iter().chain(reasons("", &gate.verdict)).collect())
                }
                Decision::Rule(rule) => (rule.depth, &rule.description, rule_lines(rule)),
            };
            lines.push(String::new());
            lines.extend(
                description
                    .as_deref()
                    .map(described)
                    .into_iter()
                    .chain(step_lines)
                    .map(|line| "  ".repeat(depth) + &line),
            );
        }
        let rows = decisions.items.iter().flatten().map(|item| {
            let [before, after] = [item.size_before, item.size_after].map(|size| grouped(size as f64));
            let tool = item.tool.clone().unwrap_or_else(|| format!("({})", item.item.kind_word()));
            vec![item.item.to_string(), tool, item.age.to_string(), before, after, item.outcomes.join(", ")]
        });
        lines.push(String::new());
        lines.extend(output::table(&[">item", "tool", ">age", ">size", ">now", "outcome"], rows));
        lines.push(String::new());
        lines.extend(decisions.notes().iter().map(|note| format!("note: {note}")));
        lines.push(printable(&self.summary).into_owned());
        lines
    }
}

fn described(text: &str) -> String {
    paint(FAINT, format!("## {}", printable(text)))
}

fn reasons(prefix: &str, verdict: &Verdict) -> impl Iterator<Item = String> {
    let mark = |holds| if holds { paint(GOOD, "yes") } else { paint(BAD, "no ") };
    verdict.reasons.iter().map(move |reason| format!("  {} {prefix}{}", mark(reason.holds), printable(&reason.text)))
}

fn rule_lines(rule: &RuleDecision) -> Vec<String> {
    if rule.is_guard {
        let edited = counted(rule.edits.len(), "item");
        return vec![format!("{}: runs first; {edited} newly redacted", paint(STRONG, format!("guard {}", rule.name)))];
    }
    let mut lines = vec![format!(
        "{}: {} selected, {} edited",
        paint(STRONG, format!("rule {}", rule.name)),
        rule.matched,
        rule.edits.len()
    )];
    if rule.kind == RuleKind::Redaction {
        lines.push("  it is a redaction, so it also reaches text beside results and before a compaction".to_owned());
    }
    if rule.is_until_about_size {
        let kind = if rule.condition.is_some() {
            "no budget, since it has an `only if`"
        } else {
            "a budget, so a note says if it is not met"
        };
        lines.push(format!("  it is {kind}"));
    }
    if rule.images_removed > 0 {
        lines.push(format!("  {} removed", counted(rule.images_removed, "image")));
    }
    for (verb, groups) in
        [("protected as", &rule.protected), ("skipped:", &rule.skipped), ("withheld:", &rule.withheld)]
    {
        lines.extend(groups.iter().map(|group| format!("  {} {verb} {}", group.items.len(), group.reason)));
    }
    let unknown = rule.lookups.iter().filter(|lookup| lookup.unknown);
    lines.extend(
        unknown.map(|lookup| format!("  {} was {}unknown", lookup.name, if lookup.known { "sometimes " } else { "" })),
    );
    if let Some(verdict) = &rule.until {
        lines.push(format!(
            "  stopped with {} left: {}",
            counted(rule.not_reached.len(), "item"),
            printable(&verdict.deciding_reasons())
        ));
    }
    lines.extend(rule.only_if.iter().flat_map(|verdict| reasons("only if: ", verdict)));
    lines
}
