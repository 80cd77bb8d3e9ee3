//! Builds a column of any type from the text or the binary form of its values.

use std::iter;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryViewBuilder, BooleanBuilder, Date32Builder, Float32Builder,
    Float64Builder, Int16Builder, Int32Builder, Int64Builder, IntervalMonthDayNanoBuilder,
    StringViewBuilder, TimestampMicrosecondBuilder, new_null_array,
};
use covey_storage::values::SqlType;

use super::array::{Array, ArrayLayout};
use super::binary::split_array;
use super::input::{no_input, parse_integer, parse_oid, parse_structured, parse_uuid};
use super::numeric::NumericBuilder;
use super::{
    Style, bytea, datetime, fit_length, float, interval, json, parse_boolean, read_binary,
    text_from_bytes,
};
use crate::error::{Error, Result};

/// After a value is refused, the column may only go on with a NULL in its place.
pub struct ColumnBuilder {
    values: Values,
    sql_type: SqlType,
    style: Style,
    /// The length to which a `char(n)` is padded, if the column is in member form.
    padded_length: Option<usize>,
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
    /// Each value is encoded in the buffer first.
    Jsonb(BinaryViewBuilder, Vec<u8>),
    Arrays(Box<ArrayValues>),
    /// No text is read as a row, so this only counts NULLs.
    Records(usize),
}

struct ArrayValues {
    layout: ArrayLayout,
    elements: ColumnBuilder,
    /// How many elements have been added, counting those of an array that then proved bad.
    element_count: usize,
}

impl ColumnBuilder {
    pub fn new(sql_type: SqlType, capacity: usize, style: &Style) -> Self {
        Self {
            values: Values::new(sql_type, capacity, style),
            sql_type,
            style: *style,
            padded_length: None,
        }
    }

    /// Makes a builder whose column has the form of [`SqlType::member`].
    pub fn of_members(sql_type: SqlType, capacity: usize, style: &Style) -> Self {
        let mut builder = Self::new(sql_type, capacity, style);
        match sql_type {
            SqlType::Char(Some(length)) => builder.padded_length = Some(length as usize),
            SqlType::Numeric(numeric) => {
                builder.values = Values::Numeric(NumericBuilder::variable(numeric, capacity));
            }
            _ => {}
        }
        builder
    }

    /// Makes a column of one value.
    pub(super) fn parse_one(text: &str, sql_type: SqlType, style: &Style) -> Result<ArrayRef> {
        let mut builder = Self::new(sql_type, 1, style);
        builder.push(Some(text))?;
        Ok(builder.finish())
    }

    /// Appends a value that is given as text, or NULL.
    pub fn push(&mut self, text: Option<&str>) -> Result<()> {
        match (text, &mut self.values) {
            (Some(text), Values::Text(builder)) if let Some(length) = self.padded_length => {
                let mut padded = fit_length(text, self.sql_type)?.to_owned();
                padded.extend(iter::repeat_n(' ', length - padded.chars().count()));
                builder.append_value(padded);
            }
            (Some(text), values) => values.push_text(text, self.sql_type, &self.style)?,
            (None, values) => values.push_null(),
        }
        Ok(())
    }

    /// Appends a value that is given as [`stored_text`](super::stored_text) writes it, or NULL.
    pub fn push_stored(&mut self, text: Option<&str>) -> Result<()> {
        match (text, &mut self.values, self.sql_type) {
            (Some(text), Values::Arrays(_), _) => self.push_array(&Array::parse(text)?),
            // An array whose type has lost the length of its `char` elements still has their
            // padding.
            (Some(text), Values::Text(builder), SqlType::Reg(_) | SqlType::Char(None)) => {
                builder.append_value(text);
                Ok(())
            }
            _ => self.push(text),
        }
    }

    /// Appends an array whose elements are text, as [`Self::push_stored`] takes it.
    pub fn push_array(&mut self, array: &Array<impl AsRef<str>>) -> Result<()> {
        let Values::Arrays(arrays) = &mut self.values else {
            return Err(Error::bug("an array was given for another type"));
        };
        arrays.push(array, |elements, text| {
            elements.push_stored(Some(text.as_ref()))
        })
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
            _ if self.sql_type.is_text() && self.sql_type != SqlType::Letter => {
                self.push(Some(text_from_bytes(bytes)?))?
            }
            Values::Arrays(arrays) => {
                let array = split_array(bytes, self.sql_type)?;
                arrays.push(&array, |elements, bytes| elements.push_binary(bytes))?;
            }
            // Going by way of its text fits the value to the type's modifier.
            values => {
                let text = read_binary(bytes, self.sql_type)?.to_output_text()?;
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
            Values::Jsonb(builder, _) => finished(builder),
            Values::Arrays(arrays) => arrays.layout.finish_unchecked(arrays.elements.finish()),
            Values::Records(count) => new_null_array(&self.sql_type.arrow(), count),
        }
    }
}

fn finished(mut builder: impl ArrayBuilder) -> ArrayRef {
    builder.finish()
}

impl Values {
    fn new(sql_type: SqlType, capacity: usize, style: &Style) -> Self {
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
            SqlType::Jsonb => Self::Jsonb(BinaryViewBuilder::with_capacity(capacity), Vec::new()),
            SqlType::Array(element) | SqlType::Vector(element) => {
                Self::Arrays(Box::new(ArrayValues {
                    layout: ArrayLayout::default(),
                    elements: ColumnBuilder::of_members(*element.sql_type, capacity, style),
                    element_count: 0,
                }))
            }
            SqlType::Record(_) => Self::Records(0),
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
            Self::Jsonb(builder, _) => builder.append_null(),
            Self::Arrays(arrays) => arrays.layout.push_null_ending_at(arrays.element_count),
            Self::Records(count) => *count += 1,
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
            Self::Text(builder) => builder.append_value(parse_structured(text, sql_type)?),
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
            Self::Jsonb(builder, encoded) => {
                encoded.clear();
                json::parse_binary(encoded, text)?;
                builder.append_value(encoded);
            }
            Self::Arrays(arrays) => arrays.push_text(text, sql_type)?,
            Self::Records(_) => return Err(no_input(sql_type)),
        }
        Ok(())
    }
}

impl ArrayValues {
    fn push_text(&mut self, text: &str, sql_type: SqlType) -> Result<()> {
        let array = match sql_type {
            SqlType::Vector(_) => {
                let words = text.split_ascii_whitespace().map(|word| Some(word.into()));
                Array::starting_at(0, words.collect())
            }
            _ => Array::parse(text)?,
        };
        self.push(&array, |elements, text| elements.push(Some(text)))
    }

    fn push<T>(
        &mut self,
        array: &Array<T>,
        push_element: impl Fn(&mut ColumnBuilder, &T) -> Result<()>,
    ) -> Result<()> {
        for element in &array.elements {
            match element {
                Some(element) => push_element(&mut self.elements, element)?,
                None => self.elements.push(None)?,
            }
            self.element_count += 1;
        }
        self.layout.push(&array.dimensions)
    }
}
