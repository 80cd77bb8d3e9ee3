//! `CREATE TABLE`, with its design.

use covey_storage::catalog::OnCommit;
use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::define::{Define, NewName};
use super::design::Design;
use super::element::{self, ColumnElement, ConstraintElement};
use super::{
    Kind, Moment, enclosed, expect_word, is_word, keyword, names, syntax_error, take_word,
    take_words, whole,
};
use crate::error::{Error, Result};

#[derive(Debug)]
pub struct CreateTable {
    pub name: NewName,
    pub columns: Vec<ColumnElement>,
    pub constraints: Vec<ConstraintElement>,
    pub likes: Vec<Like>,
    pub on_commit: Option<OnCommit>,
    /// With `AS`, the names to give the query's columns.
    pub column_names: Vec<String>,
    pub query: Option<Box<ast::Query>>,
    pub with_no_data: bool,
    pub design: Design,
}

#[derive(Debug)]
pub struct Like {
    pub source: ast::ObjectName,
    /// How many of the columns that are written out come before it.
    pub place: usize,
    pub included: Vec<Property>,
}

/// What `LIKE` may copy besides names, types and `NOT NULL`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Property {
    Comments,
    Constraints,
    Defaults,
    Identity,
    Indexes,
}

impl CreateTable {
    fn named(name: NewName) -> Self {
        let (columns, constraints, likes, on_commit, column_names, design) = Default::default();
        Self {
            name,
            columns,
            constraints,
            likes,
            on_commit,
            column_names,
            query: None,
            with_no_data: false,
            design,
        }
    }
}

fn like(parser: &mut Parser, place: usize) -> Result<Like> {
    use Property::*;
    let mut like = Like {
        source: parser.parse_object_name(false)?,
        place,
        included: Vec::new(),
    };
    loop {
        let is_included = take_word(parser, "INCLUDING");
        if !is_included && !take_word(parser, "EXCLUDING") {
            return Ok(like);
        }
        let word = parser.next_token().token;
        let named: &[_] = match keyword(&word).as_deref() {
            Some("ALL") => &[Comments, Constraints, Defaults, Identity, Indexes],
            Some("COMMENTS") => &[Comments],
            Some("CONSTRAINTS") => &[Constraints],
            Some("DEFAULTS") => &[Defaults],
            Some("IDENTITY") => &[Identity],
            Some("INDEXES") => &[Indexes],
            // No table has these.
            Some("COMPRESSION" | "GENERATED" | "STATISTICS" | "STORAGE") => &[],
            _ => return Err(syntax_error(&word)),
        };
        like.included.retain(|property| !named.contains(property));
        like.included.extend(named.iter().filter(|_| is_included));
    }
}

/// Cuts off the clauses that may follow a query, which would otherwise take one for an alias.
pub(super) fn split_closing(tokens: &[TokenWithSpan]) -> (&[TokenWithSpan], &[TokenWithSpan]) {
    const CLOSINGS: [&[&str]; 4] = [
        &["SEGMENTED", "BY"],
        &["UNSEGMENTED", "ALL", "NODES"],
        &["WITH", "NO", "DATA"],
        &["WITH", "DATA"],
    ];
    let starts_with = |at: usize, words: &[&str]| {
        (at..).zip(words).all(|(at, word)| {
            tokens
                .get(at)
                .is_some_and(|token| is_word(&token.token, word))
        })
    };
    let last_as = tokens
        .iter()
        .rposition(|token| is_word(&token.token, "AS"))
        .unwrap_or(0);
    tokens.split_at(
        (last_as + 1..tokens.len())
            .find(|&at| CLOSINGS.iter().any(|words| starts_with(at, words)))
            .unwrap_or(tokens.len()),
    )
}

/// The parser is just past the table's name.
pub(super) fn parse(
    parser: &mut Parser,
    name: NewName,
    closing: &[TokenWithSpan],
) -> Result<CreateTable> {
    let mut create = CreateTable::named(name);
    let [open, _, after_first] = parser.peek_tokens();
    if is_word(&open, "LIKE") {
        return Err(Error::unsupported("LIKE outside the list of columns")
            .with_hint("Put it in parentheses."));
    } else if open == Token::LParen && matches!(after_first, Token::Comma | Token::RParen) {
        create.column_names = enclosed(parser, names)?;
    } else if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            if create.columns.len() + create.constraints.len() + create.likes.len() > 0 {
                parser.expect_token(&Token::Comma)?;
            }
            match element::starts_constraint(parser) {
                true => create.constraints.push(element::table_constraint(parser)?),
                false if take_word(parser, "LIKE") => {
                    create.likes.push(like(parser, create.columns.len())?)
                }
                false => create.columns.push(element::column(parser)?),
            }
        }
    }
    if take_words(parser, &["ON", "COMMIT"]) {
        let choices = [
            (&["PRESERVE", "ROWS"][..], OnCommit::PreserveRows),
            (&["DELETE", "ROWS"], OnCommit::DeleteRows),
            (&["DROP"], OnCommit::Drop),
        ];
        let choice = choices
            .into_iter()
            .find(|(words, _)| take_words(parser, words));
        create.on_commit = Some(
            choice
                .ok_or_else(|| syntax_error(&parser.peek_token_ref().token))?
                .1,
        );
    }
    self::design(parser, &mut create.design)?;
    if open != Token::LParen || !create.column_names.is_empty() {
        expect_word(parser, "AS")?;
        create.query = Some(parser.parse_query()?);
    }
    whole(closing, |parser| {
        self::design(parser, &mut create.design)?;
        if create.query.is_some() && take_word(parser, "WITH") {
            create.with_no_data = take_word(parser, "NO");
            expect_word(parser, "DATA")?;
        }
        Ok(())
    })?;
    Ok(create)
}

/// `SELECT … INTO` makes a table.
pub(super) fn query_or_new_table(mut query: Box<ast::Query>) -> Kind {
    let mut first = &mut *query.body;
    while let ast::SetExpr::SetOperation { left, .. } = first {
        first = left;
    }
    let into = if let ast::SetExpr::Select(select) = first {
        select.into.take()
    } else {
        None
    };
    let Some(ast::SelectInto {
        name, temporary, ..
    }) = into
    else {
        return Kind::Query(query, Moment::Now);
    };
    let name = NewName {
        name,
        is_temporary: temporary,
        if_not_exists: false,
    };
    Kind::Define(Define::CreateTable(Box::new(CreateTable {
        query: Some(query),
        ..CreateTable::named(name)
    })))
}

fn design(parser: &mut Parser, design: &mut Design) -> Result<()> {
    design.parse(parser)?;
    // Vertica exports these. A table has only the privileges that are granted on it.
    if take_word(parser, "INCLUDE") || take_word(parser, "EXCLUDE") {
        take_word(parser, "SCHEMA");
        expect_word(parser, "PRIVILEGES")?;
        design.parse(parser)?;
    }
    match keyword(&parser.peek_token_ref().token).as_deref() {
        Some(word @ ("PARTITION" | "INHERITS" | "TABLESPACE" | "USING")) => {
            Err(Error::unsupported(format_args!("{word} in CREATE TABLE")))
        }
        Some("WITH") if parser.peek_nth_token_ref(1).token == Token::LParen => {
            Err(Error::unsupported("WITH in CREATE TABLE"))
        }
        _ => Ok(()),
    }
}
