//! Expands a lone list or range of integers, whose number of values is known for every row at once.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use covey_sql::error::Result;

use super::generator::{GeneratedRows, Generator};

/// A run is the values that one input row makes.
pub(super) struct Runs {
    source: Source,
    lengths: Vec<u64>,
    has_position: bool,
    /// This row of the input is being expanded.
    row: usize,
    /// So many values of that row's run have been output.
    output_count: u64,
}

enum Source {
    /// The runs lie end to end in these members, which have yet to be output.
    Members(ArrayRef),
    Integers {
        starts: ScalarBuffer<i64>,
        steps: ScalarBuffer<i64>,
        data_type: DataType,
    },
}

impl Runs {
    /// Gives `None` if the generators or their arguments need cursors.
    pub(super) fn new(generators: &[Generator], args: &[&[ArrayRef]]) -> Result<Option<Self>> {
        let (generator, has_position) = match generators {
            [generator] => (generator, false),
            [generator, Generator::Position] => (generator, true),
            _ => return Ok(None),
        };
        match generator {
            Generator::List => Ok(Self::of_lists(args[0][0].as_list(), has_position)),
            Generator::Range(_) => Self::of_ranges(args[0], has_position),
            Generator::Position => Ok(None),
        }
    }

    fn of_lists(lists: &ListArray, has_position: bool) -> Option<Self> {
        let hides_members = |row| lists.is_null(row) && lists.value_length(row) > 0;
        if lists.null_count() > 0 && (0..lists.len()).any(hides_members) {
            return None;
        }
        let offsets = lists.offsets();
        let members = without_first(lists.values(), offsets[0] as usize);
        Some(Self {
            source: Source::Members(members),
            lengths: offsets.lengths().map(|length| length as u64).collect(),
            has_position,
            row: 0,
            output_count: 0,
        })
    }

    fn of_ranges(args: &[ArrayRef], has_position: bool) -> Result<Option<Self>> {
        let is_plain = |arg: &ArrayRef| arg.data_type().is_integer() && arg.null_count() == 0;
        if !args.iter().all(is_plain) {
            return Ok(None);
        }
        let starts = widened(&args[0])?;
        let stops = widened(&args[1])?;
        let steps = widened(&args[2])?;
        // A cursor reports a step of zero, once it reaches that row.
        if steps.contains(&0) {
            return Ok(None);
        }
        let lengths = (0..starts.len())
            .map(|row| range_length(starts[row], stops[row], steps[row]))
            .collect();
        Ok(Some(Self {
            source: Source::Integers {
                starts,
                steps,
                data_type: args[0].data_type().clone(),
            },
            lengths,
            has_position,
            row: 0,
            output_count: 0,
        }))
    }

    pub(super) fn next_rows(&mut self, max_rows: usize) -> Result<GeneratedRows> {
        let mut input_rows = Vec::with_capacity(max_rows);
        let mut integers = Vec::new();
        let mut positions = Vec::new();
        while self.row < self.lengths.len() && input_rows.len() < max_rows {
            let length = self.lengths[self.row];
            let room = (max_rows - input_rows.len()) as u64;
            let count = room.min(length - self.output_count);
            let indices = self.output_count..self.output_count + count;
            input_rows.extend(repeat_n(self.row as u32, count as usize));
            if self.has_position {
                positions.extend(indices.clone().map(|index| index as i64 + 1));
            }
            if let Source::Integers { starts, steps, .. } = &self.source {
                let start = starts[self.row];
                let step = steps[self.row];
                // The product may overflow, but the sum lies between the start and the stop.
                let value_at = |index: u64| start.wrapping_add(step.wrapping_mul(index as i64));
                integers.extend(indices.map(value_at));
            }
            self.output_count += count;
            if self.output_count == length {
                self.row += 1;
                self.output_count = 0;
            }
        }
        let values = match &mut self.source {
            Source::Members(members) => {
                let values = members.slice(0, input_rows.len());
                *members = without_first(members, input_rows.len());
                values
            }
            Source::Integers { data_type, .. } => cast(&Int64Array::from(integers), data_type)?,
        };
        let mut columns = vec![values];
        if self.has_position {
            columns.push(Arc::new(Int64Array::from(positions)));
        }
        Ok(GeneratedRows {
            input_rows,
            columns,
        })
    }
}

fn without_first(values: &ArrayRef, count: usize) -> ArrayRef {
    values.slice(count, values.len() - count)
}

fn widened(integers: &ArrayRef) -> Result<ScalarBuffer<i64>> {
    let integers = cast(integers, &DataType::Int64)?;
    Ok(integers.as_primitive::<Int64Type>().values().clone())
}

fn range_length(start: i64, stop: i64, step: i64) -> u64 {
    let is_empty = if step > 0 { start > stop } else { start < stop };
    if is_empty {
        return 0;
    }
    (start.abs_diff(stop) / step.unsigned_abs()).saturating_add(1)
}
