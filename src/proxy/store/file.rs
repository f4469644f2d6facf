//! The SQLite file of the default store: making it, checking it, and noticing that its path has
//! come to mean another file or none.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};

use super::{Damaged, StoreError};
use crate::base::{InputKind, files};
use crate::error::Error;

/// The version of the tables. Each record has its own. A table that an earlier release can ignore needs no new one.
const LAYOUT: u32 = 2;
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS records (space TEXT, name TEXT, expiry INTEGER, record BLOB, UNIQUE (space, name));
    CREATE TABLE IF NOT EXISTS accounts (time INTEGER, entry BLOB);
    CREATE TABLE IF NOT EXISTS probe (filler BLOB);
    CREATE TABLE IF NOT EXISTS clocks (subject TEXT PRIMARY KEY, readings BLOB) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS marks (space TEXT, place TEXT, mark TEXT, expiry INTEGER,
        PRIMARY KEY (space, place, mark)) WITHOUT ROWID;";

/// How long a request waits for another proxy's write.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// A file's device and its number there.
type Identity = Option<(u64, u64)>;

/// The files that an open store consists of.
pub(super) struct OpenFiles {
    store: (PathBuf, Identity),
    logs: [(PathBuf, Identity); 2],
}

/// This must not open the file, since closing it would drop SQLite's locks.
#[cfg(unix)]
fn identity(path: &Path) -> Identity {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Windows neither moves nor deletes a file that SQLite has open.
#[cfg(not(unix))]
fn identity(_: &Path) -> Identity {
    None
}

fn is_vacant(path: &Path) -> bool {
    path.metadata().map_or(true, |file| file.is_file() && file.len() == 0)
}

/// The write-ahead log and its index, which SQLite finds by the store's real path.
fn logs_of(path: &Path) -> std::io::Result<[PathBuf; 2]> {
    let path = path.canonicalize()?.into_os_string();
    Ok(["-wal", "-shm"].map(|suffix| {
        let mut log = path.clone();
        log.push(suffix);
        log.into()
    }))
}

impl OpenFiles {
    pub fn at(path: &Path) -> std::io::Result<Self> {
        let identified = |path: PathBuf| {
            let identity = identity(&path);
            (path, identity)
        };
        Ok(Self { store: identified(path.to_owned()), logs: logs_of(path)?.map(identified) })
    }

    pub fn are_in_place(&self) -> bool {
        !is_vacant(&self.store.0) && self.logs.iter().chain([&self.store]).all(|(path, own)| identity(path) == *own)
    }

    /// The logs stay behind when the store is moved, and would corrupt the next file at its path.
    pub fn remove_logs(&self) {
        let _turn = take_turn(&self.store.0);
        for (path, _) in self.logs.iter().filter(|(path, own)| identity(path) == *own) {
            let _ = fs::remove_file(path);
        }
    }
}

/// Keeps one proxy from removing the logs that another has just made. Not every system can lock a folder.
fn take_turn(path: &Path) -> Option<File> {
    File::open(std::path::absolute(path).ok()?.parent()?)
        .ok()
        .filter(|folder| files::lock_soon(folder).unwrap_or(false))
}

/// Trimmed results keep some of their text, so the file is its owner's alone. SQLite gives its log the same mode.
pub(super) fn connect(path: &Path) -> Result<Connection, StoreError> {
    let mut turn = None;
    if is_vacant(path) {
        files::create_private_folder(path.parent().unwrap_or(Path::new("")))?;
        turn = take_turn(path);
    }
    if is_vacant(path) {
        files::append_privately(path)?;
        // Any logs are those of an earlier store, which some proxy may still have open.
        logs_of(path)?.iter().for_each(|log| drop(fs::remove_file(log)));
    }
    let connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    // In one query, since another proxy may be making the tables just now.
    let survey = "SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version";
    let (layout, tables): (u32, u32) = connection.query_one(survey, [], |row| row.try_into()).map_err(classified)?;
    if layout > LAYOUT {
        let cause = format!("it has format version {layout}, and this release reads up to version {LAYOUT}");
        return Err(Error::input(InputKind::NewerVersion, cause).into());
    } else if layout < LAYOUT && tables > 0 {
        return Err("it is some other program's database".into());
    } else if layout < LAYOUT {
        // SQLite does not wait for the lock that this takes, and two proxies may start together.
        let attempt = |_| {
            connection.pragma_update(None, "journal_mode", "WAL").inspect_err(|_| std::thread::sleep(PATIENCE / 100))
        };
        (0..100).map(attempt).find(Result::is_ok).unwrap_or_else(|| attempt(0))?;
        connection.execute_batch(&format!("BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {LAYOUT}; COMMIT"))?;
    }
    drop(turn);
    Ok(connection)
}

/// A lost page could take a record away unnoticed, and its edits with it. So a proxy checks the whole file.
pub(super) fn connect_to_serve(path: &Path) -> Result<Connection, StoreError> {
    let connection = connect(path)?;
    let verdict: String =
        connection.query_one("PRAGMA integrity_check(1)", [], |row| row.get(0)).map_err(classified)?;
    if verdict != "ok" {
        return Err(Damaged("it fails SQLite's own check".to_owned()).into());
    }
    connection.execute_batch(TABLES)?;
    Ok(connection)
}

/// Moves the log into the file, which is then the whole store. If this fails, the log is still there.
pub(super) fn empty_log(connection: &Connection, patience: Duration) -> bool {
    let is_blocked = connection
        .busy_timeout(patience)
        .and_then(|()| connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)));
    is_blocked == Ok(false)
}

pub(super) fn classified(error: rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt) => Damaged(error.to_string()).into(),
        _ => error.into(),
    }
}
