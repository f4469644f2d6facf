//! `secateur test`

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::logs;
use super::output::{self, BAD, Failure, GOOD, NOTICE, Status, display_name, paint};
use super::snapshots::{self, Folder, ReplayArguments, Stage};
use crate::snapshot::{Coverage, Difference, Gaps, Recorder, SnapshotFile};
use crate::text::{counted, printable};

/// How much of each diff is printed. `review` and the pending file have the rest.
const DIFF_LINES: usize = 16;

/// Replay logs and compare what the policy does with the accepted snapshots
///
/// Where they differ, a pending snapshot is written for `secateur review`, unless the variable CI is
/// set. A snapshot holds no text of the conversation.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  secateur test logs/ --policy team.prune")]
pub(super) struct Test {
    /// Logs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    folder: Folder,
    /// Accept every difference, and remove the snapshots whose logs are gone
    #[arg(long)]
    accept: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    replay: ReplayArguments,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Same,
    Changed,
    Missing,
    Orphaned,
}

#[derive(Serialize)]
struct Finding {
    /// The log, or for an orphan what the snapshot says it was.
    file: String,
    snapshot: String,
    verdict: Verdict,
    rules: BTreeSet<String>,
    diff: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    accepted: bool,
    logs: Vec<Finding>,
    unreadable: Vec<String>,
    coverage: Gaps,
}

fn is_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| !matches!(value.to_lowercase().as_str(), "" | "0" | "false"))
}

impl Test {
    pub fn run(self) -> Result<Status, Failure> {
        let (policy, options) = (self.replay.policy.compile()?, self.replay.input.options()?);
        let files = logs::find(&self.paths);
        let mut results = logs::each(&files, &options, |_, log| {
            let (mut recorder, mut coverage) = (Recorder::new(&log), Coverage::default());
            log.replay(&policy, true, |request, outcome| {
                recorder.observe(request, outcome);
                coverage.observe(&outcome.decisions);
            });
            (recorder.body(), coverage, log.document.notes.clone())
        })?;

        let (label, labels) = (snapshots::policy_label(&self.replay.policy.policy), snapshots::log_labels(&files));
        let name_of = |path: &std::path::Path| format!("{label}__{}", labels.get(path).map_or("", String::as_str));
        let (mut findings, mut coverage) = (Vec::new(), Coverage::default());
        for (log, (body, covered, notes)) in std::mem::take(&mut results.read) {
            coverage.merge(&covered);
            notes.iter().for_each(|note| output::note(&format!("{}: {note}", display_name(&log.path))));
            let (input_file, options) = (self.folder.relative(&log.path), self.replay.stored(&self.folder));
            match self.judge(&name_of(&log.path), &SnapshotFile { policy: label.clone(), input_file, options, body }) {
                Ok(finding) => findings.push(Finding { file: display_name(&log.path), ..finding }),
                Err(failure) => results.unreadable.push(failure),
            }
        }
        let expected = files.iter().map(|log| (name_of(&log.path), snapshots::resolved(&log.path))).collect::<Vec<_>>();
        findings.extend(self.orphans(&label, &expected)?);

        let differs = findings.iter().any(|finding| finding.verdict != Verdict::Same);
        let (unreadable, coverage) = (results.unreadable_messages(), coverage.gaps(&policy.program));
        let report = Report { accepted: self.accept, logs: findings, unreadable, coverage };
        let status = results.report_unreadable().max(Status::findings_if(differs && !self.accept));
        if self.json {
            output::print_json(&report)?
        } else {
            output::print_lines(&report.lines())?
        }
        Ok(status)
    }

    /// Compares one snapshot, and leaves the folder as the options ask.
    fn judge(&self, name: &str, new: &SnapshotFile) -> Result<Finding, Failure> {
        let old = self.folder.read(name, Stage::Accepted)?;
        let verdict = old
            .as_ref()
            .map_or(Verdict::Missing, |old| if old.body == new.body { Verdict::Same } else { Verdict::Changed });
        let has_moved = old.as_ref().is_some_and(|old| old.input_file != new.input_file);
        if self.accept && (verdict != Verdict::Same || has_moved) {
            self.folder.write(name, Stage::Accepted, new)?;
        }
        match (self.accept, is_ci()) {
            (false, true) => {}
            (false, false) if verdict != Verdict::Same => self.folder.write(name, Stage::Pending, new)?,
            _ => self.folder.remove(name, Stage::Pending)?,
        }
        let Difference { lines, rules } = Difference::new(old.as_ref().map_or("", |old| &old.body), &new.body);
        Ok(Finding {
            file: String::new(),
            snapshot: display_name(&self.folder.file(name, Stage::Accepted)),
            verdict,
            rules,
            diff: lines,
        })
    }

