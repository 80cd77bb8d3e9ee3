//! Types and domains, and the casts, collations and conversions that go with them.

use crate::error::Result;
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn create_type(&mut self) -> Result<()> {
        self.object_name()?;
        if self.accept("AS ENUM") {
            self.parenthesized_items(Self::string)?;
        } else if self.accept("AS RANGE") || self.at("(") {
            self.definition()?;
        } else if self.accept("AS") {
            self.parenthesized_items(Self::column_definition)?;
        }
        Ok(())
    }

    pub(super) fn alter_type(&mut self) -> Result<()> {
        if self.accept("ADD VALUE") {
            self.accept("IF NOT EXISTS");
            self.string()?;
            if self.accept("BEFORE") || self.accept("AFTER") {
                self.string()?;
            }
        } else if self.accept("RENAME VALUE") {
            self.string()?;
            self.expect("TO")?;
            self.string()?;
        } else if self.accept("RENAME ATTRIBUTE") {
            self.renaming()?;
            self.cascades();
        } else if self.at("SET") {
            self.changed_definition()?;
        } else {
            self.list(Self::attribute_action)?;
        }
        Ok(())
    }

    /// Reads a change to the fields of a composite type.
    fn attribute_action(&mut self) -> Result<()> {
        if self.accept("ADD ATTRIBUTE") {
            self.column_definition()?;
        } else if self.accept("DROP ATTRIBUTE") {
            self.accept("IF EXISTS");
            self.name()?;
        } else {
            self.expect("ALTER ATTRIBUTE")?;
            self.name()?;
            self.expect_any(&["SET DATA TYPE", "TYPE"])?;
            self.type_name()?;
            self.clause("COLLATE", Self::collation)?;
        }
        self.cascades();
        Ok(())
    }

    pub(super) fn create_domain(&mut self) -> Result<()> {
        self.object_name()?;
        self.accept("AS");
        self.type_name()?;
        self.unused_column_clauses()
    }

    pub(super) fn alter_domain(&mut self) -> Result<()> {
        if self.accept("SET DEFAULT") {
            self.expr()?;
        } else if self.accept("ADD") {
            self.table_constraint()?;
        } else if self.accept("DROP CONSTRAINT") {
            self.accept("IF EXISTS");
            self.name()?;
            self.cascades();
        } else if self.accept("VALIDATE CONSTRAINT") {
            self.name()?;
        } else if self.accept("RENAME CONSTRAINT") {
            self.renaming()?;
        } else {
            self.expect_any(&["DROP DEFAULT", "SET NOT NULL", "DROP NOT NULL"])?;
        }
        Ok(())
    }

    pub(super) fn cast_signature(&mut self) -> Result<()> {
        self.expect("(")?;
        self.type_name()?;
        self.expect("AS")?;
        self.type_name()?;
        self.expect(")")
    }

    pub(super) fn create_cast(&mut self) -> Result<()> {
        self.cast_signature()?;
        if self.accept("WITH FUNCTION") {
            self.function_signature()?;
        } else {
            self.expect_any(&["WITHOUT FUNCTION", "WITH INOUT"])?;
        }
        self.accept_any(&["AS IMPLICIT", "AS ASSIGNMENT"]);
        Ok(())
    }

    pub(super) fn transform_signature(&mut self) -> Result<()> {
        self.expect("FOR")?;
        self.type_name()?;
        self.expect("LANGUAGE")?;
        self.name()?;
        Ok(())
    }

    pub(super) fn create_transform(&mut self) -> Result<()> {
        self.transform_signature()?;
        self.expect("(")?;
        let other_direction = self.expect_choice(&[
            ("FROM SQL WITH FUNCTION", ", TO SQL WITH FUNCTION"),
            ("TO SQL WITH FUNCTION", ", FROM SQL WITH FUNCTION"),
        ])?;
        self.function_signature()?;
        self.clause(other_direction, Self::function_signature)?;
        self.expect(")")
    }

    pub(super) fn create_collation(&mut self) -> Result<()> {
        self.accept("IF NOT EXISTS");
        self.object_name()?;
        if self.clause("FROM", Self::object_name)?.is_none() {
            self.definition()?;
        }
        Ok(())
    }

    pub(super) fn create_conversion(&mut self) -> Result<()> {
        self.object_name()?;
        self.expect("FOR")?;
        self.string()?;
        self.expect("TO")?;
        self.string()?;
        self.expect("FROM")?;
        self.object_name()?;
        Ok(())
    }
}
