//! Every text in an input that could reach a model, for guards. It goes by the JSON and not by the
//! readers, so that a shape which no reader knows is text too, unless its key shows it to be none.

use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::{log, request_format};
use crate::json::{ByteRange, Escaped, Json, Scanner, SyntaxError, Text};

/// The members of a body, beside its history, that a model reads. The others are settings for the API.
const PROMPT_MEMBERS: [&str; 9] = [
    "system",
    "instructions",
    "systemInstruction",
    "system_instruction",
    "prompt",
    "promptVariables",
    "prediction",
    "documents",
    "chat_template_kwargs",
];

/// The keys, in lower case and without underscores, whose one word names or dates something.
const LABELS: [&str; 16] = [
    "type",
    "role",
    "name",
    "toolname",
    "functionname",
    "tool",
    "status",
    "format",
    "detail",
    "ttl",
    "mediatype",
    "mimetype",
    "time",
    "timestamp",
    "starttime",
    "createdat",
];
/// The same, for the ends of keys as they are written.
const LABEL_ENDINGS: [&str; 10] = ["_id", "Id", "ID", "Ids", "uuid", "Uuid", "model", "model_name", "ersion", "api"];

/// The keys whose Base64 is a file. `data` is one too, where a sibling says what kind of file.
const FILE_KEYS: [&str; 4] = ["bytes", "file_data", "blob", "image"];
const FILE_KINDS: [&str; 5] = ["media_type", "mediaType", "mimeType", "mime_type", "format"];

/// The keys whose address the provider must fetch. A changed one would have every later request refused.
const MEDIA_ADDRESSES: [&str; 4] = ["image_url", "file_url", "fileUri", "file_uri"];

/// The keys that hold the user's own values, among which no key marks a label.
const DATA_KEYS: [&str; 7] = ["result", "documents", "examples", "input_examples", "default", "enum", "const"];

/// The keys with which a request logs in to an MCP server.
const CREDENTIALS: [&str; 3] = ["authorization_token", "authorization", "headers"];

/// A shorter string may be valid Base64 by chance, as many keys are.
const LONGEST_WORD: usize = 256;

pub(crate) enum Found<'a> {
    /// A string or a key. Its span has the quotes.
    String(Text<'a>),
    /// A string that holds a text file in Base64, after `prefix`. The file may have bytes that are not UTF-8.
    File { prefix: String, bytes: Vec<u8> },
    /// A stretch of a log that is not JSON.
    Damage(&'a str),
}

/// Visits the texts of a request in order. `text` has been read as one, so it is whole JSON.
pub(crate) fn in_request<'a>(text: &'a str, visit: &mut dyn FnMut(ByteRange, Found<'a>)) -> Result<(), SyntaxError> {
    let mut scanner = Scanner::new(text);
    let mut whole = |scanner: &mut Scanner<'a>, wanted: Wanted| {
        let mut walk = |value: Json<'_, 'a>| Walk { wanted, visit }.value("", value, Json::default());
        match scanner.peek() {
            // One message at a time keeps the scanner's index small.
            Some(b'[') => scanner.elements(None, |element| {
                walk(element);
                Ok(())
            }),
            _ => scanner.value().map(walk),
        }
    };
    if scanner.peek() == Some(b'[') {
        return whole(&mut scanner, Wanted::All);
    }
    scanner.members(|key, scanner| {
        let key = key.word();
        let is_history = request_format::ALL.iter().any(|format| format.history_key() == key);
        whole(scanner, if is_history || PROMPT_MEMBERS.contains(&&*key) { Wanted::All } else { Wanted::Descriptions })
    })
}

/// Visits the texts of a log, or of any other JSON values, in order.
pub(crate) fn in_log<'a>(text: &'a str, visit: &mut dyn FnMut(ByteRange, Found<'a>)) {
    let mut scanner = Scanner::new(text);
    while scanner.peek().is_some() {
        let start = scanner.position();
        if let Ok(entry) = scanner.value() {
            Walk { wanted: Wanted::All, visit }.value("", entry, Json::default());
        } else {
            let damage = ByteRange::new(start, log::after_damage(text, start));
            visit(damage, Found::Damage(damage.of(text)));
            scanner.skip_to(damage.end());
        }
    }
}

/// Where a request holds credentials for the provider to use, in order. They must be sent, and never recorded.
pub(crate) fn credentials(text: &str) -> Vec<ByteRange> {
    let (mut scanner, mut found) = (Scanner::new(text), Vec::new());
    let _only_json_has_any = scanner.members(|key, scanner| {
        let lists_servers = matches!(&*key.word(), "mcp_servers" | "tools");
        let mut visit = |server: Json<'_, '_>| {
            let members = server.members().filter(|(key, _)| lists_servers && CREDENTIALS.contains(&&*key.word()));
            found.extend(members.map(|(_, value)| value.span()));
            Ok(())
        };
        if scanner.peek() == Some(b'[') { scanner.elements(None, &mut visit) } else { scanner.value().map(drop) }
    });
    found
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    /// Every string but the labels.
    All,
    /// Every string.
    Data,
    /// Among settings, the model reads what describes a tool or a schema. An MCP server's token must stay.
    Descriptions,
}

