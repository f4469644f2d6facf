//! Where records outlive the process.

pub(super) mod clock;
mod embedded;
mod file;
mod shared;
mod version_1;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use etcetera::BaseStrategy;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{StartError, failed};
use crate::base::Digest;
use crate::base::time::{HOUR, Milliseconds};
use crate::state::{Key, Record, VERSION};

/// The edits of a shadow run were never sent, so a real run must not find them.
const SPACES: [&str; 2] = ["records", "shadow"];
const DAY: Milliseconds = 24 * HOUR;
/// Accounts hold no text, and a year shows more than a month does.
pub(super) const ACCOUNT_LIFETIME: Milliseconds = 366 * DAY;

/// What is stored is not what was written.
#[derive(Debug, thiserror::Error)]
#[error("it is damaged ({0}); move it away, and put a copy in its place or let its conversations start afresh")]
pub(super) struct Damaged(String);

pub(super) type StoreError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub(super) struct Write {
    pub record: Arc<Record>,
    /// Otherwise a record that is already there stands, and only its expiry moves.
    pub replaces: bool,
}

/// Every call blocks. It prints as its place, without a password.
pub(super) trait Store: Display + Send + Sync {
    /// What is stored under each name. A record's name is its key.
    fn read(&self, names: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// The keys of the records that have one of these histories, up to the `most` for each.
    fn look_alikes(&self, histories: &[Digest], most: usize) -> Result<Vec<Key>, StoreError>;

    /// Whether some record's name fits a pattern, in which `?` is any character. It looks at every name.
    fn has_name(&self, pattern: &str) -> Result<bool, StoreError>;

    /// Writes all or nothing, durably. Says of each record whether it is now the one that stands.
    fn save(&self, writes: &[Write], now: Milliseconds) -> Result<Vec<bool>, StoreError>;

    /// Called several times a second. Fails if the store could not take a write. Returns a mark that
    /// changes when the store has lost its data.
    fn keep_up(&self, now: Milliseconds, has_failed: bool) -> Result<String, StoreError>;

    /// Each place has a set of marks. These are the last two in the alphabet of those with a prefix, last first.
    fn marks(&self, place: &str, prefix: &str) -> Result<Vec<String>, StoreError>;

    /// Says whether any of them is new.
    fn add_marks(
        &self,
        place: &str,
        marks: &[String],
        now: Milliseconds,
        lifetime: Milliseconds,
    ) -> Result<bool, StoreError>;

    /// Removes a mark. Of all who try, it is true for one.
    fn take_mark(&self, place: &str, mark: &str) -> Result<bool, StoreError>;

    /// What is known of the [`clock`].
    fn readings(&self, subject: &str) -> Result<Option<Vec<u8>>, StoreError>;

    fn set_readings(&self, subject: &str, readings: &[u8]) -> Result<(), StoreError>;

    /// It need not be durable at once.
    fn add_account(&self, time: Milliseconds, entry: &[u8]) -> Result<(), StoreError>;

    /// Visits at least the entries from some moment on.
    fn accounts(&self, since: Milliseconds, visit: &mut dyn FnMut(&[u8])) -> Result<(), StoreError>;

    fn close(&self) {}
}

/// Each stored record with its key. One that is damaged leaves the others usable.
pub(super) type LoadedRecords<K, R> = Vec<(K, Result<R, Damaged>)>;

impl dyn Store {
    /// Those of the records that exist.
    pub fn load(&self, keys: &[Key]) -> Result<LoadedRecords<Key, Record>, StoreError> {
        self.load_version(VERSION, keys)
    }

    fn load_version<K: Copy + ToString, R: DeserializeOwned>(
        &self,
        version: u32,
        keys: &[K],
    ) -> Result<LoadedRecords<K, R>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<String> = keys.iter().map(ToString::to_string).collect();
        let stored = keys.iter().zip(self.read(&names)?).filter_map(|(key, bytes)| Some((*key, bytes?)));
        stored.map(|(key, bytes)| Ok((key, decode(version, &bytes)?))).collect()
    }
}

