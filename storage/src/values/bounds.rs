//! The minimum and maximum of a column, in a form that keeps its order.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
    LargeBinaryArray, PrimitiveArray, StringViewArray,
};
use arrow::compute::{
    cast, max, max_binary, max_boolean, max_string_view, min, min_binary, min_boolean,
    min_string_view,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::decimal::DecimalBuilder;
use super::{Blob, Decimal};
use crate::{Error, Result};

/// Text bounds are cut to this many characters, to keep the catalog small.
const TEXT_BOUND_CHARS: usize = 32;
/// For the same reason, a variable numeric column has no bounds if either is longer than this.
const MAX_DECIMAL_BOUND_BYTES: usize = 64;

/// A value in a form that keeps its column's order. Keys of different columns do not compare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    #[serde(rename = "n")]
    Number(i128),
    #[serde(rename = "t")]
    Text(String),
    /// The [key](Decimal::key) of a value in a variable numeric column.
    #[serde(rename = "d")]
    Decimal(Blob),
}

impl Key {
    /// The key that a value has in a variable numeric column.
    pub fn of_decimal(value: &Decimal) -> Self {
        Self::Decimal(Blob(value.key()))
    }

    /// Whether the order of two keys says anything of their values. One numeric column may have
    /// keys of two kinds, since format version 1 stored every numeric as fixed-point.
    pub fn compares_with(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// Orders floats as PostgreSQL does: the zeros are equal, and NaN is greatest.
    fn of_float(value: f64) -> Self {
        let bits = if value.is_nan() {
            u64::MAX
        } else {
            value.abs().to_bits()
        };
        let magnitude = i128::from(bits);
        Self::Number(if value < 0.0 { -magnitude } else { magnitude })
    }

    /// The value that has this key, as an array of one row.
    pub fn value(&self, data_type: &DataType) -> Result<ArrayRef> {
        let value: ArrayRef = match (self, data_type) {
            (Self::Text(text), _) => Arc::new(StringViewArray::from(vec![text.as_str()])),
            (Self::Decimal(Blob(bytes)), DataType::LargeBinary) => {
                let mut values = DecimalBuilder::with_capacity(1);
                values.push(&Decimal::decode(bytes));
                Arc::new(values.finish())
            }
            (Self::Decimal(_), _) | (Self::Number(_), DataType::LargeBinary) => {
                return Err(Error::Codec("a key is for another form of numeric".into()));
            }
            (&Self::Number(number), DataType::Decimal128(..)) => {
                Arc::new(Decimal128Array::from(vec![number]).with_data_type(data_type.clone()))
            }
            (&Self::Number(number), DataType::Float32 | DataType::Float64) => {
                let magnitude = f64::from_bits(number.unsigned_abs() as u64);
                let value = if number < 0 { -magnitude } else { magnitude };
                Arc::new(Float64Array::from(vec![value]))
            }
            (&Self::Number(number), _) => Arc::new(Int64Array::from(vec![number as i64])),
        };
        Ok(cast(&value, data_type)?)
    }

    /// The key of one row. `None` for NULL, and for types that have no bounds.
    pub fn of(array: &dyn Array, row: usize) -> Option<Self> {
        // Text is not taken from its bounds, which may be cut short.
        if let Some(text) = array.as_string_view_opt() {
            return text
                .is_valid(row)
                .then(|| Self::Text(text.value(row).to_owned()));
        }
        // A long number has no bounds.
        if let Some(numbers) = array.as_binary_opt::<i64>() {
            return numbers
                .is_valid(row)
                .then(|| Self::of_decimal(&Decimal::decode(numbers.value(row))));
        }
        let (key, _) = Bounds::of(&array.slice(row, 1)).range?;
        Some(key)
    }
}

/// What is known of the values in a run of one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// A minimum and a maximum outside which no value lies, though they need not occur. `None` if
    /// they are unknown.
    pub range: Option<(Key, Key)>,
    #[serde(rename = "nulls")]
    pub null_count: u64,
}

impl Bounds {
    pub(crate) fn of(array: &dyn Array) -> Self {
        let range = match array.data_type() {
            DataType::Int16 => number_range(array.as_primitive::<Int16Type>()),
            DataType::Int32 => number_range(array.as_primitive::<Int32Type>()),
            DataType::Int64 => number_range(array.as_primitive::<Int64Type>()),
            DataType::Date32 => number_range(array.as_primitive::<Date32Type>()),
            DataType::Timestamp(..) => {
                number_range(array.as_primitive::<TimestampMicrosecondType>())
            }
            DataType::Decimal128(..) => number_range(array.as_primitive::<Decimal128Type>()),
            DataType::LargeBinary => decimal_range(array.as_binary()),
            DataType::Float32 => float_range(array.as_primitive::<Float32Type>()),
            DataType::Float64 => float_range(array.as_primitive::<Float64Type>()),
            DataType::Boolean => boolean_range(array.as_boolean()),
            DataType::Utf8View => text_range(array.as_string_view()),
            _ => None,
        };
        Self {
            range,
            null_count: array.null_count() as u64,
        }
    }

