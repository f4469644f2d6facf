//! From bytes to a document. Only this folder knows a provider's or a harness's field names, with
//! one file for each format.

mod ai_sdk;
mod anthropic;
pub(crate) mod api;
mod atif;
mod bedrock;
mod chat;
mod checkpoint;
mod claude_code;
mod codex;
mod foreign;
mod gemini;
mod gemini_cli;
mod injected;
mod log;
mod opencode;
mod parts;
mod pi;
mod pi_log;

pub(crate) mod refusal;
mod request;
mod request_format;
mod request_log;
mod responses;
pub(crate) mod texts;
mod usage;
mod usage_stream;

pub(crate) use checkpoint::{Checkpoint, Resumption};
pub(crate) use {usage::ReplyUsage, usage_stream::UsageStream};

use crate::base::{InputError, InputKind, Position, limits};
use crate::conversation::{Builder, Document, Format};
use crate::json::{ByteRange, Scanner, SyntaxError};

/// Which of an input's requests the caller is after. It matters only in a log of whole requests,
/// where a message stands in many places and an edit must go to the last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    NextRequest,
    EveryRequest,
}

/// Reads `bytes` as `format`, or as the format that they show.
pub(crate) fn document(bytes: &[u8], format: Option<Format>) -> Result<Document<'_>, InputError> {
    resumed(bytes, format, &mut Resumption::default())
}

/// [`document`], to be replayed and not written back.
pub(crate) fn every_request(bytes: &[u8], format: Option<Format>) -> Result<Document<'_>, InputError> {
    read(bytes, format, Wanted::EveryRequest, &mut Resumption::default()).map_err(|misread| misread.within(bytes))
}

/// The one request in a file, bare or in an envelope, and when it was sent. `None` for anything else.
pub(crate) fn lone_request(bytes: &[u8]) -> Option<(Document<'_>, Option<crate::base::time::Milliseconds>)> {
    let text = simdutf8::basic::from_utf8(bytes).ok()?;
    let (body, time) = crate::json::inspect(text, request_log::request_in)??;
    Some((body.builder.finish(text, body.format, false), time))
}

/// Visits each request of a log of requests as a document of its own, with the place of its entry. The
/// log's document has each message only once, however often the log repeats it.
pub(crate) fn each_logged_request<'a>(text: &'a str, mut visit: impl FnMut(ByteRange, Document<'a>)) {
    let mut scanner = Scanner::new(text);
    while scanner.peek().is_some() {
        let start = scanner.position();
        let Ok(value) = scanner.value() else {
            scanner.skip_to(log::after_damage(text, start));
            continue;
        };
        for entry in value.elements().chain(value.is_object().then_some(value)) {
            if let Some((body, _)) = request_log::request_in(entry) {
                visit(entry.span(), body.builder.finish(text, body.format, false));
            }
        }
    }
}

/// A copy of a log in which a character that was cut at the end of a line is zero bytes, so that
/// the rest is text and has its old place. `None` if no such character keeps it from being text.
pub(crate) fn with_cut_characters_blanked(bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut blanked, mut place) = (None, 0);
    for chunk in bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()) {
        let start = place + chunk.valid().len();
        place = start + chunk.invalid().len();
        if !matches!(bytes.get(place), None | Some(b'\n' | b'\r' | 0)) {
            return None;
        }
        blanked.get_or_insert_with(|| bytes.to_vec())[start..place].fill(0);
    }
    blanked
}

/// [`document`], taking up an earlier reading or leaving a checkpoint for a later one.
pub(crate) fn resumed<'a>(
    bytes: &'a [u8],
    format: Option<Format>,
    resumption: &mut Resumption<'_, 'a>,
) -> Result<Document<'a>, InputError> {
    read(bytes, format, Wanted::NextRequest, resumption).map_err(|misread| misread.within(bytes))
}

fn read<'a>(
    bytes: &'a [u8],
    given: Option<Format>,
    wanted: Wanted,
    resumption: &mut Resumption<'_, 'a>,
) -> Result<Document<'a>, Misread> {
    if bytes.len() > limits::INPUT_BYTES {
        let cause = format!("larger than the limit of {} MiB", limits::INPUT_BYTES >> 20);
        return Err(Misread::new(0, InputKind::OverLimit, cause));
    }
    let not_text = |offset| Misread::new(offset, InputKind::Syntax, "not UTF-8 text");
    let text = match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => text,
        // A log's last line can be torn in the middle of a character.
        Err(error) if error.error_len().is_none() => bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
        Err(error) => return Err(not_text(error.valid_up_to())),
    };
    let mut builder = Builder::default();
    let may_be_request = given.is_none_or(|format| request_format::of(format).is_some());
    let as_request = if may_be_request { request::read(text, given, wanted, &mut builder, resumption)? } else { None };
    let format = match as_request {
        Some(_) if text.len() < bytes.len() => return Err(not_text(text.len())),
        Some(format) => format,
        None => {
            builder = Builder::default();
            log::read(text, given, wanted, &mut builder)?
        }
    };
    foreign::check_results(&mut builder, format, given.is_some())?;
    Ok(builder.finish(text, format, as_request.is_none()))
}

/// A fault in the input, before its offset is turned into a line and a column.
struct Misread {
    offset: usize,
    kind: InputKind,
    cause: String,
}

impl Misread {
    fn new(offset: usize, kind: InputKind, cause: impl Into<String>) -> Self {
        Self { offset, kind, cause: cause.into() }
    }

    fn within(self, bytes: &[u8]) -> InputError {
        InputError { kind: self.kind, position: Some(Position::of(bytes, self.offset)), cause: self.cause }
    }
}

impl From<SyntaxError> for Misread {
    fn from(error: SyntaxError) -> Self {
        Self::new(error.offset, error.kind, format!("cannot be read as JSON: {}", error.cause))
    }
}
