//! Reads values from text.

use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryViewBuilder, BooleanBuilder, Date32Builder, Decimal128Builder,
    Float32Builder, Float64Builder, Int16Builder, Int32Builder, Int64Builder,
    IntervalMonthDayNanoBuilder, StringViewBuilder, TimestampMicrosecondBuilder,
};
use covey_storage::values::{Numeric, Places, SqlType};
use datafusion::scalar::ScalarValue;

use super::array::Array;
use super::numeric::Written;
use super::{Style, bytea, datetime, element_text, float, interval, invalid_syntax, json, letter};
use crate::error::{Error, Result, SqlState, bail};

/// One value, such as a statement's parameter.
#[derive(Clone, Debug)]
pub struct Value {
    pub scalar: ScalarValue,
    pub sql_type: SqlType,
}

impl Value {
    pub fn null(sql_type: SqlType) -> Self {
        Self {
            scalar: ScalarValue::try_from(sql_type.arrow()).unwrap_or(ScalarValue::Null),
            sql_type,
        }
    }
}

/// PostgreSQL's text is UTF-8 with no zero byte.
pub fn text_from_bytes(bytes: &[u8]) -> Result<&str> {
    let bad_at = match str::from_utf8(bytes) {
        Ok(text) => match memchr::memchr(0, bytes) {
            None => return Ok(text),
            Some(zero) => zero,
        },
        Err(error) => error.valid_up_to(),
    };
    bail!(
        CHARACTER_NOT_IN_REPERTOIRE,
        "invalid byte sequence for encoding \"UTF8\": 0x{:02x}",
        bytes[bad_at]
    )
}

pub fn read_text(bytes: &[u8], sql_type: SqlType, style: &Style) -> Result<Value> {
    parse_value(text_from_bytes(bytes)?, sql_type, style)
}

/// A numeric with no declared scale keeps the digits that it was written with.
pub fn parse_value(text: &str, sql_type: SqlType, style: &Style) -> Result<Value> {
    let sql_type = match sql_type {
        SqlType::Numeric(numeric) if numeric.places != Places::Declared => {
            SqlType::Numeric(Written::parse(text)?.natural_type()?)
        }
        other => other,
    };
    Ok(Value {
        scalar: ScalarValue::try_from_array(&ColumnBuilder::of_one(text, sql_type, style)?, 0)?,
        sql_type,
    })
}

/// Text as a user wrote it, as an array keeps it.
pub fn read_element(text: &str, sql_type: SqlType, style: &Style) -> Result<String> {
    let Value { scalar, sql_type } = parse_value(text, sql_type, style)?;
    Ok(element_text(&scalar.to_array()?, 0, sql_type)?.into())
}

pub struct ColumnBuilder {
    values: Values,
    sql_type: SqlType,
    style: Style,
}

enum Values {
    Boolean(BooleanBuilder),
    SmallInt(Int16Builder),
    Integer(Int32Builder),
    BigInt(Int64Builder),
    Real(Float32Builder),
    Double(Float64Builder),
    Numeric(Decimal128Builder, Numeric),
    Text(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Interval(IntervalMonthDayNanoBuilder),
}

impl ColumnBuilder {
    pub fn new(sql_type: SqlType, rows: usize, style: &Style) -> Self {
        let values = match sql_type {
            SqlType::Boolean => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            SqlType::SmallInt => Values::SmallInt(Int16Builder::with_capacity(rows)),
            SqlType::Integer => Values::Integer(Int32Builder::with_capacity(rows)),
            SqlType::BigInt | SqlType::Oid | SqlType::Time(_) => {
                Values::BigInt(Int64Builder::with_capacity(rows))
            }
            SqlType::Real => Values::Real(Float32Builder::with_capacity(rows)),
            SqlType::Double => Values::Double(Float64Builder::with_capacity(rows)),
            SqlType::Numeric(numeric) => Values::Numeric(
                Decimal128Builder::with_capacity(rows).with_data_type(sql_type.arrow()),
                numeric,
            ),
            SqlType::Bytes | SqlType::Uuid => Values::Bytes(BinaryViewBuilder::with_capacity(rows)),
            SqlType::Date => Values::Date(Date32Builder::with_capacity(rows)),
            SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
                Values::Timestamp(TimestampMicrosecondBuilder::with_capacity(rows))
            }
            SqlType::Interval(_) => {
                Values::Interval(IntervalMonthDayNanoBuilder::with_capacity(rows))
            }
            _ => Values::Text(StringViewBuilder::with_capacity(rows)),
        };
        Self {
            values,
            sql_type,
            style: *style,
        }
    }

