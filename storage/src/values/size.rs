//! How much memory rows take.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::Buffer;
use serde::{Deserialize, Serialize};

use super::decimal::VARIABLE_NUMERIC;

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

/// The bytes that each of an array's rows takes, not counting any text or encoded number.
fn fixed_width(array: &ArrayRef) -> usize {
    if *array.data_type() == VARIABLE_NUMERIC {
        return size_of::<i64>();
    }
    array.data_type().primitive_width().unwrap_or(VIEW_BYTES)
}

/// The bytes that an array holds. Arrays decoded from one message share its buffer, so their
/// capacities would count it many times.
fn held_bytes(array: &ArrayRef) -> usize {
    if let Some(numbers) = array.as_binary_opt::<i64>() {
        return numbers.value_data().len() + array.len() * fixed_width(array);
    }
    let buffers: &[Buffer] = match (array.as_string_view_opt(), array.as_binary_view_opt()) {
        (Some(text), _) => text.data_buffers(),
        (_, Some(bytes)) => bytes.data_buffers(),
        _ => &[],
    };
    let text_bytes: usize = buffers.iter().map(Buffer::len).sum();
    text_bytes + array.len() * fixed_width(array)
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
    let fixed_bytes: usize = rows.columns().iter().map(fixed_width).sum();
    let mut widths = vec![fixed_bytes as u64; rows.num_rows()];
    for column in rows.columns() {
        if let Some(numbers) = column.as_binary_opt::<i64>() {
            for (width, length) in widths.iter_mut().zip(numbers.offsets().lengths()) {
                *width += length as u64;
            }
            continue;
        }
        let views = match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(text), _) => text.views(),
            (_, Some(bytes)) => bytes.views(),
            _ => continue,
        };
        for (width, &view) in widths.iter_mut().zip(views.iter()) {
            // A view begins with its value's length.
            *width += u64::from(view as u32);
        }
    }
    widths
}
