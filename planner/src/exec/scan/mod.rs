//! Reads a table's containers, from the depot or from communal storage.
//!
//! The partitions of a task take chunks from one queue, so that a large container keeps all cores busy.

mod sieve;

use std::ops::Bound;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use covey_storage::catalog::Column;
use covey_storage::container::{ContainerReader, Part};
use covey_storage::values::{Condition, Key};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use futures::{TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sieve::Sieve;
use tokio::sync::Mutex;

use super::key_filter::{FilterId, Offer, Slot};
use super::{BATCH_ROWS, Host, Plan, display_as_name, operator_basics, plain_properties};
use crate::error::Result;

/// How long a scan waits for key filters before it starts without them.
const KEY_FILTER_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) const DEPOT_READS: &str = "from_depot";
pub(crate) const COMMUNAL_READS: &str = "from_communal";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Test {
    /// Places in the scan's columns. The test's expression sees these alone, in this order.
    pub(crate) columns: Vec<usize>,
    /// If so, it must see only rows that passed the tests before it.
    pub(crate) may_fail: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    /// For `EXPLAIN`, at the initiator.
    #[serde(skip)]
    pub(crate) description: String,
    /// Named as in the plan.
    pub(crate) columns: Vec<Column>,
    /// How many of the columns are output. The rest are only tested.
    pub(crate) output_count: usize,
    /// For each task, or one list that every task reads whole.
    pub(crate) parts: Vec<Vec<Part>>,
    /// Rules out chunks by their bounds.
    pub(crate) condition: Condition,
    pub(crate) tests: Vec<Test>,
    pub(crate) key_filters: Vec<(usize, FilterId)>,
    pub(crate) is_export: bool,
    pub(crate) partition_count: usize,
}

impl Scan {
    fn output_schema(&self) -> Schema {
        let field = |column: &Column| Field::new(&column.name, column.sql_type.arrow(), !column.not_null);
        Schema::new(self.columns[..self.output_count].iter().map(field).collect::<Vec<_>>())
    }

    /// A test may see deleted rows, which can be older than a column's NOT NULL.
    pub(crate) fn schema_of(&self, test: &Test) -> Schema {
        let field = |&place: &usize| Field::new(&self.columns[place].name, self.columns[place].sql_type.arrow(), true);
        Schema::new(test.columns.iter().map(field).collect::<Vec<_>>())
    }
}

#[derive(Debug)]
pub(crate) struct ScanExec {
    pub(crate) scan: Arc<Scan>,
    /// One for each of the scan's tests.
    pub(crate) predicates: Vec<Arc<dyn PhysicalExpr>>,
    queue: OnceLock<Arc<Mutex<Queue>>>,
    inputs: [Plan; 0],
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(crate) fn plan(scan: Scan, predicates: Vec<Arc<dyn PhysicalExpr>>) -> Plan {
        let properties = plain_properties(Arc::new(scan.output_schema()), scan.partition_count);
        let metrics = ExecutionPlanMetricsSet::new();
        Arc::new(Self { scan: Arc::new(scan), predicates, queue: OnceLock::new(), inputs: [], properties, metrics })
    }

    fn over(self: Arc<Self>, _: Vec<Plan>) -> Plan {
        self
    }
}

display_as_name!(ScanExec);

impl ExecutionPlan for ScanExec {
    operator_basics!("Scan");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let (host, scan) = (Host::of(&context)?, &self.scan);
        let metric = || MetricBuilder::new(&self.metrics);
        let queue = self.queue.get_or_init(|| {
            let task = if scan.parts.len() == 1 { 0 } else { DistributedTaskContext::from_ctx(&context).task_index };
            let reads = [metric().global_counter(COMMUNAL_READS), metric().global_counter(DEPOT_READS)];
            Arc::new(Mutex::new(Queue {
                parts: scan.parts[task].clone().into_iter(),
                open: None,
                next_chunk: 0,
                is_export: scan.is_export,
                reads,
            }))
        });
        let reader = Partition {
            sieve: Sieve::new(scan.clone(), &self.predicates),
            awaited: scan
                .key_filters
                .iter()
                .map(|&(column, id)| (column, host.key_filters.get(id, &context)))
                .collect(),
            has_started: false,
            conditions: vec![scan.condition.clone()],
            scan: scan.clone(),
            queue: queue.clone(),
            host,
            row_count: metric().output_rows(partition),
            elapsed: metric().elapsed_compute(partition),
        };
        let chunks = stream::try_unfold(reader, async |mut reader| -> datafusion::error::Result<_> {
            Ok(reader.next().await?.map(|rows| (rows, reader)))
        });
        let slices = |rows: RecordBatch| {
            let starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
            stream::iter(starts.map(move |start| Ok(rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start)))))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), chunks.map_ok(slices).try_flatten())))
    }
}

