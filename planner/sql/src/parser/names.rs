//! Names and constants. Which keywords may be a name depends on what is being named.

use super::Parser;
use crate::ast::{ObjectName, RoleName};
use crate::error::{Error, Result, SqlState};
use crate::keywords::{Category, Keyword};
use crate::lexer::TokenKind;
use crate::types::invalid_text;

/// A database, a schema and a relation.
const MAX_RELATION_PARTS: usize = 3;

impl Parser<'_> {
    /// The category of the word so many tokens ahead. A word that is no keyword is unreserved.
    pub(super) fn category_ahead(&self, count: usize) -> Option<Category> {
        let token = self.peek_ahead(count);
        match token.kind {
            TokenKind::Word | TokenKind::QuotedName => Some(Category::Unreserved),
            TokenKind::Keyword(category) if !self.is_nulls_order(count) => Some(category),
            _ => None,
        }
    }

    /// `NULLS` is no name before `FIRST` or `LAST`, or it could be an index's operator class.
    fn is_nulls_order(&self, count: usize) -> bool {
        self.peek_ahead(count).is("NULLS") && self.peek_ahead(count + 1).is_any(&["FIRST", "LAST"])
    }

    pub(super) fn is_name_ahead(&self, count: usize) -> bool {
        matches!(
            self.category_ahead(count),
            Some(Category::Unreserved | Category::ColumnName)
        )
    }

    pub(super) fn at_name(&self) -> bool {
        self.is_name_ahead(0)
    }

    pub(super) fn at_function_name(&self) -> bool {
        matches!(
            self.category_ahead(0),
            Some(Category::Unreserved | Category::FunctionName)
        )
    }

    pub(super) fn at_unreserved_word(&self) -> bool {
        self.category_ahead(0)
            .is_some_and(|category| category != Category::Reserved)
    }

    /// Whether the next word is no keyword at all.
    pub(super) fn at_identifier(&self) -> bool {
        matches!(self.peek().kind, TokenKind::Word | TokenKind::QuotedName)
    }

    pub(super) fn at_bare_label(&self) -> bool {
        let is_bare_keyword = self.category_ahead(0).is_some()
            && Keyword::named(self.peek().syntax()).is_some_and(|keyword| keyword.is_bare_label);
        is_bare_keyword || self.at_identifier()
    }

    fn text_if(&mut self, is_right: bool) -> Result<String> {
        if is_right {
            Ok(self.take_text())
        } else {
            Err(self.syntax_error())
        }
    }

    /// Reads the name of a column, a table, or most other things.
    pub(super) fn name(&mut self) -> Result<String> {
        self.text_if(self.at_name())
    }

    /// Reads the unqualified name of a function, a type or a parameter.
    pub(super) fn function_word(&mut self) -> Result<String> {
        self.text_if(self.at_function_name())
    }

    pub(super) fn unreserved_word(&mut self) -> Result<String> {
        self.text_if(self.at_unreserved_word())
    }

    pub(super) fn identifier(&mut self) -> Result<String> {
        self.text_if(self.at_identifier())
    }

    /// Reads any word, as may follow a dot.
    pub(super) fn label(&mut self) -> Result<String> {
        self.text_if(self.category_ahead(0).is_some())
    }

    /// Reads a list of columns, which may be absent.
    pub(super) fn optional_columns(&mut self) -> Result<Vec<String>> {
        self.optional_list(Self::name)
    }

    /// Reads a first word by this rule, and then any others that follow dots.
    pub(super) fn dotted(&mut self, first: fn(&mut Self) -> Result<String>) -> Result<ObjectName> {
        let start = self.offset();
        let mut parts = vec![first(self)?];
        while self.accept(".") {
            parts.push(self.label()?);
        }
        let span = self.span_from(start);
        Ok(ObjectName { parts, span })
    }

    /// Reads the name of what lies in no schema, such as a schema.
    pub(super) fn simple_name(&mut self) -> Result<ObjectName> {
        let span = self.peek().span;
        Ok(ObjectName::unqualified(self.name()?, span))
    }

    pub(super) fn object_name(&mut self) -> Result<ObjectName> {
        self.dotted(Self::name)
    }

    pub(super) fn name_in_string(&mut self) -> Result<ObjectName> {
        self.dotted(Self::label)
    }

    pub(super) fn relation_name(&mut self) -> Result<ObjectName> {
        let name = self.object_name()?;
        if name.parts.len() > MAX_RELATION_PARTS {
            let message = format!(
                "improper qualified name (too many dotted names): {}",
                name.dotted()
            );
            return Err(SqlState::SYNTAX_ERROR.error(message).at(name.span.start));
        }
        Ok(name)
    }

    /// Reads a table's name with any `ONLY` or `*`. No table inherits, so those change nothing.
    pub(super) fn relation(&mut self) -> Result<ObjectName> {
        if !self.accept("ONLY") {
            let name = self.relation_name()?;
            self.accept("*");
            Ok(name)
        } else if self.at("(") {
            self.parenthesized(Self::relation_name)
        } else {
            self.relation_name()
        }
    }

    pub(super) fn function_name(&mut self) -> Result<ObjectName> {
        if self.at_name() && self.peek_ahead(1).is(".") {
            return self.object_name();
        }
        if self.at_name() {
            self.note_mismatch(1);
        }
        let span = self.peek().span;
        Ok(ObjectName::unqualified(self.function_word()?, span))
    }

    /// Reads what follows `COLLATE`, and refuses a collation that does not sort by bytes.
    pub(super) fn collation(&mut self) -> Result<()> {
        let name = self.object_name()?;
        if !matches!(name.last(), "C" | "POSIX" | "default" | "ucs_basic") {
            self.unbuilt(format_args!("the collation \"{}\"", name.last()));
        }
        Ok(())
    }

    pub(super) fn role_name(&mut self) -> Result<RoleName> {
        if self.accept("CURRENT_USER") || self.accept("CURRENT_ROLE") {
            return Ok(RoleName::Current);
        }
        if self.accept("SESSION_USER") {
            return Ok(RoleName::Session);
        }
        let name = self.unreserved_word()?;
        if name == "public" {
            return Ok(RoleName::Public);
        }
        Ok(RoleName::Named(name))
    }

    pub(super) fn string(&mut self) -> Result<String> {
        self.text_if(self.at_kind(TokenKind::String))
    }

    pub(super) fn word_or_string(&mut self) -> Result<String> {
        self.text_if(self.at_unreserved_word() || self.at_kind(TokenKind::String))
    }

    /// Reads an option's value that is a word, a string or a truth value.
    pub(super) fn option_word(&mut self) -> Result<String> {
        if self.at_any(&["TRUE", "FALSE", "ON"]) {
            return Ok(self.take_text());
        }
        self.word_or_string()
    }

    /// Reads an option's value that may also be a number.
    pub(super) fn option_value(&mut self) -> Result<String> {
        if self.at_signed_number() {
            self.signed_number()
        } else {
            self.option_word()
        }
    }

    pub(super) fn integer(&mut self) -> Result<i32> {
        let digits = self.text_if(self.at_kind(TokenKind::Integer))?;
        digits.parse().map_err(Error::bug)
    }

    pub(super) fn signed_integer(&mut self) -> Result<i32> {
        if self.accept_any(&["+", "-"]) == Some("-") {
            Ok(-self.integer()?)
        } else {
            self.integer()
        }
    }

    pub(super) fn at_number(&self) -> bool {
        matches!(self.peek().kind, TokenKind::Integer | TokenKind::Number)
    }

    pub(super) fn at_signed_number(&self) -> bool {
        self.at_number() || self.at_any(&["+", "-"])
    }

    /// Reads any number, and gives its text.
    pub(super) fn signed_number(&mut self) -> Result<String> {
        let is_negative = self.accept_any(&["+", "-"]) == Some("-");
        let digits = self.text_if(self.at_number())?;
        Ok(if is_negative {
            format!("-{digits}")
        } else {
            digits
        })
    }

    /// Reads any number, and refuses one that is not a `bigint`.
    pub(super) fn big_integer(&mut self) -> Result<i64> {
        let text = self.signed_number()?;
        Ok(self.checked_big_integer(&text))
    }

    pub(super) fn checked_big_integer(&mut self, text: &str) -> i64 {
        if let Ok(number) = text.parse() {
            return number;
        }
        self.refuse(if text.contains(['.', 'e', 'E']) {
            invalid_text("bigint", text)
        } else {
            SqlState::NUMERIC_VALUE_OUT_OF_RANGE
                .error(format!("value \"{text}\" is out of range for type bigint"))
        });
        0
    }
}
