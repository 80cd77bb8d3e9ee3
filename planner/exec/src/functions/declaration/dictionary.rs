//! Finds the distinct values of an argument, so that a function is computed once for each.
//!
//! A scan decodes a dictionary to views that share their bytes, so equal views are equal values,
//! and no bytes need be read. Equal values whose views differ are only computed more than once.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Date32Type};
use covey_sql::error::Result;
use datafusion::common::HashMap;
use datafusion::logical_expr::ColumnarValue;

/// Fewer rows than this would not repay the search.
const MIN_ROWS: usize = 32;
/// The search ends after so many rows, unless enough of them have repeated an earlier one.
const SAMPLE_ROWS: usize = 512;
const MIN_SAMPLE_REPEATS: usize = 32;

/// Says which distinct value each row of a column has. NULL counts as a value.
pub(super) struct Dictionary {
    /// The first row that has each value. They ascend, so the value that fails first is that of the
    /// row that would have failed first.
    first_rows: UInt32Array,
    /// For each row, the index of its value.
    keys: UInt32Array,
}

impl Dictionary {
    /// Replaces the one argument that varies with its distinct values. It gives `None`, and changes
    /// nothing, if several vary or few values repeat.
    pub(super) fn encode(args: &mut [ColumnarValue]) -> Result<Option<Self>> {
        let mut columns = args.iter_mut().filter_map(|arg| match arg {
            ColumnarValue::Array(column) => Some(column),
            ColumnarValue::Scalar(_) => None,
        });
        let Some(column) = columns.next() else {
            return Ok(None);
        };
        if columns.next().is_some() || column.len() < MIN_ROWS {
            return Ok(None);
        }
        let Some(dictionary) = Self::of_column(column.as_ref()) else {
            return Ok(None);
        };
        *column = take(column.as_ref(), &dictionary.first_rows, None)?;
        Ok(Some(dictionary))
    }

    pub(super) fn value_count(&self) -> usize {
        self.first_rows.len()
    }

    /// Gives each row the result for its value.
    pub(super) fn decode(&self, results: &dyn Array) -> Result<ArrayRef> {
        Ok(take(results, &self.keys, None)?)
    }

    fn of_column(column: &dyn Array) -> Option<Self> {
        let nulls = column.nulls();
        match column.data_type() {
            DataType::Utf8View => Self::of::<u128>(column.as_string_view().views(), nulls),
            DataType::BinaryView => Self::of::<u128>(column.as_binary_view().views(), nulls),
            DataType::Date32 => {
                Self::of::<i32>(column.as_primitive::<Date32Type>().values(), nulls)
            }
            _ => None,
        }
    }

    fn of<T: Copy + Eq + Hash>(values: &[T], nulls: Option<&NullBuffer>) -> Option<Self> {
        let mut key_of_value: HashMap<Option<T>, u32> = HashMap::default();
        key_of_value.reserve(SAMPLE_ROWS.min(values.len()));
        let mut first_rows = Vec::new();
        let mut keys = Vec::with_capacity(values.len());
        for (row, &value) in values.iter().enumerate() {
            let is_valid = nulls.is_none_or(|nulls| nulls.is_valid(row));
            let next_key = first_rows.len() as u32;
            let entry = key_of_value.entry(is_valid.then_some(value));
            let key = *entry.or_insert(next_key);
            if key == next_key {
                first_rows.push(row as u32);
            }
            keys.push(key);
            let repeat_count = keys.len() - first_rows.len();
            let is_sample_varied = keys.len() == SAMPLE_ROWS && repeat_count < MIN_SAMPLE_REPEATS;
            if is_sample_varied || first_rows.len() > values.len() / 2 {
                return None;
            }
        }
        Some(Self {
            first_rows: first_rows.into(),
            keys: keys.into(),
        })
    }
}
