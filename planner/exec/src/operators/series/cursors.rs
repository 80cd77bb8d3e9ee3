//! Expands any generators side by side, with a cursor for each of them in each input row.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNanoType};
use covey_sql::error::{Result, bail};
use covey_sql::types::datetime::Zone;
use covey_sql::types::numeric::arithmetic;
use covey_storage::values::decimal::{DecimalBuilder, VARIABLE_NUMERIC};
use covey_storage::values::{Decimal, Interval};

use super::generator::{GeneratedRows, Generator};
use crate::functions::datetime::add_in_zone;

pub(super) struct Cursors {
    row_count: usize,
    /// This row of the input is being expanded.
    row: usize,
    /// There is a cursor for each generator, or none if the row has not been started.
    cursors: Vec<Cursor>,
}

impl Cursors {
    pub(super) fn new(row_count: usize) -> Self {
        Self {
            row_count,
            row: 0,
            cursors: Vec::new(),
        }
    }

    pub(super) fn next_rows(
        &mut self,
        generators: &[Generator],
        args: &[&[ArrayRef]],
        max_rows: usize,
    ) -> Result<GeneratedRows> {
        let mut input_rows = Vec::new();
        let mut generated = vec![Generated::default(); args.len()];
        while self.row < self.row_count && input_rows.len() < max_rows {
            if self.cursors.is_empty() {
                for (&generator, args) in generators.iter().zip(args) {
                    self.cursors.push(Cursor::new(generator, args, self.row)?);
                }
            }
            let mut length = input_rows.len();
            for (index, values) in generated.iter_mut().enumerate() {
                // A position comes last, and goes as far as the others.
                let max_length = match generators[index] {
                    Generator::Position => length,
                    Generator::Range(_) | Generator::List => max_rows,
                };
                self.cursors[index].fill(values, max_length)?;
                length = length.max(values.integers.len());
            }
            for values in &mut generated {
                values.integers.resize(length, None);
            }
            input_rows.resize(length, self.row as u32);
            if length < max_rows {
                self.row += 1;
                self.cursors.clear();
            }
        }
        let mut columns = Vec::new();
        for (values, args) in generated.into_iter().zip(args) {
            columns.push(generated_column(values, args)?);
        }
        Ok(GeneratedRows {
            input_rows,
            columns,
        })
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
