//! The fuzz targets assert the same invariants as the tests.

#[path = "../tests/support/invariants.rs"]
pub mod invariants;
#[path = "../tests/support/validator.rs"]
mod validator;

/// The input as policy text, unless an `extends` in it could open a file.
pub fn policy_text(input: &[u8]) -> Option<&str> {
    let text = std::str::from_utf8(input).ok()?;
    (!text.replace(r#"extends "default""#, "").to_lowercase().contains("extends")).then_some(text)
}
