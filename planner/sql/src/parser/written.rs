//! Makes the text that the catalog keeps of an expression: its tokens, with no comments.

use super::Parser;
use crate::ast::Written;
use crate::error::Result;
use crate::keywords::Category;
use crate::lexer::{Token, TokenKind, tokenize};
use crate::names::quoted;

impl Parser<'_> {
    pub(super) fn written<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Written<T>> {
        let first = self.index;
        let parsed = rule(self)?;
        let text = spelled(self.text, &self.tokens[first..self.index]);
        Ok(Written { parsed, text })
    }
}

/// Spells a text as the catalog would keep it.
pub(crate) fn normalized(text: &str) -> Result<String> {
    Ok(spelled(text, &tokenize(text)?))
}

fn spelled(source: &str, tokens: &[Token]) -> String {
    let mut text = String::new();
    let mut previous = None;
    for token in tokens {
        if previous.is_some_and(|previous| needs_space(previous, token)) {
            text.push(' ');
        }
        let as_written = &source[token.span.range()];
        match token.kind {
            TokenKind::String => text += &quoted(&token.text, '\''),
            TokenKind::QuotedName => text += &quoted(&token.text, '"'),
            TokenKind::Parameter => text += as_written,
            // A word keeps its case.
            _ if as_written.eq_ignore_ascii_case(&token.text) => text += as_written,
            _ => text += &token.text,
        }
        previous = Some(token);
    }
    text
}

fn needs_space(left: &Token, right: &Token) -> bool {
    let is_word = left.name().is_some();
    let is_callable = !matches!(
        left.kind,
        TokenKind::Keyword(Category::Reserved | Category::FunctionName)
    );
    let is_joined = left.is_any(&["(", ".", "::"])
        || right.is_any(&[")", ",", "::"])
        || is_word && right.is(".")
        || is_word && is_callable && right.is("(");
    !is_joined
}
