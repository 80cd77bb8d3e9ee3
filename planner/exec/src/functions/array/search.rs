//! Functions that compare an array's elements with other values.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array as _, ArrayRef, BooleanBuilder, Int32Array, Int32Builder};
use arrow::datatypes::Int32Type;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType::{Boolean, Integer};
use covey_sql::types::array::{ArrayLayout, ArraysBuilder, Dimension};
use covey_sql::types::from_members;
use covey_storage::values::array::Arrays;

use super::arguments::{
    arrays_of, as_elements, end_with_shape_of, integer_at, only_lower_bound, valid_index,
};
use super::construction::INTEGER_ARRAY;
use super::keys::{KeyedArrays, Keys, Membership};
use crate::functions::declaration::NullHandling::{Custom, PropagatesAndAdds};
use crate::functions::declaration::Parameter::{Array, Element, Is};
use crate::functions::declaration::{Batch, Failure, Function, Returns, Signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch("array_position", POSITION, first_position).with_null_handling(Custom),
    &Function::batch("array_positions", POSITIONS, all_positions).with_null_handling(Custom),
    &Function::batch("array_remove", REMOVE, remove).with_null_handling(Custom),
    &Function::batch("array_replace", REPLACE, replace).with_null_handling(Custom),
    &Function::batch("width_bucket", BUCKET, width_bucket).with_failure(Failure::OnOrdinaryValues),
    &Function::batch("@>", COMPARE, |batch| contains(batch, 0, 1)),
    &Function::batch("<@", COMPARE, |batch| contains(batch, 1, 0)),
    &Function::batch("&&", COMPARE, overlaps),
    &EQUALS_ANY,
    &MIN_ELEMENT,
    &MAX_ELEMENT,
    &HAS_NULL_ELEMENT,
];

/// Computes `value = ANY (array)`.
pub static EQUALS_ANY: Function = Function::batch("equals_any", MEMBERSHIP, equals_any)
    .with_null_handling(Custom)
    .internal();

pub static MIN_ELEMENT: Function = Function::batch("min_element", EXTREME, min_element)
    .with_null_handling(PropagatesAndAdds)
    .internal();
pub static MAX_ELEMENT: Function = Function::batch("max_element", EXTREME, max_element)
    .with_null_handling(PropagatesAndAdds)
    .internal();
pub static HAS_NULL_ELEMENT: Function =
    Function::batch("has_null_element", TEST, has_null_element).internal();

const POSITION: &[Signature] = &[
    Signature::general(&[Array, Element], Returns::Is(Integer)),
    Signature::general(&[Array, Element, Is(Integer)], Returns::Is(Integer)),
];
const POSITIONS: &[Signature] = &[Signature::general(
    &[Array, Element],
    Returns::Is(INTEGER_ARRAY),
)];
const REMOVE: &[Signature] = &[Signature::general(&[Array, Element], Returns::Array)];
const REPLACE: &[Signature] = &[Signature::general(
    &[Array, Element, Element],
    Returns::Array,
)];
const BUCKET: &[Signature] = &[Signature::general(&[Element, Array], Returns::Is(Integer))];
const COMPARE: &[Signature] = &[Signature::general(&[Array, Array], Returns::Is(Boolean))];
const MEMBERSHIP: &[Signature] = &[Signature::general(&[Element, Array], Returns::Is(Boolean))];
const EXTREME: &[Signature] = &[Signature::general(&[Array], Returns::Element)];
const TEST: &[Signature] = &[Signature::general(&[Array], Returns::Is(Boolean))];

/// A call that seeks its second argument in its first. NULL matches NULL.
struct Search<'a> {
    batch: &'a Batch<'a>,
    source: KeyedArrays,
    sought: Keys,
}

impl<'a> Search<'a> {
    fn new(batch: &'a Batch<'a>) -> Result<Self> {
        Ok(Self {
            batch,
            source: KeyedArrays::of_argument(batch, 0)?,
            sought: Keys::of_argument(batch, 1)?,
        })
    }

    /// Says whether the element at an index is what a row seeks.
    #[inline]
    fn is_match(&self, row: usize, index: usize) -> bool {
        self.source.keys.get(index) == self.sought.get(self.batch.index(1, row))
    }

