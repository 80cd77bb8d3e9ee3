//! Compares our window operator with DataFusion's, and tries its memory limit.

use std::sync::Arc;

use covey_sql::error::Error;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_window::cume_dist::cume_dist_udwf;
use datafusion::logical_expr::{WindowFrame, WindowFunctionDefinition};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::windows::{WindowAggExec, create_window_expr};
use itertools::Itertools;
use proptest::prelude::*;

use super::WindowExec;
use crate::operators::Plan;
use crate::operators::ordered::OrderedExec;
use crate::operators::samples::{
    DENSE, Row, SPARSE, UNLIMITED, batch, check_property, collect_batches, column, column_indices,
    memory_limits, rows, run, table,
};
use crate::operators::sort::SortExec;

fn window_call(
    function: WindowFunctionDefinition,
    args: &[usize],
    partition_by: &[usize],
) -> Arc<dyn WindowExpr> {
    let columns = |indices: &[usize]| indices.iter().copied().map(column).collect_vec();
    let call = create_window_expr(
        &function,
        "total".into(),
        &columns(args),
        &columns(partition_by),
        &[],
        Arc::new(WindowFrame::new(None)),
        batch(&[]).schema(),
        false,
        false,
        None,
    );
    call.unwrap()
}

fn sorted_table(rows: &[Row], keys: &[usize]) -> Plan {
    let sort_key = |&key: &usize| PhysicalSortExpr::new_default(column(key));
    let ordering = LexOrdering::new(keys.iter().map(sort_key));
    let mut plan = table(rows, 1);
    if let Some(ordering) = &ordering {
        plan = SortExec::plan(ordering.clone(), plan);
    }
    OrderedExec::plan(ordering, plan)
}

/// Gives the rows of a plan in small batches, so that window partitions span several.
fn in_small_batches(plan: Plan) -> Plan {
    const SLICE_ROWS: usize = 50;
    let mut slices = Vec::new();
    for batch in collect_batches(plan.clone(), UNLIMITED).unwrap() {
        for start in (0..batch.num_rows()).step_by(SLICE_ROWS) {
            slices.push(batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start)));
        }
    }
    MemorySourceConfig::try_new_exec(&[slices], plan.schema(), None).unwrap()
}

#[test]
fn it_gives_the_rows_of_datafusions_window() {
    let keys = prop::sample::subsequence(column_indices(), 0..3);
    let cases = (rows(9, 0..900), keys, memory_limits());
    check_property(60, cases, |(rows, keys, limit_bytes)| {
        let call = window_call(sum_udaf().into(), &[SPARSE], &keys);
        let input = sorted_table(&rows, &keys);
        let ours = WindowExec::plan(call.clone(), in_small_batches(input.clone()))?;
        let theirs = Arc::new(WindowAggExec::try_new(vec![call], input, true)?);
        prop_assert!(run(ours, limit_bytes)? == run(theirs, UNLIMITED)?);
        Ok(())
    });
}

#[test]
fn a_partition_that_cannot_spill_must_fit_the_memory_pool() {
    let rows = (0..3000)
        .map(|row| Row::with_key(Some(row / 150)))
        .collect_vec();
    let run_partitioned_by = |keys| {
        let call = window_call(cume_dist_udwf().into(), &[], keys);
        run(WindowExec::plan(call, table(&rows, 1)).unwrap(), 1 << 17)
    };
    assert_eq!(run_partitioned_by(&[DENSE]).unwrap().len(), 3000);
    let error = Error::from(run_partitioned_by(&[]).unwrap_err());
    assert_eq!(error.state.code(), "53200");
}
