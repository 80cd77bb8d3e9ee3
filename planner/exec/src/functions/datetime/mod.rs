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
use covey_sql::types::datetime::{Zone, ZoneOffsets};
use covey_storage::values::Interval;

pub use arithmetic::add_in_zone;

use super::declaration::{Batch, Prepared, Row};

fn session_zone(batch: &Batch) -> ZoneOffsets {
    ZoneOffsets::new(batch.call.style().zone, batch.row_count)
}

/// Computes a timestamp for each row, in the zone that one of its arguments names.
fn map_in_named_zone<'a>(
    batch: &'a Batch,
    zone_arg: usize,
    mut compute: impl FnMut(Row<'a>, &ZoneOffsets) -> Result<i64>,
) -> Result<ArrayRef> {
    let rules = batch.call.style().zone_rules;
    let rows_per_zone = batch.row_count / batch.args[zone_arg].len();
    let mut zones = Prepared::<ZoneOffsets>::default();
    batch.map::<TimestampMicrosecondType>(|row| {
        let zone = zones.get(row.text(zone_arg), |name| {
            Ok(ZoneOffsets::new(Zone::written(name, rules)?, rows_per_zone))
        })?;
        compute(row, zone)
    })
}

fn timestamp_at(row: Row, arg: usize) -> i64 {
    row.get::<TimestampMicrosecondType>(arg)
}

fn interval_at(row: Row, arg: usize) -> Interval {
    row.get::<IntervalMonthDayNanoType>(arg).into()
}

fn map_to_intervals(batch: &Batch, compute: impl Fn(Row) -> Result<Interval>) -> Result<ArrayRef> {
    batch.map::<IntervalMonthDayNanoType>(|row| compute(row).map(Into::into))
}
