//! Joins, sorts and compacts Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, LargeBinaryArray, RecordBatch, RecordBatchOptions,
    UInt32Array,
};
use arrow::compute::{
    LexicographicalComparator, SortColumn, SortOptions, concat, lexsort_to_indices, take,
};
use arrow::datatypes::DataType;

use crate::Result;
use crate::values::nested::map_leaves;

/// The order of every column of a sort key.
pub const SORT_OPTIONS: SortOptions = SortOptions {
    descending: false,
    nulls_first: false,
};

pub(super) fn concat_arrays(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
    Ok(concat(&pieces)?)
}

/// Joins batches, each of which is a list of columns. It works a column at a time, and frees each
/// as it goes, so that the rows are not held twice.
pub(super) fn concat_columns(batches: Vec<Vec<ArrayRef>>) -> Result<Vec<ArrayRef>> {
    let column_count = batches.first().map_or(0, Vec::len);
    let mut pieces_by_column = vec![Vec::new(); column_count];
    for batch in batches {
        for (pieces, array) in pieces_by_column.iter_mut().zip(batch) {
            pieces.push(array);
        }
    }
    let mut columns = Vec::new();
    for pieces in pieces_by_column {
        columns.push(concat_arrays(&pieces)?);
    }
    Ok(columns)
}

/// Joins batches, and sorts the rows by the columns at the positions in `key`. Like
/// [`concat_columns`], it frees each column as it goes.
///
/// Nested values are sorted as they are held, and format version 1 sorted them by their text.
/// Either keeps like values together, but neither is SQL's order.
pub(super) fn sort(key: &[usize], batches: Vec<Vec<ArrayRef>>) -> Result<Vec<ArrayRef>> {
    let columns = concat_columns(batches)?;
    let Some(order) = sorted_order(key, &columns)? else {
        return Ok(columns);
    };
    let mut sorted = Vec::new();
    for column in columns {
        sorted.push(take(&column, &order, None)?);
    }
    Ok(sorted)
}

/// The indexes of the rows in sorted order, or `None` if they are in that order already.
fn sorted_order(key: &[usize], columns: &[ArrayRef]) -> Result<Option<UInt32Array>> {
    if key.is_empty() {
        return Ok(None);
    }
    let mut sort_columns = Vec::new();
    for &position in key {
        sort_columns.push(SortColumn {
            values: columns[position].clone(),
            options: Some(SORT_OPTIONS),
        });
    }
    let comparator = LexicographicalComparator::try_new(&sort_columns)?;
    if (1..columns[0].len()).all(|row| comparator.compare(row - 1, row).is_le()) {
        return Ok(None);
    }
    let mut order = lexsort_to_indices(&sort_columns, None)?.values().to_vec();
    // Rows that tie stay as they came, since neighbours tend to share values, which then compress.
    let is_tie =
        |&left: &u32, &right: &u32| comparator.compare(left as usize, right as usize).is_eq();
    for tied in order.chunk_by_mut(is_tie) {
        tied.sort_unstable();
    }
    Ok(Some(UInt32Array::from(order)))
}

/// Copies a column's text, encoded numbers or elements to buffers of its own. Those that were
/// picked from a batch otherwise hold on to all of the batch's bytes.
pub fn compact(column: ArrayRef) -> ArrayRef {
    if column.data_type().is_nested() {
        map_leaves(&column, compact_leaf)
    } else {
        compact_bytes(&column)
    }
}

fn compact_bytes(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        DataType::Binary => Arc::new(BinaryArray::from_iter(column.as_binary::<i32>())),
        DataType::LargeBinary => Arc::new(LargeBinaryArray::from_iter(column.as_binary::<i64>())),
        _ => column.clone(),
    }
}

/// Elements may be very many, so even those of a fixed width are copied out of a larger buffer.
fn compact_leaf(leaf: &ArrayRef) -> ArrayRef {
    let Some(width) = leaf.data_type().primitive_width() else {
        return compact_bytes(leaf);
    };
    if leaf.get_buffer_memory_size() <= 2 * width * leaf.len() {
        return leaf.clone();
    }
    let every_row = UInt32Array::from_iter_values(0..leaf.len() as u32);
    take(leaf, &every_row, None).unwrap_or_else(|_| leaf.clone())
}

/// Gives the rows buffers of their own, as [`compact`] does for a column. They may have no columns.
pub fn compact_rows(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().cloned().map(compact).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    let compacted = RecordBatch::try_new_with_options(rows.schema(), columns, &options)?;
    Ok(compacted)
}
