//! Pulls a subquery's correlated predicates up to its top, where they can become a join condition.

use std::collections::HashMap;

use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Projection};
use itertools::Itertools;

use super::outer::{is_correlated, reads_outer};
use crate::plan::expr::{column, columns_in, is_risky, name_of, replace};
use crate::plan::{JoinCondition, Names, build};

/// A plan without its predicates on the outer columns, and those predicates.
pub(super) struct PulledUp {
    pub(super) plan: LogicalPlan,
    pub(super) predicates: Vec<Expr>,
}

/// Pulls up the predicates on the `outer` columns. The result is `None` if the plan has any other
/// use for those columns.
#[recursive::recursive]
pub(super) fn pull_up(
    plan: &LogicalPlan,
    outer: &[String],
    names: &Names,
) -> Result<Option<PulledUp>> {
    if outer.is_empty() || !is_correlated(plan, outer) {
        return Ok(Some(PulledUp {
            plan: plan.clone(),
            predicates: Vec::new(),
        }));
    }
    match plan {
        LogicalPlan::Filter(filter) => through_filter(filter, outer, names),
        LogicalPlan::Sort(sort) => pull_up(&sort.input, outer, names),
        LogicalPlan::Projection(projection) => through_projection(projection, outer, names),
        LogicalPlan::Join(join) => through_join(join, outer, names),
        _ => Ok(None),
    }
}

fn through_filter(filter: &Filter, outer: &[String], names: &Names) -> Result<Option<PulledUp>> {
    if filter.predicate.is_volatile() {
        return Ok(None);
    }
    let Some(input) = pull_up(&filter.input, outer, names)? else {
        return Ok(None);
    };
    let (correlated, local) = split_conjunction_owned(filter.predicate.clone())
        .into_iter()
        .partition(|predicate| reads_outer(predicate, outer));
    Ok(Some(PulledUp {
        plan: build::filter(input.plan, local)?,
        predicates: [input.predicates, correlated].concat(),
    }))
}

fn through_projection(
    projection: &Projection,
    outer: &[String],
    names: &Names,
) -> Result<Option<PulledUp>> {
    let needs_filtered_rows = |expr: &Expr| reads_outer(expr, outer) || is_risky(expr);
    if projection.expr.iter().any(needs_filtered_rows) {
        return Ok(None);
    }
    let Some(input) = pull_up(&projection.input, outer, names)? else {
        return Ok(None);
    };
    // The projection must also pass on the columns that the predicates read.
    let mut exprs = projection.expr.clone();
    let mut new_names = HashMap::new();
    for old_name in input.predicates.iter().flat_map(columns_in).unique() {
        let new_name = names.fresh(&old_name);
        exprs.push(column(&old_name).alias(&new_name));
        new_names.insert(old_name, new_name);
    }
    let renamed = |part: &Expr| new_names.get(name_of(part)?).map(column);
    let predicates = input
        .predicates
        .into_iter()
        .map(|predicate| replace(predicate, renamed))
        .try_collect()?;
    Ok(Some(PulledUp {
        plan: build::project(input.plan, exprs)?,
        predicates,
    }))
}

fn through_join(join: &Join, outer: &[String], names: &Names) -> Result<Option<PulledUp>> {
    if join.join_type == JoinType::Full {
        return Ok(None);
    }
    let Some(left) = pull_up(&join.left, outer, names)? else {
        return Ok(None);
    };
    let Some(right) = pull_up(&join.right, outer, names)? else {
        return Ok(None);
    };
    let (correlated, local): (Vec<_>, Vec<_>) = JoinCondition::predicates(join)
        .into_iter()
        .partition(|predicate| reads_outer(predicate, outer));
    let decides_matches = !correlated.is_empty() || !right.predicates.is_empty();
    if join.join_type != JoinType::Inner && decides_matches {
        return Ok(None);
    }
    Ok(Some(PulledUp {
        plan: build::join(left.plan, right.plan, join.join_type, local)?,
        predicates: [left.predicates, right.predicates, correlated].concat(),
    }))
}
