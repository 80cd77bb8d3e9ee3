//! `numeric` as 38 decimal digits with a scale that is fixed by the type.

use std::fmt::{self, Write};

use covey_storage::values::{Numeric, Places};

use super::invalid_syntax;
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

/// The significant digits that PostgreSQL gives a quotient.
const QUOTIENT_DIGITS: i32 = 16;

pub fn ten_to(exponent: u8) -> i128 {
    POWERS_OF_TEN[usize::from(exponent)]
}

pub fn overflow(precision: u8, scale: u8) -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error("numeric field overflow").with_detail(format!(
        "A field with precision {precision}, scale {scale} must round to an absolute value less than 10^{}.",
        precision - scale
    ))
}

pub fn too_many_places(scale: u8) -> Error {
    (SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!(
        "value has more than the {scale} decimal places that numeric keeps"
    )))
    .with_hint("Declare a precision and scale, or round the value.")
}

/// Divides, rounding halves away from zero.
pub fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let (quotient, remainder) = (dividend / divisor, (dividend % divisor).unsigned_abs());
    let is_half_or_more = remainder >= divisor.unsigned_abs() - remainder;
    quotient + i128::from(is_half_or_more) * dividend.signum() * divisor.signum()
}

/// The place and value of a number's first digit in base 10,000, in which PostgreSQL reckons.
pub fn leading_group(value: i128, scale: u8) -> (i32, i128) {
    let Some(log) = value.unsigned_abs().checked_ilog10() else {
        return (0, 0);
    };
    let weight = (log.cast_signed() - i32::from(scale)).div_euclid(4);
    let shift = weight * 4 + i32::from(scale);
    let power = ten_to(shift.unsigned_abs() as u8);
    (
        weight,
        if shift >= 0 {
            value.abs() / power
        } else {
            value.abs() * power
        },
    )
}

/// The decimal places of a quotient whose first group has this weight.
pub fn quotient_places(weight: i32) -> u8 {
    (QUOTIENT_DIGITS - weight * 4).clamp(0, u8::MAX.into()) as u8
}

/// A number as it was written: `digits` times ten to the `exponent`.
pub struct Written<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let digits = |bytes: &'a [u8]| {
            bytes.split_at(
                bytes
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit())
                    .count(),
            )
        };
        let (is_negative, unsigned) = match text.trim_ascii().as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let (whole, rest) = digits(unsigned);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let exponent = match rest {
            [] => Some(0),
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent)
                .ok()
                .and_then(|text| text.parse::<i32>().ok()),
            _ => None,
        };
        match exponent {
            Some(exponent) if whole.len() + fraction.len() > 0 => Ok(Self {
                is_negative,
                whole,
                fraction,
                exponent: i64::from(exponent) - fraction.len() as i64,
            }),
            _ if ["nan", "inf", "infinity"]
                .iter()
                .any(|word| unsigned.eq_ignore_ascii_case(word.as_bytes())) =>
            {
                Err(
                    Error::unsupported(format_args!("the numeric value \"{text}\""))
                        .with_hint("Use double precision."),
                )
            }
            _ => Err(invalid_syntax(
                SqlState::INVALID_TEXT_REPRESENTATION,
                "numeric",
                text,
            )),
        }
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole
            .iter()
            .chain(self.fraction)
            .map(|digit| digit - b'0')
    }

    /// The narrowest type that holds it as written.
    pub fn natural_type(&self) -> Result<Numeric> {
        let significant = self.digits().skip_while(|&digit| digit == 0).count() as i64;
        let whole = if significant == 0 {
            0
        } else {
            (significant + self.exponent).max(0)
        };
        let scale = (-self.exponent).max(0);
        if whole + scale > Numeric::MAX_DIGITS.into() {
            let error =
                SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error("value overflows numeric format");
            return Err(
                error.with_detail(format!("A numeric holds {} digits.", Numeric::MAX_DIGITS))
            );
        }
        Ok(Numeric {
            precision: (whole + scale).max(1) as u8,
            scale: scale as u8,
            places: Places::AtLeast(scale as u8),
        })
    }

    /// Rounds to a declared scale. Any other type refuses a value that it cannot hold exactly.
    pub fn fit(&self, numeric: Numeric) -> Result<i128> {
        let (value, is_exact) = self.round(numeric.precision, numeric.scale)?;
        if is_exact || numeric.places == Places::Declared {
            Ok(value)
        } else {
            Err(too_many_places(numeric.scale))
        }
    }

    /// The value at this scale, and whether it is exact.
    pub fn round(&self, precision: u8, scale: u8) -> Result<(i128, bool)> {
        let limit = ten_to(precision);
        let shift = self.exponent + i64::from(scale);
        // The commonest values lose no digit, and fit 64 bits.
        if shift >= 0 && (self.whole.len() + self.fraction.len()) as i64 + shift <= 18 {
            let append = |value: i64, digit: &u8| value * 10 + i64::from(digit - b'0');
            let digits = self
                .fraction
                .iter()
                .fold(self.whole.iter().fold(0, append), append);
            let value = i128::from(digits * ten_to(shift as u8) as i64);
            return if value < limit {
                Ok((if self.is_negative { -value } else { value }, true))
            } else {
                Err(overflow(precision, scale))
            };
        }
        let kept = (self.whole.len() + self.fraction.len()) as i64 + shift.min(0);
        let (mut value, mut is_exact) = (0_i128, true);
        for (position, digit) in (0..).zip(self.digits()) {
            if position < kept {
                if value >= POWERS_OF_TEN[Numeric::MAX_DIGITS as usize - 1] {
                    return Err(overflow(precision, scale));
                }
                value = value * 10 + i128::from(digit);
            } else {
                value += i128::from(position == kept && digit >= 5);
                is_exact &= digit == 0;
            }
        }
        if shift > 0 && value != 0 {
            value = POWERS_OF_TEN
                .get(shift as usize)
                .and_then(|power| value.checked_mul(*power))
                .unwrap_or(limit);
        }
        if value >= limit {
            return Err(overflow(precision, scale));
        }
        Ok((if self.is_negative { -value } else { value }, is_exact))
    }
}

pub(super) fn write(out: &mut impl Write, value: i128, numeric: Numeric) -> fmt::Result {
    let scale = usize::from(numeric.scale);
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    let places = match numeric.places {
        Places::Quotient(least) => {
            let weight = if value == 0 {
                -1
            } else {
                leading_group(value, numeric.scale).0
            };
            // Zeros past the scale would claim digits that were never worked out.
            least.max(quotient_places(weight).min(numeric.scale))
        }
        _ => numeric.least_places(),
    };
    out.write_str(if value < 0 { "-" } else { "" })?;
    out.write_str(if whole.is_empty() { "0" } else { whole })?;
    let significant = fraction.trim_end_matches('0');
    let leading_zeros = if significant.is_empty() {
        0
    } else {
        scale - fraction.len()
    };
    out.write_str(if places > 0 || !significant.is_empty() {
        "."
    } else {
        ""
    })?;
    (0..leading_zeros).try_for_each(|_| out.write_char('0'))?;
    out.write_str(significant)?;
    (leading_zeros + significant.len()..places.into()).try_for_each(|_| out.write_char('0'))
}
