//! One log, wherever its bytes are.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::database::Database;
use crate::base::time::{self, Milliseconds};
use crate::base::{files, limits};
use crate::error::Error;
use crate::read;

/// How a file came to be read. That decides whether one that is no log is an error, a note or passed over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provenance {
    Named,
    InFolder,
    /// In a place where an agent keeps its logs.
    Discovered,
}

pub(crate) struct LogFile {
    /// The name of the log in reports and snapshots. Only a plain log is a file of this name.
    pub path: PathBuf,
    pub provenance: Provenance,
    /// The log's size in bytes, or a guess. It only serves to put the largest first.
    pub(super) size: u64,
    /// When the log last changed, so no request in it is newer.
    pub changed: Option<Milliseconds>,
    pub(super) holder: Holder,
}

/// The bytes of a log.
pub(crate) struct Contents {
    pub bytes: Vec<u8>,
    /// A note for the user, if a part of the log was damaged and is not among the bytes.
    pub damage: Option<String>,
}

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, damage: None }
    }
}

/// Where a log's bytes are.
pub(super) enum Holder {
    File,
    Session(Database, String),
    /// Files of one request each, in order.
    Requests(Vec<PathBuf>),
    /// A database whose sessions cannot be listed, and why.
    Unlisted(String),
}

pub(super) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

impl LogFile {
    pub fn plain(path: PathBuf, provenance: Provenance) -> Self {
        let metadata = path.metadata().ok();
        let changed = metadata.as_ref().and_then(|metadata| metadata.modified().ok()).map(time::since_epoch);
        Self { path, provenance, size: metadata.map_or(0, |metadata| metadata.len()), changed, holder: Holder::File }
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.holder, Holder::File) && has_extension(&self.path, "json")
    }

    /// The files that hold the log.
    pub fn files(&self) -> &[PathBuf] {
        match &self.holder {
            Holder::File | Holder::Unlisted(_) => std::slice::from_ref(&self.path),
            Holder::Session(database, _) => std::slice::from_ref(&database.path),
            Holder::Requests(paths) => paths,
        }
    }

    /// The log with any character blanked that a crash has cut in two. That suits a replay, which writes no log back.
    pub fn read(&self) -> Result<Contents, Error> {
        let Contents { bytes, damage } = self.read_exactly()?;
        let is_text = simdutf8::basic::from_utf8(&bytes).is_ok();
        let bytes = if is_text { bytes } else { read::with_cut_characters_blanked(&bytes).unwrap_or(bytes) };
        Ok(Contents { bytes, damage })
    }

    pub fn read_exactly(&self) -> Result<Contents, Error> {
        let limit = limits::INPUT_BYTES;
        let bytes = match &self.holder {
            Holder::File if has_extension(&self.path, "zst") => {
                File::open(&self.path).and_then(zstd::Decoder::new).and_then(|text| files::read_stream(text, 0, limit))
            }
            Holder::File if self.path.parent().is_some_and(Path::is_file) => {
                Err(io::Error::other("no such session; `secateur simulate --logs` on the database lists them"))
            }
            Holder::File => files::read(&self.path, limit),
            Holder::Session(database, id) => return database.session(id).map_err(Error::file(&self.path)),
            Holder::Requests(paths) => paths.iter().try_fold(Vec::new(), |mut all, path| {
                let request = files::read(path, limit)?;
                all.extend(request.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&request));
                all.push(b'\n');
                files::within(all, limit)
            }),
            Holder::Unlisted(cause) => Err(io::Error::other(cause.clone())),
        };
        bytes.map(Contents::from).map_err(Error::file(&self.path))
    }
}
