//! Stores the NaNs and infinities of fixed-point columns, which lie beyond the columns' precision.
//!
//! Parquet keeps only as many bytes as the precision needs, which always leaves room for a few more
//! values. So there they lie just beyond the precision, in the same order. Vortex checks values
//! against the precision, so it is given zeros, and the depot's trailer lists the rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, RecordBatch};
use arrow::datatypes::Decimal128Type;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::values::decimal::{FIXED_INFINITY, FIXED_NAN, POWERS_OF_TEN};
use crate::values::{Bounds, Key, RowSet};

/// Whether a run of a column with these bounds has a special value.
pub(super) fn are_within(bounds: &Bounds) -> bool {
    match bounds.range {
        Some((Key::Number(min), Key::Number(max))) => {
            min <= -FIXED_INFINITY || max >= FIXED_INFINITY
        }
        _ => false,
    }
}

/// The least number that has too many digits for the column.
fn limit_of(values: &Decimal128Array) -> i128 {
    POWERS_OF_TEN[usize::from(values.precision())]
}

fn is_beyond(value: i128, limit: i128) -> bool {
    value >= limit || value <= -limit
}

/// Whether any value is beyond the limit, even one under a NULL.
fn has_any_beyond(values: &Decimal128Array, limit: i128) -> bool {
    values.values().iter().any(|&value| is_beyond(value, limit))
}

fn mapped(values: &Decimal128Array, map: impl Fn(i128) -> i128) -> ArrayRef {
    let mapped = values.unary::<_, Decimal128Type>(map);
    Arc::new(mapped.with_data_type(values.data_type().clone()))
}

/// Moves the special values from one infinity to another. NaN is one more than infinity.
fn moved(values: &Decimal128Array, from: i128, to: i128) -> ArrayRef {
    if !has_any_beyond(values, from) {
        return Arc::new(values.clone());
    }
    mapped(values, |value| match value {
        _ if value == -from => -to,
        _ if value == from => to,
        _ if value == from + 1 => to + 1,
        finite => finite,
    })
}

pub(super) fn to_parquet(column: &ArrayRef) -> ArrayRef {
    match column.as_primitive_opt() {
        Some(values) => moved(values, FIXED_INFINITY, limit_of(values)),
        None => column.clone(),
    }
}

pub(super) fn from_parquet(column: &ArrayRef) -> ArrayRef {
    match column.as_primitive_opt() {
        Some(values) => moved(values, limit_of(values), FIXED_INFINITY),
        None => column.clone(),
    }
}

/// Applies [`to_parquet`] or [`from_parquet`] to each column.
pub(super) fn convert_rows(
    rows: &RecordBatch,
    convert: fn(&ArrayRef) -> ArrayRef,
) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(convert).collect();
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

/// The rows of one block that have each special value.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SpecialRows {
    negative_infinity: RowSet,
    infinity: RowSet,
    nan: RowSet,
}

impl SpecialRows {
    /// Puts zeros in place of a block's special values, and says where they were. Gives `None` if
    /// Vortex can take the block as it is.
    pub(super) fn take_from(block: &ArrayRef) -> Option<(ArrayRef, Self)> {
        let values: &Decimal128Array = block.as_primitive_opt()?;
        let limit = limit_of(values);
        if !has_any_beyond(values, limit) {
            return None;
        }
        let mut special = Self::default();
        for (row, value) in (0..).zip(values) {
            let rows = match value {
                Some(FIXED_NAN) => &mut special.nan,
                Some(FIXED_INFINITY) => &mut special.infinity,
                Some(value) if value == -FIXED_INFINITY => &mut special.negative_infinity,
                _ => continue,
            };
            rows.0.insert(row);
        }
        let finite = mapped(
            values,
            |value| if is_beyond(value, limit) { 0 } else { value },
        );
        Some((finite, special))
    }

    /// Undoes [`Self::take_from`].
    pub(super) fn put_back(&self, finite: &Decimal128Array) -> ArrayRef {
        let mut values = finite.values().to_vec();
        for (rows, special) in [
            (&self.negative_infinity, -FIXED_INFINITY),
            (&self.infinity, FIXED_INFINITY),
            (&self.nan, FIXED_NAN),
        ] {
            for row in &rows.0 {
                values[row as usize] = special;
            }
        }
        let whole = Decimal128Array::new(values.into(), finite.nulls().cloned());
        Arc::new(whole.with_data_type(finite.data_type().clone()))
    }
}
