//! The words that a model cannot guess again once they are gone: identifiers, ids, hashes and paths.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use regex::Regex;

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
    let is_json = memchr::memchr(b'\\', text.as_bytes()).is_some() && text.contains("\":");
    if is_json || memchr::memchr(0x1b, text.as_bytes()).is_some() {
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
    let (bytes, mut listed, mut examined) = (text.as_bytes(), 0, 0);
    for mark in memchr::memchr3_iter(b'/', b'.', b'\\', bytes) {
        // Most dots are those of `object.member` and of sentences.
        if mark < examined || (bytes[mark] == b'.' && !opens_with_extension(&bytes[mark + 1..])) {
            continue;
        }
        let start = examined + text[examined..mark].trim_end_matches(may_be_in_path).len();
        examined = end_of_run(text, mark);
        let leads_on = |at: usize| {
            matches!(bytes[at], b'/' | b'.' | b'\\')
                && text[at + 1..].starts_with(|next: char| next.is_alphanumeric() || next == '(')
        };
        if !leads_on(mark) && !(start..examined).any(leads_on) {
            continue;
        }
        while let Some(next) = continuation(&text[start..examined], &text[examined..]) {
            examined = end_of_run(text, examined + next);
        }
        if let Some((path, rest)) = path_in(&text[start..examined]) {
            each_listed_name(&text[listed..start], visit);
            visit(path);
            listed = examined - rest.len();
        }
    }
    each_listed_name(&text[listed..], visit);
}

fn end_of_run(text: &str, from: usize) -> usize {
    text.len() - text[from..].trim_start_matches(may_be_in_path).len()
}

/// How many bytes of `rest` join a path to more of it, though they end most paths.
fn continuation(path: &str, rest: &str) -> Option<usize> {
    let next = || rest.get(1..rest.floor_char_boundary(LONGEST_NAME)).unwrap_or("");
    let word = || &next()[..end_of_run(next(), 0)];
    match rest.bytes().next().filter(|_| path.len() <= LONGEST_PATH)? {
        // A group of routes, as in `app/(auth)/page.tsx`.
        b'(' if path.ends_with('/') && next()[word().len()..].starts_with(")/") => Some(word().len() + 2),
        b'?' | b'&' | b'=' | b'#' if path.contains("://") && !word().is_empty() => Some(1),
        // As in `C:\Program Files\`.
        b' ' if has_drive(path) && !path.contains('.') && word().contains('\\') && !has_drive(word()) => Some(1),
        _ => None,
    }
}

fn has_drive(word: &str) -> bool {
    matches!(word.get(1..3), Some(":\\" | ":/"))
}

#[inline(always)]
fn may_be_in_path(character: char) -> bool {
    const ASCII: u128 = {
        let (mut bits, mut byte) = (0, 0_u8);
        while byte < 128 {
            let is_sign = matches!(
                byte,
                b'/' | b'\\' | b'.' | b'_' | b'-' | b'@' | b'~' | b'+' | b':' | b'%' | b'$' | b'[' | b']'
            );
            (bits, byte) = (bits | ((byte.is_ascii_alphanumeric() || is_sign) as u128) << byte, byte + 1);
        }
        bits
    };
    if character.is_ascii() { ASCII >> character as u32 & 1 == 1 } else { character.is_alphanumeric() }
}

/// The path or address that a word opens with, and what follows it, such as a line number.
fn path_in(word: &str) -> Option<(&str, &str)> {
    let (mut path, mut rest) = (word, "");
    if word.contains(':') {
        // A colon belongs to an address's scheme and port, or to a drive.
        let searched = match word.as_bytes().windows(3).position(|three| three == b"://") {
            Some(scheme) => word[scheme + 3..].find('/').map_or(word.len(), |path| scheme + 3 + path),
            None => 2 * usize::from(has_drive(word)),
        };
        (path, rest) = word.split_at(word[searched..].find(':').map_or(word.len(), |colon| searched + colon));
    }
    // Brackets belong to a path only in pairs inside it, as in `app/[id]/page.tsx`.
    let path = before_context_line(path).trim_start_matches('[').trim_end_matches(['.', ':', ']', '[']);
    let count = |text: &str, signs: &[u8]| text.bytes().filter(|byte| signs.contains(byte)).count();
    let path =
        if count(path, b"[") == 0 || path.contains(']') { path } else { path.rsplit('[').next().unwrap_or(path) };

    let folders = count(path, b"/\\");
    // One slash also stands in `and/or`, `1/2` and `</div>`.
    let is_path =
        folders > 1 || (folders == 1 && count(path, b"._-") > 0) || extension_at(path).is_some_and(|dot| dot > 0);
    (is_path && path.len() <= LONGEST_PATH && path.contains(char::is_alphabetic)).then_some((path, rest))
}

