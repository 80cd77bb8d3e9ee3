//! Writes and reads the literals and identifiers of SQL.

use covey_sql::error::{Result, SqlState};
use covey_sql::lexer::{continues_word, starts_word};
use covey_sql::names::{quoted, quoted_if_needed};
use covey_sql::types::{SqlType, Style};

use crate::functions::declaration::values::{AnyValue, TextArray};
use crate::functions::declaration::{Function, NamedParameter};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("quote_ident", &|name: &str| quoted_if_needed(name)),
    &Function::row("quote_literal", &quote_literal).seldom_fails(),
    &Function::row("quote_nullable", &quote_nullable).seldom_fails(),
    &Function::row("parse_ident", &parse_ident).with_named_parameters(&[
        NamedParameter::required("str"),
        NamedParameter::optional("strict", "true"),
    ]),
];

pub(super) fn literal(text: &str) -> String {
    if text.contains('\\') {
        format!("E{}", quoted(&text.replace('\\', "\\\\"), '\''))
    } else {
        quoted(text, '\'')
    }
}

/// Quotes the text that a cast of the value would give.
fn quote_literal(value: AnyValue, style: &Style) -> Result<Option<String>> {
    let Some(text) = value.shown(style)? else {
        return Ok(None);
    };
    Ok(Some(literal(match value.sql_type {
        SqlType::Boolean if text == "t" => "true",
        SqlType::Boolean => "false",
        SqlType::Char(_) => text.trim_end_matches(' '),
        _ => &text,
    })))
}

fn quote_nullable(value: AnyValue, style: &Style) -> Result<String> {
    Ok(quote_literal(value, style)?.unwrap_or_else(|| "NULL".into()))
}

/// Gives the parts of a qualified name, which unlike a statement's are not cut short. Unless
/// `is_strict`, anything may follow the name.
fn parse_ident(text: &str, is_strict: bool) -> Result<TextArray> {
    let malformed = || {
        SqlState::INVALID_PARAMETER_VALUE
            .error(format!("string is not a valid identifier: \"{text}\""))
    };
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_ascii_start();
        let part = if rest.starts_with('"') {
            take_quoted_identifier(&mut rest)
        } else {
            take_plain_identifier(&mut rest)
        };
        parts.push(part.ok_or_else(malformed)?);
        match rest.trim_ascii_start().strip_prefix('.') {
            Some(more) => rest = more,
            None => break,
        }
    }
    if is_strict && !rest.trim_ascii().is_empty() {
        return Err(malformed());
    }
    Ok(TextArray(parts.into_iter().map(Some).collect()))
}

fn take_plain_identifier(text: &mut &str) -> Option<String> {
    let first = text.bytes().next()?;
    if !starts_word(first) {
        return None;
    }
    let word_bytes = text.bytes().take_while(|&byte| continues_word(byte));
    let (word, rest) = text.split_at(word_bytes.count());
    *text = rest;
    Some(word.to_ascii_lowercase())
}

fn take_quoted_identifier(text: &mut &str) -> Option<String> {
    // A doubled quote ends one piece and begins the next.
    let mut pieces = Vec::new();
    while let Some(opened) = text.strip_prefix('"') {
        let (piece, after) = opened.split_once('"')?;
        pieces.push(piece);
        *text = after;
    }
    let name = pieces.join("\"");
    (!name.is_empty()).then_some(name)
}
