//! An item's content as the policy sees it: the original's blocks, each kept, rewritten or removed.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{BlockKind, Message};
use crate::json::Text;

/// What an image counts in the size estimate, whatever it shows.
const IMAGE_SIZE: usize = 8000;
/// What an image counts in a bill: about 1,500 tokens.
const IMAGE_BILLED: usize = 5000;

/// What became of one block of the original.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BlockEdit {
    Kept,
    Text(Text<'static>),
    Removed,
}

/// One block as the model would be shown it.
#[derive(Clone, Copy)]
pub(crate) enum Shown<'v> {
    Text(&'v Text<'v>),
    Image(&'v Text<'v>),
    Nothing,
}

#[derive(Clone, Copy)]
pub(crate) struct Content<'v> {
    pub message: &'v Message<'v>,
    /// One for each block, once the item has been edited.
    pub edits: Option<&'v [BlockEdit]>,
}

/// How much room some content takes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bulk {
    /// The plain estimate that `size` and `fill` use.
    pub size: usize,
    /// The characters that a token count is calibrated on.
    pub billed: usize,
}

impl std::ops::AddAssign for Bulk {
    fn add_assign(&mut self, other: Self) {
        self.size += other.size;
        self.billed += other.billed;
    }
}

impl std::iter::Sum for Bulk {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self { size: sum.size + part.size, billed: sum.billed + part.billed })
    }
}

impl std::ops::SubAssign for Bulk {
    fn sub_assign(&mut self, other: Self) {
        self.size -= other.size;
        self.billed -= other.billed;
    }
}

impl<'v> Content<'v> {
    pub fn original(message: &'v Message<'v>) -> Self {
        Self { message, edits: None }
    }

    /// The same message with other edits.
    pub fn with<'e>(self, edits: &'e [BlockEdit]) -> Content<'e>
    where
        'v: 'e,
    {
        Content { message: self.message, edits: Some(edits) }
    }

    /// One for each block of the original.
    #[inline]
    pub fn shown(self) -> impl DoubleEndedIterator<Item = Shown<'v>> {
        self.message.blocks.iter().enumerate().map(move |(index, block)| {
            match (self.edits.and_then(|edits| edits.get(index)), &block.kind) {
                (Some(BlockEdit::Text(text)), _) | (None | Some(BlockEdit::Kept), BlockKind::Text(text)) => {
                    Shown::Text(text)
                }
                (None | Some(BlockEdit::Kept), BlockKind::Image(data)) => Shown::Image(data),
                (Some(BlockEdit::Removed), _) | (_, BlockKind::Vacant) => Shown::Nothing,
            }
        })
    }

    pub fn texts(self) -> impl DoubleEndedIterator<Item = &'v Text<'v>> {
        self.shown().filter_map(|block| if let Shown::Text(text) = block { Some(text) } else { None })
    }

    pub fn images(self) -> usize {
        self.shown().filter(|block| matches!(block, Shown::Image(_))).count()
    }

    pub fn only_text(self) -> Option<&'v Text<'v>> {
        let mut texts = self.texts();
        if let (Some(only), None) = (texts.next(), texts.next()) { Some(only) } else { None }
    }

    pub fn text(self) -> Cow<'v, str> {
        self.only_text()
            .map_or_else(|| self.texts().map(Text::decode).collect::<Vec<_>>().join("\n").into(), Text::decode)
    }

    pub fn length(self) -> usize {
        self.texts().map(|text| text.measure.length as usize + 1).sum::<usize>().saturating_sub(1)
    }

    #[inline]
    pub fn bulk(self) -> Bulk {
        let mut bulk = Bulk::default();
        for block in self.shown() {
            bulk += match block {
                Shown::Text(text) => Bulk { size: text.measure.weight as usize, billed: text.measure.weight as usize },
                Shown::Image(_) => Bulk { size: IMAGE_SIZE, billed: IMAGE_BILLED },
                Shown::Nothing => continue,
            };
        }
        let extra = self.message.extra_size;
        if self.message.flat_size {
            Bulk { size: extra, ..bulk }
        } else {
            let thinking = self.message.thinking_bulk();
            Bulk { size: bulk.size + extra, billed: bulk.billed + extra + thinking.billed - thinking.size }
        }
    }
}
