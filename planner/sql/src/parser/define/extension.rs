//! Extensions, and the procedural languages that they may bring.

use crate::error::Result;
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn create_extension(&mut self) -> Result<()> {
        self.accept("IF NOT EXISTS");
        self.name()?;
        self.accept("WITH");
        loop {
            if self.accept("SCHEMA") {
                self.name()?;
            } else if self.accept("VERSION") || self.accept("FROM") {
                self.word_or_string()?;
            } else if !self.accept("CASCADE") {
                return Ok(());
            }
        }
    }

    pub(super) fn alter_extension(&mut self) -> Result<()> {
        if self.expect_any(&["UPDATE", "ADD", "DROP"])? == "UPDATE" {
            while self.accept("TO") {
                self.word_or_string()?;
            }
            return Ok(());
        }
        let kind = self.object_kind(&["LARGE OBJECT", "POLICY", "RULE", "TRIGGER"])?;
        self.object_reference(kind)?;
        Ok(())
    }

    pub(super) fn create_language(&mut self) -> Result<()> {
        self.name()?;
        if self.accept("HANDLER") {
            self.object_name()?;
            self.clause("INLINE", Self::object_name)?;
            if !self.accept("NO VALIDATOR") {
                self.clause("VALIDATOR", Self::object_name)?;
            }
        }
        Ok(())
    }
}
