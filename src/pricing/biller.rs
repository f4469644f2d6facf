//! The provider's cache, taking one request after another.
//!
//! Each request leaves an entry for its whole history. A later one can use an entry that is still
//! alive, whose messages nobody has changed since, and that its look-back reaches. So an edit deep
//! in the history costs the unchanged messages before it too.

use std::borrow::Borrow;
use std::sync::Arc;

use oxc_index::IndexVec;

use super::{Model, Provider, Rates};
use crate::base::time::{self, Milliseconds};
use crate::conversation::{Message, MessageIndex, Role};

oxc_index::define_index_type! {
    /// One of the requests that a biller has seen.
    pub(crate) struct FootprintId = usize;
}

/// What the cache knows of a request.
#[derive(Clone)]
pub(crate) struct Footprint {
    /// The newest earlier request whose history this one starts with.
    pub extends: Option<FootprintId>,
    /// In messages.
    pub length: usize,
    /// The first message that it changed, which cut off the entries before it.
    pub first_change: Option<MessageIndex>,
    /// The model whose cache it went to. One that is not known may be any.
    pub model: Option<Arc<str>>,
    /// When its entry was last written or read. An unknown time is taken as just now.
    pub time: Option<Milliseconds>,
    /// Absent if it left no entry.
    pub lifetime: Option<Milliseconds>,
}

/// A request that is to be priced.
pub(crate) struct Sending<'s> {
    pub footprint: Footprint,
    pub tokens: f64,
    /// The tokens of the system prompt and the tools, which have an entry of their own.
    pub preamble: f64,
    /// The tokens that are cached even after a pause, because other conversations start with them too.
    pub shared: f64,
    /// The shortest history that the look-back reaches. Without one, the provider matches any prefix.
    pub earliest: Option<usize>,
    pub rates: Rates,
    /// The tokens that this request has up to where an earlier one ended.
    pub tokens_up_to: &'s dyn Fn(FootprintId, &Footprint) -> f64,
}

/// What one or more requests come to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Charge {
    /// The tokens of the first of them.
    pub prompt: f64,
    pub read: f64,
    pub written: f64,
    /// In dollars, at one dollar a million for a model with no price.
    pub cost: f64,
    /// Nothing was left in the model's cache.
    pub cold: bool,
    reused: Option<FootprintId>,
}

#[derive(Default)]
pub(crate) struct Biller {
    footprints: IndexVec<FootprintId, Footprint>,
    /// The newest entry of each model.
    newest: Vec<FootprintId>,
}

/// Whether there is a cache to lose, and why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Warmth {
    Unknown,
    NotAsked,
    OfAnotherModel,
    Aged { age: Milliseconds, lifetime: Milliseconds },
}

impl Warmth {
    pub fn is_cold(self) -> bool {
        match self {
            Self::Unknown => false,
            Self::NotAsked | Self::OfAnotherModel => true,
            Self::Aged { age, lifetime } => age >= lifetime,
        }
    }

    pub fn is_warm(self) -> bool {
        self != Self::Unknown && !self.is_cold()
    }
}

/// A cache belongs to one model. A model that is not known may be any.
pub(crate) fn share_a_cache(model: Option<&str>, other: Option<&str>) -> bool {
    model.zip(other).is_none_or(|(model, other)| model == other)
}

impl Footprint {
    fn is_in_cache_of(&self, other: &Self) -> bool {
        self.lifetime.is_some() && share_a_cache(self.model.as_deref(), other.model.as_deref())
    }

    /// What the cache holds for this request, going by the earlier ones, newest first.
    pub fn warmth<F: Borrow<Self>>(&self, earlier: impl Iterator<Item = F>) -> Warmth {
        if self.lifetime.is_none() {
            return Warmth::NotAsked;
        }
        let mut earlier = earlier.peekable();
        if earlier.peek().is_none() {
            return Warmth::Unknown;
        }
        let Some(entry) = earlier.find(|entry| entry.borrow().is_in_cache_of(self)) else {
            return Warmth::OfAnotherModel;
        };
        let age_and_lifetime = time::elapsed(entry.borrow().time, self.time).zip(entry.borrow().lifetime);
        age_and_lifetime.map_or(Warmth::Unknown, |(age, lifetime)| Warmth::Aged { age, lifetime })
    }

    fn is_alive_at(&self, now: Option<Milliseconds>) -> bool {
        self.lifetime.is_some_and(|lifetime| time::elapsed(self.time, now).is_none_or(|age| age < lifetime))
    }
}

impl Charge {
    pub fn absorb(&mut self, other: Self) {
        (self.read, self.written, self.cost) =
            (self.read + other.read, self.written + other.written, self.cost + other.cost);
    }

    /// Adds so many requests, of which the cache holds the first `cached` tokens.
    pub fn add(&mut self, rates: &Rates, times: f64, tokens: f64, cached: f64) {
        let read = rates.readable(tokens, cached);
        self.read += times * read;
        self.written += times * rates.written(tokens, cached);
        self.cost += times * rates.request(tokens, cached);
    }
}

