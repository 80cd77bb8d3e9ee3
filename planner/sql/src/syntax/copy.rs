use serde::{Deserialize, Serialize};
use sqlparser::ast::{self, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{expect_word, identifier, keyword, names, string_literal, syntax_error, take_word};
use crate::error::{Error, Result};

#[derive(Debug)]
pub struct Copy {
    pub subject: CopySubject,
    pub is_inward: bool,
    /// A path or a URL. `None` for the client.
    pub location: Option<String>,
    /// By lowercase name. The old syntax is turned into the new.
    pub options: Vec<(String, OptionValue)>,
}

#[derive(Debug)]
pub enum CopySubject {
    /// No columns means all of them.
    Table {
        name: ObjectName,
        columns: Vec<String>,
    },
    Query(Box<ast::Query>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OptionValue {
    Absent,
    Text(String),
    Columns(Vec<String>),
    AllColumns,
}

pub(super) fn parse(parser: &mut Parser) -> Result<Copy> {
    let subject = if parser.consume_token(&Token::LParen) {
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        CopySubject::Query(query)
    } else {
        let name = parser.parse_object_name(false)?;
        CopySubject::Table {
            name,
            columns: if parser.consume_token(&Token::LParen) {
                closed_names(parser)?
            } else {
                Vec::new()
            },
        }
    };
    let is_inward = matches!(subject, CopySubject::Table { .. }) && take_word(parser, "FROM");
    if !is_inward {
        expect_word(parser, "TO")?;
    }
    let next = parser.next_token().token;
    let location = match (keyword(&next).as_deref(), string_literal(&next)) {
        (Some("STDIN" | "STDOUT"), _) => None,
        (Some(word @ ("PROGRAM" | "LOCAL")), _) => {
            return Err(Error::unsupported(format_args!("COPY with {word}"))
                .with_hint("Use psql's \\copy."));
        }
        (_, location) => Some(location.ok_or_else(|| syntax_error(&next))?.into()),
    };

    take_word(parser, "USING");
    take_word(parser, "WITH");
    let mut options = Vec::new();
    if parser.consume_token(&Token::LParen) {
        while options.is_empty() || parser.consume_token(&Token::Comma) {
            options.push((identifier(&parser.parse_identifier()?), value(parser)?));
        }
        parser.expect_token(&Token::RParen)?;
    } else {
        while let Some(option) = old_option(parser)? {
            options.push(option);
        }
    }
    if take_word(parser, "WHERE") {
        return Err(Error::unsupported("COPY with WHERE"));
    }
    Ok(Copy {
        subject,
        is_inward,
        location,
        options,
    })
}

fn closed_names(parser: &mut Parser) -> Result<Vec<String>> {
    let names = names(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(names)
}

fn value(parser: &mut Parser) -> Result<OptionValue> {
    if matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen) {
        return Ok(OptionValue::Absent);
    }
    Ok(match parser.next_token().token {
        Token::LParen => OptionValue::Columns(closed_names(parser)?),
        Token::Mul => OptionValue::AllColumns,
        Token::Number(number, _) => OptionValue::Text(number),
        Token::Word(word) => OptionValue::Text(identifier(
            &word.into_ident(sqlparser::tokenizer::Span::empty()),
        )),
        other => OptionValue::Text(
            string_literal(&other)
                .ok_or_else(|| syntax_error(&other))?
                .to_owned(),
        ),
    })
}

fn old_option(parser: &mut Parser) -> Result<Option<(String, OptionValue)>> {
    let Some(word) = keyword(&parser.peek_token_ref().token).filter(|word| word != "WHERE") else {
        return Ok(None);
    };
    let token = parser.next_token();
    let word = word.to_lowercase();
    Ok(Some(match word.as_str() {
        "csv" | "binary" => ("format".into(), OptionValue::Text(word)),
        "header" if matches!(parser.peek_token_ref().token, Token::Number(..)) => {
            (word, value(parser)?)
        }
        "header" | "freeze" => (word, OptionValue::Absent),
        "delimiter" | "null" | "quote" | "escape" | "encoding" | "on_error" | "reject_limit" => {
            take_word(parser, "AS");
            (word, value(parser)?)
        }
        "force" => {
            let name = match (take_word(parser, "QUOTE"), take_word(parser, "NOT")) {
                (true, false) => "force_quote",
                (_, is_negated) => expect_word(parser, "NULL").map(|()| {
                    if is_negated {
                        "force_not_null"
                    } else {
                        "force_null"
                    }
                })?,
            };
            (
                name.into(),
                if parser.consume_token(&Token::Mul) {
                    OptionValue::AllColumns
                } else {
                    OptionValue::Columns(names(parser)?)
                },
            )
        }
        _ => return Err(syntax_error(&token)),
    }))
}
