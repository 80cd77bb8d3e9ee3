//! Runs a window function that needs the whole of each window partition. It holds one of those at a time, where
//! DataFusion's operator holds all of its input, and it counts that memory.

mod gatherer;
mod overflow;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{TryStreamExt, stream};
use gatherer::Gatherer;

use super::{Plan, display_as_name, operator_basics, plain_properties, slices};

/// Its input is sorted by the function's keys.
#[derive(Debug)]
pub struct WindowExec {
    call: Arc<dyn WindowExpr>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    pub fn plan(call: Arc<dyn WindowExpr>, input: Plan) -> Result<Plan> {
        let schema = Self::model_of(&call, &input)?.schema();
        Ok(Self::of(call, schema, input))
    }

    fn of(call: Arc<dyn WindowExpr>, schema: SchemaRef, input: Plan) -> Plan {
        let partition_count = input.output_partitioning().partition_count();
        let properties = plain_properties(schema, partition_count);
        Arc::new(Self {
            call,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn model_of(call: &Arc<dyn WindowExpr>, input: &Plan) -> Result<Plan> {
        Ok(Arc::new(WindowAggExec::try_new(
            vec![call.clone()],
            Arc::new(EmptyExec::new(input.schema())),
            true,
        )?))
    }

    /// The operator that this one stands in for, without the plan below it.
    pub(super) fn bare_model(&self) -> Result<Plan> {
        Self::model_of(&self.call, &self.inputs[0])
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::of(self.call.clone(), self.schema(), inputs.remove(0))
    }
}

display_as_name!(WindowExec);

impl ExecutionPlan for WindowExec {
    operator_basics!("Window");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let (input, metrics) = (
            self.inputs[0].execute(partition, context.clone())?,
            BaselineMetrics::new(&self.metrics, partition),
        );
        let gatherer = Gatherer::new(self.call.clone(), self.schema(), input, &context, metrics)?;
        let batches = stream::try_unfold(gatherer, |mut gatherer| async {
            datafusion::error::Result::<_>::Ok(
                gatherer.next().await?.map(slices).zip(Some(gatherer)),
            )
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.try_flatten(),
        )))
    }
}
