use std::sync::Arc;

use arrow::array::{Int64Array, UInt32Array};
use arrow::compute::take;
use covey_sql::error::Error;
use covey_sql::types::SqlType;
use covey_storage::shards::hash_rows;
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;

use super::{Kernel, Nulls, declare};

declare! {
    HASH = Kernel::new("hash", |call| {
        let repeat = UInt32Array::from_value(0, call.row_count);
        let whole = call.args.iter().map(|arg| if arg.len() == call.row_count { Ok(arg.clone()) } else { take(arg, &repeat, None) });
        let hashes = hash_rows(&whole.collect::<Result<Vec<_>, _>>()?)?;
        Ok(Arc::new(Int64Array::from_iter_values(hashes.into_iter().map(i64::from))))
    })
    .with_nulls(Nulls::Never);
    SUBQUERY = Kernel::new("subquery", |_| Err(Error::bug("a plan that was only to be shown has run"))).with_nulls(Nulls::AlsoForSomeValues);
    FAIL = Kernel::new("fail", |call| Err(serde_json::from_str(call.first_row().text(0))?)).with_nulls(Nulls::AlsoForSomeValues);
}

/// An expression that raises `error`, but only if some row needs its value.
pub fn fail(error: &Error, sql_type: SqlType) -> Expr {
    FAIL.call(
        vec![lit(ScalarValue::Utf8View(Some(
            serde_json::json!(error).to_string(),
        )))],
        sql_type.arrow(),
    )
}

/// Stands for a step's value in a plan that is shown and not run.
pub fn not_yet_known(step: usize, sql_type: SqlType) -> Expr {
    SUBQUERY.call(vec![lit(step as u64)], sql_type.arrow())
}
