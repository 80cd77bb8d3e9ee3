//! Reads values from text.

use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use arrow::array::{
    ArrayBuilder, ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder, Float64Builder,
    Int16Builder, Int32Builder, Int64Builder, IntervalMonthDayNanoBuilder, StringViewBuilder,
    TimestampMicrosecondBuilder,
};
use covey_storage::values::{Numeric, SqlType};
use datafusion::scalar::ScalarValue;

use super::numeric::Written;
use super::{datetime, float, interval, invalid_syntax};
use crate::error::{Result, SqlState, bail};

/// One value, such as a statement's parameter.
#[derive(Clone, Debug)]
pub struct Value {
    pub(crate) scalar: ScalarValue,
    pub(crate) sql_type: SqlType,
}

impl Value {
    pub fn null(sql_type: SqlType) -> Self {
        Self { scalar: ScalarValue::try_from(sql_type.arrow()).unwrap_or(ScalarValue::Null), sql_type }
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
    bail!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\": 0x{:02x}", bytes[bad_at])
}

pub fn read_text(bytes: &[u8], sql_type: SqlType) -> Result<Value> {
    parse_value(text_from_bytes(bytes)?, sql_type)
}

/// A numeric with no declared scale keeps the digits that it was written with.
pub(crate) fn parse_value(text: &str, sql_type: SqlType) -> Result<Value> {
    let sql_type = match sql_type {
        SqlType::Numeric(numeric) if numeric.places != covey_storage::values::Places::Declared => {
            SqlType::Numeric(Written::parse(text)?.natural_type()?)
        }
        other => other,
    };
    let mut builder = ColumnBuilder::new(sql_type, 1);
    builder.push(Some(text))?;
    Ok(Value { scalar: ScalarValue::try_from_array(&builder.finish(), 0)?, sql_type })
}

pub(crate) enum ColumnBuilder {
    Boolean(BooleanBuilder),
    SmallInt(Int16Builder),
    Integer(Int32Builder),
    BigInt(Int64Builder),
    Real(Float32Builder),
    Double(Float64Builder),
    Numeric(Decimal128Builder, Numeric),
    Text(StringViewBuilder, SqlType),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Interval(IntervalMonthDayNanoBuilder),
}

impl ColumnBuilder {
    pub(crate) fn new(sql_type: SqlType, rows: usize) -> Self {
        match sql_type {
            SqlType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(rows)),
            SqlType::SmallInt => Self::SmallInt(Int16Builder::with_capacity(rows)),
            SqlType::Integer => Self::Integer(Int32Builder::with_capacity(rows)),
            SqlType::BigInt => Self::BigInt(Int64Builder::with_capacity(rows)),
            SqlType::Real => Self::Real(Float32Builder::with_capacity(rows)),
            SqlType::Double => Self::Double(Float64Builder::with_capacity(rows)),
            SqlType::Numeric(numeric) => {
                Self::Numeric(Decimal128Builder::with_capacity(rows).with_data_type(sql_type.arrow()), numeric)
            }
            SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) => {
                Self::Text(StringViewBuilder::with_capacity(rows), sql_type)
            }
            SqlType::Date => Self::Date(Date32Builder::with_capacity(rows)),
            SqlType::Timestamp => Self::Timestamp(TimestampMicrosecondBuilder::with_capacity(rows)),
            SqlType::Interval => Self::Interval(IntervalMonthDayNanoBuilder::with_capacity(rows)),
        }
    }

    pub(crate) fn push(&mut self, text: Option<&str>) -> Result<()> {
        macro_rules! append {
            ($builder:expr, $parse:expr) => {
                $builder.append_option(text.map($parse).transpose()?)
            };
        }
        match self {
            Self::Boolean(builder) => append!(builder, parse_boolean),
            Self::SmallInt(builder) => append!(builder, |text| parse_integer(text, SqlType::SmallInt)),
            Self::Integer(builder) => append!(builder, |text| parse_integer(text, SqlType::Integer)),
            Self::BigInt(builder) => append!(builder, |text| parse_integer(text, SqlType::BigInt)),
            Self::Real(builder) => append!(builder, |text| float::parse(text, SqlType::Real)),
            Self::Double(builder) => append!(builder, |text| float::parse(text, SqlType::Double)),
            Self::Numeric(builder, numeric) => append!(builder, |text| Written::parse(text)?.fit(*numeric)),
            Self::Text(builder, sql_type) => append!(builder, |text| fit_length(text, *sql_type)),
            Self::Date(builder) => append!(builder, datetime::parse_date),
            Self::Timestamp(builder) => append!(builder, datetime::parse_timestamp),
            Self::Interval(builder) => {
                append!(builder, |text| interval::parse(text, interval::Unit::Second).map(Into::into))
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match &mut self {
            Self::Boolean(builder) => builder,
            Self::SmallInt(builder) => builder,
            Self::Integer(builder) => builder,
            Self::BigInt(builder) => builder,
            Self::Real(builder) => builder,
            Self::Double(builder) => builder,
            Self::Numeric(builder, _) => builder,
            Self::Text(builder, _) => builder,
            Self::Date(builder) => builder,
            Self::Timestamp(builder) => builder,
            Self::Interval(builder) => builder,
        };
        builder.finish()
    }
}

pub(crate) fn parse_boolean(text: &str) -> Result<bool> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let begins = |whole: &str| !word.is_empty() && whole.starts_with(&word);
    match word.as_str() {
        "1" | "on" => Ok(true),
        "0" | "of" | "off" => Ok(false),
        _ if begins("true") || begins("yes") => Ok(true),
        _ if begins("false") || begins("no") => Ok(false),
        _ => Err(invalid_syntax(SqlState::INVALID_TEXT_REPRESENTATION, "boolean", text)),
    }
}

fn parse_integer<T: FromStr<Err = ParseIntError>>(text: &str, sql_type: SqlType) -> Result<T> {
    text.trim_ascii().parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
            SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!("value \"{text}\" is out of range for type {sql_type}"))
        }
        _ => invalid_syntax(SqlState::INVALID_TEXT_REPRESENTATION, sql_type.name(), text),
    })
}

/// Text as a column of this type keeps it. Only spaces may be cut off.
pub(crate) fn fit_length(text: &str, sql_type: SqlType) -> Result<&str> {
    let (text, length) = match sql_type {
        SqlType::Char(length) => (text.trim_end_matches(' '), length),
        SqlType::Varchar(length) => (text, length),
        _ => (text, None),
    };
    let Some(length) = length.map(|length| length as usize).filter(|&length| text.len() > length) else {
        return Ok(text);
    };
    let (kept, excess) = text.split_at(text.char_indices().nth(length).map_or(text.len(), |(at, _)| at));
    if excess.bytes().any(|byte| byte != b' ') {
        bail!(STRING_DATA_RIGHT_TRUNCATION, "value too long for type {sql_type}");
    }
    Ok(kept)
}
