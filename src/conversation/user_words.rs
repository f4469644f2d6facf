//! Finding what the user said inside a tool result, where some harnesses put it.
//!
//! Often only the harness's wording marks it, and any output can have that by chance. So a passage is
//! kept at any length only where more shows it to be real: a closing tag, a tool that asks, or a refusal's flag.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::harness::user_words::{ANSWERS, APPROVAL, ASKING_TOOLS, ESCAPED_REMINDER, FRAMES, Frame, REMINDER};
use crate::json::Text;
use crate::language::pattern::Globs;

/// One stretch of a text block, in bytes.
pub(crate) struct Passage {
    /// The user's words and the harness's wording around them, which tells the model who is speaking.
    pub whole: Range<usize>,
    pub words: Range<usize>,
}

/// How much of a passage is kept if nothing but its opening marks it. This is more than nearly anyone types.
const UNCONFIRMED_BYTES: usize = 12_000;

static STEMS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let stems = FRAMES.rows().map(|frame| frame.stem);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(stems).expect("a few short texts")
});

fn is_asking(tool: &str) -> bool {
    static ASKING: LazyLock<Globs> = LazyLock::new(|| Globs::new(ASKING_TOOLS.rows()));
    ASKING.is_match(tool)
}

/// False only if the text has no passage. Decodes no more than its first words.
pub(crate) fn may_be_in(text: &Text<'_>, tool: &str) -> bool {
    let start = text.escaped().split_near(80).0.decode();
    let (start, mut openings) =
        (start.trim_start(), ANSWERS.rows().into_iter().map(|(opening, _)| opening).chain([APPROVAL.stem]));
    is_asking(tool)
        || text.measure.disguised
        || openings.any(|opening| start.starts_with(opening))
        || STEMS.is_match(text.escaped().source())
}

/// The passages of one text block of a result, in order.
pub(crate) fn find(text: &str, tool: &str, is_error: bool) -> Vec<Passage> {
    let (mut passages, mut unconfirmed) = (Vec::new(), UNCONFIRMED_BYTES);
    if let Some(words) = start_of_answer(text, tool) {
        let end = if is_error || is_asking(tool) { text.len() } else { unconfirmed_end(text, words, &mut unconfirmed) };
        passages.push(Passage { whole: 0..end, words: words..end });
    }
    if text.starts_with(APPROVAL.stem) {
        passages.extend(framed_passage(APPROVAL, text, 0, 0, text.rfind(APPROVAL.closing), &mut unconfirmed));
    }
    let mut stems = Vec::new();
    for frame in FRAMES.rows().into_iter().filter(|frame| text.contains(frame.stem)) {
        // Searching from each stem for a closing that is not there would take quadratic time.
        let last_closing = text.rfind(frame.closing);
        stems.extend(text.match_indices(frame.stem).map(|(at, _)| (at, frame, last_closing)));
    }
    stems.sort_by_key(|(at, ..)| *at);
    for (at, frame, last_closing) in stems {
        let done = passages.last().map_or(0, |last| last.whole.end);
        if at >= done {
            passages.extend(framed_passage(frame, text, done, at, last_closing, &mut unconfirmed));
        }
    }
    passages
}

/// The end of a passage that has no closing. All such passages of a text share one `allowance`.
fn unconfirmed_end(text: &str, first_word: usize, allowance: &mut usize) -> usize {
    text.floor_char_boundary(first_word + std::mem::take(allowance))
}

fn start_of_answer(text: &str, tool: &str) -> Option<usize> {
    let marked = ANSWERS.rows().into_iter().find_map(|(opening, before_words)| {
        let rest = text.trim_start().strip_prefix(opening)?;
        Some(text.len() - rest.len() + rest.find(before_words)? + before_words.len())
    });
    marked.or(is_asking(tool).then_some(0))
}

/// The passage whose stem is at `at`, if the rest of the opening follows. The passage starts where
/// the opening's line does, but no earlier than `done`.
fn framed_passage(
    frame: Frame,
    text: &str,
    done: usize,
    at: usize,
    last_closing: Option<usize>,
    allowance: &mut usize,
) -> Option<Passage> {
    /// No harness has a longer sentence around its stem.
    const REACH: usize = 200;
    let after_stem = at + frame.stem.len();
    let nearby = &text[after_stem..text.floor_char_boundary(after_stem + REACH)];
    // A result that is JSON has its line breaks escaped. So has source code, but without the reminder's tag.
    let earliest = done.max(text.ceil_char_boundary(at.saturating_sub(REACH)));
    let escaped_start = text[earliest..at].rfind(ESCAPED_REMINDER).map(|tag| earliest + tag);
    let ends_line = frame.opening_end == "\n";
    let opening_end = if ends_line && escaped_start.is_some() { "\\n" } else { frame.opening_end };
    let gap = nearby.find(opening_end)?;
    if ends_line && !nearby[..gap].trim().is_empty() {
        return None;
    }
    let first_word = after_stem + gap + opening_end.len();
    let (last_word, end) =
        match last_closing.filter(|last| *last >= first_word).and_then(|_| text[first_word..].find(frame.closing)) {
            Some(length) => (first_word + length, first_word + length + frame.closing.len()),
            None if *allowance == 0 => return None,
            None => [unconfirmed_end(text, first_word, allowance); 2].into(),
        };

    let line = text[earliest..at].rfind('\n').map_or(earliest, |newline| earliest + newline + 1);
    let start = text[done..line].trim_end().strip_suffix(REMINDER[0]).map_or(line, |before| done + before.len());
    Some(Passage { whole: escaped_start.unwrap_or(start)..end, words: first_word..last_word })
}
