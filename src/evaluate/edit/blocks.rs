//! Putting new text into an item's blocks, in a way that providers accept.

use std::borrow::Cow;

use regex::Captures;

use crate::conversation::{self, BlockEdit, Content, Shown};
use crate::evaluate::Scope;
use crate::evaluate::safety::user_words;
use crate::json::Text;
use crate::language::pattern::Pattern;
use crate::text::fences;

const BLANK: &str = "its replacement would be blank";
pub(super) const UNFIT: &str = "the format demands it as it is";
const MARKERS: &str = "one text block cannot keep its several cache markers";

/// The blocks that one action changes.
pub(super) type BlockChanges = Result<Vec<(usize, BlockEdit)>, Cow<'static, str>>;

/// Providers refuse a text block that is empty or only white space.
pub(crate) fn is_blank(text: &str) -> bool {
    text.chars().all(|character| character.is_whitespace() || matches!(character, '\u{feff}' | '\u{1c}'..='\u{1f}'))
}

fn text_edit(text: &str) -> Result<BlockEdit, Cow<'static, str>> {
    if is_blank(text) { Err(BLANK.into()) } else { Ok(BlockEdit::Text(Text::new(text))) }
}

pub(super) fn whole(content: Content<'_>, text: &str) -> BlockChanges {
    let blocks = &content.message.blocks;
    if blocks.is_empty() {
        return Err(UNFIT.into());
    } else if blocks.iter().filter(|block| block.marker.is_some()).count() > 1 {
        return Err(MARKERS.into());
    }
    Ok([(0, text_edit(text)?)].into_iter().chain((1..blocks.len()).map(|index| (index, BlockEdit::Removed))).collect())
}

/// The first text block takes the place of all of them.
pub(super) fn texts(content: Content<'_>, text: &str) -> BlockChanges {
    if text == content.text() {
        return Ok(Vec::new());
    } else if content.images() == 0 {
        return whole(content, text);
    }
    let mut places = content.shown().enumerate().filter(|(_, block)| matches!(block, Shown::Text(_)));
    let Some((first, _)) = places.next() else { return Ok(Vec::new()) };
    let others: Vec<usize> = places.map(|(index, _)| index).collect();
    let has_marker = |index: &usize| content.message.blocks[*index].marker.is_some();
    if others.iter().any(has_marker) && content.message.blocks.iter().filter(|block| block.marker.is_some()).count() > 1
    {
        return Err(MARKERS.into());
    }
    Ok([(first, text_edit(text)?)]
        .into_iter()
        .chain(others.into_iter().map(|index| (index, BlockEdit::Removed)))
        .collect())
}

impl Scope<'_> {
    pub(super) fn images(&self, content: Content<'_>, text: &str) -> BlockChanges {
        if text.len().saturating_mul(content.images()) > self.room() {
            return Err(self.too_long());
        }
        let edit = text_edit(text)?;
        Ok(content
            .shown()
            .enumerate()
            .filter(|(_, block)| matches!(block, Shown::Image(_)))
            .map(|(index, _)| (index, edit.clone()))
            .collect())
    }

    /// `write` appends a match's replacement, and is given its groups if it `needs_groups`.
    pub(super) fn matches(
        &self,
        content: Content<'_>,
        tool: Option<&str>,
        pattern: &Pattern,
        needs_groups: bool,
        write: impl Fn(Option<&Captures<'_>>, &mut String) -> Result<(), Cow<'static, str>>,
    ) -> BlockChanges {
        let (mut changes, mut added, room) = (Vec::new(), 0usize, self.room());
        for (index, block) in content.shown().enumerate() {
            let Shown::Text(text) = block else { continue };
            let Some(regex) = pattern.may_match(text).then(|| pattern.compiled()) else { continue };
            let (escaped, text) = (text, text.decode());
            let mut found = regex.find_iter(&text).peekable();
            if found.peek().is_none() {
                continue;
            }
            let (mut replaced, mut done) = (String::with_capacity(text.len()), 0);
            let tool = tool.filter(|tool| conversation::user_words::may_be_in(escaped, tool));
            let passages = tool.map_or_else(Vec::new, |tool| user_words::passages(&text, tool, content.message.error));
            for found in found {
                let spared = user_words::spared(&passages, &found.range());
                if spared.first() == Some(&found.range()) {
                    continue;
                }
                replaced.push_str(&text[done..found.start()]);
                // The replacement stands where the first text is taken out.
                let leading = usize::from(spared.first().is_some_and(|first| first.start == found.start()));
                replaced.extend(spared[..leading].iter().map(|kept| &text[kept.clone()]));
                let before = replaced.len();
                write(needs_groups.then(|| regex.captures_at(&text, found.start())).flatten().as_ref(), &mut replaced)?;
                added += (replaced.len() - before).saturating_sub(found.len());
                replaced.extend(spared[leading..].iter().map(|kept| &text[kept.clone()]));
                done = found.end();
                if added > room {
                    return Err(self.too_long());
                }
            }
            replaced.push_str(&text[done..]);
            changes.push((index, text_edit(&fences::restored_if_broken(&text, &replaced).unwrap_or(replaced))?));
        }
        Ok(changes)
    }
}
