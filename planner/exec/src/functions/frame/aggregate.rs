//! Computes an aggregate over each frame of a window partition.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Field, Schema};
use covey_sql::error::{Error, Result};
use covey_sql::interrupt;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::col;
use datafusion::scalar::ScalarValue;

use super::bounds::Frame;
use crate::functions::aggregate::{self, statistics, sum, variable_sum};

pub(super) fn over_frames(name: &str, args: &[ArrayRef], frames: Vec<Frame>) -> Result<ArrayRef> {
    let call = call_on(name, args)?;
    // Only exact sums can take rows out again.
    let retracting = [
        "count",
        sum::SUM.name(),
        variable_sum::VARIABLE_SUM.name(),
        statistics::EXACT_MOMENTS.name(),
    ];
    let can_retract = retracting.contains(&name);
    let mut accumulator = call.create_accumulator()?;
    // The rows that the accumulator holds, if they are contiguous.
    let mut held: Option<Range<usize>> = None;
    let mut values: Vec<ScalarValue> = Vec::with_capacity(frames.len());
    for frame in frames {
        interrupt::check()?;
        let wanted = frame.is_contiguous().then(|| frame.before.clone());
        match (&held, &wanted, values.last()) {
            (Some(held), Some(wanted), Some(last)) if held == wanted => {
                values.push(last.clone());
                continue;
            }
            (Some(held), Some(wanted), _) if can_slide(held, wanted, can_retract) => {
                add(accumulator.as_mut(), args, held.end..wanted.end)?;
                if held.start < wanted.start {
                    accumulator.retract_batch(&slices(args, held.start..wanted.start))?;
                }
            }
            _ => {
                accumulator = call.create_accumulator()?;
                for rows in [frame.before, frame.current, frame.after] {
                    add(accumulator.as_mut(), args, rows)?;
                }
            }
        }
        held = wanted;
        values.push(accumulator.evaluate()?);
    }
    Ok(ScalarValue::iter_to_array(values)?)
}

/// Whether an accumulator that holds some rows can come to hold others without starting anew.
fn can_slide(held: &Range<usize>, wanted: &Range<usize>, can_retract: bool) -> bool {
    let can_reach_start =
        held.start == wanted.start || (can_retract && held.contains(&wanted.start));
    can_reach_start && held.end <= wanted.end
}

/// Makes a call of the aggregate, on columns that have the types of `args`.
fn call_on(name: &str, args: &[ArrayRef]) -> Result<AggregateFunctionExpr> {
    static AGGREGATES: LazyLock<Vec<Arc<AggregateUDF>>> =
        LazyLock::new(|| [all_default_aggregate_functions(), aggregate::all()].concat());
    let Some(function) = AGGREGATES.iter().find(|function| function.name() == name) else {
        return Err(Error::bug(format_args!("no aggregate is {name}")));
    };
    let mut fields = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        fields.push(Field::new(index.to_string(), arg.data_type().clone(), true));
    }
    let schema = Arc::new(Schema::new(fields));
    let mut columns = Vec::new();
    for field in schema.fields() {
        columns.push(col(field.name(), &schema)?);
    }
    let builder = AggregateExprBuilder::new(function.clone(), columns);
    Ok(builder.schema(schema).alias("frame").build()?)
}

fn slices(args: &[ArrayRef], rows: Range<usize>) -> Vec<ArrayRef> {
    args.iter()
        .map(|arg| arg.slice(rows.start, rows.len()))
        .collect()
}

fn add(accumulator: &mut dyn Accumulator, args: &[ArrayRef], rows: Range<usize>) -> Result<()> {
    if !rows.is_empty() {
        accumulator.update_batch(&slices(args, rows))?;
    }
    Ok(())
}
