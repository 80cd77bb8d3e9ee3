//! Refuses, before parsing, statements whose syntax trees would be too deep for the stack.
//!
//! `sqlparser` limits nesting, but not chains such as `a + a + …`, which are as deep as they are long.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Result, SqlState};

/// A syntax tree takes over a hundred times the memory of its text.
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_PARENTHESES: usize = 200;
/// The parser counts several levels for each pair of parentheses.
pub(super) const PARSER_DEPTH: usize = 4 * MAX_PARENTHESES;
/// Tokens with no comma between them, in an expression and those around it.
const MAX_CHAIN_TOKENS: usize = 200_000;
const MAX_SET_OPERATIONS: usize = 10_000;

pub fn too_deep() -> Error {
    SqlState::STATEMENT_TOO_COMPLEX.error("statement is nested too deeply")
}

pub(super) fn check_length(sql: &str) -> Result<()> {
    if sql.len() <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let error = SqlState::PROGRAM_LIMIT_EXCEEDED.error(format!(
        "a statement may be at most {} MB",
        MAX_TEXT_BYTES >> 20
    ));
    Err(error.with_hint("Use COPY to load many rows."))
}

pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open parenthesis, the chain's length where it opened.
    let mut openings = Vec::new();
    let (mut chain, mut set_operations) = (0, 0);
    for token in tokens {
        chain += 1;
        match &token.token {
            Token::LParen | Token::LBracket => openings.push(chain),
            Token::RParen | Token::RBracket => chain = openings.pop().unwrap_or(chain),
            Token::Comma => chain = openings.last().copied().unwrap_or(0),
            Token::Word(word)
                if matches!(
                    word.keyword,
                    Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT
                ) =>
            {
                set_operations += 1
            }
            _ => {}
        }
        if openings.len() > MAX_PARENTHESES
            || chain > MAX_CHAIN_TOKENS
            || set_operations > MAX_SET_OPERATIONS
        {
            return Err(too_deep());
        }
    }
    Ok(())
}
