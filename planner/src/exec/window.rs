//! Runs a window function that needs the whole of each window partition. It holds one of those at a time, where
//! DataFusion's operator holds all of its input, and it counts that memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, concat_batches, partition};
use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{TryStreamExt, stream};
use itertools::Itertools;

use super::spill::used_bytes;
use super::{Plan, batch, display_as_name, operator_basics, ordered_properties, slices};
use crate::error::Result;

/// For each row that is held: its place in a joined batch, and its result.
const RESULT_BYTES: usize = 64;

/// Its input is sorted by the function's keys.
#[derive(Debug)]
pub(crate) struct WindowExec {
    call: Arc<dyn WindowExpr>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    pub(crate) fn plan(call: Arc<dyn WindowExpr>, input: Plan) -> Result<Plan> {
        let schema = Self::model_of(&call, &input)?.schema();
        Ok(Self::of(call, schema, input))
    }

    fn of(call: Arc<dyn WindowExpr>, schema: SchemaRef, input: Plan) -> Plan {
        let partition_count = input.output_partitioning().partition_count();
        let properties = ordered_properties(schema, partition_count, input.output_ordering().cloned());
        Arc::new(Self { call, inputs: vec![input], properties, metrics: ExecutionPlanMetricsSet::new() })
    }

    fn model_of(call: &Arc<dyn WindowExpr>, input: &Plan) -> Result<Plan> {
        Ok(Arc::new(WindowAggExec::try_new(vec![call.clone()], Arc::new(EmptyExec::new(input.schema())), true)?))
    }

    /// The operator that this one stands in for, without the plan below it.
    pub(super) fn bare_model(&self) -> Result<Plan> {
        Self::model_of(&self.call, &self.inputs[0])
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::of(self.call.clone(), self.schema(), inputs.remove(0))
    }
}

display_as_name!(WindowExec);

impl ExecutionPlan for WindowExec {
    operator_basics!("Window");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let gatherer = Gatherer {
            call: self.call.clone(),
            schema: self.schema(),
            memory: MemoryConsumer::new("Window").register(context.memory_pool()),
            metrics: BaselineMetrics::new(&self.metrics, partition),
            input: Some(self.inputs[0].execute(partition, context)?),
            held: Vec::new(),
        };
        let batches = stream::try_unfold(gatherer, |mut gatherer| async {
            datafusion::error::Result::<_>::Ok(gatherer.next().await?.map(slices).zip(Some(gatherer)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }
}

struct Gatherer {
    call: Arc<dyn WindowExpr>,
    schema: SchemaRef,
    memory: MemoryReservation,
    metrics: BaselineMetrics,
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    /// They end within a window partition.
    held: Vec<RecordBatch>,
}

impl Gatherer {
    /// Whole window partitions, with their results.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.memory.free();
        while let Some(input) = &mut self.input {
            let Some(rows) = input.try_next().await? else {
                self.input = None;
                break;
            };
            self.memory.try_grow(2 * used_bytes(&rows) + rows.num_rows() * RESULT_BYTES)?;
            let Some(last) = self.window_partitions(&rows)?.pop() else { continue };
            if last.start > 0 {
                self.held.push(rows.slice(0, last.start));
                let whole = std::mem::replace(&mut self.held, vec![rows.slice(last.start, last.len())]);
                return self.evaluate(whole);
            }
            // A partition may end just where a batch does.
            let ended = match self.held.last() {
                Some(before) => {
                    let seam = [before.slice(before.num_rows() - 1, 1), rows.slice(0, 1)];
                    self.window_partitions(&concat_batches(rows.schema_ref(), &seam)?)?.len() > 1
                }
                None => false,
            };
            if ended {
                let whole = std::mem::replace(&mut self.held, vec![rows]);
                return self.evaluate(whole);
            }
            self.held.push(rows);
        }
        let whole = std::mem::take(&mut self.held);
        self.evaluate(whole)
    }

    fn window_partitions(&self, rows: &RecordBatch) -> Result<Vec<std::ops::Range<usize>>> {
        let keys = self.call.partition_by().iter().map(|key| key.evaluate(rows)?.into_array(rows.num_rows()));
        let keys: Vec<ArrayRef> = keys.try_collect()?;
        Ok(match rows.num_rows() {
            0 => Vec::new(),
            all if keys.is_empty() => Vec::from_iter(Some(0..all)),
            _ => partition(&keys)?.ranges(),
        })
    }

    fn evaluate(&self, batches: Vec<RecordBatch>) -> Result<Option<RecordBatch>> {
        let (_timer, Some(first)) = (self.metrics.elapsed_compute().timer(), batches.first()) else { return Ok(None) };
        let rows = concat_batches(first.schema_ref(), &batches)?;
        drop(batches);
        let of_partition = |range: std::ops::Range<usize>| self.call.evaluate(&rows.slice(range.start, range.len()));
        let results: Vec<_> = self.window_partitions(&rows)?.into_iter().map(of_partition).try_collect()?;
        let result = concat(&results.iter().map(AsRef::as_ref).collect_vec())?;
        self.metrics.record_output(rows.num_rows());
        batch(&self.schema, [rows.columns(), &[result]].concat(), rows.num_rows()).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use arrow::compute::SortOptions;
    use datafusion::functions_aggregate::sum::sum_udaf;
    use datafusion::logical_expr::WindowFrame;
    use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
    use datafusion::physical_plan::windows::create_window_expr;
    use proptest::prelude::*;

    use super::*;
    use crate::error::Error;
    use crate::exec::samples::{NAMES, Row, column, limited, run, table};
    use crate::exec::sort::SortExec;

    fn summed(rows: &[Row], keys: &[usize]) -> (Arc<dyn WindowExpr>, Plan) {
        let (input, keys) = (table(rows, 1), keys.iter().map(|&key| column(key)).collect_vec());
        let (function, frame) = (sum_udaf().into(), Arc::new(WindowFrame::new(None)));
        let call = create_window_expr(
            &function,
            "total".into(),
            &[column(1)],
            &keys,
            &[],
            frame,
            input.schema(),
            false,
            false,
            None,
        );
        let ordering = LexOrdering::new(keys.into_iter().map(|key| PhysicalSortExpr::new(key, SortOptions::default())));
        (call.unwrap(), ordering.map_or(input.clone(), |ordering| SortExec::plan(ordering, input)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 60, ..Default::default() })]

        #[test]
        fn it_gives_the_rows_of_datafusions_window(
            rows in prop::collection::vec((prop::option::weighted(0.9, -9..9), prop::option::weighted(0.9, 0..3)), 0..900),
            keys in prop::sample::subsequence(Vec::from_iter(0..NAMES.len()), 0..3),
        ) {
            let (call, input) = summed(&rows, &keys);
            let theirs = Arc::new(WindowAggExec::try_new(vec![call.clone()], input.clone(), true)?);
            prop_assert!(run(WindowExec::plan(call, input)?, limited(usize::MAX))? == run(theirs, limited(usize::MAX))?);
        }
    }

    #[test]
    fn only_one_window_partition_must_fit_the_memory_pool() {
        let rows = (0..3000).map(|row| (Some(row / 150), None)).collect_vec();
        let run_by = |keys| run(WindowExec::plan(summed(&rows, keys).0, table(&rows, 1)).unwrap(), limited(1 << 17));
        assert_eq!(run_by(&[0]).unwrap().len(), 3000);
        assert_eq!(Error::from(run_by(&[]).unwrap_err()).state.code(), "53200");
    }
}
