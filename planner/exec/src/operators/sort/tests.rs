use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort;
use proptest::prelude::*;

use super::SortExec;
use crate::operators::samples::{NAMES, column, limited, memory_limits, run_in_order, table};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 60, ..Default::default() })]

    #[test]
    fn it_gives_the_order_of_datafusions_sort(
        rows in prop::collection::vec((prop::option::weighted(0.9, -300..300), prop::option::weighted(0.9, 0..3)), 0..2000),
        keys in Just(Vec::from_iter(0..NAMES.len())).prop_shuffle(),
        (descending, nulls_first) in any::<(bool, bool)>(),
        limit_bytes in memory_limits(),
    ) {
        let key = |&place: &usize| PhysicalSortExpr::new(column(place), SortOptions { descending, nulls_first });
        let ordering = LexOrdering::new(keys.iter().map(key)).unwrap();
        let theirs = Arc::new(sort::SortExec::new(ordering.clone(), table(&rows, 1)));
        let ours = SortExec::plan(ordering, table(&rows, 1));
        prop_assert!(run_in_order(ours, limited(limit_bytes))? == run_in_order(theirs, limited(usize::MAX))?);
    }
}
