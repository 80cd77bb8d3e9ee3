//! The parts of DataFusion's `ExecutionPlan` that are the same for all our operators.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, Partitioning, PhysicalExpr};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};

/// Makes properties that promise nothing of how rows are ordered or partitioned.
pub(super) fn plain_properties(schema: SchemaRef, partition_count: usize) -> Arc<PlanProperties> {
    ordered_properties(schema, partition_count, None)
}

/// Makes properties that promise only the order of the rows within each partition.
pub(super) fn ordered_properties(
    schema: SchemaRef,
    partition_count: usize,
    ordering: Option<LexOrdering>,
) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new_with_orderings(schema, ordering),
        Partitioning::UnknownPartitioning(partition_count),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

pub(super) type Visit = Result<TreeNodeRecursion>;
pub(super) type ExprVisitor<'a> = dyn FnMut(&Arc<dyn PhysicalExpr>) -> Visit + 'a;

/// Implements the routine methods of `ExecutionPlan`. The operator must have the fields `inputs`,
/// `properties` and `metrics`, and a method `with_inputs` that makes it anew over other inputs.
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
            _: &mut $crate::operators::basics::ExprVisitor,
        ) -> $crate::operators::basics::Visit {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }

        fn with_new_children(
            self: Arc<Self>,
            inputs: Vec<$crate::operators::Plan>,
        ) -> datafusion::error::Result<$crate::operators::Plan> {
            Ok(self.with_inputs(inputs))
        }

        fn metrics(&self) -> Option<datafusion::physical_plan::metrics::MetricsSet> {
            Some(self.metrics.clone_inner())
        }
    };
}
pub(super) use operator_basics;

/// Implements `DisplayAs` for an operator, which is shown as just its name.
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
pub(super) use display_as_name;
