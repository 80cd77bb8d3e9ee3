//! `generate_series`, for each input row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type, IntervalMonthDayNanoType, Schema, SchemaRef};
use covey_storage::values::Interval;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{TryStreamExt, stream};

use super::{BATCH_ROWS, Plan, display_as_name, operator_basics, plain_properties};
use crate::error::{Result, bail};
use crate::functions::datetime::add_interval;

/// The input's last three columns are the start, stop and step. The value takes their place.
#[derive(Debug)]
pub(crate) struct SeriesExec {
    pub(crate) value_name: String,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SeriesExec {
    pub(crate) fn plan(value_name: String, input: Plan) -> Plan {
        let mut fields = input.schema().fields().to_vec();
        let start = fields.split_off(fields.len() - 3).remove(0);
        fields.push(Arc::new(Field::new(&value_name, start.data_type().clone(), false)));
        let properties = plain_properties(Arc::new(Schema::new(fields)), input.output_partitioning().partition_count());
        Arc::new(Self { value_name, inputs: vec![input], properties, metrics: ExecutionPlanMetricsSet::new() })
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.value_name.clone(), inputs.remove(0))
    }
}

display_as_name!(SeriesExec);

impl ExecutionPlan for SeriesExec {
    operator_basics!("Series");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let (schema, row_count) = (self.schema(), MetricBuilder::new(&self.metrics).output_rows(partition));
        let expand = move |batch| {
            let mut expansion = Expansion { batch, schema: schema.clone(), row: 0, next: None };
            stream::iter(std::iter::from_fn(move || expansion.next_batch().map_err(Into::into).transpose()))
        };
        let batches = self.inputs[0].execute(partition, context)?.map_ok(expand).try_flatten();
        let batches = batches.inspect_ok(move |batch: &RecordBatch| row_count.add(batch.num_rows()));
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}

struct Expansion {
    batch: RecordBatch,
    schema: SchemaRef,
    row: usize,
    /// Where the row's series stopped when the last batch was full.
    next: Option<i128>,
}

fn number(array: &ArrayRef, row: usize) -> Result<i128> {
    Ok(match array.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => decimals.value(row),
        None => cast(&array.slice(row, 1), &DataType::Int64)?.as_primitive::<Int64Type>().value(0).into(),
    })
}

impl Expansion {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (carried, args) = self.batch.columns().split_at(self.batch.num_columns() - 3);
        let (mut rows, mut values) = (Vec::new(), Vec::new());
        while self.row < self.batch.num_rows() && values.len() < BATCH_ROWS {
            let row = self.row;
            if args.iter().all(|arg| arg.is_valid(row)) {
                let interval = args[2]
                    .as_primitive_opt::<IntervalMonthDayNanoType>()
                    .map(|steps| Interval::from(steps.value(row)));
                let step = interval.map_or_else(|| number(&args[2], row), |interval| Ok(interval.span_micros()))?;
                if step == 0 {
                    bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
                }
                let stop = number(&args[1], row)?;
                let is_within = |value: &i128| if step > 0 { *value <= stop } else { *value >= stop };
                self.next = Some(self.next.map_or_else(|| number(&args[0], row), Ok)?).filter(is_within);
                while let Some(value) = self.next.filter(|_| values.len() < BATCH_ROWS) {
                    rows.push(row as u32);
                    values.push(value);
                    self.next = match interval {
                        Some(interval) => Some(add_interval(value as i64, interval)?.into()),
                        None => value.checked_add(step),
                    }
                    .filter(is_within);
                }
            }
            self.row += usize::from(self.next.is_none());
        }
        if values.is_empty() {
            return Ok(None);
        }
        let values: ArrayRef = match args[0].data_type() {
            decimal @ DataType::Decimal128(..) => {
                Arc::new(Decimal128Array::from(values).with_data_type(decimal.clone()))
            }
            other => cast(&Int64Array::from_iter_values(values.into_iter().map(|value| value as i64)), other)?,
        };
        let rows = UInt32Array::from(rows);
        let columns =
            carried.iter().map(|column| take(column, &rows, None)).chain([Ok(values)]).collect::<Result<_, _>>()?;
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}
