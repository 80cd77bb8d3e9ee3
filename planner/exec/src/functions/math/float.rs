//! Rounding, roots, powers and logarithms of floats, and random values.

use arrow::array::ArrayRef;
use arrow::datatypes::{Float64Type, Int64Type};
use bigdecimal::{BigDecimal, ToPrimitive};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType::{Double, Real};
use covey_sql::types::float::canonical;
use datafusion::functions::math;

use super::{division_by_zero, float_overflow, float_underflow};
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
    &Function::row("log", &logarithm),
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

pub static SIGN: Function = Function::datafusion("sign", OF_DOUBLE, math::signum);

pub static SQRT: Function = Function::batch("sqrt", OF_DOUBLE, |batch| map_doubles(batch, sqrt))
    .with_aliases(&["|/"])
    .with_failure(Failure::OnOrdinaryValues);

pub static EXP: Function = Function::batch("exp", OF_DOUBLE, |batch| map_doubles(batch, exp));

pub static LN: Function = Function::batch("ln", OF_DOUBLE, |batch| {
    map_doubles(batch, |x| positive(x).map(f64::ln))
})
.with_failure(Failure::OnOrdinaryValues);

pub static LOG10: Function = Function::batch("log10", OF_DOUBLE, |batch| {
    map_doubles(batch, |x| positive(x).map(f64::log10))
})
.with_aliases(&["log"])
.with_failure(Failure::OnOrdinaryValues);

pub static POWER: Function =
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
        bail!(
            INVALID_ARGUMENT_FOR_POWER,
            "cannot take square root of a negative number"
        );
    }
    Ok(x.sqrt())
}

/// Refuses a number that has no logarithm.
fn positive(x: f64) -> Result<f64> {
    if x == 0.0 {
        bail!(
            INVALID_ARGUMENT_FOR_LOGARITHM,
            "cannot take logarithm of zero"
        );
    }
    if x < 0.0 {
        bail!(
            INVALID_ARGUMENT_FOR_LOGARITHM,
            "cannot take logarithm of a negative number"
        );
    }
    Ok(x)
}

/// The logarithm is worked out in double precision, and so has 15 digits.
fn logarithm(base: BigDecimal, x: BigDecimal) -> Result<BigDecimal> {
    let ln = |number: BigDecimal| positive(number.to_f64().unwrap_or(0.0)).map(f64::ln);
    let ln_of_base = ln(base)?;
    let result = ln(x)? / ln_of_base;
    // Only a base of 1 gives a result that is no number.
    let digits = format!("{result:.14e}");
    digits.parse().map_err(|_| division_by_zero())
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
        bail!(
            INVALID_ARGUMENT_FOR_POWER,
            "zero raised to a negative power is undefined"
        );
    }
    if base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0 {
        bail!(
            INVALID_ARGUMENT_FOR_POWER,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    let result = canonical(base.powf(exponent));
    if base != 0.0 && base.is_finite() && exponent.is_finite() {
        in_range(result)
    } else {
        Ok(result)
    }
}