    pub(super) fn of_one(text: &str, sql_type: SqlType, style: &Style) -> Result<ArrayRef> {
        let mut builder = Self::new(sql_type, 1, style);
        builder.push(Some(text)).map(|()| builder.finish())
    }

    pub fn push(&mut self, text: Option<&str>) -> Result<()> {
        macro_rules! append {
            ($builder:expr, $parse:expr) => {
                $builder.append_option(text.map($parse).transpose()?)
            };
        }
        let (sql_type, style) = (self.sql_type, &self.style);
        match (&mut self.values, sql_type) {
            (Values::Boolean(builder), _) => append!(builder, parse_boolean),
            (Values::SmallInt(builder), _) => {
                append!(builder, |text| parse_integer(text, sql_type))
            }
            (Values::Integer(builder), _) => append!(builder, |text| parse_integer(text, sql_type)),
            (Values::BigInt(builder), SqlType::Oid) => append!(builder, parse_oid),
            (Values::BigInt(builder), SqlType::Time(places)) => {
                append!(builder, |text| datetime::parse_time(text, style)
                    .map(|time| datetime::round(time, places)))
            }
            (Values::BigInt(builder), _) => append!(builder, |text| parse_integer(text, sql_type)),
            (Values::Real(builder), _) => append!(builder, |text| float::parse(text, sql_type)),
            (Values::Double(builder), _) => append!(builder, |text| float::parse(text, sql_type)),
            (Values::Numeric(builder, numeric), _) => {
                append!(builder, |text| Written::parse(text)?.fit(*numeric))
            }
            (Values::Text(builder), _) if sql_type.is_text() => {
                append!(builder, |text| fit_length(text, sql_type))
            }
            (Values::Text(builder), _) => {
                append!(builder, |text| parse_structured(text, sql_type, style))
            }
            (Values::Bytes(builder), SqlType::Uuid) => append!(builder, parse_uuid),
            (Values::Bytes(builder), _) => append!(builder, bytea::parse),
            (Values::Date(builder), _) => {
                append!(builder, |text| datetime::parse_date(text, style))
            }
            (Values::Timestamp(builder), _) => append!(builder, |text| {
                let parse = if let SqlType::Timestamp(_) = sql_type {
                    datetime::parse_timestamp
                } else {
                    datetime::parse_timestamptz
                };
                parse(text, style).map(|micros| datetime::fit(micros, sql_type))
            }),
            (Values::Interval(builder), _) => {
                append!(builder, |text| interval::parse_as(text, sql_type, style)
                    .map(Into::into))
            }
        }
        Ok(())
    }

