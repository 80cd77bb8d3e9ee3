//! Converts between the Arrow types that queries use and those that the file formats can hold.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryViewArray, Decimal128Array, IntervalMonthDayNanoArray,
    StringViewArray, StructArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType};

use crate::catalog::Column;
use crate::values::TextForm;
use crate::values::nested::{map_leaf_types, map_leaves, used_values, with_values};
use crate::{Error, Result};

/// The type in which Parquet holds values of `data_type`. Neither format has our interval, so that
/// is stored as bytes.
pub(super) fn parquet_type(data_type: &DataType) -> DataType {
    map_leaf_types(data_type, |leaf| match leaf {
        DataType::Interval(_) => DataType::BinaryView,
        other => other.clone(),
    })
}

/// Converts an array to its [`parquet_type`].
pub(super) fn for_parquet(array: &ArrayRef) -> ArrayRef {
    map_leaves(array, leaf_for_parquet)
}

fn leaf_for_parquet(array: &ArrayRef) -> ArrayRef {
    let Some(intervals) = array.as_primitive_opt::<IntervalMonthDayNanoType>() else {
        return array.clone();
    };
    let packed: BinaryViewArray = intervals
        .iter()
        .map(|value| value.map(pack_interval))
        .collect();
    Arc::new(packed)
}

/// The type in which Vortex holds values of `data_type`. Its own dates and times cannot hold the
/// infinities.
pub(super) fn vortex_type(data_type: &DataType) -> DataType {
    map_leaf_types(data_type, |leaf| match leaf {
        DataType::Date32 => DataType::Int32,
        DataType::Timestamp(..) => DataType::Int64,
        DataType::Interval(_) | DataType::LargeBinary => DataType::BinaryView,
        other => other.clone(),
    })
}

/// Converts an array from the type in which either format holds it to `data_type`.
pub(super) fn for_queries(stored: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if stored.data_type() == data_type {
        return Ok(stored);
    }
    match (stored.data_type(), data_type) {
        (DataType::BinaryView, DataType::Interval(_)) => unpack_intervals(stored.as_binary_view()),
        (DataType::List(_), DataType::List(field)) => {
            let lists = stored.as_list();
            let values = for_queries(used_values(lists), field.data_type())?;
            Ok(with_values(lists, field.clone(), values))
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let mut children = Vec::new();
            for (child, field) in stored.as_struct().columns().iter().zip(fields.iter()) {
                children.push(for_queries(child.clone(), field.data_type())?);
            }
            let nulls = stored.nulls().cloned();
            Ok(Arc::new(StructArray::try_new(
                fields.clone(),
                children,
                nulls,
            )?))
        }
        _ => Ok(cast(&stored, data_type)?),
    }
}

/// Reads the values of a nested column that format version 1 stored, which are text.
fn from_text(column: &Column, texts: &StringViewArray, form: &dyn TextForm) -> Result<ArrayRef> {
    form.read(texts, column.sql_type).map_err(|cause| {
        let name = &column.name;
        Error::Codec(format!(
            "column \"{name}\" has text that cannot be read: {cause}"
        ))
    })
}

/// Gives stored values the form that their column has, whichever version of the format wrote them.
pub(super) fn in_current_form(
    column: &Column,
    stored: ArrayRef,
    text_form: &dyn TextForm,
) -> Result<ArrayRef> {
    if let Some(fixed_point) = stored.as_primitive_opt() {
        return in_form_of(column, fixed_point);
    }
    match stored.as_string_view_opt() {
        Some(texts) if column.sql_type.is_nested() => from_text(column, texts, text_form),
        _ => Ok(stored),
    }
}

/// Gives stored fixed-point values the form that their column has. The two differ only if format
/// version 1 wrote the values.
fn in_form_of(column: &Column, stored: &Decimal128Array) -> Result<ArrayRef> {
    match (column.sql_type.arrow(), column.format_1) {
        (DataType::Decimal128(precision, scale), _) if scale == stored.scale() => Ok(Arc::new(
            stored.clone().with_precision_and_scale(precision, scale)?,
        )),
        (DataType::LargeBinary, Some(numeric)) => Ok(numeric.decode(stored)),
        _ => Err(Error::Codec(format!(
            "column \"{}\" is stored as another type of numeric",
            column.name
        ))),
    }
}

/// An interval's three parts, each little-endian.
fn pack_interval(value: IntervalMonthDayNano) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..4].copy_from_slice(&value.months.to_le_bytes());
    bytes[4..8].copy_from_slice(&value.days.to_le_bytes());
    bytes[8..].copy_from_slice(&value.nanoseconds.to_le_bytes());
    bytes
}

fn unpack_intervals(packed: &BinaryViewArray) -> Result<ArrayRef> {
    let intervals: Result<IntervalMonthDayNanoArray> = packed
        .iter()
        .map(|bytes| bytes.map(unpack_interval).transpose())
        .collect();
    Ok(Arc::new(intervals?))
}

fn unpack_interval(bytes: &[u8]) -> Result<IntervalMonthDayNano> {
    let Ok(bytes) = bytes.try_into() else {
        return Err(Error::Codec("an interval is not 16 bytes".into()));
    };
    let word = u128::from_le_bytes(bytes);
    let months = word as i32;
    let days = (word >> 32) as i32;
    let micros = (word >> 64) as i64;
    Ok(IntervalMonthDayNano::new(months, days, micros))
}
