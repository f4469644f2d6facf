//! One step of a history.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Block, BlockKind, Bulk, CallId, Envelope, ExchangeId, Layout, Tip};
use crate::base::time::Milliseconds;
use crate::json::{ByteRange, Json, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// What the user said. An item: rules can select it.
    Prompt,
    /// One tool result. An item.
    Result,
    Assistant,
    /// Sent and counted, but no turn and no item: what a harness injects, and text beside results.
    Aside,
}

#[derive(Clone)]
pub(crate) struct Message<'a> {
    pub role: Role,
    pub layout: Layout,
    /// Where a result stands in the input, with all that it holds. In a request, other messages have one too.
    pub span: ByteRange,
    /// The text and image blocks. Blocks of other types are never touched, so they are not listed.
    pub blocks: Vec<Block<'a>>,
    /// What the rest of the message adds to the size estimate: thinking, calls, malformed blocks.
    pub extra_size: usize,
    /// The size estimate counts `extra_size` in place of the text, as OpenClaw does for roles of
    /// its own. The provider bills the text all the same.
    pub flat_size: bool,
    /// The client moves or removes it on a later request.
    pub fleeting: bool,
    /// A prompt that only carries the media of the results before it, and so begins no turn.
    pub is_attachment: bool,
    /// The calls that an assistant message makes, or the one that a result answers.
    pub calls: SmallVec<[CallId; 2]>,
    pub thinking: Vec<Thinking<'a>>,
    /// The format marks the result as a failure.
    pub error: bool,
    /// A command's, where the format has a field for it.
    pub exit_code: Option<i32>,
    /// It holds a summary from the server, which ignores every message before it.
    pub compacts: bool,
    /// The request that an assistant message answered.
    pub exchange: Option<ExchangeId>,
}

impl<'a> Message<'a> {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            layout: Layout::Blocks,
            span: ByteRange::default(),
            blocks: Vec::with_capacity(usize::from(role != Role::Assistant)),
            extra_size: 0,
            flat_size: false,
            fleeting: false,
            is_attachment: false,
            calls: SmallVec::new(),
            thinking: Vec::new(),
            error: false,
            exit_code: None,
            compacts: false,
            exchange: None,
        }
    }

    /// A result that has no content yet.
    pub fn answering(call: CallId, source: Json<'_, '_>) -> Self {
        Self { span: source.span(), calls: [call].into_iter().collect(), ..Self::new(Role::Result) }
    }

    pub fn is_item(&self) -> bool {
        matches!(self.role, Role::Prompt | Role::Result)
    }

    pub fn texts(&self) -> impl Iterator<Item = &Text<'a>> {
        self.blocks.iter().filter_map(|block| match &block.kind {
            BlockKind::Text(text) => Some(text),
            BlockKind::Image(_) | BlockKind::Vacant => None,
        })
    }

    /// Most messages have one block, and a vector left to itself would make room for four.
    pub fn add(&mut self, block: Block<'a>) {
        self.blocks.reserve_exact(usize::from(self.blocks.is_empty()));
        self.blocks.push(block);
    }

    pub fn thinking_bulk(&self) -> Bulk {
        self.thinking.iter().map(Thinking::bulk).sum()
    }

    pub fn think(&mut self, thinking: Thinking<'a>) {
        self.extra_size += thinking.size;
        self.thinking.push(thinking);
    }

    /// Takes in another part of the same reply.
    pub fn absorb(&mut self, part: Self) {
        self.blocks.extend(part.blocks);
        self.extra_size += part.extra_size;
        self.calls.extend(part.calls);
        self.thinking.extend(part.thinking);
        self.compacts |= part.compacts;
    }
}

#[derive(Clone)]
pub(crate) struct Thinking<'a> {
    pub span: ByteRange,
    pub size: usize,
    pub signature: Option<Signature<'a>>,
    pub removal: Removal,
}

impl Thinking<'_> {
    /// A provider bills the thinking that its signature holds in encrypted form; the text beside it
    /// is at most a summary. The two figures are fitted to the output that Claude's replies report.
    pub fn bulk(&self) -> Bulk {
        const FRAME_CHARS: usize = 330;
        const THOUGHT_PER_CHAR: f64 = 0.7;
        let signed = self.signature.as_ref().map_or(0, |signature| signature.text.measure.weight as usize);
        let held = (signed.saturating_sub(FRAME_CHARS) as f64 * THOUGHT_PER_CHAR) as usize;
        Bulk { size: self.size, billed: held.max(self.size.saturating_sub(signed)).max(1).min(self.size) }
    }
}

/// What a provider has signed or encrypted of a model's thinking.
#[derive(Clone)]
pub(crate) struct Signature<'a> {
    pub text: Text<'a>,
    /// It has the shape in which Claude's thinking comes.
    pub is_claudes: bool,
}

impl<'a> Signature<'a> {
    pub fn of(value: Json<'_, 'a>, is_claudes: bool) -> Option<Self> {
        Text::of(value).filter(|text| text.measure.length > 0).map(|text| Self { text, is_claudes })
    }
}

/// How a thinking block comes out of the document.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Removal {
    /// By deleting this element from its list: the block, or a message that holds nothing else.
    Element(ByteRange),
    /// By deleting these elements and members, which tie it to its reply for as long as its turn is open.
    AfterItsTurn(Vec<ByteRange>),
    /// It cannot: the format ties it to what follows.
    Impossible,
}

/// One recorded call to the model.
#[derive(Clone, Default)]
pub(crate) struct Exchange<'a> {
    /// The history that was sent.
    pub history: Tip,
    /// The node of the reply.
    pub reply: Tip,
    /// When the request was sent, since the epoch.
    pub time: Option<Milliseconds>,
    pub model: Option<Cow<'a, str>>,
    pub usage: Option<Usage>,
    /// What was billed, where the server read the prompt several times and `usage` is the last.
    pub all_passes: Option<Usage>,
    pub output: Output,
    pub cache_lifetime: Option<Milliseconds>,
    /// The rest of the request, where the log holds each one whole.
    pub envelope: Option<Box<Envelope<'a>>>,
}

/// Output tokens as the provider reported them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Output {
    /// Too few, or none, in a log that was written before the reply had ended.
    pub tokens: u32,
    /// The part of them that was thinking, where the provider says.
    pub thinking: Option<u32>,
}

/// Input tokens as the provider reported them. The parts do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub uncached: u32,
    pub read: u32,
    pub written: u32,
    /// The part of `written` that went to the longer-lived, dearer cache.
    pub written_for_long: u32,
}

impl Usage {
    /// From a report whose `prompt` includes the cached tokens, as OpenAI's and Google's do.
    pub fn within_prompt(prompt: u32, read: u32, written: u32) -> Option<Self> {
        let uncached = prompt.saturating_sub(read).saturating_sub(written);
        Self { uncached, read, written, written_for_long: 0 }.if_any()
    }

    pub fn prompt(self) -> f64 {
        f64::from(self.uncached) + f64::from(self.read) + f64::from(self.written)
    }

    /// A failed or made-up reply reports zeros.
    pub fn if_any(self) -> Option<Self> {
        (self.prompt() > 0.0).then_some(self)
    }
}
