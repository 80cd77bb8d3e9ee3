//! Works out the order that each partition of a plan's rows is known to have.
//!
//! An order comes only from an operator that sorts or merges, and lasts only through operators that
//! neither move a row nor change a key. Nothing is inferred from a function's values, and no column
//! is taken for a constant. So a sort may be repeated without need, but none that is needed is left
//! out. DataFusion's own claims are never read.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::ordered::OrderedExec;
use covey_exec::operators::scan::ScanExec;
use covey_exec::operators::sort::SortExec;
use covey_exec::operators::throttle::ThrottleExec;
use covey_exec::operators::window::WindowExec;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec as TopNExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;

#[recursive::recursive]
pub(super) fn known_order(plan: &Plan) -> Option<LexOrdering> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        scan.scan.ordering()
    } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
        Some(sort.ordering.clone())
    } else if let Some(top) = plan.downcast_ref::<TopNExec>() {
        Some(top.expr().clone())
    } else if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() {
        Some(merge.expr().clone())
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let below = known_order(projection.input())?;
        LexOrdering::new(below.iter().map_while(|key| projected(key, projection)))
    } else if preserves_order(plan) {
        known_order(plan.children()[0])
    } else {
        None
    }
}

pub(super) fn is_sorted_by(plan: &Plan, required: &LexOrdering) -> bool {
    known_order(plan).is_some_and(|known| known.starts_with(required))
}

/// Tells whether an operator at most drops rows, or adds a column after the others.
fn preserves_order(plan: &Plan) -> bool {
    plan.downcast_ref::<FilterExec>()
        .is_some_and(|filter| filter.projection().is_none())
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<OrderedExec>()
        || plan.is::<ThrottleExec>()
        || plan.is::<WindowExec>()
        || plan.is::<BoundedWindowAggExec>()
}

/// Rewrites a sort key over the projection's output. The result is `None` if the key reads a column
/// that is not passed on unchanged.
fn projected(key: &PhysicalSortExpr, projection: &ProjectionExec) -> Option<PhysicalSortExpr> {
    let mut is_lost = false;
    let renamed = key.expr.clone().transform_up(|part| {
        let Some(column) = part.downcast_ref::<Column>() else {
            return Ok(Transformed::no(part));
        };
        let Some(output) = output_for(column, projection) else {
            is_lost = true;
            return Ok(Transformed::no(part));
        };
        Ok(Transformed::yes(output))
    });
    if is_lost {
        return None;
    }
    Some(PhysicalSortExpr::new(renamed.ok()?.data, key.options))
}

fn output_for(column: &Column, projection: &ProjectionExec) -> Option<Arc<dyn PhysicalExpr>> {
    let items = projection.expr();
    let index = items
        .iter()
        .position(|item| item.expr.downcast_ref::<Column>() == Some(column))?;
    Some(Arc::new(Column::new(&items[index].alias, index)))
}
