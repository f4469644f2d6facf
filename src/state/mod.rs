//! What makes an edit last: one record for each request, and the ways to find a request's records again.

mod fingerprint;
mod lineage;
mod outline;
mod record;
mod resemblance;
mod stored;
pub(crate) mod version_1;

use std::hash::Hash;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

pub(crate) use fingerprint::{Fingerprints, fingerprints, has_ordinal, thinking_digest};
pub(crate) use lineage::{Dispatch, Lineage, Novelty};
pub(crate) use outline::{Ordinal, Outline};
pub(crate) use record::{CacheEntry, Edit, Key, Part, Record, Witness};

use crate::base::{Digest, InputKind, time};
use crate::error::Error;
use stored::Slot;

/// The version of [`Record`]'s stored form. A change needs a migration and a test for it. Version 3 only
/// adds optional fields, so a record of version 2 reads as one.
pub(crate) const VERSION: u32 = 3;

/// Where records are looked up: a [`State`], or the proxy's store.
pub(crate) trait Records {
    /// The record of the last of these keys that has one, with its clocks as they stand now.
    fn last_of(&self, keys: &[Key]) -> Option<Arc<Record>>;

    /// A record, whose clocks may lag behind.
    fn get(&self, key: Key) -> Option<Arc<Record>>;

    /// The keys of the records with one of these histories. Beyond the `most` for each, any may be left out.
    fn look_alikes(&self, histories: &[Digest], most: usize) -> Vec<Key>;

    /// Whether any record may be of a server's thread. If none is, the hashes that find those are not worked out.
    fn may_hold_threads(&self) -> bool {
        true
    }

    /// The records of format version 1, unless there is certain to be none.
    fn version_1(&self) -> Option<&dyn version_1::Source>;
}

/// The edits that earlier requests made, so that later ones carry the same bytes.
///
/// One state can serve one conversation or many: a request inherits only from the recorded requests
/// that it extends. It holds replacement text, but no text that was removed.
#[derive(Clone, Debug, Default)]
pub struct State {
    slots: Vec<Slot>,
    has_threads: bool,
    by_key: HashMap<Key, usize>,
    by_history: OnceLock<HashMap<Digest, SmallVec<[usize; 1]>>>,
    version_1: version_1::OldRecords,
}

impl State {
    /// Reads what [`State::to_json`] wrote, in this release or an earlier one.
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
        let (slots, old_records) = stored::read(bytes)?;
        require_parents(slots.iter().map(|slot| (slot.key, slot.parent)), |key| self.place_of(*key).is_some())?;
        self.version_1.merge(old_records)?;

        // A whole state has its clocks in step already, so its records need not be looked at.
        if self.slots.is_empty() && slots.iter().all(Slot::is_unparsed) {
            self.index(slots);
        } else {
            slots.iter().filter_map(Slot::record).for_each(|record| self.insert(Arc::clone(record)));
        }
        Ok(())
    }

    /// The state as JSON, with its format version.
    pub fn to_json(&self) -> String {
        stored::write(&self.slots, &self.version_1)
    }

    /// Forgets each request that has been neither sent nor extended since some moment, and returns
    /// how many those were. If such a conversation does go on, it has lost its edits.
    pub fn forget_before(&mut self, moment: SystemTime) -> usize {
        let (moment, before) = (time::since_epoch(moment), self.slots.len());
        let is_recent = |used: Option<time::Milliseconds>| used.is_none_or(|used| used >= moment);
        let slot = |key: &Key| self.place_of(*key).map(|place| &self.slots[place]);
        let kept = with_ancestors_of(
            self.slots.iter().rev().map(|slot| slot.key),
            |key| is_recent(slot(key).and_then(|slot| slot.record()?.last_used())),
            |key| slot(key)?.parent,
        );
        if kept.len() < self.slots.len() {
            let mut slots = std::mem::take(&mut self.slots);
            slots.retain(|slot| kept.contains(&slot.key));
            self.index(slots);
        }
        before - self.slots.len() + self.version_1.retain_used(is_recent)
    }

    fn index(&mut self, slots: Vec<Slot>) {
        self.by_key = slots.iter().map(|slot| slot.key).zip(0..).collect();
        self.by_history.take();
        self.has_threads = slots.iter().any(|slot| slot.key.is_of_thread());
        self.slots = slots;
    }

    fn place_of(&self, key: Key) -> Option<usize> {
        self.by_key.get(&key).copied()
    }

    /// Adds a record. If the request is already recorded, the first record stands and only its clocks move.
    pub(crate) fn insert(&mut self, record: Arc<Record>) {
        if let Some(parent) = record.parent.and_then(|parent| self.place_of(parent))
            && let Some(warmed) = self.slots[parent].record().and_then(|parent| parent.kept_warm_by(&record))
        {
            self.slots[parent] = Slot::new(Arc::new(warmed));
        }
        if let Some(place) = self.place_of(record.key) {
            let mut first = Arc::clone(self.slots[place].record().unwrap_or(&record));
            Arc::make_mut(&mut first).merge(&record);
            self.slots[place] = Slot::new(first);
        } else {
            self.by_key.insert(record.key, self.slots.len());
            self.has_threads |= record.key.is_of_thread();
            if let Some(by_history) = self.by_history.get_mut() {
                by_history.entry(record.key.history).or_default().push(self.slots.len());
            }
            self.slots.push(Slot::new(record));
        }
    }
}

