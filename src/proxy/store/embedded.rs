//! The default store: one SQLite file, which several proxies on a machine can share. With a
//! write-ahead log, a durable commit takes one flush to disk.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use super::clock::{LEAP, LIFETIME, expiry};
use super::file::{self, OpenFiles, PATIENCE, classified};
use super::{ACCOUNT_LIFETIME, Store, StoreError, Write, encode};
use crate::base::Digest;
use crate::base::time::{HOUR, Milliseconds};
use crate::proxy::locked;
use crate::state::Key;

pub(super) const PUT: &str = "INSERT INTO records VALUES (?1, ?2, ?3, ?4)
    ON CONFLICT (space, name) DO UPDATE SET expiry = max(expiry, ?3), record = ?4";
const CLOSED: &str = "its file was moved or deleted, and cannot be opened again";
/// For a log that can as well be emptied later.
const LITTLE_PATIENCE: Duration = Duration::from_millis(200);

pub(super) struct Embedded {
    path: PathBuf,
    space: &'static str,
    reader: Mutex<Option<Connection>>,
    /// Whoever gets to write commits all that waits, so that one flush to disk serves many requests.
    writer: Mutex<Writer>,
    waiting: Mutex<Vec<Batch>>,
    /// The hour of the last sweep.
    swept: AtomicI64,
    /// Nothing is dated earlier than this, lest a clock in the past make it expire.
    trusted: AtomicI64,
}

#[derive(Default)]
struct Writer {
    open: Option<(Connection, OpenFiles)>,
    /// How many files the path has stood for.
    generation: u64,
    /// The last write failed. Whoever holds the lock may be suspended, and is not waited for again.
    is_stalled: bool,
    log: LogActivity,
}

#[derive(Default)]
enum LogActivity {
    #[default]
    Empty,
    /// It has been written to since the last upkeep.
    Growing,
    Resting,
}

struct Batch {
    writes: Vec<Write>,
    expiry: Milliseconds,
    done: mpsc::Sender<Result<Vec<bool>, String>>,
}

/// A value of the wrong type is as damaged as any other, and no reason to fail the whole query.
fn bytes<'r>(row: &'r Row<'_>) -> rusqlite::Result<&'r [u8]> {
    Ok(row.get_ref(0)?.as_bytes().unwrap_or_default())
}

impl Embedded {
    pub fn open(path: &Path, space: &'static str) -> Result<Self, StoreError> {
        let store = Self::new(path, space, None);
        store.follow_path(&mut locked(&store.writer))?;
        Ok(store)
    }

    /// Damage to the records keeps no one from the accounts.
    pub fn open_to_read(path: &Path, space: &'static str) -> Result<Self, StoreError> {
        Ok(Self::new(path, space, Some(file::connect(path)?)))
    }

    fn new(path: &Path, space: &'static str, reader: Option<Connection>) -> Self {
        let (writer, waiting, trusted) = Default::default();
        Self { path: path.to_owned(), space, reader: reader.into(), writer, waiting, swept: (-1).into(), trusted }
    }

