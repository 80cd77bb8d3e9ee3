//! Functions that read the dimensions of arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, ListArray, StringViewBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, Int32Type};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Integer, Text};
use covey_sql::types::array::{Dimension, check_element_count};
use covey_storage::values::array::Arrays;
use itertools::Itertools;

use super::arguments::arrays_of;
use crate::functions::declaration::NullHandling::{Custom, PropagatesAndAdds};
use crate::functions::declaration::Parameter::{Array, Is};
use crate::functions::declaration::{Batch, Function, Returns, Signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch("array_length", OF_DIMENSION, |batch| {
        measure(batch, |dimension| dimension.length as i32)
    })
    .with_null_handling(PropagatesAndAdds),
    &Function::batch("array_lower", OF_DIMENSION, |batch| {
        measure(batch, |dimension| dimension.lower)
    })
    .with_null_handling(PropagatesAndAdds),
    &Function::batch("array_upper", OF_DIMENSION, |batch| {
        measure(batch, Dimension::upper)
    })
    .with_null_handling(PropagatesAndAdds),
    &Function::batch("array_ndims", COUNT, dimension_count).with_null_handling(PropagatesAndAdds),
    &Function::batch("array_dims", BOUNDS, bounds_as_text).with_null_handling(PropagatesAndAdds),
    &Function::batch("cardinality", COUNT, cardinality),
    &Function::batch("generate_subscripts", SUBSCRIPTS, subscripts).with_null_handling(Custom),
];

const OF_DIMENSION: &[Signature] = &[Signature::general(
    &[Array, Is(Integer)],
    Returns::Is(Integer),
)];
const COUNT: &[Signature] = &[Signature::general(&[Array], Returns::Is(Integer))];
const BOUNDS: &[Signature] = &[Signature::general(&[Array], Returns::Is(Text))];
const INTEGERS: Returns = Returns::Set(&Returns::Is(Integer));
const SUBSCRIPTS: &[Signature] = &[
    Signature::general(&[Array, Is(Integer)], INTEGERS),
    Signature::general(&[Array, Is(Integer), Is(Boolean)], INTEGERS),
];

/// Finds a dimension by its number, which counts from 1.
fn dimension(arrays: Arrays, row: usize, number: i32) -> Option<Dimension> {
    if arrays.is_ordinary(row) {
        let length = arrays.range(row).len();
        return (number == 1 && length > 0).then_some(Dimension::starting_at_one(length));
    }
    let index = usize::try_from(number).ok()?.checked_sub(1)?;
    arrays.dimensions(row).get(index).copied()
}

fn measure(batch: &Batch, property: fn(Dimension) -> i32) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    batch.map_to_option::<Int32Type>(|row| {
        Ok(dimension(arrays, row.index(0), row.integer(1)).map(property))
    })
}

fn dimension_count(batch: &Batch) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    batch.map_to_option::<Int32Type>(|row| {
        let count = arrays.dimensions(row.index(0)).len();
        Ok((count > 0).then_some(count as i32))
    })
}

fn bounds_as_text(batch: &Batch) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    let mut texts = StringViewBuilder::with_capacity(batch.row_count);
    for row in 0..batch.row_count {
        if arrays.is_null(row) || arrays.range(row).is_empty() {
            texts.append_null();
        } else {
            texts.append_value(arrays.dimensions(row).iter().join(""));
        }
    }
    Ok(Arc::new(texts.finish()))
}

fn cardinality(batch: &Batch) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    let counts = arrays.offsets().lengths().map(|length| length as i32);
    let nulls = arrays.nulls().cloned();
    Ok(Arc::new(Int32Array::new(counts.collect(), nulls)))
}

fn subscripts(batch: &Batch) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    let reversals = batch.args.get(2).map(|flags| flags.as_boolean());
    let mut subscripts = Vec::new();
    let mut counts = Vec::with_capacity(batch.row_count);
    for row in batch.rows() {
        let start = subscripts.len();
        if let Some(row) = row
            && let Some(dimension) = dimension(arrays, row.index(0), row.integer(1))
        {
            check_element_count(start + dimension.length)?;
            subscripts.extend(dimension.lower..=dimension.upper());
            if reversals.is_some_and(|flags| flags.value(row.index(2))) {
                subscripts[start..].reverse();
            }
        }
        counts.push(subscripts.len() - start);
    }
    let field = Arc::new(Field::new_list_field(Integer.arrow(), true));
    let offsets = OffsetBuffer::from_lengths(counts);
    let values = Arc::new(Int32Array::from(subscripts));
    Ok(Arc::new(ListArray::new(field, offsets, values, None)))
}
