//! Writing edits into the input's own bytes, so that everything else stays exactly as it was.

use crate::content::Slot;
use crate::document::{Block, Layout, Message, Removal};
use crate::evaluate::View;
use crate::json::Span;

/// New text for a range of the input.
pub(crate) struct Patch {
    pub span: Span,
    pub text: String,
}

/// The patches that turn the document into this view of it, in order.
pub(crate) fn patches(view: &View<'_>) -> Vec<Patch> {
    let mut splicer = Splicer { source: view.document.text, patches: Vec::new(), deleted: Vec::new() };
    for item in &view.items {
        if let Some(slots) = &item.slots {
            splicer.item(item.message, slots);
        }
    }
    for thinking in view.dropped_thinking() {
        if let Removal::Element(span) = thinking.removal {
            splicer.deleted.push(span);
        }
    }
    splicer.finish()
}

struct Splicer<'s> {
    source: &'s str,
    patches: Vec<Patch>,
    /// List elements, whose commas are settled once all are known.
    deleted: Vec<Span>,
}

impl Splicer<'_> {
    fn item(&mut self, message: &Message<'_>, slots: &[Slot]) {
        let blocks = || message.blocks.iter().zip(slots);
        if message.layout == Layout::FirstBlock {
            let content = crate::content::Content { message, slots: Some(slots) };
            let texts: Vec<_> = content.texts().map(|text| text.canonical()).collect();
            message.blocks.iter().take(1).for_each(|block| self.write(block, &texts.join("\\n"), None));
            self.deleted.extend(
                blocks().skip(1).filter(|(_, slot)| **slot != Slot::Kept).filter_map(|(block, _)| block.element),
            );
            return;
        }
        let mut orphaned_marker =
            blocks().filter(|(_, slot)| **slot == Slot::Removed).filter_map(|(block, _)| block.marker).next_back();
        for (block, slot) in blocks() {
            match (slot, block.element) {
                (Slot::Kept, _) => {}
                (Slot::Text(text), _) => self.write(block, text.escaped().source(), orphaned_marker.take()),
                (Slot::Removed, Some(element)) => self.deleted.push(element),
                (Slot::Removed, None) => self.write(block, "", None),
            }
        }
    }

    fn write(&mut self, block: &Block<'_>, escaped: &str, inherited_marker: Option<Span>) {
        let member = |marker: Option<Span>| marker.map(|marker| format!(",{}", marker.of(self.source)));
        if let Some(wrapper) = block.wrapper {
            let marker = member(block.marker.or(inherited_marker)).unwrap_or_default();
            return self
                .patches
                .push(Patch { span: block.target, text: [wrapper.0, "\"", escaped, "\"", &marker, "}"].concat() });
        }
        if let (None, Some(element), Some(text)) = (block.marker, block.element, member(inherited_marker)) {
            self.patches.push(Patch { span: Span::new(element.end() - 1, element.end() - 1), text });
        }
        self.patches.push(Patch { span: block.target, text: ["\"", escaped, "\""].concat() });
    }

    fn finish(mut self) -> Vec<Patch> {
        self.deleted.sort_unstable();
        self.deleted.dedup();
        let source = self.source;
        let are_neighbours =
            |left: &Span, right: &Span| Span::new(left.end(), right.start()).of(source).trim_ascii() == ",";
        for run in self.deleted.chunk_by(are_neighbours) {
            let (mut start, mut end) = (run[0].start(), run[run.len() - 1].end());
            // A run takes the comma before it or, at the head of its list, the one after.
            if let Some(before) = Span::new(0, start).of(source).trim_ascii_end().strip_suffix(',') {
                start = before.len();
            } else if let Some(after) = Span::new(end, source.len()).of(source).trim_ascii_start().strip_prefix(',') {
                end = source.len() - after.trim_ascii_start().len();
            }
            self.patches.push(Patch { span: Span::new(start, end), text: String::new() });
        }
        self.patches.sort_unstable_by_key(|patch| patch.span);
        self.patches
    }
}
