//! Set-returning functions, for each input row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int64Array, RecordBatch, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Int64Type, IntervalMonthDayNanoType, Schema, SchemaRef,
};
use covey_sql::error::{Result, bail};
use covey_sql::types::datetime::Zone;
use covey_storage::values::Interval;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{BATCH_ROWS, Plan, display_as_name, operator_basics, plain_properties};
use crate::functions::library::add_in_zone;

/// The input's last columns are the generators' arguments. Their values take those places.
#[derive(Debug)]
pub struct SeriesExec {
    pub values: Vec<(Generator, String)>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// The columns that are carried along, and each generator's arguments.
fn split_columns<T>(
    columns: &[T],
    generators: impl DoubleEndedIterator<Item = Generator>,
) -> (&[T], Vec<&[T]>) {
    let mut carried = columns;
    let mut args: Vec<_> = generators
        .rev()
        .filter_map(|each| carried.split_off(carried.len() - each.arg_count()..))
        .collect();
    args.reverse();
    (carried, args)
}

impl SeriesExec {
    pub fn plan(values: Vec<(Generator, String)>, input: Plan) -> Plan {
        let schema = input.schema();
        let (carried, args) = split_columns(
            schema.fields(),
            values.iter().map(|(generator, _)| *generator),
        );
        let added = values.iter().zip(args).map(|((_, name), args)| {
            let data_type = match args
                .first()
                .map_or(&DataType::Int64, |first| first.data_type())
            {
                DataType::List(member) => member.data_type(),
                other => other,
            };
            Arc::new(Field::new(name, data_type.clone(), true))
        });
        let fields: Vec<_> = carried.iter().cloned().chain(added).collect();
        let properties = plain_properties(
            Arc::new(Schema::new(fields)),
            input.output_partitioning().partition_count(),
        );
        Arc::new(Self {
            values,
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.values.clone(), inputs.remove(0))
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
        let (schema, row_count) = (
            self.schema(),
            MetricBuilder::new(&self.metrics).output_rows(partition),
        );
        let generators: Vec<_> = self
            .values
            .iter()
            .map(|(generator, _)| *generator)
            .collect();
        let expand = move |batch| {
            let mut expansion = Expansion {
                batch,
                schema: schema.clone(),
                generators: generators.clone(),
                row: 0,
                cursors: Vec::new(),
            };
            stream::iter(std::iter::from_fn(move || {
                expansion.next_batch().map_err(Into::into).transpose()
            }))
        };
        let batches = self.inputs[0]
            .execute(partition, context)?
            .map_ok(expand)
            .try_flatten();
        let batches =
            batches.inspect_ok(move |batch: &RecordBatch| row_count.add(batch.num_rows()));
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        ))))
    }
}

/// One generator's way through one row's values. A list's are the places of its members.
#[derive(Default)]
struct Cursor {
    next: Option<i128>,
    stop: i128,
    step: i128,
    calendar_step: Option<(Interval, Zone)>,
}

fn number(array: &ArrayRef, row: usize) -> Result<i128> {
    Ok(match array.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => decimals.value(row),
        None => cast(&array.slice(row, 1), &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .value(0)
            .into(),
    })
}

impl Cursor {
    fn new(generator: Generator, args: &[ArrayRef], row: usize) -> Result<Self> {
        let (start, stop, step, calendar_step) = match generator {
            _ if args.iter().any(|arg| arg.is_null(row)) => return Ok(Self::default()),
            Generator::Position => (1, i128::MAX, 1, None),
            Generator::List => {
                let offsets = args[0].as_list::<i32>().offsets();
                (
                    offsets[row].into(),
                    i128::from(offsets[row + 1]) - 1,
                    1,
                    None,
                )
            }
            Generator::Range(zone) => {
                let interval = args[2]
                    .as_primitive_opt::<IntervalMonthDayNanoType>()
                    .map(|steps| Interval::from(steps.value(row)));
                let step = interval.map_or_else(
                    || number(&args[2], row),
                    |interval| Ok(interval.span_micros()),
                )?;
                (
                    number(&args[0], row)?,
                    number(&args[1], row)?,
                    step,
                    interval.map(|interval| (interval, zone)),
                )
            }
        };
        if step == 0 {
            bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
        }
        Ok(Self {
            next: Some(start),
            stop,
            step,
            calendar_step,
        })
    }

    /// Adds values until there are `most`, or no more.
    fn fill(&mut self, values: &mut Vec<Option<i128>>, most: usize) -> Result<()> {
        while values.len() < most
            && let Some(value) = self.next.filter(|&next| {
                if self.step > 0 {
                    next <= self.stop
                } else {
                    next >= self.stop
                }
            })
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

struct Expansion {
    batch: RecordBatch,
    schema: SchemaRef,
    generators: Vec<Generator>,
    row: usize,
    /// Empty between rows.
    cursors: Vec<Cursor>,
}

impl Expansion {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (carried, args) = split_columns(self.batch.columns(), self.generators.iter().copied());
        let (mut rows, mut values) = (Vec::new(), vec![Vec::new(); args.len()]);
        while self.row < self.batch.num_rows() && rows.len() < BATCH_ROWS {
            if self.cursors.is_empty() {
                let start = |(&generator, args): (_, &&[_])| Cursor::new(generator, args, self.row);
                self.cursors = self
                    .generators
                    .iter()
                    .zip(&args)
                    .map(start)
                    .collect::<Result<_>>()?;
            }
            // A position comes last, and goes as far as the others.
            let mut end = rows.len();
            for ((cursor, values), generator) in self
                .cursors
                .iter_mut()
                .zip(&mut values)
                .zip(&self.generators)
            {
                cursor.fill(
                    values,
                    if *generator == Generator::Position {
                        end
                    } else {
                        BATCH_ROWS
                    },
                )?;
                end = end.max(values.len());
            }
            values
                .iter_mut()
                .for_each(|values| values.resize(end, None));
            rows.resize(end, self.row as u32);
            if end < BATCH_ROWS {
                self.row += 1;
                self.cursors.clear();
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let added = values.into_iter().zip(args).map(|(values, args)| {
            let narrow = || {
                values
                    .iter()
                    .map(|value| value.map(|value| value as i64))
                    .collect::<Int64Array>()
            };
            match args
                .first()
                .map_or(&DataType::Int64, |first| first.data_type())
            {
                DataType::List(_) => take(args[0].as_list::<i32>().values(), &narrow(), None),
                decimal @ DataType::Decimal128(..) => Ok(Arc::new(
                    Decimal128Array::from(values).with_data_type(decimal.clone()),
                ) as _),
                other => cast(&narrow(), other),
            }
        });
        let rows = UInt32Array::from(rows);
        let columns = carried
            .iter()
            .map(|column| take(column, &rows, None))
            .chain(added)
            .collect::<Result<_, _>>()?;
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}

/// What makes the rows of a set-returning call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Generator {
    /// From a start to a stop, by a step. Days and months are counted in the zone.
    Range(Zone),
    List,
    /// Numbers the others' rows.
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
