//! The binary form of `jsonb`, in which a member is found without parsing.
//!
//! A value is a tag byte and a body, and its length comes from whatever holds it. So any part of a
//! value is a value itself.
//!
//! | Value | Body |
//! |---|---|
//! | null, false, true | None |
//! | string | Its UTF-8 |
//! | number of up to 38 digits and places | Its scale, then its unscaled value in as few bytes as hold it |
//! | other number | Its digits as they are output, so that no value is far shorter than its text |
//! | array | The count, the end of each element, and the elements |
//! | object | The count, the end of each key, the end of each value, the keys, and the values |
//!
//! Integers are little-endian. A container's count and ends take 1, 2 or 4 bytes each, as its tag
//! says. Keys are in PostgreSQL's order: shorter ones first, and then by their bytes.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;

use super::decimal::SMALL_DIGITS;
use super::{Decimal, SmallDecimal};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const STRING: u8 = 3;
const SMALL_NUMBER: u8 = 4;
const LONG_NUMBER: u8 = 5;
/// The low bits of a container's tag are the width of its count and ends, in bytes.
const ARRAY: u8 = 0x10;
const OBJECT: u8 = 0x20;
const WIDTH_BITS: u8 = 0x0f;

/// An encoded value. Its bytes come from this module's writers, and stored ones have a checksum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jsonb<'a>(pub &'a [u8]);

/// The outermost level of a value.
#[derive(Clone, Debug)]
pub enum Node<'a> {
    Null,
    Boolean(bool),
    String(&'a str),
    Number(Decimal),
    Array(JsonArray<'a>),
    Object(JsonObject<'a>),
}

impl<'a> Jsonb<'a> {
    pub const NULL: Self = Self(&[NULL]);
    pub const EMPTY_ARRAY: Self = Self(&[ARRAY | 1, 0]);
    pub const EMPTY_OBJECT: Self = Self(&[OBJECT | 1, 0]);

    pub const fn boolean(value: bool) -> Self {
        if value { Self(&[TRUE]) } else { Self(&[FALSE]) }
    }

    #[inline]
    pub fn node(self) -> Node<'a> {
        match self.0 {
            [FALSE] => Node::Boolean(false),
            [TRUE] => Node::Boolean(true),
            [STRING, text @ ..] => Node::String(utf8(text)),
            [SMALL_NUMBER, scale, unscaled @ ..] => Node::Number(small_number(*scale, unscaled)),
            [LONG_NUMBER, digits @ ..] => Node::Number(long_number(digits)),
            _ if let Some(array) = self.as_array() => Node::Array(array),
            _ if let Some(object) = self.as_object() => Node::Object(object),
            _ => Node::Null,
        }
    }

    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        self.0.strip_prefix(&[STRING]).map(utf8)
    }

    #[inline]
    pub fn as_array(self) -> Option<JsonArray<'a>> {
        Members::of(self.0, ARRAY, 1).map(JsonArray)
    }

    #[inline]
    pub fn as_object(self) -> Option<JsonObject<'a>> {
        Members::of(self.0, OBJECT, 2).map(JsonObject)
    }

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    pub fn is_scalar(self) -> bool {
        self.0.first().is_none_or(|&tag| tag < ARRAY)
    }

    /// The name that `jsonb_typeof` gives.
    pub fn kind(self) -> &'static str {
        match self.0.first() {
            None | Some(&NULL) => "null",
            Some(&(FALSE | TRUE)) => "boolean",
            Some(&STRING) => "string",
            Some(&(SMALL_NUMBER | LONG_NUMBER)) => "number",
            Some(&tag) if tag < OBJECT => "array",
            Some(_) => "object",
        }
    }
}

