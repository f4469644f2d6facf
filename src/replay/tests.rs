//! A replay carries its work from one request to the next, and must decide as if it did not.

use super::Replay;
use super::snapshot::Coverage;
use crate::evaluate::{Detail, Options, Outcome, Request};
use crate::prune::Policy;
use crate::state::State;

const BUILT_IN: [&str; 6] = ["default", "thrifty", "lean", "peers/anthropic", "peers/dcp", "peers/opencode"];

/// Each leans on something that is carried.
const WRITTEN: [&str; 4] = [
    r#"set signed_thinking = "drop"
       protect again = results | where age < 30 | preceded by (results | where edited) on tool
       rule short { select results | where age >= 5 and length > 900 chars replace with head(800 chars) }
       rule gone { select results | where age >= 12 and edited replace with "[gone]" only if size(selected) > 3000 chars }"#,
    r#"rule thought { select thinking | where turn_age >= 1 and not edited remove }
       rule input { select calls | where age >= 4 | followed by calls on tool remove args.command, args.content }
       rule digits despite all { select prompts + results replace /[0-9]{4}/ with "N" }"#,
    r#"rule stale { select results | followed by (results | where length > 100 chars) on tool, path replace with "[stale]" }
       rule fresh { select results | where lines > 30 | where not sent replace with tail(30 lines) }
       rule fit { select results | except last 3 replace with "[{size}]" until total < 20_000 tokens }"#,
    r#"set signed_thinking = "drop" set count_stripped_thinking = true
       when since_edit > 3m {
         rule all { select results + thinking | where sent replace with "[x]" remove only if payback < 40 }
       }"#,
];

fn seen(outcome: &Outcome<'_>) -> impl PartialEq + use<> {
    let draft = &outcome.draft;
    let messages = draft.messages.iter().map(|it| {
        (
            [it.bulk, it.original_bulk, it.thinking].map(|bulk| (bulk.size, bulk.billed)),
            it.thinking_dropped,
            it.is_bound,
        )
    });
    (
        messages.collect::<Vec<_>>(),
        draft.items.iter().map(|item| item.edits.clone()).collect::<Vec<_>>(),
        (draft.total.billed, draft.original_total.size, draft.new_edits.clone()),
        (outcome.decisions.earlier_edits, outcome.decisions.thinking_dropped),
        outcome.bookkeeping.new_records.clone(),
    )
}

fn assert_same_as_afresh(folder: &str, models: &[Option<&str>]) {
    let policies = BUILT_IN.map(Policy::load).into_iter().chain(WRITTEN.map(Policy::compile));
    let policies: Vec<Policy> = policies.map(Result::unwrap).collect();
    let (mut carried, mut edits) = (0, 0);
    for file in walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file()) {
        let bytes = std::fs::read(file.path()).unwrap();
        for model in models {
            let options = Options { model: model.map(str::to_owned), window: Some(60_000), ..Options::default() };
            let mut replay = Replay::new(&bytes, &options).unwrap();
            replay.requests.truncate(120);
            for (number, policy) in policies.iter().enumerate() {
                replay.under(policy, |guarded| {
                    let replay = guarded.replay;
                    let mut state = State::default();
                    let [mut brief, mut whole] = <[Coverage; 2]>::default();
                    guarded.run(Detail::Coverage, |index, outcome| {
                        let request = Request { detail: Detail::Coverage, ..replay.request(index) };
                        let afresh = policy.decide(&request, Some(&state));
                        let name = file.path().display();
                        assert!(
                            seen(outcome) == seen(&afresh),
                            "{name}, {model:?}, policy {number}, request {index:?}"
                        );
                        carried += usize::from(outcome.draft.unchanged_until() > 0);
                        edits += outcome.draft.new_edits.len();
                        brief.observe(&outcome.decisions);
                        whole.observe(&afresh.decisions);
                        afresh.bookkeeping.new_records.into_iter().for_each(|record| state.insert(record));
                    });
                    let [brief, whole] = [brief, whole].map(|coverage| coverage.gaps(&policy.program, false));
                    assert_eq!(brief.protections_never_matched, whole.protections_never_matched);
                });
            }
        }
    }
    assert!(carried > 1000 && edits > 1000, "{carried} requests carried work over, and made {edits} edits");
}

#[test]
fn the_example_logs_replay_as_single_requests_would() {
    assert_same_as_afresh("examples/logs", &[None, Some("claude-haiku-4-5")]);
}

#[test]
#[ignore = "needs the recorded logs in ../shared"]
fn recorded_logs_replay_as_single_requests_would() {
    assert_same_as_afresh("../shared/transcripts", &[None, Some("claude-opus-5-6")]);
}
