use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::names::{quoted, quoted_if_needed};
use covey_sql::types::{SqlType, Style, check_size, letter};
use itertools::Itertools;

use super::argument::{Any, Texts};
use super::output::Set;
use super::{Builtin, builtins};
use crate::functions::text::substring;

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "bit_length"(text: &str) -> i32 { text.len() as i32 * 8 }
        "overlay"(text: &str, new: &str, start: i32) -> String { overlay(text, new, start, new.chars().count() as i32)? }
        "overlay"(text: &str, new: &str, start: i32, count: i32) -> String { overlay(text, new, start, count)? }
        "to_hex"(number: i32) -> String { format!("{number:x}") }
        "to_hex"(number: i64) -> String { format!("{number:x}") }
        "quote_ident"(name: &str) -> String { quoted_if_needed(name) }
        "quote_literal"(value: Any, style: &Style) -> Option<String> { as_text(&value, style)?.map(|text| literal(&text)) }
        "quote_nullable"(value: Any, style: &Style) -> String { as_text(&value, style)?.map_or("NULL".into(), |text| literal(&text)) }
        "format"(template: Option<&str>, values: Vec<Any>, style: &Style) -> Option<String> {
            template.map(|template| format(template, &values, style)).transpose()?
        }
        "num_nulls"(values: Vec<Any>) -> i32 { values.iter().filter(|value| value.text.is_none()).count() as i32 }
        "num_nonnulls"(values: Vec<Any>) -> i32 { values.iter().filter(|value| value.text.is_some()).count() as i32 }
        "string_to_array"(text: &str, mark: Option<&str>) -> Texts { Texts(split(text, mark, None).into_iter().collect()) }
        "string_to_array"(text: &str, mark: Option<&str>, null: Option<&str>) -> Texts { Texts(split(text, mark, null).into_iter().collect()) }
        "string_to_table"(text: &str, mark: Option<&str>) -> Set<Option<String>> { Set(split(text, mark, None)) }
        "string_to_table"(text: &str, mark: Option<&str>, null: Option<&str>) -> Set<Option<String>> { Set(split(text, mark, null)) }
        "parse_ident"(text: &str, is_strict: bool) -> Texts { Texts(identifiers(text, is_strict)?.into_iter().map(Some).collect()) }
        ":integer_of_letter"(text: &str) -> i32 { letter::byte_of(text).cast_signed().into() }
        ":letter_of_integer"(number: i32) -> String {
            let Ok(byte) = i8::try_from(number) else { bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"char\" out of range") };
            letter::text_of(byte.cast_unsigned()).into()
        }
        "pg_size_pretty"(bytes: i64) -> String {
            let halves = |power: u32| (i128::from(bytes) * 2 / 1024_i128.pow(power) + i128::from(bytes.signum())) / 2;
            let sizes = (1..).zip(["kB", "MB", "GB", "TB", "PB"]).map(|(power, unit)| (halves(power), unit));
            let fitting = sizes.find_or_last(|(size, _)| size.abs() < 10_240).filter(|_| bytes.unsigned_abs() >= 10_240);
            fitting.map_or(format!("{bytes} bytes"), |(size, unit)| format!("{size} {unit}"))
        }
    }
}

fn overlay(text: &str, new: &str, start: i32, count: i32) -> Result<String> {
    let before = substring(text, 1, Some(start.saturating_sub(1)))?;
    Ok([
        before,
        new,
        substring(text, start.saturating_add(count), None)?,
    ]
    .concat())
}

/// The parts of a qualified name, which unlike a statement's are not cut short. Unless `is_strict`, anything may follow.
fn identifiers(text: &str, is_strict: bool) -> Result<Vec<String>> {
    let malformed = || invalid(&format!("string is not a valid identifier: \"{text}\""));
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        let (part, after) = first_identifier(rest.trim_ascii_start()).ok_or_else(malformed)?;
        parts.push(part);
        match after.trim_ascii_start().strip_prefix('.') {
            Some(more) => rest = more,
            None if is_strict && !after.trim_ascii().is_empty() => return Err(malformed()),
            None => return Ok(parts),
        }
    }
}

