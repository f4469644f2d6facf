//! Wording that many messages share.

use std::borrow::Cow;

/// "1 edit", "2 edits".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as f64), if count == 1 { "" } else { "s" })
}

/// A whole number with its thousands set apart: "12,345".
pub(crate) fn grouped(number: f64) -> String {
    let mut digits = format!("{:.0}", number.abs());
    let mut at = digits.len();
    while at > 3 && number.is_finite() {
        at -= 3;
        digits.insert(at, ',');
    }
    if number <= -0.5 { format!("-{digits}") } else { digits }
}

/// A count in few characters: "950", "12k", "1.2M".
pub(crate) fn abbreviated(number: f64) -> String {
    let (divisor, suffix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(divisor, _)| number >= *divisor).unwrap_or((1.0, ""));
    let scaled = number / divisor;
    format!("{}{suffix}", if scaled < 100.0 && divisor > 1.0 { (scaled * 10.0).round() / 10.0 } else { scaled.round() })
}

fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same JSON, with escapes also for the control characters that JSON itself lets stand.
pub(crate) fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\n' && steers(character) {
            safe += &format!("\\u{:04x}", u32::from(character))
        } else {
            safe.push(character)
        }
    }
    safe
}

/// Text from a conversation or a file, with everything that could steer a terminal written out.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::new();
    for character in text.chars() {
        if steers(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe.into()
}
