//! What a rule's edits cost and save, as the biller prices them.

use std::cell::{Cell, OnceCell};

use super::Scope;
use crate::conversation::{BlockEdit, MessageIndex};
use crate::evaluate::{Draft, ItemIndex};
use crate::pricing::{self, Footprint, FootprintId, Rates, Sending};

/// One rule's selection, and the edits that it has proposed so far, which are not in the draft yet.
#[derive(Default)]
pub(crate) struct Progress {
    pub selected: OnceCell<Vec<ItemIndex>>,
    pending: Cell<Pending>,
}

/// The running sums of a rule's edits. An edit that lengthens its item frees a negative amount.
#[derive(Clone, Copy, Default)]
struct Pending {
    edits: usize,
    freed_size: f64,
    freed_billed: f64,
    /// The sum of what each edit frees times its item's age.
    freed_by_age: f64,
    first_change: Option<MessageIndex>,
}

impl Progress {
    /// Takes in one more edit. Items come oldest first.
    pub fn add(&self, draft: &Draft<'_>, item: ItemIndex, edits: &[BlockEdit]) {
        let (before, after) = (draft.bulk(item), draft.bulk_with(item, Some(edits)));
        let freed = before.billed as f64 - after.billed as f64;
        self.pending.update(|sums| Pending {
            edits: sums.edits + 1,
            freed_size: sums.freed_size + before.size as f64 - after.size as f64,
            freed_billed: sums.freed_billed + freed,
            freed_by_age: sums.freed_by_age + freed * f64::from(draft.age(item)),
            first_change: sums.first_change.or(Some(draft.items[item].index)),
        });
    }

    pub(super) fn edits(&self) -> usize {
        self.pending.get().edits
    }

    /// Does some work as if the rule had proposed nothing yet.
    pub(super) fn before_the_edits<T>(&self, work: impl FnOnce() -> T) -> T {
        let (pending, done) = (self.pending.take(), work());
        self.pending.set(pending);
        done
    }

    pub fn freed_size(&self) -> f64 {
        self.pending.get().freed_size
    }
}

/// The request in tokens, before the rule's edits.
pub(super) struct Estimate {
    pub original_input: f64,
    tokens_per_char: f64,
    rates: Rates,
    tokens: f64,
    /// The request's price without the rule's edits, and the tokens that stay cached with them. Only
    /// the first edit bears on that.
    quotes: OnceCell<(f64, f64)>,
}

impl Scope<'_> {
    pub(super) fn estimate(&self) -> &Estimate {
        self.worked_out.estimate.get_or_init(|| {
            let (request, draft) = (self.request, self.draft);
            let tokens_per_char = request.tokens_per_char();
            // The newest reported usage knows the system prompt and the tools, which a log does not hold.
            let reported = draft.last_usage.and_then(|reply| request.exchange(draft.messages[reply].original)?.usage);
            let reported = reported.map(|usage| usage.prompt());
            let chars_since = draft.last_usage.map_or(draft.original_total.billed, |reply| {
                draft.messages[reply..].iter().map(|message| message.original_bulk.billed).sum()
            });
            let preamble = draft.document.envelope.preamble as f64 * tokens_per_char;
            let original_input = reported.unwrap_or(preamble) + chars_since as f64 * tokens_per_char;
            let outside_messages = (original_input - draft.original_total.billed as f64 * tokens_per_char).max(0.0);
            let tokens = outside_messages + draft.total.billed as f64 * tokens_per_char;
            Estimate { original_input, tokens_per_char, rates: request.rates(), tokens, quotes: OnceCell::new() }
        })
    }

    pub fn input(&self) -> f64 {
        self.estimate().tokens - self.freed()
    }

    pub fn freed(&self) -> f64 {
        self.progress.pending.get().freed_billed * self.estimate().tokens_per_char
    }

    pub fn carried(&self) -> f64 {
        let (pending, estimate) = (self.progress.pending.get(), self.estimate());
        pending.freed_by_age * estimate.tokens_per_char * estimate.rates.read(estimate.tokens)
    }

    pub fn penalty(&self) -> f64 {
        let Some(first_edit) = self.progress.pending.get().first_change else { return 0.0 };
        if self.clock.cache.is_cold() {
            return 0.0;
        }
        let Estimate { rates, tokens, quotes, .. } = self.estimate();
        let (price_without, cached_with) = *quotes.get_or_init(|| {
            let earlier_rules = self.draft.first_change();
            let with_edits = Some(earlier_rules.map_or(first_edit, |earlier| earlier.min(first_edit)));
            (self.quote(earlier_rules).cost, self.quote(with_edits).read)
        });
        (rates.request(tokens - self.freed(), cached_with) - price_without).max(0.0)
    }

    pub fn payback(&self) -> Option<f64> {
        let saving = self.freed() * self.estimate().rates.read(self.estimate().tokens);
        (saving > 0.0).then(|| self.penalty() / saving)
    }

    /// How much of the draft's end the cache will not hold, if it is lost from one message on.
    /// Infinite if the cache holds nothing at all.
    pub fn uncached_chars(&self, first_change: Option<MessageIndex>) -> f64 {
        let (read, estimate) = (self.quote(first_change).read, self.estimate());
        if read > 0.0 && !self.clock.cache.is_cold() {
            (estimate.tokens - read) / estimate.tokens_per_char
        } else {
            f64::INFINITY
        }
    }

    /// The charge for the draft as it stands, if the cache is lost from one message on.
    fn quote(&self, first_change: Option<MessageIndex>) -> pricing::Charge {
        let (request, messages, estimate) = (self.request, &self.draft.messages, self.estimate());
        let tokens_of_first = |length: usize| {
            let later_chars: usize = messages.iter().skip(length).map(|message| message.bulk.billed).sum();
            estimate.tokens - later_chars as f64 * estimate.tokens_per_char
        };
        let newest_first = messages.iter().rev().map(|message| message.original);
        let sending = Sending {
            footprint: Footprint { first_change, ..request.footprint(messages.len()) },
            tokens: estimate.tokens,
            preamble: estimate.tokens - self.draft.total.billed as f64 * estimate.tokens_per_char,
            shared: 0.0,
            earliest: pricing::earliest_within_reach(messages.len(), newest_first, &request.model),
            rates: estimate.rates,
            tokens_up_to: &|_, earlier| tokens_of_first(earlier.length),
        };
        let past = self.clock.past(request, self.inheritance, self.draft);
        // A request that asks for no caching is cold, whatever came before it.
        let cached = past.clone().take_while(|_| request.is_cached).filter(|earlier| earlier.lifetime.is_some());
        sending.quote(cached, (0..).map(FootprintId::new).zip(past))
    }
}
