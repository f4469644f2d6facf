//! JSON as the engine needs it: values that know their place in the input, and strings that
//! stay escaped until someone needs their text. The syntax itself is `jiter`'s business.

mod canonical;
mod measure;
mod scanner;
mod string;
mod text;
mod value;

pub(crate) use canonical::close;
pub(crate) use measure::Measure;
pub(crate) use scanner::{Scanner, SyntaxError};
pub(crate) use string::{Escaped, escape};
pub(crate) use text::Text;
pub(crate) use value::Json;

/// A range of input bytes. Inputs are limited to what 32 bits can address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ByteRange {
    start: u32,
    end: u32,
}

impl ByteRange {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn start(self) -> usize {
        self.start as usize
    }

    pub fn end(self) -> usize {
        self.end as usize
    }

    /// The span without its quotes or brackets.
    pub fn inside(self) -> Self {
        Self { start: self.start + 1, end: self.end.saturating_sub(1) }
    }

    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub fn holds(self, inner: Self) -> bool {
        self.start <= inner.start && inner.end <= self.end
    }

    /// `text` must be the one that the span was found in.
    pub fn of(self, text: &str) -> &str {
        &text[self.start()..self.end()]
    }
}

/// Reads `text` as one JSON value and looks at it. `None` if it is not JSON.
pub(crate) fn inspect<'a, T>(text: &'a str, look: impl FnOnce(Json<'_, 'a>) -> T) -> Option<T> {
    let mut scanner = Scanner::new(text);
    let seen = look(scanner.value().ok()?);
    scanner.peek().is_none().then_some(seen)
}
