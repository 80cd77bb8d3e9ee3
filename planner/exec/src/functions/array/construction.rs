//! Makes arrays from values, and from other arrays.

use arrow::array::{Array as _, ArrayRef, AsArray, new_empty_array};
use arrow::datatypes::Int32Type;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use covey_sql::types::array::{
    ArraysBuilder, Dimension, check_dimensions, check_element_count, stacked_dimensions,
};
use covey_storage::values::array::Arrays;

use super::arguments::{arrays_of, as_elements, end_with_shape_of, only_lower_bound, valid_index};
pub use super::cast::{CAST_ARRAY, CUT_ARRAY};
use super::region::element_count;
use crate::functions::declaration::NullHandling::{Custom, NeverNull};
use crate::functions::declaration::Parameter::{Array, Element, Is};
use crate::functions::declaration::{Batch, Failure, Function, Returns, Signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch("||", CONCATENATE, concatenate)
        .with_aliases(&["array_cat"])
        .with_null_handling(Custom),
    &Function::batch("||", APPEND, |batch| add_element(batch, End::Back))
        .with_aliases(&["array_append"])
        .with_null_handling(NeverNull),
    &Function::batch("||", PREPEND, |batch| add_element(batch, End::Front))
        .with_aliases(&["array_prepend"])
        .with_null_handling(NeverNull),
    &Function::batch("array_fill", FILL, fill)
        .with_null_handling(NeverNull)
        .with_failure(Failure::OnOrdinaryValues),
    &ARRAY,
    &ARRAY_OF_ARRAYS,
    &CAST_ARRAY,
    &CUT_ARRAY,
];

pub static ARRAY: Function = Function::batch("array", &[], of_values)
    .with_null_handling(NeverNull)
    .internal();

pub static ARRAY_OF_ARRAYS: Function = Function::batch("array_of_arrays", &[], of_arrays)
    .with_null_handling(NeverNull)
    .internal();

pub(super) const INTEGER_ARRAY: SqlType =
    SqlType::Array(covey_storage::values::Element::new(&SqlType::Integer));

