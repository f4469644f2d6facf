//! Putting a condition into words, with its numbers.

use std::cmp::Ordering;

use super::{Reason, Verdict};
use crate::base::time::describe_duration;
use crate::base::wording::{grouped, printable};
use crate::evaluate::expression::{Scope, Subject, Value};
use crate::language::program::{CHARS_PER_TOKEN, Operation, Term, Type, Unit};
use crate::language::vocabulary::Fact;
use crate::pricing::Warmth;

impl Scope<'_> {
    pub fn verdict(&self, condition: &Term, subject: Option<&Subject<'_>>) -> Verdict {
        let mut reasons = Vec::new();
        if self.request.detail.has_reasons() {
            self.reasons(condition, subject, true, &mut reasons);
        }
        Verdict { holds: self.truth(condition, subject), reasons }
    }

    /// One reason for each test in a condition. `wanted` is the value that helps the whole to hold.
    fn reasons(&self, term: &Term, subject: Option<&Subject<'_>>, wanted: bool, reasons: &mut Vec<Reason>) {
        let text = match term.operation() {
            Operation::All(parts) | Operation::Any(parts) => {
                return parts.iter().for_each(|part| self.reasons(part, subject, wanted, reasons));
            }
            Operation::Not(inner) => return self.reasons(inner, subject, !wanted, reasons),
            Operation::Compare(_, left, right) => self.comparison(left, right, subject),
            Operation::Fact(Fact::Cold | Fact::Warm) => match self.clock.cache {
                Warmth::Aged { age, lifetime } => {
                    let relation = if age >= lifetime { "has reached" } else { "is under" };
                    format!("idle {} {relation} cache_ttl {}", describe_duration(age), describe_duration(lifetime))
                }
                Warmth::Unknown => "idle is unknown".to_owned(),
                Warmth::NotAsked => "the request asks for no caching".to_owned(),
                Warmth::OfAnotherModel => "this model has no cache of the conversation".to_owned(),
            },
            Operation::Like(left, _) | Operation::Contains(left, _) | Operation::Matches(left, _)
                if self.text(left, subject).is_err() =>
            {
                format!("{} is unknown", label(left))
            }
            _ => format!("{} is {}", label(term), self.truth(term, subject)),
        };
        reasons.push(Reason { holds: self.truth(term, subject) == wanted, text });
    }

    fn comparison(&self, left: &Term, right: &Term, subject: Option<&Subject<'_>>) -> String {
        let values = [left, right].map(|term| (term, self.value(term, subject).ok()));
        let Some(order) = values[0].1.as_ref().zip(values[1].1.as_ref()).and_then(|(left, right)| left.order(right))
        else {
            let (unknown, _) = values.iter().find(|(_, value)| value.is_none()).unwrap_or(&values[0]);
            return format!("{} is unknown", label(unknown));
        };
        let relation = match (order, &values[0].1) {
            (Ordering::Equal, _) => "equals",
            (Ordering::Less, Some(Value::Number(_))) => "is under",
            (Ordering::Greater, Some(Value::Number(_))) => "is over",
            _ => "is not",
        };
        let [left, right] = values.map(|(term, value)| match &term.label {
            Some(label) if label.contains(' ') => format!("{label} ({})", shown(value.as_ref(), term.kind)),
            Some(label) => format!("{label} {}", shown(value.as_ref(), term.kind)),
            None => shown(value.as_ref(), term.kind),
        });
        format!("{left} {relation} {right}")
    }
}

fn label(term: &Term) -> &str {
    term.label.as_deref().unwrap_or("the condition")
}

pub(crate) fn shown(value: Option<&Value<'_>>, kind: Type) -> String {
    /// Enough for a model's id, and too little to carry a conversation into a log.
    const LONGEST_TEXT: usize = 60;
    let Some(value) = value else { return "unknown".to_owned() };
    match (value, kind) {
        (Value::Boolean(value), _) => value.to_string(),
        (Value::Text(text), _) => format!("\"{}\"", printable(&text[..text.floor_char_boundary(LONGEST_TEXT)])),
        (Value::Number(number), Type::Duration) => describe_duration(*number as i64),
        // Rounded down, so that a share just under its threshold does not print as equal to it.
        (Value::Number(number), Type::Share) => format!("{}%", (number * 1e3 + 1e-9).floor() / 10.0),
        (Value::Number(number), Type::Size(Unit::Chars)) => format!("{} chars", grouped(*number)),
        (Value::Number(number), Type::Size(Unit::Tokens)) => format!("{} tokens", grouped(number / CHARS_PER_TOKEN)),
        (Value::Number(number), Type::Lines) => format!("{} lines", grouped(*number)),
        (Value::Number(number), Type::Money) => format!("${number:.4}"),
        (Value::Number(number), _) => ((number * 100.0).round() / 100.0).to_string(),
    }
}
