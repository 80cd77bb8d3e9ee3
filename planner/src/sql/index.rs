//! `CREATE INDEX`.

use sqlparser::ast::{self, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::stored::{Written, written};
use super::{enclosed, expect_word, name, names, take_word, take_words};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct CreateIndex {
    pub(crate) name: Option<String>,
    pub(crate) if_not_exists: bool,
    pub(crate) is_unique: bool,
    pub(crate) table: ObjectName,
    pub(crate) body: Written<Body>,
}

#[derive(Debug)]
pub(crate) struct Body {
    pub(crate) keys: Vec<ast::Expr>,
    pub(crate) nulls_are_equal: bool,
    pub(crate) condition: Option<ast::Expr>,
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

fn body(parser: &mut Parser) -> Result<Body> {
    take_word(parser, "USING").then(|| name(parser)).transpose()?;
    let keys = enclosed(parser, |parser| Ok(parser.parse_comma_separated(Parser::parse_create_index_expr)?))?;
    take_word(parser, "INCLUDE").then(|| enclosed(parser, names)).transpose()?;
    let nulls_are_equal =
        !take_words(parser, &["NULLS", "DISTINCT"]) && take_words(parser, &["NULLS", "NOT", "DISTINCT"]);
    if take_word(parser, "WITH") {
        enclosed(parser, |parser| Ok(parser.parse_comma_separated0(Parser::parse_expr, Token::RParen)?))?;
    }
    let condition = take_word(parser, "WHERE").then(|| parser.parse_expr()).transpose()?;
    Ok(Body { keys: keys.into_iter().map(|key| key.column.expr).collect(), nulls_are_equal, condition })
}
