//! The store that replicas share: Redis or Valkey. Each record has a key, and each history a sorted
//! set of its records' keys by their expiry. The server expires keys by its own clock, so that is the
//! only one that dates anything here.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{FromRedisValue, Pipeline};
use tokio::runtime::Handle;

use super::clock::expiry;
use super::{ACCOUNT_LIFETIME, DAY, Store, StoreError, Write, encode};
use crate::base::Digest;
use crate::base::time::{Milliseconds, SECOND};
use crate::state::Key;

/// How long a request waits for a server that has stopped answering.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same once it has kept someone waiting, until it answers again.
const LITTLE_PATIENCE: Duration = Duration::from_millis(200);
/// A place's marks expire together, so one that is always in use would grow without end.
const MOST_MARKS: isize = 200_000;

pub(super) struct Shared {
    connection: ConnectionManager,
    runtime: Handle,
    space: &'static str,
    address: String,
    is_stalled: AtomicBool,
    /// The server's, as of the last upkeep.
    time: AtomicI64,
}

impl Shared {
    pub fn open(url: &str, space: &'static str, runtime: Handle) -> Result<Self, StoreError> {
        let client = redis::Client::open(url)?;
        let address = client.get_connection_info().addr().to_string();
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let connection = runtime.block_on(ConnectionManager::new_with_config(client, config))?;
        let store = Self { connection, runtime, space, address, is_stalled: false.into(), time: 0.into() };
        store.keep_up(crate::base::time::since_epoch(std::time::SystemTime::now()), false)?;
        Ok(store)
    }

    fn key(&self, name: impl std::fmt::Display) -> String {
        format!("secateur:{}:{name}", self.space)
    }

    fn key_of_look_alikes(&self, history: Digest) -> String {
        self.key(format_args!("{history}.all"))
    }

    fn key_of_marks(&self, place: &str) -> String {
        format!("secateur:marks:{}:{place}", self.space)
    }

    fn time(&self) -> Milliseconds {
        self.time.load(Ordering::Relaxed)
    }

    fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, StoreError> {
        self.run_within(if self.is_stalled.load(Ordering::Relaxed) { LITTLE_PATIENCE } else { PATIENCE }, commands)
    }

    /// A connection is only found to be lost by using it, and is then made again. So a failure
    /// that did not take long gets a second try; every command here can be repeated.
    fn run_within<T: FromRedisValue>(&self, patience: Duration, commands: &Pipeline) -> Result<T, StoreError> {
        let attempt = async || commands.query_async(&mut self.connection.clone()).await;
        let attempts = async {
            match attempt().await {
                Err(error) if !error.is_timeout() => attempt().await,
                answer => answer,
            }
        };
        let answer = self.runtime.block_on(async { tokio::time::timeout(patience, attempts).await });
        self.is_stalled.store(!matches!(answer, Ok(Ok(_))), Ordering::Relaxed);
        Ok(answer.map_err(|_| "it does not answer")??)
    }
}

fn key_of_readings(subject: &str) -> String {
    format!("secateur:clock:{subject}")
}

fn key_of_accounts(day: Milliseconds) -> String {
    format!("secateur:accounts:{day}")
}

impl Store for Shared {
    fn read(&self, names: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let keys: Vec<String> = names.iter().map(|name| self.key(name)).collect();
        let (values,) = self.run(redis::pipe().cmd("MGET").arg(keys))?;
        Ok(values)
    }

    fn look_alikes(&self, histories: &[Digest], most: usize) -> Result<Vec<Key>, StoreError> {
        let mut commands = redis::pipe();
        for history in histories {
            commands.zrevrange(self.key_of_look_alikes(*history), 0, isize::try_from(most).map_or(-1, |most| most - 1));
        }
        let names: Vec<Vec<Vec<u8>>> = if histories.is_empty() { Vec::new() } else { self.run(&commands)? };
        Ok(names.iter().flatten().filter_map(|name| String::from_utf8_lossy(name).parse().ok()).collect())
    }

    fn has_name(&self, pattern: &str) -> Result<bool, StoreError> {
        let mut cursor = 0;
        loop {
            let mut scan = redis::pipe();
            scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(self.key(pattern)).arg("COUNT").arg(10_000);
            let ((next, keys),): ((u64, Vec<Vec<u8>>),) = self.run(&scan)?;
            if next == 0 || !keys.is_empty() {
                return Ok(!keys.is_empty());
            }
            cursor = next;
        }
    }

