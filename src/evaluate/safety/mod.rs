//! What no policy can override: the edits that would break a request or lose the user's words, and the guards.

pub(super) mod guards;
mod redactions;
pub(super) mod signed_thinking;
pub(super) mod user_words;

use super::draft::DraftMessage;
use super::{Draft, ItemIndex, Reach, Request, Scope};
use crate::conversation::{Format, MessageIndex};
use crate::language::program::{ItemKind, Rule};
use crate::pricing::Provider;
use crate::session::Rewrite;
use crate::state::{self, Novelty};
use signed_thinking::Barrier;

const HELD_BY_SERVER: &str = "the server holds the history, so only what is not yet sent can change";
const FOR_SUMMARY: &str = "the client asks for a summary, which must not be written from new placeholders";
const MAYBE_REPEATED: &str = "an earlier release recorded this request, so only what is not yet sent can change";
const REFUSED: &str = "the provider has refused such an edit for this model";
const OPEN_TURN: &str = "its turn is still open";
const AMBIGUOUS: &str = "it could not be found again on the next request";
const SIGNED_CALL: &str = "its turn is still open, and Gemini checks that turn's signatures";

/// What the request's rules may edit: what the host allows, less what the request itself rules out.
pub(super) fn reach(scope: &Scope<'_>, novelty: Novelty) -> Reach {
    let (request, envelope) = (scope.request, &scope.request.document.envelope);
    match (novelty, request.reach) {
        (Novelty::Repeat, _) => Reach::Nothing,
        (_, Reach::Everything | Reach::UnsentOrRedacted(_)) if envelope.held_by_server => Reach::Unsent(HELD_BY_SERVER),
        (Novelty::MaybeRepeat, Reach::Everything) => Reach::Unsent(MAYBE_REPEATED),
        (_, Reach::Everything) if envelope.asks_for_summary() && scope.input() <= f64::from(request.window) => {
            Reach::UnsentResultsOrRedacted(FOR_SUMMARY)
        }
        (_, reach) => reach,
    }
}

/// What holds one rule back on one request.
pub(super) struct Restraints<'s> {
    scope: &'s Scope<'s>,
    reach: Reach,
    is_redaction: bool,
    barrier: Option<Barrier>,
    /// The thinking whose removal would leave a gap in a chain of bound thinking.
    in_mid_chain: Vec<ItemIndex>,
}

impl<'s> Restraints<'s> {
    pub fn new(scope: &'s Scope<'s>, rule: &Rule, reach: Reach, selected: &[ItemIndex]) -> Self {
        let (draft, request) = (scope.draft, scope.request);
        let mut restraints =
            Self { scope, reach, is_redaction: rule.is_redaction(), barrier: None, in_mid_chain: Vec::new() };
        restraints.barrier = signed_thinking::barrier(draft, request, scope.program.signed_thinking);
        if selected.iter().any(|item| draft.items[*item].kind == ItemKind::Thinking) {
            restraints.in_mid_chain = signed_thinking::in_mid_chain(draft, request, |item| {
                let is_allowed = selected.binary_search(&item).is_ok() && restraints.reason_to_withhold(item).is_none();
                is_allowed && matches!(scope.remove_thinking(item), Rewrite::Changed(_))
            });
        }
        restraints
    }

    pub fn reason_to_withhold(&self, item: ItemIndex) -> Option<&'static str> {
        let (draft, request, is_ordinary) = (self.scope.draft, self.scope.request, !self.is_redaction);
        let (kind, is_sent) = (draft.items[item].kind, draft.age(item) > 0 || !draft.items[item].is_message());
        match (self.reach, &self.barrier) {
            _ if is_sent && is_ordinary && request.refused_kinds.has(kind) => Some(REFUSED),
            (Reach::UnsentResultsOrRedacted(reason), _) if is_ordinary && (is_sent || kind != ItemKind::Result) => {
                Some(reason)
            }
            (Reach::Unsent(reason), _) if is_sent => Some(reason),
            (Reach::UnsentOrRedacted(reason), _) if is_sent && is_ordinary => Some(reason),
            (Reach::Redactions(reason), _) if is_ordinary => Some(reason),
            (_, Some(barrier)) if barrier.stops(draft, item) => Some(barrier.reason),
            _ => reason_to_wait(draft, request, item).or(self
                .in_mid_chain
                .binary_search(&item)
                .is_ok()
                .then_some(signed_thinking::CHAINED)),
        }
    }
}

/// A record knows thinking by its signature, and by the next message that every client sends again.
fn is_recognisable(draft: &Draft<'_>, reply: MessageIndex) -> bool {
    /// Far more replies than ever stand in a row with nothing but thinking.
    const REACH: usize = 16;
    let (before, from_here) = draft.messages.raw.split_at(reply.index());
    let anchor = |message: &DraftMessage<'_>| state::has_ordinal(message.original);
    let Some(last) = from_here.iter().take(REACH).position(anchor) else { return false };
    let earlier = before.iter().rev().take(REACH).take_while(|message| !anchor(message));
    let is_alike = |other: &DraftMessage<'_>| {
        !other.original.thinking.is_empty()
            && state::thinking_digest(other.original) == state::thinking_digest(from_here[0].original)
    };
    earlier.clone().count() < REACH && !earlier.chain(&from_here[1..=last]).any(is_alike)
}

/// Why a part of a reply must wait for its turn to end, if it must.
fn reason_to_wait(draft: &Draft<'_>, request: &Request<'_>, item: ItemIndex) -> Option<&'static str> {
    let item = &draft.items[item];
    let is_for_gemini =
        request.document.dialect() == Format::Gemini || request.model.provider == Some(Provider::Google);
    match item.kind {
        ItemKind::Thinking if item.index < draft.turns.open && !is_recognisable(draft, item.index) => Some(AMBIGUOUS),
        _ if item.index < draft.turns.open => None,
        ItemKind::Thinking => Some(OPEN_TURN),
        ItemKind::Call if is_for_gemini => Some(SIGNED_CALL),
        _ => None,
    }
}
