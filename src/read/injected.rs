//! The messages that a client adds to a request in the user's name. Taken for the user's own, each
//! would begin a turn. A marker counts only where its client puts it, since a result can quote any.

use crate::conversation::{BlockKind, Builder, Message, MessageId, Role};
use crate::harness::Harness;
use crate::harness::injected::{
    ATTACHMENTS, LOGGED_NOTICES, RUNTIME_CONTEXT, SUMMARISER_OPENING, SUMMARISER_TAG, SUMMARY_OPENING, SUMMARY_REQUESTS,
};
use crate::json::{Json, Text};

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
        let is_marked = |opening: &Text<'_>| ATTACHMENTS.rows().iter().any(|marker| opens_with(opening, marker));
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
    SUMMARY_REQUESTS.rows().iter().any(|marker| opens_with(last, marker))
}

/// Claude Code appends its request for a summary to the last user message. With the request split off, that
/// message matches its record again.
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
    let [opening, closing] = RUNTIME_CONTEXT;
    let is_context = |text: &str| text.starts_with(opening) && text.ends_with(closing);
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

/// Whether a user message in a harness's log is one that the harness wrote itself.
pub(super) fn is_logged_notice(message: &Message<'_>, harness: Harness) -> bool {
    let Some(text) = message.texts().next().map(Text::decode) else { return false };
    LOGGED_NOTICES.rows_of(harness).any(|opening| text.trim_start().starts_with(opening))
}

/// Whether a user message is the summary that a compaction left.
pub(super) fn is_summary(message: &Message<'_>) -> bool {
    message.texts().next().is_some_and(|text| text.decode().trim_start().starts_with(SUMMARY_OPENING))
}
