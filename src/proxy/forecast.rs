//! A request as it would have been without its edits, or with them. The provider reports only on
//! the one that was sent. The other is worked out from that report, so that whatever the cache did
//! for reasons of its own happens to both, and a request with no edit differs in nothing.

use foldhash::HashMap;

use super::files::archived_under;
use crate::conversation::{MessageIndex, Role};
use crate::evaluate::{Inheritance, ItemIndex, Scope};
use crate::language::program::ItemKind;
use crate::pricing::Rates;

/// A place in a prompt is estimated from its end, and may be off by this share.
const SLACK: f64 = 0.1;
/// Two results that are alike but shorter than this may be so by chance.
const SHORTEST_REPEAT: usize = 200;

/// Which of the two the provider gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    Pruned,
    AsItCame,
}

/// A request's tokens, and how many of them came from the cache.
#[derive(Clone, Copy)]
pub(super) struct PromptUse {
    pub tokens: f64,
    pub read: f64,
}

/// Sizes are in billed characters, since the reply may yet improve the calibration.
pub(super) struct Forecast {
    pub rates: Rates,
    /// The pruned request, with its system prompt and tools.
    pub size: f64,
    pub original_size: f64,
    /// What edits have taken from the newest reply and the messages after it.
    pub removed_from_new: usize,
    /// The model made the newest calls only to get back what had been pruned.
    pub is_repeat_step: bool,
    /// Newest first.
    differences: Vec<SizeDifference>,
    /// If this request changes what an earlier one sent: how much of its end the biller expects
    /// not to be cached without that change, and with it.
    tails: Option<[f64; 2]>,
}

/// A message that would be larger without pruning, or that would not be there at all.
struct SizeDifference {
    removed: f64,
    /// From its middle to the end of the pruned request.
    distance: f64,
    /// No earlier request had it, so it cannot be cached.
    is_new: bool,
}

impl Forecast {
    pub fn is_edited(&self) -> bool {
        !self.differences.is_empty()
    }

    pub fn changes_history(&self) -> bool {
        self.tails.is_some()
    }

    /// `sent` is the pruned request.
    pub fn unpruned(&self, sent: PromptUse, tokens_per_char: f64) -> PromptUse {
        let mut tail = (sent.tokens - sent.read) / tokens_per_char;
        // A provider that had nothing cached, against the biller's word, would have had nothing for the other.
        if let Some([without_change, _]) = self.tails.filter(|[_, with]| sent.read > 0.0 || with.is_infinite()) {
            tail = tail.min(without_change);
        }
        let was_read = |it: &&SizeDifference| !it.is_new && it.distance >= tail * (1.0 - SLACK);
        let removed_from_read: f64 = self.differences.iter().filter(was_read).map(|it| it.removed).sum();
        let removed: f64 = self.differences.iter().map(|it| it.removed).sum();
        let read = sent.tokens - tail * tokens_per_char;
        PromptUse {
            tokens: (sent.tokens + removed * tokens_per_char).max(0.0),
            read: if read < 1.0 { 0.0 } else { read + removed_from_read * tokens_per_char },
        }
    }

    /// `sent` is the request without its edits, as in a shadow run.
    pub fn pruned(&self, sent: PromptUse, tokens_per_char: f64) -> PromptUse {
        let sent_tail = (sent.tokens - sent.read) / tokens_per_char;
        let (mut removed, mut tail) = (0.0, sent_tail);
        for difference in &self.differences {
            let distance = difference.distance + removed + difference.removed / 2.0;
            if difference.is_new || sent.read == 0.0 || distance < sent_tail * (1.0 - SLACK) {
                tail -= difference.removed;
            }
            removed += difference.removed;
        }
        let tokens = (sent.tokens - removed * tokens_per_char).max(0.0);
        // As a share, since pruned messages are mostly the provider's framing, which no size counts.
        let rewritten = self.tails.map_or(0.0, |[_, with_change]| (with_change / self.size).min(1.0) * tokens);
        PromptUse { tokens, read: (tokens - rewritten.max(tail * tokens_per_char)).max(0.0) }
    }
}

