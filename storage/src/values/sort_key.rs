//! Sort keys, for the types whose values do not compare as they are held.
//!
//! A key is bytes that compare as the value does. Each key marks its own end, so that others may
//! follow it.

use arrow::array::{Array, AsArray, BinaryViewArray, BinaryViewBuilder};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};

use super::array::Arrays;
use super::jsonb::{Jsonb, Node};
use super::{Decimal, Interval, SqlType};
use crate::{Error, Result};

/// A key starts with one of these. A list that ends is less than one that goes on, and NULL is
/// greater than any value.
const END: u8 = 0;
const VALUE: u8 = 1;
const NULL: u8 = 2;
/// In a key of bytes, this follows each zero that does not end them.
const NOT_THE_END: u8 = 0xff;

/// The key of a JSON value starts with its kind. Kinds are in PostgreSQL's order.
#[repr(u8)]
enum JsonKind {
    /// An empty array at the top is less than all else.
    EmptyTopArray,
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

/// Says whether values of a type that differ as they are held can be equal, or in another order.
pub fn needs_sort_key(sql_type: SqlType) -> bool {
    sql_type.is_variable_numeric()
        || matches!(
            sql_type,
            SqlType::Interval(_)
                | SqlType::Json
                | SqlType::Jsonb
                | SqlType::JsonPath
                | SqlType::Reg(_)
                | SqlType::Array(_)
                | SqlType::Vector(_)
                | SqlType::Record(_)
        )
}

/// Makes the key of each value of a column. NULL stays NULL.
pub fn sort_keys(column: &dyn Array, sql_type: SqlType) -> Result<BinaryViewArray> {
    let mut keys = BinaryViewBuilder::with_capacity(column.len());
    let mut key = Vec::new();
    for row in 0..column.len() {
        if column.is_null(row) {
            keys.append_null();
            continue;
        }
        key.clear();
        write_sort_key(&mut key, column, row, sql_type)?;
        keys.append_value(&key);
    }
    Ok(keys.finish())
}

/// Appends the key of one row's value. NULL has the greatest key. The column may also be in the
/// form of [`SqlType::member`].
pub fn write_sort_key(
    key: &mut Vec<u8>,
    column: &dyn Array,
    row: usize,
    sql_type: SqlType,
) -> Result<()> {
    if column.is_null(row) {
        key.push(NULL);
        return Ok(());
    }
    key.push(VALUE);
    let text = || column.as_string_view().value(row);
    match sql_type {
        SqlType::Boolean => key.push(column.as_boolean().value(row).into()),
        SqlType::SmallInt => put_integer(key, value::<Int16Type>(column, row)),
        SqlType::Integer => put_integer(key, value::<Int32Type>(column, row)),
        SqlType::BigInt | SqlType::Oid | SqlType::Time(_) => {
            put_integer(key, value::<Int64Type>(column, row));
        }
        SqlType::Date => put_integer(key, value::<Date32Type>(column, row)),
        SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            put_integer(key, value::<TimestampMicrosecondType>(column, row));
        }
        SqlType::Real => put_float(key, value::<Float32Type>(column, row).into()),
        SqlType::Double => put_float(key, value::<Float64Type>(column, row)),
        SqlType::Numeric(_) => key.extend(Decimal::at(column, row).key()),
        SqlType::Interval(_) => {
            let interval = Interval::from(value::<IntervalMonthDayNanoType>(column, row));
            key.extend((interval.span_micros() ^ i128::MIN).to_be_bytes());
        }
        SqlType::Reg(_) => put_integer(key, oid_text(text()).parse::<u32>().unwrap_or(0)),
        SqlType::Char(_) => put_text(key, text().trim_end_matches(' ')),
        SqlType::Text
        | SqlType::Varchar(_)
        | SqlType::Name
        | SqlType::Letter
        | SqlType::Opaque(_) => put_text(key, text()),
        SqlType::Bytes | SqlType::Uuid => put_bytes(key, column.as_binary_view().value(row)),
        SqlType::Json | SqlType::JsonPath => return Err(Error::NoEquality(sql_type)),
        SqlType::Jsonb => match Jsonb(column.as_binary_view().value(row)) {
            Jsonb::EMPTY_ARRAY => key.push(JsonKind::EmptyTopArray as u8),
            value => put_json(key, value),
        },
        SqlType::Array(element) | SqlType::Vector(element) => {
            put_array(key, Arrays::of(column), row, *element.sql_type)?;
        }
        SqlType::Record(record_type) => {
            let (fields, columns) = record_type.at(column, row);
            for (field, values) in fields.iter().zip(columns) {
                write_sort_key(key, values, row, field.sql_type)?;
            }
            key.push(END);
        }
    }
    Ok(())
}

