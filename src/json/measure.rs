//! Measuring a string without decoding it, and finding its end on the way.
//!
//! Nearly all of a conversation's bytes are in strings, so this looks at 64 at a time, as one bit
//! for each in a few masks. Only rare characters are visited one by one.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::Escaped;
use super::string::unescape;

/// What a wide character adds to the size estimate: about a token, where others take a quarter.
const WIDE_WEIGHT: u32 = 4;
const CHUNK: usize = 64;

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
    /// Some character is written otherwise than in the canonical form.
    pub respelled: bool,
}

impl Escaped<'_> {
    pub fn measure(self) -> Measure {
        scan(self.source().as_bytes()).expect("the scanner or `escape` has checked the string").1
    }

    /// [`Self::measure`] for a few bytes, such as a key.
    #[inline]
    pub(super) fn measure_short(self) -> Measure {
        let length = self.source().len() as u32;
        let is_plain = self.source().bytes().all(|byte| byte.is_ascii() && byte != b'\\');
        if is_plain {
            Measure { length, weight: length, quoted_length: length, ..Measure::default() }
        } else {
            self.measure()
        }
    }
}

/// Measures up to the first bare quote, or to the end, and returns how many bytes that was.
/// `None` at anything that a JSON string cannot hold; the parser then says what it is.
#[inline]
pub(super) fn scan(bytes: &[u8]) -> Option<(usize, Measure)> {
    dispatch!(Level::new(), simd => scan_with(simd, bytes))
}

/// Inlined, as is all that it calls, so that it is compiled for each instruction set.
#[inline(always)]
fn scan_with<S: Simd>(simd: S, bytes: &[u8]) -> Option<(usize, Measure)> {
    let mut tally = Tally::default();
    let mut carry = 0;
    for at in (0..).step_by(CHUNK) {
        let rest = bytes.get(at..)?;
        let chunk = Chunk::new(simd, rest);
        let (backslashes, quotes) = (chunk.equal(b'\\'), chunk.equal(b'"'));
        let escaped = escaped_bits(backslashes, &mut carry);
        let ends = quotes & !escaped;
        let inside = ends.wrapping_sub(1) & !ends;

        // A control character cannot stand in a string.
        if !chunk.at_least(b' ') & inside != 0 {
            return None;
        }
        let beyond_ascii = chunk.at_least(0x80) & inside;
        if beyond_ascii != 0 {
            tally.beyond_ascii(&chunk, beyond_ascii, rest);
        }
        if escaped & inside != 0 {
            let common = backslashes | quotes | chunk.equal(b'n') | chunk.equal(b't');
            tally.escapes += (escaped & inside).count_ones();
            each_bit(escaped & inside & !common).try_for_each(|bit| tally.rare_escape(bytes, at + bit - 1))?;
        }
        if ends != 0 {
            let end = at + ends.trailing_zeros() as usize;
            return (end <= bytes.len()).then(|| (end, tally.finish(end as u32)));
        }
    }
    None
}

/// Visits the place of each. Text has one every few words, too often for a search that starts anew each time.
#[inline]
pub(super) fn each_backslash(bytes: &[u8], mut visit: impl FnMut(usize)) {
    dispatch!(Level::new(), simd => {
        for at in (0..bytes.len()).step_by(CHUNK) {
            for bit in each_bit(Chunk::new(simd, &bytes[at..]).equal(b'\\')) {
                visit(at + bit);
            }
        }
    });
}

struct Chunk<S: Simd>(u8x64<S>);

impl<S: Simd> Chunk<S> {
    /// The first of some bytes. If they are too few, quotes follow them.
    #[inline(always)]
    fn new(simd: S, bytes: &[u8]) -> Self {
        if let Some(first) = bytes.first_chunk::<CHUNK>() {
            return Self(u8x64::from_slice(simd, first));
        }
        let mut padded = [b'"'; CHUNK];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self(u8x64::from_slice(simd, &padded))
    }

    #[inline(always)]
    fn equal(&self, byte: u8) -> u64 {
        self.0.simd_eq(byte).to_bitmask()
    }

    #[inline(always)]
    fn at_least(&self, byte: u8) -> u64 {
        self.0.simd_ge(byte).to_bitmask()
    }
}

