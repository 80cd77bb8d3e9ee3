//! Functions of `jsonb` alone.

use covey_sql::error::{Result, bail};
use covey_sql::types::json::{Node, array, deeper, number, object, quoted};
use covey_sql::types::{SqlType, check_size};
use itertools::Itertools;

use super::{part, place_of};
use crate::functions::library::argument::{Element, Json, Jsonb, Texts};
use crate::functions::library::{Builtin, builtins};

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "@> jsonb_contains"(whole: Jsonb, piece: Jsonb) -> bool { contains_at_top(&whole.0, &piece.0)? }
        "<@ jsonb_contained"(piece: Jsonb, whole: Jsonb) -> bool { contains_at_top(&whole.0, &piece.0)? }
        "? jsonb_exists"(of: Jsonb, key: &str) -> bool { keys(&of.0)?.iter().any(|own| own == key) }
        "?| jsonb_exists_any"(of: Jsonb, wanted: Texts) -> bool { keys(&of.0).map(|own| wanted.0.elements.iter().flatten().any(|key| own.contains(key)))? }
        "?& jsonb_exists_all"(of: Jsonb, wanted: Texts) -> bool { keys(&of.0).map(|own| wanted.0.elements.iter().flatten().all(|key| own.contains(key)))? }
        "|| jsonb_concat"(left: Jsonb, right: Jsonb) -> Jsonb {
            let as_array = |node, text| if let Node::Array(values) = node { values } else { vec![text] };
            part(&match (Node::of(&left.0)?, Node::of(&right.0)?) {
                (Node::Object(one), Node::Object(other)) => object([one, other].concat()),
                (one, other) => array([as_array(one, &*left.0), as_array(other, &*right.0)].concat()),
            })
        }
        "- jsonb_delete"(of: Jsonb, key: &str) -> Jsonb { part(&without(&of.0, &[Some(key.into())])?) }
        "- jsonb_delete"(of: Jsonb, keys: Texts) -> Jsonb { part(&without(&of.0, &keys.0.elements)?) }
        "- jsonb_delete"(of: Jsonb, index: i32) -> Jsonb {
            if of.0.starts_with('{') { bail!(INVALID_PARAMETER_VALUE, "cannot delete from object using integer index") }
            change(&of.0, &[Some(index.to_string())], Change::Delete)?
        }
        "#- jsonb_delete_path"(of: Jsonb, path: Texts) -> Jsonb { change(&of.0, &path.0.elements, Change::Delete)? }
        "jsonb_set"(of: Jsonb, path: Texts, new: Jsonb, creates: bool) -> Jsonb { change(&of.0, &path.0.elements, Change::Set(&new.0, creates))? }
        "jsonb_insert"(of: Jsonb, path: Texts, new: Jsonb, is_after: bool) -> Jsonb {
            change(&of.0, &path.0.elements, Change::Insert(&new.0, is_after))?
        }
        "jsonb_pretty"(of: Jsonb) -> String { pretty(&of.0, 0)? }
        ":scalar_of_jsonb"(of: Jsonb, target: SqlType) -> Element {
            Element(match Node::of(&of.0)? {
                Node::Boolean(truth) if target == SqlType::Boolean => truth.to_string(),
                Node::Number(text) if target.is_integer() => number(text)?.with_scale_round(0, bigdecimal::RoundingMode::HalfUp).to_plain_string(),
                Node::Number(text) if target.is_number() => text.into(),
                other => bail!(INVALID_PARAMETER_VALUE, "cannot cast jsonb {} to type {}", other.kind(), target.name()),
            })
        }
        ":jsonb_of_json"(of: Json<false>) -> Jsonb { super::made(of.0.into())? }
    }
}

fn is_scalar(text: &str) -> bool {
    !text.starts_with(['[', '{'])
}

/// There, an array also contains a scalar that it has.
fn contains_at_top(whole: &str, piece: &str) -> Result<bool> {
    if whole.starts_with('[') && is_scalar(piece) {
        contains(whole, &array([piece]))
    } else {
        contains(whole, piece)
    }
}

#[recursive::recursive]
fn contains(whole: &str, piece: &str) -> Result<bool> {
    let any = |candidates: &mut dyn Iterator<Item = &str>, piece| {
        candidates
            .map(|each| contains(each, piece))
            .process_results(|mut found| found.any(|is_it| is_it))
    };
    let found: Vec<_> = match (Node::of(whole)?, Node::of(piece)?) {
        (Node::Object(own), Node::Object(wanted)) => wanted
            .iter()
            .map(|(key, piece)| {
                any(
                    &mut own
                        .iter()
                        .filter(|(own, _)| own == key)
                        .map(|(_, value)| *value),
                    piece,
                )
            })
            .try_collect()?,
        (Node::Array(own), Node::Array(wanted)) => wanted
            .iter()
            .map(|piece| any(&mut own.iter().copied(), piece))
            .try_collect()?,
        (Node::Number(own), Node::Number(wanted)) => return Ok(number(own)? == number(wanted)?),
        _ => return Ok(whole == piece),
    };
    Ok(!found.contains(&false))
}

