//! `COMMENT ON`.

use sqlparser::ast::ObjectName;
use sqlparser::parser::Parser;

use super::role::{RoleName, role_name};
use super::{
    Define, Noun, expect_word, keyword, name, name_parts, string_literal, syntax_error, take_word,
};
use crate::error::{Error, Result, bail};

#[derive(Debug)]
pub enum Commented {
    Object(Noun, ObjectName),
    Column(ObjectName, String),
    Constraint(ObjectName, String),
    Index(ObjectName),
    Role(RoleName),
}

pub(super) fn parse(parser: &mut Parser) -> Result<Define> {
    expect_word(parser, "ON")?;
    let commented = if let Some(noun) = Noun::take(parser) {
        Commented::Object(noun, parser.parse_object_name(false)?)
    } else if take_word(parser, "COLUMN") {
        let mut table = parser.parse_object_name(false)?;
        let column = name_parts(&table).pop().unwrap_or_default();
        table.0.pop();
        if table.0.is_empty() {
            bail!(SYNTAX_ERROR, "column name must be qualified");
        }
        Commented::Column(table, column)
    } else if take_word(parser, "CONSTRAINT") {
        let constraint = name(parser)?;
        expect_word(parser, "ON")?;
        Commented::Constraint(parser.parse_object_name(false)?, constraint)
    } else if take_word(parser, "INDEX") {
        Commented::Index(parser.parse_object_name(false)?)
    } else if take_word(parser, "ROLE") {
        Commented::Role(role_name(parser)?)
    } else {
        let next = parser.next_token().token;
        return Err(keyword(&next).map_or_else(
            || syntax_error(&next),
            |word| Error::unsupported(format_args!("COMMENT ON {word}")),
        ));
    };
    expect_word(parser, "IS")?;
    if take_word(parser, "NULL") {
        return Ok(Define::Comment(commented, String::new()));
    }
    let text = parser.next_token().token;
    let text = string_literal(&text).ok_or_else(|| syntax_error(&text))?;
    Ok(Define::Comment(
        commented,
        crate::types::text_from_bytes(text.as_bytes())?.into(),
    ))
}
