//! `test` blocks.

use std::sync::Arc;

use super::Checker;
use super::definition::Replacement;
use super::typed::{Context, Typed};
use crate::base::{files, limits, without_position};
use crate::json;
use crate::language::analysis::{Reference, Symbol, SymbolKind};
use crate::language::diagnostic::Code;
use crate::language::program::{CHARS_PER_TOKEN, Operation, Type, Unit};
use crate::language::scenario::{Event, Expectation, Piece, Scenario, ScriptedBlock, ScriptedCall, Speaker};
use crate::language::source::Location;
use crate::language::syntax::{
    Cue, Expression, Name, PieceSource, Statement, StatementKind, TestLine, TestLineKind as Kind, WrittenBlock,
    WrittenCall, WrittenPiece,
};

/// What the lines so far have established.
#[derive(Default)]
struct Progress {
    has_request: bool,
    has_expectation: bool,
}

fn tests(statements: &[Statement]) -> impl Iterator<Item = (&Expression, &[TestLine])> {
    statements.iter().filter_map(|statement| match &statement.kind {
        StatementKind::Test { name, lines } => Some((name, &lines[..])),
        _ => None,
    })
}

impl<'c> Checker<'c> {
    /// Gives the parameters the values that one test sets.
    pub(super) fn set_up(&mut self, statements: &'c [Statement], test: usize) {
        for line in tests(statements).nth(test).into_iter().flat_map(|(_, lines)| lines) {
            if let Kind::Set { name, value } = &line.kind {
                self.replace(name, Replacement::Statement(value));
            }
        }
    }

    pub(super) fn scenarios(&mut self, statements: &[Statement]) -> Vec<Scenario> {
        // Only a test's own run lists the items that it asks about.
        let kinds = self.kinds;
        let scenarios = tests(statements).filter_map(|(name, lines)| self.scenario(name, lines)).collect();
        self.kinds = kinds;
        scenarios
    }

    fn scenario(&mut self, name: &Expression, lines: &[TestLine]) -> Option<Scenario> {
        let mut progress = Progress::default();
        let settings = lines
            .iter()
            .take_while(|line| matches!(line.kind, Kind::Set { .. } | Kind::Cue(Cue::Model | Cue::Window, _)));
        let (opening, rest) = lines.split_at(settings.count());
        let (settings, opening): (Vec<_>, Vec<_>) =
            opening.iter().partition(|line| matches!(line.kind, Kind::Set { .. }));
        settings.iter().for_each(|line| self.check_setting(line));
        let events = self.events(opening.into_iter().chain(rest), &mut progress);
        self.labels.clear();
        if !progress.has_expectation {
            return self.fail(
                Code::BadTest,
                &name.location,
                "this test expects nothing, so it cannot fail",
                "add a line such as `expect count(results | where edited) == 1`",
            );
        }
        Some(Scenario {
            name: self.fixed_text(name)?,
            span: name.location.span(),
            has_settings: !settings.is_empty(),
            events: events?,
        })
    }

    fn check_setting(&mut self, line: &TestLine) {
        if let Kind::Set { name, value } = &line.kind
            && let Some(parameter) = self.parameter(name).and_then(|index| self.resolve(index))
        {
            self.expect(value, parameter.term.kind);
        }
    }

