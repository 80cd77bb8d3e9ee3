//! The binary form of `numeric`.
//!
//! A number travels as groups, which are its digits in base 10,000. Before them come their count,
//! the weight (the first group's power of 10,000), the sign, and the number of decimal places.

use bytes::{Buf, BufMut, BytesMut};
use covey_storage::values::Decimal;

use crate::types::numeric::{self, MAX_SCALE};

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
/// A special value has one of these for its sign, and no groups.
const NAN: u16 = 0xc000;
const INFINITY: u16 = 0xd000;
const NEGATIVE_INFINITY: u16 = 0xf000;
/// PostgreSQL sends this as the places of an infinity.
const INFINITY_PLACES: u16 = 32;
const GROUP_DIGITS: usize = 4;
const GROUP_BASE: u16 = 10_000;

pub(super) fn write_numeric(out: &mut BytesMut, value: &Decimal) {
    let (sign, places) = match value {
        Decimal::NaN => (NAN, 0),
        Decimal::Infinity => (INFINITY, INFINITY_PLACES),
        Decimal::NegativeInfinity => (NEGATIVE_INFINITY, INFINITY_PLACES),
        finite => return write_finite(out, &numeric::to_text(finite)),
    };
    for field in [0, 0, sign, places] {
        out.put_u16(field);
    }
}

fn write_finite(out: &mut BytesMut, text: &str) {
    let (sign, text) = match text.strip_prefix('-') {
        Some(magnitude) => (NEGATIVE, magnitude),
        None => (POSITIVE, text),
    };
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let whole_width = whole.len().next_multiple_of(GROUP_DIGITS);
    let mut digits = "0".repeat(whole_width - whole.len()) + whole + fraction;
    digits += &"0".repeat(digits.len().next_multiple_of(GROUP_DIGITS) - digits.len());
    let groups: Vec<i16> = digits
        .as_bytes()
        .chunks(GROUP_DIGITS)
        .map(group_value)
        .collect();

    // Groups of zeros at either end are left out.
    let is_nonzero = |&group: &i16| group != 0;
    let start = groups.iter().position(is_nonzero).unwrap_or(0);
    let end = groups
        .iter()
        .rposition(is_nonzero)
        .map_or(0, |last| last + 1);
    let weight = (whole_width / GROUP_DIGITS) as isize - 1 - start as isize;

    out.put_u16((end - start) as u16);
    out.put_i16(weight as i16);
    out.put_u16(sign);
    out.put_i16(fraction.len() as i16);
    for &group in &groups[start..end] {
        out.put_i16(group);
    }
}

fn group_value(digits: &[u8]) -> i16 {
    digits
        .iter()
        .fold(0, |group, digit| group * 10 + i16::from(digit - b'0'))
}

/// Turns the binary form into text. Returns `None` if it is malformed.
pub(super) fn numeric_text(mut bytes: &[u8]) -> Option<String> {
    let group_count = bytes.try_get_u16().ok()?;
    let weight = bytes.try_get_i16().ok()?;
    let sign = bytes.try_get_u16().ok()?;
    let places = bytes.try_get_u16().ok()?;
    let sign = match sign {
        POSITIVE => "",
        NEGATIVE => "-",
        NAN => return Some("NaN".into()),
        INFINITY => return Some("Infinity".into()),
        NEGATIVE_INFINITY => return Some("-Infinity".into()),
        _ => return None,
    };
    if places > MAX_SCALE {
        return None;
    }
    let mut digits = String::from("0");
    for _ in 0..group_count {
        let group = bytes.try_get_u16().ok()?;
        if group >= GROUP_BASE {
            return None;
        }
        digits += &format!("{group:04}");
    }
    if !bytes.is_empty() {
        return None;
    }
    // The digits are padded or cut so that exactly `places` of them follow the point.
    let last_group_weight = isize::from(weight) + 1 - group_count as isize;
    let padding = last_group_weight * GROUP_DIGITS as isize + places as isize;
    let length = digits.len().saturating_add_signed(padding).max(1);
    digits.truncate(length);
    digits += &"0".repeat(length - digits.len());
    Some(format!("{sign}{digits}e-{places}"))
}
