//! The arithmetic of numerics, whose results have the scales that PostgreSQL gives them.
//!
//! Each operation has a form for small values that does not allocate. That form gives `None` where
//! it has no answer, and the general form then gives the answer or the error.

mod division;
mod rounding;

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::{BigInt, Sign};
use covey_storage::values::decimal::POWERS_OF_TEN;
use covey_storage::values::{Decimal, SmallDecimal};

pub use self::division::{
    divide, divide_small, divide_to_scale, division_by_zero, quotient_scale, remainder,
    remainder_small, rounded_quotient_small, truncated_quotient,
};
use self::rounding::round_big;
pub use self::rounding::{Rounding, round, round_small};
use super::{MAX_SCALE, checked};
use crate::error::Result;

/// A sum has the greater of its terms' scales.
pub fn add(a: &Decimal, b: &Decimal) -> Result<Decimal> {
    if let Some(sum) = if_small(a, b, add_small) {
        return Ok(sum);
    }
    match (a.to_big(), b.to_big()) {
        (Some(a), Some(b)) => {
            let terms = Aligned::of(&a, &b);
            checked(BigDecimal::new(terms.left + terms.right, terms.scale))
        }
        (Some(_), None) => Ok(b.clone()),
        (None, Some(_)) => Ok(a.clone()),
        (None, None) if a == b => Ok(a.clone()),
        (None, None) => Ok(Decimal::NaN),
    }
}

#[inline]
pub fn add_small(a: SmallDecimal, b: SmallDecimal) -> Option<SmallDecimal> {
    let scale = a.scale.max(b.scale);
    let sum = unscaled_at(a, scale)?.checked_add(unscaled_at(b, scale)?)?;
    SmallDecimal::new(sum, scale)
}

pub fn subtract(a: &Decimal, b: &Decimal) -> Result<Decimal> {
    add(a, &negate(b))
}

#[inline]
pub fn subtract_small(a: SmallDecimal, b: SmallDecimal) -> Option<SmallDecimal> {
    add_small(a, negate_small(b))
}

/// A product has the sum of its factors' scales, and is rounded if no numeric has that many places.
pub fn multiply(a: &Decimal, b: &Decimal) -> Result<Decimal> {
    if let Some(product) = if_small(a, b, multiply_small) {
        return Ok(product);
    }
    let (Some(left), Some(right)) = (a.to_big(), b.to_big()) else {
        return Ok(infinite_product(a, b));
    };
    // The product of two `BigDecimal`s loses its scale if one of them equals one.
    let (left, left_scale) = left.into_bigint_and_exponent();
    let (right, right_scale) = right.into_bigint_and_exponent();
    let product = BigDecimal::new(left * right, left_scale + right_scale);
    if product.fractional_digit_count() <= i64::from(MAX_SCALE) {
        return checked(product);
    }
    checked(round_big(
        &product,
        MAX_SCALE.into(),
        Rounding::HalfAwayFromZero,
    ))
}

#[inline]
pub fn multiply_small(a: SmallDecimal, b: SmallDecimal) -> Option<SmallDecimal> {
    let scale = a.scale.saturating_add(b.scale);
    if scale > MAX_SCALE {
        return None;
    }
    SmallDecimal::new(checked_product(a.unscaled, b.unscaled)?, scale)
}

/// Multiplies two values of which at least one is not finite.
fn infinite_product(a: &Decimal, b: &Decimal) -> Decimal {
    match (compare_to_zero(a), compare_to_zero(b)) {
        (None | Some(Ordering::Equal), _) | (_, None | Some(Ordering::Equal)) => Decimal::NaN,
        (left, right) if left == right => Decimal::Infinity,
        _ => Decimal::NegativeInfinity,
    }
}

pub fn negate(value: &Decimal) -> Decimal {
    match value {
        Decimal::Small(small) => Decimal::Small(negate_small(*small)),
        Decimal::Large(number) => Decimal::Large(-number.clone()),
        Decimal::Infinity => Decimal::NegativeInfinity,
        Decimal::NegativeInfinity => Decimal::Infinity,
        Decimal::NaN => Decimal::NaN,
    }
}

#[inline]
fn negate_small(value: SmallDecimal) -> SmallDecimal {
    SmallDecimal {
        unscaled: -value.unscaled,
        scale: value.scale,
    }
}

pub fn absolute(value: &Decimal) -> Decimal {
    match compare_to_zero(value) {
        Some(Ordering::Less) => negate(value),
        _ => value.clone(),
    }
}

/// Gives -1, 0 or 1, or NaN for NaN.
pub fn sign(value: &Decimal) -> Decimal {
    compare_to_zero(value).map_or(Decimal::NaN, |ordering| Decimal::from(ordering as i64))
}

/// Gives `None` for NaN.
fn compare_to_zero(value: &Decimal) -> Option<Ordering> {
    match value {
        Decimal::Small(small) => Some(small.unscaled.cmp(&0)),
        Decimal::Large(number) => Some(number.sign().cmp(&Sign::NoSign)),
        Decimal::Infinity => Some(Ordering::Greater),
        Decimal::NegativeInfinity => Some(Ordering::Less),
        Decimal::NaN => None,
    }
}

/// Tries the form of an operation that is for small values.
#[inline]
fn if_small(
    a: &Decimal,
    b: &Decimal,
    operation: impl Fn(SmallDecimal, SmallDecimal) -> Option<SmallDecimal>,
) -> Option<Decimal> {
    match (a, b) {
        (Decimal::Small(a), Decimal::Small(b)) => operation(*a, *b).map(Decimal::Small),
        _ => None,
    }
}

/// Gives a number's unscaled value at a scale that is no less than its own.
#[inline]
fn unscaled_at(value: SmallDecimal, scale: u16) -> Option<i128> {
    match scale - value.scale {
        0 => Some(value.unscaled),
        added => checked_product(value.unscaled, *POWERS_OF_TEN.get(usize::from(added))?),
    }
}

/// Factors of 64 bits take one instruction, and need no check.
#[inline]
fn checked_product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// Gives one for an exponent that is not positive.
fn big_power_of_ten(exponent: i64) -> BigInt {
    BigInt::from(10).pow(exponent.max(0) as u32)
}

/// The unscaled values of two numbers, at the greater of their scales.
struct Aligned {
    left: BigInt,
    right: BigInt,
    scale: i64,
}

impl Aligned {
    fn of(left: &BigDecimal, right: &BigDecimal) -> Self {
        let scale = left
            .fractional_digit_count()
            .max(right.fractional_digit_count());
        let (left, _) = left.with_scale(scale).into_bigint_and_exponent();
        let (right, _) = right.with_scale(scale).into_bigint_and_exponent();
        Self { left, right, scale }
    }
}
