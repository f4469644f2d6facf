//! Joining files that each hold one request of the same conversation. Replayed one by one, each
//! would count all the requests that led to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::file::{Holder, LogFile};
use crate::base::Digest;
use crate::base::time::Milliseconds;
use crate::read;
use crate::state;

/// Follows the name of a group's first file.
const GROUP_MARK: &str = "+";

pub(super) fn is_name_of_group(path: &Path) -> bool {
    path.to_string_lossy().ends_with(GROUP_MARK)
}

/// What tells whether one request continues another.
struct Trail {
    /// The hash of its history after each message.
    histories: Vec<Digest>,
    time: Option<Milliseconds>,
}

impl Trail {
    fn of(log: &LogFile) -> Option<Self> {
        let contents = log.is_json().then(|| log.read().ok())??;
        let (document, time) = read::lone_request(&contents.bytes)?;
        let mut histories: Vec<_> =
            state::fingerprints(&document, Default::default()).iter().map(|node| node.key.history).collect();
        histories.dedup();
        Some(Self { histories, time })
    }
}

/// Files in one folder that open with the same message are a group, if one of them continues
/// another. Otherwise they are whole conversations, such as a benchmark's runs of one task.
pub(super) fn joined(logs: Vec<LogFile>) -> Vec<LogFile> {
    if logs.iter().filter(|log| log.is_json()).count() < 2 {
        return logs;
    }
    let trails: Vec<_> = logs.into_par_iter().map(|log| (Trail::of(&log), log)).collect();
    let (mut placed, mut candidates) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (place, (trail, log)) in trails.into_iter().enumerate() {
        match trail.filter(|trail| !trail.histories.is_empty()) {
            Some(trail) => {
                let key = (log.path.parent().map(Path::to_owned), trail.histories[0].0);
                candidates.entry(key).or_default().push((place, trail, log));
            }
            None => placed.push((place, log)),
        }
    }
    for members in candidates.into_values() {
        let ends: HashSet<_> = members.iter().filter_map(|(_, trail, _)| trail.histories.last()).collect();
        let mut earlier_histories = members.iter().flat_map(|(_, trail, _)| trail.histories.iter().rev().skip(1));
        if earlier_histories.any(|history| ends.contains(history)) {
            placed.push(group(members));
        } else {
            placed.extend(members.into_iter().map(|(place, _, log)| (place, log)));
        }
    }
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, log)| log).collect()
}

fn group(mut members: Vec<(usize, Trail, LogFile)>) -> (usize, LogFile) {
    // Names such as 9.json and 10.json do not sort, but a conversation only grows.
    let are_timed = members.iter().all(|(_, trail, _)| trail.time.is_some());
    members.sort_by_key(|(_, trail, log)| (trail.time.filter(|_| are_timed), trail.histories.len(), log.path.clone()));
    let logs = || members.iter().map(|(_, _, log)| log);
    let (place, _, first) = &members[0];
    let mut path = first.path.clone().into_os_string();
    path.push(GROUP_MARK);
    let group = LogFile {
        path: PathBuf::from(path),
        provenance: first.provenance,
        size: logs().map(|log| log.size).sum(),
        changed: logs().filter_map(|log| log.changed).max(),
        holder: Holder::Requests(logs().map(|log| log.path.clone()).collect()),
    };
    (*place, group)
}