    fn save(&self, writes: &[Write], now: Milliseconds) -> Result<Vec<bool>, StoreError> {
        let (mut commands, lifetime) = (redis::pipe(), expiry(now) - now);
        commands.atomic();
        for Write { record, replaces } in writes {
            let (key, look_alikes) = (self.key(record.key), self.key_of_look_alikes(record.key.history));
            commands.cmd("SET").arg(&key).arg(encode(record)?).arg((!replaces).then_some("NX"));
            commands.pexpire(&key, lifetime).ignore();
            commands.zrembyscore(&look_alikes, "-inf", self.time()).ignore();
            commands.zadd(&look_alikes, record.key.to_string(), self.time() + lifetime).ignore();
            commands.pexpire(&look_alikes, lifetime).ignore();
        }
        self.run(&commands)
    }

    fn keep_up(&self, now: Milliseconds, _: bool) -> Result<String, StoreError> {
        const MARK: &str = "secateur:since";
        // A server that is full or read-only still answers a ping, but refuses this write, even of nothing.
        let mut commands = redis::pipe();
        commands.cmd("SET").arg(MARK).arg(now).arg("NX").ignore().get(MARK).cmd("TIME");
        let (mark, (seconds, _)): (_, (i64, i64)) = self.run_within(PATIENCE, &commands)?;
        self.time.store(seconds.saturating_mul(SECOND), Ordering::Relaxed);
        Ok(mark)
    }

    fn marks(&self, place: &str, prefix: &str) -> Result<Vec<String>, StoreError> {
        let (key, first, last) = (self.key_of_marks(place), format!("[{prefix}"), format!("[{prefix}~"));
        let (marks,): (Vec<Vec<u8>>,) = self.run(redis::pipe().zrevrangebylex_limit(key, last, first, 0, 2))?;
        Ok(marks.iter().map(|mark| String::from_utf8_lossy(mark).into_owned()).collect())
    }

    fn add_marks(
        &self,
        place: &str,
        marks: &[String],
        _: Milliseconds,
        lifetime: Milliseconds,
    ) -> Result<bool, StoreError> {
        let (key, mut commands) = (self.key_of_marks(place), redis::pipe());
        commands.atomic().zadd_multiple(&key, &Vec::from_iter(marks.iter().map(|mark| (0, mark))));
        commands.zremrangebyrank(&key, 0, -MOST_MARKS).ignore().pexpire(&key, lifetime).ignore();
        let (added,): (usize,) = self.run(&commands)?;
        Ok(added > 0)
    }

    fn take_mark(&self, place: &str, mark: &str) -> Result<bool, StoreError> {
        let (is_taken,) = self.run(redis::pipe().zrem(self.key_of_marks(place), mark))?;
        Ok(is_taken)
    }

    fn readings(&self, subject: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let (readings,) = self.run(redis::pipe().get(key_of_readings(subject)))?;
        Ok(readings)
    }

    fn set_readings(&self, subject: &str, readings: &[u8]) -> Result<(), StoreError> {
        self.run(redis::pipe().pset_ex(key_of_readings(subject), readings, ACCOUNT_LIFETIME.unsigned_abs()).ignore())
    }

    fn add_account(&self, _: Milliseconds, entry: &[u8]) -> Result<(), StoreError> {
        // In a set, a command that is repeated after a lost answer adds nothing twice.
        let key = key_of_accounts(self.time() / DAY);
        self.run(redis::pipe().sadd(&key, entry).ignore().pexpire(&key, ACCOUNT_LIFETIME).ignore())
    }

    fn accounts(&self, since: Milliseconds, visit: &mut dyn FnMut(&[u8])) -> Result<(), StoreError> {
        for day in since.max(self.time() - ACCOUNT_LIFETIME) / DAY - 1..=self.time() / DAY + 1 {
            let (entries,): (Vec<Vec<u8>>,) = self.run(redis::pipe().smembers(key_of_accounts(day)))?;
            entries.iter().for_each(|entry| visit(entry));
        }
        Ok(())
    }
}

impl std::fmt::Display for Shared {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Redis at {}", self.address)
    }
}
