//! Finding and opening logs and databases, for any host. It returns data and errors, and prints nothing.

mod batch;
mod database;
mod discovery;
mod file;
mod find;
mod repeats;
mod request_files;

pub(crate) use batch::{Reading, read_each};
pub(crate) use discovery::discover;
pub(crate) use file::{Contents, LogFile, Provenance};
pub(crate) use find::{find, find_one};
