//! What a request takes over from the ones before it, and what it leaves for the next.

use std::sync::Arc;

use super::{Draft, ItemIndex};
use crate::base::Digest;
use crate::conversation::{Layout, MessageIndex, Role};
use crate::evaluate::Request;
use crate::evaluate::safety::signed_thinking;
use crate::language::program::{ItemKind, Kinds, Program};
use crate::state::{Edit, Lineage, Outline, Part, Record, thinking_digest};

/// A request's place among the recorded ones.
#[derive(Clone, Copy)]
pub(crate) struct Inheritance<'i> {
    pub outline: &'i Outline<'i>,
    pub lineage: &'i Lineage,
}

impl<'i> Inheritance<'i> {
    /// A request has an outline only if its host keeps records.
    pub fn of(outline: &'i Option<Outline<'i>>, lineage: &'i Lineage) -> Option<Self> {
        outline.as_ref().map(|outline| Self { outline, lineage })
    }

    /// The newest recorded request that this history has a reply to.
    pub fn answered(self) -> Option<&'i Record> {
        self.lineage
            .records
            .iter()
            .map(|record| &**record)
            .rfind(|record| record.length <= self.outline.newest_reply.start)
    }

    /// Where in the history a record's request ended.
    pub fn end(&self, record: &Record) -> MessageIndex {
        self.outline.end(record.length)
    }

    pub fn first_change(&self, record: &Record) -> Option<MessageIndex> {
        self.outline.index(record.edits.iter().find(|edit| !edit.presumed)?.message)
    }

    /// The kinds of item that the earlier edits are of, beside prompts and results.
    pub fn kinds(self) -> Kinds {
        let edits = self.lineage.records.iter().flat_map(|record| &record.edits);
        edits.fold(Kinds::default(), |kinds, edit| match edit.part {
            Part::Blocks => kinds,
            Part::Aside => kinds.with(Kinds::of(&[ItemKind::Aside])),
            Part::Thinking => kinds.with(Kinds::of(&[ItemKind::Thinking])),
            Part::Call(_) => kinds.with(Kinds::of(&[ItemKind::Call])),
        })
    }

    /// Puts the earlier edits into the draft, which has those of the first `applied` records already.
    pub fn apply(&self, applied: usize, request: &Request<'_>, draft: &mut Draft<'_>) {
        for witness in self.lineage.witnesses(applied).filter(|witness| !witness.signatures.is_empty()) {
            let witnessed = &mut draft.messages[self.outline.messages_at(witness.message)];
            witnessed.iter_mut().for_each(|message| message.is_bound = witness.bound);
        }
        let (mut has_removals, gets_thinking_back) = (false, request.demands_thinking());
        for record in self.lineage.records[applied..].iter().filter(|record| record.changes_something()) {
            let fitting = record.edits.iter().filter_map(|edit| Some((self.fitting_item(edit, draft)?, edit)));
            let (removals, others): (Vec<_>, Vec<_>) = fitting.partition(|(_, edit)| edit.part == Part::Thinking);
            let redo = |draft: &mut Draft<'_>, item: ItemIndex, edit: &Edit| {
                draft.rewrite(item, Arc::clone(&edit.blocks));
                edit.rules.iter().for_each(|rule| draft.note_earlier_edit(item, rule));
            };
            if gets_thinking_back {
                others.into_iter().for_each(|(item, edit)| redo(draft, item, edit));
                continue;
            }
            has_removals |= !removals.is_empty();
            // Thinking that a rule removed stands in the way of no other edit of its request.
            removals.into_iter().for_each(|(item, edit)| redo(draft, item, edit));
            let end = self.end(record);
            if let Some(stale) = record.stale_from {
                draft.drop_thinking(self.outline.end(stale.index()).min(end)..end, request);
            }
            let items = others.iter().filter(|(_, edit)| !edit.presumed).map(|(item, _)| *item).collect();
            let lapsed = signed_thinking::follow_earlier_edits(draft, request, items, end, record.drops_thinking);
            for (item, edit) in others {
                if edit.presumed || !lapsed.as_ref().is_some_and(|barrier| barrier.stops(draft, item)) {
                    redo(draft, item, edit);
                }
            }
        }
        if has_removals {
            signed_thinking::mend_chain(draft, request);
        }
        self.drop_stale_thinking(request, draft);
    }

    /// Drops thinking that is stale although no new edit has made it so, and notes that for the record.
    fn drop_stale_thinking(&self, request: &Request<'_>, draft: &mut Draft<'_>) {
        let end = draft.messages.next_idx();
        if request.has_stale_thinking {
            draft.drop_thinking(draft.first_read..end, request);
            draft.stale_from = Some(draft.first_read);
        } else if let Some(start) = self.start_of_absence(request, draft)
            && signed_thinking::drop_if_bound(draft, request, start..end)
        {
            draft.stale_from = Some(start);
        }
    }

    /// Where an edited conversation went on without us, and so had its thinking signed without the edits.
    fn start_of_absence(&self, request: &Request<'_>, draft: &Draft<'_>) -> Option<MessageIndex> {
        let newest = self.lineage.newest().filter(|newest| newest.length < self.outline.newest_reply.start)?;
        let end = self.end(newest);
        let start = end + draft.messages[end..].iter().position(|message| message.original.role != Role::Assistant)?;
        let first_edited =
            draft.items.iter().find(|item| item.edits.is_some() && item.kind != ItemKind::Thinking)?.index;
        // Without the edits, the provider would have refused thinking that was signed with them. So if
        // there is some, those requests did have the edits, and only their records are missing.
        (!signed_thinking::has_bound(draft, request, first_edited.min(start)..start)).then_some(start)
    }

    /// An edit lapses once the client sends other content in its place.
    fn fitting_item(&self, edit: &Edit, draft: &Draft<'_>) -> Option<ItemIndex> {
        self.outline.index(edit.message)?;
        let mut there = draft.items_in(self.outline.messages_at(edit.message));
        let item = match edit.part {
            Part::Call(nth) => there.filter(|item| draft.items[*item].kind == ItemKind::Call).nth(nth)?,
            _ => there.find(|item| self.identify(*item, draft) == (edit.part, edit.original))?,
        };
        let message = draft.items[item].message;
        (message.layout != Layout::Fixed && message.blocks.len() == edit.blocks.len()).then_some(item)
    }

    /// Which part of its message an item is, and the hash of whatever the history's own does not cover.
    fn identify(&self, item: ItemIndex, draft: &Draft<'_>) -> (Part, Digest) {
        let index = draft.items[item].index;
        match draft.items[item].kind {
            ItemKind::Prompt | ItemKind::Result => {
                (Part::Blocks, self.outline.content(self.outline.ordinal(index)).expect("each has an ordinal"))
            }
            ItemKind::Aside => (Part::Aside, Digest::default()),
            ItemKind::Thinking => (Part::Thinking, thinking_digest(draft.messages[index].original)),
            ItemKind::Call => {
                let first = draft.items_in(index..index + 1).find(|first| draft.items[*first].kind == ItemKind::Call);
                (Part::Call(item.index() - first.unwrap_or(item).index()), Digest::default())
            }
        }
    }

    /// The records that the state lacks, with the request's own last.
    pub fn new_records(&self, program: &Program, request: &Request<'_>, draft: &Draft<'_>) -> Vec<Arc<Record>> {
        let mut made: Vec<_> = draft
            .new_edits
            .iter()
            .enumerate()
            .map(|(nth, (item, rule))| (*item, rule, nth < draft.presumed_edits))
            .collect();
        made.sort_by_key(|(item, ..)| *item);
        let edits = made.chunk_by(|left, right| left.0 == right.0).map(|made| {
            let (item, (part, original)) = (&draft.items[made[0].0], self.identify(made[0].0, draft));
            Edit {
                message: self.outline.ordinal(item.index),
                part,
                original,
                rules: made.iter().map(|(_, rule, _)| Arc::clone(rule)).collect(),
                blocks: item.edits.clone().expect("a rule has edited it"),
                presumed: made.iter().all(|(.., is_presumed)| *is_presumed),
            }
        });
        let stale_from = draft.stale_from.map(|index| self.outline.ordinal(index));
        let changes = Record {
            edits: edits.collect(),
            drops_thinking: draft.drops_thinking,
            stale_from,
            loose_redactions: std::num::NonZeroUsize::new(draft.loose_redactions),
            ..Record::default()
        };
        let own = self.lineage.record(&request.dispatch(program), changes);
        self.lineage.adopted.iter().cloned().chain(own.map(Arc::new)).collect()
    }
}
