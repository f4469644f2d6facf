//! A log's decisions as short text that a team can commit and review. It holds no text of the
//! conversation: only times, tool names, sizes and hashes.

mod coverage;
mod difference;
mod file;

use std::fmt::Write;
use std::sync::Arc;

pub(crate) use coverage::{Coverage, Gaps};
pub(crate) use difference::Difference;
pub(crate) use file::SnapshotFile;

use crate::base::Digest;
use crate::base::time::{self, describe_duration};
use crate::base::wording::{counted, printable};
use crate::evaluate::trace::{Decision, Decisions};
use crate::evaluate::{ItemName, Outcome};
use crate::replay::{Replay, RequestIndex};

/// Builds a snapshot's body from a replay.
pub(crate) struct SnapshotWriter<'l> {
    replay: &'l Replay<'l>,
    rounds: String,
    pub round_count: usize,
    pub edits: Vec<SnapshotEdit>,
}

/// All that one request did to one item.
pub(crate) struct SnapshotEdit {
    pub request: RequestIndex,
    pub item: ItemName,
    pub rules: Vec<Arc<str>>,
    pub hash: Digest,
    /// As the snapshot has it.
    pub line: String,
}

impl<'l> SnapshotWriter<'l> {
    pub fn new(replay: &'l Replay<'l>) -> Self {
        Self { replay, rounds: String::new(), round_count: 0, edits: Vec::new() }
    }

    pub fn observe(&mut self, request: RequestIndex, outcome: &Outcome<'_>) {
        let (draft, decisions) = (&outcome.draft, &outcome.decisions);
        if draft.new_edits.is_empty() {
            return;
        }
        self.round_count += 1;
        let time = self.replay.requests[request]
            .time
            .map(|now| format!(" at {}", time::describe_moment(now)))
            .unwrap_or_default();
        let idle = decisions.idle_ms.map_or("unknown".to_owned(), |idle| describe_duration(idle - idle % time::SECOND));
        let dropped = if draft.drops_thinking { ", drops thinking" } else { "" };
        let _ = writeln!(self.rounds, "\nrequest {}{time}, idle {idle}{dropped}", request.index() + 1);
        self.rounds.extend(triggers(decisions).iter().map(|trigger| format!("  {}\n", printable(trigger))));

        let mut changes: Vec<_> =
            decisions.rules().flat_map(|rule| rule.edits.iter().map(move |change| (rule, change))).collect();
        changes.sort_by_key(|(_, change)| change.item);
        for changes in changes.chunk_by(|left, right| left.1.item == right.1.item) {
            let (first, last) = (changes[0].1, changes[changes.len() - 1].1);
            let content = draft.items[first.item.index].content();
            let hash = Digest::of(format!("{} {}", content.images(), content.text()).as_bytes());
            let rules: Vec<Arc<str>> = changes.iter().map(|(rule, _)| Arc::clone(&rule.name)).collect();
            let (item, tool) =
                (first.item, first.tool.as_deref().map_or_else(|| format!("({})", first.item.kind_word()), tool_label));
            let line = format!(
                "    {}: #{item} {tool} {} -> {} {:.8}",
                rules.join("+"),
                first.size_before,
                last.size_after,
                hash.to_string()
            );
            let _ = writeln!(self.rounds, "{line}");
            self.edits.push(SnapshotEdit { request, item: first.item, rules, hash, line });
        }
    }

    pub fn body(&self) -> String {
        let counts = [(self.replay.requests.len(), "request"), (self.round_count, "round"), (self.edits.len(), "edit")];
        format!(
            "{}: {}\n{}",
            self.replay.document().format,
            counts.map(|(count, noun)| counted(count, noun)).join(", "),
            self.rounds
        )
    }
}

/// The conditions that let this request's edits happen.
fn triggers(decisions: &Decisions) -> Vec<String> {
    let (mut open, mut triggers) = (Vec::new(), Vec::new());
    for step in &decisions.steps {
        match step {
            Decision::When(gate) => {
                open.truncate(gate.depth);
                open.push(format!("when {}", gate.condition));
            }
            Decision::Rule(rule) if !rule.edits.is_empty() => {
                let own = rule.condition.iter().map(|condition| format!("only if {condition}"));
                let new: Vec<_> = open
                    .iter()
                    .take(rule.depth)
                    .cloned()
                    .chain(own)
                    .filter(|trigger| !triggers.contains(trigger))
                    .collect();
                triggers.extend(new);
            }
            Decision::Rule(_) => {}
        }
    }
    triggers
}

/// A model can call a tool by any name at all; one that is no identifier could be conversation text.
fn tool_label(tool: &str) -> String {
    let is_identifier =
        (1..=128).contains(&tool.len()) && tool.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c));
    if is_identifier { tool.to_owned() } else { "(tool)".to_owned() }
}
