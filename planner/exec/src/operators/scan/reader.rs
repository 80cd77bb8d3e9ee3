//! One stream of a scan: it takes chunks from a queue, and gives their rows that pass the filters.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use covey_storage::container::{ContainerReader, ReadBytes, SORT_OPTIONS};
use covey_storage::ids::ColumnId;
use covey_storage::values::Predicate;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{Count, MetricBuilder, Time};
use futures::future::try_join_all;
use futures::{TryStreamExt, stream};
use itertools::Itertools;
use tokio::sync::Mutex;

use super::chunk::ChunkReader;
use super::filter::Filters;
use super::queue::{ChunkQueue, TakenChunk};
use super::{COMMUNAL_BYTES, DEPOT_BYTES, Order, Scan, ScanExec};
use crate::operators::Host;
use crate::operators::key_filter::{FilterChannel, FilterState, KeyFilter};
use crate::operators::rows::{batch_stream, slices};
use crate::trace::ReadCounters;

/// A scan waits this long for key filters before it starts without them.
const KEY_FILTER_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Reader {
    scan: Arc<Scan>,
    schema: SchemaRef,
    host: Arc<Host>,
    queue: Arc<Mutex<ChunkQueue>>,
    filters: Filters,
    /// These key filters rule out chunks, even once `filters` has found them useless for rows.
    key_filters: Vec<(ColumnId, Arc<KeyFilter>)>,
    pending_filters: Vec<PendingFilter>,
    has_started: bool,
    row_count: Count,
    depot_bytes: Count,
    communal_bytes: Count,
    request_counters: Option<Arc<ReadCounters>>,
    elapsed: Time,
}

/// A key filter that its join has yet to publish, for the scan's column at this index.
struct PendingFilter {
    column: usize,
    channel: FilterChannel,
}

impl Reader {
    pub(super) fn new(
        exec: &ScanExec,
        queue: Arc<Mutex<ChunkQueue>>,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        let host = Host::from_context(context)?;
        let scan = &exec.scan;
        let mut pending_filters = Vec::new();
        for &(column, id) in &scan.key_filters {
            let channel = host.key_filters.channel(id, context);
            pending_filters.push(PendingFilter { column, channel });
        }
        let request_counters = scan.request.map(|request| host.reads.counters(request));
        Ok(Self {
            scan: scan.clone(),
            schema: exec.schema(),
            host,
            queue,
            filters: Filters::new(scan, &exec.predicates),
            key_filters: Vec::new(),
            pending_filters,
            has_started: false,
            row_count: MetricBuilder::new(&exec.metrics).output_rows(partition),
            depot_bytes: MetricBuilder::new(&exec.metrics).counter(DEPOT_BYTES, partition),
            communal_bytes: MetricBuilder::new(&exec.metrics).counter(COMMUNAL_BYTES, partition),
            request_counters,
            elapsed: MetricBuilder::new(&exec.metrics).elapsed_compute(partition),
        })
    }

    pub(super) fn into_stream(self) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let chunks = stream::try_unfold(self, |mut reader| async {
            let rows = reader.next().await?;
            Ok::<_, DataFusionError>(rows.map(|rows| (rows, reader)))
        });
        batch_stream(schema, chunks.map_ok(slices).try_flatten())
    }

    /// Reads the rows of the next chunk that pass. There may be none.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if !self.has_started {
            self.has_started = true;
            self.wait_for_key_filters().await;
        }
        // Nothing below waits when the blocks are in memory, and a cancel must get its turn.
        tokio::task::yield_now().await;
        self.adopt_key_filters();
        let Some(TakenChunk { part, index }) = self.take_chunk().await? else {
            return Ok(None);
        };
        let started = Instant::now();
        let rows = self.read_chunk(&part.container, index).await?;
        part.passed_count
            .fetch_add(rows.num_rows(), Ordering::Relaxed);
        self.elapsed.add_elapsed(started);
        self.row_count.add(rows.num_rows());
        Ok(Some(rows))
    }

    async fn wait_for_key_filters(&self) {
        let deadline = tokio::time::Instant::now() + KEY_FILTER_TIMEOUT;
        for pending in &self.pending_filters {
            let mut receiver = pending.channel.subscribe();
            let published = receiver.wait_for(|state| !state.is_pending());
            if tokio::time::timeout_at(deadline, published).await.is_err() {
                return;
            }
        }
    }

    /// Starts to use the key filters that have been published since the last chunk.
    fn adopt_key_filters(&mut self) {
        for pending in std::mem::take(&mut self.pending_filters) {
            let state = pending.channel.borrow().clone();
            match state {
                FilterState::Pending => self.pending_filters.push(pending),
                FilterState::Ready(filter) => {
                    let column_id = self.scan.columns[pending.column].id;
                    self.key_filters.push((column_id, filter.clone()));
                    self.filters.add_key_filter(pending.column, filter);
                }
                FilterState::Abandoned => {}
            }
        }
    }

    async fn take_chunk(&self) -> Result<Option<TakenChunk>> {
        let top_n_predicate = self.filters.top_n_predicate();
        let may_have_rows =
            |chunk: &TakenChunk| self.may_have_rows(chunk, top_n_predicate.as_ref());
        let mut queue = self.queue.lock().await;
        queue.take(&self.host, may_have_rows).await
    }

    /// Returns false if the bounds of a chunk show that none of its rows is needed.
    fn may_have_rows(&self, chunk: &TakenChunk, top_n_predicate: Option<&Predicate>) -> bool {
        let container = &chunk.part.container;
        let row_count = container.chunks()[chunk.index].row_count;
        let bounds_of = |column: ColumnId| self.scan.bounds(container, chunk.index, column);
        let may_hold = |predicate: &Predicate| predicate.may_hold(row_count as u64, &bounds_of);
        may_hold(&self.scan.pruning_predicate)
            && top_n_predicate.is_none_or(may_hold)
            && self.key_filters.iter().all(|(column, filter)| {
                bounds_of(*column).is_none_or(|bounds| filter.may_pass(bounds, row_count))
            })
    }

    async fn read_chunk(
        &mut self,
        container: &ContainerReader,
        index: usize,
    ) -> Result<RecordBatch> {
        let is_in_communal_storage = container.is_in_depot() == Some(false);
        if is_in_communal_storage {
            // Fetched one after another, each column would wait for the store in its turn.
            let columns = self.scan.stored_columns();
            try_join_all(columns.iter().map(|column| container.block(index, column))).await?;
        }
        let mut chunk = ChunkReader::new(&self.scan, container, index).await?;
        self.filters.apply(&mut chunk).await?;
        let rows = chunk.selected_rows(&self.schema).await?;
        self.count_bytes(chunk.read_bytes());

        let is_from_log = container.is_in_depot().is_none();
        match &self.scan.order {
            // Only the rows of files are stored in order.
            Order::Merged { keys, .. } if is_from_log => sort_rows(&rows, keys),
            _ => Ok(rows),
        }
    }

    fn count_bytes(&self, bytes: ReadBytes) {
        self.depot_bytes.add(bytes.depot as usize);
        self.communal_bytes.add(bytes.communal as usize);
        self.host.reads.add_to_total(bytes);
        if let Some(counters) = &self.request_counters {
            counters.add(bytes);
        }
    }
}

fn sort_rows(rows: &RecordBatch, keys: &[usize]) -> Result<RecordBatch> {
    let columns = keys.iter().map(|&index| SortColumn {
        values: rows.column(index).clone(),
        options: Some(SORT_OPTIONS),
    });
    let indices = lexsort_to_indices(&columns.collect_vec(), None)?;
    Ok(take_record_batch(rows, &indices)?)
}
