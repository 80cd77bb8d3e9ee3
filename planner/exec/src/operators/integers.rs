//! Keys that are whole numbers, which can be looked up with no hashing.

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Date32Type, Int16Type, Int32Type, Int64Type};

/// Multiplying by this, which is 2^64 over the golden ratio, scatters keys over the upper bits.
pub(super) const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

pub fn is_integer(key: &DataType) -> bool {
    matches!(
        key,
        DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32
    )
}

/// Widens keys to 64 bits. Their type must be one that [`is_integer`] accepts.
pub(super) fn to_int64(keys: &ArrayRef) -> Int64Array {
    match keys.data_type() {
        DataType::Int16 => keys.as_primitive::<Int16Type>().unary(i64::from),
        DataType::Int32 => keys.as_primitive::<Int32Type>().unary(i64::from),
        DataType::Date32 => keys.as_primitive::<Date32Type>().unary(i64::from),
        _ => keys.as_primitive::<Int64Type>().clone(),
    }
}
