//! The options, the progress bar and the notes of the commands that read logs.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::arguments;
use super::output::{self, Failure, Status, display_name};
use crate::base::time::Milliseconds;
use crate::base::wording::counted;
use crate::error::Error;
use crate::evaluate::Options;
use crate::logs::{self, Contents, LogFile, Provenance, Reading};
use crate::replay::Replay;

/// Times for logs that have none.
#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Input")]
pub(super) struct Pauses {
    /// In a log without times, wait this long before each new turn
    #[arg(long, value_name = "DURATION", value_parser = arguments::duration)]
    pub pause: Option<Duration>,
    /// Also pause after every so many requests, for a log that is one long turn
    #[arg(long, value_name = "REQUESTS", requires = "pause", value_parser = clap::value_parser!(u32).range(1..))]
    pub pause_every: Option<u32>,
}

impl Pauses {
    pub fn replay<'a>(self, bytes: &'a [u8], options: &Options) -> Result<Replay<'a>, Error> {
        let replay = Replay::new(bytes, options)?;
        Ok(self.pause.into_iter().fold(replay, |replay, pause| replay.with_pauses(pause, self.pause_every)))
    }
}

/// What came of the logs that could be read, in the order of their paths.
pub(super) struct Results<'f, T> {
    pub read: Vec<(&'f LogFile, T)>,
    pub unreadable: Vec<Failure>,
}

impl<T> Results<'_, T> {
    /// Names the logs that could not be read. Any of them fails the run.
    pub fn report_unreadable(&self) -> Status {
        self.unreadable.iter().map(Failure::report).max().unwrap_or(Status::Done)
    }

    pub fn unreadable_messages(&self) -> Vec<String> {
        self.unreadable.iter().map(Failure::to_string).collect()
    }
}

/// Hands each log to `work`, under a progress bar, and says which logs were left out.
pub(super) fn each<'f, T: Send>(
    logs: &'f [LogFile],
    options: &Options,
    pauses: Pauses,
    work: impl Fn(&LogFile, Replay<'_>) -> T + Sync,
) -> Result<Results<'f, T>, Failure> {
    let style =
        ProgressStyle::with_template("{wide_bar} {pos}/{len} logs").unwrap_or_else(|_| ProgressStyle::default_bar());
    let progress = ProgressBar::new(logs.len() as u64).with_style(style);
    let outcomes = logs::read_each(logs, |bytes| pauses.replay(bytes, options), work, || progress.inc(1));
    progress.finish_and_clear();

    let mut results = Results { read: Vec::new(), unreadable: Vec::new() };
    for outcome in outcomes {
        let (log, name) = (outcome.log, display_name(&outcome.log.path));
        outcome.damage.iter().for_each(|damage| output::note(damage));
        match outcome.reading {
            Reading::Done(done) => results.read.push((log, done)),
            Reading::Empty => {}
            Reading::NoConversation if log.provenance == Provenance::Discovered => {}
            Reading::NoConversation => output::note(&format!("{name} is not a conversation, and is left out")),
            // Nobody asked for this file, so it does not fail the run.
            Reading::Failed(error) if log.provenance == Provenance::Discovered => {
                output::note(&format!("left out: {}", Failure::in_file(&log.path)(error)));
            }
            Reading::Failed(error) => results.unreadable.push(Failure::in_file(&log.path)(error)),
        }
    }
    if results.read.is_empty() {
        let none = "no logs to replay; name .jsonl or .json files, an agent's database, or folders that hold them (hidden ones inside are passed over)";
        let has_failed = results.report_unreadable() != Status::Done;
        return Err(Failure::usage(if has_failed { "no log could be read" } else { none }));
    }
    Ok(results)
}

/// A log's bytes, after a note on any damage to it.
pub(super) fn noting_damage(contents: Contents) -> Vec<u8> {
    contents.damage.iter().for_each(|damage| output::note(damage));
    contents.bytes
}

/// Finds this user's logs that have changed since some moment, and says where they are.
pub(super) fn discover(since: Option<Milliseconds>) -> Result<Vec<LogFile>, Failure> {
    let found = logs::discover(since);
    for (variable, path) in &found.missing_paths {
        output::note(&format!("{variable} names {}, which does not exist", display_name(path)));
    }
    for searched in found.searched.iter().filter(|searched| searched.new_logs > 0) {
        let (logs, folder) = (counted(searched.new_logs, "log"), display_name(&searched.folder));
        output::tell(format!("found {logs} of {} in {folder}", searched.agent));
    }
    if found.logs.is_empty() {
        let folders: Vec<_> = found.searched.iter().map(|searched| display_name(&searched.folder)).collect();
        let recent = if since.is_some() { " that recent" } else { "" };
        return Err(Failure::usage(format!(
            "found no logs{recent} in {}; name a log or a folder of them",
            folders.join(", ")
        )));
    }
    Ok(found.logs)
}
