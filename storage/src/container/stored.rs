//! Converts between the Arrow types that queries use and those that the file formats can hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, IntervalMonthDayNanoArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType};

use crate::{Error, Result};

/// Neither format has our interval, so it is stored as its three parts, little-endian.
pub(super) fn for_parquet(array: &ArrayRef) -> ArrayRef {
    let Some(intervals) = array.as_primitive_opt::<IntervalMonthDayNanoType>() else {
        return array.clone();
    };
    let pack = |value: IntervalMonthDayNano| {
        [
            &value.months.to_le_bytes()[..],
            &value.days.to_le_bytes(),
            &value.nanoseconds.to_le_bytes(),
        ]
        .concat()
    };
    Arc::new(
        intervals
            .iter()
            .map(|value| value.map(pack))
            .collect::<BinaryViewArray>(),
    )
}

/// Vortex's own dates and times cannot hold the infinities.
pub(super) fn vortex_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Date32 => DataType::Int32,
        DataType::Timestamp(..) => DataType::Int64,
        DataType::Interval(_) => DataType::BinaryView,
        other => other.clone(),
    }
}

pub(super) fn for_queries(stored: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if stored.data_type() == data_type {
        return Ok(stored);
    }
    let Some(packed) = stored.as_binary_view_opt() else {
        return Ok(cast(&stored, data_type)?);
    };
    let unpack = |bytes: &[u8]| {
        let word = u128::from_le_bytes(
            bytes
                .try_into()
                .map_err(|_| Error::Codec("an interval is not 16 bytes".into()))?,
        );
        Ok(IntervalMonthDayNano::new(
            word as i32,
            (word >> 32) as i32,
            (word >> 64) as i64,
        ))
    };
    let intervals: Result<IntervalMonthDayNanoArray> = packed
        .iter()
        .map(|bytes| bytes.map(unpack).transpose())
        .collect();
    Ok(Arc::new(intervals?))
}
