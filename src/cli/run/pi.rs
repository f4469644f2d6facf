//! pi. It has no variable for a base URL, so an extension takes its requests to the proxy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::launch::{self, Launch, variable};
use super::sdks;
use crate::cli::output::Failure;

/// These must be pi's first argument after `--agent-dir`, and call no model.
const SUBCOMMANDS: [&str; 8] = ["install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"];

const PROVIDERS: [(&str, &str); 4] = [
    ("anthropic", sdks::ANTHROPIC.url),
    ("openai", sdks::OPENAI.url),
    ("openai-codex", "https://chatgpt.com/backend-api"),
    ("google", "https://generativelanguage.googleapis.com/v1beta"),
];

fn agent_folder(launch: &Launch) -> PathBuf {
    let named = launch.option_value(&["--agent-dir"]).or_else(|| variable("PI_CODING_AGENT_DIR"));
    let folder = PathBuf::from(named.unwrap_or_else(|| "~/.pi/agent".to_owned()));
    folder.strip_prefix("~").map_or(folder.clone(), |rest| std::env::home_dir().unwrap_or_default().join(rest))
}

/// The provider that pi will start with, where its options or its settings name one.
fn first_provider(launch: &Launch, settings: &Value) -> Option<String> {
    launch.option_value(&["--provider"]).or_else(|| match launch.option_value(&["--model"]) {
        Some(model) => Some(model.split_once('/')?.0.to_owned()),
        None => settings["defaultProvider"].as_str().map(str::to_owned),
    })
}

/// With OpenAI's APIs, pi tells a sign-in and a vendor's dialect by the base URL, so that has to stay.
/// So does a model's own, which a provider's would replace. The rest change, since at Anthropic's own
/// address pi would send only the newest messages, and at ChatGPT's it would open a WebSocket.
fn keeps_its_url(name: &str, provider: &Value) -> bool {
    let is_openais = |part: &Value| matches!(part["api"].as_str(), Some("openai-completions" | "openai-responses"));
    let mut models = provider["models"].as_array().into_iter().flatten();
    name == "openai" || is_openais(provider) || models.any(|model| is_openais(model) || model["baseUrl"].is_string())
}

pub(super) fn point(launch: &mut Launch) -> Result<(), Failure> {
    let first =
        launch.arguments.get(if launch.arguments.first().is_some_and(|first| first == "--agent-dir") { 2 } else { 0 });
    if first.is_some_and(|first| SUBCOMMANDS.iter().any(|subcommand| first == subcommand)) {
        return Ok(());
    }
    let folder = agent_folder(launch);
    let settings = launch::settings(&folder.join("settings.json"), launch::parse_json)?;
    if settings["httpProxy"].as_str().is_some_and(|url| !url.trim().is_empty()) {
        launch::require_company_proxy("pi's settings")?;
    }
    let models = launch::settings(&folder.join("models.json"), launch::parse_json)?;
    let (mut urls, mut models_urls) = (BTreeMap::from(PROVIDERS), Vec::new());
    for (name, provider) in models["providers"].as_object().into_iter().flatten() {
        urls.extend(provider["baseUrl"].as_str().map(|url| (name.as_str(), url)));
        let own = provider["models"].as_array().into_iter().flatten().filter_map(|model| model["baseUrl"].as_str());
        models_urls.extend(own.map(|url| (name.as_str(), url)));
    }
    let every_url = || urls.iter().map(|(name, url)| (*name, *url)).chain(models_urls.iter().copied());
    if let Some(name) =
        first_provider(launch, &settings).filter(|name| !every_url().any(|(known, _)| known.eq_ignore_ascii_case(name)))
    {
        launch.goes_past(
            &format!("the address of pi's provider `{name}` is not known"),
            "give its baseUrl in models.json",
        )?;
    }

    let (mut addresses, mut providers) = (BTreeMap::new(), BTreeMap::new());
    for (name, url) in every_url() {
        let routed = launch.route(&format!("the baseUrl of pi's provider `{name}`"), Some(url.to_owned()), "")?;
        if !keeps_its_url(name, &models["providers"][name]) {
            providers.insert(name, routed.clone());
        }
        addresses.insert(url.trim().trim_end_matches('/'), routed);
    }
    let constants = json!([addresses, providers, launch.is_guarded]);
    let code = format!("const [addresses, providers, isGuarded] = {constants};\n{}", include_str!("pi.js"));
    let extension = launch.scratch_file("-secateur.js", &code)?;
    launch.arguments.splice(0..0, ["--extension".into(), extension]);
    Ok(())
}
