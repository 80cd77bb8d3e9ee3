//! Makes JSON of SQL's values.

use covey_sql::error::{Result, bail};
use covey_sql::types::array::Array;
use covey_sql::types::json::{self, BinaryWriter, Node, quoted};
use covey_sql::types::{RECORD, SqlType, Style};
use covey_storage::values::jsonb::Jsonb;
use itertools::Itertools;

use crate::functions::declaration::values::{AnyValue, OwnedJson, OwnedJsonb, TextArray};
use crate::functions::declaration::{Function, Parameter, Returns, Signature, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("to_json", &to_json).seldom_fails(),
    &Function::row("to_jsonb", &to_jsonb).seldom_fails(),
    &Function::row("json_build_array", &json_build_array).seldom_fails(),
    &Function::row("jsonb_build_array", &jsonb_build_array).seldom_fails(),
    &Function::row("json_build_object", &json_build_object).seldom_fails(),
    &Function::row("jsonb_build_object", &jsonb_build_object).seldom_fails(),
    &Function::row("json_object", &|TextArray(pairs): TextArray| {
        json_object(paired(pairs)?)
    }),
    &Function::row("jsonb_object", &|TextArray(pairs): TextArray| {
        jsonb_object(paired(pairs)?)
    }),
    &Function::row("json_object", &|keys: TextArray, values: TextArray| {
        json_object(zipped(keys, values)?)
    }),
    &Function::row("jsonb_object", &|keys: TextArray, values: TextArray| {
        jsonb_object(zipped(keys, values)?)
    }),
    &Function::row("row_to_json", &to_json).with_signatures(&[signature(&[RECORD], SqlType::Json)]),
    &Function::row("row_to_json", &to_json_on_lines)
        .with_signatures(&[signature(&[RECORD, SqlType::Boolean], SqlType::Json)]),
    &Function::row("array_to_json", &to_json).with_signatures(&[Signature::general(
        &[Parameter::Array],
        Returns::Is(SqlType::Json),
    )]),
    &Function::row("array_to_json", &to_json_on_lines).with_signatures(&[Signature::general(
        &[Parameter::Array, Parameter::Is(SqlType::Boolean)],
        Returns::Is(SqlType::Json),
    )]),
];

fn json_text(value: &AnyValue, style: &Style) -> Result<String> {
    json::of_value(value.column.as_ref(), value.index, value.sql_type, style)
}

fn push_value(writer: &mut BinaryWriter, value: &AnyValue, style: &Style) -> Result<()> {
    writer.push_value(value.column.as_ref(), value.index, value.sql_type, style)
}

fn to_json(value: AnyValue, style: &Style) -> Result<Option<OwnedJson>> {
    if value.is_null() {
        return Ok(None);
    }
    Ok(Some(OwnedJson(json_text(&value, style)?)))
}

fn to_jsonb(value: AnyValue, style: &Style) -> Result<Option<OwnedJsonb>> {
    if value.is_null() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    push_value(&mut BinaryWriter::new(&mut bytes), &value, style)?;
    Ok(Some(OwnedJsonb(bytes)))
}

fn to_json_on_lines(value: AnyValue, is_pretty: bool, style: &Style) -> Result<Option<OwnedJson>> {
    match to_json(value, style)? {
        Some(OwnedJson(text)) if is_pretty => Ok(Some(OwnedJson(on_lines(&text)?))),
        plain => Ok(plain),
    }
}

/// Puts each member of the outermost array or object on a line of its own.
fn on_lines(text: &str) -> Result<String> {
    const SEPARATOR: &str = ",\n ";
    Ok(match Node::of(text)? {
        Node::Array(values) => format!("[{}]", values.join(SEPARATOR)),
        Node::Object(fields) => {
            let mut fields = fields
                .iter()
                .map(|(name, value)| format!("{}:{value}", quoted(name)));
            format!("{{{}}}", fields.join(SEPARATOR))
        }
        _ => text.into(),
    })
}

fn json_build_array(values: Vec<AnyValue>, style: &Style) -> Result<OwnedJson> {
    let elements = values.iter().map(|value| json_text(value, style));
    let elements = elements.collect::<Result<Vec<_>>>()?;
    Ok(OwnedJson(format!("[{}]", elements.join(", "))))
}

