//! OpenAI's Chat Completions API, and the servers and gateways that copy it.

use super::ai_sdk::AiSdk;
use super::anthropic;
use super::parts::{self, Vocabulary};
use super::request_format::{Evidence, RequestFormat};
use super::usage::ReplyUsage;
use crate::base::time;
use crate::conversation::{Builder, Caching, Envelope, Exchange, Format, Message, Removal, Role, Thinking, Wrapper};
use crate::json::Json;

const PARTS: Vocabulary =
    Vocabulary { other_texts: &[], image: "image_url", new_text: Wrapper(&r#"{"type":"text","text":"#) };

pub(super) struct Chat;

impl RequestFormat for Chat {
    fn format(&self) -> Format {
        Format::OpenAiChat
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn examine(&self, message: Json<'_, '_>) -> Evidence {
        let [role, calls, call, blocks, details] =
            message.fields(["role", "tool_calls", "function_call", "thinking_blocks", "reasoning_details"]);
        if matches!(&*role.word(), "tool" | "function") || calls.elements().next().is_some() || call.is_object() {
            Evidence::Proof
        } else if blocks.or(details).is_set() || parts::any_part(message, |kind, _| kind == PARTS.image) {
            Evidence::Hint
        } else {
            Evidence::None
        }
    }

    fn setting(&self, key: &str, value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
        match key {
            "functions" => parts::add_preamble(value, envelope),
            // The Responses API has the same options.
            "prompt_cache_options" => {
                let [lifetime, mode] = value.fields(["ttl", "mode"]);
                envelope.cache_lifetime = envelope.cache_lifetime.max(time::parse_duration(&lifetime.word()));
                if mode.word() == "explicit" {
                    envelope.caching = Caching::OnlyWhereMarked;
                }
            }
            "prompt_cache_retention" => {
                // Both values are upper bounds. These are the lifetimes that OpenAI calls typical.
                let lifetime = match &*value.word() {
                    "in_memory" | "in-memory" => Some(5 * time::MINUTE),
                    "24h" => Some(30 * time::MINUTE),
                    _ => None,
                };
                envelope.cache_lifetime = envelope.cache_lifetime.max(lifetime);
            }
            _ => {}
        }
    }

    fn message<'a>(&self, message: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [role, content, id, name] = message.fields(["role", "content", "tool_call_id", "name"]);
        let mut item = match &*role.word() {
            "user" => Message::new(Role::Prompt),
            "tool" | "function" => {
                builder.unread.add_if_hidden(message, content);
                builder.result(message, id, name)
            }
            "assistant" => return reply(message, content, builder),
            "system" | "developer" => return parts::system_message(content, builder),
            _ => return builder.pass_over_message(message),
        };
        PARTS.read_plain(content, &mut item, builder);
        builder.push(item);
    }

    fn has_result(&self, role: &str, message: Json<'_, '_>) -> bool {
        role == "tool" && !AiSdk.has_result(role, message)
    }
}

fn reply<'a>(message: Json<'_, 'a>, content: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let [calls, lone_call, reasoning, blocks, details] =
        message.fields(["tool_calls", "function_call", "reasoning_content", "thinking_blocks", "reasoning_details"]);
    let mut reply = Message::new(Role::Assistant);
    // Gateways carry Claude's signed thinking in the content or in a list beside it.
    PARTS.read(content, &mut reply, builder, |kind, part, reply, builder| match anthropic::thinking(kind, part) {
        Some(thinking) => reply.think(thinking),
        None => builder.pass_over_block(part),
    });
    for block in blocks.elements().chain(details.elements()) {
        let [thinking, text, signature, data] = block.fields(["thinking", "text", "signature", "data"]);
        reply.think(parts::thinking(block, thinking.or(text), signature.or(data)));
    }
    if reply.thinking.is_empty() && reasoning.is_set() {
        reply.think(Thinking {
            span: reasoning.span(),
            size: parts::weight(reasoning),
            signature: None,
            removal: Removal::Impossible,
        });
    }
    for call in calls.elements().chain(lone_call.is_object().then_some(lone_call)) {
        let [id, function, custom] = call.fields(["id", "function", "custom"]);
        let [tool, arguments, input] = function.or(custom).or(call).fields(["name", "arguments", "input"]);
        builder.call(&mut reply, id, tool, arguments.or(input));
    }
    if reply.calls.is_empty() && reply.texts().all(|text| text.measure.length == 0) {
        let removal = parts::removal_of_whole(message, builder);
        let signed = reply.thinking.iter_mut().filter(|thinking| thinking.signature.is_some());
        signed.for_each(|thinking| thinking.removal = removal.clone());
    }
    builder.push_reply(reply, saved_exchange(message));
}

/// What a harness that saves its messages keeps with a reply, as mini-swe-agent and tau2-bench do.
fn saved_exchange<'a>(message: Json<'_, 'a>) -> Exchange<'a> {
    let [extra, usage, timestamp] = message.fields(["extra", "usage", "timestamp"]);
    let [usage, model] = [usage.or(extra.get("response").get("usage")), extra.get("response").get("model")];
    if !usage.is_object() {
        return Exchange::default();
    }
    let ReplyUsage { usage, output, .. } = ReplyUsage::of(usage);
    let (time, model) = (parts::moment(timestamp.or(extra.get("timestamp"))), model.string().map(|model| model.word()));
    Exchange { time, model, usage, output, ..Exchange::default() }
}