struct Walk<'v, 'a> {
    wanted: Wanted,
    visit: &'v mut dyn FnMut(ByteRange, Found<'a>),
}

impl<'a> Walk<'_, 'a> {
    /// `key` is the value's own in `holder`, or that of its list.
    fn value(&mut self, key: &str, value: Json<'_, 'a>, holder: Json<'_, 'a>) {
        let outer = self.wanted;
        if DATA_KEYS.contains(&key) {
            self.wanted = Wanted::Data;
        }
        if let Some(text) = Text::of(value) {
            let is_wanted = match self.wanted {
                Wanted::Data => true,
                Wanted::All => !is_label(key, text.escaped().source()),
                Wanted::Descriptions => key == "description",
            };
            if let Some(found) = is_wanted.then(|| found(key, text, holder)).flatten() {
                (self.visit)(value.span(), found);
            }
        } else {
            // In a debug build, nesting up to the limit takes more stack than a thread has.
            stacker::maybe_grow(64 << 10, 2 << 20, || {
                value.elements().for_each(|element| self.value(key, element, holder));
                for (inner, member) in value.members() {
                    self.key(inner, member);
                    let inner = inner.word();
                    let is_address = inner == "url" && matches!(key, "image_url" | "source");
                    self.value(if is_address { MEDIA_ADDRESSES[0] } else { &inner }, member, value);
                }
            });
        }
        self.wanted = outer;
    }

    /// The formats' own keys are plain words. Any other is data.
    fn key(&mut self, key: Escaped<'a>, member: Json<'_, 'a>) {
        let is_plain_word = key.source().bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        if let Some(span) = member.member_span().filter(|_| !is_plain_word && self.wanted != Wanted::Descriptions) {
            let quoted = ByteRange::new(span.start(), span.start() + key.source().len() + 2);
            (self.visit)(quoted, Found::String(Text::new(&key.decode())));
        }
    }
}

/// `None` for a string that no model reads as text, and that a change would break.
fn found<'a>(key: &str, text: Text<'a>, holder: Json<'_, '_>) -> Option<Found<'a>> {
    let source = text.escaped().source();
    if is_sealed(key) || (MEDIA_ADDRESSES.contains(&key) && !source.starts_with("data:") && source.contains(':')) {
        return None;
    }
    let is_file_data = || {
        key == "data"
            && holder.get("type").word() != "text"
            && holder.fields(FILE_KINDS).iter().any(|kind| kind.is_set())
    };
    if !source.starts_with("data:") && !FILE_KEYS.contains(&key) && !is_file_data() {
        return Some(Found::String(text));
    }
    let whole = text.decode();
    let start = whole.find(";base64,").filter(|_| whole.starts_with("data:")).map_or(0, |at| at + ";base64,".len());
    let (prefix, encoded) = whole.split_at(start);
    if opens_as_binary(encoded) && !encoded.contains(' ') {
        return None;
    }
    match decoded(encoded) {
        Some(bytes) if is_text_file(&bytes) => Some(Found::File { prefix: prefix.to_owned(), bytes }),
        Some(bytes) if bytes.len() > LONGEST_WORD => None,
        _ => Some(Found::String(Text::new(&whole))),
    }
}

/// A file's bytes, in UTF-8 if it was in UTF-16. Google's SDKs write the alphabet for URLs, and some encoders break their lines.
fn decoded(base64: &str) -> Option<Vec<u8>> {
    const ANY_PADDING: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const BASE64: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, ANY_PADDING);
    let bytes = BASE64.decode(base64.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/")).ok()?;
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => return Some(bytes),
    };
    let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
    Some(String::from_utf16_lossy(&units).into_bytes())
}

/// Whether the provider has signed or encrypted the values of a key.
fn is_sealed(key: &str) -> bool {
    key.ends_with("ignature") || key.contains("ncrypted")
}

fn is_label(key: &str, value: &str) -> bool {
    let letters = || key.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase());
    let is_label_key = key == "id"
        || LABEL_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || LABELS.iter().any(|label| label.bytes().eq(letters()));
    is_label_key && !value.contains([' ', '\\', '@'])
}

/// Whether Base64 holds an image, a sound or a PDF. Each has a zero byte or its name in its first bytes.
fn opens_as_binary(encoded: &str) -> bool {
    const OPENING_DIGITS: usize = 64;
    let digits = encoded.get(..encoded.len().min(OPENING_DIGITS) / 4 * 4);
    digits.and_then(decoded).is_some_and(|opening| opening.contains(&0) || opening.starts_with(b"%PDF"))
}

fn is_text_file(bytes: &[u8]) -> bool {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace() || *byte == 0x1b;
    let ascii = bytes.iter().filter(|byte| byte.is_ascii()).count();
    // A file in a code page such as Windows-1252 is not UTF-8, but is mostly ASCII.
    bytes.iter().all(is_text) && (str::from_utf8(bytes).is_ok() || ascii > bytes.len() * 3 / 4)
}
