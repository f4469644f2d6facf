//! The SQLite files in which OpenClaw and opencode keep their sessions. They are only ever read, and
//! only their tables of transcripts are: the same files hold credentials.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use super::file::{Contents, Holder, LogFile, Provenance};
use crate::base::{files, limits};

#[derive(Clone)]
pub(super) struct Database {
    pub path: PathBuf,
    owner: Owner,
}

#[derive(Clone, Copy)]
enum Owner {
    OpenClaw,
    Opencode,
}

/// Whether a file that is found in a folder is worth opening.
pub(super) fn has_known_name(name: &str) -> bool {
    name == "openclaw-agent.sqlite" || (name.starts_with("opencode") && name.ends_with(".db"))
}

pub(super) fn is_database(path: &Path) -> bool {
    let mut opening = [0; 16];
    // Reading from a pipe would take the bytes away.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut opening)).is_ok()
        && &opening == b"SQLite format 3\0"
}

/// Each session as a log named `DATABASE/SESSION`, oldest first.
pub(super) fn sessions(path: &Path, provenance: Provenance) -> Vec<LogFile> {
    list(path, provenance).unwrap_or_else(|error| {
        vec![LogFile { holder: Holder::Unlisted(error.to_string()), ..LogFile::plain(path.to_owned(), provenance) }]
    })
}

fn list(path: &Path, provenance: Provenance) -> Result<Vec<LogFile>, Box<dyn std::error::Error>> {
    /// About the bytes of a row.
    const ROW_SIZE: u64 = 2000;
    let connection = open(path)?;
    let (owner, query) = if connection.table_exists(None, "transcript_events")? {
        (
            Owner::OpenClaw,
            "SELECT session_id, count(*), max(created_at) FROM transcript_events GROUP BY 1 ORDER BY 3, 1",
        )
    } else if connection.table_exists(None, "part")? && connection.table_exists(None, "message")? {
        (Owner::Opencode, "SELECT session_id, count(*), max(time_updated) FROM message GROUP BY 1 ORDER BY 3, 1")
    } else {
        return Err("this database has neither OpenClaw's transcripts nor opencode's".into());
    };
    let database = Database { path: path.to_owned(), owner };
    let mut statement = connection.prepare(query)?;
    let sessions = statement.query_map([], |row| {
        let id: String = row.get(0)?;
        let (size, changed) = (u64::from(row.get::<_, u32>(1)?) * ROW_SIZE, row.get(2).ok());
        let path = path.join(id.replace(['/', '\\'], "_"));
        Ok(LogFile { path, provenance, size, changed, holder: Holder::Session(database.clone(), id) })
    })?;
    Ok(sessions.collect::<Result<_, _>>()?)
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    // An agent that is running has its newest rows in a second file, and SQLite must share its locks.
    // Where there is no such file, even a reader would create one and leave it behind.
    let is_in_use =
        ["-wal", "-journal"].iter().any(|suffix| Path::new(&format!("{}{suffix}", path.display())).exists());
    if is_in_use {
        return Connection::open_with_flags(path, flags);
    }
    let escaped = path.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
    Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)
}

impl Database {
    /// The session as its agent would export it.
    pub fn session(&self, id: &str) -> io::Result<Contents> {
        let read = match self.owner {
            Owner::OpenClaw => openclaw_session,
            Owner::Opencode => opencode_session,
        };
        read(&open(&self.path).map_err(io::Error::other)?, id).map_err(io::Error::other)
    }
}

type Exported = Result<Contents, Box<dyn std::error::Error + Send + Sync>>;

/// Each row is a line of a pi log, as text or compressed.
fn openclaw_session(connection: &Connection, id: &str) -> Exported {
    let compressed =
        if connection.column_exists(None, "transcript_events", "event_zstd")? { "event_zstd" } else { "NULL" };
    let query = format!("SELECT event_json, {compressed} FROM transcript_events WHERE session_id = ? ORDER BY seq");
    let mut statement = connection.prepare(&query)?;
    let (mut rows, mut log, mut context) = (statement.query([id])?, Vec::new(), zstd::zstd_safe::DCtx::create());
    while let Some(row) = rows.next()? {
        match (row.get_ref(0)?.as_bytes_or_null()?, row.get_ref(1)?.as_bytes_or_null()?) {
            (Some(text), _) => log.extend(text),
            (None, packed) => {
                let text = zstd::Decoder::with_context(packed.unwrap_or_default(), &mut context);
                // A row that is damaged becomes a damaged line, which the reader notes.
                if text.take(limits::INPUT_BYTES as u64).read_to_end(&mut log).is_err() {
                    log.push(0);
                    context = zstd::zstd_safe::DCtx::create();
                }
            }
        }
        log.push(b'\n');
        log = files::within(log, limits::INPUT_BYTES)?;
    }
    Ok(log.into())
}

fn opencode_session(connection: &Connection, id: &str) -> Exported {
    let folder: Option<String> =
        connection.query_one("SELECT directory FROM session WHERE id = ?", [id], |row| row.get(0)).ok();
    let mut log = format!(r#"{{"info":{},"messages":["#, serde_json::json!({ "directory": folder })).into_bytes();
    let mut messages = connection
        .prepare("SELECT id, iif(json_valid(data), json_set(data, '$.id', id), NULL) FROM message WHERE session_id = ? ORDER BY time_created, id")?;
    let mut parts =
        connection.prepare("SELECT iif(json_valid(data), data, NULL) FROM part WHERE message_id = ? ORDER BY id")?;
    let (mut messages, mut is_damaged) = (messages.query([id])?, false);
    let mut whole = |row: &rusqlite::Row<'_>, column| {
        let data: Option<String> = row.get(column).ok();
        is_damaged |= data.is_none();
        data.unwrap_or_else(|| "{}".to_owned())
    };
    while let Some(message) = messages.next()? {
        write!(log, r#"{}{{"info":{},"parts":["#, separator(&log), whole(message, 1))?;
        let mut parts = parts.query([message.get_ref(0)?.as_str()?])?;
        while let Some(part) = parts.next()? {
            write!(log, "{}{}", separator(&log), whole(part, 0))?;
        }
        log.extend(b"]}");
        log = files::within(log, limits::INPUT_BYTES)?;
    }
    log.extend(b"]}\n");
    let damage = is_damaged.then(|| format!("the session {id} has a damaged row, which is left out"));
    Ok(Contents { bytes: log, damage })
}

fn separator(list: &[u8]) -> &'static str {
    if list.ends_with(b"[") { "" } else { "," }
}
