//! Reads the text of a `numeric`.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use covey_storage::values::{Decimal, SmallDecimal};

use super::{MAX_SCALE, MAX_WHOLE_DIGITS, checked, too_large};
use crate::error::Result;
use crate::types::invalid_text;

/// Every number of this many digits fits an `i64`.
const MAX_I64_DIGITS: usize = 18;

/// Reads a value, which keeps the decimal places that it is written with.
pub fn parse(text: &str) -> Result<Decimal> {
    let trimmed = text.trim_ascii().as_bytes();
    if let Some(small) = parse_plain(trimmed) {
        return Ok(Decimal::Small(small));
    }
    if trimmed.eq_ignore_ascii_case(b"nan") {
        return Ok(Decimal::NaN);
    }
    let (is_negative, unsigned) = split_sign(trimmed);
    if unsigned.eq_ignore_ascii_case(b"inf") || unsigned.eq_ignore_ascii_case(b"infinity") {
        return Ok(if is_negative {
            Decimal::NegativeInfinity
        } else {
            Decimal::Infinity
        });
    }

    let (whole, rest) = split_digits(unsigned);
    let (fraction, suffix) = match rest {
        [b'.', after_point @ ..] => split_digits(after_point),
        _ => (&[][..], rest),
    };
    let digits = [whole, fraction].concat();
    let exponent = match parse_exponent(suffix) {
        Some(exponent) if !digits.is_empty() => exponent,
        _ => return Err(invalid_text("numeric", text)),
    };
    // Reading digits takes quadratic time, so too many are refused first.
    let leading_zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
    let significant = &digits[leading_zeros..];
    let is_huge_exponent = exponent.unsigned_abs() >= (i32::MAX / 2) as u64;
    if is_huge_exponent || significant.len() as i64 > MAX_WHOLE_DIGITS + i64::from(MAX_SCALE) {
        return Err(too_large());
    }
    let magnitude = BigInt::parse_bytes(significant, 10).unwrap_or_default();
    let unscaled = if is_negative { -magnitude } else { magnitude };
    checked(BigDecimal::new(unscaled, fraction.len() as i64 - exponent))
}

/// Reads the commonest numbers quickly: those of a few digits, with no exponent and no spaces.
#[inline]
pub(super) fn parse_plain(bytes: &[u8]) -> Option<SmallDecimal> {
    let (is_negative, unsigned) = split_sign(bytes);
    let (whole, rest) = split_digits(unsigned);
    let fraction = match rest {
        [] => rest,
        [b'.', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => fraction,
        _ => return None,
    };
    if !(1..=MAX_I64_DIGITS).contains(&(whole.len() + fraction.len())) {
        return None;
    }
    let append = |value: i64, digit: &u8| value * 10 + i64::from(digit - b'0');
    let magnitude = fraction.iter().fold(whole.iter().fold(0, append), append);
    Some(SmallDecimal {
        unscaled: if is_negative { -magnitude } else { magnitude }.into(),
        scale: fraction.len() as u16,
    })
}

/// Says whether the bytes begin with a minus, and gives what follows any sign.
#[inline]
fn split_sign(bytes: &[u8]) -> (bool, &[u8]) {
    match bytes {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

/// Splits off the digits with which the bytes begin.
#[inline]
fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    let digit_count = bytes
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    bytes.split_at(digit_count)
}

/// Parses what follows the digits of a number, which may be nothing. A huge exponent saturates.
fn parse_exponent(suffix: &[u8]) -> Option<i64> {
    let written = match suffix {
        [] => return Some(0),
        [b'e' | b'E', written @ ..] => written,
        _ => return None,
    };
    let (is_negative, digits) = split_sign(written);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let magnitude = digits.iter().fold(0_i64, |value, digit| {
        value
            .saturating_mul(10)
            .saturating_add((digit - b'0').into())
    });
    Some(if is_negative { -magnitude } else { magnitude })
}
