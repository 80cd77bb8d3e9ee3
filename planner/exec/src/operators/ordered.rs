//! Tells the operator above it how its input is ordered, and hides all else that DataFusion has
//! inferred.
//!
//! DataFusion's top-N, aggregate and window operators skip work if their input claims an ordering,
//! an equality or a constant. Some of its claims are false, so each of those operators stands on
//! this one. It passes rows on untouched.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};

use super::Plan;
use super::basics::{display_as_name, operator_basics, ordered_properties};

#[derive(Debug)]
pub struct OrderedExec {
    /// The rows within each partition are in this order, if there is one.
    pub(super) ordering: Option<LexOrdering>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl OrderedExec {
    pub fn plan(ordering: Option<LexOrdering>, input: Plan) -> Plan {
        let partition_count = input.output_partitioning().partition_count();
        let properties = ordered_properties(input.schema(), partition_count, ordering.clone());
        Arc::new(Self {
            ordering,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.ordering.clone(), inputs.remove(0))
    }
}

display_as_name!(OrderedExec);

impl ExecutionPlan for OrderedExec {
    operator_basics!("Ordered");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.inputs[0].execute(partition, context)
    }
}
