//! The blocks that rules can edit, with what the splicer must know to write them back.

use crate::json::{ByteRange, Json, Text};

#[derive(Clone)]
pub(crate) enum BlockKind<'a> {
    Text(Text<'a>),
    /// With its data or its address.
    Image(Text<'a>),
    /// The inside of an empty list: nothing to read, but a place to write.
    Vacant,
}

/// What goes around new text to make it fit its place, less the closing brace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Wrapper(pub &'static &'static str);

#[derive(Clone)]
pub(crate) struct Block<'a> {
    pub kind: BlockKind<'a>,
    /// What new text replaces: a string, or else the whole block.
    pub target: ByteRange,
    /// Present when `target` is not a string, so that new text needs a block of its own.
    pub wrapper: Option<Wrapper>,
    /// The block as an element of a list, if it can be deleted from one.
    pub element: Option<ByteRange>,
    /// The block's cache marker, key included.
    pub marker: Option<ByteRange>,
}

impl<'a> Block<'a> {
    /// A string that stands alone, if the value is one.
    pub fn string(value: Json<'_, 'a>) -> Option<Self> {
        let kind = BlockKind::Text(Text::of(value)?);
        Some(Self { kind, target: value.span(), wrapper: None, element: None, marker: None })
    }

    /// A list element whose text is the member `text`.
    pub fn text(element: Json<'_, 'a>, text: Json<'_, 'a>, marker: Json<'_, 'a>) -> Option<Self> {
        Some(Self { element: Some(element.span()), marker: marker_span(marker), ..Self::string(text)? })
    }

    /// A value that reads as its JSON. New text takes the place of `holder`, which is it or has it.
    pub fn json(value: Json<'_, '_>, holder: Json<'_, '_>, wrapper: Option<Wrapper>) -> Self {
        Self { target: holder.span(), wrapper, ..Self::unwritten(&value.canonical()) }
    }

    /// Text that a harness sends and its log does not hold. Its message must have a fixed layout.
    pub fn unwritten(text: &str) -> Self {
        let kind = BlockKind::Text(Text::new(text));
        Self { kind, target: ByteRange::default(), wrapper: None, element: None, marker: None }
    }

    pub fn image(element: Json<'_, 'a>, wrapper: Wrapper, marker: Json<'_, 'a>) -> Self {
        let span = element.span();
        Self {
            kind: BlockKind::Image(image_data(element, marker)),
            target: span,
            wrapper: Some(wrapper),
            element: Some(span),
            marker: marker_span(marker),
        }
    }

    /// Whether the block is a JSON value that reads as its text. `source` is the document's text.
    pub fn is_json(&self, source: &str) -> bool {
        matches!(self.kind, BlockKind::Text(_)) && !self.target.is_empty() && !self.target.of(source).starts_with('"')
    }

    /// What takes the place of `target` for the block to say some text. A block that is made anew gets `marker`.
    pub fn saying(&self, escaped: &str, marker: Option<ByteRange>, source: &str) -> String {
        let Some(wrapper) = self.wrapper else { return ["\"", escaped, "\""].concat() };
        let (comma, marker) = marker.map_or(("", ""), |marker| (",", marker.of(source)));
        [wrapper.0, "\"", escaped, "\"", comma, marker, "}"].concat()
    }

    pub fn vacant(list: Json<'_, 'a>, wrapper: Wrapper) -> Self {
        Self {
            kind: BlockKind::Vacant,
            target: list.span().inside(),
            wrapper: Some(wrapper),
            element: None,
            marker: None,
        }
    }
}

/// Whatever a format calls an image's data or address, it is the block's longest string.
fn image_data<'a>(block: Json<'_, 'a>, marker: Json<'_, 'a>) -> Text<'a> {
    let mut longest = Json::default();
    block.each_string(&mut |string| {
        // A cache marker comes and goes, and its words can be longer than a short address.
        let is_in_marker = marker.span().start() <= string.span().start() && string.span().end() <= marker.span().end();
        if string.measure().length > longest.measure().length && !is_in_marker {
            longest = string;
        }
    });
    Text::of(longest).unwrap_or_default()
}

fn marker_span(marker: Json<'_, '_>) -> Option<ByteRange> {
    marker.member_span().filter(|_| marker.is_set())
}

/// Where an item's text may stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Its one text is JSON, and stands in the input as that, not as a string.
    Json,
    /// Wherever a block stands.
    Blocks,
    /// Only in the first block. The others hold media, and can only be deleted.
    FirstBlock,
    /// Nowhere: the format demands the content as it is.
    Fixed,
}
