//! Bytes that compare as values do, for those that are kept as text which does not.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::Sign;

use super::array::Array;
use super::interval::Unit;
use super::json::{self, Node};
use super::record::{Field, Record};
use super::{SqlType, Style, datetime, float, interval};
use crate::error::{Error, Result, bail};

/// Whether values that differ as they are kept can be equal, or in another order.
pub fn has_own_key(sql_type: SqlType) -> bool {
    use SqlType::{Array, Interval, Json, Jsonb, Record, Reg, Vector};
    matches!(
        sql_type,
        Interval(_) | Json | Jsonb | Reg(_) | Array(_) | Vector(_) | Record(_)
    )
}

/// `text` is in the stored style. NULL is greatest.
pub fn key_of(text: Option<&str>, sql_type: SqlType) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    put_nullable(&mut key, text, sql_type).map(|()| key)
}

/// Each key marks its own end, so that others may follow it.
fn put_nullable(key: &mut Vec<u8>, text: Option<&str>, sql_type: SqlType) -> Result<()> {
    key.push(if text.is_some() { 1 } else { 2 });
    let Some(text) = text else { return Ok(()) };
    let style = &Style::STORED;
    match sql_type {
        SqlType::SmallInt | SqlType::Integer | SqlType::BigInt | SqlType::Oid | SqlType::Reg(_) => {
            put_integer(
                key,
                text.split(' ')
                    .next()
                    .unwrap_or_default()
                    .parse::<i64>()
                    .map_err(Error::bug)?,
            );
        }
        SqlType::Real | SqlType::Double => {
            let bits = (float::parse::<f64>(text, sql_type)? + 0.0)
                .to_bits()
                .cast_signed();
            put_integer(key, if bits < 0 { bits ^ i64::MAX } else { bits });
        }
        SqlType::Numeric(_) => put_number(key, &json::number(text)?),
        SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            put_integer(key, datetime::parse_timestamptz(text, style)?);
        }
        SqlType::Interval(_) => put_integer(
            key,
            interval::parse(text, Unit::Second, style)?.span_micros(),
        ),
        SqlType::Char(_) => put_text(key, text.trim_end_matches(' ')),
        SqlType::Json => bail!(
            UNDEFINED_FUNCTION,
            "could not identify an equality operator for type json"
        ),
        // An empty array at the top is less than all else.
        SqlType::Jsonb if text == "[]" => key.push(0),
        SqlType::Jsonb => put_json(key, text)?,
        SqlType::Array(element) | SqlType::Vector(element) => {
            let Array {
                dimensions,
                elements,
            } = Array::parse(text)?;
            elements
                .iter()
                .try_for_each(|text| put_nullable(key, text.as_deref(), *element.0))?;
            key.extend([0, dimensions.len() as u8]);
            dimensions
                .iter()
                .for_each(|each| put_integer(key, each.length as i64));
            dimensions
                .iter()
                .for_each(|each| put_integer(key, each.lower));
        }
        SqlType::Record(_) => {
            let fields = Record::from_stored(text)?.0;
            fields.iter().try_for_each(|Field(_, sql_type, text)| {
                put_nullable(key, text.as_deref(), *sql_type)
            })?;
            key.push(0);
        }
        _ => put_text(key, text),
    }
    Ok(())
}

fn put_integer(key: &mut Vec<u8>, value: impl Into<i128>) {
    key.extend((value.into() ^ i128::MIN).to_be_bytes());
}

fn put_text(key: &mut Vec<u8>, text: &str) {
    key.extend(text.bytes().chain([0]));
}

fn put_number(key: &mut Vec<u8>, number: &BigDecimal) {
    let (digits, scale) = number.normalized().into_bigint_and_scale();
    key.push(digits.sign() as u8);
    let (start, magnitude) = (key.len(), digits.magnitude().to_string());
    put_integer(key, magnitude.len() as i64 - scale);
    put_text(key, &magnitude);
    if digits.sign() == Sign::Minus {
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

#[recursive::recursive]
fn put_json(key: &mut Vec<u8>, text: &str) -> Result<()> {
    match Node::of(text)? {
        Node::Null => key.push(1),
        Node::String(text) => put_text(key, &format!("\x02{text}")),
        Node::Number(text) => {
            key.push(3);
            put_number(key, &json::number(text)?);
        }
        Node::Boolean(truth) => key.extend([4, truth.into()]),
        Node::Array(values) => {
            key.extend([5].into_iter().chain(values.len().to_be_bytes()));
            values
                .into_iter()
                .try_for_each(|value| put_json(key, value))?;
        }
        Node::Object(fields) => {
            key.extend([6].into_iter().chain(fields.len().to_be_bytes()));
            for (name, value) in fields {
                put_text(key, &name);
                put_json(key, value)?;
            }
        }
    }
    Ok(())
}
