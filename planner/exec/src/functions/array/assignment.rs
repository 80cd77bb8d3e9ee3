//! Gives an array new values for an element or a slice, as `SET a[i] = …` does.
//!
//! NULL counts as an empty array, which takes its bounds from the subscripts. An array of one
//! dimension grows to reach them, with NULL in the gap. Any other must have them already.

use std::ops::{Range, RangeInclusive};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::array::{ArraysBuilder, Dimension, check_dimensions, check_element_count};

use super::arguments::{arrays_of, as_elements, integer_at, valid_index};
use super::construction::wrong_subscript_count;
use super::region::{element_count, offsets_between, runs};
use crate::functions::declaration::{Batch, Failure, Function, NullHandling};

pub(crate) static FUNCTIONS: &[&Function] = &[&ASSIGN_ELEMENT, &ASSIGN_SLICE];

/// Takes an array, the new element, and an `integer` subscript for each dimension.
pub static ASSIGN_ELEMENT: Function = Function::batch("assign_element", &[], assign_element)
    .with_null_handling(NullHandling::NeverNull)
    .with_failure(Failure::OnOrdinaryValues)
    .internal();

/// Takes an array, an array of new elements, and a lower and an upper `bigint` bound for each of
/// the first dimensions.
pub static ASSIGN_SLICE: Function = Function::batch("assign_slice", &[], assign_slice)
    .with_null_handling(NullHandling::NeverNull)
    .with_failure(Failure::OnOrdinaryValues)
    .internal();

/// Stands for a bound that is left out. No subscript is this low.
pub const OMITTED_BOUND: i64 = i64::MIN;

/// The builder's sources are the old elements and the new ones.
const OLD: usize = 0;
const NEW: usize = 1;

/// The first and the last subscript that are assigned in one dimension.
type Bounds = RangeInclusive<i64>;

/// One array before the assignment.
#[derive(Default)]
struct OldArray {
    dimensions: Vec<Dimension>,
    elements: Range<usize>,
}

impl OldArray {
    fn of_row(batch: &Batch, row: usize) -> Self {
        let arrays = arrays_of(batch, 0);
        match valid_index(batch, 0, row) {
            Some(array) => Self {
                dimensions: arrays.dimensions(array),
                elements: arrays.range(array),
            },
            None => Self::default(),
        }
    }

    /// Gives the dimensions that the array has once these subscripts are assigned.
    fn grown(&self, bounds: &[Bounds]) -> Result<Vec<Dimension>> {
        let dimensions = match (&self.dimensions[..], bounds) {
            ([], _) => bounds.iter().map(spanning).collect::<Result<_>>()?,
            ([only], [bounds]) => {
                let lower = i64::from(only.lower).min(*bounds.start());
                let upper = i64::from(only.upper()).max(*bounds.end());
                vec![spanning(&(lower..=upper))?]
            }
            (dimensions, _) => {
                for (dimension, bounds) in dimensions.iter().zip(bounds) {
                    let is_before = *bounds.start() < i64::from(dimension.lower);
                    if is_before || *bounds.end() > i64::from(dimension.upper()) {
                        bail!(ARRAY_SUBSCRIPT_ERROR, "array subscript out of range");
                    }
                }
                dimensions.to_vec()
            }
        };
        check_element_count(element_count(&dimensions))?;
        check_dimensions(&dimensions)?;
        Ok(dimensions)
    }

    /// Builds the array with new elements between bounds, which it has for each dimension.
    fn assign(
        &self,
        builder: &mut ArraysBuilder,
        bounds: &[Bounds],
        mut new: Range<usize>,
    ) -> Result<()> {
        let dimensions = self.grown(bounds)?;
        let count = element_count(&dimensions);
        if count == 0 {
            return builder.end_ordinary();
        }
        let mut region = Vec::with_capacity(bounds.len());
        for (&dimension, bounds) in dimensions.iter().zip(bounds) {
            region.push(offsets_between(dimension, *bounds.start(), *bounds.end()));
        }
        let shift = match self.dimensions[..] {
            [only] => only.lower.abs_diff(dimensions[0].lower) as usize,
            _ => 0,
        };
        let mut written_count = 0;
        for run in runs(&dimensions, &region) {
            if run.len() > new.len() {
                bail!(ARRAY_SUBSCRIPT_ERROR, "source array too small");
            }
            self.keep(builder, written_count..run.start, shift);
            builder.push_elements(NEW, new.start..new.start + run.len());
            new.start += run.len();
            written_count = run.end;
        }
        self.keep(builder, written_count..count, shift);
        builder.end_array(&dimensions)
    }

