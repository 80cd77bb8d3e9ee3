//! A hash join on equal keys. The first input is the build side, which is kept in memory, and the
//! second is the probe side, which is looked up in it. If the build side does not fit, both are
//! partitioned among files, and each pair of those is joined in turn.
//!
//! Unlike DataFusion's join, it does not hash or compare a key that is one integer, and it passes
//! on the columns of a batch as they are if each of its rows matches once.

mod build;
mod filter;
mod index;
mod keys;
mod probe;
mod spill;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use covey_sql::error::Result;
use datafusion::common::{JoinSide, JoinType};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::build::{BuildSide, read_build_side};
use self::filter::PairFilter;
use self::probe::Prober;
use super::Plan;
use super::basics::{display_as_name, operator_basics, plain_properties};
use super::rows::{batch_stream, sliced};
use super::width::max_copied_bytes;

/// A side of a join is the index of its input.
pub const BUILD: usize = 0;
pub const PROBE: usize = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub matches_nulls: bool,
    /// Whether each partition has a build side of its own. If not, the build side is one partition,
    /// which they all share.
    pub is_partitioned: bool,
    /// The output has the columns at these indices, among all that such a join has.
    pub projection: Vec<usize>,
    /// The join's filter sees these columns, each given as a side and an index in that side.
    pub filter_columns: Vec<(usize, usize)>,
}

impl Layout {
    /// Gives the schema of the rows that the join's filter sees.
    pub fn filter_schema(&self, inputs: &[Plan]) -> Schema {
        let fields = self
            .filter_columns
            .iter()
            .map(|&(side, index)| inputs[side].schema().fields()[index].clone());
        Schema::new(fields.collect_vec())
    }
}

#[derive(Debug)]
pub struct Join {
    pub kind: JoinType,
    pub layout: Layout,
    /// Each key has an expression for each side.
    pub keys: Vec<[Arc<dyn PhysicalExpr>; 2]>,
    /// A pair of rows with equal keys must also pass this filter, which sees rows of this schema.
    pub filter: Option<(Arc<dyn PhysicalExpr>, SchemaRef)>,
    filter_sources: Vec<ColumnSource>,
    output_columns: Vec<ColumnSource>,
    schema: SchemaRef,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ColumnSource {
    Input {
        side: usize,
        index: usize,
    },
    /// The column of a mark join says whether a row has matched.
    Mark,
}

impl From<&ColumnIndex> for ColumnSource {
    fn from(column: &ColumnIndex) -> Self {
        let index = column.index;
        match column.side {
            JoinSide::Left => Self::Input { side: BUILD, index },
            JoinSide::Right => Self::Input { side: PROBE, index },
            JoinSide::None => Self::Mark,
        }
    }
}

/// This says which of a side's rows a join outputs without a row of the other side.
#[derive(Clone, Copy, PartialEq)]
enum UnpairedRows {
    None,
    Matched,
    Unmatched,
    AllWithMark,
}

impl Join {
    fn outputs_pairs(&self) -> bool {
        matches!(
            self.kind,
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full
        )
    }

    /// Bounds the bytes of variable size that a pair copies from one of a side's rows.
    fn copied_bytes(&self, side: usize, rows: &RecordBatch, filter: Option<&PairFilter>) -> usize {
        let mut sources = Vec::new();
        if self.outputs_pairs() {
            sources.extend_from_slice(&self.output_columns);
        }
        if let Some(filter) = filter {
            sources.extend_from_slice(&filter.sources);
        }
        let mut columns = Vec::new();
        for (index, column) in rows.columns().iter().enumerate() {
            if sources.contains(&ColumnSource::Input { side, index }) {
                columns.push(column.clone());
            }
        }
        max_copied_bytes(&columns)
    }

    fn unpaired_rows(&self, side: usize) -> UnpairedRows {
        let kind_with_side_on_left = if side == BUILD {
            self.kind
        } else {
            self.kind.swap()
        };
        match kind_with_side_on_left {
            JoinType::LeftSemi => UnpairedRows::Matched,
            JoinType::Left | JoinType::Full | JoinType::LeftAnti => UnpairedRows::Unmatched,
            JoinType::LeftMark => UnpairedRows::AllWithMark,
            _ => UnpairedRows::None,
        }
    }

