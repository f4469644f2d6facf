//! Anthropic's Messages API.

use super::parts::{self, Vocabulary};
use super::request_format::{Evidence, RequestFormat};
use crate::conversation::{Builder, Caching, Envelope, Exchange, Format, Message, Role, Thinking, Usage, Wrapper};
use crate::json::Json;

const PARTS: Vocabulary =
    Vocabulary { other_texts: &[], image: "image", new_text: Wrapper(&r#"{"type":"text","text":"#) };

pub(super) struct Anthropic;

impl RequestFormat for Anthropic {
    fn format(&self) -> Format {
        Format::Anthropic
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn examine(&self, message: Json<'_, '_>) -> Evidence {
        let own_block = |kind: &str, part: Json<'_, '_>| {
            kind == "redacted_thinking" || part.fields(["source", "signature"]).iter().any(|field| field.is_set())
        };
        if parts::any_part(message, |kind, _| matches!(kind, "tool_use" | "tool_result")) {
            Evidence::Proof
        } else if parts::any_part(message, own_block) {
            Evidence::Hint
        } else {
            Evidence::None
        }
    }

    fn setting(&self, key: &str, value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
        match key {
            // Every format calls its tool definitions `tools`; they are counted here for all.
            "system" | "tools" => parts::add_preamble(value, envelope),
            "cache_control" => parts::add_marker(value, envelope),
            // Bedrock takes the betas in the body, and the SDKs as an argument beside its fields.
            "anthropic_beta" | "betas" => value.elements().for_each(|beta| betas(&beta.word(), envelope)),
            "context_management" => {
                let edits = value.get("edits").elements();
                for edit in edits.filter(|edit| edit.get("type").word().starts_with("clear_thinking")) {
                    let keep = edit.get("keep");
                    // A few turns are taken for all: the estimate then errs on the side of too much.
                    let keeps_one_turn = keep.get("value").count() == 1;
                    envelope.keeps_thinking = keep.is_set().then_some(!keeps_one_turn);
                }
            }
            "thread" => envelope.held_by_server |= value.get("previous_message_id").is_set(),
            _ => {}
        }
    }

    fn message<'a>(&self, message: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [role, content] = message.fields(["role", "content"]);
        match &*role.word() {
            "user" => {
                if let Some(said) = user_content(content, builder) {
                    builder.push(said);
                }
            }
            "assistant" => {
                let mut reply = reply_content(content, builder);
                if reply.thinking.len() == content.elements().count() {
                    let removal = parts::removal_of_whole(message, builder);
                    reply.thinking.iter_mut().for_each(|thinking| thinking.removal = removal.clone());
                }
                builder.push_reply(reply, Exchange::default());
            }
            "system" => parts::system_message(content, builder),
            _ => builder.pass_over_message(message),
        }
    }

    fn has_result(&self, role: &str, message: Json<'_, '_>) -> bool {
        role == "user" && self.examine(message) == Evidence::Proof
    }

    /// Only a whole body shows that it has no marker: a bare list may yet be given one.
    fn finish_body(&self, envelope: &mut Envelope<'_>) {
        if envelope.caching == Caching::Automatic {
            envelope.caching = Caching::AsTheModelNeeds;
        }
    }
}

/// Reads a list of betas, as the header `anthropic-beta` has it.
pub(super) fn betas(list: &str, envelope: &mut Envelope<'_>) {
    envelope.asks_for_long_window |= list.split(',').any(|beta| beta.trim().starts_with("context-1m"));
}

/// Appends the tool results in a user message, and returns what else it says. Beside results,
/// that is no prompt.
pub(super) fn user_content<'a>(content: Json<'_, 'a>, builder: &mut Builder<'a>) -> Option<Message<'a>> {
    let mut said = Message::new(Role::Prompt);
    PARTS.read(content, &mut said, builder, |kind, part, said, builder| {
        if kind == "tool_result" {
            let [id, content, error, status] = part.fields(["tool_use_id", "content", "is_error", "status"]);
            builder.unread.add_if_hidden(part, content.or(id));
            let mut result = builder.result(part, id, Json::default());
            result.error = error.is_true() || status.word() == "failed";
            PARTS.read_plain(content, &mut result, builder);
            builder.push(result);
            said.role = Role::Aside;
        } else {
            builder.pass_over_block(part);
        }
    });
    (said.role == Role::Prompt || !said.blocks.is_empty()).then_some(said)
}

pub(super) fn reply_content<'a>(content: Json<'_, 'a>, builder: &mut Builder<'a>) -> Message<'a> {
    let mut reply = Message::new(Role::Assistant);
    PARTS.read(content, &mut reply, builder, |kind, part, reply, builder| match kind {
        "tool_use" => {
            let [id, tool, arguments, caller] = part.fields(["id", "name", "input", "caller"]);
            builder.call(reply, id, tool, arguments).by_program = parts::is_program(caller);
        }
        // A compaction that failed has no content, and the API passes over it.
        "compaction" if part.get("content").is_set() => {
            reply.compacts = true;
            reply.extra_size += parts::weight(part.get("content"));
        }
        _ => match thinking(kind, part) {
            Some(thinking) => reply.think(thinking),
            None => builder.pass_over_block(part),
        },
    });
    reply
}

pub(super) fn thinking<'a>(kind: &str, block: Json<'_, 'a>) -> Option<Thinking<'a>> {
    matches!(kind, "thinking" | "redacted_thinking").then(|| {
        let [text, signature, data] = block.fields(["thinking", "signature", "data"]);
        parts::thinking(block, text, signature.or(data))
    })
}

pub(super) fn usage(usage: Json<'_, '_>) -> Option<Usage> {
    // With a server's tool the model reads the prompt again, and the figures on top are the sum.
    let passes = usage.get("iterations").elements().filter(|pass| pass.get("type").word() == "message");
    passes.last().and_then(input_tokens).or_else(|| input_tokens(usage))
}

/// The sum, if there were several.
pub(super) fn all_passes(usage: Json<'_, '_>) -> Option<Usage> {
    usage.get("iterations").elements().nth(1).and_then(|_| input_tokens(usage))
}

fn input_tokens(usage: Json<'_, '_>) -> Option<Usage> {
    let [uncached, read, written, split] =
        usage.fields(["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation"]);
    let written_for_long = split.get("ephemeral_1h_input_tokens").count();
    Usage { uncached: uncached.count(), read: read.count(), written: written.count(), written_for_long }.if_any()
}
