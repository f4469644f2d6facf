//! Numbers with their units, text, lists and regexes.

use std::sync::Arc;

use super::Checker;
use super::typed::Typed;
use crate::base::limits;
use crate::base::time;
use crate::language::diagnostic::{Code, suggest};
use crate::language::pattern::Pattern;
use crate::language::program::{CHARS_PER_TOKEN, Operation, Type, Unit};
use crate::language::source::{Location, Origin};
use crate::language::syntax::{Expression, Name, TemplatePart};

const UNITS: [(&str, Type, f64); 3] = [
    ("chars", Type::Size(Unit::Chars), 1.0),
    ("tokens", Type::Size(Unit::Tokens), CHARS_PER_TOKEN),
    ("lines", Type::Lines, 1.0),
];
const UNITS_HELP: &str =
    "the units are `chars`, `tokens`, `lines` and `%`; a duration is written like `90s` or `1h30m`";

impl Checker<'_> {
    pub(super) fn quantity(&mut self, amount: &str, unit: Option<&Name>, location: &Location) -> Option<Typed> {
        let amount = amount.replace('_', "");
        let (digits, suffix) =
            amount.split_at(amount.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(amount.len()));
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite() && !digits.ends_with('.'));
        let word = format!("{suffix}{}", unit.map_or("", |unit| &unit.word));
        let known = UNITS.iter().find(|(name, ..)| *name == word || name.strip_suffix('s') == Some(&word));
        let (value, kind) = match (number, known, time::parse_duration(&amount)) {
            (Some(number), ..) if word.is_empty() => (number, Type::Number),
            (Some(number), ..) if word == "%" => (number / 100.0, Type::Share),
            (Some(number), Some((_, kind, factor)), _) => (number * factor, *kind),
            (.., Some(duration)) if unit.is_none() => (duration as f64, Type::Duration),
            _ => {
                let help = if suffix.eq_ignore_ascii_case("k") {
                    "write the number out, as in `50_000`".to_owned()
                } else {
                    suggest(&word, UNITS.map(|(name, ..)| name), UNITS_HELP).help
                };
                return self.fail(
                    Code::BadQuantity,
                    location,
                    format!("`{}` is not a number with a known unit", location.text()),
                    help,
                );
            }
        };
        Some(Typed::constant(Operation::Number(value), kind, location))
    }

    pub(super) fn template(&mut self, parts: &[TemplatePart], location: &Location) -> Option<Typed> {
        let parts: Vec<_> = parts.iter().map(|part| self.template_part(part, location)).collect();
        let parts: Vec<Typed> = parts.into_iter().collect::<Option<_>>()?;
        let fixed = parts
            .iter()
            .map(|part| if let Operation::Text(text) = part.term.operation() { Some(text.as_str()) } else { None });
        match fixed.collect::<Option<Vec<_>>>() {
            Some(texts) if texts.iter().map(|text| text.len()).sum::<usize>() > limits::SETTINGS_BYTES => {
                self.too_complex(location)
            }
            Some(texts) => {
                let mut text = Typed::constant(Operation::Text(texts.concat()), Type::Text, location);
                text.uses_parameter = parts.iter().any(|part| part.uses_parameter);
                Some(text)
            }
            None => self.combine(
                Operation::Template(parts.iter().map(|part| part.term.clone()).collect()),
                Type::Text,
                location,
                &parts,
            ),
        }
    }

    fn template_part(&mut self, part: &TemplatePart, location: &Location) -> Option<Typed> {
        let hole = match part {
            TemplatePart::Literal(text) => {
                return Some(Typed::constant(Operation::Text(text.clone()), Type::Text, location));
            }
            TemplatePart::Hole(hole) => self.expression(hole)?,
        };
        match hole.term.kind {
            Type::List | Type::Regex | Type::Selection => self.convert(hole, Type::Text),
            _ => Some(hole),
        }
    }

    pub(super) fn list(&mut self, elements: &[Expression], location: &Location) -> Option<Typed> {
        let mut texts = Vec::new();
        for element in self.expressions(elements)? {
            let element = self.convert(element, Type::Text)?;
            let Operation::Text(text) = element.term.operation() else {
                return self.fail(
                    Code::BadValue,
                    &element.location,
                    "a list holds fixed text only",
                    "test this value on its own, after `or`",
                );
            };
            texts.push(text.clone());
        }
        self.fixed_list(texts, location)
    }

    pub(super) fn fixed_list(&mut self, texts: Vec<String>, location: &Location) -> Option<Typed> {
        if texts.iter().map(|text| text.len() + 1).sum::<usize>() > limits::SETTINGS_BYTES {
            return self.too_complex(location);
        }
        Some(Typed::constant(Operation::List(texts), Type::List, location))
    }

    pub(super) fn regex(&mut self, source: &str, location: &Location) -> Option<Typed> {
        self.regexes += 1;
        if self.regexes > limits::POLICY_REGEXES {
            let message = format!("the policy has more than the limit of {} regexes", limits::POLICY_REGEXES);
            return self.fail(Code::OverLimit, location, message, "join some with `|`, or give `contains` a list");
        }
        let pattern = Pattern::new(source);
        // Tests compile the built-in regexes, so a run need not until it uses one.
        if location.source.origin != Origin::BuiltIn
            && let Err(error) = pattern.regex()
        {
            if matches!(error, regex::Error::CompiledTooBig(_)) {
                let message =
                    format!("this regex compiles to more than the limit of {} MiB", limits::REGEX_BYTES >> 20);
                let help = r"repeat less, or use `[a-z0-9_]` for `\w`, which stands for every script's letters";
                return self.fail(Code::OverLimit, location, message, help);
            }
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let help = "put a backslash before a special character, or use `contains`; there is no look-around and no back-reference";
            return self.fail(Code::BadRegex, location, format!("bad regex: {cause}"), help);
        }
        Some(Typed::constant(Operation::Regex(Arc::new(pattern)), Type::Regex, location))
    }

    pub(super) fn pattern(&mut self, typed: Typed) -> Option<Arc<Pattern>> {
        match self.convert(typed, Type::Regex)?.term.operation() {
            Operation::Regex(pattern) => Some(Arc::clone(pattern)),
            _ => None,
        }
    }
}
