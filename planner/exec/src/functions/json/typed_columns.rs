//! Converts JSON values to a column of any type, as `json_populate_record` does with each field.
//!
//! An object makes a row and an array makes an array. Any other type reads the value's text, in
//! which a string has no quotes. Columns are made in member form.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::compute::interleave;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::array::{Array, ArrayLayout, Dimension, MAX_DIMENSIONS, too_many_dimensions};
use covey_sql::types::json::{binary_as_text, parse_binary};
use covey_sql::types::{ColumnBuilder, SqlType, Style};
use covey_storage::values::jsonb::Jsonb;
use covey_storage::values::record::{RecordField, record_column};

use super::expansion::{array_of, elements_of, fields_of, object_of};
use super::json_as_text;
use crate::functions::record::field_column;

/// What a value is made from.
#[derive(Clone)]
pub(super) enum Source<'a> {
    /// The text of a `json`, with no spaces around it.
    Json(&'a str),
    Jsonb(Jsonb<'a>),
    /// An element of an array that a JSON string spells in SQL's syntax.
    Literal(String),
}

impl Source<'_> {
    fn is_null(&self) -> bool {
        match self {
            Self::Json(text) => *text == "null",
            Self::Jsonb(value) => value.is_null(),
            Self::Literal(_) => false,
        }
    }

    fn is_array(&self) -> bool {
        match self {
            Self::Json(text) => text.starts_with('['),
            Self::Jsonb(value) => value.as_array().is_some(),
            Self::Literal(_) => false,
        }
    }

    /// Gives the text of a string, or `None` for any other kind of value.
    fn string(&self) -> Result<Option<Cow<'_, str>>> {
        Ok(match self {
            Self::Json(text) if text.starts_with('"') => json_as_text(Some(text))?.map(Cow::Owned),
            Self::Json(_) => None,
            Self::Jsonb(value) => value.as_str().map(Cow::Borrowed),
            Self::Literal(text) => Some(text.as_str().into()),
        })
    }

    /// Gives the text that the input of a type is to read.
    fn input_text(&self, sql_type: SqlType) -> Result<Cow<'_, str>> {
        let keeps_quotes = matches!(sql_type, SqlType::Json | SqlType::Jsonb);
        if !keeps_quotes && let Some(string) = self.string()? {
            return Ok(string);
        }
        Ok(match self {
            Self::Json(text) => Cow::Borrowed(*text),
            Self::Jsonb(value) => binary_as_text(*value).into(),
            Self::Literal(text) => text.as_str().into(),
        })
    }

    pub(super) fn elements(&self) -> Result<Vec<Self>> {
        match *self {
            Self::Json(text) => Ok(elements_of(text)?.into_iter().map(Self::Json).collect()),
            Self::Jsonb(value) => Ok(array_of(value)?.iter().map(Self::Jsonb).collect()),
            Self::Literal(_) => Err(expected_array()),
        }
    }

    /// Finds the member of an object for each field. If a key repeats, its last value counts.
    fn members(&self, fields: &[RecordField]) -> Result<Vec<Option<Self>>> {
        let mut found = Vec::with_capacity(fields.len());
        match *self {
            Self::Json(text) => {
                let members = fields_of(text)?;
                for field in fields {
                    let member = members.iter().rfind(|(key, _)| *key == field.name);
                    found.push(member.map(|&(_, value)| Self::Json(value)));
                }
            }
            Self::Jsonb(value) => {
                let object = object_of(value)?;
                for field in fields {
                    found.push(object.get(&field.name).map(Self::Jsonb));
                }
            }
            Self::Literal(_) => return Err(row_as_text()),
        }
        Ok(found)
    }
}

fn expected_array() -> Error {
    SqlState::INVALID_TEXT_REPRESENTATION.error("expected JSON array")
}

fn row_as_text() -> Error {
    Error::unsupported("a row that is written as a JSON string").with_hint("Write it as an object.")
}

/// Makes a row of each object. A field that an object lacks comes from that row of `base`, and so
/// does the whole row if there is no object.
pub(super) fn populated_rows(
    objects: &[Option<Source>],
    sql_type: SqlType,
    base: Option<&ArrayRef>,
    style: &Style,
) -> Result<ArrayRef> {
    let rows = row_column(objects, sql_type, base, style)?;
    let are_given: Vec<_> = objects.iter().map(Option::is_some).collect();
    given_or_base(rows, &are_given, base)
}

fn given_or_base(given: ArrayRef, are_given: &[bool], base: Option<&ArrayRef>) -> Result<ArrayRef> {
    const GIVEN: usize = 0;
    const BASE: usize = 1;
    let Some(base) = base else {
        return Ok(given);
    };
    let mut picks = Vec::with_capacity(are_given.len());
    for (row, &is_given) in are_given.iter().enumerate() {
        picks.push((if is_given { GIVEN } else { BASE }, row));
    }
    Ok(interleave(&[given.as_ref(), base.as_ref()], &picks)?)
}

