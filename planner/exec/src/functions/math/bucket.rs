//! `width_bucket`, for a histogram whose buckets have one width.

use arrow::datatypes::DataType;
use bigdecimal::{BigDecimal, ToPrimitive};
use covey_sql::error::{Result, bail};

use super::integer_out_of_range;
use crate::functions::declaration::Function;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("width_bucket", &of_double),
    &Function::row("width_bucket", &of_numeric),
];

fn of_double(x: f64, low: f64, high: f64, count: i32) -> Result<i32> {
    if x.is_nan() || !low.is_finite() || !high.is_finite() {
        bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "the operand cannot be NaN, and the bounds must be finite"
        );
    }
    let index = || (f64::from(count) * (x - low) / (high - low)) as i32;
    bucket(&x, &low, &high, count, index)
}

fn of_numeric(x: BigDecimal, low: BigDecimal, high: BigDecimal, count: i32) -> Result<i32> {
    let index = || {
        let exact = BigDecimal::from(count) * (&x - &low) / (&high - &low);
        exact.to_i32().unwrap_or(0)
    };
    bucket(&x, &low, &high, count, index)
}

/// `index` gives the bucket, from 0, of a value that lies between the bounds.
fn bucket<T: PartialOrd>(
    x: &T,
    low: &T,
    high: &T,
    count: i32,
    index: impl FnOnce() -> i32,
) -> Result<i32> {
    if count <= 0 {
        bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "count must be greater than zero"
        );
    }
    if low == high {
        bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "lower bound cannot equal upper bound"
        );
    }
    let is_ascending = low < high;
    let is_before = if is_ascending { x < low } else { x > low };
    let is_after = if is_ascending { x >= high } else { x <= high };
    if is_before {
        Ok(0)
    } else if is_after {
        let out_of_range = || integer_out_of_range(&DataType::Int32);
        count.checked_add(1).ok_or_else(out_of_range)
    } else {
        Ok(index().min(count - 1) + 1)
    }
}
