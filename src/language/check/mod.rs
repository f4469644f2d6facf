//! Resolves names, types and scopes once, so that evaluation cannot fail.
//!
//! A method that returns `None` has reported why, or depends on something that has. So one
//! mistake gives one error.

mod definition;
mod expression;
mod function;
mod literal;
mod names;
mod rule;
mod selection;
mod statement;
mod test;
mod typed;

use std::sync::Arc;

use foldhash::HashMap;

use super::analysis::{Reference, Symbol};
use super::diagnostic::{Code, Diagnostics, Remedy};
use super::guard;
use super::layout::quote;
use super::lint::RuleSite;
use super::load::Loaded;
use super::program::{Kinds, Operation, Parameter, Program, Protection, SignedThinking, Term};
use super::source::{Location, Origin};
use super::syntax::{Keyword, WrittenRule};
use crate::base::Digest;
use definition::Definition;
use names::{NameTable, Named};
use statement::DeclaredRule;
use typed::{Context, Typed};

pub(super) struct Checked {
    pub program: Program,
    pub symbols: Vec<Symbol>,
    pub references: Vec<Reference>,
    /// Those that came up while checking. The lints add more.
    pub warnings: Diagnostics,
    pub rule_sites: HashMap<Arc<str>, RuleSite>,
    /// The user's small conditions that no parameter bears on, each before any that holds it.
    pub conditions: Vec<(Term, Location)>,
}

struct Checker<'c> {
    diagnostics: &'c mut Diagnostics,
    warnings: Diagnostics,
    loaded: &'c Loaded,
    names: NameTable,
    definitions: Vec<Definition<'c>>,
    rules: Vec<DeclaredRule<'c>>,
    rule_indexes: HashMap<*const WrittenRule, usize>,
    /// Those of the test that is being checked, and where each is given.
    labels: HashMap<String, Location>,
    /// How deep the checker is in expressions and the names that they use.
    depth: usize,
    /// How many of those levels are definitions.
    resolving: usize,
    regexes: usize,
    kinds: Kinds,
    symbols: Vec<Symbol>,
    references: Vec<Reference>,
    phrases: Vec<String>,
    rule_sites: HashMap<Arc<str>, RuleSite>,
    conditions: Vec<(Term, Location)>,
}

/// With `test`, the parameters are also as the test with that number sets them.
pub(super) fn check<'c>(
    loaded: &'c Loaded,
    settings: &'c [(String, String)],
    test: Option<usize>,
    diagnostics: &'c mut Diagnostics,
) -> Checked {
    let mut checker = Checker {
        diagnostics,
        warnings: Diagnostics::default(),
        loaded,
        names: NameTable::default(),
        definitions: Vec::new(),
        rules: Vec::new(),
        rule_indexes: HashMap::default(),
        labels: HashMap::default(),
        depth: 0,
        resolving: 0,
        regexes: 0,
        kinds: Kinds::default(),
        symbols: Vec::new(),
        references: Vec::new(),
        phrases: Vec::new(),
        rule_sites: HashMap::default(),
        conditions: Vec::new(),
    };
    checker.declare(&loaded.files[0].statements, false);
    checker.names.end_prelude();
    // A policy gets no warning for leaving a `let` of the prelude unused.
    checker.definitions.iter_mut().for_each(|definition| definition.used = true);
    // Built-in policies come first, so that a user's name finds the one that it shadows.
    let (built_in, users): (Vec<_>, Vec<_>) = loaded.files[1..].iter().partition(|file| file.is_built_in);
    built_in.into_iter().chain(users).for_each(|file| checker.declare(&file.statements, false));
    checker.rule_indexes = checker.rules.iter().map(|rule| std::ptr::from_ref(rule.declared)).zip(0..).collect();
    for file in &loaded.files {
        checker.collect_sets(&file.statements);
        checker.collect_overrides(&file.statements);
    }
    settings.iter().for_each(|(name, value)| checker.collect_setting(name, value));
    test.into_iter().for_each(|test| checker.set_up(loaded.own_statements(), test));
    checker.finish()
}

/// A parameter's value as a policy would spell it. On a command line, a text or a list needs no quotes.
fn as_written(value: &Typed) -> String {
    match (value.term.operation(), value.location.source.origin) {
        (Operation::Text(text), Origin::Setting) => quote(text),
        (Operation::List(texts), Origin::Setting) => {
            format!("[{}]", texts.iter().map(|text| quote(text)).collect::<Vec<_>>().join(", "))
        }
        (_, Origin::Setting) => value.location.text().trim().to_owned(),
        _ => value.location.excerpt(),
    }
}

