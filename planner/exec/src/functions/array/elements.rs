//! Functions that take elements out of arrays: one, a slice, or all.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array as _, ArrayRef, AsArray, ListArray, StringViewBuilder, UInt32Builder, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{Field, Int32Type};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::{Integer, Text};
use covey_sql::types::array::{ArraysBuilder, Dimension};
use covey_sql::types::{check_size, from_members, write_error, write_text};
use covey_storage::values::array::Arrays;

use super::arguments::{arrays_of, element_type, valid_index, without_unused_elements};
use super::region::{offsets_between, runs};
use crate::functions::declaration::NullHandling::{Custom, PropagatesAndAdds};
use crate::functions::declaration::Parameter::{Array, Is};
use crate::functions::declaration::{Batch, Failure, Function, Returns, Row, Signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch("unnest", UNNEST, unnest).with_null_handling(Custom),
    &Function::batch("trim_array", TRIM, trim).with_failure(Failure::OnOrdinaryValues),
    &Function::batch("array_to_string", JOIN, join).reads_style(),
    &Function::batch("array_to_string", JOIN_WITH_NULLS, join)
        .reads_style()
        .with_null_handling(Custom),
    &SUBSCRIPT,
    &SLICE,
];

/// Takes an array, and one subscript for each of its dimensions.
pub static SUBSCRIPT: Function = Function::batch("subscript", &[], subscript)
    .with_null_handling(PropagatesAndAdds)
    .internal();

/// Takes an array, and a lower and an upper bound for each of its first dimensions.
pub static SLICE: Function = Function::batch("slice", &[], slice).internal();

const UNNEST: &[Signature] = &[Signature::general(
    &[Array],
    Returns::Set(&Returns::Element),
)];
const TRIM: &[Signature] = &[Signature::general(&[Array, Is(Integer)], Returns::Array)];
const JOIN: &[Signature] = &[Signature::general(&[Array, Is(Text)], Returns::Is(Text))];
const JOIN_WITH_NULLS: &[Signature] = &[Signature::general(
    &[Array, Is(Text), Is(Text)],
    Returns::Is(Text),
)];

fn unnest(batch: &Batch) -> Result<ArrayRef> {
    let column = without_unused_elements(&batch.args[0])?;
    let arrays = Arrays::of(&column);
    let values = from_members(arrays.elements(), batch.call.result_type())?;
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    let offsets = arrays.offsets().clone();
    Ok(Arc::new(ListArray::new(field, offsets, values, None)))
}

fn subscript(batch: &Batch) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    if arrays.elements().is_empty() {
        return Ok(new_null_array(&batch.result, batch.row_count));
    }
    let columns = batch.args[1..].iter();
    let subscripts: Vec<&[i32]> = columns
        .map(|column| &column.as_primitive::<Int32Type>().values()[..])
        .collect();
    let mut indices = UInt32Builder::with_capacity(batch.row_count);
    for row in batch.rows() {
        let index = row.and_then(|row| element_index(arrays, &subscripts, row));
        indices.append_option(index.map(|index| index as u32));
    }
    let elements = take(arrays.elements(), &indices.finish(), None)?;
    from_members(&elements, batch.call.result_type())
}

/// Finds the element that a row's subscripts name, among the elements of all the rows.
#[inline]
fn element_index(arrays: Arrays, subscripts: &[&[i32]], row: Row) -> Option<usize> {
    let array = row.index(0);
    let range = arrays.range(array);
    let offset_in = |dimension: Dimension, position: usize| {
        let subscript = subscripts[position][row.index(position + 1)];
        let offset = usize::try_from(subscript.checked_sub(dimension.lower)?).ok()?;
        (offset < dimension.length).then_some(offset)
    };
    if subscripts.len() == 1 && arrays.is_ordinary(array) {
        return Some(range.start + offset_in(Dimension::starting_at_one(range.len()), 0)?);
    }
    let dimensions = arrays.dimensions(array);
    if dimensions.len() != subscripts.len() {
        return None;
    }
    let mut offset = 0;
    for (position, dimension) in dimensions.into_iter().enumerate() {
        offset = offset * dimension.length + offset_in(dimension, position)?;
    }
    Some(range.start + offset)
}

fn slice(batch: &Batch) -> Result<ArrayRef> {
    let bounded_count = batch.args.len() / 2;
    select_regions(batch, |row, dimensions, region| {
        if bounded_count > dimensions.len() {
            region.clear();
            return Ok(());
        }
        for (position, offsets) in region.iter_mut().enumerate().take(bounded_count) {
            let lower = row.integer(2 * position + 1);
            let upper = row.integer(2 * position + 2);
            *offsets = offsets_between(dimensions[position], lower.into(), upper.into());
        }
        Ok(())
    })
}

fn trim(batch: &Batch) -> Result<ArrayRef> {
    select_regions(batch, |row, dimensions, region| {
        let length = dimensions.first().map_or(0, |first| first.length);
        let count = usize::try_from(row.integer(1)).ok();
        let Some(kept_count) = count.and_then(|count| length.checked_sub(count)) else {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "number of elements to trim must be between 0 and {length}"
            );
        };
        if let Some(first) = region.first_mut() {
            first.end = kept_count;
        }
        Ok(())
    })
}

/// Makes an array of a region of each array. The region is the whole until `narrow` changes it.
fn select_regions(
    batch: &Batch,
    narrow: impl Fn(Row, &[Dimension], &mut Vec<Range<usize>>) -> Result<()>,
) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    let mut builder = ArraysBuilder::new(vec![arrays.elements().clone()]);
    let mut region = Vec::new();
    let mut shape = Vec::new();
    for row in batch.rows() {
        let Some(row) = row else {
            builder.push_null();
            continue;
        };
        let dimensions = arrays.dimensions(row.index(0));
        region.clear();
        region.extend(dimensions.iter().map(|dimension| 0..dimension.length));
        narrow(row, &dimensions, &mut region)?;
        if region.is_empty() || region.iter().any(Range::is_empty) {
            builder.end_ordinary()?;
            continue;
        }
        let start = arrays.range(row.index(0)).start;
        for run in runs(&dimensions, &region) {
            builder.push_elements(0, start + run.start..start + run.end);
        }
        let lengths = region.iter().map(Range::len);
        shape.clear();
        shape.extend(lengths.map(Dimension::starting_at_one));
        builder.end_array(&shape)?;
    }
    builder.finish()
}

/// NULL elements are left out, unless there is a text for them.
fn join(batch: &Batch) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    let elements = arrays.elements();
    let sql_type = element_type(batch, 0);
    let style = batch.call.style();
    let text_at = |arg: usize, row: usize| {
        let texts = batch.args.get(arg)?.as_string_view();
        Some(texts.value(valid_index(batch, arg, row)?))
    };
    let mut texts = StringViewBuilder::with_capacity(batch.row_count);
    let mut text = String::new();
    for row in 0..batch.row_count {
        let Some((array, delimiter)) = valid_index(batch, 0, row).zip(text_at(1, row)) else {
            texts.append_null();
            continue;
        };
        let null_text = text_at(2, row);
        let mut separator = "";
        text.clear();
        for index in arrays.range(array) {
            if elements.is_valid(index) {
                text.push_str(separator);
                write_text(&mut text, elements, index, sql_type, style).map_err(write_error)?;
            } else if let Some(null_text) = null_text {
                text.push_str(separator);
                text.push_str(null_text);
            } else {
                continue;
            }
            separator = delimiter;
            check_size(text.len())?;
        }
        texts.append_value(&text);
    }
    Ok(Arc::new(texts.finish()))
}
