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
//! a session log; see [`Format`]. With `default-features = false` the crate is the library alone.

// The command line uses more of the crate's insides than the library's own API does.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod bookmark;
mod changes;
mod content;
mod cost;
mod decisions;
mod document;
mod error;
mod evaluate;
mod files;
mod formats;
mod json;
mod language;
mod limits;
mod models;
mod policy;
#[cfg(feature = "proxy")]
mod proxy;
#[cfg(feature = "cli")]
mod replay;
#[cfg(feature = "cli")]
mod simulate;
#[cfg(feature = "cli")]
mod snapshot;
mod splice;
mod state;
mod text;
mod time;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use bookmark::Bookmark;
pub use decisions::Decisions;
pub use error::{Error, Position};
pub use formats::Format;
pub use language::{Diagnostic, Diagnostics, PolicyBuilder, format_policy};
pub use models::Models;
pub use policy::{Options, Policy, Pruned};
pub use state::State;
