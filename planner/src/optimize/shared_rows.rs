//! Leaves out of a shared step the rows that none of its readers wants.

use covey_sql::error::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, binary_expr, lit};

use super::push_down_filters;
use crate::plan::expr::{all, any, column, visit_plan};
use crate::plan::{Leaf, Source, build, comparison_with_constant};

/// `readers` are all the plans that read the step at this position.
pub fn wanted_rows<'p>(
    position: usize,
    step: &LogicalPlan,
    readers: impl Iterator<Item = &'p LogicalPlan>,
) -> Result<LogicalPlan> {
    let (mut is_volatile, mut tests_by_read) = (false, Vec::new());
    visit_plan(step, |part| is_volatile |= part.is_volatile_node());
    for reader in readers.filter(|_| !is_volatile) {
        push_down_filters(reader.clone())?.apply(|node| {
            let (tests, input) = match node {
                LogicalPlan::Filter(filter) => (split_conjunction(&filter.predicate), &*filter.input),
                other => (Vec::new(), other),
            };
            if !matches!(Leaf::of(input), Some(Leaf { source: Source::Step(read), .. }) if *read == position) {
                return Ok(TreeNodeRecursion::Continue);
            }
            let for_step = |test: &Expr| {
                let (name, operator, value) = comparison_with_constant(test)?;
                let (_, own) = build::names_of(input).zip(build::names_of(step)).find(|(read, _)| *read == name)?;
                Some(binary_expr(column(own), operator, lit(value.clone())))
            };
            tests_by_read.push(tests.into_iter().filter_map(for_step).collect::<Vec<_>>());
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    if tests_by_read.is_empty() || tests_by_read.iter().any(Vec::is_empty) {
        return Ok(step.clone());
    }
    build::filter(
        step.clone(),
        vec![any(tests_by_read.into_iter().map(all).collect())],
    )
}
