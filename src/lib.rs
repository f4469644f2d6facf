//! Prunes old tool output from an LLM agent's history by policy, without breaking the request or
//! wasting the provider's prompt cache.
//!
//! ```
//! # let request = std::fs::read("examples/conversation.json")?;
//! use secateur::{Options, Policy, State};
//!
//! let policy = Policy::load("thrifty")?;
//! let mut state = State::default(); // Keep it with the conversation: it makes edits last.
//! let pruned = policy.prune(&request, Some(&mut state), &Options::default())?;
//! println!("{}", pruned.decisions());
//! let body = pruned.to_vec();
//! # assert!(body.len() < request.len());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The request is the bytes of a body for Anthropic, OpenAI or Gemini, of a list of messages, or of
//! a session log; see [`Format`]. A [`Pruner`] holds one conversation's state for you, and a [`Replay`]
//! prices a log. With `default-features = false` the crate is the library alone.

// The stages have no feature gates, so a build without the hosts leaves what only they call unused.
#![cfg_attr(not(feature = "proxy"), allow(dead_code, unused_imports))]

// The stages, in order. Each uses only those before it; `docs/architecture.md` has their jobs.
mod base;

mod json;

mod harness;

mod language;

mod error;

mod conversation;

mod read;

mod pricing;

mod state;

mod text;

mod session;

mod evaluate;

mod guard;

mod write;

mod prune;

mod replay;

#[cfg(feature = "cli")]
mod logs;

#[cfg(feature = "cli")]
mod lsp;

#[cfg(feature = "proxy")]
mod proxy;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use base::{InputKind, Position};
pub use conversation::Format;
pub use error::Error;
pub use evaluate::{Decisions, Options};
pub use language::{Analysis, Diagnostic, Diagnostics, Fix, Reference, Resolver, Severity, Span, Symbol, SymbolKind};
pub use pricing::Models;
pub use prune::{Policy, PolicyBuilder, Pruned, Pruner, format_policy};
pub use replay::{Replay, Totals};
pub use session::Bookmark;
pub use state::State;
