use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Plan, display_as_name, operator_basics, plain_properties};
use crate::cluster::Peer;
use crate::error::Error;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stage {
    /// The node of each task. Only the initiator needs it.
    #[serde(skip)]
    pub(crate) nodes: Vec<Peer>,
    /// Whether the consumer keeps each task's rows apart, and so can rely on their order.
    pub(crate) keeps_order: bool,
}

/// The root of the part of a plan that runs between two crossings of the network.
///
/// It turns a panic into an error, which the consumer would otherwise take for the end of the rows.
#[derive(Debug)]
pub(crate) struct StageExec {
    pub(crate) stage: Stage,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StageExec {
    pub(crate) fn plan(stage: Stage, input: Plan) -> Plan {
        let properties = match stage.keeps_order {
            true => input.properties().clone(),
            false => plain_properties(input.schema(), input.output_partitioning().partition_count()),
        };
        Arc::new(Self { stage, inputs: vec![input], properties, metrics: ExecutionPlanMetricsSet::new() })
    }

    /// The stage of a plan that starts with it, or with the operator that deals out its rows.
    pub(crate) fn at_top_of(plan: &Plan) -> Option<&Self> {
        plan.downcast_ref().or_else(|| plan.children().first()?.downcast_ref())
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.stage.clone(), inputs.remove(0))
    }
}

display_as_name!(StageExec);

impl ExecutionPlan for StageExec {
    operator_basics!("Stage");

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (row_count, elapsed) = (
            MetricBuilder::new(&self.metrics).output_rows(partition),
            MetricBuilder::new(&self.metrics).elapsed_compute(partition),
        );
        let mut last = Instant::now();
        let started = std::panic::catch_unwind(AssertUnwindSafe(|| self.inputs[0].execute(partition, context)));
        let mut batches = AssertUnwindSafe(started.map_err(Error::from_panic)??).catch_unwind();
        let batches = futures::stream::poll_fn(move |waker| {
            let next =
                std::task::ready!(batches.poll_next_unpin(waker)).map(|caught| caught.map_err(Error::from_panic)?);
            elapsed.add_elapsed(std::mem::replace(&mut last, Instant::now()));
            if let Some(Ok(batch)) = &next {
                row_count.add(batch.num_rows());
            }
            next.into()
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{Schema, SchemaRef};
    use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

    use super::*;

    #[derive(Debug)]
    struct Panicking(SchemaRef);

    impl PartitionStream for Panicking {
        fn schema(&self) -> &SchemaRef {
            &self.0
        }

        fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
            Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), futures::stream::poll_fn(|_| panic!("on purpose"))))
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_error_and_not_the_end_of_the_rows() {
        let schema = Arc::new(Schema::empty());
        let input =
            StreamingTableExec::try_new(schema.clone(), vec![Arc::new(Panicking(schema))], None, [], false, None)
                .unwrap();
        let stage = StageExec::plan(Stage { nodes: Vec::new(), keeps_order: false }, Arc::new(input));
        let error = Error::from(stage.execute(0, Arc::default()).unwrap().next().await.unwrap().unwrap_err());
        assert_eq!((error.state.code(), error.message.as_str()), ("XX000", "internal error: on purpose"));
    }
}
