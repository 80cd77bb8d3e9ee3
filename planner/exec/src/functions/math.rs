//! Functions of a double that PostgreSQL defines on only part of its range, or rounds in its own way.

use arrow::array::ArrayRef;
use arrow::datatypes::{Float64Type, Int64Type};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::float::canonical;

use super::arithmetic::float_out_of_range;
use super::{Call, Kernel, Nulls, declare};

declare! {
    ROUND = Kernel::new("round_float", |call| each(call, |x| Ok(x.round_ties_even())));
    /// Sums can make a NaN of either sign.
    CANONICAL = Kernel::new("canonical_float", |call| each(call, Ok));
    /// An integer that sorts as the float does, and back.
    RANK = Kernel::new("float_rank", |call| call.unary::<Float64Type, Int64Type>(|x| Some(mirror(x.to_bits().cast_signed())), Error::bug));
    OF_RANK = Kernel::new("float_of_rank", |call| call.unary::<Int64Type, Float64Type>(|rank| Some(f64::from_bits(mirror(rank).cast_unsigned())), Error::bug));
    SQRT = Kernel::new("square_root", |call| each(call, square_root));
    EXP = Kernel::new("exponential", |call| each(call, |x| in_range(x.exp(), x.is_finite())));
    LN = Kernel::new("natural_log", |call| each(call, |x| Ok(positive(x)?.ln())));
    LOG10 = Kernel::new("decimal_log", |call| each(call, |x| Ok(positive(x)?.log10())));
    POWER = Kernel::new("raise", |call| call.map::<Float64Type>(|row| power(row.get::<Float64Type>(0), row.get::<Float64Type>(1))));
    RANDOM = Kernel { is_volatile: true, ..Kernel::new("uniform_random", |call| call.map::<Float64Type>(|_| Ok(rand::random()))) }
        .with_nulls(Nulls::Never);
}

fn each(call: &Call, f: impl Fn(f64) -> Result<f64>) -> Result<ArrayRef> {
    call.map::<Float64Type>(|row| f(row.get::<Float64Type>(0)).map(canonical))
}

/// Reverses the order of the negative numbers.
fn mirror(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn square_root(x: f64) -> Result<f64> {
    if x < 0.0 {
        bail!(
            INVALID_ARGUMENT_FOR_POWER,
            "cannot take square root of a negative number"
        );
    }
    Ok(x.sqrt())
}

pub(super) fn positive(x: f64) -> Result<f64> {
    if x <= 0.0 {
        bail!(
            INVALID_ARGUMENT_FOR_LOGARITHM,
            "cannot take logarithm of {}",
            if x == 0.0 {
                "zero"
            } else {
                "a negative number"
            }
        );
    }
    Ok(x)
}

/// `is_ordinary` says that the true result is neither zero nor infinite.
fn in_range(result: f64, is_ordinary: bool) -> Result<f64> {
    if is_ordinary && (result == 0.0 || result.is_infinite()) {
        Err(float_out_of_range(result != 0.0))
    } else {
        Ok(result)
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
    in_range(
        canonical(base.powf(exponent)),
        base != 0.0 && base.is_finite() && exponent.is_finite(),
    )
}
