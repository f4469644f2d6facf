//! The messages of pi and OpenClaw.

use super::parts::{self, Vocabulary};
use super::request_format::{Evidence, RequestFormat};
use crate::base::time::{HOUR, MINUTE};
use crate::conversation::{Block, Builder, Exchange, Format, Message, Output, Role, Signature, Unread, Usage, Wrapper};
use crate::json::Json;

pub(super) const PARTS: Vocabulary =
    Vocabulary { other_texts: &[], image: "image", new_text: Wrapper(&r#"{"type":"text","text":"#) };

/// What OpenClaw's estimate gives a message of a role that it does not read.
const OTHER_ROLE_SIZE: usize = 256;
const OTHER_ROLES: [&str; 5] = ["compactionSummary", "branchSummary", "custom", "hookMessage", "bashExecution"];

const CLAUDES_APIS: [&str; 2] = ["anthropic-messages", "bedrock-converse-stream"];

pub(super) struct Pi;

impl RequestFormat for Pi {
    fn format(&self) -> Format {
        Format::Pi
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn examine(&self, message: Json<'_, '_>) -> Evidence {
        let [role, stop_reason] = message.fields(["role", "stopReason"]);
        let own_block = |_: &str, part: Json<'_, '_>| {
            part.fields(["mimeType", "thinkingSignature"]).iter().any(|field| field.is_set())
        };
        if role.word() == "toolResult" || parts::any_part(message, |kind, _| kind == "toolCall") {
            Evidence::Proof
        } else if stop_reason.is_set() || OTHER_ROLES.contains(&&*role.word()) || parts::any_part(message, own_block) {
            Evidence::Hint
        } else {
            Evidence::None
        }
    }

    fn message<'a>(&self, message: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [role, content] = message.fields(["role", "content"]);
        match &*role.word() {
            "user" => {
                let mut prompt = Message::new(Role::Prompt);
                PARTS.read_plain(content, &mut prompt, builder);
                builder.push(prompt);
            }
            "toolResult" => {
                let [id, tool, error] = message.fields(["toolCallId", "toolName", "isError"]);
                let mut result = builder.result(message, id, tool);
                result.error = error.is_true();
                PARTS.read_plain(content, &mut result, builder);
                builder.push(result);
            }
            "assistant" => reply(message, content, builder),
            "system" | "developer" => parts::add_preamble(content, &mut builder.envelope),
            role if Unread::is_result(role) => builder.pass_over_message(message),
            _ => {
                let aside = aside(message, builder);
                builder.push(aside);
            }
        }
    }

    fn has_result(&self, role: &str, _: Json<'_, '_>) -> bool {
        role == "toolResult"
    }
}

fn reply<'a>(message: Json<'_, 'a>, content: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let mut reply = Message::new(Role::Assistant);
    reply_content(content, &mut reply, builder);
    let [model, usage, timestamp, api] = message.fields(["model", "usage", "timestamp", "api"]);
    // pi gives every vendor's thinking the same shape.
    if api.is_set() && !CLAUDES_APIS.contains(&&*api.word()) {
        let signatures = reply.thinking.iter_mut().filter_map(|thinking| thinking.signature.as_mut());
        signatures.for_each(|signature| signature.is_claudes = false);
    }
    let [uncached, read, written, written_for_long] =
        usage.fields(["input", "cacheRead", "cacheWrite", "cacheWrite1h"]).map(Json::count);
    if written_for_long > 0 || (written > 0 && builder.envelope.cache_lifetime.is_some()) {
        builder.envelope.cache_lifetime = Some(if written_for_long > 0 { HOUR } else { 5 * MINUTE });
    }
    let model = model.string().map(|model| model.word());
    builder.envelope.model = model.clone().or(builder.envelope.model.take());
    let exchange = Exchange {
        // The message's own clock is the start of the request; the log entry's is its end.
        time: parts::moment(timestamp),
        usage: Usage { uncached, read, written, written_for_long }.if_any(),
        output: Output { tokens: usage.get("output").count(), thinking: None },
        cache_lifetime: builder.envelope.cache_lifetime,
        model,
        ..Exchange::default()
    };
    builder.push_reply(reply, exchange);
}

pub(super) fn reply_content<'a>(content: Json<'_, 'a>, reply: &mut Message<'a>, builder: &mut Builder<'a>) {
    PARTS.read(content, reply, builder, |kind, part, reply, builder| match kind {
        "toolCall" => {
            let [id, tool, arguments] = part.fields(["id", "name", "arguments"]);
            builder.call(reply, id, tool, arguments);
        }
        "thinking" | "redacted_thinking" => {
            let [text, signature, data] = part.fields(["thinking", "thinkingSignature", "data"]);
            let mut thinking = parts::thinking(part, text, signature);
            if kind == "redacted_thinking" {
                thinking.size += parts::weight(data);
                thinking.signature = thinking.signature.or_else(|| Signature::of(data, true));
            }
            reply.think(thinking);
        }
        _ => builder.pass_over_block(part),
    });
}

/// A summary, a shell command that the user ran, or an extension's message.
pub(super) fn aside<'a>(source: Json<'_, 'a>, builder: &mut Builder<'a>) -> Message<'a> {
    let mut aside = Message { extra_size: OTHER_ROLE_SIZE, flat_size: true, ..Message::new(Role::Aside) };
    let [content, summary, command, output, excluded] =
        source.fields(["content", "summary", "command", "output", "excludeFromContext"]);
    if !excluded.is_true() {
        PARTS.read_plain(content, &mut aside, builder);
        aside.blocks.extend([summary, command, output].into_iter().filter_map(Block::string));
    }
    aside
}
