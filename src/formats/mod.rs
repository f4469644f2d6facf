//! The readers. Only they know a provider's or a harness's field names, one file a format.

mod anthropic;
#[cfg(feature = "proxy")]
pub(crate) mod api;
mod chat;
mod claude_code;
mod codex;
mod gemini;
mod log;
mod parts;
mod pi;
mod pi_log;
mod request;
mod responses;

use std::fmt;
use std::str::FromStr;

pub(crate) use request::{Place, Resumption};

use crate::document::{Builder, Document};
use crate::error::{Error, Fault};
use crate::limits;

/// A way of writing a conversation down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// pi and OpenClaw: a list of messages, or a session log.
    Pi,
    /// An Anthropic Messages request, or its list of messages.
    Anthropic,
    /// An OpenAI Chat Completions request, or its list of messages.
    OpenAiChat,
    /// An OpenAI Responses request, or its list of input items.
    OpenAiResponses,
    /// A Gemini `generateContent` request, or its list of contents.
    Gemini,
    /// A Claude Code session log.
    ClaudeCode,
    /// A Codex rollout log.
    Codex,
}

impl Format {
    pub(crate) const ALL: [Self; 7] = [
        Self::Pi,
        Self::Anthropic,
        Self::OpenAiChat,
        Self::OpenAiResponses,
        Self::Gemini,
        Self::ClaudeCode,
        Self::Codex,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pi => "pi",
            Self::Anthropic => "anthropic",
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Gemini => "gemini",
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl serde::Serialize for Format {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::Setting(format!("unknown format `{name}`; the formats are {}", Self::ALL.map(Self::name).join(", ")))
        })
    }
}

pub(crate) fn read<'a>(
    bytes: &'a [u8],
    format: Option<Format>,
    resumption: &mut Resumption<'_, 'a>,
) -> Result<Document<'a>, Fault> {
    if bytes.len() > limits::INPUT_BYTES {
        return Err(Fault::new(0, format!("larger than the limit of {} MiB", limits::INPUT_BYTES >> 20)));
    }
    let not_text = |offset| Fault::new(offset, "not UTF-8 text");
    let text = match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => text,
        // A log's last line can be torn in the middle of a character.
        Err(error) if error.error_len().is_none() => bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
        Err(error) => return Err(not_text(error.valid_up_to())),
    };
    let mut builder = Builder::default();
    if !matches!(format, Some(Format::ClaudeCode | Format::Codex))
        && let Some(format) = request::read(text, format, &mut builder, resumption)?
    {
        return if text.len() < bytes.len() {
            Err(not_text(text.len()))
        } else {
            Ok(builder.finish(text, format, false))
        };
    }
    let mut builder = Builder::default();
    let format = log::read(text, format, &mut builder)?;
    Ok(builder.finish(text, format, true))
}