    /// This policy's snapshots that no log answers to. One whose log exists elsewhere is for another run to judge.
    fn orphans(&self, policy: &str, expected: &[(String, PathBuf)]) -> Result<Vec<Finding>, Failure> {
        let (names, paths): (BTreeSet<_>, BTreeSet<_>) = expected.iter().map(|(name, path)| (name, path)).unzip();
        let mut orphans = Vec::new();
        for name in self.folder.names(Stage::Accepted)?.iter().filter(|name| !names.contains(name)) {
            let Ok(Some(snapshot)) = self.folder.read(name, Stage::Accepted) else { continue };
            let log = self.folder.path.join(&snapshot.input_file);
            if snapshot.policy != policy || (log.exists() && !paths.contains(&snapshots::resolved(&log))) {
                continue;
            }
            if self.accept {
                self.folder.remove(name, Stage::Accepted)?;
                self.folder.remove(name, Stage::Pending)?;
            }
            let (file, path) = (printable(&snapshot.input_file).into_owned(), self.folder.file(name, Stage::Accepted));
            orphans.push(Finding {
                file,
                snapshot: display_name(&path),
                verdict: Verdict::Orphaned,
                rules: BTreeSet::new(),
                diff: Vec::new(),
            });
        }
        Ok(orphans)
    }
}

impl Report {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in &self.logs {
            let rules = finding.rules.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            let subject = format!("{}{}{rules}", finding.file, if rules.is_empty() { "" } else { ": " });
            lines.push(match (finding.verdict, self.accepted) {
                (Verdict::Same, _) => continue,
                (Verdict::Orphaned, true) => format!("{} {}", paint(NOTICE, "removed "), finding.snapshot),
                (Verdict::Orphaned, false) => format!("{} {} has no log", paint(BAD, "orphaned"), finding.snapshot),
                (_, true) => format!("{} {subject}", paint(GOOD, "accepted")),
                (Verdict::Missing, false) => format!("{} {subject}", paint(BAD, "missing ")),
                (Verdict::Changed, false) => format!("{} {subject}", paint(BAD, "changed ")),
            });
            if finding.verdict == Verdict::Changed && !self.accepted {
                lines.extend(snapshots::painted_diff(&finding.diff, DIFF_LINES).iter().map(|line| format!("  {line}")));
            }
        }

        let count = |verdict| self.logs.iter().filter(|finding| finding.verdict == verdict).count();
        let [same, changed, missing, orphaned] =
            [Verdict::Same, Verdict::Changed, Verdict::Missing, Verdict::Orphaned].map(count);
        let counts = [
            (same, "unchanged"),
            (changed, "changed"),
            (missing, "without a snapshot"),
            (self.unreadable.len(), "unreadable"),
        ];
        let parts: Vec<String> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
        let orphans =
            if orphaned > 0 { format!("; {}", counted(orphaned, "orphaned snapshot")) } else { String::new() };
        lines.push(format!(
            "{}: {}{orphans}",
            counted(counts.iter().map(|(count, _)| count).sum(), "log"),
            parts.join(", ")
        ));
        if !self.accepted && changed + missing + orphaned > 0 {
            let review = if is_ci() || changed + missing == 0 { "" } else { "run `secateur review`, or " };
            lines.push(format!("to accept: {review}run this again with --accept"));
        }

        let Gaps { rules_never_matched, protections_never_matched, never_known } = &self.coverage;
        let gaps = [
            ("rules that never matched", rules_never_matched),
            ("protections that never matched", protections_never_matched),
            ("never known", never_known),
        ];
        let gaps: Vec<_> = gaps
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| format!("coverage: {what}: {}", names.join(", ")))
            .collect();
        lines.extend(if gaps.is_empty() {
            vec!["coverage: every rule and protection matched".to_owned()]
        } else {
            gaps
        });
        lines
    }
}
