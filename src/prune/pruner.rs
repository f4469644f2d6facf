//! One conversation in a process that sees all of its requests.

use std::ops::Range;

use super::{Policy, Pruned};
use crate::base::InputError;
use crate::error::Error;
use crate::evaluate::Options;
use crate::session::Bookmark;
use crate::state::State;

/// Prunes the requests of one conversation, with a [`State`] and a [`Bookmark`] of its own.
///
/// ```
/// # let request = std::fs::read("examples/conversation.json")?;
/// use secateur::{Options, Policy, Pruner};
///
/// let (policy, mut pruner) = (Policy::load("thrifty")?, Pruner::default());
/// let body = pruner.prune(&policy, &request, &Options::default())?.to_vec();
/// let saved = pruner.state.to_json();
/// # assert!(body.len() < request.len() && saved.contains("clear_old"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Pruner {
    /// Save it to make the edits outlast the process.
    pub state: State,
    bookmark: Bookmark,
}

impl Pruner {
    /// Prunes the conversation's next request.
    ///
    /// # Errors
    ///
    /// As for [`Policy::prune`].
    pub fn prune<'a>(&mut self, policy: &Policy, input: &'a [u8], options: &Options) -> Result<Pruned<'a>, Error> {
        policy.prune_from(&mut self.bookmark, input, Some(&mut self.state), options)
    }

    /// [`Self::prune`] for a host that wrote the input from objects. Also gives [`Pruned::changes`], if there are any.
    ///
    /// # Errors
    ///
    /// As for [`Policy::prune`], but with no position, since the host's user never saw the input.
    /// [`Error::Option`] if `parts` do not fit it.
    pub fn prune_objects<'a>(
        &mut self,
        policy: &Policy,
        input: &'a [u8],
        parts: impl IntoIterator<Item = Range<usize>>,
        options: &Options,
    ) -> Result<(Pruned<'a>, Option<String>), Error> {
        let read = policy.prune_next(Some(&mut self.bookmark), input, Some(&self.state), options);
        let pruned = read.map_err(|error| InputError { position: None, ..error })??;
        // The state must not learn of an edit that the host cannot be given.
        let changes = match pruned.is_changed() {
            true => Some(pruned.changes(parts).ok_or_else(|| Error::Option("`parts` do not fit the request".into()))?),
            false => None,
        };
        Ok((pruned.recorded_in(Some(&mut self.state)), changes))
    }
}