    /// Says whether the join must remember which of a side's rows have matched.
    fn tracks_matches(&self, side: usize) -> bool {
        self.unpaired_rows(side) != UnpairedRows::None
    }
}

/// Every partition that probes a build side awaits this future, and whichever polls it does the
/// work.
type BuildFuture = Shared<BoxFuture<'static, Result<BuildSide>>>;

#[derive(Debug)]
pub struct JoinExec {
    pub join: Arc<Join>,
    /// The first partition to start sets this, unless each has a build side of its own.
    shared_build: OnceLock<Result<BuildFuture>>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl JoinExec {
    pub fn plan(
        kind: JoinType,
        layout: Layout,
        keys: Vec<[Arc<dyn PhysicalExpr>; 2]>,
        filter: Option<Arc<dyn PhysicalExpr>>,
        inputs: Vec<Plan>,
    ) -> Result<Plan> {
        let (full_schema, sources) =
            build_join_schema(&inputs[BUILD].schema(), &inputs[PROBE].schema(), &kind);
        let output_columns = layout
            .projection
            .iter()
            .map(|&index| ColumnSource::from(&sources[index]))
            .collect();
        let filter_sources = layout
            .filter_columns
            .iter()
            .map(|&(side, index)| ColumnSource::Input { side, index })
            .collect();
        let join = Join {
            schema: Arc::new(full_schema.project(&layout.projection)?),
            filter: filter.map(|filter| (filter, Arc::new(layout.filter_schema(&inputs)))),
            filter_sources,
            output_columns,
            kind,
            layout,
            keys,
        };
        Ok(Self::from_join(Arc::new(join), inputs))
    }

    fn from_join(join: Arc<Join>, inputs: Vec<Plan>) -> Plan {
        let partition_count = inputs[PROBE].output_partitioning().partition_count();
        let properties = plain_properties(join.schema.clone(), partition_count);
        Arc::new(Self {
            join,
            shared_build: OnceLock::new(),
            inputs,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Plan {
        Self::from_join(self.join.clone(), inputs)
    }

    /// Finds or starts the build side that a partition probes.
    fn build_for(&self, joiner: &Joiner, partition: usize) -> Result<BuildFuture> {
        let start = |build_partition, prober_count| {
            let input = self.inputs[BUILD].execute(build_partition, joiner.context.clone())?;
            Ok(joiner.build(input, prober_count))
        };
        if self.join.layout.is_partitioned {
            return start(partition, 1);
        }
        let prober_count = self.properties.partitioning.partition_count();
        self.shared_build
            .get_or_init(|| start(0, prober_count))
            .clone()
    }
}

display_as_name!(JoinExec);

impl ExecutionPlan for JoinExec {
    operator_basics!("Join");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let joiner = Joiner {
            join: self.join.clone(),
            context: context.clone(),
            metrics: BaselineMetrics::new(&self.metrics, partition),
            spill_depth: 0,
        };
        let build = self.build_for(&joiner, partition)?;
        let probe_input = self.inputs[PROBE].execute(partition, context)?;
        let batches = joiner.probe(build, probe_input).map_err(Into::into);
        Ok(batch_stream(self.schema(), batches))
    }
}

type JoinedRows = BoxStream<'static, Result<RecordBatch>>;

/// A joiner runs the join for one partition, or for one pair of spilled files.
#[derive(Clone)]
struct Joiner {
    join: Arc<Join>,
    context: Arc<TaskContext>,
    metrics: BaselineMetrics,
    /// How often the rows of the inputs have been spilled.
    spill_depth: usize,
}

impl Joiner {
    fn build(&self, input: SendableRecordBatchStream, prober_count: usize) -> BuildFuture {
        read_build_side(self.clone(), input, prober_count)
            .boxed()
            .shared()
    }

    /// Waits for the build side, and then joins the probe side's input with it.
    fn probe(self, build: BuildFuture, input: SendableRecordBatchStream) -> JoinedRows {
        let start = async move {
            match build.await? {
                BuildSide::InMemory(table) => {
                    Ok(Prober::new(self.join, table, sliced(input), self.metrics).into_stream())
                }
                BuildSide::Spilled(spilled) => spilled.probe(self, input).await,
            }
        };
        stream::once(start).try_flatten().boxed()
    }
}
