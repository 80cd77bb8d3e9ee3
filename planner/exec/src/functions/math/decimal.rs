//! Arithmetic and rounding of numerics, which Arrow holds as integers with a scale.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, i256};
use bigdecimal::BigDecimal;
use covey_sql::error::Result;
use covey_sql::types::numeric::{
    POWERS_OF_TEN, divide_rounding, leading_group, quotient_places, ten_to,
};
use covey_sql::types::{NUMERIC, SqlType};
use covey_storage::values::{DisplayScale, Numeric};
use datafusion::scalar::ScalarValue;

use super::{Operator, division_by_zero, numeric, numeric_overflow};
use crate::functions::declaration::{Batch, Function, Operand, Signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch("round", &[TO_WHOLE, TO_PLACES], |batch| {
        to_places(batch, divide_rounding)
    }),
    &Function::batch("trunc", &[TO_WHOLE, TO_PLACES], |batch| {
        to_places(batch, |value, unit| value / unit)
    }),
    &Function::batch("floor", &[TO_WHOLE], |batch| {
        to_places(batch, i128::div_euclid)
    }),
    &Function::batch("ceil", &[TO_WHOLE], |batch| {
        to_places(batch, |value, unit| -(-value).div_euclid(unit))
    })
    .with_aliases(&["ceiling"]),
    &Function::row("scale", &|x: BigDecimal| x.fractional_digit_count() as i32),
    &Function::row("min_scale", &min_scale),
    // The result's type shows no trailing zeros.
    &Function::row("trim_scale", &|x: BigDecimal| x),
];

const TO_WHOLE: Signature = Signature::numeric(&[NUMERIC], rounded_type);
/// The second argument is the number of decimal places to keep, which may be negative.
const TO_PLACES: Signature = Signature::numeric(&[NUMERIC, SqlType::Integer], rounded_type);

/// The precision and scale of one of Arrow's decimal types.
#[derive(Clone, Copy)]
pub(crate) struct DecimalType {
    pub(crate) precision: u8,
    pub(crate) scale: u8,
}

impl DecimalType {
    pub(crate) fn of(data_type: &DataType) -> Self {
        match *data_type {
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
                Self {
                    precision,
                    scale: scale.cast_unsigned(),
                }
            }
            _ => Self {
                precision: 0,
                scale: 0,
            },
        }
    }

    /// Gives the smallest magnitude that is too large for the type.
    #[inline]
    fn limit(self) -> u128 {
        ten_to(self.precision).unsigned_abs()
    }

    #[inline]
    pub(crate) fn holds(self, value: i128) -> bool {
        value.unsigned_abs() < self.limit()
    }
}

fn min_scale(x: BigDecimal) -> i32 {
    x.normalized().fractional_digit_count().max(0) as i32
}

fn rounded_type(args: &[Operand]) -> SqlType {
    let source = numeric::shape(args[0].sql_type);
    let whole_digits = source.whole_digits() + 1;
    let places = match args.get(1).map(|places| places.expr.as_literal()) {
        None => 0,
        Some(Some(&ScalarValue::Int32(Some(places)))) => places,
        Some(_) => return numeric::sized(whole_digits, source.scale, DisplayScale::AtLeast(0)),
    };
    let scale = places.clamp(0, Numeric::MAX_DIGITS.into()) as u8;
    if scale <= source.scale.max(Numeric::BARE.scale) {
        numeric::exact(whole_digits, scale)
    } else {
        // Such a scale only adds zeros, so the type is inexact and may give it up for whole digits.
        numeric::sized(whole_digits, scale, DisplayScale::AtLeast(scale - 1))
    }
}

/// Drops decimal places. `divide` divides by a power of ten, and rounds in the function's own way.
fn to_places(batch: &Batch, divide: impl Fn(i128, i128) -> i128) -> Result<ArrayRef> {
    let source_scale = DecimalType::of(batch.args[0].data_type()).scale;
    let target = DecimalType::of(&batch.result);
    batch.map::<Decimal128Type>(|row| {
        let places = row.optional_integer(1).unwrap_or(0);
        let dropped = i32::from(source_scale).saturating_sub(places).max(0);
        let Some(&unit) = POWERS_OF_TEN.get(dropped as usize) else {
            return Ok(0);
        };
        let rounded = i256::from(divide(row.get::<Decimal128Type>(0), unit)) * i256::from(unit);
        wide_rescale(rounded, source_scale, target.scale)
            .and_then(i256::to_i128)
            .filter(|&value| target.holds(value))
            .ok_or_else(numeric_overflow)
    })
}

fn wide_power(exponent: u8) -> Option<i256> {
    match POWERS_OF_TEN.get(usize::from(exponent)) {
        Some(&power) => Some(i256::from_i128(power)),
        None => i256::from_i128(10).checked_pow(exponent.into()),
    }
}

