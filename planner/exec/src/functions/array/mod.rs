//! Functions of arrays. Those in this file read an array's shape and its elements.

pub mod construction;
pub mod search;

use std::ops::Range;

use covey_sql::error::{Error, Result, bail};
use covey_sql::types::array::{Array, Dimension};
use covey_sql::types::{Style, check_size, restyled};
use itertools::Itertools;

use super::declaration::Function;
use super::declaration::values::{AnyArray, AnyElement, AnyValue, Set};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("array_length", &|array: AnyArray, number: i32| {
        Some(dimension(&array, number)?.length as i32)
    }),
    &Function::row("array_lower", &|array: AnyArray, number: i32| {
        Some(dimension(&array, number)?.lower)
    }),
    &Function::row("array_upper", &|array: AnyArray, number: i32| {
        Some(dimension(&array, number)?.upper())
    }),
    &Function::row("array_ndims", &dimension_count),
    &Function::row("array_dims", &bounds_as_text),
    &Function::row("cardinality", &cardinality),
    &Function::row("unnest", &unnest),
    &Function::row("generate_subscripts", &|array: AnyArray, number: i32| {
        subscripts(array, number, false)
    }),
    &Function::row("generate_subscripts", &subscripts),
    &Function::row("trim_array", &trim),
    &Function::row(
        "array_to_string",
        &|array: AnyArray, delimiter: &str, style: &Style| join(array, delimiter, None, style),
    )
    .seldom_fails(),
    &Function::row("array_to_string", &join).seldom_fails(),
    &SUBSCRIPT,
    &SLICE,
];

/// Takes an array, and one subscript for each of its dimensions.
pub static SUBSCRIPT: Function = Function::row("subscript", &subscript).internal();

/// Takes an array, and a lower and an upper bound for each of its first dimensions.
pub static SLICE: Function = Function::row("slice", &slice).internal();

/// Finds a dimension by its number, which counts from 1.
fn dimension(AnyArray { array, .. }: &AnyArray, number: i32) -> Option<Dimension> {
    let index = usize::try_from(number).ok()?.checked_sub(1)?;
    array.dimensions.get(index).copied()
}

/// Gives the lower bound of an array that must have at most one dimension for this action.
fn only_lower_bound(array: &Array, action: &str) -> Result<i32> {
    match array.dimensions[..] {
        [] => Ok(1),
        [only] => Ok(only.lower),
        _ => Err(Error::unsupported(format_args!(
            "{action} multidimensional arrays"
        ))),
    }
}

fn dimension_count(AnyArray { array, .. }: AnyArray) -> Option<i32> {
    match array.dimensions.len() {
        0 => None,
        count => Some(count as i32),
    }
}

fn bounds_as_text(AnyArray { array, .. }: AnyArray) -> Option<String> {
    if array.dimensions.is_empty() {
        return None;
    }
    Some(array.dimensions.iter().join(""))
}

fn cardinality(AnyArray { array, .. }: AnyArray) -> i32 {
    array.elements.len() as i32
}

fn unnest(AnyArray { array, .. }: AnyArray) -> Set<Option<AnyElement>> {
    let elements = array.elements.into_iter();
    elements.map(|text| text.map(AnyElement)).collect()
}

fn subscripts(array: AnyArray, number: i32, is_reversed: bool) -> Set<i32> {
    let Some(dimension) = dimension(&array, number) else {
        return Set(Vec::new());
    };
    let subscripts = dimension.lower..=dimension.upper();
    if is_reversed {
        subscripts.rev().collect()
    } else {
        subscripts.collect()
    }
}

fn as_integer(value: &AnyValue) -> Option<i64> {
    value.text.as_ref()?.parse().ok()
}

fn subscript(AnyArray { array, .. }: AnyArray, subscripts: Vec<AnyValue>) -> Option<AnyElement> {
    if subscripts.len() != array.dimensions.len() {
        return None;
    }
    let mut index = 0;
    for (dimension, subscript) in array.dimensions.iter().zip(&subscripts) {
        let offset = as_integer(subscript)?.checked_sub(dimension.lower.into())?;
        let offset = usize::try_from(offset).ok()?;
        if offset >= dimension.length {
            return None;
        }
        index = index * dimension.length + offset;
    }
    array.elements.into_iter().nth(index)?.map(AnyElement)
}

fn slice(AnyArray { array, .. }: AnyArray, bounds: Vec<AnyValue>) -> Option<Array> {
    let bounds: Vec<_> = bounds.iter().map(as_integer).collect::<Option<_>>()?;
    Some(slice_between(&array, bounds.as_chunks().0))
}

/// `bounds` has the lower and the upper bound for each of the first dimensions.
fn slice_between(array: &Array, bounds: &[[i64; 2]]) -> Array {
    if bounds.len() > array.dimensions.len() {
        return Array::default();
    }
    let mut ranges = Vec::new();
    for (position, dimension) in array.dimensions.iter().enumerate() {
        ranges.push(match bounds.get(position) {
            Some(&[lower, upper]) => offsets_between(dimension, lower, upper),
            None => 0..dimension.length,
        });
    }
    if ranges.iter().any(Range::is_empty) {
        return Array::default();
    }
    let mut slice = Array::default();
    for range in &ranges {
        slice.dimensions.push(Dimension {
            lower: 1,
            length: range.len(),
        });
    }
    for offsets in ranges.into_iter().multi_cartesian_product() {
        let mut index = 0;
        for (offset, dimension) in offsets.iter().zip(&array.dimensions) {
            index = index * dimension.length + offset;
        }
        slice.elements.push(array.elements[index].clone());
    }
    slice
}

/// Gives the offsets of those subscripts from `lower` to `upper` that the dimension has.
fn offsets_between(dimension: &Dimension, lower: i64, upper: i64) -> Range<usize> {
    let offset = |subscript: i64| {
        let offset = subscript.saturating_sub(dimension.lower.into());
        offset.clamp(0, dimension.length as i64) as usize
    };
    offset(lower)..offset(upper.saturating_add(1))
}

fn trim(AnyArray { array, .. }: AnyArray, count: i32) -> Result<Array> {
    let first = array.dimensions.first();
    let lower = first.map_or(1, |first| first.lower.into());
    let length = first.map_or(0, |first| first.length as i64);
    let count = i64::from(count);
    if !(0..=length).contains(&count) {
        bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "number of elements to trim must be between 0 and {length}"
        );
    }
    let upper = lower + length - 1 - count;
    Ok(slice_between(&array, &[[lower, upper]]))
}

/// NULL elements are left out, unless there is a text for them.
fn join(
    AnyArray {
        array,
        element_type,
    }: AnyArray,
    delimiter: &str,
    null_text: Option<&str>,
    style: &Style,
) -> Result<String> {
    check_size(array.elements.len() * (delimiter.len() + null_text.map_or(0, str::len)))?;
    let mut texts = Vec::with_capacity(array.elements.len());
    for element in &array.elements {
        match (element, null_text) {
            (Some(text), _) => texts.push(restyled(text, element_type, style)?),
            (None, Some(null_text)) => texts.push(null_text.into()),
            (None, None) => {}
        }
    }
    Ok(texts.join(delimiter))
}
