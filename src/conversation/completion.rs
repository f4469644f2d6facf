//! How a call ended. Several APIs have no flag for a failure, so harnesses say it in the text.
//!
//! Each form counts only in the place where a harness writes it. Anywhere else it is a quotation,
//! as in a log or a source file that the agent has read.

use std::fmt;

use super::{Arguments, Message};
use crate::json::{self, Json, Text};

/// How much of a text's start and end is searched.
const MARGIN_BYTES: usize = 400;

/// How the header opens that Codex, Claude Code, Droid, Cline and mini-swe-agent put before a command's output.
const HEADERS: [&str; 5] = ["Chunk ID: ", "Wall time", "Exit code", "Command failed", "<returncode>"];

/// What stands before the exit code, in a header's lines or a result's last lines.
const BEFORE_CODE: [&str; 11] = [
    "Exit code: ",
    "Exit Code: ",
    "Exit code ",
    "<returncode>",
    "Process exited with code ",
    "Command exited with code ",
    "Command failed with exit code ",
    "Command failed (exit code: ",
    "Command finished with exit code ",
    "The command completed with exit code ",
    "<exited with exit code ",
];

const RUNNING: [&str; 4] = [
    "Process running with session ID",
    "Script running with cell ID",
    "Command still running",
    "Command running in background",
];

/// A file that opens like an error is told from one by its length.
const LONGEST_FILE_ERROR: u32 = 1000;

const FAILED_OPENINGS: [&str; 20] = [
    "Error: ",
    "error: ",
    "ERROR: ",
    "Error executing tool",
    "Error invoking tool",
    "<tool_use_error>",
    "Traceback (most recent call last)",
    "An error occurred while running the tool",
    "[An error occurred during execution",
    "The tool execution failed",
    "Command execution was not successful",
    "Script failed",
    "Script terminated",
    "apply_patch verification failed",
    "exec_command failed",
    "write_stdin failed",
    "execution error: ",
    "failed to parse function arguments",
    "command timed out",
    "aborted by user",
];

/// From harnesses, and from build tools whose exit code a pipe has swallowed.
const FAILED_LAST_LINES: [&str; 11] = [
    "FAIL\t",
    "make: ***",
    "npm error",
    "npm ERR!",
    "error: test failed",
    "error: could not compile",
    "Command aborted",
    "Command timed out",
    "Please fix your mistakes.",
    "Please fix the error and try again.",
    "Fix the errors and try again.",
];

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

    /// Of a result as the client has it, so that no edit changes the answer.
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
    if let Some(stated) = start.starts_with("Command: ").then(|| after_echoed_command(&first.decode())).flatten() {
        return Some(stated);
    } else if HEADERS.iter().any(|header| start.starts_with(header)) {
        if let Some(stated) = start.lines().take_while(|line| *line != "Output:").find_map(status_line) {
            return Some(stated);
        } else if let Some((header, _)) = start.split_once("Output:\n{") {
            // Codex puts the same header before the reply of any other tool.
            return json::inspect(&first.decode().trim_start()[header.len() + "Output:".len()..], from_json)?;
        }
    } else if start.starts_with("Script completed") {
        return result.texts().find_map(|text| failed_command_of_script(&text.decode()));
    }
    let is_polled = start.starts_with('<') && start.contains("<status>running</status>");
    if is_polled || RUNNING.iter().any(|opening| start.starts_with(opening)) {
        return Some(Completion::RUNNING);
    }

    let last = result.texts().last()?.escaped();
    let end = last.split_near(last.source().len().saturating_sub(MARGIN_BYTES)).1.decode();
    let reported = match start.starts_with('{').then(|| json::inspect(&first.decode(), from_json)).flatten() {
        Some(stated) => stated,
        None => from_last_lines(&end),
    };
    let opens_as_failure = FAILED_OPENINGS.iter().any(|opening| start.starts_with(opening));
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
    let header =
        text.lines().skip_while(|line| !["Chunk ID: ", "Wall time"].iter().any(|opening| line.starts_with(opening)));
    header.take_while(|line| *line != "Output:").find_map(status_line)
}

fn status_line(line: &str) -> Option<Completion> {
    let line = line.trim().trim_start_matches(['[', '(']);
    if RUNNING.iter().any(|opening| line.starts_with(opening)) {
        return Some(Completion::RUNNING);
    }
    let from_copilot = || Some(line.strip_prefix("<shellId: ")?.split_once(" with exit code ")?.1);
    let code = leading_number(BEFORE_CODE.iter().find_map(|before| line.strip_prefix(before)).or_else(from_copilot)?)?;
    // This is how OpenHands says that a command has not ended.
    Some(if code == -1 && line.contains("command completed") { Completion::RUNNING } else { Completion::exited(code) })
}

fn leading_number(text: &str) -> Option<i32> {
    let rest = text.strip_prefix('-').unwrap_or(text).trim_start_matches(|digit: char| digit.is_ascii_digit());
    // Windows has codes above 2^31, and shows them as negative too.
    text[..text.len() - rest.len()].parse::<i64>().ok().map(|code| code as i32)
}

fn from_last_lines(end: &str) -> Option<Completion> {
    /// What Gemini CLI and OpenHands write after the exit code.
    const TRAILERS: [&str; 6] = [
        "Signal: ",
        "Background PIDs: ",
        "Process Group PGID: ",
        "</untrusted_context>",
        "[Current working",
        "[Python",
    ];
    let mut lines = end.lines().rev().map(str::trim);
    let last = lines.find(|line| !line.is_empty() && !TRAILERS.iter().any(|trailer| line.starts_with(trailer)))?;
    status_line(last).or(FAILED_LAST_LINES.iter().any(|line| last.starts_with(line)).then_some(Completion::FAILED))
}

fn from_json(result: Json<'_, '_>) -> Option<Completion> {
    let codes = result.fields(["exit_code", "exitCode", "returncode", "return_code"]);
    let code = codes.into_iter().chain([result.get("metadata").get("exit_code")]).find_map(Json::number);
    let [status, error, is_error, is_error_too, success, ok] =
        result.fields(["status", "error", "isError", "is_error", "success", "ok"]);
    let has_error = error.is_true() || error.members().next().is_some() || error.measure().length > 0;
    let failed = has_error
        || is_error.or(is_error_too).is_true()
        || success.or(ok).source() == "false"
        || matches!(&*status.word().to_ascii_lowercase(), "error" | "failed" | "failure" | "denied");
    let exited = code.map(|code| Completion::exited(code as i32));
    if failed { Some(Completion { failed, ..exited.unwrap_or_default() }) } else { exited }
}

/// Codex's scripts complete whatever became of their commands, and may print each one's report.
fn failed_command_of_script(text: &str) -> Option<Completion> {
    let reports = text.split(r#"{"chunk_id":"#).skip(1);
    let mut codes = reports.filter_map(|report| leading_number(report.split_once(r#""exit_code":"#)?.1));
    codes.find(|code| *code != 0).map(Completion::exited)
}
