//! Stopping a request's reading after one message, so that a later request can go on from there.

use super::request::Detection;
use crate::conversation::Builder;

/// A reading as it stood after one message of the history.
pub(crate) struct Checkpoint<'a> {
    /// Where that message ends.
    pub offset: usize,
    pub builder: Builder<'a>,
    pub(super) detection: Detection,
}

impl Checkpoint<'_> {
    /// How many nodes no later message can change.
    pub fn settled_nodes(&self) -> usize {
        self.builder.open_reply.map_or(self.builder.nodes.len(), |open| open.index())
    }
}

/// Where a reading takes up an earlier one, and where it leaves a checkpoint for a later one.
#[derive(Default)]
pub(crate) struct Resumption<'c, 'a> {
    /// From a text that is the same up to there, read with the same format given.
    pub from: Option<&'c Checkpoint<'a>>,
    /// Asks for a checkpoint after the last message that ends before this offset.
    pub wanted_before: Option<usize>,
    pub left: Option<Checkpoint<'a>>,
}

impl<'a> Resumption<'_, 'a> {
    /// Called between two messages, with the ends of the one that is read and of the one that comes next.
    pub(super) fn offer(
        &mut self,
        read_to: Option<usize>,
        next_end: usize,
        builder: &Builder<'a>,
        detection: &Detection,
    ) {
        if self.wanted_before.is_some_and(|limit| next_end >= limit) {
            self.wanted_before = None;
            self.left = read_to.map(|offset| Checkpoint { offset, builder: builder.clone(), detection: *detection });
        }
    }
}
