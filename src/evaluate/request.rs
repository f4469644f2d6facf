//! The circumstances of one request.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Archive, Detail, Options};
use crate::base::Digest;
use crate::base::time::{self, Milliseconds};
use crate::conversation::{Document, Exchange, Format, Message, Redacted, Removal, Thinking, Tip};
use crate::language::program::{ItemKind, Kinds, Program};
use crate::pricing::{self, Binding, Footprint, Model, Models, Rates};
use crate::session::CachedDocument;
use crate::state::{CacheEntry, Dispatch};

#[derive(Clone, Copy)]
pub(crate) struct Request<'v> {
    pub cached: &'v CachedDocument<'v>,
    pub document: &'v Document<'v>,
    /// What the guards have changed. The document is then read from their text.
    pub redacted: Option<&'v Redacted>,
    /// The document by whose hashes records know the request. It is the one before the guards, so that a
    /// change of guards leaves a conversation the same.
    pub identity: &'v CachedDocument<'v>,
    /// Where the request goes, if the host knows.
    pub upstream: &'v str,
    /// The kinds of item whose late edits the provider has refused for this model.
    pub refused_kinds: Kinds,
    /// The provider has just called this request's thinking stale.
    pub has_stale_thinking: bool,
    /// The document is this request and no more, and not a log or a conversation that is played again.
    pub is_whole_document: bool,
    pub tip: Tip,
    pub now: Option<Milliseconds>,
    /// Overrides what the state or the document says.
    pub idle: Option<Milliseconds>,
    pub model_id: Option<&'v str>,
    /// The model is only known as the one that gave the last reply.
    pub model_is_guessed: bool,
    pub model: Model,
    pub models: &'v Models,
    pub binding: Binding,
    pub window: u32,
    /// The provider will cache it.
    pub is_cached: bool,
    pub cache_lifetime: Milliseconds,
    /// Overrides the document's own calibration.
    pub tokens_per_char: Option<f64>,
    pub reach: Reach,
    pub archive: Option<Archive<'v>>,
    pub detail: Detail,
    /// The kinds of item that the host will ask about, beside those that the policy does.
    pub listed_kinds: Kinds,
    /// The request is only imagined on this model, so its thinking need not fit the document's format.
    pub imagined: bool,
}

