//! Spills a window partition that does not fit in memory. That works for an aggregate of the whole
//! partition, which is computed as the rows are written out.

use std::sync::Arc;

use arrow::array::RecordBatch;
use covey_sql::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::scalar::ScalarValue;

use crate::operators::spill::SpillFile;

/// Finds the function of a call that aggregates its whole partition. The frame of DataFusion's
/// plain aggregate starts with the partition, and those that come to this operator end with it.
pub(super) fn whole_partition_aggregate(
    call: &Arc<dyn WindowExpr>,
) -> Option<&AggregateFunctionExpr> {
    call.as_any()
        .downcast_ref()
        .map(PlainAggregateWindowExpr::get_aggregate_expr)
}

pub(super) struct PartitionWriter {
    call: Arc<dyn WindowExpr>,
    accumulator: Box<dyn Accumulator>,
    file: SpillFile,
}

pub(super) struct SpilledPartition {
    pub(super) rows: SendableRecordBatchStream,
    /// Every row of the partition has this result.
    pub(super) result: ScalarValue,
}

impl PartitionWriter {
    /// Returns `None` if the call needs all the rows in memory.
    pub(super) fn new(call: &Arc<dyn WindowExpr>, file: SpillFile) -> Result<Option<Self>> {
        let Some(function) = whole_partition_aggregate(call) else {
            return Ok(None);
        };
        Ok(Some(Self {
            call: call.clone(),
            accumulator: function.create_accumulator()?,
            file,
        }))
    }

    pub(super) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let args = self.call.evaluate_args(rows)?;
        self.accumulator.update_batch(&args)?;
        self.file.write(rows)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.accumulator.size()
    }

    pub(super) fn finish(mut self) -> Result<SpilledPartition> {
        Ok(SpilledPartition {
            rows: self.file.read()?,
            result: self.accumulator.evaluate()?,
        })
    }
}
