//! `secateur simulate`

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::json;

use super::arguments::{self, InputArguments, Settings};
use super::logs;
use super::output::{self, Failure, Status, display_name};
use super::report::{SavingsReport, Timelines};
use super::storage::{self, Readers};
use crate::base::time::{self, Milliseconds};
use crate::base::wording::counted;
use crate::evaluate::{self, Detail, Outcome};
use crate::logs::{LogFile, Provenance};
use crate::pricing::Models;
use crate::prune::Policy;
use crate::replay::Replay;
use crate::replay::simulate::{Comparison, Session, Simulation, TokenSources};

/// What the reports call the baseline.
const NO_PRUNING: &str = "no pruning";

/// Price logs under policies, against no pruning
///
/// Replays each log against a model of the provider's cache, and counts a miss wherever the agent
/// went on to use something that the policy had removed. With --model, it prices the same
/// conversation on another model.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  secateur simulate --since 30d --html report.html\n  secateur simulate logs/ --policy team.prune"
)]
pub(super) struct Simulate {
    /// Logs, or folders of them [default: your logs of Claude Code, Codex, pi, OpenClaw, opencode and Gemini CLI]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Count only the requests from this time on, as in 7d or 2026-06-01
    #[arg(long, value_name = "AGO|DATE", value_parser = arguments::since)]
    since: Option<Milliseconds>,
    /// Add a keep-alive request at this interval during every pause
    #[arg(long, value_name = "DURATION", value_parser = arguments::duration)]
    heartbeat: Option<Duration>,
    /// Also list each log, by its date and first prompt
    #[arg(long)]
    logs: bool,
    /// Write a page with charts; it quotes first prompts, and what was missed
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a JSON line for each request with new edits
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// A built-in policy or a .prune file; give it again to compare several
    #[arg(short, long = "policy", value_name = "NAME|FILE", default_values = ["default", "thrifty", "lean"], help_heading = "Policy")]
    policies: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    input: InputArguments,
    #[command(flatten)]
    pauses: logs::Pauses,
}

/// One log under no pruning and then each policy.
struct Replayed {
    sessions: Vec<Session>,
    sources: TokenSources,
    trace: String,
}

impl Simulate {
    pub fn run(self) -> Result<Status, Failure> {
        let (policies, options) = (self.settings.compile_each(&self.policies)?, self.input.options()?);
        let files = if self.paths.is_empty() { logs::discover(self.since)? } else { crate::logs::find(&self.paths) };
        let is_a_log = |path: &&PathBuf| {
            let mut holders = files.iter().flat_map(LogFile::files);
            path.canonicalize().is_ok_and(|path| holders.any(|log| log.canonicalize().is_ok_and(|log| log == path)))
        };
        if let Some(path) = self.html.iter().chain(&self.trace).find(is_a_log) {
            return Err(Failure::usage(format!("{} is among the logs, and would be overwritten", display_name(path))));
        }
        let timelines = Mutex::default();
        let mut results =
            logs::each(&files, &options, self.pauses, |file, log| self.replay(file, log, &policies, &timelines))?;
        let timelines = timelines.into_inner().unwrap_or_else(PoisonError::into_inner);
        if results.read.iter().all(|(_, replayed)| replayed.is_none()) {
            results.report_unreadable();
            let recent = if self.since.is_some() { " that recent" } else { "" };
            return Err(Failure::usage(format!("the logs record no request{recent}")));
        }

        let mut by_policy: Vec<Vec<Session>> = (0..=policies.len()).map(|_| Vec::new()).collect();
        let (mut sources, mut trace) = (TokenSources::default(), String::new());
        for replayed in std::mem::take(&mut results.read).into_iter().filter_map(|(_, replayed)| replayed) {
            by_policy.iter_mut().zip(replayed.sessions).for_each(|(sessions, session)| sessions.push(session));
            sources.absorb(replayed.sources);
            trace.push_str(&replayed.trace);
        }
        let names = [NO_PRUNING].into_iter().chain(self.policies.iter().map(String::as_str));
        let comparisons: Vec<Comparison> =
            names.zip(by_policy).map(|(name, sessions)| Comparison::new(name, sessions)).collect();
        let report = SavingsReport { comparisons, sources, assumptions: self.assumptions() };
        let (baseline, compared) = (&report.comparisons[0], &report.comparisons[1..]);

        write(self.trace.as_deref(), || Ok(trace))?;
        write(self.html.as_deref(), || report.page(&timelines))?;
        report_notes(&baseline.sessions);
        if self.json {
            let (unreadable, prices_checked) = (results.unreadable_messages(), Models::checked());
            output::print_json(
                &json!({ "policies": compared, "baseline": baseline, "token_sources": report.sources, "unreadable": unreadable, "prices_checked": prices_checked }),
            )?;
        } else {
            let mut lines = report.lines(self.logs);
            lines.extend(report.agreement().filter(|_| self.input.model.model.is_none() && self.heartbeat.is_none()));
            output::print_lines(&lines)?;
        }
        Ok(results.report_unreadable())
    }

