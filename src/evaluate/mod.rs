//! Runs a policy on one request. Pure: the time, the model and the state are all arguments.

mod excerpt;
mod expression;
mod facts;
mod inherit;
mod memo;
mod money;
mod reasons;
mod request;
mod rewrite;
mod rule;
mod selection;
mod view;

pub(crate) use memo::Memo;
pub(crate) use request::Request;
pub(crate) use view::{Item, View};

use crate::decisions::{Decisions, Gate, Group, Lookup, Step as Decided};
use crate::language::program::{Program, Step};
use crate::state::{Record, State};
use expression::Scope;
use inherit::Inheritance;

pub(crate) struct Outcome<'v> {
    /// The history as it is to be sent.
    pub view: View<'v>,
    pub decisions: Decisions,
    /// What the state must learn of this request, if there is a state.
    pub record: Option<Record>,
}

pub(crate) fn evaluate<'v>(
    program: &Program,
    request: &Request<'v>,
    state: Option<&'v State>,
    memo: &Memo,
) -> Outcome<'v> {
    // Where the server holds the history, a request shows too little of it to be known again.
    let state = state.filter(|_| !request.document.envelope.held_by_server);
    let mut view = View::new(request.document, request.tip);
    let inheritance = Inheritance::apply(state, request, &mut view);
    let decisions = Decisions::opening(request, &view, inheritance.idle, inheritance.repeats);
    let mut run = Run { program, request, inheritance, memo, view, protected: None, decisions };
    if request.surveys_protections {
        let surveyed = program.protections.iter().zip(run.protected().to_vec());
        run.decisions.protected = surveyed.map(|(protection, items)| Group::protected(protection, items)).collect();
    }
    if !run.inheritance.repeats && !request.replays_only {
        run.steps(&program.steps, 0);
    }
    let Run { view, inheritance, mut decisions, .. } = run;
    decisions.close(program, &view);
    let record = state.filter(|_| !request.replays_only).and_then(|_| inheritance.record(request, &view));
    Outcome { view, decisions, record }
}

/// One policy at work on one request.
struct Run<'r, 'v> {
    program: &'r Program,
    request: &'r Request<'v>,
    inheritance: Inheritance<'r>,
    memo: &'r Memo,
    view: View<'v>,
    /// The items under each protection, until an edit makes that stale.
    protected: Option<Vec<Vec<usize>>>,
    decisions: Decisions,
}

impl Run<'_, '_> {
    fn scope(&self) -> Scope<'_> {
        Scope::new(self.request, &self.inheritance, &self.view, self.memo)
    }

    fn steps(&mut self, steps: &[Step], depth: usize) {
        for step in steps {
            match step {
                Step::Rule(rule) => self.rule(rule, depth),
                Step::When { condition, text, description, body } => {
                    let scope = self.scope();
                    let verdict = scope.verdict(condition, None);
                    let (open, lookups) = (verdict.holds, scope.into_lookups());
                    Lookup::merge(&mut self.decisions.lookups, &lookups);
                    self.decisions.steps.push(Decided::When(Gate {
                        depth,
                        condition: text.clone(),
                        description: description.clone(),
                        verdict,
                    }));
                    if open {
                        self.steps(body, depth + 1);
                    }
                }
            }
        }
    }

    fn protected(&mut self) -> &[Vec<usize>] {
        if self.protected.is_none() {
            let scope = self.scope();
            let protected =
                self.program.protections.iter().map(|protection| scope.select(&protection.selection)).collect();
            let lookups = scope.into_lookups();
            Lookup::merge(&mut self.decisions.lookups, &lookups);
            self.protected = Some(protected);
        }
        self.protected.as_deref().unwrap_or_default()
    }
}
