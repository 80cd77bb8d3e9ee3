//! Makes JSON of SQL's values.

use covey_sql::error::{Result, bail};
use covey_sql::types::json::{self, Node, quoted};
use covey_sql::types::record::Record;
use covey_sql::types::{RECORD, SqlType, Style};
use itertools::Itertools;

use super::{as_text, from_text};
use crate::functions::declaration::Function;
use crate::functions::declaration::values::{
    AnyArray, AnyValue, JSON, JSONB, OwnedJson, TextArray,
};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("to_json", &to_json::<JSON>).seldom_fails(),
    &Function::row("to_jsonb", &to_json::<JSONB>).seldom_fails(),
    &Function::row("json_build_array", &build_array::<JSON>).seldom_fails(),
    &Function::row("jsonb_build_array", &build_array::<JSONB>).seldom_fails(),
    &Function::row("json_build_object", &build_object::<JSON>).seldom_fails(),
    &Function::row("jsonb_build_object", &build_object::<JSONB>).seldom_fails(),
    &Function::row("json_object", &object_of_pairs::<JSON>),
    &Function::row("jsonb_object", &object_of_pairs::<JSONB>),
    &Function::row("json_object", &object_of_keys_and_values::<JSON>),
    &Function::row("jsonb_object", &object_of_keys_and_values::<JSONB>),
    &Function::row("row_to_json", &|row: Record, style: &Style| {
        row_to_json(row, false, style)
    }),
    &Function::row("row_to_json", &row_to_json),
    &Function::row("array_to_json", &|array: AnyArray, style: &Style| {
        array_to_json(array, false, style)
    }),
    &Function::row("array_to_json", &array_to_json),
];

fn to_json<const IS_BINARY: bool>(
    value: AnyValue,
    style: &Style,
) -> Result<Option<OwnedJson<IS_BINARY>>> {
    if value.text.is_none() {
        return Ok(None);
    }
    from_text(value.to_json(style)?).map(Some)
}

fn build_array<const IS_BINARY: bool>(
    values: Vec<AnyValue>,
    style: &Style,
) -> Result<OwnedJson<IS_BINARY>> {
    let elements = values.iter().map(|value| value.to_json(style));
    from_text(json::array(elements.collect::<Result<Vec<_>>>()?))
}

/// Gives the text of a value that is to be an object's key.
pub(crate) fn key_text(key: &AnyValue, style: &Style) -> Result<String> {
    if matches!(
        key.sql_type,
        SqlType::Array(_) | SqlType::Record(_) | SqlType::Json | SqlType::Jsonb
    ) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "key value must be scalar, not array, composite, or json"
        );
    }
    match as_text(Some(&key.to_json(style)?))? {
        Some(text) => Ok(text),
        None => bail!(
            NULL_VALUE_NOT_ALLOWED,
            "null value not allowed for object key"
        ),
    }
}

/// Keys and values alternate.
fn build_object<const IS_BINARY: bool>(
    values: Vec<AnyValue>,
    style: &Style,
) -> Result<OwnedJson<IS_BINARY>> {
    let (pairs, []) = values.as_chunks() else {
        bail!(
            INVALID_PARAMETER_VALUE,
            "argument list must have even number of elements"
        );
    };
    let mut fields = Vec::new();
    for [key, value] in pairs {
        let key = quoted(&key_text(key, style)?);
        fields.push(format!("{key} : {}", value.to_json(style)?));
    }
    from_text(format!("{{{}}}", fields.join(", ")))
}

fn object_of_texts<const IS_BINARY: bool>(
    keys_and_values: Vec<Option<String>>,
) -> Result<OwnedJson<IS_BINARY>> {
    let values = keys_and_values.into_iter().map(|text| AnyValue {
        text: text.map(Into::into),
        sql_type: SqlType::Text,
    });
    build_object(values.collect(), &Style::STORED)
}

fn object_of_pairs<const IS_BINARY: bool>(
    TextArray(pairs): TextArray,
) -> Result<OwnedJson<IS_BINARY>> {
    let has_pairs = match pairs.dimensions[..] {
        [] | [_] => pairs.elements.len().is_multiple_of(2),
        [_, inner] => inner.length == 2,
        _ => false,
    };
    if !has_pairs {
        bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "array must have two columns, or an even number of elements"
        );
    }
    object_of_texts(pairs.elements)
}

fn object_of_keys_and_values<const IS_BINARY: bool>(
    TextArray(keys): TextArray,
    TextArray(values): TextArray,
) -> Result<OwnedJson<IS_BINARY>> {
    let are_flat = keys.dimensions.len() <= 1 && values.dimensions.len() <= 1;
    if !are_flat || keys.elements.len() != values.elements.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "mismatched array dimensions");
    }
    let alternating = keys.elements.into_iter().interleave(values.elements);
    object_of_texts(alternating.collect())
}

fn row_to_json(row: Record, is_pretty: bool, style: &Style) -> Result<OwnedJson<JSON>> {
    let text = json::of_value(Some(&row.stored()), RECORD, style)?;
    Ok(OwnedJson(if is_pretty { on_lines(text)? } else { text }))
}

fn array_to_json(source: AnyArray, is_pretty: bool, style: &Style) -> Result<OwnedJson<JSON>> {
    let stored = source.array.to_string();
    let text = json::of_value(Some(&stored), source.element_type.array(), style)?;
    Ok(OwnedJson(if is_pretty { on_lines(text)? } else { text }))
}

/// Puts each member of the outermost array or object on a line of its own.
fn on_lines(text: String) -> Result<String> {
    const SEPARATOR: &str = ",\n ";
    Ok(match Node::of(&text)? {
        Node::Array(values) => format!("[{}]", values.join(SEPARATOR)),
        Node::Object(fields) => {
            let mut fields = fields
                .iter()
                .map(|(name, value)| format!("{}:{value}", serde_json::json!(name)));
            format!("{{{}}}", fields.join(SEPARATOR))
        }
        _ => text,
    })
}
