//! Buffers the rows of one stream until window partitions are whole, and gives them with their
//! results.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, concat_batches, partition};
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::spill::{PartitionWriter, SpilledPartition, whole_partition_aggregate};
use crate::operators::spill::{SpillFile, SpillFolder};
use crate::operators::{batch, used_bytes};

/// Each buffered row is charged this much more, for its entry in a concatenated batch and for its
/// result.
const RESULT_BYTES_PER_ROW: usize = 64;

pub(super) struct Evaluator {
    call: Arc<dyn WindowExpr>,
    schema: SchemaRef,
    memory: MemoryReservation,
    folder: Arc<SpillFolder>,
    metrics: BaselineMetrics,
    input: Fuse<SendableRecordBatchStream>,
    /// These batches are the start of one window partition.
    buffered: Vec<RecordBatch>,
    /// These rows have been taken from the input, and are to be read again. There is at least one.
    pushed_back: Option<RecordBatch>,
    /// This partition is being read back from disk.
    spilled: Option<SpilledPartition>,
}

impl Evaluator {
    pub(super) fn new(
        call: Arc<dyn WindowExpr>,
        schema: SchemaRef,
        input: SendableRecordBatchStream,
        context: &TaskContext,
        metrics: BaselineMetrics,
    ) -> Result<Self> {
        let memory = MemoryConsumer::new("Window")
            .with_can_spill(whole_partition_aggregate(&call).is_some())
            .register(context.memory_pool());
        Ok(Self {
            call,
            schema,
            memory,
            folder: SpillFolder::from_context(context)?,
            metrics,
            input: input.fuse(),
            buffered: Vec::new(),
            pushed_back: None,
            spilled: None,
        })
    }

    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.memory.free();
        loop {
            if let Some(output) = self.next_spilled().await? {
                return Ok(Some(output));
            }
            let Some(rows) = self.next_input().await? else {
                let last_partition = take(&mut self.buffered);
                return self.evaluate(last_partition);
            };
            let bytes = 2 * used_bytes(&rows) + rows.num_rows() * RESULT_BYTES_PER_ROW;
            match self.memory.try_grow(bytes) {
                Ok(()) => {}
                // With nothing buffered, spilling would free nothing.
                Err(_) if self.buffered.is_empty() => self.memory.grow(bytes),
                Err(refusal) => {
                    let file = SpillFile::new(self.folder.clone(), rows.schema());
                    let writer = PartitionWriter::new(&self.call, file)?.ok_or(refusal)?;
                    self.pushed_back = Some(rows);
                    self.spill(writer).await?;
                    continue;
                }
            }
            let whole_partitions = self.buffer(rows)?;
            if !whole_partitions.is_empty() {
                return self.evaluate(whole_partitions);
            }
        }
    }

    async fn next_spilled(&mut self) -> Result<Option<RecordBatch>> {
        let Some(spilled) = &mut self.spilled else {
            return Ok(None);
        };
        let Some(rows) = spilled.rows.try_next().await? else {
            self.spilled = None;
            return Ok(None);
        };
        let results = spilled.result.to_array_of_size(rows.num_rows())?;
        Ok(Some(self.output(&rows, results)?))
    }

    /// Gives the next batch of the input that has any rows.
    async fn next_input(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(rows) = self.pushed_back.take() {
            return Ok(Some(rows));
        }
        while let Some(rows) = self.input.try_next().await? {
            if rows.num_rows() > 0 {
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }

    /// Adds rows to the buffer, and takes out the batches of all the partitions that have ended.
    fn buffer(&mut self, rows: RecordBatch) -> Result<Vec<RecordBatch>> {
        let last = self.partition_ranges(&rows)?.pop().unwrap_or_default();
        let has_boundary = match self.buffered.last() {
            _ if last.start > 0 => true,
            Some(previous) => self.is_boundary_between(previous, &rows)?,
            None => false,
        };
        if !has_boundary {
            self.buffered.push(rows);
            return Ok(Vec::new());
        }
        let mut whole_partitions = take(&mut self.buffered);
        whole_partitions.push(rows.slice(0, last.start));
        self.buffered.push(rows.slice(last.start, last.len()));
        Ok(whole_partitions)
    }

    /// Writes out the buffered partition, and the rest of it from the input.
    async fn spill(&mut self, mut writer: PartitionWriter) -> Result<()> {
        let Some(first) = self.buffered.first().cloned() else {
            return Ok(());
        };
        for rows in take(&mut self.buffered) {
            writer.write(&rows)?;
        }
        self.memory.free();
        while let Some(rows) = self.next_input().await? {
            let length = if self.is_boundary_between(&first, &rows)? {
                0
            } else {
                self.partition_ranges(&rows)?[0].end
            };
            writer.write(&rows.slice(0, length))?;
            self.memory.try_resize(writer.memory_bytes())?;
            if length < rows.num_rows() {
                self.pushed_back = Some(rows.slice(length, rows.num_rows() - length));
                break;
            }
        }
        self.spilled = Some(writer.finish()?);
        self.memory.free();
        Ok(())
    }

    /// Says whether the last row of one batch and the first of another are in different partitions.
    fn is_boundary_between(&self, before: &RecordBatch, after: &RecordBatch) -> Result<bool> {
        let neighbours = [before.slice(before.num_rows() - 1, 1), after.slice(0, 1)];
        let neighbours = concat_batches(after.schema_ref(), &neighbours)?;
        Ok(self.partition_ranges(&neighbours)?.len() > 1)
    }

    fn partition_ranges(&self, rows: &RecordBatch) -> Result<Vec<Range<usize>>> {
        let row_count = rows.num_rows();
        let mut keys = Vec::new();
        for key in self.call.partition_by() {
            keys.push(key.evaluate(rows)?.into_array(row_count)?);
        }
        if row_count == 0 {
            return Ok(Vec::new());
        }
        if keys.is_empty() {
            let all_rows = 0..row_count;
            return Ok(vec![all_rows]);
        }
        Ok(partition(&keys)?.ranges())
    }

    /// Computes the function over batches that make up whole partitions.
    fn evaluate(&self, batches: Vec<RecordBatch>) -> Result<Option<RecordBatch>> {
        let _timer = self.metrics.elapsed_compute().timer();
        let Some(first) = batches.first() else {
            return Ok(None);
        };
        let rows = concat_batches(first.schema_ref(), &batches)?;
        // The rows are not held twice while the function runs.
        drop(batches);
        let mut results = Vec::new();
        for range in self.partition_ranges(&rows)? {
            results.push(self.call.evaluate(&rows.slice(range.start, range.len()))?);
        }
        let results = concat(&results.iter().map(AsRef::as_ref).collect_vec())?;
        Ok(Some(self.output(&rows, results)?))
    }

    fn output(&self, rows: &RecordBatch, results: ArrayRef) -> Result<RecordBatch> {
        self.metrics.record_output(rows.num_rows());
        let mut columns = rows.columns().to_vec();
        columns.push(results);
        batch(&self.schema, columns, rows.num_rows())
    }
}
