//! Gemini's `generateContent`. The API takes its keys in camel case and in snake case.

use super::parts;
use super::request_format::{Evidence, RequestFormat};
use crate::conversation::{
    Block, Builder, Envelope, Exchange, Format, Layout, Message, Removal, Role, Signature, Thinking, Wrapper,
};
use crate::json::Json;

const NEW_PART: Wrapper = Wrapper(&r#"{"text":"#);
const NEW_OUTPUT: Wrapper = Wrapper(&r#"{"output":"#);
const NEW_ERROR: Wrapper = Wrapper(&r#"{"error":"#);

/// What clients put on a call that no Gemini model signed, plain and in Base64. They add and remove it freely.
const STAND_IN_SIGNATURES: [&str; 4] = [
    "skip_thought_signature_validator",
    "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=",
    "context_engineering_is_the_way_to_go",
    "Y29udGV4dF9lbmdpbmVlcmluZ19pc190aGVfd2F5X3RvX2dv",
];

pub(super) struct Gemini;

impl RequestFormat for Gemini {
    fn format(&self) -> Format {
        Format::Gemini
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn examine(&self, content: Json<'_, '_>) -> Evidence {
        let [parts, other] = content.fields(["parts", "content"]);
        // Other formats have `parts` too, but give each a type.
        let is_untyped = || parts.elements().all(|part| !part.get("type").is_set());
        if parts.is_array() && !other.is_set() && is_untyped() { Evidence::Proof } else { Evidence::None }
    }

    fn setting(&self, key: &str, value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
        if matches!(key, "systemInstruction" | "system_instruction") {
            parts::add_preamble(value, envelope);
        }
    }

    fn message<'a>(&self, content: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [role, parts] = content.fields(["role", "parts"]);
        // Vertex AI's examples write roles in capitals.
        match &*role.word().to_ascii_lowercase() {
            "model" | "assistant" => reply(content, parts, builder),
            "system" => parts::add_preamble(parts, &mut builder.envelope),
            "user" | "function" | "tool" | "" if parts.is_array() => user(parts, builder),
            _ => builder.pass_over_message(content),
        }
    }
}

pub(super) fn either<'n, 'a>(object: Json<'n, 'a>, camel: &str, snake: &str) -> Json<'n, 'a> {
    let [camel, snake] = object.fields([camel, snake]);
    camel.or(snake)
}

fn reply<'a>(content: Json<'_, 'a>, parts: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let (mut reply, mut thought_parts) = (Message::new(Role::Assistant), 0);
    for part in parts.elements() {
        let [text, thought] = part.fields(["text", "thought"]);
        let signature = either(part, "thoughtSignature", "thought_signature");
        if thought.is_true() || parts::weight(signature) > 0 {
            let size = parts::weight(signature) + if thought.is_true() { parts::weight(text) } else { 0 };
            let is_real = !STAND_IN_SIGNATURES.contains(&signature.source().trim_matches('"'));
            // A signature also rides on a call or a text, which stays.
            let carries_nothing = part.members().count() == 1 + usize::from(text.source() == r#""""#);
            let is_all_thought = thought.is_true() || carries_nothing;
            thought_parts += usize::from(is_all_thought);
            let removal = Removal::AfterItsTurn(Vec::from_iter(if is_all_thought {
                Some(part.span())
            } else {
                signature.member_span()
            }));
            reply.think(Thinking {
                span: part.span(),
                size,
                signature: Signature::of(signature, false).filter(|_| is_real),
                removal,
            });
        }
        reply.blocks.extend(Block::string(text).filter(|_| !thought.is_true()));
        let call = either(part, "functionCall", "function_call");
        if call.is_object() {
            let [id, tool, arguments] = call.fields(["id", "name", "args"]);
            builder.call(&mut reply, id, tool, arguments);
        }
    }
    if thought_parts > 0 && thought_parts == parts.elements().count() {
        reply.thinking.iter_mut().for_each(|thinking| thinking.removal = Removal::AfterItsTurn(vec![content.span()]));
    }
    builder.push_reply(reply, Exchange::default());
}

fn user<'a>(parts: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let mut said = Message::new(Role::Prompt);
    for part in parts.elements() {
        let response = either(part, "functionResponse", "function_response");
        if response.is_object() {
            let [id, tool] = response.fields(["id", "name"]);
            let paired = builder.result(response, id, tool);
            builder.push(result(paired, response));
            said.role = Role::Aside;
        } else if !either(part, "thoughtSignature", "thought_signature").is_set() {
            match block(part) {
                Some(block) => said.add(block),
                None => builder.pass_over_block(part),
            }
        }
    }
    if said.role == Role::Prompt || !said.blocks.is_empty() {
        builder.push(said);
    }
}

pub(super) fn block<'a>(part: Json<'_, 'a>) -> Option<Block<'a>> {
    Block::text(part, part.get("text"), Json::default()).or_else(|| image(part))
}

fn image<'a>(part: Json<'_, 'a>) -> Option<Block<'a>> {
    let media = either(part, "inlineData", "inline_data").or(either(part, "fileData", "file_data"));
    let is_image = either(media, "mimeType", "mime_type").word().starts_with("image/");
    is_image.then(|| Block::image(part, NEW_PART, Json::default()))
}

/// `response` must stay an object. One with a single string reads as that string, and any other
/// as its JSON.
pub(super) fn result<'a>(mut result: Message<'a>, source: Json<'_, 'a>) -> Message<'a> {
    let [response, media] = source.fields(["response", "parts"]);
    result.error = response.get("error").is_set();
    result.layout = if response.is_object() { Layout::FirstBlock } else { Layout::Fixed };
    let mut members = response.members();
    let only_string = match (members.next(), members.next()) {
        // A `$ref` must name one of the media parts, so no other text can take its place.
        (Some((key, value)), None) if key.word() != "$ref" => Block::string(value),
        _ => None,
    };
    if let Some(block) = only_string {
        result.blocks.push(block);
    } else if response.is_object() {
        result.blocks.push(Block::json(response, response, Some(if result.error { NEW_ERROR } else { NEW_OUTPUT })));
    }
    result.blocks.extend(media.elements().filter_map(image));
    result
}