pub(super) fn open(
    place: Option<&str>,
    shadow: bool,
    runtime: &tokio::runtime::Handle,
) -> Result<Box<dyn Store>, StartError> {
    let space = SPACES[usize::from(shadow)];
    if let Some(url) = place.filter(|place| place.contains("://")) {
        let store = shared::Shared::open(url, space, runtime.clone());
        return Ok(Box::new(store.map_err(failed("cannot use the Redis store"))?));
    }
    let path = path_of(place)?;
    let old = if place.is_none() && !path.exists() { path.with_extension("redb") } else { path.clone() };
    let converted = if version_1::is_at(&old) { version_1::convert(&old, &path) } else { Ok(()) };
    converted.map_err(failed(format!("cannot use the store {}", old.display())))?;
    Ok(Box::new(
        embedded::Embedded::open(&path, space).map_err(failed(format!("cannot use the store {}", path.display())))?,
    ))
}

/// For reading accounts, which must neither make a store nor convert one.
pub(super) fn open_existing(
    place: Option<&str>,
    runtime: &tokio::runtime::Handle,
) -> Result<Box<dyn Store>, StartError> {
    if place.is_some_and(|place| place.contains("://")) {
        return open(place, false, runtime);
    }
    let path = path_of(place)?;
    if !path.exists() || version_1::is_at(&path) {
        return Err(StartError(format!(
            "{} has no accounts; `secateur run` and `secateur serve` keep them",
            path.display()
        )));
    }
    let store = embedded::Embedded::open_to_read(&path, SPACES[0]);
    Ok(Box::new(store.map_err(failed(format!("cannot use the store {}", path.display())))?))
}

fn path_of(place: Option<&str>) -> Result<PathBuf, StartError> {
    let usual = || {
        let folders = etcetera::choose_base_strategy().map_err(failed("name a store with --store"))?;
        Ok(folders.data_dir().join("secateur").join("store.db"))
    };
    place.map_or_else(usual, |path| Ok(PathBuf::from(path)))
}

#[derive(Serialize, Deserialize)]
struct StoredRecord<R> {
    version: u32,
    record: R,
}

/// The last member of a stored record, which is the hash of the bytes before it. Text that a disk
/// has changed would otherwise reach the model.
fn seal(opening: &[u8]) -> String {
    format!(r#","check":"{}"}}"#, Digest::quick(opening))
}

fn encode(record: &Record) -> Result<Vec<u8>, StoreError> {
    let mut bytes = serde_json::to_vec(&StoredRecord { version: VERSION, record })?;
    bytes.pop();
    bytes.extend(seal(&bytes).as_bytes());
    Ok(bytes)
}

/// Fails on a sound record of a newer release, which must not be taken for damaged and written over.
/// The parser's own message could quote the record, and so a conversation.
fn decode<R: DeserializeOwned>(expected: u32, bytes: &[u8]) -> Result<Result<R, Damaged>, StoreError> {
    let (opening, ending) = bytes.split_at(bytes.len().saturating_sub(seal(b"").len()));
    let is_sealed = ending == seal(opening).as_bytes();
    if let Ok(StoredRecord { version, record }) = serde_json::from_slice(bytes)
        && (expected.min(2)..=expected).contains(&version)
        && (version == 1 || is_sealed)
    {
        return Ok(Ok(record));
    }
    match serde_json::from_slice::<StoredRecord<Option<serde::de::IgnoredAny>>>(bytes) {
        Ok(StoredRecord { version, .. }) if version > VERSION => {
            let cause =
                format!("a record has format version {version}, and this release reads up to version {VERSION}");
            if is_sealed { Err(cause.into()) } else { Ok(Err(Damaged(cause))) }
        }
        _ => Ok(Err(Damaged("a record does not match its hash".to_owned()))),
    }
}
