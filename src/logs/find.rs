//! Finding the logs that some paths name.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::file::{LogFile, Provenance, has_extension};
use super::{database, request_files};
use crate::base::files;
use crate::error::Error;

/// How the names end of the indexes and settings that agents keep beside their logs.
const NOT_TRANSCRIPTS: [&str; 10] = [
    "/sessions-index.json",
    "/sessions.json",
    "/session_index.jsonl",
    "/auth.json",
    "/auth-profiles.json",
    "/oauth_creds.json",
    ".meta.json",
    ".settings.json",
    ".trajectory.jsonl",
    ".trajectory-path.json",
];

/// Each file that is named, and the logs under each folder, once each.
pub(crate) fn find(paths: &[PathBuf]) -> Vec<LogFile> {
    let is_wanted = |name: &str| {
        [".jsonl", ".jsonl.zst", ".json", ".traj"].iter().any(|end| name.ends_with(end))
            || database::has_known_name(name)
    };
    let of_path = |path: &PathBuf| match member_at(path) {
        Some(member) => vec![member],
        None => under(path, Provenance::InFolder, is_wanted),
    };
    request_files::joined(once_each(paths.iter().flat_map(of_path).collect()))
}

/// The log that has this name in a report or a snapshot, if there is one.
pub(crate) fn find_one(path: &Path) -> Result<Option<LogFile>, Error> {
    if !database::is_database(path) {
        return Ok(if path.exists() {
            Some(LogFile::plain(path.to_owned(), Provenance::Named))
        } else {
            member_at(path)
        });
    }
    let mut sessions = database::sessions(path, Provenance::Named);
    match sessions.pop() {
        Some(newest) if !sessions.is_empty() => {
            let (count, newest) = (sessions.len() + 1, newest.path.display());
            Err(Error::Option(format!("this database holds {count} sessions; name one, such as the newest: {newest}")))
        }
        only => Ok(only),
    }
}

/// The log at a path that names no file: a database's session, or a group of request files.
fn member_at(path: &Path) -> Option<LogFile> {
    let parent = path.parent().filter(|_| !path.exists())?;
    let siblings = if database::is_database(parent) {
        database::sessions(parent, Provenance::Named)
    } else if request_files::is_name_of_group(path) {
        let files = std::fs::read_dir(parent.join(".")).ok()?.flatten().map(|entry| parent.join(entry.file_name()));
        let files = files.filter(|file| has_extension(file, "json"));
        request_files::joined(files.map(|file| LogFile::plain(file, Provenance::Named)).collect())
    } else {
        return None;
    };
    siblings.into_iter().find(|log| log.path == path)
}

/// The logs in a file, or in the files under a folder whose names, in lower case, are wanted.
pub(super) fn under(path: &Path, provenance_within: Provenance, is_wanted: impl Fn(&str) -> bool) -> Vec<LogFile> {
    let mut logs = Vec::new();
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let (path, is_within) = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => (entry.path().to_owned(), entry.depth() > 0),
            Err(error) if error.loop_ancestor().is_some() => continue,
            // Reading it will fail in the same way, and be reported with the rest.
            Err(error) => (error.path().unwrap_or(path).to_owned(), error.path().is_some_and(Path::is_symlink)),
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_an_index = NOT_TRANSCRIPTS.iter().any(|end| format!("/{name}").ends_with(end));
        if is_within && (is_an_index || !is_wanted(&name)) {
            continue;
        }
        let provenance = if is_within || provenance_within == Provenance::Discovered {
            provenance_within
        } else {
            Provenance::Named
        };
        if (!is_within || database::has_known_name(&name)) && database::is_database(&path) {
            logs.extend(database::sessions(&path, provenance));
        } else {
            logs.push(LogFile::plain(path, provenance));
        }
    }
    logs
}

pub(super) fn once_each(mut logs: Vec<LogFile>) -> Vec<LogFile> {
    let mut seen = foldhash::HashSet::default();
    logs.retain(|log| seen.insert(files::resolved(&log.path)));
    logs
}
