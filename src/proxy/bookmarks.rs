//! What the live conversations' last requests have left, so that only the new end of the next is read.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::locked;
use crate::session::Bookmark;

/// A smaller request is read whole in less time than it takes to find its bookmark.
const SMALLEST_BYTES: usize = 32 << 10;
/// Each bookmark holds a copy of a request, and what has been worked out from it.
const ALL_BYTES: usize = 128 << 20;
const MOST: usize = 256;

/// The most recently used first. A request takes its bookmark out while it works.
#[derive(Default)]
pub(super) struct Bookmarks(Mutex<VecDeque<Bookmark>>);

impl Bookmarks {
    /// Any bookmark gives the right result, so a wrong guess costs only time.
    pub fn take(&self, input: &[u8]) -> Option<Bookmark> {
        (SMALLEST_BYTES..ALL_BYTES / 4).contains(&input.len()).then(|| {
            let mut all = locked(&self.0);
            all.iter()
                .position(|bookmark| bookmark.seems_to_fit(input))
                .and_then(|place| all.remove(place))
                .unwrap_or_default()
        })
    }

    pub fn put(&self, bookmark: Bookmark) {
        let (mut all, mut bytes) = (locked(&self.0), 0);
        all.push_front(bookmark);
        let fitting = all.iter().take(MOST).take_while(|bookmark| {
            bytes += bookmark.bytes();
            bytes <= ALL_BYTES
        });
        let fitting = fitting.count();
        all.truncate(fitting);
    }
}
