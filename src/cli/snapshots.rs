//! The folder of snapshots that `test` and `review` share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::arguments::{InputArguments, PolicyArguments};
use super::logs::Pauses;
use super::output::{BAD, FAINT, Failure, GOOD, paint};
use super::storage::{self, Readers};
use crate::base::files::{self, resolved};
use crate::base::{limits, time};
use crate::error::Error;
use crate::language::built_in;
use crate::logs::LogFile;
use crate::replay::snapshot::SnapshotFile;

const ACCEPTED: &str = ".snap";
const PENDING: &str = ".snap.new";

#[derive(clap::Args)]
pub(super) struct Folder {
    /// The folder of snapshots
    #[arg(long = "snapshots", value_name = "DIR", default_value = "snapshots")]
    pub path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReviewStatus {
    Accepted,
    Pending,
}

impl ReviewStatus {
    fn suffix(self) -> &'static str {
        if self == Self::Accepted { ACCEPTED } else { PENDING }
    }
}

impl Folder {
    pub fn file(&self, name: &str, status: ReviewStatus) -> PathBuf {
        self.path.join(format!("{name}{}", status.suffix()))
    }

    /// The names of the files at one stage, whoever wrote them.
    pub fn names(&self, status: ReviewStatus) -> Result<Vec<String>, Failure> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(Error::file(&self.path))?,
        };
        let name = |entry: &fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(status.suffix())?.to_owned());
        let mut names: Vec<String> = entries.iter().filter_map(name).collect();
        names.sort();
        Ok(names)
    }

    /// `None` if there is no such file, or it is not one of Secateur's.
    pub fn read(&self, name: &str, status: ReviewStatus) -> Result<Option<SnapshotFile>, Failure> {
        let path = self.file(name, status);
        match files::read(&path, limits::INPUT_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => SnapshotFile::parse(&String::from_utf8_lossy(&bytes.map_err(Error::file(&path))?))
                .map_err(Failure::in_file(&path)),
        }
    }

    pub fn write(&self, name: &str, status: ReviewStatus, snapshot: &SnapshotFile) -> Result<(), Failure> {
        fs::create_dir_all(&self.path).map_err(Error::file(&self.path))?;
        Ok(storage::replace(&self.file(name, status), snapshot.to_string().as_bytes(), Readers::Anyone)?)
    }

    pub fn remove(&self, name: &str, status: ReviewStatus) -> Result<(), Failure> {
        let path = self.file(name, status);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(&path)(error).into()),
            _ => Ok(()),
        }
    }

    /// What a policy's snapshots are filed under: its file's stem, with as many folders before it as
    /// tell it from the other policies that have snapshots here.
    pub fn policy_label(&self, policy: &str) -> Result<String, Failure> {
        let (own, labels) = (identity(policy), possible_labels(policy));
        let (mut owners, mut seen) = (BTreeMap::<String, Vec<PathBuf>>::new(), BTreeSet::new());
        for status in [ReviewStatus::Accepted, ReviewStatus::Pending] {
            let is_candidate =
                |name: &&String| labels.iter().any(|label| name.to_lowercase().starts_with(&label.to_lowercase()));
            for name in self.names(status)?.iter().filter(is_candidate) {
                // A damaged snapshot is reported when its log is judged.
                let Ok(Some(snapshot)) = self.read(name, status) else { continue };
                if seen.insert((snapshot.policy.clone(), snapshot.options.clone())) {
                    let owner =
                        ReplayArguments::restore(&snapshot.options, self).map(|stored| identity(&stored.policy.policy));
                    owners.entry(snapshot.policy.to_lowercase()).or_default().extend(owner);
                }
            }
        }
        let owners_of = |label: &String| owners.get(&label.to_lowercase()).into_iter().flatten();
        // A policy that has moved keeps its snapshots.
        let is_gone = |owner: &PathBuf| owner.is_absolute() && !owner.exists();
        let label = labels.iter().find(|label| owners_of(label).any(|owner| *owner == own));
        let label = label.or_else(|| labels.iter().find(|label| owners_of(label).all(is_gone)));
        Ok(label.unwrap_or(&labels[labels.len() - 1]).clone())
    }

    /// A path as a snapshot names it: from this folder, so that it holds in every clone.
    pub fn relative(&self, path: &Path) -> String {
        let relative = pathdiff::diff_paths(resolved(path), resolved(&self.path)).unwrap_or_else(|| path.to_owned());
        relative.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}

/// A built-in policy's name, or a file's absolute path.
fn identity(policy: &str) -> PathBuf {
    built_in::find(policy).map_or_else(|| resolved(policy.as_ref()).components().collect(), |(name, _)| name.into())
}

