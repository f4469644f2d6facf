//! One policy on one request, and the record of why. Pure: the time, the model and the records are
//! all arguments.

mod archive;
mod blocks;
mod cached_document;
mod clock;
pub(crate) mod decisions;
mod draft;
mod expectation;
mod expression;
mod facts;
mod fences;
#[cfg(feature = "proxy")]
mod forecast;
mod functions;
mod guards;
mod inherit;
mod item;
mod join;
mod memo;
mod money;
mod options;
mod reasons;

mod removal;
mod request;
mod rewrite;
mod rule;
mod selection;
mod shortlist;
mod signed_thinking;
mod text;
mod turns;
mod user_words;

use std::sync::Arc;

pub(crate) use archive::{Archive, ArchivedText};
#[cfg(feature = "proxy")]
pub(crate) use archive::{PREFIX, archived_under, conversation_at};
pub(crate) use cached_document::{CachedDocument, Carried};
pub use decisions::Decisions;
pub(crate) use draft::Draft;
pub(crate) use expectation::{Judgement, Questions};
#[cfg(feature = "proxy")]
pub(crate) use forecast::{Delivery, Forecast, PromptUse};
#[cfg(feature = "cli")]
pub(crate) use guards::masked;
#[cfg(feature = "proxy")]
pub(crate) use guards::redact_unknown;
pub(crate) use guards::{Redacted, redact};
pub(crate) use item::{ItemIndex, ItemName};
pub(crate) use memo::Memo;
pub use options::Options;
pub(crate) use request::{Detail, Reach, Request};

use crate::language::program::{Instruction, ItemKind, Kinds, Program};
use crate::state::{Lineage, Novelty, Outline, Record, Records};
use clock::Clock;
use decisions::{Decision, Gate, Group, Lookup};
use expression::Scope;
use inherit::Inheritance;

const HELD_BY_SERVER: &str = "the server holds the history, so only what is not yet sent can change";
const FOR_SUMMARY: &str = "the client asks for a summary, which must not be written from new placeholders";
const MAYBE_REPEATED: &str = "an earlier release recorded this request, so only what is not yet sent can change";

pub(crate) struct Outcome<'v> {
    /// The history as it is to be sent.
    pub draft: Draft<'v>,
    pub decisions: Decisions,
    pub bookkeeping: Bookkeeping,
    /// Present if the request has a delivery.
    #[cfg(feature = "proxy")]
    pub forecast: Option<Forecast>,
    /// One for each of the request's questions.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command runs tests"))]
    pub judgements: Vec<Judgement>,
    outline: Option<Outline<'v>>,
}

/// What a request has to do with the records. It is empty if there are none.
#[derive(Default)]
pub(crate) struct Bookkeeping {
    pub lineage: Lineage,
    /// What must be kept before the request is sent. The request's own record is the last.
    pub new_records: Vec<Arc<Record>>,
}

/// The request's history with its earlier edits.
fn start<'v>(
    program: &Program,
    request: &Request<'v>,
    records: Option<&dyn Records>,
) -> (Option<Inheritance<'v>>, Draft<'v>) {
    let inheritance = records.map(|records| Inheritance::find(records, program, request));
    let asked_about = Kinds::of(if request.questions.is_some() { &[ItemKind::Thinking, ItemKind::Call] } else { &[] });
    let kinds = inheritance.iter().map(Inheritance::kinds).fold(program.kinds.with(asked_about), Kinds::with);
    let mut draft = Draft::new(request, program.counts_stripped_thinking, kinds);
    inheritance.iter().for_each(|inheritance| inheritance.apply(0, request, &mut draft));
    (inheritance, draft)
}

/// The same as [`start`], from the previous request's, if this one only adds to it.
fn carry_on<'v>(
    Outcome { mut draft, bookkeeping, outline, .. }: Outcome<'v>,
    program: &Program,
    request: &Request<'v>,
    records: &dyn Records,
) -> Option<(Option<Inheritance<'v>>, Draft<'v>)> {
    let added = request.document.added_since(draft.messages.last()?.node, request.tip)?;
    if added.iter().any(|node| request.document.message(*node).compacts) {
        return None;
    }
    let applied = bookkeeping.lineage.records.len();
    let inheritance =
        Inheritance { outline: outline?, lineage: bookkeeping.lineage }.extended(records, program, request, &added)?;
    draft.extend(request, &added);
    // The previous request's own edits are made again, now as earlier ones.
    inheritance.apply(applied, request, &mut draft);
    Some((Some(inheritance), draft))
}

