//! What users have stored must keep working. The files in `tests/stored` were written by the
//! release whose format version they have, and are never regenerated.

use secateur::{Policy, State};
use serde_json::{Value, json};

use crate::documents::{parse, rule, texts};
use crate::invariants::{NO_RULES, cold};

const STATE: &[u8] = include_bytes!("../stored/version-1/state.json");

/// The last request of a conversation, and what the release that wrote `STATE` sent for it.
fn conversation() -> (Value, Value) {
    (parse(include_bytes!("../stored/version-1/request.json")), parse(include_bytes!("../stored/version-1/sent.json")))
}

fn prune(policy: &Policy, body: &Value, state: &mut State) -> Value {
    let output = policy.prune(body.to_string().as_bytes(), Some(state), &cold()).unwrap().to_vec();
    *state = State::from_json(state.to_json().as_bytes()).unwrap();
    parse(&output)
}

fn add_step(body: &mut Value, id: &str) {
    body["messages"].as_array_mut().unwrap().extend([
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "read", "input": {}}]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "new"}]}),
    ]);
}

#[test]
fn a_version_1_state_still_applies() {
    let mut state = State::from_json(include_bytes!("../stored/state-1.json")).unwrap();
    let output =
        NO_RULES.prune(include_bytes!("../stored/request-1.json"), Some(&mut state), &cold()).unwrap().to_vec();
    let expected = ["Compare «these».\n[image]", "[first line]", "[other]", "Go on.", "not edited"];
    assert_eq!(texts(&output), expected);
    assert_eq!(parse(&output).to_string().matches("\"signature\"").count(), 2);
}

