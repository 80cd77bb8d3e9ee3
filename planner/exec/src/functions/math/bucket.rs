//! `width_bucket`, for a histogram whose buckets have one width.

use arrow::datatypes::DataType;
use bigdecimal::ToPrimitive;
use covey_sql::error::{Result, bail};
use covey_sql::types::numeric::arithmetic::{multiply, subtract, truncated_quotient};
use covey_storage::values::Decimal;

use super::integer_out_of_range;
use crate::functions::declaration::Function;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("width_bucket", &of_double),
    &Function::row("width_bucket", &of_numeric),
];

fn of_double(x: f64, low: f64, high: f64, count: i32) -> Result<i32> {
    check_count(count)?;
    check_no_nan([x, low, high].into_iter().any(f64::is_nan))?;
    check_bounds(low.is_finite() && high.is_finite())?;
    let index = || Ok((f64::from(count) * (x - low) / (high - low)) as i32);
    bucket(&x, &low, &high, count, index)
}

fn of_numeric(x: Decimal, low: Decimal, high: Decimal, count: i32) -> Result<i32> {
    check_count(count)?;
    check_no_nan(
        [&x, &low, &high]
            .iter()
            .any(|value| matches!(value, Decimal::NaN)),
    )?;
    check_bounds(low.is_finite() && high.is_finite())?;
    bucket(&x, &low, &high, count, || {
        numeric_index(&x, &low, &high, count)
    })
}

fn numeric_index(x: &Decimal, low: &Decimal, high: &Decimal, count: i32) -> Result<i32> {
    let scaled_offset = multiply(&subtract(x, low)?, &Decimal::from(i64::from(count)))?;
    let index = truncated_quotient(&scaled_offset, &subtract(high, low)?)?;
    Ok(index.to_big().and_then(|index| index.to_i32()).unwrap_or(0))
}

fn check_count(count: i32) -> Result<()> {
    if count <= 0 {
        bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "count must be greater than zero"
        );
    }
    Ok(())
}

fn check_no_nan(has_nan: bool) -> Result<()> {
    if has_nan {
        bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "operand, lower bound, and upper bound cannot be NaN"
        );
    }
    Ok(())
}

fn check_bounds(are_finite: bool) -> Result<()> {
    if !are_finite {
        bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "lower and upper bounds must be finite"
        );
    }
    Ok(())
}

/// `index` gives the bucket, from 0, of a value that lies between the bounds.
fn bucket<T: PartialOrd>(
    x: &T,
    low: &T,
    high: &T,
    count: i32,
    index: impl FnOnce() -> Result<i32>,
) -> Result<i32> {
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
        Ok(index()?.min(count - 1) + 1)
    }
}
