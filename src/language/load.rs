//! Follows `extends`, and puts the files in the order in which their statements count.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::analysis::Reference;
use super::diagnostic::{Code, Diagnostics};
use super::source::{Location, Origin, Source};
use super::syntax::{Statement, StatementKind, SyntaxTree};
use super::{built_in, parse};
use crate::base::{files, limits};

/// Gives the text of the policy files that a policy extends. An editor can give what is not yet
/// saved, and a service can refuse every file.
pub trait Resolver {
    /// The text of a file whose name ends in `.prune`.
    ///
    /// # Errors
    ///
    /// If there is no such file, or it may not be read.
    fn read(&self, path: &Path) -> io::Result<String>;

    /// The same path for all routes to one file. It must follow links as [`Self::read`] does, since a
    /// link to another kind of file is refused by this. By default, the file system's answer.
    fn identity(&self, path: &Path) -> PathBuf {
        path.canonicalize().unwrap_or_else(|_| path.to_owned())
    }
}

/// Reads from the file system.
pub(crate) struct Disk;

impl Resolver for Disk {
    fn read(&self, path: &Path) -> io::Result<String> {
        files::read_settings(path)
    }
}

/// A policy's text and where it came from.
pub(crate) struct PolicyText {
    source: Arc<Source>,
    /// `None` for a built-in policy, and for text that has no file.
    path: Option<PathBuf>,
}

impl PolicyText {
    /// Without its tests, which stand last. Each run of a command would have to parse them.
    pub fn built_in(name: &str) -> Option<Self> {
        let (name, text) = built_in::find(name)?;
        let rules = text.split_once("\ntest \"").map_or(text, |(rules, _)| rules);
        Some(Self { source: Source::new(name, rules, Origin::BuiltIn), path: None })
    }

    pub fn with_tests(self) -> Self {
        match built_in::find(self.name()).filter(|_| self.source.origin == Origin::BuiltIn) {
            Some((name, text)) => Self { source: Source::new(name, text, Origin::BuiltIn), path: None },
            None => self,
        }
    }

    pub fn new(path: Option<&Path>, text: &str) -> Self {
        let name = path.map_or_else(|| "policy".to_owned(), |path| path.display().to_string());
        Self { source: Source::new(name, text, Origin::User), path: path.map(Path::to_owned) }
    }

    pub fn name(&self) -> &str {
        &self.source.name
    }

    pub fn length(&self) -> usize {
        self.source.text.len()
    }

    fn identity(&self, resolver: &dyn Resolver) -> PathBuf {
        self.path.as_ref().map_or_else(|| self.name().into(), |path| resolver.identity(path))
    }
}

pub(super) struct Loaded {
    own: Arc<Source>,
    /// The prelude comes first, and what a policy extends comes before it.
    pub files: Vec<SyntaxTree>,
    pub paths: Vec<PathBuf>,
    /// From each `extends` to the start of its policy.
    pub references: Vec<Reference>,
    /// That of the policy's own file, which is the last.
    pub folder: PathBuf,
    /// Some file is missing, so an unknown name may well be defined there.
    pub incomplete: bool,
}

impl Loaded {
    /// Whether a place is in the policy's own file, and not in one that it extends.
    pub fn is_own(&self, location: &Location) -> bool {
        Arc::ptr_eq(&self.own, &location.source)
    }

    pub fn own_statements(&self) -> &[Statement] {
        self.files.last().map_or(&[], |file| &file.statements)
    }
}

struct Loader<'l> {
    resolver: &'l dyn Resolver,
    diagnostics: &'l mut Diagnostics,
    loaded: Loaded,
    /// Each file that is loaded, with the namespace that it was loaded into.
    seen: Vec<(PathBuf, String)>,
    /// The files that are being loaded, outermost first.
    open: Vec<(PathBuf, String)>,
}

