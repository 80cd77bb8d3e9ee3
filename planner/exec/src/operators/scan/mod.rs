//! Reads a table's containers, from the depot or from communal storage.
//!
//! The partitions of a task take chunks from one queue, so that a large container keeps all cores
//! busy. In each chunk, the filters run first, and the other columns are decoded only for the rows
//! that pass.

mod chunk;
mod filter;
mod queue;
mod range;
mod reader;
mod top_n;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Schema};
use covey_sql::error::Result;
use covey_storage::catalog::Column;
use covey_storage::container::{ColumnPath, ContainerReader, Part, SORT_OPTIONS};
use covey_storage::ids::ColumnId;
use covey_storage::values::{Bounds, Predicate};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr, expressions};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use self::queue::{ChunkQueue, ContainerCounts};
use self::reader::Reader;
pub use self::top_n::TopN;
use super::Plan;
use super::basics::{display_as_name, operator_basics, plain_properties};
use super::key_filter::FilterId;
use super::merge::merge_sorted;
use crate::trace::RequestId;

pub const DEPOT_BYTES: &str = "depot_bytes";
pub const COMMUNAL_BYTES: &str = "communal_bytes";
pub const DEPOT_READS: &str = "from_depot";
pub const COMMUNAL_READS: &str = "from_communal";

/// This describes one of a scan's predicates. Its expression is in [`ScanExec::predicates`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PredicateInfo {
    /// The predicate sees only the scan's columns at these indices, in this order.
    pub columns: Vec<usize>,
    /// A predicate that may fail must see only the rows that passed those before it.
    pub may_fail: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Any,
    /// The scan leaves a container once `count` of its rows have passed.
    First {
        count: usize,
        is_from_end: bool,
    },
    /// Rows come in any order, and the scan may leave out those that a top-N sort would drop.
    TopN(TopN),
    /// Each partition merges its runs, and so is sorted by the columns at the indices `keys`.
    Merged {
        keys: Vec<usize>,
        runs: Vec<Run>,
    },
}

/// A run is some of a task's parts, whose rows are in order when they are read in turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub task: usize,
    pub partition: usize,
    pub parts: Range<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    /// Only the initiator needs the projection's name, for `EXPLAIN`.
    #[serde(skip)]
    pub projection_name: String,
    /// The columns have the names that the plan gives them.
    pub columns: Vec<Column>,
    /// The columns with these ids are not the table's own, but paths in its `jsonb` columns.
    pub paths: BTreeMap<ColumnId, ColumnPath>,
    /// The first so many columns are output. The rest are read only for predicates.
    pub output_count: usize,
    /// There is a list of parts for each task, or one list that every task reads whole.
    pub parts: Vec<Vec<Part>>,
    pub order: Order,
    /// The bytes that the scan reads are counted for this statement.
    pub request: Option<RequestId>,
    /// This predicate rules out chunks by their bounds.
    pub pruning_predicate: Predicate,
    pub predicates: Vec<PredicateInfo>,
    /// Each key filter comes after the index of the column that it applies to.
    pub key_filters: Vec<(usize, FilterId)>,
    pub is_export: bool,
    pub partition_count: usize,
}

impl Scan {
    fn output_schema(&self) -> Schema {
        let fields = self.columns[..self.output_count]
            .iter()
            .map(|column| Field::new(&column.name, column.sql_type.arrow(), !column.not_null));
        Schema::new(fields.collect_vec())
    }

    /// Lists the table's columns that the scan may read, each once.
    pub fn stored_columns(&self) -> Vec<Column> {
        let stored = self.columns.iter().map(|column| {
            let path = self.paths.get(&column.id);
            path.map_or(column, |path| &path.column)
        });
        stored.unique_by(|column| column.id).cloned().collect()
    }

    /// Gives the bounds of a column or a path in a chunk of a container, if they are known.
    fn bounds<'c>(
        &self,
        container: &'c ContainerReader,
        chunk: usize,
        column: ColumnId,
    ) -> Option<&'c Bounds> {
        match self.paths.get(&column) {
            Some(path) => container.path_bounds(chunk, path),
            None => container.chunks()[chunk].bounds.get(&column),
        }
    }

    pub fn ordering(&self) -> Option<LexOrdering> {
        let Order::Merged { keys, .. } = &self.order else {
            return None;
        };
        LexOrdering::new(keys.iter().map(|&index| {
            let column = expressions::Column::new(&self.columns[index].name, index);
            PhysicalSortExpr::new(Arc::new(column), SORT_OPTIONS)
        }))
    }

    /// Gives the schema of the rows that a predicate sees. All its columns are nullable, since it
    /// may see deleted rows, which can be older than a column's NOT NULL.
    pub fn predicate_schema(&self, predicate: &PredicateInfo) -> Schema {
        let fields = predicate.columns.iter().map(|&index| {
            let column = &self.columns[index];
            Field::new(&column.name, column.sql_type.arrow(), true)
        });
        Schema::new(fields.collect_vec())
    }
}

#[derive(Debug)]
pub struct ScanExec {
    pub scan: Arc<Scan>,
    /// There is one expression for each entry of [`Scan::tests`].
    pub predicates: Vec<Arc<dyn PhysicalExpr>>,
    /// All partitions take their chunks from this queue, unless the scan merges runs.
    shared_queue: OnceLock<Arc<Mutex<ChunkQueue>>>,
    inputs: [Plan; 0],
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn plan(scan: Scan, predicates: Vec<Arc<dyn PhysicalExpr>>) -> Plan {
        let properties = plain_properties(Arc::new(scan.output_schema()), scan.partition_count);
        Arc::new(Self {
            scan: Arc::new(scan),
            predicates,
            shared_queue: OnceLock::new(),
            inputs: [],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn with_inputs(self: Arc<Self>, _: Vec<Plan>) -> Plan {
        self
    }

    fn new_queue(&self, parts: &[Part], partition: usize) -> Arc<Mutex<ChunkQueue>> {
        let counts = ContainerCounts {
            communal: MetricBuilder::new(&self.metrics).counter(COMMUNAL_READS, partition),
            depot: MetricBuilder::new(&self.metrics).counter(DEPOT_READS, partition),
        };
        let queue = ChunkQueue::new(self.scan.clone(), parts.to_vec(), counts);
        Arc::new(Mutex::new(queue))
    }

    fn read_partition(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let task = if self.scan.parts.len() == 1 {
            0
        } else {
            DistributedTaskContext::from_ctx(context).task_index
        };
        if let Order::Merged { runs, .. } = &self.scan.order
            && let Some(ordering) = self.scan.ordering()
        {
            let mut streams = Vec::new();
            for run in runs {
                if run.task == task && run.partition == partition {
                    let parts = &self.scan.parts[task][run.parts.clone()];
                    let queue = self.new_queue(parts, partition);
                    streams.push(Reader::new(self, queue, partition, context)?.into_stream());
                }
            }
            return merge_sorted(streams, self.schema(), &ordering);
        }
        let queue = self
            .shared_queue
            .get_or_init(|| self.new_queue(&self.scan.parts[task], partition));
        Ok(Reader::new(self, queue.clone(), partition, context)?.into_stream())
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
        Ok(self.read_partition(partition, &context)?)
    }
}
