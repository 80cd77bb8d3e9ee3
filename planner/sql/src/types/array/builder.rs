//! Builds columns of arrays, within the limits of a value's size.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, NullBufferBuilder, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use covey_storage::values::array::{array_column, encode_shape};
use covey_storage::values::size::value_widths;

use super::{Dimension, check_dimensions};
use crate::error::{Result, bail};
use crate::types::check_size;

/// An element counts for this much of a value's size, beside its own text or bytes. It is the least
/// that one takes in the array's text.
const ELEMENT_BYTES: usize = 2;
/// A number or a row may take this many times the memory that its text does.
const HELD_BYTES_PER_CHARACTER: u64 = 16;
/// The arrays of one batch have at most this many elements in all.
const MAX_BATCH_ELEMENTS: usize = 1 << 28;

/// Refuses an array that would be too large, before it is made.
pub fn check_element_count(count: usize) -> Result<()> {
    check_size(count.saturating_mul(ELEMENT_BYTES))
}

/// Says how a column of elements is cut into arrays.
pub struct ArrayLayout {
    offsets: Vec<i32>,
    shapes: BinaryBuilder,
    nulls: NullBufferBuilder,
    /// This is kept so that each row can use its memory.
    shape: Vec<u8>,
}

impl Default for ArrayLayout {
    fn default() -> Self {
        Self {
            offsets: vec![0],
            shapes: BinaryBuilder::with_capacity(0, 0),
            nulls: NullBufferBuilder::new(0),
            shape: Vec::new(),
        }
    }
}

impl ArrayLayout {
    /// Adds an array that has the next elements.
    pub fn push(&mut self, dimensions: &[Dimension]) -> Result<()> {
        check_dimensions(dimensions)?;
        let lengths = dimensions.iter().map(|dimension| dimension.length);
        self.advance(lengths.reduce(usize::saturating_mul).unwrap_or(0))?;
        self.shape.clear();
        encode_shape(&mut self.shape, dimensions);
        self.shapes.append_value(&self.shape);
        Ok(())
    }

    /// Adds an array of one dimension that starts at 1, or an empty one.
    pub fn push_ordinary(&mut self, length: usize) -> Result<()> {
        self.advance(length)?;
        self.shapes.append_value([]);
        Ok(())
    }

    pub fn push_null(&mut self) {
        self.push_null_ending_at(self.element_count());
    }

    /// Adds a NULL that hides the elements before this index which are in no array.
    pub(in crate::types) fn push_null_ending_at(&mut self, end: usize) {
        self.offsets.push(end as i32);
        self.shapes.append_value([]);
        self.nulls.append_null();
    }

    fn element_count(&self) -> usize {
        self.offsets.last().map_or(0, |&end| end as usize)
    }

    fn advance(&mut self, length: usize) -> Result<()> {
        check_element_count(length)?;
        let end = self.element_count() + length;
        if end > MAX_BATCH_ELEMENTS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "the arrays of one batch of rows may have at most {MAX_BATCH_ELEMENTS} elements"
            );
        }
        self.offsets.push(end as i32);
        self.nulls.append_non_null();
        Ok(())
    }

    pub fn finish(self, elements: ArrayRef) -> Result<ArrayRef> {
        self.check_sizes(&elements)?;
        Ok(self.finish_unchecked(elements))
    }

    /// Finishes arrays that were read from text, which is longer than they are.
    pub(in crate::types) fn finish_unchecked(mut self, elements: ArrayRef) -> ArrayRef {
        let offsets = OffsetBuffer::new(self.offsets.into());
        array_column(offsets, elements, self.shapes.finish(), self.nulls.finish())
    }

    fn check_sizes(&self, elements: &dyn Array) -> Result<()> {
        let Some(widths) = variable_widths(elements) else {
            return Ok(());
        };
        for ends in self.offsets.windows(2) {
            let widths = &widths[ends[0] as usize..ends[1] as usize];
            let bytes = widths.iter().sum::<u64>() as usize;
            check_size(bytes + widths.len() * ELEMENT_BYTES)?;
        }
        Ok(())
    }
}

/// Gives the bytes of each element, unless the type's values are all short.
fn variable_widths(elements: &dyn Array) -> Option<Vec<u64>> {
    match elements.data_type() {
        DataType::Utf8View => Some(elements.as_string_view().lengths().map(u64::from).collect()),
        DataType::BinaryView => Some(elements.as_binary_view().lengths().map(u64::from).collect()),
        DataType::LargeBinary | DataType::Struct(_) => {
            let widths = value_widths(elements).into_iter();
            Some(
                widths
                    .map(|width| width / HELD_BYTES_PER_CHARACTER)
                    .collect(),
            )
        }
        _ => None,
    }
}

/// Picks the elements of new arrays from columns that are in member form, and of one type.
pub struct ArraysBuilder {
    /// The last source has one NULL.
    sources: Vec<ArrayRef>,
    /// The source and the index of each element.
    picks: Vec<(usize, usize)>,
    layout: ArrayLayout,
}

impl ArraysBuilder {
    /// There must be at least one source.
    pub fn new(mut sources: Vec<ArrayRef>) -> Self {
        sources.push(new_null_array(sources[0].data_type(), 1));
        Self {
            sources,
            picks: Vec::new(),
            layout: ArrayLayout::default(),
        }
    }

    pub fn push_element(&mut self, source: usize, index: usize) {
        self.picks.push((source, index));
    }

    pub fn push_elements(&mut self, source: usize, range: Range<usize>) {
        self.picks.extend(range.map(|index| (source, index)));
    }

    pub fn push_null_element(&mut self) {
        self.push_element(self.sources.len() - 1, 0);
    }

    /// Makes an array of the elements that were added since the last one ended.
    pub fn end_array(&mut self, dimensions: &[Dimension]) -> Result<()> {
        self.layout.push(dimensions)
    }

    pub fn end_ordinary(&mut self) -> Result<()> {
        let length = self.picks.len() - self.layout.element_count();
        self.layout.push_ordinary(length)
    }

    /// Adds an array that is NULL.
    pub fn push_null(&mut self) {
        self.layout.push_null();
    }

    pub fn finish(self) -> Result<ArrayRef> {
        self.check_copied_bytes()?;
        let sources: Vec<_> = self.sources.iter().map(AsRef::as_ref).collect();
        self.layout.finish(interleave(&sources, &self.picks)?)
    }

    /// Text is shared by the elements that repeat it, but numbers and rows are copied. So those are
    /// measured first.
    fn check_copied_bytes(&self) -> Result<()> {
        let is_copied = matches!(
            self.sources[0].data_type(),
            DataType::LargeBinary | DataType::Struct(_)
        );
        if !is_copied {
            return Ok(());
        }
        let widths: Vec<_> = self
            .sources
            .iter()
            .map(|source| value_widths(source))
            .collect();
        let picked = self
            .picks
            .iter()
            .map(|&(source, index)| widths[source][index]);
        check_size((picked.sum::<u64>() / HELD_BYTES_PER_CHARACTER) as usize)
    }
}