#[inline]
fn utf8(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

#[inline]
fn small_number(scale: u8, bytes: &[u8]) -> Decimal {
    let mut unscaled = match bytes.last() {
        Some(0x80..) => -1_i128,
        _ => 0,
    };
    for &byte in bytes.iter().rev() {
        unscaled = unscaled << 8 | i128::from(byte);
    }
    Decimal::Small(SmallDecimal {
        unscaled,
        scale: scale.into(),
    })
}

fn long_number(digits: &[u8]) -> Decimal {
    Decimal::from_big(BigDecimal::parse_bytes(digits, 10).unwrap_or_default())
}

/// The pieces of a container: an array's elements, or an object's keys and then its values.
#[derive(Clone, Copy, Debug)]
struct Members<'a> {
    count: usize,
    width: usize,
    ends: &'a [u8],
    pieces: &'a [u8],
}

impl<'a> Members<'a> {
    #[inline]
    fn of(value: &'a [u8], kind: u8, pieces_per_member: usize) -> Option<Self> {
        let (&tag, body) = value.split_first()?;
        if tag & !WIDTH_BITS != kind {
            return None;
        }
        let width = usize::from(tag & WIDTH_BITS);
        let count = integer_at(body, 0, width);
        let (ends, pieces) = body[width..].split_at(count * pieces_per_member * width);
        Some(Self {
            count,
            width,
            ends,
            pieces,
        })
    }

    #[inline]
    fn piece(self, index: usize) -> &'a [u8] {
        let start = match index {
            0 => 0,
            _ => integer_at(self.ends, index - 1, self.width),
        };
        &self.pieces[start..integer_at(self.ends, index, self.width)]
    }
}

#[inline]
fn integer_at(integers: &[u8], index: usize, width: usize) -> usize {
    match width {
        1 => integers[index].into(),
        2 => u16::from_le_bytes(integers.as_chunks().0[index]).into(),
        _ => u32::from_le_bytes(integers.as_chunks().0[index]) as usize,
    }
}

#[derive(Clone, Copy, Debug)]
pub struct JsonArray<'a>(Members<'a>);

impl<'a> JsonArray<'a> {
    pub fn len(self) -> usize {
        self.0.count
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn get(self, index: usize) -> Option<Jsonb<'a>> {
        (index < self.len()).then(|| Jsonb(self.0.piece(index)))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Jsonb<'a>> + DoubleEndedIterator + Clone {
        (0..self.len()).map(move |index| Jsonb(self.0.piece(index)))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct JsonObject<'a>(Members<'a>);

impl<'a> JsonObject<'a> {
    pub fn len(self) -> usize {
        self.0.count
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, key: &str) -> Option<Jsonb<'a>> {
        let mut low = 0;
        let mut high = self.len();
        while low < high {
            let middle = low.midpoint(high);
            match key_order(self.0.piece(middle), key.as_bytes()) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Some(self.value(middle)),
            }
        }
        None
    }

    #[inline]
    fn value(self, index: usize) -> Jsonb<'a> {
        Jsonb(self.0.piece(self.len() + index))
    }

    /// Lists the keys with their values, in the order in which they are output.
    pub fn iter(
        self,
    ) -> impl ExactSizeIterator<Item = (&'a str, Jsonb<'a>)> + DoubleEndedIterator + Clone {
        (0..self.len()).map(move |index| (utf8(self.0.piece(index)), self.value(index)))
    }
}

#[inline]
fn key_order(left: &[u8], right: &[u8]) -> Ordering {
    left.len().cmp(&right.len()).then_with(|| left.cmp(right))
}

pub fn write_string(out: &mut Vec<u8>, text: &str) {
    out.push(STRING);
    out.extend_from_slice(text.as_bytes());
}

/// Appends a number, which must be finite.
pub fn write_number(out: &mut Vec<u8>, number: &Decimal) {
    match number {
        &Decimal::Small(SmallDecimal { unscaled, scale }) if scale <= SMALL_DIGITS.into() => {
            let magnitude = if unscaled < 0 { !unscaled } else { unscaled };
            let bits_with_sign = i128::BITS - magnitude.leading_zeros() + 1;
            out.extend([SMALL_NUMBER, scale as u8]);
            out.extend(&unscaled.to_le_bytes()[..bits_with_sign.div_ceil(8) as usize]);
        }
        long => {
            out.push(LONG_NUMBER);
            let digits = long.to_big().unwrap_or_default().to_plain_string();
            out.extend_from_slice(digits.as_bytes());
        }
    }
}

