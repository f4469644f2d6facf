//! A compiled policy.

use std::path::PathBuf;

use super::{PolicyBuilder, Pruned};
use crate::base::InputError;
use crate::error::Error;
use crate::evaluate::{self, Options, Outcome, Request};
use crate::language::Diagnostics;
use crate::language::program::Program;

use crate::session::Bookmark;
use crate::state::{Records, State};

/// A checked policy. Compile it once, and share it between conversations and threads.
pub struct Policy {
    pub(crate) name: String,
    pub(crate) program: Program,
    pub(crate) warnings: Diagnostics,
    /// The files that it was read from.
    pub(crate) files: Vec<PathBuf>,
}

impl Policy {
    /// Compiles a built-in policy, such as `default` or `thrifty`, or else a file.
    ///
    /// # Errors
    ///
    /// If there is no such policy, or it has errors.
    pub fn load(name_or_path: &str) -> Result<Self, Error> {
        PolicyBuilder::load(name_or_path)?.compile()
    }

    /// Compiles policy text.
    ///
    /// # Errors
    ///
    /// [`Error::Policy`], with every error in it.
    pub fn compile(text: &str) -> Result<Self, Error> {
        PolicyBuilder::from_source(text).compile()
    }

    /// What `secateur check` would warn of.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    /// The warnings that a host repeats wherever it runs, since a secret may hang on them.
    pub(crate) fn waiting_guards(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().filter(|warning| warning.code() == "waiting-guard").map(|warning| warning.message())
    }

    /// Prunes a request body, a list of messages, or the request that follows the end of a log.
    ///
    /// The state gives the request its earlier edits and takes in the new ones. Without one, no
    /// edit outlasts this request.
    ///
    /// # Errors
    ///
    /// [`Error::Input`] if the input is not a conversation. After any error the state is as it was.
    pub fn prune<'a>(
        &self,
        input: &'a [u8],
        state: Option<&mut State>,
        options: &Options,
    ) -> Result<Pruned<'a>, Error> {
        Ok(self.prune_next(None, input, state.as_deref(), options)??.recorded_in(state))
    }

    /// [`Policy::prune`] for a process that sees one conversation's requests in turn. The result is
    /// the same, but the messages that a request shares with the earlier ones are not read again.
    ///
    /// # Errors
    ///
    /// As for [`Policy::prune`].
    pub fn prune_from<'a>(
        &self,
        bookmark: &mut Bookmark,
        input: &'a [u8],
        state: Option<&mut State>,
        options: &Options,
    ) -> Result<Pruned<'a>, Error> {
        Ok(self.prune_next(Some(bookmark), input, state.as_deref(), options)??.recorded_in(state))
    }

    /// The state does not yet learn of the request. The outer error is the input's.
    pub(super) fn prune_next<'a>(
        &self,
        bookmark: Option<&mut Bookmark>,
        input: &'a [u8],
        state: Option<&State>,
        options: &Options,
    ) -> Result<Result<Pruned<'a>, Error>, InputError> {
        let records = state.map(|state| state as &dyn Records);
        let prune = |request: Request<'_>| Pruned::new(input, self.decide(&request, records));
        self.with_request(bookmark, input, options, &|_| {}, prune)
    }

    /// Finds a request's records, gives it their edits, and runs the rules. The commands, the packages,
    /// the proxy and the replay differ only in where they get these two from.
    pub(crate) fn decide<'r>(&self, request: &Request<'r>, records: Option<&dyn Records>) -> Outcome<'r> {
        self.decide_after(None, request, records)
    }

    /// [`Self::decide`], which takes up the work of the `previous` request where it can.
    pub(crate) fn decide_after<'r>(
        &self,
        previous: Option<Outcome<'r>>,
        request: &Request<'r>,
        records: Option<&dyn Records>,
    ) -> Outcome<'r> {
        evaluate::evaluate(&self.program, request, records, previous)
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Policy").field("name", &self.name).field("files", &self.files).finish_non_exhaustive()
    }
}
