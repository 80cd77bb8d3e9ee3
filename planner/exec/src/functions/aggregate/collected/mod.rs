//! Aggregates that need all of a group's rows. DataFusion's `array_agg` collects the rows as arrays
//! of text, and one of these functions puts them in order and finishes the aggregate.

mod percentile;
mod rows;

use covey_sql::error::{Result, bail};
use covey_sql::types::array::Array;
use covey_sql::types::{SqlType, Style, bytea, check_size, json};

use rows::Rows;

use crate::functions::declaration::Function;
use crate::functions::declaration::values::{JSON, JSONB, OwnedJson};
use crate::functions::json::construction::key_text;
use crate::functions::json::from_text;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &ARRAY_AGG,
    &STRING_AGG,
    &BYTEA_AGG,
    &JSON_AGG,
    &JSONB_AGG,
    &JSON_OBJECT_AGG,
    &JSONB_OBJECT_AGG,
    &MODE,
    &PERCENTILE_DISC,
    &PERCENTILE_CONT,
    &PERCENTILES_DISC,
    &PERCENTILES_CONT,
];

pub static ARRAY_AGG: Function = Function::row("array_of_rows", &array_agg).internal();
pub static STRING_AGG: Function = Function::row("string_agg", &string_agg).internal();
pub static BYTEA_AGG: Function = Function::row("bytea_agg", &bytea_agg).internal();
pub static JSON_AGG: Function = Function::row("json_agg", &json_agg).internal();
pub static JSONB_AGG: Function = Function::row("jsonb_agg", &jsonb_agg).internal();
pub static JSON_OBJECT_AGG: Function =
    Function::row("json_object_agg", &json_object_agg).internal();
pub static JSONB_OBJECT_AGG: Function =
    Function::row("jsonb_object_agg", &jsonb_object_agg).internal();
pub static MODE: Function = Function::row("mode", &percentile::mode).internal();
pub static PERCENTILE_DISC: Function =
    Function::row("percentile_disc", &percentile::discrete).internal();
pub static PERCENTILE_CONT: Function =
    Function::row("percentile_cont", &percentile::continuous).internal();
/// This and [`PERCENTILES_CONT`] take an array of fractions.
pub static PERCENTILES_DISC: Function =
    Function::row("percentile_disc", &percentile::several_discrete).internal();
pub static PERCENTILES_CONT: Function =
    Function::row("percentile_cont", &percentile::several_continuous).internal();

fn array_agg(group: Rows) -> Result<Array> {
    let values = group.rows.into_iter().map(|mut row| row.swap_remove(0));
    if group.types[0].element().is_none() {
        return Ok(values.collect());
    }
    let mut arrays = Vec::new();
    for value in values {
        match value.as_deref() {
            None => bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays"),
            Some("{}") => bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays"),
            Some(text) => arrays.push(Array::parse(text)?),
        }
    }
    Array::stack(arrays)
}

/// Lists the values that are not NULL. Each but the first comes after its row's delimiter.
fn delimited<'r>(group: &'r Rows) -> Result<Vec<&'r str>> {
    let mut pieces = Vec::new();
    for row in &group.rows {
        let Some(value) = row[0].as_deref() else {
            continue;
        };
        if !pieces.is_empty()
            && let Some(delimiter) = row[1].as_deref()
        {
            pieces.push(delimiter);
        }
        pieces.push(value);
    }
    check_size(pieces.iter().map(|piece| piece.len()).sum())?;
    Ok(pieces)
}

fn string_agg(group: Rows) -> Result<Option<String>> {
    let pieces = delimited(&group)?;
    if pieces.is_empty() {
        return Ok(None);
    }
    Ok(Some(pieces.concat()))
}

fn bytea_agg(group: Rows) -> Result<Option<Vec<u8>>> {
    let pieces = delimited(&group)?;
    if pieces.is_empty() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    for piece in pieces {
        bytes.extend(bytea::parse(piece)?);
    }
    Ok(Some(bytes))
}

fn json_agg(group: Rows, style: &Style) -> Result<OwnedJson<JSON>> {
    let is_structured = matches!(group.types[0], SqlType::Array(_) | SqlType::Record(_));
    let mut text = String::from("[");
    for (index, row) in group.rows.iter().enumerate() {
        if index > 0 {
            text += ", ";
            if is_structured && row[0].is_some() {
                text += "\n ";
            }
        }
        text += &group.value(row, 0).to_json(style)?;
    }
    Ok(OwnedJson(text + "]"))
}

fn jsonb_agg(group: Rows, style: &Style) -> Result<OwnedJson<JSONB>> {
    let mut elements = Vec::new();
    for row in &group.rows {
        elements.push(group.value(row, 0).to_json(style)?);
    }
    from_text(json::array(elements))
}

/// Gives each row's key, and its value as JSON.
fn json_fields(group: &Rows, style: &Style) -> Result<Vec<(String, String)>> {
    let mut fields = Vec::new();
    for row in &group.rows {
        let key = key_text(&group.value(row, 0), style)?;
        fields.push((key, group.value(row, 1).to_json(style)?));
    }
    Ok(fields)
}

fn json_object_agg(group: Rows, style: &Style) -> Result<OwnedJson<JSON>> {
    let mut fields = Vec::new();
    for (key, value) in json_fields(&group, style)? {
        fields.push(format!("{} : {value}", json::quoted(&key)));
    }
    Ok(OwnedJson(format!("{{ {} }}", fields.join(", "))))
}

fn jsonb_object_agg(group: Rows, style: &Style) -> Result<OwnedJson<JSONB>> {
    from_text(json::object(json_fields(&group, style)?))
}
