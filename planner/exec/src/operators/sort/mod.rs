//! Sorts each partition: short runs, and then a merge of them. The runs go to disk when memory is short.
//!
//! DataFusion's sort asks for more memory just as it spills, and so fails when other statements have taken that.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::sorts::sort::sort_batch;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::spill::{SpillFile, SpillFolder, spillable_memory};
use super::{
    Plan, compacted, display_as_name, merged, operator_basics, plain_properties, slices, used_bytes,
};

/// A run fits the processor's cache, and is sorted too soon to hold up a cancel.
const RUN_BYTES: usize = if cfg!(test) { 1 << 13 } else { 2 << 20 };
/// The most files that are merged at once.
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

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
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
            folder: SpillFolder::of(&context)?,
            memory: spillable_memory("Sort", &context),
            metrics: metrics.clone(),
            runs: Vec::new(),
            files: Vec::new(),
        };
        let sorted = stream::once(sorter.sort(self.inputs[0].execute(partition, context)?))
            .map_err(datafusion::error::DataFusionError::from);
        let counted = sorted
            .try_flatten()
            .map_ok(move |rows| rows.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            counted,
        )))
    }
}

struct Sorter {
    ordering: LexOrdering,
    schema: SchemaRef,
    folder: Arc<SpillFolder>,
    memory: MemoryReservation,
    metrics: BaselineMetrics,
    runs: Vec<RecordBatch>,
    /// Each with how often its rows have been merged from other files. The last has the fewest.
    files: Vec<(usize, SpillFile)>,
}

impl Sorter {
    async fn sort(
        mut self,
        mut input: SendableRecordBatchStream,
    ) -> Result<SendableRecordBatchStream> {
        let (mut unsorted, mut bytes) = (Vec::new(), 0);
        while let Some(rows) = input.try_next().await? {
            bytes += used_bytes(&rows);
            unsorted.push(compacted(&rows)?);
            if bytes >= RUN_BYTES {
                self.add_run(std::mem::take(&mut unsorted), std::mem::take(&mut bytes))
                    .await?;
            }
        }
        drop(input);
        self.add_run(unsorted, bytes).await?;
        // What follows would have to do without this memory until the last row.
        if !self.files.is_empty() {
            self.spill().await?;
        }
        let sorted = if self.files.is_empty() {
            self.merged_runs()?
        } else {
            self.merged_files(0)?
        };
        let memory = self.memory;
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema,
            sorted.inspect(move |_| _ = &memory),
        )))
    }

    async fn add_run(&mut self, unsorted: Vec<RecordBatch>, bytes: usize) -> Result<()> {
        let timer = self.metrics.elapsed_compute().timer();
        let rows = concat_batches(&self.schema, &unsorted)?;
        self.runs
            .push(compacted(&sort_batch(&rows, &self.ordering, None)?)?);
        drop((timer, rows, unsorted));
        // The merge encodes the keys of some of each run's rows.
        if self.memory.try_grow(bytes + bytes / 2).is_err() {
            self.spill().await
        } else {
            Ok(())
        }
    }

    async fn spill(&mut self) -> Result<()> {
        let (mut depth, mut rows) = (0, self.merged_runs()?);
        loop {
            let mut file = SpillFile::new(self.folder.clone(), self.schema.clone());
            while let Some(batch) = rows.try_next().await? {
                file.write(&batch)?;
                tokio::task::yield_now().await;
            }
            self.memory.free();
            self.files.push((depth, file));
            let Some(first) = self
                .files
                .len()
                .checked_sub(FAN_IN)
                .filter(|&first| self.files[first].0 == depth)
            else {
                return Ok(());
            };
            (depth, rows) = (depth + 1, self.merged_files(first)?);
        }
    }

    fn merged_runs(&mut self) -> Result<SendableRecordBatchStream> {
        let schema = &self.schema;
        let runs = self
            .runs
            .drain(..)
            .map(|run| Box::pin(RecordBatchStreamAdapter::new(schema.clone(), slices(run))) as _);
        merged(runs.collect(), schema.clone(), &self.ordering)
    }

    fn merged_files(&mut self, first: usize) -> Result<SendableRecordBatchStream> {
        let files = self.files.drain(first..).map(|(_, file)| file.read());
        merged(
            files.collect::<Result<_>>()?,
            self.schema.clone(),
            &self.ordering,
        )
    }
}
