//! Reads the metrics of operators that have run.

use std::time::Duration;

use arrow::array::RecordBatch;
use covey_exec::operators::Plan;
use covey_exec::operators::scan::{COMMUNAL_BYTES, COMMUNAL_READS, DEPOT_BYTES, DEPOT_READS};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::metrics::{Metric, MetricValue};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion_distributed::DISTRIBUTED_DATAFUSION_TASK_ID_LABEL;

/// The rows that an operator or a task gave, and the time that it took.
#[derive(Clone, Copy, Default)]
pub(super) struct Actual {
    pub(super) rows: usize,
    pub(super) time: Duration,
}

impl Actual {
    /// Adds up an operator's rows and working time over all its partitions and tasks.
    pub(super) fn of_operator(plan: &Plan) -> Self {
        let mut actual = Self::default();
        if let Some(rows) = fixed_row_count(plan) {
            actual.rows = rows;
            return actual;
        }
        for metric in plan.metrics().unwrap_or_default().iter() {
            match metric.value() {
                MetricValue::OutputRows(count) => actual.rows += count.value(),
                MetricValue::ElapsedCompute(time) => actual.time += nanoseconds(time.value()),
                _ => {}
            }
        }
        actual
    }

    /// Adds up the rows of one task of a stage. Its time is that of its slowest partition.
    pub(super) fn of_task(stage: &Plan, task: usize) -> Self {
        let mut actual = Self::default();
        let metrics = stage.metrics().unwrap_or_default();
        for metric in metrics.iter().filter(|metric| is_of_task(metric, task)) {
            match metric.value() {
                MetricValue::OutputRows(count) => actual.rows += count.value(),
                MetricValue::ElapsedCompute(time) => {
                    actual.time = actual.time.max(nanoseconds(time.value()));
                }
                _ => {}
            }
        }
        actual
    }
}

/// Counts the rows of an operator that holds them in memory. Those operators keep no metrics.
fn fixed_row_count(plan: &Plan) -> Option<usize> {
    if plan.is::<PlaceholderRowExec>() {
        return Some(1);
    }
    let source = plan.downcast_ref::<DataSourceExec>()?.data_source();
    let partitions = source.downcast_ref::<MemorySourceConfig>()?.partitions();
    Some(partitions.iter().flatten().map(RecordBatch::num_rows).sum())
}

fn nanoseconds(count: usize) -> Duration {
    Duration::from_nanos(count as u64)
}

fn is_of_task(metric: &Metric, task: usize) -> bool {
    metric.labels().iter().any(|label| {
        label.name() == DISTRIBUTED_DATAFUSION_TASK_ID_LABEL && label.value() == task.to_string()
    })
}

/// How much a scan read from each of the two places that hold containers.
#[derive(Clone, Copy)]
pub(super) struct Reads {
    pub(super) depot: usize,
    pub(super) communal: usize,
}

impl Reads {
    pub(super) fn of_containers(scan: &Plan) -> Self {
        Self {
            depot: counter(scan, DEPOT_READS),
            communal: counter(scan, COMMUNAL_READS),
        }
    }

    pub(super) fn of_bytes(scan: &Plan) -> Self {
        Self {
            depot: counter(scan, DEPOT_BYTES),
            communal: counter(scan, COMMUNAL_BYTES),
        }
    }
}

fn counter(plan: &Plan, name: &str) -> usize {
    let total = plan.metrics().and_then(|metrics| metrics.sum_by_name(name));
    total.map_or(0, |value| value.as_usize())
}
