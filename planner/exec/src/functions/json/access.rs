//! Reads the parts of a JSON value.

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType;
use covey_sql::types::json::{Node, check_escapes};

use super::{as_text, index_of, part};
use crate::functions::declaration::values::{
    AnyValue, JSON, JSONB, Json, OwnedJson, Set, TextArray,
};
use crate::functions::declaration::{Datum, Function, Output, Returns};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("->", &field::<JSON>),
    &Function::row("->", &field::<JSONB>),
    &Function::row("->", &element::<JSON>),
    &Function::row("->", &element::<JSONB>),
    &Function::row("->>", &field_text::<JSON>),
    &Function::row("->>", &field_text::<JSONB>),
    &Function::row("->>", &element_text::<JSON>),
    &Function::row("->>", &element_text::<JSONB>),
    &Function::row("#>", &at_path::<JSON>),
    &Function::row("#>", &at_path::<JSONB>),
    &Function::row("#>>", &text_at_path::<JSON>),
    &Function::row("#>>", &text_at_path::<JSONB>),
    &Function::row("json_extract_path", &at_steps::<JSON>).seldom_fails(),
    &Function::row("jsonb_extract_path", &at_steps::<JSONB>).seldom_fails(),
    &Function::row("json_extract_path_text", &text_at_steps::<JSON>).seldom_fails(),
    &Function::row("jsonb_extract_path_text", &text_at_steps::<JSONB>).seldom_fails(),
    &Function::row("json_typeof", &type_name::<JSON>),
    &Function::row("jsonb_typeof", &type_name::<JSONB>),
    &Function::row("json_array_length", &array_length::<JSON>),
    &Function::row("jsonb_array_length", &array_length::<JSONB>),
    &Function::row("json_array_elements", &array_elements::<JSON>),
    &Function::row("jsonb_array_elements", &array_elements::<JSONB>),
    &Function::row("json_array_elements_text", &array_elements_text::<JSON>),
    &Function::row("jsonb_array_elements_text", &array_elements_text::<JSONB>),
    &Function::row("json_object_keys", &object_keys::<JSON>),
    &Function::row("jsonb_object_keys", &object_keys::<JSONB>),
    &Function::row("json_each", &entries::<JSON>),
    &Function::row("jsonb_each", &entries::<JSONB>),
    &Function::row("json_each_text", &text_entries::<JSON>),
    &Function::row("jsonb_each_text", &text_entries::<JSONB>),
    &JSON_OBJECTS,
    &JSONB_OBJECTS,
];

/// Gives the objects whose fields `json_to_record` and `json_to_recordset` read. The second
/// argument says whether the first is an array of objects, and not one object.
pub static JSON_OBJECTS: Function = Function::row("json_objects", &objects::<JSON>).internal();
pub static JSONB_OBJECTS: Function = Function::row("jsonb_objects", &objects::<JSONB>).internal();

fn wrong_kind(wanted: &str, found: &Node) -> Error {
    let found = found.kind();
    SqlState::INVALID_PARAMETER_VALUE.error(format!(
        "a JSON {wanted} is needed here, not a JSON {found}"
    ))
}

fn elements_of(text: &str) -> Result<Vec<&str>> {
    match Node::of(text)? {
        Node::Array(values) => Ok(values),
        other => Err(wrong_kind("array", &other)),
    }
}

fn fields_of(text: &str) -> Result<Vec<(String, &str)>> {
    check_escapes(text)?;
    match Node::of(text)? {
        Node::Object(fields) => Ok(fields),
        other => Err(wrong_kind("object", &other)),
    }
}

/// If a key repeats, its last value counts.
fn find_field<'t>(text: &'t str, key: &str) -> Result<Option<&'t str>> {
    check_escapes(text)?;
    let Node::Object(fields) = Node::of(text)? else {
        return Ok(None);
    };
    let found = fields.into_iter().rfind(|(name, _)| name == key);
    Ok(found.map(|(_, value)| value))
}

fn find_element<const IS_BINARY: bool>(text: &str, subscript: i32) -> Result<Option<&str>> {
    check_escapes(text)?;
    let values = match Node::of(text)? {
        Node::Array(values) => values,
        Node::Object(_) => return Ok(None),
        // To `jsonb`, a scalar is an array of itself.
        _ if IS_BINARY => vec![text],
        _ => return Ok(None),
    };
    Ok(index_of(subscript, values.len()).map(|index| values[index]))
}

