//! Evaluates set-returning functions, which make any number of rows from each input row.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{cast, take, take_arrays};
use arrow::datatypes::{
    DataType, Field, FieldRef, Int64Type, IntervalMonthDayNanoType, Schema, SchemaRef,
};
use covey_sql::error::{Result, bail};
use covey_sql::types::datetime::Zone;
use covey_sql::types::numeric::arithmetic;
use covey_storage::values::decimal::{DecimalBuilder, VARIABLE_NUMERIC};
use covey_storage::values::{Decimal, Interval};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::basics::{display_as_name, operator_basics, plain_properties};
use super::{BATCH_ROWS, Plan};
use crate::functions::datetime::add_in_zone;

/// A generator makes the values of one set-returning call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Generator {
    /// Counts from a start to a stop, by a step. Days and months are counted in the zone.
    /// Numerics must be variable.
    Range(Zone),
    /// Gives the members of a list.
    List,
    /// Numbers the rows of the other generators, after which it must come.
    Position,
}

impl Generator {
    pub fn arg_count(self) -> usize {
        match self {
            Self::Range(_) => 3,
            Self::List => 1,
            Self::Position => 0,
        }
    }
}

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
            .map_ok(move |input| Expansion::new(input, &schema, &generators).into_stream())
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

/// The values that one generator has made for an output batch.
#[derive(Clone, Default)]
struct Generated {
    /// For a list these are the indices of its members, and for numerics indices into `decimals`.
    integers: Vec<Option<i128>>,
    decimals: Vec<Decimal>,
}

/// A cursor goes through the values that one generator makes for one input row.
enum Cursor {
    Integers(IntegerCursor),
    Decimals(DecimalCursor),
}

impl Cursor {
    fn new(generator: Generator, args: &[ArrayRef], row: usize) -> Result<Self> {
        let integers = match generator {
            _ if args.iter().any(|arg| arg.is_null(row)) => IntegerCursor::counting(1, 0),
            Generator::Position => IntegerCursor::counting(1, i128::MAX),
            Generator::List => {
                let offsets = args[0].as_list::<i32>().offsets();
                let first = i128::from(offsets[row]);
                let last = i128::from(offsets[row + 1]) - 1;
                IntegerCursor::counting(first, last)
            }
            Generator::Range(_) if *args[0].data_type() == VARIABLE_NUMERIC => {
                return DecimalCursor::new(args, row).map(Self::Decimals);
            }
            Generator::Range(zone) => IntegerCursor::over_range(args, row, zone)?,
        };
        Ok(Self::Integers(integers))
    }

    /// Appends values until there are `max_length`, or the cursor has no more.
    fn fill(&mut self, values: &mut Generated, max_length: usize) -> Result<()> {
        match self {
            Self::Integers(cursor) => cursor.fill(&mut values.integers, max_length)?,
            Self::Decimals(cursor) => cursor.fill(values, max_length),
        }
        Ok(())
    }
}

/// The first value has the scale of the start, and the others have that of a sum with the step.
struct DecimalCursor {
    next: Decimal,
    stop: Decimal,
    step: Decimal,
    /// A value that compares with the stop in this way is past it.
    past_stop: Ordering,
}

impl DecimalCursor {
    fn new(args: &[ArrayRef], row: usize) -> Result<Self> {
        let next = finite_at(&args[0], row, "start value")?;
        let stop = finite_at(&args[1], row, "stop value")?;
        let step = finite_at(&args[2], row, "step size")?;
        let past_stop = step.cmp(&Decimal::from(0_i64));
        if past_stop.is_eq() {
            bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
        }
        Ok(Self {
            next,
            stop,
            step,
            past_stop,
        })
    }

    fn fill(&mut self, values: &mut Generated, max_length: usize) {
        while values.integers.len() < max_length && self.next.cmp(&self.stop) != self.past_stop {
            // A sum that is too large for a numeric is past any stop.
            let following = match arithmetic::add(&self.next, &self.step) {
                Ok(sum) => sum,
                Err(_) if self.past_stop.is_gt() => Decimal::Infinity,
                Err(_) => Decimal::NegativeInfinity,
            };
            let value = std::mem::replace(&mut self.next, following);
            values.integers.push(Some(values.decimals.len() as i128));
            values.decimals.push(value);
        }
    }
}

fn finite_at(array: &ArrayRef, row: usize, role: &str) -> Result<Decimal> {
    match Decimal::at(array.as_ref(), row) {
        Decimal::NaN => bail!(INVALID_PARAMETER_VALUE, "{role} cannot be NaN"),
        Decimal::Infinity | Decimal::NegativeInfinity => {
            bail!(INVALID_PARAMETER_VALUE, "{role} cannot be infinity")
        }
        finite => Ok(finite),
    }
}

struct IntegerCursor {
    next: Option<i128>,
    stop: i128,
    step: i128,
    /// A range of timestamps advances by this interval, and `step` gives only its direction.
    calendar_step: Option<(Interval, Zone)>,
}

