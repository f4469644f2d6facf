//! Parts of a text, never cut inside a character.

use std::borrow::Cow;

use crate::conversation::Content;
use crate::json::Escaped;
use crate::language::pattern::Pattern;
use crate::language::program::Type;

/// What a part is taken of. An item's text need not be decoded as a whole.
#[derive(Clone)]
pub(crate) enum Excerpted<'v> {
    Item(Content<'v>),
    Text(Cow<'v, str>),
}

impl<'v> Excerpted<'v> {
    pub fn text(self) -> Cow<'v, str> {
        match self {
            Self::Item(content) => content.text(),
            Self::Text(text) => text,
        }
    }

    /// In UTF-16 units.
    pub fn length(&self) -> usize {
        match self {
            Self::Item(content) => content.length(),
            Self::Text(text) => text.encode_utf16().count(),
        }
    }
}

/// How much text to take.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    /// UTF-16 units, as `length` counts.
    Units(usize),
    Lines(usize),
}

impl Extent {
    pub fn new(amount: f64, kind: Type) -> Self {
        if kind == Type::Lines { Self::Lines(amount as usize) } else { Self::Units(amount as usize) }
    }
}

pub(crate) fn head(content: Excerpted<'_>, extent: Extent) -> Cow<'_, str> {
    let take = |text: &str| 0..start_length(text, extent);
    excerpt(content, extent, |escaped, bytes| escaped.split_near(bytes).0, take)
}

pub(crate) fn tail(content: Excerpted<'_>, extent: Extent) -> Cow<'_, str> {
    let take = |text: &str| match extent {
        Extent::Units(units) => {
            text.len() - bytes_within(text.as_bytes().rchunks(units.max(1)).next(), text.chars().rev(), units)
                ..text.len()
        }
        Extent::Lines(lines) => {
            let text = text.strip_suffix('\n').unwrap_or(text);
            let length: usize = text.rsplit('\n').take(lines).map(|line| line.len() + 1).sum();
            text.len() - length.saturating_sub(1)..text.len()
        }
    };
    excerpt(content, extent, |escaped, bytes| escaped.split_near(escaped.source().len().saturating_sub(bytes)).1, take)
}

/// The last whole lines that fit, or if none does the last whole words. Nothing is cut in two.
pub(crate) fn ending(content: Excerpted<'_>, extent: Extent) -> String {
    let Extent::Units(units) = extent else { return tail(content, extent).trim().to_owned() };
    if content.length() <= units {
        return content.text().trim().to_owned();
    }
    // One more character shows whether the first line or word is whole.
    let end = tail(content, Extent::Units(units + 1));
    let end = end.trim_end();
    let whole = end.split_once('\n').or_else(|| end.split_once(char::is_whitespace));
    whole.map_or("", |(_, whole)| whole.trim_start()).to_owned()
}

/// Decodes only as much of one end of the text as `take` turns out to need.
fn excerpt<'v>(
    content: Excerpted<'v>,
    extent: Extent,
    end: impl Fn(Escaped<'v>, usize) -> Escaped<'v>,
    take: impl Fn(&str) -> std::ops::Range<usize>,
) -> Cow<'v, str> {
    let only_text = if let Excerpted::Item(content) = &content { content.only_text() } else { None };
    let text = match (only_text, extent) {
        (Some(text), Extent::Units(units)) if units < text.measure.length as usize => {
            let guesses = std::iter::successors(Some(units + units / 4 + 16), |bytes| bytes.checked_mul(2));
            let mut parts = guesses.map(|bytes| end(text.escaped(), bytes));
            parts.find(|part| part.measure().length as usize >= units).unwrap_or(text.escaped()).decode()
        }
        _ => content.text(),
    };
    match text {
        Cow::Borrowed(text) => text[take(text)].into(),
        Cow::Owned(text) => text[take(&text)].to_owned().into(),
    }
}

/// The bytes that the start of a text takes, less the line break after its last line.
fn start_length(text: &str, extent: Extent) -> usize {
    match extent {
        Extent::Units(units) => bytes_within(text.as_bytes().chunks(units.max(1)).next(), text.chars(), units),
        Extent::Lines(lines) => {
            let text = text.strip_suffix('\n').unwrap_or(text);
            text.split('\n').take(lines).map(|line| line.len() + 1).sum::<usize>().saturating_sub(1)
        }
    }
}

/// The bytes of as many whole characters as fit into so many UTF-16 units. `guess` is the
/// answer if each character is one byte.
fn bytes_within(guess: Option<&[u8]>, characters: impl Iterator<Item = char>, mut units: usize) -> usize {
    if let Some(ascii) = guess.filter(|guess| guess.is_ascii()) {
        return ascii.len().min(units);
    }
    let fitting = characters.map_while(|character| {
        units = units.checked_sub(character.len_utf16())?;
        Some(character.len_utf8())
    });
    fitting.sum()
}

pub(crate) fn grep(text: &str, pattern: &Pattern, extent: Extent) -> String {
    // One more line than is wanted shows that the last wanted one is not the text's end.
    let most = if let Extent::Lines(lines) = extent { lines.saturating_add(1) } else { usize::MAX };
    let mut found = text.lines().filter(|line| pattern.is_match(line)).take(most).collect::<Vec<_>>().join("\n");
    found.truncate(start_length(&found, extent));
    found
}

/// As many whole words as fit, from a list that has a space after each.
pub(crate) fn words(list: &str, extent: Extent) -> &str {
    let room = match extent {
        Extent::Units(units) => units.saturating_add(1),
        // The list is a single line.
        Extent::Lines(0) => 0,
        Extent::Lines(_) => list.len(),
    };
    list[..list.floor_char_boundary(room)].rsplit_once(' ').map_or("", |(whole_words, _)| whole_words)
}
