//! What makes an edit last: one record for each request.

mod digest;

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) use digest::Digest;

use crate::content::Slot;
use crate::error::{Error, Position};
use crate::time::Milliseconds;

/// The version of [`Record`]'s stored form. A change needs a migration and a test for it.
pub(crate) const VERSION: u32 = 1;
const FORMAT: &str = "secateur-state";

/// The edits that earlier requests made, so that later ones carry the same bytes.
///
/// One state can serve one conversation or many: a request inherits only from the longest
/// recorded request that it extends. It holds replacement text, but no text that was removed.
#[derive(Clone, Debug, Default)]
pub struct State {
    records: Vec<Record>,
    by_history: HashMap<Digest, usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record {
    pub history: Digest,
    /// The longest recorded request that this one extended.
    pub parent: Option<Digest>,
    pub time: Option<Milliseconds>,
    /// When the same request was last sent again, which keeps the cache warm too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeated: Option<Milliseconds>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    /// The thinking between this item and the end of this request is gone for good.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking_dropped_after: Option<usize>,
    /// The edits were made for a model that binds thinking, so none was left after them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bound: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    /// The item's position among the prompts and results.
    pub item: usize,
    pub original: Digest,
    pub rules: Vec<Arc<str>>,
    /// What became of each of the original's text and image blocks.
    pub blocks: Arc<[Slot]>,
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    format: String,
    version: u32,
    records: R,
}

impl Record {
    pub fn last_sent(&self) -> Option<Milliseconds> {
        self.time.max(self.repeated)
    }
}

impl State {
    /// Reads what [`State::to_json`] wrote.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if the bytes are not a whole state, or one from a newer release.
    pub fn from_json(bytes: &[u8]) -> Result<Self, Error> {
        let mut state = Self::default();
        state.merge_json(bytes)?;
        Ok(state)
    }

    /// Adds the records of another state, such as [`Pruned::state_change`](crate::Pruned::state_change).
    ///
    /// # Errors
    ///
    /// As for [`State::from_json`]. The state is then as it was.
    pub fn merge_json(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Stored { format, version, .. } = parse::<Stored<Option<serde::de::IgnoredAny>>>(bytes)?;
        if format != FORMAT {
            return Err(Error::input("not a Secateur state"));
        } else if version != VERSION {
            return Err(Error::input(format!(
                "the state has format version {version}, and this release reads version {VERSION}; use a newer release"
            )));
        }
        let Stored::<Vec<Record>> { records, .. } = parse(bytes)?;
        let added: foldhash::HashSet<Digest> = records.iter().map(|record| record.history).collect();
        let is_orphan = |record: &Record| {
            record.parent.is_some_and(|parent| !added.contains(&parent) && self.get(parent).is_none())
        };
        if let Some(index) = records.iter().position(is_orphan) {
            return Err(Error::input(format!("corrupt state: the parent of record {} is missing", index + 1)));
        }
        records.into_iter().for_each(|record| self.insert(record));
        Ok(())
    }

    /// The state as JSON, with its format version.
    pub fn to_json(&self) -> String {
        to_json(&self.records)
    }

    pub(crate) fn get(&self, history: Digest) -> Option<&Record> {
        self.by_history.get(&history).map(|index| &self.records[*index])
    }

    /// Adds a record. If the request is already recorded, the first record stands and only its clock moves.
    pub(crate) fn insert(&mut self, record: Record) {
        let index = *self.by_history.entry(record.history).or_insert(self.records.len());
        match self.records.get_mut(index) {
            Some(first) => {
                first.repeated = first.repeated.max(record.last_sent()).filter(|again| Some(*again) > first.time)
            }
            None => self.records.push(record),
        }
    }
}

pub(crate) fn to_json(records: &[Record]) -> String {
    // Records hold nothing that JSON cannot say.
    serde_json::to_string(&Stored { format: FORMAT.to_owned(), version: VERSION, records }).unwrap_or_default() + "\n"
}

fn parse<'b, T: Deserialize<'b>>(bytes: &'b [u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| {
        let position = Some(Position { line: error.line().max(1), column: error.column().max(1) });
        Error::Input { position, cause: format!("corrupt state: {}", crate::error::without_position(&error)) }
    })
}
