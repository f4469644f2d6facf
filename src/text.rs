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

/// Text from a conversation or a file, with everything that could steer a terminal written out.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let steers = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::new();
    for character in text.chars() {
        if steers(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe.into()
}
