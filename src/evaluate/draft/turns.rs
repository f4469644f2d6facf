//! Counting a history's replies and turns, a message at a time.

use crate::conversation::{Message, MessageIndex, Role};

/// A turn begins at the last of a run of prompts, and is complete once a prompt follows its reply.
pub(crate) struct Turns {
    pub replies: u32,
    pub prompts: u32,
    /// Where each complete turn began.
    pub completed: Vec<MessageIndex>,
    /// Where the turn starts that the model is still working on.
    pub open: MessageIndex,
    /// The history ends with a prompt, or with a notice that the provider takes for one.
    pub is_new: bool,
    pub last_prompt: Option<MessageIndex>,
    is_answered: bool,
    awaits_reply_to_result: bool,
    has_finished: bool,
}

impl Turns {
    pub fn new() -> Self {
        Self {
            replies: 0,
            prompts: 0,
            completed: Vec::new(),
            open: MessageIndex::new(0),
            is_new: false,
            last_prompt: None,
            is_answered: false,
            awaits_reply_to_result: false,
            has_finished: false,
        }
    }

    pub fn add(&mut self, index: MessageIndex, message: &Message<'_>) {
        match message.role {
            // A harness wakes the model with a notice of its own.
            Role::Aside if self.has_finished => (self.is_new, self.open) = (true, index),
            Role::Aside => {}
            Role::Prompt if message.is_attachment => return,
            Role::Assistant => {
                self.replies += 1;
                (self.is_answered, self.awaits_reply_to_result) = (true, false);
            }
            Role::Result => self.awaits_reply_to_result = true,
            Role::Prompt => {
                if self.is_answered {
                    self.completed.extend(self.last_prompt);
                }
                self.prompts += 1;
                (self.last_prompt, self.is_answered) = (Some(index), false);
                // A prompt that interrupts a tool loop is joined to its results, so to the provider that loop goes on.
                if !self.awaits_reply_to_result {
                    self.open = index;
                }
            }
        }
        if message.role != Role::Aside {
            self.is_new = message.role == Role::Prompt;
            self.has_finished = message.role == Role::Assistant && message.calls.is_empty();
        }
    }
}
