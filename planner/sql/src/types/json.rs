//! The types `json` and `jsonb`, both of which are kept as text.
//!
//! `json` keeps its spacing and repeated keys, so values are taken apart as slices of their text.

use std::fmt::{Display, Write};

use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::array::Array;
use super::record::Record;
use super::{SqlType, Style, check_size, datetime, numeric, restyled};
use crate::error::{Error, Result, SqlState, bail};

const MAX_DEPTH: usize = 1000;

/// A node is the outermost level of a value. Its members are still text.
pub enum Node<'a> {
    Null,
    String(String),
    Number(&'a str),
    Boolean(bool),
    Array(Vec<&'a str>),
    Object(Vec<(String, &'a str)>),
}

impl<'a> Node<'a> {
    /// Takes apart a text that has passed [`check`].
    pub fn of(text: &'a str) -> Result<Self> {
        let text = text.trim_ascii();
        Ok(match text.as_bytes().first() {
            Some(b'[') => Self::Array(members(text)),
            Some(b'{') => {
                let mut fields = Vec::new();
                for (key, value) in members(text).into_iter().tuples() {
                    fields.push((unquoted(key)?, value));
                }
                Self::Object(fields)
            }
            Some(b'"') => Self::String(unquoted(text)?),
            Some(b'n') => Self::Null,
            Some(b't') => Self::Boolean(true),
            Some(b'f') => Self::Boolean(false),
            _ => Self::Number(text),
        })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::String(_) => "string",
            Self::Number(_) => "number",
            Self::Boolean(_) => "boolean",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }
}

/// Lists what stands within the brackets: an array's values, or an object's keys and values in
/// turn.
fn members(text: &str) -> Vec<&str> {
    let mut rest = text[1..text.len() - 1].trim_ascii();
    let mut members = Vec::new();
    while let Ok(Some(length)) = first_value_length(rest) {
        let (member, after) = rest.split_at(length);
        members.push(member);
        let after_separator = after.trim_ascii_start().get(1..).unwrap_or_default();
        rest = after_separator.trim_ascii_start();
    }
    members
}

/// Measures the value with which a text begins. Returns `None` if the text is blank.
fn first_value_length(text: &str) -> serde_json::Result<Option<usize>> {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let first = values.next().transpose()?;
    Ok(first.map(|_| values.byte_offset()))
}

fn invalid(cause: serde_json::Error) -> Error {
    SqlState::INVALID_TEXT_REPRESENTATION
        .error("invalid input syntax for type json")
        .with_detail(format!("{cause}."))
}

/// Gives the text back if it is valid JSON.
pub fn check(text: &str) -> Result<&str> {
    serde_json::from_str::<IgnoredAny>(text).map_err(invalid)?;
    Ok(text)
}

/// Checks that every string in a value stands for text. `json` keeps one that does not, such as
/// half a surrogate pair, but nothing can be looked up beside it.
pub fn check_escapes(text: &str) -> Result<()> {
    if !text.contains("\\u") {
        return Ok(());
    }
    let mut rest = text;
    while let Some(start) = rest.find('"')
        && let Some(length) = first_value_length(&rest[start..]).map_err(invalid)?
    {
        let (string, after) = rest[start..].split_at(length);
        unquoted(string)?;
        rest = after;
    }
    Ok(())
}

fn unquoted(text: &str) -> Result<String> {
    let text: String = serde_json::from_str(text).map_err(invalid)?;
    if text.contains('\0') {
        bail!(
            UNTRANSLATABLE_CHARACTER,
            "unsupported Unicode escape sequence"
        );
    }
    Ok(text)
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Writes an array in the form of `jsonb`.
pub fn array(values: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", values.into_iter().join(", "))
}

/// Writes an object in the form of `jsonb`: shorter keys come first, and of repeated ones the last
/// counts.
pub fn object(mut fields: Vec<(String, impl Display)>) -> String {
    // The sort is stable, and of equal neighbours the first is kept.
    fields.reverse();
    fields.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    fields.dedup_by(|(a, _), (b, _)| a == b);
    let members = fields
        .iter()
        .map(|(key, value)| format!("{}: {value}", quoted(key)))
        .join(", ");
    format!("{{{members}}}")
}

/// Gives the depth of a value's members, unless that is too deep.
pub fn deeper(depth: usize) -> Result<usize> {
    if depth == MAX_DEPTH {
        bail!(
            STATEMENT_TOO_COMPLEX,
            "JSON may be nested at most {MAX_DEPTH} deep"
        );
    }
    Ok(depth + 1)
}

/// Rewrites a text that has passed [`check`] in the form of `jsonb`.
pub fn normalized(text: &str) -> Result<String> {
    normalize_at(text, 0)
}

#[recursive::recursive]
fn normalize_at(text: &str, depth: usize) -> Result<String> {
    // A short number with a large exponent is long when it is written out.
    let mut member_bytes = 0;
    let mut normalize_member = |member| -> Result<String> {
        let member = normalize_at(member, deeper(depth)?)?;
        member_bytes += member.len();
        check_size(member_bytes)?;
        Ok(member)
    };
    Ok(match Node::of(text)? {
        Node::Null | Node::Boolean(_) => text.trim_ascii().into(),
        Node::String(text) => quoted(&text),
        Node::Number(text) => normalize_number(text)?,
        Node::Array(values) => {
            let values: Vec<_> = values.into_iter().map(normalize_member).try_collect()?;
            array(values)
        }
        Node::Object(fields) => {
            let mut normalized = Vec::new();
            for (key, value) in fields {
                normalized.push((key, normalize_member(value)?));
            }
            object(normalized)
        }
    })
}

fn normalize_number(text: &str) -> Result<String> {
    // An integer is in its normal form already, but for `-0`.
    if text.parse::<i64>().is_ok_and(|integer| integer != 0) {
        return Ok(text.into());
    }
    Ok(numeric::to_text(&numeric::parse(text)?))
}

/// Converts a value of any type to JSON, from its stored text.
pub fn of_value(value: Option<&str>, sql_type: SqlType, style: &Style) -> Result<String> {
    let Some(text) = value else {
        return Ok("null".into());
    };
    Ok(match sql_type {
        SqlType::Boolean => (text == "t").to_string(),
        SqlType::Json | SqlType::Jsonb => text.into(),
        // NaN and the infinities are no JSON numbers, and become strings below.
        _ if sql_type.is_number() && check(text).is_ok() => text.into(),
        SqlType::Date => quoted(text),
        SqlType::Timestamp(_) => quoted(&text.replacen(' ', "T", 1)),
        SqlType::TimestampTz(_) => {
            let micros = datetime::parse_timestamptz(text, style)?;
            quoted(&datetime::for_json(micros, style.zone))
        }
        SqlType::Array(element) | SqlType::Vector(element) => {
            array_to_json(Array::parse(text)?, *element.sql_type, style)?
        }
        SqlType::Record(_) => record_to_json(Record::from_stored(text)?, style)?,
        _ => quoted(&restyled(text, sql_type, style)?),
    })
}

fn array_to_json(array: Array, element_type: SqlType, style: &Style) -> Result<String> {
    let array = array.try_map(|text| of_value(Some(text), element_type, style))?;
    let write = |out: &mut String, value: Option<&str>| out.write_str(value.unwrap_or("null"));
    let mut out = String::new();
    array
        .write_nested(&mut out, '[', ']', write)
        .map_err(Error::bug)?;
    Ok(out)
}

fn record_to_json(Record(fields): Record, style: &Style) -> Result<String> {
    let mut members = Vec::new();
    for field in fields {
        let value = of_value(field.value.as_deref(), field.sql_type, style)?;
        members.push(format!("{}:{value}", quoted(&field.name)));
    }
    Ok(format!("{{{}}}", members.join(",")))
}
