//! `ANALYZE`, `VACUUM` and the other statements with which PostgreSQL's storage is kept up.

use super::Parser;
use super::tokens::unbuilt_statement;
use crate::ast::Kind;
use crate::error::Result;

pub(super) const ANALYZE: [&str; 2] = ["ANALYZE", "ANALYSE"];

/// The name and the value of an option in the parentheses that may follow a statement's first word.
type UtilityOption = (String, Option<String>);

impl Parser<'_> {
    /// Reads options in parentheses, if a parenthesis comes next.
    pub(super) fn utility_options(&mut self) -> Result<Vec<UtilityOption>> {
        self.optional_list(Self::utility_option)
    }

    fn utility_option(&mut self) -> Result<UtilityOption> {
        let name = match self.accept_any(&ANALYZE) {
            Some(_) => "analyze".into(),
            None => self.unreserved_word()?,
        };
        let mut value = None;
        if !self.at_any(&[",", ")"]) {
            value = Some(self.option_value()?);
        }
        Ok((name, value))
    }

    /// The statement's options have no meaning here.
    pub(super) fn analyze(&mut self) -> Result<Kind> {
        self.expect_any(&ANALYZE)?;
        if self.utility_options()?.is_empty() {
            self.accept("VERBOSE");
        }
        self.upkeep("ANALYZE")
    }

    /// The statement's options have no meaning here.
    pub(super) fn vacuum(&mut self) -> Result<Kind> {
        self.expect("VACUUM")?;
        if self.utility_options()?.is_empty() {
            self.accept("FULL");
            self.accept("FREEZE");
            self.accept("VERBOSE");
            self.accept_any(&ANALYZE);
        }
        self.upkeep("VACUUM")
    }

    fn upkeep(&mut self, tag: &'static str) -> Result<Kind> {
        let mut names = Vec::new();
        if !self.at_end() {
            names = self.list(|parser| {
                let name = parser.relation_name()?;
                parser.optional_columns()?;
                Ok(name)
            })?;
        }
        Ok(Kind::Upkeep { tag, names })
    }

    pub(super) fn checkpoint(&mut self) -> Result<Kind> {
        self.expect("CHECKPOINT")?;
        unbuilt_statement("CHECKPOINT")
    }

    pub(super) fn cluster(&mut self) -> Result<Kind> {
        self.expect("CLUSTER")?;
        let has_options = !self.utility_options()?.is_empty();
        if !has_options {
            self.accept("VERBOSE");
        }
        if !has_options && self.peek_ahead(1).is("ON") {
            self.name()?;
            self.expect("ON")?;
            self.relation_name()?;
        } else if has_options || !self.at_end() {
            self.relation_name()?;
            self.clause("USING", Self::name)?;
        }
        unbuilt_statement("CLUSTER")
    }

    pub(super) fn reindex(&mut self) -> Result<Kind> {
        self.expect("REINDEX")?;
        self.utility_options()?;
        let subject = self.expect_any(&["INDEX", "TABLE", "SCHEMA", "SYSTEM", "DATABASE"])?;
        self.accept("CONCURRENTLY");
        if matches!(subject, "INDEX" | "TABLE") {
            self.relation_name()?;
        } else {
            self.name()?;
        }
        unbuilt_statement("REINDEX")
    }
}
