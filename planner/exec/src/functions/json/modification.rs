//! Makes a JSON value that differs from another in some of its parts.

use std::borrow::Cow;
use std::collections::HashSet;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::Style;
use covey_sql::types::json::{BinaryWriter, Node, check_limits, deeper, quoted};
use covey_storage::values::jsonb::Jsonb;
use itertools::Itertools;

use super::owned_jsonb;
use super::path_change::{Change, PathChange, array_bytes, object_bytes};
use crate::functions::declaration::values::{AnyValue, Json, OwnedJson, OwnedJsonb, TextArray};
use crate::functions::declaration::{Function, NamedParameter};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("||", &concatenate).with_aliases(&["jsonb_concat"]),
    &Function::row("-", &delete_key).with_aliases(&["jsonb_delete"]),
    &Function::row("-", &delete_keys).with_aliases(&["jsonb_delete"]),
    &Function::row("-", &delete_element).with_aliases(&["jsonb_delete"]),
    &Function::row("#-", &delete_path).with_aliases(&["jsonb_delete_path"]),
    &Function::row("jsonb_set", &set).with_named_parameters(&[
        NamedParameter::required("jsonb_in"),
        NamedParameter::required("path"),
        NamedParameter::required("replacement"),
        NamedParameter::optional("create_if_missing", "true"),
    ]),
    &Function::row("jsonb_set_lax", &set_lax).with_named_parameters(&[
        NamedParameter::required("jsonb_in"),
        NamedParameter::required("path"),
        NamedParameter::required("replacement"),
        NamedParameter::optional("create_if_missing", "true"),
        NamedParameter::optional("null_value_treatment", "use_json_null"),
    ]),
    &Function::row("jsonb_insert", &insert).with_named_parameters(&[
        NamedParameter::required("jsonb_in"),
        NamedParameter::required("path"),
        NamedParameter::required("replacement"),
        NamedParameter::optional("insert_after", "false"),
    ]),
    &Function::row("json_strip_nulls", &json_strip_nulls),
    &Function::row("jsonb_strip_nulls", &jsonb_strip_nulls),
    &JSONB_ASSIGN,
];

/// Computes `SET j[a][b] = v`. It takes `j`, then `v`, and then each subscript as an integer or as
/// text.
pub static JSONB_ASSIGN: Function = Function::row("jsonb_assign", &assign).internal();

fn within_limits(bytes: Vec<u8>) -> Result<OwnedJsonb> {
    check_limits(Jsonb(&bytes))?;
    Ok(OwnedJsonb(bytes))
}

fn concatenate(left: Jsonb, right: Jsonb) -> Result<OwnedJsonb> {
    within_limits(match (left.as_object(), right.as_object()) {
        (Some(first), Some(second)) => object_bytes(first.iter().chain(second.iter()).collect()),
        _ => array_bytes(&[as_elements(left), as_elements(right)].concat()),
    })
}

/// Anything but an array counts as an array of itself.
fn as_elements(value: Jsonb<'_>) -> Vec<Jsonb<'_>> {
    match value.as_array() {
        Some(array) => array.iter().collect(),
        None => vec![value],
    }
}

fn flat(TextArray(array): TextArray) -> Result<Vec<Option<String>>> {
    if array.dimensions.len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    Ok(array.elements)
}

fn delete_key(value: Jsonb, key: &str) -> Result<OwnedJsonb> {
    without_keys(value, |candidate| candidate == key)
}

fn delete_keys(value: Jsonb, keys: TextArray) -> Result<OwnedJsonb> {
    let keys: HashSet<String> = flat(keys)?.into_iter().flatten().collect();
    without_keys(value, |candidate| keys.contains(candidate))
}

/// An array loses the strings that are equal to the keys.
fn without_keys(value: Jsonb, is_deleted: impl Fn(&str) -> bool) -> Result<OwnedJsonb> {
    if let Some(object) = value.as_object() {
        let kept = object.iter().filter(|(key, _)| !is_deleted(key));
        return Ok(OwnedJsonb(object_bytes(kept.collect())));
    }
    let Some(array) = value.as_array() else {
        bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar");
    };
    let kept = array
        .iter()
        .filter(|element| !element.as_str().is_some_and(&is_deleted));
    Ok(OwnedJsonb(array_bytes(&kept.collect_vec())))
}

fn delete_element(value: Jsonb, subscript: i32) -> Result<OwnedJsonb> {
    if value.is_scalar() {
        bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar");
    }
    if value.as_object().is_some() {
        bail!(
            INVALID_PARAMETER_VALUE,
            "cannot delete from object using integer index"
        );
    }
    change_path(value, &[Some(subscript.to_string())], Change::Delete)
}

fn delete_path(value: Jsonb, path: TextArray) -> Result<OwnedJsonb> {
    change_path(value, &flat(path)?, Change::Delete)
}

fn set(value: Jsonb, path: TextArray, new: Jsonb, creates: bool) -> Result<OwnedJsonb> {
    let change = if creates {
        Change::Set(new)
    } else {
        Change::Replace(new)
    };
    change_path(value, &flat(path)?, change)
}

fn set_lax(
    value: Jsonb,
    path: TextArray,
    new: Option<Jsonb>,
    creates: bool,
    null_treatment: Option<&str>,
) -> Result<OwnedJsonb> {
    match (new, null_treatment) {
        (Some(new), Some(_)) => set(value, path, new, creates),
        (None, Some("use_json_null")) => set(value, path, Jsonb::NULL, creates),
        (None, Some("delete_key")) => delete_path(value, path),
        (None, Some("return_target")) => Ok(owned_jsonb(value)),
        (None, Some("raise_exception")) => {
            bail!(NULL_VALUE_NOT_ALLOWED, "JSON value must not be null")
        }
        _ => Err(unknown_null_treatment()),
    }
}

fn unknown_null_treatment() -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(
        "null_value_treatment must be \"delete_key\", \"return_target\", \"use_json_null\", \
         or \"raise_exception\"",
    )
}

