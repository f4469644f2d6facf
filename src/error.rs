//! What can go wrong.

use std::fmt;
use std::io;

use crate::Diagnostics;
use crate::json::SyntaxError;

/// Why a policy could not be compiled or an input could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy has errors. They print with their source excerpts.
    #[error("{0}")]
    Policy(Diagnostics),
    /// A setting names no parameter or does not fit it, or a policy name is unknown.
    #[error("{0}")]
    Setting(String),
    /// A request, log, state, config or model table is not what it should be.
    #[error("{}{cause}", position.map(|position| format!("{position}: ")).unwrap_or_default())]
    Input {
        /// Where in the input, if the fault has one place.
        position: Option<Position>,
        /// What is wrong there.
        cause: String,
    },
    /// A file could not be read or written.
    #[error("{path}: {source}")]
    File {
        /// The file, as it was named.
        path: String,
        /// What the system said.
        source: io::Error,
    },
}

/// A place in a text, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The character within the line.
    pub column: usize,
}

impl Position {
    pub(crate) fn of(bytes: &[u8], offset: usize) -> Self {
        let before = bytes.get(..offset).unwrap_or(bytes);
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        Self {
            line: memchr::memchr_iter(b'\n', before).count() + 1,
            column: String::from_utf8_lossy(&before[line_start..]).chars().count() + 1,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}, column {}", self.line, self.column)
    }
}

impl Error {
    pub(crate) fn input(cause: impl Into<String>) -> Self {
        Self::Input { position: None, cause: cause.into() }
    }

    pub(crate) fn file(path: &std::path::Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::File { path: path.display().to_string(), source }
    }
}

/// The message of a parser that ends it with " at line 1 column 2".
pub(crate) fn without_position(error: &dyn fmt::Display) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

/// A fault in a document, before its offset is turned into a line and a column.
#[derive(Debug)]
pub(crate) struct Fault {
    pub offset: usize,
    pub cause: String,
}

impl Fault {
    pub fn new(offset: usize, cause: impl Into<String>) -> Self {
        Self { offset, cause: cause.into() }
    }

    pub fn within(self, bytes: &[u8]) -> Error {
        Error::Input { position: Some(Position::of(bytes, self.offset)), cause: self.cause }
    }
}

impl From<SyntaxError> for Fault {
    fn from(error: SyntaxError) -> Self {
        Self::new(error.offset, format!("cannot be read as JSON: {}", error.cause))
    }
}
