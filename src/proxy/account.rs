//! What pruning has cost or saved, request by request. It holds no text of a conversation.

use serde::{Deserialize, Serialize};

use super::forecast::{Forecast, PromptUse};
use crate::base::time::Milliseconds;
use crate::conversation::Usage;
use crate::pricing::{self, Model, Rates};
use crate::read::ReplyUsage;

pub(super) const VERSION: u32 = 1;

/// One request that the provider accepted.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AccountEntry {
    pub version: u32,
    /// Redis keeps accounts in a set, where two that are alike in all else would count as one.
    #[serde(default)]
    pub nonce: u32,
    pub time: Milliseconds,
    pub conversation: Option<String>,
    pub model: Option<String>,
    pub shadow: bool,
    #[serde(flatten)]
    pub sums: AccountSums,
}

/// The input of some requests, with pruning and without. What was sent is measured and the other is
/// estimated, so in a shadow run it is the baseline that is measured.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct AccountSums {
    pub requests: u64,
    /// In dollars.
    pub cost: f64,
    pub baseline_cost: f64,
    pub tokens: u64,
    pub baseline_tokens: u64,
    pub edited_requests: u64,
    /// The requests that only fetched again what had been pruned. The baseline does not have them.
    pub repeated_calls: u64,
    /// The requests that are in no cost, for want of usage in the reply or of a price for the model.
    pub unmeasured_requests: u64,
    pub unpriced_requests: u64,
}

impl std::ops::AddAssign for AccountSums {
    fn add_assign(&mut self, other: Self) {
        self.cost += other.cost;
        self.baseline_cost += other.baseline_cost;
        // A damaged account can hold any number.
        for (sum, more) in [
            (&mut self.requests, other.requests),
            (&mut self.tokens, other.tokens),
            (&mut self.baseline_tokens, other.baseline_tokens),
            (&mut self.edited_requests, other.edited_requests),
            (&mut self.repeated_calls, other.repeated_calls),
            (&mut self.unmeasured_requests, other.unmeasured_requests),
            (&mut self.unpriced_requests, other.unpriced_requests),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
}

/// A request that is on its way, with what it takes to price it.
pub(super) struct OpenAccount {
    pub entry: AccountEntry,
    pub model: Model,
    pub forecast: Forecast,
}

impl OpenAccount {
    /// Also returns the usage that the request would have had without its edits, if it was sent with any.
    pub fn settle(self, reported: ReplyUsage, tokens_per_char: Option<f64>) -> (AccountEntry, Option<Usage>) {
        let Self { entry, model, forecast } = self;
        let counted =
            AccountSums { requests: 1, edited_requests: forecast.is_edited().into(), ..AccountSums::default() };
        let Some(usage) = reported.usage else {
            return (AccountEntry { sums: AccountSums { unmeasured_requests: 1, ..counted }, ..entry }, None);
        };
        let sent = PromptUse { tokens: usage.prompt(), read: usage.read.into() };
        // Until the conversation's growth has shown it, the whole request does.
        let size = if entry.shadow { forecast.original_size } else { forecast.size };
        let tokens_per_char = tokens_per_char.unwrap_or_else(|| pricing::plausible(sent.tokens / size.max(1.0)));
        let other = match entry.shadow {
            _ if !forecast.is_edited() => sent,
            true => forecast.pruned(sent, tokens_per_char),
            false => forecast.unpruned(sent, tokens_per_char),
        };

        let billed = reported.all_passes.unwrap_or(usage);
        let price = |prompt: PromptUse| forecast.rates.request(prompt.tokens, prompt.read);
        let costs = Rates::of_usage(&model, billed, sent.tokens)
            .map(|cost| [cost, (cost + (price(other) - price(sent))).max(0.0)]);
        let (mut costs_of, mut tokens_of) =
            (costs.unwrap_or_default(), [sent, other].map(|prompt| prompt.tokens.round() as u64));
        if entry.shadow {
            costs_of.reverse();
            tokens_of.reverse();
        } else if forecast.is_repeat_step {
            (costs_of[1], tokens_of[1]) = (0.0, 0);
        }
        let ([cost, baseline_cost], [tokens, baseline_tokens]) = (costs_of, tokens_of);
        let (repeated_calls, unpriced_requests) = (forecast.is_repeat_step.into(), costs.is_none().into());
        let sums =
            AccountSums { cost, baseline_cost, tokens, baseline_tokens, repeated_calls, unpriced_requests, ..counted };

        let fresh = (other.tokens - other.read).max(0.0) as u32;
        let written = if usage.written > 0 { fresh.saturating_sub(usage.uncached) } else { 0 };
        let written_for_long = if usage.written_for_long > 0 { written } else { 0 };
        let unpruned = Usage { uncached: fresh - written, read: other.read as u32, written, written_for_long };
        let unpruned = (forecast.is_edited() && !entry.shadow).then_some(unpruned);
        (AccountEntry { sums, ..entry }, unpruned)
    }
}
