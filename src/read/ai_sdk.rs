//! The AI SDK's model messages, as an application holds them and as a middleware is given them.

use super::request_format::{Evidence, RequestFormat};
use super::{parts, responses};
use crate::conversation::{
    Block, Builder, Envelope, Exchange, Format, Layout, Message, Removal, Role, Signature, Thinking, Wrapper,
};
use crate::json::Json;

const NEW_PART: Wrapper = Wrapper(&r#"{"type":"text","text":"#);
const NEW_OUTPUT: Wrapper = Wrapper(&r#"{"type":"text","value":"#);
const NEW_ERROR: Wrapper = Wrapper(&r#"{"type":"error-text","value":"#);

/// The keys of `providerOptions` under which Claude's signed thinking comes.
const CLAUDES_PROVIDERS: [&str; 3] = ["anthropic", "bedrock", "amazonBedrock"];

/// What OpenAI's tools that the client runs are called, unless the application names them otherwise.
const OPENAIS_TOOLS: [&str; 5] = ["shell", "local_shell", "apply_patch", "computer", "tool_search"];

pub(super) struct AiSdk;

impl RequestFormat for AiSdk {
    fn format(&self) -> Format {
        Format::AiSdk
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn examine(&self, message: Json<'_, '_>) -> Evidence {
        let own_part = |kind: &str, part: Json<'_, '_>| {
            let is_set = |field: &Json<'_, '_>| field.is_set();
            !kind.is_empty()
                && (kind == "reasoning" || part.fields(["providerOptions", "mediaType", "image"]).iter().any(is_set))
        };
        if parts::any_part(message, |kind, _| matches!(kind, "tool-call" | "tool-result" | "tool-approval-response")) {
            Evidence::Proof
        } else if message.get("providerOptions").or(message.get("toolInvocations")).is_set()
            || parts::any_part(message, own_part)
        {
            Evidence::Hint
        } else {
            Evidence::None
        }
    }

    fn has_result(&self, role: &str, message: Json<'_, '_>) -> bool {
        role == "tool" && self.examine(message) == Evidence::Proof
    }

    fn setting(&self, key: &str, value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
        if key == "providerOptions" {
            marker(value, envelope);
        } else if key == "tools" && value.is_array() {
            let is_openais = |tool: &Json<'_, '_>| tool.get("id").word().starts_with("openai.");
            let names = value.elements().filter(is_openais).map(|tool| tool.get("name").word().into_owned());
            envelope.built_in_tools = Some(names.collect());
        }
    }

    fn message<'a>(&self, message: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [role, content, options] = message.fields(["role", "content", "providerOptions"]);
        let role = role.word();
        if role == "system" {
            let lifetime = parts::marker_lifetime(cache_request(options));
            builder.envelope.preamble_lifetime = builder.envelope.preamble_lifetime.max(lifetime);
            return parts::system_message(content, builder);
        }
        marker(options, &mut builder.envelope);
        match &*role {
            "user" => {
                let mut prompt = Message::new(Role::Prompt);
                add_content(content, &mut prompt, builder);
                builder.push(prompt);
            }
            "assistant" => reply(message, content, builder),
            "tool" => content.elements().for_each(|part| result(part, builder)),
            _ => builder.pass_over_message(message),
        }
    }
}

/// The SDK sends such a tool's result as an item of OpenAI's own only while it is JSON of the right shape.
fn is_built_in(tool: Json<'_, '_>, envelope: &Envelope<'_>) -> bool {
    match &envelope.built_in_tools {
        Some(names) => names.iter().any(|name| *name == tool.word()),
        None => OPENAIS_TOOLS.contains(&&*tool.word()),
    }
}

/// What some provider's options ask of its cache.
fn cache_request<'n, 'a>(options: Json<'n, 'a>) -> Json<'n, 'a> {
    let requests = options.members().flat_map(|(_, own)| own.fields(["cacheControl", "cache_control", "cachePoint"]));
    requests.fold(Json::default(), Json::or)
}

/// The options, if they mark a place for the cache: then they must outlive an edit.
fn marker<'n, 'a>(options: Json<'n, 'a>, envelope: &mut Envelope<'_>) -> Json<'n, 'a> {
    let request = cache_request(options);
    parts::add_marker(request, envelope);
    if request.is_set() { options } else { Json::default() }
}

fn add_content<'a>(content: Json<'_, 'a>, item: &mut Message<'a>, builder: &mut Builder<'a>) {
    item.blocks.extend(Block::string(content));
    if content.is_array() && content.elements().next().is_none() {
        item.add(Block::vacant(content, NEW_PART));
    }
    for part in content.elements() {
        let [kind, text, media_type, options] = part.fields(["type", "text", "mediaType", "providerOptions"]);
        let (kind, marker) = (kind.word(), marker(options, &mut builder.envelope));
        if kind == "text" {
            item.blocks.extend(Block::text(part, text, marker));
        } else if kind.starts_with("image") || media_type.word().starts_with("image") {
            item.add(Block::image(part, NEW_PART, marker));
        } else {
            builder.pass_over_block(part);
        }
    }
}

fn result<'a>(part: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let [kind, id, tool, output, options] =
        part.fields(["type", "toolCallId", "toolName", "output", "providerOptions"]);
    match &*kind.word() {
        "tool-result" => {}
        "tool-approval-response" => return,
        _ => return builder.pass_over_block(part),
    }
    marker(options, &mut builder.envelope);
    let mut result = builder.result(part, id, tool);
    let [kind, value, reason, options] = output.fields(["type", "value", "reason", "providerOptions"]);
    marker(options, &mut builder.envelope);
    let as_text = |wrapper| Block { marker: options.member_span(), ..Block::json(value, output, Some(wrapper)) };
    result.error = kind.word().starts_with("error");
    match &*kind.word() {
        "text" | "error-text" => result.blocks.extend(Block::string(value)),
        "json" if value.get("output").elements().any(|chunk| chunk.get("outcome").is_object()) => {
            responses::shell_output(value.get("output"), &mut result);
        }
        "json" if is_built_in(tool, &builder.envelope) => {
            result.error = value.get("status").word() == "failed";
            let text = Block::string(value.get("output"));
            result.layout = if text.is_some() { result.layout } else { Layout::Fixed };
            result.blocks.extend(text);
        }
        "json" => result.add(as_text(NEW_OUTPUT)),
        "error-json" => result.add(as_text(NEW_ERROR)),
        "content" => add_content(value, &mut result, builder),
        // The reason is the user's own.
        "execution-denied" => {
            (result.error, result.layout) = (true, Layout::Fixed);
            result.blocks.extend(Block::string(reason));
        }
        // Version 4 of the SDK has any JSON under another name.
        _ if part.get("result").is_set() => {
            let [value, error] = part.fields(["result", "isError"]);
            result.error = error.is_true();
            result.add(Block::string(value).unwrap_or_else(|| Block::json(value, value, None)));
        }
        _ => builder.pass_over_block(part),
    }
    builder.push(result);
}

fn reply<'a>(message: Json<'_, 'a>, content: Json<'_, 'a>, builder: &mut Builder<'a>) {
    let mut reply = Message::new(Role::Assistant);
    reply.blocks.extend(Block::string(content));
    for part in content.elements() {
        let [kind, text, options, by_provider] = part.fields(["type", "text", "providerOptions", "providerExecuted"]);
        marker(options, &mut builder.envelope);
        match &*kind.word() {
            "text" => reply.blocks.extend(Block::string(text)),
            "reasoning" => reply.think(reasoning(part, text, options)),
            "tool-call" if !by_provider.is_true() => {
                let [id, tool, input, arguments] = part.fields(["toolCallId", "toolName", "input", "args"]);
                let caller = options.get("anthropic").get("caller");
                let is_fixed = is_built_in(tool, &builder.envelope);
                let call = builder.call(&mut reply, id, tool, input.or(arguments));
                (call.by_program, call.place) = (parts::is_program(caller), call.place.filter(|_| !is_fixed));
            }
            // A tool that the provider runs has its call and its result here, and wants both back as they are.
            "tool-call" | "tool-result" | "tool-approval-request" => {}
            _ => builder.pass_over_block(part),
        }
    }
    // Version 4's UI messages hold their results here.
    if message.get("toolInvocations").elements().next().is_some() {
        builder.unread.result_kind = Some("toolInvocations".to_owned());
    }
    if reply.thinking.len() == content.elements().count() {
        let removal = parts::removal_of_whole(message, builder);
        let all_can_go = reply.thinking.iter().all(|thinking| thinking.removal != Removal::Impossible);
        let removal = if all_can_go { removal } else { Removal::Impossible };
        reply.thinking.iter_mut().for_each(|thinking| thinking.removal = removal.clone());
    }
    builder.push_reply(reply, Exchange::default());
}

/// A part of reasoning, given what its provider has said of it. Only Claude's can be removed: the
/// other providers' code sends ids or signatures on the neighbouring parts that demand it.
pub(super) fn reasoning<'a>(part: Json<'_, 'a>, text: Json<'_, 'a>, options: Json<'_, 'a>) -> Thinking<'a> {
    const SIGNATURES: [&str; 5] =
        ["signature", "redactedData", "reasoningEncryptedContent", "thoughtSignature", "reasoningOpaque"];
    let signature = options.members().find_map(|(provider, own)| {
        let signed = own.fields(SIGNATURES).into_iter().fold(Json::default(), Json::or);
        Signature::of(signed, CLAUDES_PROVIDERS.contains(&&*provider.word()))
    });
    let is_claudes = signature.as_ref().is_some_and(|signature| signature.is_claudes);
    Thinking {
        span: part.span(),
        size: parts::weight(text) + signature.as_ref().map_or(0, |signature| signature.text.measure.weight as usize),
        signature,
        removal: if is_claudes { Removal::Element(part.span()) } else { Removal::Impossible },
    }
}