/// `previous` saves time and changes no edit. It must be this program's outcome for the last request
/// that the records have taken in, with the same document and the same model.
pub(crate) fn evaluate<'v>(
    program: &Program,
    request: &Request<'v>,
    records: Option<&dyn Records>,
    memo: &Memo,
    previous: Option<Outcome<'v>>,
) -> Outcome<'v> {
    let carried = previous.zip(records).and_then(|(previous, records)| carry_on(previous, program, request, records));
    let (inheritance, draft) = carried.unwrap_or_else(|| start(program, request, records));
    let conversation =
        request.archive.zip(inheritance.as_ref()).and_then(|(archive, found)| (archive.conversation)(&found.lineage));
    memo.rest_on(memo::Premises { program: program.serial_number, archive: conversation });
    let novelty = inheritance.as_ref().map_or(Novelty::New, |inheritance| inheritance.lineage.novelty);
    let reach = match (novelty, request.reach) {
        (Novelty::Repeat, _) => Reach::Nothing,
        (_, Reach::Everything | Reach::UnsentOrRedacted(_)) if request.document.envelope.held_by_server => {
            Reach::Unsent(HELD_BY_SERVER)
        }
        (Novelty::MaybeRepeat, Reach::Everything) => Reach::Unsent(MAYBE_REPEATED),
        (_, reach) => reach,
    };

    let clock = Clock::new(request, inheritance.as_ref(), &draft);
    let decisions = Decisions::opening(request, &draft, clock.idle);
    let mut run = Run {
        program,
        request,
        reach,
        inheritance: inheritance.as_ref(),
        clock,
        memo,
        draft,
        protected: None,
        has_overgrown: false,
        decisions,
    };
    if reach == Reach::Everything && request.document.envelope.asks_for_summary() && run.fits_the_window() {
        run.reach = Reach::UnsentResultsOrRedacted(FOR_SUMMARY);
    }
    run.guards();
    if request.detail >= Detail::Protections {
        let surveyed = program.protections.iter().zip(run.protected().to_vec());
        run.decisions.protected =
            surveyed.map(|(protection, items)| Group::protected(protection, &items, &run.draft)).collect();
    } else if request.detail == Detail::Coverage {
        run.survey_unproven_protections();
    }
    if reach != Reach::Nothing {
        run.follow(&program.instructions, 0);
    }

    run.decisions.close(program, request, &run.draft, novelty);
    let scope = run.scope();
    let expectations = request.questions.iter().flat_map(|questions| &questions.expectations);
    let judgements = expectations.map(|expectation| scope.judge(expectation, &run.decisions)).collect();
    #[cfg(feature = "proxy")]
    let forecast = request.delivery.map(|delivery| scope.forecast(delivery));
    let Run { draft, decisions, .. } = run;
    let (bookkeeping, outline) = inheritance.map_or_else(Default::default, |inheritance| {
        let new_records = inheritance.new_records(program, request, &draft);
        (Bookkeeping { lineage: inheritance.lineage, new_records }, Some(inheritance.outline))
    });
    Outcome {
        draft,
        decisions,
        bookkeeping,
        #[cfg(feature = "proxy")]
        forecast,
        judgements,
        outline,
    }
}

/// One policy at work on one request.
struct Run<'r, 'v> {
    program: &'r Program,
    request: &'r Request<'v>,
    reach: Reach,
    inheritance: Option<&'r Inheritance<'r>>,
    clock: Clock,
    memo: &'r Memo,
    draft: Draft<'v>,
    /// The items under each protection, until an edit makes that stale.
    protected: Option<Vec<Vec<ItemIndex>>>,
    /// An edit has run into the limit on growth.
    has_overgrown: bool,
    decisions: Decisions,
}

impl Run<'_, '_> {
    fn scope(&self) -> Scope<'_> {
        let scope = Scope::new(self.program, self.request, self.inheritance, &self.clock, &self.draft, self.memo);
        scope.has_overgrown.set(self.has_overgrown);
        scope
    }

    fn fits_the_window(&self) -> bool {
        self.scope().input() <= f64::from(self.request.window)
    }

    fn follow(&mut self, instructions: &[Instruction], depth: usize) {
        for instruction in instructions {
            match instruction {
                Instruction::Rule(rule) if rule.is_only_guards => {}
                Instruction::Rule(rule) => self.rule(rule, depth),
                Instruction::When { condition, text, description, body, otherwise } => {
                    let scope = self.scope();
                    let verdict = scope.verdict(condition, None);
                    let (is_open, lookups) = (verdict.holds, scope.into_lookups());
                    Lookup::merge(&mut self.decisions.lookups, &lookups);
                    let gate = Gate {
                        depth,
                        condition: text.clone(),
                        description: description.clone(),
                        is_else: false,
                        verdict,
                    };
                    let else_gate = (!otherwise.is_empty()).then(|| gate.opposite());
                    self.decisions.steps.push(Decision::When(gate));
                    if is_open {
                        self.follow(body, depth + 1);
                    }
                    self.decisions.steps.extend(else_gate.map(Decision::When));
                    if !is_open {
                        self.follow(otherwise, depth + 1);
                    }
                }
            }
        }
    }

    fn survey_unproven_protections(&mut self) {
        let (scope, mut groups) = (self.scope(), Vec::new());
        for (index, protection) in self.program.protections.iter().enumerate() {
            if !self.draft.views.proven.borrow().contains(&index) {
                let may_matter = |item| scope.may_select(&protection.selection, item);
                let held = scope.select_shortlisted(protection, &protection.selection, true, may_matter);
                if !held.is_empty() {
                    self.draft.views.proven.borrow_mut().insert(index);
                    groups.push(Group::protected(protection, &held, &self.draft));
                }
            }
        }
        let lookups = scope.into_lookups();
        Lookup::merge(&mut self.decisions.lookups, &lookups);
        self.decisions.protected = groups;
    }

    fn protected(&mut self) -> &[Vec<ItemIndex>] {
        let protected = self.protected.take().unwrap_or_else(|| {
            let scope = self.scope();
            let protections = self.program.protections.iter();
            let protected = protections.map(|protection| scope.select(&protection.selection, true)).collect();
            let lookups = scope.into_lookups();
            Lookup::merge(&mut self.decisions.lookups, &lookups);
            protected
        });
        self.protected.insert(protected)
    }
}
