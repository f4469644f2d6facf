//! The records of all conversations: in the store, which decides, and in memory, which spares the
//! store most reads and stands in for it while it is down.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::account::AccountEntry;
use super::locked;
use super::store::clock::{LIFETIME, expiry};
use super::store::{Damaged, Store, StoreError, Write};
use crate::base::Digest;
use crate::base::time::{self, Milliseconds};
use crate::conversation::BlockEdit;
use crate::state::{self, Key, Lineage, Novelty, Record, version_1};

const MEMORY_BYTES: u64 = 32 << 20;
/// Requests that one outage can leave to be recorded after it.
const MOST_UNSAVED: usize = 100_000;
/// Records in one write after an outage.
const BATCH: usize = 1000;

pub(super) struct Ledger {
    store: Box<dyn Store>,
    /// Only the upkeep sets it again, once the store has taken all that it missed.
    store_is_up: AtomicBool,
    /// No later success makes up for that, but another store does.
    store_is_damaged: AtomicBool,
    /// Records of version 1 take hashes of their own to find, so only a store that holds some is searched for them.
    store_holds_version_1: AtomicBool,
    /// What the store last gave as the mark of its data. Held while the store is looked after.
    store_mark: Mutex<Option<String>>,
    unsaved_accounts: Mutex<Vec<AccountEntry>>,
    memory: Cache<Key, CachedRecord>,
    /// What was sent while the store was down. It overrules the store, where a write that timed
    /// out may yet have left edits that were never sent.
    unsaved: Mutex<HashMap<Key, Arc<Record>>>,
}

#[derive(Clone)]
struct CachedRecord {
    record: Arc<Record>,
    /// The expiry that the store was last given for it.
    kept_until: Milliseconds,
}

/// One request's search of the records.
pub(super) struct Search<'r> {
    ledger: &'r Ledger,
    now: Milliseconds,
    /// The store has failed, so the rest of the search has only what memory holds.
    store_failed: Cell<bool>,
    /// The store lacks a record that memory has: it has lost its data, or never had it.
    store_forgot: Cell<bool>,
    /// The records that the store has, but cannot give. A save writes over them.
    damaged: RefCell<HashSet<Key>>,
    /// What the store has said. Memory may drop a long conversation's records as fast as they come.
    loaded: RefCell<HashMap<Key, Arc<Record>>>,
}

pub(super) enum Saved {
    Yes,
    AnotherWasFirst,
    StoreIsDown,
}

/// About the bytes that a record takes in memory, with the cache's and the allocator's overhead.
fn weight(record: &Record) -> u32 {
    let texts = record.edits.iter().flat_map(|edit| edit.blocks.iter()).map(|block| match block {
        BlockEdit::Text(text) => 500 + text.escaped().source().len(),
        BlockEdit::Kept | BlockEdit::Removed => 100,
    });
    u32::try_from(1000 + 100 * record.witnesses.len() + texts.sum::<usize>()).unwrap_or(u32::MAX)
}

impl Ledger {
    pub fn new(store: Box<dyn Store>) -> Self {
        let memory = Cache::builder()
            .weigher(|_, known: &CachedRecord| weight(&known.record))
            .max_capacity(MEMORY_BYTES)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(Duration::from_millis(LIFETIME.unsigned_abs()))
            .build();
        let (store_is_damaged, store_mark, unsaved_accounts, unsaved) = Default::default();
        let ledger = Self {
            store,
            store_is_up: AtomicBool::new(true),
            store_is_damaged,
            store_holds_version_1: AtomicBool::new(true),
            store_mark,
            unsaved_accounts,
            memory,
            unsaved,
        };
        // No request is to find what has expired.
        ledger.keep_up();
        ledger
    }

    /// What the store answers, unless it fails.
    pub fn ask<T>(&self, question: impl FnOnce(&(dyn Store + 'static)) -> Result<T, StoreError>) -> Option<T> {
        self.observe(question(&*self.store))
    }

    pub fn is_damaged(&self) -> bool {
        self.store_is_damaged.load(Ordering::Relaxed)
    }

    pub fn trouble(&self) -> Option<&'static str> {
        if self.is_damaged() {
            Some("the store is damaged")
        } else {
            (!self.store_is_up.load(Ordering::Relaxed)).then_some("the store is down")
        }
    }

    /// While the store is down, the entry waits, and no request does.
    pub fn add_account(&self, entry: AccountEntry) {
        if !self.store_is_up.load(Ordering::Relaxed) || self.observe(self.write_account(&entry)).is_none() {
            let mut waiting = locked(&self.unsaved_accounts);
            let has_room = waiting.len() < MOST_UNSAVED;
            waiting.extend(has_room.then_some(entry));
        }
    }

    fn write_account(&self, entry: &AccountEntry) -> Result<(), StoreError> {
        self.store.add_account(entry.time, &serde_json::to_vec(entry)?)
    }

    pub fn search(&self, now: Milliseconds) -> Search<'_> {
        let (store_failed, store_forgot, damaged, loaded) = Default::default();
        Search { ledger: self, now, store_failed, store_forgot, damaged, loaded }
    }

