//! OpenAI's Responses API: a flat list of items, of which several make one reply.

use super::parts::{self, Vocabulary};
use super::request_format::{Evidence, RequestFormat};
use crate::conversation::{
    Block, Builder, Envelope, Exchange, Format, Layout, Message, NodeId, Removal, Role, Signature, Thinking, Unread,
    Wrapper,
};
use crate::json::{Escaped, Json};

const PARTS: Vocabulary = Vocabulary {
    other_texts: &["input_text", "output_text"],
    image: "input_image",
    new_text: Wrapper(&r#"{"type":"input_text","text":"#),
};

/// The calls that the client runs. Each is answered by an item of the same type with `_output`.
const CALLS: [&str; 6] =
    ["function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call", "computer_call"];

fn is_output(kind: &str) -> bool {
    kind.strip_suffix("_output").is_some_and(|call| CALLS.contains(&call))
}

pub(super) struct Responses;

impl RequestFormat for Responses {
    fn format(&self) -> Format {
        Format::OpenAiResponses
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn examine(&self, item: Json<'_, '_>) -> Evidence {
        let kind = item.get("type").word();
        if CALLS.contains(&&*kind) || is_output(&kind) || kind == "reasoning" {
            Evidence::Proof
        } else if parts::any_part(item, |kind, _| {
            kind.starts_with("input_") && kind != "input_audio" || kind == "output_text"
        }) {
            Evidence::Hint
        } else {
            Evidence::None
        }
    }

    fn setting(&self, key: &str, value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
        match key {
            "instructions" => parts::add_preamble(value, envelope),
            "reasoning" => match &*value.get("context").word() {
                "all_turns" => envelope.keeps_thinking = Some(true),
                "current_turn" => envelope.keeps_thinking = Some(false),
                _ => {}
            },
            "previous_response_id" | "conversation" => envelope.held_by_server |= value.is_set(),
            _ => {}
        }
    }

    /// Several items make one reply.
    fn message<'a>(&self, item: Json<'_, 'a>, builder: &mut Builder<'a>) {
        let [kind, role, content, id] = item.fields(["type", "role", "content", "id"]);
        let mut part = Message::new(Role::Assistant);
        match (&*kind.word(), &*role.word()) {
            ("message" | "", "system" | "developer") => return parts::add_preamble(content, &mut builder.envelope),
            ("message" | "", "user") => {
                part.role = Role::Prompt;
                PARTS.read_plain(content, &mut part, builder);
            }
            ("message" | "", "assistant") => {
                // A reply says its text once, before its calls.
                if let Some(open) = builder.open_reply.map(|node| builder.message(node))
                    && !(open.blocks.is_empty() && open.calls.is_empty())
                {
                    builder.open_reply = None;
                }
                PARTS.read_plain(content, &mut part, builder);
                tie_to_reasoning(id, true, builder);
            }
            ("reasoning", _) => part.think(reasoning(item)),
            (kind, _) if CALLS.contains(&kind) => {
                call(kind, item, &mut part, builder);
                tie_to_reasoning(id, CALLS[..2].contains(&kind), builder);
            }
            (kind, _) if is_output(kind) => part = output(kind, item, builder),
            ("message" | "", _) if role.is_set() => return builder.pass_over_message(item),
            (kind, _) => {
                if Unread::is_result(kind) {
                    builder.pass_over_block(item);
                }
                return tie_to_reasoning(id, false, builder);
            }
        }
        builder.open_reply = match builder.open_reply {
            _ if part.role != Role::Assistant => {
                builder.push(part);
                None
            }
            Some(node) => {
                builder.message(node).absorb(part);
                Some(node)
            }
            None => Some(builder.push_reply(part, Exchange::default())),
        };
    }

    fn lone_prompt<'a>(&self, text: Json<'_, 'a>) -> Option<Message<'a>> {
        Some(Message { blocks: vec![Block::string(text)?], ..Message::new(Role::Prompt) })
    }
}

/// The API refuses an item that has an `id` but has lost the reasoning before it. So the reasoning
/// can only go together with that id, and not at all if the item must have one.
fn tie_to_reasoning(id: Json<'_, '_>, is_optional: bool, builder: &mut Builder<'_>) {
    /// More messages than one response has; keeps a long run of replies linear.
    const REACH: usize = 16;
    let Some(member) = id.member_span().filter(|_| id.is_set()) else { return };
    let message = |node: &NodeId| &builder.messages[builder.nodes[*node].message];
    let mut replies = builder.backwards().take(REACH).take_while(|node| message(node).role == Role::Assistant);
    let reasoned = replies.find(|node| !message(node).thinking.is_empty());
    drop(replies);
    if let Some(reasoning) = reasoned.and_then(|node| builder.message(node).thinking.last_mut()) {
        match &mut reasoning.removal {
            Removal::AfterItsTurn(ranges) if is_optional => ranges.push(member),
            removal => *removal = Removal::Impossible,
        }
    }
}

fn reasoning<'a>(item: Json<'_, 'a>) -> Thinking<'a> {
    let [summary, content, encrypted] = item.fields(["summary", "content", "encrypted_content"]);
    let text: usize = summary.elements().chain(content.elements()).map(|part| parts::weight(part.get("text"))).sum();
    let size = text + parts::weight(encrypted);
    Thinking {
        span: item.span(),
        size,
        signature: Signature::of(encrypted, false),
        removal: Removal::AfterItsTurn(vec![item.span()]),
    }
}

fn call<'a>(kind: &str, item: Json<'_, 'a>, reply: &mut Message<'a>, builder: &mut Builder<'a>) {
    let [id, tool, arguments, input, action, operation] =
        item.fields(["call_id", "name", "arguments", "input", "action", "operation"]);
    let call = builder.call(reply, id, tool, arguments.or(input).or(action).or(operation));
    call.by_program = parts::is_program(item.get("caller"));
    if !CALLS[..2].contains(&kind) {
        call.place = None;
    }
    if !tool.is_set() {
        // A built-in tool has no name but its type.
        let built_in = CALLS[2..].iter().find(|known| **known == kind).and_then(|kind| kind.strip_suffix("_call"));
        call.tool = Escaped::new(built_in.unwrap_or_default());
    }
}

