//! Rounds numerics to a number of places, and quotients of integers to integers.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::{BigInt, Sign};
use covey_storage::values::decimal::POWERS_OF_TEN;
use covey_storage::values::{Decimal, SmallDecimal};

use super::{big_power_of_ten, checked_product, unscaled_at};
use crate::error::Result;
use crate::types::numeric::{MAX_SCALE, MAX_WHOLE_DIGITS, checked};

/// No numeric is as much as half a unit of this place.
const MIN_PLACES: i64 = -MAX_WHOLE_DIGITS - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfAwayFromZero,
    TowardZero,
    Floor,
    Ceiling,
}

/// How much of a unit a truncated quotient has lost.
#[derive(Clone, Copy, PartialEq)]
enum Fraction {
    Zero,
    BelowHalf,
    HalfOrMore,
}

impl Rounding {
    #[inline]
    fn goes_away_from_zero(self, lost: Fraction, is_negative: bool) -> bool {
        match self {
            Self::HalfAwayFromZero => lost == Fraction::HalfOrMore,
            Self::TowardZero => false,
            Self::Floor => lost != Fraction::Zero && is_negative,
            Self::Ceiling => lost != Fraction::Zero && !is_negative,
        }
    }

    /// Divides by a number that is not zero. Neither number may be the smallest `i128`.
    #[inline]
    pub(super) fn divide(self, dividend: i128, divisor: i128) -> i128 {
        let is_negative = (dividend < 0) != (divisor < 0);
        let dividend = dividend.unsigned_abs();
        let divisor = divisor.unsigned_abs();
        let truncated = divide_magnitudes(dividend, divisor);
        let lost = match dividend - truncated * divisor {
            0 => Fraction::Zero,
            remainder if remainder * 2 < divisor => Fraction::BelowHalf,
            _ => Fraction::HalfOrMore,
        };
        let magnitude = truncated + u128::from(self.goes_away_from_zero(lost, is_negative));
        let magnitude = magnitude.cast_signed();
        if is_negative { -magnitude } else { magnitude }
    }

    /// Divides by a number that is not zero.
    pub(super) fn divide_big(self, dividend: &BigInt, divisor: &BigInt) -> BigInt {
        let is_negative = dividend.sign() != divisor.sign();
        let truncated = dividend / divisor;
        let remainder = dividend - &truncated * divisor;
        let lost = if remainder.sign() == Sign::NoSign {
            Fraction::Zero
        } else if remainder.magnitude() * 2_u32 < *divisor.magnitude() {
            Fraction::BelowHalf
        } else {
            Fraction::HalfOrMore
        };
        if !self.goes_away_from_zero(lost, is_negative) {
            truncated
        } else if is_negative {
            truncated - 1_i32
        } else {
            truncated + 1_i32
        }
    }
}

/// Dividing 64 bits is much the quicker.
#[inline]
pub(super) fn divide_magnitudes(dividend: u128, divisor: u128) -> u128 {
    match (u64::try_from(dividend), u64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => (dividend / divisor).into(),
        _ => dividend / divisor,
    }
}

/// Gives a value with exactly this many places. A negative count rounds whole digits away, and
/// gives a scale of zero.
pub fn round(value: &Decimal, places: i32, rounding: Rounding) -> Result<Decimal> {
    if let Decimal::Small(small) = value
        && let Some(rounded) = round_small(*small, places, rounding)
    {
        return Ok(Decimal::Small(rounded));
    }
    let Some(number) = value.to_big() else {
        return Ok(value.clone());
    };
    let places = i64::from(places).clamp(MIN_PLACES, MAX_SCALE.into());
    checked(round_big(&number, places, rounding))
}

#[inline]
pub fn round_small(value: SmallDecimal, places: i32, rounding: Rounding) -> Option<SmallDecimal> {
    let scale = places.clamp(0, MAX_SCALE.into()) as u16;
    let dropped = i64::from(value.scale) - i64::from(places);
    if dropped <= 0 {
        return SmallDecimal::new(unscaled_at(value, scale)?, scale);
    }
    let unit = *POWERS_OF_TEN.get(dropped as usize)?;
    let mut unscaled = rounding.divide(value.unscaled, unit);
    if places < 0 {
        unscaled = checked_product(unscaled, POWERS_OF_TEN[places.unsigned_abs() as usize])?;
    }
    SmallDecimal::new(unscaled, scale)
}

/// Gives a number whose scale is `places`, even if that is negative.
pub(super) fn round_big(number: &BigDecimal, places: i64, rounding: Rounding) -> BigDecimal {
    let (unscaled, scale) = number.as_bigint_and_scale();
    if places >= scale {
        return number.with_scale(places);
    }
    let unit = big_power_of_ten(scale - places);
    BigDecimal::new(rounding.divide_big(&unscaled, &unit), places)
}
