//! How many tokens a character of tool output is, going by the usage that replies report. Taking
//! the difference of two requests leaves out the system prompt, the tools and the provider's framing.

use std::sync::Arc;

use crate::conversation::{Content, Document, Exchange, ExchangeId, Role, Tip};

/// A smaller addition is mostly the provider's own framing.
const SMALLEST_ADDITION: usize = 2000;
/// No tokenizer is outside this; an addition that is has something in it that the history does not show.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 0.1..=1.0;
/// Enough for a steady median, and little enough to keep for every live conversation.
const MOST_SAMPLES: usize = 128;

/// What a request added to the one before it: a reply, and what followed.
#[derive(Clone, Copy)]
pub(crate) struct Addition {
    /// The request that the reply answered.
    pub previous: ExchangeId,
    chars: usize,
    /// The part of `chars` that is text from tools.
    output: usize,
}

/// The nearest number of tokens for each character that a tokenizer could give.
pub(crate) fn plausible(rate: f64) -> f64 {
    rate.clamp(*PLAUSIBLE.start(), *PLAUSIBLE.end())
}

impl Addition {
    /// As it is sent, once edits have taken so many characters from its results.
    pub fn less(self, removed: usize) -> Self {
        Self { chars: self.chars.saturating_sub(removed), output: self.output.saturating_sub(removed), ..self }
    }

    pub fn at(document: &Document<'_>, tip: Tip) -> Option<Self> {
        let (mut output, mut chars) = (0, 0);
        for message in document.backwards(tip).map(|node| document.message(node)) {
            let content = Content::original(message);
            chars += content.bulk().billed;
            output += if message.role == Role::Result && content.images() == 0 { content.bulk().billed } else { 0 };
            if let Some(previous) = message.exchange {
                return Some(Self { previous, chars, output });
            }
        }
        None
    }
}

/// What one conversation's requests have shown so far.
#[derive(Clone, Default)]
pub(crate) struct Calibration {
    /// Tokens for each character, and characters, oldest first.
    samples: Arc<Vec<(f64, usize)>>,
    median: Option<f64>,
}

impl Calibration {
    /// After all of a document's requests.
    pub fn of(document: &Document<'_>) -> Self {
        let mut calibration = Self::default();
        document.exchanges.iter().for_each(|exchange| calibration.add_exchange(document, exchange));
        calibration.median = weighted_median(&calibration.samples);
        calibration
    }

    pub fn tokens_per_char(&self) -> Option<f64> {
        self.median
    }

    /// Learns from a request that a document records.
    pub fn learn_exchange(&mut self, document: &Document<'_>, exchange: &Exchange<'_>) {
        self.add_exchange(document, exchange);
        self.median = weighted_median(&self.samples);
    }

    /// Learns that an addition made the prompt longer by so many tokens.
    pub fn learn(&mut self, addition: Addition, tokens: f64) {
        self.add(addition, tokens);
        self.median = weighted_median(&self.samples);
    }

    fn add_exchange(&mut self, document: &Document<'_>, exchange: &Exchange<'_>) {
        if let Some(usage) = exchange.usage
            && let Some(addition) = Addition::at(document, exchange.history)
            && let Some(before) = document.exchanges[addition.previous].usage
        {
            self.add(addition, usage.prompt() - before.prompt());
        }
    }

    fn add(&mut self, Addition { chars, output, .. }: Addition, tokens: f64) {
        let rate = tokens / chars as f64;
        let is_mostly_output = output * 5 >= chars * 4;
        if chars >= SMALLEST_ADDITION && is_mostly_output && PLAUSIBLE.contains(&rate) {
            let samples = Arc::make_mut(&mut self.samples);
            samples.drain(..(samples.len() + 1).saturating_sub(MOST_SAMPLES));
            samples.push((rate, chars));
        }
    }
}

/// A mean would follow the additions that hold thinking which the history does not show.
fn weighted_median(samples: &[(f64, usize)]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|left, right| left.0.total_cmp(&right.0));
    let (half, mut passed) = (sorted.iter().map(|(_, chars)| chars).sum::<usize>() / 2, 0);
    let middle = sorted.into_iter().find(|(_, chars)| {
        passed += chars;
        passed > half
    });
    middle.map(|(rate, _)| rate)
}
