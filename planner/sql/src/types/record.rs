//! The types of rows as values, and their text.

use std::fmt::{self, Write};

use arrow::array::Array;
use arrow::datatypes::DataType;
use covey_storage::values::record::{RecordField, RecordType, Shape};

use super::{NUMERIC, SqlType, Style, without_modifier, write_text};
use crate::error::{Result, bail};

/// A plan's types travel between nodes in a form that cannot nest much deeper than this. An array
/// counts for two levels.
const MAX_DEPTH: usize = 48;
/// Rows of rows can double in size at each level, so the fields at all levels are counted.
const MAX_NESTED_FIELDS: usize = 20_000;

/// Gives the type of the rows that may have any of these shapes.
pub fn type_of_shapes(shapes: Vec<Shape>) -> Result<SqlType> {
    let mut field_count = 0;
    for field in shapes.iter().flatten() {
        count_fields(&field.sql_type.arrow(), 1, &mut field_count)?;
    }
    Ok(SqlType::Record(RecordType::new(shapes)?))
}

fn count_fields(data_type: &DataType, depth: usize, count: &mut usize) -> Result<()> {
    *count += 1;
    if depth > MAX_DEPTH || *count > MAX_NESTED_FIELDS {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "a row may nest {MAX_DEPTH} deep, and have {MAX_NESTED_FIELDS} fields in all"
        );
    }
    match data_type {
        DataType::Struct(fields) => {
            for field in fields {
                count_fields(field.data_type(), depth + 1, count)?;
            }
            Ok(())
        }
        DataType::List(element) => count_fields(element.data_type(), depth + 1, count),
        _ => Ok(()),
    }
}

/// Gives the type of a row's rows or of an array's, if it is either.
pub fn rows_in(sql_type: SqlType) -> Option<RecordType> {
    match sql_type.element().unwrap_or(sql_type) {
        SqlType::Record(rows) => Some(rows),
        _ => None,
    }
}

fn unmodified(field: &RecordField) -> RecordField {
    let sql_type = match field.sql_type {
        SqlType::Numeric(_) => NUMERIC,
        other => without_modifier(other),
    };
    RecordField {
        name: field.name.clone(),
        sql_type,
    }
}

/// Whether two shapes differ at most in modifiers, so that their rows are held alike.
pub fn are_alike(left: &Shape, right: &Shape) -> bool {
    left.iter().map(unmodified).eq(right.iter().map(unmodified))
}

/// Whether every row of `part` has a shape like one of `whole`'s.
pub fn covers(whole: RecordType, part: RecordType) -> bool {
    let is_covered = |shape| whole.shapes.iter().any(|known| are_alike(known, shape));
    part.shapes.iter().all(is_covered)
}

/// Gives the type that holds the values of all these types, which are rows or arrays of rows.
pub fn covering(types: impl IntoIterator<Item = SqlType>) -> Result<SqlType> {
    let mut shapes: Vec<Shape> = Vec::new();
    let mut is_array = false;
    for sql_type in types {
        is_array |= sql_type.element().is_some();
        for shape in rows_in(sql_type).unwrap_or(RecordType::ANY).shapes {
            match shapes.iter_mut().find(|known| are_alike(known, shape)) {
                Some(known) if known == shape => {}
                Some(known) => *known = shape.iter().map(unmodified).collect(),
                None => shapes.push(shape.clone()),
            }
        }
    }
    let rows = type_of_shapes(shapes)?;
    Ok(if is_array { rows.array() } else { rows })
}

/// Writes a row as it is output, such as `(1,,"a b")`.
pub(super) fn write(
    out: &mut dyn Write,
    column: &dyn Array,
    row: usize,
    rows: RecordType,
    style: &Style,
) -> fmt::Result {
    let (fields, columns) = rows.at(column, row);
    let mut text = String::new();
    out.write_char('(')?;
    for (index, (field, values)) in fields.iter().zip(columns).enumerate() {
        if index > 0 {
            out.write_char(',')?;
        }
        if values.is_valid(row) {
            text.clear();
            write_text(&mut text, values, row, field.sql_type, style)?;
            write_field(out, &text)?;
        }
    }
    out.write_char(')')
}

fn write_field(out: &mut dyn Write, text: &str) -> fmt::Result {
    let is_special = |c: char| c.is_ascii_whitespace() || "(),\"\\".contains(c);
    let needs_quotes = text.is_empty() || text.contains(is_special);
    if !needs_quotes {
        return out.write_str(text);
    }
    let escaped = text.replace('\\', "\\\\").replace('"', "\"\"");
    write!(out, "\"{escaped}\"")
}
