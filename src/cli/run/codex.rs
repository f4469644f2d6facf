//! Codex. Its `-c` overrides a key of its configuration for one run, unless an administrator has
//! fixed that key. It takes no address from a variable, or from a project's files.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::launch::{self, Launch};
use super::managed::{self, SettingsLayer};
use super::sdks;
use crate::cli::output::Failure;

fn parse(text: &str) -> Result<Value, String> {
    toml::from_str(text).map_err(|error| error.message().to_owned())
}

/// The layers that win over `-c`, strongest first.
fn managed_layers(root: &Path, home: &Path) -> Result<Vec<SettingsLayer>, Failure> {
    let mut layers = Vec::new();
    for SettingsLayer { source, values } in managed::preferences(root, "com.openai.codex")? {
        for encoded in ["requirements_toml_base64", "config_toml_base64"].iter().filter_map(|key| values[key].as_str())
        {
            let text = BASE64_STANDARD.decode(encoded.trim()).map_err(|error| launch::unreadable(&source, error))?;
            let values = parse(&String::from_utf8_lossy(&text)).map_err(|cause| launch::unreadable(&source, cause))?;
            layers.push(SettingsLayer { source: source.clone(), values });
        }
    }
    let system = system_folder(root);
    layers.push(SettingsLayer::read(&system.join("requirements.toml"), parse)?);
    layers.push(SettingsLayer::read(&if cfg!(windows) { home } else { &system }.join("managed_config.toml"), parse)?);
    Ok(layers)
}

fn system_folder(root: &Path) -> PathBuf {
    if cfg!(windows) {
        managed::windows_folder(root, "ProgramData", "ProgramData").join("OpenAI/Codex")
    } else {
        root.join("etc/codex")
    }
}

/// The other layers, strongest first.
fn own_layers(launch: &Launch, root: &Path, home: &Path) -> Result<Vec<Value>, Failure> {
    // What is no TOML value is taken as a string.
    let layer = |(_, setting): &(usize, String)| {
        let (key, value) = setting.split_once('=')?;
        let text = Value::from(value.trim().trim_matches(['"', '\'']));
        parse(setting).or_else(|_| parse(&format!("{key}={text}"))).ok()
    };
    let mut layers: Vec<Value> = launch.option_values(&["-c", "--config"]).iter().rev().filter_map(layer).collect();
    if launch.option(&["--ignore-user-config"]).is_none() {
        let config = launch::settings(&home.join("config.toml"), parse)?;
        let profile = launch.option_value(&["-p", "--profile"]);
        if let Some(profile) = profile.or_else(|| Some(config.get("profile")?.as_str()?.to_owned())) {
            layers.extend([
                launch::settings(&home.join(format!("{profile}.config.toml")), parse)?,
                config["profiles"][&profile].clone(),
            ]);
        }
        layers.push(config);
    }
    layers.push(launch::settings(&system_folder(root).join("config.toml"), parse)?);
    Ok(layers)
}

fn text_at<'v>(layer: &'v Value, key: &str) -> Option<&'v str> {
    key.split('.').fold(layer, |value, key| &value[key]).as_str()
}

pub(super) fn point(launch: &mut Launch) -> Result<(), Failure> {
    let operand = launch.first_operand(&[
        "-c",
        "--config",
        "-p",
        "--profile",
        "-m",
        "--model",
        "-C",
        "--cd",
        "--add-dir",
        "--enable",
        "--disable",
    ]);
    let subcommand = operand.as_deref().filter(|word| ["agents", "cloud", "queue", "remote-control"].contains(word));
    if let Some(word) = launch.option(&["--remote", "--cloud"]).or(subcommand) {
        return launch.goes_past(
            &format!("with `{word}`, Codex works in a session that runs elsewhere"),
            "start the session here",
        );
    }
    if launch.option(&["--oss"]).is_some() {
        return launch
            .goes_past("with `--oss`, Codex finds its server by itself", "name that in `model_providers` instead");
    }
    point_under(managed::root(), &launch::folder("CODEX_HOME", ".codex"), launch)
}

