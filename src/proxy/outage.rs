//! Which requests must not go on while the store is down. The client gets 503, and tries again.

use crate::evaluate::Outcome;
use crate::language::program::{Program, RuleKind};

pub(super) const EDITS_UNKNOWN: &str =
    "the store cannot be read, and without it this conversation's earlier edits are not known";
pub(super) const WOULD_SHOW: &str =
    "the store takes no edit, and without one the model would see what a rule keeps from it";

/// Whether a rule has edited something that the provider may not have seen. Such an edit cannot wait
/// for a later request, unless it only shortens a long text. Guards need no store, so their edits do not count.
pub(super) fn cannot_wait(program: &Program, outcome: &Outcome<'_>) -> bool {
    /// In chars. To cut less saves too little to be about size.
    const LEAST_CUT: usize = 1000;
    let rules = program.rules();
    outcome.decisions.rules().filter(|decision| !decision.is_guard).any(|decision| {
        let only_cuts = rules.iter().any(|rule| rule.name == decision.name && rule.effect.only_cuts());
        decision.edits.iter().any(|edit| {
            let is_unsent =
                outcome.draft.age(edit.item.index) == 0 && outcome.draft.items[edit.item.index].is_message();
            let shortens = only_cuts && edit.size_after + LEAST_CUT <= edit.size_before;
            decision.kind == RuleKind::Redaction || (is_unsent && !shortens)
        })
    })
}