fn follow_path<'t, 'p>(
    mut text: &'t str,
    path: impl Iterator<Item = Option<&'p str>>,
) -> Result<Option<&'t str>> {
    for step in path {
        let Some(step) = step else {
            return Ok(None);
        };
        let is_array = text.trim_ascii_start().starts_with('[');
        let next = match step.parse() {
            Ok(subscript) if is_array => find_element::<JSON>(text, subscript)?,
            _ => find_field(text, step)?,
        };
        let Some(next) = next else {
            return Ok(None);
        };
        text = next;
    }
    Ok(Some(text))
}

fn field<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    key: &str,
) -> Result<Option<OwnedJson<IS_BINARY>>> {
    Ok(find_field(text, key)?.map(part))
}

fn field_text<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    key: &str,
) -> Result<Option<String>> {
    as_text(find_field(text, key)?)
}

fn element<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    subscript: i32,
) -> Result<Option<OwnedJson<IS_BINARY>>> {
    Ok(find_element::<IS_BINARY>(text, subscript)?.map(part))
}

fn element_text<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    subscript: i32,
) -> Result<Option<String>> {
    as_text(find_element::<IS_BINARY>(text, subscript)?)
}

fn at_path<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    TextArray(path): TextArray,
) -> Result<Option<OwnedJson<IS_BINARY>>> {
    let path = path.elements.iter().map(Option::as_deref);
    Ok(follow_path(text, path)?.map(part))
}

fn text_at_path<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    TextArray(path): TextArray,
) -> Result<Option<String>> {
    let path = path.elements.iter().map(Option::as_deref);
    as_text(follow_path(text, path)?)
}

fn at_steps<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    steps: Vec<AnyValue>,
) -> Result<Option<OwnedJson<IS_BINARY>>> {
    let path = steps.iter().map(|step| step.text.as_deref());
    Ok(follow_path(text, path)?.map(part))
}

fn text_at_steps<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    steps: Vec<AnyValue>,
) -> Result<Option<String>> {
    let path = steps.iter().map(|step| step.text.as_deref());
    as_text(follow_path(text, path)?)
}

fn type_name<const IS_BINARY: bool>(Json(text): Json<IS_BINARY>) -> Result<String> {
    Ok(Node::of(text)?.kind().into())
}

fn array_length<const IS_BINARY: bool>(Json(text): Json<IS_BINARY>) -> Result<i32> {
    Ok(elements_of(text)?.len() as i32)
}

fn array_elements<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
) -> Result<Set<OwnedJson<IS_BINARY>>> {
    Ok(elements_of(text)?.into_iter().map(part).collect())
}

fn array_elements_text<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
) -> Result<Set<Option<String>>> {
    let elements = elements_of(text)?.into_iter();
    elements.map(|element| as_text(Some(element))).collect()
}

fn object_keys<const IS_BINARY: bool>(Json(text): Json<IS_BINARY>) -> Result<Set<String>> {
    Ok(fields_of(text)?.into_iter().map(|(key, _)| key).collect())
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
}

impl<T: Output> Output for Entry<T> {
    const RETURNS: Returns = Returns::Record(Self::FIELDS);

    fn into_datum(self) -> Datum {
        let value = match self.value.into_datum() {
            Datum::Text(text) => Some(text),
            _ => None,
        };
        Datum::record(Self::FIELDS, vec![Some(self.key), value])
    }
}

fn entries<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
) -> Result<Set<Entry<OwnedJson<IS_BINARY>>>> {
    let mut entries = Vec::new();
    for (key, value) in fields_of(text)? {
        let value = part(value);
        entries.push(Entry { key, value });
    }
    Ok(Set(entries))
}

fn text_entries<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
) -> Result<Set<Entry<Option<String>>>> {
    let mut entries = Vec::new();
    for (key, value) in fields_of(text)? {
        let value = as_text(Some(value))?;
        entries.push(Entry { key, value });
    }
    Ok(Set(entries))
}

fn objects<const IS_BINARY: bool>(
    Json(text): Json<IS_BINARY>,
    is_array: bool,
) -> Result<Set<OwnedJson<IS_BINARY>>> {
    let objects = if is_array {
        elements_of(text)?
    } else {
        vec![text]
    };
    for object in &objects {
        fields_of(object)?;
    }
    Ok(objects.into_iter().map(part).collect())
}
