//! Takes apart the text of a `json`, which keeps its spacing and its repeated keys.

use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use crate::error::{Error, Result, SqlState, bail};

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

pub(super) fn unquoted(text: &str) -> Result<String> {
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
