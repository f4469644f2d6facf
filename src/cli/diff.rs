//! `secateur diff`

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::arguments::{InputArguments, Settings};
use super::output::{self, Failure, STRONG, Status, display_name, dollars, paint, percent};
use super::{logs, snapshots};
use crate::base::wording::{counted, grouped};
use crate::evaluate::Detail;
use crate::replay::Guarded;
use crate::replay::simulate::{Comparison, Session, Simulation, Totals};
use crate::replay::snapshot::{Difference, SnapshotEdit, SnapshotWriter};

/// GitHub refuses a comment of more than 65,536 characters.
const MARKDOWN_DIFF_BYTES: usize = 50_000;

/// Show how two policies differ on the same logs: in cost, in misses and edit by edit
///
/// Writes no files. The exit status is 1 if any edit differs. --set and --config apply to both.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  secateur diff <(git show main:team.prune) team.prune logs/ --markdown")]
pub(super) struct Diff {
    /// A built-in policy or a .prune file
    #[arg(value_name = "OLD_POLICY")]
    old: String,
    /// The policy to compare with it
    #[arg(value_name = "NEW_POLICY")]
    new: String,
    /// Logs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Report as Markdown, for a pull-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    input: InputArguments,
    #[command(flatten)]
    pauses: logs::Pauses,
}

/// One log under one policy.
struct Side {
    body: String,
    edits: Vec<SnapshotEdit>,
    session: Session,
}

#[derive(Serialize)]
struct Report {
    old: Comparison,
    new: Comparison,
    /// For each rule, its edits under the old policy and the new.
    edits: BTreeMap<Arc<str>, [usize; 2]>,
    changed: Vec<Changed>,
    unreadable: Vec<String>,
}

#[derive(Serialize)]
struct Changed {
    file: String,
    rules: BTreeSet<String>,
    diff: Vec<String>,
}

impl Diff {
    pub fn run(self) -> Result<Status, Failure> {
        let (policies, options) =
            ([self.settings.compile(&self.old)?, self.settings.compile(&self.new)?], self.input.options()?);
        let files = crate::logs::find(&self.paths);
        let mut results = logs::each(&files, &options, self.pauses, |file, log| {
            let simulation = Simulation::new(&log);
            let name = display_name(&file.path);
            policies
                .each_ref()
                .map(|policy| simulation.under(policy, |simulation, guarded| side(&name, simulation, guarded)))
        })?;

        let (mut sessions, mut edits, mut changed) =
            ([Vec::new(), Vec::new()], BTreeMap::<_, [usize; 2]>::new(), Vec::new());
        for (file, sides) in std::mem::take(&mut results.read) {
            // A rule's name and the wording of its gates change no request.
            let [old, new] = sides
                .each_ref()
                .map(|side| side.edits.iter().map(|edit| (edit.request, edit.item.to_string(), edit.hash)));
            if !old.eq(new) {
                let Difference { lines, rules } = Difference::new(&sides[0].body, &sides[1].body);
                changed.push(Changed { file: display_name(&file.path), rules, diff: lines });
            }
            for (index, side) in sides.into_iter().enumerate() {
                side.edits
                    .iter()
                    .flat_map(|edit| &edit.rules)
                    .for_each(|rule| edits.entry(Arc::clone(rule)).or_default()[index] += 1);
                sessions[index].push(side.session);
            }
        }
        let [old, new] = sessions;
        let (old, new) = (Comparison::new(&self.old, old), Comparison::new(&self.new, new));
        let report = Report { old, new, edits, changed, unreadable: results.unreadable_messages() };
        super::simulate::report_notes(&report.new.sessions);
        let status = results.report_unreadable().max(Status::findings_if(!report.changed.is_empty()));
        if self.json {
            output::print_json(&report)?;
        } else {
            output::print_lines(&if self.markdown { report.markdown() } else { report.lines() })?;
        }
        Ok(status)
    }
}