/// Gives the OID in a value of a `reg*` type, which has a name after it.
pub fn oid_text(stored: &str) -> &str {
    stored.split(' ').next().unwrap_or_default()
}

fn value<T: ArrowPrimitiveType>(column: &dyn Array, row: usize) -> T::Native {
    column.as_primitive::<T>().value(row)
}

/// Arrays compare by their elements first, and then by their shapes.
fn put_array(key: &mut Vec<u8>, arrays: Arrays, row: usize, element_type: SqlType) -> Result<()> {
    for index in arrays.range(row) {
        write_sort_key(key, arrays.elements(), index, element_type)?;
    }
    key.push(END);
    let dimensions = arrays.dimensions(row);
    key.push(dimensions.len() as u8);
    for dimension in &dimensions {
        put_count(key, dimension.length);
    }
    for dimension in &dimensions {
        key.extend((dimension.lower ^ i32::MIN).to_be_bytes());
    }
    Ok(())
}

fn put_count(key: &mut Vec<u8>, count: usize) {
    key.extend((count as u32).to_be_bytes());
}

/// With its sign bit flipped, an integer's bytes compare as it does.
fn put_integer(key: &mut Vec<u8>, value: impl Into<i64>) {
    key.extend((value.into() ^ i64::MIN).to_be_bytes());
}

fn put_float(key: &mut Vec<u8>, value: f64) {
    put_integer(key, float_key(value));
}

/// Gives an integer that compares as a float does: -0 equals 0, and every NaN is the greatest.
#[inline]
pub fn float_key(value: f64) -> i64 {
    // Adding zero turns a negative zero into a positive one.
    let canonical = if value.is_nan() {
        f64::NAN.abs()
    } else {
        value + 0.0
    };
    let bits = canonical.to_bits().cast_signed();
    // The bits of negative numbers grow with their magnitude, so that order is reversed.
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// Text has no zero byte.
fn put_text(key: &mut Vec<u8>, text: &str) {
    key.extend_from_slice(text.as_bytes());
    key.push(END);
}

fn put_bytes(key: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        key.push(byte);
        if byte == END {
            key.push(NOT_THE_END);
        }
    }
    key.extend([END, END]);
}

#[recursive::recursive]
fn put_json(key: &mut Vec<u8>, value: Jsonb) {
    match value.node() {
        Node::Null => key.push(JsonKind::Null as u8),
        Node::String(text) => {
            key.push(JsonKind::String as u8);
            put_text(key, text);
        }
        Node::Number(number) => {
            key.push(JsonKind::Number as u8);
            key.extend(number.key());
        }
        Node::Boolean(value) => key.extend([JsonKind::Boolean as u8, value.into()]),
        Node::Array(elements) => {
            key.push(JsonKind::Array as u8);
            put_count(key, elements.len());
            for element in elements.iter() {
                put_json(key, element);
            }
        }
        Node::Object(fields) => {
            key.push(JsonKind::Object as u8);
            put_count(key, fields.len());
            for (name, value) in fields.iter() {
                put_text(key, name);
                put_json(key, value);
            }
        }
    }
}
