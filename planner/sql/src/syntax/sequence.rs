use sqlparser::ast::{self, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{syntax_error, take_word, take_words};
use crate::error::{Result, SqlState};

/// `None` for an option that was not given. An inner `None` asks for the default.
#[derive(Clone, Debug, Default)]
pub struct SequenceOptions {
    pub data_type: Option<ast::DataType>,
    pub increment: Option<i64>,
    pub least: Option<Option<i64>>,
    pub greatest: Option<Option<i64>>,
    pub start: Option<i64>,
    pub restart: Option<Option<i64>>,
    pub cycles: Option<bool>,
    /// A table's name and then its column's.
    pub owner: Option<Option<ObjectName>>,
    pub name: Option<ObjectName>,
}

pub(super) fn sequence_options(parser: &mut Parser) -> Result<SequenceOptions> {
    let mut options = SequenceOptions::default();
    loop {
        if take_word(parser, "AS") {
            options.data_type = Some(parser.parse_data_type()?);
        } else if take_words(parser, &["INCREMENT", "BY"]) || take_word(parser, "INCREMENT") {
            options.increment = Some(integer(parser)?);
        } else if take_word(parser, "MINVALUE") {
            options.least = Some(Some(integer(parser)?));
        } else if take_words(parser, &["NO", "MINVALUE"]) {
            options.least = Some(None);
        } else if take_word(parser, "MAXVALUE") {
            options.greatest = Some(Some(integer(parser)?));
        } else if take_words(parser, &["NO", "MAXVALUE"]) {
            options.greatest = Some(None);
        } else if take_words(parser, &["START", "WITH"]) || take_word(parser, "START") {
            options.start = Some(integer(parser)?);
        } else if take_word(parser, "RESTART") {
            let has_value = take_word(parser, "WITH")
                || matches!(
                    parser.peek_token_ref().token,
                    Token::Number(..) | Token::Minus
                );
            options.restart = Some(has_value.then(|| integer(parser)).transpose()?);
        } else if take_word(parser, "CACHE") {
            // Values are drawn as they are needed, which every setting of this allows.
            integer(parser)?;
        } else if take_word(parser, "CYCLE") {
            options.cycles = Some(true);
        } else if take_words(parser, &["NO", "CYCLE"]) {
            options.cycles = Some(false);
        } else if take_words(parser, &["OWNED", "BY"]) {
            options.owner = Some(if take_word(parser, "NONE") {
                None
            } else {
                Some(parser.parse_object_name(false)?)
            });
        } else if take_words(parser, &["SEQUENCE", "NAME"]) {
            options.name = Some(parser.parse_object_name(false)?);
        } else {
            return Ok(options);
        }
    }
}

pub(super) fn integer(parser: &mut Parser) -> Result<i64> {
    let sign = if !parser.consume_token(&Token::Plus) && parser.consume_token(&Token::Minus) {
        "-"
    } else {
        ""
    };
    match parser.next_token().token {
        Token::Number(digits, _) => (format!("{sign}{digits}").parse()).map_err(|_| {
            SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!(
                "value \"{sign}{digits}\" is out of range for type bigint"
            ))
        }),
        other => Err(syntax_error(&other)),
    }
}