impl Records for State {
    fn last_of(&self, keys: &[Key]) -> Option<Arc<Record>> {
        keys.iter().rev().find_map(|key| self.get(*key))
    }

    fn get(&self, key: Key) -> Option<Arc<Record>> {
        self.slots[self.place_of(key)?].record().cloned()
    }

    fn look_alikes(&self, histories: &[Digest], most: usize) -> Vec<Key> {
        // Few requests ask this.
        let by_history = self.by_history.get_or_init(|| {
            let mut by_history: HashMap<_, SmallVec<_>> = HashMap::default();
            self.slots
                .iter()
                .zip(0..)
                .for_each(|(slot, place)| by_history.entry(slot.key.history).or_default().push(place));
            by_history
        });
        let indexes = histories.iter().filter_map(|history| by_history.get(history));
        let indexes = indexes.flat_map(|indexes| indexes.iter().rev().take(most));
        indexes.map(|index| self.slots[*index].key).collect()
    }

    fn may_hold_threads(&self) -> bool {
        self.has_threads
    }

    fn version_1(&self) -> Option<&dyn version_1::Source> {
        self.version_1.as_source()
    }
}

/// The keys that are wanted, and their ancestors. One that is known to be an ancestor is not asked about.
fn with_ancestors_of<K: Copy + Eq + Hash>(
    keys: impl Iterator<Item = K>,
    is_wanted: impl Fn(&K) -> bool,
    parent_of: impl Fn(&K) -> Option<K>,
) -> HashSet<K> {
    let mut kept = HashSet::default();
    for key in keys {
        let mut next = Some(key).filter(|key| !kept.contains(key) && is_wanted(key));
        while let Some(key) = next.filter(|key| kept.insert(*key)) {
            next = parent_of(&key);
        }
    }
    kept
}

/// Fails unless each record's parent is among the records, or is known already.
fn require_parents<K: Eq + Hash>(
    links: impl Iterator<Item = (K, Option<K>)> + Clone,
    is_known: impl Fn(&K) -> bool,
) -> Result<(), Error> {
    let added: HashSet<K> = links.clone().map(|(key, _)| key).collect();
    let mut parents = links.map(|(_, parent)| parent);
    match parents.position(|parent| parent.is_some_and(|parent| !added.contains(&parent) && !is_known(&parent))) {
        Some(index) => Err(Error::input(
            InputKind::MissingRecord,
            format!("corrupt state: the parent of record {} is missing", index + 1),
        )),
        None => Ok(()),
    }
}

/// Some records as a state of their own.
pub(crate) fn to_json(records: &[Arc<Record>]) -> String {
    stored::write_plainly(records, None)
}
