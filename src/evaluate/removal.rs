//! What `remove` makes of a call or of thinking, and when providers allow it.

use super::draft::DraftMessage;
use super::expression::Scope;
use super::rewrite::Rewrite;
use super::text::json;
use super::{Draft, ItemIndex, Request};
use crate::conversation::{BlockEdit, Format, Layout, MessageIndex, Removal, Thinking};
use crate::json::Text;
use crate::language::program::ItemKind;
use crate::pricing::Provider;
use crate::state;

const FIXED_ARGUMENTS: &str = "the format demands its arguments as they are";
const STRIPPED: &str = "the server strips it anyway";
const MAY_BE_DEMANDED: &str = "the model is not known to take a reply back without its thinking";
const TIED: &str = "the format ties it to what follows";
const OPEN_TURN: &str = "its turn is still open";
const AMBIGUOUS: &str = "it could not be found again on the next request";
const SIGNED_CALL: &str = "its turn is still open, and Gemini checks that turn's signatures";

impl Scope<'_> {
    pub fn remove_arguments(&self, names: &[String], item: ItemIndex) -> Rewrite {
        let content = self.draft.items[item].content();
        match json::without_members(&content.text(), names) {
            None => Rewrite::Unchanged,
            Some(_) if content.message.layout == Layout::Fixed => Rewrite::Skipped(FIXED_ARGUMENTS.into()),
            Some(left) => Rewrite::Changed([BlockEdit::Text(Text::new(&left))].into()),
        }
    }

    pub fn remove_thinking(&self, item: ItemIndex) -> Rewrite {
        let reply = &self.draft.messages[self.draft.items[item].index];
        if reply.thinking_dropped {
            Rewrite::Unchanged
        } else if reply.thinking.billed == 0 && reply.original.thinking_bulk().size > 0 {
            Rewrite::Skipped(STRIPPED.into())
        } else if !self.request.may_lose_thinking() {
            Rewrite::Skipped(MAY_BE_DEMANDED.into())
        } else if reply.original.thinking.iter().all(|thinking| can_remove(thinking, self.request)) {
            Rewrite::Changed([].into())
        } else {
            Rewrite::Skipped(TIED.into())
        }
    }
}

fn can_remove(thinking: &Thinking<'_>, request: &Request<'_>) -> bool {
    // A harness that holds OpenAI's reasoning in a shape of its own sends the ids that demand it.
    let is_another_vendors = thinking.signature.as_ref().is_some_and(|signature| !signature.is_claudes);
    let is_in_foreign_shape = is_another_vendors && request.document.dialect() != Format::OpenAiChat;
    request.imagined
        || match thinking.removal {
            Removal::Element(_) => !is_in_foreign_shape,
            Removal::AfterItsTurn(_) => true,
            Removal::Impossible => false,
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
pub(super) fn reason_to_wait(draft: &Draft<'_>, request: &Request<'_>, item: ItemIndex) -> Option<&'static str> {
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
