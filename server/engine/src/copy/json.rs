//! Reads JSON Lines: an object on each line, whose keys name the columns.

use covey_sql::error::{Result, bail};
use covey_sql::types::array::{Array, MAX_DIMENSIONS};
use covey_sql::types::json::Node;
use covey_sql::types::{SqlType, json, text_from_bytes};
use itertools::Itertools;

use super::advice;
use super::collector::{Collector, Field};
use super::layout::{Layout, bad_format};
use super::records::Piece;

/// An object's keys, each with its value as JSON.
type Members<'a> = Vec<(String, &'a str)>;

pub(super) fn read_piece(layout: &Layout, piece: &Piece, collector: &mut Collector) -> Result<()> {
    for record in &piece.records {
        collector.add_row(record.line, |collector| {
            read_row(layout, record.line, piece.bytes_of(record), collector)
        })?;
    }
    Ok(())
}

fn read_row(layout: &Layout, line: u64, bytes: &[u8], collector: &mut Collector) -> Result<()> {
    let at_record = |error| layout.at_record(error, line, bytes);
    let members = parse_object(layout, bytes).map_err(at_record)?;
    let mut are_used = vec![false; members.len()];
    for (position, column) in layout.copied_columns().enumerate() {
        // Most files have their keys in the order of the columns.
        let index = if members.len() == layout.field_count()
            && let (key, _) = &members[position]
            && *key == column.name
        {
            Some(position)
        } else {
            find_member(&members, &column.name).map_err(at_record)?
        };
        let value = match index {
            Some(index) => {
                are_used[index] = true;
                let (_, value) = members[index];
                value
            }
            None => "null",
        };
        let pushed = as_field(value, column.sql_type, 0)
            .and_then(|field| collector.push_field(column, &field));
        if let Err(error) = pushed {
            let unquoted = value.trim_matches('"').as_bytes();
            let error = advice::for_value(layout, error, None, column, unquoted);
            return Err(layout.at_field(error, line, column, Some(value.as_bytes())));
        }
    }
    if !members.is_empty() && !are_used.contains(&true) {
        return Err(at_record(bad_format("no key of the object names a column")));
    }
    for ((key, _), is_used) in members.iter().zip(are_used) {
        if !is_used {
            collector.tally.note_unused(key);
        }
    }
    Ok(())
}

fn parse_object<'a>(layout: &Layout, bytes: &'a [u8]) -> Result<Members<'a>> {
    let text = text_from_bytes(bytes).map_err(|error| advice::for_encoding(layout, error))?;
    let error = match json::check(text.trim_ascii()).and_then(Node::of) {
        Ok(Node::Object(members)) => return Ok(members),
        Ok(_) => bad_format("the line is not a JSON object"),
        Err(error) => error,
    };
    Err(error.with_hint("Each line must hold one whole object."))
}

/// Gives the index of the member for a column, if there is one. Fails if there are several.
fn find_member(members: &Members, column: &str) -> Result<Option<usize>> {
    let mut keys = members.iter().map(|(key, _)| key.as_str());
    let index = position_of_name(column, keys.clone());
    if index.is_none() && keys.any(|key| key.eq_ignore_ascii_case(column)) {
        let message = format!("more than one key names column \"{column}\"");
        return Err(bad_format(message));
    }
    Ok(index)
}

/// Finds the one name of a source that is a column's. Case matters only if it tells names apart.
pub(super) fn position_of_name<'a>(
    column: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Option<usize> {
    if let Ok(position) = names.clone().positions(|name| name == column).exactly_one() {
        return Some(position);
    }
    let in_any_case = names.positions(|name| name.eq_ignore_ascii_case(column));
    in_any_case.exactly_one().ok()
}

/// Gives a JSON value for a column of the type `target`. `depth` counts the arrays around it.
fn as_field(value: &str, target: SqlType, depth: usize) -> Result<Field<'_>> {
    if depth > MAX_DIMENSIONS {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "number of array dimensions exceeds the maximum allowed ({MAX_DIMENSIONS})"
        );
    }
    Ok(match Node::of(value)? {
        Node::Null => Field::Null,
        _ if is_json(target) => Field::Text(value.into()),
        Node::String(text) => Field::Text(text.into()),
        Node::Array(members) if let Some(element) = target.element() => {
            Field::Array(as_array(&members, target, element, depth)?)
        }
        _ => Field::Text(without_zero_fraction(value, target).into()),
    })
}

/// Makes an array of the type `target` from a JSON array's members. Arrays within it are further
/// dimensions, unless the elements are JSON themselves.
fn as_array(members: &[&str], target: SqlType, element: SqlType, depth: usize) -> Result<Array> {
    let starts_with_array = members.first().is_some_and(|first| first.starts_with('['));
    if !starts_with_array || is_json(element) {
        let mut texts = Vec::new();
        for member in members {
            let text = as_field(member, element, depth + 1)?.into_text();
            texts.push(text.map(String::from));
        }
        return Ok(Array::from_iter(texts));
    }
    let mut inner_arrays = Vec::new();
    for member in members {
        inner_arrays.push(match as_field(member, target, depth + 1)? {
            Field::Null => Array::default(),
            Field::Text(text) => Array::parse(&text)?,
            Field::Array(array) => array,
        });
    }
    Array::stack(inner_arrays)
}

pub(super) fn is_json(sql_type: SqlType) -> bool {
    matches!(sql_type, SqlType::Json | SqlType::Jsonb)
}

/// Drops a `.0` from a number for an integer column. Data frames keep whole numbers as floats, if
/// some are missing.
pub(super) fn without_zero_fraction(number: &str, target: SqlType) -> &str {
    match target {
        SqlType::SmallInt | SqlType::Integer | SqlType::BigInt => {
            number.strip_suffix(".0").unwrap_or(number)
        }
        _ => number,
    }
}
