//! Statements about the session: its settings, transactions and prepared statements.

use sqlparser::ast::{TransactionAccessMode, TransactionIsolationLevel, TransactionMode};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Kind, expect_word, identifier, name_parts, string_literal, syntax_error, take_word};
use crate::error::Result;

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
        if (0..)
            .zip(words)
            .all(|(ahead, word)| super::keyword(&parser.peek_nth_token_ref(ahead).token).as_deref() == Some(word))
        {
            words.iter().for_each(|_| parser.advance_token());
            return Ok((name.into(), true));
        }
    }
    Ok((name_parts(&parser.parse_object_name(false)?).join(".").to_lowercase(), false))
}

pub(super) fn set(parser: &mut Parser) -> Result<Kind> {
    let is_local = !take_word(parser, "SESSION") && take_word(parser, "LOCAL");
    let (name, is_phrase) = setting_name(parser)?;
    if matches!(name.as_str(), "transaction" | "characteristics" | "role" | "authorization" | "constraints") {
        while parser.next_token() != Token::EOF {}
        return Ok(Kind::Unsupported(format!("SET {}", name.to_uppercase())));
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

pub(super) fn begin(modes: &[TransactionMode], tag: &'static str) -> Kind {
    use TransactionIsolationLevel::{ReadCommitted, ReadUncommitted};

    match modes.iter().find(|mode| {
        !matches!(
            mode,
            TransactionMode::AccessMode(_) | TransactionMode::IsolationLevel(ReadCommitted | ReadUncommitted)
        )
    }) {
        Some(stricter) => Kind::Unsupported(stricter.to_string()),
        None => Kind::Begin {
            tag,
            is_read_only: modes.contains(&TransactionMode::AccessMode(TransactionAccessMode::ReadOnly)),
        },
    }
}
