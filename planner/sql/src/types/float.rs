use std::fmt::{self, Display, LowerExp, Write};
use std::str::FromStr;

use covey_storage::values::SqlType;

use super::invalid_syntax;
use crate::error::{Result, SqlState, bail};

/// Arrow orders a NaN by its sign and payload. PostgreSQL has only one, above every number.
pub fn canonical(value: f64) -> f64 {
    if value.is_nan() {
        f64::NAN.abs()
    } else {
        value
    }
}

pub fn parse<T: FromStr + Copy + Into<f64>>(text: &str, sql_type: SqlType) -> Result<T> {
    let trimmed = text.trim_ascii();
    let trimmed = if trimmed.eq_ignore_ascii_case("-nan") {
        "nan"
    } else {
        trimmed
    };
    let parsed: T = trimmed.parse().map_err(|_| {
        invalid_syntax(
            SqlState::INVALID_TEXT_REPRESENTATION,
            &sql_type.name(),
            text,
        )
    })?;
    let value: f64 = parsed.into();
    let has_magnitude = || {
        trimmed
            .bytes()
            .take_while(|byte| !byte.is_ascii_alphabetic())
            .any(|byte| matches!(byte, b'1'..=b'9'))
    };
    if (value == 0.0 || value.is_infinite()) && has_magnitude() {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "\"{text}\" is out of range for type {sql_type}"
        );
    }
    Ok(parsed)
}

/// The shortest text that reads back the same, unless `extra_digits` is below 1. The type has `digits` for certain.
pub(super) fn write<T: Copy + Into<f64> + Display + LowerExp>(
    out: &mut dyn Write,
    value: T,
    digits: u32,
    extra_digits: i8,
) -> fmt::Result {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        return out.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    }
    if extra_digits < 1 && !wide.is_nan() {
        let digits = digits.saturating_add_signed(extra_digits.into()).max(1);
        let rounded: f64 = format!("{wide:.0$e}", digits as usize - 1)
            .parse()
            .map_err(|_| fmt::Error)?;
        return write::<f64>(
            out,
            if rounded.is_finite() { rounded } else { wide },
            digits,
            1,
        );
    }
    let scientific = format!("{value:e}");
    let parts = scientific
        .split_once('e')
        .and_then(|(mantissa, exponent)| Some((mantissa, exponent.parse::<i32>().ok()?)));
    match parts {
        Some((mantissa, exponent)) if !(-4..digits.cast_signed()).contains(&exponent) => {
            write!(out, "{mantissa}e{exponent:+03}")
        }
        _ => write!(out, "{value}"),
    }
}
