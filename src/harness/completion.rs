//! How harnesses say, in a result's text, that a call failed, ended with an exit code or is still running.

use super::Harness::*;
use super::Table;

/// How the header opens that a harness puts before a command's output.
pub(crate) const HEADERS: Table<5> = Table([
    (Codex, "Chunk ID: "),
    (Codex, "Wall time"),
    (ClaudeCode, "Exit code"),
    (Many, "Command failed"),
    (MiniSweAgent, "<returncode>"),
]);

/// The line that ends Codex's header.
pub(crate) const HEADER_END: &str = "Output:";

/// How Codex opens a header that repeats the command.
pub(crate) const ECHOED_COMMAND: &str = "Command: ";

/// How the first line after the repeated command opens.
pub(crate) const AFTER_ECHOED_COMMAND: Table<2> = Table([(Codex, "Chunk ID: "), (Codex, "Wall time")]);

/// What stands before the exit code, in a header's lines or a result's last lines.
pub(crate) const BEFORE_CODE: Table<11> = Table([
    (Codex, "Exit code: "),
    (GeminiCli, "Exit Code: "),
    (ClaudeCode, "Exit code "),
    (MiniSweAgent, "<returncode>"),
    (Codex, "Process exited with code "),
    (Pi, "Command exited with code "),
    (Cline, "Command failed with exit code "),
    (Droid, "Command failed (exit code: "),
    (OpenHands, "Command finished with exit code "),
    (OpenHands, "The command completed with exit code "),
    (Copilot, "<exited with exit code "),
]);

/// How Copilot's status line opens, and what stands before the exit code later in that line.
pub(crate) const SHELL_STATUS: [&str; 2] = ["<shellId: ", " with exit code "];

/// OpenHands reports a command that has not ended with this exit code, in a line that has these words.
pub(crate) const UNFINISHED: (i32, &str) = (-1, "command completed");

/// How the lines open that a harness writes after the exit code.
pub(crate) const TRAILERS: Table<6> = Table([
    (GeminiCli, "Signal: "),
    (GeminiCli, "Background PIDs: "),
    (GeminiCli, "Process Group PGID: "),
    (GeminiCli, "</untrusted_context>"),
    (OpenHands, "[Current working"),
    (OpenHands, "[Python"),
]);

/// How a result or a status line opens if the command is still running.
pub(crate) const RUNNING: Table<4> = Table([
    (Codex, "Process running with session ID"),
    (Codex, "Script running with cell ID"),
    (OpenClaw, "Command still running"),
    (ClaudeCode, "Command running in background"),
]);

/// What Claude Code's report on a background task holds while the task runs.
pub(crate) const POLLED_AS_RUNNING: &str = "<status>running</status>";

/// How the result of a failed call opens.
pub(crate) const FAILED_OPENINGS: Table<20> = Table([
    (Many, "Error: "),
    (Many, "error: "),
    (Many, "ERROR: "),
    (McpSdk, "Error executing tool"),
    (LangChain, "Error invoking tool"),
    (ClaudeCode, "<tool_use_error>"),
    (BuildTool, "Traceback (most recent call last)"),
    (OpenAiAgents, "An error occurred while running the tool"),
    (OpenHands, "[An error occurred during execution"),
    (Cline, "The tool execution failed"),
    (RooCode, "Command execution was not successful"),
    (Codex, "Script failed"),
    (Codex, "Script terminated"),
    (Codex, "apply_patch verification failed"),
    (Codex, "exec_command failed"),
    (Codex, "write_stdin failed"),
    (Codex, "execution error: "),
    (Codex, "failed to parse function arguments"),
    (Codex, "command timed out"),
    (Codex, "aborted by user"),
]);

/// How the last line of a failed call's result opens. A build tool's line counts because a pipe can swallow its exit code.
pub(crate) const FAILED_LAST_LINES: Table<11> = Table([
    (BuildTool, "FAIL\t"),
    (BuildTool, "make: ***"),
    (BuildTool, "npm error"),
    (BuildTool, "npm ERR!"),
    (BuildTool, "error: test failed"),
    (BuildTool, "error: could not compile"),
    (Pi, "Command aborted"),
    (Pi, "Command timed out"),
    (LangChain, "Please fix your mistakes."),
    (LangChain, "Please fix the error and try again."),
    (PydanticAi, "Fix the errors and try again."),
]);

/// How the result of a script of Codex's opens, even if the script's commands failed.
pub(crate) const SCRIPT_COMPLETED: &str = "Script completed";

/// How a command's report opens in such a result, and what stands before the report's exit code.
pub(crate) const SCRIPT_REPORT: [&str; 2] = [r#"{"chunk_id":"#, r#""exit_code":"#];

/// The fields of a JSON result that hold the exit code.
pub(crate) const CODE_FIELDS: Table<4> =
    Table([(Many, "exit_code"), (Many, "exitCode"), (Many, "returncode"), (Many, "return_code")]);

/// The path to the exit code in Codex's JSON results.
pub(crate) const NESTED_CODE_FIELD: [&str; 2] = ["metadata", "exit_code"];

/// The field in which many tools describe a failure.
pub(crate) const ERROR_FIELD: &str = "error";

/// The fields of a JSON result that are true for a failure. The first that is set counts.
pub(crate) const FAILURE_FLAGS: Table<2> = Table([(McpSdk, "isError"), (Many, "is_error")]);

/// The fields of a JSON result that are false for a failure. The first that is set counts.
pub(crate) const SUCCESS_FLAGS: Table<2> = Table([(Many, "success"), (Many, "ok")]);

/// The field in which many tools say in a word how the call ended.
pub(crate) const STATUS_FIELD: &str = "status";

/// The values of [`STATUS_FIELD`] that mean a failure, in lower case.
pub(crate) const FAILED_STATUSES: Table<4> =
    Table([(Many, "error"), (Many, "failed"), (Many, "failure"), (RooCode, "denied")]);
