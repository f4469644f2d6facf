//! The work on text behind a policy's functions. Nothing here knows of rules or requests.

pub(crate) mod excerpt;
pub(crate) mod fences;
pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod terminal;
