//! Follows `extends`, and puts the files in the order in which their statements count.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::diagnostic::{Code, Diagnostics};
use super::source::{Origin, Place, Source};
use super::syntax::{File, StatementKind};
use super::{built_in, parse};
use crate::{Error, files, limits};

/// A policy's text and where it came from.
pub(super) struct Found {
    pub source: Arc<Source>,
    /// `None` for a built-in policy, and for text that has no file.
    pub path: Option<PathBuf>,
}

impl Found {
    /// A built-in name, or else a path from `folder`.
    pub fn locate(target: &str, folder: &Path) -> Result<Self, Error> {
        if let Some((name, text)) = built_in::find(target) {
            return Ok(Self { source: Source::new(name, text, Origin::BuiltIn), path: None });
        }
        let path = folder.join(target);
        if path.extension().is_none() && !path.exists() {
            return Err(Error::Setting(format!("unknown policy `{target}`; {}", built_in::remedy(target))));
        }
        let text = files::read_settings(&path)?;
        Ok(Self { source: Source::new(path.display().to_string(), &text, Origin::User), path: Some(path) })
    }

    /// The same for two routes to one file.
    fn identity(&self) -> PathBuf {
        let file = self.path.as_ref().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        file.unwrap_or_else(|| self.source.name.clone().into())
    }
}

#[derive(Default)]
pub(super) struct Loaded {
    /// What a policy extends comes before it.
    pub files: Vec<File>,
    pub paths: Vec<PathBuf>,
    /// Some file is missing, so an unknown name may well be defined there.
    pub incomplete: bool,
    seen: Vec<PathBuf>,
    /// The files that are being loaded, outermost first.
    open: Vec<(PathBuf, String)>,
}

pub(super) fn load(root: &Found, diagnostics: &mut Diagnostics) -> Loaded {
    let mut loaded = Loaded::default();
    loaded.files.push(parse::file(&Source::new("prelude", built_in::PRELUDE, Origin::BuiltIn), diagnostics));
    loaded.add(root, diagnostics);
    loaded
}

impl Loaded {
    fn add(&mut self, found: &Found, diagnostics: &mut Diagnostics) {
        let file = parse::file(&found.source, diagnostics);
        self.seen.push(found.identity());
        self.open.push((found.identity(), found.source.name.clone()));
        self.paths.extend(found.path.clone());
        let folder = found.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        for statement in &file.statements {
            if let StatementKind::Extends { target, place } = &statement.kind {
                self.extend(target, folder, place, diagnostics);
            }
        }
        self.open.pop();
        self.files.push(file);
    }

    fn extend(&mut self, target: &str, folder: &Path, place: &Place, diagnostics: &mut Diagnostics) {
        let found = match Found::locate(target, folder) {
            Ok(found) => found,
            Err(error) => {
                self.incomplete = true;
                let help = match error {
                    Error::Setting(_) => built_in::remedy(target),
                    error => format!("a path counts from the folder of this file; {error}"),
                };
                return diagnostics.report(
                    Code::MissingPolicy,
                    place,
                    format!("cannot find the policy `{target}`"),
                    help,
                );
            }
        };
        let identity = found.identity();
        if let Some(start) = self.open.iter().position(|(open, _)| *open == identity) {
            let names: Vec<&str> =
                self.open[start..].iter().chain([&self.open[start]]).map(|(_, name)| name.as_str()).collect();
            let message = format!("policies extend each other in a cycle: {}", names.join(" -> "));
            diagnostics.report(Code::CircularExtends, place, message, "move what they share into a third policy");
        } else if self.seen.len() > limits::POLICY_FILES {
            self.incomplete = true;
            let message = format!("extends more than the limit of {} policies", limits::POLICY_FILES);
            diagnostics.report(Code::OverLimit, place, message, "join some of the files");
        } else if !self.seen.contains(&identity) {
            self.add(&found, diagnostics);
        }
    }
}
