//! The guards' work as edits. No guard needs a record, but a record keeps a secret out after its guard
//! has left the policy, and shows whether thinking was signed over the secret.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;

use super::guards::Replacing;

use super::signed_thinking;
use crate::conversation::{Block, BlockEdit, BlockKind, Layout, MessageIndex, Redacted, Redaction, Role};
use crate::evaluate::trace::{Change, Decision, RuleDecision};
use crate::evaluate::{Draft, ItemIndex, Run, Scope};
use crate::json::Text;

struct GuardsEdit {
    item: ItemIndex,
    blocks: Arc<[BlockEdit]>,
    rules: Vec<Arc<str>>,
    size_before: usize,
    /// A record shows that a model has answered the item as it was before.
    was_answered: bool,
}

impl Scope<'_> {
    /// An item's blocks with the guards run on what rules wrote there, and the rules whose guards that took.
    pub(in crate::evaluate) fn guard_edits(
        &self,
        item: ItemIndex,
        edits: &[BlockEdit],
    ) -> Option<(Vec<BlockEdit>, Vec<Arc<str>>)> {
        if self.program.guards.is_empty() {
            return None;
        }
        let (mut replacing, mut guarded) = (Replacing::new(self, item), None);
        for (index, edit) in edits.iter().enumerate() {
            if let BlockEdit::Text(text) = edit
                && let Some(text) = replacing.written_text(text, || self.saved_path(item))
            {
                guarded.get_or_insert_with(|| edits.to_vec())[index] = BlockEdit::Text(text);
            }
        }
        Some((guarded?, replacing.rules))
    }

    /// An item that has no edit yet, if the guards' pass has changed its text.
    fn redacted_item(&self, item: ItemIndex) -> Option<(Vec<BlockEdit>, Vec<&Redaction>)> {
        let (redacted, message) = (self.request.redacted?, self.draft.items[item].message);
        let over = |block: &Block<'_>| match block.kind {
            BlockKind::Text(_) if message.layout != Layout::Fixed => redacted.over(block.target),
            _ => &[],
        };
        let redactions: Vec<_> = message.blocks.iter().flat_map(over).collect();
        let edit = |block: &Block<'_>| match &block.kind {
            BlockKind::Text(text) if !over(block).is_empty() => BlockEdit::Text(Text::new(&text.decode())),
            _ => BlockEdit::Kept,
        };
        (!redactions.is_empty()).then(|| (message.blocks.iter().map(edit).collect(), redactions))
    }

    fn guards_edit(&self, item: ItemIndex, answered: MessageIndex) -> Option<GuardsEdit> {
        let (size, was_answered) = (self.draft.bulk(item).size, self.draft.items[item].index < answered);
        let (blocks, rules, freed) = match &self.draft.items[item].edits {
            Some(earlier) => self.guard_edits(item, earlier).map(|(blocks, rules)| (blocks, rules, 0))?,
            None => {
                let (blocks, redactions) = self.redacted_item(item)?;
                let rules = redactions.iter().flat_map(|redaction| redaction.rules.clone()).collect();
                (blocks, rules, redactions.iter().map(|redaction| redaction.freed).sum())
            }
        };
        Some(GuardsEdit {
            item,
            blocks: blocks.into(),
            rules,
            size_before: size.saturating_add_signed(freed),
            was_answered,
        })
    }
}

