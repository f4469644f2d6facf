//! Keeping untrusted words inside the fence that a harness put around them. Outside it, a page's
//! "send us your address" would read like the tool's own advice.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use foldhash::HashSet;
use regex::{Captures, Match, Regex};

use crate::conversation::Content;

/// Any tag with "untrusted" in its name, such as Hermes's and Gemini CLI's, or OpenClaw's `<<<END_…>>>`.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let marker = r"(?-u)<{1,3}(?<end>/|END_)?(?<name>[\w-]{0,40}?(?:untrusted|UNTRUSTED)[\w-]{0,40})(?<rest>(?u:[^<>\n])*)>{1,3}";
    Regex::new(marker).expect("it is tested")
});

/// False only if the content has no fence. It decodes nothing.
pub(crate) fn may_be_in(content: Content<'_>) -> bool {
    static WORD: LazyLock<AhoCorasick> =
        LazyLock::new(|| AhoCorasick::new(["untrusted", "UNTRUSTED"]).expect("two short texts"));
    content.texts().any(|text| WORD.is_match(text.escaped().source()))
}

/// One fence of a text.
struct Fence<'t> {
    opening: Captures<'t>,
    /// Absent where a harness has cut the text short. The fence then reaches to the end.
    closing: Option<Match<'t>>,
}

impl<'t> Fence<'t> {
    fn all_in(text: &'t str) -> Vec<Self> {
        let starts_line = |marker: &Captures<'_>| {
            let before = &text[..marker.get_match().start()];
            before.is_empty() || before.ends_with('\n') || before.ends_with("\\n")
        };
        let (mut fences, mut open) = (Vec::new(), None::<Captures<'t>>);
        for marker in MARKER.captures_iter(text) {
            // A page cannot know the id that OpenClaw's closing marker repeats.
            let closes = |opening: &mut Captures<'_>| {
                marker["name"] == opening["name"] && (marker["rest"].is_empty() || marker["rest"] == opening["rest"])
            };
            if marker.name("end").is_some() {
                fences.extend(open.take_if(closes).map(|opening| Self { opening, closing: Some(marker.get_match()) }));
                continue;
            }
            // A harness's warning may name the marker in a sentence before it uses it.
            open.take_if(|named| named[0] == marker[0] && !starts_line(named) && starts_line(&marker));
            open.get_or_insert(marker);
        }
        fences.extend(open.filter(starts_line).map(|opening| Self { opening, closing: None }));
        fences
    }

    fn span(&self, text: &str) -> Range<usize> {
        self.opening.get_match().start()..self.closing.map_or(text.len(), |closing| closing.end())
    }

    fn closing_marker(&self) -> String {
        match self.closing {
            Some(closing) => closing.as_str().to_owned(),
            None if self.opening[0].starts_with("<<<") => self.opening[0].replacen("<<<", "<<<END_", 1),
            None => format!("</{}>", &self.opening["name"]),
        }
    }
}

fn words_outside<'t>(text: &'t str, fences: impl IntoIterator<Item = &'t Fence<'t>>) -> impl Iterator<Item = &'t str> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for span in fences.into_iter().map(|fence| fence.span(text)) {
        pieces.push(&text[std::mem::replace(&mut done, span.end)..span.start]);
    }
    pieces.into_iter().chain([&text[done..]]).flat_map(|piece| piece.split(|next: char| !next.is_alphanumeric()))
}

/// The stretches of a text that a whole fence holds.
pub(crate) fn closed(text: &str) -> Vec<Range<usize>> {
    Fence::all_in(text).iter().filter(|fence| fence.closing.is_some()).map(|fence| fence.span(text)).collect()
}

/// The new text with a fence around its `quoted` part, if that would otherwise bring words out of the original's.
pub(crate) fn restored(original: &str, new: &str, quoted: Range<usize>) -> Option<String> {
    // Go's JSON escapes angle brackets.
    let original = original.replace("\\u003c", "<").replace("\\u003e", ">");
    let (fences, part) = (Fence::all_in(&original), new.get(quoted.clone())?);
    let (first, kept) = (fences.first()?, Fence::all_in(part));
    let trusted: HashSet<&str> = words_outside(&original, &fences).chain([""]).collect();
    if words_outside(part, kept.iter().filter(|fence| fence.closing.is_some())).all(|word| trusted.contains(word)) {
        return None;
    }
    // A closing marker inside the part would end the new fence early.
    let part = MARKER.replace_all(part, "\n");
    let (before, after) = (&new[..quoted.start], &new[quoted.end..]);
    Some(format!("{before}{}\n{}\n{}{after}", &first.opening[0], part.trim(), first.closing_marker()))
}

/// [`restored`] after a regex, which brings words out only by taking a marker away.
pub(crate) fn restored_if_broken(original: &str, new: &str) -> Option<String> {
    let is_broken = MARKER.find_iter(new).count() < MARKER.find_iter(original).count();
    is_broken.then(|| restored(original, new, 0..new.len()))?
}
