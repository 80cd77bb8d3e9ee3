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

use covey_sql::error::{Error, Result, SqlState};
use datafusion::logical_expr::SortExpr;
pub(super) use from::{Sources, named};
use limits::Limits;
use sqlparser::ast::{self, OrderByKind, SetExpr};
pub(super) use values::is_default;
pub(super) use with::Cte;

use super::expr::Typed;
use super::scope::{Namespace, Scope};
use super::{Binder, Bound};

/// NULL sorts as the greatest value, unless the key says otherwise.
pub(super) fn sort_key(value: Typed, key: &ast::OrderByExpr) -> SortExpr {
    let (is_ascending, has_nulls_first) = direction(key);
    value.key().sort(is_ascending, has_nulls_first)
}

/// Whether it is ascending, and whether it has NULLs first.
pub(super) fn direction(key: &ast::OrderByExpr) -> (bool, bool) {
    let is_ascending = key.options.asc.unwrap_or(true);
    (
        is_ascending,
        key.options.nulls_first.unwrap_or(!is_ascending),
    )
}

pub fn order_keys(query: &ast::Query) -> &[ast::OrderByExpr] {
    match query.order_by.as_ref().map(|order| &order.kind) {
        Some(OrderByKind::Expressions(keys)) => keys,
        _ => &[],
    }
}

fn check_lockable(query: &ast::Query) -> Result<()> {
    if query.locks.is_empty() {
        return Ok(());
    }
    match *query.body {
        SetExpr::SetOperation { .. } => Err(not_lockable("UNION, INTERSECT or EXCEPT")),
        SetExpr::Values(_) => Err(not_lockable("VALUES")),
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
        if query
            .locks
            .iter()
            .any(|lock| lock.nonblock == Some(ast::NonBlock::SkipLocked))
        {
            return Err(Error::unsupported("SKIP LOCKED"));
        }
        check_lockable(query)?;
        let (outer_cte_count, was_locking) = (self.ctes.len(), self.reads.is_locking);
        let bound = self.nested(|binder| {
            binder.with(query.with.as_ref(), |name| {
                with::reference_count(query, name)
            })?;
            binder.reads.is_locking |= !query.locks.is_empty();
            match (&*query.body, order_keys(query), binder.limits(query)?) {
                (SetExpr::Select(select), keys, limits) => {
                    binder.select(select, keys, limits, &query.locks)
                }
                (body, keys, limits) => binder
                    .body(body)
                    .and_then(|bound| binder.order_result(bound, keys, limits)),
            }
        });
        self.ctes.truncate(outer_cte_count);
        self.reads.is_locking = was_locking;
        bound
    }

    #[recursive::recursive]
    fn body(&mut self, body: &SetExpr) -> Result<Bound> {
        match body {
            SetExpr::Select(select) => self.select(select, &[], Limits::none(), &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.nested(|binder| binder.set_operation(body)),
            SetExpr::Values(values) => self.values(values),
            SetExpr::Table(_) => Err(Error::unsupported("TABLE within a query")),
            _ => Err(Error::unsupported("changing data within a query")),
        }
    }

    /// Sorts the result of a set operation or `VALUES`, which has only its own columns to offer.
    fn order_result(
        &mut self,
        Bound { plan, columns }: Bound,
        keys: &[ast::OrderByExpr],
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
                let value = binder.key("ORDER BY", &key.expr, &items)?.value;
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