impl Checker<'_> {
    fn finish(mut self) -> Checked {
        let (mut parameters, mut protections) = (Vec::new(), Vec::new());
        for index in 0..self.definitions.len() {
            let value = self.resolve(index);
            let Definition { keyword, ref full_name, location, .. } = self.definitions[index];
            let name = full_name.clone();
            match (keyword, value) {
                (Keyword::Param, Some(value)) => {
                    parameters.push(Parameter { name, value: as_written(&value), description: location.description() })
                }
                (Keyword::Protect, Some(value)) => {
                    let (name, description) = (name.into(), location.description().map(Arc::from));
                    let is_own = self.loaded.is_own(location);
                    if let Some(Typed { term: selection, kinds, .. }) = self.in_context(value, Context::Selection) {
                        protections.push(Protection {
                            name,
                            description,
                            slot: Default::default(),
                            selection,
                            kinds,
                            is_own,
                        });
                    }
                }
                _ => {}
            }
        }
        let loaded = self.loaded;
        let mut instructions: Vec<_> =
            loaded.files.iter().flat_map(|file| self.instructions(&file.statements, &protections)).collect();
        let mut guards = Vec::new();
        guard::extract(&mut instructions, &[], &mut guards);
        super::lower::assign_slots(&mut instructions, &mut protections, &guards);
        // What a test expects is meant to be constant.
        let conditions = std::mem::take(&mut self.conditions);
        let scenarios = self.scenarios(loaded.own_statements());
        let signed_thinking = self.signed_thinking().unwrap_or(SignedThinking::Keep);
        let counts_stripped_thinking = self.switch("count_stripped_thinking").unwrap_or(false);
        for unused in
            self.definitions.iter().filter(|definition| definition.keyword == Keyword::Let && !definition.used)
        {
            let message = format!("`{}` is never used", unused.name.word);
            self.warnings.report(Code::UnusedLet, &unused.name.location, message, "use it, or remove it");
        }
        let texts = loaded.files.iter().filter_map(|file| Some(&*file.statements.first()?.location.source.text));
        let texts = texts.chain(parameters.iter().map(|parameter| &*parameter.value));
        let digest = Digest::quick(&texts.flat_map(|text| Digest::quick(text.as_bytes()).0).collect::<Vec<_>>());
        let Self { phrases, kinds, warnings, rule_sites, symbols, references, .. } = self;
        let program = Program {
            serial_number: Program::next_serial_number(),
            digest,
            parameters,
            protections,
            guards,
            instructions,
            signed_thinking,
            counts_stripped_thinking,
            phrases,
            kinds,
            scenarios,
        };
        Checked { program, symbols, references, warnings, rule_sites, conditions }
    }

    fn prelude_parameter(&mut self, name: &str) -> Option<Typed> {
        let Named::Definition(index) = self.names.prelude[name] else { return None };
        self.resolve(index)
    }

    fn warn(&mut self, code: Code, location: &Location, message: impl Into<String>, remedy: impl Into<Remedy>) {
        if location.source.origin != Origin::Setting {
            self.warnings.report(code, location, message, remedy);
        }
    }

    fn signed_thinking(&mut self) -> Option<SignedThinking> {
        let value = self.prelude_parameter("signed_thinking")?;
        match value.term.operation() {
            Operation::Text(text) if text.eq_ignore_ascii_case("keep") => Some(SignedThinking::Keep),
            Operation::Text(text) if text.eq_ignore_ascii_case("drop") => Some(SignedThinking::Drop),
            _ => self.fail(
                Code::BadValue,
                &value.location,
                "`signed_thinking` cannot be this",
                r#"write "keep" or "drop""#,
            ),
        }
    }

    /// A parameter that the engine reads before it looks at the request.
    fn switch(&mut self, name: &str) -> Option<bool> {
        let value = self.prelude_parameter(name)?;
        match *value.term.operation() {
            Operation::Boolean(is_on) => Some(is_on),
            _ => self.fail(
                Code::BadValue,
                &value.location,
                format!("`{name}` cannot be this"),
                "write `true` or `false`",
            ),
        }
    }

    fn fail<T>(
        &mut self,
        code: Code,
        location: &Location,
        message: impl Into<String>,
        remedy: impl Into<Remedy>,
    ) -> Option<T> {
        self.diagnostics.report(code, location, message, remedy);
        None
    }
}
