//! Where administrators put settings. Each place is under a root, which only tests move.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::launch::{self, variable};
use crate::cli::output::Failure;

/// For an address that an administrator has fixed.
pub(super) const REMEDY: &str = "ask your administrator to put `secateur serve` at that address";

pub(super) fn root() -> &'static Path {
    Path::new("/")
}

/// One source of a client's settings.
#[derive(Clone)]
pub(super) struct SettingsLayer {
    /// What messages call it.
    pub source: String,
    pub values: Value,
}

impl SettingsLayer {
    pub fn read(file: &Path, parse: impl Fn(&str) -> Result<Value, String>) -> Result<Self, Failure> {
        Ok(Self { source: file.display().to_string(), values: launch::settings(file, parse)? })
    }
}

/// A folder of Windows that a variable names.
pub(super) fn windows_folder(root: &Path, name: &str, usual: &str) -> PathBuf {
    variable(name).map_or_else(|| root.join(usual), PathBuf::from)
}

/// What device management on macOS sets for an application, strongest first.
pub(super) fn preferences(root: &Path, domain: &str) -> Result<Vec<SettingsLayer>, Failure> {
    let folder = root.join("Library/Managed Preferences");
    let folders = variable("USER").map(|user| folder.join(user)).into_iter().chain([folder]);
    let read = |file: PathBuf| {
        let source = file.display().to_string();
        let json = Command::new("/usr/bin/plutil").args(["-convert", "json", "-o", "-"]).arg(file).output();
        let json = json.map_err(|error| launch::unreadable(&source, error))?.stdout;
        Ok(SettingsLayer {
            values: serde_json::from_slice(&json).map_err(|error| launch::unreadable(&source, error))?,
            source,
        })
    };
    folders.map(|folder| folder.join(format!("{domain}.plist"))).filter(|file| file.is_file()).map(read).collect()
}

/// The JSON in the value `Settings` of a key of Windows's registry.
pub(super) fn registry(key: &str) -> Result<Option<SettingsLayer>, Failure> {
    if !cfg!(windows) {
        return Ok(None);
    }
    let listing = Command::new("reg").args(["query", key, "/v", "Settings"]).output();
    let listing = listing.map_err(|error| launch::unreadable(key, error))?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let values = listing.find('{').map(|start| serde_json::from_str(&listing[start..])).transpose();
    Ok(values
        .map_err(|error| launch::unreadable(key, error))?
        .map(|values| SettingsLayer { source: key.to_owned(), values }))
}

/// A root that holds these files.
#[cfg(test)]
pub(super) fn root_with(files: &[(PathBuf, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
    }
    root
}
