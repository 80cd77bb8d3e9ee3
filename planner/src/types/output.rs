//! Writes values as text.

use std::fmt::{self, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
    TimestampMicrosecondType,
};
use covey_storage::values::SqlType;

use super::{datetime, float, interval, numeric};

/// Writes a row's value, which is not NULL.
pub fn write_text(out: &mut impl Write, array: &dyn Array, row: usize, sql_type: SqlType) -> fmt::Result {
    match sql_type {
        SqlType::Boolean => out.write_char(if array.as_boolean().value(row) { 't' } else { 'f' }),
        SqlType::SmallInt => write!(out, "{}", array.as_primitive::<Int16Type>().value(row)),
        SqlType::Integer => write!(out, "{}", array.as_primitive::<Int32Type>().value(row)),
        SqlType::BigInt => write!(out, "{}", array.as_primitive::<Int64Type>().value(row)),
        SqlType::Real => float::write(out, array.as_primitive::<Float32Type>().value(row), f32::DIGITS),
        SqlType::Double => float::write(out, array.as_primitive::<Float64Type>().value(row), f64::DIGITS),
        SqlType::Numeric(numeric) => numeric::write(out, array.as_primitive::<Decimal128Type>().value(row), numeric),
        SqlType::Char(Some(length)) => {
            let text = array.as_string_view().value(row);
            out.write_str(text)?;
            (text.chars().count()..length as usize).try_for_each(|_| out.write_char(' '))
        }
        SqlType::Text | SqlType::Varchar(_) | SqlType::Char(None) => out.write_str(array.as_string_view().value(row)),
        SqlType::Date => datetime::write_date(out, array.as_primitive::<Date32Type>().value(row)),
        SqlType::Timestamp => {
            datetime::write_timestamp(out, array.as_primitive::<TimestampMicrosecondType>().value(row))
        }
        SqlType::Interval => interval::write(out, array.as_primitive::<IntervalMonthDayNanoType>().value(row).into()),
    }
}

/// A value as an error's detail has it.
pub(crate) fn shown(array: &dyn Array, row: usize, sql_type: SqlType) -> String {
    const MAX_BYTES: usize = 64;
    let mut text = String::new();
    if array.is_null(row) || write_text(&mut text, array, row, sql_type).is_err() {
        return "null".into();
    }
    if text.len() > MAX_BYTES { format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)]) } else { text }
}
