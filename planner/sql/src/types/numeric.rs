//! The type `numeric`, as 38 decimal digits with a scale that is fixed by the type.

use std::fmt::{self, Write};

use covey_storage::values::{DisplayScale, Numeric};

use super::invalid_text;
use crate::error::{Error, Result, SqlState};

pub const POWERS_OF_TEN: [i128; Numeric::MAX_DIGITS as usize + 1] = {
    let mut powers = [1; Numeric::MAX_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// PostgreSQL gives a quotient this many significant digits.
const QUOTIENT_DIGITS: i32 = 16;
/// Every number of this many digits fits an `i64`.
const MAX_I64_DIGITS: i64 = 18;

pub fn ten_to(exponent: u8) -> i128 {
    POWERS_OF_TEN[usize::from(exponent)]
}

pub fn overflow(precision: u8, scale: u8) -> Error {
    let whole_digits = precision - scale;
    let detail = format!(
        "A field with precision {precision}, scale {scale} must round to an absolute value \
         less than 10^{whole_digits}."
    );
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE
        .error("numeric field overflow")
        .with_detail(detail)
}

pub fn too_many_places(scale: u8) -> Error {
    let message = format!("value has more than the {scale} decimal places that numeric keeps");
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE
        .error(message)
        .with_hint("Declare a precision and scale, or round the value.")
}

/// Divides, rounding halves away from zero.
pub fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let quotient = dividend / divisor;
    let remainder = (dividend % divisor).unsigned_abs();
    let is_half_or_more = remainder >= divisor.unsigned_abs() - remainder;
    quotient + i128::from(is_half_or_more) * dividend.signum() * divisor.signum()
}

/// Gives the weight and the value of a number's first group. PostgreSQL reckons in base 10,000: a
/// group is a digit in that base, and its weight is its power of 10,000.
pub fn leading_group(value: i128, scale: u8) -> (i32, i128) {
    let Some(log) = value.unsigned_abs().checked_ilog10() else {
        return (0, 0);
    };
    let weight = (log.cast_signed() - i32::from(scale)).div_euclid(4);
    let shift = weight * 4 + i32::from(scale);
    let power = ten_to(shift.unsigned_abs() as u8);
    let group = if shift >= 0 {
        value.abs() / power
    } else {
        value.abs() * power
    };
    (weight, group)
}

/// Gives the decimal places of a quotient whose first group has this weight.
pub fn quotient_places(weight: i32) -> u8 {
    (QUOTIENT_DIGITS - weight * 4).clamp(0, u8::MAX.into()) as u8
}

/// This is a number as it was written. Its magnitude is the digits of `whole` and `fraction`, read
/// as one integer, times ten to the `exponent`.
pub struct DecimalLiteral<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

/// This is a number's absolute value at some scale.
struct Magnitude {
    unscaled: i128,
    is_exact: bool,
}

/// Splits off the digits with which the bytes begin.
fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    let digit_count = bytes
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    bytes.split_at(digit_count)
}

