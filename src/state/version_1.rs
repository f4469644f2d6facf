//! The records of format version 1, and their migration.
//!
//! Their hash leaves out call ids and results, and the history is needed to work out the new one.
//! So they are kept as they are, and a conversation's are migrated when it sends its next request.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::fingerprint::role_name;
use super::outline::ordinals;
use super::{CacheEntry, Edit, Ordinal, Outline, Part, Record, Records};
use crate::base::Digest;
use crate::base::time::Milliseconds;
use crate::conversation::BlockEdit;
use crate::conversation::{Block, BlockKind, Document, Message, Role};
use crate::json::{self, Text};
use crate::pricing::Binding;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OldRecord {
    pub history: Digest,
    pub parent: Option<Digest>,
    time: Option<Milliseconds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeated: Option<Milliseconds>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    edits: Vec<OldEdit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thinking_dropped_after: Option<usize>,
    /// The edits were made for a model that binds thinking.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    bound: bool,
}

impl OldRecord {
    pub fn last_used(&self) -> Option<Milliseconds> {
        self.time.max(self.repeated)
    }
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

/// The longest recorded prefix of the history and its ancestors, oldest first, in today's form but
/// without keys or witnesses.
pub(super) fn migrated_lineage(records: &dyn Records, outline: &Outline<'_>) -> Vec<Record> {
    if !records.may_hold_version_1() {
        return Vec::new();
    }
    let histories = histories(outline);
    let found: HashMap<Digest, OldRecord> =
        records.version_1(&histories).into_iter().map(|record| (record.history, record)).collect();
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
        // Where such a record dropped no thinking, it had none after its edits. A reply that has some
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
