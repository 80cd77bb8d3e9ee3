//! Decides how many rows go in a batch when wide values are repeated.
//!
//! A text is repeated by its view, but an array, a row or a variable numeric is copied whole. A
//! full batch of one large array would take gigabytes, and could overflow its 32-bit offsets.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Schema};
use covey_sql::error::Result;
use covey_storage::values::size::value_widths;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;

use super::rows::BATCH_ROWS;

const MAX_COPIED_BYTES_PER_BATCH: usize = 16 << 20;

/// Gives the number of rows for a batch in which each row copies so many bytes. It is at least one.
pub fn rows_per_batch(copied_bytes: usize) -> usize {
    (MAX_COPIED_BYTES_PER_BATCH / copied_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// Gives an upper bound on the bytes of variable size that repeating one row of the columns copies.
pub fn max_copied_bytes(columns: &[ArrayRef]) -> usize {
    columns.iter().map(widest_copied_value_bytes).sum()
}

fn widest_copied_value_bytes(column: &ArrayRef) -> usize {
    let widest = match column.data_type() {
        DataType::LargeBinary => column.as_binary::<i64>().offsets().lengths().max(),
        DataType::Struct(_) | DataType::List(_) => {
            let widths = value_widths(column.as_ref());
            widths.into_iter().max().map(|bytes| bytes as usize)
        }
        _ => None,
    };
    widest.unwrap_or(0)
}

/// Measures an expression that is a constant array or row. Any other counts for nothing.
pub fn constant_bytes(expr: &Arc<dyn PhysicalExpr>) -> Result<usize> {
    match expr.downcast_ref::<Literal>().map(Literal::value) {
        Some(value @ (ScalarValue::Struct(_) | ScalarValue::List(_))) => {
            Ok(max_copied_bytes(&[value.to_array()?]))
        }
        _ => Ok(0),
    }
}

/// Measures the constants from which an expression makes an array or a row for each input row, as
/// `CASE` and `||` do. One that is only searched, as by `= ANY`, is not repeated.
pub fn repeated_constant_bytes(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<usize> {
    let mut total_bytes = 0;
    let mut unvisited = vec![expr];
    while let Some(part) = unvisited.pop() {
        let mut operand_bytes = 0;
        for operand in part.children() {
            operand_bytes += constant_bytes(operand)?;
            unvisited.push(operand);
        }
        if operand_bytes > 0 && part.data_type(schema)?.is_nested() {
            total_bytes += operand_bytes;
        }
    }
    Ok(total_bytes)
}

#[cfg(test)]
mod tests {
    use arrow::array::{ListArray, RecordBatch};
    use arrow::datatypes::Int32Type;

    use super::*;
    use crate::operators::used_bytes;

    fn lists_of_lengths(lengths: &[i32]) -> ArrayRef {
        let lists = lengths.iter().map(|&length| Some((0..length).map(Some)));
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))
    }

    #[test]
    fn wider_rows_make_shorter_batches() {
        let rows_for = |lengths| rows_per_batch(max_copied_bytes(&[lists_of_lengths(lengths)]));
        assert_eq!(rows_for(&[1, 3]), BATCH_ROWS);
        assert_eq!(rows_for(&[1, 100_000]), 41);
        assert_eq!(rows_per_batch(usize::MAX), 1);
    }

    #[test]
    fn a_slice_of_lists_is_measured_without_the_other_elements() {
        let rows = RecordBatch::try_from_iter([("a", lists_of_lengths(&[100_000, 2]))]).unwrap();
        assert!(used_bytes(&rows) > 400_000);
        assert!(used_bytes(&rows.slice(1, 1)) < 100);
    }
}
