//! Random conversations and policies, from a fixed seed.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use proptest::{collection::vec, option};
use secateur::{Policy, PolicyBuilder};
use serde_json::json;

use crate::conversation::{Call, Part, Step};
use crate::documents::Spelling;

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer or another run.
pub fn config(cases: u32) -> Config {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    proptest::test_runner::contextualize_config(config)
}

/// Pieces that are awkward to escape, to cut or to insert.
const PIECES: [&str; 20] = [
    "error: no_such_name ",
    "a line of ordinary words that goes on for a while\n",
    "x",
    " ",
    "\n",
    "\r\n",
    "\t",
    "\"",
    "\\",
    "\\u0041",
    "/",
    "😀",
    "𠀀",
    "漢字",
    "é",
    "\u{2028}",
    "\u{1b}[31m",
    "{text} $1 ${0}",
    "[media attached: a.png]",
    "media://inbound/b.png",
];

pub fn any_text() -> impl Strategy<Value = String> {
    vec(select(&PIECES[..]), 0..14).prop_map(|pieces| pieces.concat())
}

/// Text that a provider accepts.
pub fn text() -> impl Strategy<Value = String> {
    any_text().prop_map(|text| if text.trim().is_empty() { text + "ok" } else { text })
}

/// With `portable`, only what every format can say in the same way.
pub fn parts(portable: bool) -> BoxedStrategy<Vec<Part>> {
    let one_text = text().prop_map(|text| vec![Part::Text(text)]);
    let part = prop_oneof![3 => text().prop_map(Part::Text), 2 => Just(Part::Image), 1 => Just(Part::File)];
    if portable { one_text.boxed() } else { prop_oneof![one_text, vec(part, 1..4)].boxed() }
}

pub fn reply(portable: bool) -> impl Strategy<Value = Step> {
    let arguments =
        select(vec![json!({"path": "a.rs"}), json!({"path": "b/é.md", "limit": 2}), json!({"command": "ls"})]);
    let call = (select(&["read", "edit", "Bash"][..]), arguments, parts(portable), prop::bool::weighted(0.2));
    let call = call.prop_map(move |(tool, arguments, result, error)| Call {
        tool: tool.into(),
        arguments,
        result,
        error: error && !portable,
    });
    (option::of(text()), vec(call, 0..3), prop::bool::weighted(0.3)).prop_map(move |(text, calls, thinks)| {
        let thinking =
            (thinks && !portable).then(|| json!({"type": "thinking", "thinking": "Hm.", "signature": "EqEE"}));
        // A reply can hold nothing but thinking.
        let text = text.or((calls.is_empty() && thinking.is_none()).then(|| "Done.".to_owned()));
        Step::Reply { thinking, text, calls }
    })
}

/// A reply, and what the user says next: always where the reply made no call, and else at times.
pub fn exchange(portable: bool) -> impl Strategy<Value = Vec<Step>> {
    (reply(portable), parts(portable), prop::bool::weighted(0.2)).prop_map(|(reply, prompt, interrupts)| {
        let waits = matches!(&reply, Step::Reply { calls, .. } if calls.is_empty());
        if waits || interrupts { vec![reply, Step::Prompt(prompt)] } else { vec![reply] }
    })
}

pub fn conversation(portable: bool) -> impl Strategy<Value = Vec<Step>> {
    (parts(portable), vec(exchange(portable), 1..7))
        .prop_map(|(first, rest)| [vec![Step::Prompt(first)], rest.concat()].concat())
}

pub fn spelling() -> impl Strategy<Value = Spelling> {
    any::<[bool; 5]>().prop_map(|[indented, crlf, byte_order_mark, escaped, keys_reversed]| Spelling {
        indented,
        crlf,
        byte_order_mark,
        escaped,
        keys_reversed,
    })
}

fn one_of(choices: &'static [&'static str]) -> impl Strategy<Value = &'static str> {
    select(choices)
}

