//! Taking up the reading of a request where it still equals an earlier one. From one request of a
//! conversation to the next, nearly all of the work would be the same.

use crate::base::{InputError, limits};
use crate::conversation::{Document, Format};
use crate::read::{self, Checkpoint, Resumption};

/// A request that has grown by more than 1/16 is read whole once more, to move the checkpoint on.
/// That keeps the part after the checkpoint short, at a cost that is spread over many requests.
const GROWTH_DIVISOR: usize = 16;

#[derive(Default)]
pub(super) struct ReadingCache {
    earlier: Option<EarlierRequest>,
    format: Option<Format>,
}

/// How many of a document's first nodes it has in common with its neighbours in the cache.
#[derive(Clone, Copy)]
pub(super) struct SharedNodes {
    /// It is known to share at least the nodes that the previous reading called settled.
    pub continues_previous: bool,
    /// So many nodes are the same in any later reading that continues this one.
    pub settled: usize,
}

type MaybeCheckpoint<'a> = Option<Checkpoint<'a>>;

self_cell::self_cell!(
    /// A copy of a request, and a checkpoint in it.
    struct EarlierRequest {
        owner: Vec<u8>,
        #[covariant]
        dependent: MaybeCheckpoint,
    }
);

impl ReadingCache {
    pub fn earlier_request(&self) -> &[u8] {
        self.earlier.as_ref().map_or(&[], |earlier| earlier.borrow_owner())
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let Some(earlier) = &self.earlier else { return 0 };
        earlier.borrow_owner().capacity() + earlier.borrow_dependent().as_ref().map_or(0, |it| it.builder.bytes())
    }

    /// Reads the input as [`document`](read::document) does, and works on the document.
    pub fn read<T>(
        &mut self,
        input: &[u8],
        format: Option<Format>,
        work: impl FnOnce(Document<'_>, SharedNodes) -> T,
    ) -> Result<T, InputError> {
        let earlier = if self.format == format { self.earlier.take() } else { None };
        (self.earlier, self.format) = (None, format);
        // Such an input is refused, and is not to be copied first.
        if input.len() > limits::INPUT_BYTES {
            let unshared = SharedNodes { continues_previous: false, settled: 0 };
            return read::document(input, format).map(|document| work(document, unshared));
        }
        let earlier_bytes = earlier.as_ref().map_or(&[][..], |earlier| earlier.borrow_owner());
        let shared_bytes = shared_length(earlier_bytes, input);
        let checkpoint = earlier.as_ref().and_then(|earlier| earlier.borrow_dependent().as_ref());
        let checkpoint = checkpoint.filter(|checkpoint| checkpoint.offset < shared_bytes);
        let continues_previous = checkpoint.is_some();

        let has_grown_little = input.len().saturating_sub(earlier_bytes.len()) <= earlier_bytes.len() / GROWTH_DIVISOR;
        if let Some(checkpoint) = checkpoint.filter(|_| has_grown_little) {
            let shared = SharedNodes { continues_previous, settled: checkpoint.settled_nodes() };
            let mut resumption = Resumption { from: Some(checkpoint), ..Resumption::default() };
            let done = read::resumed(input, format, &mut resumption).map(|document| work(document, shared));
            self.earlier = earlier;
            return done;
        }

        let mut copy = earlier.map_or_else(Vec::new, EarlierRequest::into_owner);
        copy.truncate(shared_bytes);
        copy.reserve_exact(input.len() - shared_bytes);
        copy.extend_from_slice(&input[shared_bytes..]);
        let mut done = None;
        // The new checkpoint goes where these two requests part. The next request is likely to share
        // that much too, whereas the end of this one has a cache marker that will move.
        self.earlier = Some(EarlierRequest::try_new(copy, |copy| {
            let mut resumption = Resumption { wanted_before: Some(shared_bytes), ..Resumption::default() };
            let document = read::resumed(copy, format, &mut resumption)?;
            let settled = resumption.left.as_ref().map_or(0, Checkpoint::settled_nodes);
            done = Some(work(document, SharedNodes { continues_previous, settled }));
            Ok::<_, InputError>(resumption.left)
        })?);
        Ok(done.expect("the cell's constructor has run"))
    }
}

fn shared_length(left: &[u8], right: &[u8]) -> usize {
    /// Whole chunks are compared by the system's vectorised routine.
    const CHUNK: usize = 4096;
    let chunks = left.chunks_exact(CHUNK).zip(right.chunks_exact(CHUNK));
    let start = CHUNK * chunks.take_while(|(left, right)| left == right).count();
    start + left[start..].iter().zip(&right[start..]).take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use super::ReadingCache;

    #[test]
    fn a_request_that_extends_the_last_two_is_read_from_a_checkpoint() {
        let request = |count| format!("[{}]", vec![r#"{"role": "user", "content": "Go on."}"#; count].join(","));
        let mut cache = ReadingCache::default();
        let mut read = |count| {
            let seen = |document: crate::conversation::Document<'_>, shared: super::SharedNodes| {
                (document.nodes.len(), shared.continues_previous, shared.settled)
            };
            cache.read(request(count).as_bytes(), None, seen).unwrap()
        };
        assert_eq!([100, 101, 102].map(&mut read), [(100, false, 0), (101, false, 99), (102, true, 99)]);
        assert_eq!([200, 50].map(&mut read), [(200, true, 100), (50, false, 49)]);
    }
}
