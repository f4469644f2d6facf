//! Running one rule: select, spare what is protected, edit oldest first, then keep or discard.

use std::sync::Arc;

use super::decisions::{Change, Decision, Group, Lookup, RuleDecision, Verdict};
use super::expression::{Scope, Subject};
use super::rewrite::Rewrite;
use super::shortlist::Among;
use super::signed_thinking::{self, Barrier};
use super::{ItemIndex, Reach, Run, removal};

use crate::conversation::{BlockEdit, Content};
use crate::language::program::{ItemKind, Rule};

const REFUSED: &str = "the provider has refused such an edit for this model";

/// An item, and what a rule would make of it.
type Proposal = (ItemIndex, Arc<[BlockEdit]>);

impl Run<'_, '_> {
    pub(super) fn rule(&mut self, rule: &Rule, depth: usize) {
        let mut decision = RuleDecision::new(rule, depth);
        let mut scope = self.scope();
        // What the server ignores is worth no edit, but it is still sent, so a redaction must reach it.
        scope.includes_ignored = rule.is_redaction();
        let mut selected = match self.request.detail.is_brief() {
            true => self.select_open(rule, &scope),
            false => scope.select(&rule.selection, rule.is_redaction()),
        };
        decision.matched = selected.len();
        decision.lookups = scope.into_lookups();
        self.spare(rule, &mut selected, &mut decision);

        let scope = self.scope();
        let proposals = self.propose(rule, scope.selected.get_or_init(|| selected), &scope, &mut decision);
        if !proposals.is_empty() {
            decision.only_if = rule.only_if.as_ref().map(|condition| scope.verdict(condition, None));
        }
        let is_kept = decision.only_if.as_ref().is_none_or(|verdict| verdict.holds);
        let archived =
            proposals.iter().filter(|_| is_kept && self.request.archive.is_some()).filter_map(|(item, edits)| {
                scope.archived(*item, Content { edits: Some(edits), ..self.draft.items[*item].content() })
            });
        let archived: Vec<_> = archived.collect();
        let has_overgrown = scope.has_overgrown.get();
        decision.lookups.extend(scope.into_lookups());
        self.has_overgrown = has_overgrown;
        if is_kept {
            self.draft.archived.extend(archived);
            self.commit(rule, proposals, &mut decision);
        }
        if let Some(until) = rule.until.as_ref().filter(|_| rule.is_budget) {
            decision.unmet = Some(self.scope().verdict(until, None)).filter(|verdict| !verdict.holds).map(Box::new);
            let note = |unmet: &Verdict| {
                format!("`{}` has done all it may, and its budget is not met: {}", rule.name, unmet.deciding_reasons())
            };
            self.decisions.notes.extend(decision.unmet.as_deref().map(note));
        }
        Lookup::merge(&mut self.decisions.lookups, &decision.lookups);
        self.decisions.steps.push(Decision::Rule(decision));
    }

    /// The rule's selection, less old items that it is known to leave as they are.
    fn select_open(&self, rule: &Rule, scope: &Scope<'_>) -> Vec<ItemIndex> {
        let was_edited = self.draft.edited_earlier_by(&rule.name);
        // Otherwise even an item that stays can bear on the others, or be changed on a later request.
        let goes_by_item = rule.until.is_none() && !rule.reads_selected && !rule.effect.is_volatile();
        let stays = |item: ItemIndex| match self.draft.items[item].kind {
            ItemKind::Thinking => !matches!(scope.remove_thinking(item), Rewrite::Changed(_)),
            // That nearly always changes something, and is not worth working out before it is wanted.
            ItemKind::Prompt | ItemKind::Result if rule.effect.replaces_whole() => false,
            _ => matches!(scope.rewrite(rule, item), Rewrite::Unchanged),
        };
        let may_matter =
            |item| !was_edited(item) && scope.may_select(&rule.selection, item) && !(goes_by_item && stays(item));
        scope.select_shortlisted(rule, &rule.selection, rule.is_redaction(), may_matter)
    }

    /// Takes out what the rule edited on an earlier request, and what is protected from it.
    fn spare(&mut self, rule: &Rule, selected: &mut Vec<ItemIndex>, decision: &mut RuleDecision) {
        let was_edited = self.draft.edited_earlier_by(&rule.name);
        selected.retain(move |item| !was_edited(*item));
        for (index, protection) in self.program.protections.iter().enumerate() {
            if selected.is_empty() || rule.despite.contains(&index) {
                continue;
            }
            let held = if self.request.detail.is_brief() {
                let scope = self.scope();
                let held = scope.select_among(&protection.selection, true, &Among::only(selected));
                decision.lookups.extend(scope.into_lookups());
                held
            } else {
                let all = &self.protected()[index];
                all.iter().copied().filter(|item| selected.binary_search(item).is_ok()).collect()
            };
            if !held.is_empty() {
                selected.retain(|item| held.binary_search(item).is_err());
                decision.protected.push(Group::protected(protection, &held, &self.draft));
            }
        }
    }

