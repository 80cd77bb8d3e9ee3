//! `CREATE INDEX`.

use sqlparser::ast::{self, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::stored::{Written, written};
use super::{enclosed, expect_word, listed, name, names, take_word, take_words, tokenize, whole};
use crate::error::Result;

#[derive(Debug)]
pub struct CreateIndex {
    pub name: Option<String>,
    pub if_not_exists: bool,
    pub is_unique: bool,
    pub table: ObjectName,
    pub body: Written<IndexBody>,
}

#[derive(Debug)]
pub struct IndexBody {
    pub method: String,
    pub keys: Vec<Written<ast::OrderByExpr>>,
    pub nulls_are_equal: bool,
    pub condition: Option<Written<ast::Expr>>,
}

/// What follows `INDEX`.
pub(super) fn parse(parser: &mut Parser, is_unique: bool) -> Result<CreateIndex> {
    take_word(parser, "CONCURRENTLY");
    let if_not_exists = take_words(parser, &["IF", "NOT", "EXISTS"]);
    let name = (!take_word(parser, "ON"))
        .then(|| name(parser).and_then(|name| expect_word(parser, "ON").map(|()| name)))
        .transpose()?;
    Ok(CreateIndex {
        name,
        if_not_exists,
        is_unique,
        table: parser.parse_object_name(false)?,
        body: written(parser, body)?,
    })
}

pub fn parse_index(text: &str) -> Result<IndexBody> {
    whole(&tokenize(text)?, body)
}

fn body(parser: &mut Parser) -> Result<IndexBody> {
    let method = take_word(parser, "USING")
        .then(|| name(parser))
        .transpose()?
        .unwrap_or("btree".into());
    let key = |parser: &mut Parser| {
        written(parser, |parser| {
            Ok(parser.parse_create_index_expr()?.column)
        })
    };
    let keys = enclosed(parser, |parser| listed(parser, key))?;
    take_word(parser, "INCLUDE")
        .then(|| enclosed(parser, names))
        .transpose()?;
    let nulls_are_equal = !take_words(parser, &["NULLS", "DISTINCT"])
        && take_words(parser, &["NULLS", "NOT", "DISTINCT"]);
    if take_word(parser, "WITH") {
        enclosed(parser, |parser| {
            Ok(parser.parse_comma_separated0(Parser::parse_expr, Token::RParen)?)
        })?;
    }
    let condition = take_word(parser, "WHERE")
        .then(|| written(parser, |parser| Ok(parser.parse_expr()?)))
        .transpose()?;
    Ok(IndexBody {
        method,
        keys,
        nulls_are_equal,
        condition,
    })
}
