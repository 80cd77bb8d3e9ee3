//! The kernels that do arithmetic on columns of numerics, and round them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Int32Type};
use covey_sql::error::Result;
use covey_sql::types::numeric::arithmetic::{self, Rounding};
use covey_sql::types::numeric::{ten_to, too_large};
use covey_sql::types::{NUMERIC, SqlType, without_modifier};
use covey_storage::values::decimal::{DecimalBuilder, Decimals, FIXED_NAN, SMALL_DIGITS};
use covey_storage::values::{Decimal, SmallDecimal};
use datafusion::scalar::ScalarValue;

use super::{Operator, numeric};
use crate::functions::declaration::{Batch, Failure, Function, Operand, Signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &NEGATE,
    &ROUND,
    &ROUNDED_QUOTIENT,
    &Function::batch("trunc", &[TO_WHOLE, TO_PLACES], |batch| {
        to_places(batch, Rounding::TowardZero)
    }),
    &Function::batch("floor", &[TO_WHOLE], |batch| {
        to_places(batch, Rounding::Floor)
    }),
    &Function::batch("ceil", &[TO_WHOLE], |batch| {
        to_places(batch, Rounding::Ceiling)
    })
    .with_aliases(&["ceiling"]),
    &Function::batch("sign", &[TO_ONE_DIGIT], |batch| {
        map_values(batch, arithmetic::sign)
    }),
    &Function::row("scale", &|x: Decimal| x.scale().map(i32::from)),
    &Function::row("min_scale", &|x: Decimal| {
        x.trimmed().scale().map(i32::from)
    }),
    &Function::row("numeric_inc", &|x: Decimal| {
        arithmetic::add(&x, &Decimal::from(1_i64))
    })
    .seldom_fails(),
    &Function::row("trim_scale", &|x: Decimal| x.trimmed()),
];

/// Arrow's own negation would spoil the NaN of a fixed-point column.
pub static NEGATE: Function = Function::batch("-", &[TO_SAME_DIGITS], negate).internal();

pub static ROUND: Function = Function::batch("round", &[TO_WHOLE, TO_PLACES], |batch| {
    to_places(batch, Rounding::HalfAwayFromZero)
});

/// Computes `round(dividend / divisor, places)` of fixed-point numerics, with constant places.
pub static ROUNDED_QUOTIENT: Function = Function::batch("rounded_quotient", &[], rounded_quotient)
    .with_failure(Failure::OnZeroDivisor)
    .internal();

const TO_SAME_DIGITS: Signature =
    Signature::numeric(&[NUMERIC], |args| without_modifier(args[0].sql_type));
const TO_ONE_DIGIT: Signature = Signature::numeric(&[NUMERIC], |_| numeric::exact(1, 0));
const TO_WHOLE: Signature = Signature::numeric(&[NUMERIC], rounded_type);
/// The second argument is the number of decimal places to keep, which may be negative.
const TO_PLACES: Signature = Signature::numeric(&[NUMERIC, SqlType::Integer], rounded_type);

fn rounded_type(args: &[Operand]) -> SqlType {
    match args.get(1).map(|places| places.expr.as_literal()) {
        None => numeric::rounded(args[0].sql_type, 0),
        Some(Some(&ScalarValue::Int32(Some(places)))) => numeric::rounded(args[0].sql_type, places),
        Some(_) => NUMERIC,
    }
}

fn negate(batch: &Batch) -> Result<ArrayRef> {
    let negate_fixed = |value: i128| match value {
        FIXED_NAN => value,
        _ => value.wrapping_neg(),
    };
    change_sign(batch, negate_fixed, arithmetic::negate)
}

pub(super) fn absolute(batch: &Batch) -> Result<ArrayRef> {
    change_sign(batch, i128::wrapping_abs, arithmetic::absolute)
}

