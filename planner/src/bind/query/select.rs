//! Binds one `SELECT`.
//!
//! All its expressions are bound over the `FROM` clause first, and then the plan is built in SQL's
//! order: filter, group, windows, set-returning functions, select list, distinct, sort.

use covey_exec::functions::has_effect;
use covey_sql::ast::{self, SelectItem};
use covey_sql::error::{Result, bail};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::from::Sources;
use super::in_order_of;
use super::keys::ResultKeys;
use super::limits::Limits;
use super::locking::{Lock, LockedRows};
use super::select_list::{Item, SelectList};
use crate::bind::scope::{Output, Scope};
use crate::bind::sort_keys::sort_key;
use crate::bind::{Binder, Bound};
use crate::plan::build;
use crate::plan::expr::{column, columns_in};

/// The clauses that the query around a `SELECT` applies to it.
pub(super) struct QueryClauses<'a> {
    pub(super) order_by: &'a [ast::SortKey],
    pub(super) limits: Limits,
    pub(super) lock: Lock,
}

/// The rows of a `SELECT` once its set-returning functions have been run.
struct ExpandedRows {
    plan: LogicalPlan,
    /// These columns number the rows that were made of one, to keep them in order where keys tie.
    positions: Vec<Output>,
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, clauses: QueryClauses) -> Result<Bound> {
        if select.into.is_some() {
            bail!(SYNTAX_ERROR, "SELECT ... INTO is not allowed here");
        }
        let in_full = proposals_in_full(select);
        let select = in_full.as_ref().unwrap_or(select);
        let lock = clauses.lock.passed_to(&select.from);
        let Sources { plan, namespace } = self.sources_under(&select.from, lock)?;
        let scope = Scope::new(namespace, plan.schema().clone());
        self.within(scope, |binder| binder.select_over(plan, select, clauses))
    }

    fn select_over(
        &mut self,
        mut plan: LogicalPlan,
        select: &ast::Select,
        mut clauses: QueryClauses,
    ) -> Result<Bound> {
        self.name_windows(&select.windows)?;
        let mut list = self.select_list(select)?;
        if let Some(written) = &select.condition {
            let predicate = self.in_clause("WHERE", |binder| binder.condition("WHERE", written))?;
            plan = self.apply_condition(plan, predicate)?;
        }
        let mut having = self.having_predicate(select)?;
        let keys = self.result_keys(select, clauses.order_by, &mut list)?;
        let rows = LockedRows::Select(select, self.scope());
        clauses.lock.check(rows)?;
        let is_within_limit = match select.distinct {
            None => self.limit_in_window(&mut clauses.limits)?,
            Some(_) => None,
        };

        if self.is_grouped(select) {
            let grouping = self.grouping(select, list.shown())?;
            plan = self.group(plan, grouping, &mut list.items, having.as_mut())?;
        }
        if let Some(predicate) = having {
            plan = self.apply_condition(plan, predicate)?;
        }
        plan = self.compute_windows(plan)?;
        if let Some(predicate) = is_within_limit {
            plan = build::filter(plan, vec![predicate])?;
        }
        let rows = self.expand_with_distinct_on(plan, &mut list.items, &keys)?;
        self.result_of_select(rows, list, &keys, clauses.limits)
    }

    fn name_windows(&mut self, definitions: &[ast::NamedWindow]) -> Result<()> {
        for ast::NamedWindow { name, window } in definitions {
            let defined = &self.scope().named_windows;
            if defined.iter().any(|earlier| earlier.name == *name) {
                bail!(WINDOWING_ERROR, "window \"{name}\" is already defined");
            }
            let complete = ast::NamedWindow {
                name: name.clone(),
                window: self.complete_window(window)?,
            };
            self.scope().named_windows.push(complete);
        }
        Ok(())
    }

    fn having_predicate(&mut self, select: &ast::Select) -> Result<Option<Expr>> {
        let Some(written) = &select.having else {
            return Ok(None);
        };
        self.without_windows("HAVING", |binder| binder.condition("HAVING", written))
            .map(Some)
    }

    fn is_grouped(&mut self, select: &ast::Select) -> bool {
        let scope = self.scope();
        !select.group_by.is_empty()
            || select.having.is_some()
            || !scope.aggregates.is_empty()
            || !scope.groupings.is_empty()
    }

    fn compute_windows(&mut self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        for (call, id) in std::mem::take(&mut self.scope().windows) {
            plan = self.supply(plan, [&call])?;
            plan = build::window(plan, call.alias(id))?;
        }
        Ok(plan)
    }

    /// Runs the set-returning functions and applies `DISTINCT ON`.
    ///
    /// As in PostgreSQL, the functions run after an `ORDER BY` that needs none of them, and so
    /// after `DISTINCT ON`.
    fn expand_with_distinct_on(
        &mut self,
        mut plan: LogicalPlan,
        items: &mut [Item],
        keys: &ResultKeys,
    ) -> Result<ExpandedRows> {
        let mut key_indexes = keys.sort.iter().chain(&keys.distinct_on);
        let sorts_by_set = key_indexes.any(|&index| self.reads_set(&items[index].value.expr));
        let expands_last = !keys.sort.is_empty() && !sorts_by_set;
        let has_keys = !keys.sort.is_empty() || !keys.distinct_on.is_empty();
        let is_numbered = has_keys && !keys.is_distinct;

        let calls = std::mem::take(&mut self.scope().sets);
        if expands_last {
            plan = self.distinct_on(plan, items, keys, &[])?;
        }
        let (mut plan, positions) = self.expand(plan, calls, is_numbered)?;
        if !expands_last {
            plan = self.distinct_on(plan, items, keys, &positions)?;
        }
        Ok(ExpandedRows { plan, positions })
    }

    /// Computes the select list, and applies `DISTINCT`, `ORDER BY` and the limits to it.
    fn result_of_select(
        &mut self,
        rows: ExpandedRows,
        list: SelectList,
        keys: &ResultKeys,
        limits: Limits,
    ) -> Result<Bound> {
        let mut items = list.items;
        let first_position = items.len();
        items.extend(rows.positions.iter().map(Item::of_column));
        let named_values = items.into_iter().map(|item| (item.name, item.value));
        let (mut exprs, mut columns) = self.name_all(named_values);

        let postponed = if keys.is_distinct {
            Vec::new()
        } else {
            postpone_effects(&mut exprs, &keys.sort)
        };
        let mut plan = self.supply(rows.plan, &exprs)?;
        plan = build::project(plan, exprs)?;
        if keys.is_distinct {
            if columns.len() > list.shown_count {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
                );
            }
            plan = self.group_by_columns(plan, &columns, Vec::new())?;
        }

        let sort_keys = keys
            .sort_keys()
            .map(|(index, key)| sort_key(columns[index].typed(), key))
            .collect();
        let tie_breakers = in_order_of(&columns[first_position..]);
        plan = self.sort_and_limit(plan, sort_keys, tie_breakers, limits)?;
        plan = build::extend(plan, postponed)?;
        columns.truncate(list.shown_count);
        Ok(Bound { plan, columns })
    }
}

