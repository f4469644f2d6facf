//! The three ways to match text: regexes, literal needles and globs.

use std::borrow::Cow;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};

use crate::base::limits;
use crate::json::Text;

/// A regex that is compiled when a text first gets past its literal search.
pub(crate) struct Pattern {
    source: String,
    regex: OnceLock<Result<Regex, regex::Error>>,
    sieve: OnceLock<Sieve>,
}

impl Pattern {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), regex: OnceLock::new(), sieve: OnceLock::new() }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn regex(&self) -> Result<&Regex, &regex::Error> {
        self.regex.get_or_init(|| RegexBuilder::new(&self.source).size_limit(limits::REGEX_BYTES).build()).as_ref()
    }

    /// For a pattern of a checked policy. Taking a bad one to match nothing would let a secret through.
    pub fn compiled(&self) -> &Regex {
        self.regex().expect("the checker compiles a user's regexes, and the tests the built-in ones")
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.compiled().is_match(text)
    }

    /// False only if the text cannot match. Does not decode it.
    pub fn may_match(&self, text: &Text<'_>) -> bool {
        self.sieve.get_or_init(|| self.sieve().unwrap_or(Sieve(None))).passes(text)
    }

    /// Every match holds each tail of the regex, so the first tail that starts with literals will do.
    fn sieve(&self) -> Option<Sieve> {
        /// Each try costs time, and a literal so far in is rare.
        const MOST_TAILS: usize = 8;
        let whole = regex_syntax::parse(&self.source).ok()?;
        let parts = if let HirKind::Concat(parts) = whole.kind() { &parts[..] } else { std::slice::from_ref(&whole) };
        (0..parts.len().min(MOST_TAILS)).find_map(|start| {
            let prefixes = Extractor::new().extract(&Hir::concat(parts[start..].to_vec()));
            Some(Sieve::new(prefixes.literals()?.iter().map(|literal| literal.as_bytes())))
                .filter(|sieve| sieve.0.is_some())
        })
    }
}

/// A search for the literals that every match holds, run on text that is still escaped.
struct Sieve(Option<AhoCorasick>);

impl Sieve {
    fn new<'l>(literals: impl Iterator<Item = &'l [u8]>) -> Self {
        /// Few enough for the vectorised search. `(?i)` doubles the literals with each letter.
        const FEW: usize = 32;
        const SHORTEST: usize = 3;
        let is_never_escaped = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
        let mut stems: Vec<&[u8]> =
            literals.filter_map(|literal| literal.split(|byte| !is_never_escaped(byte)).next()).collect();
        stems.sort_unstable();
        for length in (SHORTEST..=24).rev() {
            stems.dedup();
            if stems.len() <= FEW {
                break;
            }
            stems.iter_mut().for_each(|stem| *stem = &stem[..stem.len().min(length)]);
        }
        let useful = stems.iter().all(|stem| !stem.is_empty());
        Self(useful.then(|| AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(stems).ok()).flatten())
    }

    fn passes(&self, text: &Text<'_>) -> bool {
        text.measure.disguised || self.0.as_ref().is_none_or(|search| search.find(text.escaped().source()).is_some())
    }
}

/// The right side of `contains`.
pub(crate) struct Needles {
    needles: Vec<String>,
    search: OnceLock<Option<AhoCorasick>>,
    sieve: OnceLock<Sieve>,
}

impl Needles {
    pub fn new(needles: Vec<String>) -> Self {
        Self { needles, search: OnceLock::new(), sieve: OnceLock::new() }
    }

    pub fn is_match(&self, text: &str) -> bool {
        let search = self.search.get_or_init(|| AhoCorasick::new(&self.needles).ok());
        search.as_ref().is_some_and(|search| search.is_match(text))
    }

    /// False only if the text holds no needle. Does not decode it.
    pub fn may_match(&self, text: &Text<'_>) -> bool {
        self.sieve.get_or_init(|| Sieve::new(self.needles.iter().map(String::as_bytes))).passes(text)
    }
}

/// The right side of `like`: each glob as the lower-case pieces between its stars.
pub(crate) struct Globs(Vec<Vec<String>>);

impl Globs {
    pub fn new<T: AsRef<str>>(globs: impl IntoIterator<Item = T>) -> Self {
        Self(
            globs
                .into_iter()
                .map(|glob| glob.as_ref().to_lowercase().split('*').map(str::to_owned).collect())
                .collect(),
        )
    }

    pub fn is_match(&self, text: &str) -> bool {
        // The usual allow list, asked of every result.
        if self.0.iter().any(|pieces| pieces.len() > 1 && pieces.iter().all(String::is_empty)) {
            return true;
        }
        let is_lower = text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        let text = if is_lower || self.0.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(text.to_lowercase()) };
        self.0.iter().any(|pieces| match pieces.as_slice() {
            [first, middle @ .., last] => {
                let between = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
                let mut pieces = middle.iter().map(String::as_str);
                between.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
            }
            whole => whole.first().is_some_and(|whole| *whole == text),
        })
    }
}
