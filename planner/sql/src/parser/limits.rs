//! Bounds a statement's size and its tree's height, so that no later pass runs out of stack.

use super::Parser;
use crate::error::{Error, Result, SqlState};
use crate::lexer::Token;

/// A syntax tree takes many times the memory of its text.
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_PARENTHESES: usize = 200;
/// The most tokens with no comma between them, in an expression and those around it.
const MAX_CHAIN_TOKENS: usize = 200_000;
const MAX_SET_OPERATIONS: usize = 10_000;
const MAX_DEPTH: usize = 1000;

pub fn too_deep() -> Error {
    SqlState::STATEMENT_TOO_COMPLEX.error("statement is nested too deeply")
}

pub(super) fn check_length(sql: &str) -> Result<()> {
    if sql.len() <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let message = format!("a statement may be at most {} MB", MAX_TEXT_BYTES >> 20);
    let error = SqlState::PROGRAM_LIMIT_EXCEEDED.error(message);
    Err(error.with_hint("Use COPY to load many rows."))
}

/// Checks the limits that tokens alone show, for each statement of a text.
pub(super) fn check_size(tokens: &[Token]) -> Result<()> {
    for statement in tokens.split(|token| token.syntax() == ";") {
        // For each open parenthesis, the chain's length where it opened.
        let mut openings = Vec::new();
        let mut chain_length = 0;
        let mut set_operations = 0;
        for token in statement {
            chain_length += 1;
            match token.syntax() {
                "(" | "[" => openings.push(chain_length),
                ")" | "]" => chain_length = openings.pop().unwrap_or(chain_length),
                "," => chain_length = openings.last().copied().unwrap_or(0),
                "union" | "intersect" | "except" => set_operations += 1,
                _ => {}
            }
            if openings.len() > MAX_PARENTHESES
                || chain_length > MAX_CHAIN_TOKENS
                || set_operations > MAX_SET_OPERATIONS
            {
                return Err(too_deep());
            }
        }
    }
    Ok(())
}

impl Parser<'_> {
    /// Runs a rule whose node lies one level down. Every cycle among the rules passes through here.
    #[recursive::recursive]
    pub(super) fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let deepest_before = self.deepest;
        self.deepest = self.depth;
        self.depth += 1;
        self.deepen()?;
        let parsed = rule(self)?;
        self.depth -= 1;
        self.deepest = self.deepest.max(deepest_before);
        Ok(parsed)
    }

    /// Notes that a new node goes above all that the current rule has read, as `+` does in a chain.
    pub(super) fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(())
    }
}
