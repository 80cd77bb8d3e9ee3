//! The least and greatest value of a column, and conditions that bounds can rule out.

use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, PrimitiveArray,
    StringViewArray,
};
use arrow::compute::{cast, max, max_boolean, max_string_view, min, min_boolean, min_string_view};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use serde::{Deserialize, Serialize};

use crate::ids::ColumnId;

/// Text bounds are cut to this many characters, to keep the catalog small.
const TEXT_BOUND_CHARS: usize = 32;

/// A value in a form that keeps its column's order. Keys of different columns do not compare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    #[serde(rename = "n")]
    Number(i128),
    #[serde(rename = "t")]
    Text(String),
}

impl Key {
    /// Orders floats as PostgreSQL does: the zeros are equal, and NaN is greatest.
    fn of_float(value: f64) -> Self {
        let magnitude = i128::from(if value.is_nan() {
            u64::MAX
        } else {
            value.abs().to_bits()
        });
        Self::Number(if value < 0.0 { -magnitude } else { magnitude })
    }

    /// The value that has this key, as an array of one row.
    pub fn value(&self, data_type: &DataType) -> crate::Result<ArrayRef> {
        let value: ArrayRef = match (self, data_type) {
            (Self::Text(text), _) => Arc::new(StringViewArray::from(vec![text.as_str()])),
            (&Self::Number(number), DataType::Decimal128(..)) => {
                Arc::new(Decimal128Array::from(vec![number]).with_data_type(data_type.clone()))
            }
            (&Self::Number(number), DataType::Float32 | DataType::Float64) => {
                let magnitude = f64::from_bits(number.unsigned_abs() as u64);
                Arc::new(Float64Array::from(vec![if number < 0 {
                    -magnitude
                } else {
                    magnitude
                }]))
            }
            (&Self::Number(number), _) => Arc::new(Int64Array::from(vec![number as i64])),
        };
        Ok(cast(&value, data_type)?)
    }

    /// The key of one row. `None` for NULL, and for types that have no bounds.
    pub fn of(array: &dyn Array, row: usize) -> Option<Self> {
        match array.as_string_view_opt() {
            Some(text) => text
                .is_valid(row)
                .then(|| Self::Text(text.value(row).to_owned())),
            None => Bounds::of(&array.slice(row, 1))
                .range
                .map(|(least, _)| least),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// No value lies outside, but the ends need not occur. `None` if unknown.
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
            DataType::Float32 => key_range(
                array
                    .as_primitive::<arrow::datatypes::Float32Type>()
                    .iter()
                    .flatten()
                    .map(f64::from),
            ),
            DataType::Float64 => key_range(
                array
                    .as_primitive::<arrow::datatypes::Float64Type>()
                    .iter()
                    .flatten(),
            ),
            DataType::Boolean => {
                let key = |truth: bool| Key::Number(truth.into());
                min_boolean(array.as_boolean())
                    .map(key)
                    .zip(max_boolean(array.as_boolean()).map(key))
            }
            DataType::Utf8View => {
                let text = array.as_string_view();
                min_string_view(text)
                    .zip(max_string_view(text))
                    .and_then(text_range)
            }
            _ => None,
        };
        Self {
            range,
            null_count: array.null_count() as u64,
        }
    }

    /// The bounds of several runs of rows together. Each comes with its count of rows.
    pub(crate) fn around<'a>(runs: impl Iterator<Item = (u64, &'a Self)> + Clone) -> Self {
        let with_values = runs
            .clone()
            .filter(|(row_count, bounds)| bounds.null_count < *row_count);
        let ranges: Option<Vec<_>> = with_values
            .map(|(_, bounds)| bounds.range.as_ref())
            .collect();
        let ends = ranges
            .into_iter()
            .flatten()
            .flat_map(|(least, greatest)| [least, greatest]);
        let range = itertools::Itertools::minmax(ends)
            .into_option()
            .map(|(least, most)| (least.clone(), most.clone()));
        Self {
            range,
            null_count: runs.map(|(_, bounds)| bounds.null_count).sum(),
        }
    }
}

fn number_range<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &PrimitiveArray<T>,
) -> Option<(Key, Key)> {
    Some((
        Key::Number(min(array)?.into()),
        Key::Number(max(array)?.into()),
    ))
}

fn key_range(values: impl Iterator<Item = f64>) -> Option<(Key, Key)> {
    itertools::Itertools::minmax(values.map(Key::of_float)).into_option()
}

fn text_range((least, greatest): (&str, &str)) -> Option<(Key, Key)> {
    let cut = |text: &str| text.chars().take(TEXT_BOUND_CHARS).collect::<String>();
    let mut upper = cut(greatest);
    if upper.len() < greatest.len() {
        // Raising the last character puts the bound above everything with this prefix.
        let last = upper.pop()?;
        upper.push((last..=char::MAX).nth(1)?);
    }
    Some((Key::Text(cut(least)), Key::Text(upper)))
}

/// Something that every wanted row satisfies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Within {
        column: ColumnId,
        low: Bound<Key>,
        high: Bound<Key>,
    },
    IsNull(ColumnId),
}

impl Condition {
    /// False only if none of `row_count` rows with these bounds can satisfy the condition.
    pub fn may_hold<'a>(
        &self,
        row_count: u64,
        bounds: &impl Fn(ColumnId) -> Option<&'a Bounds>,
    ) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.may_hold(row_count, bounds)),
            Self::Any(parts) => parts.iter().any(|part| part.may_hold(row_count, bounds)),
            Self::IsNull(column) => bounds(*column).is_none_or(|bounds| bounds.null_count > 0),
            Self::Within { column, low, high } => match bounds(*column) {
                Some(Bounds {
                    range: Some((least, greatest)),
                    ..
                }) => {
                    use std::ops::RangeBounds;
                    (low.as_ref(), Bound::Unbounded).contains(greatest)
                        && (Bound::Unbounded, high.as_ref()).contains(least)
                }
                Some(Bounds {
                    range: None,
                    null_count,
                }) => *null_count < row_count,
                None => true,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn may_equal(array: &dyn Array, key: Key) -> bool {
        let (low, high) = (Bound::Included(key.clone()), Bound::Included(key));
        let bounds = Bounds::of(array);
        Condition::Within {
            column: ColumnId(1),
            low,
            high,
        }
        .may_hold(array.len() as u64, &|_| Some(&bounds))
    }

    #[test]
    fn floats_are_bounded_in_postgresqls_order() {
        let array = Float64Array::from(vec![-0.0, -2.0]);
        assert!(may_equal(&array, Key::of_float(0.0)));
        assert!(!may_equal(&array, Key::of_float(-2.5)));
        assert!(!may_equal(&array, Key::of_float(-f64::NAN)));
        assert!(Key::of_float(-f64::NAN) > Key::of_float(f64::INFINITY));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn cut_text_bounds_hold_every_value(values in prop::collection::vec("a{28,31}[a\u{d7ff}\u{10ffff}]{0,6}", 1..5)) {
            let array = StringViewArray::from(values.clone());
            for value in values {
                prop_assert!(may_equal(&array, Key::Text(value)));
            }
        }
    }
}
