//! The steps of which all rules are made: looking at tokens, taking them, and reporting errors.

use std::fmt::Display;

use super::Parser;
use crate::ast::Kind;
use crate::error::{Error, Result, SqlState};
use crate::lexer::{Span, Token, TokenKind};

/// Makes the statement that stands for one of a kind that covey does not run.
pub(super) fn unbuilt_statement(name: impl Display) -> Result<Kind> {
    Ok(Kind::Refused(Error::unsupported(name)))
}

impl<'a> Parser<'a> {
    /// Gives the last token for any index beyond it.
    fn token(&self, index: usize) -> &Token<'a> {
        #[cfg(test)]
        self.token_reads.update(|count| count + 1);
        &self.tokens[index.min(self.tokens.len() - 1)]
    }

    pub(super) fn peek(&self) -> &Token<'a> {
        self.token(self.index)
    }

    pub(super) fn peek_ahead(&self, count: usize) -> &Token<'a> {
        self.token(self.index + count)
    }

    pub(super) fn advance(&mut self) {
        self.index = (self.index + 1).min(self.tokens.len() - 1);
    }

    /// Takes the next token, whatever it is, and gives its text.
    pub(super) fn take_text(&mut self) -> String {
        let text = self.peek().text.as_ref().to_owned();
        self.advance();
        text
    }

    /// The offset at which the next token begins.
    pub(super) fn offset(&self) -> usize {
        self.peek().span.start
    }

    /// The offset at which the last token that was taken ends.
    pub(super) fn previous_end(&self) -> usize {
        let previous = self.index.checked_sub(1);
        previous.map_or(0, |index| self.token(index).span.end)
    }

    pub(super) fn span_from(&self, start: usize) -> Span {
        Span {
            start,
            end: self.previous_end(),
        }
    }

    /// Gives the index that follows a phrase, if the phrase comes next.
    fn index_after(&self, phrase: &str) -> Option<usize> {
        let mut index = self.index;
        let mut rest = phrase.as_bytes();
        loop {
            let word = self.token(index).syntax().as_bytes();
            match rest.split_at_checked(word.len()) {
                Some((last, [])) if last.eq_ignore_ascii_case(word) => return Some(index + 1),
                Some((next, [b' ', others @ ..])) if next.eq_ignore_ascii_case(word) => {
                    rest = others;
                    index += 1;
                }
                _ => {
                    self.note_mismatch(index - self.index);
                    return None;
                }
            }
        }
    }

    /// Notes that the next `count` tokens could be right, so that no syntax error blames them.
    pub(super) fn note_mismatch(&self, count: usize) {
        self.furthest_mismatch
            .update(|furthest| furthest.max(self.index + count));
    }

    pub(super) fn at(&self, phrase: &str) -> bool {
        self.index_after(phrase).is_some()
    }

    pub(super) fn at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.at(phrase))
    }

    pub(super) fn at_kind(&self, kind: TokenKind) -> bool {
        self.peek().kind == kind
    }

    /// Whether the statement ends after so many more tokens.
    pub(super) fn ends_after(&self, count: usize) -> bool {
        let token = self.peek_ahead(count);
        token.kind == TokenKind::End || token.is(";")
    }

    /// Counts the tokens up to the end of the parentheses that open so many tokens ahead.
    pub(super) fn length_through_parentheses(&self, opening: usize) -> usize {
        let mut length = opening + 1;
        let mut depth = 1;
        while depth > 0 && self.index + length < self.tokens.len() {
            match self.peek_ahead(length).syntax() {
                "(" => depth += 1,
                ")" => depth -= 1,
                _ => {}
            }
            length += 1;
        }
        length
    }

    pub(super) fn at_end(&self) -> bool {
        self.ends_after(0)
    }

    /// Takes all of a phrase, or none of it.
    pub(super) fn accept(&mut self, phrase: &str) -> bool {
        let Some(index) = self.index_after(phrase) else {
            return false;
        };
        self.index = index;
        true
    }

    /// Takes the first of these phrases that comes next, and gives it.
    pub(super) fn accept_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.accept(phrase))
    }

    /// Takes the first of these phrases that comes next, and gives what it stands for.
    pub(super) fn accept_choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let (_, meaning) = choices.iter().find(|(phrase, _)| self.accept(phrase))?;
        Some(meaning.clone())
    }

    pub(super) fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.accept(phrase) {
            Ok(())
        } else {
            Err(self.syntax_error())
        }
    }

    pub(super) fn expect_any(&mut self, phrases: &[&'static str]) -> Result<&'static str> {
        self.accept_any(phrases).ok_or_else(|| self.syntax_error())
    }

    pub(super) fn expect_choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.accept_choice(choices)
            .ok_or_else(|| self.syntax_error())
    }

    /// Reads an optional clause: a phrase, and then what the rule takes.
    pub(super) fn clause<T>(
        &mut self,
        phrase: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.accept(phrase) {
            rule(self).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Reads an optional clause that is a phrase and a list. The list is empty if it is absent.
    pub(super) fn list_clause<T>(
        &mut self,
        phrase: &str,
        rule: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.accept(phrase) {
            self.list(rule)
        } else {
            Ok(Vec::new())
        }
    }

    /// Reads one or more items, with commas between them.
    pub(super) fn list<T>(
        &mut self,
        mut rule: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.accept(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    pub(super) fn parenthesized<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect("(")?;
        let parsed = rule(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    /// Reads one or more items in parentheses.
    pub(super) fn parenthesized_list<T>(
        &mut self,
        rule: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(rule))
    }

    /// Reads a list in parentheses, which may be empty.
    pub(super) fn parenthesized_items<T>(
        &mut self,
        rule: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.accept("( )") {
            return Ok(Vec::new());
        }
        self.parenthesized_list(rule)
    }

    /// Reads one or more items in parentheses, if a parenthesis comes next.
    pub(super) fn optional_list<T>(
        &mut self,
        rule: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.at("(") {
            self.parenthesized_list(rule)
        } else {
            Ok(Vec::new())
        }
    }

    /// The index of the first token that no rule could take.
    pub(super) fn blamed_index(&self) -> usize {
        let furthest = self.index.max(self.furthest_mismatch.get());
        furthest.min(self.tokens.len() - 1)
    }

    pub(super) fn syntax_error(&self) -> Error {
        let token = self.token(self.blamed_index());
        let message = match (token.kind, &self.lexer_error) {
            (TokenKind::Invalid, Some(error)) => return error.clone(),
            (TokenKind::End, _) => "syntax error at end of input".into(),
            _ => format!(
                "syntax error at or near \"{}\"",
                &self.text[token.span.range()]
            ),
        };
        SqlState::SYNTAX_ERROR.error(message).at(token.span.start)
    }

    /// Refuses the statement when its turn comes, unless it is refused already.
    pub(super) fn refuse(&mut self, error: Error) {
        self.refusal.get_or_insert(error);
    }

    /// Refuses the statement for a feature that covey lacks.
    pub(super) fn unbuilt(&mut self, feature: impl Display) {
        self.refuse(Error::unsupported(feature));
    }

    pub(super) fn unbuilt_with_hint(&mut self, feature: impl Display, hint: &str) {
        self.refuse(Error::unsupported(feature).with_hint(hint));
    }

    /// Refuses the statement for what PostgreSQL calls a syntax error, but finds only as it runs.
    pub(super) fn refuse_as_malformed(&mut self, message: impl Into<String>) {
        self.refuse(SqlState::SYNTAX_ERROR.error(message));
    }

    /// Reads an optional clause that covey lacks.
    pub(super) fn unbuilt_clause<T>(
        &mut self,
        statement: &str,
        phrase: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<()> {
        if self.accept(phrase) {
            self.unbuilt(format_args!("{statement} ... {phrase}"));
            rule(self)?;
        }
        Ok(())
    }
}
