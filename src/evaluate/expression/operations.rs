//! What each operation makes of its parts.

use std::borrow::Cow;

use super::{Known, Scope, Subject, Unknown, Value, known};
use crate::base::time;
use crate::json::Text;
use crate::language::pattern::Globs;
use crate::language::program::{Operation, Patterns, Term, Type};
use crate::language::vocabulary::Fact;
use crate::text::json;

impl Scope<'_> {
    #[inline]
    pub fn value<'c>(&'c self, term: &'c Term, subject: Option<&Subject<'c>>) -> Known<Value<'c>> {
        match term.slot() {
            Some(slot) => self.recall(slot, term, subject),
            None => self.compute(term, subject),
        }
    }

    /// An unknown condition is false.
    #[inline]
    pub fn truth(&self, term: &Term, subject: Option<&Subject<'_>>) -> bool {
        matches!(self.value(term, subject), Ok(Value::Boolean(true)))
    }

    #[inline]
    pub fn number(&self, term: &Term, subject: Option<&Subject<'_>>) -> Known<f64> {
        if let Operation::Number(number) = term.operation() {
            return Ok(*number);
        }
        if let Value::Number(number) = self.value(term, subject)? { Ok(number) } else { Err(Unknown::default()) }
    }

    /// Any value, as a template prints it.
    pub fn text<'c>(&'c self, term: &'c Term, subject: Option<&Subject<'c>>) -> Known<Cow<'c, str>> {
        Ok(match (self.value(term, subject)?, term.kind) {
            (Value::Text(text), _) => text,
            (Value::Boolean(value), _) => value.to_string().into(),
            (Value::Number(number), Type::Duration) => time::describe_duration(number as i64).into(),
            (Value::Number(number), Type::Share) => format!("{}%", (number * 1e3).round() / 10.0).into(),
            (Value::Number(number), Type::Size(_) | Type::Lines) => (number.round() as i64).to_string().into(),
            (Value::Number(number), _) => ((number * 1e6).round() / 1e6).to_string().into(),
        })
    }

    /// Logic and numbers are most of what is asked of every item on every request, so they are kept apart from the rest.
    #[inline]
    pub(super) fn compute<'c>(&'c self, term: &'c Term, subject: Option<&Subject<'c>>) -> Known<Value<'c>> {
        Ok(Value::Boolean(match term.operation() {
            Operation::Boolean(value) => *value,
            Operation::Not(inner) => !self.truth(inner, subject),
            Operation::All(parts) => parts.iter().all(|part| self.truth(part, subject)),
            Operation::Any(parts) => parts.iter().any(|part| self.truth(part, subject)),
            Operation::Compare(comparator, left, right) => {
                let both = self.value(left, subject).ok().zip(self.value(right, subject).ok());
                both.and_then(|(left, right)| left.order(&right)).is_some_and(|order| comparator.accepts(order))
            }
            Operation::Number(number) => return Ok(Value::Number(*number)),
            Operation::Fact(
                fact @ (Fact::Path | Fact::Args | Fact::Action | Fact::Model | Fact::Idle | Fact::SinceEdit),
            ) => {
                return self.looked_up(term, known(self.fact(*fact, subject)));
            }
            Operation::Fact(fact) => return known(self.fact(*fact, subject)),
            _ => return self.compute_other(term, subject),
        }))
    }

    fn compute_other<'c>(&'c self, term: &'c Term, subject: Option<&Subject<'c>>) -> Known<Value<'c>> {
        let passes = |left: &Term, test: &dyn Fn(&str) -> bool| self.text(left, subject).is_ok_and(|text| test(&text));
        let found_text = |found: Option<String>| known(found.map(|text| Value::Text(text.into())));
        Ok(match term.operation() {
            Operation::Text(text) => Value::Text(text.into()),
            Operation::Argument(names) => {
                self.looked_up(term, found_text(self.arguments(known(subject)?, |arguments| arguments.get(names))))?
            }
            Operation::Json(fields) => {
                let found = json::value_at(&known(subject)?.content.text(), fields);
                self.looked_up(term, found.map_err(Unknown::from).and_then(found_text))?
            }
            Operation::Group(group) => {
                let groups = known(known(subject)?.found)?.groups;
                let group = group.parse().map_or_else(|_| groups.name(group), |number| groups.get(number));
                // An unknown value would skip the edit, and so let through what the rest has matched.
                Value::Text(group.map_or("", |group| group.as_str()).into())
            }
            Operation::Labelled { label, is_call, term } => {
                // A label stands for a call and its result, so its `args` are those that are sent.
                let item = known(self.labelled(label, *is_call))?;
                let subject = self.revised(item, self.draft.items[item].content());
                self.value(term, Some(&Subject { call: self.labelled(label, true), ..subject }))?
            }
            Operation::AsNumber(text, unit) => {
                Value::Number(known(self.text(text, subject)?.trim().parse::<f64>().ok())? * unit)
            }
            Operation::AsBoolean(text) => Value::Boolean(known(self.text(text, subject)?.parse().ok())?),
            Operation::Template(parts) => Value::Text(self.template(parts, subject)?.into()),
            Operation::Call(function, arguments) => self.call(*function, arguments, subject)?,
            Operation::Choice { condition, then, otherwise } => {
                self.value(if self.truth(condition, subject) { then } else { otherwise }, subject)?
            }
            Operation::Arithmetic(operator, left, right) => {
                Value::Number(operator.apply(self.number(left, subject)?, self.number(right, subject)?))
            }
            Operation::Like(left, Patterns::Fixed(globs)) => Value::Boolean(passes(left, &|text| globs.is_match(text))),
            Operation::Like(left, Patterns::Computed(glob)) => {
                Value::Boolean(passes(glob, &|glob| passes(left, &|text| Globs::new([glob]).is_match(text))))
            }
            Operation::Contains(left, Patterns::Computed(needle)) => {
                Value::Boolean(passes(needle, &|needle| passes(left, &|text| text.contains(needle))))
            }
            Operation::Contains(left, Patterns::Fixed(needles)) => Value::Boolean(
                may_match(left, subject, |text| needles.may_match(text))
                    && passes(left, &|text| needles.is_match(text)),
            ),
            Operation::Matches(left, pattern) => Value::Boolean(
                may_match(left, subject, |text| pattern.may_match(text))
                    && passes(left, &|text| pattern.is_match(text)),
            ),
            // Lists, regexes and selections are arguments to other operations, and have no value.
            _ => return Err(Unknown::default()),
        })
    }

    fn template(&self, parts: &[Term], subject: Option<&Subject<'_>>) -> Known<String> {
        /// UTF-8 bytes in one UTF-16 unit, at most.
        const WIDEST: usize = 3;
        let longest = self.room() + subject.map_or(0, |subject| WIDEST * subject.content.length());
        let (mut texts, mut length) = (Vec::with_capacity(parts.len()), 0);
        for part in parts {
            let text = self.text(part, subject)?;
            length += text.len();
            if length > longest {
                return Err(self.too_long().into());
            }
            texts.push(text);
        }
        Ok(texts.concat())
    }
}

/// False if `left` is the item's text and a search of its escaped form rules a match out.
fn may_match(left: &Term, subject: Option<&Subject<'_>>, search: impl Fn(&Text<'_>) -> bool) -> bool {
    let subject = subject.filter(|_| matches!(left.operation(), Operation::Fact(Fact::Text)));
    subject.and_then(|subject| subject.content.only_text()).is_none_or(search)
}
