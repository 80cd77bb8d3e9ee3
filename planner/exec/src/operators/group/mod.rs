//! Hash aggregation. It runs DataFusion's accumulators, and finds each row's group in a hash table
//! of our own.
//!
//! That table works a column at a time, and loads a batch's slots together. A partial aggregate
//! keeps it small. A final one that outgrows its memory partitions its groups among files, and then
//! aggregates each of those.

mod direct;
mod grouper;
mod keys;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use covey_sql::error::Result;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, ExecutionPlanProperties, InputOrderMode, PlanProperties,
    ReplaceChildrenOptions,
};
use futures::{TryStreamExt, stream};

use self::grouper::Grouper;
use super::Plan;
use super::basics::{display_as_name, operator_basics, plain_properties};
use super::rows::{batch_stream, sliced};

#[derive(Debug)]
pub struct GroupExec {
    /// The model is DataFusion's operator, which this one stands in for. It is never run, and its
    /// input may be out of date.
    model: Arc<AggregateExec>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// Describes the aggregation at the root of a plan, whether our operator or DataFusion's runs it.
pub fn aggregate_of(plan: &Plan) -> Option<&AggregateExec> {
    match plan.downcast_ref::<GroupExec>() {
        Some(exec) => Some(&exec.model),
        None => plan.downcast_ref(),
    }
}

/// Says whether an aggregate needs a hash table, and has only keys and calls that ours can take.
fn can_replace(model: &AggregateExec) -> bool {
    let key_count = model.group_expr().expr().len();
    let needs_table = key_count > 0 && *model.input_order_mode() == InputOrderMode::Linear;
    needs_table
        && model.schema().fields()[..key_count]
            .iter()
            .all(|key| keys::is_supported(key.data_type()))
        && model
            .aggr_expr()
            .iter()
            .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
}

impl GroupExec {
    /// Gives our operator instead of DataFusion's where it can, and otherwise the model itself.
    pub fn replacing(model: AggregateExec) -> Plan {
        if !can_replace(&model) {
            return Arc::new(model);
        }
        let input = model.input().clone();
        Self::plan(Arc::new(model), input)
    }

    pub(super) fn plan(model: Arc<AggregateExec>, input: Plan) -> Plan {
        let partition_count = input.output_partitioning().partition_count();
        let properties = plain_properties(model.schema(), partition_count);
        Arc::new(Self {
            model,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// Gives the model without the plan below it, to be sent to another node.
    pub(super) fn bare_model(&self) -> Result<Plan> {
        let input: Plan = Arc::new(EmptyExec::new(self.inputs[0].schema()));
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        Ok(self.model.clone().replace_children(vec![input], options)?)
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.model.clone(), inputs.remove(0))
    }
}

display_as_name!(GroupExec);

impl ExecutionPlan for GroupExec {
    operator_basics!("Group");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let input = sliced(self.inputs[0].execute(partition, context.clone())?);
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let grouper = Grouper::new(self.model.clone(), input, &context, metrics)?;
        let batches = stream::try_unfold(grouper, |mut grouper| async {
            let batches = grouper.next().await?;
            Ok::<_, DataFusionError>(batches.map(|batches| (batches, grouper)))
        });
        let batches = batches
            .map_ok(|batches| stream::iter(batches.into_iter().map(Ok)))
            .try_flatten();
        Ok(batch_stream(self.schema(), batches))
    }
}
