//! Merges sorted streams of rows into one.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::EmptyRecordBatchStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;

use super::BATCH_ROWS;

/// A merge holds only a batch or two of each input, so its memory is not counted.
pub(super) fn merge_sorted(
    mut inputs: Vec<SendableRecordBatchStream>,
    schema: SchemaRef,
    ordering: &LexOrdering,
) -> Result<SendableRecordBatchStream> {
    match inputs.len() {
        0 => return Ok(Box::pin(EmptyRecordBatchStream::new(schema))),
        1 => return Ok(inputs.remove(0)),
        _ => {}
    }
    let uncounted: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
    let merge = StreamingMergeBuilder::new()
        .with_streams(inputs)
        .with_schema(schema)
        .with_expressions(ordering)
        .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
        .with_batch_size(BATCH_ROWS)
        .with_reservation(MemoryConsumer::new("Merge").register(&uncounted));
    Ok(merge.build()?)
}
