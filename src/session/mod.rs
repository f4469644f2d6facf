//! What one conversation keeps between its requests to save time. None of it changes a result.
//!
//! One rule says when it is stale. Each table has a row for each node of the document, and a later request
//! keeps the rows of the nodes that it shares with the earlier one ([`CachedDocument::after`]). A row of
//! the [`Memo`] also names the policy and the edits that it is about.

mod bookmark;
mod document;
mod first_mentions;
mod memo;
mod reading;

pub use bookmark::Bookmark;
pub(crate) use bookmark::Place;
pub(crate) use document::CachedDocument;
pub(crate) use memo::{Answer, Lookup, Memo, Premises, Rewrite, Row};
