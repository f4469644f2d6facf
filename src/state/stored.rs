//! A state as JSON. A file can hold thousands of records, of which a request needs only its own
//! conversation's. So where a checksum shows the text to be as it was written, a record is parsed
//! only when it is asked for, and the others are written back as they came.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::version_1::{OldRecord, OldRecords};
use super::{Key, Record, VERSION};
use crate::base::{Digest, InputKind, Position};
use crate::error::Error;

const FORMAT: &str = "secateur-state";
const BEFORE_CHECKSUM: &str = r#"],"checksum":""#;
/// Inside a JSON string each quote has a backslash, so this stands nowhere else.
const BEFORE_KEY: &str = r#"{"key":""#;

/// One record of a state.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub key: Key,
    pub parent: Option<Key>,
    written: Option<(Arc<str>, Range<usize>)>,
    parsed: OnceLock<Option<Arc<Record>>>,
}

impl Slot {
    pub fn new(record: Arc<Record>) -> Self {
        Self { key: record.key, parent: record.parent, written: None, parsed: Some(record).into() }
    }

    fn unparsed(text: &Arc<str>, place: Range<usize>) -> Option<Self> {
        let (key, rest) = text.get(place.clone())?.strip_prefix(BEFORE_KEY)?.split_once('"')?;
        let parent = match rest.strip_prefix(r#","parent":"#)?.strip_prefix('"') {
            Some(quoted) => Some(quoted.split_once('"')?.0.parse().ok()?),
            None => None,
        };
        Some(Self { key: key.parse().ok()?, parent, written: Some((Arc::clone(text), place)), parsed: OnceLock::new() })
    }

    pub fn is_unparsed(&self) -> bool {
        self.parsed.get().is_none()
    }

    fn text(&self) -> Option<&str> {
        self.written.as_ref().map(|(text, place)| &text[place.clone()])
    }

    /// `None` only if someone has given a damaged record a checksum that fits.
    pub fn record(&self) -> Option<&Arc<Record>> {
        self.parsed.get_or_init(|| serde_json::from_str(self.text()?).ok()).as_ref()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredState<R, O> {
    format: String,
    version: u32,
    records: R,
    #[serde(skip_serializing_if = "Option::is_none")]
    version_1_records: Option<O>,
    #[serde(skip_serializing)]
    checksum: Option<Digest>,
}

fn opening() -> String {
    format!(r#"{{"format":"{FORMAT}","version":{VERSION},"records":["#)
}

pub(super) fn read(bytes: &[u8]) -> Result<(Vec<Slot>, Vec<OldRecord>), Error> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if let Some(slots) = read_untouched(bytes) {
        return Ok((slots, Vec::new()));
    }
    let StoredState { format, version, .. } = parse::<StoredState<Option<IgnoredAny>, IgnoredAny>>(bytes)?;
    match version {
        _ if format != FORMAT => Err(Error::input(InputKind::Content, "not a Secateur state")),
        1 => Ok((Vec::new(), parse::<StoredState<_, IgnoredAny>>(bytes)?.records)),
        2..=VERSION => {
            let StoredState::<Vec<Arc<Record>>, _> { records, version_1_records, checksum, .. } = parse(bytes)?;
            let as_written = || Digest::quick(records.iter().map(to_text).collect::<Vec<_>>().join(",").as_bytes());
            if checksum.is_some_and(|checksum| checksum != as_written()) {
                let cause =
                    "corrupt state: its records do not fit its checksum; if you changed them, delete `checksum`";
                return Err(Error::input(InputKind::Content, cause));
            }
            Ok((records.into_iter().map(Slot::new).collect(), version_1_records.unwrap_or_default()))
        }
        _ => Err(Error::input(
            InputKind::NewerVersion,
            format!(
                "the state has format version {version}, and this release reads up to version {VERSION}; use a newer release"
            ),
        )),
    }
}

fn read_untouched(bytes: &[u8]) -> Option<Vec<Slot>> {
    let inside = bytes.strip_prefix(opening().as_bytes())?.trim_ascii_end().strip_suffix(b"\"}")?;
    let (records, checksum) = inside.split_last_chunk::<32>()?;
    let records = records.strip_suffix(BEFORE_CHECKSUM.as_bytes())?;
    if Digest::quick(records).to_string().as_bytes() != checksum {
        return None;
    }
    let text: Arc<str> = simdutf8::basic::from_utf8(records).ok()?.into();
    // Each record is followed by a comma, or by the end.
    let starts: Vec<usize> = memchr::memmem::find_iter(records, BEFORE_KEY).chain([records.len() + 1]).collect();
    starts.windows(2).map(|pair| Slot::unparsed(&text, pair[0]..pair[1] - 1)).collect()
}

pub(super) fn write(slots: &[Slot], old_records: &OldRecords) -> String {
    if !old_records.is_empty() {
        return write_plainly(slots.iter().filter_map(Slot::record).collect::<Vec<_>>(), Some(old_records));
    }
    let mut text = opening();
    let start = text.len();
    text.reserve(slots.iter().map(|slot| slot.text().map_or(1000, str::len) + 1).sum::<usize>() + 100);
    for (index, slot) in slots.iter().enumerate() {
        text.push_str(if index == 0 { "" } else { "," });
        match slot.text() {
            Some(written) => text.push_str(written),
            None => text.push_str(&to_text(&slot.record())),
        }
    }
    let checksum = Digest::quick(&text.as_bytes()[start..]);
    text + &format!("{BEFORE_CHECKSUM}{checksum}\"}}\n")
}

/// Without a checksum.
pub(super) fn write_plainly(records: impl Serialize, version_1_records: Option<&OldRecords>) -> String {
    to_text(&StoredState { format: FORMAT.to_owned(), version: VERSION, records, version_1_records, checksum: None })
        + "\n"
}

fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records hold nothing that JSON cannot say")
}

fn parse<'b, T: Deserialize<'b>>(bytes: &'b [u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| {
        let kind = if error.is_data() { InputKind::Content } else { InputKind::Syntax };
        let position = Some(Position { line: error.line().max(1), column: error.column().max(1) });
        Error::Input { kind, position, cause: format!("corrupt state: {}", crate::base::without_position(&error)) }
    })
}
