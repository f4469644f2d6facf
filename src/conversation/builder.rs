//! What every format reader does the same way: growing the history tree and pairing results.

use std::borrow::Cow;

use oxc_index::IndexVec;

use super::pairing::Pairing;
use super::{
    Arguments, BlockKind, Call, CallId, Document, Envelope, Exchange, ExchangeId, Format, Layout, Message, MessageId,
    Node, NodeId, Role, Tip, Unread,
};
use crate::base::Digest;
use crate::json::{Escaped, Json};

/// Far more calls than a reply makes; keeps a long run of results without a call linear.
const REACH: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Builder<'a> {
    pub tip: Tip,
    pub envelope: Envelope<'a>,
    pub notes: Vec<String>,
    pub unread: Unread,
    /// A system message stands between the last message and the next.
    pub follows_system_message: bool,
    /// The reply that later parts of the input may still add to, in a format that writes one as several.
    pub open_reply: Option<NodeId>,
    pub exchanges: IndexVec<ExchangeId, Exchange<'a>>,
    pub compacted: Vec<NodeId>,
    pub messages: IndexVec<MessageId, Message<'a>>,
    pub nodes: IndexVec<NodeId, Node>,
    calls: IndexVec<CallId, Call<'a>>,
    pairing: Pairing<'a>,
}

impl<'a> Builder<'a> {
    /// Appends a message to the current history.
    pub fn push(&mut self, message: Message<'a>) -> NodeId {
        if message.role != Role::Assistant {
            self.pairing.end_batch();
        }
        self.follows_system_message = false;
        let message = self.messages.push(message);
        self.link(message)
    }

    /// Appends a reply, and records the request that it answers.
    pub fn push_reply(&mut self, mut message: Message<'a>, exchange: Exchange<'a>) -> NodeId {
        let history = self.tip;
        message.exchange = Some(self.exchanges.next_idx());
        let node = self.push(message);
        self.exchanges.push(Exchange { history, reply: Some(node), ..exchange });
        node
    }

