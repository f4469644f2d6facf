//! The one record of what a policy did to a request, and why it did no more. Summaries,
//! explanations, snapshots, coverage and the proxy's log are views of it.

mod items;
pub(crate) mod reasons;
mod summary;

use std::sync::Arc;

use serde::Serialize;

use super::selection::Among;
use super::{Draft, ItemIndex, ItemName, Request, Scope};
use crate::base::time::Milliseconds;
use crate::conversation::{Format, Role};
use crate::language::guard::Guard;
use crate::language::program::{Program, Protection, Rule, RuleKind};
use crate::session::Lookup;
use crate::state::Novelty;
pub(crate) use items::ItemAccount;

/// How much the trace writes down. The run is the same whichever it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// What the gates and the rules did.
    Edits,
    /// Also each protection, the first time that it holds something.
    Coverage,
    /// The edits, with each condition put into words.
    Reasons,
    /// All of those, and what happened to each item.
    Items,
}

impl Detail {
    fn has_reasons(self) -> bool {
        matches!(self, Self::Reasons | Self::Items)
    }
}

/// What each protection holds before any rule runs, if the trace is to say.
pub(super) fn survey_protections(scope: &Scope<'_>) -> Vec<Group> {
    if !matches!(scope.request.detail, Detail::Coverage | Detail::Items) {
        return Vec::new();
    }
    let (among, mut proven) = (Among::read(scope.draft).with_asides(), scope.draft.views.proven.borrow_mut());
    let mut groups = Vec::new();
    for protection in &scope.program.protections {
        if !proven.contains(&protection.slot) {
            let may_matter = |item| scope.may_select(&protection.selection, item);
            let held = scope.select_shortlisted(protection.slot, &protection.selection, &among, may_matter);
            proven.extend(held.first().map(|_| protection.slot));
            groups.push(Group::protected(protection, &held, scope.draft));
        }
    }
    groups
}