pub(super) fn load(root: &PolicyText, resolver: &dyn Resolver, diagnostics: &mut Diagnostics) -> Loaded {
    let prelude = parse::file(&Source::new("prelude", &built_in::prelude(), Origin::BuiltIn), diagnostics);
    let loaded = Loaded {
        own: Arc::clone(&root.source),
        files: vec![prelude],
        paths: Vec::new(),
        references: Vec::new(),
        folder: PathBuf::new(),
        incomplete: false,
    };
    let mut loader = Loader { resolver, diagnostics, loaded, seen: Vec::new(), open: Vec::new() };
    loader.add(root);
    loader.loaded
}

pub(crate) fn is_policy_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("prune"))
}

impl Loader<'_> {
    fn add(&mut self, policy: &PolicyText) {
        let file = parse::file(&policy.source, self.diagnostics);
        let identity = policy.identity(self.resolver);
        self.seen.push((identity.clone(), policy.source.namespace.clone()));
        self.open.push((identity, policy.name().to_owned()));
        self.loaded.paths.extend(policy.path.clone());
        let folder = policy.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        for statement in &file.statements {
            if let StatementKind::Extends { target, location, alias } = &statement.kind {
                let outer = &policy.source.namespace;
                let namespace = alias.as_ref().map_or_else(|| outer.clone(), |alias| format!("{outer}{}.", alias.word));
                self.extend(target, folder, &namespace, location);
            }
        }
        self.open.pop();
        self.loaded.files.push(file);
        folder.clone_into(&mut self.loaded.folder);
    }

    /// A built-in name, or else a path from `folder`. The error is a remedy.
    fn find(&self, target: &str, folder: &Path) -> Result<PolicyText, String> {
        if let Some(built_in) = PolicyText::built_in(target) {
            return Ok(built_in);
        }
        let path = folder.join(target);
        if path.extension().is_none() {
            return Err(built_in::remedy(target));
        }
        // An error quotes its file. So a policy from elsewhere must not get at any other kind, by a link either.
        if !is_policy_file(&path) || !is_policy_file(&self.resolver.identity(&path)) {
            return Err("only a file whose name ends in `.prune` can be extended".to_owned());
        }
        match self.resolver.read(&path) {
            Ok(text) if text.len() > limits::SETTINGS_BYTES => {
                Err(format!("it is larger than the limit of {} MiB", limits::SETTINGS_BYTES >> 20))
            }
            Ok(text) => Ok(PolicyText::new(Some(&path), &text)),
            Err(error) => Err(format!("a path counts from the folder of this file; {}: {error}", path.display())),
        }
    }

    fn extend(&mut self, target: &str, folder: &Path, namespace: &str, location: &Location) {
        let policy = match self.find(target, folder) {
            Ok(policy) => policy,
            Err(help) => {
                self.loaded.incomplete = true;
                let message = format!("cannot find the policy `{target}`");
                return self.diagnostics.report(Code::MissingPolicy, location, message, help);
            }
        };
        self.loaded
            .references
            .push(Reference { location: location.clone(), definition: Location::new(&policy.source, 0, 0) });
        let identity = policy.identity(self.resolver);
        if let Some(start) = self.open.iter().position(|(open, _)| *open == identity) {
            let names: Vec<&str> =
                self.open[start..].iter().chain([&self.open[start]]).map(|(_, name)| name.as_str()).collect();
            let message = format!("policies extend each other in a cycle: {}", names.join(" -> "));
            self.diagnostics.report(
                Code::CircularExtends,
                location,
                message,
                "move what they share into a third policy",
            );
        } else if self.seen.len() > limits::POLICY_FILES {
            self.loaded.incomplete = true;
            let message = format!("extends more than the limit of {} policies", limits::POLICY_FILES);
            self.diagnostics.report(Code::OverLimit, location, message, "join some of the files");
        } else if !self.seen.contains(&(identity, namespace.to_owned())) {
            self.add(&PolicyText { source: policy.source.in_namespace(namespace), ..policy });
        }
    }
}
