//! Writes values as text.

use std::borrow::Cow;
use std::fmt::{self, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use covey_storage::values::{Decimal, SqlType};
use itertools::Itertools;
use uuid::Uuid;

use super::record::Record;
use super::{ColumnBuilder, Style, array, bytea, datetime, float, interval, numeric};
use crate::error::{Error, Result};

/// Matches the types whose stored text is their output. It is a pattern, so that matches that use
/// it stay exhaustive.
#[macro_export]
macro_rules! shown_as_stored {
    () => {
        SqlType::Text
            | SqlType::Varchar(_)
            | SqlType::Char(None)
            | SqlType::Name
            | SqlType::Letter
            | SqlType::Json
            | SqlType::Jsonb
            | SqlType::Opaque(_)
    };
}

#[inline]
pub(super) fn value_at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
    array.as_primitive::<T>().value(row)
}

/// Writes a row's value, which must not be NULL.
pub fn write_text(
    out: &mut impl Write,
    array: &dyn Array,
    row: usize,
    sql_type: SqlType,
    style: &Style,
) -> fmt::Result {
    let text = || array.as_string_view().value(row);
    let bytes = || array.as_binary_view().value(row);
    match sql_type {
        SqlType::Boolean => {
            let is_true = array.as_boolean().value(row);
            out.write_char(if is_true { 't' } else { 'f' })
        }
        SqlType::SmallInt => write_integer(out, value_at::<Int16Type>(array, row)),
        SqlType::Integer => write_integer(out, value_at::<Int32Type>(array, row)),
        SqlType::BigInt | SqlType::Oid => write_integer(out, value_at::<Int64Type>(array, row)),
        SqlType::Real => {
            let value = value_at::<Float32Type>(array, row);
            float::write(out, value, f32::DIGITS, style.extra_float_digits)
        }
        SqlType::Double => {
            let value = value_at::<Float64Type>(array, row);
            float::write(out, value, f64::DIGITS, style.extra_float_digits)
        }
        SqlType::Numeric(_) => numeric::write(out, &Decimal::at(array, row)),
        SqlType::Char(Some(length)) => write_padded(out, text(), length as usize),
        shown_as_stored!() => out.write_str(text()),
        SqlType::Reg(_) | SqlType::Array(_) | SqlType::Vector(_) | SqlType::Record(_) => {
            let output = restyled(text(), sql_type, style).map_err(|_| fmt::Error)?;
            out.write_str(&output)
        }
        SqlType::Bytes if style.escapes_bytes => bytea::write_escaped(out, bytes(), b' '..=b'~'),
        SqlType::Bytes => write!(out, "\\x{}", hex::encode(bytes())),
        SqlType::Uuid => {
            let uuid = Uuid::from_slice(bytes()).map_err(|_| fmt::Error)?;
            write!(out, "{uuid}")
        }
        SqlType::Date => datetime::write_date(out, value_at::<Date32Type>(array, row), style),
        SqlType::Time(_) => {
            let micros = value_at::<Int64Type>(array, row);
            datetime::write_clock(out, micros.unsigned_abs())
        }
        SqlType::Timestamp(_) => {
            let micros = value_at::<TimestampMicrosecondType>(array, row);
            datetime::write_timestamp(out, micros, None, style)
        }
        SqlType::TimestampTz(_) => {
            let micros = value_at::<TimestampMicrosecondType>(array, row);
            datetime::write_timestamp(out, micros, Some(style.zone), style)
        }
        SqlType::Interval(_) => {
            let value = value_at::<IntervalMonthDayNanoType>(array, row);
            interval::write(out, value.into(), style.intervals)
        }
    }
}

fn write_integer(out: &mut impl Write, value: impl itoa::Integer) -> fmt::Result {
    out.write_str(itoa::Buffer::new().format(value))
}

fn write_padded(out: &mut impl Write, text: &str, length: usize) -> fmt::Result {
    out.write_str(text)?;
    for _ in text.chars().count()..length {
        out.write_char(' ')?;
    }
    Ok(())
}

/// Gives a row's value as the text that an array or a record keeps of it.
pub fn element_text(array: &dyn Array, row: usize, sql_type: SqlType) -> Result<Cow<'_, str>> {
    let needs_padding = matches!(sql_type, SqlType::Char(Some(_)));
    if !needs_padding && let Some(texts) = array.as_string_view_opt() {
        return Ok(texts.value(row).into());
    }
    let mut text = String::new();
    write_text(&mut text, array, row, sql_type, &Style::STORED).map_err(Error::bug)?;
    Ok(text.into())
}

/// Turns the stored text of a value into the text that is output in the given style.
pub fn restyled<'t>(text: &'t str, sql_type: SqlType, style: &Style) -> Result<Cow<'t, str>> {
    let mut out = String::new();
    match sql_type {
        SqlType::Vector(_) => {
            let elements = array::Array::parse(text)?.elements;
            out = elements.iter().flatten().join(" ");
        }
        _ if is_output_as_stored(sql_type.element().unwrap_or(sql_type), style) => {
            return Ok(text.into());
        }
        // The stored text is the OID, a space and the name.
        SqlType::Reg(_) => return Ok(text.split_once(' ').map_or(text, |(_, name)| name).into()),
        SqlType::Array(element) => {
            let restyle = |text: &str| Ok(restyled(text, *element.sql_type, style)?.into());
            out = array::Array::parse(text)?.try_map(restyle)?.to_string();
        }
        SqlType::Record(_) => {
            let record = Record::from_stored(text)?;
            record.write(&mut out, style).map_err(Error::bug)?;
        }
        _ => {
            let value = ColumnBuilder::parse_one(text, sql_type, &Style::STORED)?;
            write_text(&mut out, &value, 0, sql_type, style).map_err(Error::bug)?;
        }
    }
    Ok(out.into())
}

fn is_output_as_stored(sql_type: SqlType, style: &Style) -> bool {
    match sql_type {
        SqlType::Reg(_) | SqlType::Record(_) => false,
        SqlType::Numeric(_) => true,
        _ => sql_type.is_text() || sql_type.is_integer() || style.writes_like_stored(),
    }
}

/// Gives a row's value as the detail of an error shows it, which is cut short if it is long.
pub fn shown(array: &dyn Array, row: usize, sql_type: SqlType) -> String {
    const MAX_BYTES: usize = 64;
    let mut text = String::new();
    if array.is_null(row) || write_text(&mut text, array, row, sql_type, &Style::STORED).is_err() {
        return "null".into();
    }
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text.push_str("...");
    }
    text
}
