//! One request's history as records know it.

use std::ops::Range;

use oxc_index::IndexVec;

use super::Key;
use super::fingerprint::{Fields, Fingerprint, Fingerprints, has_ordinal, role_name, signature_digest};
use crate::base::Digest;
use crate::conversation::{Document, Message, MessageIndex, NodeId, Role, Thinking, Tip};

oxc_index::define_index_type! {
    /// A message's number among those that every client sends again. Records count only these.
    pub(crate) struct Ordinal = usize;
}

/// The ordinals of a stretch of history, given as the lengths at which it starts and ends.
pub(super) fn ordinals(lengths: Range<usize>) -> impl DoubleEndedIterator<Item = Ordinal> + Clone {
    lengths.map(Ordinal::new)
}

pub(crate) struct Outline<'d> {
    pub(super) document: &'d Document<'d>,
    fingerprints: &'d Fingerprints,
    nodes: IndexVec<MessageIndex, NodeId>,
    indexes: IndexVec<Ordinal, MessageIndex>,
    /// The lengths before and after the newest reply. The first is that of the request which it
    /// answered, and no model has seen what follows the second.
    pub newest_reply: Range<usize>,
}

impl<'d> Outline<'d> {
    pub fn new(document: &'d Document<'d>, fingerprints: &'d Fingerprints, tip: Tip) -> Self {
        let nodes = document.history(tip);
        let indexes = IndexVec::with_capacity(nodes.len());
        let mut outline = Self { document, fingerprints, nodes: IndexVec::new(), indexes, newest_reply: 0..0 };
        outline.extend(&nodes.raw);
        outline
    }

    pub fn extend(&mut self, added: &[NodeId]) {
        self.nodes.reserve(added.len());
        for node in added {
            let index = self.nodes.push(*node);
            if has_ordinal(self.document.message(*node)) {
                self.indexes.push(index);
            }
        }
        let is_reply = |ordinal: &Ordinal| self.message(*ordinal).role == Role::Assistant;
        if let Some(last) = self.ordinals().rfind(is_reply) {
            let before = ordinals(0..last.index()).rfind(|ordinal| !is_reply(ordinal));
            self.newest_reply = before.map_or(0, |before| before.index() + 1)..last.index() + 1;
        }
    }

    /// How many messages have an ordinal.
    pub fn length(&self) -> usize {
        self.indexes.len()
    }

    pub(super) fn ordinals(&self) -> impl DoubleEndedIterator<Item = Ordinal> + Clone + use<> {
        ordinals(0..self.length())
    }

    pub fn index(&self, ordinal: Ordinal) -> Option<MessageIndex> {
        self.indexes.get(ordinal).copied()
    }

    /// The ordinal of a message, or else of the next one that has one.
    pub fn ordinal(&self, index: MessageIndex) -> Ordinal {
        Ordinal::new(self.indexes.raw.partition_point(|earlier| *earlier < index))
    }

    /// The index after the first `length` messages that have an ordinal.
    pub fn end(&self, length: usize) -> MessageIndex {
        self.indexes.raw[..length.min(self.length())].last().map_or(MessageIndex::new(0), |last| *last + 1)
    }

    /// The message with an ordinal, and those just before it that have none.
    pub fn messages_at(&self, ordinal: Ordinal) -> Range<MessageIndex> {
        self.end(ordinal.index())..self.end(ordinal.index().saturating_add(1))
    }

    pub(super) fn message(&self, ordinal: Ordinal) -> &'d Message<'d> {
        self.document.message(self.nodes[self.indexes[ordinal]])
    }

    fn fingerprint(&self, ordinal: Ordinal) -> Fingerprint {
        self.fingerprints[self.nodes[self.indexes[ordinal]]]
    }

    /// The key of a request that ends with this message.
    pub(super) fn key(&self, last: Ordinal) -> Key {
        self.fingerprint(last).key
    }

    /// The hash of the item with an ordinal, if there is one.
    pub fn content(&self, ordinal: Ordinal) -> Option<Digest> {
        (ordinal < self.length() && self.message(ordinal).is_item()).then(|| self.fingerprint(ordinal).content)
    }

    /// A message's thinking, with that of any reply just before it which holds nothing else.
    pub(super) fn thinking(&self, ordinal: Ordinal) -> impl Iterator<Item = &'d Thinking<'d>> {
        self.nodes[self.messages_at(ordinal)].iter().flat_map(|node| &self.document.message(*node).thinking)
    }

    pub(super) fn signatures(&self, ordinal: Ordinal) -> impl Iterator<Item = Digest> {
        self.thinking(ordinal).filter_map(|thinking| thinking.signature.as_ref()).map(signature_digest)
    }

    /// The stretches between replies, from one length on. Each is what one request added.
    pub(super) fn additions(&self, from: usize) -> Vec<Range<usize>> {
        let mut additions: Vec<Range<usize>> = Vec::new();
        for ordinal in ordinals(from..self.length()).filter(|ordinal| self.message(*ordinal).role != Role::Assistant) {
            match additions.last_mut() {
                Some(last) if last.end == ordinal => last.end += 1,
                _ => additions.push(ordinal.index()..ordinal.index() + 1),
            }
        }
        additions
    }

    /// The key of a request that holds only this stretch, because the server has the rest.
    pub(super) fn addition_key(&self, addition: Range<usize>) -> Key {
        let mut fields = Fields::default();
        for ordinal in ordinals(addition) {
            let message = self.message(ordinal);
            fields.add(b'r', role_name(message.role));
            self.document.calls_of(message).for_each(|call| fields.add(b'i', &call.id.word()));
            fields.add_digest(b'c', self.fingerprint(ordinal).content);
        }
        Key { history: fields.finish(), details: Digest::default() }
    }
}
