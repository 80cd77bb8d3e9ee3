//! The aggregates that put their values one after another, in an array or in a string.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, UInt64Array};
use arrow::compute::take;
use covey_sql::error::{Result, bail};
use covey_sql::types::array::{ArrayLayout, ArraysBuilder, Dimension, check_dimensions};
use covey_sql::types::{SqlType, check_size, into_members};
use covey_storage::values::array::Arrays;

use super::rows::Groups;
use crate::functions::declaration::Batch;

pub(super) fn array_agg(batch: &Batch) -> Result<ArrayRef> {
    let groups = Groups::of(batch)?;
    let sql_type = groups.sql_type(0);
    if sql_type.element().is_some() {
        return stack_arrays(&groups);
    }
    let mut layout = ArrayLayout::default();
    let mut indices = Vec::new();
    groups.visit(|rows| {
        if rows.is_empty() {
            layout.push_null();
            return Ok(());
        }
        indices.extend(rows.iter().map(|&row| row as u64));
        layout.push_ordinary(rows.len())
    })?;
    let elements = take(groups.column(0), &UInt64Array::from(indices), None)?;
    layout.finish(into_members(&elements, sql_type)?)
}

/// Makes of each group's arrays one that has another dimension.
fn stack_arrays(groups: &Groups) -> Result<ArrayRef> {
    let arrays = Arrays::of(groups.column(0));
    let mut stacked = ArraysBuilder::new(vec![arrays.elements().clone()]);
    groups.visit(|rows| {
        if rows.is_empty() {
            stacked.push_null();
            return Ok(());
        }
        let dimensions = dimensions_of_stack(arrays, rows)?;
        for &row in rows {
            stacked.push_elements(0, arrays.range(row));
        }
        stacked.end_array(&dimensions)
    })?;
    stacked.finish()
}

fn dimensions_of_stack(arrays: Arrays, rows: &[usize]) -> Result<Vec<Dimension>> {
    let mut dimensions = arrays.dimensions(rows[0]);
    for &row in rows {
        if arrays.is_null(row) {
            bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays");
        }
        if dimensions.is_empty() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays");
        }
        if arrays.dimensions(row) != dimensions {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "cannot accumulate arrays of different dimensionality"
            );
        }
    }
    dimensions.insert(0, Dimension::starting_at_one(rows.len()));
    check_dimensions(&dimensions)?;
    Ok(dimensions)
}

/// Joins the texts or the bytes that are not NULL. Each but the first follows its row's delimiter.
pub(super) fn string_agg(batch: &Batch) -> Result<ArrayRef> {
    let groups = Groups::of(batch)?;
    let values = as_bytes(groups.column(0));
    let delimiters = as_bytes(groups.column(1));
    let mut results = BinaryViewBuilder::with_capacity(batch.row_count);
    let mut joined = Vec::new();
    groups.visit(|rows| {
        joined.clear();
        let mut has_value = false;
        for &row in rows.iter().filter(|&&row| values.is_valid(row)) {
            if has_value && delimiters.is_valid(row) {
                joined.extend_from_slice(delimiters.value(row));
            }
            joined.extend_from_slice(values.value(row));
            check_size(joined.len())?;
            has_value = true;
        }
        results.append_option(has_value.then_some(&joined));
        Ok(())
    })?;
    if batch.call.result_type() == SqlType::Bytes {
        return Ok(Arc::new(results.finish()));
    }
    Ok(Arc::new(results.finish().to_string_view()?))
}

fn as_bytes(column: &ArrayRef) -> BinaryViewArray {
    match column.as_string_view_opt() {
        Some(texts) => texts.clone().to_binary_view(),
        None => column.as_binary_view().clone(),
    }
}
