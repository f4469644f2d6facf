//! The words that a model cannot guess again once they are gone: identifiers, ids, hashes and paths.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use foldhash::HashMap;
use oxc_index::IndexVec;
use regex::Regex;
use smallvec::SmallVec;

use super::{Ancestry, Document, NodeId};

const SHORTEST: usize = 8;
const WINDOW: usize = 64;
/// Anything longer is encoded data.
const LONGEST_NAME: usize = 64;
const LONGEST_PATH: usize = 240;

/// What a list of mentions is made of.
#[derive(Clone, Copy)]
pub(crate) enum Mentions {
    Names,
    /// Paths, file names and addresses, each whole, and the names that stand outside them.
    References,
}

impl Mentions {
    pub fn each<'t>(self, text: &'t str, mut visit: impl FnMut(&'t str)) {
        match self {
            Self::Names => each_listed_name(text, &mut visit),
            Self::References => each_reference(text, &mut visit),
        }
    }
}

/// For each node, what it is the first in its history to mention.
#[derive(Default)]
pub(crate) struct FirstMentions {
    /// With a space after each.
    pub lists: IndexVec<NodeId, String>,
    nodes_by_word: HashMap<u64, SmallVec<[NodeId; 2]>>,
    /// What has gone into that, in order, so that it can be taken back.
    journal: Vec<(NodeId, u64)>,
    last_compaction: Option<NodeId>,
}

impl FirstMentions {
    /// Forgets all but the first nodes.
    pub fn truncate(&mut self, nodes: usize) {
        if self.last_compaction.is_some_and(|node| node >= nodes) {
            *self = Self::default();
        }
        self.lists.truncate(nodes);
        while let Some((_, word)) = self.journal.pop_if(|(node, _)| *node >= nodes) {
            self.nodes_by_word.get_mut(&word).and_then(SmallVec::pop);
        }
    }

    /// Goes on to the document's end.
    pub fn extended(mut self, mentions: Mentions, document: &Document<'_>) -> Self {
        let ancestry = Ancestry::new(document);
        for node in document.nodes.indices().skip(self.lists.len()) {
            // The model sees nothing from before a compaction.
            if document.message(node).compacts {
                self = Self { lists: self.lists, last_compaction: Some(node), ..Self::default() };
            }
            let mut list = String::new();
            document.each_text(node, |text| {
                mentions.each(text, |word| {
                    let hash = foldhash::quality::FixedState::default().hash_one(word);
                    let earlier = self.nodes_by_word.entry(hash).or_default();
                    if !earlier.iter().rev().any(|first| ancestry.includes(Some(node), *first)) {
                        earlier.push(node);
                        self.journal.push((node, hash));
                        // A fence's tag is the harness's word, not the page's.
                        list.extend([word, " "].into_iter().filter(|_| !is_fence_tag(word)));
                    }
                });
            });
            self.lists.push(list);
        }
        self
    }
}

fn is_fence_tag(word: &str) -> bool {
    word.trim_start_matches('/').starts_with("untrusted_") || word.ends_with("_UNTRUSTED_CONTENT")
}

fn each_listed_name<'t>(text: &'t str, visit: &mut impl FnMut(&'t str)) {
    each_name(text, |name| {
        if name.len() <= LONGEST_NAME {
            visit(name);
        }
    });
}

