//! The guarantees for calls, thinking and the text beside results, in every format. `sessions` has them over time.

use proptest::prelude::*;
use secateur::{Format, Policy, State};
use serde_json::{Value, json};

use crate::conversation::{Step, Writer, call, prompt, say};
use crate::documents::{HOLE, Spelling, arguments, bytes, is_log, parse, report, take_arguments, take_items, texts};
use crate::generate::{compile, config, conversation, part_rules, policy_with_parts, spelling};
use crate::invariants::{FORMATS, NO_RULES, api, cold};
use crate::validator::validate;

const THINKING: &str = "rule thoughts { select thinking remove }";

fn marked(format: Format) -> Writer<'static> {
    Writer { marks: true, ..Writer::new(format) }
}

fn prune(policy: &Policy, input: &[u8]) -> Vec<u8> {
    policy.prune(input, None, &cold().window(200).model("qwen-house")).unwrap().to_vec()
}

/// Without thinking, what ties it to its reply, and the messages that are then empty.
fn unthinking(value: &Value) -> Option<Value> {
    let is_thinking = matches!(value["type"].as_str(), Some("thinking" | "reasoning")) || value["thought"] == true;
    let rest: Value = match value {
        _ if is_thinking || value["reasoningContent"].is_object() || value["payload"]["type"] == "reasoning" => {
            return None;
        }
        Value::Array(list) => list.iter().filter_map(unthinking).collect(),
        Value::Object(fields) => {
            let is_tie = |key: &str, value: &Value| {
                key == "thoughtSignature" || value.as_str().is_some_and(|id| id.starts_with("reasoned_"))
            };
            let kept = fields.iter().filter(|(key, value)| !is_tie(key, value));
            kept.filter_map(|(key, value)| Some((key.clone(), unthinking(value)?))).collect()
        }
        other => other.clone(),
    };
    let has_nothing = |key: &str| rest[key].is_null() || rest[key] == json!([]) || rest[key] == "";
    let is_reply = rest["role"] == "assistant" || rest["role"] == "model";
    (!(is_reply && ["content", "parts", "tool_calls"].into_iter().all(has_nothing))).then_some(rest)
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn calls_lose_only_whole_arguments_and_the_request_stays_valid(steps in conversation(false), policy in policy_with_parts()) {
        let policy = compile(&policy, "keep");
        for format in FORMATS {
            let input = bytes(marked(format), &steps);
            let output = prune(&policy, &input);
            api(format).into_iter().for_each(|api| validate(api, &output).unwrap());
            let [(before, old), (after, new)] = [&input, &output].map(|document| {
                let mut document = parse(document);
                take_items(&mut document);
                let arguments = take_arguments(&mut document);
                (unthinking(&document), arguments)
            });
            prop_assert_eq!((before, old.len()), (after, new.len()), "{}", format);
            for (old, new) in old.iter().zip(new) {
                prop_assert!(new.as_object().unwrap().iter().all(|(name, value)| old[name] == *value));
            }
        }
    }

    #[test]
    fn bytes_outside_the_arguments_stay(steps in conversation(false), spelling in spelling()) {
        let policy = compile("rule arguments { select calls remove args.path }", "keep");
        for format in FORMATS {
            let mut document = marked(format).document(&steps);
            let output = String::from_utf8(prune(&policy, spelling.write(&document, is_log(format)).as_bytes())).unwrap();
            take_arguments(&mut document);
            let skeleton = spelling.write(&document, is_log(format));
            crate::guarantees::between(&skeleton.split(&spelling.string(HOLE)).collect::<Vec<_>>(), &output);
        }
    }

    #[test]
    fn every_format_loses_the_same_arguments(mut steps in conversation(true), rules in part_rules()) {
        steps.extend([say("Done."), prompt("More.")]);
        let policy = compile(&rules, "keep");
        let outcomes = FORMATS.map(|format| arguments(&prune(&policy, &bytes(Writer::new(format), &steps))));
        prop_assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{:?}", outcomes);
    }

    #[test]
    fn every_spelling_gets_the_same_edits(steps in conversation(false), rules in part_rules(), spelling in spelling()) {
        let policy = compile(&rules, "keep");
        for format in FORMATS {
            let document = marked(format).document(&steps);
            let [plain, other] = [Spelling::default(), spelling].map(|spelling| parse(&prune(&policy, spelling.write(&document, is_log(format)).as_bytes())));
            prop_assert_eq!(plain, other);
        }
    }
}

fn thinks(thought: &str, mut reply: Step) -> Step {
    if let Step::Reply { thinking, .. } = &mut reply {
        *thinking = Some(json!({"type": "thinking", "thinking": thought, "signature": thought}));
    }
    reply
}

