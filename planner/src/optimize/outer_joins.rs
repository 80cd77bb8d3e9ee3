//! An inner join drops the rows whose key an outer join below it has filled with NULL. Saying so with a test lets that
//! one become an inner join too, and take part in the choice of their order.

use std::sync::Arc;

use covey_sql::error::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use crate::plan::build;
use crate::plan::expr::name_of;

pub(super) fn test_filled_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    Ok(plan.transform_up(|node| match node {
        LogicalPlan::Join(
            join @ Join {
                join_type: JoinType::Inner,
                null_equality: NullEquality::NullEqualsNothing,
                ..
            },
        ) => {
            let left = tested(&join.left, join.on.iter().map(|(own, _)| own))?;
            let right = tested(&join.right, join.on.iter().map(|(_, own)| own))?;
            let has_changed = left.is_some() || right.is_some();
            let (left, right) = (left.unwrap_or(join.left), right.unwrap_or(join.right));
            Ok(Transformed::new_transformed(
                LogicalPlan::Join(Join {
                    left,
                    right,
                    ..join
                }),
                has_changed,
            ))
        }
        other => Ok(Transformed::no(other)),
    })?)
}

fn tested<'e>(
    side: &LogicalPlan,
    keys: impl Iterator<Item = &'e Expr>,
) -> Result<Option<Arc<LogicalPlan>>> {
    let filled = keys.filter(|key| name_of(key).is_some_and(|name| is_filled(side, name)));
    let tests: Vec<_> = filled.map(|key| key.clone().is_not_null()).collect();
    (!tests.is_empty())
        .then(|| build::filter(side.clone(), tests).map(Arc::new))
        .transpose()
}

#[recursive::recursive]
fn is_filled(plan: &LogicalPlan, name: &str) -> bool {
    match plan {
        LogicalPlan::Filter(filter) => is_filled(&filter.input, name),
        LogicalPlan::Projection(projection) => (build::names_of(plan).zip(&projection.expr))
            .find(|(own, _)| *own == name)
            .is_some_and(|(_, value)| {
                name_of(&value.clone().unalias())
                    .is_some_and(|source| is_filled(&projection.input, source))
            }),
        LogicalPlan::Join(join) => match (join.join_type, build::has_column(&join.left, name)) {
            (JoinType::Full, _) | (JoinType::Left, false) | (JoinType::Right, true) => true,
            (_, is_left) => is_filled(if is_left { &join.left } else { &join.right }, name),
        },
        _ => false,
    }
}
