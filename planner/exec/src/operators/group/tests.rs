use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use covey_sql::error::Error;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use itertools::Itertools;
use proptest::prelude::*;

use super::GroupExec;
use super::table::Table;
use crate::operators::Plan;
use crate::operators::samples::{NAMES, Row, batch, column, limited, memory_limits, run, table};

/// `wrap` is given each phase.
fn grouped(
    input: Plan,
    keys: &[usize],
    modes: &[AggregateMode],
    wrap: fn(AggregateExec) -> Plan,
) -> Plan {
    let schema = input.schema();
    let calls = [
        (count::count_udaf(), "near"),
        (sum::sum_udaf(), "far"),
        (min_max::max_udaf(), "text"),
    ];
    let calls = calls.map(|(function, name)| {
        let call =
            AggregateExprBuilder::new(function, vec![column(schema.index_of(name).unwrap())]);
        Arc::new(
            call.schema(schema.clone())
                .alias(format!("of {name}"))
                .build()
                .unwrap(),
        )
    });
    let mut by = PhysicalGroupBy::new_single(
        keys.iter()
            .map(|&key| (column(key), NAMES[key].into()))
            .collect(),
    );
    modes.iter().fold(input, |input, &mode| {
        let input = if mode == AggregateMode::Partial {
            input
        } else {
            Arc::new(CoalescePartitionsExec::new(input))
        };
        let phase = AggregateExec::try_new(
            mode,
            by.clone(),
            calls.to_vec(),
            vec![None; 3],
            input,
            schema.clone(),
        );
        by = by.as_final();
        wrap(phase.unwrap())
    })
}

fn ours(model: AggregateExec) -> Plan {
    Some(GroupExec::replacing(model))
        .filter(|plan| plan.is::<GroupExec>())
        .unwrap()
}

/// Sorted rows make a partial aggregate move on, and many keys make it give up.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    (prop::sample::select(vec![2, 100, 5000]), any::<bool>()).prop_flat_map(|(reach, is_sorted)| {
        let row = (
            prop::option::weighted(0.95, -reach..reach),
            prop::option::weighted(0.9, 0..3),
        );
        prop::collection::vec(row, 0..900).prop_map(move |rows| {
            if is_sorted {
                rows.into_iter().sorted().collect()
            } else {
                rows
            }
        })
    })
}

fn keys() -> impl Strategy<Value = Vec<usize>> {
    prop::sample::subsequence(Vec::from_iter(0..NAMES.len()), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 150, ..Default::default() })]

    #[test]
    fn it_gives_the_groups_of_datafusions_aggregate(rows in rows(), keys in keys(), is_single in any::<bool>(), limit_bytes in memory_limits()) {
        let (single, halves) = ([AggregateMode::Single], [AggregateMode::Partial, AggregateMode::Final]);
        let found = grouped(table(&rows, 2), &keys, if is_single { &single } else { &halves }, ours);
        let expected = grouped(table(&rows, 2), &keys, &single, |model| Arc::new(model));
        prop_assert!(run(found, limited(limit_bytes))? == run(expected, limited(usize::MAX))?);
    }

    #[test]
    fn keys_whose_hashes_collide_stay_apart(rows in rows(), keys in keys()) {
        let (mut table, mut known) = (Table::default(), HashMap::new());
        table.tag_bits = 0xfc00_0000;
        for rows in rows.chunks(100).map(batch) {
            let keys: Vec<ArrayRef> = keys.iter().map(|&key| rows.column(key).clone()).collect();
            for (row, group) in table.assign(&keys)?.into_iter().enumerate() {
                let key = keys.iter().map(|key| array_value_to_string(key, row).unwrap()).collect_vec();
                prop_assert_eq!(*known.entry(key).or_insert(group), group);
            }
        }
        prop_assert_eq!(known.values().copied().sorted().collect_vec(), Vec::from_iter(0..table.group_count()));
    }
}

#[test]
fn only_one_final_group_must_fit_the_memory_pool() {
    let rows = (0..1000).map(|key| (Some(key / 30), None)).collect_vec();
    let run_in = |mode, limit_bytes| {
        run(
            grouped(table(&rows, 1), &[0], &[mode], ours),
            limited(limit_bytes),
        )
    };
    assert_eq!(run_in(AggregateMode::Single, 1 << 13).unwrap().len(), 34);
    assert_eq!(run_in(AggregateMode::Partial, 1 << 10).unwrap().len(), 34);
    assert_eq!(
        Error::from(run_in(AggregateMode::Single, 1 << 5).unwrap_err())
            .state
            .code(),
        "53200"
    );
}
