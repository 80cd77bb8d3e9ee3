//! Evaluates set-returning functions, which make any number of rows from each input row.

mod cursors;
mod generator;
mod runs;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use covey_sql::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use self::cursors::Cursors;
pub use self::generator::Generator;
use self::runs::Runs;
use super::Plan;
use super::basics::{display_as_name, operator_basics, plain_properties};
use super::width::{max_copied_bytes, rows_per_batch};

/// The last columns of this operator's input are the arguments of its generators. In its output,
/// one column for each generator replaces them.
#[derive(Debug)]
pub struct SeriesExec {
    /// Each generator comes with the name of its column.
    pub values: Vec<(Generator, String)>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SeriesExec {
    pub fn plan(values: Vec<(Generator, String)>, input: Plan) -> Plan {
        let input_schema = input.schema();
        let columns = InputColumns::split(input_schema.fields(), &generators(&values));
        let mut fields = columns.carried.to_vec();
        for ((_, name), args) in values.iter().zip(columns.args) {
            fields.push(Arc::new(Field::new(name, generated_type(args), true)));
        }
        let partition_count = input.output_partitioning().partition_count();
        let properties = plain_properties(Arc::new(Schema::new(fields)), partition_count);
        Arc::new(Self {
            values,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.values.clone(), inputs.remove(0))
    }
}

fn generators(values: &[(Generator, String)]) -> Vec<Generator> {
    values.iter().map(|(generator, _)| *generator).collect()
}

fn generated_type(args: &[FieldRef]) -> DataType {
    match args.first().map(|first| first.data_type()) {
        None => DataType::Int64,
        Some(DataType::List(member)) => member.data_type().clone(),
        Some(other) => other.clone(),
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
        let schema = self.schema();
        let row_count = MetricBuilder::new(&self.metrics).output_rows(partition);
        let generators = generators(&self.values);
        let batches = self.inputs[0]
            .execute(partition, context)?
            .map(move |input| -> datafusion::error::Result<_> {
                Ok(Expansion::new(input?, &schema, &generators)?.into_stream())
            })
            .try_flatten()
            .inspect_ok(move |batch| row_count.add(batch.num_rows()));
        let batches = RecordBatchStreamAdapter::new(self.schema(), batches);
        Ok(Box::pin(cooperative(batches)))
    }
}

/// The fields or the arrays of the input, divided by their purpose.
struct InputColumns<'a, T> {
    /// These columns are repeated in each row that is generated.
    carried: &'a [T],
    /// Each generator has a list of arguments.
    args: Vec<&'a [T]>,
}

impl<'a, T> InputColumns<'a, T> {
    fn split(columns: &'a [T], generators: &[Generator]) -> Self {
        let mut carried = columns;
        let mut args = Vec::new();
        for generator in generators.iter().rev() {
            let (before, last) = carried.split_at(carried.len() - generator.arg_count());
            carried = before;
            args.push(last);
        }
        args.reverse();
        Self { carried, args }
    }
}

/// An expansion makes the output batches of one input batch.
struct Expansion {
    input: RecordBatch,
    schema: SchemaRef,
    generators: Vec<Generator>,
    method: Method,
    max_batch_rows: usize,
    /// An input row that fills many batches is copied for only the first of them.
    last_repetition: Option<Repetition>,
}

enum Method {
    Runs(Box<Runs>),
    Cursors(Cursors),
}

/// The carried columns of a full batch that comes from a single input row.
struct Repetition {
    input_row: u32,
    columns: Vec<ArrayRef>,
}

impl Expansion {
    fn new(input: RecordBatch, schema: &SchemaRef, generators: &[Generator]) -> Result<Self> {
        let columns = InputColumns::split(input.columns(), generators);
        let method = match Runs::new(generators, &columns.args)? {
            Some(runs) => Method::Runs(Box::new(runs)),
            None => Method::Cursors(Cursors::new(input.num_rows())),
        };
        let max_batch_rows = rows_per_batch(max_copied_bytes(columns.carried));
        Ok(Self {
            input,
            schema: schema.clone(),
            generators: generators.to_vec(),
            method,
            max_batch_rows,
            last_repetition: None,
        })
    }

    fn into_stream(mut self) -> impl Stream<Item = datafusion::error::Result<RecordBatch>> {
        let next = move || self.next_batch().map_err(Into::into).transpose();
        stream::iter(std::iter::from_fn(next))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let generated = match &mut self.method {
            Method::Runs(runs) => runs.next_rows(self.max_batch_rows)?,
            Method::Cursors(cursors) => {
                let args = InputColumns::split(self.input.columns(), &self.generators).args;
                cursors.next_rows(&self.generators, &args, self.max_batch_rows)?
            }
        };
        if generated.input_rows.is_empty() {
            return Ok(None);
        }
        let mut columns = self.carried_columns(generated.input_rows)?;
        columns.extend(generated.columns);
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }

    fn carried_columns(&mut self, input_rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        let input_row = input_rows[0];
        let fills_batch = input_rows.get(self.max_batch_rows - 1) == Some(&input_row);
        if fills_batch
            && let Some(repetition) = &self.last_repetition
            && repetition.input_row == input_row
        {
            return Ok(repetition.columns.clone());
        }
        let carried = InputColumns::split(self.input.columns(), &self.generators).carried;
        let columns = take_arrays(carried, &UInt32Array::from(input_rows), None)?;
        if fills_batch {
            self.last_repetition = Some(Repetition {
                input_row,
                columns: columns.clone(),
            });
        }
        Ok(columns)
    }
}
