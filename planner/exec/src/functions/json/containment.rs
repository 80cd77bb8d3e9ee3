//! Tests what a `jsonb` contains.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use covey_sql::types::{SqlType, TEXT_ARRAY};
use covey_storage::values::array::Arrays;
use covey_storage::values::jsonb::{JsonArray, JsonObject, Jsonb, Node};

use super::value_at;
use crate::functions::declaration::{Batch, Function, Signature, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch("@>", OF_VALUES, |batch| Ok(test_containment(batch, 0, 1)))
        .with_aliases(&["jsonb_contains"]),
    &Function::batch("<@", OF_VALUES, |batch| Ok(test_containment(batch, 1, 0)))
        .with_aliases(&["jsonb_contained"]),
    &Function::batch("?", OF_KEY, |batch| Ok(test_key(batch))).with_aliases(&["jsonb_exists"]),
    &Function::batch("?|", OF_KEYS, |batch| Ok(test_keys(batch, Quantifier::Any)))
        .with_aliases(&["jsonb_exists_any"]),
    &Function::batch("?&", OF_KEYS, |batch| Ok(test_keys(batch, Quantifier::All)))
        .with_aliases(&["jsonb_exists_all"]),
];

const OF_VALUES: &[Signature] = &[signature(
    &[SqlType::Jsonb, SqlType::Jsonb],
    SqlType::Boolean,
)];
const OF_KEY: &[Signature] = &[signature(
    &[SqlType::Jsonb, SqlType::Text],
    SqlType::Boolean,
)];
const OF_KEYS: &[Signature] = &[signature(&[SqlType::Jsonb, TEXT_ARRAY], SqlType::Boolean)];

fn test_rows(batch: &Batch, test: impl Fn(usize) -> Option<bool>) -> ArrayRef {
    Arc::new((0..batch.row_count).map(test).collect::<BooleanArray>())
}

fn test_containment(batch: &Batch, whole_arg: usize, part_arg: usize) -> ArrayRef {
    let wholes = batch.args[whole_arg].as_binary_view();
    let parts = batch.args[part_arg].as_binary_view();
    test_rows(batch, |row| {
        let whole = Jsonb(value_at(wholes, row)?);
        let part = Jsonb(value_at(parts, row)?);
        Some(match whole.as_array() {
            // At the top level, an array also contains a scalar that it has.
            Some(array) if part.is_scalar() => any_element_contains(array, part),
            _ => contains(whole, part),
        })
    })
}

fn contains(whole: Jsonb, part: Jsonb) -> bool {
    if let Some(wanted) = part.as_object() {
        let object = whole.as_object();
        object.is_some_and(|object| object_contains(object, wanted))
    } else if let Some(wanted) = part.as_array() {
        let array = whole.as_array();
        array.is_some_and(|array| array_contains(array, wanted))
    } else {
        whole == part || are_equal_numbers(whole, part)
    }
}

/// Equal numbers differ in their bytes if they differ in their scales.
fn are_equal_numbers(left: Jsonb, right: Jsonb) -> bool {
    // This spares a string from being decoded.
    if left.kind() != "number" {
        return false;
    }
    match (left.node(), right.node()) {
        (Node::Number(left), Node::Number(right)) => left == right,
        _ => false,
    }
}

#[recursive::recursive]
fn object_contains(object: JsonObject, wanted: JsonObject) -> bool {
    let mut fields = wanted.iter();
    fields.all(|(key, part)| object.get(key).is_some_and(|value| contains(value, part)))
}

#[recursive::recursive]
fn array_contains(array: JsonArray, wanted: JsonArray) -> bool {
    wanted.iter().all(|part| any_element_contains(array, part))
}

fn any_element_contains(array: JsonArray, part: Jsonb) -> bool {
    array.iter().any(|element| contains(element, part))
}

/// Looks among an object's keys or an array's strings, or at a string itself.
fn has_key(value: Jsonb, key: &str) -> bool {
    if let Some(object) = value.as_object() {
        object.get(key).is_some()
    } else if let Some(array) = value.as_array() {
        array.iter().any(|element| element.as_str() == Some(key))
    } else {
        value.as_str() == Some(key)
    }
}

fn test_key(batch: &Batch) -> ArrayRef {
    let values = batch.args[0].as_binary_view();
    let keys = batch.args[1].as_string_view();
    test_rows(batch, |row| {
        Some(has_key(Jsonb(value_at(values, row)?), value_at(keys, row)?))
    })
}

#[derive(Clone, Copy)]
enum Quantifier {
    Any,
    All,
}

/// Keys that are NULL are passed over.
fn test_keys(batch: &Batch, quantifier: Quantifier) -> ArrayRef {
    let values = batch.args[0].as_binary_view();
    let arrays = Arrays::of(batch.args[1].as_ref());
    let keys = arrays.elements().as_string_view();
    test_rows(batch, |row| {
        let value = Jsonb(value_at(values, row)?);
        let index = row.min(arrays.row_count() - 1);
        if arrays.is_null(index) {
            return None;
        }
        let positions = arrays.range(index);
        let mut wanted = positions.filter_map(|position| value_at(keys, position));
        Some(match quantifier {
            Quantifier::Any => wanted.any(|key| has_key(value, key)),
            Quantifier::All => wanted.all(|key| has_key(value, key)),
        })
    })
}
