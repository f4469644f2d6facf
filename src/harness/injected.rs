//! The messages that harnesses write in the user's name.

use super::Harness::*;
use super::Table;

/// How a user message opens that the harness wrote itself, where its log marks that in no other way.
pub(crate) const LOGGED_NOTICES: Table<12> = Table([
    (ClaudeCode, "<local-command-stdout>"),
    (ClaudeCode, "<local-command-stderr>"),
    (ClaudeCode, "<task-notification>"),
    (Codex, "<environment_context>"),
    (Codex, "<user_instructions>"),
    (Codex, "# AGENTS.md instructions"),
    (Codex, "<skill>"),
    (Codex, "<turn_aborted>"),
    (Codex, "<user_shell_command>"),
    (Codex, "<subagent_notification>"),
    (GeminiCli, "<session_context>"),
    (GeminiCli, "<hook_context>"),
]);

/// How a user message opens that only carries a tool's media.
pub(crate) const ATTACHMENTS: Table<4> = Table([
    (PydanticAi, "<pyai:tool_result"),
    (PydanticAi, "This is file "),
    (Pi, "Attached image(s) from tool result"),
    (Opencode, "Attached media from tool result"),
]);

/// How a request for a summary opens, at the end of the history.
pub(crate) const SUMMARY_REQUESTS: Table<2> = Table([
    (ClaudeCode, "CRITICAL: Respond with TEXT ONLY"),
    (Codex, "You are performing a CONTEXT CHECKPOINT COMPACTION"),
]);

/// How the system prompt opens with which pi, OpenClaw and opencode ask for a summary.
pub(crate) const SUMMARISER_OPENING: &str = "You are a context summarization ";

/// A tag somewhere in the system prompt with which Gemini CLI asks for a summary.
pub(crate) const SUMMARISER_TAG: &str = "<state_snapshot>";

/// How the user message opens and ends that OpenClaw adds to each request.
pub(crate) const RUNTIME_CONTEXT: [&str; 2] =
    ["<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>", "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"];

/// How a prompt opens that cannot be a session's title: a command or a notice in tags, or a summary.
pub(crate) const NOT_TITLES: Table<2> = Table([(Many, "<"), (ClaudeCode, "This session is being continued")]);

/// How Claude Code's summary opens. The converters of its logs mark a compaction in no other way.
pub(crate) const SUMMARY_OPENING: &str = "This session is being continued from a previous conversation";
