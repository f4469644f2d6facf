//! Whose a stretch of the input is, which decides whether a guard reaches it and as what.

use crate::conversation::{Document, NodeId, Role};
use crate::json::ByteRange;

pub(super) enum Owner {
    /// A prompt or a result.
    Item(NodeId),
    /// The system prompt, a harness's message, or something that no reader knows.
    Nobody,
}

/// Each list is in the order of the input, and no span in it holds another.
pub(super) struct Owners {
    /// The model's texts, thinking and arguments.
    model: Vec<(ByteRange, NodeId)>,
    results: Vec<(ByteRange, NodeId)>,
    prompts: Vec<(ByteRange, NodeId)>,
}

impl Owners {
    pub fn of(document: &Document<'_>) -> Self {
        let (mut model, mut results, mut prompts) = (Vec::new(), Vec::new(), Vec::new());
        for node in document.nodes.indices() {
            let message = document.message(node);
            let blocks = message.blocks.iter().map(|block| (block.target, node));
            match message.role {
                Role::Assistant => {
                    model.extend(blocks.chain(document.calls_of(message).map(|call| (call.span, node))));
                    model.extend(message.thinking.iter().map(|thinking| (thinking.span, node)));
                }
                Role::Result => results.push((message.span, node)),
                Role::Prompt => prompts.extend(blocks.chain([(message.span, node)])),
                Role::Aside => {}
            }
        }
        for spans in [&mut model, &mut results, &mut prompts] {
            spans.sort_by_key(|(span, _)| (span.start(), std::cmp::Reverse(span.end())));
            spans.dedup_by(|(later, _), (earlier, _)| earlier.holds(*later));
        }
        Self { model, results, prompts }
    }

    /// `None` for what the model wrote. Its provider has that already, and checks some of it against a signature.
    pub fn at(&self, span: ByteRange) -> Option<Owner> {
        let holder = |spans: &[(ByteRange, NodeId)]| {
            let (holder, node) = spans[..spans.partition_point(|(other, _)| other.start() <= span.start())].last()?;
            holder.holds(span).then_some(*node)
        };
        let item = holder(&self.results).or_else(|| holder(&self.prompts));
        holder(&self.model).is_none().then_some(item.map_or(Owner::Nobody, Owner::Item))
    }
}
