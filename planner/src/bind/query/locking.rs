//! Decides which queries `FOR UPDATE` and the other locking clauses may apply to.
//!
//! A lock needs each row of the result to stand for one row of each table. As in PostgreSQL, it
//! reaches into the subqueries of `FROM`, but not into `WITH` queries or those of expressions.

use covey_sql::ast::{self, TableRef};
use covey_sql::error::{Result, bail};

use crate::bind::scope::Scope;

/// The locking clauses that apply to a query.
#[derive(Clone, Copy)]
pub(super) struct Lock {
    /// Whether the query has a locking clause itself.
    is_written: bool,
    /// Whether the query is in the `FROM` clause of one that locks it.
    is_inherited: bool,
}

/// What makes the rows of a query.
pub(super) enum LockedRows<'a> {
    /// A `SELECT` comes with its scope, which has the calls that its expressions make.
    Select(&'a ast::Select, &'a Scope),
    SetOperation,
    Values,
}

impl Lock {
    pub(super) const NONE: Self = Self {
        is_written: false,
        is_inherited: false,
    };

    /// Adds the query's own locking clause, if it has one.
    pub(super) fn with_clause_of(self, query: &ast::Query) -> Self {
        Self {
            is_written: query.is_locking,
            ..self
        }
    }

    /// Gives the lock that the subqueries in this `FROM` clause inherit.
    ///
    /// A written clause may have an `OF` list, which the syntax tree does not keep. So it is known
    /// to apply to a subquery only when there is no other source that the list could name.
    pub(super) fn passed_to(self, from: &[ast::FromItem]) -> Self {
        let is_lone_subquery = match from {
            [only] => only.joins.is_empty() && matches!(only.first, TableRef::Subquery { .. }),
            _ => false,
        };
        Self {
            is_written: false,
            is_inherited: self.is_inherited || (self.is_written && is_lone_subquery),
        }
    }

    /// Refuses the lock, if there is one, on rows that are not those of tables.
    pub(super) fn check(self, rows: LockedRows) -> Result<()> {
        if !self.is_written && !self.is_inherited {
            return Ok(());
        }
        let obstacle = match rows {
            LockedRows::Select(select, scope) => obstacle_in(select, scope),
            LockedRows::SetOperation => Some("UNION, INTERSECT or EXCEPT"),
            LockedRows::Values if self.is_written => Some("VALUES"),
            // An outer query's lock passes over a list, as it does over a function.
            LockedRows::Values => None,
        };
        if let Some(feature) = obstacle {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "FOR UPDATE and FOR SHARE are not allowed with {feature}"
            );
        }
        Ok(())
    }
}

/// Names the feature of a `SELECT` that keeps its rows from being locked.
fn obstacle_in(select: &ast::Select, scope: &Scope) -> Option<&'static str> {
    if select.distinct.is_some() {
        Some("DISTINCT")
    } else if !select.group_by.is_empty() {
        Some("GROUP BY")
    } else if select.having.is_some() {
        Some("HAVING")
    } else if !scope.aggregates.is_empty() {
        Some("aggregate functions")
    } else if !scope.windows.is_empty() {
        Some("window functions")
    } else if !scope.sets.is_empty() {
        Some("set-returning functions in the select list")
    } else {
        None
    }
}