#[test]
fn old_thinking_and_arguments_go_in_every_format_and_stay_gone() {
    let policy = Policy::compile(&format!(
        "{THINKING} rule arguments {{ select calls | where turn_age >= 1 or age > 1 remove args.content }}"
    ))
    .unwrap();
    let write = |content: &str| call("write", json!({"path": "a", "content": content}), "ok");
    let mut steps = vec![
        prompt("Go."),
        thinks("Old.", write("long")),
        say("Done."),
        prompt("More."),
        thinks("Open.", write("new")),
    ];
    for format in FORMATS {
        let (mut state, options) = (State::default(), cold().model("qwen-house"));
        for policy in [&policy, &NO_RULES] {
            let output = policy.prune(&bytes(marked(format), &steps), Some(&mut state), &options).unwrap().to_vec();
            api(format).into_iter().for_each(|api| validate(api, &output).unwrap());
            assert_eq!(
                arguments(&output)[..2],
                [json!({"path": "a"}), json!({"path": "a", "content": "new"})],
                "{format}"
            );
            let output = String::from_utf8(output).unwrap();
            assert!(!output.contains("Old.") && output.contains("Open."), "{format}: {output}");
            state = State::from_json(state.to_json().as_bytes()).unwrap();
            steps.push(call("read", json!({}), "ok"));
        }
        steps.truncate(5);
    }
}

#[test]
fn a_prompt_that_interrupts_a_tool_loop_does_not_close_its_turn() {
    let steps = [prompt("Go."), thinks("Mine.", call("read", json!({}), "ok")), prompt("Wait.")];
    let options = cold().model("claude-opus-5");
    let report = report(&Policy::compile(THINKING).unwrap(), &bytes(Writer::new(Format::Anthropic), &steps), &options);
    assert_eq!(report["steps"][0]["withheld"], json!([{"reason": "its turn is still open", "items": ["thinking-0"]}]));
}

#[test]
fn what_a_built_in_tool_of_openai_needs_stays() {
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"});
    let input = json!([
        reasoning,
        {"type": "shell_call", "id": "sh_1", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "a", "output": []},
        reasoning,
        {"type": "web_search_call", "id": "ws_1"},
        {"type": "message", "role": "assistant", "content": "Done."},
        {"role": "user", "content": "More."},
    ]);
    let policy =
        Policy::compile(&format!("{THINKING} rule arguments {{ select calls remove args.commands }}")).unwrap();
    let input = input.to_string();
    let pruned = policy.prune(input.as_bytes(), None, &cold().model("gpt-6-sol")).unwrap();
    assert!(!pruned.is_changed() && pruned.decisions().to_string().contains("ties it"), "{}", pruned.decisions());
}

#[test]
fn thinking_that_a_client_brings_back_leaves_no_gap_in_the_chain() {
    let (policy, mut state, options) =
        (Policy::compile(THINKING).unwrap(), State::default(), cold().model("claude-opus-5-6"));
    let mut steps = vec![prompt("Go."), say("One."), prompt("And?"), thinks("Second.", say("Two.")), prompt("More.")];
    policy.prune(&bytes(Writer::new(Format::Anthropic), &steps), Some(&mut state), &options).unwrap();
    steps[1] = thinks("First.", say("One."));
    steps.push(thinks("Third.", call("read", json!({}), "ok")));
    let output =
        NO_RULES.prune(&bytes(Writer::new(Format::Anthropic), &steps), Some(&mut state), &options).unwrap().to_vec();
    let output = String::from_utf8(output).unwrap();
    assert_eq!(["First.", "Second.", "Third."].map(|thought| output.contains(thought)), [false, false, true]);
}

#[test]
fn a_redaction_of_prompts_reaches_what_the_user_wrote_beside_a_result() {
    let policy = r#"rule keys { select prompts | where not sent replace /sk_\w+/ with "[key]" }
                    rule counted { select prompts | except last 1 replace /Go/ with "No" }"#;
    for (format, key, text) in [
        (Format::Anthropic, "content", json!({"type": "text", "text": "Use sk_1."})),
        (Format::Gemini, "parts", json!({"text": "Use sk_1."})),
    ] {
        let (policy, mut state) = (Policy::compile(policy).unwrap(), State::default());
        let steps = [prompt("Go."), call("read", json!({}), "ok"), call("list", json!({}), "ok")];
        for length in [2, 3] {
            let mut document = Writer::new(format).document(&steps[..length]);
            document[if key == "parts" { "contents" } else { "messages" }][2][key]
                .as_array_mut()
                .unwrap()
                .push(text.clone());
            let output = policy.prune(document.to_string().as_bytes(), Some(&mut state), &cold()).unwrap().to_vec();
            assert!(String::from_utf8_lossy(&output).contains("Use [key].") && texts(&output)[0] == "Go.", "{format}");
        }
    }
}

#[test]
fn a_prompt_that_interrupts_a_tool_loop_is_no_time_to_drop_its_thinking() {
    let step = |id: &str| {
        let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": id});
        [
            json!({"role": "assistant", "content": [thinking, {"type": "tool_use", "id": id, "name": "read", "input": {}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "text"}]}),
        ]
    };
    let said = |role: &str| json!({"role": role, "content": "Words."});
    let policy = compile("rule clear { select results | where age >= 1 replace with \"gone\" }", "drop");
    let is_changed = |ending: &[serde_json::Value]| {
        let messages = [&[said("user")], &step("a")[..], &step("b"), ending].concat();
        let request = json!({"model": "claude-opus-5-6", "messages": messages}).to_string();
        policy.prune(request.as_bytes(), None, &secateur::Options::default()).unwrap().is_changed()
    };
    assert!(!is_changed(&[said("user")]) && is_changed(&[said("assistant"), said("user")]));
}
