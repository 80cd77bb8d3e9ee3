//! Functions that both JSON types have.

mod binary;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::json::{Node, deeper, normalized, quoted};
use covey_sql::types::record::Record;
use covey_sql::types::{RECORD, SqlType, Style, json};
use itertools::Itertools;

use super::argument::{Any, Elements, Json, Texts};
use super::output::{Entry, Set};
use super::{Builtin, builtins};

pub(super) fn all() -> Vec<Builtin> {
    let own = builtins! {
        "row_to_json"(row: Record, style: &Style) -> Json<false> { made(json::of_value(Some(&row.stored()), RECORD, style)?)? }
        "row_to_json"(row: Record, is_pretty: bool, style: &Style) -> Json<false> {
            made(on_lines(json::of_value(Some(&row.stored()), RECORD, style)?, is_pretty)?)?
        }
        "array_to_json"(of: Elements, is_pretty: bool, style: &Style) -> Json<false> {
            made(on_lines(json::of_value(Some(&of.array.to_string()), of.element_type.array(), style)?, is_pretty)?)?
        }
        "array_to_json"(of: Elements, style: &Style) -> Json<false> {
            made(json::of_value(Some(&of.array.to_string()), of.element_type.array(), style)?)?
        }
    };
    [of_type::<false>(), of_type::<true>(), binary::all(), own]
        .into_iter()
        .flatten()
        .collect()
}

fn of_type<const B: bool>() -> Vec<Builtin> {
    let name = |name: &str| name.replace("json", if B { "jsonb" } else { "json" });
    builtins! {
        "->"(of: Json<B>, key: &str) -> Option<Json<B>> { field(&of.0, key)?.map(part) }
        "->"(of: Json<B>, index: i32) -> Option<Json<B>> { element::<B>(&of.0, index)?.map(part) }
        "->>"(of: Json<B>, key: &str) -> Option<String> { text_of(field(&of.0, key)?)? }
        "->>"(of: Json<B>, index: i32) -> Option<String> { text_of(element::<B>(&of.0, index)?)? }
        "#>"(of: Json<B>, path: Texts) -> Option<Json<B>> { follow(&of.0, path.0.elements.iter().map(Option::as_deref))?.map(part) }
        "#>>"(of: Json<B>, path: Texts) -> Option<String> { text_of(follow(&of.0, path.0.elements.iter().map(Option::as_deref))?)? }
        {name("json_extract_path")}(of: Json<B>, path: Vec<Any>) -> Option<Json<B>> {
            follow(&of.0, path.iter().map(|step| step.text.as_deref()))?.map(part)
        }
        {name("json_extract_path_text")}(of: Json<B>, path: Vec<Any>) -> Option<String> {
            text_of(follow(&of.0, path.iter().map(|step| step.text.as_deref()))?)?
        }
        {name("json_typeof")}(of: Json<B>) -> String { Node::of(&of.0)?.kind().into() }
        {name("json_array_length")}(of: Json<B>) -> i32 { elements(&of.0)?.len() as i32 }
        {name("json_array_elements")}(of: Json<B>) -> Set<Json<B>> { Set(elements(&of.0)?.into_iter().map(part).collect()) }
        {name("json_array_elements_text")}(of: Json<B>) -> Set<Option<String>> {
            Set(elements(&of.0)?.into_iter().map(Some).map(text_of).try_collect()?)
        }
        {name("json_object_keys")}(of: Json<B>) -> Set<String> { Set(fields(&of.0)?.into_iter().map(|(key, _)| key).collect()) }
        {name("json_each")}(of: Json<B>) -> Set<Entry<Json<B>>> {
            Set(fields(&of.0)?.into_iter().map(|(key, value)| Entry(key, part(value))).collect())
        }
        {name("json_each_text")}(of: Json<B>) -> Set<Entry<Option<String>>> {
            Set(fields(&of.0)?.into_iter().map(|(key, value)| text_of(Some(value)).map(|text| Entry(key, text))).try_collect()?)
        }
        {name("json_strip_nulls")}(of: Json<B>) -> Json<B> { made(without_nulls(&of.0, 0)?)? }
        {name("to_json")}(value: Any, style: &Style) -> Option<Json<B>> { value.text.is_some().then(|| made(value.json(style)?)).transpose()? }
        {name("json_build_array")}(values: Vec<Any>, style: &Style) -> Json<B> {
            made(json::array(values.iter().map(|value| value.json(style)).collect::<Result<Vec<_>>>()?))?
        }
        {name("json_build_object")}(values: Vec<Any>, style: &Style) -> Json<B> { object(&values, style)? }
        {name("json_object")}(pairs: Texts) -> Json<B> {
            match pairs.0.dimensions[..] {
                [] | [_] if pairs.0.elements.len().is_multiple_of(2) => object_of_texts(pairs.0.elements.iter())?,
                [_, inner] if inner.length == 2 => object_of_texts(pairs.0.elements.iter())?,
                _ => bail!(ARRAY_SUBSCRIPT_ERROR, "array must have two columns, or an even number of elements"),
            }
        }
        {name("json_object")}(keys: Texts, values: Texts) -> Json<B> {
            if keys.0.elements.len() != values.0.elements.len() || keys.0.dimensions.len().max(values.0.dimensions.len()) > 1 {
                bail!(ARRAY_SUBSCRIPT_ERROR, "mismatched array dimensions");
            }
            object_of_texts(keys.0.elements.iter().interleave(&values.0.elements))?
        }
        {name(":json_rows")}(of: Json<B>, is_set: bool) -> Set<Json<B>> {
            let rows = if is_set { elements(&of.0)? } else { vec![&*of.0] };
            Set(rows.into_iter().map(|row| fields(row).map(|_| part(row))).try_collect()?)
        }
    }
}

