//! The safety rules for thinking that is bound to the history before it: an edit before such
//! thinking is either withheld, or takes the thinking along.

use std::ops::Range;

use crate::conversation::{MessageIndex, Thinking};
use crate::evaluate::draft::DraftMessage;
use crate::evaluate::{Draft, ItemIndex, Request};
use crate::language::program::{ItemKind, SignedThinking};

const KEPT: &str = "signed thinking follows it, and signed_thinking is \"keep\"";
const AWAITS_TURN: &str = "signed thinking follows it, and signed_thinking = \"drop\" waits for a new turn";
const FIXED: &str = "signed thinking follows it, which signed_thinking = \"drop\" cannot remove in this format";

const MAY_BE_DEMANDED: &str = "signed thinking follows it, and the model is not known to do without that; name the model, or give it demands_thinking: false";

pub(crate) const CHAINED: &str = "older signed thinking stays, and the API refuses a gap in its chain";

/// The last message whose thinking no edit may make stale, and why.
pub(crate) struct Barrier {
    last: MessageIndex,
    pub reason: &'static str,
}

impl Barrier {
    pub fn stops(&self, draft: &Draft<'_>, item: ItemIndex) -> bool {
        first_dependent(draft, item).is_some_and(|first| first <= self.last)
    }
}

/// The first message whose thinking could be bound to an item as it is.
fn first_dependent(draft: &Draft<'_>, item: ItemIndex) -> Option<MessageIndex> {
    let item = &draft.items[item];
    match item.kind {
        // No signature covers what the server ignores. Earlier thinking is a matter of the chain alone.
        _ if item.index < draft.first_read => None,
        ItemKind::Thinking => None,
        // A reply opens with its thinking. Only a second block can stand after a call.
        ItemKind::Call if draft.messages[item.index].original.thinking.len() < 2 => Some(item.index + 1),
        _ => Some(item.index),
    }
}

/// Of a selection of thinking, those that would leave a gap. Bound thinking can only go oldest first.
pub(crate) fn in_mid_chain(
    draft: &Draft<'_>,
    request: &Request<'_>,
    goes: impl Fn(ItemIndex) -> bool,
) -> Vec<ItemIndex> {
    let is_in_chain = |item: &ItemIndex| {
        let index = draft.items[*item].index;
        draft.items[*item].kind == ItemKind::Thinking
            && last_thinking(draft, index..index + 1, |message, thinking| is_bound(message, thinking, request))
                .is_some()
    };
    draft.items_in(possibly_bound(draft)).filter(is_in_chain).skip_while(|item| goes(*item)).collect()
}

/// Closes the gap that opens when a client brings back thinking which is older than some that a rule has removed.
pub(crate) fn mend_chain(draft: &mut Draft<'_>, request: &Request<'_>) {
    let was_bound = |message: &DraftMessage<'_>| {
        message.original.thinking.iter().any(|thinking| was_signed_bound(message, thinking, request))
    };
    if let Some(last) = draft.messages.rposition(|message| message.thinking_removed_by_rule && was_bound(message)) {
        for index in (draft.first_read.index()..last.index()).map(MessageIndex::new) {
            if was_bound(&draft.messages[index]) {
                draft.drop_thinking(index..index + 1, request);
            }
        }
    }
}

/// Whether the model that signed this thinking bound it. If nothing shows which model that was, it is
/// taken to be the request's.
fn was_signed_bound(message: &DraftMessage<'_>, thinking: &Thinking<'_>, request: &Request<'_>) -> bool {
    if thinking.signature.is_none() {
        return false;
    } else if let Some(recorded) = message.is_bound {
        return recorded;
    }
    request.binding.binds(thinking) || message.other_signer.binds(thinking)
}

/// Whether an edit before this thinking could get the request refused, or a later one on another model.
fn is_bound(message: &DraftMessage<'_>, thinking: &Thinking<'_>, request: &Request<'_>) -> bool {
    request.binding.binds(thinking) || was_signed_bound(message, thinking, request)
}