    fn propose(
        &self,
        rule: &Rule,
        selected: &[ItemIndex],
        scope: &Scope<'_>,
        decision: &mut RuleDecision,
    ) -> Vec<Proposal> {
        if selected.is_empty() {
            return Vec::new();
        }
        let barrier = signed_thinking::barrier(&self.draft, self.request, self.program.signed_thinking);
        let replaces_whole = rule.effect.replaces_whole();
        let in_mid_chain = match selected.iter().any(|item| self.draft.items[*item].kind == ItemKind::Thinking) {
            true => signed_thinking::in_mid_chain(&self.draft, self.request, |item| {
                let is_allowed =
                    selected.binary_search(&item).is_ok() && self.reason_to_withhold(rule, item, None).is_none();
                is_allowed && matches!(scope.remove_thinking(item), Rewrite::Changed(_))
            }),
            false => Vec::new(),
        };
        let mut proposals = Vec::new();
        for (reached, &item) in selected.iter().enumerate() {
            if let Some(until) = rule.until.as_ref().filter(|until| scope.truth(until, Subject::of(item))) {
                decision.until = Some(scope.verdict(until, Subject::of(item)));
                if !self.request.detail.is_brief() {
                    decision.not_reached = selected[reached..].iter().map(|item| self.draft.name(*item)).collect();
                }
                break;
            }
            let withheld = self.reason_to_withhold(rule, item, barrier.as_ref());
            let withheld = withheld.or(in_mid_chain.binary_search(&item).is_ok().then_some(signed_thinking::CHAINED));
            let name = self.draft.name(item);
            // A whole replacement nearly always changes something, so it need not be worked out to be withheld.
            if let (Some(reason), true) = (withheld, replaces_whole && self.draft.items[item].is_message()) {
                Group::add(&mut decision.withheld, reason, name);
                continue;
            }
            match (scope.rewrite(rule, item), withheld) {
                (Rewrite::Unchanged, _) => {}
                (Rewrite::Skipped(reason), _) => Group::add(&mut decision.skipped, &reason, name),
                (Rewrite::Changed(_), Some(reason)) => Group::add(&mut decision.withheld, reason, name),
                (Rewrite::Changed(edits), None) => {
                    let after = self.draft.bulk_with(item, Some(&edits));
                    scope.pending.set(scope.pending.get().with(&self.draft, item, after));
                    proposals.push((item, edits));
                }
            }
        }
        proposals
    }

    fn reason_to_withhold(&self, rule: &Rule, item: ItemIndex, barrier: Option<&Barrier>) -> Option<&'static str> {
        let is_sent = self.draft.age(item) > 0 || !self.draft.items[item].is_message();
        let kind = self.draft.items[item].kind;
        match (self.reach, barrier) {
            _ if is_sent && !rule.is_redaction() && self.request.refused_kinds.has(kind) => Some(REFUSED),
            (Reach::UnsentResultsOrRedacted(reason), _)
                if (is_sent || kind != ItemKind::Result) && !rule.is_redaction() =>
            {
                Some(reason)
            }
            (Reach::Unsent(reason), _) if is_sent => Some(reason),
            (Reach::UnsentOrRedacted(reason), _) if is_sent && !rule.is_redaction() => Some(reason),
            (Reach::Redactions(reason), _) if !rule.is_redaction() => Some(reason),
            (_, Some(barrier)) if barrier.stops(&self.draft, item) => Some(barrier.reason),
            _ => removal::reason_to_wait(&self.draft, self.request, item),
        }
    }

    fn commit(&mut self, rule: &Rule, proposals: Vec<Proposal>, decision: &mut RuleDecision) {
        if proposals.is_empty() {
            return;
        }
        let edited: Vec<ItemIndex> = proposals.iter().map(|(item, _)| *item).collect();
        for (item, edits) in proposals {
            let size_before = self.draft.bulk(item).size;
            self.draft.rewrite(item, edits);
            self.draft.new_edits.push((item, Arc::clone(&rule.name)));
            decision.edits.push(Change::new(&self.draft, item, size_before));
        }
        signed_thinking::follow_new_edits(&mut self.draft, self.request, &edited);
        self.protected = None;
    }
}
