//! One input, with every history in it.

use std::borrow::Cow;

use oxc_index::IndexVec;

use super::{Call, CallId, Exchange, ExchangeId, Format, Message, MessageId, MessageIndex, NodeId};
use crate::base::time::Milliseconds;

/// A request body, a list of messages or a session log, read once and borrowing its bytes.
pub(crate) struct Document<'a> {
    pub text: &'a str,
    pub format: Format,
    pub is_log: bool,
    pub messages: IndexVec<MessageId, Message<'a>>,
    pub calls: IndexVec<CallId, Call<'a>>,
    /// Every history in the document, as a tree: rewinds, compactions and sub-agents branch.
    /// A parent comes before its children.
    pub nodes: IndexVec<NodeId, Node>,
    /// The end of the history that the next request would send.
    pub tip: Tip,
    /// The calls to the model that the document records, in order.
    pub exchanges: IndexVec<ExchangeId, Exchange<'a>>,
    /// The histories that the harness replaced by a summary.
    pub compacted: Vec<NodeId>,
    pub envelope: Envelope<'a>,
    pub notes: Vec<String>,
}

/// The last node of a history, if it has any.
pub(crate) type Tip = Option<NodeId>;

/// A message's place in the tree.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub message: MessageId,
    pub parent: Tip,
}

/// What a document says about its next request, beside the history.
#[derive(Clone, Default)]
pub(crate) struct Envelope<'a> {
    pub model: Option<Cow<'a, str>>,
    /// The format of the request, in a log of whole requests.
    pub dialect: Option<Format>,
    /// The folder that the agent was started in.
    pub folder: Option<Cow<'a, str>>,
    /// The window that a log reports for its model.
    pub window: Option<u32>,
    /// The request asks for a window of a million tokens.
    pub asks_for_long_window: bool,
    pub caching: Caching,
    /// A marker somewhere in the request asks for caching.
    pub has_marker: bool,
    /// Whether the model is to read the thinking of earlier turns, if the request says.
    pub keeps_thinking: Option<bool>,
    /// The lifetime that the messages' cache markers ask for, or that the log's usage shows.
    pub cache_lifetime: Option<Milliseconds>,
    /// The same for the system prompt and the tools.
    pub preamble_lifetime: Option<Milliseconds>,
    /// The size of the system prompt and the tool definitions.
    pub preamble: usize,
    /// A hash of their text and of the user's id. It tells apart those who send the same messages.
    pub sender: crate::base::Digest,
    /// The request gives an id for its user.
    pub names_user: bool,
    /// The tools whose calls and results have a shape that the provider fixes, if the request lists its tools.
    pub built_in_tools: Option<Vec<String>>,
    /// The provider holds the earlier turns, and the document only the newest.
    pub held_by_server: bool,
    /// The system prompt or a header says that the client wants the history summed up.
    pub is_for_summarising: bool,
    /// The last message says so.
    pub ends_asking_for_summary: bool,
}

/// What it takes for the provider to cache a request.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Caching {
    /// Nothing, as far as the document shows.
    #[default]
    Automatic,
    /// A marker, if the model is one that caches only when asked.
    AsTheModelNeeds,
    /// A marker.
    OnlyWhereMarked,
}

impl Envelope<'_> {
    pub fn asks_for_summary(&self) -> bool {
        self.is_for_summarising || self.ends_asking_for_summary
    }

    pub fn asked_lifetime(&self) -> Option<Milliseconds> {
        self.cache_lifetime.or(self.preamble_lifetime)
    }

    /// Whether the provider will cache the request.
    pub fn is_cached(&self, model_needs_marker: bool) -> bool {
        match self.caching {
            Caching::Automatic => true,
            Caching::AsTheModelNeeds => self.has_marker || !model_needs_marker,
            Caching::OnlyWhereMarked => self.has_marker,
        }
    }
}

impl<'a> Document<'a> {
    /// The format whose rules the messages follow.
    pub fn dialect(&self) -> Format {
        self.envelope.dialect.unwrap_or(self.format)
    }

    pub fn message(&self, node: NodeId) -> &Message<'a> {
        &self.messages[self.nodes[node].message]
    }

    /// The calls that a reply makes, or the one that a result answers.
    pub fn calls_of(&self, message: &Message<'_>) -> impl Iterator<Item = &Call<'a>> + Clone {
        message.calls.iter().map(|call| &self.calls[*call])
    }

    /// The nodes of a history, newest first.
    pub fn backwards(&self, tip: Tip) -> impl Iterator<Item = NodeId> {
        std::iter::successors(tip, |node| self.nodes[*node].parent)
    }

    /// The nodes of a history, oldest first.
    pub fn history(&self, tip: Tip) -> IndexVec<MessageIndex, NodeId> {
        let mut nodes: IndexVec<_, _> = self.backwards(tip).collect();
        nodes.reverse();
        nodes
    }

    /// The nodes that a history has after an earlier one, oldest first, if it starts with that one.
    pub fn added_since(&self, earlier: NodeId, tip: Tip) -> Option<Vec<NodeId>> {
        let mut added: Vec<NodeId> = self.backwards(tip).take_while(|node| *node >= earlier).collect();
        added.pop().filter(|first| *first == earlier)?;
        added.reverse();
        Some(added)
    }

    /// Visits the text of a message, and of the calls that it makes.
    pub fn each_text(&self, node: NodeId, mut visit: impl FnMut(&str)) {
        let message = self.message(node);
        message.texts().for_each(|text| visit(&text.decode()));
        if message.role == super::Role::Assistant {
            self.calls_of(message).for_each(|call| call.arguments.each_text(&mut visit));
        }
    }
}