fn rule_body() -> impl Strategy<Value = String> {
    let source = one_of(&["results", "results", "prompts + results", "(results | where age > 0) + prompts"]);
    let stage = one_of(&[
        "where age >= 2",
        "where not sent",
        "where length > 20 chars or images > 0",
        "where tool like [\"read\", \"b*\"] and not edited",
        "where text contains [\"error\", \"😀\", \"ordinary words\"]",
        "where text matches /ordinary|d:/",
        "where args.limit == 2 or path like \"*.rs\"",
        "except last 1",
        "except first 30 tokens",
        "followed by results on path",
        "preceded by results on tool, args",
    ]);
    let action = one_of(&[
        "replace with \"[cleared]\"",
        "replace with \"{head(3)}\"",
        "replace with \"{tail(5 chars)}\"",
        "replace with \"{head(1 lines)}…{tail(50% * length)}\"",
        "replace with \"{text}, {age} \\\"old\\\"\"",
        "replace with \"{path}: {grep(/error/, 2 lines)} {names(40)}\"",
        "replace with \" \"",
        "replace with \"\"\"\n  {tool}\n    was here\n  \"\"\"",
        "replace images with \"[image]\"",
        "replace images with \"\"",
        "replace with text.strip_ansi().strip_html().squeeze().tail(9)",
        "replace with if quoted then json.keep([\"pages\"]) else \"[{args}]\".shrink(0)",
        "replace /(?<word>[a-z]+)_/ with \"{match.word.head(2)}{length}\"",
        "replace /\\S+/ with \"\"",
        "replace /[xo]|\\[media[^\\]]*\\]/ with \"$0\"",
    ]);
    let ending =
        one_of(&["", "", "", "until fill < 30%", "only if count(selected) >= 2", "only if size(selected) > 100"]);
    (source, vec(stage, 0..2), vec(action, 1..3), ending).prop_map(|(source, stages, actions, ending)| {
        format!("select {} {} {ending}", [&[source], &stages[..]].concat().join(" | "), actions.join(" "))
    })
}

/// A guard that matches some of the [`PIECES`], but no text of the sample in `invariants`. The sample's thinking is
/// signed over unguarded text, and without a record a guard is taken to have been there all along.
fn guard() -> impl Strategy<Value = String> {
    let selection = one_of(&["prompts + results", "results | where not sent", "results | where tool like \"read\""]);
    let clause = one_of(&["/no_such_\\w+/ with \"[name]\"", "/𠀀|(é)/ with \"<{match.1}>\"", "/ordinary / with \"\""]);
    (selection, clause)
        .prop_map(|(selection, clause)| format!(" rule hide despite all {{ select {selection} replace {clause} }}"))
}

/// The text of a policy, with single spaces between its words.
pub fn policy_text() -> impl Strategy<Value = String> {
    let gate = one_of(&["true", "true", "cold", "new_turn or fill > 40%", "since_edit >= 10m", "not (turns < 1)"]);
    let protection = one_of(&[
        "",
        "",
        "protect newest = results | where age < 1",
        "protect edits = results | where tool like \"edit\"",
    ]);
    let guard = option::weighted(0.25, guard());
    (protection, vec((gate, rule_body()), 1..4), guard).prop_map(|(protection, rules, guard)| {
        let rules =
            rules.iter().enumerate().map(|(n, (gate, body))| format!(" when {gate} {{ rule r{n} {{ {body} }} }}"));
        protection.to_owned() + &rules.collect::<String>() + &guard.unwrap_or_default()
    })
}

/// Rules on calls and on thinking, to stand before or after those of [`policy_text`].
pub fn part_rules() -> impl Strategy<Value = String> {
    let calls = one_of(&[
        "",
        "| where age >= 2",
        "| where not error and size > 16",
        "| followed by calls on path",
        "| except last 1",
    ]);
    let arguments = one_of(&["args.path", "args.limit, args.command", "args.path, args.limit"]);
    let thinking = one_of(&["", "| where turn_age >= 1", "| except first 1", "| where age != 2", "| except last 1"]);
    let gate = || one_of(&["true", "cold", "new_turn", "false"]);
    let all = (gate(), calls, arguments, gate(), thinking, prop::bool::weighted(0.3));
    all.prop_map(|(first_gate, calls, arguments, second_gate, thinking, is_one_rule)| {
        if is_one_rule {
            return format!(
                " when {first_gate} {{ rule mixed {{ select (calls {calls}) + (thinking {thinking}) + (results | where age >= 3) \
                 remove {arguments} remove replace with \"[mixed]\" }} }} "
            );
        }
        format!(
            " when {first_gate} {{ rule arguments {{ select calls {calls} remove {arguments} }} }} \
             when not ({second_gate}) {{ }} else {{ rule thoughts despite all {{ select thinking {thinking} remove }} }} "
        )
    })
}

pub fn policy_with_parts() -> impl Strategy<Value = String> {
    (any_policy(), part_rules(), any::<bool>())
        .prop_map(|(policy, parts, first)| if first { parts + &policy } else { policy + &parts })
}

/// The default policy, scaled down to act on short conversations.
pub const SMALL_DEFAULT: &str = "extends \"default\" set max_chars = 30 set head_chars = 7 set tail_chars = 5 \
    set min_prunable_tool_chars = 50 set keep_last_assistants = 1 set keep_media_turns = 1";

pub fn any_policy() -> impl Strategy<Value = String> {
    prop_oneof![5 => policy_text(), 1 => Just(SMALL_DEFAULT.to_owned())]
}

pub fn compile(text: &str, signed_thinking: &str) -> Policy {
    PolicyBuilder::from_source(text).set("signed_thinking", signed_thinking).compile().unwrap()
}
