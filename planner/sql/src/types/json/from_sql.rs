//! Converts values of any type to JSON, as `to_json` and `to_jsonb` do.
//!
//! A column may be in its own form or in member form. NULL becomes JSON's null.

use std::borrow::Cow;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Int16Type, Int32Type, Int64Type, TimestampMicrosecondType};
use covey_storage::values::Decimal;
use covey_storage::values::array::{Arrays, Dimension};
use covey_storage::values::jsonb::Jsonb;

use super::parse::parse_into;
use super::{BinaryWriter, quoted, write_binary_as_text};
use crate::error::{Error, Result};
use crate::types::{SqlType, Style, check_size, datetime, numeric, output_text};

/// Gives a value as the text of a `json`.
pub fn of_value(
    column: &dyn Array,
    row: usize,
    sql_type: SqlType,
    style: &Style,
) -> Result<String> {
    let mut out = String::new();
    write_text(&mut out, Part::of(column, row, sql_type), style)?;
    Ok(out)
}

/// Appends a value as a `jsonb`.
pub fn binary_of_value(
    out: &mut Vec<u8>,
    column: &dyn Array,
    row: usize,
    sql_type: SqlType,
    style: &Style,
) -> Result<()> {
    BinaryWriter::new(out).push_value(column, row, sql_type, style)
}

impl BinaryWriter<'_> {
    /// Adds a value of any type.
    pub fn push_value(
        &mut self,
        column: &dyn Array,
        row: usize,
        sql_type: SqlType,
        style: &Style,
    ) -> Result<()> {
        write_binary(self, Part::of(column, row, sql_type), style)
    }
}

/// Gives the text that a scalar has in JSON, without quotes. The value must not be NULL.
pub fn scalar_text<'a>(
    column: &'a dyn Array,
    row: usize,
    sql_type: SqlType,
    style: &Style,
) -> Result<Cow<'a, str>> {
    match sql_type {
        SqlType::Boolean => Ok(column.as_boolean().value(row).to_string().into()),
        SqlType::Timestamp(_) => {
            let text = output_text(column, row, sql_type, &Style::STORED)?;
            Ok(text.replacen(' ', "T", 1).into())
        }
        SqlType::TimestampTz(_) => {
            let micros = column.as_primitive::<TimestampMicrosecondType>().value(row);
            Ok(datetime::for_json(micros, style.zone).into())
        }
        SqlType::Date | SqlType::Real | SqlType::Double => {
            output_text(column, row, sql_type, &Style::STORED)
        }
        _ => output_text(column, row, sql_type, style),
    }
}

/// A value, or a slice of an array's elements that makes one of its inner arrays.
#[derive(Clone, Copy)]
struct Part<'a> {
    column: &'a dyn Array,
    /// The index of the value, or of the slice's first element.
    index: usize,
    sql_type: SqlType,
    /// The dimensions of the slice. A single value has none.
    dimensions: &'a [Dimension],
}

impl<'a> Part<'a> {
    fn of(column: &'a dyn Array, index: usize, sql_type: SqlType) -> Self {
        Self {
            column,
            index,
            sql_type,
            dimensions: &[],
        }
    }

    /// Makes a slice of all the elements of this array.
    fn elements(self, element_type: SqlType, dimensions: &'a [Dimension]) -> Self {
        let arrays = Arrays::of(self.column);
        Self {
            column: arrays.elements().as_ref(),
            index: arrays.range(self.index).start,
            sql_type: element_type,
            dimensions,
        }
    }

    /// Gives the dimensions of this array. In JSON, even an empty one has a dimension.
    fn array_dimensions(self) -> Vec<Dimension> {
        let mut dimensions = Arrays::of(self.column).dimensions(self.index);
        if dimensions.is_empty() {
            dimensions.push(Dimension::starting_at_one(0));
        }
        dimensions
    }

    /// Cuts a slice along its first dimension. Gives `None` for a single value.
    fn inner_parts(self) -> Option<impl Iterator<Item = Self>> {
        let (outer, inner) = self.dimensions.split_first()?;
        let stride: usize = inner.iter().map(|dimension| dimension.length).product();
        Some((0..outer.length).map(move |position| Self {
            index: self.index + position * stride,
            dimensions: inner,
            ..self
        }))
    }

