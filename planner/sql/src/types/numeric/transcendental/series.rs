//! The exponential and the logarithm in binary fixed point, where an integer `n` stands for
//! `n / 2^bits`. Each moves its argument to where a power series converges quickly.

use std::f64::consts::LOG2_10;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, Zero};

use super::{divide_to_scale, estimate};

/// These absorb the error of every step, and that of an estimated weight.
pub(super) const GUARD_BITS: u64 = 96;

/// Gives the bits to work with for a result that is to be right to so many decimal places.
pub(super) fn bits_for(places: i64) -> u64 {
    (places as f64 * LOG2_10) as u64 + GUARD_BITS
}

pub(super) fn to_fixed(number: &BigDecimal, bits: u64) -> BigInt {
    let (unscaled, scale) = number.as_bigint_and_scale();
    let shifted = BigDecimal::new(unscaled.as_ref() << bits, scale);
    let (fixed, _) = shifted.with_scale(0).into_bigint_and_scale();
    fixed
}

pub(super) fn round(fixed: BigInt, bits: u64, scale: i64) -> BigDecimal {
    divide_to_scale(&fixed.into(), &one(bits).into(), scale)
}

fn one(bits: u64) -> BigInt {
    BigInt::one() << bits
}

/// The error of a result above one grows with it, so `bits` must cover its whole digits too.
pub(super) fn exp(argument: &BigInt, bits: u64) -> BigInt {
    // Reading the argument with more bits halves it for each. As many squarings undo that, and use
    // up the added bits.
    let halvings = argument.bits().saturating_sub(bits) + bits.isqrt() / 2;
    let working_bits = bits + halvings;
    let mut sum = BigInt::zero();
    let mut term = one(working_bits);
    let mut index = 0_u32;
    while !term.is_zero() {
        sum += &term;
        index += 1;
        term = ((term * argument) >> working_bits) / index;
    }
    for _ in 0..halvings {
        sum = (&sum * &sum) >> working_bits;
    }
    sum >> halvings
}

/// The number must be positive.
pub(super) fn ln(number: &BigDecimal, bits: u64) -> BigInt {
    let binary_exponent = (estimate::log10(number) * LOG2_10).round() as i64;
    let mantissa = if binary_exponent < 0 {
        to_fixed(number, bits + binary_exponent.unsigned_abs())
    } else {
        to_fixed(number, bits) >> binary_exponent
    };
    let mut result = ln_near_one(mantissa, bits);
    if binary_exponent != 0 {
        result += ln_of_two(bits) * binary_exponent;
    }
    result
}

/// Sums `ln(x) = 2 (z + z^3/3 + z^5/5 + ...)`, where `z = (x - 1) / (x + 1)`.
fn ln_near_one(mantissa: BigInt, bits: u64) -> BigInt {
    // A square root halves the logarithm. It costs many terms, so only long series gain by it.
    let max_roots = bits.isqrt() / 16;
    let working_bits = bits + max_roots;
    let one = one(working_bits);
    let mut x = mantissa << max_roots;
    let mut roots = 0;
    while roots < max_roots && (&x - &one).bits() > bits {
        x = (x << working_bits).sqrt();
        roots += 1;
    }
    let mut power = ((&x - &one) << working_bits) / (x + one);
    let square = (&power * &power) >> working_bits;
    let mut sum = BigInt::zero();
    let mut divisor = 1_u32;
    // Shifting rounds down, so a negative power never reaches zero.
    while power.bits() > 1 {
        sum += &power / divisor;
        power = (power * &square) >> working_bits;
        divisor += 2;
    }
    (sum << (roots + 1)) >> max_roots
}

/// Sums the series of [`ln_near_one`] for `z = 1/3`, which needs only short divisions.
fn ln_of_two(bits: u64) -> BigInt {
    let mut power = one(bits + 1) / 3_u32;
    let mut sum = BigInt::zero();
    let mut divisor = 1_u32;
    while !power.is_zero() {
        sum += &power / divisor;
        power /= 9_u32;
        divisor += 2;
    }
    sum
}