/// Parses what follows the digits of a number, which may be nothing.
fn parse_exponent(suffix: &[u8]) -> Option<i32> {
    match suffix {
        [] => Some(0),
        [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok(),
        _ => None,
    }
}

fn is_special_value(word: &[u8]) -> bool {
    ["nan", "inf", "infinity"]
        .iter()
        .any(|special| word.eq_ignore_ascii_case(special.as_bytes()))
}

impl<'a> DecimalLiteral<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let (is_negative, unsigned) = match text.trim_ascii().as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = match rest {
            [b'.', after_point @ ..] => split_digits(after_point),
            _ => (&[][..], rest),
        };
        if let Some(exponent) = parse_exponent(suffix)
            && whole.len() + fraction.len() > 0
        {
            return Ok(Self {
                is_negative,
                whole,
                fraction,
                exponent: i64::from(exponent) - fraction.len() as i64,
            });
        }
        if is_special_value(unsigned) {
            let error = Error::unsupported(format_args!("the numeric value \"{text}\""));
            return Err(error.with_hint("Use double precision."));
        }
        Err(invalid_text("numeric", text))
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole
            .iter()
            .chain(self.fraction)
            .map(|digit| digit - b'0')
    }

    fn digit_count(&self) -> i64 {
        (self.whole.len() + self.fraction.len()) as i64
    }

    /// Gives the narrowest type that holds the number as it was written.
    pub fn natural_type(&self) -> Result<Numeric> {
        let significant_digits = self.digits().skip_while(|&digit| digit == 0).count() as i64;
        let whole_digits = if significant_digits == 0 {
            0
        } else {
            (significant_digits + self.exponent).max(0)
        };
        let scale = (-self.exponent).max(0);
        let precision = whole_digits + scale;
        if precision > Numeric::MAX_DIGITS.into() {
            return Err(SqlState::NUMERIC_VALUE_OUT_OF_RANGE
                .error("value overflows numeric format")
                .with_detail(format!("A numeric holds {} digits.", Numeric::MAX_DIGITS)));
        }
        Ok(Numeric {
            precision: precision.max(1) as u8,
            scale: scale as u8,
            display_scale: DisplayScale::AtLeast(scale as u8),
        })
    }

    /// Rounds to a declared scale. Any other type refuses a value that it cannot hold exactly.
    pub fn fit(&self, numeric: Numeric) -> Result<i128> {
        let (value, is_exact) = self.round(numeric.precision, numeric.scale)?;
        if is_exact || numeric.display_scale == DisplayScale::Declared {
            Ok(value)
        } else {
            Err(too_many_places(numeric.scale))
        }
    }

    /// Gives the unscaled value at this scale, and whether it is exact.
    pub fn round(&self, precision: u8, scale: u8) -> Result<(i128, bool)> {
        let shift = self.exponent + i64::from(scale);
        // The commonest values lose no digit, and fit 64 bits.
        let magnitude = if shift >= 0 && self.digit_count() + shift <= MAX_I64_DIGITS {
            Some(self.small_magnitude(shift as u8))
        } else {
            self.rounded_magnitude(shift)
        };
        match magnitude {
            Some(Magnitude { unscaled, is_exact }) if unscaled < ten_to(precision) => {
                let value = if self.is_negative {
                    -unscaled
                } else {
                    unscaled
                };
                Ok((value, is_exact))
            }
            _ => Err(overflow(precision, scale)),
        }
    }

    #[inline]
    fn small_magnitude(&self, shift: u8) -> Magnitude {
        let append = |value: i64, digit: &u8| value * 10 + i64::from(digit - b'0');
        let whole = self.whole.iter().fold(0, append);
        let digits = self.fraction.iter().fold(whole, append);
        Magnitude {
            unscaled: i128::from(digits * ten_to(shift) as i64),
            is_exact: true,
        }
    }

    /// Multiplies the digits by ten to the `shift`, and rounds. Returns `None` on an overflow.
    fn rounded_magnitude(&self, shift: i64) -> Option<Magnitude> {
        let kept_count = self.digit_count() + shift.min(0);
        let mut unscaled = 0_i128;
        let mut is_exact = true;
        for (position, digit) in (0..).zip(self.digits()) {
            if position < kept_count {
                if unscaled >= ten_to(Numeric::MAX_DIGITS - 1) {
                    return None;
                }
                unscaled = unscaled * 10 + i128::from(digit);
            } else {
                let rounds_up = position == kept_count && digit >= 5;
                unscaled += i128::from(rounds_up);
                is_exact &= digit == 0;
            }
        }
        if shift > 0 && unscaled != 0 {
            unscaled = unscaled.checked_mul(*POWERS_OF_TEN.get(shift as usize)?)?;
        }
        Some(Magnitude { unscaled, is_exact })
    }
}

pub(super) fn write(out: &mut impl Write, value: i128, numeric: Numeric) -> fmt::Result {
    let scale = usize::from(numeric.scale);
    let mut buffer = itoa::Buffer::new();
    // Formatting 64 bits is much the quicker.
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if value < 0 {
        out.write_char('-')?;
    }
    out.write_str(if whole.is_empty() { "0" } else { whole })?;

    let min_places = usize::from(min_shown_places(value, numeric));
    let significant = fraction.trim_end_matches('0');
    if min_places == 0 && significant.is_empty() {
        return Ok(());
    }
    let leading_zeros = if significant.is_empty() {
        0
    } else {
        scale - fraction.len()
    };
    let trailing_zeros = min_places.saturating_sub(leading_zeros + significant.len());
    out.write_char('.')?;
    write_zeros(out, leading_zeros)?;
    out.write_str(significant)?;
    write_zeros(out, trailing_zeros)
}

/// Says how many decimal places are written even if they are zeros.
fn min_shown_places(value: i128, numeric: Numeric) -> u8 {
    let DisplayScale::Quotient(min_places) = numeric.display_scale else {
        return numeric.min_display_scale();
    };
    let weight = if value == 0 {
        -1
    } else {
        let (weight, _) = leading_group(value, numeric.scale);
        weight
    };
    // Zeros past the scale would claim digits that were never worked out.
    min_places.max(quotient_places(weight).min(numeric.scale))
}

fn write_zeros(out: &mut impl Write, count: usize) -> fmt::Result {
    for _ in 0..count {
        out.write_char('0')?;
    }
    Ok(())
}
