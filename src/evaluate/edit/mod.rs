//! What a rule's `replace` clauses make of one item.

pub(super) mod archive;
pub(super) mod blocks;
mod removal;

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ops::Range;

use blocks::{BlockChanges, UNFIT, texts, whole};

use super::expression::{Found, Subject};
use super::safety::user_words;
use super::{ItemIndex, Scope};
use crate::base::limits;
use crate::conversation::{BlockEdit, Content, Layout, Shown};
use crate::language::pattern::Pattern;
use crate::language::program::{Action, ItemKind, Operation, Rule, Target, Term, Type};
use crate::language::vocabulary::Fact;
use crate::session::{Answer, Rewrite};
use crate::text::fences;

const UNKNOWN: &str = "its replacement needs an unknown value";
const ALL_SAID: &str = "it holds only what the user said";
const TOO_SLOW: &str = "its replacement reads the whole text again for each match, and there are too many";
const TOO_LONG: &str = "its replacement would be longer than the limit";

impl Scope<'_> {
    pub(super) fn rewrite(&self, rule: &Rule, item: ItemIndex) -> Rewrite {
        let kind = self.draft.items[item].kind;
        let compute = || match kind {
            ItemKind::Call => self.remove_arguments(&rule.effect.arguments, item),
            ItemKind::Thinking => self.remove_thinking(item),
            _ => self.apply(rule, item).unwrap_or_else(Rewrite::Skipped),
        };
        if kind != ItemKind::Call && rule.effect.is_volatile() {
            return compute();
        }
        // A remembered edit was held against its own request's room for growth, so it is held against this one's too.
        match self.remembered(item, rule.slot, || Answer::Rewrite(compute())) {
            Answer::Rewrite(Rewrite::Changed(edits)) if self.is_overgrown(self.draft.items[item].content(), &edits) => {
                Rewrite::Skipped(self.too_long())
            }
            Answer::Rewrite(Rewrite::Skipped(reason)) if reason == TOO_LONG && !self.draft.has_overgrown.get() => {
                compute()
            }
            Answer::Rewrite(rewrite) => rewrite,
            _ => compute(),
        }
    }

    /// How much an edit may still add to its item. Finding out that one is too long takes as much
    /// work as there is room, so after the first there is only the least.
    pub(super) fn room(&self) -> usize {
        let size = self.draft.total.size as f64 - self.progress.freed_size();
        let added = (size - self.draft.original_total.size as f64).max(0.0) as usize;
        let left = if self.draft.has_overgrown.get() { 0 } else { limits::REQUEST_GROWTH.saturating_sub(added) };
        left.max(limits::FREE_GROWTH)
    }

    /// The reason to skip an edit for which there is no room.
    pub(super) fn too_long(&self) -> Cow<'static, str> {
        self.draft.has_overgrown.set(true);
        TOO_LONG.into()
    }

    fn is_overgrown(&self, current: Content<'_>, edits: &[BlockEdit]) -> bool {
        let added = current.with(edits).length().saturating_sub(current.length());
        added > limits::FREE_GROWTH && added > self.room()
    }

    fn replacement<'c>(&'c self, action: &'c Action, subject: &Subject<'c>) -> Result<Cow<'c, str>, Cow<'static, str>> {
        self.text(&action.text, Some(subject)).map_err(|unknown| unknown.cause.unwrap_or(UNKNOWN.into()))
    }

    /// The text that takes the place of all of an item's, with the item's fence around what it quotes.
    fn new_text<'c>(&'c self, action: &'c Action, subject: &Subject<'c>) -> Result<Cow<'c, str>, Cow<'static, str>> {
        let text = self.replacement(action, subject)?;
        if !action.text.costly || !fences::may_be_in(subject.content) {
            return Ok(text);
        }
        let quoted = self.quoted_part(&action.text, subject, 0);
        Ok(quoted.and_then(|quoted| fences::restored(&subject.content.text(), &text, quoted)).map_or(text, Cow::from))
    }

    /// From the first to the last piece of a text that comes from the item's own, given where the text starts.
    fn quoted_part(&self, term: &Term, subject: &Subject<'_>, start: usize) -> Option<Range<usize>> {
        let length = |term: &Term| self.text(term, Some(subject)).map_or(0, |text| text.len());
        match term.operation() {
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

    /// `None` if the item holds only what the user said. That stays, after the new text.
    fn replace_whole(&self, action: &Action, subject: &Subject<'_>, tool: Option<&str>) -> Option<BlockChanges> {
        let (content, parted) = (subject.content, tool.and_then(|tool| user_words::part(subject.content, tool)));
        if parted.as_ref().is_some_and(|parted| !parted.has_output) {
            return None;
        }
        let output =
            parted.as_ref().map_or(*subject, |parted| self.revised(subject.item, content.with(&parted.output)));
        let keeps_images =
            action.may_tidy && action.text.tidies(&|condition, wanted| self.truth(condition, Some(&output)) == wanted);
        let write = |text: &str| if keeps_images { texts(content, text) } else { whole(content, text) };
        Some(self.new_text(action, &output).and_then(|text| match &parted {
            None => write(&text),
            Some(_) if (keeps_images || output.content.images() == 0) && text == output.content.text() => {
                Ok(Vec::new())
            }
            Some(parted) => write(format!("{text}\n\n{}", parted.said).trim_start()),
        }))
    }

    fn replace_matches(
        &self,
        action: &Action,
        pattern: &Pattern,
        subject: &Subject<'_>,
        tool: Option<&str>,
    ) -> BlockChanges {
        let (fixed, bytes_read) = (OnceCell::new(), Cell::new(0));
        self.matches(subject.content, tool, pattern, action.text.uses_match, |groups, replaced| {
            match groups {
                Some(groups) => replaced
                    .push_str(&self.replacement(action, &subject.at(Found { groups, bytes_read: &bytes_read }))?),
                None => replaced
                    .push_str(fixed.get_or_init(|| self.replacement(action, subject)).as_ref().map_err(Cow::clone)?),
            }
            if bytes_read.get() > limits::MATCH_READING_BYTES { Err(TOO_SLOW.into()) } else { Ok(()) }
        })
    }

    fn apply(&self, rule: &Rule, item: ItemIndex) -> Result<Rewrite, Cow<'static, str>> {
        // A prompt has no tool. A rule that selects one means to edit what the user said.
        let tool = self.draft.call(item).map(|call| call.tool.word());
        let (current, mut so_far) = (self.draft.items[item].content(), None::<Vec<BlockEdit>>);
        let mut is_all_said = false;
        for action in &rule.effect.actions {
            let subject = so_far.as_deref().map_or(self.subject(item), |edits| self.revised(item, current.with(edits)));
            let changes = match &action.target {
                Target::Whole => {
                    let changes = self.replace_whole(action, &subject, tool.as_deref());
                    is_all_said |= changes.is_none();
                    // A redaction among the later clauses must still run.
                    changes.transpose()?.unwrap_or_default()
                }
                Target::Images if subject.content.images() == 0 => continue,
                Target::Images => self.images(subject.content, &self.replacement(action, &subject)?)?,
                Target::Matches(pattern) => self.replace_matches(action, pattern, &subject, tool.as_deref())?,
            };
            for (index, edit) in changes {
                so_far.get_or_insert_with(|| self.draft.items[item].edits_so_far())[index] = edit;
            }
            if so_far.as_deref().is_some_and(|edits| self.is_overgrown(current, edits)) {
                return Err(self.too_long());
            }
        }
        // A rule can bring the pieces of a secret together, or quote one from a call.
        match so_far.map(|edits| self.guard_edits(item, &edits).map_or(edits, |(guarded, _)| guarded)) {
            Some(edits) if reads_the_same(current, current.with(&edits)) => Ok(Rewrite::Unchanged),
            Some(_) if current.message.layout == Layout::Fixed => Err(UNFIT.into()),
            Some(edits) => Ok(Rewrite::Changed(edits.into())),
            None if is_all_said => Err(ALL_SAID.into()),
            None => Ok(Rewrite::Unchanged),
        }
    }
}

fn reads_the_same(before: Content<'_>, after: Content<'_>) -> bool {
    before.shown().zip(after.shown()).all(|pieces| match pieces {
        (Shown::Text(before), Shown::Text(after)) => {
            before.measure.length == after.measure.length && before.decode() == after.decode()
        }
        (Shown::Image(_), Shown::Image(_)) | (Shown::Nothing, Shown::Nothing) => true,
        _ => false,
    })
}
