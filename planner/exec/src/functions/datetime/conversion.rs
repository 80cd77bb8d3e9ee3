//! Converts between time zones, and between the types of dates and times.

use arrow::array::ArrayRef;
use arrow::datatypes::TimestampMicrosecondType;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::Text;
use covey_sql::types::datetime::{SECOND_MICROS, Zone, is_infinite, split};
use covey_sql::types::{INTERVAL, SqlType, TIMESTAMP, TIMESTAMPTZ, datetime, interval};
use covey_storage::values::{DAY_MICROS, Interval};

use super::interval::of_micros;
use super::{interval_at, map_in_named_zone, session_zone, timestamp_at};
use crate::functions::declaration::values::{Time, Timestamp};
use crate::functions::declaration::{Batch, Function, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::checked_batch(
        "timezone",
        &[signature(&[Text, TIMESTAMPTZ], TIMESTAMP)],
        to_named_zone,
    )
    .reads_zone_rules(),
    &Function::checked_batch(
        "timezone",
        &[signature(&[Text, TIMESTAMP], TIMESTAMPTZ)],
        from_named_zone,
    )
    .reads_zone_rules(),
    &Function::checked_batch(
        "timezone",
        &[signature(&[INTERVAL, TIMESTAMPTZ], TIMESTAMP)],
        to_offset,
    ),
    &Function::checked_batch(
        "timezone",
        &[signature(&[INTERVAL, TIMESTAMP], TIMESTAMPTZ)],
        from_offset,
    ),
    &TO_LOCAL,
    &TO_UTC,
    &TIMESTAMP_TO_TIME,
    &INTERVAL_TO_TIME,
    &TIME_TO_INTERVAL,
    &FIT_TIME,
    &FIT_TIMESTAMP,
    &FIT_INTERVAL,
];

pub static TO_LOCAL: Function = Function::checked_batch(
    "to_local",
    &[signature(&[TIMESTAMPTZ], TIMESTAMP)],
    to_session_zone,
)
.reads_style()
.cast();

pub static TO_UTC: Function = Function::checked_batch(
    "to_utc",
    &[signature(&[TIMESTAMP], TIMESTAMPTZ)],
    from_session_zone,
)
.reads_style()
.cast();

pub static TIMESTAMP_TO_TIME: Function = Function::row("timestamp_to_time", &time_of_day).cast();

pub static INTERVAL_TO_TIME: Function = Function::row("interval_to_time", &|interval: Interval| {
    Time(interval.micros.rem_euclid(DAY_MICROS))
})
.cast();

pub static TIME_TO_INTERVAL: Function =
    Function::row("time_to_interval", &|Time(micros)| of_micros(micros)).cast();

/// Rounds a time to the decimal places of the result's type.
pub static FIT_TIME: Function = Function::row("fit_time", &|Time(micros), target: SqlType| {
    Time(datetime::fit(micros, target))
})
.cast();

/// Rounds a timestamp of either type to the decimal places of the result's type.
pub static FIT_TIMESTAMP: Function =
    Function::row("fit_timestamp", &|Timestamp(at), target: SqlType| {
        Timestamp(datetime::fit(at, target))
    })
    .cast();

/// Keeps the fields and the decimal places that the result's type has.
pub static FIT_INTERVAL: Function = Function::row("fit_interval", &interval::fit).cast();

fn to_session_zone(batch: &Batch) -> Result<ArrayRef> {
    let zone = session_zone(batch);
    batch.map::<TimestampMicrosecondType>(|row| zone.to_local(timestamp_at(row, 0)))
}

fn from_session_zone(batch: &Batch) -> Result<ArrayRef> {
    let zone = session_zone(batch);
    batch.map::<TimestampMicrosecondType>(|row| zone.to_utc(timestamp_at(row, 0)))
}

fn to_named_zone(batch: &Batch) -> Result<ArrayRef> {
    map_in_named_zone(batch, 0, |row, zone| zone.to_local(timestamp_at(row, 1)))
}

fn from_named_zone(batch: &Batch) -> Result<ArrayRef> {
    map_in_named_zone(batch, 0, |row, zone| zone.to_utc(timestamp_at(row, 1)))
}

fn to_offset(batch: &Batch) -> Result<ArrayRef> {
    batch.map::<TimestampMicrosecondType>(|row| {
        fixed_zone(interval_at(row, 0))?.to_local(timestamp_at(row, 1))
    })
}

fn from_offset(batch: &Batch) -> Result<ArrayRef> {
    batch.map::<TimestampMicrosecondType>(|row| {
        fixed_zone(interval_at(row, 0))?.to_utc(timestamp_at(row, 1))
    })
}

fn fixed_zone(offset: Interval) -> Result<Zone> {
    match i32::try_from(offset.micros / SECOND_MICROS) {
        Ok(seconds) if offset.months == 0 && offset.days == 0 => Ok(Zone::Fixed(seconds)),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "interval time zone must not include months or days"
        ),
    }
}

fn time_of_day(Timestamp(at): Timestamp) -> Option<Time> {
    if is_infinite(at) {
        return None;
    }
    let (_, micros) = split(at);
    Some(Time(micros))
}
