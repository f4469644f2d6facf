//! How much of a request the provider's cache already holds.
//!
//! Each request leaves an entry for its whole history. A later one can use an entry that is still
//! alive, whose messages nobody has changed since, and that its look-back reaches. So an edit deep
//! in the history costs the unchanged messages before it too.

use crate::document::{Message, Role};
use crate::time::{self, Milliseconds};

/// An earlier request whose history the present one extends. Positions count messages.
#[derive(Clone, Copy)]
pub(crate) struct PastRequest {
    pub length: usize,
    /// When its entry was last written or read. An unknown time is taken as just now.
    pub time: Option<Milliseconds>,
    /// The first message that it changed, which cut off the entries before it.
    pub first_change: Option<usize>,
}

/// How many of the newest messages a breakpoint at the end looks back over.
pub(crate) fn within_reach<'m>(newest_first: impl Iterator<Item = &'m Message<'m>>, look_back: u32) -> usize {
    let (mut positions, mut later) = (0, None);
    let reached = newest_first.take_while(|message| {
        // A run of calls is one position, and so is a run of results.
        positions += match message.role {
            Role::Result => usize::from(later != Some(Role::Result)),
            _ => message.thinking.len() + message.blocks.len() + usize::from(!message.calls.is_empty()),
        };
        later = Some(message.role);
        positions < look_back as usize
    });
    reached.count()
}

/// The newest past request whose entry can be read, if the first `unchanged` messages are as they
/// were. `past` runs newest first. `earliest` is the shortest history within reach; without
/// it, the provider matches any prefix of a live entry.
pub(crate) fn reusable<T>(
    past: impl IntoIterator<Item = (PastRequest, T)>,
    mut unchanged: usize,
    earliest: Option<usize>,
    now: Option<Milliseconds>,
    lifetime: Milliseconds,
) -> Option<(PastRequest, T)> {
    let mut newest = None;
    for (request, extra) in past {
        let used = if earliest.is_some() { request.time } else { *newest.get_or_insert(request.time) };
        let expired = time::elapsed(used, now).is_some_and(|age| age >= lifetime);
        if expired || earliest.is_some_and(|earliest| request.length < earliest) {
            return None;
        }
        if request.length <= unchanged {
            return Some((request, extra));
        }
        // A prefix match is against the newest entry, which already has the older changes in it.
        if earliest.is_some() {
            unchanged = unchanged.min(request.first_change.unwrap_or(usize::MAX));
        }
    }
    None
}