pub fn write_array(out: &mut Vec<u8>, elements: &[Jsonb]) {
    let pieces = elements.iter().map(|element| element.0);
    write_container(out, ARRAY, elements.len(), pieces);
}

/// Appends an object, whose fields may come in any order. Of a repeated key, the last counts.
pub fn write_object(out: &mut Vec<u8>, mut fields: Vec<(&str, Jsonb)>) {
    // The sort is stable, and of equal neighbours the first is kept.
    fields.reverse();
    fields.sort_by(|(left, _), (right, _)| key_order(left.as_bytes(), right.as_bytes()));
    fields.dedup_by_key(|(key, _)| *key);
    let keys = fields.iter().map(|(key, _)| key.as_bytes());
    let values = fields.iter().map(|(_, value)| value.0);
    write_container(out, OBJECT, fields.len(), keys.chain(values));
}

fn write_container<'p>(
    out: &mut Vec<u8>,
    kind: u8,
    count: usize,
    pieces: impl Iterator<Item = &'p [u8]> + Clone,
) {
    // No value is empty, so the count is no greater than this.
    let total_bytes: usize = pieces.clone().map(<[u8]>::len).sum();
    let width = match total_bytes {
        ..=0xff => 1,
        0x100..=0xffff => 2,
        _ => 4,
    };
    out.reserve(1 + (1 + 2 * count) * width + total_bytes);
    out.push(kind | width as u8);
    out.extend(&count.to_le_bytes()[..width]);
    let mut end = 0_usize;
    for piece in pieces.clone() {
        end += piece.len();
        out.extend(&end.to_le_bytes()[..width]);
    }
    for piece in pieces {
        out.extend_from_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_number(&mut bytes, &Decimal::from_big(text.parse().unwrap()));
        bytes
    }

    #[test]
    fn the_bytes_of_a_value_never_change() {
        let mut list = Vec::new();
        write_array(&mut list, &[Jsonb(&number("-1.5")), Jsonb::NULL]);
        let mut object = Vec::new();
        let fields = vec![
            ("bb", Jsonb::NULL),
            ("c", Jsonb(&list)),
            ("bb", Jsonb::boolean(true)),
        ];
        write_object(&mut object, fields);
        assert_eq!(
            object,
            b"\x21\x02\x01\x03\x0b\x0ccbb\x11\x02\x03\x04\x04\x01\xf1\x00\x02"
        );
    }

    #[test]
    fn numbers_keep_their_digits() {
        for text in ["0", "0.00", "127", "128", "-128", "-129", "1e60", "-1e-60"] {
            let expected: BigDecimal = text.parse().unwrap();
            let Node::Number(read) = Jsonb(&number(text)).node() else {
                panic!("{text} is no number");
            };
            let read = read.to_big().unwrap();
            assert_eq!(read.to_plain_string(), expected.to_plain_string());
        }
    }

    #[test]
    fn every_key_is_found_at_each_width() {
        for count in [3, 300, 30_000] {
            let keys: Vec<_> = (0..count).map(|index| index.to_string()).collect();
            let values: Vec<_> = keys.iter().map(|key| number(key)).collect();
            let fields = keys.iter().zip(&values);
            let fields: Vec<_> = fields.map(|(key, value)| (&**key, Jsonb(value))).collect();
            let mut bytes = Vec::new();
            write_object(&mut bytes, fields.clone());
            let object = Jsonb(&bytes).as_object().unwrap();
            for (key, value) in fields {
                assert_eq!(object.get(key), Some(value));
            }
            assert_eq!(object.get("x"), None);
        }
    }
}
