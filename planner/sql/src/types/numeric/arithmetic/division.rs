//! Quotients and remainders of numerics.

use std::cmp::Ordering;

use arrow::datatypes::i256;
use bigdecimal::{BigDecimal, ToPrimitive};
use covey_storage::values::decimal::{POWERS_OF_TEN, SMALL_DIGITS, digit_count};
use covey_storage::values::{Decimal, SmallDecimal};

use super::rounding::{Rounding, divide_magnitudes};
use super::{
    Aligned, big_power_of_ten, checked_product, compare_to_zero, if_small, infinite_product,
    unscaled_at,
};
use crate::error::{Error, Result, SqlState};
use crate::types::numeric::checked;

/// A quotient has about this many significant digits, or more if its operands have more places.
const QUOTIENT_DIGITS: i64 = 16;
const MAX_QUOTIENT_SCALE: i64 = 1000;
const GROUP_DIGITS: i64 = 4;

pub fn division_by_zero() -> Error {
    SqlState::DIVISION_BY_ZERO.error("division by zero")
}

/// NaN divided by zero is NaN, and not an error.
fn check_divisor(dividend: &Decimal, divisor: &Decimal) -> Result<()> {
    if compare_to_zero(divisor) == Some(Ordering::Equal) && !matches!(dividend, Decimal::NaN) {
        return Err(division_by_zero());
    }
    Ok(())
}

/// Divides, and rounds to the scale that [`quotient_scale`] gives.
pub fn divide(dividend: &Decimal, divisor: &Decimal) -> Result<Decimal> {
    if let Some(quotient) = if_small(dividend, divisor, divide_small) {
        return Ok(quotient);
    }
    check_divisor(dividend, divisor)?;
    match (dividend.to_big(), divisor.to_big()) {
        (Some(a), Some(b)) => checked(divide_to_scale(&a, &b, quotient_scale(&a, &b))),
        _ => Ok(special_quotient(dividend, divisor)),
    }
}

#[inline]
pub fn divide_small(dividend: SmallDecimal, divisor: SmallDecimal) -> Option<SmallDecimal> {
    if divisor.unscaled == 0 {
        return None;
    }
    let scale = scale_for(
        LeadingGroup::of_small(dividend),
        LeadingGroup::of_small(divisor),
        dividend.scale.max(divisor.scale).into(),
    );
    let shift = scale + i64::from(divisor.scale) - i64::from(dividend.scale);
    let shift = usize::try_from(shift).ok()?;
    let power = POWERS_OF_TEN.get(shift);
    let quotient = match power.and_then(|&power| checked_product(dividend.unscaled, power)) {
        Some(shifted) => Rounding::HalfAwayFromZero.divide(shifted, divisor.unscaled),
        None => divide_in_256_bits(dividend.unscaled, shift, divisor.unscaled)?,
    };
    SmallDecimal::new(quotient, scale as u16)
}

/// Gives what rounding the result of [`divide`] to some places does, with one short division.
///
/// Rounding twice differs from rounding once only for a quotient that is nearer to a half than the
/// first rounding can tell. With a dividend of at most [`QUOTIENT_DIGITS`] digits, none is.
#[inline]
pub fn rounded_quotient_small(
    dividend: SmallDecimal,
    divisor: SmallDecimal,
    places: i32,
) -> Option<SmallDecimal> {
    let scale = u16::try_from(places).ok()?;
    let shift = places + i32::from(divisor.scale) - i32::from(dividend.scale);
    let power = *POWERS_OF_TEN.get(shift.unsigned_abs() as usize)?;
    let mut numerator = dividend.unscaled;
    let mut denominator = divisor.unscaled;
    if shift >= 0 {
        numerator = checked_product(numerator, power)?;
    } else {
        denominator = checked_product(denominator, power)?;
    }
    let max_numerator = POWERS_OF_TEN[QUOTIENT_DIGITS as usize].cast_unsigned();
    if denominator == 0 || numerator.unsigned_abs() >= max_numerator {
        return None;
    }
    let unscaled = Rounding::HalfAwayFromZero.divide(numerator, denominator);
    Some(SmallDecimal { unscaled, scale })
}

/// Appends `shift` zeros to the dividend, divides, and rounds halves away from zero.
fn divide_in_256_bits(dividend: i128, shift: usize, divisor: i128) -> Option<i128> {
    let first_shift = shift.min(SMALL_DIGITS.into());
    let second_power = *POWERS_OF_TEN.get(shift - first_shift)?;
    let shifted = i256::from_i128(dividend.abs())
        .checked_mul(i256::from_i128(POWERS_OF_TEN[first_shift]))?
        .checked_mul(i256::from_i128(second_power))?;
    let magnitude = shifted
        .checked_add(i256::from_i128(divisor.abs() / 2))?
        .checked_div(i256::from_i128(divisor.abs()))?;
    Some(magnitude.to_i128()? * dividend.signum() * divisor.signum())
}