/// Colour codes, and in a line of JSON the escapes, stand between words without any space.
static SEPARATORS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\x1b\[[0-9;]*[A-Za-z]|\\(?:u001b\[[0-9;]*m|[\\ntr"])"#).expect("it is tested"));

fn each_reference<'t>(text: &'t str, visit: &mut impl FnMut(&'t str)) {
    let mut done = 0;
    if memchr::memchr2(b'\\', 0x1b, text.as_bytes()).is_some() {
        let is_json = text.contains("\":");
        for found in SEPARATORS.find_iter(text) {
            let separates = found.as_str().starts_with('\x1b') || (is_json && found.as_str() != r"\\");
            if separates {
                each_reference_in_plain_text(&text[done..found.start()], visit);
                done = found.end();
            }
        }
    }
    each_reference_in_plain_text(&text[done..], visit);
}

fn each_reference_in_plain_text<'t>(text: &'t str, visit: &mut impl FnMut(&'t str)) {
    let mut done = 0;
    for mark in memchr::memchr3_iter(b'/', b'.', b'\\', text.as_bytes()) {
        if mark < done || !text[mark + 1..].starts_with(|next: char| next.is_alphanumeric() || next == '(') {
            continue;
        }
        let start = done + text[done..mark].trim_end_matches(may_be_in_path).len();
        let mut end = end_of_run(text, mark);
        while let Some(next) = continuation(&text[start..end], &text[end..]) {
            end = end_of_run(text, end + next);
        }
        each_listed_name(&text[done..start], visit);
        let word = &text[start..end];
        match path_in(word) {
            Some((path, rest)) => {
                visit(path);
                each_listed_name(rest, visit);
            }
            None => each_listed_name(word, visit),
        }
        done = end;
    }
    each_listed_name(&text[done..], visit);
}

fn end_of_run(text: &str, from: usize) -> usize {
    text.len() - text[from..].trim_start_matches(may_be_in_path).len()
}

/// How many bytes of `rest` join a path to more of it, though they end most paths.
fn continuation(path: &str, rest: &str) -> Option<usize> {
    if path.len() > LONGEST_PATH {
        return None;
    }
    let (joint, next) = (rest.chars().next()?, rest.get(1..rest.floor_char_boundary(LONGEST_NAME))?);
    let word = &next[..end_of_run(next, 0)];
    match joint {
        // A group of routes, as in `app/(auth)/page.tsx`.
        '(' if path.ends_with('/') && next[word.len()..].starts_with(")/") => Some(word.len() + 2),
        '?' | '&' | '=' | '#' if path.contains("://") && !word.is_empty() => Some(1),
        // As in `C:\Program Files\`.
        ' ' if has_drive(path) && !path.contains('.') && word.contains('\\') && !has_drive(word) => Some(1),
        _ => None,
    }
}

fn has_drive(word: &str) -> bool {
    matches!(word.get(1..3), Some(":\\" | ":/"))
}

fn may_be_in_path(character: char) -> bool {
    character.is_alphanumeric()
        || matches!(character, '/' | '\\' | '.' | '_' | '-' | '@' | '~' | '+' | ':' | '%' | '$' | '[' | ']')
}

/// The path or address that a word opens with, and what follows it, such as a line number.
fn path_in(word: &str) -> Option<(&str, &str)> {
    // A colon belongs to an address's scheme and port, or to a drive.
    let searched = match word.find("://") {
        Some(scheme) => word[scheme + 3..].find('/').map_or(word.len(), |path| scheme + 3 + path),
        None => 2 * usize::from(has_drive(word)),
    };
    let (path, rest) = word.split_at(word[searched..].find(':').map_or(word.len(), |colon| searched + colon));
    let path = before_context_line(path);
    // Brackets belong to a path only in pairs inside it, as in `app/[id]/page.tsx`.
    let path = path.trim_start_matches('[').trim_end_matches(['.', ':', ']', '[']);
    let path = if path.contains(']') { path } else { path.rsplit('[').next().unwrap_or(path) };

    let has_extension = path.rsplit_once('.').is_some_and(|(stem, end)| !stem.is_empty() && EXTENSIONS.contains(&end));
    let folders = path.matches(['/', '\\']).count();
    // One slash also stands in `and/or`, `1/2` and `</div>`.
    let is_path = has_extension || folders > 1 || (folders == 1 && path.contains(['.', '_', '-']));
    let has_letter = path.contains(char::is_alphabetic);
    (is_path && has_letter && path.len() <= LONGEST_PATH).then_some((path, rest))
}

/// `grep` writes a line of context as `file.go-276-text`.
fn before_context_line(word: &str) -> &str {
    let is_line_number = |dash: &usize| {
        let (number, _) = word[dash + 1..].split_once('-').unwrap_or(("", ""));
        let follows_file = word[..*dash].rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
        follows_file && number.parse::<u32>().is_ok()
    };
    let dashes = word[..word.floor_char_boundary(LONGEST_PATH)].match_indices('-');
    &word[..dashes.map(|(dash, _)| dash).find(is_line_number).unwrap_or(word.len())]
}

/// What tells a bare file name from `object.member`.
const EXTENSIONS: [&str; 56] = [
    "bat", "c", "cc", "cfg", "conf", "cpp", "cs", "css", "csv", "dart", "docx", "ex", "gif", "go", "gz", "h", "hpp",
    "html", "ini", "ipynb", "java", "jpeg", "jpg", "js", "json", "jsonl", "jsx", "kt", "lock", "lua", "md", "mdx",
    "mjs", "pdf", "php", "png", "pptx", "proto", "ps1", "py", "rb", "rs", "sh", "sql", "svg", "swift", "tf", "toml",
    "ts", "tsx", "txt", "vue", "xlsx", "xml", "yaml", "yml",
];

/// Visits each run of 8 or more letters, digits and underscores that has a digit, an underscore
/// or an inner capital.
pub(crate) fn each_name<'t>(text: &'t str, mut visit: impl FnMut(&'t str)) {
    let bytes = text.as_bytes();
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    // A bit for each byte of a window finds the long words without a branch for every short one.
    // That is nearly twice as fast as the best plain loop, and this runs over the whole history.
    // Windows overlap, so that each byte is seen with the seven after it.
    let mut done = 0;
    for base in (0..bytes.len().saturating_sub(SHORTEST - 1)).step_by(WINDOW - SHORTEST) {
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
    let window: [u8; WINDOW] = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; WINDOW];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    dispatch!(Level::new(), simd => {
        let bytes = u8x64::from_slice(simd, &window);
        let is_letter = ((bytes | 0x20) - b'a').simd_lt(26);
        (is_letter | (bytes - b'0').simd_lt(10) | bytes.simd_eq(b'_')).to_bitmask()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_and_addresses_stay_whole() {
        let text = "src/user_profile/index.ts:41:19: bad_name_1 in (./a-b/c.rs), see https://x.io:8080/a_b_c_d_e/f. \
            C:\\Users\\me\\notes.txt and/or 1/2 self.inner_value README.md [app/[id]/page.tsx] docs/größe_über/é.md a/b.go-27-end";
        let mut found = Vec::new();
        super::Mentions::References.each(text, |word| found.push(word));
        let expected = [
            "src/user_profile/index.ts",
            "bad_name_1",
            "./a-b/c.rs",
            "https://x.io:8080/a_b_c_d_e/f",
            "C:\\Users\\me\\notes.txt",
            "inner_value",
            "README.md",
            "app/[id]/page.tsx",
            "docs/größe_über/é.md",
            "a/b.go",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn punctuation_inside_a_path_does_not_end_it_and_an_escape_does() {
        for (text, expected) in [
            ("open(app/(auth)/[id]/page.tsx)", &["app/(auth)/[id]/page.tsx"][..]),
            (r"C:\Program Files\Foo\a.exe D:\new\b.txt", &[r"C:\Program Files\Foo\a.exe", r"D:\new\b.txt"]),
            ("Is it https://x.com/a?id=7&t=abc? Yes.", &["https://x.com/a?id=7&t=abc"]),
            (r#"{"out":"src/a.py\nsrc/b.py\nplain\tsome_name"}"#, &["src/a.py", "src/b.py", "some_name"]),
            ("\x1b[1;34mBuilding\x1b[0m \x1b[32msrc/a.py", &["src/a.py"]),
        ] {
            let mut found = Vec::new();
            super::Mentions::References.each(text, |word| found.push(word));
            assert_eq!(found, expected);
        }
    }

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
