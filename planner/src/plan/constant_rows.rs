//! Finds the rows of a plan that lists them outright, as that of `INSERT … VALUES` does.
//!
//! Placing and running such a plan would cost more than the rest of its statement.

use arrow::array::{ArrayRef, RecordBatch};
use covey_exec::operators::batch;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::expr::unaliased;
use super::{Leaf, Source};

/// Returns the plan's rows, or `None` if any of them has to be computed.
pub fn constant_rows(plan: &LogicalPlan) -> Option<RecordBatch> {
    let schema = plan.schema().inner();
    if let LogicalPlan::Projection(projection) = plan {
        let input = constant_rows(&projection.input)?;
        let columns = projection
            .expr
            .iter()
            .map(|expr| constant_column(expr, &input))
            .collect::<Option<_>>()?;
        return batch(schema, columns, input.num_rows()).ok();
    }
    let Source::Rows(batches) = &Leaf::of(plan)?.source else {
        return None;
    };
    let [rows] = batches.as_slice() else {
        return None;
    };
    batch(schema, rows.columns().to_vec(), rows.num_rows()).ok()
}

fn constant_column(expr: &Expr, input: &RecordBatch) -> Option<ArrayRef> {
    match unaliased(expr) {
        Expr::Column(column) => input.column_by_name(&column.name).cloned(),
        Expr::Literal(value, _) => value.to_array_of_size(input.num_rows()).ok(),
        _ => None,
    }
}