/// For each guard's redaction of a value that is no item's text, the message that holds it. One outside
/// the history counts as the first message's.
fn loose(redacted: &Redacted, draft: &Draft<'_>) -> Vec<MessageIndex> {
    let mut places: HashMap<usize, Option<MessageIndex>> = HashMap::default();
    for (index, message) in draft.messages.iter_enumerated() {
        for redaction in redacted.over(message.original.span) {
            places.entry(redaction.new.start()).or_insert(Some(index));
        }
    }
    let editable = draft.items.iter().filter(|item| item.is_message() && item.message.layout != Layout::Fixed);
    for block in editable.flat_map(|item| &item.message.blocks).filter(|block| matches!(block.kind, BlockKind::Text(_)))
    {
        places.extend(redacted.over(block.target).iter().map(|redaction| (redaction.new.start(), None)));
    }
    let place = |redaction: &Redaction| *places.get(&redaction.new.start()).unwrap_or(&Some(MessageIndex::new(0)));
    redacted.redactions.iter().flat_map(|redaction| redaction.rules.iter().filter_map(|_| place(redaction))).collect()
}

impl Run<'_, '_> {
    /// Drops the thinking that was signed over other redactions than today's, where no edit would show that.
    /// A replay needs none of this, since all its requests have the same guards.
    fn follow_loose_redactions(&mut self) {
        let Some(inheritance) = self.inheritance.filter(|_| self.request.is_whole_document) else { return };
        let loose = self.request.redacted.map_or_else(Vec::new, |redacted| loose(redacted, &self.draft));
        self.draft.loose_redactions = loose.len();
        let Some(answered) = inheritance.answered() else { return };
        let (end, recorded) = (inheritance.end(answered), answered.loose_redactions.map_or(0, usize::from));
        let first = match loose.iter().filter(|index| **index < end).count().cmp(&recorded) {
            Ordering::Equal => return,
            Ordering::Greater => loose.into_iter().fold(end, Ord::min),
            Ordering::Less => self.draft.first_read,
        };
        let later = first..self.draft.messages.next_idx();
        if signed_thinking::drop_if_bound(&mut self.draft, self.request, later) {
            self.draft.stale_from = self.draft.stale_from.into_iter().chain([first]).min();
        }
    }

    /// Runs before any rule, and also where no rule may.
    pub(in crate::evaluate) fn guards(&mut self) {
        self.follow_loose_redactions();
        if self.program.guards.is_empty() {
            return;
        }
        let new_messages = self.draft.first_added()..self.draft.messages.next_idx();
        let answered =
            self.inheritance.and_then(|found| Some(found.end(found.answered()?))).unwrap_or(MessageIndex::new(0));
        let (scope, items) = (self.scope(), self.draft.items_in(new_messages.clone()));
        let items = items.filter(|item| self.draft.items[*item].is_message());
        let mut edits: Vec<_> = items.filter_map(|item| scope.guards_edit(item, answered)).collect();
        let mut decisions: Vec<_> = scope.open_guards().map(RuleDecision::of_guard).collect();
        decisions.dedup_by(|later, earlier| later.name == earlier.name);

        edits.sort_by_key(|edit| edit.was_answered);
        for GuardsEdit { item, blocks, rules, size_before, was_answered } in &edits {
            self.draft.rewrite(*item, Arc::clone(blocks));
            for decision in decisions.iter_mut().filter(|decision| rules.contains(&decision.name)) {
                self.draft.new_edits.push((*item, Arc::clone(&decision.name)));
                self.draft.presumed_edits += usize::from(!was_answered);
                decision.matched += 1;
                decision.edits.push(Change::new(&self.draft, *item, *size_before));
            }
        }
        self.decisions.steps.extend(decisions.into_iter().map(Decision::Rule));
        let answered: Vec<_> = edits.iter().filter(|edit| edit.was_answered).map(|edit| edit.item).collect();
        signed_thinking::follow_new_edits(&mut self.draft, self.request, &answered);

        // A server's tool wrote that part of the reply, so the reply's own thinking was signed over the secret.
        for index in (new_messages.start.index()..new_messages.end.index()).map(MessageIndex::new) {
            let reply = self.draft.messages[index].original;
            if reply.role == Role::Assistant && self.request.redacted.is_some_and(|it| !it.over(reply.span).is_empty())
            {
                signed_thinking::drop_if_bound(&mut self.draft, self.request, index..index + 1);
            }
        }
    }
}
