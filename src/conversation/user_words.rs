//! Finding what the user said inside a tool result, where some harnesses put it.
//!
//! Often only the harness's wording marks it, and any output can have that by chance. So a passage is
//! kept at any length only where more shows it to be real: a closing tag, a tool that asks, or a refusal's flag.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::json::Text;

/// One stretch of a text block, in bytes.
pub(crate) struct Passage {
    /// With the harness's wording around it, which tells the model who is speaking.
    pub whole: Range<usize>,
    pub words: Range<usize>,
}

/// Wording that may stand anywhere in a result. The user's words start after the opening, and the
/// passage at the start of the opening's line.
struct Frame {
    /// The part of the opening that JSON never escapes and ordinary text seldom has.
    stem: &'static str,
    /// What follows the stem, up to the words.
    opening_end: &'static str,
    /// Without it, the words run on towards the end of the block.
    closing: &'static str,
}

/// How much is kept after an opening alone. It is more than nearly anyone types.
const UNCONFIRMED_BYTES: usize = 12_000;

const REMINDER: [&str; 2] = ["<system-reminder>", "</system-reminder>"];
const ESCAPED_REMINDER: &str = "<system-reminder>\\n";

const FRAMES: [Frame; 8] = [
    // Claude Code, for a message typed in mid-turn, and in older releases.
    Frame { stem: " while you were working:", opening_end: "\n", closing: REMINDER[1] },
    Frame { stem: "ser sent the following message:", opening_end: "", closing: REMINDER[1] },
    Frame { stem: "Plan (edited by user):", opening_end: "\n", closing: REMINDER[1] },
    Frame { stem: "plan as the user edited it:", opening_end: "\n", closing: REMINDER[1] },
    // Hermes.
    Frame { stem: "[OUT-OF-BAND USER MESSAGE", opening_end: "]", closing: "[/OUT-OF-BAND USER MESSAGE]" },
    // Cline and Roo Code.
    Frame { stem: "rovided the following feedback:", opening_end: "<feedback>", closing: "</feedback>" },
    Frame { stem: "rovided the following context:", opening_end: "<feedback>", closing: "</feedback>" },
    // Qwen Code.
    Frame { stem: "[User message received during tool execution]:", opening_end: "", closing: REMINDER[1] },
];

/// How a result opens that is the user's answer or refusal, and what stands before their own words.
const ANSWERS: [(&str, &str); 18] = [
    ("The user doesn't want to proceed", "ser said:"),
    ("Permission for this tool use was denied", "ser said:"),
    ("User has answered your questions", ":"),
    ("User has provided the following answers", ":"),
    ("Your questions have been answered", ":"),
    ("The user answered", ":"),
    ("The user responded", ":"),
    ("User responded", ":"),
    ("The user rejected", "eedback:"),
    ("The user denied", "eedback"),
    ("The user has provided feedback", "<feedback>"),
    ("User rejected the tool call", "with reason:"),
    ("Plan rejected", "User feedback:"),
    ("Plan not approved", "User feedback:"),
    ("Action rejected", ":"),
    ("<answer>", ""),
    ("<user_message>", ""),
    (r#"{"status":"denied","#, r#""feedback":"#),
];

/// Roo Code puts the comment on an approval before the tool's output.
const APPROVAL: Frame = Frame { stem: r#"{"status":"approved","#, opening_end: r#""feedback":""#, closing: "\"}\n" };

/// Whatever these tools return, the user said.
const ASKING_TOOLS: [&str; 7] = [
    "AskUserQuestion",
    "ask_user",
    "ask_user_question",
    "ask_followup_question",
    "ask_question",
    "request_user_input",
    "clarify",
];

static STEMS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let stems = FRAMES.map(|frame| frame.stem);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(stems).expect("a few short texts")
});

fn is_asking(tool: &str) -> bool {
    ASKING_TOOLS.iter().any(|asking| asking.eq_ignore_ascii_case(tool))
}

/// False only if the text has no passage. Decodes no more than its first words.
pub(crate) fn may_be_in(text: &Text<'_>, tool: &str) -> bool {
    let start = text.escaped().split_near(80).0.decode();
    let (start, mut openings) =
        (start.trim_start(), ANSWERS.iter().map(|(opening, _)| *opening).chain([APPROVAL.stem]));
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
        passages.extend(APPROVAL.passage(text, 0, 0, text.rfind(APPROVAL.closing), &mut unconfirmed));
    }
    let mut stems = Vec::new();
    for frame in FRAMES.iter().filter(|frame| text.contains(frame.stem)) {
        // Searching from each stem for a closing that is not there would take quadratic time.
        let last_closing = text.rfind(frame.closing);
        stems.extend(text.match_indices(frame.stem).map(|(at, _)| (at, frame, last_closing)));
    }
    stems.sort_by_key(|(at, ..)| *at);
    for (at, frame, last_closing) in stems {
        let done = passages.last().map_or(0, |last| last.whole.end);
        if at >= done {
            passages.extend(frame.passage(text, done, at, last_closing, &mut unconfirmed));
        }
    }
    passages
}

/// Where words end that nothing closes. All such passages of a text share one `allowance`.
fn unconfirmed_end(text: &str, first_word: usize, allowance: &mut usize) -> usize {
    text.floor_char_boundary(first_word + std::mem::take(allowance))
}

fn start_of_answer(text: &str, tool: &str) -> Option<usize> {
    let marked = ANSWERS.iter().find_map(|(opening, before_words)| {
        let rest = text.trim_start().strip_prefix(opening)?;
        Some(text.len() - rest.len() + rest.find(before_words)? + before_words.len())
    });
    marked.or(is_asking(tool).then_some(0))
}

impl Frame {
    /// The passage whose stem is at `at`, if the rest of the opening follows. It starts no earlier than `done`.
    fn passage(
        &self,
        text: &str,
        done: usize,
        at: usize,
        last_closing: Option<usize>,
        allowance: &mut usize,
    ) -> Option<Passage> {
        /// No harness has a longer sentence around its stem.
        const REACH: usize = 200;
        let after_stem = at + self.stem.len();
        let nearby = &text[after_stem..text.floor_char_boundary(after_stem + REACH)];
        // A result that is JSON has its line breaks escaped. So has source code, but without the reminder's tag.
        let earliest = done.max(text.ceil_char_boundary(at.saturating_sub(REACH)));
        let escaped_start = text[earliest..at].rfind(ESCAPED_REMINDER).map(|tag| earliest + tag);
        let ends_line = self.opening_end == "\n";
        let opening_end = if ends_line && escaped_start.is_some() { "\\n" } else { self.opening_end };
        let gap = nearby.find(opening_end)?;
        if ends_line && !nearby[..gap].trim().is_empty() {
            return None;
        }
        let first_word = after_stem + gap + opening_end.len();
        let (last_word, end) =
            match last_closing.filter(|last| *last >= first_word).and_then(|_| text[first_word..].find(self.closing)) {
                Some(length) => (first_word + length, first_word + length + self.closing.len()),
                None if *allowance == 0 => return None,
                None => [unconfirmed_end(text, first_word, allowance); 2].into(),
            };

        let line = text[earliest..at].rfind('\n').map_or(earliest, |newline| earliest + newline + 1);
        let start = text[done..line].trim_end().strip_suffix(REMINDER[0]).map_or(line, |before| done + before.len());
        Some(Passage { whole: escaped_start.unwrap_or(start)..end, words: first_word..last_word })
    }
}
