//! Reads a table's containers, from the depot or from communal storage.
//!
//! The partitions of a task take chunks from one queue, so that a large container keeps all cores busy.

mod cutoff;
mod queue;
mod range;
mod reader;
mod sieve;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Schema};
use covey_sql::error::Result;
use covey_storage::catalog::Column;
use covey_storage::container::{Part, SORT_OPTIONS};
use covey_storage::values::Condition;
pub use cutoff::Wanted;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr, expressions};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use queue::Queue;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::key_filter::FilterId;
use super::{Plan, display_as_name, merged, operator_basics, plain_properties};
use crate::trace::RequestId;

pub const BYTES_READ: &str = "bytes_read";
pub const DEPOT_READS: &str = "from_depot";
pub const COMMUNAL_READS: &str = "from_communal";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    /// Places in the scan's columns. The test's expression sees these alone, in this order.
    pub columns: Vec<usize>,
    /// If so, it must see only rows that passed the tests before it.
    pub may_fail: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Any,
    /// It leaves a container once so many of its rows have passed.
    First {
        count: usize,
        is_from_end: bool,
    },
    /// Any, and it may leave out rows that a sort would not put first.
    Sifted(Wanted),
    /// Each partition merges its runs, and so is sorted by the columns at these places.
    Merged {
        keys: Vec<usize>,
        runs: Vec<Run>,
    },
}

/// Some of a task's parts, whose rows are in order when they are read in turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub task: usize,
    pub partition: usize,
    pub parts: Range<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    /// For `EXPLAIN`, at the initiator.
    #[serde(skip)]
    pub description: String,
    /// Named as in the plan.
    pub columns: Vec<Column>,
    /// How many of the columns are output. The rest are only tested.
    pub output_count: usize,
    /// For each task, or one list that every task reads whole.
    pub parts: Vec<Vec<Part>>,
    pub order: Order,
    /// The statement that its reads count for.
    pub request: Option<RequestId>,
    /// Rules out chunks by their bounds.
    pub condition: Condition,
    pub tests: Vec<Test>,
    pub key_filters: Vec<(usize, FilterId)>,
    pub is_export: bool,
    pub partition_count: usize,
}

impl Scan {
    fn output_schema(&self) -> Schema {
        let field =
            |column: &Column| Field::new(&column.name, column.sql_type.arrow(), !column.not_null);
        Schema::new(
            self.columns[..self.output_count]
                .iter()
                .map(field)
                .collect::<Vec<_>>(),
        )
    }

    pub fn ordering(&self) -> Option<LexOrdering> {
        let Order::Merged { keys, .. } = &self.order else {
            return None;
        };
        let column =
            |&place: &usize| Arc::new(expressions::Column::new(&self.columns[place].name, place));
        LexOrdering::new(
            keys.iter()
                .map(|place| PhysicalSortExpr::new(column(place), SORT_OPTIONS)),
        )
    }

    /// A test may see deleted rows, which can be older than a column's NOT NULL.
    pub fn schema_of(&self, test: &Test) -> Schema {
        let field = |&place: &usize| {
            Field::new(
                &self.columns[place].name,
                self.columns[place].sql_type.arrow(),
                true,
            )
        };
        Schema::new(test.columns.iter().map(field).collect::<Vec<_>>())
    }
}

#[derive(Debug)]
pub struct ScanExec {
    pub scan: Arc<Scan>,
    /// One for each of the scan's tests.
    pub predicates: Vec<Arc<dyn PhysicalExpr>>,
    queue: OnceLock<Arc<Mutex<Queue>>>,
    inputs: [Plan; 0],
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn plan(scan: Scan, predicates: Vec<Arc<dyn PhysicalExpr>>) -> Plan {
        let (schema, metrics) = (
            Arc::new(scan.output_schema()),
            ExecutionPlanMetricsSet::new(),
        );
        let properties = plain_properties(schema, scan.partition_count);
        Arc::new(Self {
            scan: Arc::new(scan),
            predicates,
            queue: OnceLock::new(),
            inputs: [],
            properties,
            metrics,
        })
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
        let scan = &self.scan;
        let task = if scan.parts.len() == 1 {
            0
        } else {
            DistributedTaskContext::from_ctx(&context).task_index
        };
        let queue_of = |parts: &[Part]| {
            let reads = [COMMUNAL_READS, DEPOT_READS]
                .map(|name| MetricBuilder::new(&self.metrics).counter(name, partition));
            Arc::new(Mutex::new(Queue::new(scan.clone(), parts.to_vec(), reads)))
        };
        let (Order::Merged { runs, .. }, Some(ordering)) = (&scan.order, scan.ordering()) else {
            let shared = self.queue.get_or_init(|| queue_of(&scan.parts[task]));
            return Ok(reader::read(self, shared.clone(), partition, &context)?);
        };
        let own = runs
            .iter()
            .filter(|run| (run.task, run.partition) == (task, partition));
        let read = |run: &Run| {
            reader::read(
                self,
                queue_of(&scan.parts[task][run.parts.clone()]),
                partition,
                &context,
            )
        };
        Ok(merged(
            own.map(read).collect::<Result<_>>()?,
            self.schema(),
            &ordering,
        )?)
    }
}
