//! Files that commands read and replace.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::logs::noting_damage;
use super::output::{self, Failure};
use crate::base::files;
use crate::base::limits;
use crate::error::Error;
use crate::logs::{self, LogFile, Provenance};
use crate::state::State;

/// A request or a log, from a file or from standard input.
pub(crate) fn read_input(path: &Path) -> Result<Vec<u8>, Error> {
    if path == "-" {
        files::read_stream(io::stdin().lock(), 0, limits::INPUT_BYTES).map_err(Error::file(Path::new("standard input")))
    } else {
        let log = logs::find_one(path)?.unwrap_or_else(|| LogFile::plain(path.to_owned(), Provenance::Named));
        log.read_exactly().map(noting_damage)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

/// The file that a path leads to through any links, though that file may not exist yet.
fn link_target(path: &Path) -> PathBuf {
    /// Linux gives up at the same number.
    const MOST_LINKS: usize = 40;
    let steps = std::iter::successors(Some(path.to_owned()), |link| Some(folder_of(link).join(link.read_link().ok()?)));
    steps.take(MOST_LINKS).last().unwrap_or_else(|| path.to_owned())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readers {
    /// It holds text of a conversation.
    Owner,
    Anyone,
}

/// Replaces a file whole or not at all. One that exists keeps its permissions, and a link stays a link.
pub(crate) fn replace(path: &Path, contents: &[u8], readers: Readers) -> Result<(), Error> {
    let write = || {
        let (target, existing) = (link_target(path), fs::metadata(path).ok());
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fs::write(path, contents);
        }
        let mut builder = tempfile::Builder::new();
        let mut file = match readers {
            Readers::Owner => builder.tempfile_in(folder_of(&target))?,
            Readers::Anyone => builder.prefix(".tmp").make_in(folder_of(&target), |path| File::create_new(path))?,
        };
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(&target).map(drop).map_err(|error| error.error)
    };
    write().map_err(Error::file(path))
}

/// A state file that is not there yet is an empty state.
pub(crate) fn read_state(path: &Path) -> Result<State, Failure> {
    match files::read(path, limits::INPUT_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(State::default()),
        Ok(bytes) if bytes.is_empty() => {
            output::note(&format!("{} is empty, so no earlier edit is known", path.display()));
            Ok(State::default())
        }
        bytes => State::from_json(&bytes.map_err(Error::file(path))?).map_err(Failure::in_file(path)),
    }
}

/// Keeps two runs from each replacing a state without the other's record. The file itself is
/// replaced, so the lock is on its folder, where the system allows that.
pub(crate) fn lock_state(path: &Path) -> Option<File> {
    File::open(folder_of(&link_target(path))).ok().filter(|folder| folder.lock().is_ok())
}
