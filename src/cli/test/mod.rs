//! `secateur test`

mod logs;
mod policies;

use std::path::{Path, PathBuf};

use clap::parser::ValueSource;

use super::output::{Failure, NOTICE, Status, paint};
use super::policy_files;
use super::snapshots::{Folder, ReplayArguments};
use crate::base::wording::{counted, printable};
use crate::language::built_in;
use crate::replay::snapshot::Gaps;

/// Run the tests in policy files, or compare what a policy does on logs with its snapshots
///
/// With policies, or folders of them, it runs their `test` blocks. With logs, it replays them.
/// Where that differs from the accepted snapshots, a pending one is written for `secateur review`,
/// unless the variable CI is set. A snapshot holds no text of the conversation.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  secateur test team.prune\n  secateur test logs/ --policy team.prune")]
pub(super) struct Test {
    /// Policies or logs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// For a policy's tests: print what the model is sent at each `expect`
    #[arg(long)]
    show: bool,
    #[command(flatten)]
    folder: Folder,
    /// For logs: accept every difference, and remove the snapshots whose logs are gone
    #[arg(long)]
    accept: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    replay: ReplayArguments,
}

impl Test {
    pub fn run(self, given: &clap::ArgMatches) -> Result<Status, Failure> {
        let is_given = |option: &str| given.value_source(option) == Some(ValueSource::CommandLine);
        let is_for_logs = ["policy", "accept", "path", "format"].into_iter().any(is_given);
        match self.paths.iter().filter(|path| stands_for_policies(path, is_for_logs)).count() {
            0 if self.show => {
                Err(Failure::usage("--show is for the tests in a policy; for logs, use `secateur review`"))
            }
            0 => self.run_on_logs(),
            count if count == self.paths.len() && !is_for_logs => self.run_policies(),
            _ => Err(Failure::usage(
                "name either policies, to run their tests, or logs, to replay them under --policy with --snapshots and --accept",
            )),
        }
    }
}

/// A folder of logs may hold the policy too, and a folder of policies the files that their tests read.
fn stands_for_policies(path: &Path, is_for_logs: bool) -> bool {
    if !path.is_dir() {
        let is_built_in = !path.exists() && path.to_str().and_then(built_in::find).is_some();
        return is_built_in || policy_files::is_policy(path);
    }
    let policies = if is_for_logs { Vec::new() } else { policy_files::within(path) };
    let has_tests = |policy: &PathBuf| {
        crate::base::files::read_settings(policy).is_ok_and(|text| crate::language::has_tests(&text))
    };
    policies.iter().any(has_tests) || (!policies.is_empty() && crate::logs::find(&[path.to_owned()]).is_empty())
}

fn coverage_lines(gaps: &Gaps, subject: &str) -> Vec<String> {
    let lists = [
        ("rules that never matched", &gaps.rules_never_matched),
        ("protections that never matched", &gaps.protections_never_matched),
        ("never known", &gaps.never_known),
    ];
    let listed = lists.iter().filter(|(_, names)| !names.is_empty());
    let mut lines: Vec<_> =
        listed.map(|(what, names)| format!("coverage: {what}: {}", printable(&names.join(", ")))).collect();
    if lines.is_empty() {
        lines.push("coverage: every rule and protection matched".to_owned());
    }
    for (rule, count) in &gaps.budgets_unmet {
        lines.push(paint(NOTICE, format!("the budget of `{rule}` was not met on {}", counted(*count, "request"))));
    }
    if gaps.edited_nothing && !gaps.rules_never_matched.is_empty() {
        lines.push(paint(NOTICE.bold(), format!("warning: no rule edited anything in {subject}")));
        lines.extend(gaps.never_held.iter().map(|gate| format!("  never held: when {}", printable(gate))));
    }
    lines
}
