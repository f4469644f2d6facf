//! The value of each function in the vocabulary.

use std::borrow::Cow;

use super::{Known, Scope, Subject, Value, known};
use crate::conversation::mentions::Mentions;
use crate::evaluate::masked;
use crate::evaluate::selection::Among;
use crate::language::program::{Operation, Term};
use crate::language::vocabulary::{Fact, Function};
use crate::text::excerpt::{self, Excerpted, Extent};
use crate::text::{html, json, terminal};

impl Scope<'_> {
    /// The checker has given each function the arguments that its row in the vocabulary lists.
    pub(super) fn call<'c>(
        &'c self,
        function: Function,
        arguments: &'c [Term],
        subject: Option<&Subject<'c>>,
    ) -> Known<Value<'c>> {
        let argument = |index: usize| known(arguments.get(index));
        let number = |index| self.number(argument(index)?, subject);
        let extent = |index| Ok::<_, super::Unknown>(Extent::new(number(index)?, argument(index)?.kind));
        let text = || self.text(argument(0)?, subject);
        // The item's own text need not be decoded as a whole for a part of it.
        let excerpted = || match argument(0)?.operation() {
            Operation::Fact(Fact::Text) => Ok(Excerpted::Item(known(subject)?.content)),
            _ => text().map(Excerpted::Text),
        };
        let regex =
            |index| known(if let Operation::Regex(it) = argument(index)?.operation() { Some(it) } else { None });
        let paths =
            |index| known(if let Operation::Paths(it) = argument(index)?.operation() { Some(it) } else { None });
        let select = |selection| self.progress.before_the_edits(|| self.select(selection, &Among::read(self.draft)));
        let selected = || argument(0).map(select);
        let mentions = |mentions| {
            Ok::<_, super::Unknown>(self.first_mentions(known(subject)?, excerpted()?, mentions, extent(1)?))
        };
        Ok(match function {
            Function::Count => Value::Number(selected()?.len() as f64),
            Function::Size => {
                Value::Number(selected()?.iter().map(|item| self.draft.bulk(*item).size).sum::<usize>() as f64)
            }
            Function::Min => Value::Number(
                (1..arguments.len()).try_fold(number(0)?, |least, next| number(next).map(|next| least.min(next)))?,
            ),
            Function::Max => Value::Number(
                (1..arguments.len()).try_fold(number(0)?, |most, next| number(next).map(|next| most.max(next)))?,
            ),
            Function::Floor => {
                let (number, step) = (number(0)?, number(1)?);
                Value::Number(if step > 0.0 { (number / step).floor() * step } else { number })
            }
            Function::Length => Value::Number(excerpted()?.length() as f64),
            Function::Head => Value::Text(excerpt::head(excerpted()?, extent(1)?)),
            Function::Tail => Value::Text(excerpt::tail(excerpted()?, extent(1)?)),
            Function::Ending => Value::Text(excerpt::ending(excerpted()?, extent(1)?).into()),
            Function::Grep => Value::Text(excerpt::grep(&text()?, regex(1)?, extent(2)?).into()),
            Function::Names => Value::Text(mentions(Mentions::Names)?),
            Function::References => Value::Text(mentions(Mentions::References)?),
            Function::Keep => Value::Text(json::keep(&text()?, paths(1)?)?.into()),
            Function::Drop => Value::Text(json::drop(&text()?, paths(1)?)?.into()),
            Function::Shrink => Value::Text(json::shrink(&text()?, number(1)? as usize)?.into()),
            Function::StripAnsi => Value::Text(self.stripped(&text()?, terminal::strip_ansi, subject).into()),
            Function::StripHtml => Value::Text(self.stripped(&text()?, html::strip_html, subject).into()),
            Function::Squeeze => Value::Text(terminal::squeeze(&text()?).into()),
        })
    }

    /// Taking out markup can join the pieces of a secret, which an excerpt could then cut in two again.
    fn stripped(&self, text: &str, strip: fn(&str) -> String, subject: Option<&Subject<'_>>) -> String {
        // Without a subject, the term may be a guard's own gate, and asking for the open guards would never end.
        masked(&strip(text), text, subject.into_iter().flat_map(|_| self.open_guards()))
    }

    fn first_mentions(
        &self,
        subject: &Subject<'_>,
        within: Excerpted<'_>,
        mentions: Mentions,
        extent: Extent,
    ) -> Cow<'static, str> {
        let item = &self.draft.items[subject.item];
        let is_original = item.is_message() && matches!(within, Excerpted::Item(content) if content.edits.is_none());
        self.request.cached.first_mentions(item.node, mentions, |list| {
            if is_original || list.is_empty() {
                return excerpt::words(list, extent).to_owned().into();
            }
            // The list is of the original, and must not bring back what an edit has redacted.
            let (text, mut left) = (within.text(), foldhash::HashSet::default());
            mentions.each(&text, |word| _ = left.insert(word));
            let list: String = list.split_inclusive(' ').filter(|word| left.contains(word.trim_end())).collect();
            excerpt::words(&list, extent).to_owned().into()
        })
    }
}