    /// Tells the user something, once.
    pub fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.to_owned());
        }
    }

    /// The format has no such role, so the input may be in another.
    pub fn pass_over_message(&mut self, message: Json<'_, '_>) {
        self.unread.add(message);
        self.note("a message with a role that this format does not have is passed through and not counted");
    }

    pub fn pass_over_block(&mut self, block: Json<'_, '_>) {
        self.unread.add(block);
    }

    /// The same for two copies of a message, wherever each stands and whatever cache marker it has.
    pub fn likeness(&self, message: MessageId) -> Digest {
        let message = &self.messages[message];
        let mut parts = vec![message.role as u8, u8::from(message.error), message.thinking.len() as u8];
        let mut add = |text: &str| parts.extend(Digest::quick(text.as_bytes()).0);
        for block in &message.blocks {
            if let BlockKind::Text(text) | BlockKind::Image(text) = &block.kind {
                add(text.escaped().source());
            }
        }
        for call in message.calls.iter().map(|call| &self.calls[*call]) {
            add(call.id.source());
            add(call.tool.source());
            match call.arguments {
                Arguments::Json(source) => add(source),
                Arguments::Quoted(quoted) => add(quoted.source()),
                Arguments::Unknown => {}
            }
        }
        let signatures = message.thinking.iter().filter_map(|thinking| thinking.signature.as_ref());
        signatures.for_each(|signature| add(signature.text.escaped().source()));
        Digest::quick(&parts)
    }

    /// Appends a copy of another reading's message, whose earlier messages are the current history.
    pub fn adopt(&mut self, other: &Self, message: MessageId) -> NodeId {
        let mut copy = Message { exchange: None, ..other.messages[message].clone() };
        for call in &mut copy.calls {
            let theirs = &other.calls[*call];
            let is_theirs = |ours: &&CallId| {
                let ours = &self.calls[**ours];
                (ours.id.source(), ours.tool.source()) == (theirs.id.source(), theirs.tool.source())
                    && ours.arguments.source() == theirs.arguments.source()
            };
            let earlier = self.backwards().take(REACH).map(|node| &self.messages[self.nodes[node].message]);
            let mut made = earlier.filter(|earlier| earlier.role == Role::Assistant).flat_map(|reply| &reply.calls);
            let answered = (copy.role == Role::Result).then(|| made.find(is_theirs).copied()).flatten();
            drop(made);
            *call = answered.unwrap_or_else(|| self.calls.push(theirs.clone()));
        }
        self.push(copy)
    }

    /// Appends one of the document's messages to the current history.
    pub fn link(&mut self, message: MessageId) -> NodeId {
        let node = self.nodes.push(Node { message, parent: self.tip });
        self.tip = Some(node);
        node
    }

    pub fn message(&mut self, node: NodeId) -> &mut Message<'a> {
        &mut self.messages[self.nodes[node].message]
    }

    /// The messages of the current history, oldest first.
    pub fn current_messages(&self) -> Vec<MessageId> {
        let mut messages: Vec<MessageId> = self.backwards().map(|node| self.nodes[node].message).collect();
        messages.reverse();
        messages
    }

    pub fn backwards(&self) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self.tip, |node| self.nodes[*node].parent)
    }

    /// Makes these messages the current history, keeping the nodes that it starts with.
    pub fn replace_history(&mut self, messages: &[MessageId]) {
        let nodes: Vec<NodeId> = self.backwards().collect();
        let pairs = nodes.iter().rev().zip(messages);
        let shared = pairs.take_while(|(node, message)| self.nodes[**node].message == **message).count();
        self.tip = nodes.get(nodes.len() - shared).copied();
        for message in &messages[shared..] {
            self.link(*message);
        }
    }

    /// Adds a call to the reply that is being read, and returns it for what else the format knows.
    pub fn call(
        &mut self,
        reply: &mut Message<'a>,
        id: Json<'_, 'a>,
        tool: Json<'_, 'a>,
        arguments: Json<'_, 'a>,
    ) -> &mut Call<'a> {
        let span = arguments.span();
        let place = arguments.is_set().then_some(span);
        let (arguments, digest, size) = Arguments::read(arguments);
        let (id, tool) = (id.string_or_empty(), tool.string_or_empty());
        let call = self.calls.push(Call { id, tool, arguments, digest, span, place, by_program: false });
        self.pairing.add(call);
        reply.extra_size += size;
        reply.calls.push(call);
        &mut self.calls[call]
    }

    /// A result, paired with its call. `tool` is the name that the result itself gives.
    pub fn result(&mut self, source: Json<'_, 'a>, id: Json<'_, 'a>, tool: Json<'_, 'a>) -> Message<'a> {
        self.result_by_id(source, id.string_or_empty(), tool.string())
    }

    pub fn result_by_id(&mut self, source: Json<'_, 'a>, id: Escaped<'a>, tool: Option<Escaped<'a>>) -> Message<'a> {
        let name = tool.unwrap_or(Escaped::new(""));
        let paired = self.pairing.answer(&self.calls, id, name).or_else(|| self.answer_by_order(id, tool));
        let by_program = paired.is_some_and(|call| self.calls[call].by_program);
        let call = match paired {
            Some(call) if tool.is_none_or(|tool| tool.source() == self.calls[call].tool.source()) => call,
            // The result's own name counts, so it gets a call of its own.
            _ => {
                let arguments = paired.map_or(Arguments::Unknown, |call| self.calls[call].arguments);
                let (digest, span) = Default::default();
                self.calls.push(Call { id, tool: name, arguments, digest, span, place: None, by_program })
            }
        };
        Message { layout: if by_program { Layout::Fixed } else { Layout::Blocks }, ..Message::answering(call, source) }
    }

    /// Where only one side has an id, the nth result after a reply answers its nth call.
    fn answer_by_order(&self, id: Escaped<'a>, tool: Option<Escaped<'a>>) -> Option<CallId> {
        let earlier = self.backwards().take(REACH).map(|node| &self.messages[self.nodes[node].message]);
        let (answered, reply) = earlier.enumerate().find(|(_, message)| message.role != Role::Result)?;
        let nth = *reply.calls.get(answered)?;
        let call = &self.calls[nth];
        let both_have_ids = !id.source().is_empty() && !call.id.source().is_empty();
        let names_agree = tool.is_none_or(|tool| tool.word() == call.tool.word());
        (!both_have_ids && names_agree).then_some(nth)
    }

    /// The id of the call that a message answers, if it is a result.
    pub fn call_id(&self, message: MessageId) -> Option<Cow<'a, str>> {
        let message = &self.messages[message];
        if message.role == Role::Result { Some(self.calls[*message.calls.first()?].id.word()) } else { None }
    }

    /// About how much memory it takes, at one block for each message.
    pub fn bytes(&self) -> usize {
        let of_message = size_of::<Message<'_>>() + size_of::<super::Block<'_>>() + size_of::<Node>();
        self.messages.len() * of_message + size_of_val(&self.calls.raw[..]) + size_of_val(&self.exchanges.raw[..])
    }

    pub fn finish(self, text: &'a str, format: Format, is_log: bool) -> Document<'a> {
        let Self { tip, envelope, mut notes, unread, exchanges, compacted, messages, calls, nodes, .. } = self;
        notes.extend(unread.note(text.len()));
        Document { text, format, is_log, messages, calls, nodes, tip, exchanges, compacted, envelope, notes }
    }
}
