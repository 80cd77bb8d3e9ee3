//! Binds queries: `WITH`, the body, and the order and limit around it.

mod distinct_on;
mod from;
mod functions;
mod grouping;
mod grouping_sets;
mod keys;
mod limits;
mod recursion;
mod select;
mod set_operation;
mod values;
mod with;

use covey_sql::ast::{self, QueryBody};
use covey_sql::error::{Error, Result, SqlState};
use datafusion::logical_expr::SortExpr;
pub(super) use from::{Sources, named};
use limits::Limits;
pub(super) use values::is_default;
pub(super) use with::Cte;

use super::expr::Typed;
use super::scope::{Namespace, Scope};
use super::{Binder, Bound};

pub(super) fn sort_key(value: Typed, key: &ast::SortKey) -> SortExpr {
    value.key().sort(key.is_ascending, key.has_nulls_first)
}

/// Whether it is ascending, and whether it has NULLs first.
pub(super) fn direction(key: &ast::SortKey) -> (bool, bool) {
    (key.is_ascending, key.has_nulls_first)
}

fn check_lockable(query: &ast::Query) -> Result<()> {
    if !query.is_locking {
        return Ok(());
    }
    match query.body {
        QueryBody::SetOperation(_) => Err(not_lockable("UNION, INTERSECT or EXCEPT")),
        QueryBody::Values(_) => Err(not_lockable("VALUES")),
        _ => Ok(()),
    }
}

fn not_lockable(feature: &str) -> Error {
    SqlState::FEATURE_NOT_SUPPORTED.error(format!(
        "FOR UPDATE and FOR SHARE are not allowed with {feature}"
    ))
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Bound> {
        check_lockable(query)?;
        let (outer_cte_count, was_locking) = (self.ctes.len(), self.reads.is_locking);
        let bound = self.nested(|binder| {
            binder.with(query.with.as_ref(), |name| {
                with::reference_count(ast::Node::Query(query), name)
            })?;
            binder.reads.is_locking |= query.is_locking;
            let limits = binder.limits(query)?;
            if let QueryBody::Select(select) = &query.body {
                return binder.select(select, &query.order_by, limits, query.is_locking);
            }
            let bound = binder.body(&query.body)?;
            binder.order_result(bound, &query.order_by, limits)
        });
        self.ctes.truncate(outer_cte_count);
        self.reads.is_locking = was_locking;
        bound
    }

    #[recursive::recursive]
    fn body(&mut self, body: &QueryBody) -> Result<Bound> {
        match body {
            QueryBody::Select(select) => self.select(select, &[], Limits::none(), false),
            QueryBody::Query(query) => self.query(query),
            QueryBody::SetOperation(operation) => {
                self.nested(|binder| binder.set_operation(operation, &operation.branches))
            }
            QueryBody::Values(rows) => self.values(rows),
        }
    }

    /// Sorts the result of a set operation or `VALUES`, which has only its own columns to offer.
    fn order_result(
        &mut self,
        Bound { plan, columns }: Bound,
        keys: &[ast::SortKey],
        limits: Limits,
    ) -> Result<Bound> {
        let items: Vec<_> = columns
            .iter()
            .map(|column| (column.name.clone(), column.typed()))
            .collect();
        let scope = Scope::bare(
            Namespace {
                relations: Vec::new(),
                columns: columns.clone(),
            },
            "ORDER BY",
        );
        self.within(scope, |binder| {
            let mut sort_keys = Vec::new();
            for key in keys {
                let value = binder.key("ORDER BY", &key.value, &items)?.value;
                sort_keys.push(sort_key(binder.drawn_once(value), key));
            }
            let plan = binder.supply(plan, sort_keys.iter().map(|key| &key.expr))?;
            Ok(Bound {
                plan: binder.sort_and_limit(plan, sort_keys, Vec::new(), limits)?,
                columns,
            })
        })
    }
}