fn wide_divide_rounding(dividend: i256, divisor: i256) -> Option<i256> {
    if let Some(dividend) = dividend.to_i128()
        && let Some(divisor) = divisor.to_i128()
        && divisor != 0
    {
        return Some(i256::from_i128(divide_rounding(dividend, divisor)));
    }
    let remainder = dividend.checked_rem(divisor)?.wrapping_abs();
    let away_from_zero = if remainder >= divisor.wrapping_abs() - remainder {
        dividend.signum() * divisor.signum()
    } else {
        i256::ZERO
    };
    Some(dividend / divisor + away_from_zero)
}

/// Divides, but gives `None` if rounding would leave fewer than 12 significant digits.
fn divide_keeping_digits(dividend: i256, divisor: i256) -> Option<i256> {
    let quotient = wide_divide_rounding(dividend, divisor)?;
    let is_enough =
        quotient.wrapping_abs() >= ten_to(11).into() || dividend % divisor == i256::ZERO;
    is_enough.then_some(quotient)
}

fn wide_rescale(value: i256, from: u8, to: u8) -> Option<i256> {
    match to.checked_sub(from) {
        Some(0) => Some(value),
        Some(added) => value.checked_mul(wide_power(added)?),
        None => wide_divide_rounding(value, wide_power(from - to)?),
    }
}

/// The scales of an operator's arguments and of its result.
#[derive(Clone, Copy)]
struct Scales {
    left: u8,
    right: u8,
    result: u8,
}

impl Scales {
    /// Computes in 256 bits, and gives `None` if the result is undefined or out of range.
    #[inline]
    fn apply(self, operator: Operator, a: i128, b: i128) -> Option<i128> {
        let result = match operator {
            Operator::Add => self.aligned(a, b, i256::checked_add),
            Operator::Subtract => self.aligned(a, b, i256::checked_sub),
            Operator::Modulo => self.aligned(a, b, i256::checked_rem),
            Operator::Multiply => self.product(a, b),
            Operator::Divide => self.quotient(a, b),
        };
        result?.to_i128()
    }

    /// Applies an operation that needs both of its operands at one scale.
    fn aligned(self, a: i128, b: i128, apply: impl Fn(i256, i256) -> Option<i256>) -> Option<i256> {
        let common = self.left.max(self.right);
        let a = wide_rescale(a.into(), self.left, common)?;
        let b = wide_rescale(b.into(), self.right, common)?;
        wide_rescale(apply(a, b)?, common, self.result)
    }

    fn product(self, a: i128, b: i128) -> Option<i256> {
        let exact_scale = self.left + self.right;
        let dropped = exact_scale.saturating_sub(self.result);
        let exact = i256::from(a).checked_mul(b.into())?;
        let rounded = divide_keeping_digits(exact, wide_power(dropped)?)?;
        wide_rescale(rounded, exact_scale - dropped, self.result)
    }

    /// Rounds where PostgreSQL does, so that the digits are the same.
    fn quotient(self, a: i128, b: i128) -> Option<i256> {
        let (dividend_weight, dividend_group) = leading_group(a, self.left);
        let (divisor_weight, divisor_group) = leading_group(b, self.right);
        let weight = dividend_weight - divisor_weight - i32::from(dividend_group <= divisor_group);
        let places = quotient_places(weight)
            .max(self.left.max(self.right))
            .min(self.result);
        let dividend_scale = self.left.max(self.right + places);
        let dividend = wide_rescale(a.into(), self.left, dividend_scale)?;
        let divisor = wide_rescale(b.into(), self.right, dividend_scale - places)?;
        let quotient = divide_keeping_digits(dividend, divisor)?;
        wide_rescale(quotient, places, self.result)
    }
}

pub(super) fn compute(batch: &Batch, operator: Operator) -> Result<ArrayRef> {
    let target = DecimalType::of(&batch.result);
    let scales = Scales {
        left: DecimalType::of(batch.args[0].data_type()).scale,
        right: DecimalType::of(batch.args[1].data_type()).scale,
        result: target.scale,
    };
    if let Some(results) = try_in_64_bits(batch, operator, scales) {
        return Ok(results);
    }
    let limit = target.limit();
    let checked = |a, b| {
        let result = scales.apply(operator, a, b);
        result.filter(|result| result.unsigned_abs() < limit)
    };
    batch.binary::<Decimal128Type, Decimal128Type, Decimal128Type>(checked, |_, right| {
        if right == 0 && matches!(operator, Operator::Divide | Operator::Modulo) {
            division_by_zero()
        } else {
            numeric_overflow()
        }
    })
}

