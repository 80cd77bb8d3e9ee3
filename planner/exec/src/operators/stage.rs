//! Runs one stage of a plan with the memory and the threads of its statement's resource pool.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use covey_sql::error::Error;
use covey_sql::interrupt::{Scope, is_in_statement, watched};
use covey_storage::ids::ObjectId;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::proto::ExecutionPlanEncodeCtx;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::abandonment::Readers;
use super::basics::{display_as_name, operator_basics, plain_properties};
use super::rows::{batch_stream, with_compact_nested_columns};
use super::stage_codec::encode_stage;
use super::{Host, Plan};
use crate::peer::Peer;
use crate::trace::{RequestId, StageId};

/// A stage is the part of a plan that runs between two crossings of the network, or at the
/// initiator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub id: StageId,
    /// Each task runs on one of these nodes. Only the initiator needs to know which.
    #[serde(skip)]
    pub nodes: Vec<Peer>,
    /// Whether the stage calls a function that waits. Such a stage runs on a Tokio task of its own,
    /// so that the wait does not keep its session from stopping.
    pub may_block: bool,
    pub request: Option<RequestId>,
    pub pool: ObjectId,
}

/// This operator is the root of a stage.
#[derive(Debug)]
pub struct StageExec {
    pub stage: Stage,
    readers: Arc<Readers>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StageExec {
    pub fn plan(stage: Stage, input: Plan) -> Plan {
        let partition_count = input.output_partitioning().partition_count();
        let properties = plain_properties(input.schema(), partition_count);
        Arc::new(Self {
            stage,
            readers: Readers::new(partition_count),
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// Finds the stage at the root of a plan, or just below the operator that repartitions its
    /// rows.
    pub fn at_top_of(plan: &Plan) -> Option<&Self> {
        plan.downcast_ref()
            .or_else(|| plan.children().first()?.downcast_ref())
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.stage.clone(), inputs.remove(0))
    }

    /// Makes the context of the stage's operators, which charges their memory to its pool.
    fn inner_context(&self, host: &Host, outer: &TaskContext) -> Arc<TaskContext> {
        let mut runtime = outer.runtime_env().as_ref().clone();
        runtime.memory_pool = host.workload.memory(self.stage.pool, self.stage.request);
        // The plan has been decoded, so the four maps of functions can be empty.
        Arc::new(TaskContext::new(
            outer.task_id(),
            outer.session_id(),
            outer.session_config().clone(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            runtime.into(),
        ))
    }

    fn execute_input(
        &self,
        host: &Host,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = &self.inputs[0];
        let runtime = match host.workload.runtime(self.stage.pool) {
            Some(runtime) => runtime.clone(),
            // A reader that is busy polling could not notice that its rows are no longer wanted.
            // Only the session has other ways to be told.
            None if self.stage.may_block || !is_in_statement() => Handle::current(),
            None => return execute_guarded(input, partition, context),
        };
        Ok(execute_on(&runtime, input.clone(), partition, context))
    }
}

/// Executes a plan so that a panic becomes an error, which the consumer would otherwise take for
/// the end of the rows. Every error becomes one of ours, which keeps its SQLSTATE across the
/// network.
fn execute_guarded(
    plan: &Plan,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| plan.execute(partition, context)));
    let batches = outcome.map_err(Error::from_panic)??;
    let guarded = AssertUnwindSafe(batches).catch_unwind().map(|outcome| {
        let batch = outcome.map_err(Error::from_panic)?;
        Ok(batch.map_err(Error::from)?)
    });
    Ok(batch_stream(plan.schema(), guarded))
}

/// Executes a plan on a task of the given runtime. The tasks that its operators start are on that
/// runtime too.
fn execute_on(
    runtime: &Handle,
    plan: Plan,
    partition: usize,
    context: Arc<TaskContext>,
) -> SendableRecordBatchStream {
    let mut receiver = RecordBatchReceiverStream::builder(plan.schema(), 1);
    let sender = receiver.tx();
    let forward = async move {
        let mut batches = execute_guarded(&plan, partition, context)?;
        while let Some(batch) = batches.try_next().await? {
            if sender.send(Ok(batch)).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    receiver.spawn_on(forward, runtime);
    receiver.build()
}

display_as_name!(StageExec);

impl ExecutionPlan for StageExec {
    operator_basics!("Stage");

    fn try_to_proto(&self, _: &ExecutionPlanEncodeCtx) -> Result<Option<PhysicalPlanNode>> {
        encode_stage(self.with_inputs(self.inputs.clone())).map(Some)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let row_count = MetricBuilder::new(&self.metrics).output_rows(partition);
        let elapsed = MetricBuilder::new(&self.metrics).elapsed_compute(partition);
        let host = Host::from_context(&context)?;
        let mut measured_until = Instant::now();
        if let Some(request) = self.stage.request {
            host.profiles
                .add_run(request, self.stage.id, row_count.clone(), elapsed.clone());
        }
        let context = self.inner_context(&host, &context);
        let reader = self.readers.add();
        let watch = self.readers.watch();
        let execute = || self.execute_input(&host, partition, context);
        let mut batches = watched(Scope::Stage, &watch, execute)?;
        // Stage 0 is the initiator's own, whose rows cross no exchange.
        if self.stage.id.number != 0 {
            batches = with_compact_nested_columns(batches);
        }
        let mut batches = batches.fuse();
        let measured = stream::poll_fn(move |waker| {
            let _held = &reader;
            let poll = watched(Scope::Stage, &watch, || batches.poll_next_unpin(waker));
            let next = std::task::ready!(poll);
            let now = Instant::now();
            elapsed.add_duration(now - measured_until);
            measured_until = now;
            if let Some(Ok(batch)) = &next {
                row_count.add(batch.num_rows());
            }
            next.into()
        });
        Ok(batch_stream(self.schema(), measured))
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
            batch_stream(self.0.clone(), stream::poll_fn(|_| panic!("on purpose")))
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_error_and_not_the_end_of_the_rows() {
        let schema = Arc::new(Schema::empty());
        let partition = Arc::new(Panicking(schema.clone()));
        let input = StreamingTableExec::try_new(schema, vec![partition], None, [], false, None);
        let input: Plan = Arc::new(input.unwrap());

        let mut batches = execute_guarded(&input, 0, Arc::default()).unwrap();

        let error = Error::from(batches.next().await.unwrap().unwrap_err());
        assert_eq!(error.state.code(), "XX000");
        assert_eq!(error.message, "internal error: on purpose");
    }
}
