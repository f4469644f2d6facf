//! `secateur test POLICY`

use serde::Serialize;

use super::{Test, coverage_lines};
use crate::base::wording::{counted, printable};
use crate::cli::output::{self, BAD, FAINT, Failure, GOOD, Status, paint};
use crate::cli::policy_files;
use crate::evaluate::Options;
use crate::replay::scenario::{self, TestRun};
use crate::replay::snapshot::Gaps;

#[derive(Serialize)]
struct TestedPolicy {
    policy: String,
    tests: Vec<TestRun>,
    coverage: Gaps,
}

impl Test {
    pub(super) fn run_policies(self) -> Result<Status, Failure> {
        let (options, mut status, mut tested) = (self.replay.input.options()?, Status::Done, Vec::new());
        for name in policy_files::named(&self.paths)? {
            match self.run_policy(&name, &options) {
                Ok(policy) => {
                    status = status.max(Status::findings_if(policy.tests.iter().any(|test| !test.passed)));
                    if !self.json {
                        output::print_lines(&policy.lines(self.show))?;
                    }
                    tested.push(policy);
                }
                Err(failure) => status = status.max(failure.report()),
            }
        }
        if self.json {
            output::print_json(&serde_json::json!({ "policies": tested }))?;
        }
        if status == Status::Done && tested.iter().all(|policy| policy.tests.is_empty()) {
            return Err(Failure::usage(
                "there is no test to run; write one as `test \"…\" { … }`, or see what `secateur init` writes",
            ));
        }
        Ok(status)
    }

    fn run_policy(&self, name: &str, options: &Options) -> Result<TestedPolicy, Failure> {
        let (tests, coverage) = scenario::run_tests(self.replay.policy.settings.builder(name)?, options)?;
        Ok(TestedPolicy { policy: name.to_owned(), tests, coverage })
    }
}

impl TestedPolicy {
    fn lines(&self, show: bool) -> Vec<String> {
        let file = printable(&self.policy);
        if self.tests.is_empty() {
            return vec![format!("{file}: no tests")];
        }
        let mut lines = Vec::new();
        for test in &self.tests {
            lines.push(format!(
                "{} {}",
                if test.passed { paint(GOOD, "ok    ") } else { paint(BAD, "FAILED") },
                printable(&test.name)
            ));
            lines.extend(test.error.iter().map(|error| format!("  {file}:{}: {}", test.line, printable(error))));
            for request in test.requests.iter().filter(|request| show || !request.failures.is_empty()) {
                for failure in &request.failures {
                    lines.push(format!("  {file}:{}: expect {}", failure.line, failure.expected));
                    lines.extend(failure.evidence.iter().map(|evidence| format!("    {}", printable(evidence))));
                }
                lines.push(format!("  request {}: {}", request.number, printable(&request.summary)));
                lines.extend(request.notes.iter().map(|note| format!("  note: {}", printable(note))));
                lines.extend(request.edited.iter().filter(|_| show).flat_map(|(item, text)| sent_lines(item, text)));
            }
        }
        let failed = self.tests.iter().filter(|test| !test.passed).count();
        let failures = if failed > 0 { format!(", {failed} failed") } else { String::new() };
        lines.push(format!("{file}: {} passed{failures}", counted(self.tests.len() - failed, "test")));
        lines.extend(coverage_lines(&self.coverage, "these tests"));
        lines
    }
}

/// A long text loses its middle, and so does a long line. `--json` has all of it.
fn sent_lines(item: &str, text: &str) -> Vec<String> {
    const LINES_AT_EACH_END: usize = 6;
    const CHARS_AT_EACH_END: usize = 70;
    let abridged = |line: &&str| match &printable(line).chars().collect::<Vec<_>>()[..] {
        long if long.len() > 3 * CHARS_AT_EACH_END => {
            let [start, end] =
                [&long[..CHARS_AT_EACH_END], &long[long.len() - CHARS_AT_EACH_END..]].map(String::from_iter);
            format!("{start}{}{end}", paint(FAINT, format!(" ({} more) ", long.len() - 2 * CHARS_AT_EACH_END)))
        }
        short => String::from_iter(short),
    };
    let all: Vec<&str> = text.split('\n').collect();
    let mut lines: Vec<String> = Vec::new();
    if let Some(hidden) = all.len().checked_sub(2 * LINES_AT_EACH_END).filter(|hidden| *hidden > 1) {
        lines.extend(all[..LINES_AT_EACH_END].iter().map(abridged));
        lines.push(paint(FAINT, format!("({hidden} more lines)")));
        lines.extend(all[LINES_AT_EACH_END + hidden..].iter().map(abridged));
    } else {
        lines.extend(all.iter().map(abridged));
    }
    let heading = |index: usize| if index == 0 { item } else { "" };
    lines
        .iter()
        .enumerate()
        .map(|(index, line)| format!("{:>12} | {line}", heading(index)).trim_end().to_owned())
        .collect()
}