    /// From the wire's binary form.
    pub fn push_binary(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.values {
            Values::Integer(builder) if let Ok(bytes) = bytes.try_into() => {
                builder.append_value(i32::from_be_bytes(bytes))
            }
            Values::BigInt(builder)
                if let (Ok(bytes), SqlType::BigInt) = (bytes.try_into(), self.sql_type) =>
            {
                builder.append_value(i64::from_be_bytes(bytes))
            }
            _ if self.sql_type.is_text() => self.push(Some(text_from_bytes(bytes)?))?,
            // By way of its text, it is fitted to the type's modifier.
            _ => {
                let Value { scalar, sql_type } = super::read_binary(bytes, self.sql_type)?;
                let style = std::mem::replace(&mut self.style, Style::STORED);
                let pushed = self.push(Some(&element_text(&scalar.to_array()?, 0, sql_type)?));
                self.style = style;
                pushed?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match &mut self.values {
            Values::Boolean(builder) => builder,
            Values::SmallInt(builder) => builder,
            Values::Integer(builder) => builder,
            Values::BigInt(builder) => builder,
            Values::Real(builder) => builder,
            Values::Double(builder) => builder,
            Values::Numeric(builder, _) => builder,
            Values::Text(builder) => builder,
            Values::Bytes(builder) => builder,
            Values::Date(builder) => builder,
            Values::Timestamp(builder) => builder,
            Values::Interval(builder) => builder,
        };
        builder.finish()
    }
}

fn parse_structured(text: &str, sql_type: SqlType, style: &Style) -> Result<String> {
    match sql_type {
        SqlType::Json => json::check(text).map(String::from),
        SqlType::Jsonb => json::normalized(json::check(text)?),
        SqlType::Array(element) => Ok(Array::parse(text)?
            .try_map(|text| read_element(text, *element.0, style))?
            .to_string()),
        SqlType::Vector(element) => {
            let elements = text
                .split_ascii_whitespace()
                .map(|text| read_element(text, *element.0, style).map(Some));
            Ok(Array::starting_at(0, elements.collect::<Result<_>>()?).to_string())
        }
        SqlType::Opaque(_) => Ok(text.into()),
        SqlType::Reg(_) if let Ok(oid) = parse_oid(text) => Ok(format!("{oid} {oid}")),
        _ => Err(Error::unsupported(format_args!(
            "input of the type {sql_type} in this place"
        ))),
    }
}

fn parse_oid(text: &str) -> Result<i64> {
    match parse_integer::<i64>(text, SqlType::Oid)? {
        oid if (i32::MIN.into()..=u32::MAX.into()).contains(&oid) => Ok((oid as u32).into()),
        _ => bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "value \"{text}\" is out of range for type oid"
        ),
    }
}

/// A hyphen may follow any four digits.
fn parse_uuid(text: &str) -> Result<Vec<u8>> {
    let digits = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
        .unwrap_or(text);
    let is_grouped = digits
        .split('-')
        .all(|group| !group.is_empty() && group.len() % 4 == 0);
    let bytes = hex::decode(digits.replace('-', ""))
        .ok()
        .filter(|bytes| bytes.len() == 16 && is_grouped);
    bytes.ok_or_else(|| invalid_syntax(SqlState::INVALID_TEXT_REPRESENTATION, "uuid", text))
}

pub fn parse_boolean(text: &str) -> Result<bool> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let begins = |whole: &str| !word.is_empty() && whole.starts_with(&word);
    match word.as_str() {
        "1" | "on" => Ok(true),
        "0" | "of" | "off" => Ok(false),
        _ if begins("true") || begins("yes") => Ok(true),
        _ if begins("false") || begins("no") => Ok(false),
        _ => Err(invalid_syntax(
            SqlState::INVALID_TEXT_REPRESENTATION,
            "boolean",
            text,
        )),
    }
}

fn parse_integer<T: FromStr<Err = ParseIntError>>(text: &str, sql_type: SqlType) -> Result<T> {
    text.trim_ascii()
        .parse()
        .map_err(|error: ParseIntError| match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
                SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!(
                    "value \"{text}\" is out of range for type {sql_type}"
                ))
            }
            _ => invalid_syntax(
                SqlState::INVALID_TEXT_REPRESENTATION,
                &sql_type.name(),
                text,
            ),
        })
}

/// Text as a column of this type keeps it. Only spaces may be cut off.
pub fn fit_length(text: &str, sql_type: SqlType) -> Result<&str> {
    let (text, length) = match sql_type {
        SqlType::Char(length) => (text.trim_end_matches(' '), length),
        SqlType::Varchar(length) => (text, length),
        SqlType::Name => return Ok(&text[..text.floor_char_boundary(crate::names::MAX_NAME_BYTES)]),
        SqlType::Letter => return Ok(letter::text_of(letter::byte_of(text))),
        _ => (text, None),
    };
    let Some(length) = length
        .map(|length| length as usize)
        .filter(|&length| text.len() > length)
    else {
        return Ok(text);
    };
    let (kept, excess) = text.split_at(
        text.char_indices()
            .nth(length)
            .map_or(text.len(), |(at, _)| at),
    );
    if excess.bytes().any(|byte| byte != b' ') {
        bail!(
            STRING_DATA_RIGHT_TRUNCATION,
            "value too long for type {sql_type}"
        );
    }
    Ok(kept)
}
