//! Declaring names, and looking them up.

use foldhash::HashMap;

use super::Checker;
use super::definition::Definition;
use super::statement::DeclaredRule;
use super::typed::Typed;
use crate::language::analysis::{Reference, Symbol, SymbolKind};
use crate::language::diagnostic::{Code, Remedy, suggest};
use crate::language::program::{Operation, Type};
use crate::language::source::{Location, Origin};
use crate::language::syntax::{Keyword, Name, Statement, StatementKind};
use crate::language::vocabulary::{FACTS, FUNCTIONS, Fact, FactRow};

/// A protection may be named after one of these and still use it: `protect images = results | where images > 0`.
/// The list is closed, since a protection that is named after a later fact may be used as a selection.
const FACTS_BEFORE_PROTECTIONS: &str = "results prompts idle since_edit cache_ttl cold total original_total \
    original_input window fill turns new_turn model tool args path error text images lines length size edited age \
    turn turn_age sent selected freed penalty carried payback";

/// What a name stands for, as an index into the checker's lists.
#[derive(Clone, Copy)]
pub(super) enum Named {
    Definition(usize),
    Rule(usize),
}

/// Users' names and built-in ones are kept apart, so that no addition to a built-in policy can break a user's.
#[derive(Default)]
pub(super) struct NameTable {
    users: HashMap<String, Named>,
    built_in: HashMap<String, Named>,
    /// The names that every policy has, under whatever name it is extended.
    pub prelude: HashMap<String, Named>,
}

fn is_built_in(location: &Location) -> bool {
    location.source.origin == Origin::BuiltIn
}

fn full_name(word: &str, location: &Location) -> String {
    format!("{}{word}", location.source.namespace)
}

impl NameTable {
    /// A user's own name wins. Built-in policies see only their own.
    pub fn find(&self, word: &str, used_at: &Location) -> Option<Named> {
        let name = full_name(word, used_at);
        let users = self.users.get(&name).filter(|_| !is_built_in(used_at));
        users.or(self.built_in.get(&name)).or(self.prelude.get(word)).copied()
    }

    /// Takes the names that are declared so far for the prelude's.
    pub fn end_prelude(&mut self) {
        self.prelude = self.built_in.clone();
    }

    /// The names that pass a test, as they are written at a place, in order.
    pub fn visible(&self, at: &Location, is_wanted: impl Fn(Named) -> bool) -> Vec<&str> {
        let wanted = self.users.iter().chain(&self.built_in).filter(|(_, named)| is_wanted(**named));
        let mut names: Vec<&str> = wanted.filter_map(|(name, _)| name.strip_prefix(&at.source.namespace)).collect();
        names.sort_unstable();
        names
    }
}

impl<'c> Checker<'c> {
    pub(super) fn declare(&mut self, statements: &'c [Statement], nested: bool) {
        for statement in statements {
            let location = &statement.location;
            let is_conditional = matches!(
                statement.kind,
                StatementKind::When { .. }
                    | StatementKind::Rule(_)
                    | StatementKind::Definition { keyword: Keyword::Let, .. }
            );
            if nested && !is_conditional {
                let (message, help) = (
                    "this statement cannot stand inside `when`",
                    "it holds for the whole policy, so move it out of the block",
                );
                self.diagnostics.report(Code::MisplacedStatement, location, message, help);
            }
            match &statement.kind {
                StatementKind::When { body, otherwise, .. } => {
                    [body].into_iter().chain(otherwise).for_each(|body| self.declare(&body.statements, true));
                }
                StatementKind::Rule(rule) => {
                    self.claim(&rule.name, Named::Rule(self.rules.len()), SymbolKind::Rule, location);
                    self.rules.push(DeclaredRule::new(full_name(&rule.name.word, location), rule, location));
                }
                StatementKind::Definition { keyword, name, value } if *keyword != Keyword::Set => {
                    let kind = match keyword {
                        Keyword::Param => SymbolKind::Parameter,
                        Keyword::Protect => SymbolKind::Protection,
                        Keyword::Let | Keyword::Set => SymbolKind::Value,
                    };
                    if self.claim(name, Named::Definition(self.definitions.len()), kind, location) {
                        let full_name = full_name(&name.word, location);
                        self.definitions.push(Definition::new(*keyword, full_name, name, location, value));
                    }
                }
                _ => {}
            }
        }
    }

