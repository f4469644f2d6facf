//! Decoding and cutting a string that is still in its escaped form.

use std::borrow::Cow;

use super::Measure;
use super::measure::each_backslash;

/// What stands between the quotes of a valid JSON string.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Escaped<'a>(&'a str);

/// What goes between the quotes to say `text`.
pub(crate) fn escape(text: &str) -> String {
    let quoted = json_escape_simd::escape(text);
    quoted[1..quoted.len() - 1].to_owned()
}

impl<'a> Escaped<'a> {
    pub fn new(source: &'a str) -> Self {
        Self(source)
    }

    pub fn source(self) -> &'a str {
        self.0
    }

    /// [`Self::decode`] for a few bytes, where setting up a vector search costs more than it saves.
    #[inline]
    pub fn word(self) -> Cow<'a, str> {
        if self.0.as_bytes().contains(&b'\\') { self.decode() } else { Cow::Borrowed(self.0) }
    }

    /// The text. Half a surrogate pair becomes U+FFFD, which has the same length and is safe to send.
    pub fn decode(self) -> Cow<'a, str> {
        let bytes = self.0.as_bytes();
        if memchr::memchr(b'\\', bytes).is_none() {
            return Cow::Borrowed(self.0);
        }
        /// Most stretches between escapes are short. To copy this much and cut it back is quicker than to copy a length that varies.
        const STRIDE: usize = 64;
        let (mut text, mut done) = (String::with_capacity(bytes.len() + STRIDE), 0);
        each_backslash(
            bytes,
            #[inline(always)]
            |at| {
                if at >= done {
                    let (character, width) = unescape(&bytes[at..]);
                    let length = text.len() + at - done;
                    match self.0.get(done..done + STRIDE).filter(|_| at - done <= STRIDE) {
                        Some(stride) => text.push_str(stride),
                        None => text.push_str(&self.0[done..at]),
                    }
                    text.truncate(length);
                    text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
                    done = at + width;
                }
            },
        );
        text.push_str(&self.0[done..]);
        Cow::Owned(text)
    }

    /// The same source for the same text, whichever escapes its writer chose.
    pub fn canonical(self, measure: Measure) -> Cow<'a, str> {
        if measure.respelled { escape(&self.decode()).into() } else { self.0.into() }
    }

    /// Splits at or before a byte offset, never inside a character or an escape.
    pub fn split_near(self, offset: usize) -> (Self, Self) {
        /// The longest escape is a surrogate pair, but its second half begins within this reach.
        const REACH: usize = 6;
        let bytes = self.0.as_bytes();
        let mut at = offset.min(bytes.len());
        while !self.0.is_char_boundary(at) || (at < bytes.len() && bytes[at.saturating_sub(REACH)..at].contains(&b'\\'))
        {
            at -= 1;
        }
        let (before, after) = self.0.split_at(at);
        (Self(before), Self(after))
    }
}

/// The character that the escape at the start of `bytes` stands for, and how many bytes it takes.
/// No character means half a surrogate pair.
#[inline(always)]
pub(super) fn unescape(bytes: &[u8]) -> (Option<char>, usize) {
    const LETTERS: [u8; 128] = {
        let (mut table, mut byte) = ([0; 128], 0);
        while byte < 128 {
            table[byte as usize] = match byte {
                b'n' => b'\n',
                b't' => b'\t',
                b'r' => b'\r',
                b'b' => 0x8,
                b'f' => 0xc,
                other => other,
            };
            byte += 1;
        }
        table
    };
    // A table spares the processor a guess at each escape's letter.
    match bytes.get(1).copied().unwrap_or(b'\\') {
        b'u' => unescape_unicode(bytes),
        letter => (Some(char::from(LETTERS[usize::from(letter & 0x7f)] & 0x7f)), 2),
    }
}

fn unescape_unicode(bytes: &[u8]) -> (Option<char>, usize) {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next().and_then(Result::ok);
    (character, 6 * character.map_or(1, char::len_utf16))
}
