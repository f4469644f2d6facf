//! A rule's clauses.

use std::sync::Arc;

use super::Checker;
use super::names::Named;
use super::typed::{Context, Typed};
use crate::language::diagnostic::{Code, Remedy, suggest};
use crate::language::lint::RuleSite;
use crate::language::pattern::Pattern;
use crate::language::program::{
    Action, Effect, ItemKind, Kinds, Operation, Protection, Rule, RuleKind, SlotNumber, Target, Term,
};
use crate::language::source::{Location, Origin};
use crate::language::syntax::{Clause, ClauseKind, Expression, ExpressionKind, Keyword, Name, WrittenRule};

/// Shorter phrases turn up in calls by chance.
const SHORTEST_PHRASE: usize = 24;

struct WayToEdit {
    kind: ItemKind,
    items: &'static str,
    clause: &'static str,
    example: &'static str,
    /// For a rule that tries another.
    help: &'static str,
}

const WAYS_TO_EDIT: [WayToEdit; 4] = [
    WayToEdit {
        kind: ItemKind::Call,
        items: "calls",
        clause: "remove",
        example: "remove args.content",
        help: "write `remove args.NAME`; a model would copy any placeholder into its next call",
    },
    WayToEdit {
        kind: ItemKind::Thinking,
        items: "thinking",
        clause: "remove",
        example: "remove",
        help: "write `remove` alone; thinking is signed, so it goes whole or not at all",
    },
    WayToEdit {
        kind: ItemKind::Result,
        items: "results",
        clause: "replace",
        example: "replace with \"[cleared]\"",
        help: "write `replace with TEXT`; a call needs its result, and `calls` have the arguments",
    },
    WayToEdit {
        kind: ItemKind::Prompt,
        items: "prompts",
        clause: "replace",
        example: "replace with \"[cleared]\"",
        help: "write `replace with TEXT`; a message cannot be empty",
    },
];

