//! Casts to and from `numeric`, in either of the forms that its columns have.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::numeric::arithmetic::{Rounding, round};
use covey_sql::types::numeric::{self, ten_to};
use covey_sql::types::{SqlType, float};
use covey_storage::values::decimal::{Decimals, decimal_keys, is_finite_fixed};
use covey_storage::values::{Decimal, SmallDecimal};

use super::narrow_integers;
use crate::functions::declaration::{Batch, Function};
use crate::functions::math::integer_out_of_range;

/// Every power of ten up to this one is a double exactly.
const MAX_EXACT_POWER: u16 = 22;

/// Converts a numeric to a type that holds all its values, so that each keeps its shard hash.
pub static WIDEN: Function = Function::batch("widen", &[], widen).cast();

/// Gives a numeric whose bytes compare as its value does.
pub static NUMERIC_KEY: Function = Function::batch("numeric_key", &[], |batch| {
    Ok(Arc::new(decimal_keys(&batch.args[0])))
})
.internal();

fn widen(batch: &Batch) -> Result<ArrayRef> {
    let fixed = batch.args[0].as_primitive_opt::<Decimal128Type>();
    let (Some(source), DataType::Decimal128(_, scale)) = (fixed, &batch.result) else {
        return rescale(batch);
    };
    let unit = ten_to(scale.abs_diff(source.scale()));
    let widened = source.unary::<_, Decimal128Type>(|unscaled| {
        if is_finite_fixed(unscaled) {
            unscaled.wrapping_mul(unit)
        } else {
            unscaled
        }
    });
    Ok(Arc::new(widened.with_data_type(batch.result.clone())))
}

/// Fits each value to the result's type.
pub(super) fn rescale(batch: &Batch) -> Result<ArrayRef> {
    let values = Decimals::of(&batch.args[0]);
    let mut fitted = batch.numeric_builder();
    for row in batch.rows() {
        match row.map(|row| row.index(0)) {
            None => fitted.push_null(),
            Some(index) if let Some(small) = values.small(index) => fitted.push_small(small)?,
            Some(index) => fitted.push(values.get(index))?,
        }
    }
    Ok(fitted.finish())
}

pub(super) fn to_double(batch: &Batch) -> Result<ArrayRef> {
    let values = Decimals::of(&batch.args[0]);
    batch.map::<Float64Type>(|row| {
        let index = row.index(0);
        match values.small(index).and_then(exact_double) {
            Some(double) => Ok(double),
            None => float::parse(&numeric::to_text(&values.get(index)), SqlType::Double),
        }
    })
}

/// One division gives the nearest double only while both of its operands are exact.
fn exact_double(SmallDecimal { unscaled, scale }: SmallDecimal) -> Option<f64> {
    let is_exact = unscaled.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= MAX_EXACT_POWER;
    is_exact.then(|| unscaled as i64 as f64 / ten_to(scale as u8) as f64)
}

/// Going by way of a double would round twice.
pub(super) fn to_real(batch: &Batch) -> Result<ArrayRef> {
    batch.map::<Float32Type>(|row| float::parse(&numeric::to_text(&row.decimal(0)), SqlType::Real))
}

pub(super) fn to_integer(batch: &Batch) -> Result<ArrayRef> {
    let name = batch.call.result_type().name();
    let values = Decimals::of(&batch.args[0]);
    let step = batch.step(batch.args[0].clone(), DataType::Int64);
    let wide = step.map::<Int64Type>(|row| {
        let whole = match round(&values.get(row.index(0)), 0, Rounding::HalfAwayFromZero)? {
            Decimal::Small(whole) => i64::try_from(whole.unscaled).ok(),
            Decimal::Large(_) => None,
            Decimal::NaN => bail!(FEATURE_NOT_SUPPORTED, "cannot convert NaN to {name}"),
            Decimal::Infinity | Decimal::NegativeInfinity => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot convert infinity to {name}")
            }
        };
        whole.ok_or_else(|| integer_out_of_range(&batch.result))
    })?;
    narrow_integers(&wide, &batch.result)
}

/// Converts doubles, keeping only the digits that their first type is sure of.
pub(super) fn from_float(batch: &Batch, significant_digits: u32) -> Result<ArrayRef> {
    let places = significant_digits as usize - 1;
    let mut text = String::new();
    batch.map_to_numeric(|row| {
        text.clear();
        write!(text, "{:.places$e}", row.get::<Float64Type>(0)).map_err(Error::bug)?;
        Ok(Some(numeric::parse(&text)?.trimmed()))
    })
}
