//! Columns of arrays.
//!
//! Such a column is a struct of two fields. `elements` is a list with each array's elements in
//! row-major order. `shape` is empty for an ordinary array, which has at most one dimension and
//! starts at 1. For any other it has each dimension's lower bound and length.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray, StructArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::nested::used_values;

pub const SHAPE_FIELD: &str = "shape";
/// A dimension is a lower bound and a length, each of four little-endian bytes.
const DIMENSION_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dimension {
    pub lower: i32,
    pub length: usize,
}

impl Dimension {
    pub fn starting_at_one(length: usize) -> Self {
        Self { lower: 1, length }
    }

    pub fn upper(self) -> i32 {
        self.lower.saturating_add(self.length as i32 - 1)
    }
}

impl std::fmt::Display for Dimension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{}:{}]", self.lower, self.upper())
    }
}

/// Appends the `shape` of an array that has these dimensions.
pub fn encode_shape(out: &mut Vec<u8>, dimensions: &[Dimension]) {
    let is_empty = dimensions.iter().any(|dimension| dimension.length == 0);
    if is_empty || matches!(dimensions, [Dimension { lower: 1, .. }]) {
        return;
    }
    for dimension in dimensions {
        out.extend(dimension.lower.to_le_bytes());
        out.extend((dimension.length as u32).to_le_bytes());
    }
}

fn element_field(element_type: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(element_type, true))
}

fn fields(element: FieldRef) -> Fields {
    Fields::from(vec![
        Field::new("elements", DataType::List(element), true),
        Field::new(SHAPE_FIELD, DataType::Binary, true),
    ])
}

/// The Arrow type of a column of arrays whose elements have this Arrow type.
pub fn array_type(element_type: DataType) -> DataType {
    DataType::Struct(fields(element_field(element_type)))
}

/// Makes a column of arrays. The offsets say which elements each row has.
pub fn array_column(
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    shapes: BinaryArray,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let element = element_field(elements.data_type().clone());
    let lists = ListArray::new(element.clone(), offsets, elements, nulls.clone());
    let columns: Vec<ArrayRef> = vec![Arc::new(lists), Arc::new(shapes)];
    Arc::new(StructArray::new(fields(element), columns, nulls))
}

/// Makes a column of ordinary arrays, one of each list.
pub fn ordinary_arrays(lists: &ListArray) -> ArrayRef {
    let no_bytes = Buffer::from_vec(Vec::<u8>::new());
    let shapes = BinaryArray::new(OffsetBuffer::new_zeroed(lists.len()), no_bytes, None);
    let elements = lists.values().clone();
    array_column(
        lists.offsets().clone(),
        elements,
        shapes,
        lists.nulls().cloned(),
    )
}

/// Reads a column of arrays. A NULL row may have any elements and any shape.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    column: &'a StructArray,
    lists: &'a ListArray,
    shapes: &'a BinaryArray,
}

impl<'a> Arrays<'a> {
    pub fn of(column: &'a dyn Array) -> Self {
        let column = column.as_struct();
        Self {
            column,
            lists: column.column(0).as_list(),
            shapes: column.column(1).as_binary(),
        }
    }

    pub fn row_count(self) -> usize {
        self.column.len()
    }

    pub fn nulls(self) -> Option<&'a NullBuffer> {
        self.column.nulls()
    }

    #[inline]
    pub fn is_null(self, row: usize) -> bool {
        self.column.is_null(row)
    }

    /// The elements of all the rows, in the form of [`SqlType::member`](super::SqlType::member).
    /// If the column is a slice, there are others too.
    pub fn elements(self) -> &'a ArrayRef {
        self.lists.values()
    }

    pub fn offsets(self) -> &'a OffsetBuffer<i32> {
        self.lists.offsets()
    }

    /// Where a row's elements are in [`Self::elements`].
    #[inline]
    pub fn range(self, row: usize) -> Range<usize> {
        let offsets = self.lists.value_offsets();
        offsets[row] as usize..offsets[row + 1] as usize
    }

    /// Whether a row's array has at most one dimension, and starts at 1.
    #[inline]
    pub fn is_ordinary(self, row: usize) -> bool {
        self.shapes.value_length(row) == 0
    }

    /// An empty array has no dimensions.
    pub fn dimensions(self, row: usize) -> Vec<Dimension> {
        let length = self.range(row).len();
        if length == 0 {
            return Vec::new();
        }
        if self.is_ordinary(row) {
            return vec![Dimension::starting_at_one(length)];
        }
        let (encoded, _) = self.shapes.value(row).as_chunks::<DIMENSION_BYTES>();
        let decode = |bytes: &[u8; DIMENSION_BYTES]| {
            let word = u64::from_le_bytes(*bytes);
            Dimension {
                lower: word as i32,
                length: (word >> 32) as usize,
            }
        };
        encoded.iter().map(decode).collect()
    }

    /// The elements from the first row's to the last row's.
    pub fn used_elements(self) -> ArrayRef {
        used_values(self.lists)
    }

    /// Makes the same arrays of other elements, one for each of [`Self::used_elements`].
    pub fn with_elements(self, elements: ArrayRef) -> ArrayRef {
        let offsets = OffsetBuffer::from_lengths(self.offsets().lengths());
        array_column(
            offsets,
            elements,
            self.shapes.clone(),
            self.nulls().cloned(),
        )
    }
}
