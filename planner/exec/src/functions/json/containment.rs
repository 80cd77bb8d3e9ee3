//! Tests what a `jsonb` contains.

use covey_sql::error::Result;
use covey_sql::types::json::{Node, array};
use covey_sql::types::numeric;

use super::is_scalar;
use crate::functions::declaration::Function;
use crate::functions::declaration::values::{JSONB, Json, TextArray};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("@>", &contains).with_aliases(&["jsonb_contains"]),
    &Function::row("<@", &is_contained).with_aliases(&["jsonb_contained"]),
    &Function::row("?", &has_key).with_aliases(&["jsonb_exists"]),
    &Function::row("?|", &has_any_key).with_aliases(&["jsonb_exists_any"]),
    &Function::row("?&", &has_all_keys).with_aliases(&["jsonb_exists_all"]),
];

fn contains(Json(whole): Json<JSONB>, Json(part): Json<JSONB>) -> Result<bool> {
    // At the top level, an array also contains a scalar that it has.
    if whole.starts_with('[') && is_scalar(part) {
        value_contains(whole, &array([part]))
    } else {
        value_contains(whole, part)
    }
}

fn is_contained(part: Json<JSONB>, whole: Json<JSONB>) -> Result<bool> {
    contains(whole, part)
}

#[recursive::recursive]
fn value_contains(whole: &str, part: &str) -> Result<bool> {
    match (Node::of(whole)?, Node::of(part)?) {
        (Node::Object(fields), Node::Object(wanted)) => object_contains(&fields, &wanted),
        (Node::Array(elements), Node::Array(wanted)) => array_contains(&elements, &wanted),
        (Node::Number(left), Node::Number(right)) => {
            Ok(numeric::parse(left)? == numeric::parse(right)?)
        }
        _ => Ok(whole == part),
    }
}

fn object_contains(fields: &[(String, &str)], wanted: &[(String, &str)]) -> Result<bool> {
    for (key, part) in wanted {
        let with_key = fields.iter().filter(|(name, _)| name == key);
        if !any_contains(with_key.map(|(_, value)| *value), part)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn array_contains(elements: &[&str], wanted: &[&str]) -> Result<bool> {
    for part in wanted {
        if !any_contains(elements.iter().copied(), part)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn any_contains<'a>(candidates: impl Iterator<Item = &'a str>, part: &str) -> Result<bool> {
    for candidate in candidates {
        if value_contains(candidate, part)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Lists an object's keys, an array's strings, or a string itself.
fn keys_of(text: &str) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    match Node::of(text)? {
        Node::Object(fields) => keys.extend(fields.into_iter().map(|(key, _)| key)),
        Node::Array(values) => {
            for scalar in values.into_iter().filter(|value| is_scalar(value)) {
                keys.extend(keys_of(scalar)?);
            }
        }
        Node::String(text) => keys.push(text),
        Node::Null | Node::Number(_) | Node::Boolean(_) => {}
    }
    Ok(keys)
}

fn has_key(Json(text): Json<JSONB>, wanted: &str) -> Result<bool> {
    Ok(keys_of(text)?.iter().any(|key| key == wanted))
}

fn has_any_key(Json(text): Json<JSONB>, TextArray(wanted): TextArray) -> Result<bool> {
    let keys = keys_of(text)?;
    let mut wanted = wanted.elements.iter().flatten();
    Ok(wanted.any(|key| keys.contains(key)))
}

fn has_all_keys(Json(text): Json<JSONB>, TextArray(wanted): TextArray) -> Result<bool> {
    let keys = keys_of(text)?;
    let mut wanted = wanted.elements.iter().flatten();
    Ok(wanted.all(|key| keys.contains(key)))
}
