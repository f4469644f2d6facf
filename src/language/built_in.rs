//! The policies that are compiled into the binary.

use super::layout::quote;
use crate::harness::user_words::ASKING_TOOLS;

macro_rules! policies {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../policies/", $name, ".prune")))),*] };
}

/// Each name with its text.
pub(crate) const POLICIES: &[(&str, &str)] = policies![
    "default",
    "instructions",
    "thrifty",
    "lean",
    "peers/anthropic",
    "peers/claude-code",
    "peers/codex",
    "peers/dcp",
    "peers/gemini-cli",
    "peers/langchain",
    "peers/opencode",
    "peers/swe-agent"
];

/// What every policy starts with: the engine's own parameters, and a `let` for each of the harnesses' tables
/// that policies can use.
pub(super) fn prelude() -> String {
    let asking_tools = ASKING_TOOLS.rows().map(quote).join(", ");
    format!("{PARAMETERS}## The tools whose whole result is the user's answer.\nlet asking_tools = [{asking_tools}]\n")
}

const PARAMETERS: &str = "\
## On a model that binds thinking to the history before it: \"keep\" withholds an edit that signed
## thinking follows; \"drop\" makes it at a new turn and removes that thinking for good.
param signed_thinking = \"keep\"
## Sizes include the thinking of earlier turns even where the server strips it, as OpenClaw's do.
param count_stripped_thinking = false
";

pub(crate) fn find(name: &str) -> Option<(&'static str, &'static str)> {
    POLICIES.iter().copied().find(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// What to tell someone who named a policy that is neither built in nor a file.
pub(crate) fn remedy(name: &str) -> String {
    let names = POLICIES.iter().map(|(name, _)| *name);
    let unprefixed = names.clone().find(|known| known.strip_prefix("peers/") == Some(name));
    let fallback = format!("the built-in policies are {}", names.clone().collect::<Vec<_>>().join(", "));
    super::diagnostic::suggest(unprefixed.unwrap_or(name), names, fallback).help
}
