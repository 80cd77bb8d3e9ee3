//! Cuts a record into fields, and undoes their quotes or escapes.

use std::borrow::Cow;

use super::format::{Format, Quoting};

pub(super) struct Field<'a> {
    /// As it was written. Only a field that was written as the null marker is NULL.
    pub(super) raw: &'a [u8],
    pub(super) value: Cow<'a, [u8]>,
    /// Where in its record the value starts, if it is there as it is.
    pub(super) start: Option<usize>,
}

pub(super) fn fields<'a>(record: &'a [u8], format: &Format) -> impl Iterator<Item = Field<'a>> {
    let (delimiter, csv) = (format.delimiter, format.csv);
    let opener = csv.map_or(b'\\', |csv| csv.quote);
    let mut rest = Some(record);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let bytes = rest?;
            let start = record.len() - bytes.len();
            if let Some(inner) = csv.and_then(|csv| simply_quoted(bytes, csv, delimiter)) {
                let (raw, after) = bytes.split_at(inner.len() + 2);
                rest = after.get(1..);
                return Some(Field {
                    raw,
                    value: inner.into(),
                    start: Some(start + 1),
                });
            }
            let (mut at, mut unescaped) = (0, None::<Vec<u8>>);
            loop {
                let plain = plain_length(&bytes[at..], delimiter, opener);
                if let Some(unescaped) = &mut unescaped {
                    unescaped.extend_from_slice(&bytes[at..at + plain]);
                }
                at += plain;
                if bytes.get(at) != Some(&opener) {
                    rest = bytes.get(at + 1..);
                    return Some(Field {
                        raw: &bytes[..at],
                        start: unescaped.is_none().then_some(start),
                        value: unescaped.map_or(Cow::Borrowed(&bytes[..at]), Cow::Owned),
                    });
                }
                let out = unescaped.get_or_insert_with(|| bytes[..at].to_vec());
                at += match csv {
                    Some(csv) => unquote(&bytes[at..], csv, out),
                    None => unescape(&bytes[at..], out),
                };
            }
        },
    )
}

/// Up to the first of either byte. Most fields end within a word, which is sooner than `memchr` could begin.
fn plain_length(bytes: &[u8], one: u8, other: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The lowest bit that is set is in the first byte that is equal.
    let marks = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    let (words, rest) = bytes.as_chunks();
    for (place, &word) in words.iter().enumerate() {
        let found = marks(u64::from_le_bytes(word), one) | marks(u64::from_le_bytes(word), other);
        if found != 0 {
            return place * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8
        + rest
            .iter()
            .position(|&byte| byte == one || byte == other)
            .unwrap_or(rest.len())
}

/// The first field's value, if it has quotes at its ends and nothing to undo between them.
fn simply_quoted(bytes: &[u8], csv: Quoting, delimiter: u8) -> Option<&[u8]> {
    let rest = bytes.strip_prefix(&[csv.quote])?;
    let (inner, after) = rest.split_at(memchr::memchr2(csv.quote, csv.escape, rest)?);
    (after == [csv.quote] || after.starts_with(&[csv.quote, delimiter]) && delimiter != csv.escape)
        .then_some(inner)
}

/// Each of these two appends what its sequence stands for, and returns the sequence's length.
fn unquote(bytes: &[u8], csv: Quoting, out: &mut Vec<u8>) -> usize {
    let length = csv.quoted_length(bytes).unwrap_or(bytes.len());
    let mut inner = bytes[..length - 1].iter().skip(1).copied().peekable();
    while let Some(byte) = inner.next() {
        out.push(
            inner
                .next_if(|&next| byte == csv.escape && (next == csv.quote || next == csv.escape))
                .unwrap_or(byte),
        );
    }
    length
}

fn unescape(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    let number = |from: usize, radix: u32, most_digits: usize| {
        let digits = bytes[from..]
            .iter()
            .take(most_digits)
            .map_while(|&digit| char::from(digit).to_digit(radix));
        digits.fold((0_u8, from), |(value, length), digit| {
            ((u32::from(value) * radix + digit) as u8, length + 1)
        })
    };
    let (byte, length) = match bytes[1..] {
        [] => return 1,
        [b'0'..=b'7', ..] => number(1, 8, 3),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => number(2, 16, 2),
        [letter, ..] => (
            super::encode::ESCAPES
                .iter()
                .find(|&&(_, own)| own == letter)
                .map_or(letter, |&(control, _)| control),
            2,
        ),
    };
    out.push(byte);
    length
}
