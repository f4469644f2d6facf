//! For each node, the names and paths that it is the first in its history to mention.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use foldhash::HashMap;
use oxc_index::IndexVec;

use crate::conversation::mentions::Mentions;
use crate::conversation::{Ancestry, Document, NodeId};

/// A word's hash, in halves so that a row of the table has no padding.
type Word = [u32; 2];

/// It is worked out as far as the newest node that has been asked about.
#[derive(Default)]
pub(super) struct FirstMentions {
    /// All nodes' lists, with a space after each word.
    lists: String,
    /// Where each node's list ends.
    ends: IndexVec<NodeId, usize>,
    first_nodes: HashMap<Word, NodeId>,
    /// The nodes that are the first with a word on other branches of a log.
    on_other_branches: HashMap<Word, Vec<NodeId>>,
    last_compaction: Option<NodeId>,
}

impl FirstMentions {
    /// Forgets all but the first nodes.
    pub fn truncate(&mut self, nodes: usize) {
        if self.last_compaction.is_some_and(|node| node >= nodes) {
            *self = Self::default();
        } else if nodes < self.ends.len() {
            self.ends.truncate(nodes);
            self.lists.truncate(self.ends.last().copied().unwrap_or(0));
            self.first_nodes.retain(|_, first| *first < nodes);
            self.on_other_branches.values_mut().for_each(|firsts| firsts.retain(|first| *first < nodes));
        }
    }

    pub fn bytes(&self) -> usize {
        self.lists.capacity()
            + size_of::<usize>() * self.ends.len()
            + 2 * size_of::<Word>() * self.first_nodes.capacity()
    }

    /// A node's list, with a space after each word.
    pub fn of<'a>(
        &mut self,
        node: NodeId,
        mentions: Mentions,
        document: &Document<'_>,
        ancestry: impl Fn() -> &'a Ancestry,
    ) -> &str {
        while self.ends.len() <= node.index() {
            self.add_next(mentions, document, ancestry());
        }
        let start = node.index().checked_sub(1).map_or(0, |before| self.ends.raw[before]);
        &self.lists[start..self.ends[node]]
    }

    fn add_next(&mut self, mentions: Mentions, document: &Document<'_>, ancestry: &Ancestry) {
        let node = self.ends.next_idx();
        // The model sees nothing from before a compaction.
        if document.message(node).compacts {
            (self.first_nodes, self.on_other_branches, self.last_compaction) =
                (HashMap::default(), HashMap::default(), Some(node));
        }
        let is_in_history = |first: &NodeId| ancestry.includes(Some(node), *first);
        document.each_text(node, |text| {
            mentions.each(text, |word| {
                let hash = foldhash::quality::FixedState::default().hash_one(word);
                match self.first_nodes.entry([hash as u32, (hash >> 32) as u32]) {
                    Entry::Vacant(first) => _ = first.insert(node),
                    Entry::Occupied(first) if is_in_history(first.get()) => return,
                    Entry::Occupied(first) => match self.on_other_branches.entry(*first.key()).or_default() {
                        others if others.iter().rev().any(is_in_history) => return,
                        others => others.push(node),
                    },
                }
                if !is_fence_tag(word) {
                    self.lists.extend([word, " "]);
                }
            });
        });
        self.ends.push(self.lists.len());
    }
}

/// Such a tag is the harness's word, and not the page's.
fn is_fence_tag(word: &str) -> bool {
    word.trim_start_matches('/').starts_with("untrusted_") || word.ends_with("_UNTRUSTED_CONTENT")
}
