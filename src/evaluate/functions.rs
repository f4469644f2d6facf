//! The value of each function in the vocabulary. `None` is unknown.

use std::borrow::Cow;

use super::expression::{Scope, Subject, Value};
use super::guards;
use super::text::excerpt::{self, Excerpted, Extent};
use super::text::{html, json, terminal};
use crate::conversation::mentions::Mentions;
use crate::language::program::{Operation, Term};
use crate::language::vocabulary::{Fact, Function};

impl Scope<'_> {
    pub fn call<'c>(
        &'c self,
        term: &Term,
        function: Function,
        arguments: &'c [Term],
        subject: Option<Subject<'c>>,
    ) -> Option<Value<'c>> {
        let mut numbers = arguments.iter().map(|argument| self.number(argument, subject));
        let (first, last) = (arguments.first()?, arguments.last()?);
        Some(Value::Number(match function {
            Function::Size | Function::Count => self.shared_number(term, || Some(self.aggregate(function, last)))?,
            Function::Min => numbers.try_fold(f64::INFINITY, |least, number| Some(least.min(number?)))?,
            Function::Max => numbers.try_fold(f64::NEG_INFINITY, |greatest, number| Some(greatest.max(number?)))?,
            Function::Floor => {
                let (number, step) = (numbers.next()??, numbers.next()??);
                if step > 0.0 { (number / step).floor() * step } else { number }
            }
            Function::Length => self.text(first, subject)?.encode_utf16().count() as f64,
            _ => return self.call_on_text(function, arguments, subject).map(Value::Text),
        }))
    }

    fn call_on_text<'c>(
        &'c self,
        function: Function,
        arguments: &'c [Term],
        subject: Option<Subject<'c>>,
    ) -> Option<Cow<'c, str>> {
        let (receiver, last) = (arguments.first()?, arguments.last()?);
        let text = || self.text(receiver, subject);
        let excerpted = || match *receiver.operation {
            Operation::Fact(Fact::Text) => Some(Excerpted::Item(self.content(subject?))),
            _ => text().map(Excerpted::Text),
        };
        let extent = || Some(Extent::new(self.number(last, subject)?, last.kind));
        Some(match (function, arguments.get(1).map(|second| &*second.operation)) {
            (Function::Head, _) => excerpt::head(excerpted()?, extent()?),
            (Function::Tail, _) => excerpt::tail(excerpted()?, extent()?),
            (Function::Ending, _) => excerpt::ending(excerpted()?, extent()?).into(),
            (Function::Grep, Some(Operation::Regex(pattern))) => excerpt::grep(&text()?, pattern, extent()?).into(),
            (Function::Names, _) => self.first_mentions(subject?, excerpted()?, Mentions::Names, extent()?).into(),
            (Function::References, _) => {
                self.first_mentions(subject?, excerpted()?, Mentions::References, extent()?).into()
            }
            (Function::Keep, Some(Operation::Paths(paths))) => self.or_unknown(json::keep(&text()?, paths))?.into(),
            (Function::Drop, Some(Operation::Paths(paths))) => self.or_unknown(json::drop(&text()?, paths))?.into(),
            (Function::Shrink, _) => {
                self.or_unknown(json::shrink(&text()?, self.number(last, subject)? as usize))?.into()
            }
            (Function::StripAnsi, _) => self.stripped(&text()?, terminal::strip_ansi, subject).into(),
            (Function::StripHtml, _) => self.stripped(&text()?, html::strip_html, subject).into(),
            (Function::Squeeze, _) => terminal::squeeze(&text()?).into(),
            _ => unreachable!("the checker has given each function its arguments"),
        })
    }

    /// Taking out markup can join the pieces of a secret, which an excerpt could then cut in two again.
    fn stripped(&self, text: &str, strip: fn(&str) -> String, subject: Option<Subject<'_>>) -> String {
        // Without an item this is a condition, and may be one of a guard's own.
        guards::masked(&strip(text), text, subject.into_iter().flat_map(|_| self.open_guards()))
    }

    fn first_mentions(
        &self,
        subject: Subject<'_>,
        within: Excerpted<'_>,
        mentions: Mentions,
        extent: Extent,
    ) -> String {
        let list = self.request.cached.first_mentions(self.draft.items[subject.item].node, mentions);
        let is_whole_message = self.draft.items[subject.item].is_message();
        if is_whole_message && matches!(within, Excerpted::Item(content) if content.edits.is_none()) {
            return excerpt::words(list, extent).to_owned();
        }
        // The list is of the original, and must not bring back what an edit has redacted.
        let (text, mut left) = (within.text(), foldhash::HashSet::default());
        mentions.each(&text, |word| _ = left.insert(word));
        let list: String = list.split_inclusive(' ').filter(|word| left.contains(word.trim_end())).collect();
        excerpt::words(&list, extent).to_owned()
    }

    fn aggregate(&self, function: Function, selection: &Term) -> f64 {
        let items = self.select(selection, false);
        let sum = if function == Function::Count {
            items.len()
        } else {
            items.iter().map(|item| self.draft.bulk(*item).size).sum()
        };
        sum as f64
    }
}