fn part<const B: bool>(text: &str) -> Json<'static, B> {
    Json(text.trim_ascii().to_owned().into())
}

fn made<const B: bool>(text: String) -> Result<Json<'static, B>> {
    Ok(Json(if B { normalized(&text)? } else { text }.into()))
}

fn wrong_kind(wanted: &str, found: &Node) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(format!(
        "a JSON {wanted} is needed here, not a JSON {}",
        found.kind()
    ))
}

fn elements(text: &str) -> Result<Vec<&str>> {
    match Node::of(text)? {
        Node::Array(values) => Ok(values),
        other => Err(wrong_kind("array", &other)),
    }
}

fn fields(text: &str) -> Result<Vec<(String, &str)>> {
    json::check_escapes(text)?;
    match Node::of(text)? {
        Node::Object(fields) => Ok(fields),
        other => Err(wrong_kind("object", &other)),
    }
}

fn field<'t>(text: &'t str, key: &str) -> Result<Option<&'t str>> {
    json::check_escapes(text)?;
    let Node::Object(fields) = Node::of(text)? else {
        return Ok(None);
    };
    Ok(fields
        .into_iter()
        .rfind(|(own, _)| own == key)
        .map(|(_, value)| value))
}

/// A negative index counts from the end.
fn place_of(index: i64, count: usize) -> Option<usize> {
    usize::try_from(if index < 0 {
        index + count as i64
    } else {
        index
    })
    .ok()
    .filter(|&place| place < count)
}

/// To `jsonb`, a scalar is an array of itself.
fn element<const B: bool>(text: &str, index: i32) -> Result<Option<&str>> {
    json::check_escapes(text)?;
    let values = match Node::of(text)? {
        Node::Array(values) => values,
        Node::Object(_) => Vec::new(),
        _ => Vec::from_iter(B.then_some(text)),
    };
    Ok(place_of(index.into(), values.len()).map(|place| values[place]))
}

fn follow<'t, 'p>(
    mut text: &'t str,
    path: impl Iterator<Item = Option<&'p str>>,
) -> Result<Option<&'t str>> {
    for step in path {
        let next = match step.map(|step| (step, step.parse())) {
            Some((_, Ok(index))) if text.trim_ascii_start().starts_with('[') => {
                element::<false>(text, index)?
            }
            Some((key, _)) => field(text, key)?,
            None => None,
        };
        let Some(next) = next else { return Ok(None) };
        text = next;
    }
    Ok(Some(text))
}

fn text_of(value: Option<&str>) -> Result<Option<String>> {
    let Some(text) = value.map(str::trim_ascii).filter(|text| *text != "null") else {
        return Ok(None);
    };
    Ok(Some(
        if text.starts_with('"')
            && let Node::String(text) = Node::of(text)?
        {
            text
        } else {
            text.into()
        },
    ))
}

#[recursive::recursive]
fn without_nulls(text: &str, depth: usize) -> Result<String> {
    let inner = |text| without_nulls(text, deeper(depth)?);
    Ok(match Node::of(text)? {
        Node::Array(values) => format!(
            "[{}]",
            values
                .into_iter()
                .map(inner)
                .collect::<Result<Vec<_>>>()?
                .join(",")
        ),
        Node::Object(fields) => {
            let kept = fields.into_iter().filter(|(_, value)| *value != "null");
            format!(
                "{{{}}}",
                kept.map(|(key, value)| Ok(format!("{}:{}", quoted(&key), inner(value)?)))
                    .collect::<Result<Vec<_>>>()?
                    .join(",")
            )
        }
        _ => text.trim_ascii().into(),
    })
}

pub(super) fn key_text(key: &Any, style: &Style) -> Result<String> {
    if matches!(
        key.sql_type,
        SqlType::Array(_) | SqlType::Record(_) | SqlType::Json | SqlType::Jsonb
    ) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "key value must be scalar, not array, composite, or json"
        );
    }
    text_of(Some(&key.json(style)?))?.ok_or_else(|| {
        SqlState::NULL_VALUE_NOT_ALLOWED.error("null value not allowed for object key")
    })
}

fn object<const B: bool>(values: &[Any], style: &Style) -> Result<Json<'static, B>> {
    if !values.len().is_multiple_of(2) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "argument list must have even number of elements"
        );
    }
    let field = |(key, value): (&Any, &Any)| {
        Ok(format!(
            "{} : {}",
            quoted(&key_text(key, style)?),
            value.json(style)?
        ))
    };
    made(format!(
        "{{{}}}",
        values
            .iter()
            .tuples()
            .map(field)
            .collect::<Result<Vec<_>>>()?
            .join(", ")
    ))
}

fn object_of_texts<'t, const B: bool>(
    texts: impl Iterator<Item = &'t Option<String>>,
) -> Result<Json<'static, B>> {
    object(
        &texts
            .map(|text| Any {
                text: text.as_deref().map(Into::into),
                sql_type: SqlType::Text,
            })
            .collect_vec(),
        &Style::STORED,
    )
}

/// With a line for each member of the outermost array or object.
fn on_lines(text: String, is_wanted: bool) -> Result<String> {
    Ok(match Node::of(&text)? {
        Node::Array(values) if is_wanted => format!("[{}]", values.join(",\n ")),
        Node::Object(fields) if is_wanted => {
            let fields: Vec<_> = fields
                .iter()
                .map(|(name, value)| format!("{}:{value}", serde_json::json!(name)))
                .collect();
            format!("{{{}}}", fields.join(",\n "))
        }
        _ => text,
    })
}