/// An object's keys, or the strings of an array.
fn keys(text: &str) -> Result<Vec<String>> {
    Ok(match Node::of(text)? {
        Node::Object(fields) => fields.into_iter().map(|(key, _)| key).collect(),
        Node::Array(values) => values
            .into_iter()
            .filter(|value| is_scalar(value))
            .map(keys)
            .flatten_ok()
            .try_collect()?,
        Node::String(text) => vec![text],
        _ => Vec::new(),
    })
}

fn without(text: &str, keys: &[Option<String>]) -> Result<String> {
    Ok(match Node::of(text)? {
        Node::Object(fields) => object(
            fields
                .into_iter()
                .filter(|(key, _)| !keys.iter().flatten().contains(key))
                .collect(),
        ),
        Node::Array(values) => array(
            values
                .into_iter()
                .filter(|value| keys.iter().flatten().all(|key| quoted(key) != *value)),
        ),
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    })
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Delete,
    /// With whether what is missing is made.
    Set(&'a str, bool),
    /// With whether it goes after the element.
    Insert(&'a str, bool),
}

fn change(text: &str, path: &[Option<String>], change: Change) -> Result<Jsonb<'static>> {
    if is_scalar(text) {
        bail!(INVALID_PARAMETER_VALUE, "cannot change a path in a scalar");
    }
    if matches!(
        (text, change),
        ("[]" | "{}", Change::Delete | Change::Set(_, false))
    ) {
        return Ok(part(text));
    }
    super::made(changed(text, path, change)?)
}

#[recursive::recursive]
fn changed(text: &str, path: &[Option<String>], change: Change) -> Result<String> {
    let (step, rest) = match path {
        [] => return Ok(text.into()),
        [None, ..] => bail!(NULL_VALUE_NOT_ALLOWED, "a path element is null"),
        [Some(step), rest @ ..] => (step, rest),
    };
    let (is_object, mut members, found, end): (_, Vec<(String, String)>, _, _) =
        match Node::of(text)? {
            Node::Object(fields) => {
                let found = fields.iter().position(|(key, _)| key == step);
                (
                    true,
                    fields
                        .into_iter()
                        .map(|(key, value)| (key, value.into()))
                        .collect(),
                    found,
                    0,
                )
            }
            Node::Array(values) => {
                let Ok(index) = step.parse::<i32>() else {
                    bail!(
                        INVALID_TEXT_REPRESENTATION,
                        "path element is not an integer: \"{step}\""
                    )
                };
                let (found, end) = (
                    place_of(index.into(), values.len()),
                    if index < 0 { 0 } else { values.len() },
                );
                (
                    false,
                    values
                        .into_iter()
                        .map(|value| (String::new(), value.into()))
                        .collect(),
                    found,
                    end,
                )
            }
            _ => return Ok(text.into()),
        };
    match (found, change) {
        (Some(place), _) if !rest.is_empty() => {
            members[place].1 = changed(&members[place].1, rest, change)?
        }
        (Some(place), Change::Delete) => drop(members.remove(place)),
        (Some(place), Change::Set(new, _)) => members[place].1 = new.into(),
        (Some(_), Change::Insert(..)) if is_object => {
            bail!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
        }
        (Some(place), Change::Insert(new, is_after)) => {
            members.insert(place + usize::from(is_after), (String::new(), new.into()))
        }
        (None, Change::Set(new, true) | Change::Insert(new, _)) if rest.is_empty() => {
            members.insert(end, (step.clone(), new.into()))
        }
        (None, _) => {}
    }
    Ok(if is_object {
        object(members)
    } else {
        array(members.into_iter().map(|(_, value)| value))
    })
}

#[recursive::recursive]
fn pretty(text: &str, depth: usize) -> Result<String> {
    let (members, close): (Vec<_>, _) = match Node::of(text)? {
        Node::Array(values) => (
            values
                .into_iter()
                .map(|value| (String::new(), value))
                .collect(),
            ']',
        ),
        Node::Object(fields) => (
            fields
                .into_iter()
                .map(|(key, value)| (quoted(&key) + ": ", value))
                .collect(),
            '}',
        ),
        _ => return Ok(text.into()),
    };
    let (indent, mut out) = ("    ".repeat(depth), text[..1].to_owned());
    for (place, (key, value)) in members.into_iter().enumerate() {
        out += &format!(
            "{}\n{indent}    {key}{}",
            if place > 0 { "," } else { "" },
            pretty(value, deeper(depth)?)?
        );
        check_size(out.len())?;
    }
    Ok(format!("{out}\n{indent}{close}"))
}
