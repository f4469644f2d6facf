//! Running a policy's own tests, each request by request with a state.

mod expectation;
mod filler;
mod script;
mod suite;

use serde::Serialize;

use super::snapshot::Coverage;
use crate::base::wording::printable;
use crate::conversation::{Content, Format};
use crate::error::Error;
use crate::evaluate::{Detail, Draft, ItemName, Options, Request};
use crate::guard;
use crate::language::program::{ItemKind, Kinds};
use crate::language::scenario::Scenario;
use crate::prune::Policy;
use crate::read;
use crate::session::CachedDocument;
use crate::state::State;
use expectation::Judge;
use script::Script;
pub(crate) use suite::{TestRun, run_tests};

/// A request that some `expect` is about.
#[derive(Serialize)]
pub(crate) struct JudgedRequest {
    /// From 1.
    pub number: usize,
    pub summary: String,
    pub notes: Vec<String>,
    /// Each edited item's name, and what the model is sent for it.
    pub edited: Vec<(String, String)>,
    pub failures: Vec<FailedExpectation>,
}

#[derive(Serialize)]
pub(crate) struct FailedExpectation {
    pub line: usize,
    pub expected: String,
    pub evidence: Vec<String>,
}

/// Runs one test. The options give the model and the window where the test names none.
fn run(
    policy: &Policy,
    scenario: &Scenario,
    options: &Options,
    coverage: &mut Coverage,
) -> Result<Vec<JudgedRequest>, Error> {
    let mut script = Script::default();
    script.play(&scenario.events)?;
    let input = format!("[{}]", script.messages.join(","));
    let received = CachedDocument::new(read::document(input.as_bytes(), Some(Format::Pi))?);
    let (mut state, mut judged) = (State::default(), Vec::new());
    let mut earlier_skips: Vec<(ItemName, String)> = Vec::new();
    // A guard can depend on the model, so each stretch of requests to one model has its own text.
    let numbered: Vec<_> = script.requests.iter().enumerate().collect();
    for stretch in numbered.chunk_by(|(_, left), (_, right)| left.model == right.model) {
        let model = stretch[0].1.model.or(options.model.as_deref());
        let found = options.models.find(model);
        let redacted = guard::redact(&policy.program, &Request::for_model(&received, options, model, found));
        let reread = redacted.as_ref().map(|redacted| read::document(redacted.text.as_bytes(), Some(Format::Pi)));
        let reread = reread.transpose()?.map(CachedDocument::new);
        let cached = reread.as_ref().unwrap_or(&received);
        cached.memo.open(&cached.document);
        for (index, scripted) in stretch {
            let is_judged = !scripted.expectations.is_empty();
            let options = Options { window: scripted.window.or(options.window), ..options.clone() };
            let request = Request {
                redacted: redacted.as_ref(),
                identity: &received,
                tip: Some(scripted.tip),
                now: Some(scripted.time),
                detail: if is_judged { Detail::Items } else { Detail::Coverage },
                listed_kinds: Kinds::of(if is_judged { &[ItemKind::Thinking, ItemKind::Call] } else { &[] }),
                ..Request::for_model(cached, &options, model, found)
            };
            let outcome = policy.decide(&request, Some(&state));
            coverage.observe(&outcome.decisions);
            for rule in outcome.decisions.rules() {
                for group in &rule.skipped {
                    let unsent = group.items.iter().filter(|item| outcome.draft.age(item.index) == 0);
                    earlier_skips
                        .extend(unsent.map(|item| (*item, format!("{} skipped: {}", rule.name, group.reason))));
                }
            }
            if is_judged {
                let mut scope = outcome.scope(&policy.program, &request);
                for (label, node, kind) in script.labels.iter().rev() {
                    let item = outcome.draft.items.position(|item| (item.node, item.kind) == (*node, *kind));
                    scope.labels.extend(item.map(|item| (label.clone(), item)));
                }
                let judge = Judge { scope, decisions: &outcome.decisions, earlier_skips: &earlier_skips };
                let failures = scripted.expectations.iter().filter_map(|expectation| {
                    Some(FailedExpectation {
                        evidence: judge.evidence_against(&expectation.condition)?,
                        line: expectation.span.start.line,
                        expected: printable(&expectation.text).into_owned(),
                    })
                });
                judged.push(JudgedRequest {
                    number: index + 1,
                    summary: outcome.decisions.to_string(),
                    notes: outcome.decisions.notes().to_vec(),
                    edited: edited(&outcome.draft),
                    failures: failures.collect(),
                });
            }
            outcome.bookkeeping.new_records.into_iter().for_each(|record| state.insert(record));
        }
    }
    Ok(judged)
}

fn edited(draft: &Draft<'_>) -> Vec<(String, String)> {
    let shown = |content: Content<'_>| "(image) ".repeat(content.images()) + &content.text();
    let edited = draft.items.iter_enumerated().filter_map(|(index, item)| {
        let text = match item.kind {
            ItemKind::Thinking => draft.messages[item.index].thinking_dropped.then(|| "(removed)".to_owned()),
            _ => item.edits.is_some().then(|| shown(item.content())),
        };
        Some((draft.name(index).to_string(), text?))
    });
    edited.collect()
}
