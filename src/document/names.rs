//! The words that a model cannot guess again once they are gone: identifiers, ids and hashes.

use std::hash::BuildHasher;

use foldhash::HashMap;
use smallvec::SmallVec;
use wide::{bytemuck, i8x16};

use super::{Document, Role};

const SHORTEST: usize = 8;
const WINDOW: usize = 64;
/// Anything longer is encoded data.
const LONGEST_LISTED: usize = 64;

/// Visits each run of 8 or more letters, digits and underscores that has a digit, an underscore
/// or an inner capital.
pub(crate) fn each_name<'t>(text: &'t str, mut visit: impl FnMut(&'t str)) {
    let bytes = text.as_bytes();
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    // A bit for each byte of a window finds the long words without a branch for every short one.
    // Windows overlap, so that each byte is seen with the seven after it.
    let mut done = 0;
    for base in (0..bytes.len()).step_by(WINDOW - SHORTEST) {
        let letters = word_bits(&bytes[base..]);
        let pairs = letters & letters >> 1;
        let fours = pairs & pairs >> 2;
        let mut eights = fours & fours >> 4;
        while eights != 0 {
            let start = base + eights.trailing_zeros() as usize;
            eights &= eights.wrapping_add(eights & eights.wrapping_neg());
            if start >= done {
                done = start + SHORTEST + bytes[start + SHORTEST..].iter().take_while(is_word).count();
                if !bytes[start].is_ascii_alphabetic() || !bytes[start + 1..done].iter().all(u8::is_ascii_lowercase) {
                    visit(&text[start..done]);
                }
            }
        }
    }
}

/// A bit for each letter, digit and underscore among the first bytes.
fn word_bits(bytes: &[u8]) -> u64 {
    let window = bytes
        .first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)));
    let within = |lane: i8x16, first: u8, last: u8| {
        lane.simd_gt(i8x16::splat(first as i8 - 1)) & lane.simd_lt(i8x16::splat(last as i8 + 1))
    };
    bytemuck::cast::<[u8; WINDOW], [i8x16; 4]>(window).into_iter().rev().fold(0, |bits, lane| {
        let letters =
            within(lane | i8x16::splat(0x20), b'a', b'z') | within(lane, b'0', b'9') | within(lane, b'_', b'_');
        bits << 16 | u64::from(letters.to_bitmask())
    })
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

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_found_wherever_they_fall_in_a_window() {
        let plain = regex::Regex::new("[A-Za-z0-9_]{8,}").unwrap();
        let ordinary = regex::Regex::new("^[A-Za-z][a-z]*$").unwrap();
        let words = format!("a_b Capitalised innerCap é12345678 1234567 {}_ `@[{{/:short_one", "x".repeat(150));
        for padding in 0..130 {
            let text = " ".repeat(padding) + &words;
            let mut found = Vec::new();
            super::each_name(&text, |name| found.push(name));
            let expected: Vec<_> =
                plain.find_iter(&text).map(|word| word.as_str()).filter(|word| !ordinary.is_match(word)).collect();
            assert_eq!((found.len(), found), (4, expected));
        }
    }
}
