//! Compares our sort with DataFusion's, with and without spilling.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort;
use proptest::prelude::*;

use super::SortExec;
use crate::operators::samples::{
    UNLIMITED, check_property, column, column_indices, memory_limits, rows, run_in_order, table,
};

/// Generates orderings by all the columns, so that only equal rows tie.
fn orderings() -> impl Strategy<Value = LexOrdering> {
    let keys = Just(column_indices()).prop_shuffle();
    (keys, any::<bool>(), any::<bool>()).prop_map(|(keys, descending, nulls_first)| {
        let options = SortOptions::new(descending, nulls_first);
        let sort_key = |index| PhysicalSortExpr::new(column(index), options);
        LexOrdering::new(keys.into_iter().map(sort_key)).unwrap()
    })
}

#[test]
fn it_gives_the_order_of_datafusions_sort() {
    let cases = (rows(300, 0..2000), orderings(), memory_limits());
    check_property(60, cases, |(rows, ordering, limit_bytes)| {
        let theirs = Arc::new(sort::SortExec::new(ordering.clone(), table(&rows, 1)));
        let ours = SortExec::plan(ordering, table(&rows, 1));
        prop_assert!(run_in_order(ours, limit_bytes)? == run_in_order(theirs, UNLIMITED)?);
        Ok(())
    });
}
