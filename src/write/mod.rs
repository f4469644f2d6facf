//! A draft's edits as changes to the input: in bytes, or as paths for a host that holds objects.

mod bytes;
mod paths;
mod redactions;

pub(crate) use bytes::{Patch, patches, pieces};
pub(crate) use paths::changes;
