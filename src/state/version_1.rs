//! The records of format version 1, and their migration.
//!
//! Their hash leaves out call ids and results, and the history is needed to work out the new one.
//! So they are kept as they are, and a conversation's are migrated when it sends its next request.
//!
//! The rest of the state knows three things of them: a [`Source`] to look them up in, [`OldRecords`] to keep
//! them in, and [`migrate`].

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::fingerprint::role_name;
use super::lineage::with_ancestors;
use super::outline::ordinals;
use super::{
    CacheEntry, Edit, Key, Lineage, Ordinal, Outline, Part, Record, Records, require_parents, with_ancestors_of,
};
use crate::base::Digest;
use crate::base::time::Milliseconds;
use crate::conversation::BlockEdit;
use crate::conversation::{Block, BlockKind, Document, Message, Role};
use crate::error::Error;
use crate::json::{self, Text};
use crate::pricing::Binding;

/// Where records of version 1 are looked up: a state, or the proxy's store.
pub(crate) trait Source {
    /// The records that exist for any of these histories.
    fn find(&self, histories: &[Digest]) -> Vec<OldRecord>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OldRecord {
    history: Digest,
    parent: Option<Digest>,
    time: Option<Milliseconds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repeated: Option<Milliseconds>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    edits: Vec<OldEdit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thinking_dropped_after: Option<usize>,
    /// The edits were made for a model that binds thinking.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    bound: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OldEdit {
    /// The item's index among the prompts and results.
    item: usize,
    original: Digest,
    rules: Vec<Arc<str>>,
    blocks: Arc<[BlockEdit]>,
}

/// The records of version 1 that a state holds, by their history.
#[derive(Clone, Debug, Default)]
pub(super) struct OldRecords(BTreeMap<Digest, OldRecord>);

impl OldRecords {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if there is no record, so that no request pays for the hashes of version 1.
    pub fn as_source(&self) -> Option<&dyn Source> {
        (!self.is_empty()).then_some(self)
    }

    /// Adds all of the records, or none if one lacks its parent. Of two for one history, the first stands.
    pub fn merge(&mut self, records: Vec<OldRecord>) -> Result<(), Error> {
        let links = records.iter().map(|record| (record.history, record.parent));
        require_parents(links, |history| self.0.contains_key(history))?;
        for record in records {
            let repeated = record.repeated;
            let first = self.0.entry(record.history).or_insert(record);
            first.repeated = first.repeated.max(repeated);
        }
        Ok(())
    }

    /// Keeps the records whose last use is recent, and their ancestors. Returns how many others there were.
    pub fn retain_used(&mut self, is_recent: impl Fn(Option<Milliseconds>) -> bool) -> usize {
        let kept = with_ancestors_of(
            self.0.keys().copied(),
            |history| self.0.get(history).is_some_and(|record| is_recent(record.time.max(record.repeated))),
            |history| self.0.get(history)?.parent,
        );
        let before = self.0.len();
        self.0.retain(|history, _| kept.contains(history));
        before - self.0.len()
    }
}

impl Source for OldRecords {
    fn find(&self, histories: &[Digest]) -> Vec<OldRecord> {
        histories.iter().filter_map(|history| self.0.get(history)).cloned().collect()
    }
}

impl Serialize for OldRecords {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.values())
    }
}

/// Replaces a lineage with that of version 1, if that explains the request better. `is_settled` says that the
/// lineage has the exact record of the request which the newest reply answered.
pub(super) fn migrate(
    lineage: &mut Lineage,
    is_settled: bool,
    records: &dyn Records,
    outline: &Outline<'_>,
    binding: Binding,
) {
    // A migrated record may have descendants that are still of version 1. Any other has none.
    if is_settled && lineage.newest().is_some_and(|newest| !newest.migrated) {
        return;
    }
    let Some(source) = records.version_1() else { return };
    let migrated = migrated_lineage(source, outline);
    let Some(length) = migrated.last().map(|newest| newest.length) else { return };
    let is_longer = length > lineage.length() || (length == lineage.length() && !lineage.changed.is_empty());
    // An edit was made to the very result that this lineage would take for one that the client has cleared.
    let mut edits = migrated.iter().flat_map(|record| &record.edits);
    let knows_a_changed_result = edits.any(|edit| lineage.changed.binary_search(&edit.message).is_ok());
    if !is_longer && !knows_a_changed_result {
        return;
    }
    *lineage = Lineage::default();
    // An earlier request may have migrated the first of them already.
    let keys: Vec<Key> = migrated.iter().map(|record| outline.key(Ordinal::new(record.length - 1))).collect();
    lineage.records = records.last_of(&keys).map_or_else(Vec::new, |stored| with_ancestors(records, stored));
    for record in migrated {
        if record.length > lineage.length() {
            lineage.adopt(outline, record.length, binding, record);
        }
    }
}

