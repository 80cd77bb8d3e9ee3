//! How much memory rows take.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::nested::used_values;

/// What an array of text takes for each row, beside the text.
const VIEW_BYTES: usize = 16;
/// A log entry carries a transaction's rows only within both of these limits.
const MAX_LOGGED_ROWS: usize = 1000;
const MAX_LOGGED_BYTES: usize = 256 << 10;

/// How many rows some batches have, and how many bytes their arrays hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    row_count: usize,
    pub(crate) bytes: usize,
}

impl Size {
    pub fn of(rows: &RecordBatch) -> Self {
        Self {
            row_count: rows.num_rows(),
            bytes: rows.columns().iter().map(held_bytes).sum(),
        }
    }

    /// Whether rows this few may travel in a log entry.
    pub fn is_small(self) -> bool {
        self.row_count <= MAX_LOGGED_ROWS && self.bytes <= MAX_LOGGED_BYTES
    }
}

impl std::ops::AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.row_count += other.row_count;
        self.bytes += other.bytes;
    }
}

/// The bytes that each row of this type takes, not counting any text, encoded number, element or
/// field.
fn fixed_width(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(_) => 0,
        DataType::List(_) | DataType::Binary => size_of::<i32>(),
        DataType::LargeBinary => size_of::<i64>(),
        other => other.primitive_width().unwrap_or(VIEW_BYTES),
    }
}

/// The bytes that an array holds. Arrays decoded from one message share its buffer, so their
/// capacities would count it many times.
fn held_bytes(array: &ArrayRef) -> usize {
    let total_bytes = |buffers: &[Buffer]| buffers.iter().map(Buffer::len).sum::<usize>();
    let variable_bytes = match array.data_type() {
        DataType::Utf8View => total_bytes(array.as_string_view().data_buffers()),
        DataType::BinaryView => total_bytes(array.as_binary_view().data_buffers()),
        DataType::Binary => array.as_binary::<i32>().value_data().len(),
        DataType::LargeBinary => array.as_binary::<i64>().value_data().len(),
        DataType::List(_) => held_bytes(&used_values(array.as_list())),
        DataType::Struct(_) => array.as_struct().columns().iter().map(held_bytes).sum(),
        _ => 0,
    };
    variable_bytes + array.len() * fixed_width(array.data_type())
}

/// How much memory rows take once they are decoded.
///
/// A file's size says nothing of this: text may compress a thousandfold. A value counts for every
/// row that has it, even while the rows share its bytes, since a sort key or a copy of them does
/// not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DecodedSize {
    pub(crate) bytes: u64,
    pub(crate) widest_row_bytes: u64,
}

impl DecodedSize {
    pub(crate) fn of(rows: &RecordBatch) -> Self {
        let widths = row_widths(rows);
        Self {
            bytes: widths.iter().sum(),
            widest_row_bytes: widths.into_iter().max().unwrap_or(0),
        }
    }
}

impl std::ops::AddAssign for DecodedSize {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.widest_row_bytes = self.widest_row_bytes.max(other.widest_row_bytes);
    }
}

/// The decoded size of each row, in bytes.
pub(crate) fn row_widths(rows: &RecordBatch) -> Vec<u64> {
    let mut widths = vec![0; rows.num_rows()];
    add_widths_of_all(&mut widths, rows.columns());
    widths
}

/// The bytes that each value of a column takes, with all of its elements and fields.
pub fn value_widths(column: &dyn Array) -> Vec<u64> {
    let mut widths = vec![fixed_width(column.data_type()) as u64; column.len()];
    add_variable_widths(&mut widths, column);
    widths
}

fn add_widths_of_all(widths: &mut [u64], columns: &[ArrayRef]) {
    let mut fixed_bytes = 0;
    for column in columns {
        fixed_bytes += fixed_width(column.data_type());
        add_variable_widths(widths, column.as_ref());
    }
    add_each(widths, std::iter::repeat(fixed_bytes));
}

/// Adds the part of each value's width that [`fixed_width`] leaves out.
#[recursive::recursive]
fn add_variable_widths(widths: &mut [u64], column: &dyn Array) {
    match column.data_type() {
        DataType::Utf8View => add_each(widths, view_lengths(column.as_string_view().views())),
        DataType::BinaryView => add_each(widths, view_lengths(column.as_binary_view().views())),
        DataType::Binary => add_each(widths, column.as_binary::<i32>().offsets().lengths()),
        DataType::LargeBinary => add_each(widths, column.as_binary::<i64>().offsets().lengths()),
        DataType::List(_) => add_element_widths(widths, column.as_list()),
        DataType::Struct(_) => add_widths_of_all(widths, column.as_struct().columns()),
        _ => {}
    }
}

fn add_element_widths(widths: &mut [u64], lists: &ListArray) {
    let lengths = lists.offsets().lengths();
    if let Some(element_bytes) = lists.values().data_type().primitive_width() {
        add_each(widths, lengths.map(|length| length * element_bytes));
        return;
    }
    let mut element_widths = value_widths(used_values(lists).as_ref()).into_iter();
    for (width, length) in widths.iter_mut().zip(lengths) {
        *width += element_widths.by_ref().take(length).sum::<u64>();
    }
}

/// A view begins with its value's length.
fn view_lengths(views: &[u128]) -> impl Iterator<Item = usize> {
    views.iter().map(|&view| view as u32 as usize)
}

fn add_each(widths: &mut [u64], sizes_bytes: impl Iterator<Item = usize>) {
    for (width, bytes) in widths.iter_mut().zip(sizes_bytes) {
        *width += bytes as u64;
    }
}
