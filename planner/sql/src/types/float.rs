//! Reads and writes `real` and `double precision` as PostgreSQL does.

use std::fmt::{self, Display, LowerExp, Write};
use std::str::FromStr;

use covey_storage::values::SqlType;

use super::invalid_text;
use crate::error::{Result, bail};

/// Makes every NaN the same one. Arrow orders a NaN by its sign and payload, but PostgreSQL has
/// only one, above every number.
pub fn canonical(value: f64) -> f64 {
    if value.is_nan() {
        f64::NAN.abs()
    } else {
        value
    }
}

pub fn parse<T: FromStr + Copy + Into<f64>>(text: &str, sql_type: SqlType) -> Result<T> {
    let mut number = text.trim_ascii();
    if number.eq_ignore_ascii_case("-nan") {
        number = "nan";
    }
    let Ok(value) = number.parse::<T>() else {
        return Err(invalid_text(&sql_type.name(), text));
    };
    // Rust rounds a number that the type cannot hold to zero or infinity.
    let wide: f64 = value.into();
    if (wide == 0.0 || wide.is_infinite()) && has_nonzero_mantissa(number) {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "\"{text}\" is out of range for type {sql_type}"
        );
    }
    Ok(value)
}

fn has_nonzero_mantissa(number: &str) -> bool {
    number
        .bytes()
        .take_while(|byte| !byte.is_ascii_alphabetic())
        .any(|byte| matches!(byte, b'1'..=b'9'))
}

/// Writes the shortest text that reads back the same. If `extra_digits` is below 1, the value is
/// first rounded to that many digits more than `type_digits`, which its type holds for certain.
pub(super) fn write<T: Copy + Into<f64> + Display + LowerExp>(
    out: &mut dyn Write,
    value: T,
    type_digits: u32,
    extra_digits: i8,
) -> fmt::Result {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        return out.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    }
    if extra_digits >= 1 || wide.is_nan() {
        return write_shortest(out, value, type_digits);
    }
    let digits = type_digits
        .saturating_add_signed(extra_digits.into())
        .max(1);
    let places = digits as usize - 1;
    let rounded: f64 = format!("{wide:.places$e}")
        .parse()
        .map_err(|_| fmt::Error)?;
    // The greatest values round up to infinity.
    let shown = if rounded.is_finite() { rounded } else { wide };
    write_shortest(out, shown, digits)
}

/// A value is written with an exponent if it is tiny, or has more than `max_whole_digits`.
fn write_shortest<T: Copy + Into<f64> + Display + LowerExp>(
    out: &mut dyn Write,
    value: T,
    max_whole_digits: u32,
) -> fmt::Result {
    // Most values need no exponent, and their size tells so without formatting them. For the rest
    // the digits decide: the `real` that is written 0.0001 lies just below that.
    let wide: f64 = value.into();
    let plain_limit = 10_u64.pow(max_whole_digits) as f64;
    if (1e-4..plain_limit).contains(&wide.abs()) {
        return write!(out, "{value}");
    }
    let scientific = format!("{value:e}");
    if let Some((mantissa, exponent)) = scientific.split_once('e')
        && let Ok(exponent) = exponent.parse::<i32>()
        && !(-4..max_whole_digits.cast_signed()).contains(&exponent)
    {
        return write!(out, "{mantissa}e{exponent:+03}");
    }
    write!(out, "{value}")
}
