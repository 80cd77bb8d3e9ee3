//! Rows that a plan lists outright, as that of `INSERT … VALUES` does.
//! Placing and running it would cost more than the rest of the statement.

use arrow::array::RecordBatch;
use covey_exec::operators::batch;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::{Leaf, Source};

/// `None` if anything has to be computed.
pub fn listed_rows(plan: &LogicalPlan) -> Option<RecordBatch> {
    let (input, columns) = match (plan, Leaf::of(plan).map(|leaf| &leaf.source)) {
        (_, Some(Source::Rows(batches))) if batches.len() == 1 => {
            (batches[0].clone(), batches[0].columns().to_vec())
        }
        (LogicalPlan::Projection(projection), _) => {
            let input = listed_rows(&projection.input)?;
            let column = |expr: &Expr| match if let Expr::Alias(alias) = expr {
                &alias.expr
            } else {
                expr
            } {
                Expr::Column(column) => input.column_by_name(&column.name).cloned(),
                Expr::Literal(value, _) => value.to_array_of_size(input.num_rows()).ok(),
                _ => None,
            };
            let columns = projection.expr.iter().map(column).collect::<Option<_>>()?;
            (input, columns)
        }
        _ => return None,
    };
    batch(plan.schema().inner(), columns, input.num_rows()).ok()
}
