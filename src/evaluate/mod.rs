//! One policy on one request, and the record of why. Pure: the time, the model and the records are
//! all arguments.
//!
//! A request becomes a [`draft`] with its earlier edits. Then [`run`] takes each rule in turn: it asks
//! [`selection`] for items, [`safety`] which of them may change and [`edit`] what they become, all through
//! [`expression`], and tells [`trace`] what happened.

mod draft;
mod edit;
mod expression;
mod options;
mod request;
mod run;
mod safety;
mod selection;
pub(crate) mod trace;

use std::sync::Arc;

pub(crate) use draft::{Draft, Inheritance, ItemIndex, ItemName};
pub(crate) use edit::archive::{Archive, ArchivedText, PREFIX, conversation_at, conversations_in};
pub(crate) use expression::{Clock, Scope, Value};
pub use options::Options;
pub(crate) use request::{Reach, Request};
pub(crate) use safety::guards::{Replacing, masked};
pub use trace::Decisions;
pub(crate) use trace::Detail;

use crate::language::program::Program;
use crate::session::Premises;
use crate::state::{Lineage, Outline, Record, Records};
use run::Run;

pub(crate) struct Outcome<'v> {
    /// The history as it is to be sent.
    pub draft: Draft<'v>,
    pub decisions: Decisions,
    pub bookkeeping: Bookkeeping,
    /// Absent if the host keeps no records.
    outline: Option<Outline<'v>>,
    clock: Clock,
}

/// What a request has to do with the records. It is empty if the host keeps none.
#[derive(Default)]
pub(crate) struct Bookkeeping {
    pub lineage: Lineage,
    /// What must be kept before the request is sent. The request's own record is the last.
    pub new_records: Vec<Arc<Record>>,
}

impl<'v> Outcome<'v> {
    /// For asking about the request as it is to be sent, as a test's `expect` and the proxy's forecast do.
    pub fn scope<'s>(&'s self, program: &'s Program, request: &'s Request<'s>) -> Scope<'s> {
        let inheritance = Inheritance::of(&self.outline, &self.bookkeeping.lineage);
        Scope::new(program, request, inheritance, &self.clock, &self.draft)
    }
}

/// A request before any rule has run.
struct Start<'v> {
    outline: Option<Outline<'v>>,
    lineage: Lineage,
    /// It has the edits of the earlier requests.
    draft: Draft<'v>,
}

impl<'v> Start<'v> {
    fn new(program: &Program, request: &Request<'v>, records: Option<&dyn Records>) -> Self {
        let identity = request.identity;
        let outline = records.map(|_| Outline::new(&identity.document, identity.fingerprints(), request.tip));
        let find = |(records, outline)| Lineage::find(records, outline, &request.dispatch(program));
        let lineage = records.zip(outline.as_ref()).map(find).unwrap_or_default();
        let inheritance = Inheritance::of(&outline, &lineage);
        let kinds =
            program.kinds.with(request.listed_kinds).with(inheritance.map(Inheritance::kinds).unwrap_or_default());
        let mut draft = Draft::new(request, program.counts_stripped_thinking, kinds);
        inheritance.into_iter().for_each(|inheritance| inheritance.apply(0, request, &mut draft));
        Self { outline, lineage, draft }
    }

    /// The same as [`Self::new`], from the previous request's outcome. `None` unless this request only adds to that one.
    fn after(previous: Outcome<'v>, program: &Program, request: &Request<'v>, records: &dyn Records) -> Option<Self> {
        let (mut draft, mut outline, lineage) = (previous.draft, previous.outline?, previous.bookkeeping.lineage);
        let added = request.document.added_since(draft.messages.last()?.node, request.tip)?;
        if added.iter().any(|node| request.document.message(*node).compacts) {
            return None;
        }
        let applied = lineage.records.len();
        outline.extend(&added);
        let lineage = lineage.extended(records, &outline, &request.dispatch(program))?;
        draft.extend(request, &added);
        // The previous request's own edits are made again, now as earlier ones.
        Inheritance { outline: &outline, lineage: &lineage }.apply(applied, request, &mut draft);
        Some(Self { outline: Some(outline), lineage, draft })
    }
}

/// `previous` saves time and changes no edit. It must be this program's outcome for the last request
/// that the records have taken in, with the same document and the same model.
pub(crate) fn evaluate<'v>(
    program: &Program,
    request: &Request<'v>,
    records: Option<&dyn Records>,
    previous: Option<Outcome<'v>>,
) -> Outcome<'v> {
    let carried =
        previous.zip(records).and_then(|(previous, records)| Start::after(previous, program, request, records));
    let Start { outline, lineage, draft } = carried.unwrap_or_else(|| Start::new(program, request, records));
    let inheritance = Inheritance::of(&outline, &lineage);
    let archive = request.archive.zip(inheritance).and_then(|(archive, _)| (archive.conversation)(&lineage));
    let clock = Clock::new(request, inheritance, &draft);
    let scope = Scope::new(program, request, inheritance, &clock, &draft);
    let open_guards = program.guards.iter().map(|guard| scope.is_open(guard)).collect();
    request.cached.memo.rest_on(Premises { program: program.serial_number, archive, open_guards });
    drop(scope);

    let decisions = Decisions::opening(request, &draft, clock.idle);
    let mut run = Run { program, request, inheritance, clock: &clock, draft, decisions };
    run.follow_policy(lineage.novelty);
    let Run { draft, decisions, .. } = run;
    let new_records = inheritance.map(|inheritance| inheritance.new_records(program, request, &draft));
    let bookkeeping = Bookkeeping { lineage, new_records: new_records.unwrap_or_default() };
    Outcome { draft, decisions, bookkeeping, outline, clock }
}
