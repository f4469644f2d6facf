//! Finding a conversation whose client has cleared a result or dropped some thinking, so that no
//! key matches, without taking a look-alike's records for its own.
//!
//! Every candidate has the request's text, calls and call ids. It is ruled out by a difference that
//! no client makes, and the rest are ranked by how well their details agree.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::lineage::with_ancestors;
use super::outline::ordinals;
use super::{Ordinal, Outline, Record, Records};
use crate::base::Digest;

/// A record with the request's whole history can only show that it is a repeat, so no earlier edit
/// hangs on it. A batch that asks one question about many images leaves thousands of those.
const MOST_OF_WHOLE_HISTORY: usize = 32;

/// A recorded request with its ancestors, held against the request at hand.
pub(super) struct Candidate {
    /// Oldest first.
    pub records: Vec<Arc<Record>>,
    /// The messages at which the request has something that none of the records saw.
    pub changed: Vec<Ordinal>,
    /// The messages at which the request is still as the records first saw it.
    unchanged: Vec<Ordinal>,
    /// At how many messages the request lacks thinking that the records saw.
    lost_thinking: usize,
}

/// What a lineage has seen of one message.
#[derive(Clone, Default)]
struct Seen {
    /// The first sighting first.
    contents: SmallVec<[Option<Digest>; 1]>,
    signatures: SmallVec<[Digest; 1]>,
}

/// The lineage that agrees best with the request. `exact` is the longest record whose key matches.
pub(super) fn best(records: &dyn Records, outline: &Outline<'_>, exact: Option<&Record>) -> Option<Candidate> {
    let longer = exact.map_or(0, |exact| exact.length)..outline.length();
    let ends: HashMap<Digest, Ordinal> =
        ordinals(longer).map(|ordinal| (outline.key(ordinal).history, ordinal)).collect();
    let (whole, shorter): (Vec<Digest>, Vec<Digest>) =
        ends.keys().partition(|history| ends[*history].index() + 1 == outline.length());
    let mut keys = records.look_alikes(&shorter, usize::MAX);
    keys.extend(records.look_alikes(&whole, MOST_OF_WHOLE_HISTORY));
    keys.sort_by_key(|key| (Reverse(ends.get(&key.history)), *key));

    // An ancestor never competes with its descendant, which also keeps the search linear.
    let (mut candidates, mut settled) = (Vec::new(), HashSet::default());
    for key in keys.into_iter().chain(exact.map(|exact| exact.key)) {
        if settled.contains(&key) {
            continue;
        }
        let Some(newest) = records.last_of(&[key]) else { continue };
        let lineage = with_ancestors(records, newest);
        let compared = compare(&lineage, outline);
        let parted_at = compared.as_ref().err().map_or(0, |ordinal| ordinal.index());
        settled.extend(lineage.iter().filter(|record| record.length > parted_at).map(|record| record.key));
        candidates.extend(compared.ok());
    }

    // Where one lineage first saw exactly what the request has, no client has cleared anything. So
    // another lineage that differs there is another conversation.
    let explained: HashSet<Ordinal> = candidates.iter().flat_map(|candidate| &candidate.unchanged).copied().collect();
    candidates.into_iter().min_by_key(|candidate| {
        let (length, time) = candidate.records.last().map_or((0, None), |newest| (newest.length, newest.last_used()));
        let contradictions = candidate.changed.iter().filter(|ordinal| explained.contains(ordinal)).count();
        let unrecorded = outline.newest_reply.start.saturating_sub(length);
        (contradictions, unrecorded, candidate.changed.len() + candidate.lost_thinking, Reverse((length, time)))
    })
}

/// Fails with the message at which the lineage proves to be another conversation's.
fn compare(records: &[Arc<Record>], outline: &Outline<'_>) -> Result<Candidate, Ordinal> {
    let length = records.last().map_or(0, |newest| newest.length).min(outline.length());
    let mut all_seen: IndexVec<Ordinal, Seen> = index_vec![Seen::default(); length];
    for witness in records.iter().flat_map(|record| &record.witnesses) {
        if let Some(seen) = all_seen.get_mut(witness.message) {
            seen.contents.push(witness.content);
            seen.signatures.extend_from_slice(&witness.signatures);
        }
    }

    let mut candidate =
        Candidate { records: records.to_vec(), changed: Vec::new(), unchanged: Vec::new(), lost_thinking: 0 };
    for (ordinal, seen) in all_seen.iter_enumerated() {
        let content = outline.content(ordinal);
        let has_other_content = content.is_some() && !seen.contents.contains(&content);
        let has_other_thinking = outline.signatures(ordinal).any(|signature| !seen.signatures.contains(&signature));

        // Clients clear only what a model has seen.
        let is_other_result = has_other_content && ordinal >= outline.newest_reply.end;
        // A client may bring back thinking that it left out for another model, but never swaps it.
        let is_other_reply =
            has_other_thinking && (!seen.signatures.is_empty() || ordinal >= outline.newest_reply.start);
        if is_other_result || is_other_reply {
            return Err(ordinal);
        }

        if has_other_content || has_other_thinking {
            candidate.changed.push(ordinal);
        } else if seen.contents.first().is_none_or(|first| *first == content) {
            candidate.unchanged.push(ordinal);
        }
        candidate.lost_thinking += usize::from(outline.signatures(ordinal).count() < seen.signatures.len());
    }
    Ok(candidate)
}
