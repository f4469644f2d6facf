//! What agents write inside results and prompts, as tables of data that policies can use too.
//!
//! To teach Secateur a harness's wording, add a row here. The code that searches for the wording is in
//! `conversation/` and `read/`.

pub(crate) mod arguments;
pub(crate) mod completion;
pub(crate) mod injected;
mod table;
pub(crate) mod user_words;

pub(crate) use table::{Harness, Table};