impl Sending<'_> {
    /// What it would cost. Both lists are newest first: `cached` has at least the newest request that
    /// each model has cached, and `extended` has those that this one extends.
    pub fn quote<F: Borrow<Footprint>>(
        &self,
        cached: impl Iterator<Item = F>,
        extended: impl Iterator<Item = (FootprintId, F)>,
    ) -> Charge {
        let mut cached = cached.peekable();
        let is_warm = cached.peek().is_some() && !self.footprint.warmth(cached).is_cold();
        let reused = if is_warm { self.reusable(extended) } else { None };
        let cached = match &reused {
            Some((id, entry)) => (self.tokens_up_to)(*id, entry.borrow()),
            None if is_warm => self.preamble,
            None => self.shared,
        };
        let reused = reused.map(|(id, _)| id);
        let mut charge = Charge { prompt: self.tokens, cold: !is_warm, reused, ..Charge::default() };
        charge.add(&self.rates, 1.0, self.tokens, cached);
        charge
    }

    /// The newest earlier request whose entry this one can read.
    fn reusable<F: Borrow<Footprint>>(
        &self,
        extended: impl Iterator<Item = (FootprintId, F)>,
    ) -> Option<(FootprintId, F)> {
        let (footprint, earliest) = (&self.footprint, self.earliest);
        let mut unchanged = footprint.first_change.map_or(usize::MAX, MessageIndex::index);
        let mut has_live_entry = false;
        for (id, earlier) in extended {
            let entry = earlier.borrow();
            if earliest.is_some_and(|earliest| entry.length < earliest) {
                return None;
            }
            // Some providers match any prefix. There an older request can still be read after its own
            // entry has expired or been edited, since a newer entry that is alive begins with it.
            let is_inside_live_entry = has_live_entry && earliest.is_none();
            let is_live = entry.is_in_cache_of(footprint) && entry.is_alive_at(footprint.time);
            if (is_live || is_inside_live_entry) && entry.length <= unchanged {
                return Some((id, earlier));
            }
            has_live_entry |= is_live;
            if !has_live_entry || earliest.is_some() {
                unchanged = unchanged.min(entry.first_change.map_or(usize::MAX, MessageIndex::index));
            }
        }
        None
    }
}

impl Biller {
    /// Prices a request, and lets it leave its entry and refresh the one that it read.
    pub fn send(&mut self, sending: Sending<'_>) -> Charge {
        let newest = self.newest.iter().rev().map(|newest| &self.footprints[*newest]);
        let extended = std::iter::successors(sending.footprint.extends, |later| self.footprints[*later].extends);
        let charge = sending.quote(newest, extended.map(|id| (id, &self.footprints[id])));
        charge.reused.into_iter().for_each(|entry| self.refresh(entry, sending.footprint.time));
        self.remember(sending.footprint);
        charge
    }

    fn remember(&mut self, footprint: Footprint) {
        if footprint.lifetime.is_some() {
            self.newest.retain(|newest| self.footprints[*newest].model != footprint.model);
            self.newest.push(self.footprints.next_idx());
        }
        self.footprints.push(footprint);
    }

    fn refresh(&mut self, entry: FootprintId, time: Option<Milliseconds>) {
        self.footprints[entry].time = self.footprints[entry].time.max(time);
    }

    /// Prices so many repeats of the newest request, which keep its entry alive. `last` is when they end.
    pub fn repeat(
        &mut self,
        rates: &Rates,
        tokens: f64,
        times: f64,
        every: Milliseconds,
        last: Milliseconds,
    ) -> Charge {
        let mut charge = Charge::default();
        if let Some(newest) = self.footprints.indices().next_back() {
            let stays_alive = self.footprints[newest].lifetime.is_some_and(|lifetime| every < lifetime);
            charge.add(rates, times, tokens, if stays_alive { tokens } else { 0.0 });
            self.refresh(newest, Some(last));
        }
        charge
    }
}

/// The length of the shortest history that a breakpoint at the end of this one looks back to.
pub(crate) fn earliest_within_reach<'m>(
    length: usize,
    newest_first: impl Iterator<Item = &'m Message<'m>>,
    model: &Model,
) -> Option<usize> {
    let look_back = model.look_back? as usize;
    let (mut positions, mut later) = (0, None);
    let reached = newest_first.take_while(|message| {
        // A run of results is one position. OpenAI counts only those and the ends of user messages,
        // where Anthropic also counts each block of a reply, with a run of calls as one.
        positions += match message.role {
            Role::Result => usize::from(later != Some(Role::Result)),
            role if model.provider == Some(Provider::OpenAi) => usize::from(role != Role::Assistant),
            _ => message.thinking.len() + message.blocks.len() + usize::from(!message.calls.is_empty()),
        };
        later = Some(message.role);
        positions < look_back
    });
    Some(length - reached.count())
}
