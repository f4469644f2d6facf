//! Text to syntax tree. The only module that sees pest's types.

mod errors;
mod expression;
mod statement;
pub(super) mod template;
mod test;

use std::sync::Arc;

use pest::Parser as _;

use super::diagnostic::{Code, Diagnostics};
use super::source::{Location, Origin, Source};
use super::syntax::{Expression, Name, SyntaxTree};
use crate::base::limits;

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/prune.pest"]
struct Grammar;

type Pair<'t> = pest::iterators::Pair<'t, Rule>;

/// Parses what it can, and reports the rest.
pub(super) fn file(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> SyntaxTree {
    let mut file = SyntaxTree { is_built_in: source.origin == Origin::BuiltIn, ..SyntaxTree::default() };
    let mut lowering = Lowering { source, base: 0, depth: 0, diagnostics };
    /// Each failure costs pest a pass over the file, even one that is not reported.
    const MOST_FAILURES: usize = 200;
    let mut failures = 0;
    while lowering.base < source.text.len() && !lowering.diagnostics.is_full() && failures < MOST_FAILURES {
        let rest = &source.text[lowering.base..];
        match Grammar::parse(Rule::next_statement, rest).map(|mut pairs| pairs.next()) {
            Ok(Some(pair)) => {
                let comments = pair.clone().into_inner().flatten().filter(|pair| pair.as_rule() == Rule::COMMENT);
                file.comments.extend(comments.map(|comment| lowering.location(&comment)));
                let statement = children(pair.clone()).find(|child| child.as_rule() == Rule::statement);
                file.statements.extend(statement.and_then(|statement| lowering.statement(statement)));
                lowering.base += pair.as_span().end().max(1);
            }
            Ok(None) => break,
            Err(error) => {
                let at = errors::offset(&error);
                // Recovery can land inside a block, whose closing brace is then no new error.
                if !(failures > 0 && rest[at..].starts_with('}') && errors::expects_statement(&error)) {
                    errors::report(&error, source, lowering.base, lowering.diagnostics);
                }
                // What is half typed on a new line must not cost an editor the statement before it.
                let is_on_new_line = rest[..at].trim_end_matches([' ', '\t']).ends_with('\n');
                if is_on_new_line && let Ok(whole) = Grammar::parse(Rule::next_statement, &rest[..at]) {
                    let statement = whole.flat_map(children).find(|child| child.as_rule() == Rule::statement);
                    file.statements.extend(statement.and_then(|statement| lowering.statement(statement)));
                }
                let skipped = next_statement_line(rest, at);
                file.lost_names.extend(defined_names(&rest[..skipped]));
                lowering.base += skipped;
                failures += 1;
            }
        }
    }
    file
}

/// Parses the value of a setting.
pub(super) fn value(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Option<Expression> {
    let parsed = Grammar::parse(Rule::lone_expression, &source.text);
    let pair = parsed.map_err(|error| errors::report(&error, source, 0, diagnostics)).ok()?.next()?;
    Lowering { source, base: 0, depth: 0, diagnostics }.expression(children(pair).next()?)
}

/// Whether a policy has a test, even one with errors.
pub(crate) fn has_tests(text: &str) -> bool {
    text.lines().any(|line| starts_statement(line) && Grammar::parse(Rule::TEST, line.trim_start()).is_ok())
}

fn starts_statement(line: &str) -> bool {
    Grammar::parse(Rule::statement_start, line.trim_start()).is_ok()
}

/// Where to take up again after an error: the first line that starts a statement, from the error on.
fn next_statement_line(text: &str, error: usize) -> usize {
    let mut start = 0;
    let mut first_line = None;
    for line in text.split_inclusive('\n') {
        let word = start + line.len() - line.trim_start().len();
        // An indented `set` is part of the test that has the error.
        let is_in_test = word > start && first_line.is_some_and(|first| Grammar::parse(Rule::TEST, first).is_ok());
        if first_line.is_some() && word >= error && starts_statement(line) && !is_in_test {
            break;
        }
        let is_code = !line.trim().is_empty() && !line.trim_start().starts_with('#');
        first_line = first_line.or(is_code.then_some(line.trim_start()));
        start += line.len();
    }
    start
}

fn defined_names(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().filter(|line| starts_statement(line));
    lines.filter_map(|line| line.split([' ', '\t', '=']).filter(|word| !word.is_empty()).nth(1)).map(str::to_lowercase)
}

/// The parts of a pair that carry meaning.
fn children(pair: Pair<'_>) -> impl Iterator<Item = Pair<'_>> {
    use Rule::{COMMENT, EOI, comma, equals, open_brace, pipe};
    pair.into_inner().filter(|child| !matches!(child.as_rule(), COMMENT | EOI | comma | equals | open_brace | pipe))
}

/// Builds the tree. A method that returns `None` has reported why.
struct Lowering<'l> {
    source: &'l Arc<Source>,
    /// Where the text that pest saw begins.
    base: usize,
    depth: usize,
    diagnostics: &'l mut Diagnostics,
}

impl Lowering<'_> {
    /// Exact for a token. A longer pair can end in skipped space, so its place is built from its parts.
    fn location(&self, pair: &Pair<'_>) -> Location {
        Location::new(self.source, self.base + pair.as_span().start(), self.base + pair.as_span().end())
    }

    fn name(&self, pair: &Pair<'_>) -> Name {
        Name { word: pair.as_str().to_lowercase(), location: self.location(pair) }
    }

    fn nested<T>(&mut self, location: &Location, lower: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth >= limits::POLICY_DEPTH {
            let message = format!("nested deeper than the limit of {}", limits::POLICY_DEPTH);
            self.diagnostics.report(Code::OverLimit, location, message, "use fewer levels");
            return None;
        }
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        lowered
    }
}
