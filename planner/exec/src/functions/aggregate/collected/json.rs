//! The aggregates that make a JSON array or object of their rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryViewBuilder, StringViewBuilder};
use covey_sql::error::Result;
use covey_sql::types::{SqlType, Style, check_size, json};
use covey_storage::values::jsonb::{self, Jsonb};

use super::rows::Groups;
use crate::functions::declaration::Batch;
use crate::functions::declaration::values::AnyValue;
use crate::functions::json::construction::key_text;

pub(super) fn json_agg(batch: &Batch) -> Result<ArrayRef> {
    map_to_json(batch, array_text)
}

pub(super) fn json_object_agg(batch: &Batch) -> Result<ArrayRef> {
    map_to_json(batch, object_text)
}

pub(super) fn jsonb_agg(batch: &Batch) -> Result<ArrayRef> {
    map_to_jsonb(batch, binary_array)
}

pub(super) fn jsonb_object_agg(batch: &Batch) -> Result<ArrayRef> {
    map_to_jsonb(batch, binary_object)
}

/// Makes a document of one or more rows.
type Build<T> = fn(&Groups, &[usize], &Style) -> Result<T>;

fn map_to_json(batch: &Batch, build: Build<String>) -> Result<ArrayRef> {
    let groups = Groups::of(batch)?;
    let mut documents = StringViewBuilder::with_capacity(batch.row_count);
    groups.visit(|rows| {
        if rows.is_empty() {
            documents.append_null();
        } else {
            documents.append_value(build(&groups, rows, batch.call.style())?);
        }
        Ok(())
    })?;
    Ok(Arc::new(documents.finish()))
}

fn map_to_jsonb(batch: &Batch, build: Build<Vec<u8>>) -> Result<ArrayRef> {
    let groups = Groups::of(batch)?;
    let mut documents = BinaryViewBuilder::with_capacity(batch.row_count);
    groups.visit(|rows| {
        if rows.is_empty() {
            documents.append_null();
        } else {
            let document = build(&groups, rows, batch.call.style())?;
            json::check_limits(Jsonb(&document))?;
            documents.append_value(document);
        }
        Ok(())
    })?;
    Ok(Arc::new(documents.finish()))
}

fn array_text(groups: &Groups, rows: &[usize], style: &Style) -> Result<String> {
    let column = groups.column(0);
    let sql_type = groups.sql_type(0);
    let is_structured = matches!(sql_type, SqlType::Array(_) | SqlType::Record(_));
    let mut text = String::from("[");
    for (index, &row) in rows.iter().enumerate() {
        if index > 0 {
            text += ", ";
            if is_structured && column.is_valid(row) {
                text += "\n ";
            }
        }
        text += &json::of_value(column, row, sql_type, style)?;
        check_size(text.len())?;
    }
    Ok(text + "]")
}

fn object_text(groups: &Groups, rows: &[usize], style: &Style) -> Result<String> {
    let mut text = String::from("{ ");
    for (index, &row) in rows.iter().enumerate() {
        if index > 0 {
            text += ", ";
        }
        text += &json::quoted(&key_at(groups, row, style)?);
        text += " : ";
        text += &json::of_value(groups.column(1), row, groups.sql_type(1), style)?;
        check_size(text.len())?;
    }
    Ok(text + " }")
}

fn binary_array(groups: &Groups, rows: &[usize], style: &Style) -> Result<Vec<u8>> {
    let values = BinaryValues::of(groups, 0, rows, style)?;
    let mut document = Vec::new();
    jsonb::write_array(&mut document, &Vec::from_iter(values.iter()));
    Ok(document)
}

fn binary_object(groups: &Groups, rows: &[usize], style: &Style) -> Result<Vec<u8>> {
    let mut keys = Vec::with_capacity(rows.len());
    let mut key_bytes = 0;
    for &row in rows {
        let key = key_at(groups, row, style)?;
        key_bytes += key.len();
        check_size(key_bytes)?;
        keys.push(key);
    }
    let values = BinaryValues::of(groups, 1, rows, style)?;
    let fields = keys.iter().map(String::as_str).zip(values.iter());
    let mut document = Vec::new();
    jsonb::write_object(&mut document, fields.collect());
    Ok(document)
}

fn key_at(groups: &Groups, row: usize, style: &Style) -> Result<String> {
    let key = AnyValue {
        column: groups.column(0),
        index: row,
        sql_type: groups.sql_type(0),
    };
    key_text(&key, style)
}

/// One of the values of some rows, as `jsonb`.
struct BinaryValues {
    bytes: Vec<u8>,
    /// Each value lies between two neighbours of these.
    offsets: Vec<usize>,
}

impl BinaryValues {
    fn of(groups: &Groups, value: usize, rows: &[usize], style: &Style) -> Result<Self> {
        let column = groups.column(value);
        let mut bytes = Vec::new();
        let mut offsets = vec![0];
        for &row in rows {
            json::binary_of_value(&mut bytes, column, row, groups.sql_type(value), style)?;
            check_size(bytes.len())?;
            offsets.push(bytes.len());
        }
        Ok(Self { bytes, offsets })
    }

    fn iter(&self) -> impl Iterator<Item = Jsonb<'_>> {
        let ends = self.offsets.windows(2);
        ends.map(|ends| Jsonb(&self.bytes[ends[0]..ends[1]]))
    }
}