    /// Fills offsets that are not assigned. The old elements start at the offset `shift`.
    fn keep(&self, builder: &mut ArraysBuilder, offsets: Range<usize>, shift: usize) {
        for offset in offsets {
            match offset.checked_sub(shift) {
                Some(old) if old < self.elements.len() => {
                    builder.push_element(OLD, self.elements.start + old);
                }
                _ => builder.push_null_element(),
            }
        }
    }
}

fn spanning(bounds: &Bounds) -> Result<Dimension> {
    let Ok(length) = usize::try_from(bounds.end() - bounds.start() + 1) else {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "an array cannot have a negative length"
        );
    };
    let lower = *bounds.start() as i32;
    Ok(Dimension { lower, length })
}

fn null_subscript() -> Error {
    SqlState::NULL_VALUE_NOT_ALLOWED.error("array subscript in assignment must not be null")
}

fn assign_element(batch: &Batch) -> Result<ArrayRef> {
    let old_elements = arrays_of(batch, 0).elements().clone();
    let mut builder = ArraysBuilder::new(vec![old_elements, as_elements(batch, 1)?]);
    let mut bounds = Vec::new();
    for row in 0..batch.row_count {
        bounds.clear();
        for arg in 2..batch.args.len() {
            let subscript = i64::from(integer_at(batch, arg, row).ok_or_else(null_subscript)?);
            bounds.push(subscript..=subscript);
        }
        let old = OldArray::of_row(batch, row);
        if !old.dimensions.is_empty() && old.dimensions.len() != bounds.len() {
            return Err(wrong_subscript_count());
        }
        let new = batch.index(1, row);
        old.assign(&mut builder, &bounds, new..new + 1)?;
    }
    builder.finish()
}

fn assign_slice(batch: &Batch) -> Result<ArrayRef> {
    let old_elements = arrays_of(batch, 0).elements().clone();
    let sources = arrays_of(batch, 1);
    let mut builder = ArraysBuilder::new(vec![old_elements, sources.elements().clone()]);
    for row in 0..batch.row_count {
        let written = written_bounds(batch, row)?;
        let old = OldArray::of_row(batch, row);
        if let Some(source) = valid_index(batch, 1, row) {
            let bounds = complete_bounds(written, &old.dimensions)?;
            old.assign(&mut builder, &bounds, sources.range(source))?;
        } else {
            // Assigning NULL to a slice changes no element.
            builder.push_elements(OLD, old.elements);
            builder.end_array(&old.dimensions)?;
        }
    }
    builder.finish()
}

fn written_bounds(batch: &Batch, row: usize) -> Result<Vec<Bounds>> {
    let bound = |arg: usize| -> Result<i64> {
        let index = valid_index(batch, arg, row).ok_or_else(null_subscript)?;
        Ok(batch.args[arg].as_primitive::<Int64Type>().value(index))
    };
    let mut bounds = Vec::new();
    for arg in (2..batch.args.len()).step_by(2) {
        bounds.push(bound(arg)?..=bound(arg + 1)?);
    }
    Ok(bounds)
}

/// Puts the array's own bounds in place of those that are left out.
fn complete_bounds(mut bounds: Vec<Bounds>, dimensions: &[Dimension]) -> Result<Vec<Bounds>> {
    if dimensions.is_empty() {
        let is_open = |bounds: &Bounds| [*bounds.start(), *bounds.end()].contains(&OMITTED_BOUND);
        if bounds.iter().any(is_open) {
            return Err(SqlState::ARRAY_SUBSCRIPT_ERROR
                .error("array slice subscript must provide both boundaries")
                .with_detail("An array that is empty or NULL has no bounds of its own."));
        }
        return Ok(bounds);
    }
    if bounds.len() > dimensions.len() {
        return Err(wrong_subscript_count());
    }
    bounds.resize(dimensions.len(), OMITTED_BOUND..=OMITTED_BOUND);
    let or_default = |bound: i64, default: i32| match bound {
        OMITTED_BOUND => i64::from(default),
        _ => bound,
    };
    for (bounds, dimension) in bounds.iter_mut().zip(dimensions) {
        let lower = or_default(*bounds.start(), dimension.lower);
        let upper = or_default(*bounds.end(), dimension.upper());
        if upper < lower {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "upper bound cannot be less than lower bound"
            );
        }
        *bounds = lower..=upper;
    }
    Ok(bounds)
}