/// JSON's null becomes SQL's. Only rows take anything from `base`.
#[recursive::recursive]
fn column(
    mut values: Vec<Option<Source>>,
    sql_type: SqlType,
    base: Option<&ArrayRef>,
    style: &Style,
) -> Result<ArrayRef> {
    for value in &mut values {
        if value.as_ref().is_some_and(Source::is_null) {
            *value = None;
        }
    }
    match sql_type {
        SqlType::Record(_) => {
            for value in values.iter().flatten() {
                if value.string()?.is_some() {
                    return Err(row_as_text());
                }
            }
            row_column(&values, sql_type, base, style)
        }
        SqlType::Array(element) => array_column(&values, *element.sql_type, style),
        SqlType::Jsonb => jsonb_column(&values),
        _ => scalar_column(&values, sql_type, style),
    }
}

fn row_column(
    objects: &[Option<Source>],
    sql_type: SqlType,
    base: Option<&ArrayRef>,
    style: &Style,
) -> Result<ArrayRef> {
    let fields = match sql_type {
        SqlType::Record(record_type) if let Some(fields) = record_type.fields() => fields,
        _ => {
            return Err(Error::unsupported(
                "filling a row whose fields are not known",
            ));
        }
    };
    let mut members_by_field = vec![Vec::new(); fields.len()];
    for object in objects {
        let members = match object {
            Some(object) => object.members(fields)?,
            None => vec![None; fields.len()],
        };
        for (of_field, member) in members_by_field.iter_mut().zip(members) {
            of_field.push(member);
        }
    }
    let mut columns = Vec::with_capacity(fields.len());
    for (position, members) in members_by_field.into_iter().enumerate() {
        let base = base.map(|rows| field_column(rows, position)).transpose()?;
        let are_given: Vec<_> = members.iter().map(Option::is_some).collect();
        let given = column(members, fields[position].sql_type, base.as_ref(), style)?;
        columns.push(given_or_base(given, &are_given, base.as_ref())?);
    }
    let nulls: NullBuffer = objects.iter().map(Option::is_some).collect();
    Ok(record_column(columns, objects.len(), Some(nulls)))
}

fn array_column(
    values: &[Option<Source>],
    element_type: SqlType,
    style: &Style,
) -> Result<ArrayRef> {
    let mut layout = ArrayLayout::default();
    let mut elements = Vec::new();
    for value in values {
        let Some(value) = value else {
            layout.push_null();
            continue;
        };
        if let Some(text) = value.string()? {
            let array: Array = Array::parse(&text)?;
            layout.push(&array.dimensions)?;
            let literals = array.elements.into_iter();
            elements.extend(literals.map(|literal| literal.map(Source::Literal)));
        } else {
            let dimensions = dimensions_of(value)?;
            flatten(value, &dimensions, &mut elements)?;
            if dimensions.iter().any(|dimension| dimension.length == 0) {
                layout.push_ordinary(0)?;
            } else {
                layout.push(&dimensions)?;
            }
        }
    }
    layout.finish(column(elements, element_type, None, style)?)
}

/// The first element at each level says how many dimensions there are.
fn dimensions_of(array: &Source) -> Result<Vec<Dimension>> {
    if !array.is_array() {
        return Err(expected_array());
    }
    let mut dimensions = Vec::new();
    let mut first = Some(array.clone());
    while let Some(inner) = first.filter(Source::is_array) {
        if dimensions.len() == MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        let elements = inner.elements()?;
        dimensions.push(Dimension::starting_at_one(elements.len()));
        first = elements.into_iter().next();
    }
    Ok(dimensions)
}

/// Appends an array's elements in row-major order, and checks that it has these dimensions.
fn flatten<'a>(
    value: &Source<'a>,
    dimensions: &[Dimension],
    out: &mut Vec<Option<Source<'a>>>,
) -> Result<()> {
    let Some((outer, inner)) = dimensions.split_first() else {
        out.push(Some(value.clone()));
        return Ok(());
    };
    if !value.is_array() {
        return Err(expected_array());
    }
    let elements = value.elements()?;
    if elements.len() != outer.length {
        return Err(SqlState::INVALID_TEXT_REPRESENTATION
            .error("malformed JSON array")
            .with_detail("The inner arrays differ in length."));
    }
    for element in &elements {
        flatten(element, inner, out)?;
    }
    Ok(())
}

fn jsonb_column(values: &[Option<Source>]) -> Result<ArrayRef> {
    let mut builder = BinaryViewBuilder::with_capacity(values.len());
    let mut bytes = Vec::new();
    for value in values {
        match value {
            None => builder.append_null(),
            Some(Source::Jsonb(value)) => builder.append_value(value.0),
            Some(text) => {
                bytes.clear();
                parse_binary(&mut bytes, &text.input_text(SqlType::Jsonb)?)?;
                builder.append_value(&bytes);
            }
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn scalar_column(values: &[Option<Source>], sql_type: SqlType, style: &Style) -> Result<ArrayRef> {
    let mut builder = ColumnBuilder::of_members(sql_type, values.len(), style);
    for value in values {
        match value {
            Some(value) => builder.push(Some(&value.input_text(sql_type)?))?,
            None => builder.push(None)?,
        }
    }
    Ok(builder.finish())
}
