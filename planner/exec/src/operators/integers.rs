//! Keys that are whole numbers, which can be looked up with no hashing.

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Date32Type, Int16Type, Int32Type, Int64Type};

/// 2^64 over the golden ratio. Multiplying by it spreads keys over the upper bits.
pub(super) const SCATTERER: u64 = 0x9e37_79b9_7f4a_7c15;

pub fn is_integer(key: &DataType) -> bool {
    matches!(
        key,
        DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32
    )
}

/// For a type that [`is_integer`].
pub(super) fn integers(keys: &ArrayRef) -> Int64Array {
    match keys.data_type() {
        DataType::Int16 => keys.as_primitive::<Int16Type>().unary(i64::from),
        DataType::Int32 => keys.as_primitive::<Int32Type>().unary(i64::from),
        DataType::Date32 => keys.as_primitive::<Date32Type>().unary(i64::from),
        _ => keys.as_primitive::<Int64Type>().clone(),
    }
}