impl Forecast {
    pub fn new(scope: &Scope<'_>, delivery: Delivery) -> Forecast {
        let (messages, preamble) = (&scope.draft.messages, scope.draft.document.envelope.preamble);
        let newest_reply = messages.rposition(|message| message.original.role == Role::Assistant);
        let repeats = if delivery == Delivery::Pruned { repeated_results(scope) } else { Vec::new() };
        let (mut differences, mut later, mut removed_from_new) = (Vec::new(), 0.0, 0);
        for (index, message) in messages.iter_enumerated().rev() {
            let (size, is_new) = (message.bulk.billed as f64, Some(index) >= newest_reply);
            let unpruned = if repeats.binary_search(&index).is_ok() { 0 } else { message.original_bulk.billed };
            if unpruned != message.bulk.billed {
                differences.push(SizeDifference {
                    removed: unpruned as f64 - size,
                    distance: later + size / 2.0,
                    is_new,
                });
            }
            removed_from_new +=
                if is_new { message.original_bulk.billed.saturating_sub(message.bulk.billed) } else { 0 };
            later += size;
        }
        let new_repeats = repeats.iter().filter(|index| Some(**index) > newest_reply).count();
        let change = scope.draft.first_change().filter(|change| Some(*change) < newest_reply);
        Forecast {
            rates: scope.request.rates(),
            size: (preamble + scope.draft.total.billed) as f64,
            original_size: (preamble + scope.draft.original_total.billed) as f64,
            removed_from_new,
            is_repeat_step: new_repeats > 0
                && newest_reply.is_some_and(|reply| messages[reply].original.calls.len() == new_repeats),
            differences,
            tails: change.map(|change| [None, Some(change)].map(|change| scope.uncached_chars(change))),
        }
    }
}

/// The results that say just what an earlier one had, after that one was edited, or that come from the archive.
fn repeated_results(scope: &Scope<'_>) -> Vec<MessageIndex> {
    let Some(inheritance) = scope.inheritance.filter(|_| !scope.draft.earlier_edits.is_empty()) else {
        return Vec::new();
    };
    let (edited_from, archive) =
        (edited_from(inheritance), scope.request.archive.map(|_| archived_under(inheritance.lineage)));
    let reads_archive = |item: ItemIndex| {
        let arguments = || scope.draft.call(item)?.arguments.source();
        archive.iter().flatten().any(|name| arguments().is_some_and(|source| source.contains(name)))
    };
    let (mut newest_copies, mut repeats) = (HashMap::<_, ItemIndex>::default(), Vec::new());
    for (index, item) in scope.draft.items.iter_enumerated() {
        if item.kind == ItemKind::Result && reads_archive(index) {
            repeats.push(item.index);
            continue;
        } else if item.kind != ItemKind::Result || scope.draft.original_bulk(index).size < SHORTEST_REPEAT {
            continue;
        }
        let tool = scope.draft.call(index).map(|call| call.tool.source());
        let earlier = newest_copies.insert((tool, scope.request.cached.fingerprints()[item.node].content), index);
        // One that was cut before the model saw it is cut the same way again, and brings nothing back.
        let is_gone = |earlier: ItemIndex| {
            let earlier = &scope.draft.items[earlier];
            let was_seen_whole = |from: &MessageIndex| {
                scope.draft.messages[earlier.index..*from].iter().any(|later| later.original.role == Role::Assistant)
            };
            edited_from.get(&earlier.index).is_some_and(|from| *from <= item.index && was_seen_whole(from))
        };
        repeats.extend(earlier.is_some_and(is_gone).then_some(item.index));
    }
    repeats
}

/// For each message with an earlier edit, how long the history was when it got its first.
fn edited_from(inheritance: Inheritance<'_>) -> HashMap<MessageIndex, MessageIndex> {
    let records = inheritance.lineage.records.iter().rev();
    let edits = records.flat_map(|record| record.edits.iter().map(move |edit| (edit, record)));
    edits
        .filter_map(|(edit, record)| Some((inheritance.outline.index(edit.message)?, inheritance.end(record))))
        .collect()
}
