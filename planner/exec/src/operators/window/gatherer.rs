//! Gathers the rows of one stream into whole window partitions, and gives them with their results.

use std::mem::{replace, take};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, concat_batches, partition};
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::scalar::ScalarValue;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::overflow::{Overflow, whole_aggregate};
use crate::operators::spill::{SpillFile, SpillFolder};
use crate::operators::{batch, used_bytes};

/// For each row that is held: its place in a joined batch, and its result.
const RESULT_BYTES: usize = 64;

pub(super) struct Gatherer {
    call: Arc<dyn WindowExpr>,
    schema: SchemaRef,
    memory: MemoryReservation,
    folder: Arc<SpillFolder>,
    metrics: BaselineMetrics,
    input: Fuse<SendableRecordBatchStream>,
    /// The start of one window partition.
    held: Vec<RecordBatch>,
    /// Rows that have been taken from the input, and are to be seen again.
    put_back: Option<RecordBatch>,
    /// A partition that is being read back from disk, and its result.
    spilled: Option<(SendableRecordBatchStream, ScalarValue)>,
}

impl Gatherer {
    pub(super) fn new(
        call: Arc<dyn WindowExpr>,
        schema: SchemaRef,
        input: SendableRecordBatchStream,
        context: &TaskContext,
        metrics: BaselineMetrics,
    ) -> Result<Self> {
        let consumer =
            MemoryConsumer::new("Window").with_can_spill(whole_aggregate(&call).is_some());
        let (memory, folder) = (
            consumer.register(context.memory_pool()),
            SpillFolder::of(context)?,
        );
        let (held, put_back, spilled) = Default::default();
        Ok(Self {
            call,
            schema,
            memory,
            folder,
            metrics,
            input: input.fuse(),
            held,
            put_back,
            spilled,
        })
    }

    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.memory.free();
        loop {
            if let Some((spilled, result)) = &mut self.spilled
                && let Some(rows) = spilled.try_next().await?
            {
                let result = result.to_array_of_size(rows.num_rows())?;
                return self.with_result(&rows, result).map(Some);
            }
            self.spilled = None;
            let Some(rows) = self.next_input().await? else {
                break;
            };
            let bytes = 2 * used_bytes(&rows) + rows.num_rows() * RESULT_BYTES;
            match (self.memory.try_grow(bytes), self.held.is_empty()) {
                (Ok(()), _) => {}
                (Err(_), true) => self.memory.grow(bytes),
                (Err(refusal), false) => {
                    let file = SpillFile::new(self.folder.clone(), rows.schema());
                    self.put_back = Some(rows);
                    self.spill(Overflow::of(&self.call, file)?.ok_or(refusal)?)
                        .await?;
                    continue;
                }
            }
            let last = self.window_partitions(&rows)?.pop().unwrap_or_default();
            if last.start > 0
                || self
                    .held
                    .last()
                    .map_or(Ok(false), |before| self.ends_between(before, &rows))?
            {
                self.held.push(rows.slice(0, last.start));
                let whole = replace(&mut self.held, vec![rows.slice(last.start, last.len())]);
                return self.evaluate(whole);
            }
            self.held.push(rows);
        }
        let whole = take(&mut self.held);
        self.evaluate(whole)
    }

    /// It has at least one row.
    async fn next_input(&mut self) -> Result<Option<RecordBatch>> {
        while self
            .put_back
            .as_ref()
            .is_none_or(|rows| rows.num_rows() == 0)
        {
            let Some(rows) = self.input.try_next().await? else {
                return Ok(None);
            };
            self.put_back = Some(rows);
        }
        Ok(self.put_back.take())
    }

    /// Writes out the partition that is held, to its end.
    async fn spill(&mut self, mut overflow: Overflow) -> Result<()> {
        let Some(first) = self.held.first().cloned() else {
            return Ok(());
        };
        take(&mut self.held)
            .iter()
            .try_for_each(|rows| overflow.add(rows))?;
        self.memory.free();
        while let Some(rows) = self.next_input().await? {
            let length = if self.ends_between(&first, &rows)? {
                0
            } else {
                self.window_partitions(&rows)?[0].end
            };
            overflow.add(&rows.slice(0, length))?;
            self.memory.try_resize(overflow.memory_bytes())?;
            if length < rows.num_rows() {
                self.put_back = Some(rows.slice(length, rows.num_rows() - length));
                break;
            }
        }
        self.spilled = Some(overflow.finish()?);
        self.memory.free();
        Ok(())
    }

    fn ends_between(&self, before: &RecordBatch, after: &RecordBatch) -> Result<bool> {
        let seam = [before.slice(before.num_rows() - 1, 1), after.slice(0, 1)];
        Ok(self
            .window_partitions(&concat_batches(after.schema_ref(), &seam)?)?
            .len()
            > 1)
    }

    fn window_partitions(&self, rows: &RecordBatch) -> Result<Vec<std::ops::Range<usize>>> {
        let keys = self
            .call
            .partition_by()
            .iter()
            .map(|key| key.evaluate(rows)?.into_array(rows.num_rows()));
        let keys: Vec<ArrayRef> = keys.try_collect()?;
        Ok(match rows.num_rows() {
            0 => Vec::new(),
            all if keys.is_empty() => Vec::from_iter(Some(0..all)),
            _ => partition(&keys)?.ranges(),
        })
    }

    fn evaluate(&self, batches: Vec<RecordBatch>) -> Result<Option<RecordBatch>> {
        let (_timer, Some(first)) = (self.metrics.elapsed_compute().timer(), batches.first())
        else {
            return Ok(None);
        };
        let rows = concat_batches(first.schema_ref(), &batches)?;
        drop(batches);
        let of_partition = |range: std::ops::Range<usize>| {
            self.call.evaluate(&rows.slice(range.start, range.len()))
        };
        let results: Vec<_> = self
            .window_partitions(&rows)?
            .into_iter()
            .map(of_partition)
            .try_collect()?;
        let result = concat(&results.iter().map(AsRef::as_ref).collect_vec())?;
        self.with_result(&rows, result).map(Some)
    }

    fn with_result(&self, rows: &RecordBatch, result: ArrayRef) -> Result<RecordBatch> {
        self.metrics.record_output(rows.num_rows());
        batch(
            &self.schema,
            [rows.columns(), &[result]].concat(),
            rows.num_rows(),
        )
    }
}
