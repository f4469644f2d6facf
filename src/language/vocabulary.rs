//! Every fact and function, once. The checker, the spelling suggestions and the reference in
//! `docs/language.md` all read these tables.

use super::program::{Type, Unit};

/// Where a fact has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    /// Anywhere.
    Request,
    /// For an item, and the same on every request while its content stays.
    Content,
    /// For an item, and it changes as the history grows.
    Position,
    /// In a rule, after its `select`.
    Rule,
    /// In `until` and `only if`.
    Edits,
    /// In the text that replaces a regex's match.
    Match,
}

impl Availability {
    /// What the fact is of, as the manual and the editor say it.
    pub fn owner(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Content | Self::Position => "item",
            Self::Rule => "rule",
            Self::Edits => "edits",
            Self::Match => "match",
        }
    }
}

pub(crate) struct FactRow {
    pub fact: Fact,
    pub name: &'static str,
    pub kind: Type,
    pub availability: Availability,
    pub meaning: &'static str,
    pub example: &'static str,
}

macro_rules! facts {
    ($($fact:ident $name:literal $availability:ident $kind:expr, $meaning:literal $example:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Fact { $($fact,)* }

        pub(crate) const FACTS: &[FactRow] = &[$(FactRow {
            fact: Fact::$fact,
            name: $name,
            kind: $kind,
            availability: Availability::$availability,
            meaning: $meaning,
            example: $example,
        },)*];
    };
}

const CHARS: Type = Type::Size(Unit::Chars);
const TOKENS: Type = Type::Size(Unit::Tokens);

facts! {
    Results "results" Request Type::Selection, "every tool result" "count(results) > 20";
    Prompts "prompts" Request Type::Selection, "every user message that holds no tool result" "count(prompts) > 1";
    Calls "calls" Request Type::Selection, "every tool call" "count(calls) > 20";
    Thinking "thinking" Request Type::Selection, "the thinking of each assistant message that has some" "size(thinking) > 10_000 tokens";
    Idle "idle" Request Type::Duration, "time since this conversation's previous request; can be unknown" "idle >= 1h";
    SinceEdit "since_edit" Request Type::Duration, "time since the last request on which a rule changed something, else since the first; can be unknown" "since_edit >= 10m";
    CacheTtl "cache_ttl" Request Type::Duration, "the cache's lifetime, from the request's markers, the log's usage or the model table, else 5m" "cache_ttl > 5m";
    Cold "cold" Request Type::Boolean, "there is no cache to lose: it has expired, it is another model's, or the request asks for none" "cold";
    Warm "warm" Request Type::Boolean, "the cache is known to be alive; while `idle` is unknown, neither this nor `cold` holds" "not warm";
    Switched "switched" Request Type::Boolean, "the previous request went to another model, whose cache is still alive, as with a fallback" "cold and not switched";
    Total "total" Request CHARS, "the size of all messages, as edited so far" "total > 100_000 tokens";
    OriginalTotal "original_total" Request CHARS, "the size of all messages before any edit" "original_total > 100_000 tokens";
    Input "input" Request TOKENS, "the whole prompt as edited so far, system prompt and tools included, in calibrated tokens" "input <= 100_000 tokens";
    OriginalInput "original_input" Request TOKENS, "`input` before any edit" "original_input > 100_000 tokens";
    Window "window" Request TOKENS, "the model's context window" "window > 200_000 tokens";
    Fill "fill" Request Type::Share, "`total` as a share of `window`" "fill >= 50%";
    MediaFill "media_fill" Request Type::Share, "the request's images or bytes, whichever is more, as a share of what the provider accepts" "media_fill >= 80%";
    Turns "turns" Request Type::Number, "completed turns: a user message, an assistant message, and then another user message" "turns > 3";
    NewTurn "new_turn" Request Type::Boolean, "the request ends with a user message, or with a harness's notice after a finished reply" "new_turn";
    Model "model" Request Type::Text, "the model's id; can be unknown" "model like \"claude-*\"";
    Tool "tool" Content Type::Text, "the tool of a call or its result; `\"\"` for other items" "tool like \"read\"";
    Args "args" Content Type::Text, "the call's arguments as compact JSON with sorted keys; `args.NAME` is one of them, as text, number or boolean; can be unknown" "args.command contains \"test\"";
    Action "action" Content Type::Text, "`args` without those that change nothing, such as a command's `description` or `timeout`; can be unknown" "action contains \"test\"";
    Path "path" Content Type::Text, "the file that the call names, under any of the usual argument names; can be unknown" "path like \"*.md\"";
    Error "error" Content Type::Boolean, "the result shows a failure, by a flag or in its text" "not error";
    ExitCode "exit_code" Content Type::Number, "a command's exit code; can be unknown" "exit_code > 1";
    Outcome "outcome" Content Type::Text, "how the call ended: `completed` (exit code 0), `failed`, `failed with exit code 3`, `was still running`, or else `returned`" "outcome == \"completed\"";
    Text "text" Content Type::Text, "the text blocks, joined by a newline" "text contains \"FAILED\"";
    Json "json" Content Type::Text, "`text`, if it is JSON; `json.a.b` is a value in it, as text, number or boolean; can be unknown" "json.status == \"ok\"";
    Saved "saved" Content Type::Text, "the file in the proxy's archive that will hold `text`, if a replacement names it; unknown without `--archive`" "saved like \"*\"";
    Images "images" Content Type::Number, "how many images" "images > 0";
    Lines "lines" Content Type::Lines, "how many lines `text` has" "lines > 40";
    Length "length" Content CHARS, "the length of `text` in UTF-16 units" "length > 4000 chars";
    Size "size" Content CHARS, "the size estimate: a wide (CJK) character counts 4, an image 8000" "size > 500 tokens";
    Edited "edited" Content Type::Boolean, "some rule has edited it" "not edited";
    Age "age" Position Type::Number, "assistant messages after it" "age >= 3";
    Turn "turn" Position Type::Number, "user messages up to it" "turn > 0";
    TurnAge "turn_age" Position Type::Number, "completed turns begun after it" "turn_age >= 3";
    Sent "sent" Position Type::Boolean, "an assistant message follows it, so the model has seen it" "sent";
    Quoted "quoted" Position Type::Boolean, "a later assistant message or call repeats six words, a name, a path or a figure (`48213`, `3.7%`, `$49`) that came from it, or cites the address that it was fetched from" "not quoted";
    Match "match" Match Type::Text, "what the regex matched; `match.NAME` and `match.1` are its groups" "\"****{match.last}\"";
    Selected "selected" Rule Type::Selection, "the rule's selection, less protected items and those that it edited on an earlier request, before its edits" "size(selected) > 50_000 chars";
    Freed "freed" Edits TOKENS, "what the rule's edits remove, in calibrated tokens" "freed >= 20_000 tokens";
    Penalty "penalty" Edits Type::Money, "what making the edits now adds to this request's price; zero when `cold`" "penalty < 0.05";
    Carried "carried" Edits Type::Money, "what it has cost to carry what the edits free: each one's tokens, at the read price, for each step of its item's `age`" "carried >= 5 * penalty";
    Payback "payback" Edits Type::Number, "after how many more requests the edits have saved their `penalty`; unknown if they free nothing" "payback <= 10";
}

/// What a function takes in one position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Takes {
    /// Only ever first. Where it is left out, it is the item's `text`.
    Text,
    Number,
    Paths,
    Selection,
    Regex,
    /// A size or a number of lines.
    Extent,
    /// Any quantity, the same kind in each position; the result is of that kind too.
    Alike,
}

