//! A recursive-descent parser for PostgreSQL 15's grammar, with Vertica's clauses as further rules.
//!
//! It never goes back, so its time is linear in the text. A rule chooses by the next few tokens.
//! Only a parenthesis that may hold a query needs more, and one pass settles all those beforehand.
//!
//! A text can fail in two ways. A *syntax error* fails it whole, and is reported at the first token
//! that no rule could take. A *refusal* is of a statement that follows the grammar, but asks for
//! what covey does not do or for what makes no sense. The rule notes it and reads on, so that a
//! later syntax error still wins, and the statement becomes [`Kind::Refused`]. The tree of such a
//! statement is thrown away, so its rules may leave anything there.
//!
//! Rules spell the grammar as *phrases*: words and symbols with one space between them, such as
//! `"ORDER BY"`. A phrase's words are ordinary unquoted words, so Vertica's reserve nothing.

mod call;
mod copy;
mod cursor;
mod define;
mod explain;
mod expr;
mod from;
mod limits;
mod maintenance;
mod modify;
mod names;
mod primary;
mod query;
mod secrets;
mod select;
mod session;
mod statement;
#[cfg(test)]
mod tests;
mod tokens;
mod transaction;
mod type_name;
mod window;
mod written;
mod xml;

use std::cell::Cell;
use std::sync::Arc;

pub use limits::too_deep;
pub use secrets::without_secrets;
pub(crate) use written::normalized;

use crate::ast::{Expr, IndexBody, ObjectName, Query, Statement, TypeName};
use crate::error::{Error, Result};
use crate::lexer::{Token, TokenKind, scan};

/// Parses all the statements of a text. A syntax error in any of them fails it whole.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let statements = Parser::new(sql).and_then(|mut parser| parser.statements());
    statements.map_err(|error| error.within(sql))
}

pub fn parse_query(text: &str) -> Result<Box<Query>> {
    Parser::new(text)?.whole(Parser::query)
}

pub fn parse_expr(text: &str) -> Result<Expr> {
    Parser::new(text)?.whole(Parser::expr)
}

/// Parses what follows the table's name in `CREATE INDEX`.
pub fn parse_index(text: &str) -> Result<IndexBody> {
    Parser::new(text)?.whole(Parser::index_body)
}

/// Parses a type's name that was given as a string.
pub fn parse_type(text: &str) -> Result<TypeName> {
    let parsed = Parser::new(text)?.whole(Parser::type_name);
    parsed.map_err(Error::unlocated)
}

/// Parses a relation's name that was given as a string. No word is reserved there.
pub fn parse_name(text: &str) -> Result<ObjectName> {
    Parser::new(text)?
        .whole(Parser::name_in_string)
        .map_err(Error::unlocated)
}

/// Parses a string that lists such names as [`parse_name`] takes.
pub fn parse_names(text: &str) -> Result<Vec<ObjectName>> {
    let parsed = Parser::new(text)?.whole(|parser| parser.list(Parser::name_in_string));
    parsed.map_err(Error::unlocated)
}

/// What a text that the catalog keeps is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoredForm {
    Query,
    Expression,
    /// What follows the table's name in `CREATE INDEX`.
    Index,
}

/// Gives the index of the token at which a stored text stops following the grammar, if it does.
pub(crate) fn stopping_token(text: &str, form: StoredForm) -> Option<usize> {
    let mut parser = Parser::new(text).ok()?;
    let is_parsed = match form {
        StoredForm::Query => parser.query().is_ok(),
        StoredForm::Expression => parser.expr().is_ok(),
        StoredForm::Index => parser.index_body().is_ok(),
    };
    let is_whole = is_parsed && parser.at_kind(TokenKind::End);
    (!is_whole).then(|| parser.blamed_index())
}

struct Parser<'a> {
    text: &'a str,
    /// The text as its statements keep it. It is copied for the first of them.
    source: Option<Arc<str>>,
    /// The last token marks the end, or the first byte that the lexer could not read.
    tokens: Vec<Token<'a>>,
    lexer_error: Option<Error>,
    /// For each token, whether it is a parenthesis that holds a query and nothing else.
    opens_query: Vec<bool>,
    /// The index of the next token.
    index: usize,
    /// The index of the furthest token at which a phrase has stopped matching.
    furthest_mismatch: Cell<usize>,
    /// The first refusal of the statement that is being read.
    refusal: Option<Error>,
    /// How many nodes lie above the one that is being read.
    depth: usize,
    /// The greatest depth of any node within the one that is being read.
    deepest: usize,
    #[cfg(test)]
    token_reads: Cell<usize>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Result<Self> {
        limits::check_length(text)?;
        let scan = scan(text);
        limits::check_size(&scan.tokens)?;
        Ok(Self {
            text,
            source: None,
            opens_query: query::find_query_parentheses(&scan.tokens),
            tokens: scan.tokens,
            lexer_error: scan.error,
            index: 0,
            furthest_mismatch: Cell::new(0),
            refusal: None,
            depth: 0,
            deepest: 0,
            #[cfg(test)]
            token_reads: Cell::new(0),
        })
    }

    /// Runs a rule that must use up the text. A refusal is an error at once.
    fn whole<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = rule(self)?;
        if self.peek().kind != TokenKind::End {
            return Err(self.syntax_error());
        }
        self.refusal.take().map_or(Ok(parsed), Err)
    }
}
