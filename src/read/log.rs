//! A session log: one JSON entry after another.

use super::{Misread, Wanted, atif, claude_code, codex, foreign, gemini_cli, opencode, pi_log, request_log};
use crate::base::limits;
use crate::base::wording::counted;
use crate::base::{InputKind, Position};
use crate::conversation::{Builder, Format};
use crate::json::{Json, Scanner};

pub(super) trait LogReader<'a> {
    fn entry(&mut self, entry: Json<'_, 'a>, builder: &mut Builder<'a>);
    /// Tells it that an entry is missing here, since its line is damaged.
    fn lose_entry(&mut self) {}
    /// Leaves the builder at the history that the next request would send.
    fn finish(&mut self, builder: &mut Builder<'a>);
}

type AnyLogReader<'a> = (Format, Box<dyn LogReader<'a> + 'a>);

/// The reader for a log that has this entry, if the entry shows which that is.
fn recognise<'a>(entry: Json<'_, 'a>, wanted: Wanted) -> Option<AnyLogReader<'a>> {
    if codex::recognises(entry) {
        Some((Format::Codex, Box::new(codex::CodexLog::default())))
    } else if pi_log::recognises(entry) {
        Some((Format::Pi, Box::new(pi_log::PiLog::default())))
    } else if claude_code::recognises(entry) {
        Some((Format::ClaudeCode, Box::new(claude_code::ClaudeCodeLog::default())))
    } else if gemini_cli::recognises(entry) {
        Some((Format::GeminiCli, Box::new(gemini_cli::GeminiCliLog::default())))
    } else if opencode::recognises(entry) {
        Some((Format::Opencode, Box::new(opencode::OpencodeLog::default())))
    } else if atif::recognises(entry) {
        Some((Format::Atif, Box::new(atif::AtifLog::default())))
    } else if request_log::recognises(entry) {
        Some((Format::Requests, Box::new(request_log::RequestLog::new(wanted))))
    } else {
        None
    }
}

/// Whether the first element of a list shows that the list is no request's history.
pub(super) fn opens_a_log(element: Json<'_, '_>) -> bool {
    let [role, content] = element.fields(["role", "content"]);
    let is_plain_message = role.is_set() && content.is_set() && !content.is_object();
    let is_an_entry = || {
        let holds_a_request = !role.is_set() && !element.get("type").is_set() && request_log::recognises(element);
        let is_gemini_clis = gemini_cli::is_record(element) && content.is_set();
        opencode::is_message(element) || is_gemini_clis || atif::recognises(element) || holds_a_request
    };
    !is_plain_message && (is_an_entry() || foreign::name_of(element).is_some())
}

pub(super) fn read<'a>(
    text: &'a str,
    given: Option<Format>,
    wanted: Wanted,
    builder: &mut Builder<'a>,
) -> Result<Format, Misread> {
    let mut scanner = Scanner::new(text);
    let (mut reader, mut damaged): (Option<AnyLogReader<'a>>, _) = (None, Vec::new());
    while scanner.peek().is_some() {
        let start = scanner.position();
        let value = match (scanner.value(), &mut reader) {
            (Ok(value), _) => value,
            (Err(error), Some((_, reader))) if error.kind == InputKind::Syntax => {
                damaged.push(start);
                reader.lose_entry();
                scanner.skip_to(after_damage(text, start));
                continue;
            }
            (Err(error), _) => return Err(error.into()),
        };
        // Some writers put their entries in one list.
        for entry in value.elements().chain(value.is_object().then_some(value)) {
            if reader.is_none() {
                reader = first_reader(entry, given, wanted)?;
            }
            reader.iter_mut().for_each(|(_, reader)| reader.entry(entry, builder));
            if builder.nodes.len() > limits::HISTORY_NODES {
                let cause =
                    format!("the log's histories hold more than the limit of {} messages", limits::HISTORY_NODES);
                return Err(Misread::new(start, InputKind::OverLimit, cause));
            }
        }
    }
    let Some((format, mut reader)) = reader else {
        let cause = "not a request (it has no `messages`, `input` or `contents` list) and not a log";
        return Err(Misread::new(0, InputKind::Content, format!("{cause}; {}", foreign::formats_read())));
    };
    reader.finish(builder);
    builder.notes.extend(damage_note(text, &damaged));
    Ok(format)
}

fn first_reader<'a>(
    entry: Json<'_, 'a>,
    given: Option<Format>,
    wanted: Wanted,
) -> Result<Option<AnyLogReader<'a>>, Misread> {
    let offset = entry.span().start();
    let first_message = entry.get("messages").elements().next();
    if let Some(name) = foreign::name_of(entry).or_else(|| foreign::name_of(first_message?)) {
        return Err(foreign::refusal(offset, name));
    }
    match (recognise(entry, wanted), given) {
        (Some((format, _)), Some(given)) if format != given => {
            let cause = format!("this is a log in the format {format}, not {given}");
            Err(Misread::new(offset, InputKind::WrongFormat, cause))
        }
        (reader, _) => Ok(reader),
    }
}

/// Where reading goes on after an entry that is not JSON. A crash leaves a run of zero bytes or
/// half a line. An entry that is spread over lines has objects inside it, which are indented further.
pub(super) fn after_damage(text: &str, start: usize) -> usize {
    let rest = &text[start..];
    if rest.starts_with('\0') {
        return text.len() - rest.trim_start_matches('\0').len();
    }
    let indentation = start - text[..start].trim_end_matches([' ', '\t']).len();
    let opens_entry = |line: &&str| {
        let content = line.trim_start_matches([' ', '\t']);
        line.len() - content.len() <= indentation && content.starts_with(['{', '\0'])
    };
    let mut later = rest.match_indices('\n').map(|(end, _)| &rest[end + 1..]);
    later.find(opens_entry).map_or(text.len(), |line| text.len() - line.len())
}

fn damage_note(text: &str, damaged: &[usize]) -> Option<String> {
    let line = Position::of(text.as_bytes(), *damaged.first()?).line;
    Some(match damaged.len() - 1 {
        0 => format!("line {line} is not whole JSON and is passed through as it is"),
        more => {
            format!("line {line} and {} are not whole JSON and are passed through as they are", counted(more, "other"))
        }
    })
}
