//! Keeping a value for later changes no result.

use secateur::{Format, Policy, Pruner};
use serde_json::json;

use crate::conversation::{Writer, call, prompt};
use crate::documents::{bytes, pruned_texts};
use crate::invariants::cold;

/// How many of four long results a policy replaces with `[x]`.
fn cleared(policy: &str) -> usize {
    let steps = [1, 2, 3, 4].map(|number| call("read", json!({"number": number}), &"word ".repeat(800)));
    let texts = pruned_texts(&Policy::compile(policy).unwrap(), &bytes(Writer::new(Format::Pi), &steps));
    texts.iter().filter(|text| text.starts_with("[x]")).count()
}

#[test]
fn a_named_condition_follows_the_rules_edits() {
    let heavy = r#"let heavy = tool like "read" and total > 10_000 chars"#;
    assert_eq!(
        cleared(&format!(r#"{heavy} rule r {{ select results | where heavy replace with "[x]" until not heavy }}"#)),
        2
    );
}

#[test]
fn a_count_does_not_see_the_rules_edits() {
    let rule =
        r#"rule r { select results replace with "[x]" only if count(results | where total > 10_000 chars) > 0 }"#;
    assert_eq!(cleared(rule), 4);
}

#[test]
fn an_unknown_condition_stays_unknown() {
    assert_eq!(cleared(r#"rule r { select results | where args.flag == sent replace with "[x]" }"#), 0);
}

#[test]
fn the_names_in_a_fixed_text_are_the_items() {
    assert_eq!(
        cleared(r#"let word = "FOO_BAR_123" rule r { select results replace with "[x]{word.names(50 chars)}" }"#),
        4
    );
}

#[test]
fn an_edit_is_guarded_for_the_model_that_gets_it() {
    let policy = r#"when model like "gpt-*" { rule g despite all { select results replace /sk-\w{8}/ with "[key]" } }
        rule r { select results replace with "ran {args.command}" only if model like "gpt-*" }"#;
    let (policy, mut pruner) = (Policy::compile(policy).unwrap(), Pruner::default());
    let mut steps = vec![prompt("Go."), call("bash", json!({"command": "use sk-12345678"}), "hello")];
    for model in ["other"; 6].into_iter().chain(["gpt-5"]) {
        steps.push(call("bash", json!({"command": "ls"}), "files"));
        let input = bytes(Writer::new(Format::Pi), &steps);
        let sent = pruner.prune(&policy, &input, &cold().model(model)).unwrap().to_vec();
        assert_eq!(String::from_utf8(sent).unwrap().contains("ran use [key]"), model == "gpt-5");
    }
}

#[test]
fn a_call_fails_on_the_branch_where_its_result_does() {
    let request = |failed: bool| {
        let call = json!({"type": "tool_use", "id": "a", "name": "bash", "input": {"command": "make"}});
        let result = json!({"type": "tool_result", "tool_use_id": "a", "content": "Done.", "is_error": failed});
        let messages = [("user", json!("Go.")), ("assistant", json!([call])), ("user", json!([result]))];
        json!({"request": {"messages": messages.map(|(role, content)| json!({"role": role, "content": content}))}})
    };
    let log = format!("{}\n{}\n", request(false), request(true));
    let policy = Policy::compile("rule failed { select calls | where error remove args.command }").unwrap();
    let snapshot = secateur::Replay::new(log.as_bytes(), &cold()).unwrap().snapshot(&policy);
    assert!(snapshot.contains("call-0"), "{snapshot}");
}
