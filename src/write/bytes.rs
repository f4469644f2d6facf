//! Writing edits into the input's own bytes, so that everything else stays exactly as it was.

use crate::conversation::BlockEdit;
use crate::conversation::{Block, BlockKind, Layout, Message, Removal};
use crate::error::Error;
use crate::evaluate::Draft;
use crate::json::ByteRange;

/// New text for a range of the input.
pub(crate) struct Patch {
    pub span: ByteRange,
    pub text: String,
}

/// The patches that turn the input into this draft, in order.
pub(crate) fn patches(draft: &Draft<'_>) -> Result<Vec<Patch>, Error> {
    let mut splicer =
        Splicer { source: draft.document.text, patches: Vec::with_capacity(draft.edited_items), deleted: Vec::new() };
    for item in &draft.items {
        if let Some(edits) = item.edits.as_ref().filter(|edits| !says_the_same(item.message, edits)) {
            splicer.item(item.message, edits);
        }
    }
    for reply in draft.messages.iter().filter(|message| message.thinking_dropped) {
        for thinking in &reply.original.thinking {
            match &thinking.removal {
                Removal::Element(span) => splicer.deleted.push(*span),
                Removal::AfterItsTurn(spans) if reply.thinking_removed_by_rule => splicer.deleted.extend(spans),
                Removal::AfterItsTurn(_) | Removal::Impossible => {}
            }
        }
    }
    let patches = splicer.finish();
    let overlaps = patches.windows(2).any(|pair| pair[0].span.end() > pair[1].span.start());
    if overlaps {
        return Err(Error::Internal("two edits overlap"));
    }
    Ok(match draft.redacted {
        Some(redacted) => super::redactions::with_redactions(patches, redacted),
        None => patches,
    })
}

/// A guard's edit says what the redacted text has already.
fn says_the_same(message: &Message<'_>, edits: &[BlockEdit]) -> bool {
    message.blocks.iter().zip(edits).all(|(block, edit)| match (&block.kind, edit) {
        (BlockKind::Text(old), BlockEdit::Text(new)) => old == new,
        (_, edit) => *edit == BlockEdit::Kept,
    })
}

/// The output, as stretches of the input and of the patches in turn.
pub(crate) fn pieces<'p>(input: &'p [u8], patches: &'p [Patch]) -> Vec<&'p [u8]> {
    let mut pieces = Vec::with_capacity(2 * patches.len() + 1);
    let mut done = 0;
    for patch in patches {
        pieces.extend([&input[done..patch.span.start()], patch.text.as_bytes()]);
        done = patch.span.end();
    }
    pieces.push(&input[done..]);
    pieces
}

struct Splicer<'s> {
    source: &'s str,
    patches: Vec<Patch>,
    /// Elements of lists and members of objects, whose commas are settled once all are known.
    deleted: Vec<ByteRange>,
}

impl Splicer<'_> {
    fn item(&mut self, message: &Message<'_>, edits: &[BlockEdit]) {
        let blocks = || message.blocks.iter().zip(edits);
        if let (Layout::Json, [block], [BlockEdit::Text(json)]) = (message.layout, &message.blocks[..], edits) {
            return self.patches.push(Patch { span: block.target, text: json.decode().into_owned() });
        } else if message.layout == Layout::FirstBlock {
            let content = crate::conversation::Content { message, edits: Some(edits) };
            let texts: Vec<_> = content.texts().map(|text| text.canonical()).collect();
            message.blocks.iter().take(1).for_each(|block| self.write(block, &texts.join("\\n"), None));
            self.deleted.extend(
                blocks().skip(1).filter(|(_, edit)| **edit != BlockEdit::Kept).filter_map(|(block, _)| block.element),
            );
            return;
        }
        let mut orphaned_marker =
            blocks().filter(|(_, edit)| **edit == BlockEdit::Removed).filter_map(|(block, _)| block.marker).next_back();
        for (block, edit) in blocks() {
            match (edit, block.element) {
                (BlockEdit::Kept, _) => {}
                (BlockEdit::Text(text), _) => self.write(block, text.escaped().source(), orphaned_marker.take()),
                (BlockEdit::Removed, Some(element)) => self.deleted.push(element),
                (BlockEdit::Removed, None) => self.write(block, "", None),
            }
        }
    }

    fn write(&mut self, block: &Block<'_>, escaped: &str, inherited_marker: Option<ByteRange>) {
        if let (None, None, Some(element), Some(marker)) =
            (block.wrapper, block.marker, block.element, inherited_marker)
        {
            let (end, text) = (element.end() - 1, format!(",{}", marker.of(self.source)));
            self.patches.push(Patch { span: ByteRange::new(end, end), text });
        }
        let text = block.saying(escaped, block.marker.or(inherited_marker), self.source);
        self.patches.push(Patch { span: block.target, text });
    }

    fn finish(mut self) -> Vec<Patch> {
        self.deleted.sort_unstable();
        self.deleted.dedup();
        let source = self.source;
        let are_neighbours = |left: &ByteRange, right: &ByteRange| {
            ByteRange::new(left.end(), right.start()).of(source).trim_ascii() == ","
        };
        for run in self.deleted.chunk_by(are_neighbours) {
            let (mut start, mut end) = (run[0].start(), run[run.len() - 1].end());
            // A run takes the comma before it or, at the head of its list, the one after.
            if let Some(before) = ByteRange::new(0, start).of(source).trim_ascii_end().strip_suffix(',') {
                start = before.len();
            } else if let Some(after) =
                ByteRange::new(end, source.len()).of(source).trim_ascii_start().strip_prefix(',')
            {
                end = source.len() - after.trim_ascii_start().len();
            }
            self.patches.push(Patch { span: ByteRange::new(start, end), text: String::new() });
        }
        self.patches.sort_unstable_by_key(|patch| patch.span);
        self.patches
    }
}
