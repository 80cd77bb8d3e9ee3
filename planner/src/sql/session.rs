//! Statements about the session: its settings and prepared statements, and the cluster's parameters.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{
    Control, Kind, control, expect_word, identifier, name_parts, quoted_if_needed, sequence, string_literal,
    syntax_error, take_word, take_words,
};
use crate::error::{Error, Result};

/// The settings that SQL also spells as phrases.
const PHRASES: [(&[&str], &str); 4] = [
    (&["TIME", "ZONE"], "timezone"),
    (&["TRANSACTION", "ISOLATION", "LEVEL"], "transaction_isolation"),
    (&["NAMES"], "client_encoding"),
    (&["SCHEMA"], "search_path"),
];

/// The name, and whether it was a phrase.
fn setting_name(parser: &mut Parser) -> Result<(String, bool)> {
    for (words, name) in PHRASES {
        if take_words(parser, words) {
            return Ok((name.into(), true));
        }
    }
    Ok((name_parts(&parser.parse_object_name(false)?).join(".").to_lowercase(), false))
}

pub(super) fn set(parser: &mut Parser) -> Result<Kind> {
    let is_local = !take_word(parser, "SESSION") && take_word(parser, "LOCAL");
    if take_word(parser, "TRANSACTION") {
        return Ok(Kind::Control(Control::SetTransaction(control::modes(parser)?)));
    } else if take_words(parser, &["CHARACTERISTICS", "AS", "TRANSACTION"]) {
        return Ok(Kind::Control(Control::SetDefaults(control::modes(parser)?)));
    }
    let (name, is_phrase) = setting_name(parser)?;
    if matches!(name.as_str(), "role" | "authorization" | "constraints") {
        return Err(Error::unsupported(format_args!("SET {}", name.to_uppercase())));
    }
    if !is_phrase && !parser.consume_token(&Token::Eq) {
        expect_word(parser, "TO")?;
    }
    if take_word(parser, "DEFAULT") || name == "timezone" && take_word(parser, "LOCAL") {
        return Ok(Kind::Set { name, value: None, is_local });
    }
    let mut value = String::new();
    loop {
        match parser.next_token() {
            token if token == Token::EOF && !value.is_empty() => break,
            token if token == Token::Comma => value += ", ",
            token if token == Token::Minus => value += "-",
            token => {
                match &token.token {
                    Token::Word(word) if value.ends_with(char::is_alphabetic) && is_phrase => {
                        value += &format!(" {}", word.value.to_lowercase())
                    }
                    other if name == "search_path" => value += &schema_in_path(other)?,
                    Token::Word(word) => value += &identifier(&word.to_ident(token.span)),
                    Token::Number(number, _) => value += number,
                    other => value += string_literal(other).ok_or_else(|| syntax_error(other))?,
                }
                if !is_phrase && parser.peek_token_ref().token != Token::Comma
                    || parser.peek_token_ref().token == Token::EOF
                {
                    break;
                }
            }
        }
    }
    Ok(Kind::Set { name, value: Some(value), is_local })
}

/// A schema's name as the setting shows it, in quotes if it needs them.
fn schema_in_path(token: &Token) -> Result<String> {
    let name = match token {
        Token::Word(word) => identifier(&word.to_ident(sqlparser::tokenizer::Span::empty())),
        other => string_literal(other).ok_or_else(|| syntax_error(other))?.to_owned(),
    };
    Ok(quoted_if_needed(&name))
}

pub(super) fn reset(parser: &mut Parser) -> Result<Kind> {
    Ok(Kind::Reset(if take_word(parser, "ALL") { None } else { Some(setting_name(parser)?.0) }))
}

pub(super) fn show(parser: &mut Parser) -> Result<Kind> {
    Ok(Kind::Show(if take_word(parser, "ALL") { None } else { Some(setting_name(parser)?.0) }))
}

pub(super) fn deallocate(parser: &mut Parser) -> Result<Kind> {
    take_word(parser, "PREPARE");
    Ok(Kind::Deallocate(if take_word(parser, "ALL") { None } else { Some(identifier(&parser.parse_identifier()?)) }))
}

/// What follows `ALTER DATABASE DEFAULT`.
pub(super) fn parameters(parser: &mut Parser) -> Result<Kind> {
    let clears = take_word(parser, "CLEAR");
    if !clears {
        expect_word(parser, "SET")?;
    }
    take_word(parser, "PARAMETER");
    let mut parameters = Vec::new();
    while parameters.is_empty() || parser.consume_token(&Token::Comma) {
        let name = parser.parse_identifier()?.value;
        if !clears && !parser.consume_token(&Token::Eq) {
            expect_word(parser, "TO")?;
        }
        let value = match string_literal(&parser.peek_token().token) {
            _ if clears => None,
            Some(text) => Some(text.to_owned()).inspect(|_| parser.advance_token()),
            None => Some(sequence::integer(parser)?.to_string()),
        };
        parameters.push((name, value));
    }
    Ok(Kind::SetParameters(parameters))
}
