//! Statements about the session: its settings and prepared statements, and the cluster's parameters.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{
    Control, Kind, control, enclosed, expect_word, identifier, listed, name, name_parts, sequence,
    statement, string_literal, syntax_error, take_word, take_words,
};
use crate::error::{Error, Result};
use crate::names::quoted_if_needed;

/// The settings that SQL also spells as phrases.
const PHRASES: [(&[&str], &str); 7] = [
    (&["TIME", "ZONE"], "timezone"),
    (
        &["TRANSACTION", "ISOLATION", "LEVEL"],
        "transaction_isolation",
    ),
    (&["NAMES"], "client_encoding"),
    (&["SCHEMA"], "search_path"),
    (&["SESSION", "AUTHORIZATION"], "session_authorization"),
    (&["ROLE"], "role"),
    (&["RESOURCE_POOL"], "resource_pool"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discarded {
    All,
    Plans,
    Sequences,
    Temp,
}

/// The name, and whether it was a phrase.
fn setting_name(parser: &mut Parser) -> Result<(String, bool)> {
    for (words, name) in PHRASES {
        if take_words(parser, words) {
            return Ok((name.into(), true));
        }
    }
    Ok((
        name_parts(&parser.parse_object_name(false)?)
            .join(".")
            .to_lowercase(),
        false,
    ))
}

pub(super) fn set(parser: &mut Parser) -> Result<Kind> {
    let is_scoped = !super::is_word(&parser.peek_nth_token_ref(1).token, "AUTHORIZATION");
    let is_local = !(is_scoped && take_word(parser, "SESSION")) && take_word(parser, "LOCAL");
    if take_word(parser, "TRANSACTION") {
        return Ok(Kind::Control(Control::SetTransaction(control::modes(
            parser,
        )?)));
    } else if take_words(parser, &["CHARACTERISTICS", "AS", "TRANSACTION"]) {
        return Ok(Kind::Control(Control::SetDefaults(control::modes(parser)?)));
    }
    let (name, is_phrase) = setting_name(parser)?;
    if name == "constraints" {
        return Err(Error::unsupported("SET CONSTRAINTS"));
    }
    if !parser.consume_token(&Token::Eq) && !take_word(parser, "TO") && !is_phrase {
        return Err(syntax_error(&parser.peek_token_ref().token));
    }
    if take_word(parser, "DEFAULT") || name == "timezone" && take_word(parser, "LOCAL") {
        return Ok(Kind::Set {
            name,
            value: None,
            is_local,
        });
    }
    if name == "timezone" && take_word(parser, "INTERVAL") {
        return Ok(Kind::Set {
            name,
            value: Some(zone_interval(parser)?),
            is_local,
        });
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
    Ok(Kind::Set {
        name,
        value: Some(value),
        is_local,
    })
}

/// What follows `SET TIME ZONE INTERVAL`.
fn zone_interval(parser: &mut Parser) -> Result<String> {
    let token = parser.next_token().token;
    let text = string_literal(&token).ok_or_else(|| syntax_error(&token))?;
    let is_bare = text.trim().parse::<f64>().is_ok();
    let unit = if take_words(parser, &["HOUR", "TO", "MINUTE"]) {
        if is_bare { " minutes" } else { "" }
    } else if is_bare && take_word(parser, "HOUR") {
        " hours"
    } else {
        ""
    };
    Ok(format!("INTERVAL '{text}{unit}'"))
}

/// A schema's name as the setting shows it, in quotes if it needs them.
fn schema_in_path(token: &Token) -> Result<String> {
    let name = match token {
        Token::Word(word) => identifier(&word.to_ident(sqlparser::tokenizer::Span::empty())),
        other => string_literal(other)
            .ok_or_else(|| syntax_error(other))?
            .to_owned(),
    };
    Ok(quoted_if_needed(&name))
}

pub(super) fn reset(parser: &mut Parser) -> Result<Kind> {
    Ok(Kind::Reset(if take_word(parser, "ALL") {
        None
    } else {
        Some(setting_name(parser)?.0)
    }))
}

pub(super) fn show(parser: &mut Parser) -> Result<Kind> {
    Ok(Kind::Show(if take_word(parser, "ALL") {
        None
    } else {
        Some(setting_name(parser)?.0)
    }))
}

pub(super) fn deallocate(parser: &mut Parser) -> Result<Kind> {
    take_word(parser, "PREPARE");
    Ok(Kind::Deallocate(if take_word(parser, "ALL") {
        None
    } else {
        Some(identifier(&parser.parse_identifier()?))
    }))
}

pub(super) fn prepare(parser: &mut Parser) -> Result<Kind> {
    let (name, has_types) = (
        name(parser)?,
        parser.peek_token_ref().token == Token::LParen,
    );
    if name == "transaction" && string_literal(&parser.peek_token_ref().token).is_some() {
        return Err(Error::unsupported("a prepared transaction"));
    }
    let types = has_types.then(|| {
        enclosed(parser, |parser| {
            listed(parser, |parser| Ok(parser.parse_data_type()?))
        })
    });
    let types = types.transpose()?.unwrap_or_default();
    expect_word(parser, "AS")?;
    let tokens: Vec<_> = std::iter::repeat_with(|| parser.next_token())
        .take_while(|token| *token != Token::EOF)
        .collect();
    let first = tokens.first().map_or(&Token::EOF, |first| &first.token);
    let is_preparable = |word| super::is_word(first, word);
    if *first != Token::LParen
        && !"SELECT WITH VALUES INSERT UPDATE DELETE MERGE AT"
            .split(' ')
            .any(is_preparable)
    {
        return Err(syntax_error(first));
    }
    Ok(Kind::Prepare {
        name,
        types,
        statement: statement(&tokens)?,
    })
}

pub(super) fn execute(parser: &mut Parser) -> Result<Kind> {
    let (name, has_args) = (
        name(parser)?,
        parser.peek_token_ref().token == Token::LParen,
    );
    let args = has_args.then(|| {
        enclosed(parser, |parser| {
            listed(parser, |parser| Ok(parser.parse_expr()?))
        })
    });
    Ok(Kind::Execute {
        name,
        args: args.transpose()?.unwrap_or_default(),
    })
}

pub(super) fn discard(parser: &mut Parser) -> Result<Kind> {
    Ok(Kind::Discard(match name(parser)?.as_str() {
        "all" => Discarded::All,
        "plans" => Discarded::Plans,
        "sequences" => Discarded::Sequences,
        "temp" | "temporary" => Discarded::Temp,
        other => return Err(syntax_error(&other)),
    }))
}

pub(super) fn unlisten(parser: &mut Parser) -> Result<Kind> {
    (!parser.consume_token(&Token::Mul))
        .then(|| name(parser))
        .transpose()
        .map(|_| Kind::Unlisten)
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
