//! The places where agents keep their logs. Beside them lie settings and credentials, so each place
//! is as narrow as it can be.

use std::path::{Path, PathBuf};

use super::database;
use super::file::{LogFile, Provenance};
use super::find::{once_each, under};
use crate::base::time::Milliseconds;

/// What a search of the agents' folders found.
pub(crate) struct Discovery {
    pub logs: Vec<LogFile>,
    pub searched: Vec<SearchedFolder>,
    /// Each environment variable that names a path which does not exist, with that path.
    pub missing_paths: Vec<(&'static str, PathBuf)>,
}

pub(crate) struct SearchedFolder {
    pub agent: &'static str,
    pub folder: PathBuf,
    /// How many of its logs were in no folder before it.
    pub new_logs: usize,
}

/// An agent's folder, and the way to list the logs in it.
struct Place {
    agent: &'static str,
    folder: PathBuf,
    logs: fn(&Path) -> Vec<LogFile>,
}

fn places(missing_paths: &mut Vec<(&'static str, PathBuf)>) -> Vec<Place> {
    let home = std::env::home_dir().unwrap_or_default();
    let mut variable = |name: &'static str| {
        let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
        let path = path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| home.join(rest));
        if !path.exists() && name != "XDG_DATA_HOME" {
            missing_paths.push((name, path.clone()));
        }
        Some(path)
    };
    let mut places = Vec::new();
    let mut add = |agent, logs: fn(&Path) -> Vec<LogFile>, usual: &[&str], moved: &[(&'static str, &str)]| {
        let moved = moved.iter().filter_map(|(name, within)| Some(variable(name)?.join(within)));
        let folders = moved.chain(usual.iter().map(|usual| home.join(usual)));
        places.extend(folders.map(|folder| Place { agent, folder: folder.components().collect(), logs }));
    };
    add("Claude Code", lines, &[".claude/projects", ".config/claude/projects"], &[("CLAUDE_CONFIG_DIR", "projects")]);
    add("Codex", codex, &[".codex"], &[("CODEX_HOME", "")]);
    add(
        "pi",
        lines,
        &[".pi/agent/sessions"],
        &[("PI_CODING_AGENT_DIR", "sessions"), ("PI_CODING_AGENT_SESSION_DIR", "")],
    );
    add(
        "OpenClaw",
        openclaw,
        &[".openclaw/agents"],
        &[("OPENCLAW_STATE_DIR", "agents"), ("OPENCLAW_HOME", ".openclaw/agents")],
    );
    add("opencode", opencode, &[".local/share/opencode"], &[("XDG_DATA_HOME", "opencode"), ("OPENCODE_DB", "")]);
    add("Gemini CLI", gemini_cli, &[".gemini/tmp"], &[("GEMINI_CLI_HOME", ".gemini/tmp")]);
    places
}

/// Finds this user's logs that have changed since some moment.
pub(crate) fn discover(since: Option<Milliseconds>) -> Discovery {
    let (mut logs, mut searched, mut missing_paths) = (Vec::new(), Vec::new(), Vec::new());
    for place in places(&mut missing_paths) {
        let known = logs.len();
        let is_recent = |log: &LogFile| log.changed.is_none_or(|changed| Some(changed) >= since);
        logs.extend((place.logs)(&place.folder).into_iter().filter(|log| log.size > 0 && is_recent(log)));
        logs = once_each(logs);
        let new_logs = logs.len().saturating_sub(known);
        searched.push(SearchedFolder { agent: place.agent, folder: place.folder, new_logs });
    }
    Discovery { logs, searched, missing_paths }
}

fn within(path: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<LogFile> {
    if path.exists() { under(path, Provenance::Discovered, is_wanted) } else { Vec::new() }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn lines(folder: &Path) -> Vec<LogFile> {
    within(folder, |name| name.ends_with(".jsonl") || name.ends_with(".jsonl.zst"))
}

fn codex(folder: &Path) -> Vec<LogFile> {
    ["sessions", "archived_sessions"].iter().flat_map(|within| lines(&folder.join(within))).collect()
}

fn openclaw(agents: &Path) -> Vec<LogFile> {
    let of_agent = |agent: PathBuf| {
        within(&agent.join("agent/openclaw-agent.sqlite"), |_| false).into_iter().chain(lines(&agent.join("sessions")))
    };
    children(agents).into_iter().flat_map(of_agent).collect()
}

/// `path` is opencode's folder, or one database.
fn opencode(path: &Path) -> Vec<LogFile> {
    let mut databases = children(path);
    databases.retain(|file| file.file_name().is_some_and(|name| database::has_known_name(&name.to_string_lossy())));
    databases.extend(path.is_file().then(|| path.to_owned()));
    databases.iter().flat_map(|database| within(database, |_| false)).collect()
}

fn gemini_cli(projects: &Path) -> Vec<LogFile> {
    let is_session = |name: &str| name.ends_with(".json") || name.ends_with(".jsonl");
    children(projects).iter().flat_map(|project| within(&project.join("chats"), is_session)).collect()
}
