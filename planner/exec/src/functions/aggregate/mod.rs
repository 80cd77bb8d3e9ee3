//! The aggregates that DataFusion lacks or gets wrong, and the functions that finish them.

pub mod any_value;
pub mod collected;
mod distinct;
pub mod float_sum;
mod specials;
pub mod statistics;
pub mod sum;
pub mod variable_sum;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::FieldRef;
use datafusion::logical_expr::AggregateUDF;
use datafusion::logical_expr::function::StateFieldsArgs;

/// Lists our aggregates. They hold no state of a call, so they travel between nodes by name.
pub fn all() -> Vec<Arc<AggregateUDF>> {
    vec![
        collected::COLLECT.clone(),
        any_value::ANY_VALUE.clone(),
        sum::SUM.clone(),
        variable_sum::SUM_OF_PRODUCTS.clone(),
        variable_sum::VARIABLE_SUM.clone(),
        float_sum::FLOAT_SUM.clone(),
        statistics::EXACT_MOMENTS.clone(),
        statistics::FLOAT_MOMENTS.clone(),
        statistics::PAIR_MOMENTS.clone(),
    ]
}

/// Describes the state of a sum, which is a value of the result's type.
fn sum_state_fields(args: &StateFieldsArgs) -> Vec<FieldRef> {
    let field = args.return_field.as_ref().clone();
    vec![Arc::new(field.with_name(format!("{}[sum]", args.name)))]
}

/// Marks as valid the rows that pass the filter and are not NULL. `None` means all the rows.
fn counted_rows(values: &ArrayRef, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passed = filter.map(|filter| match filter.nulls() {
        Some(nulls) => NullBuffer::new(nulls.inner() & filter.values()),
        None => NullBuffer::new(filter.values().clone()),
    });
    NullBuffer::union(values.nulls(), passed.as_ref())
}
