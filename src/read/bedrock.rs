//! Amazon Bedrock's Converse API. A block has no `type`: its one key says what it is.

use super::anthropic::Anthropic;
use super::parts;
use super::request_format::{Evidence, RequestFormat};
use crate::conversation::{Block, Builder, Envelope, Exchange, Format, Message, Removal, Role, Wrapper};
use crate::json::Json;

const NEW_TEXT: Wrapper = Wrapper(&r#"{"text":"#);

pub(super) struct Bedrock;

impl RequestFormat for Bedrock {
    fn format(&self) -> Format {
        Format::Bedrock
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn examine(&self, message: Json<'_, '_>) -> Evidence {
        let has_any = |keys: &[&str]| {
            parts::any_part(message, |kind, block| kind.is_empty() && keys.iter().any(|key| block.get(key).is_set()))
        };
        if has_any(&["toolUse", "toolResult"]) {
            Evidence::Proof
        } else if has_any(&["text", "image", "document", "reasoningContent", "cachePoint", "guardContent"]) {
            Evidence::Hint
        } else {
            Evidence::None
        }
    }

    fn has_result(&self, role: &str, message: Json<'_, '_>) -> bool {
        role == "user" && message.get("content").elements().any(|block| block.get("toolResult").is_object())
    }

    fn setting(&self, key: &str, value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
        match key {
            "toolConfig" if value.get("tools").is_set() => parts::add_preamble(value.get("tools"), envelope),
            // What Converse has no name for goes to Claude under Anthropic's.
            "additionalModelRequestFields" => {
                value.members().for_each(|(key, value)| Anthropic.setting(&key.word(), value, envelope));
            }
            _ => {}
        }
    }

    fn message<'a>(&self, message: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [role, content] = message.fields(["role", "content"]);
        for cache_point in content.elements().map(|block| block.get("cachePoint")) {
            parts::add_marker(cache_point, &mut builder.envelope);
        }
        match &*role.word() {
            "user" => user(content, builder),
            "assistant" => reply(content, builder),
            "system" => parts::system_message(content, builder),
            _ => builder.pass_over_message(message),
        }
    }

    fn finish_body(&self, envelope: &mut Envelope<'_>) {
        Anthropic.finish_body(envelope);
    }
}

fn user<'a>(content: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let mut said = Message::new(Role::Prompt);
    said.blocks.extend(Block::string(content));
    for block in content.elements() {
        let source = block.get("toolResult");
        if !source.is_object() {
            add_block(block, &mut said, builder);
            continue;
        }
        let [id, content, status] = source.fields(["toolUseId", "content", "status"]);
        let mut result = builder.result(source, id, Json::default());
        result.error = status.word() == "error";
        content.elements().for_each(|block| add_block(block, &mut result, builder));
        if content.is_array() && content.elements().next().is_none() {
            result.add(Block::vacant(content, NEW_TEXT));
        }
        builder.push(result);
        said.role = Role::Aside;
    }
    if said.role == Role::Prompt || !said.blocks.is_empty() {
        builder.push(said);
    }
}

fn add_block<'a>(block: Json<'_, 'a>, item: &mut Message<'a>, builder: &mut Builder<'a>) {
    let [text, image, json, cache_point] = block.fields(["text", "image", "json", "cachePoint"]);
    if let Some(text) = Block::text(block, text, Json::default()) {
        item.add(text);
    } else if image.is_object() {
        item.add(Block::image(block, NEW_TEXT, Json::default()));
    } else if json.is_set() && item.role == Role::Result {
        item.add(Block { element: Some(block.span()), ..Block::json(json, block, Some(NEW_TEXT)) });
    } else if !cache_point.is_set() {
        builder.pass_over_block(block);
    }
}

fn reply<'a>(content: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let mut reply = Message::new(Role::Assistant);
    reply.blocks.extend(Block::string(content));
    for block in content.elements() {
        let [text, call, reasoning, cache_point] = block.fields(["text", "toolUse", "reasoningContent", "cachePoint"]);
        if let Some(text) = Block::text(block, text, Json::default()) {
            reply.add(text);
        } else if call.is_object() {
            let [id, tool, arguments, kind] = call.fields(["toolUseId", "name", "input", "type"]);
            if kind.word() != "server_tool_use" {
                builder.call(&mut reply, id, tool, arguments);
            }
        } else if reasoning.is_object() {
            let [shown, redacted] = reasoning.fields(["reasoningText", "redactedContent"]);
            reply.think(parts::thinking(block, shown.get("text"), shown.get("signature").or(redacted)));
        } else if !cache_point.is_set() && !block.get("toolResult").is_set() {
            builder.pass_over_block(block);
        }
    }
    // Converse refuses an empty message, and two of the user's in a row.
    if reply.blocks.is_empty() && reply.calls.is_empty() {
        reply.thinking.iter_mut().for_each(|thinking| thinking.removal = Removal::Impossible);
    }
    builder.push_reply(reply, Exchange::default());
}
