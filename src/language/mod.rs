//! From policy text to a program: parse, load what it extends, check, lint. It knows nothing of
//! conversations, and reads files only through a [`Resolver`].

mod analysis;
pub(crate) mod built_in;
mod check;
mod diagnostic;
pub(crate) mod guard;
pub(crate) mod json_path;
mod layout;
mod lint;
mod load;
mod lower;
mod parse;
pub(crate) mod pattern;
pub(crate) mod program;
pub(crate) mod scenario;
mod source;
mod syntax;
pub(crate) mod vocabulary;

pub use analysis::{Analysis, Reference, Symbol, SymbolKind};
pub(crate) use diagnostic::closest;
pub use diagnostic::{Diagnostic, Diagnostics, Fix, Severity};
pub(crate) use layout::{lay_out, quote};
pub(crate) use lint::disabled_rules;
pub use load::Resolver;
pub(crate) use load::{Disk, PolicyText, is_policy_file};
pub(crate) use parse::has_tests;
pub use source::Span;