pub(crate) struct FunctionRow {
    pub function: Function,
    pub name: &'static str,
    pub takes: &'static [Takes],
    /// `None` for the type of its arguments.
    pub gives: Option<Type>,
    pub example: &'static str,
    pub meaning: &'static str,
}

macro_rules! functions {
    ($($function:ident $name:literal [$($takes:ident),*] $gives:expr, $meaning:literal $example:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Function { $($function,)* }

        pub(crate) const FUNCTIONS: &[FunctionRow] = &[$(FunctionRow {
            function: Function::$function,
            name: $name,
            takes: &[$(Takes::$takes),*],
            gives: $gives,
            example: $example,
            meaning: $meaning,
        },)*];
    };
}

functions! {
    Size "size" [Selection] Some(CHARS), "the summed `size` of a selection" "size(results)";
    Count "count" [Selection] Some(Type::Number), "how many items a selection has" "count(results)";
    Min "min" [Alike, Alike] None, "the least of two or more" "min(length, 500 chars)";
    Max "max" [Alike, Alike] None, "the greatest of two or more" "max(5m, cache_ttl)";
    Floor "floor" [Alike, Alike] None, "the first, rounded down to a multiple of the second" "floor(count(results), 40)";
    Head "head" [Text, Extent] Some(Type::Text), "the start" "text.head(1500 chars)";
    Tail "tail" [Text, Extent] Some(Type::Text), "the end" "text.tail(5 lines)";
    Ending "ending" [Text, Extent] Some(Type::Text), "the last whole lines that fit, or else the last whole words" "text.ending(200 chars)";
    Grep "grep" [Text, Regex, Extent] Some(Type::Text), "the lines that match, from the first" "text.grep(/error|FAILED/, 30 lines)";
    Names "names" [Text, Extent] Some(Type::Text), "the identifiers, ids and hashes that this item was the first in the history to mention, each once" "text.names(15% * length)";
    References "references" [Text, Extent] Some(Type::Text), "as `names`, with each path, file name and address as a whole" "text.references(15% * length)";
    Keep "keep" [Text, Paths] Some(Type::Text), "JSON with only these paths" "text.keep([\"status\", \"orders[].id\"])";
    Drop "drop" [Text, Paths] Some(Type::Text), "JSON without these paths" "text.drop([\"debug\", \"users[].avatar\"])";
    Shrink "shrink" [Text, Number] Some(Type::Text), "JSON with the first so many elements of each list, and a count of the rest" "text.shrink(5)";
    StripAnsi "strip_ansi" [Text] Some(Type::Text), "the text without a terminal's colours and other control codes" "text.strip_ansi()";
    StripHtml "strip_html" [Text] Some(Type::Text), "the words of a page: no tags, scripts or styles, and no links' addresses" "text.strip_html()";
    Squeeze "squeeze" [Text] Some(Type::Text), "one blank line for three or more, and one line with a count for three or more equal ones" "text.squeeze()";
    Length "length" [Text] Some(CHARS), "the length of any text" "text.strip_html().length()";
}

/// The words that can follow a `|`.
pub(crate) const STAGES: [&str; 4] = ["where", "except", "followed", "preceded"];

/// The words that start a line of a test.
pub(crate) const TEST_LINES: [&str; 11] =
    ["user", "assistant", "thinking", "call", "steps", "wait", "repeat", "expect", "model", "window", "set"];

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::{Availability, FACTS, FUNCTIONS};
    use crate::Policy;

    fn reference() -> String {
        let mut table = String::from("| Fact | Of | Type | Meaning | Example |\n|---|---|---|---|---|\n");
        for row in FACTS {
            let of = row.availability.owner();
            writeln!(table, "| `{}` | {of} | {} | {} | `{}` |", row.name, row.kind, row.meaning, row.example).unwrap();
        }
        table.push_str("\n| Function | Gives |\n|---|---|\n");
        for row in FUNCTIONS {
            writeln!(table, "| `{}` | {} |", row.example.replace('|', "\\|"), row.meaning).unwrap();
        }
        table
    }

    #[test]
    fn the_manual_and_the_editor_grammar_follow_the_tables() {
        let manual = std::fs::read_to_string("docs/language.md").unwrap();
        assert!(manual.contains(&reference()), "docs/language.md must hold these tables:\n\n{}", reference());
        let grammar = std::fs::read_to_string("grammar/prune.tmLanguage.json").unwrap();
        let words: Vec<&str> = grammar.split(['|', '(', ')', ':']).collect();
        for row in FACTS {
            assert!(words.contains(&row.name), "grammar/prune.tmLanguage.json does not colour `{}`", row.name);
        }
    }

    #[test]
    fn every_example_compiles() {
        let conditions = FACTS.iter().map(|row| match row.availability {
            Availability::Match => format!("replace /(?<last>.)/ with {}", row.example),
            _ => format!("replace with \"-\" until {}", row.example),
        });
        let values = FUNCTIONS.iter().map(|row| format!("replace with \"{{{}}}\"", row.example));
        for clauses in conditions.chain(values) {
            Policy::compile(&format!("rule example {{ select results {clauses} }}")).unwrap();
        }
    }
}
