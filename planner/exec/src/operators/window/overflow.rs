//! A window partition that does not fit in memory. An aggregate of all of it is summed up as its rows are written out.

use std::sync::Arc;

use arrow::array::RecordBatch;
use covey_sql::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::scalar::ScalarValue;

use crate::operators::spill::SpillFile;

/// A plain one starts with its partition, and those that come to this operator end with it.
pub(super) fn whole_aggregate(call: &Arc<dyn WindowExpr>) -> Option<&AggregateFunctionExpr> {
    call.as_any()
        .downcast_ref()
        .map(PlainAggregateWindowExpr::get_aggregate_expr)
}

pub(super) struct Overflow {
    call: Arc<dyn WindowExpr>,
    total: Box<dyn Accumulator>,
    file: SpillFile,
}

impl Overflow {
    /// `None` if the call needs the rows themselves.
    pub(super) fn of(call: &Arc<dyn WindowExpr>, file: SpillFile) -> Result<Option<Self>> {
        let total = whole_aggregate(call)
            .map(AggregateFunctionExpr::create_accumulator)
            .transpose()?;
        Ok(total.map(|total| Self {
            call: call.clone(),
            total,
            file,
        }))
    }

    pub(super) fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        self.total.update_batch(&self.call.evaluate_args(rows)?)?;
        self.file.write(rows)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.total.size()
    }

    /// The rows, and the result for each of them.
    pub(super) fn finish(mut self) -> Result<(SendableRecordBatchStream, ScalarValue)> {
        Ok((self.file.read()?, self.total.evaluate()?))
    }
}
