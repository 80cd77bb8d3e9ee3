//! An external merge sort: it sorts each partition in short runs, and then merges those. The runs
//! go to disk when memory is short.
//!
//! DataFusion's sort asks for more memory just as it spills, and so fails when other statements
//! have taken that.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use covey_storage::container::compact_rows;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::sorts::sort::sort_batch;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::Plan;
use super::basics::{display_as_name, operator_basics, plain_properties};
use super::merge::merge_sorted;
use super::rows::{batch_stream, slices, used_bytes};
use super::spill::{SpillFile, SpillFolder, spillable_memory};

/// A run fits the processor's cache, and is sorted too soon to hold up a cancel.
const RUN_BYTES: usize = if cfg!(test) { 1 << 13 } else { 2 << 20 };
/// Once there are this many files of one level, they are merged into one of the next.
const FAN_IN: usize = if cfg!(test) { 3 } else { 32 };

#[derive(Debug)]
pub struct SortExec {
    pub ordering: LexOrdering,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SortExec {
    pub fn plan(ordering: LexOrdering, input: Plan) -> Plan {
        let partition_count = input.output_partitioning().partition_count();
        let properties = plain_properties(input.schema(), partition_count);
        Arc::new(Self {
            ordering,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.ordering.clone(), inputs.remove(0))
    }
}

display_as_name!(SortExec);

impl ExecutionPlan for SortExec {
    operator_basics!("Sort");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let sorter = Sorter {
            ordering: self.ordering.clone(),
            schema: self.schema(),
            folder: SpillFolder::from_context(&context)?,
            memory: spillable_memory("Sort", &context),
            metrics: metrics.clone(),
            runs: Vec::new(),
            spilled_runs: Vec::new(),
        };
        let input = self.inputs[0].execute(partition, context)?;
        let batches = stream::once(sorter.sort(input))
            .map_err(DataFusionError::from)
            .try_flatten()
            .map_ok(move |rows| rows.record_output(&metrics));
        Ok(batch_stream(self.schema(), batches))
    }
}

struct Sorter {
    ordering: LexOrdering,
    schema: SchemaRef,
    folder: Arc<SpillFolder>,
    memory: MemoryReservation,
    metrics: BaselineMetrics,
    runs: Vec<RecordBatch>,
    /// The runs on disk are in descending order of their levels.
    spilled_runs: Vec<SpilledRun>,
}

struct SpilledRun {
    file: SpillFile,
    /// The level says how often the rows have been merged from other files.
    level: usize,
}

impl Sorter {
    async fn sort(mut self, input: SendableRecordBatchStream) -> Result<SendableRecordBatchStream> {
        self.make_runs(input).await?;
        let sorted = if self.spilled_runs.is_empty() {
            self.merge_runs()?
        } else {
            // The operators above would otherwise have to do without this memory until the last
            // row.
            self.spill().await?;
            self.merge_spilled_runs(0)?
        };
        // The stream owns the reservation, so the runs are counted for as long as it has them.
        let memory = self.memory;
        let sorted = sorted.inspect(move |_| {
            let _reserved = &memory;
        });
        Ok(batch_stream(self.schema, sorted))
    }

    async fn make_runs(&mut self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut unsorted = Vec::new();
        let mut bytes = 0;
        while let Some(rows) = input.try_next().await? {
            bytes += used_bytes(&rows);
            unsorted.push(compact_rows(&rows)?);
            if bytes >= RUN_BYTES {
                self.add_run(std::mem::take(&mut unsorted), bytes).await?;
                bytes = 0;
            }
        }
        // The operators below give back their memory before the last run asks for its own.
        drop(input);
        self.add_run(unsorted, bytes).await
    }

    async fn add_run(&mut self, unsorted: Vec<RecordBatch>, bytes: usize) -> Result<()> {
        let run = self.sort_run(unsorted)?;
        self.runs.push(run);
        // The extra half is for the merge, which encodes the keys of some of each run's rows.
        if self.memory.try_grow(bytes + bytes / 2).is_err() {
            self.spill().await?;
        }
        Ok(())
    }

    fn sort_run(&self, unsorted: Vec<RecordBatch>) -> Result<RecordBatch> {
        let _timer = self.metrics.elapsed_compute().timer();
        let rows = concat_batches(&self.schema, &unsorted)?;
        let sorted = sort_batch(&rows, &self.ordering, None)?;
        Ok(compact_rows(&sorted)?)
    }

    /// Merges the runs in memory into a file, and then merges the files of each level that is full.
    async fn spill(&mut self) -> Result<()> {
        let mut level = 0;
        let mut rows = self.merge_runs()?;
        loop {
            let mut file = SpillFile::new(self.folder.clone(), self.schema.clone());
            while let Some(batch) = rows.try_next().await? {
                file.write(&batch)?;
                tokio::task::yield_now().await;
            }
            self.memory.free();
            self.spilled_runs.push(SpilledRun { file, level });
            let Some(first) = self.spilled_runs.len().checked_sub(FAN_IN) else {
                return Ok(());
            };
            if self.spilled_runs[first].level != level {
                return Ok(());
            }
            rows = self.merge_spilled_runs(first)?;
            level += 1;
        }
    }

    fn merge_runs(&mut self) -> Result<SendableRecordBatchStream> {
        let streams = self
            .runs
            .drain(..)
            .map(|run| batch_stream(self.schema.clone(), slices(run)))
            .collect();
        merge_sorted(streams, self.schema.clone(), &self.ordering)
    }

    /// Takes the spilled runs from index `first` on, and merges them.
    fn merge_spilled_runs(&mut self, first: usize) -> Result<SendableRecordBatchStream> {
        let streams = self
            .spilled_runs
            .drain(first..)
            .map(|run| run.file.read())
            .collect::<Result<_>>()?;
        merge_sorted(streams, self.schema.clone(), &self.ordering)
    }
}
