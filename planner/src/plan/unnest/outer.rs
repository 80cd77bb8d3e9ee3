//! Finds and rewrites a subquery's references to the columns of outer queries.

use covey_sql::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use crate::plan::build;
use crate::plan::expr::{any_part, column, replace, visit_plan};

/// Returns the names of the columns of outer queries that a plan reads.
pub fn outer_columns(plan: &LogicalPlan) -> Vec<String> {
    let mut names = Vec::new();
    visit_plan(plan, |part| {
        if let Some(name) = outer_name(part) {
            names.push(name.clone());
        }
    });
    names.into_iter().unique().collect()
}

/// Returns those of the subquery's outer columns that `outer_plan` gives.
pub(super) fn correlated_columns(subquery: &LogicalPlan, outer_plan: &LogicalPlan) -> Vec<String> {
    let mut names = outer_columns(subquery);
    names.retain(|name| build::has_column(outer_plan, name));
    names
}

pub(super) fn outer_name(expr: &Expr) -> Option<&String> {
    match expr {
        Expr::OuterReferenceColumn(_, column) => Some(&column.name),
        _ => None,
    }
}

/// Makes an expression read these outer columns from its own input, under the same names.
pub(super) fn localize(expr: Expr, outer: &[String]) -> Result<Expr> {
    replace(expr, |part| {
        let name = outer_name(part)?;
        outer.contains(name).then(|| column(name))
    })
}

pub(super) fn reads_outer(expr: &Expr, outer: &[String]) -> bool {
    any_part(expr, |part| {
        outer_name(part).is_some_and(|name| outer.contains(name))
    })
}

pub(super) fn is_correlated(plan: &LogicalPlan, outer: &[String]) -> bool {
    outer_columns(plan).iter().any(|name| outer.contains(name))
}

/// Tells whether the plan makes a volatile call on rows that depend on the outer row. Its result
/// may then differ for two outer rows that have equal values.
pub(super) fn varies_by_outer_row(plan: &LogicalPlan, outer: &[String]) -> bool {
    build::any_node(plan, |node| {
        node.expressions().iter().any(Expr::is_volatile) && is_correlated(node, outer)
    })
}
