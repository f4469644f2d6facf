//! Compiling a policy with settings.

use std::path::Path;

use super::Policy;
use crate::base::{InputKind, files, limits};
use crate::error::Error;
use crate::language::{self, Analysis, Diagnostics, Disk, PolicyText, Resolver, built_in};

/// A policy's text and the settings that replace its parameters, ready to compile.
///
/// ```
/// let policy = secateur::PolicyBuilder::load("default")?.set("ttl", "1h").compile()?;
/// # Ok::<(), secateur::Error>(())
/// ```
#[must_use]
pub struct PolicyBuilder {
    root: PolicyText,
    settings: Vec<(String, String)>,
    resolver: Box<dyn Resolver + Send + Sync>,
}

impl PolicyBuilder {
    fn new(root: PolicyText) -> Self {
        Self { root, settings: Vec::new(), resolver: Box::new(Disk) }
    }

    /// Starts from a built-in policy, such as `default` or `peers/langchain`, or else from a file.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownPolicy`], or [`Error::File`] if the file cannot be read.
    pub fn load(name_or_path: &str) -> Result<Self, Error> {
        if let Some(built_in) = PolicyText::built_in(name_or_path) {
            return Ok(Self::new(built_in));
        }
        let path = Path::new(name_or_path);
        if path.extension().is_none() && !path.exists() {
            return Err(Error::UnknownPolicy { name: name_or_path.to_owned(), help: built_in::remedy(name_or_path) });
        }
        Ok(Self::from_file(path, &files::read_settings(path).map_err(Error::file(path))?))
    }

    /// Starts from policy text. A path after `extends` counts from the working directory.
    pub fn from_source(text: &str) -> Self {
        Self::new(PolicyText::new(None, text))
    }

    /// Starts from the text of a file, which need not be saved. A path after `extends` counts from its folder.
    pub fn from_file(path: &Path, text: &str) -> Self {
        Self::new(PolicyText::new(Some(path), text))
    }

    /// Replaces a parameter, as `--set` does. The value is written as in a policy, except that
    /// plain text needs no quotes and a list of words no brackets. The last setting of a name wins.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// [`Self::set`] for each name and value.
    pub fn set_all(mut self, settings: impl IntoIterator<Item = (String, String)>) -> Self {
        self.settings.extend(settings);
        self
    }

    /// Takes the files that the policy extends from here, and not from the file system.
    pub fn resolver(self, resolver: impl Resolver + Send + Sync + 'static) -> Self {
        Self { resolver: Box::new(resolver), ..self }
    }

    /// Parses and checks the policy and all that it extends, and says what it found even if there are errors.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if the text is past the limit.
    pub fn analyse(&self) -> Result<Analysis, Error> {
        self.analyse_for(None)
    }

    fn analyse_for(&self, test: Option<usize>) -> Result<Analysis, Error> {
        let lengths = self.settings.iter().map(|(_, value)| value.len()).chain([self.root.length()]);
        if lengths.max() > Some(limits::SETTINGS_BYTES) {
            let cause = format!("the policy is larger than the limit of {} MiB", limits::SETTINGS_BYTES >> 20);
            return Err(Error::input(InputKind::OverLimit, cause));
        }
        Ok(Analysis::new(&self.root, &self.settings, test, &*self.resolver))
    }

    /// Parses and checks the policy and all that it extends.
    ///
    /// # Errors
    ///
    /// [`Error::Policy`] with every error in the policy, or [`Error::Setting`] if only settings are at fault.
    pub fn compile(self) -> Result<Policy, Error> {
        self.compile_for(None)
    }

    /// Also reads the tests of a built-in policy.
    pub(crate) fn with_tests(self) -> Self {
        Self { root: self.root.with_tests(), ..self }
    }

    /// With the parameters that the test with this number sets.
    pub(crate) fn compile_for(&self, test: Option<usize>) -> Result<Policy, Error> {
        let Analysis { program, diagnostics, files, .. } = self.analyse_for(test)?;
        match program {
            Some(program) => Ok(Policy { name: self.root.name().to_owned(), program, warnings: diagnostics, files }),
            None => Err(refusal(diagnostics)),
        }
    }
}

fn refusal(errors: Diagnostics) -> Error {
    errors.of_settings_alone().map_or(Error::Policy(errors), Error::Setting)
}

/// Lays a policy out in the canonical way, keeping its comments, line endings and byte-order mark.
/// `name` is what messages call it.
///
/// # Errors
///
/// [`Error::Policy`] if the text has syntax errors.
pub fn format_policy(name: &str, text: &str) -> Result<String, Error> {
    language::lay_out(name, text).map_err(Error::Policy)
}
