//! Where records outlive the process.

mod embedded;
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
use crate::state::version_1::OldRecord;
use crate::state::{Key, Record, VERSION};

/// The edits of a shadow run were never sent, so a real run must not find them.
const SPACES: [&str; 2] = ["records", "shadow"];
const DAY: Milliseconds = 24 * HOUR;
/// Accounts hold no text, and a year shows more than a month does.
const ACCOUNT_LIFETIME: Milliseconds = 366 * DAY;

/// What is stored is not what was written.
#[derive(Debug, thiserror::Error)]
#[error(
    "it is damaged ({0}); restore it from a copy, or move it away and let the conversations that it served start afresh"
)]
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
    /// What is stored under those of the names that exist. A record's name is its key.
    fn read(&self, names: &[String], now: Milliseconds) -> Result<Vec<Vec<u8>>, StoreError>;

    /// The keys of the records that have one of these histories.
    fn look_alikes(&self, histories: &[Digest], now: Milliseconds) -> Result<Vec<Key>, StoreError>;

    /// Writes all or nothing, durably. Says of each record whether it is now the one that stands.
    fn save(&self, writes: &[Write], now: Milliseconds, expiry: Milliseconds) -> Result<Vec<bool>, StoreError>;

    /// Called several times a second. Fails if the store could not take a write. Returns a mark that
    /// changes when the store has lost its data.
    fn keep_up(&self, now: Milliseconds, has_failed: bool) -> Result<String, StoreError>;

    /// It need not be durable at once.
    fn add_account(&self, time: Milliseconds, entry: &[u8]) -> Result<(), StoreError>;

    /// Visits at least the entries between two moments.
    fn accounts(&self, since: Milliseconds, now: Milliseconds, visit: &mut dyn FnMut(&[u8])) -> Result<(), StoreError>;

    fn close(&self) {}
}

impl dyn Store {
    /// Those of the records that exist.
    pub fn load(&self, keys: &[Key], now: Milliseconds) -> Result<Vec<Record>, StoreError> {
        self.load_version(VERSION, keys, now)
    }

    /// A record of version 1 is named by its history alone. It is never written again, and so expires.
    pub fn load_version_1(&self, histories: &[Digest], now: Milliseconds) -> Result<Vec<OldRecord>, StoreError> {
        self.load_version(1, histories, now)
    }

    fn load_version<R: DeserializeOwned>(
        &self,
        version: u32,
        keys: &[impl ToString],
        now: Milliseconds,
    ) -> Result<Vec<R>, StoreError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<String> = keys.iter().map(ToString::to_string).collect();
        self.read(&names, now)?.iter().map(|bytes| decode(version, bytes)).collect()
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
    let path = path_of(place)?;
    if !place.is_some_and(|place| place.contains("://")) && (!path.exists() || version_1::is_at(&path)) {
        return Err(StartError(format!(
            "{} has no accounts; `secateur run` and `secateur serve` keep them",
            path.display()
        )));
    }
    open(place, false, runtime)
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

/// The parser's own message could quote the record, and so a conversation.
fn decode<R: DeserializeOwned>(expected: u32, bytes: &[u8]) -> Result<R, StoreError> {
    let (opening, ending) = bytes.split_at(bytes.len().saturating_sub(seal(b"").len()));
    if let Ok(StoredRecord { version, record }) = serde_json::from_slice(bytes)
        && (expected.min(2)..=expected).contains(&version)
        && (version == 1 || ending == seal(opening).as_bytes())
    {
        return Ok(record);
    }
    Err(match serde_json::from_slice::<StoredRecord<Option<serde::de::IgnoredAny>>>(bytes) {
        Ok(StoredRecord { version, .. }) if version > VERSION => {
            format!("a record has format version {version}, and this release reads up to version {VERSION}").into()
        }
        _ => Damaged("a record does not match its hash".to_owned()).into(),
    })
}