    fn events<'l>(&mut self, lines: impl Iterator<Item = &'l TestLine>, progress: &mut Progress) -> Option<Vec<Event>> {
        let events: Vec<_> = lines.map(|line| self.event(line, progress)).collect();
        events.into_iter().collect()
    }

    fn event(&mut self, line: &TestLine, progress: &mut Progress) -> Option<Event> {
        Some(match &line.kind {
            Kind::Set { .. } => {
                let help = "a parameter holds for the whole test, so move it to the top";
                return self.fail(Code::BadTest, &line.location, "`set` must come before the conversation", help);
            }
            Kind::Cue(Cue::Model, id) => Event::Model(self.fixed_text(id)?),
            Kind::Cue(Cue::Window, size) => {
                Event::Window((self.fixed_number(size, Type::Size(Unit::Tokens))? / CHARS_PER_TOKEN) as u32)
            }
            Kind::Cue(Cue::Wait, pause) => Event::Wait(self.fixed_number(pause, Type::Duration)? as i64),
            Kind::Cue(Cue::Steps, count) => {
                progress.has_request = true;
                Event::Steps(self.count(count)?)
            }
            Kind::Cue(Cue::Expect, condition) => {
                progress.has_expectation = true;
                if !progress.has_request {
                    let help = "a request is sent after each `user` and each `call`; put one before this";
                    return self.fail(Code::BadTest, &line.location, "there is no request to judge yet", help);
                }
                let (text, span) = (
                    condition.location.text().lines().map(str::trim).collect::<Vec<_>>().join(" "),
                    line.location.span(),
                );
                Event::Expect(Expectation { condition: self.placed(condition, Context::When)?.term, text, span })
            }
            Kind::Message { speaker, content, label } => {
                progress.has_request |= *speaker == Speaker::User;
                if *speaker == Speaker::Assistant
                    && let Some(label) = label
                {
                    return self.fail(
                        Code::BadTest,
                        &label.location,
                        "an assistant's text is no item",
                        "no policy can edit it, so remove the label",
                    );
                }
                let (label, content) = (self.label(label.as_ref(), &line.location), self.content(content)?);
                if *speaker != Speaker::User && content.iter().any(|block| matches!(block, ScriptedBlock::Image)) {
                    return self.fail(
                        Code::BadTest,
                        &line.location,
                        "a model's reply has no image",
                        "put it in a `user` line or a result",
                    );
                }
                Event::Message { speaker: *speaker, content, label }
            }
            Kind::Calls(calls) => {
                progress.has_request = true;
                let calls: Vec<_> = calls.iter().map(|call| self.scripted_call(call)).collect();
                Event::Calls(calls.into_iter().collect::<Option<_>>()?)
            }
            Kind::Repeat(times, lines) => {
                let (times, events) = (self.count(times), self.events(lines.iter(), progress));
                Event::Repeat(times?, events?)
            }
        })
    }

    fn scripted_call(&mut self, call: &WrittenCall) -> Option<ScriptedCall> {
        let (label, result) = (self.label(call.label.as_ref(), &call.location), self.content(&call.result));
        let arguments = call.arguments.as_ref().map_or(Some("{}".to_owned()), |arguments| self.json(arguments))?;
        Some(ScriptedCall {
            tool: call.tool.text().trim_matches('"').to_owned(),
            arguments,
            fails: call.fails,
            result: result?,
            label,
        })
    }

    fn label(&mut self, label: Option<&Name>, line: &Location) -> Option<Arc<str>> {
        let Name { word, location } = label?;
        if self.labels.insert(word.clone(), location.clone()).is_some() {
            self.diagnostics.report(
                Code::DuplicateName,
                location,
                format!("`{word}` is already a label in this test"),
                "choose another",
            );
        }
        self.symbols.push(Symbol {
            name: word.clone(),
            kind: SymbolKind::Label,
            location: location.clone(),
            statement: line.clone(),
        });
        Some(word.as_str().into())
    }

    /// `label.fact`, or `label.call.fact`. `None` if the name is no label here, and `Some(None)` after an error.
    pub(super) fn labelled(&mut self, label: &Name, fields: &[String], location: &Location) -> Option<Option<Typed>> {
        // A `let` that a test uses does not see the test's labels.
        let is_in_definition = self.resolving > 0;
        let definition = self.labels.get(&label.word).filter(|_| !is_in_definition)?.clone();
        let is_call = fields.len() > 1 && fields[0].eq_ignore_ascii_case("call");
        let Some((first, fields)) = fields[usize::from(is_call)..].split_first() else {
            let help = format!("ask about it, as in `{0}.edited` or `{0}.text contains \"…\"`", label.word);
            let is_also_a_value = crate::language::vocabulary::FACTS.iter().any(|row| row.name == label.word)
                || self.names.find(&label.word, location).is_some();
            return (!is_also_a_value).then(|| {
                self.fail(Code::TypeMismatch, location, format!("`{}` is an item, not a value", label.word), help)
            });
        };
        self.references.push(Reference { location: label.location.clone(), definition });
        let skipped = label.location.end + if is_call { ".call.".len() } else { ".".len() };
        let rest = Location { start: skipped.min(location.end), ..location.clone() };
        let inner = self.reference(&Name { word: first.to_lowercase(), location: rest.clone() }, fields, &rest);
        Some(inner.and_then(|inner| self.about_label(label, is_call, inner, location)))
    }

    fn about_label(&mut self, label: &Name, is_call: bool, mut inner: Typed, location: &Location) -> Option<Typed> {
        if inner.needs.item.take().is_none() {
            let message = format!("`{}` is not about one item", inner.location.text());
            return self.fail(Code::OutOfScope, location, message, format!("write `{}` alone", inner.location.text()));
        }
        let operation = Operation::Labelled { label: label.word.as_str().into(), is_call, term: inner.term.clone() };
        let mut typed = self.combine(operation, inner.term.kind, location, [&inner])?;
        typed.term.volatile = true;
        Some(typed)
    }

    fn content(&mut self, blocks: &[WrittenBlock]) -> Option<Vec<ScriptedBlock>> {
        let block = |block: &WrittenBlock| match block {
            WrittenBlock::Image => Some(ScriptedBlock::Image),
            WrittenBlock::Text(pieces) => {
                pieces.iter().map(|piece| self.piece(piece)).collect::<Option<_>>().map(ScriptedBlock::Text)
            }
        };
        blocks.iter().map(block).collect()
    }

    fn piece(&mut self, piece: &WrittenPiece) -> Option<(Piece, usize)> {
        let times = piece.times.as_ref().map_or(Some(1), |times| self.count(times));
        let piece = match &piece.source {
            PieceSource::File(path) => Piece::File(self.loaded.folder.join(self.fixed_text(path)?)),
            PieceSource::Json5(location) => Piece::Text(self.json(location)?),
            PieceSource::Value(value) => {
                let typed = self.expression(value)?;
                match (typed.term.operation(), typed.term.kind) {
                    (Operation::Text(text), _) => Piece::Text(text.clone()),
                    (Operation::Number(chars), Type::Size(_)) => Piece::FillerChars(*chars as usize),
                    (Operation::Number(lines), Type::Lines) => Piece::FillerLines(*lines as usize),
                    _ => {
                        let help = "write a fixed text, a size such as `9000 chars`, JSON5, `file \"…\"` or `image`";
                        return self.fail(Code::BadTest, &value.location, "a message cannot hold this", help);
                    }
                }
            }
        };
        Some((piece, times?))
    }

    /// JSON5 as compact JSON, with its keys in their order.
    fn json(&mut self, written: &Location) -> Option<String> {
        struct Compact(String);
        impl<'de> serde::Deserialize<'de> for Compact {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                serde_json::to_string(&serde_transcode::Transcoder::new(deserializer))
                    .map(Self)
                    .map_err(serde::de::Error::custom)
            }
        }
        // What is plain JSON already keeps each number as it is written.
        let exact = json::inspect(written.text(), |value| value.compact());
        match exact.map_or_else(|| files::parse_json5(written.text()).map(|Compact(json)| json), Ok) {
            Ok(json) => Some(json),
            Err(error) => self.fail(
                Code::BadTest,
                written,
                format!("bad JSON5: {}", without_position(&error.cause)),
                "a text goes in quotes, as in `{path: \"a.md\"}`",
            ),
        }
    }

    fn fixed_text(&mut self, expression: &Expression) -> Option<String> {
        match self.expect(expression, Type::Text)?.term.operation() {
            Operation::Text(text) => Some(text.clone()),
            _ => self.not_fixed(expression),
        }
    }

    fn fixed_number(&mut self, expression: &Expression, kind: Type) -> Option<f64> {
        match *self.expect(expression, kind)?.term.operation() {
            Operation::Number(number) if number >= 0.0 => Some(number),
            _ => self.not_fixed(expression),
        }
    }

    fn count(&mut self, expression: &Expression) -> Option<usize> {
        let count = self.fixed_number(expression, Type::Number)?;
        if count < 1.0 || count.fract() != 0.0 || count > limits::TEST_BYTES as f64 {
            let help = format!("write a whole number from 1 to {}", limits::TEST_BYTES);
            return self.fail(Code::BadTest, &expression.location, "this is not a count", help);
        }
        Some(count as usize)
    }

    fn not_fixed<T>(&mut self, expression: &Expression) -> Option<T> {
        let help = "write it out, or use a parameter that has a fixed value";
        self.fail(
            Code::BadTest,
            &expression.location,
            "this must be known before the test runs, and not negative",
            help,
        )
    }
}
