//! Reads values from their binary forms.

use bytes::Buf;
use covey_storage::values::{DAY_MICROS, Interval, SqlType};
use datafusion::scalar::ScalarValue;

use super::numeric::numeric_text;
use super::{JSONB_VERSION, NULL_LENGTH};
use crate::error::{Error, Result, SqlState, bail};
use crate::types::array::{Array, Dimension};
use crate::types::datetime::{EPOCH_DAYS, EPOCH_MICROS, checked_date, checked_timestamp};
use crate::types::{ColumnBuilder, Style, Value, WireType, float, letter, parse_value, read_text};

pub fn read_binary(mut bytes: &[u8], sql_type: SqlType) -> Result<Value> {
    let malformed = || malformed(sql_type);
    // After this check, reading a type of a fixed size cannot run out of bytes.
    if fixed_size_bytes(sql_type).is_some_and(|size| size != bytes.len()) {
        return Err(malformed());
    }
    let style = &Style::STORED;
    let scalar = match sql_type {
        SqlType::Boolean => ScalarValue::from(bytes.get_u8() != 0),
        SqlType::SmallInt => bytes.get_i16().into(),
        SqlType::Integer => bytes.get_i32().into(),
        SqlType::BigInt => bytes.get_i64().into(),
        SqlType::Real => (float::canonical(bytes.get_f32().into()) as f32).into(),
        SqlType::Double => float::canonical(bytes.get_f64()).into(),
        SqlType::Numeric(_) => {
            let text = numeric_text(bytes).ok_or_else(malformed)?;
            return parse_value(&text, sql_type, style);
        }
        SqlType::Letter => {
            let &[byte] = bytes else {
                return Err(malformed());
            };
            return parse_value(letter::text_of(byte), sql_type, style);
        }
        SqlType::Text
        | SqlType::Varchar(_)
        | SqlType::Char(_)
        | SqlType::Name
        | SqlType::Json
        | SqlType::Opaque(_)
        | SqlType::Record(_) => return read_text(bytes, sql_type, style),
        SqlType::Jsonb | SqlType::JsonPath => {
            let text = bytes.strip_prefix(&[JSONB_VERSION]).ok_or_else(malformed)?;
            return read_text(text, sql_type, style);
        }
        SqlType::Oid | SqlType::Reg(_) => {
            return parse_value(&bytes.get_u32().to_string(), sql_type, style);
        }
        SqlType::Bytes | SqlType::Uuid => ScalarValue::BinaryView(Some(bytes.into())),
        SqlType::Array(_) | SqlType::Vector(_) => {
            let mut builder = ColumnBuilder::new(sql_type, 1, style);
            builder.push_binary(bytes)?;
            ScalarValue::try_from_array(&builder.finish(), 0)?
        }
        SqlType::Time(_) => match bytes.get_i64() {
            micros @ 0..=DAY_MICROS => micros.into(),
            _ => bail!(DATETIME_FIELD_OVERFLOW, "time out of range"),
        },
        SqlType::Date => {
            let days = match bytes.get_i32() {
                infinite @ (i32::MIN | i32::MAX) => infinite,
                days => checked_date(days.checked_add(EPOCH_DAYS))?,
            };
            ScalarValue::Date32(Some(days))
        }
        SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            let micros = match bytes.get_i64() {
                infinite @ (i64::MIN | i64::MAX) => infinite,
                micros => checked_timestamp(micros.checked_add(EPOCH_MICROS))?,
            };
            ScalarValue::TimestampMicrosecond(Some(micros), None)
        }
        SqlType::Interval(_) => {
            let interval = Interval {
                micros: bytes.get_i64(),
                days: bytes.get_i32(),
                months: bytes.get_i32(),
            };
            ScalarValue::IntervalMonthDayNano(Some(interval.into()))
        }
    };
    Ok(Value { scalar, sql_type })
}

fn fixed_size_bytes(sql_type: SqlType) -> Option<usize> {
    match sql_type {
        // The catalog gives `name` a size, but only its text travels.
        SqlType::Name => None,
        _ => usize::try_from(WireType::of(sql_type).size_bytes).ok(),
    }
}

fn malformed(sql_type: SqlType) -> Error {
    let message = format!("incorrect binary data format for type {sql_type}");
    SqlState::INVALID_BINARY_REPRESENTATION.error(message)
}

/// Takes an array apart. Its elements are still in their binary form.
pub(in crate::types) fn split_array(bytes: &[u8], array_type: SqlType) -> Result<Array<&[u8]>> {
    let element_type = array_type.element().unwrap_or(array_type);
    let array = try_split_array(bytes, element_type).ok_or_else(|| malformed(array_type))?;
    Array::new(array.dimensions, array.elements)
}

/// Returns `None` if the bytes are malformed, or are an array of another type.
fn try_split_array(mut bytes: &[u8], element_type: SqlType) -> Option<Array<&[u8]>> {
    let dimension_count = bytes.try_get_u32().ok()?;
    let _has_nulls = bytes.try_get_u32().ok()?;
    let element_oid = bytes.try_get_u32().ok()?;
    if element_oid != WireType::of(element_type).oid {
        return None;
    }
    let mut dimensions = Vec::new();
    let mut element_count: usize = if dimension_count == 0 { 0 } else { 1 };
    for _ in 0..dimension_count {
        let length = bytes.try_get_u32().ok()? as usize;
        let lower = bytes.try_get_i32().ok()?;
        dimensions.push(Dimension { lower, length });
        element_count = element_count.checked_mul(length)?;
    }
    let mut elements = Vec::new();
    for _ in 0..element_count {
        elements.push(match bytes.try_get_i32().ok()? {
            NULL_LENGTH => None,
            length => Some(bytes.split_off(..usize::try_from(length).ok()?)?),
        });
    }
    if !bytes.is_empty() {
        return None;
    }
    Some(Array {
        dimensions,
        elements,
    })
}
