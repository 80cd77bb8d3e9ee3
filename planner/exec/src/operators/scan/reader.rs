//! One stream of a scan: it takes chunks from a queue, and gives their rows that pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use covey_sql::error::Result;
use covey_storage::container::{Chunk, SORT_OPTIONS};
use covey_storage::ids::ColumnId;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{Count, MetricBuilder, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};
use tokio::sync::Mutex;

use super::cutoff::Cutoff;
use super::queue::Queue;
use super::sieve::Sieve;
use super::{BYTES_READ, Order, Scan, ScanExec};
use crate::operators::key_filter::{KeyFilter, Offer, Slot};
use crate::operators::{Host, slices};

/// How long a scan waits for key filters before it starts without them.
const KEY_FILTER_PATIENCE: Duration = Duration::from_secs(2);

struct Reader {
    scan: Arc<Scan>,
    host: Arc<Host>,
    queue: Arc<Mutex<Queue>>,
    sieve: Sieve,
    key_filters: Vec<(ColumnId, Arc<KeyFilter>)>,
    awaited: Vec<(usize, Slot)>,
    has_started: bool,
    row_count: Count,
    byte_count: Count,
    request_bytes: Option<Arc<[AtomicU64; 2]>>,
    elapsed: Time,
}

pub(super) fn read(
    exec: &ScanExec,
    queue: Arc<Mutex<Queue>>,
    partition: usize,
    context: &Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let (host, scan, metric) = (Host::of(context)?, &exec.scan, || {
        MetricBuilder::new(&exec.metrics)
    });
    let reader = Reader {
        sieve: Sieve::new(scan.clone(), &exec.predicates),
        awaited: scan
            .key_filters
            .iter()
            .map(|&(column, id)| (column, host.key_filters.get(id, context)))
            .collect(),
        has_started: false,
        key_filters: Vec::new(),
        scan: scan.clone(),
        queue,
        request_bytes: scan.request.map(|request| host.reads.counters(request)),
        host,
        row_count: metric().output_rows(partition),
        byte_count: metric().counter(BYTES_READ, partition),
        elapsed: metric().elapsed_compute(partition),
    };
    let chunks = stream::try_unfold(reader, async |mut reader| -> datafusion::error::Result<_> {
        Ok(reader.next().await?.map(|rows| (rows, reader)))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(
        exec.schema(),
        chunks.map_ok(slices).try_flatten(),
    )))
}

impl Reader {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if !std::mem::replace(&mut self.has_started, true) && !self.awaited.is_empty() {
            let settled = self.awaited.iter().map(async |(_, slot)| {
                slot.subscribe()
                    .wait_for(|offer| !matches!(offer, Offer::Pending))
                    .await
                    .is_ok()
            });
            tokio::time::timeout(KEY_FILTER_PATIENCE, futures::future::join_all(settled))
                .await
                .ok();
        }
        // Nothing below waits when the blocks are in memory, and a cancel must get its turn.
        tokio::task::yield_now().await;
        self.adopt_key_filters();
        let cutoff = self.sieve.cutoff.as_ref().and_then(Cutoff::condition);
        let (scan, key_filters) = (&self.scan, &self.key_filters);
        let is_wanted = |Chunk { row_count, bounds }: &Chunk| {
            let mut conditions = [&scan.condition].into_iter().chain(&cutoff);
            conditions.all(|own| own.may_hold(*row_count as u64, &|column| bounds.get(&column)))
                && key_filters.iter().all(|(column, own)| {
                    bounds
                        .get(column)
                        .is_none_or(|bounds| own.may_pass(bounds, *row_count))
                })
        };
        let Some((part, chunk)) = self.queue.lock().await.take(&self.host, is_wanted).await? else {
            return Ok(None);
        };
        let (container, started) = (&part.reader, Instant::now());
        if container.is_in_depot() == Some(false) {
            // One after another, each column would wait for the store in its turn.
            futures::future::try_join_all(
                self.scan
                    .columns
                    .iter()
                    .map(|column| container.block(chunk, column)),
            )
            .await?;
        }
        let (mut rows, bytes) = self.sieve.read(container, chunk).await?;
        if let (Order::Merged { keys, .. }, None) = (&self.scan.order, container.is_in_depot()) {
            let key = |&place: &usize| SortColumn {
                values: rows.column(place).clone(),
                options: Some(SORT_OPTIONS),
            };
            rows = take_record_batch(
                &rows,
                &lexsort_to_indices(&keys.iter().map(key).collect::<Vec<_>>(), None)?,
            )?;
        }
        part.passed_count
            .fetch_add(rows.num_rows(), Ordering::Relaxed);
        self.elapsed.add_elapsed(started);
        self.row_count.add(rows.num_rows());
        self.byte_count.add(bytes.iter().sum::<u64>() as usize);
        let totals = self
            .request_bytes
            .as_deref()
            .into_iter()
            .chain([&*self.host.reads.total]);
        for (total, bytes) in totals.flat_map(|own| own.iter().zip(bytes)) {
            total.fetch_add(bytes, Ordering::Relaxed);
        }
        Ok(Some(rows))
    }

    fn adopt_key_filters(&mut self) {
        self.awaited.retain(|(column, slot)| {
            let offer = slot.borrow().clone();
            if let Offer::Ready(filter) = &offer {
                self.key_filters
                    .push((self.scan.columns[*column].id, filter.clone()));
                self.sieve.add_key_filter(*column, filter.clone());
            }
            matches!(offer, Offer::Pending)
        });
    }
}
