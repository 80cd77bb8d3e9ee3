//! The form of collected rows: a column of lists of structs, whose fields are the rows' columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::interrupt;

/// The frames of one window partition may have this many rows in all.
const MAX_FRAME_ROWS: usize = 1 << 28;

fn row_fields<'a>(column_types: impl Iterator<Item = &'a DataType>) -> Fields {
    let field = |(index, data_type): (usize, &DataType)| {
        Field::new(index.to_string(), data_type.clone(), true)
    };
    column_types.enumerate().map(field).collect()
}

pub(crate) fn list_type(column_types: &[DataType]) -> DataType {
    DataType::new_list(DataType::Struct(row_fields(column_types.iter())), true)
}

pub(super) fn rows_of(columns: &[ArrayRef]) -> Result<StructArray> {
    let fields = row_fields(columns.iter().map(|column| column.data_type()));
    Ok(StructArray::try_new(fields, columns.to_vec(), None)?)
}

pub(super) fn lists_of(offsets: OffsetBuffer<i32>, rows: ArrayRef) -> ListArray {
    let field = Field::new_list_field(rows.data_type().clone(), true);
    ListArray::new(Arc::new(field), offsets, rows, None)
}

/// Gives the rows from the first list's to the last list's. A slice of a column has others too.
pub(super) fn used_rows(lists: &ListArray) -> StructArray {
    let start = lists.value_offsets()[0] as usize;
    let end = lists.value_offsets()[lists.len()] as usize;
    lists.values().as_struct().slice(start, end - start)
}

pub(super) fn too_many_rows() -> Error {
    SqlState::PROGRAM_LIMIT_EXCEEDED.error("an aggregate has too much data to collect")
}

/// Collects the rows of each frame of a window. The arguments are those of the aggregate.
pub(crate) fn collect_frames(
    args: &[ArrayRef],
    frames: impl Iterator<Item = impl Iterator<Item = usize>> + Clone,
) -> Result<ArrayRef> {
    let condition = args[0].as_boolean();
    let passes = |row: &usize| condition.is_valid(*row) && condition.value(*row);
    let mut lengths = Vec::new();
    let mut row_count = 0;
    for frame in frames.clone() {
        interrupt::check()?;
        let length = frame.filter(passes).count();
        lengths.push(length);
        row_count += length;
        if row_count > MAX_FRAME_ROWS {
            return Err(too_many_rows());
        }
    }
    let indices = frames.flatten().filter(passes).map(|row| row as u64);
    let indices = UInt64Array::from(Vec::from_iter(indices));
    let rows = take(&rows_of(&args[1..])?, &indices, None)?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(lists_of(offsets, rows)))
}