impl Checker<'_> {
    pub(super) fn rule(
        &mut self,
        name: Arc<str>,
        written: &WrittenRule,
        statement: &Location,
        protections: &[Protection],
    ) -> Option<Rule> {
        let despite = written.despite.iter().flat_map(|name| self.protections_named(name, protections)).collect();
        let mut single = |word: &str, context, value_of: fn(&ClauseKind) -> Option<&Expression>| {
            let mut found = written.clauses.iter().filter_map(|clause| Some((clause, value_of(&clause.kind)?)));
            let typed = found.next().map(|(_, value)| self.placed(value, context));
            for (extra, _) in found {
                let help =
                    if word == "select" { "join selections with `+`" } else { "join conditions with `and` or `or`" };
                self.diagnostics.report(
                    Code::IncompleteRule,
                    &extra.location,
                    format!("a rule has only one `{word}`"),
                    help,
                );
            }
            typed
        };
        let selection =
            single(
                "select",
                Context::Selection,
                |kind| if let ClauseKind::Select(value) = kind { Some(value) } else { None },
            );
        let until =
            single(
                "until",
                Context::Until,
                |kind| if let ClauseKind::Until(value) = kind { Some(value) } else { None },
            )
            .flatten();
        let only_if =
            single(
                "only if",
                Context::OnlyIf,
                |kind| if let ClauseKind::OnlyIf(value) = kind { Some(value) } else { None },
            )
            .flatten();
        let selection = selection.or_else(|| self.lacks(&written.name, "select", "select results")).flatten();
        let effect = self.effect(written, selection.as_ref().map(|selection| selection.kinds));

        if let Some(until) = until.as_ref().filter(|until| !until.is_running && until.needs.item.is_none()) {
            let help = "`size(…)` and `count(…)` are worked out once, before the edits; use `total`, `input`, `fill` or `freed`";
            self.warn(
                Code::FixedUntil,
                &until.location,
                "this cannot change while the rule runs, so it edits all or nothing",
                help,
            );
        }
        let last_word = written.despite.last().unwrap_or(&written.name).location.clone();
        let site =
            RuleSite { name: written.name.location.clone(), last_word, has_despite: !written.despite.is_empty() };
        self.rule_sites.insert(Arc::clone(&name), site);
        let Typed { term: selection, kinds, .. } = selection?;
        let effect = effect?;
        let rule = Rule {
            name,
            description: statement.description().map(Arc::from),
            despite,
            says_despite_all: written.despite.iter().any(|name| name.word == "all"),
            kind: RuleKind::of(&effect, kinds),
            slot: SlotNumber::default(),
            selection,
            kinds,
            effect,
            is_until_about_size: until.as_ref().is_some_and(|until| until.is_running && until.needs.is_of_request()),
            reads_selected: only_if.as_ref().is_some_and(|only_if| only_if.needs.rule.is_some()),
            until: until.map(|until| until.term),
            only_if: only_if.map(|only_if| only_if.term),
            is_own: self.loaded.is_own(statement),
        };
        if rule.is_redaction() && kinds.has(ItemKind::Prompt) {
            self.kinds = self.kinds.with(Kinds::of(&[ItemKind::Aside]));
        }
        Some(rule)
    }

    fn lacks<T>(&mut self, rule: &Name, clause: &str, example: &str) -> Option<T> {
        let message = format!("the rule `{}` has no `{clause}`", rule.word);
        self.fail(Code::IncompleteRule, &rule.location, message, format!("add one, such as `{example}`"))
    }

    /// The indexes of what one name after `despite` stands for.
    fn protections_named(&mut self, name: &Name, protections: &[Protection]) -> Vec<usize> {
        if let Some(index) = self.find_definition(name, Keyword::Protect) {
            self.refer(&name.location, Named::Definition(index));
            let full_name = &self.definitions[index].full_name;
            return Vec::from_iter(protections.iter().position(|protection| *protection.name == **full_name));
        } else if name.word == "all" {
            return (0..protections.len()).collect();
        } else if !self.may_be_lost(name) {
            let known = self.names_of(Keyword::Protect, &name.location).into_iter().chain(["all"]);
            let remedy =
                suggest(&name.word, known, "`despite` takes `all`, or the names that `protect` statements give");
            self.diagnostics.report(
                Code::NotProtection,
                &name.location,
                format!("`{}` is not a protection", name.word),
                remedy,
            );
        }
        Vec::new()
    }

    /// `selected` is absent if the selection has errors.
    fn effect(&mut self, rule: &WrittenRule, selected: Option<Kinds>) -> Option<Effect> {
        let (mut effect, mut is_whole, mut edited) = (Effect::default(), true, Kinds::default());
        for clause in &rule.clauses {
            let (fits, done): (&[ItemKind], _) = match &clause.kind {
                ClauseKind::Select(_) | ClauseKind::Until(_) | ClauseKind::OnlyIf(_) => continue,
                ClauseKind::Remove(names) if names.is_empty() => (&[ItemKind::Thinking], Some(())),
                ClauseKind::Remove(names) => {
                    let names: Vec<_> = names.iter().map(|name| self.argument_name(name)).collect();
                    let names: Option<Vec<_>> = names.into_iter().collect();
                    (&[ItemKind::Call], names.map(|names| effect.arguments.extend(names)))
                }
                replacement => {
                    let action = self.action(replacement);
                    (&[ItemKind::Prompt, ItemKind::Result], action.map(|action| effect.actions.push(action)))
                }
            };
            is_whole &= done.is_some() & self.can_edit(clause, Kinds::of(fits), selected);
            edited = edited.with(Kinds::of(fits));
        }
        // A selection with errors is taken for one of results.
        let selected =
            selected.unwrap_or(if edited == Kinds::default() { Kinds::of(&[ItemKind::Result]) } else { edited });
        match WAYS_TO_EDIT.iter().find(|way| selected.has(way.kind) && !edited.has(way.kind)) {
            _ if !is_whole => None,
            None => Some(effect),
            Some(way) if edited == Kinds::default() => self.lacks(&rule.name, way.clause, way.example),
            Some(way) => {
                let message = format!("`{}` selects {}, and has no clause for them", rule.name.word, way.items);
                self.fail(Code::WrongItems, &rule.name.location, message, format!("add one, such as `{}`", way.example))
            }
        }
    }

    /// Whether a clause suits any of the selected items.
    fn can_edit(&mut self, clause: &Clause, fits: Kinds, selected: Option<Kinds>) -> bool {
        let unfit = selected.filter(|kinds| !kinds.overlaps(fits));
        let way = WAYS_TO_EDIT.iter().find(|way| unfit.is_some_and(|kinds| kinds.has(way.kind)));
        if let Some(WayToEdit { items, help, .. }) = way {
            self.diagnostics.report(
                Code::WrongItems,
                &clause.location,
                format!("this cannot be done to {items}"),
                *help,
            );
        }
        way.is_none()
    }

    fn argument_name(&mut self, written: &Expression) -> Option<String> {
        let remedy = match &written.kind {
            ExpressionKind::Reference { name, fields } if name.word == "args" && fields.len() == 1 => {
                return Some(fields[0].clone());
            }
            ExpressionKind::Reference { name, fields } if name.word != "args" && fields.is_empty() => {
                let argument = format!("args.{}", written.location.text());
                Remedy::writing(format!("write `{argument}`"), argument)
            }
            _ => "name one whole argument, as in `remove args.content`".into(),
        };
        self.fail(Code::BadValue, &written.location, "this is not one of a call's arguments", remedy)
    }

    fn action(&mut self, clause: &ClauseKind) -> Option<Action> {
        let (target, text) = match clause {
            ClauseKind::Replace(text) => (Target::Whole, self.placed(text, Context::Replacement)?),
            ClauseKind::ReplaceImages(text) => (Target::Images, self.placed(text, Context::Replacement)?),
            ClauseKind::ReplaceMatches { regex, text } => {
                let pattern = self.expression(regex).and_then(|regex| self.pattern(regex));
                let (text, pattern) = (self.placed(text, Context::Match)?, pattern?);
                self.check_groups(&pattern, &text)?;
                (Target::Matches(pattern), text)
            }
            _ => return None,
        };
        self.collect_phrases(&text.term);
        Some(Action { target, may_tidy: text.term.tidies(&|_, _| true), text: text.term })
    }

    fn check_groups(&mut self, pattern: &Pattern, text: &Typed) -> Option<()> {
        if text.location.source.origin == Origin::BuiltIn {
            return Some(());
        }
        let regex = pattern.regex().ok()?;
        let numbers = (0..regex.captures_len()).map(|number| number.to_string());
        let groups: Vec<String> = regex.capture_names().flatten().map(str::to_owned).chain(numbers).collect();
        for (dollar, _) in text.location.text().match_indices('$') {
            let after = &text.location.text()[dollar + 1..];
            let group = after.split(|character: char| !character.is_ascii_alphanumeric() && character != '_').next()?;
            // `$0.50` is a price.
            if groups.iter().any(|known| known == group) && !after.starts_with("0.") {
                let start = text.location.start + dollar;
                let place = Location::new(&text.location.source, start, start + 1 + group.len());
                let remedy = Remedy::writing(format!("write `{{match.{group}}}`"), format!("{{match.{group}}}"));
                self.warn(
                    Code::DollarGroup,
                    &place,
                    format!("`${group}` is plain text here, not what the group matched"),
                    remedy,
                );
            }
        }
        let Some((group, location)) = text.needs.groups.iter().find(|(group, _)| !groups.contains(group)) else {
            return Some(());
        };
        let help = format!("its groups are {}; name one with `(?<name>…)`", groups.join(", "));
        self.fail(Code::UnknownName, location, format!("the regex has no group `{group}`"), help)
    }

    fn collect_phrases(&mut self, text: &Term) {
        match text.operation() {
            Operation::Text(text) => {
                let long_lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PHRASE);
                self.phrases.extend(long_lines.take(4).map(|line| line.chars().take(200).collect()));
            }
            Operation::Choice { then, otherwise, .. } => {
                [then, otherwise].iter().for_each(|part| self.collect_phrases(part))
            }
            Operation::Template(parts) => parts.iter().for_each(|part| self.collect_phrases(part)),
            _ => {}
        }
    }
}
