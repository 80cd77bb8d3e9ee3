//! Views and materialized views.

use super::Persistence;
use crate::ast::{Define, Kind, NewName, Written};
use crate::error::Result;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;

impl Parser<'_> {
    /// Reads `VIEW` and all that follows it.
    pub(super) fn create_view(&mut self, persistence: Persistence, replaces: bool) -> Result<Kind> {
        let is_recursive = self.expect_any(&["VIEW", "RECURSIVE VIEW"])? == "RECURSIVE VIEW";
        let name = NewName {
            name: self.relation_name()?,
            is_temporary: persistence == Persistence::Temporary,
            if_not_exists: false,
        };
        if persistence == Persistence::Unlogged {
            self.refuse_as_malformed("views cannot be unlogged because they do not have storage");
        }
        let columns = if is_recursive {
            self.unbuilt("CREATE RECURSIVE VIEW");
            self.parenthesized_list(Self::name)?
        } else {
            self.optional_columns()?
        };
        self.unbuilt_clause("CREATE VIEW", "WITH", Self::storage_parameters)?;
        self.expect("AS")?;
        // A view keeps its text with the layout and the comments that it was given.
        let start = self.offset();
        let query = Written {
            parsed: self.query()?,
            text: self.text[self.span_from(start).range()].into(),
        };
        if self.accept("WITH") {
            self.unbuilt("CREATE VIEW ... WITH CHECK OPTION");
            self.accept_any(&["CASCADED", "LOCAL"]);
            self.expect("CHECK OPTION")?;
        }
        Ok(Kind::Define(Define::CreateView {
            name,
            replaces,
            columns,
            query,
        }))
    }

    /// Reads what follows `MATERIALIZED VIEW`.
    pub(super) fn create_materialized_view(&mut self) -> Result<Kind> {
        self.new_relation(Persistence::Permanent)?;
        self.optional_columns()?;
        self.clause("USING", Self::name)?;
        self.clause("WITH", Self::storage_parameters)?;
        self.clause("TABLESPACE", Self::name)?;
        self.expect("AS")?;
        self.query()?;
        self.with_no_data();
        unbuilt_statement("CREATE MATERIALIZED VIEW")
    }

    pub(in crate::parser) fn refresh_materialized_view(&mut self) -> Result<Kind> {
        self.expect("REFRESH MATERIALIZED VIEW")?;
        self.accept("CONCURRENTLY");
        self.relation_name()?;
        self.with_no_data();
        unbuilt_statement("REFRESH MATERIALIZED VIEW")
    }
}
