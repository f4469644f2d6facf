//! The records of all conversations: in the store, which decides, and in memory, which spares the
//! store most reads and stands in for it while it is down.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::locked;
use super::log::Log;
use super::store::{Store, StoreError, Write};
use crate::State;
use crate::content::Slot;
use crate::state::{Digest, Record};
use crate::time::{self, HOUR, Milliseconds};

const LIFETIME: Milliseconds = 30 * 24 * HOUR;
const MEMORY_BYTES: u64 = 32 << 20;
/// Requests that one outage can leave to be recorded after it.
const MOST_UNSAVED: usize = 100_000;

pub(super) struct Records {
    store: Box<dyn Store>,
    store_is_up: AtomicBool,
    memory: Cache<Digest, Known>,
    /// What was sent while the store was down. It overrules the store, where a write that timed
    /// out may yet have left edits that were never sent.
    unsaved: Mutex<HashMap<Digest, Arc<Record>>>,
    log: Log,
}

#[derive(Clone)]
struct Known {
    record: Arc<Record>,
    /// The store is known to keep it until then.
    kept_until: Milliseconds,
}

/// The longest recorded request that a history extends, and then its ancestors.
pub(super) struct Lineage {
    records: Vec<Known>,
    /// Otherwise the store is down, and this is what memory holds.
    pub is_from_store: bool,
}

pub(super) enum Saved {
    Yes,
    AnotherWasFirst,
    StoreIsDown,
}

impl Lineage {
    pub fn newest(&self) -> Option<&Record> {
        self.records.first().map(|known| &*known.record)
    }

    pub fn to_state(&self) -> State {
        let mut state = State::default();
        self.records.iter().for_each(|known| state.insert(Record::clone(&known.record)));
        state
    }
}

/// Rounded up to the hour, so that a conversation's older records need renewing only once an hour
/// and still never expire before its newest.
fn expiry(now: Milliseconds) -> Milliseconds {
    (now / HOUR + 1) * HOUR + LIFETIME
}

/// About the bytes that a record takes in memory, with the cache's and the allocator's overhead.
fn weight(record: &Record) -> u32 {
    let texts = record.edits.iter().flat_map(|edit| edit.blocks.iter()).map(|slot| match slot {
        Slot::Text(text) => 500 + text.escaped().source().len(),
        Slot::Kept | Slot::Removed => 100,
    });
    u32::try_from(800 + texts.sum::<usize>()).unwrap_or(u32::MAX)
}

