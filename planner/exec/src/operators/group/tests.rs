//! Compares our aggregate with DataFusion's, and tries its table and its memory limits.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use covey_sql::error::Error;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use itertools::Itertools;
use proptest::prelude::*;

use super::GroupExec;
use super::table::GroupTable;
use crate::operators::Plan;
use crate::operators::samples::{
    self, COLUMN_NAMES, DENSE, Row, SPARSE, TEXT, UNLIMITED, batch, check_property, column,
    column_indices, memory_limits, row_text, run, table,
};

const ONE_PHASE: &[AggregateMode] = &[AggregateMode::Single];
const TWO_PHASES: &[AggregateMode] = &[AggregateMode::Partial, AggregateMode::Final];

fn call(function: Arc<AggregateUDF>, arg: usize, schema: &SchemaRef) -> Arc<AggregateFunctionExpr> {
    let builder = AggregateExprBuilder::new(function, vec![column(arg)])
        .schema(schema.clone())
        .alias(format!("of {}", COLUMN_NAMES[arg]));
    Arc::new(builder.build().unwrap())
}

/// Plans an aggregate with a phase for each mode. `operator` chooses what runs the phases.
fn aggregate(
    input: Plan,
    keys: &[usize],
    modes: &[AggregateMode],
    operator: fn(AggregateExec) -> Plan,
) -> Plan {
    let schema = input.schema();
    let calls = vec![
        call(count::count_udaf(), DENSE, &schema),
        call(sum::sum_udaf(), SPARSE, &schema),
        call(min_max::max_udaf(), TEXT, &schema),
    ];
    let named_keys = keys
        .iter()
        .map(|&key| (column(key), COLUMN_NAMES[key].into()));
    let mut group_by = PhysicalGroupBy::new_single(named_keys.collect());
    let mut plan = input;
    for &mode in modes {
        if mode != AggregateMode::Partial {
            plan = Arc::new(CoalescePartitionsExec::new(plan));
        }
        let filters = vec![None; calls.len()];
        let phase = AggregateExec::try_new(
            mode,
            group_by.clone(),
            calls.clone(),
            filters,
            plan,
            schema.clone(),
        );
        plan = operator(phase.unwrap());
        group_by = group_by.as_final();
    }
    plan
}

fn ours(model: AggregateExec) -> Plan {
    let plan = GroupExec::replacing(model);
    assert!(plan.is::<GroupExec>());
    plan
}

fn datafusions(model: AggregateExec) -> Plan {
    Arc::new(model)
}

/// Sorted rows make a partial aggregate flush its groups, and many keys make it bypass its table.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    let key_bounds = prop::sample::select(vec![2, 100, 5000]);
    let unsorted = key_bounds.prop_flat_map(|key_bound| samples::rows(key_bound, 0..900));
    (unsorted, any::<bool>()).prop_map(|(mut rows, is_sorted)| {
        if is_sorted {
            rows.sort();
        }
        rows
    })
}

fn keys() -> impl Strategy<Value = Vec<usize>> {
    prop::sample::subsequence(column_indices(), 1..4)
}

#[test]
fn it_gives_the_groups_of_datafusions_aggregate() {
    let modes = prop::sample::select(vec![ONE_PHASE, TWO_PHASES]);
    let cases = (rows(), keys(), modes, memory_limits());
    check_property(150, cases, |(rows, keys, modes, limit_bytes)| {
        let found = aggregate(table(&rows, 2), &keys, modes, ours);
        let expected = aggregate(table(&rows, 2), &keys, ONE_PHASE, datafusions);
        prop_assert!(run(found, limit_bytes)? == run(expected, UNLIMITED)?);
        Ok(())
    });
}

#[test]
fn keys_whose_hashes_collide_stay_apart() {
    check_property(150, (rows(), keys()), |(rows, keys)| {
        let mut table = GroupTable::default();
        table.tag_mask = 0xfc00_0000;
        let mut group_by_key = HashMap::new();
        for chunk in rows.chunks(100) {
            let key_batch = batch(chunk).project(&keys)?;
            let groups = table.assign_groups(key_batch.columns())?;
            for (row, group) in groups.into_iter().enumerate() {
                let key = row_text(key_batch.columns(), row);
                prop_assert_eq!(*group_by_key.entry(key).or_insert(group), group);
            }
        }
        let groups = group_by_key.into_values().sorted().collect_vec();
        prop_assert_eq!(groups, Vec::from_iter(0..table.group_count()));
        Ok(())
    });
}

#[test]
fn only_one_final_group_must_fit_the_memory_pool() {
    let rows = (0..1000)
        .map(|row| Row::with_key(Some(row / 30)))
        .collect_vec();
    let run_in = |mode, limit_bytes| {
        let plan = aggregate(table(&rows, 1), &[DENSE], &[mode], ours);
        run(plan, limit_bytes)
    };
    assert_eq!(run_in(AggregateMode::Single, 1 << 13).unwrap().len(), 34);
    assert_eq!(run_in(AggregateMode::Partial, 1 << 10).unwrap().len(), 34);
    let error = Error::from(run_in(AggregateMode::Single, 1 << 5).unwrap_err());
    assert_eq!(error.state.code(), "53200");
}
