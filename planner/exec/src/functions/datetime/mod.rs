//! Operators and functions of dates, times, timestamps and intervals.

pub mod arithmetic;
pub(super) mod construction;
pub mod conversion;
pub(super) mod extract;
pub mod interval;
pub(super) mod truncate;

use arrow::array::ArrayRef;
use arrow::datatypes::{IntervalMonthDayNanoType, TimestampMicrosecondType};
use covey_sql::error::Result;
use covey_storage::values::Interval;

pub use arithmetic::add_in_zone;

use super::declaration::{Batch, Row};

fn timestamp_at(row: Row, arg: usize) -> i64 {
    row.get::<TimestampMicrosecondType>(arg)
}

fn interval_at(row: Row, arg: usize) -> Interval {
    row.get::<IntervalMonthDayNanoType>(arg).into()
}

fn map_to_intervals(batch: &Batch, compute: impl Fn(Row) -> Result<Interval>) -> Result<ArrayRef> {
    batch.map::<IntervalMonthDayNanoType>(|row| compute(row).map(Into::into))
}