    fn claim(&mut self, name: &Name, named: Named, kind: SymbolKind, statement: &Location) -> bool {
        let (full_name, is_users) = (full_name(&name.word, statement), !is_built_in(statement));
        let table = if is_users { &self.names.users } else { &self.names.built_in };
        // A policy may reuse the name of a `let` of the prelude, so that a new one there breaks no policy.
        let is_parameter = |named: &&Named| matches!(named, Named::Definition(index) if self.definitions[*index].keyword == Keyword::Param);
        if let Some(&first) = table.get(&full_name).or(self.names.prelude.get(&name.word).filter(is_parameter)) {
            let first = self.place_of(first);
            let (line, file) = (first.span().start.line, &first.source.name);
            let help = match kind {
                _ if first.source == statement.source => "choose another name",
                SymbolKind::Rule => {
                    "write `override rule` to change that rule, or extend its policy under a name, with `as`"
                }
                _ => "change a parameter with `set`, choose another name, or extend its policy under a name, with `as`",
            };
            let message = format!("`{}` is already defined, in {file} on line {line}", name.word);
            self.diagnostics.report(Code::DuplicateName, &name.location, message, help);
            return false;
        } else if let Some(&shadowed) = self.names.built_in.get(&full_name) {
            self.shadow(shadowed, name);
        }
        let (location, statement) = (name.location.clone(), statement.clone());
        self.symbols.push(Symbol { name: full_name.clone(), kind, location, statement });
        if is_users { &mut self.names.users } else { &mut self.names.built_in }.insert(full_name, named);
        true
    }

    /// Lets a user's name stand beside a built-in policy's, which is told apart in reports by that policy's name.
    fn shadow(&mut self, shadowed: Named, name: &Name) {
        let policy = &self.place_of(shadowed).source.name;
        let (full_name, help) = match shadowed {
            Named::Rule(index) => (&mut self.rules[index].name, "both run; write `override rule` to change that one"),
            Named::Definition(index) => match &mut self.definitions[index] {
                Definition { keyword: Keyword::Let, .. } => return,
                Definition { keyword: Keyword::Param, full_name, .. } => (full_name, "write `set` to change that one"),
                Definition { full_name, .. } => (full_name, "both hold; choose another name to tell them apart"),
            },
        };
        *full_name = format!("{policy}.{full_name}");
        let message = format!("`{policy}` has a `{}` too, and this does not replace it", name.word);
        self.warnings.report(Code::ShadowedName, &name.location, message, help);
    }

