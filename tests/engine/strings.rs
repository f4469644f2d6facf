//! The engine measures, searches and cuts strings without decoding them. A plain reference must agree.

use proptest::prelude::*;
use secateur::Policy;
use serde_json::json;

use crate::documents::{Spelling, pruned_texts, report, rule};
use crate::generate::{any_text, config, spelling};
use crate::invariants::{NO_RULES, cold};

fn long_text() -> impl Strategy<Value = String> {
    (any_text(), any_text(), 0..6usize).prop_map(|(start, rest, times)| start + &rest.repeat(times))
}

fn result(text: &str, spelling: Spelling) -> Vec<u8> {
    spelling.write(&json!([{"role": "toolResult", "content": [{"type": "text", "text": text}]}]), false).into_bytes()
}

fn printed(template: &str, input: &[u8]) -> String {
    pruned_texts(&rule("results", &format!("<{template}>")), input).remove(0)
}

/// Half a character is dropped.
fn from_units(units: &[u16]) -> String {
    char::decode_utf16(units.iter().copied()).flatten().collect()
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn measuring(text in long_text(), spelling in spelling()) {
        let weight = |character: char| if "漢字𠀀".contains(character) { 4 } else { character.len_utf16() };
        let (length, size) = (text.encode_utf16().count(), text.chars().map(weight).sum::<usize>());
        let expected = format!("<{length} {size} {} {text}>", text.lines().count());
        prop_assert_eq!(printed("{length} {size} {lines} {text}", &result(&text, spelling)), expected);
    }

    #[test]
    fn arguments_count_as_compact_json(text in long_text(), spelling in spelling()) {
        let arguments = json!({"b": [text, 1.5, null], text.clone(): true});
        let input = spelling.write(&json!([{"role": "assistant", "content": [{"type": "toolCall", "arguments": arguments}]}]), false);
        prop_assert_eq!(&report(&NO_RULES, input.as_bytes(), &cold())["size_before"], arguments.to_string().encode_utf16().count());
    }

    #[test]
    fn cutting(text in long_text(), spelling in spelling(), amount in 0..120usize) {
        let units: Vec<u16> = text.encode_utf16().collect();
        let kept = amount.min(units.len());
        let expected = format!("<{}|{}>", from_units(&units[..kept]), from_units(&units[units.len() - kept..]));
        prop_assert_eq!(printed(&format!("{{head({amount})}}|{{tail({amount})}}"), &result(&text, spelling)), expected);
    }

    #[test]
    fn cutting_lines(text in long_text(), spelling in spelling(), amount in 0..5usize) {
        let lines: Vec<&str> = text.split_terminator('\n').collect();
        let kept = amount.min(lines.len());
        let expected = format!("<{}|{}>", lines[..kept].join("\n"), lines[lines.len() - kept..].join("\n"));
        prop_assert_eq!(printed(&format!("{{head({amount} lines)}}|{{tail({amount} lines)}}"), &result(&text, spelling)), expected);
    }

    #[test]
    fn searching(text in long_text(), spelling in spelling(), needle in prop::sample::select(&["ordinary", "x\"", "\\", "n", "a/", "//in", "😀", "é\n", "u0041", "name x"][..])) {
        let (quoted, pattern) = (json!(needle), regex::escape(needle).replace('/', "\\/").replace('\n', "\\n"));
        for test in [format!("contains {quoted}"), format!("matches /{pattern}/")] {
            let found = report(&rule(&format!("results | where text {test}"), "found"), &result(&text, spelling), &cold());
            prop_assert_eq!(found["new_edits"] == 1, text.contains(needle), "{}", test);
        }
    }
}

#[test]
fn a_lone_surrogate_is_read_and_never_written() {
    for half in [r"\ud83d", r"\uDE00", r"\ud83d\ud83d", r"\ud83d\n"] {
        let input = format!(r#"[{{"role":"toolResult","content":[{{"type":"text","text":"a{half}z"}}]}}]"#);
        assert_eq!(NO_RULES.prune(input.as_bytes(), None, &cold()).unwrap().to_vec(), input.as_bytes());
        assert_eq!(printed("{head(2)}", input.as_bytes()), "<a\u{fffd}>");
        let policy = Policy::compile(r#"rule z { select results replace /z/ with "y" }"#).unwrap();
        assert!(pruned_texts(&policy, input.as_bytes())[0].starts_with("a\u{fffd}"));
    }
}