fn side(file: &str, simulation: &Simulation<'_>, guarded: Guarded<'_>) -> Side {
    let (mut writer, mut meter) = (SnapshotWriter::new(guarded.replay), simulation.meter());
    guarded.run(Detail::Edits, |request, outcome| {
        writer.observe(request, outcome);
        meter.observe(request, outcome);
    });
    Side { body: writer.body(), edits: writer.edits, session: simulation.session(file, &meter.finish()) }
}

impl Report {
    fn headline(&self) -> String {
        let logs = counted(self.new.sessions.len(), "log");
        let unreadable = if self.unreadable.is_empty() {
            String::new()
        } else {
            format!(" ({} more could not be read)", self.unreadable.len())
        };
        match self.changed.len() {
            0 if self.edits.is_empty() => {
                format!("no edit differs, as neither policy edited anything in {logs}{unreadable}")
            }
            0 => format!("no edit differs in {logs}{unreadable}"),
            changed => format!("edits differ in {changed} of {logs}{unreadable}"),
        }
    }

    /// Each measure with its old value, its new value and the change.
    fn rows(&self) -> Vec<Vec<String>> {
        let row = |name: &str, [old, new]: [Option<f64>; 2], show: &dyn Fn(Option<f64>) -> String| {
            let change = old.zip(new).filter(|(old, new)| old != new);
            let change = change
                .map(|(old, new)| format!("{}{}", if new > old { "+" } else { "-" }, show(Some((new - old).abs()))));
            vec![name.to_owned(), show(old), show(new), change.unwrap_or_default()]
        };
        let both =
            |measure: fn(&Totals) -> Option<f64>| [&self.old, &self.new].map(|side| measure(&side.measures.totals));
        let count = |count: Option<f64>| grouped(count.unwrap_or_default());
        let mut rows = vec![
            row("input cost", both(|totals| totals.cost), &dollars),
            row("gross saving", both(|totals| totals.gross_saving), &percent),
            row("net cost", both(|totals| totals.net_cost), &dollars),
            row("net saving", both(|totals| totals.net_saving), &percent),
            row("misses", both(|totals| Some(totals.misses as f64)), &count),
            row("unseen losses", both(|totals| Some(totals.unseen_losses as f64)), &count),
            row("rounds", both(|totals| Some(totals.rounds as f64)), &count),
        ];
        rows.extend(
            self.edits
                .iter()
                .map(|(rule, counts)| row(&format!("edits by {rule}"), counts.map(|count| Some(count as f64)), &count)),
        );
        rows
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.headline(), String::new()];
        lines.extend(output::table(&["", ">old", ">new", ">change"], self.rows()));
        for changed in &self.changed {
            lines.extend([String::new(), paint(STRONG, changed.title())]);
            lines.extend(snapshots::painted_diff(&changed.diff, usize::MAX));
        }
        lines
    }

    /// Whatever a user or a log has named stands inside a code block, on a line that cannot close it.
    fn markdown(&self) -> Vec<String> {
        let mut lines =
            vec![format!("**Secateur: {}**\n\n| | Old | New | Change |\n|---|--:|--:|--:|", self.headline())];
        lines.extend(self.rows().iter().map(|row| format!("| {} |", row.join(" | ").replace('_', "\\_"))));
        if self.changed.is_empty() {
            return lines;
        }
        lines.push("\n<details><summary>Edit by edit</summary>\n\n```diff".to_owned());
        let share = MARKDOWN_DIFF_BYTES / self.changed.len();
        for changed in self.changed.iter().take(MARKDOWN_DIFF_BYTES / 500) {
            let mut bytes = 0;
            let shown: Vec<String> = changed
                .diff
                .iter()
                .take_while(|line| {
                    bytes += line.len() + 1;
                    bytes < share
                })
                .cloned()
                .collect();
            let rest = changed.diff.len() - shown.len();
            lines.push(format!("=== {}", changed.title()));
            lines.extend(shown.into_iter().chain((rest > 0).then(|| format!("... and {rest} more lines"))));
        }
        lines.push("```\n\n</details>".to_owned());
        lines
    }
}

impl Changed {
    fn title(&self) -> String {
        format!("{}: {}", self.file, self.rules.iter().map(String::as_str).collect::<Vec<_>>().join(", "))
    }
}
