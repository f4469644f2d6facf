//! What a guard takes out stays out, wherever it stands, and all else stays as it was.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::{collection::vec, sample::select};
use secateur::{Bookmark, Format, Policy, Replay, State};
use serde_json::{Value, json};

use crate::conversation::{Step, Writer, call, prompt, say};
use crate::documents::{Spelling, bytes, is_log, parse, pruned_texts, texts};
use crate::generate::{compile, config, conversation, policy_with_parts, spelling};
use crate::invariants::{FORMATS, NO_RULES, api, cold};
use crate::secrets::{GUARDS, SECRET, plant, shows};
use crate::validator::{Api, sign_thinking, validate};

const BOUND: &str = "claude-opus-5-6";

fn guard() -> Policy {
    Policy::compile(GUARDS[0]).unwrap()
}

fn send(policy: &Policy, body: &Value, state: Option<&mut State>) -> Value {
    parse(&policy.prune(body.to_string().as_bytes(), state, &cold()).unwrap().to_vec())
}

fn anthropic(steps: &[Step]) -> Value {
    Writer { model: BOUND, ..Writer::new(Format::Anthropic) }.document(steps)
}

/// A reply whose thinking is signed over a request as it was sent.
fn signed_reply(sent: &Value) -> Step {
    Step::Reply { thinking: Some(sign_thinking(sent, "Hm.")), text: Some("Done.".into()), calls: Vec::new() }
}

proptest! {
    #![proptest_config(config(150))]

    /// Each request is sent twice, and a request that starts later in the conversation is a compaction.
    #[test]
    fn no_secret_reaches_the_provider_the_state_or_a_report(
        (steps, format, spelling) in (conversation(false), select(&FORMATS[..]), spelling()),
        (rules, guard, is_guard_first) in (policy_with_parts(), select(&GUARDS[..]), any::<bool>()),
        picks in vec(any::<u32>(), 1..4),
    ) {
        let policy = compile(&if is_guard_first { format!("{guard} {rules}") } else { format!("{rules} {guard}") }, "drop");
        let (mut state, mut bookmark, options) = (State::default(), Bookmark::default(), cold().window(200).explain());
        let compacted = [&[prompt("So far, so good.")], &steps[steps.len() / 2..]].concat();
        for steps in (1..=steps.len()).map(|length| &steps[..length]).chain([&compacted[..]]) {
            let mut document = Writer::new(format).document(steps);
            picks.iter().for_each(|pick| plant(&mut document, *pick as usize));
            let input = spelling.write(&document, is_log(format));
            prop_assert!(shows(input.as_bytes()));
            let options = options.clone().format(format);
            let first = policy.prune_from(&mut bookmark, input.as_bytes(), Some(&mut state), &options).unwrap();
            let output = first.to_vec();
            prop_assert!(!shows(&output), "{}", String::from_utf8_lossy(&output));
            prop_assert!(!shows(json!(first.decisions()).to_string().as_bytes()));
            if let Some(api) = api(format).filter(|api| validate(*api, input.as_bytes()).is_ok()) {
                prop_assert!(validate(api, &output).is_ok(), "{:?}", validate(api, &output));
            }
            state = State::from_json(state.to_json().as_bytes()).unwrap();
            let repeated = policy.prune(input.as_bytes(), Some(&mut state), &options).unwrap().to_vec();
            prop_assert_eq!(String::from_utf8_lossy(&repeated), String::from_utf8_lossy(&output));
        }
        prop_assert!(!shows(state.to_json().as_bytes()));
    }

    #[test]
    fn a_guard_changes_its_matches_and_no_other_byte(
        (steps, format) in (conversation(true), select(&FORMATS[..])),
        pick in 0..1000_usize,
    ) {
        let mut document = Writer::new(format).document(&steps);
        plant(&mut document, pick);
        let input = Spelling::default().write(&document, is_log(format));
        prop_assume!(input.contains(SECRET));
        let output = guard().prune(input.as_bytes(), None, &cold().format(format)).unwrap().to_vec();
        prop_assert_eq!(String::from_utf8(output).unwrap(), input.replace(SECRET, "[key]"));
    }
}

