//! The recorded requests that a request extends, and the record that it leaves in turn.

use std::sync::Arc;

use super::outline::ordinals;
use super::{CacheEntry, Edit, Key, Ordinal, Outline, Record, Records, Witness, resemblance, version_1};
use crate::base::Digest;
use crate::base::time::Milliseconds;
use crate::pricing::Binding;

/// How a request is sent.
pub(crate) struct Dispatch {
    /// A hash of the policy and the upstream.
    pub sender: Digest,
    pub time: Option<Milliseconds>,
    pub binding: Binding,
    /// Absent if it asks for no caching.
    pub cache: Option<CacheEntry>,
}

/// Whether a request has been sent before.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Novelty {
    #[default]
    New,
    Repeat,
    /// The request matches a record that was adopted just now, and that cannot say whether the results are the same.
    MaybeRepeat,
}

#[derive(Default)]
pub(crate) struct Lineage {
    /// Oldest first. For a repeat, the last is the request's own.
    pub records: Vec<Arc<Record>>,
    /// The records that are not stored yet, because they were migrated or come from a server's thread just now.
    pub adopted: Vec<Arc<Record>>,
    pub novelty: Novelty,
    /// It reaches from the conversation's first record to the request that the newest reply answered,
    /// so no record that is missing could hold an edit.
    pub is_whole: bool,
    /// The request's own record, before any rule has run. An empty history has none.
    own: Option<Record>,
    /// The length from which that record counts. It is 0 unless the server holds the history.
    origin: usize,
    /// It only adds a prompt to a thread. That could be any conversation's "Go on", whose clock
    /// says nothing about this one, so it is recorded only if it is edited.
    is_anonymous: bool,
    /// The messages at which the request differs from all that the records saw.
    pub(super) changed: Vec<Ordinal>,
}

/// A record and its ancestors, oldest first, as far as they are still stored.
pub(super) fn with_ancestors(records: &dyn Records, newest: Arc<Record>) -> Vec<Arc<Record>> {
    let mut lineage = vec![newest];
    // A damaged state could hold a circle.
    let mut met = foldhash::HashSet::default();
    while let Some(key) = lineage.last().and_then(|child| child.parent)
        && met.insert(key)
        && let Some(parent) = records.get(key)
    {
        lineage.push(parent);
    }
    lineage.reverse();
    lineage
}

impl Lineage {
    pub fn find(records: &dyn Records, outline: &Outline<'_>, dispatch: &Dispatch) -> Self {
        if outline.document.envelope.held_by_server {
            return Self { is_whole: true, ..Self::on_thread(records, outline) };
        }
        let keys: Vec<Key> = outline.ordinals().map(|ordinal| outline.key(ordinal)).collect();
        if keys.is_empty() {
            return Self { is_whole: true, ..Self::default() };
        }
        let exact = records.last_of(&keys);
        // Nearly always, the request that the newest reply answered is recorded exactly.
        let is_settled = exact.as_ref().map_or(0, |exact| exact.length) >= outline.newest_reply.start;

        let mut lineage = Self::default();
        if is_settled {
            lineage.records = exact.map_or_else(Vec::new, |exact| with_ancestors(records, exact));
        } else if let Some(best) = resemblance::best(records, outline, exact.as_deref()) {
            (lineage.records, lineage.changed) = (best.records, best.changed);
        }
        version_1::migrate(&mut lineage, is_settled, records, outline, dispatch.binding);
        lineage.completed(records, outline, dispatch)
    }

    /// What [`Self::find`] would give for a request that extends this one, once this one's record is
    /// kept and nothing else has changed. `None` if that record is not its parent.
    pub fn extended(self, records: &dyn Records, outline: &Outline<'_>, dispatch: &Dispatch) -> Option<Self> {
        let own = self.own.filter(|_| self.novelty == Novelty::New && !outline.document.envelope.held_by_server)?;
        let keys: Vec<Key> = ordinals(own.length - 1..outline.length()).map(|ordinal| outline.key(ordinal)).collect();
        let parent =
            records.last_of(&keys).filter(|last| last.key == own.key && last.length >= outline.newest_reply.start)?;
        let mut ancestors = self.records;
        // Its child has kept it warm.
        if let Some(grandparent) = ancestors.last_mut() {
            *grandparent = records.get(grandparent.key)?;
        }
        ancestors.push(parent);
        Some(Self { records: ancestors, ..Self::default() }.completed(records, outline, dispatch))
    }

