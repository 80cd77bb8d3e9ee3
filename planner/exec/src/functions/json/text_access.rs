//! Finds a part of a `json`, as a slice of its text.

use covey_sql::error::Result;
use covey_sql::types::Style;
use covey_sql::types::json::{Node, check_escapes};

use super::{index_of, json_as_text, owned_json, subscript_of};
use crate::functions::declaration::values::{AnyValue, Json, OwnedJson, TextArray};
use crate::functions::declaration::{Function, NamedParameter};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("->", &field)
        .with_aliases(&["json_object_field"])
        .with_named_parameters(FIELD_PARAMETERS),
    &Function::row("->>", &field_text)
        .with_aliases(&["json_object_field_text"])
        .with_named_parameters(FIELD_PARAMETERS),
    &Function::row("->", &element)
        .with_aliases(&["json_array_element"])
        .with_named_parameters(ELEMENT_PARAMETERS),
    &Function::row("->>", &element_text)
        .with_aliases(&["json_array_element_text"])
        .with_named_parameters(ELEMENT_PARAMETERS),
    &Function::row("#>", &at_path),
    &Function::row("#>>", &text_at_path),
    &Function::row("json_extract_path", &extract_path).seldom_fails(),
    &Function::row("json_extract_path_text", &extract_path_text).seldom_fails(),
    &Function::row("json_typeof", &type_name),
];

pub(super) const FIELD_PARAMETERS: &[NamedParameter] = &[
    NamedParameter::required("from_json"),
    NamedParameter::required("field_name"),
];

pub(super) const ELEMENT_PARAMETERS: &[NamedParameter] = &[
    NamedParameter::required("from_json"),
    NamedParameter::required("element_index"),
];

/// If a key repeats, its last value counts.
fn find_field<'t>(text: &'t str, key: &str) -> Result<Option<&'t str>> {
    check_escapes(text)?;
    let Node::Object(fields) = Node::of(text)? else {
        return Ok(None);
    };
    let found = fields.into_iter().rfind(|(name, _)| name == key);
    Ok(found.map(|(_, value)| value))
}

fn find_element(text: &str, subscript: i32) -> Result<Option<&str>> {
    check_escapes(text)?;
    let Node::Array(values) = Node::of(text)? else {
        return Ok(None);
    };
    Ok(index_of(subscript, values.len()).map(|index| values[index]))
}

fn follow_path<'t>(mut text: &'t str, path: &[Option<impl AsRef<str>>]) -> Result<Option<&'t str>> {
    for step in path {
        let Some(step) = step else {
            return Ok(None);
        };
        let is_array = text.trim_ascii_start().starts_with('[');
        let next = match subscript_of(step.as_ref()) {
            Some(subscript) if is_array => find_element(text, subscript)?,
            _ => find_field(text, step.as_ref())?,
        };
        let Some(next) = next else {
            return Ok(None);
        };
        text = next;
    }
    Ok(Some(text))
}

fn follow_arguments<'t>(text: &'t str, steps: &[AnyValue]) -> Result<Option<&'t str>> {
    let path = steps.iter().map(|step| step.shown(&Style::STORED));
    follow_path(text, &path.collect::<Result<Vec<_>>>()?)
}

fn field(Json(text): Json, key: &str) -> Result<Option<OwnedJson>> {
    Ok(find_field(text, key)?.map(owned_json))
}

fn field_text(Json(text): Json, key: &str) -> Result<Option<String>> {
    json_as_text(find_field(text, key)?)
}

fn element(Json(text): Json, subscript: i32) -> Result<Option<OwnedJson>> {
    Ok(find_element(text, subscript)?.map(owned_json))
}

fn element_text(Json(text): Json, subscript: i32) -> Result<Option<String>> {
    json_as_text(find_element(text, subscript)?)
}

fn at_path(Json(text): Json, TextArray(path): TextArray) -> Result<Option<OwnedJson>> {
    Ok(follow_path(text, &path.elements)?.map(owned_json))
}

fn text_at_path(Json(text): Json, TextArray(path): TextArray) -> Result<Option<String>> {
    json_as_text(follow_path(text, &path.elements)?)
}

fn extract_path(Json(text): Json, steps: Vec<AnyValue>) -> Result<Option<OwnedJson>> {
    Ok(follow_arguments(text, &steps)?.map(owned_json))
}

fn extract_path_text(Json(text): Json, steps: Vec<AnyValue>) -> Result<Option<String>> {
    json_as_text(follow_arguments(text, &steps)?)
}

fn type_name(Json(text): Json) -> Result<String> {
    Ok(Node::of(text)?.kind().into())
}
