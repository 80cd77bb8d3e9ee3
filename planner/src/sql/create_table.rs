use sqlparser::ast::{self, ColumnDef, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{expect_word, identifier, if_not_exists, keyword, names, syntax_error, take_word, whole};
use crate::error::{Error, Result};

#[derive(Debug)]
pub(crate) struct CreateTable {
    pub(crate) name: ObjectName,
    pub(crate) if_not_exists: bool,
    pub(crate) columns: Vec<ColumnDef>,
    /// With `AS`, the names to give the query's columns.
    pub(crate) column_names: Vec<String>,
    pub(crate) query: Option<Box<ast::Query>>,
    pub(crate) with_no_data: bool,
    pub(crate) design: Design,
}

#[derive(Debug, Default)]
pub(crate) struct Design {
    pub(crate) order_by: Option<Vec<String>>,
    pub(crate) segmentation: Option<Segmentation>,
}

#[derive(Debug)]
pub(crate) enum Segmentation {
    ByHash(Vec<String>),
    Unsegmented,
}

/// `tokens` follow `CREATE TABLE`.
pub(super) fn parse(tokens: &[TokenWithSpan]) -> Result<CreateTable> {
    // These clauses are cut off first, or a query before them would take one for an alias.
    let words = |from: usize, count: usize| {
        tokens.iter().skip(from).take(count).map(|token| keyword(&token.token).unwrap_or_default()).collect::<Vec<_>>()
    };
    let is_closing = |at: &usize| {
        words(*at, 2) == ["SEGMENTED", "BY"]
            || words(*at, 3) == ["UNSEGMENTED", "ALL", "NODES"]
            || words(*at, 4) == ["WITH", "NO", "DATA"]
            || words(*at, 3) == ["WITH", "DATA"]
    };
    let has_query_after = |at: &usize| tokens[*at..].iter().any(|token| keyword(&token.token).as_deref() == Some("AS"));
    let (body, closing) =
        tokens.split_at((1..tokens.len()).find(|at| is_closing(at) && !has_query_after(at)).unwrap_or(tokens.len()));

    let mut create = whole(body, head)?;
    whole(closing, |parser| {
        design(parser, &mut create.design)?;
        if create.query.is_some() && take_word(parser, "WITH") {
            create.with_no_data = take_word(parser, "NO");
            expect_word(parser, "DATA")?;
        }
        Ok(())
    })?;
    Ok(create)
}

fn head(parser: &mut Parser) -> Result<CreateTable> {
    let if_not_exists = if_not_exists(parser);
    let name = parser.parse_object_name(false)?;
    let (mut columns, mut column_names) = (Vec::new(), Vec::new());
    let [open, first, after_first] = parser.peek_tokens();
    if keyword(&first).as_deref() == Some("LIKE") || keyword(&open).as_deref() == Some("LIKE") {
        return Err(Error::unsupported("CREATE TABLE … LIKE"));
    } else if open == Token::LParen && matches!(after_first, Token::Comma | Token::RParen) {
        parser.advance_token();
        column_names = names(parser)?;
        parser.expect_token(&Token::RParen)?;
    } else if open == Token::LParen {
        let constraints;
        (columns, constraints) = parser.parse_columns()?;
        if let Some(constraint) = constraints.first() {
            return Err(Error::unsupported(format_args!("the constraint {constraint}")));
        }
    }
    let mut table_design = Design::default();
    design(parser, &mut table_design)?;
    let query = if open != Token::LParen || !column_names.is_empty() {
        expect_word(parser, "AS")?;
        Some(parser.parse_query()?)
    } else {
        None
    };
    Ok(CreateTable { name, if_not_exists, columns, column_names, query, with_no_data: false, design: table_design })
}

fn design(parser: &mut Parser, design: &mut Design) -> Result<()> {
    if take_word(parser, "ORDER") {
        expect_word(parser, "BY")?;
        design.order_by = Some(column_list(parser, "ORDER BY")?);
    }
    if take_word(parser, "UNSEGMENTED") {
        design.segmentation = Some(Segmentation::Unsegmented);
    } else if take_word(parser, "SEGMENTED") {
        expect_word(parser, "BY")?;
        expect_word(parser, "HASH")?;
        parser.expect_token(&Token::LParen)?;
        design.segmentation = Some(Segmentation::ByHash(column_list(parser, "SEGMENTED BY")?));
        parser.expect_token(&Token::RParen)?;
    }
    if design.segmentation.is_some() && take_word(parser, "ALL") {
        expect_word(parser, "NODES")?;
    }
    match keyword(&parser.peek_token_ref().token).as_deref() {
        Some(word @ ("PARTITION" | "KSAFE" | "INHERITS" | "TABLESPACE" | "USING")) => {
            Err(Error::unsupported(format_args!("{word} in CREATE TABLE")))
        }
        Some("WITH") if parser.peek_nth_token_ref(1).token == Token::LParen => {
            Err(Error::unsupported("WITH in CREATE TABLE"))
        }
        _ => Ok(()),
    }
}

fn column_list(parser: &mut Parser, clause: &str) -> Result<Vec<String>> {
    let column = |key: ast::OrderByExpr| match (&key.expr, key.options.asc, key.options.nulls_first) {
        (ast::Expr::Identifier(name), None | Some(true), None) => Ok(identifier(name)),
        (ast::Expr::CompoundIdentifier(path), None | Some(true), None) => {
            path.last().map(identifier).ok_or_else(|| syntax_error(&key))
        }
        _ => {
            Err(Error::unsupported(format_args!("{clause} {key} in a table's design")).with_hint("Name plain columns."))
        }
    };
    parser.parse_comma_separated(Parser::parse_order_by_expr)?.into_iter().map(column).collect()
}
