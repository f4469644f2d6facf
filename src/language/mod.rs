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
mod parse;
pub(crate) mod pattern;
pub(crate) mod program;
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command runs tests"))]
pub(crate) mod scenario;
mod source;
mod syntax;
pub(crate) mod vocabulary;

pub use analysis::{Analysis, Reference, Symbol, SymbolKind};
#[cfg(feature = "cli")]
pub(crate) use diagnostic::closest;
pub use diagnostic::{Diagnostic, Diagnostics, Fix, Severity};
pub(crate) use layout::lay_out;
#[cfg(feature = "cli")]
pub(crate) use layout::quote;
#[cfg(feature = "proxy")]
pub(crate) use lint::disabled_rules;
pub use load::Resolver;
#[cfg(feature = "cli")]
pub(crate) use load::is_policy_file;
pub(crate) use load::{Disk, PolicyText};
#[cfg(feature = "cli")]
pub(crate) use parse::has_tests;
pub use source::Span;
