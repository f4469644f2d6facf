//! The model table: windows, cache rules and prices.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::base::files;
use crate::base::time::{self, Milliseconds};
use crate::conversation::Thinking;
use crate::error::Error;

/// The built-in model table, with whatever a user's file adds to it.
#[derive(Clone, Debug, Default)]
pub struct Models {
    added: Option<Arc<ModelTable>>,
}

/// All that is known or assumed about one model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Model {
    /// Whose cache options it takes, where the table says.
    pub provider: Option<Provider>,
    pub window: u32,
    pub cache_lifetime: Milliseconds,
    /// How many positions before a breakpoint the provider looks for a cache entry. `None` where
    /// it matches any prefix.
    pub look_back: Option<u32>,
    pub cache_minimum: f64,
    /// Dollars for a million input tokens.
    pub input: Option<f64>,
    pub read: f64,
    pub write: f64,
    pub long_write: f64,
    pub output: f64,
    /// Above so many tokens, every price is multiplied.
    pub step: Option<(f64, f64)>,
    pub chars_per_token: f64,
    pub binding: Binding,
    /// It reads, and bills, the thinking of earlier turns. Otherwise the server strips that.
    pub keeps_thinking: bool,
    /// It refuses a reply that has lost its thinking. `None` if nobody has said.
    pub demands_thinking: Option<bool>,
    /// It caches only what a request marks.
    pub needs_marker: bool,
    /// The most that one request may hold.
    pub max_images: u32,
    pub max_bytes: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
    Google,
}

/// Whether a model binds its signed thinking to the history before it. Ordered by caution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Binding {
    #[default]
    Never,
    /// Nobody has said. The name may be a deployment's, with any Claude behind it.
    IfClaude,
    Always,
}

impl Binding {
    pub fn binds(self, thinking: &Thinking<'_>) -> bool {
        thinking.signature.as_ref().is_some_and(|signature| match self {
            Self::Never => false,
            Self::IfClaude => signature.is_claudes,
            Self::Always => true,
        })
    }
}

/// The window of a request that asks for the long one.
pub(crate) const LONG_WINDOW: u32 = 1_000_000;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelTable {
    checked: Option<String>,
    models: BTreeMap<String, ModelRow>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelRow {
    provider: Option<Provider>,
    window: Option<Count>,
    cache_ttl: Option<Lifetime>,
    look_back: Option<Count>,
    cache_minimum: Option<Amount>,
    input: Option<Amount>,
    read: Option<Amount>,
    write: Option<Amount>,
    long_write: Option<Amount>,
    output: Option<Amount>,
    step_above: Option<Amount>,
    step_factor: Option<Amount>,
    chars_per_token: Option<Amount>,
    binds_thinking: Option<bool>,
    keeps_thinking: Option<bool>,
    demands_thinking: Option<bool>,
    needs_marker: Option<bool>,
    max_images: Option<Count>,
    max_megabytes: Option<Amount>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Lifetime(Milliseconds);

impl TryFrom<String> for Lifetime {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        time::parse_duration(&text).map(Self).ok_or("expected a duration, such as \"5m\"")
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (number.is_finite() && number >= 0.0).then_some(Self(number)).ok_or("expected a number that is not negative")
    }
}

/// JSON5 has one kind of number, so `1e6` and `32000.0` count too.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Count(u32);

impl TryFrom<f64> for Count {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        let count = number as u32;
        (count > 0 && f64::from(count) == number).then_some(Self(count)).ok_or("expected a whole number above zero")
    }
}

static BUILT_IN: LazyLock<ModelTable> =
    LazyLock::new(|| ModelTable::parse(include_str!("../../models.json5")).expect("the tests use this table"));

impl ModelTable {
    fn parse(text: &str) -> Result<Self, Error> {
        let table: Self = files::parse_json5(text)?;
        Ok(Self { models: table.models.into_iter().map(|(id, row)| (plain_id(&id), row)).collect(), ..table })
    }
}

impl Models {
    /// The built-in table with the entries of a JSON5 text laid over it.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if the text is not a model table.
    pub fn with_json5(text: &str) -> Result<Self, Error> {
        Ok(Self { added: Some(Arc::new(ModelTable::parse(text)?)) })
    }

    /// When the built-in figures were last checked against their sources.
    pub(crate) fn checked() -> &'static str {
        BUILT_IN.checked.as_deref().expect("the built-in table has a date")
    }

    pub(crate) fn find(&self, id: Option<&str>) -> Model {
        // This is how Claude Code's users ask for the long window.
        let is_long = id.is_some_and(|id| id.to_lowercase().contains("[1m]"));
        let id = id.map_or_else(String::new, plain_id);
        let all = BUILT_IN.models.iter().chain(self.added.iter().flat_map(|added| &added.models));
        let specificity = |key: &str| match key.strip_suffix('*') {
            Some(prefix) => id.starts_with(prefix).then_some(prefix.len()),
            None => (key == id).then_some(usize::MAX),
        };
        let mut rows: Vec<_> = all.filter_map(|(key, row)| Some((specificity(key)?, row))).collect();
        rows.sort_by_key(|(specificity, _)| *specificity);
        macro_rules! field {
            ($name:ident) => {
                rows.iter().rev().find_map(|(_, row)| row.$name)
            };
        }
        let amount = |found: Option<Amount>| found.map(|amount| amount.0);
        let write = amount(field!(write)).unwrap_or(1.0);
        Model {
            provider: field!(provider),
            window: field!(window).map_or(1, |window| window.0).max(if is_long { LONG_WINDOW } else { 0 }),
            cache_lifetime: field!(cache_ttl).map_or(0, |lifetime| lifetime.0),
            look_back: field!(look_back).map(|positions| positions.0),
            cache_minimum: amount(field!(cache_minimum)).unwrap_or(0.0),
            input: amount(field!(input)),
            read: amount(field!(read)).unwrap_or(1.0),
            write,
            long_write: amount(field!(long_write)).unwrap_or(write),
            output: amount(field!(output)).unwrap_or(1.0),
            step: amount(field!(step_above)).zip(amount(field!(step_factor))),
            chars_per_token: amount(field!(chars_per_token)).unwrap_or(1.0).max(0.1),
            binding: match field!(binds_thinking) {
                Some(true) => Binding::Always,
                Some(false) => Binding::Never,
                None => Binding::IfClaude,
            },
            keeps_thinking: field!(keeps_thinking).unwrap_or(true),
            demands_thinking: field!(demands_thinking),
            needs_marker: field!(needs_marker).unwrap_or(false),
            max_images: field!(max_images).map_or(u32::MAX, |images| images.0),
            max_bytes: amount(field!(max_megabytes)).map_or(f64::INFINITY, |megabytes| megabytes * 1e6),
        }
    }
}

