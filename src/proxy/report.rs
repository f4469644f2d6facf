//! What became of one request, for the log and the metrics. Nothing here may hold a credential or
//! a conversation's text, so it has no header, no query and no body.

use std::fmt;

use serde::Serialize;

use super::account::AccountSums;
use crate::base::time::Milliseconds;
use crate::base::wording::grouped;
use crate::conversation::Usage;
use crate::evaluate::Decisions;
use crate::evaluate::trace::{Decision, Reason};

/// Enough for any path or model id; the client chooses both.
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub(super) enum Handling {
    /// Its path carries no conversation.
    #[default]
    Passed,
    Unchanged,
    /// It carries earlier edits, and no new one.
    Replayed,
    Pruned,
    /// It should have been a conversation, and was forwarded as it came.
    Unreadable,
    /// The proxy answered it, with an error.
    Refused,
}

impl Handling {
    pub const ALL: [Self; 6] =
        [Self::Passed, Self::Unchanged, Self::Replayed, Self::Pruned, Self::Unreadable, Self::Refused];
}

impl From<Handling> for &str {
    fn from(handling: Handling) -> Self {
        match handling {
            Handling::Passed => "passed",
            Handling::Unchanged => "unchanged",
            Handling::Replayed => "replayed",
            Handling::Pruned => "pruned",
            Handling::Unreadable => "unreadable",
            Handling::Refused => "refused",
        }
    }
}

#[derive(Default, Serialize)]
pub(super) struct RequestReport {
    #[serde(skip)]
    pub time: Milliseconds,
    pub method: String,
    pub path: String,
    /// Absent if the client left before there was an answer.
    pub status: Option<u16>,
    pub shadow: bool,
    #[serde(flatten)]
    pub finding: Finding,
    pub usage: Option<Tokens>,
    pub account: Option<AccountSums>,
    pub error: Option<String>,
}

/// What the proxy made of a request's body.
#[derive(Default, Serialize)]
pub(super) struct Finding {
    pub outcome: Handling,
    pub conversation: Option<String>,
    pub model: Option<String>,
    pub summary: String,
    /// How many items each rule edited.
    pub rules: std::collections::BTreeMap<String, usize>,
    pub removed_chars: usize,
    pub tokens_per_char: Option<f64>,
    pub seconds: Option<f64>,
}

/// The input that the provider reports.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Tokens {
    pub prompt: u64,
    pub uncached: u32,
    pub cache_read: u32,
    pub cache_write: u32,
}

impl Tokens {
    pub fn of(usage: Usage) -> Self {
        Self {
            prompt: usage.prompt() as u64,
            uncached: usage.uncached,
            cache_read: usage.read,
            cache_write: usage.written,
        }
    }
}

pub(super) fn shortened(name: &str) -> String {
    name.chars().take(LONGEST_NAME).collect()
}

impl Finding {
    pub fn new(outcome: Handling, summary: impl Into<String>) -> Self {
        Self { outcome, summary: summary.into(), ..Self::default() }
    }

    pub fn of(mut decisions: Decisions, circumstance: Option<&str>) -> Self {
        // `until` is the one condition that is explained for an item, with that item's own values.
        for step in &mut decisions.steps {
            if let Decision::Rule(rule) = step
                && let Some(until) = &mut rule.until
            {
                until.reasons = vec![Reason { holds: until.holds, text: "its `until` already holds".to_owned() }];
            }
        }
        let outcome = match (decisions.new_edits, decisions.earlier_edits + decisions.thinking_dropped) {
            (0, 0) if decisions.redacted > 0 => Handling::Pruned,
            (0, 0) => Handling::Unchanged,
            (0, _) => Handling::Replayed,
            _ => Handling::Pruned,
        };
        let summary = decisions.to_string();
        let parts = circumstance.into_iter().chain([&*summary]).chain(decisions.notes().iter().map(String::as_str));
        let edited = decisions.rules().filter(|rule| !rule.edits.is_empty());
        Self {
            model: decisions.model.as_deref().map(shortened),
            rules: edited.map(|rule| (rule.name.to_string(), rule.edits.len())).collect(),
            removed_chars: decisions.size_before.saturating_sub(decisions.size_after),
            ..Self::new(outcome, parts.collect::<Vec<_>>().join("; "))
        }
    }
}

impl RequestReport {
    /// Why a request that may have held a conversation is in no account.
    pub fn unaccounted_fate(&self) -> Option<String> {
        if self.account.is_some() || self.method != "POST" {
            return None;
        }
        Some(match (self.finding.outcome, self.status) {
            (Handling::Unreadable, _) => "could not be read, and went on unpruned".to_owned(),
            (Handling::Passed, Some(..400)) => "went unpruned to a path that is no model's".to_owned(),
            (Handling::Refused, Some(status)) => format!("got {status} from the proxy"),
            (_, Some(502)) if self.error.is_some() => "did not reach the upstream".to_owned(),
            (_, Some(status @ 400..)) => format!("got {status} from the upstream"),
            _ => return None,
        })
    }
}

impl fmt::Display for RequestReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status.map_or_else(|| "unanswered".to_owned(), |status| status.to_string());
        write!(out, "{} {} {status}", self.method, self.path)?;
        if let Some(model) = &self.finding.model {
            write!(out, " {model}")?;
        }
        if let Some(conversation) = &self.finding.conversation {
            write!(out, " in conversation {conversation}")?;
        }
        write!(out, "{}: {}", if self.shadow { " (shadow, sent as it came)" } else { "" }, self.finding.summary)?;
        if let Some(usage) = self.usage {
            let [read, written, uncached] =
                [usage.cache_read, usage.cache_write, usage.uncached].map(|tokens| grouped(tokens.into()));
            write!(
                out,
                "; prompt {} tokens: cache read {read}, written {written}, uncached {uncached}",
                grouped(usage.prompt as f64)
            )?;
        }
        self.error.iter().try_for_each(|error| write!(out, "; {error}"))
    }
}