#[test]
fn a_state_reads_the_same_however_it_is_laid_out_and_damage_is_noticed() {
    let (mut body, mut state) = (json!({"messages": [{"role": "user", "content": "Go."}]}), State::default());
    add_step(&mut body, "a");
    let sent = prune(&rule("results", r#",{{\"key\":\""#), &body, &mut state);
    let written = state.to_json();
    for text in [written.replace('\n', "\r\n"), format!("\u{feff}{:#}", parse(written.as_bytes()))] {
        let mut state = State::from_json(text.as_bytes()).unwrap();
        assert_eq!(state.to_json(), written);
        assert_eq!(prune(&NO_RULES, &body, &mut state), sent);
    }
    let damaged = State::from_json(written.replace(r#"\"key"#, r#"\"kez"#).as_bytes());
    assert!(sent != body && damaged.unwrap_err().to_string().contains("checksum"));
}

#[test]
fn only_silent_conversations_are_forgotten() {
    let day = |number: u64| std::time::UNIX_EPOCH + std::time::Duration::from_hours(24 * (40_000 + number));
    let mut state = State::from_json(STATE).unwrap();
    let mut bodies = ["Silent.", "Still going."].map(|task| json!({"messages": [{"role": "user", "content": task}]}));
    for (body, step, sent_on) in [(0, "a", 1), (1, "a", 1), (0, "b", 2), (1, "b", 50)] {
        add_step(&mut bodies[body], step);
        let (policy, options) = (rule("results | where not sent", "[x]"), cold().now(day(sent_on)));
        policy.prune(bodies[body].to_string().as_bytes(), Some(&mut state), &options).unwrap();
    }
    let old_records = parse(STATE)["records"].as_array().unwrap().len();
    assert_eq!([day(0), day(20), day(20)].map(|moment| state.forget_before(moment)), [old_records, 2, 0]);
    let mut state = State::from_json(state.to_json().as_bytes()).unwrap();
    assert_eq!(bodies.map(|body| prune(&NO_RULES, &body, &mut state).to_string().matches("[x]").count()), [0, 2]);
}

#[test]
fn a_conversation_of_version_1_goes_on_from_its_middle_and_can_be_rewound() {
    let ((mut body, mut expected), mut state) = (conversation(), State::from_json(STATE).unwrap());
    for id in ["a", "b"] {
        [&mut body, &mut expected].into_iter().for_each(|body| add_step(body, id));
        assert_eq!(prune(&NO_RULES, &body, &mut state), expected);
    }
    body["messages"].as_array_mut().unwrap().truncate(5);
    let rewound = prune(&NO_RULES, &body, &mut state).to_string();
    assert_eq!(texts(rewound.as_bytes())[1..], ["order 0, key [key]", "order 1, key [key]"]);
}

#[test]
fn its_requests_get_the_same_edits_when_they_are_sent_again_in_order() {
    let ((whole, expected), mut state) = (conversation(), State::from_json(STATE).unwrap());
    let clear_sent = rule("results | where sent", "[by a new policy]");
    let mut last = Value::Null;
    for length in (1..=whole["messages"].as_array().unwrap().len()).step_by(2) {
        let mut body = whole.clone();
        body["messages"].as_array_mut().unwrap().truncate(length);
        last = prune(&clear_sent, &body, &mut state);
    }
    assert_eq!(last, expected);
}

#[test]
fn a_look_alike_of_it_is_redacted_and_takes_nothing_from_it() {
    let ((body, expected), mut state) = (conversation(), State::from_json(STATE).unwrap());
    let look_alike = parse(body.to_string().replace("sk_5", "sk_other").as_bytes());
    let redact = Policy::compile(r#"rule hide { select results | where not sent replace /sk_\w+/ with "[hidden]" }"#);
    assert!(prune(&redact.unwrap(), &look_alike, &mut state).to_string().contains("order 5, key [hidden]"));
    assert_eq!(prune(&NO_RULES, &body, &mut state), expected);
}

#[test]
fn a_look_alike_that_has_gone_further_does_not_take_its_place() {
    let ((mut body, mut expected), mut state) = (conversation(), State::from_json(STATE).unwrap());
    [&mut body, &mut expected].into_iter().for_each(|body| add_step(body, "a"));
    let mut look_alike = parse(body.to_string().replace("sk_", "other_").as_bytes());
    let newest =
        look_alike["messages"].as_array_mut().unwrap().split_off(expected["messages"].as_array().unwrap().len() - 2);
    prune(&NO_RULES, &look_alike, &mut state);
    look_alike["messages"].as_array_mut().unwrap().extend(newest);
    prune(&NO_RULES, &look_alike, &mut state);
    assert_eq!(prune(&NO_RULES, &body, &mut state), expected);
}

#[test]
fn a_result_whose_numbers_version_1_rounded_keeps_its_edit() {
    let mut state = State::from_json(include_bytes!("../stored/version-1/gemini-state.json")).unwrap();
    let input = include_bytes!("../stored/version-1/gemini-request.json");
    assert_eq!(texts(&NO_RULES.prune(input, Some(&mut state), &cold()).unwrap().to_vec())[1], "[cleared]");
}

#[test]
fn no_record_of_version_1_is_lost_when_the_state_is_saved() {
    let saved = parse(State::from_json(STATE).unwrap().to_json().as_bytes());
    let (old, kept) = (parse(STATE)["records"].take(), saved["version_1_records"].as_array().unwrap());
    assert_eq!((&saved["version"], kept.len()), (&json!(3), 7));
    assert!(old.as_array().unwrap().iter().all(|record| kept.contains(record)));
}

#[test]
fn changes_that_are_merged_one_by_one_make_the_same_state() {
    let (mut whole, mut merged) = (State::default(), State::default());
    let mut steps = crate::commands::prunable();
    for _ in 0..3 {
        let input = crate::commands::pi(&steps);
        let pruned = crate::invariants::CLEAR_ALL.prune(&input, Some(&mut whole), &cold()).unwrap();
        merged.merge_json(pruned.state_change().as_bytes()).unwrap();
        steps.push(crate::conversation::prompt("And?"));
    }
    assert_eq!(merged.to_json(), whole.to_json());
}
