//! What a rule's `replace` clauses make of one item.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use super::blocks::{BlockChanges, UNFIT, texts, whole};
use super::expression::{MatchMemo, Scope, Subject, TOO_LONG};
use super::{ItemIndex, fences, user_words};
use crate::base::limits;
use crate::conversation::{BlockEdit, Content, Layout, Shown};
use crate::language::pattern::Pattern;
use crate::language::program::{Action, ItemKind, Rule, Target};

#[derive(Clone)]
pub(super) enum Rewrite {
    Unchanged,
    Changed(Arc<[BlockEdit]>),
    Skipped(Cow<'static, str>),
}

const UNKNOWN: &str = "its replacement needs an unknown value";
const ALL_SAID: &str = "it holds only what the user said";
const TOO_SLOW: &str = "its replacement reads the whole text again for each match, and there are too many";

impl Scope<'_> {
    pub fn rewrite(&self, rule: &Rule, item: ItemIndex) -> Rewrite {
        let (kind, effect) = (self.draft.items[item].kind, &rule.effect);
        let compute = || match kind {
            ItemKind::Call => self.remove_arguments(&effect.arguments, item),
            ItemKind::Thinking => self.remove_thinking(item),
            _ => self.apply(rule, item).unwrap_or_else(Rewrite::Skipped),
        };
        if kind != ItemKind::Call && effect.is_volatile() {
            return compute();
        }
        let (item, question) = (&self.draft.items[item], std::ptr::from_ref(effect).addr());
        match self.memo.recall(item, &self.lookups, |answers| &mut answers.rewrites, question, compute) {
            // The room is the one thing that may have changed since.
            Rewrite::Skipped(reason) if reason == TOO_LONG && !self.has_overgrown.get() => compute(),
            Rewrite::Changed(edits) if self.is_overgrown(item.content(), &edits) => Rewrite::Skipped(self.too_long()),
            rewrite => rewrite,
        }
    }

    fn is_overgrown(&self, current: Content<'_>, edits: &[BlockEdit]) -> bool {
        let added = Content { edits: Some(edits), ..current }.length().saturating_sub(current.length());
        added > limits::FREE_GROWTH && added > self.room()
    }

    fn replacement<'c>(&'c self, action: &'c Action, subject: Subject<'c>) -> Result<Cow<'c, str>, Cow<'static, str>> {
        self.why_unknown.set(None);
        self.text(&action.text, Some(subject)).ok_or_else(|| self.why_unknown.take().unwrap_or(UNKNOWN.into()))
    }

    /// The text that takes the place of all of an item's, with the item's fence around what it quotes.
    fn new_text(&self, action: &Action, subject: Subject<'_>) -> Result<String, Cow<'static, str>> {
        let (text, content) = (self.replacement(action, subject)?, self.content(subject));
        if !action.text.costly || !fences::may_be_in(content) {
            return Ok(text.into_owned());
        }
        let quoted = self.quoted_part(&action.text, subject, 0);
        Ok(quoted
            .and_then(|quoted| fences::restored(&content.text(), &text, quoted))
            .unwrap_or_else(|| text.into_owned()))
    }

    fn replace_matches(
        &self,
        action: &Action,
        pattern: &Pattern,
        subject: Subject<'_>,
        tool: Option<&str>,
    ) -> BlockChanges {
        let content = self.content(subject);
        if !action.text.uses_match {
            let fixed = OnceCell::new();
            return self.matches(content, tool, pattern, false, |_, replaced| {
                replaced
                    .push_str(fixed.get_or_init(|| self.replacement(action, subject)).as_ref().map_err(Cow::clone)?);
                Ok(())
            });
        }
        self.per_match.replace(MatchMemo::default());
        self.matches(content, tool, pattern, true, |found, replaced| {
            replaced.push_str(&self.replacement(action, Subject { found, ..subject })?);
            if self.per_match.borrow().bytes_read > limits::MATCH_READING_BYTES { Err(TOO_SLOW.into()) } else { Ok(()) }
        })
    }

    /// An item's text after every regex of a rule that can select it, now or on another request.
    pub fn after_every_regex(&self, item: ItemIndex) -> Result<String, Cow<'static, str>> {
        let mut edits = self.draft.items[item].edits_so_far();
        for rule in self.program.rules().into_iter().filter(|rule| self.may_select(&rule.selection, item)) {
            for (action, pattern) in rule.effect.patterns() {
                let subject = Subject { item, edits: Some(&edits), found: None };
                for (index, edit) in self.replace_matches(action, pattern, subject, None)? {
                    edits[index] = edit;
                }
            }
        }
        let edits = self.guard_edits(item, &edits).map_or(edits, |(guarded, _)| guarded);
        Ok(self.content(Subject { item, edits: Some(&edits), found: None }).text().into_owned())
    }

    fn apply(&self, rule: &Rule, item: ItemIndex) -> Result<Rewrite, Cow<'static, str>> {
        // A prompt has no tool. A rule that selects one means to edit what the user said.
        let tool = self.draft.call(item).map(|call| call.tool.word());
        let (current, mut so_far) = (self.draft.items[item].content(), None::<Vec<BlockEdit>>);
        let mut is_all_said = false;
        for action in &rule.effect.actions {
            let subject = Subject { item, edits: so_far.as_deref(), found: None };
            let content = self.content(subject);

            let keeps_images = matches!(action.target, Target::Text);
            let write = |text: &str| if keeps_images { texts(content, text) } else { whole(content, text) };
            let changes = match &action.target {
                Target::Whole | Target::Text => {
                    match tool.as_deref().and_then(|tool| user_words::part(content, tool)) {
                        None => write(&self.new_text(action, subject)?)?,
                        Some(parted) if !parted.has_output => {
                            // A redaction among the later clauses must still run.
                            is_all_said = true;
                            continue;
                        }
                        Some(parted) => {
                            let output = Subject { edits: Some(&parted.output), ..subject };
                            let text = self.new_text(action, output)?;
                            if (keeps_images || self.content(output).images() == 0)
                                && text == self.content(output).text()
                            {
                                continue;
                            }
                            write(format!("{text}\n\n{}", parted.said).trim_start())?
                        }
                    }
                }
                Target::Images if content.images() == 0 => continue,
                Target::Images => self.images(content, &self.replacement(action, subject)?)?,
                Target::Matches(pattern) => self.replace_matches(action, pattern, subject, tool.as_deref())?,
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
            Some(edits) if reads_the_same(current, Content { edits: Some(&edits), ..current }) => {
                Ok(Rewrite::Unchanged)
            }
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
