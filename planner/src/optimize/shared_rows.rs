//! Leaves out of a shared step the rows that none of its readers wants.

use covey_sql::error::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, binary_expr, lit};

use super::push_down_filters;
use crate::plan::expr::{all, any, column};
use crate::plan::{Leaf, build, comparison_with_constant, has_volatile_call};

/// Gives the plan of the step at `position`, with a filter that keeps what some reader can use.
/// `readers` must be all the plans that read the step.
pub fn wanted_rows<'p>(
    position: usize,
    step: &LogicalPlan,
    readers: impl Iterator<Item = &'p LogicalPlan>,
) -> Result<LogicalPlan> {
    if has_volatile_call(step) {
        return Ok(step.clone());
    }
    let mut predicates_by_read = Vec::new();
    for reader in readers {
        push_down_filters(reader.clone())?.apply(|node| {
            let (predicates, input) = match node {
                LogicalPlan::Filter(filter) => {
                    (split_conjunction(&filter.predicate), filter.input.as_ref())
                }
                other => (Vec::new(), other),
            };
            if Leaf::step_of(input) != Some(position) {
                return Ok(TreeNodeRecursion::Continue);
            }
            let usable = predicates
                .into_iter()
                .filter_map(|predicate| over_step(predicate, input, step));
            predicates_by_read.push(usable.collect::<Vec<_>>());
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    if predicates_by_read.is_empty() || predicates_by_read.iter().any(Vec::is_empty) {
        return Ok(step.clone());
    }
    let is_wanted = any(predicates_by_read.into_iter().map(all).collect());
    build::filter(step.clone(), vec![is_wanted])
}

/// Rewrites a comparison of a leaf's column with a constant, to use the step's name for the column.
fn over_step(predicate: &Expr, leaf: &LogicalPlan, step: &LogicalPlan) -> Option<Expr> {
    let (name, operator, value) = comparison_with_constant(predicate)?;
    let index = build::names_of(leaf).position(|leaf_name| leaf_name == name)?;
    let step_name = build::names_of(step).nth(index)?;
    Some(binary_expr(column(step_name), operator, lit(value.clone())))
}
