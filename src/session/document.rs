//! What is worked out from a document when first needed, and then serves every request and policy.

use std::cell::{Cell, OnceCell};

use oxc_index::IndexVec;

use super::Memo;
use crate::conversation::mentions::{FirstMentions, Mentions};
use crate::conversation::quotes::{self, Quoters};
use crate::conversation::{Builder, CallId, Document, Format, Message, NodeId};
use crate::pricing::Calibration;
use crate::state::{self, Fingerprints};

pub(crate) struct CachedDocument<'a> {
    pub document: Document<'a>,
    fingerprints: OnceCell<Fingerprints>,
    /// The first of those, where an earlier request has worked them out.
    known_fingerprints: Cell<Fingerprints>,
    /// One for each kind of [`Mentions`], and likewise the first of those.
    mentions: [OnceCell<FirstMentions>; 2],
    known_mentions: [Cell<FirstMentions>; 2],

    pub memo: Memo,
    quoters: OnceCell<Quoters>,
    calls: OnceCell<IndexVec<CallId, OnceCell<Message<'static>>>>,
    tokens_per_char: OnceCell<Option<f64>>,
}

/// What one request of a conversation has worked out, for the next.
#[derive(Default)]
pub(super) struct Carried {
    fingerprints: Fingerprints,
    mentions: [FirstMentions; 2],
    memo: Memo,
}

impl<'a> CachedDocument<'a> {
    pub fn new(document: Document<'a>) -> Self {
        let (fingerprints, known_fingerprints, mentions, known_mentions, memo, quoters, calls, tokens_per_char) =
            Default::default();
        Self {
            document,
            fingerprints,
            known_fingerprints,
            mentions,
            known_mentions,
            memo,
            quoters,
            calls,
            tokens_per_char,
        }
    }

    /// A document with no message, for a text that no reader has claimed.
    pub fn of_text_alone(text: &'a str) -> Self {
        Self::new(Builder::default().finish(text, Format::Requests, true))
    }

    /// A document whose first `shared` nodes are known to be those of an earlier one. The hashes show which others are.
    pub(super) fn after(
        document: Document<'a>,
        Carried { mut fingerprints, mut mentions, mut memo }: Carried,
        shared: usize,
    ) -> Self {
        let mut cached = Self::new(document);
        let mut shared = shared.min(cached.document.nodes.len());
        let later = fingerprints.raw.split_off(shared.min(fingerprints.len()));
        cached.known_fingerprints = fingerprints.into();
        if !later.is_empty() {
            let pairs = cached.fingerprints().iter_enumerated().skip(shared).zip(later);
            // No hash covers the text of a message that has no ordinal.
            let is_hashed = |node| state::has_ordinal(cached.document.message(node));
            shared += pairs.take_while(|((node, now), before)| now.key == before.key && is_hashed(*node)).count();
        }
        mentions.iter_mut().for_each(|mentions| mentions.truncate(shared));
        memo.truncate(shared);
        // The first request may well be the only one.
        if shared > 0 {
            memo.open(&cached.document);
        }
        Self { known_mentions: mentions.map(Cell::new), memo, ..cached }
    }

    /// As far as it is worked out.
    pub(super) fn into_carried(self) -> Carried {
        let mut known = self.known_mentions.map(Cell::into_inner).into_iter();
        Carried {
            fingerprints: self.fingerprints.into_inner().unwrap_or_else(|| self.known_fingerprints.into_inner()),
            mentions: self
                .mentions
                .map(|whole| whole.into_inner().into_iter().chain(known.next()).next().unwrap_or_default()),
            memo: self.memo,
        }
    }

    pub fn fingerprints(&self) -> &Fingerprints {
        self.fingerprints.get_or_init(|| state::fingerprints(&self.document, self.known_fingerprints.take()))
    }

    /// What a node is the first in its history to mention, with a space after each.
    pub fn first_mentions(&self, node: NodeId, mentions: Mentions) -> &str {
        let extend = || self.known_mentions[mentions as usize].take().extended(mentions, &self.document);
        self.mentions[mentions as usize].get_or_init(extend).lists.get(node).map_or("", String::as_str)
    }

    /// The replies that repeat something from a node, on whichever branch.
    pub fn quoters(&self, node: NodeId) -> &[NodeId] {
        &self.quoters.get_or_init(|| quotes::quoters(&self.document))[node]
    }

    /// A call as an item holds it.
    pub fn call_message(&self, call: CallId) -> &Message<'static> {
        let calls = self.calls.get_or_init(|| self.document.calls.iter().map(|_| OnceCell::new()).collect());
        calls[call].get_or_init(|| self.document.calls[call].as_message(call))
    }

    /// By all the usage that the document reports.
    pub fn tokens_per_char(&self) -> Option<f64> {
        *self.tokens_per_char.get_or_init(|| Calibration::of(&self.document).tokens_per_char())
    }
}
