//! Builds a column of any type from the text or the binary form of its values.

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryViewBuilder, BooleanBuilder, Date32Builder, Float32Builder,
    Float64Builder, Int16Builder, Int32Builder, Int64Builder, IntervalMonthDayNanoBuilder,
    StringViewBuilder, TimestampMicrosecondBuilder,
};
use covey_storage::values::SqlType;

use super::input::{parse_integer, parse_oid, parse_structured, parse_uuid};
use super::numeric::NumericBuilder;
use super::{
    Style, bytea, datetime, fit_length, float, interval, parse_boolean, read_binary,
    text_from_bytes,
};
use crate::error::Result;

pub struct ColumnBuilder {
    values: Values,
    sql_type: SqlType,
    style: Style,
}

/// There is a variant for each Arrow type, which may serve several SQL types.
enum Values {
    Boolean(BooleanBuilder),
    SmallInt(Int16Builder),
    Integer(Int32Builder),
    BigInt(Int64Builder),
    Real(Float32Builder),
    Double(Float64Builder),
    Numeric(NumericBuilder),
    Text(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Interval(IntervalMonthDayNanoBuilder),
}

impl ColumnBuilder {
    pub fn new(sql_type: SqlType, capacity: usize, style: &Style) -> Self {
        Self {
            values: Values::new(sql_type, capacity),
            sql_type,
            style: *style,
        }
    }

    /// Makes a column of one value.
    pub(super) fn parse_one(text: &str, sql_type: SqlType, style: &Style) -> Result<ArrayRef> {
        let mut builder = Self::new(sql_type, 1, style);
        builder.push(Some(text))?;
        Ok(builder.finish())
    }

    /// Appends a value that is given as text, or NULL.
    pub fn push(&mut self, text: Option<&str>) -> Result<()> {
        match text {
            Some(text) => self.values.push_text(text, self.sql_type, &self.style)?,
            None => self.values.push_null(),
        }
        Ok(())
    }

    /// Appends a value that is given in the wire protocol's binary form.
    pub fn push_binary(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.values {
            Values::Integer(builder) if let Ok(bytes) = bytes.try_into() => {
                builder.append_value(i32::from_be_bytes(bytes));
            }
            Values::BigInt(builder)
                if self.sql_type == SqlType::BigInt
                    && let Ok(bytes) = bytes.try_into() =>
            {
                builder.append_value(i64::from_be_bytes(bytes));
            }
            _ if self.sql_type.is_text() => self.push(Some(text_from_bytes(bytes)?))?,
            // Going by way of its text fits the value to the type's modifier.
            values => {
                let text = read_binary(bytes, self.sql_type)?.to_element_text()?;
                values.push_text(&text, self.sql_type, &Style::STORED)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> ArrayRef {
        match self.values {
            Values::Boolean(builder) => finished(builder),
            Values::SmallInt(builder) => finished(builder),
            Values::Integer(builder) => finished(builder),
            Values::BigInt(builder) => finished(builder),
            Values::Real(builder) => finished(builder),
            Values::Double(builder) => finished(builder),
            Values::Numeric(builder) => builder.finish(),
            Values::Text(builder) => finished(builder),
            Values::Bytes(builder) => finished(builder),
            Values::Date(builder) => finished(builder),
            Values::Timestamp(builder) => finished(builder),
            Values::Interval(builder) => finished(builder),
        }
    }
}

fn finished(mut builder: impl ArrayBuilder) -> ArrayRef {
    builder.finish()
}

impl Values {
    fn new(sql_type: SqlType, capacity: usize) -> Self {
        match sql_type {
            SqlType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(capacity)),
            SqlType::SmallInt => Self::SmallInt(Int16Builder::with_capacity(capacity)),
            SqlType::Integer => Self::Integer(Int32Builder::with_capacity(capacity)),
            SqlType::BigInt | SqlType::Oid | SqlType::Time(_) => {
                Self::BigInt(Int64Builder::with_capacity(capacity))
            }
            SqlType::Real => Self::Real(Float32Builder::with_capacity(capacity)),
            SqlType::Double => Self::Double(Float64Builder::with_capacity(capacity)),
            SqlType::Numeric(numeric) => Self::Numeric(NumericBuilder::new(numeric, capacity)),
            SqlType::Bytes | SqlType::Uuid => {
                Self::Bytes(BinaryViewBuilder::with_capacity(capacity))
            }
            SqlType::Date => Self::Date(Date32Builder::with_capacity(capacity)),
            SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
                Self::Timestamp(TimestampMicrosecondBuilder::with_capacity(capacity))
            }
            SqlType::Interval(_) => {
                Self::Interval(IntervalMonthDayNanoBuilder::with_capacity(capacity))
            }
            _ => Self::Text(StringViewBuilder::with_capacity(capacity)),
        }
    }

    fn push_null(&mut self) {
        match self {
            Self::Boolean(builder) => builder.append_null(),
            Self::SmallInt(builder) => builder.append_null(),
            Self::Integer(builder) => builder.append_null(),
            Self::BigInt(builder) => builder.append_null(),
            Self::Real(builder) => builder.append_null(),
            Self::Double(builder) => builder.append_null(),
            Self::Numeric(builder) => builder.push_null(),
            Self::Text(builder) => builder.append_null(),
            Self::Bytes(builder) => builder.append_null(),
            Self::Date(builder) => builder.append_null(),
            Self::Timestamp(builder) => builder.append_null(),
            Self::Interval(builder) => builder.append_null(),
        }
    }

    fn push_text(&mut self, text: &str, sql_type: SqlType, style: &Style) -> Result<()> {
        match self {
            Self::Boolean(builder) => builder.append_value(parse_boolean(text)?),
            Self::SmallInt(builder) => builder.append_value(parse_integer(text, sql_type)?),
            Self::Integer(builder) => builder.append_value(parse_integer(text, sql_type)?),
            Self::BigInt(builder) => builder.append_value(match sql_type {
                SqlType::Oid => parse_oid(text)?,
                SqlType::Time(places) => {
                    datetime::round(datetime::parse_time(text, style)?, places)
                }
                _ => parse_integer(text, sql_type)?,
            }),
            Self::Real(builder) => builder.append_value(float::parse(text, sql_type)?),
            Self::Double(builder) => builder.append_value(float::parse(text, sql_type)?),
            Self::Numeric(builder) => builder.push_text(text)?,
            Self::Text(builder) if sql_type.is_text() => {
                builder.append_value(fit_length(text, sql_type)?);
            }
            Self::Text(builder) => builder.append_value(parse_structured(text, sql_type, style)?),
            Self::Bytes(builder) => builder.append_value(match sql_type {
                SqlType::Uuid => parse_uuid(text)?,
                _ => bytea::parse(text)?,
            }),
            Self::Date(builder) => builder.append_value(datetime::parse_date(text, style)?),
            Self::Timestamp(builder) => {
                let micros = match sql_type {
                    SqlType::Timestamp(_) => datetime::parse_timestamp(text, style)?,
                    _ => datetime::parse_timestamptz(text, style)?,
                };
                builder.append_value(datetime::fit(micros, sql_type));
            }
            Self::Interval(builder) => {
                builder.append_value(interval::parse_as(text, sql_type, style)?.into());
            }
        }
        Ok(())
    }
}
