//! What is kept of one request. This is the stored format, in the state and in the proxy's store.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Ordinal;
use crate::base::time::Milliseconds;
use crate::base::{Digest, serde_text};
use crate::conversation::BlockEdit;
use crate::pricing::{self, Binding};

/// What a request is known by. Neither half covers markers, system text, tools or JSON's spelling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    /// What no client changes once it is sent: user text, assistant text, calls and their ids.
    pub history: Digest,
    /// What some clients clear or drop later on: results, images and signed thinking.
    pub details: Digest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record {
    /// A state finds these two without parsing the record, so they must stay the first.
    pub key: Key,
    /// The request that this one extended.
    pub parent: Option<Key>,
    /// How many of its messages have an ordinal.
    pub length: usize,
    /// When it was first sent.
    pub time: Option<Milliseconds>,
    /// When it was last sent again, whole or as the start of another request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_again: Option<Milliseconds>,
    /// Whether the thinking in its reply is bound. Of several models that got it, any may have answered.
    pub binding: Binding,
    /// A hash of the policy and the upstream that it was sent under. Records of version 2 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<Digest>,
    /// The provider refused it, so no request finds it. Records that already extend it still do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// One for each model that has cached it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caches: Vec<CacheEntry>,
    /// What it held that its ancestors did not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witnesses: Vec<Witness>,
    /// Its new edits, oldest message first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    /// The thinking between its edits and its end is gone for good.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drops_thinking: bool,
    /// So is the thinking from this message to its end, which was signed over another history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_from: Option<Ordinal>,
    /// How many redactions it had that no edit records, such as those in a document or the system prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loose_redactions: Option<NonZeroUsize>,
    /// It stands for a record of version 1, which may have descendants that are still of that version.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub migrated: bool,
}

/// A request's entry in one model's cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CacheEntry {
    /// Without its date and its provider. A model that is not known may be any.
    pub model: Option<Arc<str>>,
    /// When the entry was last written or read.
    pub used: Option<Milliseconds>,
    /// Absent where it is not known.
    pub lifetime: Option<Milliseconds>,
}

/// The details of one message, by which a request that has lost some of them is still known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Witness {
    pub message: Ordinal,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<Digest>,
    /// Whether that thinking is bound. Absent if it is not known which model signed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    pub message: Ordinal,
    #[serde(default, skip_serializing_if = "Part::is_blocks")]
    pub part: Part,
    /// The edit applies only while the client sends this content.
    pub original: Digest,
    pub rules: Vec<Arc<str>>,
    /// What became of each of the original's text and image blocks.
    pub blocks: Arc<[BlockEdit]>,
    /// Only guards made it, and earlier requests are taken to have had it too. So it makes no thinking stale.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub presumed: bool,
}

/// What of a message an edit is to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Part {
    /// Of a prompt or a result.
    #[default]
    Blocks,
    /// The blocks of a message that is neither.
    Aside,
    /// Its own, or that of a reply just before it which holds nothing else.
    Thinking,
    /// The arguments of one of its calls, counted from 0.
    Call(usize),
}

impl Part {
    fn is_blocks(&self) -> bool {
        *self == Self::Blocks
    }
}

impl CacheEntry {
    pub fn is_of(&self, model: Option<&str>) -> bool {
        pricing::share_a_cache(self.model.as_deref(), model)
    }
}

impl Record {
    pub fn last_used(&self) -> Option<Milliseconds> {
        self.time.max(self.used_again)
    }

    pub fn changes_something(&self) -> bool {
        !self.edits.is_empty() || self.stale_from.is_some()
    }

    /// Takes in another sending of the same request. The edits of the first stand.
    pub fn merge(&mut self, again: &Self) {
        self.use_again(again.last_used());
        self.binding = self.binding.max(again.binding);
        for cache in &again.caches {
            match self.caches.iter_mut().find(|own| own.model == cache.model) {
                Some(own) if own.used <= cache.used => *own = cache.clone(),
                Some(_) => {}
                None => self.caches.push(cache.clone()),
            }
        }
    }

    /// This record after a request that extends it has read its entry from the cache, if that
    /// changes anything. So a side request keeps the main conversation warm.
    pub fn kept_warm_by(&self, child: &Self) -> Option<Self> {
        if child.edits.iter().any(|edit| edit.message < self.length) {
            return None;
        }
        let mut warmed = None;
        for read in &child.caches {
            let is_refreshed = |own: &CacheEntry| own.is_of(read.model.as_deref()) && own.used < read.used;
            if let Some(index) = self.caches.iter().position(is_refreshed) {
                let warmed = warmed.get_or_insert_with(|| self.clone());
                warmed.caches[index].used = read.used;
                warmed.use_again(read.used);
            }
        }
        warmed
    }

    fn use_again(&mut self, time: Option<Milliseconds>) {
        if time > self.last_used() {
            self.used_again = time;
        }
    }
}

impl Key {
    /// The key of the record that follows this one if the same messages go out under another policy or upstream.
    pub fn resent(self) -> Self {
        Self { details: Digest::quick(&self.details.0), ..self }
    }

    /// A request to a server that holds the history has no details.
    pub fn is_of_thread(self) -> bool {
        self.details == Digest::default()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.history, self.details)
    }
}

impl std::str::FromStr for Key {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (history, details) = text.split_once('.').ok_or("expected two hashes with a dot between them")?;
        Ok(Self { history: history.parse()?, details: details.parse()? })
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_text::deserialize(deserializer)
    }
}