struct Queue {
    parts: std::vec::IntoIter<Part>,
    open: Option<Arc<ContainerReader>>,
    next_chunk: usize,
    is_export: bool,
    /// Of containers from communal storage, and from the depot.
    reads: [Count; 2],
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Queue").field("parts", &self.parts).finish_non_exhaustive()
    }
}

impl Queue {
    async fn take(&mut self, host: &Host, conditions: &[Condition]) -> Result<Option<(Arc<ContainerReader>, usize)>> {
        loop {
            while let Some(open) = &self.open
                && let Some(chunk) = open.chunks().get(self.next_chunk)
            {
                self.next_chunk += 1;
                if conditions
                    .iter()
                    .all(|condition| condition.may_hold(chunk.row_count as u64, &|column| chunk.bounds.get(&column)))
                {
                    return Ok(Some((open.clone(), self.next_chunk - 1)));
                }
            }
            let Some(part) = self.parts.next() else { return Ok(None) };
            let mut opened = ContainerReader::open(&host.containers, part).await?;
            if self.is_export {
                opened.spare_cache();
            }
            opened.is_in_depot().inspect(|&is_in_depot| self.reads[usize::from(is_in_depot)].add(1));
            (self.open, self.next_chunk) = (Some(Arc::new(opened)), 0);
        }
    }
}

struct Partition {
    scan: Arc<Scan>,
    host: Arc<Host>,
    queue: Arc<Mutex<Queue>>,
    sieve: Sieve,
    conditions: Vec<Condition>,
    awaited: Vec<(usize, Slot)>,
    has_started: bool,
    row_count: Count,
    elapsed: Time,
}

impl Partition {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if !std::mem::replace(&mut self.has_started, true) && !self.awaited.is_empty() {
            let settled = self.awaited.iter().map(async |(_, slot)| {
                slot.subscribe().wait_for(|offer| !matches!(offer, Offer::Pending)).await.is_ok()
            });
            tokio::time::timeout(KEY_FILTER_PATIENCE, futures::future::join_all(settled)).await.ok();
        }
        // Nothing below waits when the blocks are in memory, and a cancel must get its turn.
        tokio::task::yield_now().await;
        self.adopt_key_filters();
        let Some((container, chunk)) = self.queue.lock().await.take(&self.host, &self.conditions).await? else {
            return Ok(None);
        };
        let started = std::time::Instant::now();
        if container.is_in_depot() == Some(false) {
            // One after another, each column would wait for the store in its turn.
            futures::future::try_join_all(self.scan.columns.iter().map(|column| container.block(chunk, column)))
                .await?;
        }
        let rows = self.sieve.read(&container, chunk).await?;
        self.elapsed.add_elapsed(started);
        self.row_count.add(rows.num_rows());
        Ok(Some(rows))
    }

    fn adopt_key_filters(&mut self) {
        self.awaited.retain(|(column, slot)| {
            let offer = slot.borrow().clone();
            if let Offer::Ready(filter) = &offer {
                let [low, high] = [filter.least, filter.greatest].map(|key| Bound::Included(Key::Number(key.into())));
                self.conditions.push(Condition::Within { column: self.scan.columns[*column].id, low, high });
                self.sieve.add_key_filter(*column, filter.clone());
            }
            matches!(offer, Offer::Pending)
        });
    }
}
