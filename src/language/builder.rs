//! Compiling a policy with settings.

use std::path::Path;

use super::diagnostic::Diagnostics;
use super::load::{self, Found};
use super::source::{Origin, Source};
use super::{check, lint};
use crate::{Error, Policy, limits};

/// A policy's text and the settings that replace its parameters, ready to compile.
///
/// ```
/// let policy = secateur::PolicyBuilder::load("default")?.set("ttl", "1h").compile()?;
/// # Ok::<(), secateur::Error>(())
/// ```
#[must_use]
pub struct PolicyBuilder {
    root: Found,
    settings: Vec<(String, String)>,
}

impl PolicyBuilder {
    /// Starts from a built-in policy, such as `default` or `peers/langchain`, or else from a file.
    ///
    /// # Errors
    ///
    /// If there is no such policy, or the file cannot be read.
    pub fn load(name_or_path: &str) -> Result<Self, Error> {
        Ok(Self { root: Found::locate(name_or_path, Path::new(""))?, settings: Vec::new() })
    }

    /// Starts from policy text. A path after `extends` counts from the working directory.
    pub fn from_source(text: &str) -> Self {
        Self { root: Found { source: Source::new("policy", text, Origin::User), path: None }, settings: Vec::new() }
    }

    /// Replaces a parameter, as `--set` does. The value is written as in a policy, except that
    /// plain text needs no quotes and a list of words no brackets. The last setting of a name wins.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// Parses and checks the policy and all that it extends.
    ///
    /// # Errors
    ///
    /// [`Error::Policy`] with every error in the policy, or [`Error::Setting`] if only settings are at fault.
    pub fn compile(self) -> Result<Policy, Error> {
        let lengths = self.settings.iter().map(|(_, value)| value.len()).chain([self.root.source.text.len()]);
        if lengths.max() > Some(limits::SETTINGS_BYTES) {
            return Err(Error::input(format!(
                "the policy is larger than the limit of {} MiB",
                limits::SETTINGS_BYTES >> 20
            )));
        }
        let mut errors = Diagnostics::default();
        let loaded = load::load(&self.root, &mut errors);
        let checked = check::check(&loaded, &self.settings, &mut errors);
        errors.into_result()?;
        let warnings = lint::lint(&checked);
        let source = &self.root.source;
        Ok(Policy { name: source.name.clone(), program: checked.program, warnings, files: loaded.paths })
    }
}
