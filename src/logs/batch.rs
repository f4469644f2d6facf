//! Going through many logs, on all cores.

use rayon::iter::{ParallelBridge, ParallelIterator};

use super::file::{Contents, LogFile, Provenance};
use super::repeats::Repeats;
use crate::base::InputKind;
use crate::error::Error;
use crate::evaluate::Options;
use crate::replay::Replay;

/// What became of one log.
pub(crate) enum Reading<T> {
    Done(T),
    /// The file is blank, and the user did not name it.
    Empty,
    /// The file holds other JSON, such as a harness's index or settings, and the user did not name it.
    NoConversation,
    Failed(Error),
}

pub(crate) struct ReadLog<'f, T> {
    pub log: &'f LogFile,
    pub reading: Reading<T>,
    /// As in [`Contents`].
    pub damage: Option<String>,
}

/// Reads each log once, makes a replay of it with `open`, and hands that to `work`. `on_progress` is called
/// after each log. Only one log for each core is in memory at a time. The results are in the order of `logs`.
pub(crate) fn read_each<'f, T: Send>(
    logs: &'f [LogFile],
    open: impl Fn(&[u8]) -> Result<Replay<'_>, Error> + Sync,
    work: impl Fn(&LogFile, Replay<'_>) -> T + Sync,
    on_progress: impl Fn() + Sync,
) -> Vec<ReadLog<'f, T>> {
    // The largest go first, so that no core is left with one of them at the end.
    let mut queue: Vec<_> = logs.iter().enumerate().collect();
    queue.sort_by_key(|(_, log)| std::cmp::Reverse(log.size));
    let repeats = Repeats::default();
    let results = queue.into_iter().enumerate().par_bridge().map(|(place, (index, log))| {
        let turn = repeats.turn(place);
        let work = |mut replay: Replay<'_>| {
            turn.mark(&mut replay);
            work(log, replay)
        };
        let (reading, damage) = match log.read() {
            Ok(Contents { bytes, damage }) => (read_one(log, &bytes, &open, work), damage),
            Err(error) => (Reading::Failed(error), None),
        };
        on_progress();
        (index, ReadLog { log, reading, damage })
    });
    let mut results: Vec<_> = results.collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

fn read_one<T>(
    log: &LogFile,
    bytes: &[u8],
    open: impl Fn(&[u8]) -> Result<Replay<'_>, Error>,
    work: impl FnOnce(Replay<'_>) -> T,
) -> Reading<T> {
    let is_blank = || bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii().is_empty();
    if log.provenance != Provenance::Named && is_blank() {
        return Reading::Empty;
    }
    // Harnesses keep indexes and settings beside their logs.
    let may_be_other_json =
        log.provenance == Provenance::Discovered || (log.provenance == Provenance::InFolder && log.is_json());
    let holds_no_conversation =
        || matches!(Replay::new(bytes, &Options::default()), Err(Error::Input { kind: InputKind::Content, .. }));
    match open(bytes) {
        Ok(replay) => Reading::Done(work(replay)),
        Err(_) if may_be_other_json && holds_no_conversation() => Reading::NoConversation,
        Err(error) => Reading::Failed(error),
    }
}
