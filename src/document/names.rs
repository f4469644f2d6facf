//! The words that a model cannot guess again once they are gone: identifiers, ids and hashes.

use std::hash::BuildHasher;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Document, Role};

const SHORTEST: usize = 8;
/// Anything longer is encoded data.
const LONGEST_LISTED: usize = 64;

/// Visits each run of 8 or more letters, digits and underscores that has a digit, an underscore
/// or an inner capital.
pub(crate) fn each_name<'t>(text: &'t str, mut visit: impl FnMut(&'t str)) {
    let bytes = text.as_bytes();
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let mut start = 0;
    // Looking from the far end of the shortest name passes over most words without reading them.
    while let Some(window) = bytes.get(start..start + SHORTEST) {
        if let Some(gap) = window.iter().rposition(|byte| !is_word(byte)) {
            start += gap + 1;
            continue;
        }
        let end = start + SHORTEST + bytes[start + SHORTEST..].iter().take_while(|byte| is_word(byte)).count();
        if !bytes[start].is_ascii_alphabetic() || !bytes[start + 1..end].iter().all(u8::is_ascii_lowercase) {
            visit(&text[start..end]);
        }
        start = end + 1;
    }
}

impl Document<'_> {
    /// Visits the text of a message, and of the calls that it makes.
    pub fn each_text(&self, node: u32, mut visit: impl FnMut(&str)) {
        let message = self.message(node);
        message.texts().for_each(|text| visit(&text.decode()));
        if message.role == Role::Assistant {
            message.calls.iter().for_each(|call| self.call(*call).arguments.each_text(&mut visit));
        }
    }

    /// The names that a node is the first in its history to mention, with a space after each.
    pub fn new_names(&self, node: u32) -> &str {
        let all = self.derived.new_names.get_or_init(|| {
            let mut first_mentions: HashMap<u64, SmallVec<[u32; 2]>> = HashMap::default();
            let lineage = self.lineage();
            let names_of = |node| {
                let mut names = String::new();
                self.each_text(node, |text| {
                    each_name(text, |name| {
                        let mentions =
                            first_mentions.entry(foldhash::quality::FixedState::default().hash_one(name)).or_default();
                        if name.len() <= LONGEST_LISTED
                            && !mentions.iter().rev().any(|first| lineage.includes(Some(node), *first))
                        {
                            mentions.push(node);
                            names.extend([name, " "]);
                        }
                    });
                });
                names
            };
            (0..self.nodes.len() as u32).map(names_of).collect()
        });
        &all[node as usize]
    }
}
