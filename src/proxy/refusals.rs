//! What to send once a provider has refused a request, and what that teaches about the model.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;

use crate::base::wording::printable;
use crate::language::program::{ItemKind, Kinds};
use crate::read::refusal::Cause;
use crate::state::{Part, Record};

/// Far more pairs of an upstream and a model than one proxy serves. A client chooses the model's name.
const MOST_MODELS: u64 = 1000;
/// How long a kind of edit rests after a refusal that did not name it. Trying again costs one refusal, which no client sees.
const SUSPICION: Duration = Duration::from_mins(15);

/// How a request is made anew after its refusal.
#[derive(Clone, Copy)]
pub(super) enum Remedy {
    DropThinking,
    /// Without its new edits to what the provider has seen before. The others may hide something.
    TakeBack {
        suspect: Suspect,
    },
}

/// The kind of edit that a refusal is most likely about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Suspect {
    Thinking,
    Arguments,
    Text,
}

/// What a request had of ours in it.
pub(super) struct Sent {
    pub record: Arc<Record>,
    pub was_repeat: bool,
    /// It lacked thinking, through its own edits or earlier ones.
    pub lacked_thinking: bool,
    pub upstream_and_model: (String, String),
}

impl Suspect {
    pub fn kinds(self) -> Kinds {
        Kinds::of(match self {
            Self::Thinking => &[ItemKind::Thinking],
            Self::Arguments => &[ItemKind::Call],
            Self::Text => &[ItemKind::Prompt, ItemKind::Result],
        })
    }
}

impl Sent {
    /// If the guess is wrong, the next refusal leads to the next kind.
    pub fn remedy(&self, cause: Cause) -> Option<Remedy> {
        let edited = |is_part: fn(Part) -> bool| self.record.edits.iter().any(|edit| is_part(edit.part));
        let removed_thinking = self.record.drops_thinking || edited(|part| part == Part::Thinking);
        let suspect = match cause {
            Cause::TooLarge => return None,
            Cause::StaleThinking => return Some(Remedy::DropThinking),
            Cause::Thinking if self.lacked_thinking => Suspect::Thinking,
            _ if removed_thinking => Suspect::Thinking,
            _ if edited(|part| matches!(part, Part::Call(_))) => Suspect::Arguments,
            _ => Suspect::Text,
        };
        Some(Remedy::TakeBack { suspect })
    }
}

/// The kinds of edit that each upstream has refused for each model. A restart forgets them, which costs one more refusal.
pub(super) struct RefusedKinds {
    /// The refusal named them.
    certain: Cache<(String, String), Kinds>,
    /// The second sending passed, which a passing fault would also explain.
    suspected: Cache<(String, String), Kinds>,
}

impl RefusedKinds {
    pub fn new() -> Self {
        let suspected = Cache::builder().max_capacity(MOST_MODELS).time_to_live(SUSPICION).build();
        Self { certain: Cache::new(MOST_MODELS), suspected }
    }

    pub fn of(&self, upstream_and_model: &(String, String)) -> Kinds {
        let learned = [&self.certain, &self.suspected].into_iter().filter_map(|kinds| kinds.get(upstream_and_model));
        learned.fold(Kinds::default(), Kinds::with)
    }

    /// Takes in that a remedy has got a refused request through.
    pub fn learn(&self, sent: &Sent, cause: Cause, remedy: Remedy) {
        let model = printable(&sent.upstream_and_model.1);
        let Remedy::TakeBack { suspect } = remedy else {
            return tracing::warn!(
                "the provider called a request's thinking stale, so that thinking is dropped for good"
            );
        };
        let edit = match suspect {
            Suspect::Thinking => "removes its thinking",
            Suspect::Arguments => "removes its calls' arguments",
            Suspect::Text => "edits a text that it has seen",
        };
        let (learned, until) = match (cause, suspect) {
            (Cause::Thinking, Suspect::Thinking) => (&self.certain, "until the proxy restarts"),
            _ => (&self.suspected, "for 15 minutes"),
        };
        tracing::warn!(
            "the provider refused a request for {model} and took it without the new edits, so {until} no rule {edit}"
        );
        let kinds = learned.get(&sent.upstream_and_model).unwrap_or_default().with(suspect.kinds());
        learned.insert(sent.upstream_and_model.clone(), kinds);
    }
}
