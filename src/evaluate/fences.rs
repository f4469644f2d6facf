//! Keeping untrusted words inside the fence that a harness put around them. Outside it, a page's
//! "send us your address" would read like the tool's own advice.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use foldhash::HashSet;
use regex::{Captures, Regex};

use super::expression::{Scope, Subject};
use crate::conversation::Content;
use crate::language::program::{Operation, Term, Type};
use crate::language::vocabulary::Fact;

/// Any tag with "untrusted" in its name, such as Hermes's and Gemini CLI's, or OpenClaw's `<<<END_…>>>`.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let marker = r"(?-u)<{1,3}(?<end>/|END_)?(?<name>[\w-]{0,40}?(?:untrusted|UNTRUSTED)[\w-]{0,40})(?<rest>(?u:[^<>\n])*)>{1,3}";
    Regex::new(marker).expect("it is tested")
});

/// False only if the content has no fence. It decodes nothing.
pub(super) fn may_be_in(content: Content<'_>) -> bool {
    static WORD: LazyLock<AhoCorasick> =
        LazyLock::new(|| AhoCorasick::new(["untrusted", "UNTRUSTED"]).expect("two short texts"));
    content.texts().any(|text| WORD.is_match(text.escaped().source()))
}

/// A text taken apart at its fences.
#[derive(Default)]
struct Fenced<'t> {
    /// The opening and the closing marker of each.
    fences: Vec<[&'t str; 2]>,
    outside: Vec<&'t str>,
}

impl<'t> Fenced<'t> {
    fn of(text: &'t str) -> Self {
        let (mut fenced, mut open, mut done) = (Self::default(), None::<Captures<'t>>, 0);
        for marker in MARKER.captures_iter(text) {
            // A page cannot know the id that OpenClaw's closing marker repeats.
            let closes = |opening: &mut Captures<'_>| {
                marker["name"] == opening["name"] && (marker["rest"].is_empty() || marker["rest"] == opening["rest"])
            };
            if marker.name("end").is_none() {
                open.get_or_insert(marker);
            } else if let Some(opening) = open.take_if(closes) {
                let [opening, closing] = [opening.get_match(), marker.get_match()];
                fenced.outside.push(&text[done..opening.start()]);
                fenced.fences.push([opening.as_str(), closing.as_str()]);
                done = closing.end();
            }
        }
        fenced.outside.push(&text[done..]);
        fenced
    }

    fn words_outside(&self) -> impl Iterator<Item = &'t str> {
        self.outside.iter().flat_map(|text| text.split(|character: char| !character.is_alphanumeric()))
    }
}

/// The new text with a fence around its `quoted` part, if that would otherwise bring words out of the original's.
pub(super) fn restored(original: &str, new: &str, quoted: Range<usize>) -> Option<String> {
    let (original, part) = (Fenced::of(original), new.get(quoted.clone())?);
    let [opening, closing] = original.fences.first()?;
    let trusted: HashSet<&str> = original.words_outside().chain([""]).collect();
    if Fenced::of(part).words_outside().all(|word| trusted.contains(word)) {
        return None;
    }
    // A closing marker inside the part would end the new fence early.
    let part = MARKER.replace_all(part, "\n");
    let (before, after) = (&new[..quoted.start], &new[quoted.end..]);
    Some(format!("{before}{opening}\n{}\n{closing}{after}", part.trim()))
}

/// [`restored`] after a regex, which brings words out only by taking a marker away.
pub(super) fn restored_if_broken(original: &str, new: &str) -> Option<String> {
    let is_broken = MARKER.find_iter(new).count() < MARKER.find_iter(original).count();
    is_broken.then(|| restored(original, new, 0..new.len()))?
}

impl Scope<'_> {
    /// From the first to the last piece of a text that comes from the item's own, given where the text starts.
    pub(super) fn quoted_part(&self, term: &Term, subject: Subject<'_>, start: usize) -> Option<Range<usize>> {
        let length = |term: &Term| self.text(term, Some(subject)).map_or(0, |text| text.len());
        match &*term.operation {
            _ if !matches!(term.kind, Type::Text | Type::Argument) => None,
            Operation::Choice { condition, then, otherwise } => {
                self.quoted_part(if self.truth(condition, Some(subject)) { then } else { otherwise }, subject, start)
            }
            Operation::Template(parts) => {
                let starts = parts.iter().scan(start, |next, part| Some(std::mem::replace(next, *next + length(part))));
                let quoted =
                    parts.iter().zip(starts).filter_map(|(part, start)| self.quoted_part(part, subject, start));
                quoted.reduce(|first, last| first.start..last.end)
            }
            Operation::Call(_, arguments) if self.quoted_part(&arguments[0], subject, 0).is_none() => None,
            Operation::Call(..) | Operation::Fact(Fact::Text) | Operation::Json(_) => {
                Some(start..start + length(term)).filter(|quoted| !quoted.is_empty())
            }
            _ => None,
        }
    }
}
