//! Estimates of a result's weight, which is the power of ten of its first digit.
//!
//! A result's scale follows from its estimated weight, so these must err just as PostgreSQL's do.
//! It sees a number as groups of four digits, counted from the point.

use std::f64::consts::{LN_10, LOG10_2};

use bigdecimal::{BigDecimal, One, ToPrimitive, Zero};

const GROUP_DIGITS: i64 = 4;

/// Gives the exact weight of a number, or 0 for zero.
pub(super) fn weight(number: &BigDecimal) -> i64 {
    if number.is_zero() {
        return 0;
    }
    number.digits() as i64 - number.fractional_digit_count() - 1
}

/// Gives the weight of the last digit in a number's first group.
fn group_weight(number: &BigDecimal) -> i64 {
    weight(number).div_euclid(GROUP_DIGITS) * GROUP_DIGITS
}

pub(super) fn square_root_weight(number: &BigDecimal) -> i64 {
    group_weight(number) / 2 + 1
}

/// The argument must be within the range of a double.
#[expect(
    clippy::approx_constant,
    reason = "the last digits decide the scale of exp(ln(10))"
)]
pub(super) fn exp_weight(argument: &BigDecimal) -> i64 {
    const ROUNDED_LOG10_E: f64 = 0.434_294_481_903_252;
    (argument.to_f64().unwrap_or(0.0) * ROUNDED_LOG10_E) as i64
}

/// The number must be positive.
pub(super) fn ln_weight(number: &BigDecimal) -> i64 {
    // Near one, the logarithm is about the distance from one.
    let distance = (number - BigDecimal::one()).abs();
    let tenth = BigDecimal::new(1.into(), 1);
    if distance <= tenth {
        return weight(&distance);
    }
    let second_group_weight = group_weight(number) - GROUP_DIGITS;
    let (two_groups, _) = number
        .with_scale(-second_group_weight)
        .into_bigint_and_scale();
    let ln = two_groups.to_f64().unwrap_or(1.0).ln() + second_group_weight as f64 * LN_10;
    ln.abs().log10() as i64
}

/// Gives the decimal logarithm of a positive number, which may be beyond the range of a double.
pub(super) fn log10(number: &BigDecimal) -> f64 {
    let (unscaled, scale) = number.as_bigint_and_scale();
    let dropped_bits = unscaled.bits().saturating_sub(u64::BITS.into());
    let leading = (unscaled.magnitude() >> dropped_bits)
        .to_f64()
        .unwrap_or(1.0);
    leading.log10() + dropped_bits as f64 * LOG10_2 - scale as f64
}
