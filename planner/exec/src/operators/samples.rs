//! Rows for the tests that set our operators beside DataFusion's.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewArray,
};
use arrow::util::display::array_value_to_string;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionConfig;
use itertools::Itertools;
use proptest::prelude::*;

use super::Plan;
use super::spill::SpillFolder;

pub(super) const NAMES: [&str; 7] = ["near", "far", "text", "float", "tested", "wide", "flag"];

pub(super) type Row = (Option<i32>, Option<i32>);

/// The first value of a row is there as keys of each kind.
pub(super) fn batch(rows: &[Row]) -> RecordBatch {
    let keys = || rows.iter().map(|row| row.0);
    let columns: [ArrayRef; 7] = [
        Arc::new(Int32Array::from_iter(keys())),
        Arc::new(Int64Array::from_iter(
            keys().map(|key| Some(i64::from(key?).wrapping_mul(i64::MAX / 3))),
        )),
        Arc::new(StringViewArray::from_iter(keys().map(|key| {
            Some(format!(
                "{0:1$}",
                key?,
                key?.unsigned_abs() as usize % 3 * 9
            ))
        }))),
        Arc::new(Float64Array::from_iter(
            rows.iter()
                .map(|row| Some(f64::from(row.0?) * f64::from(row.1? - 1))),
        )),
        Arc::new(Int32Array::from_iter(rows.iter().map(|row| row.1))),
        Arc::new(Decimal128Array::from_iter(
            keys().map(|key| Some(i128::from(key?) << 64)),
        )),
        Arc::new(BooleanArray::from_iter(
            rows.iter().map(|row| Some(row.1? > 0)),
        )),
    ];
    RecordBatch::try_from_iter_with_nullable(
        NAMES
            .into_iter()
            .zip(columns)
            .map(|(name, own)| (name, own, true)),
    )
    .unwrap()
}

pub(super) fn table(rows: &[Row], partition_count: usize) -> Plan {
    let partition = |own| {
        rows.chunks(150)
            .skip(own)
            .step_by(partition_count)
            .map(batch)
            .collect_vec()
    };
    MemorySourceConfig::try_new_exec(
        &(0..partition_count).map(partition).collect_vec(),
        batch(&[]).schema(),
        None,
    )
    .unwrap()
}

pub(super) fn column(place: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(NAMES[place], place))
}

/// Each but the last makes an operator spill, and the first more than once.
pub(super) fn memory_limits() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1 << 13, 1 << 15, usize::MAX])
}

pub(super) fn limited(limit_bytes: usize) -> TaskContext {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(limit_bytes, 1.0)
        .build_arc()
        .unwrap();
    let config = SessionConfig::new().with_extension(SpillFolder::new(std::env::temp_dir()));
    TaskContext::default()
        .with_runtime(runtime)
        .with_session_config(config)
}

pub(super) fn run(plan: Plan, context: TaskContext) -> datafusion::error::Result<Vec<Vec<String>>> {
    Ok(run_in_order(plan, context)?.into_iter().sorted().collect())
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn run_in_order(
    plan: Plan,
    context: TaskContext,
) -> datafusion::error::Result<Vec<Vec<String>>> {
    let batches = collect(plan, Arc::new(context)).await?;
    let row = |rows: &RecordBatch, row| {
        rows.columns()
            .iter()
            .map(|own| array_value_to_string(own, row).unwrap())
            .collect()
    };
    Ok(batches
        .iter()
        .flat_map(|rows| (0..rows.num_rows()).map(|place| row(rows, place)))
        .collect())
}
