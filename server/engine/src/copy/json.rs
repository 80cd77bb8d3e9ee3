//! Reads JSON Lines: an object on each line, whose keys name the columns.

use std::borrow::Cow;

use covey_sql::error::{Result, bail};
use covey_sql::types::array::{Array, MAX_DIMENSIONS};
use covey_sql::types::json::Node;
use covey_sql::types::{SqlType, json, text_from_bytes};

use super::advice;
use super::collect::{Collector, Layout};
use super::records::bad_format;

/// The place of a column among a source's names. Case matters only if it tells some of them apart.
pub(super) fn place_of<'n>(
    column: &str,
    names: impl Iterator<Item = &'n str> + Clone,
) -> Option<usize> {
    let only = |is_it: &dyn Fn(&str) -> bool| {
        itertools::Itertools::exactly_one(names.clone().enumerate().filter(|(_, name)| is_it(name)))
            .ok()
    };
    only(&|name| name == column)
        .or_else(|| only(&|name| name.eq_ignore_ascii_case(column)))
        .map(|(place, _)| place)
}

/// A JSON value, as text for a column of this type.
pub(super) fn as_text(value: &str, target: SqlType) -> Result<Option<Cow<'_, str>>> {
    text_at_depth(value, target, 0)
}

/// Data frames keep whole numbers as floats, if some are missing.
pub(super) fn without_zero_fraction(number: &str, target: SqlType) -> &str {
    let is_integer = matches!(
        target,
        SqlType::SmallInt | SqlType::Integer | SqlType::BigInt
    );
    number
        .strip_suffix(".0")
        .filter(|_| is_integer)
        .unwrap_or(number)
}

fn text_at_depth(value: &str, target: SqlType, depth: usize) -> Result<Option<Cow<'_, str>>> {
    if depth > MAX_DIMENSIONS {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "number of array dimensions exceeds the maximum allowed ({MAX_DIMENSIONS})"
        );
    }
    Ok(Some(match (Node::of(value)?, target.element()) {
        (Node::Null, _) => return Ok(None),
        _ if matches!(target, SqlType::Json | SqlType::Jsonb) => value.into(),
        (Node::String(text), _) => text.into(),
        (Node::Array(members), Some(element)) => {
            let is_nested = members.first().is_some_and(|first| first.starts_with('['))
                && !matches!(element, SqlType::Json | SqlType::Jsonb);
            let texts = members.iter().map(|member| {
                Ok(
                    text_at_depth(member, if is_nested { target } else { element }, depth + 1)?
                        .map(String::from),
                )
            });
            let flat: Array = texts.collect::<Result<_>>()?;
            let inner = flat
                .elements
                .iter()
                .map(|text| Array::parse(text.as_deref().unwrap_or("{}")));
            if is_nested {
                Array::stack(inner.collect::<Result<_>>()?)?
            } else {
                flat
            }
            .to_string()
            .into()
        }
        _ => without_zero_fraction(value, target).into(),
    }))
}

pub(super) fn read_row(
    layout: &Layout,
    line: u64,
    bytes: &[u8],
    rows: &mut Collector,
) -> Result<()> {
    let located = |error| layout.locate(error, line, None, Some(bytes));
    let text =
        text_from_bytes(bytes).map_err(|error| located(advice::for_encoding(layout, error)))?;
    let one_to_a_line = |error: covey_sql::error::Error| {
        located(error.with_hint("Each line must hold one whole object."))
    };
    let Node::Object(fields) = json::check(text.trim_ascii())
        .and_then(Node::of)
        .map_err(one_to_a_line)?
    else {
        return Err(one_to_a_line(bad_format("the line is not a JSON object")));
    };
    let (keys, mut are_used) = (
        fields.iter().map(|(key, _)| key.as_ref()),
        vec![false; fields.len()],
    );
    for (position, column) in layout.copied().enumerate() {
        // Most files have their keys in the order of the columns.
        let is_in_order = fields.len() == layout.places.len() && fields[position].0 == column.name;
        let place = if is_in_order {
            Some(position)
        } else {
            place_of(&column.name, keys.clone())
        };
        if place.is_none()
            && keys
                .clone()
                .any(|key| key.eq_ignore_ascii_case(&column.name))
        {
            return Err(located(bad_format(format!(
                "more than one key names column \"{}\"",
                column.name
            ))));
        }
        let value = place
            .inspect(|&place| are_used[place] = true)
            .map_or("null", |place| fields[place].1);
        as_text(value, column.sql_type)
            .and_then(|text| rows.push(column, text.as_deref()))
            .map_err(|error| {
                layout.locate(
                    advice::for_value(layout, error, 0, column, value.trim_matches('"').as_bytes()),
                    line,
                    Some(column),
                    Some(value.as_bytes()),
                )
            })?;
    }
    if !fields.is_empty() && !are_used.contains(&true) {
        return Err(located(bad_format("no key of the object names a column")));
    }
    keys.zip(are_used)
        .filter(|(_, is_used)| !is_used)
        .for_each(|(key, _)| rows.tally.note_unused(key));
    Ok(())
}
