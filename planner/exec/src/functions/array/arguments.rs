//! What the kernels of arrays share to read their arguments.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int32Type;
use covey_sql::error::Result;
use covey_sql::types::array::ArraysBuilder;
use covey_sql::types::{SqlType, into_members};
use covey_storage::values::array::Arrays;

use crate::functions::declaration::Batch;

pub(super) fn arrays_of<'a>(batch: &'a Batch, arg: usize) -> Arrays<'a> {
    Arrays::of(&batch.args[arg])
}

/// Gives the type of an argument's elements, or the argument's own type if it is no array.
pub(super) fn element_type(batch: &Batch, arg: usize) -> SqlType {
    let sql_type = batch.call.argument_types()[arg];
    sql_type.element().unwrap_or(sql_type)
}

/// Gives an argument that is no array in the form that elements have.
pub(super) fn as_elements(batch: &Batch, arg: usize) -> Result<ArrayRef> {
    into_members(&batch.args[arg], batch.call.argument_types()[arg])
}

/// Gives the index of a row's value in an argument's column, unless that value is NULL.
#[inline]
pub(super) fn valid_index(batch: &Batch, arg: usize, row: usize) -> Option<usize> {
    let index = batch.index(arg, row);
    batch.args[arg].is_valid(index).then_some(index)
}

pub(super) fn integer_at(batch: &Batch, arg: usize, row: usize) -> Option<i32> {
    let index = valid_index(batch, arg, row)?;
    Some(batch.args[arg].as_primitive::<Int32Type>().value(index))
}

/// Gives the same arrays in a column that has no elements but theirs. A slice of a column has the
/// elements of the other rows too, and a NULL row may have some.
pub(super) fn without_unused_elements(column: &ArrayRef) -> Result<ArrayRef> {
    let arrays = Arrays::of(column);
    let mut rows = 0..arrays.row_count();
    let hides_elements = |row| arrays.is_null(row) && !arrays.range(row).is_empty();
    if column.null_count() == 0 || !rows.any(hides_elements) {
        let used = arrays.used_elements();
        if used.len() == arrays.elements().len() {
            return Ok(column.clone());
        }
        return Ok(arrays.with_elements(used));
    }
    let mut builder = ArraysBuilder::new(vec![arrays.elements().clone()]);
    for row in 0..arrays.row_count() {
        if arrays.is_null(row) {
            builder.push_null();
        } else {
            builder.push_elements(0, arrays.range(row));
            end_with_shape_of(&mut builder, arrays, row)?;
        }
    }
    builder.finish()
}

/// Ends an array that has the dimensions of another.
pub(super) fn end_with_shape_of(
    builder: &mut ArraysBuilder,
    arrays: Arrays,
    row: usize,
) -> Result<()> {
    if arrays.is_ordinary(row) {
        builder.end_ordinary()
    } else {
        builder.end_array(&arrays.dimensions(row))
    }
}

/// Gives the first subscript of an array, or `None` if it has several dimensions.
pub(super) fn only_lower_bound(arrays: Arrays, row: usize) -> Option<i32> {
    if arrays.is_ordinary(row) {
        return Some(1);
    }
    match arrays.dimensions(row)[..] {
        [] => Some(1),
        [only] => Some(only.lower),
        _ => None,
    }
}
