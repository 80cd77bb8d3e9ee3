//! Lets an outer join below an inner join become an inner join too.
//!
//! An inner join drops the rows whose key an outer join below it has filled with NULL. A filter
//! that says so lets DataFusion simplify the outer join, which can then be reordered with the rest.

use std::sync::Arc;

use covey_sql::error::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use crate::plan::build;
use crate::plan::expr::name_of;

/// Adds `IS NOT NULL` below each inner join, for its keys that an outer join may have made NULL.
pub(super) fn filter_null_extended_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let filtered = plan.transform_up(|node| match node {
        LogicalPlan::Join(join) if drops_null_keys(&join) => Ok(filter_inputs(join)?),
        other => Ok(Transformed::no(other)),
    })?;
    Ok(filtered)
}

fn drops_null_keys(join: &Join) -> bool {
    join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNothing
}

fn filter_inputs(mut join: Join) -> Result<Transformed<LogicalPlan>> {
    let left_predicates = not_null_predicates(&join.left, join.on.iter().map(|(left, _)| left));
    let right_predicates = not_null_predicates(&join.right, join.on.iter().map(|(_, right)| right));
    if left_predicates.is_empty() && right_predicates.is_empty() {
        return Ok(Transformed::no(LogicalPlan::Join(join)));
    }
    let left = build::filter(Arc::unwrap_or_clone(join.left), left_predicates)?;
    let right = build::filter(Arc::unwrap_or_clone(join.right), right_predicates)?;
    join.left = Arc::new(left);
    join.right = Arc::new(right);
    Ok(Transformed::yes(LogicalPlan::Join(join)))
}

fn not_null_predicates<'e>(input: &LogicalPlan, keys: impl Iterator<Item = &'e Expr>) -> Vec<Expr> {
    keys.filter(|key| is_null_extended(input, key))
        .map(|key| key.clone().is_not_null())
        .collect()
}

/// Tells whether the value is a column that an outer join in the plan may fill with NULL.
#[recursive::recursive]
fn is_null_extended(plan: &LogicalPlan, value: &Expr) -> bool {
    let Some(name) = name_of(value) else {
        return false;
    };
    match plan {
        LogicalPlan::Filter(filter) => is_null_extended(&filter.input, value),
        LogicalPlan::Projection(projection) => build::definition_of(projection, name)
            .is_some_and(|definition| is_null_extended(&projection.input, definition)),
        LogicalPlan::Join(join) if build::has_column(&join.left, name) => {
            matches!(join.join_type, JoinType::Full | JoinType::Right)
                || is_null_extended(&join.left, value)
        }
        LogicalPlan::Join(join) => {
            matches!(join.join_type, JoinType::Full | JoinType::Left)
                || is_null_extended(&join.right, value)
        }
        _ => false,
    }
}