/// The last of these messages that still has a thinking block which passes the test.
fn last_thinking(
    draft: &Draft<'_>,
    within: Range<MessageIndex>,
    test: impl Fn(&DraftMessage<'_>, &Thinking<'_>) -> bool,
) -> Option<MessageIndex> {
    let has_one = |message: &DraftMessage<'_>| {
        !message.thinking_dropped && message.original.thinking.iter().any(|thinking| test(message, thinking))
    };
    Some(within.start + draft.messages[within].iter().rposition(has_one)?)
}

/// The messages up to `end` whose thinking could be bound to one of some edited items.
fn following(draft: &Draft<'_>, edited: &[ItemIndex], end: MessageIndex) -> Range<MessageIndex> {
    edited.iter().filter_map(|item| first_dependent(draft, *item)).fold(end, MessageIndex::min)..end
}

fn possibly_bound(draft: &Draft<'_>) -> Range<MessageIndex> {
    draft.first_read.max(MessageIndex::new(draft.views.unbound.get()))..draft.messages.next_idx()
}

/// Where a rule may make no new edit.
pub(crate) fn barrier(draft: &Draft<'_>, request: &Request<'_>, setting: SignedThinking) -> Option<Barrier> {
    let all = possibly_bound(draft);
    let Some(last_bound) = last_thinking(draft, all.clone(), |message, thinking| is_bound(message, thinking, request))
    else {
        draft.views.unbound.set(draft.messages.len());
        return None;
    };
    let (last, reason) = match setting {
        SignedThinking::Keep => (last_bound, KEPT),
        SignedThinking::Drop if !request.may_lose_thinking() => (last_bound, MAY_BE_DEMANDED),
        // A prompt that interrupts a tool loop leaves it open, and an open loop needs its thinking.
        SignedThinking::Drop if !draft.turns.is_new || last_bound >= draft.turns.open => (last_bound, AWAITS_TURN),
        SignedThinking::Drop => {
            let is_fixed = |message: &DraftMessage<'_>, thinking: &Thinking<'_>| {
                !request.can_remove(thinking) && is_bound(message, thinking, request)
            };
            (last_thinking(draft, all, is_fixed)?, FIXED)
        }
    };
    Some(Barrier { last, reason })
}

/// Drops the thinking that a rule's new edits have made stale.
pub(crate) fn follow_new_edits(draft: &mut Draft<'_>, request: &Request<'_>, edited: &[ItemIndex]) {
    let later = following(draft, edited, draft.messages.next_idx());
    draft.drops_thinking |= drop_if_bound(draft, request, later);
}

/// Drops the thinking of some messages if any of it is bound, and says whether it did.
pub(crate) fn drop_if_bound(draft: &mut Draft<'_>, request: &Request<'_>, within: Range<MessageIndex>) -> bool {
    let is_any_bound = has_bound(draft, request, within.clone());
    if is_any_bound {
        draft.drop_thinking(within, request);
    }
    is_any_bound
}

pub(crate) fn has_bound(draft: &Draft<'_>, request: &Request<'_>, within: Range<MessageIndex>) -> bool {
    last_thinking(draft, within, |message, thinking| is_bound(message, thinking, request)).is_some()
}

/// Drops the thinking that an earlier request's edits made stale, and returns what stops those
/// edits that must lapse because that thinking cannot be removed. `end` is where that request ended.
///
/// All thinking before `end` was signed without the edits. Usually it is unbound, or the request
/// `dropped` it. But a client can bring back thinking that it had left out, and a model that binds
/// can take over thinking whose signer nobody saw.
pub(crate) fn follow_earlier_edits(
    draft: &mut Draft<'_>,
    request: &Request<'_>,
    mut edited: Vec<ItemIndex>,
    end: MessageIndex,
    dropped: bool,
) -> Option<Barrier> {
    let is_stale = |message: &DraftMessage<'_>, thinking: &Thinking<'_>| was_signed_bound(message, thinking, request);
    let last_stuck = last_thinking(draft, following(draft, &edited, end), |message, thinking| {
        !request.can_remove(thinking) && is_stale(message, thinking)
    });
    let lapsed = last_stuck.map(|last| Barrier { last, reason: FIXED });
    edited.retain(|item| !lapsed.as_ref().is_some_and(|barrier| barrier.stops(draft, *item)));

    let later = following(draft, &edited, end);
    if dropped || last_thinking(draft, later.clone(), is_stale).is_some() {
        draft.drop_thinking(later, request);
    }
    lapsed
}
