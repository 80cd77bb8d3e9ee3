//! Calls that stand where a plan has no value to give.

use arrow::array::ArrayRef;
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, lit};

use super::declaration::properties::function_of;
use super::declaration::{Batch, Failure, Function, NullHandling};

pub(super) static FUNCTIONS: &[&Function] = &[&FAIL, &SUBQUERY];

static FAIL: Function = Function::batch("fail", &[], raise)
    .with_null_handling(NullHandling::PropagatesAndAdds)
    .with_failure(Failure::OnOrdinaryValues)
    .internal();

static SUBQUERY: Function = Function::batch("subquery", &[], raise)
    .with_null_handling(NullHandling::PropagatesAndAdds)
    .internal();

/// Makes an expression that raises `error`, but only if some row needs its value.
pub fn fail(error: &Error, sql_type: SqlType) -> Expr {
    FAIL.call(sql_type).with_error(error.clone()).on(Vec::new())
}

/// Stands for a step's value in a plan that is shown and not run.
pub fn not_yet_known(step: usize, sql_type: SqlType) -> Expr {
    SUBQUERY.call(sql_type).on_untyped(vec![lit(step as u64)])
}

/// Whether the expression needs a value that [`not_yet_known`] stands for.
pub fn needs_unknown_value(expr: &Expr) -> bool {
    let is_unknown =
        |node: &Expr| function_of(node).is_some_and(|function| std::ptr::eq(function, &SUBQUERY));
    expr.exists(|node| Ok(is_unknown(node))).unwrap_or(true)
}

fn raise(batch: &Batch) -> Result<ArrayRef> {
    match batch.call.error() {
        Some(error) => Err(error.clone()),
        None => Err(Error::bug("a plan that was only to be shown has run")),
    }
}