impl Records {
    pub fn new(store: Box<dyn Store>, log: Log) -> Self {
        let memory = Cache::builder()
            .weigher(|_, known: &Known| weight(&known.record))
            .max_capacity(MEMORY_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(Duration::from_millis(LIFETIME.unsigned_abs()))
            .build();
        Self { store, store_is_up: AtomicBool::new(true), memory, unsaved: Mutex::default(), log }
    }

    pub fn store_is_up(&self) -> bool {
        self.store_is_up.load(Ordering::Relaxed)
    }

    /// `prefixes` are a history's hashes, oldest first.
    pub fn find(&self, prefixes: &[Digest], now: Milliseconds) -> Lineage {
        // A record changes only in its clock, and only the newest one's clock decides `idle`. So the
        // store is asked for the newest that memory has and for anything later, and for more only on a gap.
        let start = prefixes.iter().rposition(|prefix| self.memory.contains_key(prefix)).unwrap_or(0);
        let mut found = HashMap::default();
        let mut is_from_store = self.load(&prefixes[start..], now, &mut found);
        let (mut records, complete) = self.trace(prefixes, &found);
        let forgotten = records.first().is_some_and(|newest| !found.contains_key(&newest.record.history));
        if is_from_store && start > 0 && (!complete || records.is_empty()) {
            is_from_store = self.load(&prefixes[..start], now, &mut found);
            records = self.trace(prefixes, &found).0;
        }
        if is_from_store && forgotten {
            // The store has lost its data, or never had these. Renewing them writes them back.
            records.iter_mut().for_each(|known| known.kept_until = 0);
        }
        Lineage { records, is_from_store }
    }

    fn load(&self, keys: &[Digest], now: Milliseconds, found: &mut HashMap<Digest, Known>) -> bool {
        if keys.is_empty() {
            return true;
        }
        // A store that is full can still be read, so a read does not show that it is back.
        let Some(records) = self.store.load(keys, now).map_or_else(|error| self.observe(Err(error)), Some) else {
            return false;
        };
        for record in records {
            let key = record.history;
            let record = locked(&self.unsaved).get(&key).cloned().unwrap_or_else(|| Arc::new(record));
            let known = Known { record, kept_until: self.memory.get(&key).map_or(0, |known| known.kept_until) };
            self.memory.insert(key, known.clone());
            found.insert(key, known);
        }
        true
    }

    /// Follows the parents from the newest record, and says whether it came to the first.
    fn trace(&self, prefixes: &[Digest], found: &HashMap<Digest, Known>) -> (Vec<Known>, bool) {
        let mut records: Vec<Known> = Vec::new();
        for prefix in prefixes.iter().rev() {
            if records.last().is_none_or(|child| child.record.parent == Some(*prefix)) {
                records.extend(found.get(prefix).cloned().or_else(|| self.memory.get(prefix)));
            }
        }
        let complete = records.last().is_none_or(|oldest| oldest.record.parent.is_none());
        (records, complete)
    }

    /// Makes a request's record durable, and keeps its ancestors for as long as itself.
    pub fn save(&self, record: &Record, lineage: &Lineage, now: Milliseconds) -> Saved {
        let kept_until = expiry(now);
        let aging = lineage.records.iter().rev().filter(|known| known.kept_until < kept_until);
        let aging = aging.filter(|known| known.record.history != record.history);
        let mut writes: Vec<_> =
            aging.map(|known| Write { record: Arc::clone(&known.record), replaces: false }).collect();
        // A repeat differs from the record that stands only in its clock.
        let replaces = lineage.newest().is_some_and(|newest| newest.history == record.history);
        writes.push(Write { record: Arc::new(record.clone()), replaces });

        let Some(written) = self.observe(self.store.save(&writes, now, kept_until)) else { return Saved::StoreIsDown };
        let saved = if written.last() == Some(&true) {
            Saved::Yes
        } else {
            writes.pop();
            Saved::AnotherWasFirst
        };
        for Write { record, .. } in writes {
            self.memory.insert(record.history, Known { record, kept_until });
        }
        saved
    }

    /// Remembers a request that was sent without the store, so that `idle` stays true and the
    /// conversation goes on from what the model really saw.
    pub fn save_later(&self, record: Record) {
        let record = Arc::new(record);
        self.memory.insert(record.history, Known { record: Arc::clone(&record), kept_until: 0 });
        let mut unsaved = locked(&self.unsaved);
        if unsaved.len() < MOST_UNSAVED {
            unsaved.insert(record.history, record);
        }
    }

    /// Lets the store recover and expire records, and hands it what it missed.
    pub fn keep_up(&self) {
        let now = time::since_epoch(SystemTime::now());
        if self.observe(self.store.keep_up(now)).is_none() {
            return;
        }
        let missed = locked(&self.unsaved).values().take(1000).cloned().collect::<Vec<_>>();
        let writes: Vec<_> = missed.into_iter().map(|record| Write { record, replaces: true }).collect();
        if !writes.is_empty() && self.observe(self.store.save(&writes, now, expiry(now))).is_some() {
            let mut unsaved = locked(&self.unsaved);
            writes.iter().for_each(|write| drop(unsaved.remove(&write.record.history)));
        }
    }

    /// Logs the store's going down and coming back, once each.
    fn observe<T>(&self, result: Result<T, StoreError>) -> Option<T> {
        match (self.store_is_up.swap(result.is_ok(), Ordering::Relaxed), &result) {
            (true, Err(error)) => self.log.warn(&format!("the store is down, so no new edit is made: {error}")),
            (false, Ok(_)) => self.log.info("the store is back"),
            _ => {}
        }
        result.ok()
    }
}
