//! The messages that a client adds to a request in the user's name. Taken for the user's own, each
//! would begin a turn. A marker counts only where its client puts it, since a result can quote any.

use crate::conversation::{BlockKind, Builder, Message, MessageId, Role};
use crate::json::{Json, Text};

/// How a user message opens that only carries a tool's media: in Pydantic AI, pi and opencode.
const ATTACHMENTS: [&str; 4] =
    ["<pyai:tool_result", "This is file ", "Attached image(s) from tool result", "Attached media from tool result"];

/// How Claude Code and Codex ask for a summary, at the end of the history.
const SUMMARY_REQUESTS: [&str; 2] =
    ["CRITICAL: Respond with TEXT ONLY", "You are performing a CONTEXT CHECKPOINT COMPACTION"];

/// How the system prompt opens with which pi, OpenClaw and opencode have a history summed up.
const SUMMARISER_OPENING: &str = "You are a context summarization ";
/// Gemini CLI's has this tag somewhere.
const SUMMARISER_TAG: &str = "<state_snapshot>";

/// Looks at what one element of a history has added to the builder, from `first_new` on.
pub(super) fn recognise(element: Json<'_, '_>, first_new: MessageId, builder: &mut Builder<'_>) {
    let Some(newest) = builder.messages[first_new..].last() else {
        let [role, kind, content] = element.fields(["role", "type", "content"]);
        builder.envelope.ends_asking_for_summary |= kind.word() == "compaction_trigger";
        builder.envelope.is_for_summarising |=
            matches!(&*role.word(), "system" | "developer") && is_summarisers_prompt(content);
        return;
    };
    let is_in_users_name = matches!(newest.role, Role::Prompt | Role::Aside);
    builder.envelope.ends_asking_for_summary = is_in_users_name && ends_with_summary_request(newest);
    if builder.envelope.ends_asking_for_summary {
        set_summary_request_aside(builder);
    } else if newest.role == Role::Prompt {
        recognise_prompt(builder);
    }
}

fn recognise_prompt(builder: &mut Builder<'_>) {
    let [.., before, _] = &builder.messages.raw[..] else { return set_runtime_context_aside(builder) };
    let follows_results = before.role == Role::Result || before.is_attachment;
    if let Some(prompt) = builder.messages.last_mut().filter(|_| follows_results) {
        let is_marked = |opening: &Text<'_>| ATTACHMENTS.iter().any(|marker| opens_with(opening, marker));
        let is_attachment = prompt.texts().next().is_some_and(is_marked);
        prompt.is_attachment = is_attachment;
    }
    set_runtime_context_aside(builder);
}

/// Some JSON writers escape `<`, so the text's start is decoded.
fn opens_with(text: &Text<'_>, marker: &str) -> bool {
    text.escaped().split_near(2 * marker.len() + 16).0.word().trim_start().starts_with(marker)
}

fn ends_with_summary_request(message: &Message<'_>) -> bool {
    let Some(BlockKind::Text(last)) = message.blocks.last().map(|block| &block.kind) else { return false };
    SUMMARY_REQUESTS.iter().any(|marker| opens_with(last, marker))
}

/// Claude Code adds its request to the last user message. Without it, that message is the recorded one again.
fn set_summary_request_aside(builder: &mut Builder<'_>) {
    let Some(message) = builder.messages.last_mut() else { return };
    if message.blocks.len() == 1 {
        (message.role, message.fleeting) = (Role::Aside, true);
    } else {
        let blocks = Vec::from_iter(message.blocks.pop());
        builder.push(Message { blocks, fleeting: true, ..Message::new(Role::Aside) });
    }
}

/// OpenClaw ends each request with a user message of its own, which the next request lacks. Taken
/// for a prompt, it would make every request a new turn and no request the prefix of another.
fn set_runtime_context_aside(builder: &mut Builder<'_>) {
    let is_context = |text: &str| {
        text.starts_with("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>")
            && text.ends_with("<<<END_OPENCLAW_INTERNAL_CONTEXT>>>")
    };
    let Some(prompt) = builder.messages.last_mut().filter(|prompt| prompt.blocks.len() == 1) else { return };
    if prompt.texts().any(|text| is_context(text.escaped().source())) {
        (prompt.role, prompt.fleeting) = (Role::Aside, true);
    }
}

/// Whether a system prompt, in any format's shape, is one that asks for a summary.
pub(super) fn is_summarisers_prompt(prompt: Json<'_, '_>) -> bool {
    let mut is_found = false;
    prompt.each_string(&mut |string| {
        let source = string.string_or_empty().source();
        let may_have_tag = || source.contains(SUMMARISER_TAG.trim_matches(['<', '>']));
        is_found |=
            source.starts_with(SUMMARISER_OPENING) || (may_have_tag() && string.word().contains(SUMMARISER_TAG));
    });
    is_found
}
