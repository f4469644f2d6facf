//! What every stage needs and none owns: limits, time, hashes, wording, and the reading of files.

mod digest;
pub(crate) mod files;
mod input_error;
pub(crate) mod limits;
pub(crate) mod serde_text;
pub(crate) mod time;
pub(crate) mod wording;

pub(crate) use digest::Digest;
pub(crate) use input_error::{InputError, without_position};
pub use input_error::{InputKind, Position};