    /// The bounds of several runs of rows together. Each run comes with its count of rows.
    pub(crate) fn union<'a>(runs: impl IntoIterator<Item = (u64, &'a Self)>) -> Self {
        let mut null_count = 0;
        let mut ends: Vec<&Key> = Vec::new();
        let mut is_known = true;
        for (row_count, bounds) in runs {
            null_count += bounds.null_count;
            let is_all_null = bounds.null_count >= row_count;
            match &bounds.range {
                _ if is_all_null => {}
                Some((min, max)) => ends.extend([min, max]),
                None => is_known = false,
            }
        }
        is_known &= ends.iter().all(|end| end.compares_with(ends[0]));
        let range = match ends.into_iter().minmax().into_option() {
            Some((min, max)) if is_known => Some((min.clone(), max.clone())),
            _ => None,
        };
        Self { range, null_count }
    }
}

fn number_range<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &PrimitiveArray<T>,
) -> Option<(Key, Key)> {
    let low = Key::Number(min(array)?.into());
    let high = Key::Number(max(array)?.into());
    Some((low, high))
}

fn decimal_range(array: &LargeBinaryArray) -> Option<(Key, Key)> {
    let low = min_binary(array)?;
    let high = max_binary(array)?;
    if low.len().max(high.len()) > MAX_DECIMAL_BOUND_BYTES {
        return None;
    }
    let key = |bytes| Key::of_decimal(&Decimal::decode(bytes));
    Some((key(low), key(high)))
}

fn float_range<T: ArrowPrimitiveType<Native: Into<f64>>>(
    array: &PrimitiveArray<T>,
) -> Option<(Key, Key)> {
    let values = array.iter().flatten();
    let keys = values.map(|value| Key::of_float(value.into()));
    keys.minmax().into_option()
}

fn boolean_range(array: &BooleanArray) -> Option<(Key, Key)> {
    let low = Key::Number(min_boolean(array)?.into());
    let high = Key::Number(max_boolean(array)?.into());
    Some((low, high))
}

fn text_range(array: &StringViewArray) -> Option<(Key, Key)> {
    let cut = |text: &str| text.chars().take(TEXT_BOUND_CHARS).collect::<String>();
    let low = cut(min_string_view(array)?);
    let max = max_string_view(array)?;
    let mut high = cut(max);
    if high.len() < max.len() {
        // Raising the last character puts the bound above everything with this prefix.
        let last = high.pop()?;
        high.push((last..=char::MAX).nth(1)?);
    }
    Some((Key::Text(low), Key::Text(high)))
}

#[cfg(test)]
mod tests {
    use std::ops::Bound;

    use proptest::prelude::*;
    use proptest::test_runner::{RngSeed, TestRunner};

    use super::*;
    use crate::ids::ColumnId;
    use crate::values::Predicate;

    fn may_equal(array: &dyn Array, key: Key) -> bool {
        let is_equal = Predicate::Within {
            column: ColumnId(1),
            low: Bound::Included(key.clone()),
            high: Bound::Included(key),
        };
        let bounds = Bounds::of(array);
        is_equal.may_hold(array.len() as u64, &|_| Some(&bounds))
    }

    #[test]
    fn floats_are_bounded_in_postgresqls_order() {
        let array = Float64Array::from(vec![-0.0, -2.0]);
        assert!(may_equal(&array, Key::of_float(0.0)));
        assert!(!may_equal(&array, Key::of_float(-2.5)));
        assert!(!may_equal(&array, Key::of_float(-f64::NAN)));
        assert!(Key::of_float(-f64::NAN) > Key::of_float(f64::INFINITY));
    }

    #[test]
    fn keys_of_different_kinds_rule_nothing_out() {
        let key = Key::of_decimal(&Decimal::from(5_i64));
        let variable = key.value(&DataType::LargeBinary).unwrap();
        let fixed = Decimal128Array::from(vec![500]);
        assert!(may_equal(&fixed, key));
        assert!(may_equal(&variable, Key::Number(500)));
        assert!(!may_equal(&variable, Key::of_decimal(&Decimal::NaN)));

        let both = Bounds::union([(1, &Bounds::of(&fixed)), (1, &Bounds::of(&variable))]);
        assert_eq!(both.range, None);
    }

    #[test]
    fn cut_text_bounds_hold_every_value() {
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let columns = prop::collection::vec("a{28,31}[a\u{d7ff}\u{10ffff}]{0,6}", 1..5);
        let outcome = TestRunner::new(config).run(&columns, |values| {
            let array = StringViewArray::from(values.clone());
            for value in values {
                prop_assert!(may_equal(&array, Key::Text(value)));
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