fn change_sign(
    batch: &Batch,
    of_fixed: impl Fn(i128) -> i128,
    of_any: impl Fn(&Decimal) -> Decimal,
) -> Result<ArrayRef> {
    let is_fixed = matches!(batch.result, DataType::Decimal128(..));
    if is_fixed && *batch.args[0].data_type() == batch.result {
        let change = |value| Some(of_fixed(value));
        return batch.unary::<Decimal128Type, Decimal128Type>(change, |_| too_large());
    }
    map_values(batch, of_any)
}

fn map_values(batch: &Batch, apply: impl Fn(&Decimal) -> Decimal) -> Result<ArrayRef> {
    let values = Column::of(batch, 0);
    map_rows(batch, |_| None, |row| Ok(apply(&values.get(row))))
}

fn to_places(batch: &Batch, rounding: Rounding) -> Result<ArrayRef> {
    let values = Column::of(batch, 0);
    let places: &[i32] = match batch.args.get(1) {
        Some(places) => &places.as_primitive::<Int32Type>().values()[..],
        None => &[0],
    };
    let places_at = |row: usize| places[row.min(places.len() - 1)];
    map_rows(
        batch,
        |row| arithmetic::round_small(values.small(row)?, places_at(row), rounding),
        |row| arithmetic::round(&values.get(row), places_at(row), rounding),
    )
}

fn rounded_quotient(batch: &Batch) -> Result<ArrayRef> {
    let dividends = Column::of(batch, 0);
    let divisors = Column::of(batch, 1);
    let places = batch.first_row().integer(2);
    map_rows(
        batch,
        |row| {
            arithmetic::rounded_quotient_small(dividends.small(row)?, divisors.small(row)?, places)
        },
        |row| {
            let quotient = arithmetic::divide(&dividends.get(row), &divisors.get(row))?;
            arithmetic::round(&quotient, places, Rounding::HalfAwayFromZero)
        },
    )
}

/// Multiplies two columns of one length. The products are fixed-point if all the factors fit 64
/// bits, and otherwise variable.
pub(crate) fn products(left: &Decimal128Array, right: &Decimal128Array) -> Result<ArrayRef> {
    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    let scale = left.scale() + right.scale();
    let pairs = left
        .values()
        .iter()
        .copied()
        .zip(right.values().iter().copied());
    if scale <= SMALL_DIGITS.cast_signed()
        && let Some(products) = apply_to_pairs(pairs, times)
    {
        let products = Decimal128Array::new(products.into(), nulls);
        return Ok(Arc::new(
            products.with_precision_and_scale(SMALL_DIGITS, scale)?,
        ));
    }
    let left_factors = Decimals::of(left);
    let right_factors = Decimals::of(right);
    let mut products = DecimalBuilder::with_capacity(left.len());
    for row in 0..left.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            products.push_null();
        } else {
            products.push(&arithmetic::multiply(
                &left_factors.get(row),
                &right_factors.get(row),
            )?);
        }
    }
    Ok(Arc::new(products.finish()))
}

pub(super) fn compute(batch: &Batch, operator: Operator) -> Result<ArrayRef> {
    if let Some(results) = try_in_64_bits(batch, operator) {
        return Ok(results);
    }
    match operator {
        Operator::Add => map_pairs(batch, arithmetic::add_small, arithmetic::add),
        Operator::Subtract => map_pairs(batch, arithmetic::subtract_small, arithmetic::subtract),
        Operator::Multiply => map_pairs(batch, arithmetic::multiply_small, arithmetic::multiply),
        Operator::Divide => map_pairs(batch, arithmetic::divide_small, arithmetic::divide),
        Operator::Modulo => map_pairs(batch, arithmetic::remainder_small, arithmetic::remainder),
    }
}

/// A numeric argument, which has one element if it is the same for every row.
#[derive(Clone, Copy)]
struct Column<'a> {
    values: Decimals<'a>,
    last_index: usize,
}

impl<'a> Column<'a> {
    fn of(batch: &'a Batch, arg: usize) -> Self {
        let array = batch.args[arg].as_ref();
        Self {
            values: Decimals::of(array),
            last_index: array.len().saturating_sub(1),
        }
    }