/// Takes the expressions that have effects, but for sort keys, out of a projection, and adds the
/// columns that they read.
///
/// They are computed last so that, as in PostgreSQL, a sequence's numbers are drawn in the order of
/// the result, and only for the rows that it keeps.
fn postpone_effects(projection: &mut Vec<Expr>, sort_indexes: &[usize]) -> Vec<Expr> {
    let mut postponed = Vec::new();
    for (index, expr) in std::mem::take(projection).into_iter().enumerate() {
        if !sort_indexes.contains(&index) && has_effect(&expr) {
            postponed.push(expr);
        } else {
            projection.push(expr);
        }
    }
    let inputs = postponed.iter().flat_map(columns_in).unique();
    projection.extend(inputs.map(column));
    postponed
}

/// Writes out `SELECT designer_propose()`, which is short for a query of all the columns that the
/// function gives.
fn proposals_in_full(select: &ast::Select) -> Option<ast::Select> {
    let [SelectItem::Value { value, .. }] = &select.items[..] else {
        return None;
    };
    let ast::Expr::Call(call) = value else {
        return None;
    };
    if call.name.as_unqualified() != Some("designer_propose") || !select.from.is_empty() {
        return None;
    }
    let function = ast::TableFunction {
        call: call.as_ref().clone(),
        columns: Vec::new(),
    };
    let all = ast::Select::all_of(ast::TableRef::Functions {
        functions: vec![function],
        has_ordinality: false,
        alias: None,
    });
    Some(ast::Select {
        items: all.items,
        from: all.from,
        ..select.clone()
    })
}