/// What each gate and rule did, or why it did not.
///
/// It prints as a one-line summary, and serialises to what `secateur apply --json` prints. Items
/// are numbered from 0 among the prompts and results, and sizes are in estimated characters.
#[derive(Clone, Debug, Serialize)]
pub struct Decisions {
    pub(crate) format: Format,
    pub(crate) model: Option<String>,
    pub(crate) window: u32,
    pub(crate) idle_ms: Option<Milliseconds>,
    pub(crate) cache_ttl_ms: Milliseconds,
    /// The request was recorded before, so no rule ran.
    pub(crate) repeated: bool,
    pub(crate) size_before: usize,
    pub(crate) size_after: usize,
    pub(crate) earlier_edits: usize,
    pub(crate) new_edits: usize,
    pub(crate) thinking_dropped: usize,
    pub(crate) steps: Vec<Decision>,
    /// What each protection holds, where that was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) protected: Vec<Group>,
    #[serde(skip)]
    pub(crate) lookups: Vec<Lookup>,
    pub(crate) notes: Vec<String>,
    /// How many of the request's texts a guard has changed, inside items or not.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) redacted: usize,
    /// Every item, where that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) items: Option<Vec<ItemAccount>>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "a request has only a few, and most are rules")]
pub(crate) enum Decision {
    When(Gate),
    Rule(RuleDecision),
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Gate {
    /// How many `when` blocks it stands in.
    pub depth: usize,
    pub condition: Arc<str>,
    pub description: Option<Arc<str>>,
    #[serde(rename = "else", skip_serializing_if = "std::ops::Not::not")]
    pub is_else: bool,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Verdict {
    pub holds: bool,
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Reason {
    /// It speaks for the condition as a whole.
    pub holds: bool,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct RuleDecision {
    pub depth: usize,
    pub name: Arc<str>,
    pub description: Option<Arc<str>>,
    /// The decision is about the rule's guards. Its other clauses, if it has any, get a decision of their own.
    #[serde(rename = "guard", skip_serializing_if = "std::ops::Not::not")]
    pub is_guard: bool,
    #[serde(skip)]
    pub kind: RuleKind,
    /// Its `until` is about the request's size.
    #[serde(skip)]
    pub is_until_about_size: bool,
    /// How many items its `select` gave.
    pub matched: usize,
    pub edits: Vec<Change>,
    #[serde(skip)]
    pub images_removed: usize,
    pub protected: Vec<Group>,
    /// Edits that would not have been valid.
    pub skipped: Vec<Group>,
    /// Edits that would have broken the request.
    pub withheld: Vec<Group>,
    /// Present if it stopped the rule.
    pub until: Option<Verdict>,
    pub not_reached: Vec<ItemName>,
    /// Present if the rule is a budget, and its `until` is still false after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmet: Option<Box<Verdict>>,
    /// Its `only if`, as written.
    pub condition: Option<Arc<str>>,
    /// Present if there were edits to judge.
    pub only_if: Option<Verdict>,
    pub lookups: Vec<Lookup>,
}

/// Items that were left alone for one reason.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Group {
    pub reason: Arc<str>,
    /// What the policy says of a protection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<Arc<str>>,
    pub items: Vec<ItemName>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Change {
    pub item: ItemName,
    /// Present for a call or a result.
    pub tool: Option<String>,
    pub call_id: Option<String>,
    pub size_before: usize,
    pub size_after: usize,
}

impl Gate {
    /// The gate of its `else`.
    pub fn opposite(&self) -> Self {
        let reasons =
            self.verdict.reasons.iter().map(|reason| Reason { holds: !reason.holds, text: reason.text.clone() });
        let verdict = Verdict { holds: !self.verdict.holds, reasons: reasons.collect() };
        let condition = if self.condition.contains(' ') {
            format!("not ({})", self.condition)
        } else {
            format!("not {}", self.condition)
        };
        Self { depth: self.depth, condition: condition.into(), description: None, is_else: true, verdict }
    }
}

impl Group {
    pub fn protected(protection: &Protection, items: &[ItemIndex], draft: &Draft<'_>) -> Self {
        let items = items.iter().map(|item| draft.name(*item)).collect();
        Self { reason: Arc::clone(&protection.name), description: protection.description.clone(), items }
    }

    pub fn add(groups: &mut Vec<Self>, reason: &str, item: ItemName) {
        match groups.iter_mut().find(|group| &*group.reason == reason) {
            Some(group) => group.items.push(item),
            None => groups.push(Self { reason: reason.into(), description: None, items: vec![item] }),
        }
    }
}

impl Change {
    pub fn new(draft: &Draft<'_>, item: ItemIndex, size_before: usize) -> Self {
        let call = draft.call(item);
        let (tool, call_id) =
            (call.map(|call| call.tool.word().into_owned()), call.map(|call| call.id.word().into_owned()));
        Self { item: draft.name(item), tool, call_id, size_before, size_after: draft.bulk(item).size }
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl RuleDecision {
    pub fn of_guard(guard: &Guard) -> Self {
        Self {
            name: Arc::clone(&guard.rule),
            description: guard.description.clone(),
            is_guard: true,
            ..Self::default()
        }
    }

    pub fn new(rule: &Rule, depth: usize) -> Self {
        let condition = rule.only_if.as_ref().and_then(|condition| condition.label.clone());
        Self {
            depth,
            condition,
            kind: rule.kind,
            is_until_about_size: rule.is_until_about_size,
            name: Arc::clone(&rule.name),
            description: rule.description.clone(),
            ..Self::default()
        }
    }

    /// The rule's `until` has stopped it before some items.
    pub fn stop(&mut self, scope: &Scope<'_>, until: Verdict, left: &[ItemIndex]) {
        self.until = Some(until);
        if scope.request.detail.has_reasons() {
            self.not_reached = left.iter().map(|item| scope.draft.name(*item)).collect();
        }
    }
}

impl Decisions {
    /// How many items this request is the first to edit in this way.
    pub fn new_edits(&self) -> usize {
        self.new_edits
    }

    /// How many items carry an edit from an earlier request.
    pub fn earlier_edits(&self) -> usize {
        self.earlier_edits
    }

    /// What the user should know about the input, such as a log's torn last line.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &RuleDecision> {
        self.steps.iter().filter_map(|step| if let Decision::Rule(rule) = step { Some(rule) } else { None })
    }

    /// The record before any rule has run, from a draft that has its earlier edits.
    pub(crate) fn opening(request: &Request<'_>, draft: &Draft<'_>, idle_ms: Option<Milliseconds>) -> Self {
        let mut notes = draft.document.notes.clone();
        if draft.document.envelope.held_by_server {
            notes.push("the server holds the history, so only what is not yet sent can be edited".to_owned());
        }
        Self {
            format: draft.document.format,
            model: request.model_id.map(str::to_owned),
            window: request.window,
            idle_ms,
            cache_ttl_ms: request.cache_lifetime,
            repeated: false,
            size_before: draft.original_total.size,
            size_after: draft.total.size,
            earlier_edits: draft.edited_items,
            new_edits: 0,
            thinking_dropped: 0,
            steps: Vec::new(),
            protected: Vec::new(),
            lookups: Vec::new(),
            notes,
            redacted: request.redacted.map_or(0, |redacted| redacted.redactions.len()),
            items: None,
        }
    }

    pub(super) fn add_rule(&mut self, rule: RuleDecision) {
        let note = |unmet: &Verdict| {
            format!("`{}` has done all it may, and its budget is not met: {}", rule.name, unmet.deciding_reasons())
        };
        self.notes.extend(rule.unmet.as_deref().map(note));
        Lookup::merge(&mut self.lookups, &rule.lookups);
        self.steps.push(Decision::Rule(rule));
    }

    pub(crate) fn close(&mut self, program: &Program, request: &Request<'_>, draft: &Draft<'_>, novelty: Novelty) {
        self.size_after = draft.total.size;
        let mut edited: Vec<ItemIndex> = draft.new_edits.iter().map(|(item, _)| *item).collect();
        edited.sort();
        edited.dedup();
        self.new_edits = edited.len();
        self.thinking_dropped = draft.dropped_thoughts;
        self.repeated = novelty == Novelty::Repeat || (novelty == Novelty::MaybeRepeat && self.new_edits == 0);
        self.items = (request.detail == Detail::Items).then(|| items::accounts(draft, self));
        if self.earlier_edits > 0 && newest_calls_quote(&program.phrases, draft) {
            self.notes.push(
                "the model's newest call quotes a placeholder; check that it has not taken it for content".to_owned(),
            );
        }
    }
}

fn newest_calls_quote(phrases: &[String], draft: &Draft<'_>) -> bool {
    let newest = draft.messages.iter().rev().find(|message| message.original.role == Role::Assistant);
    let calls = newest.into_iter().flat_map(|message| draft.document.calls_of(message.original));
    let mut sources = calls.filter_map(|call| call.arguments.source());
    sources.any(|source| phrases.iter().any(|phrase| source.contains(phrase.as_str())))
}