    /// With all that follows from the stored records that the request extends.
    fn completed(self, records: &dyn Records, outline: &Outline<'_>, dispatch: &Dispatch) -> Self {
        let (mut lineage, binding) = (self, dispatch.binding);
        while let Some(resent) = lineage.newest().and_then(|newest| records.last_of(&[newest.key.resent()])) {
            lineage.records.push(resent);
        }
        lineage.adopt_thread(records, outline, binding);

        let has_start = lineage.records.first().is_none_or(|oldest| oldest.parent.is_none());
        lineage.is_whole = has_start && lineage.length() >= outline.newest_reply.start;

        // A retry may come without its thinking. It has nothing that the rules have not seen.
        let has_nothing_new = lineage.length() == outline.length() && lineage.changed.is_empty();
        let mut sendings = lineage.records.iter().rev().take_while(|record| record.length == outline.length());
        let was_sent_so = sendings.any(|record| record.sender.is_none_or(|sender| sender == dispatch.sender));
        lineage.own = Some(match lineage.newest().filter(|_| has_nothing_new).cloned() {
            Some(own) if was_sent_so => {
                let is_adopted = lineage.adopted.pop_if(|adopted| adopted.key == own.key).is_some();
                lineage.novelty = if is_adopted { Novelty::MaybeRepeat } else { Novelty::Repeat };
                own
            }
            // A record of its own keeps the new edits from the conversations that have gone on from the first.
            Some(first) => Record { key: first.key.resent(), ..lineage.child(outline, outline.length(), binding) },
            None => lineage.child(outline, outline.length(), binding),
        });
        lineage
    }

    pub fn newest(&self) -> Option<&Record> {
        self.records.last().map(|newest| &**newest)
    }

    pub fn own_key(&self) -> Option<Key> {
        self.own.as_ref().map(|own| own.key)
    }

    /// The keys of the request and of the shorter one that it extends. Where several records have
    /// one length, the first stands for them all.
    pub fn last_step(&self) -> Option<(Key, Option<Key>)> {
        let own = self.own.as_ref()?;
        let first_of = |length| self.records.iter().find(|record| record.length == length).map(|record| record.key);
        let parent = self.records.iter().rfind(|record| record.length < own.length);
        Some((first_of(own.length).unwrap_or(own.key), parent.and_then(|parent| first_of(parent.length))))
    }

    pub(super) fn length(&self) -> usize {
        self.newest().map_or(0, |newest| newest.length)
    }

    /// The witnesses of the request's details, from one record on. A later one for an ordinal overrules an earlier one.
    pub fn witnesses(&self, first: usize) -> impl Iterator<Item = &Witness> {
        self.records[first..].iter().map(|record| &**record).chain(&self.own).flat_map(|record| &record.witnesses)
    }

    /// The request's record, with the edits and the lost thinking of `changes`.
    pub fn record(&self, dispatch: &Dispatch, changes: Record) -> Option<Record> {
        let (mut record, Record { edits: new_edits, drops_thinking, stale_from, loose_redactions, .. }) =
            (self.own.clone()?, changes);
        if self.is_anonymous && new_edits.is_empty() {
            return None;
        }
        if self.novelty == Novelty::New {
            (record.time, record.sender) = (dispatch.time, Some(dispatch.sender));
            record.loose_redactions = loose_redactions;
        }
        record.stale_from = stale_from.or(record.stale_from);
        let caches = dispatch.cache.iter().cloned().collect();
        record.merge(&Record { time: dispatch.time, binding: dispatch.binding, caches, ..Record::default() });
        record.drops_thinking |= drops_thinking;
        record.migrated &= new_edits.is_empty();
        record.edits.extend(new_edits.into_iter().map(|edit| Edit { message: edit.message - self.origin, ..edit }));
        record.edits.sort_by_key(|edit| edit.message);
        Some(record)
    }

