//! The log on standard error. A thread of its own writes it, so that a reader that stalls costs
//! lines and never requests.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::text::printable;
use crate::time::{self, Milliseconds};

const WAITING_LINES: usize = 10_000;

#[derive(Clone)]
pub(super) struct Log {
    queue: SyncSender<Job>,
    json: bool,
}

enum Job {
    Write(String),
    Confirm(mpsc::Sender<()>),
}

#[derive(Serialize)]
struct Line<'e, E> {
    time: &'e str,
    #[serde(flatten)]
    event: &'e E,
}

#[derive(Serialize)]
struct Notice<'t> {
    level: &'t str,
    message: &'t str,
}

impl Display for Notice<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.level == "info" { out.write_str(self.message) } else { write!(out, "{}: {}", self.level, self.message) }
    }
}

impl Log {
    pub fn start(json: bool) -> Self {
        let (queue, jobs) = mpsc::sync_channel(WAITING_LINES);
        std::thread::spawn(move || {
            for job in jobs {
                match job {
                    Job::Write(line) => io::stderr().write_all(line.as_bytes()).unwrap_or_default(),
                    Job::Confirm(done) => done.send(()).unwrap_or_default(),
                }
            }
        });
        Self { queue, json }
    }

    pub fn info(&self, message: &str) {
        self.notice("info", message);
    }

    pub fn warn(&self, message: &str) {
        self.notice("warning", message);
    }

    fn notice(&self, level: &str, message: &str) {
        let now = time::since_epoch(SystemTime::now());
        if self.json {
            self.write(now, &Notice { level, message });
        } else {
            // A policy's errors come with excerpts, on lines of their own.
            for (index, message) in message.lines().enumerate() {
                self.write(now, &Notice { level: if index == 0 { level } else { "info" }, message });
            }
        }
    }

    pub fn write(&self, time: Milliseconds, event: &(impl Display + Serialize)) {
        let time = &format!("{:.3}", jiff::Timestamp::from_millisecond(time).unwrap_or_default());
        let line = if self.json {
            serde_json::to_string(&Line { time, event }).unwrap_or_default()
        } else {
            format!("{time} {}", printable(&event.to_string()))
        };
        self.queue.try_send(Job::Write(line + "\n")).unwrap_or_default();
    }

    /// Gives the lines so far a moment to be written.
    pub fn flush(&self) {
        let (done, confirmed) = mpsc::channel();
        if self.queue.try_send(Job::Confirm(done)).is_ok() {
            confirmed.recv_timeout(Duration::from_secs(2)).unwrap_or_default();
        }
    }
}
