//! Writes values as text.

use std::borrow::Cow;
use std::fmt::{self, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use covey_storage::values::SqlType;
use itertools::Itertools;

use super::record::Record;
use super::{ColumnBuilder, Style, array, bytea, datetime, float, interval, numeric};
use crate::error::{Error, Result};

/// The types whose stored text is their output. A pattern, so that matches on it stay exhaustive.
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

/// Writes a row's value, which is not NULL.
pub fn write_text(
    out: &mut impl Write,
    array: &dyn Array,
    row: usize,
    sql_type: SqlType,
    style: &Style,
) -> fmt::Result {
    let micros = || array.as_primitive::<TimestampMicrosecondType>().value(row);
    match sql_type {
        SqlType::Boolean => out.write_char(if array.as_boolean().value(row) {
            't'
        } else {
            'f'
        }),
        SqlType::SmallInt => {
            out.write_str(itoa::Buffer::new().format(array.as_primitive::<Int16Type>().value(row)))
        }
        SqlType::Integer => {
            out.write_str(itoa::Buffer::new().format(array.as_primitive::<Int32Type>().value(row)))
        }
        SqlType::BigInt | SqlType::Oid => {
            out.write_str(itoa::Buffer::new().format(array.as_primitive::<Int64Type>().value(row)))
        }
        SqlType::Real => float::write(
            out,
            array.as_primitive::<Float32Type>().value(row),
            f32::DIGITS,
            style.extra_float_digits,
        ),
        SqlType::Double => float::write(
            out,
            array.as_primitive::<Float64Type>().value(row),
            f64::DIGITS,
            style.extra_float_digits,
        ),
        SqlType::Numeric(numeric) => numeric::write(
            out,
            array.as_primitive::<Decimal128Type>().value(row),
            numeric,
        ),
        SqlType::Char(Some(length)) => {
            let text = array.as_string_view().value(row);
            out.write_str(text)?;
            (text.chars().count()..length as usize).try_for_each(|_| out.write_char(' '))
        }
        shown_as_stored!() => out.write_str(array.as_string_view().value(row)),
        SqlType::Reg(_) | SqlType::Array(_) | SqlType::Vector(_) | SqlType::Record(_) => out
            .write_str(
                &restyled(array.as_string_view().value(row), sql_type, style)
                    .map_err(|_| fmt::Error)?,
            ),
        SqlType::Bytes if style.escapes_bytes => {
            bytea::write_escaped(out, array.as_binary_view().value(row), b' '..=b'~')
        }
        SqlType::Bytes => write!(out, "\\x{}", hex::encode(array.as_binary_view().value(row))),
        SqlType::Uuid => {
            write!(
                out,
                "{}",
                uuid::Uuid::from_slice(array.as_binary_view().value(row))
                    .map_err(|_| fmt::Error)?
            )
        }
        SqlType::Date => {
            datetime::write_date(out, array.as_primitive::<Date32Type>().value(row), style)
        }
        SqlType::Time(_) => datetime::write_clock(
            out,
            array.as_primitive::<Int64Type>().value(row).unsigned_abs(),
        ),
        SqlType::Timestamp(_) => datetime::write_timestamp(out, micros(), None, style),
        SqlType::TimestampTz(_) => {
            datetime::write_timestamp(out, micros(), Some(style.zone), style)
        }
        SqlType::Interval(_) => interval::write(
            out,
            array
                .as_primitive::<IntervalMonthDayNanoType>()
                .value(row)
                .into(),
            style.intervals,
        ),
    }
}

/// A row's value as an array or a record keeps it.
pub fn element_text(array: &dyn Array, row: usize, sql_type: SqlType) -> Result<Cow<'_, str>> {
    if let Some(texts) = array
        .as_string_view_opt()
        .filter(|_| !matches!(sql_type, SqlType::Char(Some(_))))
    {
        return Ok(texts.value(row).into());
    }
    let mut text = String::new();
    write_text(&mut text, array, row, sql_type, &Style::STORED).map_err(Error::bug)?;
    Ok(text.into())
}

/// An element's text as it is output.
pub fn restyled<'t>(text: &'t str, sql_type: SqlType, style: &Style) -> Result<Cow<'t, str>> {
    let is_plain = |sql_type: SqlType| match sql_type {
        SqlType::Reg(_) | SqlType::Record(_) => false,
        _ => {
            sql_type.is_text()
                || sql_type.is_integer()
                || matches!(sql_type, SqlType::Numeric(_))
                || Style {
                    now_micros: 0,
                    zone_rules: Style::STORED.zone_rules,
                    ..*style
                } == Style::STORED
        }
    };
    let mut out = String::new();
    match sql_type {
        SqlType::Vector(_) => {
            return Ok(array::Array::parse(text)?
                .elements
                .iter()
                .flatten()
                .join(" ")
                .into());
        }
        _ if is_plain(sql_type.element().unwrap_or(sql_type)) => return Ok(text.into()),
        SqlType::Reg(_) => return Ok(text.split_once(' ').map_or(text, |(_, name)| name).into()),
        SqlType::Array(element) => {
            write!(
                out,
                "{}",
                array::Array::parse(text)?
                    .try_map(|text| Ok(restyled(text, *element.0, style)?.into()))?
            )
        }
        SqlType::Record(_) => Record::from_stored(text)?.write(&mut out, style),
        _ => write_text(
            &mut out,
            &ColumnBuilder::of_one(text, sql_type, &Style::STORED)?,
            0,
            sql_type,
            style,
        ),
    }
    .map_err(Error::bug)?;
    Ok(out.into())
}

/// A value as an error's detail has it.
pub fn shown(array: &dyn Array, row: usize, sql_type: SqlType) -> String {
    const MAX_BYTES: usize = 64;
    let mut text = String::new();
    if array.is_null(row) || write_text(&mut text, array, row, sql_type, &Style::STORED).is_err() {
        return "null".into();
    }
    if text.len() > MAX_BYTES {
        format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)])
    } else {
        text
    }
}
