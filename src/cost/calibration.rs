//! How many tokens a character of tool output is, going by the usage that a document reports.

use crate::content::Content;
use crate::document::{Document, Exchange, Role};

/// A smaller step is mostly the provider's own framing.
const SMALLEST_STEP: usize = 2000;
/// No tokenizer is outside this; a step that is has something in it that the log does not show.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 0.1..=1.0;

/// The tokens for each character of what one request added to another, if that says anything.
pub(crate) fn step_rate(tokens: f64, chars: usize) -> Option<f64> {
    Some(tokens / chars as f64).filter(|rate| chars >= SMALLEST_STEP && PLAUSIBLE.contains(rate))
}

impl Document<'_> {
    /// The median, weighted by size, over the steps that are mostly tool output.
    pub fn tokens_per_char(&self) -> Option<f64> {
        *self.derived.tokens_per_char.get_or_init(|| {
            let mut steps: Vec<(f64, usize)> =
                self.exchanges.iter().filter_map(|exchange| self.step(exchange)).collect();
            steps.sort_by(|left, right| left.0.total_cmp(&right.0));
            let mut remaining = steps.iter().map(|(_, chars)| chars).sum::<usize>() / 2;
            steps.into_iter().find_map(|(rate, chars)| match remaining.checked_sub(chars) {
                Some(rest) => {
                    remaining = rest;
                    None
                }
                None => Some(rate),
            })
        })
    }

    /// What a request added to the one before it: tokens for each character, and characters.
    fn step(&self, exchange: &Exchange<'_>) -> Option<(f64, usize)> {
        let prompt = exchange.usage?.prompt();
        let (mut output, mut chars) = (0, 0);
        for message in self.ancestry(exchange.history).map(|node| self.message(node)) {
            let content = Content::original(message);
            chars += content.bulk().billed;
            output += if message.role == Role::Result && content.images() == 0 { content.bulk().billed } else { 0 };
            if let Some(previous) = message.exchange {
                let rate = step_rate(prompt - self.exchanges[previous as usize].usage?.prompt(), chars)?;
                return (output * 5 >= chars * 4).then_some((rate, chars));
            }
        }
        None
    }
}
