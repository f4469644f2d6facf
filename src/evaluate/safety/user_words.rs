//! Keeping what the user said inside a result through every kind of edit.

use std::ops::Range;

use crate::conversation::user_words::{self, Passage};
use crate::conversation::{BlockEdit, Content, Shown};
use crate::json::Text;

/// A result taken apart.
pub(crate) struct Parted {
    /// The result as it would be without the user's words.
    pub output: Vec<BlockEdit>,
    pub has_output: bool,
    /// Those words, with the harness's wording around them.
    pub said: String,
}

/// What the user said in one text block. Inside a fence, a page has only copied the harness's wording.
pub(crate) fn passages(text: &str, tool: &str, is_error: bool) -> Vec<Passage> {
    let (mut passages, fenced) = (user_words::find(text, tool, is_error), crate::text::fences::closed(text));
    passages.retain(|passage| {
        let later = fenced.partition_point(|fence| fence.end <= passage.words.start);
        fenced.get(later).is_none_or(|fence| passage.words.start <= fence.start)
    });
    passages
}

/// `None` if the result holds nothing that the user said.
pub(crate) fn part(content: Content<'_>, tool: &str) -> Option<Parted> {
    if !content.texts().any(|text| user_words::may_be_in(text, tool)) {
        return None;
    }
    let (mut output, mut has_output, mut said) = (Vec::new(), false, Vec::new());
    for block in content.shown() {
        output.push(match block {
            Shown::Nothing => BlockEdit::Removed,
            Shown::Image(_) => {
                has_output = true;
                BlockEdit::Kept
            }
            Shown::Text(text) => {
                let (text, mut rest, mut done) = (text.decode(), String::new(), 0);
                for Passage { whole, .. } in passages(&text, tool, content.message.error) {
                    rest.push_str(text[done..whole.start].trim_end());
                    said.push(text[whole.clone()].trim_end().to_owned());
                    done = whole.end;
                }
                rest.push_str(&text[done..]);
                let is_all_said = done > 0 && rest.trim().is_empty();
                has_output |= !is_all_said;
                if is_all_said { BlockEdit::Removed } else { BlockEdit::Text(Text::new(&rest)) }
            }
        });
    }
    (!said.is_empty()).then(|| Parted { output, has_output, said: said.join("\n\n") })
}

/// The parts of a regex match that stay. A match that starts among the user's words is a redaction,
/// and spares only the wording around them. One that starts before them spares them too.
pub(crate) fn spared(passages: &[Passage], found: &Range<usize>) -> Vec<Range<usize>> {
    let first = passages.partition_point(|passage| passage.whole.end <= found.start);
    let mut spared = Vec::new();
    for Passage { whole, words } in passages[first..].iter().take_while(|passage| passage.whole.start < found.end) {
        // A pattern such as `(^|\s)sk-\w+` takes in the character before what it is after.
        let is_redaction = found.start + 1 >= words.start && found.start >= whole.start;
        let kept = if is_redaction { [whole.start..words.start, words.end..whole.end] } else { [whole.clone(), 0..0] };
        let overlaps = kept.map(|kept| kept.start.max(found.start)..kept.end.min(found.end));
        spared.extend(overlaps.into_iter().filter(|overlap| !overlap.is_empty()));
    }
    spared
}
