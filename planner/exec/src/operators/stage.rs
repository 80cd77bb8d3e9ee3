use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use covey_sql::error::Error;
use covey_storage::ids::ObjectId;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{Host, Plan, display_as_name, operator_basics, plain_properties};
use crate::peer::Peer;
use crate::trace::{RequestId, StageId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub id: StageId,
    /// The node of each task. Only the initiator needs it.
    #[serde(skip)]
    pub nodes: Vec<Peer>,
    /// Whether it calls a function that waits. On a task of its own, that does not keep its session from stopping.
    pub may_block: bool,
    pub request: Option<RequestId>,
    pub pool: ObjectId,
}

/// The root of the part of a plan that runs between two crossings of the network, or at the initiator.
///
/// It gives that part the memory and the threads of the statement's resource pool.
#[derive(Debug)]
pub struct StageExec {
    pub stage: Stage,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StageExec {
    pub fn plan(stage: Stage, input: Plan) -> Plan {
        let properties = plain_properties(
            input.schema(),
            input.output_partitioning().partition_count(),
        );
        Arc::new(Self {
            stage,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The stage of a plan that starts with it, or with the operator that deals out its rows.
    pub fn at_top_of(plan: &Plan) -> Option<&Self> {
        plan.downcast_ref()
            .or_else(|| plan.children().first()?.downcast_ref())
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.stage.clone(), inputs.remove(0))
    }

    fn context_within(&self, host: &Host, outer: &TaskContext) -> Arc<TaskContext> {
        let mut runtime = outer.runtime_env().as_ref().clone();
        runtime.memory_pool = host.workload.memory(self.stage.pool, self.stage.request);
        // The plan has been decoded, so no function is looked up any more.
        let ((scalar, higher, aggregate, window), config) =
            (Default::default(), outer.session_config().clone());
        Arc::new(TaskContext::new(
            outer.task_id(),
            outer.session_id(),
            config,
            scalar,
            higher,
            aggregate,
            window,
            runtime.into(),
        ))
    }
}

/// A panic becomes an error, which the consumer would otherwise take for the end of the rows. Every error becomes one
/// of ours, which keeps its SQLSTATE across the network.
fn guarded(
    plan: &Plan,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let started = std::panic::catch_unwind(AssertUnwindSafe(|| plan.execute(partition, context)));
    let batches = AssertUnwindSafe(started.map_err(Error::from_panic)??).catch_unwind();
    let batches =
        batches.map(|caught| Ok(caught.map_err(Error::from_panic)?.map_err(Error::from)?));
    Ok(Box::pin(RecordBatchStreamAdapter::new(
        plan.schema(),
        batches,
    )))
}

/// The tasks that its operators start are on that runtime too.
fn apart(
    runtime: &Handle,
    plan: Plan,
    partition: usize,
    context: Arc<TaskContext>,
) -> SendableRecordBatchStream {
    let mut receiver = RecordBatchReceiverStream::builder(plan.schema(), 1);
    let sender = receiver.tx();
    let run = async move {
        let mut batches = guarded(&plan, partition, context)?;
        while let Some(batch) = batches.try_next().await?
            && sender.send(Ok(batch)).await.is_ok()
        {}
        Ok(())
    };
    receiver.spawn_on(run, runtime);
    receiver.build()
}

display_as_name!(StageExec);

impl ExecutionPlan for StageExec {
    operator_basics!("Stage");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (row_count, elapsed) = (
            MetricBuilder::new(&self.metrics).output_rows(partition),
            MetricBuilder::new(&self.metrics).elapsed_compute(partition),
        );
        let (host, stage, mut last) = (Host::of(&context)?, &self.stage, Instant::now());
        if let Some(request) = stage.request {
            host.profiles
                .add_run(request, stage.id, row_count.clone(), elapsed.clone());
        }
        let context = self.context_within(&host, &context);
        let batches = match host
            .workload
            .runtime(stage.pool)
            .cloned()
            .or_else(|| stage.may_block.then(Handle::current))
        {
            Some(runtime) => apart(&runtime, self.inputs[0].clone(), partition, context),
            None => guarded(&self.inputs[0], partition, context)?,
        };
        let mut batches = batches.fuse();
        let measured = futures::stream::poll_fn(move |waker| {
            let next = std::task::ready!(batches.poll_next_unpin(waker));
            elapsed.add_elapsed(std::mem::replace(&mut last, Instant::now()));
            if let Some(Ok(batch)) = &next {
                row_count.add(batch.num_rows());
            }
            next.into()
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            measured,
        )))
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
            Box::pin(RecordBatchStreamAdapter::new(
                self.0.clone(),
                futures::stream::poll_fn(|_| panic!("on purpose")),
            ))
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_error_and_not_the_end_of_the_rows() {
        let schema = Arc::new(Schema::empty());
        let input = StreamingTableExec::try_new(
            schema.clone(),
            vec![Arc::new(Panicking(schema))],
            None,
            [],
            false,
            None,
        )
        .unwrap();
        let mut batches = guarded(&(Arc::new(input) as Plan), 0, Arc::default()).unwrap();
        let error = Error::from(batches.next().await.unwrap().unwrap_err());
        assert_eq!(
            (error.state.code(), error.message.as_str()),
            ("XX000", "internal error: on purpose")
        );
    }
}
