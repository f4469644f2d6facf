//! Putting a secret anywhere in a document, and finding it again in any spelling.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub const SECRET: &str = "sk-0123456789abcdef";
/// An excerpt that holds this much of the secret has leaked.
const PIECE: &str = "sk-0123";

/// Each takes the secret out of everything that the model did not write.
pub const GUARDS: [&str; 5] = [
    r#"rule keys despite all { select prompts + results replace /sk-[0-9a-f]{16}/ with "[key]" }"#,
    r#"rule keys despite all { select (prompts + results) | where not sent replace /(?<name>sk)-[0-9a-f]{16}/ with "{match.name} of {tool}" }"#,
    r#"rule keys despite all { select prompts + results replace images with "[image]" replace /sk-[0-9a-f]{16}/ with "{path}" }"#,
    r#"param hides = true when hides { rule keys despite all { select prompts + results replace /sk-[0-9a-f]{16}/ with "" } }"#,
    r#"rule keys despite all { select results replace /sk-[0-9a-f]{16}/ with "[a]" }
       rule said despite all { select prompts replace /(?i)SK-\w{16}/ with "[b]" }"#,
];

/// What surrounds the secret. Most of these look like a harness's wording around the user's words.
const SURROUNDINGS: [&str; 8] = [
    "@",
    "TOKEN=@ and more",
    "12:00 token=@ user sent the following message: hello",
    "The user responded with @ at 12:00",
    r#"{"status":"approved","key":"@","feedback":"fine"}"#,
    "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\n@\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
    "<system-reminder>\nThe user sent a new message while you were working:\n@\n</system-reminder>",
    "漢字 é \"@\" \\",
];

/// Blocks that no rule can edit.
fn other_blocks(text: &str) -> [Value; 7] {
    let encoded = BASE64_STANDARD.encode(text);
    [
        json!({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}),
        json!({"type": "search_result", "source": "a", "title": text, "content": [{"type": "text", "text": text}]}),
        json!({"type": "input_file", "filename": "a.txt", "file_data": format!("data:text/plain;base64,{encoded}")}),
        json!({"inlineData": {"mimeType": "text/plain", "data": encoded}}),
        json!({"document": {"format": "txt", "name": "a", "source": {"bytes": encoded}}}),
        json!({"type": "not_yet_invented", "body": {"lines": [text]}}),
        json!({"type": "not_yet_invented", SECRET: true}),
    ]
}

fn is_the_models(value: &Value) -> bool {
    let is_call = matches!(value["type"].as_str(), Some("function_call" | "reasoning"));
    is_call || matches!(value["role"].as_str(), Some("assistant" | "model"))
}

/// The texts and the lists of blocks that the model did not write, as JSON pointers in order.
fn places(value: &Value, pointer: &str, found: &mut Vec<String>) {
    let key = pointer.rsplit('/').next().unwrap_or_default();
    let is_text = ["text", "content", "output", "error", "value", "system", "instructions"].contains(&key);
    if (value.is_string() && is_text) || (value.is_array() && ["content", "parts", "output", "value"].contains(&key)) {
        found.push(pointer.to_owned());
    }
    match value {
        Value::Array(list) => list.iter().zip(0..).for_each(|(it, n)| places(it, &format!("{pointer}/{n}"), found)),
        Value::Object(members) if !is_the_models(value) => {
            members.iter().for_each(|(key, member)| places(member, &format!("{pointer}/{key}"), found));
        }
        _ => {}
    }
}

/// Puts the secret into one of the document's places, which the number picks, along with its form.
pub fn plant(document: &mut Value, pick: usize) {
    let mut found = Vec::new();
    places(document, "", &mut found);
    let (pointer, pick) = (&found[pick % found.len()], pick / found.len());
    let text = SURROUNDINGS[pick % SURROUNDINGS.len()].replace('@', SECRET);
    match document.pointer_mut(pointer).unwrap() {
        Value::Array(blocks) => {
            let mut block = other_blocks(&text)[pick / SURROUNDINGS.len() % 7].clone();
            // Gemini's parts have no type.
            block.as_object_mut().unwrap().retain(|key, _| key != "type" || !pointer.ends_with("parts"));
            blocks.push(block);
        }
        string => *string = text.into(),
    }
}

/// Whether some bytes hold a piece of the secret: plainly, behind JSON's escapes, or in Base64.
pub fn shows(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let escape = regex::Regex::new(r"\\+u00([0-7][0-9a-fA-F])").unwrap();
    let unescape = |found: &regex::Captures<'_>| char::from(u8::from_str_radix(&found[1], 16).unwrap()).to_string();
    let text = escape.replace_all(&text, unescape).replace("\\/", "/");
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && !"+/=".contains(character));
    let mut decoded = words.filter_map(|word| BASE64_STANDARD.decode(word).ok());
    text.contains(PIECE) || decoded.any(|file| String::from_utf8_lossy(&file).contains(PIECE))
}
