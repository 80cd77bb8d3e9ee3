//! Operators and functions of JSON.
//!
//! Both types are kept as text. A function that both have is generic over `IS_BINARY`, which is
//! true for `jsonb`.

pub mod access;
pub(super) mod construction;
pub(super) mod containment;
pub mod conversion;
pub(super) mod modification;

use covey_sql::error::Result;
use covey_sql::types::json::{Node, normalized};

use super::declaration::values::OwnedJson;

/// Makes a result of text that already has the form of the result's type.
fn part<const IS_BINARY: bool>(text: &str) -> OwnedJson<IS_BINARY> {
    OwnedJson(text.trim_ascii().to_owned())
}

/// Makes a result of any JSON text.
pub(super) fn from_text<const IS_BINARY: bool>(text: String) -> Result<OwnedJson<IS_BINARY>> {
    if IS_BINARY {
        normalized(&text).map(OwnedJson)
    } else {
        Ok(OwnedJson(text))
    }
}

/// Gives a value as `->>` does: a string loses its quotes, and JSON's null becomes SQL's.
fn as_text(value: Option<&str>) -> Result<Option<String>> {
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

/// Gives the index in an array of `count` elements. A negative subscript counts from the end.
fn index_of(subscript: i32, count: usize) -> Option<usize> {
    let distance = subscript.unsigned_abs() as usize;
    if subscript < 0 {
        count.checked_sub(distance)
    } else {
        (distance < count).then_some(distance)
    }
}

/// Tests the text of a `jsonb`, which begins with no space.
fn is_scalar(text: &str) -> bool {
    !text.starts_with(['[', '{'])
}
