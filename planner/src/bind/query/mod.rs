//! Binds queries: `WITH`, the body, and the order and limit around it.

mod aggregation;
mod array;
mod distinct_on;
mod from;
mod functions;
mod grouping;
mod grouping_keys;
mod grouping_sets;
mod join;
mod keys;
mod limits;
mod locking;
mod outer_conditions;
mod recursion;
mod select;
mod select_list;
mod set_operation;
mod values;
mod with;

use covey_sql::ast::{self, QueryBody};
use covey_sql::error::Result;
use datafusion::logical_expr::{LogicalPlan, SortExpr};

pub(super) use self::from::{Sources, named};
use self::limits::Limits;
use self::locking::{Lock, LockedRows};
use self::select::QueryClauses;
use self::select_list::Item;
pub(super) use self::values::is_default;
pub(super) use self::with::Cte;
use super::mode::Mode;
use super::scope::{Namespace, Output, Scope};
use super::sort_keys::sort_key;
use super::{Binder, Bound};
use crate::plan::expr::column;

/// Sorts by columns that number rows, so that the rows come in the order of their numbers.
fn in_order_of(positions: &[Output]) -> Vec<SortExpr> {
    positions
        .iter()
        .map(|position| column(&position.id).sort(true, false))
        .collect()
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Bound> {
        self.query_under(query, Lock::NONE)
    }

    /// Binds a query that the locking clause of a query around it may reach.
    fn query_under(&mut self, query: &ast::Query, outer_lock: Lock) -> Result<Bound> {
        let outer_cte_count = self.ctes.len();
        let bound = self.nested(|binder| {
            binder.with(query.with.as_ref(), |name| {
                with::reference_count(ast::Node::Query(query), name)
            })?;
            let mode = Mode {
                is_locking: binder.mode().is_locking || query.is_locking,
                ..binder.mode().clone()
            };
            let lock = outer_lock.with_clause_of(query);
            binder.in_mode(mode, |binder| binder.query_after_with(query, lock))
        });
        self.ctes.truncate(outer_cte_count);
        bound
    }

    fn query_after_with(&mut self, query: &ast::Query, lock: Lock) -> Result<Bound> {
        let limits = self.limits(query)?;
        if let QueryBody::Select(select) = &query.body {
            let clauses = QueryClauses {
                order_by: &query.order_by,
                limits,
                lock,
            };
            return self.select(select, clauses);
        }
        let bound = self.body(&query.body, lock)?;
        self.order_result(bound, &query.order_by, limits)
    }

    #[recursive::recursive]
    fn body(&mut self, body: &QueryBody, lock: Lock) -> Result<Bound> {
        match body {
            QueryBody::Select(select) => {
                let clauses = QueryClauses {
                    order_by: &[],
                    limits: Limits::none(),
                    lock,
                };
                self.select(select, clauses)
            }
            QueryBody::Query(branch) => {
                lock.with_clause_of(branch)
                    .check(LockedRows::SetOperation)?;
                self.query(branch)
            }
            QueryBody::SetOperation(operation) => {
                lock.check(LockedRows::SetOperation)?;
                self.nested(|binder| binder.set_operation(operation, &operation.branches))
            }
            QueryBody::Values(rows) => {
                lock.check(LockedRows::Values)?;
                self.values(rows)
            }
        }
    }

    /// Sorts the result of a set operation or `VALUES`, which has only its own columns to offer.
    fn order_result(
        &mut self,
        Bound { plan, columns }: Bound,
        keys: &[ast::SortKey],
        limits: Limits,
    ) -> Result<Bound> {
        let items: Vec<_> = columns.iter().map(Item::of_column).collect();
        let namespace = Namespace {
            relations: Vec::new(),
            columns: columns.clone(),
        };
        let plan = self.within(Scope::bare(namespace, "ORDER BY"), |binder| {
            binder.sort_by_items(plan, keys, &items, limits)
        })?;
        Ok(Bound { plan, columns })
    }

    fn sort_by_items(
        &mut self,
        plan: LogicalPlan,
        keys: &[ast::SortKey],
        items: &[Item],
        limits: Limits,
    ) -> Result<LogicalPlan> {
        let mut sort_keys = Vec::new();
        for key in keys {
            let value = self.key("ORDER BY", &key.value, items)?.value;
            sort_keys.push(sort_key(self.evaluated_once(value), key));
        }
        let plan = self.supply(plan, sort_keys.iter().map(|key| &key.expr))?;
        self.sort_and_limit(plan, sort_keys, Vec::new(), limits)
    }
}
