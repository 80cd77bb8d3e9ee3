use std::sync::Arc;

use arrow::util::display::array_value_to_string;
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode};
use itertools::Itertools;
use proptest::prelude::*;

use super::{BUILD, JoinExec, Layout, PROBE};
use crate::operators::samples::{NAMES, Row, batch, column, limited, run, table};

const KINDS: [JoinType; 10] = {
    use JoinType::*;
    [
        Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark,
    ]
};
const TESTED: usize = 4;

/// Few keys give more pairs than a batch holds.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    (
        prop::sample::select(vec![1, 3, 100]),
        prop::sample::select(vec![1, 8, 250]),
    )
        .prop_flat_map(|(reach, most)| {
            prop::collection::vec(
                (
                    prop::option::weighted(0.9, -reach..reach),
                    prop::option::weighted(0.9, 0..3),
                ),
                0..most,
            )
        })
}

fn value(row: &Row, key: usize) -> String {
    array_value_to_string(&normalize_float_zero(batch(&[*row]).column(key)), 0).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 600, ..Default::default() })]

    #[test]
    fn it_gives_the_rows_of_datafusions_join(
        (build, probe) in (rows(), rows()),
        kind in prop::sample::select(&KINDS[..]),
        keys in prop::collection::vec(0..NAMES.len(), 1..3),
        (matches_nulls, is_tested) in (prop::bool::weighted(0.2), any::<bool>()),
        spills in any::<bool>(),
    ) {
        let inputs = vec![table(&build, 1), table(&probe, 2)];
        let width = build_join_schema(&inputs[BUILD].schema(), &inputs[PROBE].schema(), &kind).0.fields().len();
        let (projection, tested) = ((0..width).step_by(2).chain([width - 1]).dedup().collect_vec(), vec![(BUILD, TESTED), (PROBE, TESTED)]);
        let layout = Layout { matches_nulls, is_partitioned: false, projection: projection.clone(), tested };
        let [left, right] = [0, 1].map(|place| Arc::new(Column::new("tested", place)));
        let test = is_tested.then(|| Arc::new(BinaryExpr::new(left, Operator::Lt, right)) as Arc<dyn PhysicalExpr>);

        let sources = [JoinSide::Left, JoinSide::Right].map(|side| ColumnIndex { index: TESTED, side }).to_vec();
        let pairs = keys.iter().map(|&key| (column(key), column(key))).collect();
        let theirs = HashJoinExecBuilder::new(inputs[BUILD].clone(), inputs[PROBE].clone(), pairs, kind)
            .with_filter(test.clone().map(|test| JoinFilter::new(test, sources, Arc::new(layout.tested_schema(&inputs)))))
            .with_projection(Some(projection))
            .with_null_equality(if matches_nulls { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing })
            .with_partition_mode(PartitionMode::CollectLeft);
        let ours = JoinExec::plan(kind, layout, keys.iter().map(|&key| [column(key), column(key)]).collect(), test, inputs);
        // The rows of one key must fit.
        let commonest = build.iter().map(|row| keys.iter().map(|&key| value(row, key)).collect_vec()).counts().into_values().max();
        let limit_bytes = if spills { 300 * (commonest.unwrap_or(0) + 8) } else { usize::MAX };
        prop_assert!(run(ours?, limited(limit_bytes))? == run(theirs.build_exec()?, limited(usize::MAX))?);
    }
}

#[test]
fn only_the_rows_of_one_key_must_fit_the_memory_pool() {
    let joined = |key_count| {
        let rows = (0..1000)
            .map(|row| (Some(row % key_count), None))
            .collect_vec();
        let layout = Layout {
            matches_nulls: false,
            is_partitioned: false,
            projection: vec![0],
            tested: Vec::new(),
        };
        let inputs = vec![table(&rows, 1), table(&rows, 1)];
        let plan = JoinExec::plan(
            JoinType::Inner,
            layout,
            vec![[column(0), column(0)]],
            None,
            inputs,
        )
        .unwrap();
        run(plan, limited(1 << 12)).map(|rows| rows.len())
    };
    assert_eq!(joined(1000).unwrap(), 1000);
    assert_eq!(
        covey_sql::error::Error::from(joined(1).unwrap_err())
            .state
            .code(),
        "53200"
    );
}
