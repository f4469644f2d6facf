//! One spelling for a value, whatever its layout, escapes and key order: JavaScript's compact
//! JSON with the keys sorted.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Escaped, Measure, Value};

impl<'n, 'a> Value<'n, 'a> {
    pub fn canonical(self) -> String {
        let mut text = String::with_capacity(self.source().len());
        self.spell(&mut |piece| match piece {
            Piece::Syntax(syntax) => text.push_str(syntax),
            Piece::String(string, measure) => text.push_str(&string.canonical(measure)),
        });
        text
    }

    /// The length of the canonical spelling in UTF-16 units, without writing it.
    pub fn canonical_length(self) -> usize {
        let mut length = 0;
        self.spell(&mut |piece| match piece {
            Piece::Syntax(syntax) => length += syntax.len(),
            Piece::String(_, measure) => length += measure.quoted_length as usize,
        });
        length
    }

    /// Every string in the value, keys aside.
    pub fn each_string(self, visit: &mut impl FnMut(Self)) {
        if self.string().is_some() {
            visit(self);
        }
        for child in self.elements().chain(self.members().map(|(_, child)| child)) {
            child.each_string(visit);
        }
    }

    fn spell(self, write: &mut impl FnMut(Piece<'_>)) {
        if let Some(string) = self.string() {
            [Piece::Syntax("\""), Piece::String(string, self.measure()), Piece::Syntax("\"")]
                .into_iter()
                .for_each(write);
        } else if self.is_array() {
            write(Piece::Syntax("["));
            for (index, element) in self.elements().enumerate() {
                write(Piece::Syntax(if index == 0 { "" } else { "," }));
                element.spell(write);
            }
            write(Piece::Syntax("]"));
        } else if self.is_object() {
            write(Piece::Syntax("{"));
            for (index, (_, key, value)) in self.sorted_members().into_iter().enumerate() {
                write(Piece::Syntax(if index == 0 { "\"" } else { ",\"" }));
                write(Piece::String(key, key.measure_short()));
                write(Piece::Syntax("\":"));
                value.spell(write);
            }
            write(Piece::Syntax("}"));
        } else {
            let mut digits = ryu_js::Buffer::new();
            write(Piece::Syntax(match self.number() {
                Some(number) if number.is_finite() => digits.format(number),
                Some(_) => "null",
                None => self.source(),
            }));
        }
    }

    fn sorted_members(self) -> SmallVec<[(Cow<'a, str>, Escaped<'a>, Self); 4]> {
        let mut members: SmallVec<[_; 4]> = self.members().map(|(key, value)| (key.word(), key, value)).collect();
        // Reversed, so that of two equal keys the later one survives.
        members.reverse();
        members.sort_by(|left, right| left.0.cmp(&right.0));
        members.dedup_by(|left, right| left.0 == right.0);
        members
    }
}

enum Piece<'s> {
    Syntax(&'s str),
    String(Escaped<'s>, Measure),
}
