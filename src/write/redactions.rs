//! Rules edit the text that the guards have left, and a host holds the input. This joins the two sets of changes.

use super::Patch;
use crate::conversation::Redacted;
use crate::json::ByteRange;

/// Patches to the input, from patches to the redacted text. An edit and the redactions that it overlaps become one.
pub(super) fn with_redactions(edits: Vec<Patch>, redacted: &Redacted) -> Vec<Patch> {
    let (mut edits, mut redactions) = (edits.into_iter().peekable(), redacted.redactions.iter().peekable());
    // The end of the newest redaction that is passed, in the redacted text and in the input.
    let (mut patches, mut passed) = (Vec::new(), (0, 0));
    let in_input = |place: usize, (new, old): (usize, usize)| place - new + old;
    while let Some(start) =
        edits.peek().map(|edit| edit.span.start()).into_iter().chain(redactions.peek().map(|it| it.new.start())).min()
    {
        let (first, mut text, mut written, mut end) = (in_input(start, passed), String::new(), start, start);
        let mut is_first = true;
        loop {
            let joins = |span: ByteRange| span.start() < end || (is_first && span.start() == start);
            if let Some(edit) = edits.next_if(|edit| joins(edit.span)) {
                text.extend([&redacted.text[written..edit.span.start()], &edit.text]);
                (written, end) = (edit.span.end(), end.max(edit.span.end()));
            } else if let Some(redaction) = redactions.next_if(|redaction| joins(redaction.new)) {
                (passed, end) = ((redaction.new.end(), redaction.old.end()), end.max(redaction.new.end()));
            } else {
                break;
            }
            is_first = false;
        }
        text.push_str(&redacted.text[written..end]);
        patches.push(Patch { span: ByteRange::new(first, in_input(end, passed)), text });
    }
    patches
}
