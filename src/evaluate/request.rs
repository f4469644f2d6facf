//! The circumstances of one request.

use crate::Options;
use crate::document::{Document, Exchange, Tip};
use crate::models::Model;
use crate::time::{self, Milliseconds};

#[derive(Clone, Copy)]
pub(crate) struct Request<'v> {
    pub document: &'v Document<'v>,
    pub tip: Tip,
    pub now: Option<Milliseconds>,
    /// Overrides what the state or the document says.
    pub idle: Option<Milliseconds>,
    pub model_id: Option<&'v str>,
    pub model: Model,
    pub window: u32,
    pub cache_lifetime: Milliseconds,
    /// Overrides the document's own calibration.
    pub tokens_per_char: Option<f64>,
    /// Carry the earlier edits, but run no rule and record nothing.
    pub replays_only: bool,
    /// Work out what every protection holds, even where no rule asks.
    pub surveys_protections: bool,
    /// The request is only imagined on this model, so its thinking need not fit the document's format.
    pub imagined: bool,
}

impl<'v> Request<'v> {
    /// The request that follows the end of a document.
    pub fn next(document: &'v Document<'v>, options: &'v Options, now: Milliseconds) -> Self {
        let envelope = &document.envelope;
        let model_id = options.model.as_deref().or(envelope.model.as_deref());
        let model = options.models.find(model_id);
        Self {
            document,
            tip: document.tip,
            now: Some(now),
            idle: options.idle.map(time::milliseconds),
            model_id,
            model,
            window: options.window(document, &model),
            cache_lifetime: envelope.asked_lifetime().unwrap_or(model.cache_lifetime),
            tokens_per_char: None,
            replays_only: false,
            surveys_protections: false,
            imagined: false,
        }
    }

    pub fn tokens_per_char(&self) -> f64 {
        self.tokens_per_char.or_else(|| self.document.tokens_per_char()).unwrap_or(1.0 / self.model.chars_per_token)
    }

    /// The request that an assistant message answered.
    pub fn exchange(&self, message: &crate::document::Message<'_>) -> Option<&'v Exchange<'v>> {
        self.document.exchanges.get(message.exchange? as usize)
    }
}
