//! Sums up rows by their keys. It runs DataFusion's accumulators, and finds each row's group in a table of our own.
//!
//! That table works a column at a time, and loads a batch's slots together. A partial aggregate keeps it small.
//! A final one that outgrows its memory deals its groups among files, and then sums up each of those.

mod grouper;
mod keys;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use covey_sql::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, ExecutionPlanProperties, InputOrderMode, PlanProperties,
    ReplaceChildrenOptions,
};
use futures::{TryStreamExt, stream};
use grouper::Grouper;

use super::{Plan, display_as_name, operator_basics, plain_properties, sliced};

#[derive(Debug)]
pub struct GroupExec {
    /// The operator that this one stands in for. It is never run, and its input may be out of date.
    model: Arc<AggregateExec>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// What a plan sums up, whichever operator does it.
pub fn aggregate_of(plan: &Plan) -> Option<&AggregateExec> {
    plan.downcast_ref::<GroupExec>()
        .map(|exec| &*exec.model)
        .or_else(|| plan.downcast_ref())
}

impl GroupExec {
    /// Gives the model itself if that needs no table, or has a key or a call that ours cannot take.
    pub fn replacing(model: AggregateExec) -> Plan {
        let (schema, key_count) = (model.schema(), model.group_expr().expr().len());
        let is_suited = key_count > 0
            && *model.input_order_mode() == InputOrderMode::Linear
            && schema.fields()[..key_count]
                .iter()
                .all(|key| keys::is_supported(key.data_type()))
            && model
                .aggr_expr()
                .iter()
                .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
        let input = model.input().clone();
        if is_suited {
            Self::plan(Arc::new(model), input)
        } else {
            Arc::new(model)
        }
    }

    pub(super) fn plan(model: Arc<AggregateExec>, input: Plan) -> Plan {
        let properties = plain_properties(
            model.schema(),
            input.output_partitioning().partition_count(),
        );
        Arc::new(Self {
            model,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The model without the plan below it.
    pub(super) fn bare_model(&self) -> Result<Plan> {
        let input: Plan = Arc::new(EmptyExec::new(self.inputs[0].schema()));
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        Ok(self.model.clone().replace_children(vec![input], options)?)
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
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
        let grouper = Grouper::new(
            self.model.clone(),
            input,
            &context,
            BaselineMetrics::new(&self.metrics, partition),
        )?;
        let batches = stream::try_unfold(grouper, |mut grouper| async {
            let batches = grouper
                .next()
                .await?
                .map(|batches| stream::iter(batches.into_iter().map(Ok)));
            datafusion::error::Result::<_>::Ok(batches.zip(Some(grouper)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.try_flatten(),
        )))
    }
}
