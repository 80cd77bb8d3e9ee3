//! The type `numeric`: its limits, its text, its arithmetic, and how a value is fitted to a type.

pub mod arithmetic;
mod builder;
mod literal;
pub mod transcendental;

use std::fmt::{self, Write};

use bigdecimal::BigDecimal;
use covey_storage::values::decimal::POWERS_OF_TEN;
use covey_storage::values::{Decimal, Numeric, SmallDecimal};

use self::arithmetic::Rounding;
pub use self::builder::NumericBuilder;
pub use self::literal::parse;
use crate::error::{Error, Result, SqlState};

/// A value may have this many digits before its point, and this many after it.
pub const MAX_WHOLE_DIGITS: i64 = 131_072;
pub const MAX_SCALE: u16 = 16_383;

#[inline]
pub fn ten_to(exponent: u8) -> i128 {
    POWERS_OF_TEN[usize::from(exponent)]
}

/// Makes the error for a value that is past the limits of any numeric.
pub fn too_large() -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error("value overflows numeric format")
}

/// Makes a value of a number with its scale, if that is within the limits. A number with a huge
/// exponent is refused before it is written out.
pub fn checked(number: BigDecimal) -> Result<Decimal> {
    let scale = number.fractional_digit_count();
    if scale > MAX_SCALE.into() {
        return Err(too_large());
    }
    let (unscaled, _) = number.as_bigint_and_scale();
    let bit_count = unscaled.bits() as i64;
    if bit_count == 0 {
        return Ok(Decimal::from_big(BigDecimal::new(0.into(), scale.max(0))));
    }
    // Counting digits is slow, and a digit takes more than three bits.
    let may_be_too_large = (bit_count / 3 + 1).saturating_sub(scale) > MAX_WHOLE_DIGITS;
    if may_be_too_large && (number.digits() as i64).saturating_sub(scale) > MAX_WHOLE_DIGITS {
        return Err(too_large());
    }
    Ok(Decimal::from_big(number))
}

/// Rounds a value to a type's scale, and checks it against the type's precision.
pub fn fit(value: Decimal, numeric: Numeric) -> Result<Decimal> {
    let (precision, scale) = match numeric {
        Numeric::Bare => return Ok(value),
        Numeric::Declared { precision, scale } => (precision.into(), scale.into()),
        Numeric::Computed(_) if !value.is_finite() => return Ok(value),
        Numeric::Computed(digits) => (digits.precision.into(), digits.scale.into()),
    };
    let rounded = arithmetic::round(&value, scale, Rounding::HalfAwayFromZero)?;
    let max_whole_digits = i64::from(precision) - i64::from(scale);
    let is_within = match &rounded {
        Decimal::NaN | Decimal::Small(SmallDecimal { unscaled: 0, .. }) => true,
        Decimal::Small(small) => {
            let max_digits = max_whole_digits + i64::from(small.scale);
            let limit = POWERS_OF_TEN.get(max_digits as usize);
            limit.is_none_or(|&limit| small.unscaled.abs() < limit)
        }
        Decimal::Large(number) => {
            number.digits() as i64 - number.fractional_digit_count() <= max_whole_digits
        }
        Decimal::Infinity | Decimal::NegativeInfinity => false,
    };
    if is_within {
        Ok(rounded)
    } else {
        Err(field_overflow(precision, scale, rounded.is_finite()))
    }
}

fn field_overflow(precision: i32, scale: i32, is_finite: bool) -> Error {
    let rule = match precision - scale {
        _ if !is_finite => "cannot hold an infinite value".into(),
        0 => "must round to an absolute value less than 1".into(),
        whole_digits => format!("must round to an absolute value less than 10^{whole_digits}"),
    };
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE
        .error("numeric field overflow")
        .with_detail(format!(
            "A field with precision {precision}, scale {scale} {rule}."
        ))
}

pub fn write(out: &mut impl Write, value: &Decimal) -> fmt::Result {
    match value {
        Decimal::Small(small) => write_small(out, *small),
        Decimal::Large(number) => number.write_plain_string(out),
        Decimal::Infinity => out.write_str("Infinity"),
        Decimal::NegativeInfinity => out.write_str("-Infinity"),
        Decimal::NaN => out.write_str("NaN"),
    }
}

pub fn to_text(value: &Decimal) -> String {
    let mut text = String::new();
    write(&mut text, value).expect("a string takes any text");
    text
}

fn write_small(
    out: &mut impl Write,
    SmallDecimal { unscaled, scale }: SmallDecimal,
) -> fmt::Result {
    let scale = usize::from(scale);
    let mut buffer = itoa::Buffer::new();
    // Formatting 64 bits is much the quicker.
    let digits = match u64::try_from(unscaled.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(unscaled.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if unscaled < 0 {
        out.write_char('-')?;
    }
    out.write_str(if whole.is_empty() { "0" } else { whole })?;
    if scale == 0 {
        return Ok(());
    }
    out.write_char('.')?;
    for _ in fraction.len()..scale {
        out.write_char('0')?;
    }
    out.write_str(fraction)
}