    fn place_of(&self, named: Named) -> &'c Location {
        match named {
            Named::Definition(index) => &self.definitions[index].name.location,
            Named::Rule(index) => &self.rules[index].declared.name.location,
        }
    }

    /// Notes that a name stands for something.
    pub(super) fn refer(&mut self, location: &Location, named: Named) {
        if let Named::Definition(index) = named {
            self.definitions[index].used = true;
        }
        self.references.push(Reference { location: location.clone(), definition: self.place_of(named).clone() });
    }

    /// The definition of one kind that a name stands for.
    pub(super) fn find_definition(&self, name: &Name, keyword: Keyword) -> Option<usize> {
        match self.names.find(&name.word, &name.location)? {
            Named::Definition(index) if self.definitions[index].keyword == keyword => Some(index),
            _ => None,
        }
    }

    pub(super) fn names_of(&self, keyword: Keyword, at: &Location) -> Vec<&str> {
        self.names.visible(
            at,
            |named| matches!(named, Named::Definition(index) if self.definitions[index].keyword == keyword),
        )
    }

    /// Whether an error that is already reported could be why a name is unknown.
    pub(super) fn may_be_lost(&self, name: &Name) -> bool {
        let word = name.word.rsplit('.').next().unwrap_or(&name.word);
        self.loaded.incomplete
            || self.diagnostics.is_full()
            || self.loaded.files.iter().any(|file| file.lost_names.iter().any(|lost| lost == word))
    }

    /// The definition that a reference opens with, and the fields that follow its name.
    fn opening_definition<'f>(&self, name: &Name, fields: &'f [String]) -> Option<(usize, &'f [String])> {
        /// As deep as `extends` can nest.
        const MOST_ALIASES: usize = crate::base::limits::POLICY_FILES;
        let mut word = name.word.clone();
        for used in 0..=fields.len().min(MOST_ALIASES) {
            if let Some(Named::Definition(index)) = self.names.find(&word, &name.location) {
                let is_protection = self.definitions[index].keyword == Keyword::Protect;
                let fact_wins = is_protection && FACTS_BEFORE_PROTECTIONS.split_whitespace().any(|fact| fact == word);
                return (!fact_wins).then_some((index, &fields[used..]));
            }
            word = format!("{word}.{}", fields.get(used)?.to_lowercase());
        }
        None
    }

    pub(super) fn reference(&mut self, name: &Name, fields: &[String], location: &Location) -> Option<Typed> {
        let fact = FACTS.iter().find(|row| row.name == name.word);
        match (self.opening_definition(name, fields), fact) {
            (Some((index, [])), _) => {
                self.refer(location, Named::Definition(index));
                Some(self.resolve(index)?.used_at(location))
            }
            (None, Some(row)) => self.fact(row, fields, location),
            (Some(_), _) => self.has_no_fields(name, fields),
            (None, None) if self.may_be_lost(name) => None,
            (None, None) => {
                let written = [name.word.as_str()].into_iter().chain(fields.iter().map(String::as_str));
                let written = written.collect::<Vec<_>>().join(".");
                let defined = self.names.visible(location, |named| matches!(named, Named::Definition(_)));
                let known = || FACTS.iter().map(|row| row.name).chain(defined.iter().copied());
                let fallback = match FUNCTIONS.iter().find(|row| row.name == name.word) {
                    Some(row) => Remedy::from(format!("it is a function; write `{}`", row.example)),
                    None if location
                        .before()
                        .strip_suffix('-')
                        .is_some_and(|before| before.ends_with(char::is_alphanumeric)) =>
                    {
                        "a key with a dash goes in quotes, as in `json.\"content-type\"`".into()
                    }
                    None if fields.is_empty() => "define it with `let`, or put text in double quotes".into(),
                    None => suggest(&name.word, known(), "only `args`, `json` and `match` have fields")
                        .at(name.location.clone()),
                };
                let is_function = FUNCTIONS.iter().any(|row| row.name == name.word);
                let remedy = if is_function { fallback } else { suggest(&written, known(), fallback) };
                self.fail(Code::UnknownName, location, format!("unknown fact `{written}`"), remedy)
            }
        }
    }

    fn fact(&mut self, row: &FactRow, fields: &[String], location: &Location) -> Option<Typed> {
        let mut typed = Typed::fact(row, location);
        self.kinds = self.kinds.with(typed.kinds);
        let operation = match (row.fact, fields) {
            (Fact::Match, [] | [_]) => {
                let group = fields.first().map_or("0", String::as_str);
                typed.needs.groups.push((group.to_owned(), location.clone()));
                Operation::Group(group.to_owned())
            }
            (Fact::Json, _) => Operation::Json(fields.to_vec()),
            (_, []) => return Some(typed),
            (Fact::Args, _) => Operation::Argument(fields.to_vec()),
            _ => return self.has_no_fields(&Name { word: row.name.to_owned(), location: location.clone() }, fields),
        };
        Some(typed.with_operation(operation, Type::Argument))
    }

    fn has_no_fields(&mut self, name: &Name, fields: &[String]) -> Option<Typed> {
        let help = match FUNCTIONS.iter().find(|row| fields.last().is_some_and(|field| field == row.name)) {
            Some(row) => format!("a function takes parentheses, as in `{}`", row.example),
            None => format!("did you mean `args.{0}` or `json.{0}`?", fields.join(".")),
        };
        self.fail(Code::UnknownName, &name.location, format!("`{}` has no fields", name.word), help)
    }
}
