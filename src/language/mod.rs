//! From policy text to a compiled policy: parse, load what it extends, check, lint.

mod builder;
pub(crate) mod built_in;
mod check;
mod diagnostic;
mod layout;
mod lint;
mod load;
mod parse;
pub(crate) mod pattern;
pub(crate) mod program;
mod source;
mod syntax;
pub(crate) mod vocabulary;

pub use builder::PolicyBuilder;
pub(crate) use diagnostic::closest;
pub use diagnostic::{Diagnostic, Diagnostics};
pub use layout::format_policy;
pub(crate) use layout::quote;