/// An id without what providers and gateways put around it: `us.anthropic.claude-opus-4-6-20260205-v1:0`
/// and `anthropic/claude-opus-4.6[1m]` are both `claude-opus-4-6`.
pub(crate) fn plain_id(id: &str) -> String {
    let id = id.trim().to_lowercase().replace('.', "-");
    let id = id.rsplit_once('/').map_or(&*id, |(_, last)| last);
    let vendor_end = id.find("claude").or_else(|| id.find("gpt-")).unwrap_or(0);
    let id = &id[vendor_end..];
    let id = id.split_once(['@', '[']).map_or(id, |(before, _)| before);
    // After a colon, Bedrock puts a version and gateways a route; local servers put a size, which stays.
    let id = id
        .split_once(':')
        .filter(|(_, tag)| !tag.starts_with(|c: char| c.is_ascii_digit()) || tag.len() == 1)
        .map_or(id, |(id, _)| id);
    let is_suffix = |word: &&str| {
        let is_date =
            matches!(word.len(), 4 | 8) && word.starts_with("20") && word.bytes().all(|byte| byte.is_ascii_digit());
        is_date || matches!(*word, "latest" | "preview") || (id.starts_with("claude") && matches!(*word, "v1" | "v2"))
    };
    id.split('-').take_while(|word| !is_suffix(word)).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use super::{Binding, Models};

    #[test]
    fn dated_and_prefixed_ids_find_their_model() {
        let models = Models::default();
        for (written, plain) in [
            ("us.anthropic.claude-opus-4-6-20260205-v1:0", "claude-opus-4-6"),
            ("anthropic/claude-opus-4.6", "claude-opus-4-6"),
            ("Claude-Opus-4-6[1m]", "claude-opus-4-6"),
            ("claude-opus-4-5@20251101", "claude-opus-4-5"),
            ("claude-3-7-sonnet-latest", "claude-3-7-sonnet"),
            ("openai/gpt-4o-2024-08-06", "gpt-4o"),
            ("models/gemini-3.1-pro-preview", "gemini-3.1-pro"),
        ] {
            assert!(models.find(Some(plain)).input.is_some(), "{plain}");
            assert_eq!(models.find(Some(written)), models.find(Some(plain)), "{written}");
        }
    }

    #[test]
    fn only_new_and_unknown_claude_models_bind_thinking() {
        let binding = |id| Models::default().find(Some(id)).binding;
        for id in [
            "claude-opus-5-6",
            "claude-fable-5-1",
            "claude-opus-7",
            "claude-next",
            "bedrock/anthropic.claude-sonnet-5-5-v1:0",
        ] {
            assert_eq!(binding(id), Binding::Always, "{id}");
        }
        for id in [
            "claude-opus-5",
            "claude-sonnet-5-20260630",
            "claude-sonnet-4-5",
            "claude-3-sonnet",
            "gpt-6.3-astra",
            "deepseek-v4",
        ] {
            assert_eq!(binding(id), Binding::Never, "{id}");
        }
        assert_eq!(binding("prod-opus"), Binding::IfClaude);
    }

    #[test]
    fn aliases_and_unlisted_members_of_a_family_have_its_window() {
        for (id, window) in [
            ("gemini-flash-latest", 1_048_576),
            ("gemini-5-pro-preview", 1_048_576),
            ("gpt-5.5-pro-2026-04-23", 1_050_000),
            ("gpt-5.3-codex-spark", 128_000),
            ("gpt-6.4-sol", 922_000),
            ("claude-opus-5-7", 1_000_000),
            ("claude-sonnet-4-5[1m]", 1_000_000),
            ("claude-sonnet-4-5", 200_000),
        ] {
            assert_eq!(Models::default().find(Some(id)).window, window, "{id}");
        }
    }

    #[test]
    fn a_users_file_adds_models_and_changes_single_fields() {
        let models =
            Models::with_json5("{models: {'house-1': {window: 3.2e4, input: 0.5}, 'gpt-4o': {input: 2}}}").unwrap();
        assert_eq!((models.find(Some("house-1")).window, models.find(Some("house-1")).input), (32_000, Some(0.5)));
        assert_eq!((models.find(Some("gpt-4o")).window, models.find(Some("gpt-4o")).input), (128_000, Some(2.0)));
        assert_eq!((models.find(Some("house-2")).window, models.find(Some("house-2")).input), (200_000, None));
        let error = Models::with_json5("{models: {x: {windw: 1}}}").unwrap_err().to_string();
        assert!(error.contains("windw") && error.contains("line 1"), "{error}");
    }
}
