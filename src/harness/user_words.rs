//! How harnesses mark what the user said inside a tool result.

use super::Harness::*;
use super::Table;

/// Wording around the user's words, which may stand anywhere in a result.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// The part of the opening that JSON never escapes and ordinary text seldom has.
    pub stem: &'static str,
    /// The last part of the opening. The user's words start after it.
    pub opening_end: &'static str,
    /// What follows the user's words. If a result lacks it, the words run on towards the end of the block.
    pub closing: &'static str,
}

/// The tags around Claude Code's reminders.
pub(crate) const REMINDER: [&str; 2] = ["<system-reminder>", "</system-reminder>"];

/// How a reminder opens inside a result that is JSON.
pub(crate) const ESCAPED_REMINDER: &str = "<system-reminder>\\n";

/// The frames around a message that the user typed while a tool ran, or a plan that the user edited.
pub(crate) const FRAMES: Table<8, Frame> = Table([
    (ClaudeCode, Frame { stem: " while you were working:", opening_end: "\n", closing: REMINDER[1] }),
    (ClaudeCode, Frame { stem: "ser sent the following message:", opening_end: "", closing: REMINDER[1] }),
    (ClaudeCode, Frame { stem: "Plan (edited by user):", opening_end: "\n", closing: REMINDER[1] }),
    (ClaudeCode, Frame { stem: "plan as the user edited it:", opening_end: "\n", closing: REMINDER[1] }),
    (Hermes, Frame { stem: "[OUT-OF-BAND USER MESSAGE", opening_end: "]", closing: "[/OUT-OF-BAND USER MESSAGE]" }),
    (Cline, Frame { stem: "rovided the following feedback:", opening_end: "<feedback>", closing: "</feedback>" }),
    (RooCode, Frame { stem: "rovided the following context:", opening_end: "<feedback>", closing: "</feedback>" }),
    (QwenCode, Frame { stem: "[User message received during tool execution]:", opening_end: "", closing: REMINDER[1] }),
]);

/// The frame around the user's comment on an approval, which Roo Code puts before the tool's output.
pub(crate) const APPROVAL: Frame =
    Frame { stem: r#"{"status":"approved","#, opening_end: r#""feedback":""#, closing: "\"}\n" };

/// How a result opens that is the user's answer or refusal, and what stands before the user's own words.
pub(crate) const ANSWERS: Table<18, (&str, &str)> = Table([
    (ClaudeCode, ("The user doesn't want to proceed", "ser said:")),
    (ClaudeCode, ("Permission for this tool use was denied", "ser said:")),
    (ClaudeCode, ("User has answered your questions", ":")),
    (QwenCode, ("User has provided the following answers", ":")),
    (ClaudeCode, ("Your questions have been answered", ":")),
    (Unattributed, ("The user answered", ":")),
    (Unattributed, ("The user responded", ":")),
    (Copilot, ("User responded", ":")),
    (Opencode, ("The user rejected", "eedback:")),
    (RooCode, ("The user denied", "eedback")),
    (Cline, ("The user has provided feedback", "<feedback>")),
    (LangChain, ("User rejected the tool call", "with reason:")),
    (GeminiCli, ("Plan rejected", "User feedback:")),
    (Copilot, ("Plan not approved", "User feedback:")),
    (OpenHands, ("Action rejected", ":")),
    (Cline, ("<answer>", "")),
    (RooCode, ("<user_message>", "")),
    (RooCode, (r#"{"status":"denied","#, r#""feedback":"#)),
]);

/// The tools whose whole result is the user's answer, as patterns for `like`. Policies have them as `asking_tools`.
pub(crate) const ASKING_TOOLS: Table<8> = Table([
    (ClaudeCode, "AskUserQuestion"),
    (Many, "ask_user*"),
    (Many, "ask_question"),
    (Cline, "ask_followup_question"),
    (Hermes, "clarify"),
    (Codex, "request_user_input"),
    (Opencode, "question"),
    (Pi, "questionnaire"),
]);
