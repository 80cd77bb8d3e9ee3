//! Makes a JSON value that differs from another in some of its parts.

use covey_sql::error::{Result, bail};
use covey_sql::types::json::{Node, array, deeper, object, quoted};
use itertools::Itertools;

use super::{from_text, index_of, is_scalar, part};
use crate::functions::declaration::values::{JSON, JSONB, Json, OwnedJson, TextArray};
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
    &Function::row("jsonb_insert", &insert).with_named_parameters(&[
        NamedParameter::required("jsonb_in"),
        NamedParameter::required("path"),
        NamedParameter::required("replacement"),
        NamedParameter::optional("insert_after", "false"),
    ]),
    &Function::row("json_strip_nulls", &strip_nulls::<JSON>),
    &Function::row("jsonb_strip_nulls", &strip_nulls::<JSONB>),
];

fn concatenate(Json(left): Json<JSONB>, Json(right): Json<JSONB>) -> Result<OwnedJson<JSONB>> {
    let joined = match (Node::of(left)?, Node::of(right)?) {
        (Node::Object(first), Node::Object(second)) => object([first, second].concat()),
        (first, second) => array([as_elements(first, left), as_elements(second, right)].concat()),
    };
    Ok(part(&joined))
}

/// Anything but an array counts as an array of itself.
fn as_elements<'a>(node: Node<'a>, text: &'a str) -> Vec<&'a str> {
    match node {
        Node::Array(values) => values,
        _ => vec![text],
    }
}

fn delete_key(Json(text): Json<JSONB>, key: &str) -> Result<OwnedJson<JSONB>> {
    without_keys(text, &[key.into()])
}

fn delete_keys(Json(text): Json<JSONB>, TextArray(keys): TextArray) -> Result<OwnedJson<JSONB>> {
    without_keys(text, &keys.elements.into_iter().flatten().collect_vec())
}

/// An array loses the strings that are equal to the keys.
fn without_keys(text: &str, keys: &[String]) -> Result<OwnedJson<JSONB>> {
    match Node::of(text)? {
        Node::Object(mut fields) => {
            fields.retain(|(key, _)| !keys.contains(key));
            Ok(part(&object(fields)))
        }
        Node::Array(mut values) => {
            values.retain(|value| keys.iter().all(|key| quoted(key) != *value));
            Ok(part(&array(values)))
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    }
}

fn delete_element(Json(text): Json<JSONB>, subscript: i32) -> Result<OwnedJson<JSONB>> {
    if text.starts_with('{') {
        bail!(
            INVALID_PARAMETER_VALUE,
            "cannot delete from object using integer index"
        );
    }
    apply(text, &[Some(subscript.to_string())], Change::Delete)
}

fn delete_path(Json(text): Json<JSONB>, TextArray(path): TextArray) -> Result<OwnedJson<JSONB>> {
    apply(text, &path.elements, Change::Delete)
}

fn set(
    Json(text): Json<JSONB>,
    TextArray(path): TextArray,
    Json(new): Json<JSONB>,
    creates: bool,
) -> Result<OwnedJson<JSONB>> {
    apply(text, &path.elements, Change::Set { new, creates })
}

fn insert(
    Json(text): Json<JSONB>,
    TextArray(path): TextArray,
    Json(new): Json<JSONB>,
    is_after: bool,
) -> Result<OwnedJson<JSONB>> {
    apply(text, &path.elements, Change::Insert { new, is_after })
}

/// What to do at the end of a path.
#[derive(Clone, Copy)]
enum Change<'a> {
    Delete,
    Set { new: &'a str, creates: bool },
    Insert { new: &'a str, is_after: bool },
}

impl<'a> Change<'a> {
    /// Gives the value to add if the path's last step finds nothing.
    fn value_for_missing(self) -> Option<&'a str> {
        match self {
            Self::Set { new, creates: true } | Self::Insert { new, .. } => Some(new),
            Self::Set { creates: false, .. } | Self::Delete => None,
        }
    }
}

type Path = [Option<String>];

fn apply(text: &str, path: &Path, change: Change) -> Result<OwnedJson<JSONB>> {
    if is_scalar(text) {
        bail!(INVALID_PARAMETER_VALUE, "cannot change a path in a scalar");
    }
    if matches!(text, "[]" | "{}") && change.value_for_missing().is_none() {
        return Ok(part(text));
    }
    from_text(change_value(text, path, change)?)
}

#[recursive::recursive]
fn change_value(text: &str, path: &Path, change: Change) -> Result<String> {
    let (step, rest) = match path {
        [] => return Ok(text.into()),
        [None, ..] => bail!(NULL_VALUE_NOT_ALLOWED, "a path element is null"),
        [Some(step), rest @ ..] => (step, rest),
    };
    match Node::of(text)? {
        Node::Object(fields) => change_object(fields, step, rest, change),
        Node::Array(values) => change_array(values, step, rest, change),
        _ => Ok(text.into()),
    }
}

fn change_object(
    fields: Vec<(String, &str)>,
    key: &str,
    rest: &Path,
    change: Change,
) -> Result<String> {
    let mut fields: Vec<_> = fields
        .into_iter()
        .map(|(name, value)| (name, value.to_owned()))
        .collect();
    let Some(index) = fields.iter().position(|(name, _)| name == key) else {
        if rest.is_empty()
            && let Some(new) = change.value_for_missing()
        {
            fields.push((key.into(), new.into()));
        }
        return Ok(object(fields));
    };
    let (_, value) = &mut fields[index];
    match change {
        _ if !rest.is_empty() => *value = change_value(value, rest, change)?,
        Change::Set { new, .. } => *value = new.into(),
        Change::Insert { .. } => bail!(INVALID_PARAMETER_VALUE, "cannot replace existing key"),
        Change::Delete => {
            fields.remove(index);
        }
    }
    Ok(object(fields))
}

fn change_array(values: Vec<&str>, step: &str, rest: &Path, change: Change) -> Result<String> {
    let Ok(subscript) = step.parse::<i32>() else {
        bail!(
            INVALID_TEXT_REPRESENTATION,
            "path element is not an integer: \"{step}\""
        );
    };
    let mut values: Vec<_> = values.into_iter().map(String::from).collect();
    let Some(index) = index_of(subscript, values.len()) else {
        if rest.is_empty()
            && let Some(new) = change.value_for_missing()
        {
            let nearest_end = if subscript < 0 { 0 } else { values.len() };
            values.insert(nearest_end, new.into());
        }
        return Ok(array(values));
    };
    match change {
        _ if !rest.is_empty() => values[index] = change_value(&values[index], rest, change)?,
        Change::Set { new, .. } => values[index] = new.into(),
        Change::Insert { new, is_after } => {
            let position = if is_after { index + 1 } else { index };
            values.insert(position, new.into());
        }
        Change::Delete => {
            values.remove(index);
        }
    }
    Ok(array(values))
}

fn strip_nulls<const IS_BINARY: bool>(Json(text): Json<IS_BINARY>) -> Result<OwnedJson<IS_BINARY>> {
    from_text(without_null_fields(text, 0)?)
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
