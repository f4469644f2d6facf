//! Running guards on one text. It cannot fail: a match whose replacement cannot be had is masked.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use foldhash::HashSet;
use regex::Captures;

use crate::base::limits;
use crate::conversation::Content;
use crate::evaluate::ItemIndex;
use crate::evaluate::edit::blocks::is_blank;
use crate::evaluate::expression::{Found, Scope, Subject};
use crate::evaluate::selection::kinds_of;
use crate::json::{self, Text};
use crate::language::guard::Guard;
use crate::language::program::{Operation, Term};
use crate::language::vocabulary::Fact;

/// A mask is never longer than its match, so no limit on growth stops it.
fn mask(found: &str) -> &'static str {
    ["[redacted]", "*", ""].into_iter().find(|mask| mask.len() <= found.len()).unwrap_or("")
}

/// The text with a mask for each of the guards' matches, apart from those that `spared` has too.
pub(crate) fn masked<'g>(text: &str, spared: &str, guards: impl IntoIterator<Item = &'g Guard>) -> String {
    let replace = |text: String, guard| replace(guard, &text, spared, |found| mask(&found[0]).into()).unwrap_or(text);
    guards.into_iter().fold(text.to_owned(), replace)
}

/// `None` if nothing changes.
fn replace(
    guard: &Guard,
    text: &str,
    spared: &str,
    mut replacement: impl FnMut(&Captures<'_>) -> Cow<'static, str>,
) -> Option<String> {
    let regex = guard.pattern.compiled();
    regex.find(text)?;
    let spared: HashSet<&str> = regex.find_iter(spared).map(|found| found.as_str()).collect();
    let replaced = regex.replace_all(text, |found: &Captures<'_>| match spared.contains(&found[0]) {
        true => found[0].to_owned().into(),
        false => replacement(found),
    });
    (replaced != text).then(|| replaced.into_owned())
}

/// The guards that select one item, at work on its texts.
pub(crate) struct Replacing<'s> {
    scope: &'s Scope<'s>,
    subject: Subject<'s>,
    guards: Vec<&'s Guard>,
    /// The bytes that replacements have added to the whole request.
    pub added: usize,
    /// The rules whose guards have changed something.
    pub rules: Vec<Arc<str>>,
    pub freed: isize,
}

impl<'s> Replacing<'s> {
    pub fn new(scope: &'s Scope<'s>, item: ItemIndex) -> Self {
        let mut replacing = Self::by_every_guard(scope, item);
        replacing.guards.retain(|guard| scope.holds(&guard.selection, &replacing.subject));
        replacing
    }

    /// For a text of which nothing shows whose it is.
    pub fn by_every_guard(scope: &'s Scope<'s>, item: ItemIndex) -> Self {
        // A guard judges the item as it came, whatever rules have made of it.
        let subject = scope.revised(item, Content::original(scope.draft.items[item].message));
        Self { scope, subject, guards: scope.open_guards().collect(), added: 0, rules: Vec::new(), freed: 0 }
    }

    /// `None` if nothing changes. A match stays if `spared` has it too.
    pub fn text(&mut self, text: &str, spared: &str) -> Option<String> {
        let mut so_far: Option<String> = None;
        for guard in self.guards.clone() {
            let current = so_far.as_deref().unwrap_or(text);
            let bytes_read = &Cell::new(0);
            let Some(replaced) =
                replace(guard, current, spared, |groups| self.replacement(guard, Found { groups, bytes_read }))
            else {
                continue;
            };
            // Providers refuse a blank text.
            so_far = Some(if is_blank(&replaced) { masked(current, spared, [guard]) } else { replaced });
            if !self.rules.contains(&guard.rule) {
                self.rules.push(Arc::clone(&guard.rule));
            }
        }
        let weight = |text: &str| Text::new(text).measure.weight as isize;
        so_far.inspect(|redacted| self.freed += weight(text) - weight(redacted))
    }

    /// Each string is searched as it reads, and then the whole for what spans keys, values and numbers.
    pub fn json(&mut self, source: &str) -> Option<String> {
        let (mut inner, mut written, mut done) = (String::new(), String::new(), 0);
        json::inspect(source, |value| {
            value.each_string(&mut |string| {
                if let Some(text) = self.text(&string.word(), "") {
                    let escaped = json::escape(&text);
                    inner.extend([&source[done..string.span().inside().start()], &escaped]);
                    written.extend([&escaped, "\n"]);
                    done = string.span().inside().end();
                }
            })
        });
        inner.push_str(&source[done..]);
        self.text(&inner, &written).or((done > 0).then_some(inner))
    }

    /// For text that a rule wrote for the item. What the guards left in the item itself, such as their
    /// own replacements, stays. So does `also_spared`.
    pub fn written_text(
        &mut self,
        text: &Text<'_>,
        also_spared: impl FnOnce() -> Option<String>,
    ) -> Option<Text<'static>> {
        if !self.guards.iter().any(|guard| guard.pattern.may_match(text) && guard.pattern.is_match(&text.decode())) {
            return None;
        }
        let item = Content::original(self.scope.draft.items[self.subject.item].message).text();
        let (text, spared) = (text.decode(), format!("{item}\n{}", also_spared().unwrap_or_default()));
        let replaced = self.text(&text, &spared)?;
        // The edit is searched again on each later request, and must not change then.
        let is_settled = self.text(&replaced, &spared).is_none();
        Some(Text::new(&if is_settled { replaced } else { masked(&text, &spared, self.guards.iter().copied()) }))
    }

    fn replacement(&mut self, guard: &Guard, found: Found<'_>) -> Cow<'static, str> {
        let is_within_limits =
            self.added <= limits::REQUEST_GROWTH && found.bytes_read.get() <= limits::MATCH_READING_BYTES;
        let text = (is_within_limits && !guard.replacement.volatile)
            .then(|| self.scope.text(&guard.replacement, Some(&self.subject.at(found))).ok());
        let Some(text) = text.flatten() else { return mask(&found.groups[0]).into() };
        self.added += text.len().saturating_sub(found.groups[0].len());
        text.into_owned().into()
    }
}

impl<'s> Scope<'s> {
    /// The guards whose conditions hold for this request.
    pub(in crate::evaluate) fn open_guards(&self) -> impl Iterator<Item = &'s Guard> {
        self.program.guards.iter().filter(|guard| self.is_open(guard))
    }

    pub(in crate::evaluate) fn is_open(&self, guard: &Guard) -> bool {
        guard.gates.iter().all(|(gate, wanted)| self.truth(gate, None) == *wanted)
    }

    /// Whether a guard's selection holds an item. Such a selection judges each item alone.
    fn holds(&self, selection: &Term, subject: &Subject<'_>) -> bool {
        let kind = self.draft.items[subject.item].kind;
        match selection.operation() {
            Operation::Fact(source @ (Fact::Results | Fact::Prompts)) => kinds_of(*source).has(kind),
            Operation::Union(left, right) => self.holds(left, subject) || self.holds(right, subject),
            Operation::Where(from, condition) => self.holds(from, subject) && self.truth(condition, Some(subject)),
            Operation::Choice { condition, then, otherwise } => {
                self.holds(if self.truth(condition, None) { then } else { otherwise }, subject)
            }
            _ => false,
        }
    }
}