/// The records of the history's longest recorded prefix and of its ancestors, oldest first, in today's form but
/// without keys or witnesses.
fn migrated_lineage(source: &dyn Source, outline: &Outline<'_>) -> Vec<Record> {
    let histories = histories(outline);
    let found: HashMap<Digest, OldRecord> =
        source.find(&histories).into_iter().map(|record| (record.history, record)).collect();
    let items: Vec<Ordinal> = outline.ordinals().filter(|ordinal| outline.message(*ordinal).is_item()).collect();
    let mut lineage: Vec<(&OldRecord, usize)> = Vec::new();
    for (earlier, history) in histories.iter().enumerate().rev() {
        // A prefix that was recorded after its extension is no ancestor of it.
        if lineage.last().is_none_or(|(child, _)| child.parent == Some(*history)) {
            lineage.extend(found.get(history).map(|record| (record, earlier + 1)));
        }
    }
    // Only a record with edits says anything about its model.
    let binding = if lineage.iter().any(|(record, _)| record.bound) { Binding::Always } else { Binding::Never };
    let migrated = lineage.into_iter().rev().map(|(record, length)| record.migrated(outline, &items, length));
    migrated.map(|record| Record { binding, ..record }).collect()
}

impl OldRecord {
    fn migrated(&self, outline: &Outline<'_>, items: &[Ordinal], length: usize) -> Record {
        // A bound record that dropped no thinking had none after its edits. A reply that has some
        // now was generated again, and signed without them.
        let is_signed = |ordinal: &Ordinal| outline.signatures(*ordinal).next().is_some();
        let had_no_thinking = self.bound && self.thinking_dropped_after.is_none();
        let signed_anew = if had_no_thinking { ordinals(0..length).rfind(is_signed) } else { None };
        let migrate = |edit: &OldEdit| {
            let ordinal = *items.get(edit.item)?;
            let fits = content(outline.document, outline.message(ordinal)) == edit.original;
            let precedes_new_thinking = signed_anew.is_some_and(|signed| ordinal < signed);
            let (original, rules, blocks) = (outline.content(ordinal)?, edit.rules.clone(), Arc::clone(&edit.blocks));
            (fits && !precedes_new_thinking).then_some(Edit {
                message: ordinal,
                part: Part::Blocks,
                original,
                rules,
                blocks,
                presumed: false,
            })
        };
        Record {
            length,
            time: self.time,
            used_again: self.repeated,
            caches: vec![CacheEntry { model: None, used: self.time.max(self.repeated), lifetime: None }],
            edits: self.edits.iter().filter_map(migrate).collect(),
            drops_thinking: self.thinking_dropped_after.is_some(),
            migrated: true,
            ..Record::default()
        }
    }
}

fn add_field(fields: &mut Vec<u8>, tag: u8, text: &str) {
    fields.push(tag);
    fields.extend_from_slice(text.as_bytes());
    fields.push(0xff);
}

/// JSON as version 1 hashed it, which rounded large numbers.
fn rounded(source: &str) -> String {
    json::inspect(source, |value| value.canonical_rounded()).unwrap_or_else(|| source.to_owned())
}

/// For each ordinal, the hash of the user text, assistant text and calls up to it.
fn histories(outline: &Outline<'_>) -> Vec<Digest> {
    let mut history = Digest::default();
    let extend = |ordinal| {
        let (message, mut fields) = (outline.message(ordinal), history.0.to_vec());
        add_field(&mut fields, b'r', role_name(message.role));
        if message.role != Role::Result {
            for text in message.texts().filter(|text| text.measure.length > 0) {
                add_field(&mut fields, b't', &text.canonical());
            }
            for call in outline.document.calls_of(message) {
                add_field(&mut fields, b'c', &call.tool.word());
                add_field(&mut fields, b'a', &call.arguments.source().map_or_else(String::new, |json| rounded(&json)));
            }
        }
        history = Digest::of(&fields);
        history
    };
    outline.ordinals().map(extend).collect()
}

fn content(document: &Document<'_>, item: &Message<'_>) -> Digest {
    let mut fields = Vec::new();
    for Block { kind, target, wrapper, .. } in &item.blocks {
        match kind {
            // This text is an object's JSON.
            BlockKind::Text(_) if wrapper.is_some() => {
                add_field(&mut fields, b't', &Text::new(&rounded(target.of(document.text))).canonical());
            }
            BlockKind::Text(text) => add_field(&mut fields, b't', &text.canonical()),
            BlockKind::Image(data) => add_field(&mut fields, b'i', &data.canonical()),
            BlockKind::Vacant => add_field(&mut fields, b'v', ""),
        }
    }
    Digest::of(&fields)
}
