//! What `remove` makes of a call or of thinking.

use crate::conversation::{BlockEdit, Format, Layout, Removal, Thinking};
use crate::evaluate::{ItemIndex, Request, Scope};
use crate::json::Text;
use crate::session::Rewrite;
use crate::text::json;

const FIXED_ARGUMENTS: &str = "the format demands its arguments as they are";
const STRIPPED: &str = "the server strips it anyway";
const MAY_BE_DEMANDED: &str = "the model is not known to take a reply back without its thinking";
const TIED: &str = "the format ties it to what follows";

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