fn jsonb_build_array(values: Vec<AnyValue>, style: &Style) -> Result<OwnedJsonb> {
    let mut bytes = Vec::new();
    let mut writer = BinaryWriter::new(&mut bytes);
    writer.open()?;
    for value in &values {
        push_value(&mut writer, value, style)?;
    }
    writer.close_array()?;
    Ok(OwnedJsonb(bytes))
}

/// Gives the text of a value that is to be an object's key.
pub(crate) fn key_text(key: &AnyValue, style: &Style) -> Result<String> {
    if key.is_null() {
        bail!(INVALID_PARAMETER_VALUE, "field name must not be null");
    }
    if key.sql_type.is_nested() || key.sql_type == SqlType::Json {
        bail!(
            INVALID_PARAMETER_VALUE,
            "key value must be scalar, not array, composite, or json"
        );
    }
    let text = json::scalar_text(key.column.as_ref(), key.index, key.sql_type, style)?;
    Ok(text.into_owned())
}

/// Pairs up arguments in which keys and values alternate.
fn keys_and_values<'a>(
    args: &[AnyValue<'a>],
    style: &Style,
) -> Result<Vec<(String, AnyValue<'a>)>> {
    let (pairs, []) = args.as_chunks() else {
        bail!(
            INVALID_PARAMETER_VALUE,
            "argument list must have even number of elements"
        );
    };
    let mut fields = Vec::with_capacity(pairs.len());
    for [key, value] in pairs {
        if key.is_null() {
            let position = 2 * fields.len() + 1;
            bail!(
                INVALID_PARAMETER_VALUE,
                "argument {position}: key must not be null"
            );
        }
        fields.push((key_text(key, style)?, *value));
    }
    Ok(fields)
}

/// Writes an object whose values are JSON text already.
fn object_text(fields: &[(String, String)]) -> OwnedJson {
    let mut members = fields
        .iter()
        .map(|(key, value)| format!("{} : {value}", quoted(key)));
    OwnedJson(format!("{{{}}}", members.join(", ")))
}

fn json_build_object(args: Vec<AnyValue>, style: &Style) -> Result<OwnedJson> {
    let mut fields = Vec::new();
    for (key, value) in keys_and_values(&args, style)? {
        fields.push((key, json_text(&value, style)?));
    }
    Ok(object_text(&fields))
}

fn jsonb_build_object(args: Vec<AnyValue>, style: &Style) -> Result<OwnedJsonb> {
    let mut bytes = Vec::new();
    let mut writer = BinaryWriter::new(&mut bytes);
    writer.open()?;
    for (key, value) in keys_and_values(&args, style)? {
        writer.push_string(&key)?;
        push_value(&mut writer, &value, style)?;
    }
    writer.close_object()?;
    Ok(OwnedJsonb(bytes))
}

/// A key, and a value that is text or NULL.
type TextField = (String, Option<String>);

fn text_field((key, value): (Option<String>, Option<String>)) -> Result<TextField> {
    match key {
        Some(key) => Ok((key, value)),
        None => bail!(
            NULL_VALUE_NOT_ALLOWED,
            "null value not allowed for object key"
        ),
    }
}

fn paired(pairs: Array) -> Result<Vec<TextField>> {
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
    pairs
        .elements
        .into_iter()
        .tuples()
        .map(text_field)
        .collect()
}

fn zipped(TextArray(keys): TextArray, TextArray(values): TextArray) -> Result<Vec<TextField>> {
    let are_flat = keys.dimensions.len() <= 1 && values.dimensions.len() <= 1;
    if !are_flat || keys.elements.len() != values.elements.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "mismatched array dimensions");
    }
    let pairs = keys.elements.into_iter().zip(values.elements);
    pairs.map(text_field).collect()
}

fn json_object(fields: Vec<TextField>) -> Result<OwnedJson> {
    let mut members = Vec::with_capacity(fields.len());
    for (key, value) in fields {
        let value = value.map_or_else(|| "null".into(), |text| quoted(&text));
        members.push((key, value));
    }
    Ok(object_text(&members))
}

fn jsonb_object(fields: Vec<TextField>) -> Result<OwnedJsonb> {
    let mut bytes = Vec::new();
    let mut writer = BinaryWriter::new(&mut bytes);
    writer.open()?;
    for (key, value) in fields {
        writer.push_string(&key)?;
        match value {
            Some(text) => writer.push_string(&text)?,
            None => writer.push(Jsonb::NULL)?,
        }
    }
    writer.close_object()?;
    Ok(OwnedJsonb(bytes))
}
