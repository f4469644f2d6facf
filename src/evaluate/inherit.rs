//! What a request takes over from the ones before it, and what it leaves for the next.

use std::sync::Arc;

use super::{Request, View};
use crate::cost::PastRequest;
use crate::document::Layout;
use crate::state::{Digest, Edit, Record, State};
use crate::time::{self, Milliseconds};

pub(super) struct Inheritance<'s> {
    pub idle: Option<Milliseconds>,
    pub since_edit: Option<Milliseconds>,
    /// This very request is recorded.
    pub repeats: bool,
    /// The recorded requests that this one extends, newest first, each with its length in entries.
    lineage: Vec<(&'s Record, usize)>,
    history: Option<Digest>,
}

impl<'s> Inheritance<'s> {
    /// Puts the earlier edits into the view.
    pub fn apply(state: Option<&'s State>, request: &Request<'_>, view: &mut View<'s>) -> Self {
        let history = state.and(request.tip).map(|tip| view.document.history_digest(tip));
        let lineage = state.map(|state| lineage(state, view)).unwrap_or_default();
        for (record, length) in lineage.iter().rev() {
            if let Some(item) = record.thinking_dropped_after {
                view.drop_thinking(item, *length, request.imagined);
            }
            // The hash leaves thinking out, so a reply that was generated again can match a record
            // and yet have thinking that was signed without the record's edits.
            let first_edit = record.edits.first().filter(|_| record.bound).and_then(|edit| view.items.get(edit.item));
            let signed = first_edit.and_then(|item| view.last_thinking_in(item.entry..*length, |block| block.signed));
            for edit in &record.edits {
                let item = view.items.get(edit.item).filter(|item| signed.is_none_or(|entry| entry < item.entry));
                let fits = item.is_some_and(|item| {
                    let same_shape =
                        item.message.layout != Layout::Fixed && item.message.blocks.len() == edit.blocks.len();
                    same_shape && view.document.content_digest(item.node) == edit.original
                });
                if fits {
                    view.rewrite(edit.item, Arc::clone(&edit.blocks));
                    view.earlier_edits.extend(edit.rules.iter().map(|rule| (edit.item, &**rule)));
                }
            }
        }

        let mut logged = view.entries.iter().filter_map(|entry| request.exchange(entry.message)?.time);
        let (first_logged, last_logged) = (logged.clone().next(), logged.next_back());
        let previous = lineage.first().and_then(|(record, _)| record.last_sent()).or(last_logged);
        let idle = request.idle.or(time::elapsed(previous, request.now));
        let last_round = lineage.iter().find(|(record, _)| !record.edits.is_empty()).or(lineage.last());
        let since_edit =
            time::elapsed(last_round.and_then(|(record, _)| record.time).or(first_logged), request.now).max(idle);
        let repeats = lineage.first().is_some_and(|(record, _)| Some(record.history) == history);
        Self { idle, since_edit, repeats, lineage, history }
    }

    /// The requests that have left entries in the provider's cache, newest first. Without records,
    /// each reply stands for one.
    pub fn past_requests(&self, request: &Request<'_>, view: &View<'_>) -> Vec<PastRequest> {
        let recorded = self.lineage.iter().map(|(record, length)| {
            let first_change = record.edits.iter().filter_map(|edit| Some(view.items.get(edit.item)?.entry)).min();
            PastRequest { length: *length, time: record.last_sent(), first_change }
        });
        let replies = view.entries.iter().enumerate().rev().filter_map(|(length, entry)| {
            Some(PastRequest { length, time: request.exchange(entry.message)?.time, first_change: None })
        });
        let mut past: Vec<_> = if self.lineage.is_empty() { replies.collect() } else { recorded.collect() };
        // A stated `idle` moves the whole past, so that its newest request is that long ago.
        let stated = request.now.zip(request.idle).map(|(now, idle)| now.saturating_sub(idle));
        if let Some((stated, newest)) = stated.zip(past.first().and_then(|newest| newest.time)) {
            past.iter_mut()
                .for_each(|past| past.time = past.time.map(|time| time.saturating_sub(newest).saturating_add(stated)));
        }
        past
    }

    pub fn record(&self, request: &Request<'_>, view: &View<'_>) -> Option<Record> {
        let newest = self.lineage.first().map(|(record, _)| *record);
        if self.repeats {
            return newest.map(|record| Record { repeated: record.repeated.max(request.now), ..record.clone() });
        }
        let mut made = view.new_edits.clone();
        made.sort_by_key(|(item, _)| *item);
        let edits = made.chunk_by(|left, right| left.0 == right.0).filter_map(|made| {
            let (index, item) = (made[0].0, &view.items[made[0].0]);
            let rules = made.iter().map(|(_, rule)| Arc::clone(rule)).collect();
            Some(Edit {
                item: index,
                original: view.document.content_digest(item.node),
                rules,
                blocks: item.slots.clone()?,
            })
        });
        Some(Record {
            history: self.history?,
            parent: newest.map(|record| record.history),
            time: request.now,
            repeated: None,
            edits: edits.collect(),
            thinking_dropped_after: view.thinking_dropped_after,
            bound: request.model.binds_thinking && !made.is_empty(),
        })
    }
}

/// The longest recorded prefix of the history, and then that record's own ancestors: a prefix that
/// was recorded later is none of them.
fn lineage<'s>(state: &'s State, view: &View<'_>) -> Vec<(&'s Record, usize)> {
    let mut lineage: Vec<(&Record, usize)> = Vec::new();
    for (index, entry) in view.entries.iter().enumerate().rev().filter(|(_, entry)| entry.message.is_in_history_hash())
    {
        let history = view.document.history_digest(entry.node);
        if lineage.last().is_none_or(|(child, _)| child.parent == Some(history)) {
            lineage.extend(state.get(history).map(|record| (record, index + 1)));
        }
    }
    lineage
}
