//! Measuring a string without decoding it.

use super::Escaped;
use super::string::unescape;

/// What a wide character adds to the size estimate: about a token, where others take a quarter.
const WIDE_WEIGHT: u32 = 4;
const CHUNK: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Measure {
    /// UTF-16 units, as JavaScript counts a string.
    pub length: u32,
    /// The length with wide characters weighted: the size estimate.
    pub weight: u32,
    /// The length after `JSON.stringify`, less the quotes.
    pub quoted_length: u32,
    /// Some printable ASCII character is written as an escape that it does not need, so a search
    /// of the escaped form could miss it.
    pub disguised: bool,
}

#[derive(Default)]
struct Tally {
    measure: Measure,
    wide: u32,
    /// Characters that OpenClaw counts one less when their string also has a wide one.
    beside_wide: u32,
}

impl Escaped<'_> {
    pub fn measure(self) -> Measure {
        let bytes = self.source().as_bytes();
        let mut tally = Tally::default();
        let mut at = 0;
        while at < bytes.len() {
            let rest = &bytes[at..];
            let width = rest.len().min(CHUNK);
            let escapes = match rest.first_chunk() {
                Some(chunk) => simple_escapes(chunk),
                None => {
                    let mut padded = [b' '; CHUNK + 1];
                    padded[..rest.len()].copy_from_slice(rest);
                    simple_escapes(&padded)
                }
            };
            at += match escapes {
                Some(escapes) => {
                    tally.measure.length += (width - escapes) as u32;
                    tally.measure.quoted_length += width as u32;
                    width
                }
                None => tally.add_slowly(rest, width),
            };
        }
        let Tally { measure, wide, beside_wide } = tally;
        let weight = measure.length + measure.weight - if wide > 0 { beside_wide } else { 0 };
        Measure { weight, ..measure }
    }
}

/// Counts the escapes of a chunk that holds only ASCII and two-byte escapes that cannot be
/// mistaken. The last byte is look-ahead. No branches, so that the compiler vectorises it.
#[inline]
fn simple_escapes(chunk: &[u8; CHUNK + 1]) -> Option<usize> {
    let (mut escapes, mut unusual) = (0u8, 0u8);
    for index in 0..CHUNK {
        let (byte, next) = (chunk[index], chunk[index + 1]);
        let escape = u8::from(byte == b'\\');
        let special = u8::from(next == b'\\') | u8::from(next == b'u') | u8::from(next == b'/');
        escapes += escape;
        unusual |= (escape & special) | (byte >> 7);
    }
    (unusual == 0).then_some(escapes.into())
}

impl Tally {
    /// Adds whole characters until at least `width` bytes are done, and returns how many are.
    /// Until the end, `weight` holds only what exceeds the length.
    fn add_slowly(&mut self, bytes: &[u8], width: usize) -> usize {
        let mut at = 0;
        while at < width {
            let low = |offset: usize| u32::from(bytes.get(at + offset).map_or(0, |byte| byte & 0x3f));
            let (code, taken) = match bytes[at] {
                b'\\' => self.escape(&bytes[at..]),
                0..=0x7f => (0, 1),
                0x80..=0xdf => (0, 2),
                lead @ 0xe0..=0xef => (u32::from(lead & 0xf) << 12 | low(1) << 6 | low(2), 3),
                lead => (u32::from(lead & 0x7) << 18 | low(1) << 12 | low(2) << 6 | low(3), 4),
            };
            let units = 1 + u32::from(code > 0xffff);
            self.measure.length += units;
            self.measure.quoted_length += units;
            if is_wide(code) {
                self.wide += 1;
                self.measure.weight += WIDE_WEIGHT - units;
            }
            self.beside_wide += u32::from((0x2fa20..=0x2fbff).contains(&code));
            at += taken;
        }
        at
    }

    fn escape(&mut self, bytes: &[u8]) -> (u32, usize) {
        let (character, width) = unescape(bytes);
        match character {
            Some('"' | '\\' | '\n' | '\t' | '\r' | '\u{8}' | '\u{c}') => self.measure.quoted_length += 1,
            None | Some('\0'..='\u{1f}') => self.measure.quoted_length += 5,
            Some(other) => self.measure.disguised |= other.is_ascii(),
        }
        (character.map_or(0, u32::from), width)
    }
}

#[inline]
fn is_wide(code: u32) -> bool {
    matches!(code, 0x2e80..=0xa4ff | 0xac00..=0xd7af | 0xf900..=0xfaff | 0xff01..=0xff60 | 0xffe0..=0xffe6 | 0x20000..=0x2fa1f)
}
