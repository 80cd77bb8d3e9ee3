//! Functions that compare an array's elements with other values.

use std::collections::HashSet;

use covey_sql::error::{Result, bail};
use covey_sql::types::array::Array;
use covey_sql::types::{check_size, key_of};

use super::only_lower_bound;
use crate::functions::declaration::Function;
use crate::functions::declaration::values::{AnyArray, AnyElement, IntegerArray};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row(
        "array_position",
        &|array: AnyArray, sought: Option<AnyElement>| first_position(array, sought, i32::MIN),
    )
    .seldom_fails(),
    &Function::row("array_position", &first_position).seldom_fails(),
    &Function::row("array_positions", &all_positions).seldom_fails(),
    &Function::row("array_remove", &remove).seldom_fails(),
    &Function::row("array_replace", &replace).seldom_fails(),
    &Function::row("width_bucket", &width_bucket),
    &Function::row("@>", &contains),
    &Function::row("<@", &|part: AnyArray, whole: AnyArray| {
        contains(whole, part)
    }),
    &Function::row("&&", &overlaps),
    &EQUALS_ANY,
    &MIN_ELEMENT,
    &MAX_ELEMENT,
    &HAS_NULL_ELEMENT,
];

/// Computes `value = ANY (array)`.
pub static EQUALS_ANY: Function = Function::row("equals_any", &equals_any)
    .seldom_fails()
    .internal();

pub static MIN_ELEMENT: Function = Function::row("min_element", &min_element).internal();
pub static MAX_ELEMENT: Function = Function::row("max_element", &max_element).internal();
pub static HAS_NULL_ELEMENT: Function = Function::row("has_null_element", &has_null).internal();

/// Says for each element whether it is the sought value. NULL matches NULL.
fn matches(array: &AnyArray, sought: Option<AnyElement>) -> Result<Vec<bool>> {
    let text = sought.map(|AnyElement(text)| text);
    let sought_key = key_of(text.as_deref(), array.element_type)?;
    let keys = array.sort_keys()?;
    Ok(keys.iter().map(|key| *key == sought_key).collect())
}

fn positions(source: AnyArray, sought: Option<AnyElement>) -> Result<Vec<i32>> {
    let lower = only_lower_bound(&source.array, "searching for elements in")?;
    let mut positions = Vec::new();
    for (is_match, position) in matches(&source, sought)?.into_iter().zip(lower..) {
        if is_match {
            positions.push(position);
        }
    }
    Ok(positions)
}

fn first_position(array: AnyArray, sought: Option<AnyElement>, start: i32) -> Result<Option<i32>> {
    let mut positions = positions(array, sought)?.into_iter();
    Ok(positions.find(|&position| position >= start))
}

fn all_positions(array: AnyArray, sought: Option<AnyElement>) -> Result<IntegerArray> {
    let positions = positions(array, sought)?.into_iter();
    let texts = positions.map(|position| Some(position.to_string()));
    Ok(IntegerArray(texts.collect()))
}

fn remove(source: AnyArray, unwanted: Option<AnyElement>) -> Result<Array> {
    let lower = only_lower_bound(&source.array, "removing elements from")?;
    let matches = matches(&source, unwanted)?;
    let mut kept = Vec::new();
    for (element, is_match) in source.array.elements.into_iter().zip(matches) {
        if !is_match {
            kept.push(element);
        }
    }
    Ok(Array::starting_at(lower, kept))
}

fn replace(source: AnyArray, old: Option<AnyElement>, new: Option<AnyElement>) -> Result<Array> {
    let matches = matches(&source, old)?;
    let new = new.map(|AnyElement(text)| text);
    check_size(matches.len() * new.as_ref().map_or(0, String::len))?;
    let mut array = source.array;
    for (element, is_match) in array.elements.iter_mut().zip(matches) {
        if is_match {
            element.clone_from(&new);
        }
    }
    Ok(array)
}

fn width_bucket(AnyElement(value): AnyElement, thresholds: AnyArray) -> Result<i32> {
    if thresholds.array.dimensions.len() > 1 {
        bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "thresholds must be one-dimensional array"
        );
    }
    if thresholds.array.elements.contains(&None) {
        bail!(
            NULL_VALUE_NOT_ALLOWED,
            "thresholds array must not contain NULLs"
        );
    }
    let key = key_of(Some(&value), thresholds.element_type)?;
    let threshold_keys = thresholds.sort_keys()?;
    Ok(threshold_keys.partition_point(|threshold| *threshold <= key) as i32)
}

/// Counts the elements of `part` that `whole` has too. NULL is in no array.
fn shared_count(whole: &AnyArray, part: &AnyArray) -> Result<usize> {
    let keys_of_whole: HashSet<_> = whole.sort_keys()?.into_iter().collect();
    let elements = part.sort_keys()?.into_iter().zip(&part.array.elements);
    let shared = elements.filter(|(key, text)| text.is_some() && keys_of_whole.contains(key));
    Ok(shared.count())
}

fn contains(whole: AnyArray, part: AnyArray) -> Result<bool> {
    Ok(shared_count(&whole, &part)? == part.array.elements.len())
}

fn overlaps(left: AnyArray, right: AnyArray) -> Result<bool> {
    Ok(shared_count(&right, &left)? > 0)
}

fn equals_any(value: Option<AnyElement>, source: AnyArray) -> Result<Option<bool>> {
    if source.array.elements.is_empty() {
        return Ok(Some(false));
    }
    if value.is_none() {
        return Ok(None);
    }
    if matches(&source, value)?.contains(&true) {
        return Ok(Some(true));
    }
    Ok(if has_null(source) { None } else { Some(false) })
}

/// Lists the elements that are not NULL, each after its sort key.
fn with_sort_keys(source: AnyArray) -> Result<impl Iterator<Item = (Vec<u8>, String)>> {
    let elements = source.sort_keys()?.into_iter().zip(source.array.elements);
    Ok(elements.filter_map(|(key, text)| Some((key, text?))))
}

fn min_element(array: AnyArray) -> Result<Option<AnyElement>> {
    let min = with_sort_keys(array)?.min();
    Ok(min.map(|(_, text)| AnyElement(text)))
}

fn max_element(array: AnyArray) -> Result<Option<AnyElement>> {
    let max = with_sort_keys(array)?.max();
    Ok(max.map(|(_, text)| AnyElement(text)))
}

fn has_null(AnyArray { array, .. }: AnyArray) -> bool {
    array.elements.contains(&None)
}