/// With the text after it.
fn first_identifier(text: &str) -> Option<(String, &str)> {
    if !text.starts_with('"') {
        let is_letter = |character: char| {
            character.is_ascii_alphabetic() || character == '_' || !character.is_ascii()
        };
        let rest = text.strip_prefix(is_letter)?;
        let rest = rest.trim_start_matches(|next: char| {
            is_letter(next) || next.is_ascii_digit() || next == '$'
        });
        return Some((text[..text.len() - rest.len()].to_ascii_lowercase(), rest));
    }
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(opened) = rest.strip_prefix('"') {
        let (piece, after) = opened.split_once('"')?;
        pieces.push(piece);
        rest = after;
    }
    Some((pieces.join("\""), rest)).filter(|(name, _)| !name.is_empty())
}

/// As a cast gives it.
fn as_text(value: &Any, style: &Style) -> Result<Option<String>> {
    Ok(value.shown(style)?.map(|text| match value.sql_type {
        SqlType::Boolean => (text == "t").to_string(),
        SqlType::Char(_) => text.trim_end_matches(' ').into(),
        _ => text.into(),
    }))
}

fn literal(text: &str) -> String {
    format!(
        "{}{}",
        if text.contains('\\') { "E" } else { "" },
        quoted(&text.replace('\\', "\\\\"), '\'')
    )
}

fn split(text: &str, mark: Option<&str>, null: Option<&str>) -> Vec<Option<String>> {
    let parts: Vec<_> = match mark {
        _ if text.is_empty() => Vec::new(),
        None => text.split_inclusive(|_| true).collect(),
        Some("") => vec![text],
        Some(mark) => text.split(mark).collect(),
    };
    parts
        .into_iter()
        .map(|part| (Some(part) != null).then(|| part.into()))
        .collect()
}

fn invalid(message: &str) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(message)
}

/// Takes the digits with which the text begins, if `suffix` follows them.
fn take_number(text: &mut &str, suffix: &str) -> Option<usize> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    *text = rest.strip_prefix(suffix).filter(|_| !digits.is_empty())?;
    Some(digits.parse().unwrap_or(usize::MAX))
}

fn format(mut template: &str, values: &[Any], style: &Style) -> Result<String> {
    let (mut out, mut last) = (String::new(), 0);
    let mut take = |position: Option<usize>| {
        last = position.unwrap_or(last + 1);
        let place = last.checked_sub(1).ok_or_else(|| {
            invalid("format specifies argument 0, but arguments are numbered from 1")
        })?;
        values
            .get(place)
            .ok_or_else(|| invalid("too few arguments for format()"))?
            .shown(style)
    };
    while let Some((before, mut rest)) = template.split_once('%') {
        out += before;
        let (position, is_left) = (take_number(&mut rest, "$"), rest.starts_with('-'));
        rest = rest.trim_start_matches('-');
        let width = match rest.strip_prefix('*') {
            Some(after) => {
                rest = after;
                let width = take(take_number(&mut rest, "$"))?.unwrap_or("0".into());
                width
                    .parse::<i64>()
                    .map_err(|_| invalid("a width in format() must be an integer"))?
            }
            None => take_number(&mut rest, "")
                .unwrap_or(0)
                .try_into()
                .unwrap_or(i64::MAX),
        };
        let text = match rest.chars().next() {
            Some('%') => "%".into(),
            Some('s') => take(position)?.unwrap_or_default().into(),
            Some('L') => take(position)?.map_or("NULL".into(), |text| literal(&text)),
            Some('I') => match take(position)? {
                Some(name) => quoted_if_needed(&name),
                None => bail!(
                    NULL_VALUE_NOT_ALLOWED,
                    "null values cannot be formatted as an SQL identifier"
                ),
            },
            Some(other) => {
                return Err(invalid(&format!(
                    "unrecognized format() type specifier \"{other}\""
                )));
            }
            None => return Err(invalid("unterminated format() type specifier")),
        };
        check_size((width.unsigned_abs() as usize).saturating_add(out.len()))?;
        let padding =
            " ".repeat((width.unsigned_abs() as usize).saturating_sub(text.chars().count()));
        out.extend(if is_left || width < 0 {
            [text, padding]
        } else {
            [padding, text]
        });
        template = &rest[1..];
    }
    Ok(out + template)
}
