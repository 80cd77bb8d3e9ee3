//! `hash`, which gives the number by which a row is assigned to a shard.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use arrow::compute::take;
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::shards::hash_rows;

use super::declaration::{Batch, Function, NullHandling, Parameter, Returns, Signature};

pub(super) static FUNCTIONS: &[&Function] = &[&HASH];

pub static HASH: Function = Function::batch(
    "hash",
    &[Signature::general(
        &[Parameter::Rest { min_count: 1 }],
        Returns::Is(SqlType::BigInt),
    )],
    hash,
)
.with_null_handling(NullHandling::NeverNull);

fn hash(batch: &Batch) -> Result<ArrayRef> {
    let mut columns = Vec::new();
    for arg in &batch.args {
        if arg.len() == batch.row_count {
            columns.push(arg.clone());
        } else {
            let first_row_repeated = UInt32Array::from_value(0, batch.row_count);
            columns.push(take(arg, &first_row_repeated, None)?);
        }
    }
    let hashes = hash_rows(&columns)?.into_iter().map(i64::from);
    Ok(Arc::new(Int64Array::from_iter_values(hashes)))
}