/// `grep` writes a line of context as `file.go-276-text`.
fn before_context_line(word: &str) -> &str {
    let is_line_number = |dash: &usize| {
        let number = || word[dash + 1..].split_once('-').and_then(|(number, _)| number.parse::<u32>().ok());
        word.as_bytes()[*dash] == b'-' && extension_at(&word[..*dash]).is_some() && number().is_some()
    };
    &word[..(0..word.floor_char_boundary(LONGEST_PATH)).find(is_line_number).unwrap_or(word.len())]
}

/// The place of the dot, if a word ends with a file's extension.
fn extension_at(word: &str) -> Option<usize> {
    word.bytes().rposition(|byte| byte == b'.').filter(|dot| is_extension(&word.as_bytes()[dot + 1..]))
}

fn opens_with_extension(bytes: &[u8]) -> bool {
    const LONGEST: usize = 5;
    is_extension(&bytes[..bytes.iter().take(LONGEST + 1).take_while(|byte| byte.is_ascii_alphanumeric()).count()])
}

/// What tells a bare file name from `object.member`.
#[rustfmt::skip]
fn is_extension(word: &[u8]) -> bool {
    matches!(word,
        | b"bat" | b"c" | b"cc" | b"cfg" | b"conf" | b"cpp" | b"cs" | b"css" | b"csv" | b"dart" | b"docx" | b"ex"
        | b"gif" | b"go" | b"gz" | b"h" | b"hpp" | b"html" | b"ini" | b"ipynb" | b"java" | b"jpeg" | b"jpg" | b"js"
        | b"json" | b"jsonl" | b"jsx" | b"kt" | b"lock" | b"lua" | b"md" | b"mdx" | b"mjs" | b"pdf" | b"php"
        | b"png" | b"pptx" | b"proto" | b"ps1" | b"py" | b"rb" | b"rs" | b"sh" | b"sql" | b"svg" | b"swift" | b"tf"
        | b"toml" | b"ts" | b"tsx" | b"txt" | b"vue" | b"xlsx" | b"xml" | b"yaml" | b"yml"
    )
}

/// Visits each run of 8 or more letters, digits and underscores that has a digit, an underscore
/// or an inner capital.
pub(crate) fn each_name<'t>(text: &'t str, mut visit: impl FnMut(&'t str)) {
    if text.len() >= SHORTEST {
        dispatch!(Level::new(), simd => each_name_with(simd, text, &mut visit));
    }
}

/// A bit for each byte of a window finds the long words without a branch for every short one. That is
/// several times as fast as the best plain loop, and this runs over the whole history.
#[inline(always)]
fn each_name_with<'t, S: Simd>(simd: S, text: &'t str, visit: &mut impl FnMut(&'t str)) {
    let (bytes, mut done) = (text.as_bytes(), 0);
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    // Windows overlap, so that each byte is seen with the seven after it.
    for base in (0..bytes.len().saturating_sub(SHORTEST - 1)).step_by(WINDOW - SHORTEST) {
        let window: [u8; WINDOW] = bytes[base..].first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; WINDOW];
            padded[..bytes.len() - base].copy_from_slice(&bytes[base..]);
            padded
        });
        let window = u8x64::from_slice(simd, &window);
        let (letters, small) =
            (((window | 0x20) - b'a').simd_lt(26).to_bitmask(), (window - b'a').simd_lt(26).to_bitmask());
        let words = letters | ((window - b'0').simd_lt(10) | window.simd_eq(b'_')).to_bitmask();
        let pairs = words & words >> 1;
        let fours = pairs & pairs >> 2;
        let mut eights = fours & fours >> 4;
        while eights != 0 {
            let bit = eights.trailing_zeros() as usize;
            eights &= eights.wrapping_add(eights & eights.wrapping_neg());
            let (start, length) = (base + bit, (words >> bit).trailing_ones() as usize);
            if start < done {
                continue;
            }
            let beyond = if bit + length < WINDOW { &[][..] } else { &bytes[base + WINDOW..] };
            let beyond = &beyond[..beyond.iter().take_while(is_word).count()];
            done = start + length + beyond.len();
            let is_plain = letters >> bit & 1 == 1 && (small >> bit >> 1).trailing_ones() as usize + 1 == length;
            if !is_plain || !beyond.iter().all(u8::is_ascii_lowercase) {
                visit(&text[start..done]);
            }
        }
    }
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
