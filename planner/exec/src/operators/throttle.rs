//! Throttles the input of an operator that does much for each row, such as a nested loop join: it
//! gets no more rows at a time than it can handle in a moment, so that a cancel gets its turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

use super::Plan;
use super::basics::{display_as_name, operator_basics};
use super::rows::batch_stream;

const INITIAL_SLICE_ROWS: usize = 128;
const MIN_SLICE_ROWS: usize = 8;
/// The consumer should take no longer than this over one slice.
const MAX_SLICE_TIME: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct ThrottleExec {
    /// No slice is longer than this, however quick the consumer is.
    pub(super) max_rows: usize,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ThrottleExec {
    pub fn plan(input: Plan) -> Plan {
        Self::with_max_rows(usize::MAX, input)
    }

    pub fn with_max_rows(max_rows: usize, input: Plan) -> Plan {
        let properties = input.properties().clone();
        Arc::new(Self {
            max_rows,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::with_max_rows(self.max_rows, inputs.remove(0))
    }
}

display_as_name!(ThrottleExec);

impl ExecutionPlan for ThrottleExec {
    operator_basics!("Throttle");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let throttle = Throttle {
            input: self.inputs[0].execute(partition, context)?,
            remaining: RecordBatch::new_empty(self.schema()),
            slice_rows: INITIAL_SLICE_ROWS.min(self.max_rows),
            max_rows: self.max_rows,
            last_output_at: None,
        };
        let batches = stream::try_unfold(throttle, |mut throttle| async {
            let slice = throttle.next().await?;
            Ok(slice.map(|slice| (slice, throttle)))
        });
        Ok(batch_stream(self.schema(), batches))
    }
}

struct Throttle {
    input: SendableRecordBatchStream,
    /// These rows of the latest input batch have yet to be output.
    remaining: RecordBatch,
    slice_rows: usize,
    max_rows: usize,
    last_output_at: Option<Instant>,
}

impl Throttle {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.adjust_slice_rows();
        tokio::task::yield_now().await;
        while self.remaining.num_rows() == 0 {
            let Some(batch) = self.input.try_next().await? else {
                return Ok(None);
            };
            self.remaining = batch;
        }
        let row_count = self.remaining.num_rows();
        let length = self.slice_rows.min(row_count);
        let slice = self.remaining.slice(0, length);
        self.remaining = self.remaining.slice(length, row_count - length);
        self.last_output_at = Some(Instant::now());
        Ok(Some(slice))
    }

    /// Sizes the next slice by how long the consumer took over the last.
    fn adjust_slice_rows(&mut self) {
        let Some(last_output_at) = self.last_output_at else {
            return;
        };
        let elapsed = last_output_at.elapsed();
        if elapsed > MAX_SLICE_TIME {
            self.slice_rows = MIN_SLICE_ROWS.max(self.slice_rows / 2);
        } else if elapsed < MAX_SLICE_TIME / 8 && self.remaining.num_rows() > 0 {
            self.slice_rows *= 4;
        }
        self.slice_rows = self.slice_rows.min(self.max_rows);
    }
}
