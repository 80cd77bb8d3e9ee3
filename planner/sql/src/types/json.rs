//! Both JSON types are text. `json` keeps its spacing and repeated keys, so values are taken apart as slices of it.

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde::de::IgnoredAny;

use super::array::Array;
use super::record::Record;
use super::{SqlType, Style, datetime, restyled};
use crate::error::{Error, Result, SqlState, bail};

const MAX_DEPTH: usize = 1000;
/// PostgreSQL's limits on a numeric's digits, before the point and after.
const SCALES: std::ops::RangeInclusive<i64> = -131_071..=16_383;

/// The outermost level of a value.
pub enum Node<'a> {
    Null,
    String(String),
    Number(&'a str),
    Boolean(bool),
    Array(Vec<&'a str>),
    Object(Vec<(String, &'a str)>),
}

fn invalid(cause: serde_json::Error) -> Error {
    SqlState::INVALID_TEXT_REPRESENTATION
        .error("invalid input syntax for type json")
        .with_detail(format!("{cause}."))
}

pub fn check(text: &str) -> Result<&str> {
    serde_json::from_str::<IgnoredAny>(text)
        .map(|_| text)
        .map_err(invalid)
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

/// `json` keeps a string that stands for no text, such as half a surrogate pair, but nothing can be looked up beside it.
pub fn check_escapes(text: &str) -> Result<()> {
    if !text.contains("\\u") {
        return Ok(());
    }
    let mut rest = text;
    while let Some(start) = rest.find('"') {
        let mut values =
            serde_json::Deserializer::from_str(&rest[start..]).into_iter::<IgnoredAny>();
        values.next().transpose().map_err(invalid)?;
        let (string, after) = rest[start..].split_at(values.byte_offset());
        unquoted(string)?;
        rest = after;
    }
    Ok(())
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The values, or the keys and values, within the brackets.
fn members(text: &str) -> Vec<&str> {
    let (mut rest, mut members) = (text[1..text.len() - 1].trim_ascii(), Vec::new());
    while let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>()
        && let Some(Ok(_)) = stream.next()
    {
        let (member, after) = rest.split_at(stream.byte_offset());
        members.push(member);
        rest = after
            .trim_ascii_start()
            .get(1..)
            .unwrap_or_default()
            .trim_ascii_start();
    }
    members
}

impl<'a> Node<'a> {
    /// The text has been checked.
    pub fn of(text: &'a str) -> Result<Self> {
        let text = text.trim_ascii();
        Ok(match text.as_bytes().first() {
            Some(b'[') => Self::Array(members(text)),
            Some(b'{') => Self::Object(
                members(text)
                    .into_iter()
                    .tuples()
                    .map(|(key, value)| unquoted(key).map(|key| (key, value)))
                    .try_collect()?,
            ),
            Some(b'"') => Self::String(unquoted(text)?),
            Some(b'n') => Self::Null,
            Some(first @ (b't' | b'f')) => Self::Boolean(*first == b't'),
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

pub fn array(values: impl IntoIterator<Item: std::fmt::Display>) -> String {
    format!("[{}]", values.into_iter().join(", "))
}

/// In the form of `jsonb`: shorter keys come first, and of repeated ones the last counts.
pub fn object(mut fields: Vec<(String, impl std::fmt::Display)>) -> String {
    fields.reverse();
    fields.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    fields.dedup_by(|later, kept| later.0 == kept.0);
    format!(
        "{{{}}}",
        fields
            .iter()
            .map(|(key, value)| format!("{}: {value}", quoted(key)))
            .join(", ")
    )
}

pub fn number(text: &str) -> Result<BigDecimal> {
    let is_short = text.len() < SCALES.start().unsigned_abs() as usize;
    let number = is_short.then(|| text.parse::<BigDecimal>().ok()).flatten();
    number
        .filter(|number| SCALES.contains(&number.fractional_digit_count()))
        .ok_or_else(|| SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error("value overflows numeric format"))
}

pub fn deeper(depth: usize) -> Result<usize> {
    if depth == MAX_DEPTH {
        bail!(
            STATEMENT_TOO_COMPLEX,
            "JSON may be nested at most {MAX_DEPTH} deep"
        );
    }
    Ok(depth + 1)
}

/// Checked JSON, in the form of `jsonb`.
pub fn normalized(text: &str) -> Result<String> {
    #[recursive::recursive]
    fn at(text: &str, depth: usize) -> Result<String> {
        let mut size = 0;
        let mut inner = |text| {
            let text = at(text, deeper(depth)?)?;
            size += text.len();
            super::check_size(size).map(|()| text)
        };
        Ok(match Node::of(text)? {
            Node::Null | Node::Boolean(_) => text.trim_ascii().into(),
            Node::String(text) => quoted(&text),
            Node::Number(text) if text.parse::<i64>().is_ok_and(|whole| whole != 0) => text.into(),
            Node::Number(text) => number(text)
                .map(|n| n.with_scale(n.fractional_digit_count().max(0)))?
                .to_plain_string(),
            Node::Array(values) => {
                array(values.into_iter().map(inner).collect::<Result<Vec<_>>>()?)
            }
            Node::Object(fields) => object(
                fields
                    .into_iter()
                    .map(|(key, value)| inner(value).map(|value| (key, value)))
                    .try_collect()?,
            ),
        })
    }
    at(text, 0)
}

/// Any value as JSON, from its stored text.
pub fn of_value(value: Option<&str>, sql_type: SqlType, style: &Style) -> Result<String> {
    let Some(text) = value else {
        return Ok("null".into());
    };
    Ok(match sql_type {
        SqlType::Boolean => (text == "t").to_string(),
        SqlType::Json | SqlType::Jsonb => text.into(),
        _ if sql_type.is_number() && check(text).is_ok() => text.into(),
        SqlType::Date => quoted(text),
        SqlType::Timestamp(_) => quoted(&text.replacen(' ', "T", 1)),
        SqlType::TimestampTz(_) => quoted(&datetime::for_json(
            datetime::parse_timestamptz(text, style)?,
            style.zone,
        )),
        SqlType::Array(element) | SqlType::Vector(element) => {
            let (array, mut out) = (
                Array::parse(text)?.try_map(|text| of_value(Some(text), *element.0, style))?,
                String::new(),
            );
            let write = |out: &mut String, value: Option<&str>| {
                std::fmt::Write::write_str(out, value.unwrap_or("null"))
            };
            array
                .write_nested(&mut out, ["[", ",", "]"], write)
                .map_err(Error::bug)?;
            out
        }
        SqlType::Record(_) => {
            let field = |field: &super::record::Field| {
                of_value(field.2.as_deref(), field.1, style)
                    .map(|value| format!("{}:{value}", quoted(&field.0)))
            };
            format!(
                "{{{}}}",
                Record::from_stored(text)?
                    .0
                    .iter()
                    .map(field)
                    .collect::<Result<Vec<_>>>()?
                    .join(",")
            )
        }
        _ => quoted(&restyled(text, sql_type, style)?),
    })
}