    /// The store is whatever is at its path, since that is what the next start will find.
    fn follow_path<'w>(&self, writer: &'w mut Writer) -> Result<&'w mut Connection, StoreError> {
        if !writer.open.as_ref().is_some_and(|(_, files)| files.are_in_place()) {
            let mut reader = locked(&self.reader);
            *reader = None;
            if let Some((connection, files)) = writer.open.take() {
                tracing::warn!("the store {self} was moved, deleted or replaced; it is opened again");
                file::empty_log(&connection, LITTLE_PATIENCE);
                files.remove_logs();
            }
            let connection = file::connect_to_serve(&self.path)?;
            *reader = Some(file::connect(&self.path)?);
            writer.open = Some((connection, OpenFiles::at(&self.path)?));
            writer.generation += 1;
            self.swept.store(-1, Ordering::Relaxed);
        }
        Ok(&mut writer.open.as_mut().ok_or(CLOSED)?.0)
    }

    fn query<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        let mut reader = locked(&self.reader);
        let snapshot = reader.as_mut().ok_or(CLOSED)?.transaction()?;
        query(&snapshot).map_err(classified)
    }

    fn write_with<T>(
        &self,
        writer: &mut Writer,
        write: impl FnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let patience = if writer.is_stalled { Duration::ZERO } else { PATIENCE };
        let connection = self.follow_path(writer)?;
        connection.busy_timeout(patience)?;
        let written = write(connection);
        (writer.is_stalled, writer.log) = (written.is_err(), LogActivity::Growing);
        written
    }

    /// What this writes outlasts the process at once, and the next request's flush takes it to the disk.
    fn write<T>(&self, write: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        self.write_with(&mut locked(&self.writer), |connection| {
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            Ok(write(connection)?)
        })
    }

    fn dated(&self, now: Milliseconds) -> Milliseconds {
        now.max(self.trusted.load(Ordering::Relaxed))
    }

    fn commit(&self, writer: &mut Connection, batches: &[Batch]) -> Result<Vec<Vec<bool>>, StoreError> {
        writer.pragma_update(None, "synchronous", "FULL")?;
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let write = |batch: &Batch, Write { record, replaces }: &Write| -> Result<bool, StoreError> {
            const RENEW: &str = "UPDATE records SET expiry = max(expiry, ?) WHERE space = ? AND name = ?";
            let name = record.key.to_string();
            if !replaces && transaction.prepare_cached(RENEW)?.execute(params![batch.expiry, self.space, name])? > 0 {
                return Ok(false);
            }
            transaction.prepare_cached(PUT)?.execute(params![self.space, name, batch.expiry, encode(record)?])?;
            Ok(true)
        };
        let written = batches.iter().map(|batch| batch.writes.iter().map(|one| write(batch, one)).collect());
        let written = written.collect::<Result<_, _>>()?;
        transaction.commit()?;
        Ok(written)
    }

    fn sweep(&self, now: Milliseconds) -> Result<(), StoreError> {
        const LAST_USE: &str = "SELECT CAST(coalesce(
            (SELECT max(expiry) - ?1 FROM records), (SELECT max(time) FROM accounts), ?2) AS INTEGER)";
        let last_use = || self.query(|reader| reader.query_one(LAST_USE, [LIFETIME, now], |row| row.get(0)));
        let trusted = <dyn Store>::trusted_time(self, "store", now, last_use)?;
        self.trusted.store(trusted, Ordering::Relaxed);
        self.write(|writer| {
            // What has expired holds text of a conversation, and is not to linger in free pages.
            writer.pragma_update(None, "secure_delete", true)?;
            let (earlier, later) = (now.min(trusted), now.max(trusted).saturating_add(LEAP));
            // With each table, how far before and after the present its dates can rightly lie.
            for (table, date, before, after) in [
                ("records", "expiry", 0, LIFETIME),
                ("marks", "expiry", 0, ACCOUNT_LIFETIME),
                ("accounts", "time", ACCOUNT_LIFETIME, 0),
            ] {
                writer.execute(&format!("DELETE FROM {table} WHERE {date} <= ?"), [earlier.saturating_sub(before)])?;
                // What a clock in the future has dated would otherwise stay until then.
                let redate = format!("UPDATE {table} SET {date} = ?1 WHERE {date} > ?1");
                writer.execute(&redate, [later.saturating_add(after)])?;
            }
            writer.pragma_update(None, "secure_delete", false)
        })
    }
}

impl Store for Embedded {
    fn read(&self, names: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.query(|reader| {
            let mut query = reader.prepare_cached("SELECT record FROM records WHERE space = ? AND name = ?")?;
            let read = |name| query.query_one(params![self.space, name], |row| Ok(bytes(row)?.to_vec())).optional();
            names.iter().map(read).collect()
        })
    }

    fn look_alikes(&self, histories: &[Digest], most: usize) -> Result<Vec<Key>, StoreError> {
        self.query(|reader| {
            let mut query =
                reader.prepare_cached("SELECT name FROM records WHERE space = ? AND name BETWEEN ? AND ?")?;
            let mut keys = Vec::new();
            // A key starts with its history, so look-alikes are neighbours.
            for &history in histories {
                let [first, last] = [0, u8::MAX].map(|byte| Key { history, details: Digest([byte; 16]) }.to_string());
                let key = |row: &Row<'_>| Ok(String::from_utf8_lossy(bytes(row)?).parse::<Key>().ok());
                for key in query.query_map(params![self.space, first, last], key)?.take(most) {
                    keys.extend(key?);
                }
            }
            Ok(keys)
        })
    }

    fn has_name(&self, pattern: &str) -> Result<bool, StoreError> {
        const QUERY: &str = "SELECT 1 FROM records WHERE space = ? AND name GLOB ?";
        self.query(|reader| reader.prepare(QUERY)?.exists([self.space, pattern]))
    }

