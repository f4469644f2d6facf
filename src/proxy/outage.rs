//! Which requests must not go on while the store is down. The client gets 503, and tries again.

use crate::evaluate::Outcome;
use crate::language::program::Program;

pub(super) const EDITS_UNKNOWN: &str =
    "the store cannot be read, and without it this conversation's earlier edits are not known";
pub(super) const WOULD_SHOW: &str =
    "the store takes no edit, and without one the model would see what a rule keeps from it";

/// Whether a rule has edited something that the provider may not have seen. Such an edit cannot wait
/// for a later request. Guards need no store, so their edits do not count.
pub(super) fn cannot_wait(program: &Program, outcome: &Outcome<'_>) -> bool {
    let is_redaction = |name: &str| program.rules().iter().any(|rule| *rule.name == *name && rule.is_redaction());
    let is_unsent = |item| outcome.draft.age(item) == 0 && outcome.draft.items[item].is_message();
    let mut editing = outcome.decisions.rules().filter(|rule| !rule.is_guard && !rule.edits.is_empty());
    editing.any(|rule| is_redaction(&rule.name) || rule.edits.iter().any(|edit| is_unsent(edit.item.index)))
}
