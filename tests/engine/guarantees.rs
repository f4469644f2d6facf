//! The guarantees that one request can show, over every format. `sessions` has the rest.

use std::process::Command;

use proptest::prelude::*;
use secateur::{Format, Options, Policy, State};
use serde_json::{Value, json};

use crate::conversation::{FILE, Step, Writer, call, prompt, say};
use crate::documents::{HOLE, Spelling, bytes, is_log, parse, pruned_texts, rule, take_items, texts};
use crate::generate::{self, any_policy, compile, config, conversation, spelling};
use crate::invariants::{FORMATS, NO_RULES, api, check_document, cold};
use crate::validator::validate;

/// A model that binds thinking to the history before it, and one that does not.
const BOUND: &str = "claude-opus-5-6";
const UNBOUND: &str = "qwen-house";

fn small_window() -> Options {
    cold().window(200).model(UNBOUND)
}

/// The rest of an Anthropic request. A reply that held only thinking is left out whole.
fn without_items_and_thinking(mut request: Value) -> Value {
    take_items(&mut request);
    request["messages"].as_array_mut().unwrap().retain_mut(|message| {
        let Some(blocks) = message["content"].as_array_mut() else { return true };
        blocks.retain(|block| block["type"] != "thinking");
        !blocks.is_empty()
    });
    request
}

fn prune(policy: &Policy, input: &[u8]) -> Vec<u8> {
    policy.prune(input, None, &small_window()).unwrap().to_vec()
}

fn marked(format: Format) -> Writer<'static> {
    Writer { marks: true, ..Writer::new(format) }
}

