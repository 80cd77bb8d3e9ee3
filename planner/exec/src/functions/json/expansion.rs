//! Lists and counts the members of a JSON array or object.

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType;
use covey_sql::types::json::{Node, check_escapes};
use covey_storage::values::jsonb::{JsonArray, JsonObject, Jsonb};

use super::{json_as_text, jsonb_as_text, owned_json, owned_jsonb};
use crate::functions::declaration::values::{Json, OwnedJson, OwnedJsonb, Set};
use crate::functions::declaration::{Datum, Function, NamedParameter, Output, Returns};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("json_array_length", &json_array_length),
    &Function::row("jsonb_array_length", &jsonb_array_length),
    &Function::row("json_array_elements", &json_elements).with_named_parameters(SOURCE),
    &Function::row("jsonb_array_elements", &jsonb_elements).with_named_parameters(SOURCE),
    &Function::row("json_array_elements_text", &json_texts).with_named_parameters(SOURCE),
    &Function::row("jsonb_array_elements_text", &jsonb_texts).with_named_parameters(SOURCE),
    &Function::row("json_object_keys", &json_keys),
    &Function::row("jsonb_object_keys", &jsonb_keys),
    &Function::row("json_each", &json_each).with_named_parameters(SOURCE),
    &Function::row("jsonb_each", &jsonb_each).with_named_parameters(SOURCE),
    &Function::row("json_each_text", &json_each_text).with_named_parameters(SOURCE),
    &Function::row("jsonb_each_text", &jsonb_each_text).with_named_parameters(SOURCE),
];

const SOURCE: &[NamedParameter] = &[NamedParameter::required("from_json")];

fn wrong_kind(wanted: &str, found: &str) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(format!(
        "a JSON {wanted} is needed here, not a JSON {found}"
    ))
}

pub(super) fn elements_of(text: &str) -> Result<Vec<&str>> {
    match Node::of(text)? {
        Node::Array(values) => Ok(values),
        other => Err(wrong_kind("array", other.kind())),
    }
}

pub(super) fn fields_of(text: &str) -> Result<Vec<(String, &str)>> {
    check_escapes(text)?;
    match Node::of(text)? {
        Node::Object(fields) => Ok(fields),
        other => Err(wrong_kind("object", other.kind())),
    }
}

pub(super) fn array_of(value: Jsonb<'_>) -> Result<JsonArray<'_>> {
    let array = value.as_array();
    array.ok_or_else(|| wrong_kind("array", value.kind()))
}

pub(super) fn object_of(value: Jsonb<'_>) -> Result<JsonObject<'_>> {
    let object = value.as_object();
    object.ok_or_else(|| wrong_kind("object", value.kind()))
}

fn json_array_length(Json(text): Json) -> Result<i32> {
    Ok(elements_of(text)?.len() as i32)
}

fn jsonb_array_length(value: Jsonb) -> Result<i32> {
    Ok(array_of(value)?.len() as i32)
}

fn json_elements(Json(text): Json) -> Result<Set<OwnedJson>> {
    Ok(elements_of(text)?.into_iter().map(owned_json).collect())
}

fn jsonb_elements(value: Jsonb) -> Result<Set<OwnedJsonb>> {
    Ok(array_of(value)?.iter().map(owned_jsonb).collect())
}

fn json_texts(Json(text): Json) -> Result<Set<Option<String>>> {
    let elements = elements_of(text)?.into_iter();
    elements.map(Some).map(json_as_text).collect()
}

fn jsonb_texts(value: Jsonb) -> Result<Set<Option<String>>> {
    Ok(array_of(value)?.iter().map(jsonb_as_text).collect())
}

fn json_keys(Json(text): Json) -> Result<Set<String>> {
    Ok(fields_of(text)?.into_iter().map(|(key, _)| key).collect())
}

fn jsonb_keys(value: Jsonb) -> Result<Set<String>> {
    let fields = object_of(value)?.iter();
    Ok(fields.map(|(key, _)| key.to_owned()).collect())
}

/// A row of `json_each` or of one of its kin.
struct Entry<T> {
    key: String,
    value: T,
}

impl<T: Output> Entry<T> {
    const VALUE_TYPE: SqlType = match T::RETURNS {
        Returns::Is(sql_type) => sql_type,
        _ => SqlType::Text,
    };
    const FIELDS: &[(&str, SqlType)] = &[("key", SqlType::Text), ("value", Self::VALUE_TYPE)];

    fn new(key: impl Into<String>, value: T) -> Self {
        Self {
            key: key.into(),
            value,
        }
    }
}

impl<T: Output> Output for Entry<T> {
    const RETURNS: Returns = Returns::Record(Self::FIELDS);

    fn into_datum(self) -> Datum {
        Datum::Record(vec![self.key.into_datum(), self.value.into_datum()])
    }
}

fn json_each(Json(text): Json) -> Result<Set<Entry<OwnedJson>>> {
    let fields = fields_of(text)?.into_iter();
    let entries = fields.map(|(key, value)| Entry::new(key, owned_json(value)));
    Ok(entries.collect())
}

fn jsonb_each(object: Jsonb) -> Result<Set<Entry<OwnedJsonb>>> {
    let fields = object_of(object)?.iter();
    let entries = fields.map(|(key, value)| Entry::new(key, owned_jsonb(value)));
    Ok(entries.collect())
}

fn json_each_text(Json(text): Json) -> Result<Set<Entry<Option<String>>>> {
    let mut entries = Vec::new();
    for (key, value) in fields_of(text)? {
        entries.push(Entry::new(key, json_as_text(Some(value))?));
    }
    Ok(Set(entries))
}

fn jsonb_each_text(object: Jsonb) -> Result<Set<Entry<Option<String>>>> {
    let fields = object_of(object)?.iter();
    let entries = fields.map(|(key, value)| Entry::new(key, jsonb_as_text(value)));
    Ok(entries.collect())
}
