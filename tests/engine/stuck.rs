//! No edit leaves a conversation that its provider refuses, or that cannot be made shorter.

use secateur::{Format, Policy, State};
use serde_json::{Value, json};

use crate::conversation::{Call, Part, Step, Writer, call, prompt, say};
use crate::documents::{bytes, parse, pruned_texts, rule, texts};
use crate::invariants::{FORMATS, NO_RULES, cold};
use crate::validator::{Api, sign_thinking, validate};

fn thinking(block: Value, step: Step) -> Step {
    let Step::Reply { text, calls, .. } = step else { unreachable!() };
    Step::Reply { thinking: Some(block), text, calls }
}

fn send(policy: &Policy, model: &str, steps: &[Step], state: &mut State) -> Vec<u8> {
    let input = bytes(Writer { model, ..Writer::new(Format::Anthropic) }, steps);
    policy.prune(&input, Some(state), &cold()).unwrap().to_vec()
}

fn has_thinking(body: &[u8]) -> bool {
    String::from_utf8_lossy(body).contains("Hm.")
}

fn with_old_thinking() -> Vec<Step> {
    let block = json!({"type": "thinking", "thinking": "Hm.", "signature": "Eq"});
    vec![
        prompt("Go."),
        call("read", json!({}), "old"),
        thinking(block, call("read", json!({}), "ok")),
        say("Done."),
        prompt("And?"),
    ]
}

