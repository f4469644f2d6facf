//! What the user said inside a tool result outlasts every policy, and can still be redacted.

use proptest::prelude::*;
use secateur::{Format, Policy};
use serde_json::json;

use crate::conversation::{Writer, call, prompt, say};
use crate::documents::{bytes, pruned_texts, report, rule, texts};
use crate::generate::{self, config};
use crate::invariants::{FORMATS, cold};

/// As each harness writes it. `@` is the user's text.
const APPENDED: [&str; 8] = [
    "<system-reminder>\nThe user sent a new message while you were working:\n@\n\nIMPORTANT: Do not ignore it.\n</system-reminder>",
    "<system-reminder>\nThe user sent the following message:\n@\n</system-reminder>",
    "The user sent the following message: @",
    "[OUT-OF-BAND USER MESSAGE — a direct message from the user]\n@\n[/OUT-OF-BAND USER MESSAGE]",
    "The user provided the following feedback:\n<feedback>\n@\n</feedback>",
    "The user approved this operation and provided the following context:\n<feedback>\n@\n</feedback>",
    r"<system-reminder>\nThe user sent a new message while you were working:\n@\n</system-reminder>",
    "[User message received during tool execution]: @",
];
const WHOLE: [&str; 6] = [
    "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n@",
    "User has answered your questions: \"Which?\"=\"@\".",
    "The user rejected permission to use this specific tool call with the following feedback: @",
    "User rejected the tool call for `run` with reason: @",
    "<answer>\n@\n</answer>",
    r#"{"status":"denied","message":"The user denied this operation","feedback":"@"}"#,
];
const WORDS: &str = "Leave billing alone; use sk_mine.";

fn result_under(policy: &Policy, format: Format, tool: &str, result: &str) -> String {
    let input = bytes(Writer::new(format), &[prompt("Go."), call(tool, json!({}), result), say("Done.")]);
    pruned_texts(policy, &input).remove(1)
}

#[test]
fn a_replacement_is_of_the_tools_output_and_the_users_words_follow_it() {
    let policy = rule("results", "[{length}: {tail(6)}]");
    for (format, frame) in FORMATS.into_iter().flat_map(|format| APPENDED.map(|frame| (format, frame))) {
        let said = frame.replace('@', WORDS);
        let sent = result_under(&policy, format, "run", &format!("some output\n\n{said}"));
        assert_eq!(sent, format!("[11: output]\n\n{said}"), "{format}");
    }
    let approved = format!("{{\"status\":\"approved\",\"message\":\"The user approved it\",\"feedback\":\"{WORDS}\"}}");
    let sent = result_under(&rule("results", "[gone]"), Format::Anthropic, "run", &format!("{approved}\n\noutput"));
    assert_eq!(sent, format!("[gone]\n\n{approved}"));
}

#[test]
fn a_result_that_is_all_the_users_is_not_replaced() {
    let policy = rule("results", "[gone]");
    for (tool, frame) in WHOLE.map(|frame| ("run", frame)).into_iter().chain([("request_user_input", "{\"a\": \"@\"}")])
    {
        let said = frame.replace('@', WORDS);
        assert_eq!(result_under(&policy, Format::OpenAiChat, tool, &said), said);
        let input = bytes(Writer::new(Format::Pi), &[call(tool, json!({}), &said)]);
        assert_eq!(
            report(&policy, &input, &cold())["steps"][0]["skipped"][0]["reason"],
            "it holds only what the user said"
        );
    }
}

#[test]
fn a_regex_redacts_among_the_users_words_and_a_later_replacement_does_not_undo_that() {
    let policy = r#"rule redact { select results replace /sk_\w+/ with "[key]" } rule clear { select results replace with "[gone]" }"#;
    let policy = Policy::compile(policy).unwrap();
    for frame in APPENDED {
        let sent = result_under(&policy, Format::Anthropic, "run", &format!("output\n{}", frame.replace('@', WORDS)));
        assert_eq!(sent, format!("[gone]\n\n{}", frame.replace('@', "Leave billing alone; use [key].")));
    }
    let sent = result_under(&policy, Format::Anthropic, "run", &WHOLE[0].replace('@', "sk_mine"));
    assert_eq!(sent, WHOLE[0].replace('@', "[key]"));
}