    fn save(&self, writes: &[Write], now: Milliseconds) -> Result<Vec<bool>, StoreError> {
        let (done, result) = mpsc::channel();
        locked(&self.waiting).push(Batch { writes: writes.to_vec(), expiry: expiry(self.dated(now)), done });
        let mut writer = locked(&self.writer);
        if let Ok(written) = result.try_recv() {
            return Ok(written?);
        }
        let batches = std::mem::take(&mut *locked(&self.waiting));
        let committed = self.write_with(&mut writer, |connection| self.commit(connection, &batches));
        for (index, batch) in batches.iter().enumerate() {
            let written = committed.as_ref().map(|all| all[index].clone()).map_err(ToString::to_string);
            batch.done.send(written)?;
        }
        Ok(result.try_recv()??)
    }

    fn keep_up(&self, now: Milliseconds, has_failed: bool) -> Result<String, StoreError> {
        self.follow_path(&mut locked(&self.writer))?;
        if has_failed {
            // A full disk still takes a small write now and then, so the proof is a large one.
            self.write(|writer| {
                writer.execute_batch("PRAGMA wal_checkpoint(PASSIVE); INSERT INTO probe VALUES (zeroblob(1000000))")?;
                writer.execute_batch("PRAGMA wal_checkpoint(PASSIVE); DELETE FROM probe")
            })?;
        }
        if self.swept.load(Ordering::Relaxed) != now / HOUR {
            self.sweep(now)?;
            self.swept.store(now / HOUR, Ordering::Relaxed);
        }
        // A store at rest is all in its one file, so a kill leaves no log that could spoil a restored copy.
        let writer = &mut *locked(&self.writer);
        writer.log = match (&writer.log, &writer.open) {
            (LogActivity::Resting, Some((connection, _))) if file::empty_log(connection, Duration::ZERO) => {
                LogActivity::Empty
            }
            (LogActivity::Empty, _) => LogActivity::Empty,
            _ => LogActivity::Resting,
        };
        Ok(writer.generation.to_string())
    }

    fn marks(&self, place: &str, prefix: &str) -> Result<Vec<String>, StoreError> {
        const QUERY: &str = "SELECT mark FROM marks
            WHERE space = ?1 AND place = ?2 AND mark BETWEEN ?3 AND ?3 || '~' ORDER BY mark DESC LIMIT 2";
        let mark = |row: &Row<'_>| Ok(String::from_utf8_lossy(bytes(row)?).into_owned());
        self.query(|reader| reader.prepare_cached(QUERY)?.query_map([self.space, place, prefix], mark)?.collect())
    }

    fn add_marks(
        &self,
        place: &str,
        marks: &[String],
        now: Milliseconds,
        lifetime: Milliseconds,
    ) -> Result<bool, StoreError> {
        const ADD: &str = "INSERT OR IGNORE INTO marks SELECT ?, ?, value, ? FROM json_each(?)";
        let (expiry, marks) = (self.dated(now).saturating_add(lifetime), serde_json::to_string(marks)?);
        self.write(|writer| Ok(writer.prepare_cached(ADD)?.execute(params![self.space, place, expiry, marks])? > 0))
    }

    fn take_mark(&self, place: &str, mark: &str) -> Result<bool, StoreError> {
        const TAKE: &str = "DELETE FROM marks WHERE space = ? AND place = ? AND mark = ?";
        self.write(|writer| Ok(writer.prepare_cached(TAKE)?.execute([self.space, place, mark])? > 0))
    }

    fn readings(&self, subject: &str) -> Result<Option<Vec<u8>>, StoreError> {
        const QUERY: &str = "SELECT readings FROM clocks WHERE subject = ?";
        self.query(|reader| reader.query_one(QUERY, [subject], |row| Ok(bytes(row)?.to_vec())).optional())
    }

    fn set_readings(&self, subject: &str, readings: &[u8]) -> Result<(), StoreError> {
        self.write(|writer| writer.execute("REPLACE INTO clocks VALUES (?, ?)", params![subject, readings]).map(drop))
    }

    fn add_account(&self, time: Milliseconds, entry: &[u8]) -> Result<(), StoreError> {
        const ADD: &str = "INSERT INTO accounts VALUES (?, ?)";
        self.write(|writer| writer.prepare_cached(ADD)?.execute(params![self.dated(time), entry]).map(drop))
    }

    fn accounts(&self, since: Milliseconds, visit: &mut dyn FnMut(&[u8])) -> Result<(), StoreError> {
        self.query(|reader| {
            let mut query = reader.prepare("SELECT entry FROM accounts WHERE time >= ?")?;
            query.query_map([since], |row| bytes(row).map(&mut *visit))?.collect()
        })
    }

    fn close(&self) {
        if let Some((connection, _)) = &locked(&self.writer).open {
            file::empty_log(connection, LITTLE_PATIENCE);
        }
    }
}

impl std::fmt::Display for Embedded {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.display().fmt(out)
    }
}
