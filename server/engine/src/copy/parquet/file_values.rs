//! Converts values to their type in an exported file, and refuses those that it cannot hold.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Builder, FixedSizeBinaryArray, ListArray,
    StringViewBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{SqlType, Style, write_error, write_text};
use covey_storage::values::array::{Arrays, Dimension};
use covey_storage::values::decimal::{Decimals, POWERS_OF_TEN};
use covey_storage::values::{FixedPoint, SmallDecimal};

use super::file_type::{
    FileField, FileType, UUID_BYTES, arrow_fields, element_field, elements_of, field_of,
};

/// The values may be in their own form, or in that of an array's elements.
pub(super) fn file_values(values: &ArrayRef, file_type: &FileType) -> Result<ArrayRef> {
    match file_type {
        FileType::Plain(data_type) => as_plain(values, data_type),
        FileType::Decimal(digits) => as_decimals(values, *digits),
        FileType::Text(sql_type) | FileType::Json(sql_type) => as_texts(values, *sql_type),
        FileType::Uuid => {
            let uuids = values.as_binary_view().iter();
            let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, UUID_BYTES)?;
            Ok(Arc::new(uuids))
        }
        FileType::List { depth, element } => as_lists(values, *depth, element),
        FileType::Struct(fields) => as_structs(values, fields),
    }
}

/// Parquet has no infinities. DuckDB's are a type's maximum and its negation, which is one above
/// our `-infinity`.
fn as_plain(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    match data_type {
        DataType::Date32 => {
            let dates = values.as_primitive::<Date32Type>();
            let dates = dates.unary::<_, Date32Type>(|days| days.max(-i32::MAX));
            Ok(Arc::new(dates))
        }
        DataType::Timestamp(_, zone) => {
            let moments = values.as_primitive::<TimestampMicrosecondType>();
            let moments =
                moments.unary::<_, TimestampMicrosecondType>(|micros| micros.max(-i64::MAX));
            Ok(Arc::new(moments.with_timezone_opt(zone.clone())))
        }
        other => Ok(cast(values, other)?),
    }
}

fn as_decimals(values: &ArrayRef, digits: FixedPoint) -> Result<ArrayRef> {
    let decimals = Decimals::of(values.as_ref());
    let mut builder = Decimal128Builder::with_capacity(values.len())
        .with_precision_and_scale(digits.precision, digits.scale.cast_signed())?;
    for row in 0..values.len() {
        if values.is_null(row) {
            builder.append_null();
            continue;
        }
        let small = decimals.small(row);
        match small.and_then(|value| exactly_unscaled(value, digits)) {
            Some(unscaled) => builder.append_value(unscaled),
            None if decimals.get(row).is_finite() => return Err(too_many_digits(digits)),
            None => return Err(not_finite()),
        }
    }
    Ok(Arc::new(builder.finish()))
}

/// Gives the integer that a `DECIMAL` keeps for a value, unless a digit would be lost.
fn exactly_unscaled(mut value: SmallDecimal, digits: FixedPoint) -> Option<i128> {
    let scale = u16::from(digits.scale);
    if value.scale > scale {
        value = value.trimmed();
    }
    let missing_places = scale.checked_sub(value.scale)?;
    let factor = POWERS_OF_TEN[usize::from(missing_places)];
    let unscaled = value.unscaled.checked_mul(factor)?;
    let limit = POWERS_OF_TEN[usize::from(digits.precision)];
    (unscaled.unsigned_abs() < limit.unsigned_abs()).then_some(unscaled)
}

fn not_finite() -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE
        .error("a decimal in a Parquet file cannot be NaN or infinite")
        .with_hint("Cast the column to text or to double precision.")
}

fn too_many_digits(FixedPoint { precision, scale }: FixedPoint) -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE
        .error("a numeric has more digits than its column in the Parquet file")
        .with_detail(format!(
            "The first rows made the column a DECIMAL({precision}, {scale})."
        ))
        .with_hint("Cast the column to text, or to a numeric with a precision and a scale.")
}

fn as_texts(values: &ArrayRef, sql_type: SqlType) -> Result<ArrayRef> {
    let mut texts = StringViewBuilder::with_capacity(values.len());
    let mut text = String::new();
    for row in 0..values.len() {
        if values.is_null(row) {
            texts.append_null();
            continue;
        }
        text.clear();
        write_text(&mut text, values, row, sql_type, &Style::STORED).map_err(write_error)?;
        texts.append_value(&text);
    }
    Ok(Arc::new(texts.finish()))
}

fn as_lists(values: &ArrayRef, depth: usize, element: &FileType) -> Result<ArrayRef> {
    let arrays = Arrays::of(values.as_ref());
    let mut members = file_values(&elements_of(arrays)?, element)?;
    for (level, lengths) in list_lengths(arrays, depth)?.into_iter().enumerate().rev() {
        let field = element_field(members.data_type().clone());
        let offsets = OffsetBuffer::from_lengths(lengths);
        let nulls = if level == 0 { arrays.nulls() } else { None };
        members = Arc::new(ListArray::try_new(field, offsets, members, nulls.cloned())?);
    }
    Ok(members)
}

/// Gives the length of each list at each level, from the outermost.
fn list_lengths(arrays: Arrays, depth: usize) -> Result<Vec<Vec<usize>>> {
    let mut levels = vec![Vec::new(); depth];
    for row in 0..arrays.row_count() {
        if arrays.is_null(row) || arrays.range(row).is_empty() {
            levels[0].push(0);
            continue;
        }
        let dimensions = arrays.dimensions(row);
        check_dimensions(&dimensions, depth)?;
        let mut list_count = 1;
        for (lengths, dimension) in levels.iter_mut().zip(dimensions) {
            lengths.extend(repeat_n(dimension.length, list_count));
            list_count *= dimension.length;
        }
    }
    Ok(levels)
}

fn check_dimensions(dimensions: &[Dimension], depth: usize) -> Result<()> {
    if dimensions.len() == depth && dimensions.iter().all(|dimension| dimension.lower == 1) {
        return Ok(());
    }
    let bounds: String = dimensions.iter().map(Dimension::to_string).collect();
    Err(SqlState::ARRAY_SUBSCRIPT_ERROR
        .error(format!(
            "an array with the bounds {bounds} does not fit its column in the Parquet file"
        ))
        .with_detail(format!(
            "The first rows made the column a list of depth {depth}, which starts at 1."
        ))
        .with_hint("Cast the column to text."))
}

fn as_structs(values: &ArrayRef, fields: &[FileField]) -> Result<ArrayRef> {
    let mut columns = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        columns.push(file_values(&field_of(values, position)?, &field.file_type)?);
    }
    let nulls = values.nulls().cloned();
    let structs = StructArray::try_new(arrow_fields(fields), columns, nulls)?;
    Ok(Arc::new(structs))
}
