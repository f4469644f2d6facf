//! Which items a selection holds, oldest first.

mod join;
mod shortlist;

pub(super) use join::JoinIndex;
pub(super) use shortlist::{Among, Shortlist};

use super::{ItemIndex, Scope};
use crate::language::program::{Comparator, End, ItemKind, Kinds, Operation, Rule, Term, Type};
use crate::language::vocabulary::Fact;
use crate::session::Rewrite;

impl Scope<'_> {
    /// A rule's selection, less the items that earlier requests of a replay have shown it to leave as they are.
    pub(super) fn select_for(&self, rule: &Rule) -> Vec<ItemIndex> {
        let was_edited = self.draft.edited_earlier_by(&rule.name);
        let stays = |item: ItemIndex| match self.draft.items[item].kind {
            ItemKind::Thinking => !matches!(self.remove_thinking(item), Rewrite::Changed(_)),
            // A whole replacement nearly always changes something, and is not worth working out before it is wanted.
            ItemKind::Prompt | ItemKind::Result if rule.effect.replaces_whole() => false,
            _ => {
                // The item may not be selected, so its size must not count against the request's growth.
                let (has_overgrown, rewrite) = (self.draft.has_overgrown.get(), self.rewrite(rule, item));
                self.draft.has_overgrown.set(has_overgrown);
                matches!(rewrite, Rewrite::Unchanged)
            }
        };
        let may_matter = |item| {
            !was_edited(item)
                && self.may_select(&rule.selection, item)
                && !(rule.judges_each_item_alone() && stays(item))
        };
        // What the server ignores is worth no edit, but it is still sent, so a redaction must reach it.
        let among = if rule.is_redaction() { Among::sent(self.draft) } else { Among::read(self.draft) };
        self.select_shortlisted(rule.slot, &rule.selection, &among, may_matter)
    }

    /// The items among some candidates that a selection holds.
    pub(super) fn select(&self, selection: &Term, among: &Among<'_>) -> Vec<ItemIndex> {
        let within = |mut items: Vec<ItemIndex>| {
            items.retain(|item| among.contains(*item));
            items
        };
        match selection.operation() {
            Operation::Fact(Fact::Selected) => within(self.progress.selected.get().cloned().unwrap_or_default()),
            Operation::Fact(fact) => among.of_kinds(self.draft, kinds_of(*fact)),
            Operation::Union(left, right) => {
                let mut items = self.select(left, among);
                items.extend(self.select(right, among));
                items.sort();
                items.dedup();
                items
            }
            Operation::Choice { condition, then, otherwise } => {
                self.select(if self.truth(condition, None) { then } else { otherwise }, among)
            }
            Operation::Where(from, condition) => {
                let mut items = self.select(from, &among.from(self.first_to_pass(condition)));
                items.retain(|item| self.truth(condition, Some(&self.subject(*item))));
                items
            }
            // Text beside a result is no message of its own, so the stages that count or pair items leave it out.
            Operation::Except(from, end, amount) => {
                within(self.except(self.select(from, &among.without_asides().widened(self.draft)), *end, amount))
            }
            Operation::Join { selection: from, direction, others, keys } => {
                let slot = selection.slot().map(|slot| slot.number);
                self.join(slot, || self.select(from, &among.without_asides()), *direction, others, keys)
            }
            _ => unreachable!("the checker has made sure that this is a selection"),
        }
    }

    /// No item before this one passes the condition.
    fn first_to_pass(&self, condition: &Term) -> ItemIndex {
        let items = &self.draft.items;
        let first_of_age = |age: f64| {
            ItemIndex::new(items.raw.partition_point(|item| f64::from(self.draft.turns.replies - item.replies) > age))
        };
        match condition.operation() {
            Operation::All(parts) => {
                parts.iter().map(|part| self.first_to_pass(part)).fold(ItemIndex::new(0), Ord::max)
            }
            Operation::Not(inner) if matches!(*inner.operation(), Operation::Fact(Fact::Sent)) => first_of_age(0.0),
            Operation::Compare(Comparator::Less | Comparator::AtMost | Comparator::Equal, left, right)
                if matches!(*left.operation(), Operation::Fact(Fact::Age))
                    && !right.volatile
                    && right.is_same_for_all() =>
            {
                first_of_age(self.number(right, None).unwrap_or(f64::INFINITY))
            }
            Operation::Fact(Fact::NewTurn | Fact::Cold | Fact::Warm) if !self.truth(condition, None) => {
                items.next_idx()
            }
            _ => ItemIndex::new(0),
        }
    }

    /// False only if the item itself rules it out, whatever the time and the other items.
    pub fn may_select(&self, selection: &Term, item: ItemIndex) -> bool {
        let kind = self.draft.items[item].kind;
        match selection.operation() {
            Operation::Fact(fact) => kinds_of(*fact).has(kind),
            Operation::Union(left, right) | Operation::Choice { then: left, otherwise: right, .. } => {
                self.may_select(left, item) || self.may_select(right, item)
            }
            Operation::Where(from, condition) => self.may_select(from, item) && self.may_pass(condition, item),
            Operation::Except(from, ..) | Operation::Join { selection: from, .. } => self.may_select(from, item),
            _ => true,
        }
    }

    fn may_pass(&self, condition: &Term, item: ItemIndex) -> bool {
        match condition.operation() {
            Operation::All(parts) => parts.iter().all(|part| self.may_pass(part, item)),
            // No later message changes which turn an item is in.
            Operation::Compare(_, left, right) if matches!(*left.operation(), Operation::Fact(Fact::Turn)) => {
                right.volatile || self.truth(condition, Some(&self.subject(item)))
            }
            _ => condition.volatile || self.truth(condition, Some(&self.subject(item))),
        }
    }

    fn except(&self, mut items: Vec<ItemIndex>, end: End, amount: &Term) -> Vec<ItemIndex> {
        // If it is not known how much to spare, everything is.
        let mut room = self.number(amount, None).unwrap_or(f64::INFINITY);
        let fits = |item: &&ItemIndex| {
            room -= if matches!(amount.kind, Type::Size(_)) { self.draft.bulk(**item).size as f64 } else { 1.0 };
            room >= 0.0
        };
        match end {
            End::First => drop(items.drain(..items.iter().take_while(fits).count())),
            End::Last => items.truncate(items.len() - items.iter().rev().take_while(fits).count()),
        }
        items
    }
}

/// The kinds of item that a selection's source can hold.
pub(super) fn kinds_of(source: Fact) -> Kinds {
    Kinds::of(match source {
        Fact::Results => &[ItemKind::Result],
        Fact::Prompts => &[ItemKind::Prompt, ItemKind::Aside],
        Fact::Calls => &[ItemKind::Call],
        Fact::Thinking => &[ItemKind::Thinking],
        _ => &[ItemKind::Result, ItemKind::Prompt, ItemKind::Aside, ItemKind::Call, ItemKind::Thinking],
    })
}
