//! Our own operators, and how a node runs its share of a plan.

mod bits;
mod codec;
pub mod group;
pub mod integers;
pub mod join;
pub mod key_filter;
pub mod ordered;
pub mod pace;
mod rows;
#[cfg(test)]
mod samples;
pub mod scan;
pub mod series;
pub mod sort;
pub mod spill;
pub mod stage;
pub mod window;

use std::sync::Arc;

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
pub use codec::Codec;
use covey_sql::error::{Error, Result};
use covey_storage::container::Containers;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, Partitioning};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::{EmptyRecordBatchStream, ExecutionPlan, PlanProperties};
pub use rows::{BATCH_ROWS, batch, compacted, used_bytes};
use rows::{sliced, slices};

use crate::trace::{Profiles, ReadLog};
use crate::workload::Workload;

pub type Plan = Arc<dyn ExecutionPlan>;

/// What operators need of the node that they run on.
pub struct Host {
    pub containers: Arc<Containers>,
    pub key_filters: key_filter::Slots,
    pub reads: Arc<ReadLog>,
    pub profiles: Arc<Profiles>,
    pub workload: Arc<Workload>,
}

impl Host {
    fn of(context: &TaskContext) -> Result<Arc<Self>> {
        context
            .session_config()
            .get_extension()
            .ok_or_else(|| Error::bug("a task has no host"))
    }
}

/// It holds a batch or two of each input, so its memory is not counted.
fn merged(
    mut inputs: Vec<SendableRecordBatchStream>,
    schema: SchemaRef,
    ordering: &LexOrdering,
) -> Result<SendableRecordBatchStream> {
    if inputs.len() < 2 {
        return Ok(inputs
            .pop()
            .unwrap_or_else(|| Box::pin(EmptyRecordBatchStream::new(schema))));
    }
    let uncounted: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
    let merge = (StreamingMergeBuilder::new()
        .with_streams(inputs)
        .with_schema(schema)
        .with_expressions(ordering))
    .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
    .with_batch_size(BATCH_ROWS)
    .with_reservation(MemoryConsumer::new("Merge").register(&uncounted));
    Ok(merge.build()?)
}

/// NULL counts as false.
fn truths(verdicts: &BooleanArray) -> BooleanBuffer {
    verdicts.nulls().map_or_else(
        || verdicts.values().clone(),
        |nulls| nulls.inner() & verdicts.values(),
    )
}

/// Properties that promise nothing of how rows are ordered or split.
fn plain_properties(schema: SchemaRef, partition_count: usize) -> Arc<PlanProperties> {
    ordered_properties(schema, partition_count, None)
}

fn ordered_properties(
    schema: SchemaRef,
    partition_count: usize,
    ordering: Option<LexOrdering>,
) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partition_count);
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new_with_orderings(schema, ordering),
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// The parts of `ExecutionPlan` that are the same for all our operators. Each has the fields
/// `inputs`, `properties` and `metrics`, and a method `over` that puts it over new inputs.
macro_rules! operator_basics {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn properties(&self) -> &Arc<datafusion::physical_plan::PlanProperties> {
            &self.properties
        }

        fn children(&self) -> Vec<&$crate::operators::Plan> {
            self.inputs.iter().collect()
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &Arc<dyn datafusion::physical_expr::PhysicalExpr>,
            ) -> datafusion::error::Result<
                datafusion::common::tree_node::TreeNodeRecursion,
            >,
        ) -> datafusion::error::Result<datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }

        fn with_new_children(
            self: Arc<Self>,
            inputs: Vec<$crate::operators::Plan>,
        ) -> datafusion::error::Result<$crate::operators::Plan> {
            Ok(self.over(inputs))
        }

        fn metrics(&self) -> Option<datafusion::physical_plan::metrics::MetricsSet> {
            Some(self.metrics.clone_inner())
        }
    };
}
use operator_basics;

macro_rules! display_as_name {
    ($operator:ty) => {
        impl datafusion::physical_plan::DisplayAs for $operator {
            fn fmt_as(
                &self,
                _: datafusion::physical_plan::DisplayFormatType,
                f: &mut std::fmt::Formatter,
            ) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
use display_as_name;
