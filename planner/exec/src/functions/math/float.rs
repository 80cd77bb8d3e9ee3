//! Rounding, roots, powers and logarithms of floats, and random values.

use arrow::array::ArrayRef;
use arrow::datatypes::{Float64Type, Int64Type};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType::{Double, Real};
use covey_sql::types::float::canonical;
use covey_sql::types::numeric::transcendental::{
    complex_power, logarithm_of_negative, logarithm_of_zero, negative_power_of_zero,
    negative_square_root,
};
use datafusion::functions::math;

use super::{float_overflow, float_underflow};
use crate::functions::declaration::{Batch, Failure, Function, NullHandling, Signature, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::datafusion(
        "abs",
        &[signature(&[Real], Real), signature(&[Double], Double)],
        math::abs,
    )
    .with_aliases(&["@"]),
    &SIGN,
    &Function::datafusion("trunc", OF_DOUBLE, math::trunc),
    &Function::datafusion("floor", OF_DOUBLE, math::floor),
    &Function::datafusion("ceil", OF_DOUBLE, math::ceil).with_aliases(&["ceiling"]),
    &Function::batch("round", OF_DOUBLE, |batch| {
        map_doubles(batch, |x| Ok(x.round_ties_even()))
    }),
    &SQRT,
    &Function::row("cbrt", &f64::cbrt).with_aliases(&["||/"]),
    &EXP,
    &LN,
    &LOG10,
    &POWER,
    &Function::batch("random", &[signature(&[], Double)], |batch| {
        batch.map::<Float64Type>(|_| Ok(rand::random()))
    })
    .with_null_handling(NullHandling::NeverNull)
    .volatile(),
    &Function::row("gen_random_uuid", &uuid::Uuid::new_v4).volatile(),
    &CANONICAL,
    &RANK,
    &OF_RANK,
];

const OF_DOUBLE: &[Signature] = &[signature(&[Double], Double)];

static SIGN: Function = Function::datafusion("sign", OF_DOUBLE, math::signum);

static SQRT: Function = Function::batch("sqrt", OF_DOUBLE, |batch| map_doubles(batch, sqrt))
    .with_aliases(&["|/"])
    .with_failure(Failure::OnOrdinaryValues);

static EXP: Function = Function::batch("exp", OF_DOUBLE, |batch| map_doubles(batch, exp));

static LN: Function = Function::batch("ln", OF_DOUBLE, |batch| {
    map_doubles(batch, |x| positive(x).map(f64::ln))
})
.with_failure(Failure::OnOrdinaryValues);

static LOG10: Function = Function::batch("log10", OF_DOUBLE, |batch| {
    map_doubles(batch, |x| positive(x).map(f64::log10))
})
.with_aliases(&["log"])
.with_failure(Failure::OnOrdinaryValues);

static POWER: Function =
    Function::batch("power", &[signature(&[Double, Double], Double)], |batch| {
        batch.map::<Float64Type>(|row| power(row.get::<Float64Type>(0), row.get::<Float64Type>(1)))
    })
    .with_aliases(&["pow", "^"]);

/// Gives every NaN the same bits, since a sum can make one of either sign.
pub static CANONICAL: Function =
    Function::batch("canonical_float", &[], |batch| map_doubles(batch, Ok)).internal();

/// Gives an integer that sorts as the float does.
pub static RANK: Function = Function::batch("float_rank", &[], |batch| {
    let rank = |x: f64| Some(mirror(x.to_bits().cast_signed()));
    batch.unary::<Float64Type, Int64Type>(rank, Error::bug)
})
.internal();

/// Undoes [`RANK`].
pub static OF_RANK: Function = Function::batch("float_of_rank", &[], |batch| {
    let float = |rank: i64| Some(f64::from_bits(mirror(rank).cast_unsigned()));
    batch.unary::<Int64Type, Float64Type>(float, Error::bug)
})
.internal();

fn map_doubles(batch: &Batch, compute: impl Fn(f64) -> Result<f64>) -> Result<ArrayRef> {
    batch.map::<Float64Type>(|row| compute(row.get::<Float64Type>(0)).map(canonical))
}

/// Reverses the order of the negative numbers.
fn mirror(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn sqrt(x: f64) -> Result<f64> {
    if x < 0.0 {
        return Err(negative_square_root());
    }
    Ok(x.sqrt())
}

/// Refuses a number that has no logarithm.
fn positive(x: f64) -> Result<f64> {
    if x == 0.0 {
        return Err(logarithm_of_zero());
    }
    if x < 0.0 {
        return Err(logarithm_of_negative());
    }
    Ok(x)
}

/// Checks a result whose true value is neither zero nor infinite.
fn in_range(result: f64) -> Result<f64> {
    if result == 0.0 {
        Err(float_underflow())
    } else if result.is_infinite() {
        Err(float_overflow())
    } else {
        Ok(result)
    }
}

fn exp(x: f64) -> Result<f64> {
    if x.is_finite() {
        in_range(x.exp())
    } else {
        Ok(x.exp())
    }
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(negative_power_of_zero());
    }
    if base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0 {
        return Err(complex_power());
    }
    let result = canonical(base.powf(exponent));
    if base != 0.0 && base.is_finite() && exponent.is_finite() {
        in_range(result)
    } else {
        Ok(result)
    }
}