/// What a request's rules may edit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Everything,
    /// Only what no model has seen, for the reason given.
    Unsent(&'static str),
    /// Only what no model has seen, except that a redaction reaches everything.
    UnsentOrRedacted(&'static str),
    /// Only results that no model has seen, and what a redaction reaches. Some clients put the whole history into a new prompt.
    UnsentResultsOrRedacted(&'static str),
    /// Only what a redaction reaches.
    Redactions(&'static str),
    /// No rule runs.
    Nothing,
}

impl<'v> Request<'v> {
    /// The request that follows the end of a document.
    pub fn next(cached: &'v CachedDocument<'v>, options: &'v Options) -> Self {
        let document = &cached.document;
        let model_id = options.model.as_deref().or(document.envelope.model.as_deref());
        let has_no_body = (document.is_log && document.format != Format::Requests) || document.format == Format::Pi;
        Self {
            now: Some(time::since_epoch(options.now.unwrap_or_else(SystemTime::now))),
            is_whole_document: !document.is_log,
            idle: options.idle.map(time::milliseconds),
            model_is_guessed: options.model.is_none() && has_no_body,
            ..Self::for_model(cached, options, model_id, options.models.find(model_id))
        }
    }

    /// The same request at no known time, for a model that is already looked up.
    pub fn for_model(
        cached: &'v CachedDocument<'v>,
        options: &'v Options,
        model_id: Option<&'v str>,
        model: Model,
    ) -> Self {
        let (document, envelope) = (&cached.document, &cached.document.envelope);

        // pi records the model on each real reply. Messages without one were written by hand, so nobody signed them.
        let is_made_up = model_id.is_none() && document.format == Format::Pi;
        Self {
            cached,
            document,
            redacted: None,
            identity: cached,
            upstream: "",
            refused_kinds: Kinds::default(),
            has_stale_thinking: false,
            is_whole_document: false,
            tip: document.tip,
            now: None,
            idle: None,
            model_id,
            model_is_guessed: false,
            model: if is_made_up { Model { demands_thinking: Some(false), ..model } } else { model },
            models: &options.models,
            binding: if is_made_up { Binding::Never } else { model.binding },
            window: window(document, options, &model),
            is_cached: envelope.is_cached(model.needs_marker),
            cache_lifetime: envelope.asked_lifetime().unwrap_or(model.cache_lifetime),
            tokens_per_char: None,
            reach: Reach::Everything,
            archive: None,
            detail: if options.explain { Detail::Items } else { Detail::Reasons },
            listed_kinds: Kinds::default(),
            imagined: false,
        }
    }

    /// The same circumstances for another document.
    pub fn of<'o>(&self, cached: &'o CachedDocument<'o>) -> Request<'o>
    where
        'v: 'o,
    {
        Request { cached, document: &cached.document, identity: cached, tip: cached.document.tip, ..*self }
    }

    pub fn tokens_per_char(&self) -> f64 {
        self.tokens_per_char.or_else(|| self.cached.tokens_per_char()).unwrap_or(1.0 / self.model.chars_per_token)
    }

    /// The request that an assistant message answered.
    pub fn exchange(&self, message: &Message<'_>) -> Option<&'v Exchange<'v>> {
        Some(&self.document.exchanges[message.exchange?])
    }

    /// The model whose cache the request uses, if that is known.
    pub fn cache_owner(&self) -> Option<Arc<str>> {
        if self.model_is_guessed { None } else { self.model_id.map(|id| pricing::plain_id(id).into()) }
    }

    /// The sender, time, binding and cache entry for the request's record.
    pub fn dispatch(&self, program: &Program) -> Dispatch {
        let sender = Digest::quick(&[&program.digest.0, self.upstream.as_bytes()].concat());
        let cache = CacheEntry { model: self.cache_owner(), used: self.now, lifetime: Some(self.cache_lifetime) };
        Dispatch { sender, time: self.now, binding: self.binding, cache: self.is_cached.then_some(cache) }
    }

    /// For the biller, as a request of so many messages that extends none and changes nothing.
    pub fn footprint(&self, length: usize) -> Footprint {
        let lifetime = self.is_cached.then_some(self.cache_lifetime);
        Footprint { extends: None, length, first_change: None, model: self.cache_owner(), time: self.now, lifetime }
    }

    pub fn rates(&self) -> Rates {
        if self.is_cached { Rates::new(&self.model, self.cache_lifetime) } else { Rates::uncached(&self.model) }
    }

    pub fn keeps_thinking(&self) -> bool {
        self.document.envelope.keeps_thinking.unwrap_or(self.model.keeps_thinking)
    }

    /// Whether the model is known to take a reply back without its thinking.
    pub fn may_lose_thinking(&self) -> bool {
        self.model.demands_thinking == Some(false) && !self.refused_kinds.has(ItemKind::Thinking)
    }

    /// Whether the model is known to refuse a reply without its thinking, so that removed thinking must come back.
    /// On a model that binds, such thinking would be stale.
    pub fn demands_thinking(&self) -> bool {
        let is_demanded = self.model.demands_thinking == Some(true) || self.refused_kinds.has(ItemKind::Thinking);
        is_demanded && self.binding != Binding::Always
    }

    /// Whether thinking that an edit has made stale can go.
    pub fn can_remove(&self, thinking: &Thinking<'_>) -> bool {
        self.imagined || matches!(thinking.removal, Removal::Element(_))
    }
}

fn window(document: &Document<'_>, options: &Options, model: &Model) -> u32 {
    let envelope = &document.envelope;
    // A log's own window is that of its own model.
    let logged = if options.model.is_none() { envelope.window } else { None };
    let asked = if envelope.asks_for_long_window { pricing::LONG_WINDOW } else { 1 };
    options.window.or(logged).unwrap_or(model.window.max(asked)).max(1)
}
