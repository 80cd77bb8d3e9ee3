//! Raises a numeric to a power: by multiplying if the exponent is an `integer`, and otherwise
//! through the logarithm.

use std::f64::consts::LOG10_2;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, Signed, ToPrimitive, Zero};
use covey_storage::values::Decimal;

use super::{
    EXP_LIMIT, MIN_SIGNIFICANT_DIGITS, complex_power, divide_to_scale, estimate, is_beyond,
    is_negative, ln_to_scale, negative_power_of_zero, overflow_or_zero, result_scale, series,
    zero_with_scale,
};
use crate::error::Result;
use crate::types::numeric::arithmetic::{absolute, negate};
use crate::types::numeric::{MAX_WHOLE_DIGITS, checked, too_large};

/// The logarithm from which a result's weight is estimated has this many significant digits.
const ESTIMATE_DIGITS: i64 = 8;

/// An exponent of ten digits magnifies the error of a product by as many, and the rest are spare.
const GUARD_DIGITS: i64 = 40;

pub fn power(base: &Decimal, exponent: &Decimal) -> Result<Decimal> {
    let zero = Decimal::from(0_i64);
    let one = Decimal::from(1_i64);
    if matches!(base, Decimal::NaN) || matches!(exponent, Decimal::NaN) {
        let is_one = *base == one || *exponent == zero;
        return Ok(if is_one { one } else { Decimal::NaN });
    }
    if *base == zero && is_negative(exponent) {
        return Err(negative_power_of_zero());
    }
    let Some(finite_exponent) = exponent.to_big() else {
        return Ok(to_infinite_power(base, exponent));
    };
    if is_negative(base) && !finite_exponent.is_integer() {
        return Err(complex_power());
    }
    let is_result_negative = is_negative(base) && is_odd(&finite_exponent);
    let Some(finite_base) = base.to_big() else {
        return Ok(if finite_exponent.is_zero() {
            one
        } else if finite_exponent.is_negative() {
            zero
        } else if is_result_negative {
            Decimal::NegativeInfinity
        } else {
            Decimal::Infinity
        });
    };
    let magnitude = match as_integer(&finite_exponent) {
        Some(integer) => to_integer_power(&finite_base.abs(), integer)?,
        None => to_real_power(&finite_base.abs(), &finite_exponent)?,
    };
    Ok(if is_result_negative {
        negate(&magnitude)
    } else {
        magnitude
    })
}

fn is_odd(integer: &BigDecimal) -> bool {
    let (whole, _) = integer.with_scale(0).into_bigint_and_scale();
    whole.bit(0)
}

fn as_integer(number: &BigDecimal) -> Option<i32> {
    if number.is_integer() {
        number.to_i32()
    } else {
        None
    }
}

fn to_infinite_power(base: &Decimal, exponent: &Decimal) -> Decimal {
    let one = Decimal::from(1_i64);
    let magnitude = absolute(base);
    if magnitude == one {
        one
    } else if (magnitude > one) == is_negative(exponent) {
        Decimal::from(0_i64)
    } else {
        Decimal::Infinity
    }
}

/// The base must not be negative. The scale does not depend on the size of the result.
fn to_integer_power(base: &BigDecimal, exponent: i32) -> Result<Decimal> {
    let scale = result_scale(0, &[base]);
    if exponent == 0 {
        return checked(BigDecimal::one().with_scale(scale));
    }
    if base.is_zero() {
        return Ok(zero_with_scale(scale));
    }
    let weight = (estimate::log10(base) * f64::from(exponent)) as i64;
    if weight > MAX_WHOLE_DIGITS {
        return Err(too_large());
    }
    if weight < -scale - 1 {
        return Ok(zero_with_scale(scale));
    }
    let precision = weight + scale + GUARD_DIGITS;
    let product = multiply_repeatedly(&base.normalized(), exponent.unsigned_abs(), precision);
    let one = BigDecimal::one();
    checked(if exponent < 0 {
        divide_to_scale(&one, &product, scale)
    } else {
        divide_to_scale(&product, &one, scale)
    })
}

/// Squares and multiplies, keeping at least `precision` significant digits.
fn multiply_repeatedly(base: &BigDecimal, exponent: u32, precision: i64) -> BigDecimal {
    let mut product = base.clone();
    for bit in (0..exponent.ilog2()).rev() {
        product = truncated_product(&product, &product, precision);
        if exponent & (1 << bit) != 0 {
            product = truncated_product(&product, base, precision);
        }
    }
    product
}

fn truncated_product(left: &BigDecimal, right: &BigDecimal, precision: i64) -> BigDecimal {
    let (left_unscaled, left_scale) = left.as_bigint_and_scale();
    let (right_unscaled, right_scale) = right.as_bigint_and_scale();
    let unscaled = left_unscaled.as_ref() * right_unscaled.as_ref();
    let scale = left_scale + right_scale;
    let excess_digits = (unscaled.bits() as f64 * LOG10_2) as i64 - precision;
    BigDecimal::new(unscaled, scale).with_scale(scale - excess_digits.max(0))
}

/// Works out `exp(exponent * ln(base))`. The base must not be negative.
fn to_real_power(base: &BigDecimal, exponent: &BigDecimal) -> Result<Decimal> {
    if base.is_zero() {
        return Ok(zero_with_scale(MIN_SIGNIFICANT_DIGITS));
    }
    let rough_scale = ESTIMATE_DIGITS - estimate::ln_weight(base);
    let rough_product = ln_to_scale(base, rough_scale) * exponent;
    let rough_ln = divide_to_scale(&rough_product, &BigDecimal::one(), rough_scale);
    if is_beyond(&rough_ln, EXP_LIMIT) {
        return overflow_or_zero(&rough_ln);
    }
    let weight = estimate::exp_weight(&rough_ln);
    let scale = result_scale(weight, &[base, exponent]);
    let whole_digits = weight.max(0);
    let bits = series::bits_for(scale + whole_digits);

    // The exponent magnifies the error of the logarithm.
    let ln_bits = series::bits_for(scale + whole_digits + estimate::weight(exponent).max(0));
    let product = BigDecimal::from(series::ln(base, ln_bits)) * exponent;
    let ln = series::to_fixed(&product, 0) >> (ln_bits - bits);

    // A result such as 2.25 ^ 7.5 ends in exactly a half. This nudge is more than the error and far
    // less than the last place, so that such a result rounds up.
    let nudge = BigInt::one() << (series::bits_for(whole_digits) - series::GUARD_BITS / 2);
    checked(series::round(series::exp(&ln, bits) + nudge, bits, scale))
}
