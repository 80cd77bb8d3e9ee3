//! Sample rows and runners for the tests that compare our operators with DataFusion's.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewArray,
};
use arrow::util::display::array_value_to_string;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionConfig;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner};

use super::Plan;
use super::spill::SpillFolder;

pub(super) const COLUMN_NAMES: [&str; 7] = [
    "dense", "sparse", "text", "float", "value", "decimal", "flag",
];
/// These are the indices of the columns that tests pick out.
pub(super) const DENSE: usize = 0;
pub(super) const SPARSE: usize = 1;
pub(super) const TEXT: usize = 2;
pub(super) const VALUE: usize = 4;
pub(super) const DECIMAL: usize = 5;

pub(super) const UNLIMITED: usize = usize::MAX;

/// All the columns of a sample row are made from these two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    key: Option<i32>,
    value: Option<i32>,
}

impl Row {
    pub(super) fn with_key(key: Option<i32>) -> Self {
        Self { key, value: None }
    }

    fn sparse(&self) -> Option<i64> {
        Some(i64::from(self.key?).wrapping_mul(i64::MAX / 3))
    }

    /// Some of the texts fit in an Arrow view, and some do not.
    fn text(&self) -> Option<String> {
        let key = self.key?;
        let width = key.unsigned_abs() as usize % 3 * 9;
        Some(format!("{key:width$}"))
    }

    /// The floats include zeros of both signs.
    fn float(&self) -> Option<f64> {
        Some(f64::from(self.key?) * f64::from(self.value? - 1))
    }

    fn decimal(&self) -> Option<i128> {
        Some(i128::from(self.key?) << 64)
    }

    fn flag(&self) -> Option<bool> {
        Some(self.value? > 0)
    }
}

/// Generates rows whose keys are NULL, or lie between `-key_bound` and `key_bound`.
pub(super) fn rows(key_bound: i32, row_counts: Range<usize>) -> impl Strategy<Value = Vec<Row>> {
    let key = prop::option::weighted(0.9, -key_bound..key_bound);
    let value = prop::option::weighted(0.9, 0..3);
    let row = (key, value).prop_map(|(key, value)| Row { key, value });
    prop::collection::vec(row, row_counts)
}

/// Makes a batch that has each row's key in a column of each kind.
pub(super) fn batch(rows: &[Row]) -> RecordBatch {
    let columns: [ArrayRef; 7] = [
        Arc::new(Int32Array::from_iter(rows.iter().map(|row| row.key))),
        Arc::new(Int64Array::from_iter(rows.iter().map(Row::sparse))),
        Arc::new(StringViewArray::from_iter(rows.iter().map(Row::text))),
        Arc::new(Float64Array::from_iter(rows.iter().map(Row::float))),
        Arc::new(Int32Array::from_iter(rows.iter().map(|row| row.value))),
        Arc::new(Decimal128Array::from_iter(rows.iter().map(Row::decimal))),
        Arc::new(BooleanArray::from_iter(rows.iter().map(Row::flag))),
    ];
    let nullable_columns = COLUMN_NAMES
        .into_iter()
        .zip(columns)
        .map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(nullable_columns).unwrap()
}

pub(super) fn table(rows: &[Row], partition_count: usize) -> Plan {
    let mut partitions = vec![Vec::new(); partition_count];
    for (index, chunk) in rows.chunks(150).enumerate() {
        partitions[index % partition_count].push(batch(chunk));
    }
    MemorySourceConfig::try_new_exec(&partitions, batch(&[]).schema(), None).unwrap()
}

pub(super) fn column(index: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(COLUMN_NAMES[index], index))
}

pub(super) fn column_indices() -> Vec<usize> {
    (0..COLUMN_NAMES.len()).collect()
}

/// Each limit but the last makes an operator spill, and the first does so more than once.
pub(super) fn memory_limits() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1 << 13, 1 << 15, UNLIMITED])
}

/// Checks a property on random cases, which are the same in every run.
#[track_caller]
pub(super) fn check_property<S: Strategy>(
    case_count: u32,
    cases: S,
    property: impl Fn(S::Value) -> TestCaseResult,
) {
    let config = ProptestConfig {
        cases: case_count,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if let Err(failure) = TestRunner::new(config).run(&cases, property) {
        panic!("{failure}");
    }
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn collect_batches(plan: Plan, limit_bytes: usize) -> Result<Vec<RecordBatch>> {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(limit_bytes, 1.0)
        .build_arc()?;
    let config = SessionConfig::new().with_extension(SpillFolder::new(std::env::temp_dir()));
    let context = TaskContext::default()
        .with_runtime(runtime)
        .with_session_config(config);
    collect(plan, Arc::new(context)).await
}

/// Runs a plan and gives its rows as text, sorted so that their order does not count.
pub(super) fn run(plan: Plan, limit_bytes: usize) -> Result<Vec<Vec<String>>> {
    let mut rows = run_in_order(plan, limit_bytes)?;
    rows.sort();
    Ok(rows)
}

pub(super) fn run_in_order(plan: Plan, limit_bytes: usize) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in collect_batches(plan, limit_bytes)? {
        for row in 0..batch.num_rows() {
            rows.push(row_text(batch.columns(), row));
        }
    }
    Ok(rows)
}

pub(super) fn row_text(columns: &[ArrayRef], row: usize) -> Vec<String> {
    columns
        .iter()
        .map(|column| array_value_to_string(column, row).unwrap())
        .collect_vec()
}
