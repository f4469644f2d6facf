//! The hashes by which the state knows a history and an item again. They are part of the stored
//! format: what goes into them cannot change without a new version.

use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::document::{BlockKind, Document, Message, Role, Text};
use crate::json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Digest([u8; 16]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).as_bytes().first_chunk().copied().unwrap_or_default())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number = u128::from_str_radix(&text, 16).ok().filter(|_| text.len() == 32);
        number.map(|number| Self(number.to_be_bytes())).ok_or("expected a hash of 32 hexadecimal digits")
    }
}

/// Tagged fields to be hashed. UTF-8 has no byte 0xff, so none can run into the next.
#[derive(Default)]
struct Fields(Vec<u8>);

impl Fields {
    fn add(&mut self, tag: u8, text: &str) {
        self.0.push(tag);
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0xff);
    }
}

impl Message<'_> {
    /// Clients drop a reply that holds only thinking or nothing, and rewrite what they inject.
    pub fn is_in_history_hash(&self) -> bool {
        self.is_item()
            || (!self.flat_size
                && !self.fleeting
                && (!self.calls.is_empty() || self.texts().any(|text| text.measure.length > 0)))
    }
}

impl Document<'_> {
    /// The hash of the history up to a node: user text, assistant text and calls. It leaves out what
    /// clients change between requests: markers, thinking, system text, ids and the results' content.
    pub fn history_digest(&self, node: u32) -> Digest {
        self.derived.histories.get_or_init(|| {
            let mut digests: Vec<Digest> = Vec::with_capacity(self.nodes.len());
            digests.extend(&self.derived.first_histories);
            let mut fields = Fields::default();
            for node in self.nodes.iter().skip(digests.len()) {
                let parent = node.parent.map_or_else(Digest::default, |parent| digests[parent as usize]);
                let message = &self.messages[node.message as usize];
                fields.0.clear();
                fields.0.extend(parent.0);
                digests.push(if message.is_in_history_hash() {
                    self.extend_history(&mut fields, message)
                } else {
                    parent
                });
            }
            digests
        })[node as usize]
    }

    fn extend_history(&self, fields: &mut Fields, message: &Message<'_>) -> Digest {
        let role = match message.role {
            Role::Prompt => "prompt",
            Role::Result => "result",
            Role::Assistant => "assistant",
            Role::Aside => "aside",
        };
        fields.add(b'r', role);
        if message.role != Role::Result {
            message.texts().filter(|text| text.measure.length > 0).for_each(|text| fields.add(b't', &text.canonical()));
            for call in message.calls.iter().map(|call| self.call(*call)) {
                fields.add(b'c', &call.tool.word());
                fields.add(b'a', &call.arguments.canonical().unwrap_or_default());
            }
        }
        Digest::of(&fields.0)
    }

    /// The hash of an item's text and images as the client has them.
    pub fn content_digest(&self, node: u32) -> Digest {
        let all = self.derived.contents.get_or_init(|| vec![OnceLock::new(); self.nodes.len()]);
        *all[node as usize].get_or_init(|| {
            let mut fields = Fields::default();
            for block in &self.message(node).blocks {
                match &block.kind {
                    BlockKind::Text(text) => fields.add(b't', &text.canonical()),
                    BlockKind::Image => fields.add(b'i', &image_data(block.target.of(self.text)).canonical()),
                    BlockKind::Vacant => fields.add(b'v', ""),
                }
            }
            Digest::of(&fields.0)
        })
    }
}

/// Whatever a format calls an image's data or address, it is the block's longest string.
fn image_data(block: &str) -> Text<'_> {
    let mut longest = Text::default();
    json::inspect(block, |block| {
        block.each_string(&mut |string| {
            if string.measure().length > longest.measure.length && string.word() != "ephemeral" {
                longest = Text::of(string).unwrap_or_default();
            }
        });
    });
    longest
}