impl IntegerCursor {
    fn counting(start: i128, stop: i128) -> Self {
        Self {
            next: Some(start),
            stop,
            step: 1,
            calendar_step: None,
        }
    }

    fn over_range(args: &[ArrayRef], row: usize, zone: Zone) -> Result<Self> {
        let interval = args[2]
            .as_primitive_opt::<IntervalMonthDayNanoType>()
            .map(|steps| Interval::from(steps.value(row)));
        let step = match interval {
            Some(interval) => interval.span_micros(),
            None => number_at(&args[2], row)?,
        };
        let start = number_at(&args[0], row)?;
        let stop = number_at(&args[1], row)?;
        if step == 0 {
            bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
        }
        Ok(Self {
            next: Some(start),
            stop,
            step,
            calendar_step: interval.map(|interval| (interval, zone)),
        })
    }

    fn is_past_stop(&self, value: i128) -> bool {
        if self.step > 0 {
            value > self.stop
        } else {
            value < self.stop
        }
    }

    fn fill(&mut self, values: &mut Vec<Option<i128>>, max_length: usize) -> Result<()> {
        while values.len() < max_length
            && let Some(value) = self.next
            && !self.is_past_stop(value)
        {
            values.push(Some(value));
            self.next = match self.calendar_step {
                Some((interval, zone)) => Some(add_in_zone(value as i64, interval, zone)?.into()),
                None => value.checked_add(self.step),
            };
        }
        Ok(())
    }
}

fn number_at(array: &ArrayRef, row: usize) -> Result<i128> {
    let integers = cast(&array.slice(row, 1), &DataType::Int64)?;
    Ok(integers.as_primitive::<Int64Type>().value(0).into())
}

/// An expansion makes the output batches of one input batch.
struct Expansion {
    input: RecordBatch,
    schema: SchemaRef,
    generators: Vec<Generator>,
    /// This row of the input is being expanded.
    row: usize,
    /// There is a cursor for each generator, or none if the row has not been started.
    cursors: Vec<Cursor>,
}

impl Expansion {
    fn new(input: RecordBatch, schema: &SchemaRef, generators: &[Generator]) -> Self {
        Self {
            input,
            schema: schema.clone(),
            generators: generators.to_vec(),
            row: 0,
            cursors: Vec::new(),
        }
    }

    fn into_stream(mut self) -> impl Stream<Item = datafusion::error::Result<RecordBatch>> {
        let next = move || self.next_batch().map_err(Into::into).transpose();
        stream::iter(std::iter::from_fn(next))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let InputColumns { carried, args } =
            InputColumns::split(self.input.columns(), &self.generators);
        let mut input_rows = Vec::new();
        let mut generated = vec![Generated::default(); args.len()];
        while self.row < self.input.num_rows() && input_rows.len() < BATCH_ROWS {
            if self.cursors.is_empty() {
                for (&generator, args) in self.generators.iter().zip(&args) {
                    self.cursors.push(Cursor::new(generator, args, self.row)?);
                }
            }
            let mut length = input_rows.len();
            for (index, values) in generated.iter_mut().enumerate() {
                // A position comes last, and goes as far as the others.
                let max_length = match self.generators[index] {
                    Generator::Position => length,
                    Generator::Range(_) | Generator::List => BATCH_ROWS,
                };
                self.cursors[index].fill(values, max_length)?;
                length = length.max(values.integers.len());
            }
            for values in &mut generated {
                values.integers.resize(length, None);
            }
            input_rows.resize(length, self.row as u32);
            if length < BATCH_ROWS {
                self.row += 1;
                self.cursors.clear();
            }
        }
        if input_rows.is_empty() {
            return Ok(None);
        }
        let mut columns = take_arrays(carried, &UInt32Array::from(input_rows), None)?;
        for (values, args) in generated.into_iter().zip(args) {
            columns.push(generated_column(values, args)?);
        }
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}

/// Turns the values of a generator's cursors into a column of its type.
fn generated_column(values: Generated, args: &[ArrayRef]) -> Result<ArrayRef> {
    let arg_type = args.first().map_or(&DataType::Int64, Array::data_type);
    if *arg_type == VARIABLE_NUMERIC {
        let mut column = DecimalBuilder::with_capacity(values.integers.len());
        for index in values.integers {
            match index {
                Some(index) => column.push(&values.decimals[index as usize]),
                None => column.push_null(),
            }
        }
        return Ok(Arc::new(column.finish()));
    }
    let integers: Int64Array = values
        .integers
        .iter()
        .map(|value| value.map(|value| value as i64))
        .collect();
    let column = match arg_type {
        DataType::List(_) => take(args[0].as_list::<i32>().values(), &integers, None)?,
        _ => cast(&integers, arg_type)?,
    };
    Ok(column)
}