    #[inline]
    fn small(self, row: usize) -> Option<SmallDecimal> {
        self.values.small(row.min(self.last_index))
    }

    fn get(self, row: usize) -> Decimal {
        self.values.get(row.min(self.last_index))
    }
}

fn map_pairs(
    batch: &Batch,
    of_small: impl Fn(SmallDecimal, SmallDecimal) -> Option<SmallDecimal>,
    of_any: fn(&Decimal, &Decimal) -> Result<Decimal>,
) -> Result<ArrayRef> {
    let left = Column::of(batch, 0);
    let right = Column::of(batch, 1);
    map_rows(
        batch,
        |row| of_small(left.small(row)?, right.small(row)?),
        |row| of_any(&left.get(row), &right.get(row)),
    )
}

/// Computes each row that is not NULL. `general` takes the rows for which `fast` has no answer.
fn map_rows(
    batch: &Batch,
    fast: impl Fn(usize) -> Option<SmallDecimal>,
    general: impl Fn(usize) -> Result<Decimal>,
) -> Result<ArrayRef> {
    let nulls = batch.nulls();
    let mut results = batch.numeric_builder();
    for row in 0..batch.row_count {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            results.push_null();
        } else if let Some(small) = fast(row) {
            results.push_small(small)?;
        } else {
            results.push(general(row)?)?;
        }
    }
    Ok(results.finish())
}

fn fixed_scale(data_type: &DataType) -> Option<u8> {
    match *data_type {
        DataType::Decimal128(_, scale) => Some(scale.cast_unsigned()),
        _ => None,
    }
}

/// Takes the fastest path, if the arguments and the result are fixed-point and the arguments fit 64
/// bits. The result's type proves that it cannot overflow.
fn try_in_64_bits(batch: &Batch, operator: Operator) -> Option<ArrayRef> {
    let result_scale = fixed_scale(&batch.result)?;
    let left_scale = fixed_scale(batch.args[0].data_type())?;
    let right_scale = fixed_scale(batch.args[1].data_type())?;
    let factor = |scale: u8| i64::try_from(ten_to(result_scale.checked_sub(scale)?)).ok();
    match (operator, factor(left_scale), factor(right_scale)) {
        (Operator::Add, Some(left), Some(right)) => {
            in_64_bits(batch, move |a, b| times(a, left) + times(b, right))
        }
        (Operator::Subtract, Some(left), Some(right)) => {
            in_64_bits(batch, move |a, b| times(a, left) - times(b, right))
        }
        (Operator::Multiply, ..) if result_scale == left_scale + right_scale => {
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

/// Works on every row with no branch. It gives `None` if an argument did not fit 64 bits.
fn in_64_bits(batch: &Batch, apply: impl Fn(i64, i64) -> i128) -> Option<ArrayRef> {
    let left = batch.args[0].as_primitive::<Decimal128Type>();
    let right = batch.args[1].as_primitive::<Decimal128Type>();
    let results = match (&left.values()[..], &right.values()[..]) {
        (&[left], right) => apply_to_pairs(right.iter().map(|&right| (left, right)), apply),
        (left, &[right]) => apply_to_pairs(left.iter().map(|&left| (left, right)), apply),
        (left, right) => apply_to_pairs(left.iter().copied().zip(right.iter().copied()), apply),
    }?;
    let results = Decimal128Array::new(results.into(), batch.nulls());
    Some(Arc::new(results.with_data_type(batch.result.clone())))
}

/// The arguments are always measured, since a column of any precision may hold NaN.
#[inline(never)]
fn apply_to_pairs(
    pairs: impl Iterator<Item = (i128, i128)>,
    apply: impl Fn(i64, i64) -> i128,
) -> Option<Vec<i128>> {
    let mut magnitude = Magnitude::default();
    let results = pairs.map(|(a, b)| apply(magnitude.narrowed(a), magnitude.narrowed(b)));
    let results: Vec<i128> = results.collect();
    let all_fit = magnitude.bound().is_some();
    all_fit.then_some(results)
}
