//! Keeps collected rows in the batches in which they came, and sorts them by group at the end.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, PrimitiveArray, StructArray, UInt64Array, make_array, new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Fields, Float64Type, Int32Type, Int64Type};
use covey_sql::error::{Error, Result};
use covey_storage::container::compact;
use covey_storage::values::size::value_widths;
use datafusion::common::scalar::copy_array_data;

use super::lists::too_many_rows;

/// Lists have 32-bit offsets. Those with 64 would not arrive as such at another node.
const MAX_ROWS: usize = i32::MAX as usize;
/// The elements of arrays have 32-bit offsets, and each element counts for a byte or more.
const MAX_NESTED_BYTES: u64 = i32::MAX as u64;

#[derive(Debug)]
pub(super) struct Chunks {
    fields: Fields,
    /// Each column has a chunk for each batch.
    columns: Vec<Vec<ArrayRef>>,
    row_count: usize,
    memory_bytes: usize,
}

impl Chunks {
    /// Makes a store for the rows of lists of this type.
    pub(super) fn for_lists(list_type: &DataType) -> Result<Self> {
        if let DataType::List(row) = list_type
            && let DataType::Struct(fields) = row.data_type()
        {
            return Ok(Self {
                fields: fields.clone(),
                columns: vec![Vec::new(); fields.len()],
                row_count: 0,
                memory_bytes: 0,
            });
        }
        Err(Error::bug("collected rows are not a list of structs"))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub(super) fn push(&mut self, rows: &StructArray) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.row_count += rows.len();
        if self.row_count > MAX_ROWS {
            return Err(too_many_rows());
        }
        for (chunks, column) in self.columns.iter_mut().zip(rows.columns()) {
            let chunk = detached(column);
            self.memory_bytes += size_of::<ArrayRef>() + chunk.get_array_memory_size();
            chunks.push(chunk);
        }
        Ok(())
    }

    pub(super) fn concatenated(&self) -> Result<StructArray> {
        let mut columns = Vec::new();
        for (chunks, field) in self.columns.iter().zip(&self.fields) {
            columns.push(concat_chunks(chunks, field.data_type())?);
        }
        Ok(StructArray::try_new(self.fields.clone(), columns, None)?)
    }

    /// Takes out all the rows, in the order of their groups. Those of a group keep their order.
    pub(super) fn take_by_group(
        &mut self,
        groups: &[u32],
        offsets: &OffsetBuffer<i32>,
    ) -> Result<StructArray> {
        self.row_count = 0;
        self.memory_bytes = 0;
        let sort = CountingSort { groups, offsets };
        let mut columns = Vec::new();
        for (chunks, field) in self.columns.iter_mut().zip(&self.fields) {
            columns.push(sort.column(&std::mem::take(chunks), field.data_type())?);
        }
        Ok(StructArray::try_new(self.fields.clone(), columns, None)?)
    }
}

/// Gives the same values in buffers that hold little else, so that they keep no batch alive.
fn detached(column: &ArrayRef) -> ArrayRef {
    if let Some(width_bytes) = column.data_type().primitive_width()
        && column.get_buffer_memory_size() <= 2 * width_bytes * column.len()
    {
        return column.clone();
    }
    compact(make_array(copy_array_data(&column.to_data())))
}

fn concat_chunks(chunks: &[ArrayRef], data_type: &DataType) -> Result<ArrayRef> {
    if chunks.is_empty() {
        return Ok(new_empty_array(data_type));
    }
    let chunks: Vec<&dyn Array> = chunks.iter().map(AsRef::as_ref).collect();
    if data_type.is_nested() {
        let widths = chunks.iter().flat_map(|&chunk| value_widths(chunk));
        if widths.sum::<u64>() > MAX_NESTED_BYTES {
            return Err(too_many_rows());
        }
    }
    Ok(concat(&chunks)?)
}

/// Says where each group's rows are, once they are in the order of their groups.
pub(super) fn list_offsets(groups: &[u32], group_count: usize) -> OffsetBuffer<i32> {
    let mut lengths = vec![0; group_count];
    for &group in groups {
        lengths[group as usize] += 1;
    }
    OffsetBuffer::from_lengths(lengths)
}

struct CountingSort<'a> {
    groups: &'a [u32],
    offsets: &'a OffsetBuffer<i32>,
}

impl CountingSort<'_> {
    fn column(&self, chunks: &[ArrayRef], data_type: &DataType) -> Result<ArrayRef> {
        if self.groups.is_sorted() {
            return concat_chunks(chunks, data_type);
        }
        let has_nulls = chunks.iter().any(|chunk| chunk.null_count() > 0);
        match data_type {
            DataType::Float64 if !has_nulls => Ok(self.numbers::<Float64Type>(chunks)),
            DataType::Int64 if !has_nulls => Ok(self.numbers::<Int64Type>(chunks)),
            DataType::Int32 if !has_nulls => Ok(self.numbers::<Int32Type>(chunks)),
            _ => {
                let rows = self.scatter(std::iter::once(0..self.groups.len() as u64));
                let column = concat_chunks(chunks, data_type)?;
                Ok(take(&column, &UInt64Array::from(rows), None)?)
            }
        }
    }

    /// Moves each number straight to its position, which saves concatenating the chunks.
    fn numbers<T: ArrowPrimitiveType>(&self, chunks: &[ArrayRef]) -> ArrayRef {
        let chunks = chunks.iter().map(|chunk| chunk.as_primitive::<T>());
        let sorted = self.scatter(chunks.map(|chunk| chunk.values().iter().copied()));
        Arc::new(PrimitiveArray::<T>::new(sorted.into(), None))
    }

    fn scatter<T: Copy + Default>(
        &self,
        chunks: impl Iterator<Item = impl Iterator<Item = T>>,
    ) -> Vec<T> {
        let mut sorted = vec![T::default(); self.groups.len()];
        let mut positions = self.offsets.to_vec();
        let mut groups = self.groups.iter();
        for chunk in chunks {
            for (value, &group) in chunk.zip(&mut groups) {
                let position = &mut positions[group as usize];
                sorted[*position as usize] = value;
                *position += 1;
            }
        }
        sorted
    }
}
