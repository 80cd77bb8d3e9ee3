//! The lists of named options that many kinds of object have.

use crate::error::Result;
use crate::keywords::Category;
use crate::lexer::TokenKind;
use crate::parser::Parser;

impl Parser<'_> {
    /// Reads `(name = value, …)`, where a value may be left out.
    pub(super) fn definition(&mut self) -> Result<()> {
        self.parenthesized_list(|parser| {
            parser.label()?;
            parser.clause("=", Self::definition_value)
        })?;
        Ok(())
    }

    /// Reads `SET (name = value, …)`.
    pub(super) fn changed_definition(&mut self) -> Result<()> {
        self.expect("SET")?;
        self.full_definition()
    }

    /// Reads `(name = value, …)`, where every value is there.
    pub(super) fn full_definition(&mut self) -> Result<()> {
        self.parenthesized_list(|parser| {
            parser.label()?;
            parser.expect("=")?;
            parser.definition_value()
        })?;
        Ok(())
    }

    /// Reads a definition whose names may be qualified, as `toast.fillfactor` is.
    pub(super) fn storage_parameters(&mut self) -> Result<()> {
        self.parenthesized_list(|parser| {
            parser.label()?;
            parser.clause(".", Self::label)?;
            parser.clause("=", Self::definition_value)
        })?;
        Ok(())
    }

    fn definition_value(&mut self) -> Result<()> {
        let is_signed_number = self.at_signed_number() && !self.peek_ahead(1).is_any(&[",", ")"]);
        let is_one_token = self.at_number()
            || self.at("NONE")
            || matches!(
                self.peek().kind,
                TokenKind::String | TokenKind::Keyword(Category::Reserved)
            );
        if is_one_token {
            self.advance();
        } else if is_signed_number {
            self.signed_number()?;
        } else if self.at_operator_symbol() || self.peek_ahead(1).is("(") && self.at("OPERATOR") {
            self.operator()?;
        } else {
            self.parameter_type()?;
        }
        Ok(())
    }

    /// Reads `OPTIONS (name 'value', …)`, if it comes next.
    pub(super) fn generic_options(&mut self) -> Result<()> {
        if self.accept("OPTIONS") {
            self.parenthesized_list(|parser| {
                parser.label()?;
                parser.string()
            })?;
        }
        Ok(())
    }

    /// Reads `OPTIONS`, with a verb before each.
    pub(super) fn changed_generic_options(&mut self) -> Result<()> {
        self.expect("OPTIONS")?;
        self.parenthesized_list(|parser| {
            let mut verb = None;
            if parser.peek_ahead(1).kind != TokenKind::String {
                verb = parser.accept_any(&["ADD", "SET", "DROP"]);
            }
            parser.label()?;
            if verb != Some("DROP") {
                parser.string()?;
            }
            Ok(())
        })?;
        Ok(())
    }
}
