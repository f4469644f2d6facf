//! The settings that Claude Code will heed. The proxy sends the user's key where they say, so a
//! cloned project gets no more say than Claude Code would give it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::launch::{self, Launch, variable};
use super::managed::{self, SettingsLayer};
use crate::cli::output::Failure;

pub(super) struct ClaudeSettings {
    /// These win over `--settings`. Strongest first.
    pub managed: Vec<SettingsLayer>,
    /// From `--settings`.
    pub given: SettingsLayer,
    /// Strongest first. Their `env` wins over the environment.
    files: Vec<SettingsLayer>,
}

/// `~/.claude.json`. The rest of it can be large, and hold text that is not Unicode.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeState {
    env: Value,
    aws_credential_export: Value,
    projects: BTreeMap<String, ClaudeProject>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeProject {
    has_trust_dialog_accepted: Option<bool>,
}

impl ClaudeState {
    fn read(file: &Path) -> Result<Self, Failure> {
        if !file.is_file() {
            return Ok(Self::default());
        }
        let text = std::fs::read_to_string(file).map_err(|error| launch::unreadable(file.display(), error))?;
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Ok(Self::default()),
            text => serde_json::from_str(text).map_err(|error| launch::unreadable(file.display(), error)),
        }
    }

    /// Whether the user has said yes to Claude Code's question about a folder, or one above it.
    fn trusts(&self, folder: &Path) -> bool {
        let name = |folder: &Path| folder.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let mut projects = folder.ancestors().filter_map(|folder| self.projects.get(&name(folder)));
        projects.any(|project| project.has_trust_dialog_accepted == Some(true))
    }
}

/// Claude Code passes over a file with a comment in it, which its author may not know.
fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("Claude Code takes only plain JSON: {error}"))
}

pub(super) fn home() -> PathBuf {
    launch::folder("CLAUDE_CONFIG_DIR", ".claude")
}

pub(super) fn managed_folder(root: &Path) -> PathBuf {
    match std::env::consts::OS {
        "macos" => root.join("Library/Application Support/ClaudeCode"),
        "windows" => managed::windows_folder(root, "ProgramFiles", "Program Files").join("ClaudeCode"),
        _ => root.join("etc/claude-code"),
    }
}

fn managed_layers(root: &Path) -> Result<Vec<SettingsLayer>, Failure> {
    let folder = managed_folder(root);
    let is_part = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".json") && !name.starts_with('.')
    };
    let parts = folder.join("managed-settings.d").read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = parts.map(|entry| entry.path()).filter(is_part).collect();
    files.sort_by(|one, other| other.cmp(one));
    files.push(folder.join("managed-settings.json"));

    let mut layers = managed::preferences(root, "com.anthropic.claudecode")?;
    layers.extend(managed::registry(r"HKLM\SOFTWARE\Policies\ClaudeCode")?);
    for file in files {
        layers.push(SettingsLayer::read(&file, parse)?);
    }
    layers.extend(managed::registry(r"HKCU\SOFTWARE\Policies\ClaudeCode")?);
    Ok(layers)
}

/// The main checkout of the repository that holds a folder. All its work trees share its local settings.
fn checkout(folder: &Path) -> Option<PathBuf> {
    let tree = launch::work_tree(folder)?;
    let link = std::fs::read_to_string(tree.join(".git")).unwrap_or_default();
    let main = link.strip_prefix("gitdir:").and_then(|link| link.trim().rsplit_once("/.git/worktrees/"));
    Some(main.map_or(tree.to_owned(), |(main, _)| tree.join(main)))
        .filter(|root| Some(root) != std::env::home_dir().as_ref())
}

/// The first variable of a layer that the test holds for.
pub(super) fn first_variable(layer: &SettingsLayer, test: impl Fn(&str) -> bool) -> Option<&String> {
    layer.values["env"].as_object()?.keys().find(|name| test(name))
}

/// Whether a variable has a say in where requests go.
pub(super) fn moves_requests(name: &str) -> bool {
    let clouds = ["BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"];
    name.strip_prefix("CLAUDE_CODE_USE_").is_some_and(|cloud| clouds.contains(&cloud))
        || ["_BASE_URL", "_REGION", "_RESOURCE"].iter().any(|end| name.ends_with(end))
}

impl ClaudeSettings {
    pub fn read(launch: &Launch, root: &Path) -> Result<Self, Failure> {
        let given = match launch.option_value(&["--settings"]) {
            Some(text) if text.trim_start().starts_with('{') => parse(&text).map_err(Failure::usage)?,
            Some(path) => launch::settings(Path::new(&path), parse)?,
            None => Value::Null,
        };
        let older_state = Some(home().join(".config.json")).filter(|file| file.is_file());
        let state_file = older_state.unwrap_or_else(|| launch::folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"));
        let (state, here) = (ClaudeState::read(&state_file)?, std::env::current_dir().unwrap_or_default());
        let is_trusted = launch.option(&["-p", "--print"]).is_some()
            || state.trusts(&here)
            || checkout(&here).is_some_and(|root| state.trusts(&root));

        let sources =
            launch.option(&["--restricted"]).map(|_| String::new()).or(launch.option_value(&["--setting-sources"]));
        let is_wanted =
            |source: &str| sources.as_ref().is_none_or(|list| list.split(',').any(|it| it.trim() == source));
        let users = home().join("settings.json");
        let places = [
            ("local", checkout(&here).unwrap_or_default().join(".claude/settings.local.json")),
            ("local", ".claude/settings.local.json".into()),
            ("project", ".claude/settings.json".into()),
            ("user", users.clone()),
        ];
        let mut files = Vec::new();
        for (_, file) in places.into_iter().filter(|(source, _)| is_wanted(source)) {
            let layer = SettingsLayer::read(&file, parse)?;
            // AWS's variables choose who signs, and can name a file that runs a command.
            let matters =
                |name: &str| if moves_requests(name) { !launch.has_upstream() } else { name.starts_with("AWS_") };
            if let Some(name) = first_variable(&layer, matters)
                && !is_trusted
                && file.canonicalize().ok() != users.canonicalize().ok()
            {
                return Err(Failure::usage(format!(
                    "{} sets {name}, and Claude Code has not been told to trust this folder; start `claude` here once",
                    layer.source
                )));
            }
            files.push(layer);
        }
        let values = json!({ "env": state.env, "awsCredentialExport": state.aws_credential_export });
        files.push(SettingsLayer { source: state_file.display().to_string(), values });
        Ok(Self {
            managed: managed_layers(root)?,
            given: SettingsLayer { source: "--settings".to_owned(), values: given },
            files,
        })
    }

    /// The copy that Claude Code keeps of what an organization sets on Anthropic's server.
    pub fn remote() -> Result<SettingsLayer, Failure> {
        SettingsLayer::read(&home().join("remote-settings.json"), parse)
    }

    /// Strongest first.
    pub fn layers(&self) -> impl Iterator<Item = &SettingsLayer> {
        self.managed.iter().chain([&self.given]).chain(&self.files)
    }

    /// The value that the settings give a variable.
    pub fn value(&self, name: &str) -> Option<String> {
        let value = self.layers().map(|layer| &layer.values["env"][name]).find(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    /// A variable as Claude Code will see it.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.value(name).or_else(|| variable(name)).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.variable(name)
            .is_some_and(|value| matches!(value.trim().to_lowercase().as_str(), "1" | "true" | "yes" | "on"))
    }
}
