//! Fingerprints of keys: hashes so wide that they can stand in for the values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, IntervalMonthDayNanoType};
use arrow::row::{RowConverter, SortField};
use twox_hash::XxHash3_128;

use super::decimal::decimal_keys;
use super::{Interval, SqlType, sort_keys};
use crate::Result;

/// For each row, a number that only rows with equal values share. `None` for a row that a NULL sets
/// apart from all. Nested values count as equal only if they are held alike.
pub fn fingerprints(columns: &[ArrayRef], nulls_are_equal: bool) -> Result<Vec<Option<u128>>> {
    let columns: Vec<_> = columns.iter().map(canonical).collect::<Result<_>>()?;
    let fields = columns
        .iter()
        .map(|column| SortField::new(column.data_type().clone()))
        .collect();
    let rows = RowConverter::new(fields)?.convert_columns(&columns)?;
    let mut fingerprints = Vec::with_capacity(rows.num_rows());
    for (row, bytes) in rows.iter().enumerate() {
        let is_comparable = nulls_are_equal || columns.iter().all(|column| column.is_valid(row));
        fingerprints.push(is_comparable.then(|| XxHash3_128::oneshot(bytes.data())));
    }
    Ok(fingerprints)
}

/// Like [`fingerprints`], for columns of known types. Nested values go by their sort keys, so `[1]`
/// and `[1.0]` have one fingerprint.
pub fn key_fingerprints<'a>(
    key: impl IntoIterator<Item = (SqlType, &'a ArrayRef)>,
    nulls_are_equal: bool,
) -> Result<Vec<Option<u128>>> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for (sql_type, values) in key {
        // These elements have no equality, so their text stands in for it.
        let goes_by_text = matches!(sql_type.element(), Some(SqlType::Json | SqlType::JsonPath));
        if sql_type.is_nested() && !goes_by_text {
            columns.push(Arc::new(sort_keys(values.as_ref(), sql_type)?));
        } else {
            columns.push(values.clone());
        }
    }
    fingerprints(&columns, nulls_are_equal)
}

/// Gives one form to values that are equal but differ in their bytes.
fn canonical(column: &ArrayRef) -> Result<ArrayRef> {
    match column.data_type() {
        DataType::Float32 | DataType::Float64 => {
            let widened = cast(column, &DataType::Float64)?;
            let floats = widened.as_primitive::<Float64Type>();
            Ok(Arc::new(floats.unary::<_, Float64Type>(canonical_float)))
        }
        DataType::Interval(_) => {
            let intervals = column.as_primitive::<IntervalMonthDayNanoType>();
            let span = |value| Interval::from(value).span_micros();
            Ok(Arc::new(intervals.unary::<_, Decimal128Type>(span)))
        }
        DataType::LargeBinary => Ok(Arc::new(decimal_keys(column.as_ref()))),
        _ => Ok(column.clone()),
    }
}

fn canonical_float(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    if value.is_nan() {
        f64::NAN
    } else {
        value + 0.0
    }
}
