//! Sort keys, for the types whose stored form does not compare as their values do.
//!
//! A key is bytes that compare as the value does. Each key marks its own end, so that others may
//! follow it.

use super::array::Array;
use super::interval::Unit;
use super::json::Node;
use super::record::Record;
use super::{SqlType, Style, datetime, float, interval, numeric, oid_text};
use crate::error::{Error, Result, bail};

/// A key starts with one of these. A list that ends is less than one that goes on, and NULL is
/// greater than any value.
const END: u8 = 0;
const VALUE: u8 = 1;
const NULL: u8 = 2;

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

/// Says whether values of a type that differ as they are stored can be equal, or in another order.
pub fn needs_sort_key(sql_type: SqlType) -> bool {
    sql_type.is_variable_numeric()
        || matches!(
            sql_type,
            SqlType::Interval(_)
                | SqlType::Json
                | SqlType::Jsonb
                | SqlType::Reg(_)
                | SqlType::Array(_)
                | SqlType::Vector(_)
                | SqlType::Record(_)
        )
}

/// Makes the key of a value from its text in the stored style. NULL has the greatest key.
pub fn key_of(text: Option<&str>, sql_type: SqlType) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    put_nullable(&mut key, text, sql_type)?;
    Ok(key)
}

fn put_nullable(key: &mut Vec<u8>, text: Option<&str>, sql_type: SqlType) -> Result<()> {
    let Some(text) = text else {
        key.push(NULL);
        return Ok(());
    };
    key.push(VALUE);
    match sql_type {
        SqlType::SmallInt | SqlType::Integer | SqlType::BigInt | SqlType::Oid | SqlType::Reg(_) => {
            let number = oid_text(text);
            put_integer(key, number.parse::<i64>().map_err(Error::bug)?);
        }
        SqlType::Real | SqlType::Double => put_float(key, float::parse(text, sql_type)?),
        SqlType::Numeric(_) => key.extend(numeric::parse(text)?.key()),
        SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            put_integer(key, datetime::parse_timestamptz(text, &Style::STORED)?);
        }
        SqlType::Interval(_) => {
            let interval = interval::parse(text, Unit::Second, &Style::STORED)?;
            put_integer(key, interval.span_micros());
        }
        SqlType::Char(_) => put_text(key, text.trim_end_matches(' ')),
        SqlType::Json => bail!(
            UNDEFINED_FUNCTION,
            "could not identify an equality operator for type json"
        ),
        SqlType::Jsonb if text == "[]" => key.push(JsonKind::EmptyTopArray as u8),
        SqlType::Jsonb => put_json(key, text)?,
        SqlType::Array(element) | SqlType::Vector(element) => {
            put_array(key, &Array::parse(text)?, *element.sql_type)?;
        }
        SqlType::Record(_) => {
            let Record(fields) = Record::from_stored(text)?;
            for field in fields {
                put_nullable(key, field.value.as_deref(), field.sql_type)?;
            }
            key.push(END);
        }
        _ => put_text(key, text),
    }
    Ok(())
}

/// Arrays compare by their elements first, and then by their shapes.
fn put_array(key: &mut Vec<u8>, array: &Array, element_type: SqlType) -> Result<()> {
    for element in &array.elements {
        put_nullable(key, element.as_deref(), element_type)?;
    }
    key.push(END);
    key.push(array.dimensions.len() as u8);
    for dimension in &array.dimensions {
        put_integer(key, dimension.length as i64);
    }
    for dimension in &array.dimensions {
        put_integer(key, dimension.lower);
    }
    Ok(())
}

/// With its sign bit flipped, an integer's bytes compare as it does.
fn put_integer(key: &mut Vec<u8>, value: impl Into<i128>) {
    key.extend((value.into() ^ i128::MIN).to_be_bytes());
}

fn put_float(key: &mut Vec<u8>, value: f64) {
    // Adding zero turns a negative zero into a positive one.
    let bits = (value + 0.0).to_bits().cast_signed();
    // The bits of negative numbers grow with their magnitude, so that order is reversed.
    put_integer(key, if bits < 0 { bits ^ i64::MAX } else { bits });
}

fn put_text(key: &mut Vec<u8>, text: &str) {
    key.extend_from_slice(text.as_bytes());
    key.push(END);
}

#[recursive::recursive]
fn put_json(key: &mut Vec<u8>, text: &str) -> Result<()> {
    match Node::of(text)? {
        Node::Null => key.push(JsonKind::Null as u8),
        Node::String(text) => {
            key.push(JsonKind::String as u8);
            put_text(key, &text);
        }
        Node::Number(text) => {
            key.push(JsonKind::Number as u8);
            key.extend(numeric::parse(text)?.key());
        }
        Node::Boolean(value) => {
            key.push(JsonKind::Boolean as u8);
            key.push(value.into());
        }
        Node::Array(values) => {
            key.push(JsonKind::Array as u8);
            key.extend(values.len().to_be_bytes());
            for value in values {
                put_json(key, value)?;
            }
        }
        Node::Object(fields) => {
            key.push(JsonKind::Object as u8);
            key.extend(fields.len().to_be_bytes());
            for (name, value) in fields {
                put_text(key, &name);
                put_json(key, value)?;
            }
        }
    }
    Ok(())
}
