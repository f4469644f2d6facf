//! What a policy can select: a whole message, or a reply's thinking or one of its calls.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::conversation::{BlockEdit, Content, Message, MessageIndex, NodeId, Role};
use crate::language::program::ItemKind;

oxc_index::define_index_type! {
    /// An item's place among those that one draft lists, oldest first.
    pub(crate) struct ItemIndex = usize;
}

pub(crate) struct Item<'v> {
    pub kind: ItemKind,
    /// Among the prompts and results, or else among its own kind.
    pub number: u32,
    pub index: MessageIndex,
    pub node: NodeId,
    /// The item's content: its own message, one made for a call, or `NOTHING` for thinking.
    pub message: &'v Message<'v>,
    /// How many replies, prompts and complete turns the history has up to it.
    pub replies: u32,
    pub turn: u32,
    pub completed_turns: u32,
    pub edits: Option<Arc<[BlockEdit]>>,
}

/// What thinking holds, as far as a policy can see.
pub(crate) static NOTHING: LazyLock<Message<'static>> = LazyLock::new(|| Message::new(Role::Assistant));

impl Item<'_> {
    pub fn content(&self) -> Content<'_> {
        Content { message: self.message, edits: self.edits.as_deref() }
    }

    /// One for each block.
    pub fn edits_so_far(&self) -> Vec<BlockEdit> {
        self.edits.as_deref().map_or_else(|| vec![BlockEdit::Kept; self.message.blocks.len()], <[BlockEdit]>::to_vec)
    }

    pub fn is_message(&self) -> bool {
        !matches!(self.kind, ItemKind::Thinking | ItemKind::Call)
    }
}

/// What reports call an item: `7`, `call-3` or `thinking-2`. It does not depend on what else a draft lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ItemName {
    pub index: ItemIndex,
    pub kind: ItemKind,
    pub number: u32,
}

impl ItemName {
    /// What stands in place of a tool's name.
    pub fn kind_word(self) -> &'static str {
        match self.kind {
            ItemKind::Prompt => "prompt",
            ItemKind::Result => "result",
            ItemKind::Aside => "aside",
            ItemKind::Thinking => "thinking",
            ItemKind::Call => "call",
        }
    }

    fn is_plain_number(self) -> bool {
        matches!(self.kind, ItemKind::Prompt | ItemKind::Result)
    }
}

impl fmt::Display for ItemName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_plain_number() { self.number.fmt(out) } else { write!(out, "{}-{}", self.kind_word(), self.number) }
    }
}

impl serde::Serialize for ItemName {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_plain_number() { serializer.serialize_u32(self.number) } else { serializer.collect_str(self) }
    }
}
