//! `hash`, which gives the number by which a row is assigned to a shard.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringViewArray, UInt32Array};
use arrow::compute::take;
use covey_sql::error::Result;
use covey_sql::types::{STORED_TEXT, SqlType, Style, output_text, stored_text};
use covey_storage::shards::{hash_rows, hashed_form};

use super::declaration::{Batch, Function, NullHandling, Parameter, Returns, Signature};

pub(super) static FUNCTIONS: &[&Function] = &[&HASH];

pub static HASH: Function = Function::batch(
    "hash",
    &[Signature::general(
        &[Parameter::Rest { min_count: 1 }],
        Returns::Is(SqlType::BigInt),
    )],
    hash,
)
.with_null_handling(NullHandling::NeverNull);

fn hash(batch: &Batch) -> Result<ArrayRef> {
    let mut columns = Vec::new();
    for (position, arg) in batch.args.iter().enumerate() {
        // A call without types has only keys, which are never nested.
        let arg = match batch.call.argument_types().get(position) {
            Some(&sql_type) if holds_rows(sql_type) => hashed_texts(arg, sql_type)?,
            Some(&sql_type) => hashed_form(arg, sql_type, STORED_TEXT)?,
            None => arg.clone(),
        };
        if arg.len() == batch.row_count {
            columns.push(arg);
        } else {
            let first_row_repeated = UInt32Array::from_value(0, batch.row_count);
            columns.push(take(&arg, &first_row_repeated, None)?);
        }
    }
    let hashes = hash_rows(&columns)?.into_iter().map(i64::from);
    Ok(Arc::new(Int64Array::from_iter_values(hashes)))
}

fn holds_rows(sql_type: SqlType) -> bool {
    matches!(sql_type.element().unwrap_or(sql_type), SqlType::Record(_))
}

fn hashed_texts(column: &ArrayRef, sql_type: SqlType) -> Result<ArrayRef> {
    let texts: Result<StringViewArray> = (0..column.len())
        .map(|row| hashed_text(column, row, sql_type))
        .collect();
    Ok(Arc::new(texts?))
}

/// Gives the text that a value is hashed as. That of a row is a JSON array with the name, type and
/// text of each field.
#[recursive::recursive]
fn hashed_text(column: &ArrayRef, row: usize, sql_type: SqlType) -> Result<Option<String>> {
    if column.is_null(row) {
        return Ok(None);
    }
    let text = match sql_type {
        SqlType::Record(record_type) => {
            let (fields, columns) = record_type.at(column.as_ref(), row);
            let mut described = Vec::new();
            for (field, values) in fields.iter().zip(columns) {
                let text = hashed_text(values, row, field.sql_type)?;
                described.push((&field.name, field.sql_type, text));
            }
            serde_json::to_string(&described)?
        }
        _ if holds_rows(sql_type) => output_text(column, row, sql_type, &Style::STORED)?.into(),
        _ => stored_text(column, row, sql_type)?.into(),
    };
    Ok(Some(text))
}