#[test]
fn thinking_goes_only_where_the_model_is_known_to_allow_that() {
    let removing = Policy::compile("rule forget { select thinking remove }").unwrap();
    let dropping =
        Policy::compile(r#"set signed_thinking = "drop" rule clear { select results replace with "[gone]" }"#).unwrap();
    for model in ["deepseek-v4-pro", "kimi-k3", "minimax-m3", "our-deployment"] {
        for (policy, format) in
            [&removing, &dropping].into_iter().flat_map(|policy| FORMATS.map(|format| (policy, format)))
        {
            let input = bytes(Writer::new(format), &with_old_thinking());
            assert!(
                has_thinking(&policy.prune(&input, None, &cold().model(model)).unwrap().to_vec()),
                "{model}, {format}"
            );
        }
    }
    for policy in [&removing, &dropping] {
        assert!(!has_thinking(&send(policy, "claude-opus-5-6", &with_old_thinking(), &mut State::default())));
    }
}

#[test]
fn removed_thinking_comes_back_for_a_model_that_demands_it() {
    let (removing, mut steps, mut state) =
        (Policy::compile("rule forget { select thinking remove }").unwrap(), with_old_thinking(), State::default());
    assert!(!has_thinking(&send(&removing, "claude-opus-5", &steps, &mut state)));
    steps.extend([say("Yes."), prompt("More.")]);
    assert!(has_thinking(&send(&NO_RULES, "deepseek-v4-pro", &steps, &mut state)));
    assert!(!has_thinking(&send(&NO_RULES, "claude-opus-5", &steps, &mut state)));
}

#[test]
fn thinking_from_a_time_without_us_goes_and_stays_gone() {
    const MODEL: &str = "claude-opus-5-6";
    let (cut, mut state) = (rule("results | where not sent", "{head(3 chars)}"), State::default());
    let mut steps = vec![prompt("Go."), call("read", json!({}), "a long result")];
    send(&cut, MODEL, &steps, &mut state);
    steps.extend([say("Done."), prompt("Go on alone.")]);
    let mut sent = send(&NO_RULES, MODEL, &steps, &mut State::default());
    for kept in 0..3 {
        steps.extend([thinking(sign_thinking(&parse(&sent), "Hm."), say("Done.")), prompt("Go on.")]);
        sent = send(&cut, MODEL, &steps, &mut state);
        validate(Api::Anthropic, &sent).unwrap();
        assert_eq!((texts(&sent)[1].as_str(), String::from_utf8_lossy(&sent).matches("Hm.").count()), ("a l", kept));
    }
}

#[test]
fn a_request_is_a_repeat_only_under_the_same_policy_and_earlier_conversations_keep_their_bytes() {
    let (clear, mut state) = (rule("prompts | where not sent and turn == 1", "[gone]"), State::default());
    let [first, earlier, later] = [&["Hello."][..], &["Hello.", "One."], &["Hello.", "Two."]]
        .map(|prompts| prompts.iter().flat_map(|text| [say("Yes?"), prompt(text)]).skip(1).collect::<Vec<_>>());
    let mut opening = |policy: &Policy, steps: &[Step]| texts(&send(policy, "qwen-house", steps, &mut state)).remove(0);
    assert_eq!([opening(&NO_RULES, &first), opening(&NO_RULES, &earlier)], ["Hello."; 2]);
    assert_eq!([opening(&clear, &first), opening(&clear, &first), opening(&clear, &later)], ["[gone]"; 3]);
    assert_eq!(opening(&clear, &[earlier, vec![say("Yes?"), prompt("More.")]].concat()), "Hello.");
}

#[test]
fn wording_alone_keeps_only_so_much_as_the_users() {
    let (clear, log) = (rule("results", "[gone]"), "09:02 GET /orders 200\n".repeat(5000));
    let kept = |tool: &str, text: String, error: bool| {
        let calls = vec![Call { tool: tool.into(), arguments: json!({}), result: vec![Part::Text(text)], error }];
        pruned_texts(
            &clear,
            &bytes(Writer::new(Format::Anthropic), &[Step::Reply { thinking: None, text: None, calls }]),
        )[0]
        .len()
    };
    let repeated = "user sent the following message: hi\n".repeat(3000);
    for text in [format!("<answer>{log}</answer>"), format!("The user answered: {log}"), repeated] {
        assert!((10_000..13_000).contains(&kept("fetch", text, false)));
    }
    let typed =
        format!("ok\n<system-reminder>\nThe user sent a new message while you were working:\n{log}</system-reminder>");
    assert!(kept("fetch", typed, false) > log.len());
    assert!(kept("ask_followup_question", format!("<answer>{log}</answer>"), false) > log.len());
    assert!(kept("Edit", format!("The user doesn't want to proceed. The user said:\n{log}"), true) > log.len());
}

#[test]
fn a_new_screenshot_is_no_stub() {
    let shot = |text: &str| {
        let result = vec![Part::Text(text.into()), Part::Image];
        let calls = vec![Call { tool: "shot".into(), arguments: json!({"path": "a.png"}), result, error: false }];
        Step::Reply { thinking: None, text: None, calls }
    };
    let (thrifty, mut state) = (Policy::load("thrifty").unwrap(), State::default());
    let mut steps = [
        vec![prompt("Go."), shot("Taken.")],
        vec![call("ls", json!({}), "ok"); 11],
        vec![say("Done."), prompt("And?")],
    ]
    .concat();
    let images = |sent: Vec<u8>| String::from_utf8(sent).unwrap().matches("iVBOR").count();
    assert_eq!(images(send(&thrifty, "claude-opus-5", &steps, &mut state)), 0);
    steps.push(shot("The page is unchanged since the last one."));
    assert_eq!(images(send(&thrifty, "claude-opus-5", &steps, &mut state)), 1);
}

#[test]
fn a_codex_header_counts_after_a_command_of_any_length() {
    for command in ["ls".to_owned(), "cat <<EOF\nExit code: 0\n".to_owned() + &"a line\n".repeat(200)] {
        let text = format!(
            "Command: {command}\nChunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\nNo."
        );
        let input = bytes(Writer::new(Format::Codex), &[call("exec_command", json!({"cmd": command}), &text)]);
        assert_eq!(pruned_texts(&rule("results", "{outcome}"), &input), ["failed with exit code 2"]);
    }
}