/// Divides by a number that is not zero, and rounds halves away from zero.
pub fn divide_to_scale(dividend: &BigDecimal, divisor: &BigDecimal, scale: i64) -> BigDecimal {
    let (dividend, dividend_scale) = dividend.as_bigint_and_scale();
    let (divisor, divisor_scale) = divisor.as_bigint_and_scale();
    let shift = scale + divisor_scale - dividend_scale;
    let dividend = &*dividend * big_power_of_ten(shift);
    let divisor = &*divisor * big_power_of_ten(-shift);
    BigDecimal::new(
        Rounding::HalfAwayFromZero.divide_big(&dividend, &divisor),
        scale,
    )
}

/// Divides, and drops the fraction.
pub fn truncated_quotient(dividend: &Decimal, divisor: &Decimal) -> Result<Decimal> {
    if let Some(quotient) = if_small(dividend, divisor, truncated_quotient_small) {
        return Ok(quotient);
    }
    check_divisor(dividend, divisor)?;
    let (Some(a), Some(b)) = (dividend.to_big(), divisor.to_big()) else {
        return Ok(special_quotient(dividend, divisor));
    };
    let operands = Aligned::of(&a, &b);
    checked(BigDecimal::new(operands.left / operands.right, 0))
}

fn truncated_quotient_small(a: SmallDecimal, b: SmallDecimal) -> Option<SmallDecimal> {
    let scale = a.scale.max(b.scale);
    SmallDecimal::new(
        unscaled_at(a, scale)?.checked_div(unscaled_at(b, scale)?)?,
        0,
    )
}

/// Divides two values of which at least one is not finite.
fn special_quotient(dividend: &Decimal, divisor: &Decimal) -> Decimal {
    if divisor.is_finite() {
        infinite_product(dividend, divisor)
    } else if dividend.is_finite() && !matches!(divisor, Decimal::NaN) {
        Decimal::from(0_i64)
    } else {
        Decimal::NaN
    }
}

/// A remainder has the sign of the dividend, and the greater of the operands' scales.
pub fn remainder(dividend: &Decimal, divisor: &Decimal) -> Result<Decimal> {
    if let Some(remainder) = if_small(dividend, divisor, remainder_small) {
        return Ok(remainder);
    }
    check_divisor(dividend, divisor)?;
    match (dividend.to_big(), divisor.to_big()) {
        (Some(a), Some(b)) => {
            let operands = Aligned::of(&a, &b);
            checked(BigDecimal::new(
                operands.left % operands.right,
                operands.scale,
            ))
        }
        (Some(_), None) if !matches!(divisor, Decimal::NaN) => Ok(dividend.clone()),
        _ => Ok(Decimal::NaN),
    }
}

#[inline]
pub fn remainder_small(a: SmallDecimal, b: SmallDecimal) -> Option<SmallDecimal> {
    let scale = a.scale.max(b.scale);
    SmallDecimal::new(
        unscaled_at(a, scale)?.checked_rem(unscaled_at(b, scale)?)?,
        scale,
    )
}

/// Gives the scale that PostgreSQL gives the quotient of two numbers.
pub fn quotient_scale(dividend: &BigDecimal, divisor: &BigDecimal) -> i64 {
    let min_scale = dividend
        .fractional_digit_count()
        .max(divisor.fractional_digit_count());
    scale_for(
        LeadingGroup::of_big(dividend),
        LeadingGroup::of_big(divisor),
        min_scale,
    )
}

#[inline]
fn scale_for(dividend: LeadingGroup, divisor: LeadingGroup, min_scale: i64) -> i64 {
    let weight = dividend.weight - divisor.weight - i64::from(dividend.value <= divisor.value);
    let scale = QUOTIENT_DIGITS - weight * GROUP_DIGITS;
    scale.max(min_scale).clamp(0, MAX_QUOTIENT_SCALE)
}

/// The first digit of a number in base 10,000, from which the size of a quotient is estimated.
/// Both fields are zero for the number zero.
#[derive(Clone, Copy, Default)]
struct LeadingGroup {
    /// The group counts this power of 10,000.
    weight: i64,
    value: u128,
}

impl LeadingGroup {
    #[inline]
    fn of_small(number: SmallDecimal) -> Self {
        if number.unscaled == 0 {
            return Self::default();
        }
        let magnitude = number.unscaled.unsigned_abs();
        let weight = Self::weight_of(digit_count(magnitude).into(), number.scale.into());
        let later_digits = weight * GROUP_DIGITS + i64::from(number.scale);
        let power = POWERS_OF_TEN[later_digits.unsigned_abs() as usize].cast_unsigned();
        let value = if later_digits > 0 {
            divide_magnitudes(magnitude, power)
        } else {
            magnitude * power
        };
        Self { weight, value }
    }

    fn of_big(number: &BigDecimal) -> Self {
        let (unscaled, scale) = number.as_bigint_and_scale();
        if unscaled.bits() == 0 {
            return Self::default();
        }
        let weight = Self::weight_of(number.digits() as i64, scale);
        let later_digits = weight * GROUP_DIGITS + scale;
        let group = &*unscaled * big_power_of_ten(-later_digits) / big_power_of_ten(later_digits);
        let value = group.magnitude().to_u128().unwrap_or_default();
        Self { weight, value }
    }

    #[inline]
    fn weight_of(digits: i64, scale: i64) -> i64 {
        (digits - scale - 1).div_euclid(GROUP_DIGITS)
    }
}
