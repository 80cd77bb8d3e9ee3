//! Cuts a record of text or CSV into fields, and undoes their quotes or escapes.

use std::borrow::Cow;

use super::format::{Format, Quoting, TEXT_ESCAPES};

pub(super) struct Field<'a> {
    /// The field as it was written. Only one that was written as the null marker is NULL.
    pub(super) raw: &'a [u8],
    pub(super) value: Cow<'a, [u8]>,
    /// Where in its record the value starts, if it is there as it is.
    pub(super) start: Option<usize>,
}

pub(super) fn fields<'a>(record: &'a [u8], format: &Format) -> Fields<'a> {
    Fields {
        record_length: record.len(),
        rest: Some(record),
        delimiter: format.delimiter,
        csv: format.csv,
        quote_or_backslash: format.quote_or_backslash(),
    }
}

/// An iterator over a record's fields.
pub(super) struct Fields<'a> {
    record_length: usize,
    /// The record from the next field on, or `None` after the last.
    rest: Option<&'a [u8]>,
    delimiter: u8,
    csv: Option<Quoting>,
    quote_or_backslash: u8,
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let bytes = self.rest?;
        let field = self.first_field(bytes);
        self.rest = bytes.get(field.raw.len() + 1..);
        Some(field)
    }
}

impl<'a> Fields<'a> {
    /// Reads the field that `bytes` start with. Most fields need no copy.
    #[inline(always)]
    fn first_field(&self, bytes: &'a [u8]) -> Field<'a> {
        let start = self.record_length - bytes.len();
        if let Some(csv) = self.csv
            && let Some(inner) = simply_quoted(bytes, csv, self.delimiter)
        {
            return Field {
                raw: &bytes[..inner.len() + 2],
                value: Cow::Borrowed(inner),
                start: Some(start + 1),
            };
        }
        let mut length = length_before(bytes, self.delimiter, self.quote_or_backslash);
        if bytes.get(length) != Some(&self.quote_or_backslash) {
            return Field {
                raw: &bytes[..length],
                value: Cow::Borrowed(&bytes[..length]),
                start: Some(start),
            };
        }
        let mut value = bytes[..length].to_vec();
        while bytes.get(length) == Some(&self.quote_or_backslash) {
            length += match self.csv {
                Some(csv) => unquote(&bytes[length..], csv, &mut value),
                None => unescape(&bytes[length..], &mut value),
            };
            let rest = &bytes[length..];
            let plain = &rest[..length_before(rest, self.delimiter, self.quote_or_backslash)];
            value.extend_from_slice(plain);
            length += plain.len();
        }
        Field {
            raw: &bytes[..length],
            value: Cow::Owned(value),
            start: None,
        }
    }
}

/// How many bytes come before the first that is `one` or `other`. It compares a word at a time:
/// most fields end within one, which is sooner than `memchr` could begin.
#[inline(always)]
fn length_before(bytes: &[u8], one: u8, other: u8) -> usize {
    let (words, rest) = bytes.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let found = mark_equal_bytes(word, one) | mark_equal_bytes(word, other);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    let in_rest = rest.iter().position(|&byte| byte == one || byte == other);
    words.len() * 8 + in_rest.unwrap_or(rest.len())
}

/// Gives a word whose lowest set bit is in the first byte of `word` that equals `byte`, or 0 if
/// none does.
#[inline(always)]
fn mark_equal_bytes(word: u64, byte: u8) -> u64 {
    const LOW_BITS: u64 = 0x0101_0101_0101_0101;
    const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
    let difference = word ^ (LOW_BITS * u64::from(byte));
    difference.wrapping_sub(LOW_BITS) & !difference & HIGH_BITS
}

/// Gives the first field's value, if it has quotes at its ends and nothing to undo between them.
fn simply_quoted(bytes: &[u8], csv: Quoting, delimiter: u8) -> Option<&[u8]> {
    let rest = bytes.strip_prefix(&[csv.quote])?;
    let (inner, after) = rest.split_at(memchr::memchr2(csv.quote, csv.escape, rest)?);
    let ends_record = after == [csv.quote];
    let ends_field = after.starts_with(&[csv.quote, delimiter]) && delimiter != csv.escape;
    (ends_record || ends_field).then_some(inner)
}

/// Appends what the quoted text at the start of `bytes` stands for, and gives that text's length.
fn unquote(bytes: &[u8], csv: Quoting, out: &mut Vec<u8>) -> usize {
    let length = csv.quoted_length(bytes).unwrap_or(bytes.len());
    let mut inner = bytes[..length - 1].iter().skip(1).copied().peekable();
    while let Some(byte) = inner.next() {
        let escaped = inner.next_if(|&next| csv.is_escape_sequence(byte, next));
        out.push(escaped.unwrap_or(byte));
    }
    length
}

/// Appends what the backslash sequence at the start of `bytes` stands for, and gives the
/// sequence's length.
fn unescape(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    match bytes[1..] {
        [] => 1,
        [b'0'..=b'7', ..] => 1 + push_number(&bytes[1..], 8, 3, out),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => 2 + push_number(&bytes[2..], 16, 2, out),
        [letter, ..] => {
            let escape = TEXT_ESCAPES.iter().find(|escape| escape.letter == letter);
            out.push(escape.map_or(letter, |escape| escape.control));
            2
        }
    }
}

/// Appends the low byte of the number at the start of `bytes`, and gives its count of digits.
fn push_number(bytes: &[u8], radix: u32, max_digits: usize, out: &mut Vec<u8>) -> usize {
    let mut number = 0;
    let mut digit_count = 0;
    for &byte in bytes.iter().take(max_digits) {
        let Some(digit) = char::from(byte).to_digit(radix) else {
            break;
        };
        number = number * radix + digit;
        digit_count += 1;
    }
    out.push(number as u8);
    digit_count
}
