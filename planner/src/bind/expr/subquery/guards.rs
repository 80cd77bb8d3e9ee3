//! Keeps a subquery within a `CASE` from failing for rows that never reach it.
//!
//! A deferred subquery is joined to all rows, before the `CASE` is computed. So one that could fail
//! gets a guard, which is true for the rows that need it. For the others it reads NULL in place of
//! the outer values.

use std::collections::{HashMap, HashSet};

use covey_sql::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::coerce::only_if;
use crate::bind::scope::{Subquery, outer_reference};
use crate::plan::expr::{case, column, columns_in, is_risky, visit_plan};
use crate::plan::{build, outer_columns};

/// Walks the parts of a `CASE` in order, and guards each subquery where it first appears.
struct CaseWalk<'a> {
    subqueries: &'a mut [Subquery],
    seen_columns: HashSet<String>,
    /// Each branch that has been passed is here with the result false, since its rows stop there.
    passed_branches: Vec<(Expr, Expr)>,
}

impl CaseWalk<'_> {
    fn visit_branch(&mut self, condition: &Expr, result: &Expr) {
        self.guard_part(condition, &lit(true));
        self.guard_part(result, condition);
        self.passed_branches.push((condition.clone(), lit(false)));
    }

    /// Guards the subqueries of a part that is computed for the remaining rows that pass a test.
    fn guard_part(&mut self, part: &Expr, test: &Expr) {
        let mut new_columns = Vec::new();
        for id in columns_in(part) {
            if self.seen_columns.insert(id.clone()) {
                new_columns.push(id);
            }
        }
        for subquery in self.subqueries.iter_mut() {
            if !new_columns.contains(&subquery.id) || !could_fail(subquery) {
                continue;
            }
            // A `CASE` within this one may have guarded it already.
            let inner_guard = subquery.guard.take().unwrap_or(lit(true));
            let mut branches = self.passed_branches.clone();
            branches.push((test.clone(), inner_guard));
            let guard = case(branches, lit(false));
            if !guard.is_volatile() {
                subquery.guard = Some(guard);
            }
        }
    }
}

fn could_fail(subquery: &Subquery) -> bool {
    let has_one_row = match subquery.plan.inputs()[..] {
        [LogicalPlan::Aggregate(aggregate)] => aggregate.group_expr.is_empty(),
        _ => false,
    };
    let may_have_too_many_rows = subquery.value.is_some() && !has_one_row;
    may_have_too_many_rows || has_risky_call(&subquery.plan)
}

fn has_risky_call(plan: &LogicalPlan) -> bool {
    let mut is_found = false;
    visit_plan(plan, |part| {
        if !is_found && matches!(part, Expr::ScalarFunction(_)) {
            is_found = is_risky(part);
        }
    });
    is_found
}

impl Binder<'_> {
    /// Has each subquery of a `CASE` that could fail see only the rows that reach it.
    pub(in crate::bind::expr) fn guard_subqueries(
        &mut self,
        branches: &[(Expr, Expr)],
        otherwise: &Expr,
    ) {
        let Some(scope) = self.scopes.last_mut() else {
            return;
        };
        if scope.subqueries.is_empty() {
            return;
        }
        let mut walk = CaseWalk {
            subqueries: &mut scope.subqueries,
            seen_columns: HashSet::new(),
            passed_branches: Vec::new(),
        };
        for (condition, result) in branches {
            walk.visit_branch(condition, result);
        }
        walk.visit_branch(&lit(true), otherwise);
    }

    /// Gives the plan copies of the columns that a subquery reads, which are NULL where its guard
    /// does not hold, and makes the subquery read those.
    pub(super) fn apply_guard(
        &mut self,
        plan: LogicalPlan,
        subquery: &mut Subquery,
    ) -> Result<LogicalPlan> {
        let Some(guard) = subquery.guard.take() else {
            return Ok(plan);
        };
        let plan = self.supply(plan, [&guard])?;
        let mut added = Vec::new();
        let mut copies = HashMap::new();
        for id in outer_columns(&subquery.plan) {
            if build::has_column(&plan, &id)
                && let Some(&sql_type) = self.columns.types.get(&id)
            {
                let copy_id = self.new_column(&id, sql_type).id;
                let guarded = only_if(guard.clone(), Typed::new(column(&id), sql_type));
                added.push(guarded.expr.alias(&copy_id));
                copies.insert(id, outer_reference(&copy_id, sql_type));
            }
        }
        subquery.replace(|part| match part {
            Expr::OuterReferenceColumn(_, original) => copies.get(&original.name).cloned(),
            _ => None,
        })?;
        build::extend(plan, added)
    }
}
