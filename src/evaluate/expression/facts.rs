//! The value of each fact in the vocabulary. `None` is unknown.

use super::{Scope, Subject, Value};
use crate::conversation::{Arguments, Completion, Shown};
use crate::evaluate::ItemIndex;
use crate::language::program::{CHARS_PER_TOKEN, ItemKind};
use crate::language::vocabulary::Fact;

impl Scope<'_> {
    #[inline]
    pub(super) fn fact<'c>(&'c self, fact: Fact, subject: Option<&Subject<'c>>) -> Option<Value<'c>> {
        let (request, draft) = (self.request, self.draft);
        let item = || subject.map(|subject| &draft.items[subject.item]);
        let content = || subject.map(|subject| subject.content);
        let call = || draft.call(subject?.item);
        let completion = || subject.map(|subject| self.completion(subject.item));
        let total = || draft.total.size as f64 - self.progress.freed_size();
        let window = f64::from(request.window) * CHARS_PER_TOKEN;
        Some(match fact {
            // These have operations of their own.
            Fact::Results
            | Fact::Prompts
            | Fact::Calls
            | Fact::Thinking
            | Fact::Selected
            | Fact::Json
            | Fact::Match => return None,

            Fact::Idle => Value::Number(self.clock.idle? as f64),
            Fact::SinceEdit => Value::Number(self.clock.since_edit(request, self.inheritance, draft)? as f64),
            Fact::CacheTtl => Value::Number(request.cache_lifetime as f64),
            Fact::Cold => Value::Boolean(self.clock.cache.is_cold()),
            Fact::Warm => Value::Boolean(self.clock.cache.is_warm()),
            Fact::Switched => Value::Boolean(self.clock.has_switched),
            Fact::Total => Value::Number(total()),
            Fact::OriginalTotal => Value::Number(draft.original_total.size as f64),
            Fact::Input => Value::Number(self.input() * CHARS_PER_TOKEN),
            Fact::OriginalInput => Value::Number(self.estimate().original_input * CHARS_PER_TOKEN),
            Fact::Window => Value::Number(window),
            Fact::Fill => Value::Number(total() / window),
            Fact::MediaFill => Value::Number(self.media_fill()),
            Fact::Turns => Value::Number(draft.turns.completed.len() as f64),
            Fact::NewTurn => Value::Boolean(draft.turns.is_new),
            Fact::Model => Value::Text(request.model_id?.into()),

            Fact::Tool => Value::Text(call().map(|call| call.tool.word()).unwrap_or_default()),
            Fact::Args => Value::Text(self.arguments(subject?, |arguments| arguments.canonical())?.into()),
            Fact::Path => Value::Text(self.arguments(subject?, |arguments| arguments.path())?.into()),
            Fact::Action => Value::Text(self.arguments(subject?, |arguments| arguments.action())?.into()),
            Fact::Error => Value::Boolean(completion()?.failed),
            Fact::ExitCode => Value::Number(completion()?.exit_code?.into()),
            Fact::Outcome => Value::Text(completion()?.to_string().into()),
            Fact::Text => Value::Text(content()?.text()),
            Fact::Saved => Value::Text(self.saved_path(subject?.item)?.into()),
            Fact::Images => Value::Number(content()?.images() as f64),
            Fact::Lines => Value::Number(content()?.text().lines().count() as f64),
            Fact::Length => Value::Number(content()?.length() as f64),
            Fact::Size if item()?.is_message() => Value::Number(content()?.bulk().size as f64),
            Fact::Size => Value::Number(draft.bulk(subject?.item).size as f64),
            Fact::Edited if item()?.kind == ItemKind::Thinking => {
                Value::Boolean(draft.messages[item()?.index].thinking_dropped)
            }
            Fact::Edited => Value::Boolean(content()?.edits.is_some()),
            Fact::Age => Value::Number(draft.age(subject?.item).into()),
            Fact::Turn => Value::Number(item()?.turn.into()),
            Fact::TurnAge => Value::Number(draft.turn_age(subject?.item) as f64),
            Fact::Sent => Value::Boolean(draft.age(subject?.item) > 0),
            Fact::Quoted => {
                // A history's nodes are in order.
                let is_in_history = |node| draft.messages.binary_search_by_key(node, |message| message.node).is_ok();
                Value::Boolean(request.cached.quoters(item()?.node).iter().any(is_in_history))
            }

            Fact::Freed => Value::Number(self.freed() * CHARS_PER_TOKEN),
            Fact::Penalty => Value::Number(self.penalty()),
            Fact::Carried => Value::Number(self.carried()),
            Fact::Payback => Value::Number(self.payback()?),
        })
    }

    /// Reads an item's arguments. A call has what edits have left of them. Its result has them as
    /// they were, so that no edit to a call can change what a protection or a join holds.
    pub(super) fn arguments(
        &self,
        subject: &Subject<'_>,
        read: impl Fn(Arguments<'_>) -> Option<String>,
    ) -> Option<String> {
        let call = Some(subject.item).filter(|item| self.draft.items[*item].kind == ItemKind::Call).or(subject.call);
        match call.map(|call| self.draft.items[call].content()).filter(|call| call.edits.is_some()) {
            Some(edited) => read(Arguments::Json(&edited.text())),
            None => read(self.draft.call(subject.item)?.arguments),
        }
    }

    fn completion(&self, item: ItemIndex) -> Completion {
        let result = if self.draft.items[item].kind == ItemKind::Call { self.draft.partner(item) } else { Some(item) };
        match result.zip(self.draft.call(item)) {
            Some((result, call)) => Completion::of(self.draft.items[result].message, call.arguments),
            None => Completion::default(),
        }
    }

    /// The images' count, or the request's bytes, as a share of what the provider takes.
    fn media_fill(&self) -> f64 {
        let (mut images, mut bytes) = (0, self.draft.document.envelope.preamble + self.draft.total.billed);
        // A signature travels whole, whatever it is billed as.
        for thinking in self.draft.messages.iter().map(|message| message.thinking) {
            bytes += thinking.size.saturating_sub(thinking.billed);
        }
        for block in self.draft.items.iter().flat_map(|item| item.content().shown()) {
            if let Shown::Image(data) = block {
                images += 1;
                bytes += data.measure.length as usize;
            }
        }
        let model = &self.request.model;
        (f64::from(images) / f64::from(model.max_images)).max(bytes as f64 / model.max_bytes)
    }
}