/// Takes the fast path, if the operation needs no rounding and the arguments fit 64 bits.
fn try_in_64_bits(batch: &Batch, operator: Operator, scales: Scales) -> Option<ArrayRef> {
    let factor = |scale: u8| i64::try_from(ten_to(scales.result.checked_sub(scale)?)).ok();
    match (operator, factor(scales.left), factor(scales.right)) {
        (Operator::Add, Some(left), Some(right)) => {
            in_64_bits(batch, move |a, b| times(a, left) + times(b, right))
        }
        (Operator::Subtract, Some(left), Some(right)) => {
            in_64_bits(batch, move |a, b| times(a, left) - times(b, right))
        }
        (Operator::Multiply, ..) if scales.result == scales.left + scales.right => {
            in_64_bits(batch, times)
        }
        _ => None,
    }
}

fn times(a: i64, b: i64) -> i128 {
    i128::from(a) * i128::from(b)
}

/// Notes how large some values are, with no branch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Magnitude {
    low_bits: i64,
    high_bits: i64,
}

impl Magnitude {
    /// Notes a value, and gives its low 64 bits. They mean nothing if the value does not fit.
    pub(crate) fn narrowed(&mut self, value: i128) -> i64 {
        let low = value as i64;
        let high = (value >> 64) as i64;
        let sign = low >> 63;
        self.low_bits |= low ^ sign;
        self.high_bits |= high ^ sign;
        low
    }

    /// Gives a distance from zero that no value has passed, or `None` if one did not fit.
    pub(crate) fn bound(self) -> Option<u128> {
        (self.high_bits == 0).then_some(self.low_bits as u128 + 1)
    }
}

/// For each argument, a distance from zero that none of its values passes.
#[derive(Clone, Copy)]
struct Bounds {
    left: u128,
    right: u128,
}

impl Bounds {
    fn new(left: Option<u128>, right: Option<u128>) -> Option<Self> {
        Some(Self {
            left: left?,
            right: right?,
        })
    }
}

/// Gives a bound within 64 bits, if the column's type or its one value proves it.
fn known_bound(column: &Decimal128Array) -> Option<u128> {
    let bound = match column.values()[..] {
        [only] => only.unsigned_abs(),
        _ => ten_to(column.precision()).unsigned_abs(),
    };
    (bound <= i64::MAX as u128).then_some(bound)
}

/// Works on every row with no branch. It gives `None` if an argument did not fit 64 bits, or a
/// result does not fit its type.
fn in_64_bits(batch: &Batch, apply: impl Fn(i64, i64) -> i128 + Copy) -> Option<ArrayRef> {
    let left = batch.args[0].as_primitive::<Decimal128Type>();
    let right = batch.args[1].as_primitive::<Decimal128Type>();
    let known = Bounds::new(known_bound(left), known_bound(right));
    let (results, bounds) = match (&left.values()[..], &right.values()[..]) {
        (&[left], right) => apply_to_pairs(right.iter().map(|&right| (left, right)), known, apply),
        (left, &[right]) => apply_to_pairs(left.iter().map(|&left| (left, right)), known, apply),
        (left, right) => {
            let pairs = left.iter().copied().zip(right.iter().copied());
            apply_to_pairs(pairs, known, apply)
        }
    };
    let bounds = bounds?;
    let a = i64::try_from(bounds.left).ok()?;
    let b = i64::try_from(bounds.right).ok()?;
    // A sum, a difference and a product are each greatest at a corner.
    let result_bound = apply(a, b).unsigned_abs().max(apply(a, -b).unsigned_abs());
    let limit = DecimalType::of(&batch.result).limit();
    if result_bound >= limit && results.iter().any(|result| result.unsigned_abs() >= limit) {
        return None;
    }
    let results = Decimal128Array::new(results.into(), batch.nulls());
    Some(Arc::new(results.with_data_type(batch.result.clone())))
}

/// Gives the results and the arguments' bounds, which it measures unless they are known.
#[inline(never)]
fn apply_to_pairs(
    pairs: impl ExactSizeIterator<Item = (i128, i128)>,
    known: Option<Bounds>,
    apply: impl Fn(i64, i64) -> i128,
) -> (Vec<i128>, Option<Bounds>) {
    if known.is_some() {
        let results = pairs.map(|(a, b)| apply(a as i64, b as i64)).collect();
        return (results, known);
    }
    let mut results = vec![0; pairs.len()];
    let mut left = Magnitude::default();
    let mut right = Magnitude::default();
    for (result, (a, b)) in results.iter_mut().zip(pairs) {
        *result = apply(left.narrowed(a), right.narrowed(b));
    }
    (results, Bounds::new(left.bound(), right.bound()))
}
