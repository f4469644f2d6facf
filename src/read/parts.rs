//! Content that is a string or a list of typed parts, as in every format but Gemini's.

use crate::base::Digest;
use crate::base::time::{self, Milliseconds};
use crate::conversation::{Block, Builder, Envelope, Message, Removal, Role, Signature, Thinking, Wrapper};
use crate::json::{Json, Text};

/// A format's names for the parts that rules can edit.
pub(super) struct Vocabulary {
    /// Beside `text`, which every format knows.
    pub other_texts: &'static [&'static str],
    pub image: &'static str,
    pub new_text: Wrapper,
}

impl Vocabulary {
    /// Adds the text and images of `content` to a message, and hands other parts to `other` with
    /// their type.
    #[inline]
    pub fn read<'n, 'a>(
        &self,
        content: Json<'n, 'a>,
        message: &mut Message<'a>,
        builder: &mut Builder<'a>,
        mut other: impl FnMut(&str, Json<'n, 'a>, &mut Message<'a>, &mut Builder<'a>),
    ) {
        Block::string(content).into_iter().for_each(|block| message.add(block));
        if message.is_item() && content.is_array() && content.elements().next().is_none() {
            message.add(Block::vacant(content, self.new_text));
        }
        // Mastra's, in a list whose first message does not show it.
        content.get("parts").elements().for_each(|part| builder.pass_over_block(part));
        for part in content.elements() {
            let [kind, text, anthropic_marker, openai_marker] =
                part.fields(["type", "text", "cache_control", "prompt_cache_breakpoint"]);
            let stated =
                || openai_marker.is_object().then(|| time::parse_duration(&openai_marker.get("ttl").word()))?;
            builder.envelope.cache_lifetime =
                builder.envelope.cache_lifetime.max(marker_lifetime(anthropic_marker).or_else(stated));
            let (kind, marker) = (kind.word(), anthropic_marker.or(openai_marker));
            builder.envelope.has_marker |= marker.is_set();
            if kind == "text" || self.other_texts.contains(&&*kind) {
                match Block::text(part, text, marker) {
                    Some(block) => message.add(block),
                    // OpenClaw counts a malformed text block as its JSON.
                    None if message.is_item() => message.extra_size += json_weight(part),
                    None => {}
                }
            } else if kind == self.image && message.role != Role::Assistant {
                message.add(Block::image(part, self.new_text, marker));
            } else {
                other(&kind, part, message, builder);
            }
        }
    }

    /// [`Self::read`], where no other part matters.
    pub fn read_plain<'a>(&self, content: Json<'_, 'a>, message: &mut Message<'a>, builder: &mut Builder<'a>) {
        self.read(content, message, builder, |_, part, _, builder| builder.pass_over_block(part));
    }
}

/// How long an Anthropic-style `cache_control` marker asks the cache to live.
#[inline]
pub(super) fn marker_lifetime(marker: Json<'_, '_>) -> Option<Milliseconds> {
    marker.is_object().then(|| time::parse_duration(&marker.get("ttl").word()).unwrap_or(5 * time::MINUTE))
}

/// Takes in a marker among the messages, if the value is one.
pub(super) fn add_marker(marker: Json<'_, '_>, envelope: &mut Envelope<'_>) {
    envelope.cache_lifetime = envelope.cache_lifetime.max(marker_lifetime(marker));
    envelope.has_marker |= marker.is_set();
}

/// Whether the `caller` of a call or a result is a program in the provider's sandbox, not the model.
pub(super) fn is_program(caller: Json<'_, '_>) -> bool {
    caller.is_object() && caller.get("type").word() != "direct"
}

fn add_to_sender(value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
    envelope.sender = Digest::quick([envelope.sender.0, Digest::quick(value.source().as_bytes()).0].as_flattened());
}

/// Takes in a member of a request, if it holds the id of the user.
pub(super) fn add_user(key: &str, value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
    let id = match key {
        "user" | "safety_identifier" => value,
        "metadata" => value.get("user_id"),
        _ => return,
    };
    if id.is_set() {
        add_to_sender(id, envelope);
        envelope.names_user = true;
    }
}

/// Counts a system prompt, a system message or the tool definitions.
pub(super) fn add_preamble(value: Json<'_, '_>, envelope: &mut Envelope<'_>) {
    envelope.preamble += value.canonical_length();
    add_to_sender(value, envelope);
    let lifetimes =
        value.elements().flat_map(|block| block.fields(["cache_control", "cachePoint"])).map(marker_lifetime);
    envelope.preamble_lifetime = envelope.preamble_lifetime.max(lifetimes.max().flatten());
    let is_marked = |block: Json<'_, '_>| {
        block.fields(["cache_control", "prompt_cache_breakpoint", "cachePoint"]).iter().any(|marker| marker.is_set())
    };
    envelope.has_marker |= value.elements().any(is_marked);
}

pub(super) fn weight(value: Json<'_, '_>) -> usize {
    value.measure().weight as usize
}

fn json_weight(value: Json<'_, '_>) -> usize {
    Text::new(&value.canonical_rounded()).measure.weight as usize
}

/// A thinking block that can be deleted from its list.
pub(super) fn thinking<'a>(block: Json<'_, 'a>, text: Json<'_, 'a>, signature: Json<'_, 'a>) -> Thinking<'a> {
    // Gateways that carry several vendors' thinking in one shape say whose it is.
    let vendor = block.get("format").word();
    let is_claudes = !["openai", "azure", "google", "xai"].iter().any(|other| vendor.starts_with(other));
    Thinking {
        span: block.span(),
        size: weight(text) + weight(signature),
        signature: Signature::of(signature, is_claudes),
        removal: Removal::Element(block.span()),
    }
}

/// How the thinking comes out of a reply that holds nothing else. Providers refuse an empty message,
/// so the message goes too, unless it follows a system message: that must be followed by a reply.
pub(super) fn removal_of_whole(message: Json<'_, '_>, builder: &Builder<'_>) -> Removal {
    if builder.follows_system_message { Removal::Impossible } else { Removal::Element(message.span()) }
}

/// Counts a system message that stands among the others.
pub(super) fn system_message(content: Json<'_, '_>, builder: &mut Builder<'_>) {
    add_preamble(content, &mut builder.envelope);
    // One without content only changes a setting, and may stand anywhere.
    builder.follows_system_message |= weight(content) > 0 || content.elements().next().is_some();
}

/// A moment, written as RFC 3339 or as a number since the epoch. One without a zone is taken for
/// UTC, which keeps the pauses between them right.
pub(super) fn moment(value: Json<'_, '_>) -> Option<Milliseconds> {
    /// Each unit, with its length in milliseconds and the least number that it gives a moment after 2001.
    const UNITS: [(f64, f64); 4] = [(1e-6, 1e18), (1e-3, 1e15), (1.0, 1e10), (1e3, 1e9)];
    let from_number = |number: f64| {
        let unit = UNITS.iter().find(|(_, least)| number >= *least).map_or(1.0, |(unit, _)| *unit);
        Some((number * unit) as Milliseconds).filter(|moment| *moment > 0)
    };
    let Some(text) = value.string().map(|text| text.word()) else { return from_number(value.number()?) };
    time::parse_moment(&text)
        .or_else(|| time::parse_moment(&format!("{text}Z")))
        .or_else(|| from_number(text.parse().ok()?))
}

/// Whether one of the parts of a message's content passes the test, given its type.
pub(super) fn any_part<'n, 'a>(message: Json<'n, 'a>, test: impl Fn(&str, Json<'n, 'a>) -> bool) -> bool {
    message.get("content").elements().any(|part| test(&part.get("type").word(), part))
}