    /// `None` for a log that has nothing to say, and that nobody asked about.
    fn replay(
        &self,
        file: &LogFile,
        mut log: Replay<'_>,
        policies: &[Policy],
        timelines: &Mutex<Timelines>,
    ) -> Option<Replayed> {
        let is_timed = log.document().exchanges.iter().any(|exchange| exchange.time.is_some());
        for logged in &mut log.requests {
            logged.is_too_old =
                logged.time.filter(|_| is_timed).or(file.changed).is_some_and(|time| Some(time) < self.since);
        }
        if log.requests.iter().all(|logged| logged.is_too_old)
            && (file.provenance != Provenance::Named || self.since.is_some())
        {
            return None;
        }
        let log = self.heartbeat.into_iter().fold(log, Replay::with_heartbeats);
        let (file, simulation) = (file.path.to_string_lossy(), Simulation::new(&log));
        let (mut runs, mut trace) = (vec![simulation.unpruned()], String::new());
        let mut sessions = vec![simulation.session(&file, &runs[0])];
        // One policy's guard keeps a secret out of the whole report, whatever the others would send.
        let masked = |text: &str, own: Option<&Policy>| {
            let others = policies.iter().filter(|policy| own.is_none_or(|own| !std::ptr::eq(own, *policy)));
            evaluate::masked(text, "", others.flat_map(|policy| &policy.program.guards))
        };
        for (name, policy) in self.policies.iter().zip(policies) {
            simulation.under(policy, |simulation, guarded| {
                let mut meter = simulation.meter();
                guarded.run(Detail::Edits, |request, outcome| {
meter.observe(request, outcome);
if self.trace.is_some() && !outcome.draft.new_edits.is_empty() {
let time = guarded.replay.requests[request].time.map(time::describe_moment);
let edits = traced_edits(outcome, |text| masked(text, Some(policy)));
let line = json!({ "policy": name, "file": file, "request": request.index() + 1, "time": time, "edits": edits });
trace.push_str(&format!("{line}\n"));
}
});
                let mut priced = meter.finish();
                priced.misses.iter_mut().for_each(|miss| miss.text = masked(&miss.text, None));
                sessions.push(simulation.session(&file, &priced));
                runs.push(priced);
            });
        }
        let title = simulation.title(|text| masked(text, None));
        sessions.iter_mut().for_each(|session| session.title.clone_from(&title));
        if self.html.is_some() && sessions[0].totals.requests > 0 {
            timelines.lock().unwrap_or_else(PoisonError::into_inner).offer(&log, &sessions[0], runs);
        }
        Some(Replayed { sessions, sources: simulation.sources(), trace })
    }

    fn assumptions(&self) -> String {
        let model = self
            .input
            .model
            .model
            .as_ref()
            .map(|model| format!(", as if on {}", crate::base::wording::printable(model)));
        let heartbeat = self
            .heartbeat
            .map(|every| format!(", with a heartbeat every {}", time::describe_duration(time::milliseconds(every))));
        let since = self.since.map(|since| format!("since {}; ", time::describe_moment(since)));
        format!(
            "{}input only, at the list prices of {}{}{}",
            since.unwrap_or_default(),
            Models::checked(),
            model.unwrap_or_default(),
            heartbeat.unwrap_or_default()
        )
    }
}

/// Says what the figures assume or leave out. Where many logs have the same kind of note, one stands for all.
pub(super) fn report_notes(sessions: &[Session]) {
    const MOST_OF_A_KIND: usize = 3;
    // Notes of one kind differ in their figures and plurals, but a model's name tells two kinds apart.
    let kind_of = |note: &str| match note.split_once(", so no cost") {
        Some((model, _)) => model.to_owned(),
        None => note.chars().filter(|letter| letter.is_alphabetic() && *letter != 's').take(24).collect::<String>(),
    };
    let mut kinds = std::collections::BTreeMap::<_, Vec<_>>::new();
    for session in sessions {
        for note in &session.notes {
            kinds.entry(kind_of(note)).or_default().push(format!("{}: {note}", session.file));
        }
    }
    for notes in kinds.values() {
        match notes.len() {
            ..=MOST_OF_A_KIND => notes.iter().for_each(|note| output::note(note)),
            count => {
                output::note(&format!("{} (likewise {}; --json has each)", notes[0], counted(count - 1, "other log")))
            }
        }
    }
}

fn traced_edits(outcome: &Outcome<'_>, masked: impl Fn(&str) -> String) -> Vec<serde_json::Value> {
    let draft = &outcome.draft;
    let last_rules: std::collections::BTreeMap<_, _> = draft.new_edits.iter().cloned().collect();
    let edit = |(item, rule)| json!({ "item": draft.name(item), "rule": rule, "call_id": draft.call(item).map(|call| call.id.word()), "text": masked(&draft.items[item].content().text()) });
    last_rules.into_iter().map(edit).collect()
}

fn write(path: Option<&Path>, contents: impl FnOnce() -> Result<String, Failure>) -> Result<(), Failure> {
    path.map_or(Ok(()), |path| Ok(storage::replace(path, contents()?.as_bytes(), Readers::Owner)?))
}
