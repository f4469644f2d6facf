//! Counting once a request that several logs hold, as forks and resumed conversations do.
//!
//! It counts in the first log of the queue that has it. Logs are read side by side, so each waits
//! for its turn to say what it holds; otherwise a report would differ from one run to the next.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use foldhash::HashSet;

use crate::replay::Replay;

#[derive(Default)]
pub(super) struct Repeats {
    claims: Mutex<Claims>,
    moved_on: Condvar,
}

#[derive(Default)]
struct Claims {
    next_place: usize,
    seen: HashSet<u64>,
}

/// One log's place in the queue. Dropping it lets the next log go on, also if this one was unreadable.
pub(super) struct Turn<'t> {
    repeats: &'t Repeats,
    place: usize,
}

impl Repeats {
    /// Places count from zero, and each must be under way before a later one is.
    pub fn turn(&self, place: usize) -> Turn<'_> {
        Turn { repeats: self, place }
    }
}

impl Turn<'_> {
    pub fn mark(self, replay: &mut Replay<'_>) {
        let identities = replay.identities();
        let mut claims = self.wait();
        for (logged, identity) in replay.requests.iter_mut().zip(&identities) {
            logged.is_repeat = claims.seen.contains(identity);
        }
        claims.seen.extend(identities);
    }

    fn wait(&self) -> MutexGuard<'_, Claims> {
        let claims = self.repeats.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.repeats.moved_on.wait_while(claims, |claims| claims.next_place < self.place);
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.wait().next_place += 1;
        self.repeats.moved_on.notify_all();
    }
}
