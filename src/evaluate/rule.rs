//! Running one rule: select, spare what is protected, edit oldest first, then keep or discard.

use std::sync::Arc;

use super::Run;
use super::expression::{Scope, Subject};
use super::rewrite::Rewrite;
use crate::content::{Content, Slot};
use crate::decisions::{Change, Group, Lookup, RuleDecision, Step};
use crate::document::{Removal, Role};
use crate::language::program::{Rule, SignedThinking, Target};

const THINKING_KEPT: &str = "signed thinking follows it, and signed_thinking is \"keep\"";
const THINKING_AWAITS_TURN: &str = "signed thinking follows it, and signed_thinking = \"drop\" waits for a new turn";
const THINKING_FIXED: &str =
    "signed thinking follows it, which signed_thinking = \"drop\" cannot remove in this format";
const HELD_BY_SERVER: &str = "the server holds the history, so only a result that is not yet sent can change";

/// The entry before which no edit may be made, and why.
type Barrier = Option<(usize, &'static str)>;

impl Run<'_, '_> {
    pub(super) fn rule(&mut self, rule: &Rule, depth: usize) {
        let mut decision = RuleDecision::new(rule, depth);
        let scope = self.scope();
        let mut selected = scope.select(&rule.selection);
        decision.matched = selected.len();
        decision.lookups = scope.into_lookups();
        self.spare(rule, &mut selected, &mut decision);

        let scope = self.scope();
        let drafts = self.draft(rule, scope.selected.get_or_init(|| selected), &scope, &mut decision);
        decision.only_if =
            rule.only_if.as_ref().filter(|_| !drafts.is_empty()).map(|condition| scope.verdict(condition, None));
        decision.lookups.extend(scope.into_lookups());
        if decision.only_if.as_ref().is_none_or(|verdict| verdict.holds) {
            self.commit(rule, drafts, &mut decision);
        }
        Lookup::merge(&mut self.decisions.lookups, &decision.lookups);
        self.decisions.steps.push(Step::Rule(decision));
    }

    /// Takes out what the rule edited on an earlier request, and what is protected from it.
    fn spare(&mut self, rule: &Rule, selected: &mut Vec<usize>, decision: &mut RuleDecision) {
        let mut open = vec![false; self.view.items.len()];
        selected.iter().for_each(|item| open[*item] = true);
        self.view
            .earlier_edits
            .iter()
            .filter(|(_, name)| **name == *rule.name)
            .for_each(|(item, _)| open[*item] = false);
        let protections = &self.program.protections;
        if open.contains(&true) && (0..protections.len()).any(|index| !rule.despite.contains(&index)) {
            for (index, held) in self.protected().iter().enumerate().filter(|(index, _)| !rule.despite.contains(index))
            {
                let items: Vec<usize> = held.iter().copied().filter(|item| std::mem::take(&mut open[*item])).collect();
                if !items.is_empty() {
                    decision.protected.push(Group::protected(&protections[index], items));
                }
            }
        }
        selected.retain(|item| open[*item]);
    }

    fn draft(
        &self,
        rule: &Rule,
        selected: &[usize],
        scope: &Scope<'_>,
        decision: &mut RuleDecision,
    ) -> Vec<(usize, Arc<[Slot]>)> {
        let barrier = self.thinking_barrier();
        let replaces_whole = rule.actions.iter().any(|action| matches!(action.target, Target::Whole));
        let mut drafts = Vec::new();
        for (position, &index) in selected.iter().enumerate() {
            if let Some(until) = rule.until.as_ref().filter(|until| scope.truth(until, Subject::of(index))) {
                decision.until = Some(scope.verdict(until, Subject::of(index)));
                decision.not_reached = selected[position..].to_vec();
                break;
            }
            let item = &self.view.items[index];
            let behind_thinking = barrier.filter(|(entry, _)| item.entry < *entry).map(|(_, reason)| reason);
            let on_server =
                self.view.document.envelope.held_by_server && (item.age > 0 || item.message.role != Role::Result);
            let withheld = behind_thinking.or(on_server.then_some(HELD_BY_SERVER));
            // Only an edit that would change something is worth reporting as withheld.
            let rewrite =
                if withheld.is_some() && replaces_whole { None } else { Some(scope.rewrite(&rule.actions, index)) };
            match (rewrite, withheld) {
                (Some(Rewrite::Unchanged), _) | (None, None) => {}
                (Some(Rewrite::Skipped(reason)), _) => Group::add(&mut decision.skipped, reason, index),
                (_, Some(reason)) => Group::add(&mut decision.withheld, reason, index),
                (Some(Rewrite::Changed(slots)), None) => {
                    let after = Content { message: item.message, slots: Some(&slots) }.bulk();
                    scope.pending.set(scope.pending.get().with(item, self.view.bulk(index), after));
                    drafts.push((index, slots));
                }
            }
        }
        drafts
    }

    fn thinking_barrier(&self) -> Barrier {
        if !self.request.model.binds_thinking {
            return None;
        }
        let signed = self.view.last_thinking(|thinking| thinking.signed)?;
        match self.program.signed_thinking {
            SignedThinking::Keep => Some((signed, THINKING_KEPT)),
            SignedThinking::Drop if !self.view.new_turn => Some((signed, THINKING_AWAITS_TURN)),
            SignedThinking::Drop if self.request.imagined => None,
            SignedThinking::Drop => Some((
                self.view.last_thinking(|thinking| thinking.signed && thinking.removal == Removal::Impossible)?,
                THINKING_FIXED,
            )),
        }
    }

    fn commit(&mut self, rule: &Rule, drafts: Vec<(usize, Arc<[Slot]>)>, decision: &mut RuleDecision) {
        let Some(&(first, _)) = drafts.first() else { return };
        let view = &mut self.view;
        for (item, slots) in drafts {
            let size_before = view.bulk(item).size;
            view.rewrite(item, slots);
            view.new_edits.push((item, Arc::clone(&rule.name)));
            decision.edits.push(Change::new(view, item, size_before));
        }
        let stale = view.last_thinking(|thinking| thinking.signed).is_some_and(|entry| view.items[first].entry < entry);
        if stale && self.request.model.binds_thinking {
            view.drop_thinking(first, view.entries.len(), self.request.imagined);
            view.thinking_dropped_after = Some(view.thinking_dropped_after.map_or(first, |earlier| earlier.min(first)));
        }
        self.protected = None;
    }
}
