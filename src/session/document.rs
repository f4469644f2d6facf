//! What is worked out from a document when first needed, and then serves every request and policy.

use std::cell::{Cell, OnceCell, RefCell};

use oxc_index::IndexVec;

use super::Memo;
use super::first_mentions::FirstMentions;
use crate::conversation::mentions::Mentions;
use crate::conversation::quotes::{self, Quoters};
use crate::conversation::{Ancestry, Builder, CallId, Document, Format, Message, NodeId};
use crate::pricing::Calibration;
use crate::state::{self, Fingerprints};

pub(crate) struct CachedDocument<'a> {
    pub document: Document<'a>,
    fingerprints: OnceCell<Fingerprints>,
    /// The first of the fingerprints, where an earlier request has worked them out.
    known_fingerprints: Cell<Fingerprints>,
    /// One for each kind of [`Mentions`].
    mentions: RefCell<[FirstMentions; 2]>,
    ancestry: OnceCell<Ancestry>,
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

impl Carried {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.fingerprints.raw[..])
            + self.mentions.iter().map(FirstMentions::bytes).sum::<usize>()
            + self.memo.bytes()
    }
}

impl<'a> CachedDocument<'a> {
    pub fn new(document: Document<'a>) -> Self {
        let (fingerprints, known_fingerprints, mentions, ancestry, memo, quoters, calls, tokens_per_char) =
            Default::default();
        Self { document, fingerprints, known_fingerprints, mentions, ancestry, memo, quoters, calls, tokens_per_char }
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
        // The memo opens only once a conversation goes on. For a single request it would be wasted work.
        if shared > 0 {
            memo.open(&cached.document);
        }
        Self { mentions: mentions.into(), memo, ..cached }
    }

    /// The hashes, mentions and memo that are worked out so far, for the next request.
    pub(super) fn into_carried(self) -> Carried {
        Carried {
            fingerprints: self.fingerprints.into_inner().unwrap_or_else(|| self.known_fingerprints.into_inner()),
            mentions: self.mentions.into_inner(),
            memo: self.memo,
        }
    }

    pub fn fingerprints(&self) -> &Fingerprints {
        self.fingerprints.get_or_init(|| state::fingerprints(&self.document, self.known_fingerprints.take()))
    }

    /// Reads what a node is the first in its history to mention, with a space after each.
    pub fn first_mentions<T>(&self, node: NodeId, mentions: Mentions, read: impl FnOnce(&str) -> T) -> T {
        let ancestry = || self.ancestry.get_or_init(|| Ancestry::new(&self.document));
        read(self.mentions.borrow_mut()[mentions as usize].of(node, mentions, &self.document, ancestry))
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

    /// The rate as calibrated on all the usage that the document reports.
    pub fn tokens_per_char(&self) -> Option<f64> {
        *self.tokens_per_char.get_or_init(|| Calibration::of(&self.document).tokens_per_char())
    }
}
