//! The parsers, templates, dictionaries and configurations of text search.

use crate::error::Result;
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn create_text_search_object(&mut self) -> Result<()> {
        self.object_name()?;
        self.definition()
    }

    pub(super) fn alter_text_search_configuration(&mut self) -> Result<()> {
        let verb = self.expect_any(&["ADD MAPPING", "ALTER MAPPING", "DROP MAPPING"])?;
        let may_replace = verb == "ALTER MAPPING";
        if verb == "DROP MAPPING" {
            self.accept("IF EXISTS");
        }
        if !may_replace || !self.at("REPLACE") {
            self.expect("FOR")?;
            self.list(Self::name)?;
        }
        if may_replace && self.accept("REPLACE") {
            self.object_name()?;
            self.expect("WITH")?;
            self.object_name()?;
        } else if verb != "DROP MAPPING" {
            self.expect("WITH")?;
            self.list(Self::object_name)?;
        }
        Ok(())
    }
}