const CONCATENATE: &[Signature] = &[Signature::general(&[Array, Array], Returns::Array)];
const APPEND: &[Signature] = &[Signature::general(&[Array, Element], Returns::Array)];
const PREPEND: &[Signature] = &[Signature::general(&[Element, Array], Returns::Array)];
const FILL: &[Signature] = &[
    Signature::general(&[Element, Is(INTEGER_ARRAY)], Returns::Array),
    Signature::general(
        &[Element, Is(INTEGER_ARRAY), Is(INTEGER_ARRAY)],
        Returns::Array,
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum End {
    Front,
    Back,
}

pub(super) fn wrong_subscript_count() -> Error {
    SqlState::ARRAY_SUBSCRIPT_ERROR.error("wrong number of array subscripts")
}

fn of_values(batch: &Batch) -> Result<ArrayRef> {
    let mut sources = Vec::with_capacity(batch.args.len());
    for arg in 0..batch.args.len() {
        sources.push(as_elements(batch, arg)?);
    }
    if sources.is_empty() {
        let no_arrays = new_empty_array(&batch.result);
        sources.push(Arrays::of(&no_arrays).elements().clone());
    }
    let mut builder = ArraysBuilder::new(sources);
    for row in 0..batch.row_count {
        for arg in 0..batch.args.len() {
            builder.push_element(arg, batch.index(arg, row));
        }
        builder.end_ordinary()?;
    }
    builder.finish()
}

/// Makes a builder whose sources are the elements of the arguments, which are all arrays.
fn builder_of_arguments(batch: &Batch) -> ArraysBuilder {
    let elements = |column: &ArrayRef| Arrays::of(column).elements().clone();
    ArraysBuilder::new(batch.args.iter().map(elements).collect())
}

/// NULL counts as an empty array.
fn of_arrays(batch: &Batch) -> Result<ArrayRef> {
    let mut builder = builder_of_arguments(batch);
    for row in 0..batch.row_count {
        let mut parts = Vec::with_capacity(batch.args.len());
        let mut count = 0;
        for arg in 0..batch.args.len() {
            let Some(index) = valid_index(batch, arg, row) else {
                parts.push(Vec::new());
                continue;
            };
            let arrays = arrays_of(batch, arg);
            count += arrays.range(index).len();
            check_element_count(count)?;
            builder.push_elements(arg, arrays.range(index));
            parts.push(arrays.dimensions(index));
        }
        if parts.iter().all(Vec::is_empty) {
            builder.end_ordinary()?;
        } else {
            builder.end_array(&stacked_dimensions(parts)?)?;
        }
    }
    builder.finish()
}

fn concatenate(batch: &Batch) -> Result<ArrayRef> {
    let lefts = arrays_of(batch, 0);
    let rights = arrays_of(batch, 1);
    let mut builder = builder_of_arguments(batch);
    for row in 0..batch.row_count {
        match (valid_index(batch, 0, row), valid_index(batch, 1, row)) {
            (None, None) => builder.push_null(),
            (Some(left), None) => {
                builder.push_elements(0, lefts.range(left));
                end_with_shape_of(&mut builder, lefts, left)?;
            }
            (None, Some(right)) => {
                builder.push_elements(1, rights.range(right));
                end_with_shape_of(&mut builder, rights, right)?;
            }
            (Some(left), Some(right)) => {
                builder.push_elements(0, lefts.range(left));
                builder.push_elements(1, rights.range(right));
                if lefts.is_ordinary(left) && rights.is_ordinary(right) {
                    builder.end_ordinary()?;
                } else {
                    let shape = joined_shape(&lefts.dimensions(left), &rights.dimensions(right))?;
                    builder.end_array(&shape)?;
                }
            }
        }
    }
    builder.finish()
}

/// The arrays have the same inner dimensions, or one has the shape of the other's members.
fn joined_shape(left: &[Dimension], right: &[Dimension]) -> Result<Vec<Dimension>> {
    let (shape, added) = match (left, right) {
        ([], only) | (only, []) => return Ok(only.to_vec()),
        ([_, inner @ ..], [outer, other @ ..]) if inner == other => (left, outer.length),
        ([_, inner @ ..], _) if inner == right => (left, 1),
        (_, [_, inner @ ..]) if inner == left => (right, 1),
        _ => bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "cannot concatenate incompatible arrays"
        ),
    };
    let mut dimensions = shape.to_vec();
    dimensions[0].length += added;
    Ok(dimensions)
}

/// NULL counts as an empty array.
fn add_element(batch: &Batch, end: End) -> Result<ArrayRef> {
    let (array_arg, element_arg) = match end {
        End::Front => (1, 0),
        End::Back => (0, 1),
    };
    let arrays = arrays_of(batch, array_arg);
    let sources = vec![arrays.elements().clone(), as_elements(batch, element_arg)?];
    let mut builder = ArraysBuilder::new(sources);
    for row in 0..batch.row_count {
        let (lower, old) = match valid_index(batch, array_arg, row) {
            Some(array) => (only_lower_bound(arrays, array), arrays.range(array)),
            None => (Some(1), 0..0),
        };
        let Some(lower) = lower else {
            bail!(
                DATA_EXCEPTION,
                "argument must be empty or one-dimensional array"
            );
        };
        let length = old.len() + 1;
        let new = batch.index(element_arg, row);
        if end == End::Front {
            builder.push_element(1, new);
            builder.push_elements(0, old);
        } else {
            builder.push_elements(0, old);
            builder.push_element(1, new);
        }
        builder.end_array(&[Dimension { lower, length }])?;
    }
    builder.finish()
}

fn fill(batch: &Batch) -> Result<ArrayRef> {
    let values = as_elements(batch, 0)?;
    let mut builder = ArraysBuilder::new(vec![values]);
    for row in 0..batch.row_count {
        let dimensions = filled_shape(batch, row)?;
        let count = element_count(&dimensions);
        let value = batch.index(0, row);
        check_element_count(count)?;
        check_dimensions(&dimensions)?;
        for _ in 0..count {
            builder.push_element(0, value);
        }
        builder.end_array(&dimensions)?;
    }
    builder.finish()
}

fn filled_shape(batch: &Batch, row: usize) -> Result<Vec<Dimension>> {
    let lengths = one_per_dimension(batch, 1, row)?;
    let lower_bounds = if batch.args.len() > 2 {
        one_per_dimension(batch, 2, row)?
    } else {
        vec![1; lengths.len()]
    };
    if lower_bounds.len() != lengths.len() {
        return Err(wrong_subscript_count());
    }
    let mut dimensions = Vec::new();
    for (length, lower) in lengths.into_iter().zip(lower_bounds) {
        let Ok(length) = usize::try_from(length) else {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "an array cannot have a negative length"
            );
        };
        dimensions.push(Dimension { lower, length });
    }
    Ok(dimensions)
}

fn one_per_dimension(batch: &Batch, arg: usize, row: usize) -> Result<Vec<i32>> {
    let Some(array) = valid_index(batch, arg, row) else {
        bail!(
            NULL_VALUE_NOT_ALLOWED,
            "dimension array or low bound array cannot be null"
        );
    };
    let arrays = arrays_of(batch, arg);
    if only_lower_bound(arrays, array).is_none() {
        return Err(wrong_subscript_count());
    }
    let numbers = arrays.elements().as_primitive::<Int32Type>();
    if arrays.range(array).any(|index| numbers.is_null(index)) {
        bail!(NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null");
    }
    Ok(numbers.values()[arrays.range(array)].to_vec())
}
