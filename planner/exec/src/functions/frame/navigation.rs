//! The window functions whose result follows from the positions of rows.

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::Int64Type;
use covey_sql::error::{Result, bail};
use serde::{Deserialize, Serialize};

use super::bounds::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Navigation {
    FirstValue,
    LastValue,
    /// It takes a value, and a position in the frame.
    NthValue,
    /// This and `Lag` take a value, an offset and a default.
    Lead,
    Lag,
    /// It takes the number of tiles, which it reads from the partition's first row.
    Ntile,
}

impl Navigation {
    const ALL: [Self; 6] = [
        Self::FirstValue,
        Self::LastValue,
        Self::NthValue,
        Self::Lead,
        Self::Lag,
        Self::Ntile,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::FirstValue => "first_value",
            Self::LastValue => "last_value",
            Self::NthValue => "nth_value",
            Self::Lead => "lead",
            Self::Lag => "lag",
            Self::Ntile => "ntile",
        }
    }

    pub(super) fn over_frames(self, args: &[ArrayRef], frames: &[Frame]) -> Result<ArrayRef> {
        let mut numbers = Vec::with_capacity(frames.len());
        for (row, frame) in frames.iter().enumerate() {
            let number = match self {
                Self::FirstValue => frame.rows().next(),
                Self::LastValue => frame.rows().next_back(),
                Self::NthValue => nth_row(frame, integer_at(&args[1], row))?,
                Self::Lead => {
                    integer_at(&args[1], row).map(|offset| shifted(row, offset, frames.len()))
                }
                Self::Lag => {
                    integer_at(&args[1], row).map(|offset| shifted(row, -offset, frames.len()))
                }
                Self::Ntile => tile(row, integer_at(&args[0], 0), frames.len())?,
            };
            numbers.push(number.map(|number| number as u64));
        }
        let numbers = UInt64Array::from(numbers);
        Ok(match self {
            Self::FirstValue | Self::LastValue | Self::NthValue => take(&args[0], &numbers, None)?,
            Self::Lead | Self::Lag => take(&concat(&[&args[0], &args[2]])?, &numbers, None)?,
            Self::Ntile => cast(&numbers, args[0].data_type())?,
        })
    }
}

fn integer_at(column: &ArrayRef, row: usize) -> Option<i64> {
    let integers = column.as_primitive::<Int64Type>();
    integers.is_valid(row).then(|| integers.value(row))
}

fn nth_row(frame: &Frame, n: Option<i64>) -> Result<Option<usize>> {
    match n {
        None => Ok(None),
        Some(..=0) => bail!(
            INVALID_ARGUMENT_FOR_NTH_VALUE,
            "argument of nth_value must be greater than zero"
        ),
        Some(n) => Ok(frame.rows().nth(n as usize - 1)),
    }
}

/// Gives an index into the partition's values, which are followed by each row's default.
fn shifted(row: usize, offset: i64, row_count: usize) -> usize {
    match usize::try_from(row as i64 + offset) {
        Ok(other) if other < row_count => other,
        _ => row_count + row,
    }
}

/// Gives the number of a row's tile, from 1.
fn tile(row: usize, tile_count: Option<i64>, row_count: usize) -> Result<Option<usize>> {
    let tile_count = match tile_count {
        None => return Ok(None),
        Some(..=0) => bail!(
            INVALID_ARGUMENT_FOR_NTILE,
            "argument of ntile must be greater than zero"
        ),
        Some(count) => count as usize,
    };
    // The first tiles have one row more.
    let tile_size = row_count / tile_count;
    let larger_tiles = row_count % tile_count;
    let index = if row < larger_tiles * (tile_size + 1) {
        row / (tile_size + 1)
    } else {
        (row - larger_tiles) / tile_size
    };
    Ok(Some(index + 1))
}
