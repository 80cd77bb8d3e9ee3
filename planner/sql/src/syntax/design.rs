//! The clauses that lay out rows: order, segmentation and partitions, in the forms that Vertica exports.

use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::sequence::integer;
use super::stored::{Written, written};
use super::{
    enclosed, expect_word, identifier, is_word, name, names, syntax_error, take_word, take_words,
};
use crate::error::{Error, Result, bail};

const ENCODINGS: &str = "AUTO BLOCK_DICT BLOCKDICT_COMP BZIP_COMP COMMONDELTA_COMP DELTARANGE_COMP DELTARANGE_COMP_SP \
    DELTAVAL GCDDELTA GZIP_COMP NONE RLE ZSTD_COMP ZSTD_FAST_COMP ZSTD_HIGH_COMP";

#[derive(Debug, Default)]
pub struct Design {
    pub order_by: Option<Vec<ast::Expr>>,
    pub segmentation: Option<Segmentation>,
    pub partition_by: Option<Written<ast::Expr>>,
    /// Whether it is one of a set of buddies, or of copies for single nodes. Subscriptions do their job here.
    pub is_copy: bool,
}

#[derive(Debug)]
pub enum Segmentation {
    ByHash(Vec<ast::Expr>),
    Unsegmented,
}

/// The name of the column that a key of a design is, if it is one.
pub fn column_named(key: &ast::Expr) -> Option<String> {
    match key {
        ast::Expr::Identifier(name) => Some(identifier(name)),
        ast::Expr::CompoundIdentifier(path) => path.last().map(identifier),
        _ => None,
    }
}

impl Design {
    /// Takes whichever clauses come next.
    pub(super) fn parse(&mut self, parser: &mut Parser) -> Result<()> {
        loop {
            if take_words(parser, &["ORDER", "BY"]) {
                self.order_by = Some(ascending_keys(parser)?);
            } else if take_word(parser, "UNSEGMENTED") {
                self.segmentation = Some(Segmentation::Unsegmented);
            } else if take_words(parser, &["SEGMENTED", "BY"]) {
                if !take_word(parser, "MODULARHASH") {
                    expect_word(parser, "HASH")?;
                }
                let keys = enclosed(parser, |parser| {
                    Ok(parser.parse_comma_separated(Parser::parse_expr)?)
                })?;
                self.segmentation = Some(Segmentation::ByHash(keys));
            } else if self.segmentation.is_some()
                && (take_word(parser, "NODE") || take_word(parser, "NODES"))
            {
                self.is_copy = names(parser).map(|_| true)?;
            } else if self.segmentation.is_some() && take_word(parser, "OFFSET") {
                self.is_copy = integer(parser).map(|_| true)?;
            } else if take_word(parser, "KSAFE") {
                // K-safety is the cluster's.
                if matches!(parser.peek_token_ref().token, Token::Number(..)) {
                    integer(parser)?;
                }
            } else if take_words(parser, &["PARTITION", "BY"]) {
                self.partition_by = Some(partitioning(parser)?);
            } else if !take_words(parser, &["ALL", "NODES"]) {
                return Ok(());
            }
        }
    }
}

fn ascending_keys(parser: &mut Parser) -> Result<Vec<ast::Expr>> {
    let key = |key: ast::OrderByExpr| match (key.options.asc, key.options.nulls_first) {
        (None | Some(true), None | Some(false)) => Ok(key.expr),
        _ => Err(
            Error::unsupported(format_args!("ORDER BY {key} in a design"))
                .with_hint("Rows are stored in ascending order, which serves both directions."),
        ),
    };
    parser
        .parse_comma_separated(Parser::parse_order_by_expr)?
        .into_iter()
        .map(key)
        .collect()
}

/// What follows `PARTITION BY`. Partitions are never grouped, so the clauses about that have no effect.
pub(super) fn partitioning(parser: &mut Parser) -> Result<Written<ast::Expr>> {
    let [method, open] = parser.peek_tokens();
    if open == Token::LParen
        && ["RANGE", "LIST", "HASH"]
            .iter()
            .any(|word| is_word(&method, word))
    {
        return Err(Error::unsupported(format_args!("PARTITION BY {method}"))
            .with_hint("Give an expression, such as date_trunc('month', at). Each of its values is a partition."));
    }
    let expr = written(parser, |parser| Ok(parser.parse_expr()?))?;
    if take_words(parser, &["GROUP", "BY"]) {
        parser.parse_expr()?;
    }
    if take_word(parser, "ACTIVEPARTITIONCOUNT") {
        integer(parser)?;
    }
    Ok(expr)
}

/// Takes a column's `ENCODING` and `ACCESSRANK`, and gives the first.
pub(super) fn encoding(parser: &mut Parser) -> Result<Option<String>> {
    let encoding = take_word(parser, "ENCODING")
        .then(|| name(parser))
        .transpose()?
        .map(|name| name.to_uppercase());
    if let Some(unknown) = encoding
        .as_ref()
        .filter(|name| ENCODINGS.split_whitespace().all(|known| known != *name))
    {
        bail!(UNDEFINED_OBJECT, "encoding \"{unknown}\" does not exist");
    }
    if take_word(parser, "ACCESSRANK") {
        integer(parser).map_err(|_| syntax_error(&parser.peek_token_ref().token))?;
    }
    Ok(encoding.filter(|name| name != "AUTO"))
}
