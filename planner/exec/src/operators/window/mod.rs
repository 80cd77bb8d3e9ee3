//! Runs a window function that needs the whole of each window partition.
//!
//! The operator holds one window partition at a time, where DataFusion's holds all of its input,
//! and it counts that memory.

mod evaluator;
mod spill;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{TryStreamExt, stream};

use self::evaluator::Evaluator;
use super::Plan;
use super::basics::{display_as_name, operator_basics, plain_properties};
use super::rows::{batch_stream, slices};

/// The input of this operator must be sorted by the keys of its window.
#[derive(Debug)]
pub struct WindowExec {
    pub call: Arc<dyn WindowExpr>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    pub fn plan(call: Arc<dyn WindowExpr>, input: Plan) -> Result<Plan> {
        let schema = model(&call, &input)?.schema();
        Ok(Self::with_schema(call, schema, input))
    }

    fn with_schema(call: Arc<dyn WindowExpr>, schema: SchemaRef, input: Plan) -> Plan {
        let partition_count = input.output_partitioning().partition_count();
        let properties = plain_properties(schema, partition_count);
        Arc::new(Self {
            call,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// Gives the model without the plan below it, to be sent to another node.
    pub(super) fn bare_model(&self) -> Result<Plan> {
        model(&self.call, &self.inputs[0])
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::with_schema(self.call.clone(), self.schema(), inputs.remove(0))
    }
}

/// Makes DataFusion's operator, which ours stands in for, over an empty input of the same schema.
fn model(call: &Arc<dyn WindowExpr>, input: &Plan) -> Result<Plan> {
    let empty_input = Arc::new(EmptyExec::new(input.schema()));
    let model = WindowAggExec::try_new(vec![call.clone()], empty_input, true)?;
    Ok(Arc::new(model))
}

display_as_name!(WindowExec);

impl ExecutionPlan for WindowExec {
    operator_basics!("Window");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let input = self.inputs[0].execute(partition, context.clone())?;
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let evaluator = Evaluator::new(self.call.clone(), self.schema(), input, &context, metrics)?;
        let batches = stream::try_unfold(evaluator, |mut evaluator| async {
            let rows = evaluator.next().await?;
            Ok::<_, DataFusionError>(rows.map(|rows| (rows, evaluator)))
        });
        let batches = batches.map_ok(slices).try_flatten();
        Ok(batch_stream(self.schema(), batches))
    }
}
