use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, IntervalMonthDayNanoType};
use arrow::row::{RowConverter, SortField};
use twox_hash::XxHash3_128;

use super::Interval;
use crate::Result;

/// For each row, a number that only rows with equal values share. `None` for a row that a NULL sets apart from all.
pub fn fingerprints(columns: &[ArrayRef], nulls_are_equal: bool) -> Result<Vec<Option<u128>>> {
    let columns: Vec<_> = columns.iter().map(canonical).collect::<Result<_>>()?;
    let converter = RowConverter::new(
        columns
            .iter()
            .map(|column| SortField::new(column.data_type().clone()))
            .collect(),
    )?;
    let counts = |row: usize| nulls_are_equal || columns.iter().all(|column| column.is_valid(row));
    let rows = converter.convert_columns(&columns)?;
    Ok(rows
        .iter()
        .enumerate()
        .map(|(row, bytes)| counts(row).then(|| XxHash3_128::oneshot(bytes.data())))
        .collect())
}

/// Gives one form to values that differ and are equal.
fn canonical(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Float32 | DataType::Float64 => Arc::new(
            (cast(column, &DataType::Float64)?.as_primitive::<Float64Type>())
                .unary::<_, Float64Type>(|value| {
                    if value.is_nan() {
                        f64::NAN
                    } else {
                        value + 0.0
                    }
                }),
        ),
        DataType::Interval(_) => Arc::new(
            (column.as_primitive::<IntervalMonthDayNanoType>())
                .unary::<_, Decimal128Type>(|value| Interval::from(value).span_micros()),
        ),
        _ => column.clone(),
    })
}
