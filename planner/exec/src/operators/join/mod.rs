//! Joins on equal keys. The first input is kept in memory, and the second is looked up in it. If the first does
//! not fit, both are dealt among files, and each pair of those is joined in turn.
//!
//! Unlike DataFusion's join, it does not hash or compare a key that is one integer, and it passes on the columns of a
//! batch as they are if each of its rows matches once.

mod build;
mod index;
mod overflow;
mod probe;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use build::{Held, hold};
use covey_sql::error::Result;
use datafusion::common::{JoinSide, JoinType};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use probe::Prober;
use serde::{Deserialize, Serialize};

use super::{Plan, display_as_name, operator_basics, plain_properties, sliced};

pub const BUILD: usize = 0;
pub const PROBE: usize = 1;
/// Not a side: the column that says whether a row has matched.
const MARK: usize = 2;

/// A side, and a column of it.
type Place = (usize, usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub matches_nulls: bool,
    /// If so, each partition has a build side of its own. If not, that is one partition, which they all share.
    pub is_partitioned: bool,
    /// The places of the output's columns, among all that such a join has.
    pub projection: Vec<usize>,
    /// The columns that the test sees.
    pub tested: Vec<Place>,
}

impl Layout {
    pub fn tested_schema(&self, inputs: &[Plan]) -> Schema {
        Schema::new(Vec::from_iter(self.tested.iter().map(|&(side, place)| {
            inputs[side].schema().fields()[place].clone()
        })))
    }
}

#[derive(Debug)]
pub struct Join {
    pub kind: JoinType,
    pub layout: Layout,
    /// Each has a value for each side.
    pub keys: Vec<[Arc<dyn PhysicalExpr>; 2]>,
    /// What a pair of rows with equal keys must also pass.
    pub test: Option<(Arc<dyn PhysicalExpr>, SchemaRef)>,
    output: Vec<Place>,
    schema: SchemaRef,
}

/// Which of a side's rows a join gives with no partner.
#[derive(Clone, Copy, PartialEq)]
enum Alone {
    None,
    Matched,
    Unmatched,
    /// All, each with a mark.
    Marked,
}

impl Join {
    fn gives_pairs(&self) -> bool {
        matches!(
            self.kind,
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full
        )
    }

    fn alone(&self, side: usize) -> Alone {
        match if side == BUILD {
            self.kind
        } else {
            self.kind.swap()
        } {
            JoinType::LeftSemi => Alone::Matched,
            JoinType::Left | JoinType::Full | JoinType::LeftAnti => Alone::Unmatched,
            JoinType::LeftMark => Alone::Marked,
            _ => Alone::None,
        }
    }
}

type Building = Shared<BoxFuture<'static, Result<Held>>>;

#[derive(Debug)]
pub struct JoinExec {
    pub join: Arc<Join>,
    shared: OnceLock<Result<Building>>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl JoinExec {
    pub fn plan(
        kind: JoinType,
        layout: Layout,
        keys: Vec<[Arc<dyn PhysicalExpr>; 2]>,
        test: Option<Arc<dyn PhysicalExpr>>,
        inputs: Vec<Plan>,
    ) -> Result<Plan> {
        let (all, sources) =
            build_join_schema(&inputs[BUILD].schema(), &inputs[PROBE].schema(), &kind);
        let place = |&place: &usize| match (sources[place].side, sources[place].index) {
            (JoinSide::Left, own) => (BUILD, own),
            (JoinSide::Right, own) => (PROBE, own),
            (JoinSide::None, own) => (MARK, own),
        };
        let join = Join {
            output: layout.projection.iter().map(place).collect(),
            schema: Arc::new(all.project(&layout.projection)?),
            test: test.map(|test| (test, Arc::new(layout.tested_schema(&inputs)))),
            kind,
            layout,
            keys,
        };
        Ok(Self::of(Arc::new(join), inputs))
    }

    fn of(join: Arc<Join>, inputs: Vec<Plan>) -> Plan {
        let properties = plain_properties(
            join.schema.clone(),
            inputs[PROBE].output_partitioning().partition_count(),
        );
        Arc::new(Self {
            join,
            shared: OnceLock::new(),
            inputs,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn over(&self, inputs: Vec<Plan>) -> Plan {
        Self::of(self.join.clone(), inputs)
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
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let work = Work {
            join: self.join.clone(),
            context: context.clone(),
            metrics,
            depth: 0,
        };
        let build = |partition, prober_count| -> Result<Building> {
            Ok(hold(
                work.clone(),
                self.inputs[BUILD].execute(partition, context.clone())?,
                prober_count,
            )
            .boxed()
            .shared())
        };
        let building = match self.join.layout.is_partitioned {
            true => build(partition, 1)?,
            false => self
                .shared
                .get_or_init(|| build(0, self.properties.partitioning.partition_count()))
                .clone()?,
        };
        let rows = work.joined(building, self.inputs[PROBE].execute(partition, context)?);
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            rows.map_err(Into::into),
        )))
    }
}

/// One partition's part in a join.
#[derive(Clone)]
struct Work {
    join: Arc<Join>,
    context: Arc<TaskContext>,
    metrics: BaselineMetrics,
    /// How often its inputs have been dealt.
    depth: usize,
}

impl Work {
    fn joined(
        self,
        building: Building,
        input: SendableRecordBatchStream,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let probing = async move {
            let prober = match building.await? {
                Held::InMemory(built) => Prober::new(self.join, built, sliced(input), self.metrics),
                Held::OnDisk(overflow) => return overflow.joined(self, input).await,
            };
            Ok(stream::try_unfold(prober, |mut prober| async {
                Ok(prober.next().await?.zip(Some(prober)))
            })
            .boxed())
        };
        stream::once(probing).try_flatten().boxed()
    }
}