fn point_under(root: &Path, home: &Path, launch: &mut Launch) -> Result<(), Failure> {
    let (managed, own) = (managed_layers(root, home)?, own_layers(launch, root, home)?);
    let layers = || managed.iter().map(|layer| &layer.values).chain(&own);
    let get = |key: &str| layers().find_map(|layer| text_at(layer, key)).filter(|text| !text.is_empty());

    // A resumed session or a subagent can have another provider than the chosen one.
    let chosen = get("model_provider").unwrap_or("openai");
    let mut providers = vec![chosen];
    let defined = layers().filter_map(|layer| layer["model_providers"].as_object()).flat_map(|table| table.keys());
    for provider in defined.map(String::as_str).chain(["openai"]) {
        if !providers.contains(&provider) {
            providers.push(provider);
        }
    }
    let mut overrides = Vec::new();
    for provider in providers {
        let key = if provider == "openai" {
            "openai_base_url".to_owned()
        } else {
            format!("model_providers.{provider}.base_url")
        };
        let users = get(&key).map(str::to_owned);
        let obstacle = match managed.iter().find(|layer| text_at(&layer.values, &key).is_some()) {
            Some(layer) => Some((format!("{} sets {key}, which cannot be overridden", layer.source), managed::REMEDY)),
            None if users.is_none() && provider != "openai" => Some((
                format!("Codex's provider `{provider}` has no base_url that the proxy could stand in for"),
                "give it one",
            )),
            None => None,
        };
        match obstacle {
            Some((cause, remedy)) if provider == chosen => launch.goes_past(&cause, remedy)?,
            Some(_) => {}
            None => match launch.route(&key, users, sdks::OPENAI) {
                Ok(url) => overrides.extend(["-c".into(), format!("{key}={}", Value::from(url)).into()]),
                Err(failure) if provider == chosen => return Err(failure),
                // What is no URL reaches no provider.
                Err(_) => {}
            },
        }
    }
    // The last override counts, and those after a subcommand can displace those before it.
    let place = launch.option_values(&["-c", "--config"]).pop().map_or(0, |(place, _)| place + 1);
    launch.arguments.splice(place..place, overrides);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the requests would go under a guard, the chosen provider's first.
    fn upstreams(files: &[(&str, &str)], command: &str) -> Result<Vec<String>, String> {
        let root = managed::root_with(&files.iter().map(|(path, text)| (path.into(), *text)).collect::<Vec<_>>());
        let mut launch = Launch::new(&command.split(' ').map(Into::into).collect::<Vec<_>>(), None, None, true);
        point_under(root.path(), &root.path().join("home"), &mut launch).map_err(|failure| failure.to_string())?;
        Ok(launch.finish().0.into_iter().map(|route| route.upstream).collect())
    }

    #[test]
    #[cfg(unix)]
    fn the_systems_configuration_is_the_weakest_and_the_managed_one_the_strongest() {
        let system = ("etc/codex/config.toml", "\u{feff}\r\nopenai_base_url = 'https://system.example/v1'\r\n");
        let users = ("home/config.toml", "openai_base_url = 'https://user.example/v1'");
        assert_eq!(upstreams(&[system], "codex").unwrap(), ["https://system.example"]);
        assert_eq!(upstreams(&[system, users], "codex").unwrap(), ["https://user.example"]);
        assert_eq!(upstreams(&[system, users], "codex exec --ignore-user-config").unwrap(), ["https://system.example"]);
        assert_eq!(
            upstreams(&[users], "codex -copenai_base_url=https://given.example").unwrap(),
            ["https://given.example"]
        );

        let provider = ("etc/codex/config.toml", "[model_providers.firm]\nbase_url = 'https://firm.example'");
        let choice = ("etc/codex/managed_config.toml", "model_provider = 'firm'");
        let both = upstreams(&[provider, choice, users], "codex -c model_provider=openai").unwrap();
        assert_eq!(both, ["https://firm.example", "https://user.example"]);
        for file in ["etc/codex/managed_config.toml", "etc/codex/requirements.toml"] {
            assert!(upstreams(&[(file, system.1), users], "codex").unwrap_err().contains(file));
        }
    }
}
