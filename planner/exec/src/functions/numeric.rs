//! Checked arithmetic on decimals. The binder chose the result's precision and scale.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, i256};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::numeric::{
    POWERS_OF_TEN, divide_rounding, leading_group, quotient_places, ten_to,
};

use super::arithmetic::{Operator, division_by_zero};
use super::{Call, Kernel, declare};

declare! {
    /// Each takes a value and the places to keep, which may be negative.
    ROUND = Kernel::new("round_numeric", |call| to_places(call, divide_rounding));
    TRUNCATE = Kernel::new("trunc_numeric", |call| to_places(call, |value, unit| value / unit));
    FLOOR = Kernel::new("floor_numeric", |call| to_places(call, i128::div_euclid));
    CEILING = Kernel::new("ceil_numeric", |call| to_places(call, |value, unit| -(-value).div_euclid(unit)));
}

/// Precision and scale.
pub(super) fn shape(decimal: &DataType) -> (u8, u8) {
    match decimal {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            (*precision, scale.cast_unsigned())
        }
        _ => (0, 0),
    }
}

pub(super) fn overflow() -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE
        .error("value is out of range for type numeric")
        .with_detail(
            "A numeric holds 38 digits, and a rounded result must keep 12 that are significant.",
        )
}

fn wide_power(exponent: u8) -> Option<i256> {
    match POWERS_OF_TEN.get(usize::from(exponent)) {
        Some(&power) => Some(i256::from_i128(power)),
        None => i256::from_i128(10).checked_pow(exponent.into()),
    }
}

fn wide_divide_rounding(dividend: i256, divisor: i256) -> Option<i256> {
    if let Some((dividend, divisor)) = dividend
        .to_i128()
        .zip(divisor.to_i128())
        .filter(|&(_, divisor)| divisor != 0)
    {
        return Some(i256::from_i128(divide_rounding(dividend, divisor)));
    }
    let remainder = dividend.checked_rem(divisor)?.wrapping_abs();
    let away = if remainder >= divisor.wrapping_abs() - remainder {
        dividend.signum() * divisor.signum()
    } else {
        i256::ZERO
    };
    Some(dividend / divisor + away)
}

/// `None` if rounding would leave fewer than 12 significant digits.
fn keeping_digits(dividend: i256, divisor: i256) -> Option<i256> {
    let is_enough = |quotient: &i256| {
        quotient.wrapping_abs() >= ten_to(11).into() || dividend % divisor == i256::ZERO
    };
    wide_divide_rounding(dividend, divisor).filter(is_enough)
}

fn wide_rescale(value: i256, from: u8, to: u8) -> Option<i256> {
    match to.checked_sub(from) {
        Some(0) => Some(value),
        Some(up) => value.checked_mul(wide_power(up)?),
        None => wide_divide_rounding(value, wide_power(from - to)?),
    }
}

pub(super) fn compute(call: &Call, operator: Operator) -> Result<ArrayRef> {
    let (left_scale, right_scale) = (
        shape(call.args[0].data_type()).1,
        shape(call.args[1].data_type()).1,
    );
    let (precision, scale) = shape(&call.result);
    let limit = ten_to(precision).unsigned_abs();
    let common = left_scale.max(right_scale);

    let exactly = |a: i128, b: i128| -> Option<i128> {
        let aligned = || {
            Some((
                wide_rescale(a.into(), left_scale, common)?,
                wide_rescale(b.into(), right_scale, common)?,
            ))
        };
        let (value, value_scale) = match operator {
            Operator::Add => (aligned().and_then(|(a, b)| a.checked_add(b))?, common),
            Operator::Subtract => (aligned().and_then(|(a, b)| a.checked_sub(b))?, common),
            Operator::Modulo => (aligned().and_then(|(a, b)| a.checked_rem(b))?, common),
            Operator::Multiply => {
                let dropped = (left_scale + right_scale).saturating_sub(scale);
                (
                    keeping_digits(i256::from(a).checked_mul(b.into())?, wide_power(dropped)?)?,
                    left_scale + right_scale - dropped,
                )
            }
            Operator::Divide => {
                // Round where PostgreSQL does, so that the digits are the same.
                let (dividend, divisor) =
                    (leading_group(a, left_scale), leading_group(b, right_scale));
                let places =
                    quotient_places(dividend.0 - divisor.0 - i32::from(dividend.1 <= divisor.1))
                        .max(common)
                        .min(scale);
                let shifted = left_scale.max(right_scale + places);
                let (a, b) = (
                    wide_rescale(a.into(), left_scale, shifted)?,
                    wide_rescale(b.into(), right_scale, shifted - places)?,
                );
                (keeping_digits(a, b)?, places)
            }
        };
        wide_rescale(value, value_scale, scale)?.to_i128()
    };
    let error = |_, b| {
        if b == 0 && matches!(operator, Operator::Divide | Operator::Modulo) {
            division_by_zero()
        } else {
            overflow()
        }
    };

    let factor = |from: u8| {
        scale
            .checked_sub(from)
            .and_then(|up| i64::try_from(ten_to(up)).ok())
    };
    let narrow = match (operator, factor(left_scale), factor(right_scale)) {
        (Operator::Add, Some(left), Some(right)) => {
            in_64_bits(call, limit, move |a, b| times(a, left) + times(b, right))
        }
        (Operator::Subtract, Some(left), Some(right)) => {
            in_64_bits(call, limit, move |a, b| times(a, left) - times(b, right))
        }
        (Operator::Multiply, ..) if scale == left_scale + right_scale => {
            in_64_bits(call, limit, times)
        }
        _ => None,
    };
    let checked = |a, b| exactly(a, b).filter(|value| value.unsigned_abs() < limit);
    narrow.map_or_else(
        || call.binary::<Decimal128Type, Decimal128Type, Decimal128Type>(checked, error),
        Ok,
    )
}

