//! The names that harnesses give to their tools' arguments.

use super::Harness::*;
use super::Table;

/// The arguments that name a file, most specific first.
pub(crate) const PATHS: Table<9> = Table([
    (ClaudeCode, "file_path"),
    (Opencode, "filePath"),
    (GeminiCli, "absolute_path"),
    (ClaudeCode, "notebook_path"),
    (Cursor, "target_file"),
    (Many, "path"),
    (Many, "filepath"),
    (Many, "filename"),
    (Many, "file"),
]);

/// The arguments that hold a command, or a task for a sub-agent.
pub(crate) const TASKS: Table<4> = Table([(Many, "command"), (Codex, "cmd"), (Many, "code"), (Many, "prompt")]);

/// The arguments that, beside a command, only tell the user what it is for. Without a command they are content.
pub(crate) const LABELS: Table<7> = Table([
    (Many, "description"),
    (OpenHands, "summary"),
    (Many, "reason"),
    (Codex, "justification"),
    (Droid, "riskLevelReason"),
    (OpenHands, "security_risk"),
    (Many, "title"),
]);

/// The arguments of any tool that hold the model's commentary, or say how long to wait.
pub(crate) const INCIDENTALS: Table<8> = Table([
    (Cursor, "explanation"),
    (Cline, "task_progress"),
    (Many, "timeout"),
    (Codex, "timeout_ms"),
    (Codex, "yield_time_ms"),
    (OpenClaw, "yieldMs"),
    (Copilot, "initial_wait"),
    (GeminiCli, "wait_for_previous"),
]);
