//! What a client sends in the user's name is no new turn: a tool's media, and a request for a summary.

use secateur::{Format, Policy, State};
use serde_json::{Value, json};

use crate::conversation::{Part, Step, Writer, call, prompt, say};
use crate::documents::{bytes, is_log};
use crate::invariants::{FORMATS, cold};

const AT_NEW_TURN: &str = r#"when new_turn { rule clear { select results | where sent replace with "[gone]" } }"#;
const CLAUDE_CODE: &str = "CRITICAL: Respond with TEXT ONLY. Do NOT call any tools.";

fn history() -> Vec<Step> {
    vec![prompt("Go."), call("read", json!({}), "a first result"), call("read", json!({}), "a second result")]
}

fn cleared(body: &Value, window: u32, state: Option<&mut State>) -> usize {
    let input = body.to_string();
    let pruned = Policy::compile(AT_NEW_TURN).unwrap().prune(input.as_bytes(), state, &cold().window(window)).unwrap();
    String::from_utf8(pruned.to_vec()).unwrap().matches("[gone]").count()
}

#[test]
fn a_tools_media_in_a_user_message_begins_no_turn() {
    let policy = Policy::compile(AT_NEW_TURN).unwrap();
    for format in FORMATS.into_iter().filter(|format| !is_log(*format)) {
        for (opening, is_new_turn) in [
            ("<pyai:tool_result tool_name=\"shot\">", false),
            ("This is file 7998b9:", false),
            ("Attached image(s) from tool result:", false),
            ("Stop, and look at this.", true),
        ] {
            let steps = [history(), vec![Step::Prompt(vec![Part::Text(opening.into()), Part::Image])]].concat();
            let input = bytes(Writer::new(format), &steps);
            assert_eq!(policy.prune(&input, None, &cold()).unwrap().is_changed(), is_new_turn, "{format}: {opening}");
        }
    }
}

#[test]
fn a_request_for_a_summary_gets_no_new_edit_unless_it_would_not_fit() {
    let with =
        |format, last: &str| Writer::new(format).document(&[history(), vec![say("Done."), prompt(last)]].concat());
    let with_system = |format, pointer: &str, system: &str| {
        let mut body = with(format, "Sum it up.");
        *body.pointer_mut(pointer).unwrap() = system.into();
        body
    };
    let mut triggered = with(Format::OpenAiResponses, "Go on.");
    triggered["input"].as_array_mut().unwrap().push(json!({"type": "compaction_trigger"}));
    for body in [
        with(Format::Anthropic, CLAUDE_CODE),
        with(Format::OpenAiResponses, "You are performing a CONTEXT CHECKPOINT COMPACTION. Write a handoff."),
        triggered,
        with_system(Format::Anthropic, "/system", "You are a context summarization assistant."),
        with_system(Format::OpenAiChat, "/messages/0/content", "You are a context summarization agent."),
        with_system(Format::Gemini, "/systemInstruction/parts/0/text", "Write a <state_snapshot>."),
    ] {
        assert_eq!([cleared(&body, 100_000, None), cleared(&body, 10, None)], [0, 2], "{body}");
    }
}

#[test]
fn a_marker_anywhere_else_is_only_a_quotation() {
    let steps = [
        prompt(CLAUDE_CODE),
        call("read", json!({}), CLAUDE_CODE),
        say("Done."),
        prompt(&format!("What is {CLAUDE_CODE}")),
    ];
    assert_eq!(cleared(&Writer::new(Format::Anthropic).document(&steps), 100_000, None), 1);
}

#[test]
fn a_request_for_a_summary_keeps_the_edits_of_the_prompt_that_it_is_added_to() {
    let (mut state, writer) = (State::default(), Writer::new(Format::Anthropic));
    let ending_with = |texts: &[&str]| {
        let last = Step::Prompt(texts.iter().map(|text| Part::Text((*text).into())).collect());
        writer.document(&[history(), vec![say("Done."), last]].concat())
    };
    assert_eq!(cleared(&ending_with(&["Go on."]), 100_000, Some(&mut state)), 2);
    assert_eq!(cleared(&ending_with(&["Go on.", CLAUDE_CODE]), 100_000, Some(&mut state)), 2);
}