/// Shortest first.
fn possible_labels(policy: &str) -> Vec<String> {
    if let Some((name, _)) = built_in::find(policy) {
        return ["", "built-in-"].map(|prefix| format!("{prefix}{}", name.replace('/', "-"))).into();
    }
    let stem = Path::new(policy).file_stem().map_or_else(String::new, |stem| stem.to_string_lossy().into_owned());
    let (mut labels, path) = (vec![stem], identity(policy));
    for folder in path.ancestors().skip(1).filter_map(Path::file_name) {
        labels.push(format!("{}-{}", folder.display(), labels[labels.len() - 1]));
    }
    labels
}

/// A name for each log: its file's stem, with as many folders before it as tell it from the others.
pub(super) fn log_labels(logs: &[LogFile]) -> BTreeMap<&Path, String> {
    let label = |path: &Path, depth: usize| {
        let path = resolved(path);
        let path = if depth > path.iter().count() { path } else { path.with_extension("") };
        let mut parts: Vec<_> = path.iter().skip(1).map(|part| part.to_string_lossy()).collect();
        parts.split_off(parts.len().saturating_sub(depth)).join("__")
    };
    let mut labels = BTreeMap::new();
    let mut open: Vec<&Path> = logs.iter().map(|log| log.path.as_path()).collect();
    for depth in [1, 2, 3, 4, usize::MAX] {
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        // Some file systems ignore case.
        open.drain(..).for_each(|path| by_label.entry(label(path, depth).to_lowercase()).or_default().push(path));
        for paths in by_label.into_values() {
            labels.extend(paths.iter().map(|path| (*path, label(path, depth))));
            open.extend(paths.iter().filter(|_| paths.len() > 1));
        }
    }
    labels
}

/// The options of a replay, which a snapshot carries so that a review can repeat it.
#[derive(clap::Parser)]
#[command(no_binary_name = true)]
pub(super) struct ReplayArguments {
    #[command(flatten)]
    pub policy: PolicyArguments,
    #[command(flatten)]
    pub input: InputArguments,
    #[command(flatten)]
    pub pauses: Pauses,
}

impl ReplayArguments {
    /// As a JSON list of command-line words, with paths from the snapshots' folder.
    pub fn stored(&self, folder: &Folder) -> String {
        let (policy, model) = (&self.policy, &self.input.model);
        let name = if built_in::find(&policy.policy).is_some() {
            policy.policy.clone()
        } else {
            folder.relative(policy.policy.as_ref())
        };
        let single = [
            ("policy", Some(name)),
            ("config", policy.settings.config.as_deref().map(|path| folder.relative(path))),
            ("format", self.input.format.map(|format| format.to_string())),
            ("model", model.model.clone()),
            ("window", model.window.map(|window| window.to_string())),
            ("pause", self.pauses.pause.map(|pause| time::duration_parts(time::milliseconds(pause)).concat())),
            ("pause-every", self.pauses.pause_every.map(|every| every.to_string())),
            ("models", model.models.as_deref().map(|path| folder.relative(path))),
        ];
        let words = single.into_iter().filter_map(|(option, value)| Some(format!("--{option}={}", value?)));
        let settings = policy.settings.set.iter().map(|(name, value)| format!("--set={name}={value}"));
        serde_json::Value::from_iter(words.chain(settings)).to_string()
    }

    pub fn restore(stored: &str, folder: &Folder) -> Option<Self> {
        let mut arguments =
            <Self as clap::Parser>::try_parse_from(serde_json::from_str::<Vec<String>>(stored).ok()?).ok()?;
        if built_in::find(&arguments.policy.policy).is_none() {
            arguments.policy.policy = folder.path.join(&arguments.policy.policy).to_str()?.to_owned();
        }
        let paths = [&mut arguments.policy.settings.config, &mut arguments.input.model.models];
        paths.into_iter().flatten().for_each(|path| *path = folder.path.join(&path));
        Some(arguments)
    }
}

/// The first lines of a diff, in colour.
pub(super) fn painted_diff(lines: &[String], most: usize) -> Vec<String> {
    let painted = lines.iter().take(most).map(|line| match line.chars().next() {
        Some('+') => paint(GOOD, line),
        Some('-') => paint(BAD, line),
        Some('@') => paint(FAINT, line),
        _ => line.clone(),
    });
    let rest = lines.len().checked_sub(most).filter(|rest| *rest > 0);
    painted.chain(rest.map(|rest| paint(FAINT, format!("... and {rest} more lines")))).collect()
}
