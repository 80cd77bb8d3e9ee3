use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray};
use arrow::util::display::array_value_to_string;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::collect;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode};
use itertools::Itertools;
use proptest::prelude::*;

use super::{BUILD, JoinExec, Layout, PROBE};
use crate::exec::Plan;

const KINDS: [JoinType; 10] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark]
};
const NAMES: [&str; 5] = ["near", "far", "text", "float", "tested"];
const TESTED: usize = 4;

type Row = (Option<i32>, Option<i32>);

/// The first value of a row is there as keys of each kind.
fn table(rows: &[Row], partition_count: usize) -> Plan {
    let batch = |rows: &[Row]| {
        let keys = || rows.iter().map(|row| row.0);
        let columns: [ArrayRef; 5] = [
            Arc::new(Int32Array::from_iter(keys())),
            Arc::new(Int64Array::from_iter(keys().map(|key| Some(i64::from(key?).wrapping_mul(i64::MAX / 3))))),
            Arc::new(StringViewArray::from_iter(
                keys().map(|key| Some(format!("{0:1$}", key?, key?.unsigned_abs() as usize % 3 * 9))),
            )),
            Arc::new(Float64Array::from_iter(rows.iter().map(|row| Some(f64::from(row.0?) * f64::from(row.1? - 1))))),
            Arc::new(Int32Array::from_iter(rows.iter().map(|row| row.1))),
        ];
        RecordBatch::try_from_iter_with_nullable(NAMES.into_iter().zip(columns).map(|(name, own)| (name, own, true)))
            .unwrap()
    };
    let partition = |own| rows.chunks(150).skip(own).step_by(partition_count).map(batch).collect_vec();
    MemorySourceConfig::try_new_exec(&(0..partition_count).map(partition).collect_vec(), batch(&[]).schema(), None)
        .unwrap()
}

fn column(place: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(NAMES[place], place))
}

#[tokio::main(flavor = "current_thread")]
async fn run(plan: Plan, context: TaskContext) -> datafusion::error::Result<Vec<Vec<String>>> {
    let batches = collect(plan, Arc::new(context)).await?;
    let row =
        |rows: &RecordBatch, row| rows.columns().iter().map(|own| array_value_to_string(own, row).unwrap()).collect();
    Ok(batches.iter().flat_map(|rows| (0..rows.num_rows()).map(|place| row(rows, place))).sorted().collect())
}

/// Few keys give more pairs than a batch holds.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    (prop::sample::select(vec![1, 3, 100]), prop::sample::select(vec![1, 8, 250])).prop_flat_map(|(reach, most)| {
        prop::collection::vec((prop::option::weighted(0.9, -reach..reach), prop::option::weighted(0.9, 0..3)), 0..most)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 600, ..Default::default() })]

    #[test]
    fn it_gives_the_rows_of_datafusions_join(
        (build, probe) in (rows(), rows()),
        kind in prop::sample::select(&KINDS[..]),
        keys in prop::collection::vec(0..NAMES.len(), 1..3),
        (matches_nulls, is_tested) in (prop::bool::weighted(0.2), any::<bool>()),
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
        prop_assert!(run(ours?, TaskContext::default())? == run(theirs.build_exec()?, TaskContext::default())?);
    }
}

#[test]
fn a_build_side_must_fit_the_memory_pool() {
    let joined = |limit_bytes| {
        let rows = (0..1000).map(|key| (Some(key), None)).collect_vec();
        let layout = Layout { matches_nulls: false, is_partitioned: false, projection: vec![0], tested: Vec::new() };
        let inputs = vec![table(&rows, 1), table(&rows, 1)];
        let plan = JoinExec::plan(JoinType::Inner, layout, vec![[column(0), column(0)]], None, inputs).unwrap();
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(limit_bytes, 1.0).build_arc().unwrap();
        run(plan, TaskContext::default().with_runtime(runtime)).map(|rows| rows.len())
    };
    assert_eq!(joined(1 << 20).unwrap(), 1000);
    assert_eq!(crate::error::Error::from(joined(1 << 14).unwrap_err()).state.code(), "53200");
}
