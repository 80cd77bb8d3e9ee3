//! Puts the results of a query's steps into a plan that refers to them.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use covey_sql::error::{Error, Result};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::numeric_shortcuts::compared_as_fixed_point;
use crate::plan::expr::{fold, step_of};
use crate::plan::{Leaf, Source};

/// The results of the steps that have run, by their positions in the query.
#[derive(Default)]
pub struct StepResults {
    pub values: HashMap<usize, Expr>,
    pub rows: HashMap<usize, Vec<RecordBatch>>,
}

impl StepResults {
    pub(super) fn substitute_into(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.values.is_empty() && self.rows.is_empty() {
            return Ok(plan);
        }
        let substituted =
            plan.transform_up(|node| Ok(Transformed::yes(self.substitute_into_node(node)?)))?;
        Ok(substituted.data)
    }

    pub(super) fn substitute_into_node(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        if let Some(leaf) = Leaf::of(&node)
            && let Source::Step(step) = &leaf.source
        {
            let Some(rows) = self.rows.get(step) else {
                return Err(Error::bug("a step has not run"));
            };
            let mut leaf = leaf.clone();
            leaf.source = Source::Rows(rows.clone());
            return Ok(leaf.into_plan());
        }
        if self.values.is_empty() {
            return Ok(node);
        }
        let substituted = node.map_expressions(|expr| {
            expr.transform_up(|part| Ok(Transformed::yes(self.value_or_folded(part))))
        })?;
        Ok(substituted.data)
    }

    /// Replaces a placeholder with its value. Any other part may have become a constant by that.
    fn value_or_folded(&self, part: Expr) -> Expr {
        match step_of(&part).and_then(|step| self.values.get(&step)) {
            Some(value) => value.clone(),
            None => compared_as_fixed_point(&part).unwrap_or_else(|| fold(part)),
        }
    }
}
