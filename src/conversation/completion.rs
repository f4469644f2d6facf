//! How a call ended. Several APIs have no flag for a failure, so harnesses say it in the text.
//!
//! Each form counts only in the place where a harness writes it. Anywhere else it is a quotation,
//! as in a log or a source file that the agent has read.

use std::fmt;

use super::{Arguments, Message};
use crate::harness::completion as wording;
use crate::json::{self, Json, Text};

/// How much of a text's start and end is searched.
const MARGIN_BYTES: usize = 400;

/// A longer result of a file tool is the file's text, even if it opens like an error.
const LONGEST_FILE_ERROR: u32 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Completion {
    pub failed: bool,
    pub exit_code: Option<i32>,
    pub running: bool,
}

impl Completion {
    const FAILED: Self = Self { failed: true, exit_code: None, running: false };
    const RUNNING: Self = Self { failed: false, exit_code: None, running: true };

    fn exited(code: i32) -> Self {
        Self { failed: code != 0, exit_code: Some(code), running: false }
    }

    /// How the call ended, judged by the result as the client sent it, so that no edit changes the answer.
    pub fn of(result: &Message<'_>, arguments: Arguments<'_>) -> Self {
        let shown = match (result.exit_code, result.texts().next()) {
            (Some(code), _) => Some(Self::exited(code)),
            (None, Some(first)) => from_text(result, first, arguments),
            (None, None) => None,
        };
        let shown = shown.unwrap_or_default();
        Self { failed: shown.failed || result.error, ..shown }
    }
}

/// The words that follow "the call".
impl fmt::Display for Completion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exit_code {
            Some(code) if code != 0 => write!(out, "failed with exit code {code}"),
            _ if self.failed => out.write_str("failed"),
            _ if self.running => out.write_str("was still running"),
            Some(_) => out.write_str("completed"),
            // Nothing shows that it went well, so the word must not suggest it.
            None => out.write_str("returned"),
        }
    }
}

fn from_text(result: &Message<'_>, first: &Text<'_>, arguments: Arguments<'_>) -> Option<Completion> {
    let start = first.escaped().split_near(MARGIN_BYTES).0.decode();
    let start = start.trim_start();
    if let Some(stated) =
        start.starts_with(wording::ECHOED_COMMAND).then(|| after_echoed_command(&first.decode())).flatten()
    {
        return Some(stated);
    } else if wording::HEADERS.has_prefix_of(start) {
        if let Some(stated) = start.lines().take_while(|line| *line != wording::HEADER_END).find_map(status_line) {
            return Some(stated);
        } else if let Some((header, _)) = start.split_once(&format!("{}\n{{", wording::HEADER_END)) {
            // Codex puts the same header before the reply of any other tool.
            return json::inspect(&first.decode().trim_start()[header.len() + wording::HEADER_END.len()..], from_json)?;
        }
    } else if start.starts_with(wording::SCRIPT_COMPLETED) {
        return result.texts().find_map(|text| failed_command_of_script(&text.decode()));
    }
    let is_polled = start.starts_with('<') && start.contains(wording::POLLED_AS_RUNNING);
    if is_polled || wording::RUNNING.has_prefix_of(start) {
        return Some(Completion::RUNNING);
    }

    let last = result.texts().last()?.escaped();
    let end = last.split_near(last.source().len().saturating_sub(MARGIN_BYTES)).1.decode();
    let reported = match start.starts_with('{').then(|| json::inspect(&first.decode(), from_json)).flatten() {
        Some(stated) => stated,
        None => from_last_lines(&end),
    };
    let opens_as_failure = wording::FAILED_OPENINGS.has_prefix_of(start);
    if reported.is_none() && !opens_as_failure {
        None
    } else if arguments.is_about_a_file() {
        (opens_as_failure && first.measure.length <= LONGEST_FILE_ERROR).then_some(Completion::FAILED)
    } else {
        reported.or(Some(Completion::FAILED))
    }
}

/// Codex can repeat the command, which has any number of lines, before the rest of its header.
fn after_echoed_command(text: &str) -> Option<Completion> {
    let header = text.lines().skip_while(|line| !wording::AFTER_ECHOED_COMMAND.has_prefix_of(line));
    header.take_while(|line| *line != wording::HEADER_END).find_map(status_line)
}

fn status_line(line: &str) -> Option<Completion> {
    let line = line.trim().trim_start_matches(['[', '(']);
    if wording::RUNNING.has_prefix_of(line) {
        return Some(Completion::RUNNING);
    }
    let [shell, before_code] = wording::SHELL_STATUS;
    let from_shell_status = || Some(line.strip_prefix(shell)?.split_once(before_code)?.1);
    let code = leading_number(wording::BEFORE_CODE.strip_from(line).or_else(from_shell_status)?)?;
    let (unfinished_code, unfinished_words) = wording::UNFINISHED;
    let is_unfinished = code == unfinished_code && line.contains(unfinished_words);
    Some(if is_unfinished { Completion::RUNNING } else { Completion::exited(code) })
}

fn leading_number(text: &str) -> Option<i32> {
    let rest = text.strip_prefix('-').unwrap_or(text).trim_start_matches(|digit: char| digit.is_ascii_digit());
    // Windows has codes above 2^31, and shows them as negative too.
    text[..text.len() - rest.len()].parse::<i64>().ok().map(|code| code as i32)
}

fn from_last_lines(end: &str) -> Option<Completion> {
    let mut lines = end.lines().rev().map(str::trim);
    let last = lines.find(|line| !line.is_empty() && !wording::TRAILERS.has_prefix_of(line))?;
    status_line(last).or(wording::FAILED_LAST_LINES.has_prefix_of(last).then_some(Completion::FAILED))
}

fn from_json(result: Json<'_, '_>) -> Option<Completion> {
    let (codes, [outer, inner]) = (result.fields(wording::CODE_FIELDS.rows()), wording::NESTED_CODE_FIELD);
    let code = codes.into_iter().chain([result.get(outer).get(inner)]).find_map(Json::number);
    let [status, error] = result.fields([wording::STATUS_FIELD, wording::ERROR_FIELD]);
    let has_error = error.is_true() || error.members().next().is_some() || error.measure().length > 0;
    let failed = has_error
        || result.fields(wording::FAILURE_FLAGS.rows()).into_iter().reduce(Json::or).is_some_and(Json::is_true)
        || result
            .fields(wording::SUCCESS_FLAGS.rows())
            .into_iter()
            .reduce(Json::or)
            .is_some_and(|flag| flag.source() == "false")
        || wording::FAILED_STATUSES.has(&status.word().to_ascii_lowercase());
    let exited = code.map(|code| Completion::exited(code as i32));
    if failed { Some(Completion { failed, ..exited.unwrap_or_default() }) } else { exited }
}

/// The first failure among the reports that a script prints. The script itself completes even if its commands fail.
fn failed_command_of_script(text: &str) -> Option<Completion> {
    let [report_opening, before_code] = wording::SCRIPT_REPORT;
    let reports = text.split(report_opening).skip(1);
    let mut codes = reports.filter_map(|report| leading_number(report.split_once(before_code)?.1));
    codes.find(|code| *code != 0).map(Completion::exited)
}
