//! `secateur test LOGS`

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::{Test, coverage_lines};
use crate::base::files::resolved;
use crate::base::wording::{counted, printable};
use crate::cli::logs;
use crate::cli::output::{self, BAD, Failure, GOOD, NOTICE, Status, display_name, paint};
use crate::cli::snapshots::{self, ReviewStatus};
use crate::evaluate::Detail;
use crate::replay::snapshot::{Coverage, Difference, Gaps, SnapshotFile, SnapshotWriter};

/// How much of each diff is printed. `review` and the pending file have the rest.
const DIFF_LINES: usize = 16;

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
    pub(super) fn run_on_logs(self) -> Result<Status, Failure> {
        let (policy, options) = (self.replay.policy.compile()?, self.replay.input.options()?);
        let files = crate::logs::find(&self.paths);
        let mut results = logs::each(&files, &options, self.replay.pauses, |_, log| {
            let (mut writer, mut coverage) = (SnapshotWriter::new(&log), Coverage::default());
            log.under(&policy, |guarded| {
                guarded.run(Detail::Coverage, |request, outcome| {
                    writer.observe(request, outcome);
                    coverage.observe(&outcome.decisions);
                })
            });
            (writer.body(), coverage, log.document().notes.clone())
        })?;

        let (label, labels) = (self.folder.policy_label(&self.replay.policy.policy)?, snapshots::log_labels(&files));
        let name_of = |path: &std::path::Path| format!("{label}__{}", labels.get(path).map_or("", String::as_str));
        let (mut findings, mut coverage) = (Vec::new(), Coverage::default());
        for (log, (body, covered, notes)) in std::mem::take(&mut results.read) {
            coverage.merge(covered);
            notes.iter().for_each(|note| output::note(&format!("{}: {note}", display_name(&log.path))));
            let (input_file, options) = (self.folder.relative(&log.path), self.replay.stored(&self.folder));
            match self.judge(&name_of(&log.path), &SnapshotFile { policy: label.clone(), input_file, options, body }) {
                Ok(finding) => findings.push(Finding { file: display_name(&log.path), ..finding }),
                Err(failure) => results.unreadable.push(failure),
            }
        }
        let expected = files.iter().map(|log| (name_of(&log.path), resolved(&log.path))).collect::<Vec<_>>();
        findings.extend(self.orphans(&label, &expected)?);

        let differs = findings.iter().any(|finding| finding.verdict != Verdict::Same);
        let (unreadable, coverage) = (results.unreadable_messages(), coverage.gaps(&policy.program, false));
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
        let old = self.folder.read(name, ReviewStatus::Accepted)?;
        let verdict = old
            .as_ref()
            .map_or(Verdict::Missing, |old| if old.body == new.body { Verdict::Same } else { Verdict::Changed });
        let has_moved = old.as_ref().is_some_and(|old| old.input_file != new.input_file);
        if self.accept && (verdict != Verdict::Same || has_moved) {
            self.folder.write(name, ReviewStatus::Accepted, new)?;
        }
        match (self.accept, is_ci()) {
            (false, true) => {}
            (false, false) if verdict != Verdict::Same => self.folder.write(name, ReviewStatus::Pending, new)?,
            _ => self.folder.remove(name, ReviewStatus::Pending)?,
        }
        let Difference { lines, rules } = Difference::new(old.as_ref().map_or("", |old| &old.body), &new.body);
        Ok(Finding {
            file: String::new(),
            snapshot: display_name(&self.folder.file(name, ReviewStatus::Accepted)),
            verdict,
            rules,
            diff: lines,
        })
    }

    /// This policy's snapshots that no log answers to. One whose log exists elsewhere is for another run to judge.
    fn orphans(&self, policy: &str, expected: &[(String, PathBuf)]) -> Result<Vec<Finding>, Failure> {
        let (names, paths): (BTreeSet<_>, BTreeSet<_>) = expected.iter().map(|(name, path)| (name, path)).unzip();
        let mut orphans = Vec::new();
        for name in self.folder.names(ReviewStatus::Accepted)?.iter().filter(|name| !names.contains(name)) {
            let Ok(Some(snapshot)) = self.folder.read(name, ReviewStatus::Accepted) else { continue };
            let log = self.folder.path.join(&snapshot.input_file);
            let exists = || !matches!(crate::logs::find_one(&log), Ok(None));
            if snapshot.policy != policy || (exists() && !paths.contains(&resolved(&log))) {
                continue;
            }
            if self.accept {
                self.folder.remove(name, ReviewStatus::Accepted)?;
                self.folder.remove(name, ReviewStatus::Pending)?;
            }
            let (file, path) =
                (printable(&snapshot.input_file).into_owned(), self.folder.file(name, ReviewStatus::Accepted));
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

        lines.extend(coverage_lines(&self.coverage, "these logs, so the snapshots show nothing"));
        lines
    }
}
