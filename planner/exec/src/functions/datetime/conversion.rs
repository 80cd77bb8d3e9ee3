//! Converts between time zones, and between the types of dates and times.

use covey_sql::error::{Result, bail};
use covey_sql::types::datetime::{SECOND_MICROS, Zone, ZoneRules, is_infinite, split};
use covey_sql::types::{SqlType, Style, datetime, interval};
use covey_storage::values::{DAY_MICROS, Interval};

use super::interval::of_micros;
use crate::functions::declaration::Function;
use crate::functions::declaration::values::{Time, Timestamp, TimestampTz};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("timezone", &to_named_zone),
    &Function::row("timezone", &from_named_zone),
    &Function::row("timezone", &to_offset),
    &Function::row("timezone", &from_offset),
    &TO_LOCAL,
    &TO_UTC,
    &TIMESTAMP_TO_TIME,
    &INTERVAL_TO_TIME,
    &TIME_TO_INTERVAL,
    &FIT_TIME,
    &FIT_TIMESTAMP,
    &FIT_INTERVAL,
];

pub static TO_LOCAL: Function = Function::row("to_local", &|at: TimestampTz, style: &Style| {
    to_local(at, style.zone)
})
.cast();

pub static TO_UTC: Function = Function::row("to_utc", &|at: Timestamp, style: &Style| {
    to_utc(at, style.zone)
})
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

fn to_local(TimestampTz(at): TimestampTz, zone: Zone) -> Result<Timestamp> {
    zone.to_local(at).map(Timestamp)
}

fn to_utc(Timestamp(at): Timestamp, zone: Zone) -> Result<TimestampTz> {
    zone.to_utc(at).map(TimestampTz)
}

fn to_named_zone(zone: &str, at: TimestampTz, rules: ZoneRules) -> Result<Timestamp> {
    to_local(at, Zone::written(zone, rules)?)
}

fn from_named_zone(zone: &str, at: Timestamp, rules: ZoneRules) -> Result<TimestampTz> {
    to_utc(at, Zone::written(zone, rules)?)
}

fn to_offset(offset: Interval, at: TimestampTz) -> Result<Timestamp> {
    to_local(at, fixed_zone(offset)?)
}

fn from_offset(offset: Interval, at: Timestamp) -> Result<TimestampTz> {
    to_utc(at, fixed_zone(offset)?)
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
