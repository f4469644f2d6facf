//! Following a policy's instructions. A rule selects, spares what is protected, edits oldest first, and
//! then keeps or discards its edits as a whole.

use std::sync::Arc;

use super::expression::{Clock, Scope};
use super::safety::{self, Restraints, signed_thinking};
use super::selection::Among;
use super::trace::{Change, Decision, Decisions, Gate, Group, RuleDecision};
use super::{Draft, Inheritance, ItemIndex, Reach, Request};
use crate::conversation::BlockEdit;
use crate::language::program::{Instruction, Program, Rule, RuleKind};
use crate::session::{Lookup, Rewrite};
use crate::state::Novelty;

/// An item, and what a rule would make of it.
type Proposal = (ItemIndex, Arc<[BlockEdit]>);

/// One policy at work on one request.
pub(super) struct Run<'r, 'v> {
    pub program: &'r Program,
    pub request: &'r Request<'v>,
    pub inheritance: Option<Inheritance<'r>>,
    pub clock: &'r Clock,
    pub draft: Draft<'v>,
    pub decisions: Decisions,
}

impl Run<'_, '_> {
    /// The draft is fixed while the scope lives. Only the scope's `progress` moves, with each edit that a rule proposes.
    pub fn scope(&self) -> Scope<'_> {
        Scope::new(self.program, self.request, self.inheritance, self.clock, &self.draft)
    }

    pub fn follow_policy(&mut self, novelty: Novelty) {
        let reach = safety::reach(&self.scope(), novelty);
        self.guards();
        let scope = self.scope();
        let (protected, lookups) = (super::trace::survey_protections(&scope), scope.into_lookups());
        (self.decisions.protected, self.decisions.lookups) = (protected, lookups);
        if reach != Reach::Nothing {
            self.follow(&self.program.instructions, reach, 0);
        }
        self.decisions.close(self.program, self.request, &self.draft, novelty);
    }

    fn follow(&mut self, instructions: &[Instruction], reach: Reach, depth: usize) {
        for instruction in instructions {
            match instruction {
                Instruction::Rule(rule) if rule.kind == RuleKind::Guards => {}
                Instruction::Rule(rule) => self.rule(rule, reach, depth),
                Instruction::When { condition, text, description, body, otherwise } => {
                    let scope = self.scope();
                    let (verdict, lookups) = (scope.verdict(condition, None), scope.into_lookups());
                    Lookup::merge(&mut self.decisions.lookups, &lookups);
                    let (condition, description) = (text.clone(), description.clone());
                    let gate = Gate { depth, condition, description, is_else: false, verdict };
                    let else_gate = (!otherwise.is_empty()).then(|| gate.opposite());
                    for (gate, branch) in [(gate, body)].into_iter().chain(else_gate.map(|gate| (gate, otherwise))) {
                        let is_open = gate.verdict.holds;
                        self.decisions.steps.push(Decision::When(gate));
                        if is_open {
                            self.follow(branch, reach, depth + 1);
                        }
                    }
                }
            }
        }
    }

    fn rule(&mut self, rule: &Rule, reach: Reach, depth: usize) {
        let (scope, mut decision) = (self.scope(), RuleDecision::new(rule, depth));
        let mut selected = scope.select_for(rule);
        decision.matched = selected.len();
        let ((), of_protections) = scope.apart(|| spare(&scope, rule, &mut selected, &mut decision));
        let proposals = propose(&scope, rule, reach, scope.progress.selected.get_or_init(|| selected), &mut decision);
        if !proposals.is_empty() {
            decision.only_if = rule.only_if.as_ref().map(|condition| scope.verdict(condition, None));
        }
        let is_kept = decision.only_if.as_ref().is_none_or(|verdict| verdict.holds);
        let kept = proposals.iter().filter(|_| is_kept);
        let archived: Vec<_> = kept.filter_map(|(item, edits)| scope.archived(*item, edits)).collect();
        decision.lookups = scope.into_lookups();
        if is_kept {
            self.draft.archived.extend(archived);
            self.commit(rule, proposals, &mut decision);
            decision.unmet =
                rule.budget().map(|until| self.scope().verdict(until, None)).filter(|it| !it.holds).map(Box::new);
        }
        Lookup::merge(&mut self.decisions.lookups, &of_protections);
        self.decisions.add_rule(decision);
    }

    fn commit(&mut self, rule: &Rule, proposals: Vec<Proposal>, decision: &mut RuleDecision) {
        let edited: Vec<ItemIndex> = proposals.iter().map(|(item, _)| *item).collect();
        decision.edits.reserve_exact(edited.len());
        self.draft.new_edits.reserve(edited.len());
        for (item, edits) in proposals {
            let (size_before, images_before) = (self.draft.bulk(item).size, self.draft.items[item].content().images());
            self.draft.rewrite(item, edits);
            self.draft.new_edits.push((item, Arc::clone(&rule.name)));
            decision.edits.push(Change::new(&self.draft, item, size_before));
            decision.images_removed += images_before.saturating_sub(self.draft.items[item].content().images());
        }
        signed_thinking::follow_new_edits(&mut self.draft, self.request, &edited);
    }
}

/// Takes out what the rule edited on an earlier request, and what is protected from it.
fn spare(scope: &Scope<'_>, rule: &Rule, selected: &mut Vec<ItemIndex>, decision: &mut RuleDecision) {
    let was_edited = scope.draft.edited_earlier_by(&rule.name);
    selected.retain(move |item| !was_edited(*item));
    for (index, protection) in scope.program.protections.iter().enumerate() {
        if selected.is_empty() || rule.despite.contains(&index) {
            continue;
        }
        let held = scope.select(&protection.selection, &Among::read(scope.draft).with_asides().only(selected));
        if !held.is_empty() {
            selected.retain(|item| held.binary_search(item).is_err());
            decision.protected.push(Group::protected(protection, &held, scope.draft));
        }
    }
}

fn propose(
    scope: &Scope<'_>,
    rule: &Rule,
    reach: Reach,
    selected: &[ItemIndex],
    decision: &mut RuleDecision,
) -> Vec<Proposal> {
    if selected.is_empty() {
        return Vec::new();
    }
    let (draft, restraints, mut proposals) =
        (scope.draft, Restraints::new(scope, rule, reach, selected), Vec::with_capacity(selected.len()));
    let replaces_whole = rule.effect.replaces_whole();
    for (reached, &item) in selected.iter().enumerate() {
        let (subject, name) = (scope.subject(item), draft.name(item));
        if let Some(until) = rule.until.as_ref().filter(|until| scope.truth(until, Some(&subject))) {
            decision.stop(scope, scope.verdict(until, Some(&subject)), &selected[reached..]);
            break;
        }
        let withheld = restraints.reason_to_withhold(item);
        // A whole replacement nearly always changes something, so it need not be worked out to be withheld.
        if let Some(reason) = withheld.filter(|_| replaces_whole && draft.items[item].is_message()) {
            Group::add(&mut decision.withheld, reason, name);
            continue;
        }
        match (scope.rewrite(rule, item), withheld) {
            (Rewrite::Unchanged, _) => {}
            (Rewrite::Skipped(reason), _) => Group::add(&mut decision.skipped, &reason, name),
            (Rewrite::Changed(_), Some(reason)) => Group::add(&mut decision.withheld, reason, name),
            (Rewrite::Changed(edits), None) => {
                scope.progress.add(draft, item, &edits);
                proposals.push((item, edits));
            }
        }
    }
    proposals
}
