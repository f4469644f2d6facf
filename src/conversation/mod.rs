//! A request or a log in a form that no longer depends on its format.

mod ancestry;
mod block;
mod builder;
mod call;
mod completion;
mod content;
mod document;
mod format;
mod indexes;
pub(crate) mod mentions;
mod message;
mod pairing;
pub(crate) mod quotes;
mod redacted;
mod unread;
pub(crate) mod user_words;

pub(crate) use ancestry::Ancestry;
pub(crate) use block::{Block, BlockKind, Layout, Wrapper};
pub(crate) use builder::Builder;
pub(crate) use call::{Arguments, Call};
pub(crate) use completion::Completion;
pub(crate) use content::{BlockEdit, Bulk, Content, Shown};
pub(crate) use document::{Caching, Document, Envelope, Node, Tip};
pub use format::Format;
pub(crate) use indexes::{CallId, ExchangeId, MessageId, MessageIndex, NodeId};
pub(crate) use message::{Exchange, Message, Output, Removal, Role, Signature, Thinking, Usage};
pub(crate) use redacted::{Redacted, Redaction};
pub(crate) use unread::Unread;
