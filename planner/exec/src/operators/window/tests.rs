use arrow::compute::SortOptions;
use covey_sql::error::Error;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_window::cume_dist::cume_dist_udwf;
use datafusion::logical_expr::{WindowFrame, WindowFunctionDefinition};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::collect;
use datafusion::physical_plan::windows::create_window_expr;
use itertools::Itertools;
use proptest::prelude::*;

use super::*;
use crate::operators::ordered::OrderedExec;
use crate::operators::samples::{NAMES, Row, column, limited, memory_limits, run, table};
use crate::operators::sort::SortExec;

fn windowed(
    function: WindowFunctionDefinition,
    args: &[usize],
    rows: &[Row],
    keys: &[usize],
) -> (Arc<dyn WindowExpr>, Plan) {
    let (input, keys) = (
        table(rows, 1),
        keys.iter().map(|&key| column(key)).collect_vec(),
    );
    let frame = Arc::new(WindowFrame::new(None));
    let call = create_window_expr(
        &function,
        "total".into(),
        &args.iter().map(|&arg| column(arg)).collect_vec(),
        &keys,
        &[],
        frame,
        input.schema(),
        false,
        false,
        None,
    );
    let ordering = LexOrdering::new(
        keys.into_iter()
            .map(|key| PhysicalSortExpr::new(key, SortOptions::default())),
    );
    let sorted = ordering
        .clone()
        .map_or(input.clone(), |ordering| SortExec::plan(ordering, input));
    (call.unwrap(), OrderedExec::plan(ordering, sorted))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 60, ..Default::default() })]

    #[test]
    fn it_gives_the_rows_of_datafusions_window(
        rows in prop::collection::vec((prop::option::weighted(0.9, -9..9), prop::option::weighted(0.9, 0..3)), 0..900),
        keys in prop::sample::subsequence(Vec::from_iter(0..NAMES.len()), 0..3),
        limit_bytes in memory_limits(),
    ) {
        let (call, input) = windowed(sum_udaf().into(), &[1], &rows, &keys);
        let batches = tokio::runtime::Runtime::new()?.block_on(collect(input.clone(), Arc::new(limited(usize::MAX))))?;
        let pieces = batches.iter().flat_map(|all| (0..all.num_rows()).step_by(50).map(|start| all.slice(start, 50.min(all.num_rows() - start))));
        let sorted = MemorySourceConfig::try_new_exec(&[pieces.collect()], input.schema(), None)?;
        let theirs = Arc::new(WindowAggExec::try_new(vec![call.clone()], input.clone(), true)?);
        prop_assert!(run(WindowExec::plan(call, sorted)?, limited(limit_bytes))? == run(theirs, limited(usize::MAX))?);
    }
}

#[test]
fn a_partition_that_cannot_spill_must_fit_the_memory_pool() {
    let rows = (0..3000).map(|row| (Some(row / 150), None)).collect_vec();
    let run_by = |keys| {
        run(
            WindowExec::plan(
                windowed(cume_dist_udwf().into(), &[], &rows, keys).0,
                table(&rows, 1),
            )
            .unwrap(),
            limited(1 << 17),
        )
    };
    assert_eq!(run_by(&[0]).unwrap().len(), 3000);
    assert_eq!(Error::from(run_by(&[]).unwrap_err()).state.code(), "53200");
}