fn insert(value: Jsonb, path: TextArray, new: Jsonb, is_after: bool) -> Result<OwnedJsonb> {
    let change = if is_after {
        Change::InsertAfter(new)
    } else {
        Change::InsertBefore(new)
    };
    change_path(value, &flat(path)?, change)
}

fn change_path(value: Jsonb, path: &[Option<String>], change: Change) -> Result<OwnedJsonb> {
    if value.is_scalar() {
        let action = match change {
            Change::Delete => "delete",
            _ => "set",
        };
        bail!(INVALID_PARAMETER_VALUE, "cannot {action} path in scalar");
    }
    let is_empty = value == Jsonb::EMPTY_ARRAY || value == Jsonb::EMPTY_OBJECT;
    if is_empty && change.value_for_missing().is_none() {
        return Ok(owned_jsonb(value));
    }
    within_limits(PathChange { path, change }.apply(value, 0)?)
}

fn assign(
    value: Option<Jsonb>,
    new: Option<Jsonb>,
    subscripts: Vec<AnyValue>,
) -> Result<OwnedJsonb> {
    let mut path = Vec::with_capacity(subscripts.len());
    for subscript in &subscripts {
        if subscript.is_null() {
            bail!(
                NULL_VALUE_NOT_ALLOWED,
                "jsonb subscript in assignment must not be null"
            );
        }
        path.push(subscript.shown(&Style::STORED)?.map(Cow::into_owned));
    }
    // NULL counts as an empty container, of the kind that the first subscript needs.
    let value = match (value, subscripts.first()) {
        (Some(value), _) => value,
        (None, Some(first)) if first.sql_type.is_integer() => Jsonb::EMPTY_ARRAY,
        (None, _) => Jsonb::EMPTY_OBJECT,
    };
    let assignment = PathChange {
        path: &path,
        change: Change::Assign(new.unwrap_or(Jsonb::NULL)),
    };
    within_limits(assignment.apply(value, 0)?)
}

fn json_strip_nulls(Json(text): Json) -> Result<OwnedJson> {
    without_null_fields(text, 0).map(OwnedJson)
}

#[recursive::recursive]
fn without_null_fields(text: &str, depth: usize) -> Result<String> {
    let mut members = Vec::new();
    match Node::of(text)? {
        Node::Array(values) => {
            for value in values {
                members.push(without_null_fields(value, deeper(depth)?)?);
            }
            Ok(format!("[{}]", members.join(",")))
        }
        Node::Object(fields) => {
            for (key, value) in fields.into_iter().filter(|(_, value)| *value != "null") {
                let value = without_null_fields(value, deeper(depth)?)?;
                members.push(format!("{}:{value}", quoted(&key)));
            }
            Ok(format!("{{{}}}", members.join(",")))
        }
        _ => Ok(text.trim_ascii().into()),
    }
}

fn jsonb_strip_nulls(value: Jsonb) -> Result<OwnedJsonb> {
    let mut bytes = Vec::new();
    push_without_null_fields(&mut BinaryWriter::new(&mut bytes), value)?;
    Ok(OwnedJsonb(bytes))
}

#[recursive::recursive]
fn push_without_null_fields(writer: &mut BinaryWriter, value: Jsonb) -> Result<()> {
    if let Some(array) = value.as_array() {
        writer.open()?;
        for element in array.iter() {
            push_without_null_fields(writer, element)?;
        }
        writer.close_array()
    } else if let Some(object) = value.as_object() {
        writer.open()?;
        for (key, member) in object.iter().filter(|(_, member)| !member.is_null()) {
            writer.push_string(key)?;
            push_without_null_fields(writer, member)?;
        }
        writer.close_object()
    } else {
        writer.push(value)
    }
}
