//! Operators and functions of JSON. Those of `json` work on its text, and those of `jsonb` on its
//! binary form.

pub mod access;
pub(super) mod comparison;
pub(super) mod construction;
pub(super) mod containment;
pub mod conversion;
pub(super) mod expansion;
pub mod modification;
mod path_change;
pub mod records;
pub(super) mod text_access;
mod typed_columns;

use arrow::array::{Array, GenericByteViewArray};
use arrow::datatypes::ByteViewType;
use covey_sql::error::Result;
use covey_sql::types::json::{Node, binary_as_text};
use covey_storage::values::jsonb::Jsonb;

use super::declaration::values::{OwnedJson, OwnedJsonb};

fn owned_json(text: &str) -> OwnedJson {
    OwnedJson(text.trim_ascii().to_owned())
}

fn owned_jsonb(value: Jsonb) -> OwnedJsonb {
    OwnedJsonb(value.0.to_vec())
}

/// Gives a `json` as `->>` does: a string loses its quotes, and JSON's null becomes SQL's.
fn json_as_text(value: Option<&str>) -> Result<Option<String>> {
    let text = match value.map(str::trim_ascii) {
        None | Some("null") => return Ok(None),
        Some(text) => text,
    };
    if text.starts_with('"')
        && let Node::String(unquoted) = Node::of(text)?
    {
        return Ok(Some(unquoted));
    }
    Ok(Some(text.into()))
}

/// Gives a `jsonb` as `->>` does.
fn jsonb_as_text(value: Jsonb) -> Option<String> {
    match value.as_str() {
        Some(text) => Some(text.into()),
        None if value.is_null() => None,
        None => Some(binary_as_text(value)),
    }
}

/// Gives the index in an array of `count` elements. A negative subscript counts from the end.
fn index_of(subscript: i32, count: usize) -> Option<usize> {
    let distance = subscript.unsigned_abs() as usize;
    if subscript < 0 {
        count.checked_sub(distance)
    } else {
        (distance < count).then_some(distance)
    }
}

/// Reads a step of a path as an array's subscript.
fn subscript_of(step: &str) -> Option<i32> {
    step.trim_ascii_start().parse().ok()
}

/// Gives a row's value of a kernel's argument, unless it is NULL. A constant has one element.
#[inline]
fn value_at<T: ByteViewType>(arg: &GenericByteViewArray<T>, row: usize) -> Option<&T::Native> {
    let index = row.min(arg.len() - 1);
    arg.is_valid(index).then(|| arg.value(index))
}