    /// A record, with no edits, for the first `length` messages as the child of the newest one.
    fn child(&mut self, outline: &Outline<'_>, length: usize, binding: Binding) -> Record {
        let changed = std::mem::take(&mut self.changed);
        let parent = self.newest();
        let witness = |ordinal: Ordinal| {
            let (content, signatures) = (outline.content(ordinal), outline.signatures(ordinal).collect::<Vec<_>>());
            let binds = |binding: Binding| outline.thinking(ordinal).any(|thinking| binding.binds(thinking));
            let bound = match parent.filter(|parent| parent.length == ordinal) {
                _ if signatures.is_empty() => None,
                _ if binds(binding) => Some(true),
                // This is the reply to the parent, so the parent's model signed it.
                Some(answered) if binds(answered.binding) => Some(true),
                Some(answered) if !answered.migrated => Some(false),
                // Nobody saw which model signed it. Each later request goes by its own model.
                _ => None,
            };
            (content.is_some() || !signatures.is_empty()).then_some(Witness {
                message: ordinal,
                content,
                signatures,
                bound,
            })
        };
        Record {
            key: outline.key(Ordinal::new(length - 1)),
            parent: parent.map(|parent| parent.key),
            length,
            witnesses: changed.into_iter().chain(ordinals(self.length()..length)).filter_map(witness).collect(),
            ..Record::default()
        }
    }

    /// Makes a record of another kind the newest one, as a request of the first `length` messages.
    pub(super) fn adopt(&mut self, outline: &Outline<'_>, length: usize, binding: Binding, other: Record) {
        let Record { key, parent, witnesses, .. } = self.child(outline, length, binding);
        let record = Arc::new(Record { key, parent, length, witnesses, ..other });
        self.adopted.push(Arc::clone(&record));
        self.records.push(record);
    }

    /// A client that has lost its thread sends the whole history, which must be what the thread had.
    fn adopt_thread(&mut self, records: &dyn Records, outline: &Outline<'_>, binding: Binding) {
        if !records.may_hold_threads() {
            return;
        }
        let mut answered = outline.additions(self.length());
        answered.retain(|addition| addition.end < outline.newest_reply.end);
        for addition in answered {
            if let Some(record) = records.get(outline.addition_key(addition.clone())) {
                self.adopt(outline, addition.end, binding, moved(&record, addition.start));
            }
        }
    }

    /// The server holds the history, so the request is known only by what it adds.
    fn on_thread(records: &dyn Records, outline: &Outline<'_>) -> Self {
        let addition = outline.newest_reply.end..outline.length();
        if addition.is_empty() {
            return Self::default();
        }
        let key = outline.addition_key(addition.clone());
        let is_anonymous = ordinals(addition.clone()).all(|ordinal| outline.message(ordinal).calls.is_empty());
        let mut lineage = Self { origin: addition.start, is_anonymous, ..Self::default() };
        lineage.own = Some(Record { key, length: addition.len(), ..Record::default() });
        if let Some(own) = records.last_of(&[key]) {
            lineage.records.push(Arc::new(moved(&own, addition.start)));
            (lineage.own, lineage.novelty) = (Some(Record::clone(&own)), Novelty::Repeat);
        }
        lineage
    }
}

/// The record of what a request added to a thread, where that stands at `start` in a history.
fn moved(record: &Record, start: usize) -> Record {
    let edits = record
        .edits
        .iter()
        .map(|edit| Edit { message: Ordinal::new(start.saturating_add(edit.message.index())), ..edit.clone() });
    Record { length: start.saturating_add(record.length), edits: edits.collect(), ..record.clone() }
}
