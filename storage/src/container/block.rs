//! A block: one column of one chunk, and how some or all of its rows are decoded.

use arrow::array::{ArrayRef, AsArray, BooleanArray, Decimal128Array, UInt16Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, UInt16Type};
use vortex::array::VortexSessionExecute;
use vortex::array::arrays::Dict;
use vortex::array::arrays::dict::DictArraySlotsExt;
use vortex::arrow::{ArrowExportOptions, ArrowSessionExt, CompactBuffers};
use vortex::mask::Mask;

use super::stored;
use super::vortex::SESSION;
use crate::Result;

/// Above this share of a block's rows, decoding all and then picking is faster than picking first.
const DENSE_SELECTION: f64 = 0.1;

/// One column of one chunk. It is still compressed if it came from the depot.
#[derive(Clone)]
pub struct Block {
    encoding: Encoding,
    /// The block's compressed size, or `None` unless it came from the depot.
    compressed_bytes: Option<u64>,
}

#[derive(Clone)]
enum Encoding {
    Arrow(ArrayRef),
    Vortex(vortex::array::ArrayRef),
}

/// Some of a chunk's rows.
pub struct Selection {
    rows: BooleanBuffer,
    for_arrow: arrow::compute::FilterPredicate,
    for_vortex: Mask,
}

/// A block as its distinct values and, for each row, the index of its value.
pub struct Dictionary {
    pub values: ArrayRef,
    pub codes: UInt16Array,
}

impl Selection {
    pub fn new(rows: BooleanBuffer) -> Self {
        let for_arrow =
            arrow::compute::FilterBuilder::new(&BooleanArray::new(rows.clone(), None)).build();
        Self {
            for_vortex: Mask::from_buffer(rows.clone().into()),
            for_arrow,
            rows,
        }
    }

    pub fn rows(&self) -> &BooleanBuffer {
        &self.rows
    }

    pub fn count(&self) -> usize {
        self.for_arrow.count()
    }

    pub fn is_dense(&self) -> bool {
        self.for_vortex.density() > DENSE_SELECTION
    }

    /// The selected rows of a column that has all of the chunk's.
    pub fn filter(&self, whole: &ArrayRef) -> Result<ArrayRef> {
        Ok(self.for_arrow.filter(whole)?)
    }
}

impl Block {
    pub(super) fn plain(array: ArrayRef) -> Self {
        Self {
            encoding: Encoding::Arrow(array),
            compressed_bytes: None,
        }
    }

    pub(super) fn compressed(array: vortex::array::ArrayRef) -> Self {
        Self {
            compressed_bytes: Some(array.nbytes()),
            encoding: Encoding::Vortex(array),
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        match &self.encoding {
            Encoding::Arrow(array) => array.get_array_memory_size(),
            Encoding::Vortex(array) => array.nbytes() as usize + 1024,
        }
    }

    /// The block's compressed size, or `None` unless it came from the depot.
    pub fn compressed_bytes(&self) -> Option<u64> {
        self.compressed_bytes
    }

    pub(super) fn is_text(&self) -> bool {
        match &self.encoding {
            Encoding::Arrow(array) => array.data_type().is_string(),
            Encoding::Vortex(array) => array.dtype().is_utf8(),
        }
    }

    /// Decodes the block in the type in which it is stored, and replaces its values.
    pub(super) fn map(
        self,
        stored_type: &DataType,
        map: impl FnOnce(ArrayRef) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let values = self.decode(stored_type, None)?;
        Ok(Self {
            encoding: Encoding::Arrow(map(values)?),
            compressed_bytes: self.compressed_bytes,
        })
    }

    /// The type in which the block is stored, if that is fixed-point.
    pub(super) fn fixed_point_type(&self) -> Option<DataType> {
        match &self.encoding {
            Encoding::Arrow(array) => {
                let values: &Decimal128Array = array.as_primitive_opt()?;
                Some(DataType::Decimal128(values.precision(), values.scale()))
            }
            Encoding::Vortex(array) => {
                let digits = array.dtype().as_decimal_opt()?;
                Some(DataType::Decimal128(digits.precision(), digits.scale()))
            }
        }
    }

    /// Replaces the values of a fixed-point block. Any other block stays as it is.
    pub(super) fn map_fixed_point(
        self,
        map: impl FnOnce(&Decimal128Array) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let Some(stored_type) = self.fixed_point_type() else {
            return Ok(self);
        };
        self.map(&stored_type, |values| map(values.as_primitive()))
    }

    pub(super) fn slice(&self, offset: usize, length: usize) -> Result<Self> {
        Ok(match &self.encoding {
            Encoding::Arrow(array) => Self::plain(array.slice(offset, length)),
            Encoding::Vortex(array) => Self::compressed(array.slice(offset..offset + length)?),
        })
    }

    /// Decodes the selected rows, or all of them if there is no selection.
    pub fn decode(&self, data_type: &DataType, selection: Option<&Selection>) -> Result<ArrayRef> {
        let array = match (&self.encoding, selection) {
            (Encoding::Arrow(array), None) => array.clone(),
            (Encoding::Arrow(array), Some(selection)) => selection.filter(array)?,
            (Encoding::Vortex(array), None) => export(array.clone(), data_type)?,
            (Encoding::Vortex(array), Some(selection)) => {
                export(array.filter(selection.for_vortex.clone())?, data_type)?
            }
        };
        stored::for_queries(array, data_type)
    }

    /// The block as a dictionary, if it is stored as one, so that a filter can test each value
    /// once.
    pub fn dictionary(&self, data_type: &DataType) -> Result<Option<Dictionary>> {
        let Encoding::Vortex(array) = &self.encoding else {
            return Ok(None);
        };
        let Some(dictionary) = array.as_opt::<Dict>() else {
            return Ok(None);
        };
        let values = export(dictionary.values().clone(), data_type)?;
        let codes = export(dictionary.codes().clone(), &DataType::UInt16)?;
        Ok(Some(Dictionary {
            values: stored::for_queries(values, data_type)?,
            codes: codes.as_primitive::<UInt16Type>().clone(),
        }))
    }
}

/// Decodes a Vortex array to the Arrow type in which values of `data_type` are stored.
fn export(array: vortex::array::ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let stored_type = stored::vortex_type(data_type);
    let field = Field::new("", stored_type, array.dtype().is_nullable());
    let options = ArrowExportOptions::default().with(CompactBuffers(false));
    let mut context = SESSION.create_execution_ctx();
    Ok(SESSION
        .arrow()
        .exporter(&options)
        .execute_arrow(array, Some(&field), &mut context)?)
}
