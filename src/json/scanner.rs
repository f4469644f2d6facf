//! Reads the input once, a message at a time, into a small index that is used again for the next.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::value::{Key, Node, Value};
use super::{Escaped, Span};
use crate::limits;

#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub offset: usize,
    pub cause: String,
}

enum Failure {
    Syntax(JiterError),
    TooDeep(usize),
}

impl From<JiterError> for Failure {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

pub(crate) struct Scanner<'a> {
    text: &'a str,
    /// What the parser sees: the text, or a copy with its surrogate escapes masked.
    bytes: Cow<'a, [u8]>,
    position: usize,
    nodes: Vec<Node>,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let position = text.len() - text.trim_start_matches('\u{feff}').len();
        Self { text, bytes: Cow::Borrowed(text.as_bytes()), position, nodes: Vec::new() }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Moves past white space and returns the byte that follows it.
    pub fn peek(&mut self) -> Option<u8> {
        let rest = self.bytes.get(self.position..)?.trim_ascii_start();
        self.position = self.bytes.len() - rest.len();
        rest.first().copied()
    }

    pub fn value(&mut self) -> Result<Value<'_, 'a>, SyntaxError> {
        self.step(|parser, base, nodes| {
            nodes.clear();
            let peek = parser.peek()?;
            Indexer { parser, base, nodes }.value(peek, Key::default(), 0)
        })?;
        Ok(Value::new(self.text, &self.nodes))
    }

    /// Visits each element of the array that [`Self::peek`] has found.
    pub fn elements<E: From<SyntaxError>>(
        &mut self,
        mut visit: impl FnMut(Value<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut next = self.step(|parser, _, _| Ok(parser.next_array()?))?;
        while next.is_some() {
            visit(self.value()?)?;
            next = self.step(|parser, _, _| Ok(parser.array_step()?))?;
        }
        Ok(())
    }

    /// Visits each key of the object that comes next. The visitor must read the key's value.
    pub fn members<E: From<SyntaxError>>(
        &mut self,
        mut visit: impl FnMut(Escaped<'a>, &mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut next = self.step(|parser, base, _| Ok(base.key(parser.next_object_bytes()?)))?;
        while let Some(key) = next {
            visit(Escaped::new(key.span.of(self.text)), self)?;
            next = self.step(|parser, base, _| Ok(base.key(parser.next_key_bytes()?)))?;
        }
        Ok(())
    }

    /// Runs the parser from the current position. `jiter` keeps no state but its index, so a new
    /// one can take up where the last left off.
    fn step<T>(
        &mut self,
        action: impl Fn(&mut Jiter<'_>, Base, &mut Vec<Node>) -> Result<T, Failure>,
    ) -> Result<T, SyntaxError> {
        loop {
            let base = Base { address: self.bytes.as_ptr().addr(), offset: self.position };
            let mut parser = Jiter::new(self.bytes.get(self.position..).unwrap_or_default());
            let (index, cause) = match action(&mut parser, base, &mut self.nodes) {
                Ok(found) => {
                    self.position += parser.current_index();
                    return Ok(found);
                }
                Err(Failure::Syntax(error)) if is_lone_surrogate(&error) && matches!(self.bytes, Cow::Borrowed(_)) => {
                    self.bytes = Cow::Owned(mask_surrogates(self.text));
                    continue;
                }
                Err(Failure::Syntax(error)) => (error.index, error.error_type.to_string()),
                Err(Failure::TooDeep(index)) => {
                    (index, format!("nested deeper than the limit of {}", limits::JSON_DEPTH))
                }
            };
            return Err(SyntaxError { offset: self.position + index, cause });
        }
    }
}

fn is_lone_surrogate(error: &JiterError) -> bool {
    use JsonErrorType::{LoneLeadingSurrogateInHexEscape, UnexpectedEndOfHexEscape};
    matches!(error.error_type, JiterErrorType::JsonError(LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape))
}

/// JavaScript tools write half a surrogate pair, and `jiter` refuses it. Turning `\udXXX` into
/// `\u0XXX` moves no byte, so spans found in the copy hold for the original.
fn mask_surrogates(text: &str) -> Vec<u8> {
    let mut masked = text.as_bytes().to_vec();
    for escape in memchr::memmem::find_iter(text.as_bytes(), b"\\u") {
        if let Some(digit @ (b'd' | b'D')) = masked.get_mut(escape + 2) {
            *digit = b'0';
        }
    }
    masked
}

/// Turns the parser's slices and indices into places in the whole input.
#[derive(Clone, Copy)]
struct Base {
    address: usize,
    offset: usize,
}

impl Base {
    #[inline]
    fn key(self, slice: Option<&[u8]>) -> Option<Key> {
        let slice = slice?;
        let start = slice.as_ptr().addr() - self.address;
        Some(Key { span: Span::new(start, start + slice.len()), escaped: slice.contains(&b'\\') })
    }
}

struct Indexer<'s, 'j> {
    parser: &'s mut Jiter<'j>,
    base: Base,
    nodes: &'s mut Vec<Node>,
}

impl Indexer<'_, '_> {
    fn position(&self) -> usize {
        self.base.offset + self.parser.current_index()
    }

    #[inline(always)]
    fn value(&mut self, peek: Peek, key: Key, depth: usize) -> Result<(), Failure> {
        let start = self.position();
        match peek {
            Peek::String => drop(self.parser.known_bytes()?),
            Peek::Object | Peek::Array => return self.container(peek, key, depth + 1),
            Peek::Null => self.parser.known_null()?,
            Peek::True | Peek::False => drop(self.parser.known_bool(peek)?),
            _ => drop(self.parser.known_number_bytes(peek)?),
        }
        self.nodes.push(Node { key, span: Span::new(start, self.position()), extent: 1 });
        Ok(())
    }

    fn container(&mut self, peek: Peek, key: Key, depth: usize) -> Result<(), Failure> {
        if depth > limits::JSON_DEPTH {
            return Err(Failure::TooDeep(self.parser.current_index()));
        }
        let (start, index) = (self.position(), self.nodes.len());
        self.nodes.push(Node::default());
        if peek == Peek::Object {
            let mut next = self.base.key(self.parser.next_object_bytes()?);
            while let Some(key) = next {
                let peek = self.parser.peek()?;
                self.value(peek, key, depth)?;
                next = self.base.key(self.parser.next_key_bytes()?);
            }
        } else {
            let mut next = self.parser.known_array()?;
            while let Some(peek) = next {
                self.value(peek, Key::default(), depth)?;
                next = self.parser.array_step()?;
            }
        }
        let extent = (self.nodes.len() - index) as u32;
        self.nodes[index] = Node { key, span: Span::new(start, self.position()), extent };
        Ok(())
    }
}
