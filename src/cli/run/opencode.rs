//! opencode. A variable can hold configuration that wins over its files, though not over managed ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::launch::{self, Launch, variable};
use super::managed::{self, SettingsLayer};
use super::sdks;
use crate::cli::output::Failure;

const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

fn within(folder: PathBuf) -> [PathBuf; 2] {
    ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name))
}

/// The user's and the project's, weakest first.
fn files(launch: &Launch) -> Vec<PathBuf> {
    let named =
        launch.option_value(&["--dir"]).or_else(|| launch.first_operand(&["-m", "--model", "--agent", "--prompt"]));
    let project = Path::new(named.as_deref().filter(|name| Path::new(name).is_dir()).unwrap_or("."));
    let project = project.canonicalize().unwrap_or_default();
    let (top, is_off) = (launch::work_tree(&project), variable("OPENCODE_DISABLE_PROJECT_CONFIG"));
    let is_off = is_off.is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
    let upwards: Vec<_> =
        project.ancestors().filter(|folder| !is_off && top.is_none_or(|top| folder.starts_with(top))).collect();

    let global = launch::folder("XDG_CONFIG_HOME", ".config").join("opencode");
    let mut files = vec![global.join("config.json")];
    files.extend(within(global).into_iter().chain(variable("OPENCODE_CONFIG").map(Into::into)));
    files.extend(upwards.iter().rev().flat_map(|folder| within(folder.to_path_buf())));
    let home = std::env::home_dir().filter(|home| !upwards.contains(&home.as_path()));
    let hidden = upwards.iter().copied().chain(home.as_deref()).map(|folder| folder.join(".opencode"));
    files.extend(hidden.chain(variable("OPENCODE_CONFIG_DIR").map(Into::into)).flat_map(within));
    files
}

/// Weakest first.
fn managed_layers(root: &Path) -> Result<Vec<SettingsLayer>, Failure> {
    let folder = match std::env::consts::OS {
        "macos" => root.join("Library/Application Support"),
        "windows" => managed::windows_folder(root, "ProgramData", "ProgramData"),
        _ => root.join("etc"),
    };
    let files = within(folder.join("opencode")).map(|file| SettingsLayer::read(&file, launch::parse_json));
    files.into_iter().chain(managed::preferences(root, "ai.opencode.managed")?.into_iter().rev().map(Ok)).collect()
}

/// With a ChatGPT login, opencode sends its requests to that service whatever the base URL is.
fn has_chatgpt_login() -> Result<bool, Failure> {
    let file = launch::folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json");
    let given = variable("OPENCODE_AUTH_CONTENT").and_then(|text| launch::parse_json(&text).ok());
    Ok(given.map_or_else(|| launch::settings(&file, launch::parse_json), Ok)?["openai"]["type"] == "oauth")
}

/// The base URLs of the configuration, by provider.
fn urls(config: &Value) -> BTreeMap<String, String> {
    let (mut urls, reference) = (BTreeMap::new(), regex::Regex::new(r"\{env:([^}]+)\}").expect("it is a regex"));
    // To name a provider in the configuration enables it, so Google's is named only for those who have its key.
    if variable("GOOGLE_GENERATIVE_AI_API_KEY").is_some() {
        urls.insert("google".to_owned(), format!("{}/v1beta", sdks::GEMINI));
    }
    for (name, provider) in config["provider"].as_object().into_iter().flatten() {
        let fill = |found: &regex::Captures<'_>| variable(&found[1]).unwrap_or_default();
        let filled =
            |url: &Value| Some(reference.replace_all(url.as_str()?, fill).into_owned()).filter(|url| !url.is_empty());
        urls.extend(
            filled(&provider["options"]["baseURL"]).or_else(|| filled(&provider["api"])).map(|url| (name.clone(), url)),
        );
    }
    urls
}

pub(super) fn point(launch: &mut Launch) -> Result<(), Failure> {
    if launch.option(&["--attach"]).is_some() || launch.first_operand(&[]).is_some_and(|word| word == "attach") {
        return launch.goes_past(
            "opencode is to attach to a server that runs elsewhere",
            "start that server under `secateur run`",
        );
    }
    point_under(managed::root(), launch)
}

fn point_under(root: &Path, launch: &mut Launch) -> Result<(), Failure> {
    let mut inline =
        variable(INLINE_CONFIG).map_or(Ok(json!({})), |text| launch::parse_json(&text)).map_err(Failure::usage)?;
    let own =
        files(launch).iter().map(|file| launch::settings(file, launch::parse_json)).collect::<Result<Vec<_>, _>>()?;
    let (managed, mut config) = (managed_layers(root)?, json!({}));
    let layers = own.into_iter().chain([inline.clone()]).chain(managed.iter().map(|layer| layer.values.clone()));
    layers.filter(Value::is_object).for_each(|layer| launch::merge(&mut config, layer));

    let mut routed = vec!["anthropic".to_owned(), "openai".to_owned()];
    for (name, url) in urls(&config) {
        routed.retain(|known| *known != name);
        // One that opencode has yet to fill in is left to it.
        if !url.contains('{')
            && managed.iter().all(|layer| layer.values["provider"][&name]["options"]["baseURL"].is_null())
        {
            let url = launch.route(&format!("the baseURL of opencode's provider `{name}`"), Some(url), "")?;
            launch::merge(&mut inline, json!({ "provider": { &name: { "options": { "baseURL": url } } } }));
            routed.push(name);
        }
    }
    if has_chatgpt_login()? {
        routed.retain(|name| name != "openai");
    }
    let model = launch.option_value(&["-m", "--model"]).or_else(|| config["model"].as_str().map(str::to_owned));
    if let Some((name, _)) = model.as_deref().and_then(|model| model.split_once('/'))
        && !routed.iter().any(|known| known == name)
    {
        let remedy = "give it a key and a plain baseURL in your own configuration";
        launch.goes_past(&format!("opencode's provider `{name}` cannot be pointed at the proxy"), remedy)?;
    }
    if launch.is_guarded {
        // The user can change the model at any time, so only providers behind the proxy are offered.
        if let Some(allowed) = config["enabled_providers"].as_array() {
            let other = allowed.iter().filter_map(Value::as_str).find(|name| !routed.iter().any(|known| known == name));
            if let Some((name, layer)) =
                other.zip(managed.iter().find(|layer| layer.values["enabled_providers"].is_array()))
            {
                launch.goes_past(&format!("{} enables the provider `{name}`", layer.source), "give that a baseURL")?;
            }
            routed.retain(|name| allowed.iter().any(|allowed| allowed == name));
        }
        launch::merge(&mut inline, json!({ "enabled_providers": routed }));
    }
    launch.set(INLINE_CONFIG, inline.to_string());
    launch.redirect("ANTHROPIC_BASE_URL", variable("ANTHROPIC_BASE_URL"), "https://api.anthropic.com/v1")?;
    launch.redirect("OPENAI_BASE_URL", variable("OPENAI_BASE_URL"), sdks::OPENAI.url).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_managed_base_url_stops_a_guarded_start() {
        let config = r#"{"model": "firm/m", "provider": {"firm": {"options": {"baseURL": "https://firm.example"}}}}"#;
        let root = managed::root_with(&[("etc/opencode/opencode.json".into(), config)]);
        let mut launch = Launch::new(&["opencode".into()], None, None, true);
        assert!(point_under(root.path(), &mut launch).unwrap_err().to_string().contains("`firm` cannot be pointed"));
    }
}
