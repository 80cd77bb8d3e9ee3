//! The moments of integers and numerics, in integers so wide that no rows can overflow them.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Decimal128Type, i256};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{ToPrimitive, Zero};
use covey_sql::error::Result;
use covey_sql::types::numeric::{quotient_places, ten_to};

use super::Variance;
use super::moments::{Moments, words};
use crate::functions::math::decimal::DecimalType;
use crate::functions::math::numeric_overflow;

/// The moments of the values without their decimal point.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ExactMoments {
    count: i256,
    sum: i256,
    /// One square can fill 256 bits, so the two halves of each are summed apart.
    squares_low: i256,
    squares_high: i256,
}

impl ExactMoments {
    fn of(value: i128) -> Self {
        let (low, high) = match i64::try_from(value) {
            Ok(_) => ((value * value).cast_unsigned(), 0),
            Err(_) => i256::from(value).wrapping_mul(value.into()).to_parts(),
        };
        Self {
            count: i256::ONE,
            sum: value.into(),
            squares_low: i256::from_parts(low, 0),
            squares_high: high.into(),
        }
    }

    /// Works out a variance or its root, and rounds where PostgreSQL does, so that the digits are
    /// the same. The values have `scale` decimal places, and show `shown_places`.
    pub(super) fn dispersion(
        &self,
        kind: Variance,
        scale: i32,
        shown_places: i32,
        target: DecimalType,
    ) -> Result<Option<i128>> {
        let [count, sum, low, high] = self
            .parts()
            .map(|part| BigInt::from_signed_bytes_le(&part.to_le_bytes()));
        let divisor = &count * (&count - i32::from(kind.is_of_sample));
        if divisor.is_zero() {
            return Ok(None);
        }
        let dividend = &count * ((high << 128_u32) + low) - &sum * &sum;
        let (dividend_weight, dividend_group) = leading_group(&dividend, 2 * scale);
        let (divisor_weight, divisor_group) = leading_group(&divisor, 0);
        let weight = dividend_weight - divisor_weight - i32::from(dividend_group <= divisor_group);
        let places = i32::from(quotient_places(weight)).max(2 * shown_places);
        let mut value = divide_rounding(
            dividend * power_of_ten(places),
            divisor * power_of_ten(2 * scale),
        );
        if kind.is_root {
            // The root of four times the number has the one bit more that rounding needs.
            value = ((value * power_of_ten(places) * 4_u32).sqrt() + 1_u32) / 2_u32;
        }
        fitted(value, places, target).map(Some)
    }

    fn retract(&mut self, value: i128) {
        let leaving = Self::of(value);
        self.count -= leaving.count;
        self.sum -= leaving.sum;
        self.squares_low -= leaving.squares_low;
        self.squares_high -= leaving.squares_high;
    }

    fn parts(&self) -> [i256; 4] {
        [self.count, self.sum, self.squares_low, self.squares_high]
    }
}

fn power_of_ten(exponent: i32) -> BigInt {
    BigInt::from(10).pow(exponent.max(0).cast_unsigned())
}

/// Divides and rounds. Neither number may be negative.
fn divide_rounding(dividend: BigInt, divisor: BigInt) -> BigInt {
    (dividend * 2_u32 + &divisor) / (divisor * 2_u32)
}

/// Gives the weight and the value of a number's first digit in base 10,000.
fn leading_group(value: &BigInt, scale: i32) -> (i32, BigInt) {
    let weight = (value.to_string().len() as i32 - 1 - scale).div_euclid(4);
    let shift = weight * 4 + scale;
    (weight, value * power_of_ten(-shift) / power_of_ten(shift))
}

/// Fits a value that has `places` decimal places to its type. Like any other numeric, it fails if
/// rounding leaves fewer than 12 significant digits.
fn fitted(value: BigInt, places: i32, target: DecimalType) -> Result<i128> {
    let dividend = value * power_of_ten(target.scale.into());
    let divisor = power_of_ten(places);
    let is_exact = (&dividend % &divisor).is_zero();
    match divide_rounding(dividend, divisor).to_i128() {
        Some(value) if target.holds(value) && (is_exact || value >= ten_to(11)) => Ok(value),
        _ => Err(numeric_overflow()),
    }
}

impl Moments for ExactMoments {
    const NAME: &str = "exact_moments";
    const SIZE_BYTES: usize = 4 * size_of::<i256>();
    const RETRACT: Option<fn(&mut Self, i128)> = Some(Self::retract);
    type Row = i128;

    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<i128>> {
        args[0].as_primitive::<Decimal128Type>().iter()
    }

    fn add(&mut self, value: i128) {
        self.merge(&Self::of(value));
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares_low += other.squares_low;
        self.squares_high += other.squares_high;
    }

    fn encode(&self, out: &mut Vec<u8>) {
        for part in self.parts() {
            out.extend(part.to_le_bytes());
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let [count, sum, squares_low, squares_high] = words(bytes)?.map(i256::from_le_bytes);
        Ok(Self {
            count,
            sum,
            squares_low,
            squares_high,
        })
    }
}
