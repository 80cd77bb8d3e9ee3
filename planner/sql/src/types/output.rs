//! Writes values as text.

use std::borrow::Cow;
use std::fmt::{self, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use covey_storage::values::array::Arrays;
use covey_storage::values::jsonb::Jsonb;
use covey_storage::values::{Decimal, SqlType};
use uuid::Uuid;

use super::array::write_array;
use super::{Style, bytea, datetime, float, interval, json, numeric, record};
use crate::error::{Error, Result, SqlState};
use crate::interrupt;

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
            | SqlType::JsonPath
            | SqlType::Opaque(_)
    };
}

/// A small array or row can have a huge text, since a number may have many zeros, and each level of
/// nesting doubles the quotes.
const MAX_NESTED_TEXT_BYTES: usize = 256 << 20;

/// Fails once the text of one value is too long, or the statement is to stop.
struct Limited<'a> {
    out: &'a mut dyn Write,
    remaining_bytes: usize,
}

impl<'a> Limited<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            remaining_bytes: MAX_NESTED_TEXT_BYTES,
        }
    }
}

impl Write for Limited<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        interrupt::check().map_err(|_| fmt::Error)?;
        self.remaining_bytes = self
            .remaining_bytes
            .checked_sub(text.len())
            .ok_or(fmt::Error)?;
        self.out.write_str(text)
    }
}

/// Explains a failure of [`write_text`].
pub fn write_error(_: fmt::Error) -> Error {
    if let Err(interruption) = interrupt::check() {
        return interruption;
    }
    let megabytes = MAX_NESTED_TEXT_BYTES >> 20;
    let message = format!("the text of an array or a row may be at most {megabytes} MB");
    SqlState::PROGRAM_LIMIT_EXCEEDED.error(message)
}

#[inline]
pub(super) fn value_at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
    array.as_primitive::<T>().value(row)
}

/// Writes a row's value, which must not be NULL. The column may also be in member form. It fails
/// only for an array or a row, and [`write_error`] says why.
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
        SqlType::Jsonb => json::write_binary_as_text(out, Jsonb(bytes())),
        // The stored text is the OID, a space and the name.
        SqlType::Reg(_) => out.write_str(text().split_once(' ').map_or(text(), |(_, name)| name)),
        SqlType::Array(element) => write_array(
            &mut Limited::new(out),
            Arrays::of(array),
            row,
            *element.sql_type,
            style,
        ),
        SqlType::Vector(element) => write_vector(out, Arrays::of(array), row, *element.sql_type),
        SqlType::Record(rows) => record::write(&mut Limited::new(out), array, row, rows, style),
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

/// Gives the text that a row's value, which must not be NULL, is output as.
pub fn output_text<'a>(
    array: &'a dyn Array,
    row: usize,
    sql_type: SqlType,
    style: &Style,
) -> Result<Cow<'a, str>> {
    if matches!(sql_type, shown_as_stored!()) {
        return Ok(array.as_string_view().value(row).into());
    }
    let mut text = String::new();
    write_text(&mut text, array, row, sql_type, style).map_err(write_error)?;
    Ok(text.into())
}

/// Gives the text of a row's value in the stored style. A `reg*` value has its OID too, and a
/// vector is written as an array.
pub fn stored_text(array: &dyn Array, row: usize, sql_type: SqlType) -> Result<Cow<'_, str>> {
    match sql_type {
        SqlType::Reg(_) => Ok(array.as_string_view().value(row).into()),
        SqlType::Array(element) | SqlType::Vector(element) => {
            let element_type = match *element.sql_type {
                SqlType::Reg(_) => SqlType::Text,
                other => other,
            };
            output_text(array, row, element_type.array(), &Style::STORED)
        }
        _ => output_text(array, row, sql_type, &Style::STORED),
    }
}

fn write_vector(out: &mut dyn Write, vectors: Arrays, row: usize, element: SqlType) -> fmt::Result {
    let mut text = String::new();
    for index in vectors.range(row) {
        if !text.is_empty() {
            text.push(' ');
        }
        write_text(
            &mut text,
            vectors.elements(),
            index,
            element,
            &Style::STORED,
        )?;
    }
    out.write_str(&text)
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