#[test]
fn a_redaction_runs_after_a_skipped_clause_and_on_the_users_first_word() {
    let policy = r#"rule cut { select results replace with head(20) replace /(^|\s)sk_\w+/ with "[key]" }"#;
    let policy = Policy::compile(policy).unwrap();
    assert_eq!(result_under(&policy, Format::Pi, "ask_user", "sk_mine is the key"), "[key] is the key");
    let said = APPENDED[0].replace('@', "sk_mine");
    let sent = result_under(&policy, Format::Pi, "run", &format!("output\n\n{said}"));
    assert_eq!(sent, format!("output\n\n{}", said.replace("sk_mine", "[key]")));
}

#[test]
fn a_regex_that_runs_over_the_users_words_from_outside_spares_them() {
    let said = APPENDED[0].replace('@', WORDS);
    for (regex, expected) in [
        (r"(?s).+", format!("-{said}")),
        (r"(?s)<system-reminder>.*?<\/system-reminder>", format!("before\n{said}\nafter")),
        (r"(?s)use .*", format!("before\n{}-</system-reminder>", &said[..said.find("use sk").unwrap()])),
    ] {
        let policy = Policy::compile(&format!("rule wide {{ select results replace /{regex}/ with \"-\" }}")).unwrap();
        assert_eq!(result_under(&policy, Format::Pi, "run", &format!("before\n{said}\nafter")), expected, "{regex}");
    }
}

#[test]
fn other_reminders_and_a_mere_mention_go_with_the_rest() {
    let policy = rule("results", "[gone]");
    for result in [
        "output\n<system-reminder>\nThe task list is empty.\n</system-reminder>",
        r#"let opening = "The user sent a new message while you were working:\n";"#,
        "The user doesn't want to proceed with this tool use. Stop and wait.",
    ] {
        assert_eq!(result_under(&policy, Format::Anthropic, "run", result), "[gone]");
    }
}

#[test]
fn the_engine_and_policies_know_the_same_asking_tools() {
    let (clear, mark) = (rule("results", "[gone]"), rule("results | where tool like asking_tools", "[gone]"));
    for (tool, asks) in [("AskUserQuestion", true), ("ask_user_choice", true), ("question", true), ("ask", false)] {
        assert_eq!(result_under(&clear, Format::Anthropic, tool, WORDS) == WORDS, asks, "{tool}");
        // The rule's edit is skipped, so only the report shows that it selected the result.
        let input = bytes(Writer::new(Format::Anthropic), &[prompt("Go."), call(tool, json!({}), WORDS)]);
        let pruned = mark.prune(&input, None, &cold().explain()).unwrap();
        assert_eq!(json!(pruned.decisions()).to_string().contains("it holds only what the user said"), asks, "{tool}");
    }
}

#[test]
fn a_policys_own_asking_tools_win_in_that_policy_alone() {
    let own = r#"extends "instructions" let asking_tools = ["run"]
        rule clear { select results | where tool like asking_tools replace with "[gone]" }
        rule redact { select results replace /billing/ with "it" }"#;
    let policy = Policy::compile(own).unwrap();
    assert_eq!(result_under(&policy, Format::Anthropic, "run", WORDS), "[gone]");
    assert_eq!(result_under(&policy, Format::Anthropic, "clarify", WORDS), WORDS, "`instructions` protects it");
}

proptest! {
    #![proptest_config(config(40))]

    /// No generated regex matches a digit, but for the one that takes every word.
    #[test]
    fn no_policy_removes_them(before in generate::any_text(), after in generate::any_text(), policy in generate::any_policy(), frame in 0..APPENDED.len()) {
        prop_assume!(!policy.contains(r"/\S+/"));
        let policy = generate::compile(&policy, "drop");
        let result = format!("{before}\n{}\n{after}", APPENDED[frame].replace('@', "12345 67890"));
        let steps = [prompt("Go."), call("read", json!({"path": "a.rs"}), &result), say("Done."), prompt("More."), say("Done.")];
        for format in FORMATS {
            let input = bytes(Writer::new(format), &steps);
            let output = policy.prune(&input, None, &cold().window(20)).unwrap().to_vec();
            prop_assert!(texts(&output)[1].contains("12345 67890"), "{}", format);
        }
    }
}