    /// Remembers a request that was sent without the store, so that `idle` stays true and the
    /// conversation goes on from what the model really saw.
    pub fn save_later(&self, record: Arc<Record>) {
        self.memory.insert(record.key, CachedRecord { record: Arc::clone(&record), kept_until: 0 });
        let mut unsaved = locked(&self.unsaved);
        if unsaved.len() < MOST_UNSAVED {
            unsaved.insert(record.key, record);
        }
    }

    /// Writes a record again, as that of a request which the provider has refused or has not.
    pub fn mark(&self, record: &Record, refused: bool, now: Milliseconds) {
        let (record, kept_until) = (Arc::new(Record { refused, ..record.clone() }), expiry(now));
        match self.observe(self.store.save(&[Write { record: Arc::clone(&record), replaces: true }], now)) {
            Some(_) => self.memory.insert(record.key, CachedRecord { record, kept_until }),
            None => self.save_later(record),
        }
    }

    /// Lets the store recover and expire records, and hands it what it missed.
    pub fn keep_up(&self) {
        let (mut known_mark, now) = (locked(&self.store_mark), time::since_epoch(SystemTime::now()));
        let has_failed = !self.store_is_up.load(Ordering::Relaxed);
        let caught_up = self.store.keep_up(now, has_failed).and_then(|mark| {
            let is_another = known_mark.as_ref() != Some(&mark);
            if is_another {
                self.store_holds_version_1.store(self.store.holds_version_1()?, Ordering::Relaxed);
                self.store_is_damaged.store(false, Ordering::Relaxed);
            }
            // A server can come back without its last writes, or with none, and between two looks at it.
            if has_failed || is_another {
                self.restore(now)?;
            }
            *known_mark = Some(mark);
            self.catch_up(now)
        });
        if self.observe(caught_up).is_some() && has_failed {
            self.store_is_up.store(true, Ordering::Relaxed);
            tracing::info!("the store is back");
        }
    }

    /// Offers the store all that memory holds. What it still has stands.
    fn restore(&self, now: Milliseconds) -> Result<(), StoreError> {
        let writes: Vec<_> =
            self.memory.iter().map(|(_, known)| Write { record: known.record, replaces: false }).collect();
        writes.chunks(BATCH).try_for_each(|writes| self.store.save(writes, now).map(drop))
    }

    fn catch_up(&self, now: Milliseconds) -> Result<(), StoreError> {
        let missed = locked(&self.unsaved)
            .values()
            .map(|record| Write { record: Arc::clone(record), replaces: true })
            .collect::<Vec<_>>();
        for writes in missed.chunks(BATCH) {
            self.store.save(writes, now)?;
            let mut unsaved = locked(&self.unsaved);
            writes.iter().for_each(|write| drop(unsaved.remove(&write.record.key)));
        }
        while let Some(entry) = { locked(&self.unsaved_accounts).pop() } {
            self.write_account(&entry).inspect_err(|_| locked(&self.unsaved_accounts).push(entry.clone()))?;
        }
        Ok(())
    }

    pub fn close(&self) {
        self.keep_up();
        self.store.close();
    }

    /// Logs the store's going down, once.
    fn observe<T>(&self, result: Result<T, StoreError>) -> Option<T> {
        let is_news = |error: &StoreError| match error.is::<Damaged>() {
            true => !self.store_is_damaged.swap(true, Ordering::Relaxed),
            false => self.store_is_up.swap(false, Ordering::Relaxed),
        };
        match &result {
            Err(error) if error.is::<Damaged>() && is_news(error) => {
                tracing::warn!("the store {}: {error}", self.store)
            }
            Err(error) if is_news(error) => tracing::warn!("the store is down, so no new edit is made: {error}"),
            _ => {}
        }
        result.ok()
    }
}

