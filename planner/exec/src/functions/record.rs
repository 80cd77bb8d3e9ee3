//! What the binder needs for rows as values, and to compare values that need a key.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::{is_null, nullif};
use covey_sql::error::{Error, Result};
use covey_sql::types::record::{are_alike, rows_in};
use covey_sql::types::{SqlType, from_members, into_members};
use covey_storage::values::array::Arrays;
use covey_storage::values::record::{RecordType, Shape, record_column};
use covey_storage::values::sort_keys;

use super::declaration::{Batch, Function, NullHandling};

pub(super) static FUNCTIONS: &[&Function] = &[&ROW, &FIELD, &ALL_FIELDS_NULL, &RESHAPE, &SORT_KEY];

/// Makes a row of its arguments. The names of its fields are in its type.
pub static ROW: Function = Function::batch("row", &[], row)
    .with_null_handling(NullHandling::NeverNull)
    .internal();

/// Takes a row whose fields are known, and the constant index of one of them.
pub static FIELD: Function = Function::batch("field", &[], field)
    .with_null_handling(NullHandling::PropagatesAndAdds)
    .internal();

/// Tests that every field is NULL or, if its second argument is false, that none is.
pub static ALL_FIELDS_NULL: Function =
    Function::batch("all_fields_null", &[], all_fields_null).internal();

/// Converts rows, or arrays of them, to a type that covers their shapes.
pub static RESHAPE: Function = Function::batch("reshape", &[], reshape).cast();

/// Gives the bytes by which a value compares.
pub static SORT_KEY: Function = Function::batch("sort_key", &[], |batch| {
    let sql_type = batch.call.argument_types()[0];
    Ok(Arc::new(sort_keys(&batch.args[0], sql_type)?))
})
.internal();

fn record_type(sql_type: SqlType) -> Result<RecordType> {
    rows_in(sql_type).ok_or_else(|| Error::bug(format_args!("{sql_type} has no rows")))
}

fn row(batch: &Batch) -> Result<ArrayRef> {
    let mut fields = Vec::new();
    for (arg, &sql_type) in batch.call.argument_types().iter().enumerate() {
        fields.push(into_members(&batch.column(arg)?, sql_type)?);
    }
    Ok(record_column(fields, batch.row_count, None))
}

fn field(batch: &Batch) -> Result<ArrayRef> {
    let rows = batch.column(0)?;
    let index = batch.first_row().integer(1) as usize;
    from_members(&field_column(&rows, index)?, batch.call.result_type())
}

/// Gives one field of some rows, in member form, with NULL where the row is NULL.
pub(super) fn field_column(rows: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let values = rows.as_struct().column(index);
    if rows.null_count() == 0 {
        return Ok(values.clone());
    }
    Ok(nullif(values, &is_null(rows)?)?)
}

fn all_fields_null(batch: &Batch) -> Result<ArrayRef> {
    let rows = record_type(batch.call.argument_types()[0])?;
    let wanted = batch.args[1].as_boolean().value(0);
    batch.map_to_boolean(|row| {
        let index = row.index(0);
        let (_, fields) = rows.at(&batch.args[0], index);
        Ok(Some(
            fields.iter().all(|field| field.is_null(index) == wanted),
        ))
    })
}

fn reshape(batch: &Batch) -> Result<ArrayRef> {
    let source_type = batch.call.argument_types()[0];
    let source = record_type(source_type)?;
    let target = record_type(batch.call.result_type())?;
    if source_type.element().is_none() {
        return reshape_rows(&batch.args[0], source, target);
    }
    let arrays = Arrays::of(&batch.args[0]);
    Ok(arrays.with_elements(reshape_rows(&arrays.used_elements(), source, target)?))
}

fn reshape_rows(rows: &ArrayRef, source: RecordType, target: RecordType) -> Result<ArrayRef> {
    let all_null = new_null_array(&SqlType::Record(target).arrow(), rows.len());
    if source.shapes.is_empty() {
        return Ok(all_null);
    }
    if target.fields().is_some() {
        return Ok(rows.clone());
    }
    let mut columns = all_null.as_struct().columns().to_vec();
    for (index, shape) in source.shapes.iter().enumerate() {
        let is_alike = |known: &Shape| are_alike(known, shape);
        let Some(position) = target.shapes.iter().position(is_alike) else {
            return Err(Error::bug("a row is converted to a type without its shape"));
        };
        columns[position] = match source.fields() {
            Some(_) => rows.clone(),
            None => rows.as_struct().column(index).clone(),
        };
    }
    Ok(record_column(columns, rows.len(), rows.nulls().cloned()))
}