#[test]
fn what_is_no_text_for_the_model_stays() {
    let digits =
        Policy::compile(r#"rule digits despite all { select prompts + results replace /[0-9]{2}|AAAA/ with "N" }"#)
            .unwrap();
    let body = |text: &str| {
        let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgoAAAANSUhEUg11"}});
        json!({
            "model": "claude-sonnet-4-5-20250929",
            "anthropic_version": "vertex-2023-10-16",
            "mcp_servers": [{"url": "https://a.example:8443", "authorization_token": "t12"}],
            "system": text,
            "tools": [{"name": "get_42", "description": text, "input_schema": {"maxLength": "12", "examples": [{"id": text}]}}],
            "messages": [
                {"role": "user", "content": [image, {"type": "image", "source": {"type": "url", "url": "https://a.example/12.png"}}, {"type": "text", "text": text, "cache_control": {"ttl": "30m"}}]},
                {"role": "assistant", "content": [
                    {"type": "thinking", "thinking": "Is it 12?", "signature": "Eq99"},
                    {"type": "text", "text": "It is 12."},
                    {"type": "tool_use", "id": "toolu_12", "name": "get_42", "input": {"number": "12"}},
                ]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_12", "content": text}]},
            ],
        })
    };
    assert_eq!(send(&digits, &body("Room 12"), None), body("Room N"));
}

#[test]
fn a_text_file_in_a_code_page_keeps_its_other_bytes() {
    let body = |secret: &str| {
        let data = BASE64_STANDARD.encode([b"caf\xe9;", secret.as_bytes(), b";a;row;of;a;table\r\n"].concat());
        json!({"contents": [{"role": "user", "parts": [{"inlineData": {"mimeType": "text/csv", "data": data}}]}]})
    };
    assert_eq!(send(&guard(), &body(SECRET), None), body("[key]"));
}

#[test]
fn a_result_that_is_json_is_searched_whole_and_string_by_string() {
    let rules = r#"rule keys despite all {
        select results
        replace /\bsk-\w+/ with "[key]"
        replace /"pin":\d+/ with "\"pin\":0"
    }"#;
    let response = json!({"id": format!("Ours:\n{SECRET}"), "pin": 1234});
    let body =
        json!({"contents": [{"role": "user", "parts": [{"functionResponse": {"name": "a", "response": response}}]}]});
    let sent = send(&Policy::compile(rules).unwrap(), &body, None);
    assert_eq!(
        sent["contents"][0]["parts"][0]["functionResponse"]["response"],
        json!({"output": r#"{"id":"Ours:\n[key]","pin":0}"#})
    );
}

#[test]
fn the_tool_the_arguments_a_parameter_and_the_model_narrow_a_guard() {
    let steps =
        [prompt(SECRET), call("bash", json!({}), SECRET), call("read", json!({"path": ".env"}), SECRET), say("Ok.")];
    for (gate, selection, redacted) in [
        ("true", r#"results | where tool like "bash""#, [false, true, false]),
        ("true", r#"results | where not sent and path like "*.env""#, [false, false, true]),
        ("true", "prompts", [true, false, false]),
        ("hides", "prompts + results", [false; 3]),
        (r#"model like "qwen*""#, "prompts + results", [true; 3]),
        (r#"not model like "qwen*""#, "prompts + results", [false; 3]),
    ] {
        let rules = format!(
            "param hides = false when {gate} {{ rule keys despite all {{ select {selection} replace /sk-\\w+/ with \"[key]\" }} }}"
        );
        for format in FORMATS {
            let (input, options) = (bytes(Writer::new(format), &steps), cold().model("qwen-house"));
            let output = Policy::compile(&rules).unwrap().prune(&input, None, &options).unwrap().to_vec();
            assert_eq!(
                texts(&output),
                redacted.map(|is_redacted| if is_redacted { "[key]" } else { SECRET }),
                "{rules}"
            );
        }
    }
}

#[test]
fn a_rule_cannot_quote_a_secret_from_a_call() {
    let policy =
        Policy::compile(&format!("{} rule r {{ select results replace with \"[Ran {{args.command}}]\" }}", GUARDS[0]));
    let input = bytes(Writer::new(Format::Pi), &[call("bash", json!({"command": format!("use {SECRET}")}), "ok")]);
    assert_eq!(pruned_texts(&policy.unwrap(), &input), ["[Ran use [key]]"]);
}

#[test]
fn thinking_goes_only_where_a_record_shows_that_it_was_signed_over_the_secret() {
    for (first_policy, keeps_thinking) in [(&guard(), true), (&*NO_RULES, false)] {
        let (mut steps, mut state) = (vec![prompt(&format!("Use {SECRET}."))], State::default());
        steps.extend([signed_reply(&send(first_policy, &anthropic(&steps), Some(&mut state))), prompt("Go on.")]);
        if keeps_thinking {
            state = State::default();
        }
        for _ in 0..3 {
            let sent = send(&guard(), &anthropic(&steps), Some(&mut state));
            validate(Api::Anthropic, sent.to_string().as_bytes()).unwrap();
            assert!(!shows(sent.to_string().as_bytes()));
            assert_eq!(sent["messages"][1]["content"][0]["type"] == "thinking", keeps_thinking);
            steps.extend([signed_reply(&sent), prompt("And?")]);
        }
    }
}

#[test]
fn a_new_guard_keeps_the_earlier_edits_and_redacts_them() {
    let cut = Policy::compile("rule cut { select results | where not sent replace with head(25 chars) }").unwrap();
    let (mut steps, mut state) =
        (vec![prompt(SECRET), call("bash", json!({}), &format!("{SECRET} then a long tail"))], State::default());
    send(&cut, &anthropic(&steps), Some(&mut state));
    steps.extend([say("Done."), prompt("Go on.")]);
    let sent = send(&guard(), &anthropic(&steps), Some(&mut state));
    assert_eq!(texts(sent.to_string().as_bytes()), ["[key]", "[key] then ", "Go on."]);
}

#[test]
fn a_redacted_item_stays_so_after_its_guard_has_left_the_policy() {
    let (mut steps, mut state) = (vec![prompt(SECRET)], State::default());
    steps.extend([signed_reply(&send(&guard(), &anthropic(&steps), Some(&mut state))), prompt("Go on.")]);
    let sent = send(&NO_RULES, &anthropic(&steps), Some(&mut state)).to_string();
    assert!(!shows(sent.as_bytes()) && sent.contains("Hm.") && validate(Api::Anthropic, sent.as_bytes()).is_ok());
}

#[test]
fn a_servers_tool_is_redacted_and_its_reply_loses_only_bound_thinking() {
    let body = |model: &str, found: &str, thinks: bool| {
        let thinking = thinks.then(|| json!({"type": "thinking", "thinking": "Hm.", "signature": "Eq"}));
        let result =
            json!({"type": "mcp_tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": found}]});
        let reply = json!({"role": "assistant", "content": Vec::from_iter([result].into_iter().chain(thinking))});
        json!({"model": model, "messages": [{"role": "user", "content": "Look."}, reply, {"role": "user", "content": "And?"}]})
    };
    assert_eq!(send(&guard(), &body(BOUND, SECRET, true), None), body(BOUND, "[key]", false));
    assert_eq!(send(&guard(), &body("claude-opus-5", SECRET, true), None), body("claude-opus-5", "[key]", true));
}

#[test]
fn a_log_of_requests_is_redacted_alike_in_each_copy() {
    let rules = r#"rule keys despite all { select results | where tool like "bash" replace /sk-\w+/ with "[key]" }"#;
    let steps = [
        prompt("Go."),
        call("bash", json!({}), SECRET),
        call("read", json!({}), SECRET),
        call("read", json!({}), "ok"),
    ];
    let log: String = (1..=4).map(|length| format!("{}\n", json!({"request": anthropic(&steps[..length])}))).collect();
    let snapshot = Replay::new(log.as_bytes(), &cold()).unwrap().snapshot(&Policy::compile(rules).unwrap());
    assert!(
        snapshot.starts_with("requests: 4 requests, 1 round, 1 edit") && snapshot.contains("keys: #1 bash 19 -> 5"),
        "{snapshot}"
    );
}

#[test]
fn a_damaged_line_of_a_log_is_redacted_too() {
    let log = String::from_utf8(bytes(Writer::new(Format::ClaudeCode), &[prompt("Go."), say("Done.")])).unwrap();
    let torn = format!("{log}\n{{\"type\":\"user\",\"message\":{{\"content\":\"{SECRET} and");
    assert_eq!(
        guard().prune(torn.as_bytes(), None, &cold()).unwrap().to_vec(),
        torn.replace(SECRET, "[key]").as_bytes()
    );
}

#[test]
fn no_report_of_simulate_quotes_a_secret_although_one_policy_has_no_guard() {
    let steps = [
        prompt(&format!("{} {SECRET}", "word ".repeat(11))),
        call("bash", json!({}), &format!("{SECRET} tail")),
        say("Ok."),
        prompt("Go on."),
    ];
    let cut = b"rule cut { select results | where not sent replace with head(21 chars) }";
    let folder = crate::commands::folder(&[
        ("log.json", &bytes(Writer::new(Format::Anthropic), &steps)),
        ("guard.prune", GUARDS[0].as_bytes()),
        ("cut.prune", cut),
    ]);
    let arguments = "simulate log.json -p guard.prune -p cut.prune --logs --html page.html --trace edits";
    let ran = crate::commands::run_in(&folder, &Vec::from_iter(arguments.split(' ')), b"");
    let written = ["page.html", "edits"].map(|name| std::fs::read_to_string(folder.path().join(name)).unwrap());
    assert!(ran.stdout.contains("word word") && written[1].contains("[redacted] t"), "{ran:?} {written:?}");
    assert!(!shows([ran.stdout, ran.stderr, written.concat()].concat().as_bytes()));
}

#[test]
fn a_guard_judges_each_item_as_it_came() {
    let rules = r#"rule keys despite all { select prompts | where not edited replace /sk-\w+/ with "[key]" }"#;
    let sent = send(&Policy::compile(rules).unwrap(), &anthropic(&[prompt("Use sk-0123.")]), None);
    assert!(sent.to_string().contains("Use [key]."), "{sent}");
}

#[test]
fn a_text_file_is_redacted_in_any_base64_and_in_utf_16() {
    let body = |data: String| json!({"contents": [{"role": "user", "parts": [{"inlineData": {"mimeType": "text/plain", "data": data}}]}]});
    let text = format!("???>>>~~~ {SECRET}");
    let wide: Vec<u8> = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for data in [base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(&text), BASE64_STANDARD.encode(wide)] {
        assert_eq!(send(&guard(), &body(data), None), body(BASE64_STANDARD.encode("???>>>~~~ [key]")));
    }
}

#[test]
fn thinking_goes_once_when_a_new_guard_reaches_text_that_no_edit_holds() {
    let document = json!({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": SECRET}});
    let body = |steps: &[Step]| {
        let mut body = anthropic(steps);
        body["messages"][0]["content"] = json!([document, {"type": "text", "text": "Read it."}]);
        body
    };
    let (mut steps, mut state) = (vec![prompt("Read it.")], State::default());
    steps.extend([signed_reply(&send(&NO_RULES, &body(&steps), Some(&mut state))), prompt("Go on.")]);
    for round in 0..3 {
        let sent = send(&guard(), &body(&steps), Some(&mut state)).to_string();
        validate(Api::Anthropic, sent.as_bytes()).unwrap();
        assert_eq!((shows(sent.as_bytes()), sent.matches("signature").count()), (false, round));
        steps.extend([signed_reply(&parse(sent.as_bytes())), prompt("And?")]);
    }
}

#[test]
fn a_secret_in_a_later_message_costs_a_replay_no_thinking() {
    let mut steps = vec![prompt("Hello.")];
    for said in ["Go on.", "And?", SECRET, "Well?"] {
        steps.extend([signed_reply(&anthropic(&steps)), prompt(said)]);
    }
    let lost =
        r#"rule lost { select prompts | where not sent and count(thinking | where edited) > 0 replace with "-" }"#;
    let (input, policy) = (anthropic(&steps).to_string(), Policy::compile(&format!("{} {lost}", GUARDS[0])).unwrap());
    let snapshot = Replay::new(input.as_bytes(), &cold()).unwrap().snapshot(&policy);
    assert!(snapshot.contains("keys: #3") && !snapshot.contains("lost"), "{snapshot}");
}
