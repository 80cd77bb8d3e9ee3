//! Operators, their classes and families, and the access methods that those serve.

use crate::error::{Result, SqlState};
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn create_operator(&mut self) -> Result<()> {
        self.operator_name()?;
        self.definition()
    }

    pub(super) fn operator_signature(&mut self) -> Result<()> {
        self.operator_name()?;
        self.operand_types()
    }

    /// Reads two types, of which one may be `NONE`.
    fn operand_types(&mut self) -> Result<()> {
        self.expect("(")?;
        let has_left = !self.accept("NONE");
        if has_left {
            self.type_name()?;
        }
        if has_left && self.at(")") {
            return Err(SqlState::SYNTAX_ERROR
                .error("missing argument")
                .with_hint("Use NONE to denote the missing argument of a unary operator.")
                .at(self.offset()));
        }
        self.expect(",")?;
        if !has_left || !self.accept("NONE") {
            self.type_name()?;
        }
        self.expect(")")
    }

    /// Reads the name of a class or a family, and the access method that it is for.
    pub(super) fn name_with_method(&mut self) -> Result<()> {
        self.object_name()?;
        self.expect("USING")?;
        self.name()?;
        Ok(())
    }

    pub(super) fn create_operator_family(&mut self) -> Result<()> {
        self.name_with_method()
    }

    pub(super) fn create_operator_class(&mut self) -> Result<()> {
        self.object_name()?;
        self.accept("DEFAULT");
        self.expect("FOR TYPE")?;
        self.type_name()?;
        self.expect("USING")?;
        self.name()?;
        self.clause("FAMILY", Self::object_name)?;
        self.expect("AS")?;
        self.list(Self::operator_class_member)?;
        Ok(())
    }

    fn operator_class_member(&mut self) -> Result<()> {
        if self.accept("STORAGE") {
            self.type_name()?;
            return Ok(());
        }
        let kind = self.expect_any(&["OPERATOR", "FUNCTION"])?;
        self.integer()?;
        if kind == "FUNCTION" {
            self.optional_list(Self::type_name)?;
            return self.function_signature();
        }
        self.operator_name()?;
        if self.at("(") {
            self.operand_types()?;
        }
        if !self.accept("FOR SEARCH") {
            self.clause("FOR ORDER BY", Self::object_name)?;
        }
        self.accept("RECHECK");
        Ok(())
    }

    pub(super) fn alter_operator_family(&mut self) -> Result<()> {
        if self.accept("ADD") {
            self.list(Self::operator_class_member)?;
            return Ok(());
        }
        self.expect("DROP")?;
        self.list(|parser| {
            parser.expect_any(&["OPERATOR", "FUNCTION"])?;
            parser.integer()?;
            parser.parenthesized_list(Self::type_name)
        })?;
        Ok(())
    }

    pub(super) fn create_access_method(&mut self) -> Result<()> {
        self.name()?;
        self.expect_any(&["TYPE INDEX HANDLER", "TYPE TABLE HANDLER"])?;
        self.object_name()?;
        Ok(())
    }
}
