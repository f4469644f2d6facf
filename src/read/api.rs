//! The providers' HTTP APIs: which paths carry a conversation, and where in the body it stands.

use std::ops::Range;

use super::{anthropic, gemini};
use crate::conversation::{Envelope, Format};
use crate::json::{self, Json};

/// A path whose body is a conversation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub format: Format,
    pub purpose: Purpose,
    /// Gemini, Bedrock and Vertex AI name the model in the path.
    pub model: Option<String>,
    may_be_wrapped: bool,
}

/// What a request asks the provider to do with the conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Reply,
    TokenCount,
    Compaction,
}

/// The part of a body that is the request.
pub(crate) struct Contained {
    pub range: Range<usize>,
    pub format: Format,
    pub is_base64: bool,
    /// As the body around it names it.
    pub model: Option<String>,
}

/// Gateways put what they like in front, so a path is known by its end.
const ENDINGS: [(&str, Format, Purpose); 16] = [
    ("/v1/messages", Format::Anthropic, Purpose::Reply),
    ("/v1/messages/count_tokens", Format::Anthropic, Purpose::TokenCount),
    ("/chat/completions", Format::OpenAiChat, Purpose::Reply),
    ("/responses", Format::OpenAiResponses, Purpose::Reply),
    ("/responses/input_tokens", Format::OpenAiResponses, Purpose::TokenCount),
    ("/responses/compact", Format::OpenAiResponses, Purpose::Compaction),
    (":generateContent", Format::Gemini, Purpose::Reply),
    (":streamGenerateContent", Format::Gemini, Purpose::Reply),
    (":countTokens", Format::Gemini, Purpose::TokenCount),
    (":rawPredict", Format::Anthropic, Purpose::Reply),
    (":streamRawPredict", Format::Anthropic, Purpose::Reply),
    ("/invoke", Format::Anthropic, Purpose::Reply),
    ("/invoke-with-response-stream", Format::Anthropic, Purpose::Reply),
    ("/converse", Format::Bedrock, Purpose::Reply),
    ("/converse-stream", Format::Bedrock, Purpose::Reply),
    ("/count-tokens", Format::Bedrock, Purpose::TokenCount),
];

/// The header whose values [`read_header`] takes.
pub(crate) const BETA_HEADER: &str = "anthropic-beta";

/// Adds what a request's header says to what its body does.
pub(crate) fn read_header(value: &str, envelope: &mut Envelope<'_>) {
    anthropic::betas(value, envelope);
}

/// Whether Claude Code or Codex says in a header that it wants the history summed up.
pub(crate) fn asks_for_summary<'h>(header: impl Fn(&str) -> Option<&'h str>) -> bool {
    let kind_in = |metadata| json::inspect(metadata, |metadata| metadata.get("request_kind").word());
    let kind =
        header("x-claude-code-request-class").map(Into::into).or_else(|| kind_in(header("x-codex-turn-metadata")?));
    kind.is_some_and(|kind| kind == "compaction")
}

impl Endpoint {
    /// A gateway's base URL need not end in `/v1`, and then only a header tells Anthropic's path from another API's.
    pub fn of_request(path: &str, has_header: impl Fn(&str) -> bool) -> Option<Self> {
        Self::of(if path.ends_with("/messages") && has_header("anthropic-version") { "/v1/messages" } else { path })
    }

    pub fn of(path: &str) -> Option<Self> {
        let path = percent_encoding::percent_decode_str(path.trim_end_matches('/')).decode_utf8_lossy();
        let (start, (ending, format, mut purpose)) =
            ENDINGS.into_iter().find_map(|known| Some((path.strip_suffix(known.0)?, known)))?;
        let after = |mark: &str| start.rsplit_once(mark).map(|(_, model)| model);
        let mut model = match format {
            Format::Gemini => after("/models/"),
            Format::Bedrock => Some(after("/model/")?),
            // These paths carry any vendor's own body. A profile's ARN does not say whose.
            _ if ending.starts_with("/invoke") => {
                after("/model/").filter(|id| id.contains("claude") || id.starts_with("arn:")).map(Some)?
            }
            _ if ending.starts_with(':') => Some(after("/publishers/anthropic/models/")?),
            _ => None,
        };
        if model.take_if(|model| *model == "count-tokens").is_some() {
            purpose = Purpose::TokenCount;
        }
        // Gemini's Code Assist, which has no model in its path, wraps every request.
        let may_be_wrapped = purpose == Purpose::TokenCount || (format == Format::Gemini && model.is_none());
        Some(Self { format, purpose, model: model.map(str::to_owned), may_be_wrapped })
    }

    pub fn request_within(&self, body: &[u8]) -> Contained {
        let whole = Contained { range: 0..body.len(), format: self.format, is_base64: false, model: None };
        let range = |span: json::ByteRange| span.start()..span.end();
        let unwrap = |body: Json<'_, '_>| {
            let model = body.get("model").string().map(|model| model.word().into_owned());
            let (input, is_gemini) = (body.get("input"), self.format == Format::Gemini);
            let for_gemini =
                gemini::either(body, "generateContentRequest", "generate_content_request").or(body.get("request"));
            let (plain, encoded) =
                (if is_gemini { for_gemini } else { input.get("converse") }, input.get("invokeModel").get("body"));
            if encoded.string().is_some() {
                return Some(Contained {
                    range: range(encoded.span().inside()),
                    format: Format::Anthropic,
                    is_base64: true,
                    model,
                });
            }
            plain.is_object().then(|| Contained {
                range: range(plain.span()),
                model,
                format: self.format,
                is_base64: false,
            })
        };
        let wrapped = || json::inspect(simdutf8::basic::from_utf8(body).ok()?, unwrap)?;
        self.may_be_wrapped.then(wrapped).flatten().unwrap_or(whole)
    }
}
