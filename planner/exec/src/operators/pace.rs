//! Feeds a nested loop no more rows at a time than it can test in a moment, so that a cancel gets its turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

use super::{Plan, display_as_name, operator_basics};

const FIRST_ROWS: usize = 128;
const FEWEST_ROWS: usize = 8;
const MOMENT: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct PaceExec {
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl PaceExec {
    pub fn plan(input: Plan) -> Plan {
        let properties = input.properties().clone();
        Arc::new(Self {
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(inputs.remove(0))
    }
}

display_as_name!(PaceExec);

impl ExecutionPlan for PaceExec {
    operator_basics!("Pace");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (input, rest) = (
            self.inputs[0].execute(partition, context)?,
            RecordBatch::new_empty(self.schema()),
        );
        let pacer = Pacer {
            input,
            rest,
            row_count: FIRST_ROWS,
            given_at: None,
        };
        let batches = stream::try_unfold(pacer, |mut pacer| async {
            Ok(pacer.next().await?.zip(Some(pacer)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

struct Pacer {
    input: SendableRecordBatchStream,
    rest: RecordBatch,
    row_count: usize,
    given_at: Option<Instant>,
}

impl Pacer {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        match self.given_at.map(|at| at.elapsed()) {
            Some(taken) if taken > MOMENT => self.row_count = FEWEST_ROWS.max(self.row_count / 2),
            Some(taken) if taken < MOMENT / 8 && self.rest.num_rows() > 0 => self.row_count *= 4,
            _ => {}
        }
        tokio::task::yield_now().await;
        while self.rest.num_rows() == 0 {
            let Some(batch) = self.input.try_next().await? else {
                return Ok(None);
            };
            self.rest = batch;
        }
        let given = self.rest.slice(0, self.row_count.min(self.rest.num_rows()));
        self.rest = self
            .rest
            .slice(given.num_rows(), self.rest.num_rows() - given.num_rows());
        self.given_at = Some(Instant::now());
        Ok(Some(given))
    }
}