    fn jsonb(self) -> Jsonb<'a> {
        Jsonb(self.column.as_binary_view().value(self.index))
    }

    /// Gives the value of an integer or of a finite numeric.
    fn exact_number(self) -> Option<Decimal> {
        let Self { column, index, .. } = self;
        let integer: i64 = match self.sql_type {
            SqlType::SmallInt => column.as_primitive::<Int16Type>().value(index).into(),
            SqlType::Integer => column.as_primitive::<Int32Type>().value(index).into(),
            SqlType::BigInt => column.as_primitive::<Int64Type>().value(index),
            SqlType::Numeric(_) => {
                let number = Decimal::at(column, index);
                return number.is_finite().then_some(number);
            }
            _ => return None,
        };
        Some(integer.into())
    }
}

/// NaN and the infinities are no JSON numbers, and become strings.
fn is_json_number(text: &str, sql_type: SqlType) -> bool {
    sql_type.is_number() && text.ends_with(|last: char| last.is_ascii_digit())
}

#[recursive::recursive]
fn write_text(out: &mut String, part: Part, style: &Style) -> Result<()> {
    check_size(out.len())?;
    if let Some(inner_parts) = part.inner_parts() {
        out.push('[');
        for (position, inner) in inner_parts.enumerate() {
            if position > 0 {
                out.push(',');
            }
            write_text(out, inner, style)?;
        }
        out.push(']');
        return Ok(());
    }
    let Part { column, index, .. } = part;
    match part.sql_type {
        _ if column.is_null(index) => out.push_str("null"),
        SqlType::Json => out.push_str(column.as_string_view().value(index)),
        SqlType::Jsonb => write_binary_as_text(out, part.jsonb()).map_err(Error::bug)?,
        SqlType::Array(element) | SqlType::Vector(element) => {
            let dimensions = part.array_dimensions();
            write_text(out, part.elements(*element.sql_type, &dimensions), style)?;
        }
        SqlType::Record(record_type) => {
            let (fields, columns) = record_type.at(column, index);
            out.push('{');
            for (position, (field, values)) in fields.iter().zip(columns).enumerate() {
                if position > 0 {
                    out.push(',');
                }
                out.push_str(&quoted(&field.name));
                out.push(':');
                write_text(out, Part::of(values.as_ref(), index, field.sql_type), style)?;
            }
            out.push('}');
        }
        scalar_type => {
            let text = scalar_text(column, index, scalar_type, style)?;
            if scalar_type == SqlType::Boolean || is_json_number(&text, scalar_type) {
                out.push_str(&text);
            } else {
                out.push_str(&quoted(&text));
            }
        }
    }
    Ok(())
}

#[recursive::recursive]
fn write_binary(writer: &mut BinaryWriter, part: Part, style: &Style) -> Result<()> {
    if let Some(inner_parts) = part.inner_parts() {
        writer.open()?;
        for inner in inner_parts {
            write_binary(writer, inner, style)?;
        }
        return writer.close_array();
    }
    let Part { column, index, .. } = part;
    match part.sql_type {
        _ if column.is_null(index) => writer.push(Jsonb::NULL),
        _ if let Some(number) = part.exact_number() => writer.push_number(&number),
        SqlType::Boolean => writer.push(Jsonb::boolean(column.as_boolean().value(index))),
        SqlType::Json => parse_into(writer, column.as_string_view().value(index)),
        SqlType::Jsonb => writer.push(part.jsonb()),
        SqlType::Array(element) | SqlType::Vector(element) => {
            let dimensions = part.array_dimensions();
            write_binary(writer, part.elements(*element.sql_type, &dimensions), style)
        }
        SqlType::Record(record_type) => {
            let (fields, columns) = record_type.at(column, index);
            writer.open()?;
            for (field, values) in fields.iter().zip(columns) {
                writer.push_string(&field.name)?;
                writer.push_value(values.as_ref(), index, field.sql_type, style)?;
            }
            writer.close_object()
        }
        scalar_type => {
            let text = scalar_text(column, index, scalar_type, style)?;
            if is_json_number(&text, scalar_type) {
                writer.push_number(&numeric::parse(&text)?)
            } else {
                writer.push_string(&text)
            }
        }
    }
}