/// The JSON values that stand between these stretches of text, which must be all that there is.
pub fn between<'t>(frames: &[&str], mut text: &'t str) -> Vec<&'t str> {
    let mut found = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        if index > 0 {
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
            values.next().unwrap().unwrap();
            let (value, rest) = text.split_at(values.byte_offset());
            found.push(value);
            text = rest;
        }
        text = text.strip_prefix(frame).unwrap_or_else(|| panic!("expected {frame:?} at {text:?}"));
    }
    assert_eq!(text, "");
    found
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn bytes_outside_the_edits_stay(steps in conversation(false), policy in any_policy(), spelling in spelling()) {
        let policy = compile(&policy, "keep");
        for format in FORMATS {
            let mut document = marked(format).document(&steps);
            let input = spelling.write(&document, is_log(format));
            prop_assert_eq!(prune(&NO_RULES, input.as_bytes()), input.as_bytes());

            let pruned = policy.prune(input.as_bytes(), None, &small_window()).unwrap();
            let output = String::from_utf8(pruned.to_vec()).unwrap();
            let before = take_items(&mut document);
            let skeleton = spelling.write(&document, is_log(format));
            let frames: Vec<&str> = skeleton.split(&spelling.string(HOLE)).collect();
            let contents = between(&frames, &input).into_iter().zip(between(&frames, &output));
            let after = take_items(&mut parse(output.as_bytes()));
            let changed = before.iter().zip(&after).filter(|(before, after)| before != after).count();
            prop_assert!(changed <= pruned.decisions().new_edits());
            // A Gemini result has two places, its response and its media.
            let places = if format == Format::Gemini { 2 } else { 1 };
            prop_assert!(contents.filter(|(before, after)| before != after).count() <= places * pruned.decisions().new_edits());
        }
    }

    #[test]
    fn only_text_and_images_of_items_change(steps in conversation(false), policy in any_policy()) {
        let policy = compile(&policy, "keep");
        for (format, model) in FORMATS.into_iter().flat_map(|format| [(format, UNBOUND), (format, BOUND)]) {
            let input = bytes(marked(format), &steps);
            let output = policy.prune(&input, None, &small_window().model(model)).unwrap().to_vec();
            let (mut before, mut after) = (parse(&input), parse(&output));
            let (items_before, items_after) = (take_items(&mut before), take_items(&mut after));
            prop_assert_eq!(before, after);
            for (before, after) in items_before.iter().zip(&items_after) {
                for lasting in [FILE, "cache_control"] {
                    let [before, after] = [before, after].map(|item| item.to_string().matches(lasting).count());
                    prop_assert_eq!(before, after, "{} in {}", lasting, format);
                }
            }
        }
    }

    /// The conversation ends with an edit that signed thinking follows, so there is always some to drop.
    #[test]
    fn dropping_bound_thinking_changes_nothing_else_outside_the_items(mut steps in conversation(false), policy in any_policy()) {
        let policy = format!(r#"{policy} rule ending despite all {{ select results | where tool like "newest" replace with "[{{turns}}]" }}"#);
        let thinking = Some(json!({"type": "thinking", "thinking": "The last thought.", "signature": "EqEE"}));
        let thoughtful = Step::Reply { thinking, text: Some("Done.".into()), calls: Vec::new() };
        steps.extend([call("newest", json!({}), "output"), thoughtful, prompt("Go on.")]);
        let input = bytes(marked(Format::Anthropic), &steps);
        let output = compile(&policy, "drop").prune(&input, None, &small_window().model(BOUND)).unwrap().to_vec();
        prop_assert!(!String::from_utf8_lossy(&output).contains("The last thought."));
        let [before, after] = [input, output].map(|request| without_items_and_thinking(parse(&request)));
        prop_assert_eq!(before, after);
    }

    #[test]
    fn a_valid_request_stays_valid(steps in conversation(false), policy in any_policy()) {
        let policy = compile(&policy, "keep");
        for format in FORMATS {
            let input = bytes(marked(format), &steps);
            let output = prune(&policy, &input);
            for (before, after) in texts(&input).into_iter().zip(texts(&output)) {
                prop_assert!(before == after || !after.trim().is_empty());
                prop_assert!(!after.contains(char::REPLACEMENT_CHARACTER));
            }
            if let Some(api) = api(format) {
                validate(api, &input).unwrap();
                validate(api, &output).unwrap();
            }
        }
    }

    #[test]
    fn the_same_input_gives_the_same_output_and_state(steps in conversation(false), policy in any_policy()) {
        let policies = [compile(&policy, "keep"), compile(&policy, "keep")];
        for format in FORMATS {
            let input = bytes(marked(format), &steps);
            let [first, second] = policies.each_ref().map(|policy| {
                let mut state = State::default();
                let pruned = policy.prune(&input, Some(&mut state), &small_window()).unwrap();
                (pruned.to_vec(), json!(pruned.decisions()), state.to_json())
            });
            prop_assert_eq!(first, second);
        }
    }

    #[test]
    fn a_conversations_text_is_no_template_and_no_pattern(text in generate::text()) {
        let (whole, matched) = (rule("results", "<{text}|{args.note}>"), Policy::compile(
            r#"rule probe { select results | where text contains args.note replace /^(?s:.)/ with "{args.note}$0" }"#,
        ).unwrap());
        let steps = [prompt("Go."), call("read", json!({"note": text}), &text)];
        for format in FORMATS {
            let input = bytes(Writer::new(format), &steps);
            prop_assert_eq!(&pruned_texts(&whole, &input)[1], &format!("<{text}|{text}>"));
            let rest: String = text.chars().skip(1).collect();
            prop_assert_eq!(&pruned_texts(&matched, &input)[1], &format!("{text}$0{rest}"));
        }
    }

    #[test]
    fn every_format_gets_the_same_edits(steps in conversation(true), policy in any_policy()) {
        let policy = compile(&policy, "keep");
        let outcomes = FORMATS.map(|format| {
            let input = bytes(Writer::new(format), &steps);
            let pruned = policy.prune(&input, None, &small_window()).unwrap();
            (texts(&pruned.to_vec()), pruned.decisions().to_string())
        });
        for (outcome, format) in outcomes.iter().zip(FORMATS) {
            prop_assert_eq!(outcome, &outcomes[0], "{}", format);
        }
    }

    #[test]
    fn every_spelling_gets_the_same_edits_and_state(steps in conversation(false), policy in any_policy(), spelling in spelling()) {
        let policy = compile(&policy, "keep");
        for format in FORMATS {
            let document = marked(format).document(&steps);
            let [plain, other] = [Spelling::default(), spelling].map(|spelling| {
                let (input, mut state) = (spelling.write(&document, is_log(format)), State::default());
                let pruned = policy.prune(input.as_bytes(), Some(&mut state), &small_window()).unwrap();
                (parse(&pruned.to_vec()), json!(pruned.decisions()), state.to_json())
            });
            prop_assert_eq!(plain, other);
        }
    }

    #[test]
    fn a_damaged_document_is_refused_or_pruned_soundly(steps in conversation(false), at: prop::sample::Index, scrap in prop::sample::select(vec![json!(null), json!(7), json!(""), json!([]), json!({}), json!([null])])) {
        for format in FORMATS {
            let mut document = marked(format).document(&steps);
            let mut pointers = Vec::new();
            all_pointers(&document, "", &mut pointers);
            *document.pointer_mut(at.get::<String>(&pointers)).unwrap() = scrap.clone();
            check_document(Spelling::default().write(&document, is_log(format)).as_bytes(), None);
        }
    }
}

fn all_pointers(value: &Value, pointer: &str, found: &mut Vec<String>) {
    let elements = value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (index.to_string(), child));
    for (key, child) in elements.chain(value.as_object().into_iter().flatten().map(|(key, child)| (key.clone(), child)))
    {
        found.push(format!("{pointer}/{key}"));
        all_pointers(child, &format!("{pointer}/{key}"), found);
    }
}

proptest! {
    #![proptest_config(config(3))]

    #[test]
    fn the_input_file_is_never_written(mut steps in conversation(false)) {
        steps.extend::<[Step; 3]>([call("read", json!({}), &"long ".repeat(50)), say("Done."), prompt("Thanks.")]);
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("small.prune"), generate::SMALL_DEFAULT).unwrap();
        for format in FORMATS {
            let (path, input) = (folder.path().join("input"), bytes(Writer::new(format), &steps));
            std::fs::write(&path, &input).unwrap();
            let written = path.metadata().unwrap().modified().unwrap();
            // Not even when it is named as the state.
            for (state, status) in [(format.to_string(), 0), ("input".to_owned(), 2)] {
                let arguments = ["apply", "input", "--policy=small.prune", "--idle=1h", "--window=10", "--state", &state];
                let output = Command::new(env!("CARGO_BIN_EXE_secateur")).args(arguments).current_dir(&folder).output().unwrap();
                prop_assert_eq!(output.status.code(), Some(status));
                prop_assert_ne!(&output.stdout, &input);
            }
            prop_assert_eq!((std::fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap()), (input, written));
        }
    }
}
