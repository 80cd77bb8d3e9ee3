//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.

use sqlparser::ast::{self, Assignment, TableFactor, TableWithJoins};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::respell::begins;
use super::{enclosed, expect_word, keyword, names, syntax_error, take_word, take_words, whole};
use crate::error::Result;

#[derive(Debug)]
pub struct Modify {
    pub with: Option<ast::With>,
    pub verb: Verb,
    pub overriding: Option<Overriding>,
}

/// Which of two values for an identity column is thrown away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overriding {
    SystemValue,
    UserValue,
}

#[derive(Debug)]
pub enum Verb {
    Insert(Box<ast::Insert>),
    Update(Box<ast::Update>),
    Delete(Box<ast::Delete>),
    Merge(Box<Merge>),
}

#[derive(Debug)]
pub struct Merge {
    pub target: TableFactor,
    pub source: TableWithJoins,
    pub on: ast::Expr,
    pub clauses: Vec<MergeClause>,
}

#[derive(Debug)]
pub struct MergeClause {
    pub is_matched: bool,
    pub condition: Option<ast::Expr>,
    pub action: MergeAction,
}

#[derive(Debug)]
pub enum MergeAction {
    Insert {
        columns: Vec<String>,
        values: Vec<ast::Expr>,
    },
    Update(Vec<Assignment>),
    Delete,
    Nothing,
}

impl Verb {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Insert(_) => "INSERT",
            Self::Update(_) => "UPDATE",
            Self::Delete(_) => "DELETE",
            Self::Merge(_) => "MERGE",
        }
    }
}

/// Where the statement proper begins, after any `WITH` queries, if it is one of these four.
pub(super) fn start_of(tokens: &[TokenWithSpan]) -> Option<usize> {
    let word = |at: usize| tokens.get(at).and_then(|token| keyword(&token.token));
    let is_verb = |at| {
        matches!(
            word(at).as_deref(),
            Some("INSERT" | "UPDATE" | "DELETE" | "MERGE")
        )
    };
    if word(0).as_deref() != Some("WITH") {
        return is_verb(0).then_some(0);
    }
    let mut depth = 0;
    let ends_last_query = |(at, token): (usize, &TokenWithSpan)| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        let is_last = token.token == Token::RParen
            && depth == 0
            && word(at + 1).is_some_and(|next| next != "AS");
        is_last.then_some(at + 1)
    };
    tokens
        .iter()
        .enumerate()
        .find_map(ends_last_query)
        .filter(|&at| is_verb(at))
}

pub(super) fn parse(tokens: &[TokenWithSpan], start: usize) -> Result<Modify> {
    let (with, mut tokens) = (&tokens[..start], tokens[start..].to_vec());
    let select =
        [Token::make_keyword("SELECT"), Token::make_keyword("NULL")].map(TokenWithSpan::wrap);
    let with = if start == 0 {
        None
    } else {
        whole(
            &[with, &select].concat(),
            |parser| Ok(parser.parse_query()?),
        )?
        .with
    };

    let overriding = take_overriding(&mut tokens);
    let verb = whole(&tokens, |parser| {
        if take_word(parser, "MERGE") {
            return Ok(Verb::Merge(Box::new(merge(parser)?)));
        }
        match parser.parse_statement()? {
            ast::Statement::Insert(insert) => Ok(Verb::Insert(Box::new(insert))),
            ast::Statement::Update(update) => Ok(Verb::Update(Box::new(update))),
            ast::Statement::Delete(delete) => Ok(Verb::Delete(Box::new(delete))),
            _ => Err(syntax_error(&tokens[0])),
        }
    })?;
    Ok(Modify {
        with,
        verb,
        overriding,
    })
}

/// `sqlparser` does not know the clause.
fn take_overriding(tokens: &mut Vec<TokenWithSpan>) -> Option<Overriding> {
    for (word, overriding) in [
        ("SYSTEM", Overriding::SystemValue),
        ("USER", Overriding::UserValue),
    ] {
        let clause = ["OVERRIDING", word, "VALUE"];
        if let Some(start) = (0..tokens.len()).find(|&at| begins(&tokens[at..], &clause)) {
            tokens.drain(start..start + clause.len());
            return Some(overriding);
        }
    }
    None
}

fn merge(parser: &mut Parser) -> Result<Merge> {
    expect_word(parser, "INTO")?;
    let target = parser.parse_table_factor()?;
    expect_word(parser, "USING")?;
    let source = parser.parse_table_and_joins()?;
    expect_word(parser, "ON")?;
    let (on, mut clauses) = (parser.parse_expr()?, Vec::new());
    expect_word(parser, "WHEN")?;
    while clauses.is_empty() || take_word(parser, "WHEN") {
        let is_matched = !take_word(parser, "NOT");
        expect_word(parser, "MATCHED")?;
        let condition = take_word(parser, "AND")
            .then(|| parser.parse_expr())
            .transpose()?;
        expect_word(parser, "THEN")?;
        clauses.push(MergeClause {
            is_matched,
            condition,
            action: merge_action(parser, is_matched)?,
        });
    }
    Ok(Merge {
        target,
        source,
        on,
        clauses,
    })
}

fn merge_action(parser: &mut Parser, is_matched: bool) -> Result<MergeAction> {
    Ok(if take_words(parser, &["DO", "NOTHING"]) {
        MergeAction::Nothing
    } else if is_matched && take_word(parser, "DELETE") {
        MergeAction::Delete
    } else if is_matched && take_words(parser, &["UPDATE", "SET"]) {
        MergeAction::Update(parser.parse_comma_separated(Parser::parse_assignment)?)
    } else if !is_matched && take_words(parser, &["INSERT", "DEFAULT", "VALUES"]) {
        MergeAction::Insert {
            columns: Vec::new(),
            values: Vec::new(),
        }
    } else if !is_matched && take_word(parser, "INSERT") {
        let columns = if parser.peek_token_ref().token == Token::LParen {
            enclosed(parser, names)?
        } else {
            Vec::new()
        };
        expect_word(parser, "VALUES")?;
        MergeAction::Insert {
            columns,
            values: enclosed(parser, |parser| {
                Ok(parser.parse_comma_separated(Parser::parse_expr)?)
            })?,
        }
    } else {
        return Err(syntax_error(&parser.peek_token_ref().token));
    })
}
