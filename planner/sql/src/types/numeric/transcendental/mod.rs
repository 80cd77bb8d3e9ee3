//! Roots, exponentials, logarithms and powers of numerics.
//!
//! A result has the scale that PostgreSQL 15 gives it: enough places for about 16 significant
//! digits, and no fewer than an argument has. It is worked out with guard digits and rounded once.
//! Its size is estimated first, so a result past the limits costs no long work.

mod estimate;
mod power;
mod series;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, Signed, Zero};
use covey_storage::values::Decimal;

pub use self::power::power;
use super::arithmetic::{divide_to_scale, division_by_zero};
use super::{checked, too_large};
use crate::error::{Error, Result, SqlState};

const MIN_SIGNIFICANT_DIGITS: i64 = 16;
const MAX_RESULT_SCALE: i64 = 1000;

/// From this argument on `exp` overflows, and from its negative on `exp` is zero.
const EXP_LIMIT: i32 = 6000;

pub fn negative_square_root() -> Error {
    SqlState::INVALID_ARGUMENT_FOR_POWER.error("cannot take square root of a negative number")
}

pub fn logarithm_of_zero() -> Error {
    SqlState::INVALID_ARGUMENT_FOR_LOGARITHM.error("cannot take logarithm of zero")
}

pub fn logarithm_of_negative() -> Error {
    SqlState::INVALID_ARGUMENT_FOR_LOGARITHM.error("cannot take logarithm of a negative number")
}

pub fn negative_power_of_zero() -> Error {
    SqlState::INVALID_ARGUMENT_FOR_POWER.error("zero raised to a negative power is undefined")
}

pub fn complex_power() -> Error {
    SqlState::INVALID_ARGUMENT_FOR_POWER
        .error("a negative number raised to a non-integer power yields a complex result")
}

pub fn square_root(value: &Decimal) -> Result<Decimal> {
    if is_negative(value) {
        return Err(negative_square_root());
    }
    let Some(number) = value.to_big() else {
        return Ok(value.clone());
    };
    let scale = result_scale(estimate::square_root_weight(&number), &[&number]);
    checked(square_root_to_scale(&number, scale))
}

/// Gives the square root of a number's magnitude, rounded to the scale.
pub fn square_root_to_scale(number: &BigDecimal, scale: i64) -> BigDecimal {
    // One more digit, truncated, decides the rounding.
    let (radicand, _) = number.with_scale(2 * (scale + 1)).into_bigint_and_scale();
    let root = radicand.magnitude().sqrt();
    BigDecimal::new(BigInt::from((root + 5_u32) / 10_u32), scale)
}

pub fn exp(value: &Decimal) -> Result<Decimal> {
    let Some(number) = value.to_big() else {
        return Ok(match value {
            Decimal::NegativeInfinity => Decimal::from(0_i64),
            _ => value.clone(),
        });
    };
    if is_beyond(&number, EXP_LIMIT) {
        return overflow_or_zero(&number);
    }
    let weight = estimate::exp_weight(&number);
    let scale = result_scale(weight, &[&number]);
    let bits = series::bits_for(scale + weight.max(0));
    let result = series::exp(&series::to_fixed(&number, bits), bits);
    checked(series::round(result, bits, scale))
}

pub fn ln(value: &Decimal) -> Result<Decimal> {
    check_has_logarithm(value)?;
    let Some(number) = value.to_big() else {
        return Ok(value.clone());
    };
    let scale = result_scale(estimate::ln_weight(&number), &[&number]);
    checked(ln_to_scale(&number, scale))
}

pub fn log(base: &Decimal, value: &Decimal) -> Result<Decimal> {
    if matches!(base, Decimal::NaN) || matches!(value, Decimal::NaN) {
        return Ok(Decimal::NaN);
    }
    let has_infinity = !base.is_finite() || !value.is_finite();
    if has_infinity && is_negative(value) {
        return Err(logarithm_of_negative());
    }
    check_has_logarithm(base)?;
    check_has_logarithm(value)?;
    match (base.to_big(), value.to_big()) {
        (Some(base), Some(number)) => finite_log(&base, &number),
        (Some(_), None) => Ok(Decimal::Infinity),
        (None, Some(_)) => Ok(Decimal::from(0_i64)),
        (None, None) => Ok(Decimal::NaN),
    }
}

fn finite_log(base: &BigDecimal, number: &BigDecimal) -> Result<Decimal> {
    if base.is_one() {
        return Err(division_by_zero());
    }
    let divisor_weight = estimate::ln_weight(base);
    let weight = estimate::ln_weight(number) - divisor_weight;
    let scale = result_scale(weight, &[base, number]);
    // A small divisor magnifies the error of either logarithm, and a large quotient its own.
    let bits = series::bits_for(scale + weight.max(0) + (-divisor_weight).max(0));
    let dividend = BigDecimal::from(series::ln(number, bits));
    let divisor = BigDecimal::from(series::ln(base, bits));
    checked(divide_to_scale(&dividend, &divisor, scale))
}

fn ln_to_scale(number: &BigDecimal, scale: i64) -> BigDecimal {
    let bits = series::bits_for(scale);
    series::round(series::ln(number, bits), bits, scale)
}

fn check_has_logarithm(value: &Decimal) -> Result<()> {
    if is_negative(value) {
        Err(logarithm_of_negative())
    } else if *value == Decimal::from(0_i64) {
        Err(logarithm_of_zero())
    } else {
        Ok(())
    }
}

fn is_negative(value: &Decimal) -> bool {
    *value < Decimal::from(0_i64)
}

/// Whether a number's magnitude is the limit or more.
fn is_beyond(number: &BigDecimal, limit: i32) -> bool {
    let limit = BigDecimal::from(limit);
    number.abs() >= limit
}

/// Gives the outcome of `exp` for an argument that is beyond its limit.
fn overflow_or_zero(argument: &BigDecimal) -> Result<Decimal> {
    if argument.is_positive() {
        Err(too_large())
    } else {
        Ok(zero_with_scale(MAX_RESULT_SCALE))
    }
}

fn zero_with_scale(scale: i64) -> Decimal {
    Decimal::from_big(BigDecimal::new(BigInt::zero(), scale))
}

/// Chooses the scale of a result whose first digit stands at about `10^weight`.
fn result_scale(weight: i64, arguments: &[&BigDecimal]) -> i64 {
    let mut scale = MIN_SIGNIFICANT_DIGITS - weight;
    for argument in arguments {
        scale = scale.max(argument.fractional_digit_count());
    }
    scale.clamp(0, MAX_RESULT_SCALE)
}