fn times(a: i64, b: i64) -> i128 {
    i128::from(a) * i128::from(b)
}

/// Notes how large some values are, with no branch.
#[derive(Clone, Copy, Default)]
pub(super) struct Magnitude {
    low_bits: i64,
    high_bits: i64,
}

impl Magnitude {
    /// What it gives means nothing if the value does not fit.
    pub(super) fn narrowed(&mut self, value: i128) -> i64 {
        let (low, sign) = (value as i64, value as i64 >> 63);
        (self.low_bits, self.high_bits) = (
            self.low_bits | low ^ sign,
            self.high_bits | (value >> 64) as i64 ^ sign,
        );
        low
    }

    /// No value is further from zero. `None` if one did not fit.
    pub(super) fn bound(self) -> Option<u128> {
        (self.high_bits == 0).then_some(self.low_bits as u128 + 1)
    }
}

/// Works on every row with no branch. `None` if an argument did not fit 64 bits, or a result is not below the limit.
fn in_64_bits(call: &Call, limit: u128, f: impl Fn(i64, i64) -> i128 + Copy) -> Option<ArrayRef> {
    /// `bounds` are those of the arguments, if their types prove that they fit.
    #[inline(never)]
    fn run(
        pairs: impl ExactSizeIterator<Item = (i128, i128)>,
        bounds: Option<(u128, u128)>,
        f: impl Fn(i64, i64) -> i128,
    ) -> (Vec<i128>, Option<(u128, u128)>) {
        if bounds.is_some() {
            return (pairs.map(|(a, b)| f(a as i64, b as i64)).collect(), bounds);
        }
        let (mut results, mut left, mut right) = (
            vec![0; pairs.len()],
            Magnitude::default(),
            Magnitude::default(),
        );
        for (result, (a, b)) in results.iter_mut().zip(pairs) {
            *result = f(left.narrowed(a), right.narrowed(b));
        }
        (results, left.bound().zip(right.bound()))
    }
    let [left, right] = [0, 1].map(|arg| call.args[arg].as_primitive::<Decimal128Type>());
    let bound_of = |values: &Decimal128Array| {
        let bound = if let [only] = values.values()[..] {
            only
        } else {
            ten_to(values.precision())
        }
        .unsigned_abs();
        (bound <= i64::MAX as u128).then_some(bound)
    };
    let bounds = bound_of(left).zip(bound_of(right));
    let (results, bounds) = match (&left.values()[..], &right.values()[..]) {
        (&[left], right) => run(right.iter().map(|&right| (left, right)), bounds, f),
        (left, &[right]) => run(left.iter().map(|&left| (left, right)), bounds, f),
        (left, right) => run(left.iter().copied().zip(right.iter().copied()), bounds, f),
    };
    // A sum, a difference and a product are each greatest at a corner.
    let (a, b) = (
        i64::try_from(bounds?.0).ok()?,
        i64::try_from(bounds?.1).ok()?,
    );
    let bound = f(a, b).unsigned_abs().max(f(a, -b).unsigned_abs());
    let is_within = bound < limit || results.iter().all(|result| result.unsigned_abs() < limit);
    is_within.then(|| {
        Arc::new(
            Decimal128Array::new(results.into(), call.nulls()).with_data_type(call.result.clone()),
        ) as _
    })
}

fn to_places(call: &Call, divide: impl Fn(i128, i128) -> i128) -> Result<ArrayRef> {
    let from = shape(call.args[0].data_type()).1;
    let (precision, scale) = shape(&call.result);
    call.map::<Decimal128Type>(|row| {
        let dropped = i32::from(from).saturating_sub(row.integer(1)).max(0);
        let Some(&unit) = POWERS_OF_TEN.get(dropped as usize) else {
            return Ok(0);
        };
        let rounded = i256::from(divide(row.get::<Decimal128Type>(0), unit)) * i256::from(unit);
        let value = wide_rescale(rounded, from, scale).and_then(i256::to_i128);
        value
            .filter(|value| value.unsigned_abs() < ten_to(precision).unsigned_abs())
            .ok_or_else(overflow)
    })
}