impl Search<'_> {
    /// Whether a record that cannot be read may hold edits of this request. One with the request's
    /// own history cannot: at worst it is an earlier sending, which is now decided again.
    pub fn may_have_missed(&self, lineage: &Lineage) -> bool {
        let is_earlier = |key: &Key| lineage.own_key().is_none_or(|own| own.history != key.history);
        !lineage.is_whole && (self.store_failed.get() || self.damaged.borrow().iter().any(is_earlier))
    }

    /// Those of the records that are damaged.
    pub fn damaged_among(&self, keys: &[Key]) -> HashSet<Key> {
        self.load(keys);
        self.damaged.borrow().clone()
    }

    fn sound<R>(&self, key: Key, record: Result<R, Damaged>) -> Option<R> {
        self.damaged.borrow_mut().extend(record.is_err().then_some(key));
        self.ledger.observe(record.map_err(Into::into))
    }

    /// What the store answers, or nothing once it has failed.
    fn ask<T>(&self, question: impl FnOnce(&(dyn Store + 'static)) -> Result<Vec<T>, StoreError>) -> Vec<T> {
        if self.store_failed.get() {
            return Vec::new();
        }
        self.ledger.ask(question).unwrap_or_else(|| {
            self.store_failed.set(true);
            Vec::new()
        })
    }

    fn load(&self, keys: &[Key]) {
        let Ledger { unsaved, memory, .. } = self.ledger;
        for (key, record) in self.ask(|store| store.load(keys)) {
            let Some(record) = self.sound(key, record) else { continue };
            let record = locked(unsaved).get(&key).cloned().unwrap_or_else(|| Arc::new(record));
            let kept_until = memory.get(&key).map_or(0, |known| known.kept_until);
            memory.insert(key, CachedRecord { record: Arc::clone(&record), kept_until });
            self.loaded.borrow_mut().insert(key, record);
        }
    }

    fn at_hand(&self, key: Key) -> Option<Arc<Record>> {
        let loaded = self.loaded.borrow().get(&key).cloned();
        loaded.or_else(|| Some(self.ledger.memory.get(&key)?.record))
    }

    /// Makes a request's new records durable, and keeps its ancestors for as long as itself.
    pub fn save(&self, lineage: &Lineage, new_records: &[Arc<Record>]) -> Saved {
        if self.store_failed.get() {
            return Saved::StoreIsDown;
        }
        let Some(own) = new_records.last() else { return Saved::Yes };
        let Ledger { store, memory, .. } = self.ledger;
        let (kept_until, damaged) = (expiry(self.now), self.damaged.borrow());
        let new_keys: HashSet<Key> = new_records.iter().map(|record| record.key).collect();
        let mut writes = Vec::new();
        for ancestor in lineage.records.iter().filter(|record| !new_keys.contains(&record.key)) {
            // Not only a lower one: the clock may have been in the future when it was given.
            let is_aging = || memory.get(&ancestor.key).is_none_or(|known| known.kept_until != kept_until);
            if let Some(warmed) = (own.parent == Some(ancestor.key)).then(|| ancestor.kept_warm_by(own)).flatten() {
                writes.push(Write { record: Arc::new(warmed), replaces: true });
            } else if self.store_forgot.get() || is_aging() {
                writes.push(Write { record: Arc::clone(ancestor), replaces: false });
            }
        }
        // A repeat differs from the record that stands only in its clocks.
        let replaces = lineage.novelty == Novelty::Repeat || self.at_hand(own.key).is_some_and(|old| old.refused);
        writes.extend(new_records.iter().map(|record| Write { record: Arc::clone(record), replaces }));
        writes.iter_mut().for_each(|write| write.replaces |= damaged.contains(&write.record.key));

        let Some(written) = self.ledger.observe(store.save(&writes, self.now)) else {
            return Saved::StoreIsDown;
        };
        let mut saved = Saved::Yes;
        for (Write { record, .. }, is_written) in writes.into_iter().zip(written) {
            if is_written || !new_keys.contains(&record.key) {
                memory.insert(record.key, CachedRecord { record, kept_until });
            } else {
                saved = Saved::AnotherWasFirst;
            }
        }
        saved
    }
}

impl state::Records for Search<'_> {
    fn last_of(&self, keys: &[Key]) -> Option<Arc<Record>> {
        // A record changes only in its clocks, and it is the newest one's that matter. So the store
        // is asked for the newest that memory has, and for anything later.
        let remembered =
            keys.iter().rposition(|key| self.ledger.memory.get(key).is_some_and(|known| !known.record.refused));
        self.load(&keys[remembered.unwrap_or(0)..]);
        if remembered.is_some_and(|index| !self.loaded.borrow().contains_key(&keys[index])) {
            self.store_forgot.set(true);
        }
        keys.iter().rev().find_map(|key| self.at_hand(*key).filter(|record| !record.refused))
    }

    fn get(&self, key: Key) -> Option<Arc<Record>> {
        self.at_hand(key).or_else(|| {
            self.load(&[key]);
            self.at_hand(key)
        })
    }

    fn look_alikes(&self, histories: &[Digest], most: usize) -> Vec<Key> {
        let mut keys = self.ask(|store| store.look_alikes(histories, most));
        let wanted: HashSet<&Digest> = histories.iter().collect();
        // Memory has no index by history. It is searched only when the store may lack something.
        if self.store_failed.get() || self.store_forgot.get() {
            keys.extend(self.ledger.memory.iter().map(|(key, _)| *key).filter(|key| wanted.contains(&key.history)));
        } else {
            keys.extend(locked(&self.ledger.unsaved).keys().filter(|key| wanted.contains(&key.history)));
        }
        keys
    }

    fn version_1(&self) -> Option<&dyn version_1::Source> {
        self.ledger.store_holds_version_1.load(Ordering::Relaxed).then_some(self)
    }
}

impl version_1::Source for Search<'_> {
    fn find(&self, histories: &[Digest]) -> Vec<version_1::OldRecord> {
        let loaded = self.ask(|store| store.load_version_1(histories)).into_iter();
        loaded.filter_map(|(history, record)| self.sound(Key { history, ..Key::default() }, record)).collect()
    }
}