/// The bytes that an odd run of backslashes comes before. Adding a run's first bit to the run
/// carries past its end, which tells the runs that start on an odd bit from the others.
#[inline(always)]
fn escaped_bits(backslashes: u64, carry: &mut u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = backslashes & !*carry;
    let after_backslash = backslashes << 1 | *carry;
    let (even_runs, runs_on) = (backslashes & !EVEN & !after_backslash).overflowing_add(backslashes);
    *carry = runs_on.into();
    (EVEN ^ (even_runs << 1)) & after_backslash
}

fn each_bit(mask: u64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)))
        .take_while(|mask| *mask != 0)
        .map(|mask| mask.trailing_zeros() as usize)
}

/// How the measures differ from the number of bytes.
#[derive(Default)]
struct Tally {
    /// Backslashes that start an escape, which `length` does not count.
    escapes: u32,
    /// Bytes that neither length counts, less the second halves of surrogate pairs.
    surplus: u32,
    /// What `JSON.stringify` writes beyond the length, for the rare escapes.
    rare_quoting: u32,
    rare_escapes: u32,
    extra_weight: u32,
    /// Characters that OpenClaw counts one less when their string also has a wide one.
    beside_wide: u32,
    /// The end of the last `\u` escape, which may have been a pair.
    done: usize,
    disguised: bool,
    respelled: bool,
}

impl Tally {
    #[inline(always)]
    fn beyond_ascii<S: Simd>(&mut self, chunk: &Chunk<S>, unusual: u64, bytes: &[u8]) {
        let (leads, from_e2) = (chunk.at_least(0xc0) & unusual, chunk.at_least(0xe2) & unusual);
        let (from_e3, from_ea) = (chunk.at_least(0xe3) & unusual, chunk.at_least(0xea) & unusual);
        self.surplus = self.surplus.wrapping_add((unusual & !leads).count_ones());
        // U+3000 to U+9FFF is wide throughout, and nothing before U+2000 is.
        let wide = from_e3 & !from_ea;
        self.extra_weight += wide.count_ones() * (WIDE_WEIGHT - 1);
        for at in each_bit(from_e2 & !wide) {
            let low = |offset: usize| u32::from(bytes.get(at + offset).map_or(0, |byte| byte & 0x3f));
            let lead = u32::from(bytes[at]);
            self.character(if lead < 0xf0 {
                (lead & 0xf) << 12 | low(1) << 6 | low(2)
            } else {
                (lead & 0x7) << 18 | low(1) << 12 | low(2) << 6 | low(3)
            });
        }
    }

    fn rare_escape(&mut self, bytes: &[u8], backslash: usize) -> Option<()> {
        self.rare_escapes += 1;
        if backslash < self.done {
            return Some(());
        }
        let (character, width) = match *bytes.get(backslash..)? {
            [_, b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                unescape(&bytes[backslash..])
            }
            [_, b'/' | b'r' | b'b' | b'f', ..] => unescape(&bytes[backslash..]),
            _ => return None,
        };
        let quoting = match character {
            Some('"' | '\\' | '\n' | '\t' | '\r' | '\u{8}' | '\u{c}') => 1,
            None | Some('\0'..='\u{1f}') => 5,
            Some(_) => 0,
        };
        self.rare_quoting += quoting;
        self.disguised |= quoting == 0 && character.is_some_and(|character| character.is_ascii());
        self.respelled |= quoting == 0 || width > 2;
        self.surplus = self.surplus.wrapping_add(width as u32 - 1);
        self.character(character.map_or(0, u32::from));
        self.done = backslash + width;
        Some(())
    }

    #[inline]
    fn character(&mut self, code: u32) {
        let second_half = u32::from(code > 0xffff);
        let is_wide = matches!(code, 0x2e80..=0xa4ff | 0xac00..=0xd7af | 0xf900..=0xfaff | 0xff01..=0xff60 | 0xffe0..=0xffe6 | 0x20000..=0x2fa1f);
        self.surplus = self.surplus.wrapping_sub(second_half);
        self.extra_weight += if is_wide { WIDE_WEIGHT - 1 - second_half } else { 0 };
        self.beside_wide += u32::from((0x2fa20..=0x2fbff).contains(&code));
    }

    #[inline]
    fn finish(&self, bytes: u32) -> Measure {
        let common_escapes = self.escapes - self.rare_escapes;
        let length = bytes.wrapping_sub(self.surplus).wrapping_sub(common_escapes);
        Measure {
            length,
            weight: length + self.extra_weight - if self.extra_weight > 0 { self.beside_wide } else { 0 },
            quoted_length: length + common_escapes + self.rare_quoting,
            disguised: self.disguised,
            respelled: self.respelled,
        }
    }
}