/// The chunks of a shell call's output stay, and only their streams are text.
pub(super) fn shell_output<'a>(chunks: Json<'_, 'a>, result: &mut Message<'a>) {
    for outcome in chunks.elements().map(|chunk| chunk.get("outcome")) {
        let code = outcome.get("exit_code").or(outcome.get("exitCode")).number().map(|code| code as i32);
        result.error |= outcome.get("type").word() == "timeout";
        result.exit_code = result.exit_code.filter(|earlier| *earlier != 0).or(code);
    }
    let streams = chunks.elements().flat_map(|chunk| chunk.fields(["stdout", "stderr"]));
    result.blocks.extend(streams.filter(|stream| stream.source() != r#""""#).filter_map(Block::string));
}

fn output<'a>(kind: &str, item: Json<'_, 'a>, builder: &mut Builder<'a>) -> Message<'a> {
    let [call_id, id, tool, output, status] = item.fields(["call_id", "id", "name", "output", "status"]);
    let mut result =
        builder.result(item, if kind == "local_shell_call_output" { call_id.or(id) } else { call_id }, tool);
    result.error = status.word() == "failed";
    if output.is_object() || parts::is_program(item.get("caller")) {
        result.layout = Layout::Fixed;
    }
    if output.is_object() {
        if output.get("type").word() == "computer_screenshot" {
            result.blocks.push(Block::image(output, PARTS.new_text, Json::default()));
        }
    } else if kind == "shell_call_output" {
        shell_output(output, &mut result);
    } else {
        PARTS.read_plain(output, &mut result, builder);
    }
    result
}
