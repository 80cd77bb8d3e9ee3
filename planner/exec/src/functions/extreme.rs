//! `GREATEST` and `LEAST` of the types that compare by a key.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef};
use arrow::compute::interleave;
use covey_sql::error::Result;
use covey_storage::values::sort_keys;

use super::declaration::{Batch, Function, NullHandling};

pub(super) static FUNCTIONS: &[&Function] = &[&GREATEST, &LEAST];

/// The arguments have the result's type. NULLs are skipped, and of equal values the first is taken.
pub static GREATEST: Function =
    Function::batch("greatest", &[], |batch| extreme(batch, Ordering::Greater))
        .with_null_handling(NullHandling::Custom)
        .internal();

pub static LEAST: Function = Function::batch("least", &[], |batch| extreme(batch, Ordering::Less))
    .with_null_handling(NullHandling::Custom)
    .internal();

fn extreme(batch: &Batch, better: Ordering) -> Result<ArrayRef> {
    let mut keys = Vec::new();
    for arg in &batch.args {
        keys.push(sort_keys(arg, batch.call.result_type())?);
    }
    let mut picks = Vec::with_capacity(batch.row_count);
    for row in 0..batch.row_count {
        let key_of = |arg: usize| {
            let index = batch.index(arg, row);
            keys[arg].is_valid(index).then(|| keys[arg].value(index))
        };
        let mut best = 0;
        for arg in 1..keys.len() {
            if let Some(key) = key_of(arg)
                && key_of(best).is_none_or(|best_key| key.cmp(best_key) == better)
            {
                best = arg;
            }
        }
        picks.push((best, batch.index(best, row)));
    }
    let args: Vec<_> = batch.args.iter().map(AsRef::as_ref).collect();
    Ok(interleave(&args, &picks)?)
}
