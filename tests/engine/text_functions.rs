//! The functions on text and JSON, on any input.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use secateur::{Format, Policy};
use serde_json::{Value, json};

use crate::conversation::{Writer, call};
use crate::documents::{bytes, pruned_texts, report};
use crate::generate::{any_text, config};
use crate::invariants::cold;

fn policy(clause: &str) -> Policy {
    Policy::compile(&format!("rule probe {{ select results {clause} }}")).unwrap()
}

fn request(text: &str) -> Vec<u8> {
    bytes(Writer::new(Format::Pi), &[call("read", json!({}), text)])
}

fn result(expression: &str, text: &str) -> String {
    pruned_texts(&policy(&format!("replace with {expression}")), &request(text)).remove(0)
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![any::<i64>().prop_map(Value::from), any_text().prop_map(Value::from), Just(Value::Null)];
    leaf.prop_recursive(4, 30, 4, |inner| {
        let key = select(&["a", "b", "c,", "\""][..]).prop_map(str::to_owned);
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(key, inner, 0..4).prop_map(Value::from_iter)
        ]
    })
}

/// Every value of `part` stands in the same place in `whole`.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match part {
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| whole.get(key).is_some_and(|own| is_part_of(value, own)))
        }
        Value::Array(list) => list.iter().enumerate().all(|(index, value)| is_part_of(value, &whole[index])),
        Value::String(text) if text.starts_with("... ") => true,
        _ => part == whole,
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn json_stays_json_and_gains_nothing(value in any_json(), path in select(&["a", "a.b", "[].a", "*.b", "a[].*", "*[][]", "[].b[]"][..])) {
        for function in [format!("keep([\"{path}\", \"b?\"])"), format!("drop([\"{path}\"])"), "shrink(1)".to_owned()] {
            let text = format!("{value:#}");
            let reshaped = result(&format!("text.{function}"), &text);
            prop_assert!(is_part_of(&serde_json::from_str(&reshaped).unwrap(), &value), "{function}: {reshaped}");
            assert!(reshaped == text || !["{}", "[]"].contains(&&*reshaped));
        }
    }

    #[test]
    fn broken_markup_and_codes_give_text(pieces in vec(select(&["<p", ">", "</", "<!--", "<script>", "<td>", "&am", "&#x110000;", "é", "✜", "😀", "\u{1b}", "]", "[3", "P", "\n", "\u{9c}", "\""][..]), 0..20)) {
        let text = format!("x{}", pieces.concat());
        prop_assert!(result("text.strip_html()", &text).starts_with('x'));
        let plain = result("text.strip_ansi()", &text);
        assert!(!plain.contains('\u{1b}') && plain.matches('\n').count() == text.matches('\n').count());
    }
}

#[test]
fn json_that_is_too_deep_is_no_json() {
    let nested = |depth: usize| format!("{}1,2{}", "[".repeat(depth), "]".repeat(depth));
    assert!(result("text.shrink(1)", &nested(500)).contains("1 more"));
    let report = report(&policy("replace with text.shrink(1)"), &request(&nested(100_000)), &cold());
    assert_eq!(report["steps"][0]["skipped"][0]["reason"], "its text is not JSON");
}

#[test]
fn a_replacement_cannot_read_the_whole_text_for_each_of_many_matches() {
    let policy = policy(r#"replace /\d/ with if text contains "{match}!" then "a" else "b""#);
    assert_eq!(pruned_texts(&policy, &request("1! 2")), ["a! b"]);
    let report = report(&policy, &request(&"1".repeat(100_000)), &cold());
    assert!(report["steps"][0]["skipped"][0]["reason"].as_str().unwrap().contains("too many"));
}

#[test]
fn what_is_no_page_is_left_alone() {
    for text in [
        "Add a <script> tag.\n\nThe price is 5.",
        "One<br>two\n\n- takes a Vec<String>",
        "<p>Logo</p>\n\n```html\n<b>bold</b>\n```",
        r#"{"body": "<p>Hi</p><p>there</p>"}"#,
    ] {
        assert_eq!(result("text.strip_html()", text), text);
    }
    assert_eq!(result("text.strip_html()", "<p>Logo</p>\n\n# Use\n\n- one\n- two"), "Logo\n# Use\n\n- one\n- two");
    let prices = "<p><del>$50</del> $30 for 10<sup>6</sup> calls.</p>";
    assert_eq!(result("text.strip_html()", prices), "~~$50~~ $30 for 10^6 calls.");
}

#[test]
fn source_code_keeps_its_pairs_of_lines() {
    let code = "import os\n\n\nselectTheNextTab('checks');\nselectTheNextTab('checks');\n";
    assert_eq!(result("text.squeeze()", code), code);
}

#[test]
fn a_path_can_pick_an_element_and_a_key_with_a_dot() {
    let text = r#"{"rows":[{"id":1,"x":2},{"id":3}],"a.b":4,"c":5}"#;
    assert_eq!(result(r#"text.keep(["rows.0.id", "a\\.b"])"#, text), r#"{"rows":[{"id":1},"... 1 more"],"a.b":4}"#);
    assert_eq!(
        result(r#"text.keep(["rows.1"])"#, r#"{"rows":[[1],[2],[3],[4]]}"#),
        r#"{"rows":["... 1 more",[2],"... 2 more"]}"#
    );
    assert_eq!(result(r#"text.drop(["rows.0", "c"])"#, text), r#"{"rows":[{"id":3}],"a.b":4}"#);
}