    /// Lists the subscripts of the elements that a row seeks.
    fn positions(&self, arrays: Arrays, row: usize) -> Result<impl Iterator<Item = i32>> {
        let array = self.batch.index(0, row);
        let lower = lower_bound_for("searching for elements in", arrays, array)?;
        let range = arrays.range(array);
        let start = range.start;
        let matches = range.filter(move |&index| self.is_match(row, index));
        Ok(matches.map(move |index| lower + (index - start) as i32))
    }
}

/// Gives the lower bound of an array that must have at most one dimension for this action.
fn lower_bound_for(action: &str, arrays: Arrays, row: usize) -> Result<i32> {
    only_lower_bound(arrays, row)
        .ok_or_else(|| Error::unsupported(format_args!("{action} multidimensional arrays")))
}

fn first_position(batch: &Batch) -> Result<ArrayRef> {
    let search = Search::new(batch)?;
    let arrays = search.source.arrays();
    let mut firsts = Int32Builder::with_capacity(batch.row_count);
    for row in 0..batch.row_count {
        if valid_index(batch, 0, row).is_none_or(|array| arrays.range(array).is_empty()) {
            firsts.append_null();
            continue;
        }
        let mut positions = search.positions(arrays, row)?;
        let start = initial_position(batch, row)?;
        firsts.append_option(positions.find(|&position| position >= start));
    }
    Ok(Arc::new(firsts.finish()))
}

fn initial_position(batch: &Batch, row: usize) -> Result<i32> {
    if batch.args.len() < 3 {
        return Ok(i32::MIN);
    }
    match integer_at(batch, 2, row) {
        Some(start) => Ok(start),
        None => bail!(NULL_VALUE_NOT_ALLOWED, "initial position must not be null"),
    }
}

fn all_positions(batch: &Batch) -> Result<ArrayRef> {
    let search = Search::new(batch)?;
    let arrays = search.source.arrays();
    let mut layout = ArrayLayout::default();
    let mut positions = Vec::new();
    for row in 0..batch.row_count {
        if valid_index(batch, 0, row).is_none() {
            layout.push_null();
            continue;
        }
        let start = positions.len();
        positions.extend(search.positions(arrays, row)?);
        layout.push_ordinary(positions.len() - start)?;
    }
    layout.finish(Arc::new(Int32Array::from(positions)))
}

fn remove(batch: &Batch) -> Result<ArrayRef> {
    let search = Search::new(batch)?;
    let arrays = search.source.arrays();
    let mut builder = ArraysBuilder::new(vec![arrays.elements().clone()]);
    for row in 0..batch.row_count {
        let Some(array) = valid_index(batch, 0, row) else {
            builder.push_null();
            continue;
        };
        let lower = lower_bound_for("removing elements from", arrays, array)?;
        let mut length = 0;
        for index in arrays.range(array) {
            if !search.is_match(row, index) {
                builder.push_element(0, index);
                length += 1;
            }
        }
        builder.end_array(&[Dimension { lower, length }])?;
    }
    builder.finish()
}

fn replace(batch: &Batch) -> Result<ArrayRef> {
    let search = Search::new(batch)?;
    let arrays = search.source.arrays();
    let replacements = as_elements(batch, 2)?;
    let mut builder = ArraysBuilder::new(vec![arrays.elements().clone(), replacements]);
    for row in 0..batch.row_count {
        let Some(array) = valid_index(batch, 0, row) else {
            builder.push_null();
            continue;
        };
        let replacement = batch.index(2, row);
        for index in arrays.range(array) {
            if search.is_match(row, index) {
                builder.push_element(1, replacement);
            } else {
                builder.push_element(0, index);
            }
        }
        end_with_shape_of(&mut builder, arrays, array)?;
    }
    builder.finish()
}

fn has_null(arrays: Arrays, row: usize) -> bool {
    let elements = arrays.elements();
    elements.null_count() > 0 && arrays.range(row).any(|index| elements.is_null(index))
}

fn width_bucket(batch: &Batch) -> Result<ArrayRef> {
    let values = Keys::of_argument(batch, 0)?;
    let thresholds = KeyedArrays::of_argument(batch, 1)?;
    let arrays = thresholds.arrays();
    batch.map::<Int32Type>(|row| {
        let array = row.index(1);
        check_thresholds(arrays, array)?;
        let value = values.get(row.index(0));
        let is_reached = |index| thresholds.keys.get(index) <= value;
        Ok(leading_count(arrays.range(array), is_reached) as i32)
    })
}

