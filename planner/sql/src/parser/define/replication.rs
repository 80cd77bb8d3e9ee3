//! The publications and subscriptions of PostgreSQL's logical replication.

use crate::error::{Result, SqlState};
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn create_publication(&mut self) -> Result<()> {
        self.name()?;
        if !self.accept("FOR ALL TABLES") {
            self.clause("FOR", Self::published_objects)?;
        }
        self.clause("WITH", Self::definition)?;
        Ok(())
    }

    pub(super) fn alter_publication(&mut self) -> Result<()> {
        if self.expect_any(&["ADD", "SET", "DROP"])? == "SET" && self.at("(") {
            return self.definition();
        }
        self.published_objects()
    }

    /// An entry with no words before it is of the same kind as the last one that had them.
    fn published_objects(&mut self) -> Result<()> {
        let mut kind = None;
        self.list(|parser| {
            kind = parser.accept_any(&["TABLE", "TABLES IN SCHEMA"]).or(kind);
            match kind {
                Some("TABLE") => parser.published_table(),
                Some(_) => parser.published_schema(),
                None => {
                    let error = SqlState::SYNTAX_ERROR.error("invalid publication object list");
                    Err(error.at(parser.offset()))
                }
            }
        })?;
        Ok(())
    }

    fn published_table(&mut self) -> Result<()> {
        self.relation()?;
        self.optional_columns()?;
        self.clause("WHERE", |parser| parser.parenthesized(Self::expr))?;
        Ok(())
    }

    fn published_schema(&mut self) -> Result<()> {
        if !self.accept("CURRENT_SCHEMA") {
            self.name()?;
        }
        Ok(())
    }

    pub(super) fn create_subscription(&mut self) -> Result<()> {
        self.name()?;
        self.expect("CONNECTION")?;
        self.string()?;
        self.subscribed_publications()
    }

    pub(super) fn alter_subscription(&mut self) -> Result<()> {
        if self.accept("CONNECTION") {
            self.string()?;
        } else if self.accept("REFRESH PUBLICATION") {
            self.clause("WITH", Self::definition)?;
        } else if self.at("SET (") || self.at("SKIP") {
            self.advance();
            self.definition()?;
        } else if self.accept_any(&["ADD", "DROP", "SET"]).is_some() {
            self.subscribed_publications()?;
        } else {
            self.expect_any(&["ENABLE", "DISABLE"])?;
        }
        Ok(())
    }

    fn subscribed_publications(&mut self) -> Result<()> {
        self.expect("PUBLICATION")?;
        self.list(Self::name)?;
        self.clause("WITH", Self::definition)?;
        Ok(())
    }
}
