//! `EXPLAIN`.

use super::Parser;
use super::maintenance::ANALYZE;
use crate::ast::Kind;
use crate::error::Result;
use crate::explain_options::ExplainOptions;

impl Parser<'_> {
    pub(super) fn explain(&mut self) -> Result<Kind> {
        self.expect("EXPLAIN")?;
        let mut written = Vec::new();
        if self.at("(") && !self.at_parenthesized_query() && !self.at("( (") {
            written = self.utility_options()?;
        } else {
            if self.accept_any(&ANALYZE).is_some() {
                written.push(("analyze".into(), None));
            }
            if self.accept("VERBOSE") {
                written.push(("verbose".into(), None));
            }
        }
        let statement = self.inner_statement(Self::explainable_statement)?;
        Ok(match ExplainOptions::from_list(&written) {
            Ok(options) => Kind::Explain { options, statement },
            Err(error) => Kind::Refused(error),
        })
    }

    fn explainable_statement(&mut self) -> Result<Kind> {
        match self.peek().syntax() {
            "create" => self.create_from_query(),
            "declare" => self.declare(),
            "execute" => self.execute(),
            "refresh" => self.refresh_materialized_view(),
            _ => self.data_statement(),
        }
    }
}