fn check_thresholds(arrays: Arrays, row: usize) -> Result<()> {
    if only_lower_bound(arrays, row).is_none() {
        bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "thresholds must be one-dimensional array"
        );
    }
    if has_null(arrays, row) {
        bail!(
            NULL_VALUE_NOT_ALLOWED,
            "thresholds array must not contain NULLs"
        );
    }
    Ok(())
}

/// Counts the indices at the start of a range for which a predicate holds, by binary search.
fn leading_count(mut range: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let first = range.start;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if holds(middle) {
            range.start = middle + 1;
        } else {
            range.end = middle;
        }
    }
    range.start - first
}

/// No array contains NULL.
fn contains(batch: &Batch, whole_arg: usize, part_arg: usize) -> Result<ArrayRef> {
    let wholes = KeyedArrays::of_argument(batch, whole_arg)?;
    let parts = KeyedArrays::of_argument(batch, part_arg)?;
    let part_arrays = parts.arrays();
    let mut membership = Membership::new(&wholes);
    batch.map_to_boolean(|row| {
        let whole = row.index(whole_arg);
        let indices = part_arrays.range(row.index(part_arg));
        let mut keys = indices.map(|index| parts.keys.get(index));
        let has_all = keys.all(|key| key.is_some() && membership.contains(whole, key));
        Ok(Some(has_all))
    })
}

fn overlaps(batch: &Batch) -> Result<ArrayRef> {
    // A constant is the side to look in, since it is indexed only once.
    let is_right_constant = batch.args[1].len() < batch.row_count;
    let (searched_arg, probing_arg) = if is_right_constant { (1, 0) } else { (0, 1) };
    let searched = KeyedArrays::of_argument(batch, searched_arg)?;
    let probing = KeyedArrays::of_argument(batch, probing_arg)?;
    let probing_arrays = probing.arrays();
    let mut membership = Membership::new(&searched);
    batch.map_to_boolean(|row| {
        let array = row.index(searched_arg);
        let indices = probing_arrays.range(row.index(probing_arg));
        let mut keys = indices.map(|index| probing.keys.get(index));
        let has_any = keys.any(|key| key.is_some() && membership.contains(array, key));
        Ok(Some(has_any))
    })
}

fn equals_any(batch: &Batch) -> Result<ArrayRef> {
    let values = Keys::of_argument(batch, 0)?;
    let source = KeyedArrays::of_argument(batch, 1)?;
    let arrays = source.arrays();
    let has_null_elements = arrays.elements().null_count() > 0;
    let mut membership = Membership::new(&source);
    let mut outcomes = BooleanBuilder::with_capacity(batch.row_count);
    for row in 0..batch.row_count {
        let value = values.get(batch.index(0, row));
        let array = batch.index(1, row);
        let outcome = if arrays.is_null(array) {
            None
        } else if value.is_none() {
            arrays.range(array).is_empty().then_some(false)
        } else if membership.contains(array, value) {
            Some(true)
        } else if has_null_elements && membership.contains(array, None) {
            None
        } else {
            Some(false)
        };
        outcomes.append_option(outcome);
    }
    Ok(Arc::new(outcomes.finish()))
}

fn min_element(batch: &Batch) -> Result<ArrayRef> {
    extreme_element(batch, Ordering::Less)
}

fn max_element(batch: &Batch) -> Result<ArrayRef> {
    extreme_element(batch, Ordering::Greater)
}

/// Finds the element of each array that is in this order to the others. NULL is left out.
fn extreme_element(batch: &Batch, wanted: Ordering) -> Result<ArrayRef> {
    let source = KeyedArrays::of_argument(batch, 0)?;
    let arrays = source.arrays();
    let mut builder = ArraysBuilder::new(vec![arrays.elements().clone()]);
    for row in 0..batch.row_count {
        let mut extreme = None;
        for index in arrays.range(row) {
            if let Some(key) = source.keys.get(index)
                && extreme.is_none_or(|(best, _)| key.cmp(&best) == wanted)
            {
                extreme = Some((key, index));
            }
        }
        match extreme {
            Some((_, index)) => builder.push_element(0, index),
            None => builder.push_null_element(),
        }
        builder.end_ordinary()?;
    }
    let extremes = builder.finish()?;
    from_members(Arrays::of(&extremes).elements(), batch.call.result_type())
}

fn has_null_element(batch: &Batch) -> Result<ArrayRef> {
    let arrays = arrays_of(batch, 0);
    batch.map_to_boolean(|row| Ok(Some(has_null(arrays, row.index(0)))))
}
