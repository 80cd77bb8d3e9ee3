//! Makes dates, times, timestamps and intervals from numbers, or from the clock.

use std::time::Duration;

use arrow::array::ArrayRef;
use arrow::datatypes::Date32Type;
use chrono::NaiveDate;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::{Date, Integer};
use covey_sql::types::Style;
use covey_sql::types::datetime::{
    HOUR_MICROS, MINUTE_MICROS, Zone, ZoneRules, checked_date, checked_timestamp, midnight,
    now_micros,
};
use covey_sql::types::interval::out_of_range;
use covey_storage::values::{DAY_MICROS, Interval};

use super::interval::from_wide_parts;
use crate::functions::declaration::values::{Time, Timestamp, TimestampTz};
use crate::functions::declaration::{Batch, Function, NamedParameter, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch(
        "make_date",
        &[signature(&[Integer, Integer, Integer], Date)],
        make_dates,
    )
    .with_named_parameters(&[
        NamedParameter::required("year"),
        NamedParameter::required("month"),
        NamedParameter::required("day"),
    ]),
    &Function::row("make_time", &make_time).with_named_parameters(&[
        NamedParameter::required("hour"),
        NamedParameter::required("min"),
        NamedParameter::required("sec"),
    ]),
    &Function::row("make_timestamp", &make_timestamp).with_named_parameters(&[
        NamedParameter::required("year"),
        NamedParameter::required("month"),
        NamedParameter::required("mday"),
        NamedParameter::required("hour"),
        NamedParameter::required("min"),
        NamedParameter::required("sec"),
    ]),
    &Function::row("make_timestamptz", &make_in_session_zone),
    &Function::row("make_timestamptz", &make_in_named_zone),
    &Function::row("make_interval", &make_interval).with_named_parameters(&[
        NamedParameter::optional("years", "0"),
        NamedParameter::optional("months", "0"),
        NamedParameter::optional("weeks", "0"),
        NamedParameter::optional("days", "0"),
        NamedParameter::optional("hours", "0"),
        NamedParameter::optional("mins", "0"),
        NamedParameter::optional("secs", "0"),
    ]),
    &Function::row("to_timestamp", &from_unix_time),
    &Function::row("clock_timestamp", &|| TimestampTz(now_micros())).volatile(),
];

/// Rounds seconds to microseconds, if they are a number that fits.
fn to_micros(seconds: f64) -> Option<i64> {
    let magnitude = Duration::try_from_secs_f64(seconds.abs()).ok()?;
    let micros = i64::try_from((magnitude.as_nanos() + 500) / 1000).ok()?;
    Some(if seconds < 0.0 { -micros } else { micros })
}

fn make_dates(batch: &Batch) -> Result<ArrayRef> {
    batch.map::<Date32Type>(|row| make_date(row.integer(0), row.integer(1), row.integer(2)))
}

/// Gives days since 1970. A negative year is before Christ, and there is no year 0.
fn make_date(year: i32, month: i32, day: i32) -> Result<i32> {
    let astronomical_year = if year < 0 { year + 1 } else { year };
    match NaiveDate::from_ymd_opt(astronomical_year, month as u32, day as u32) {
        Some(date) if year != 0 => checked_date(Some(date.to_epoch_days())),
        _ => bail!(
            DATETIME_FIELD_OVERFLOW,
            "date field value out of range: {year}-{month:02}-{day:02}"
        ),
    }
}

fn make_time(hour: i32, minute: i32, second: f64) -> Result<Time> {
    if (0..=24).contains(&hour)
        && (0..60).contains(&minute)
        && let Some(micros @ 0..=MINUTE_MICROS) = to_micros(second)
    {
        let time = i64::from(hour) * HOUR_MICROS + i64::from(minute) * MINUTE_MICROS + micros;
        if time <= DAY_MICROS {
            return Ok(Time(time));
        }
    }
    bail!(
        DATETIME_FIELD_OVERFLOW,
        "time field value out of range: {hour}:{minute:02}:{second:02}"
    )
}

fn make_timestamp(
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: f64,
) -> Result<Timestamp> {
    let days = make_date(year, month, day)?;
    let Time(micros) = make_time(hour, minute, second)?;
    checked_timestamp(Some(midnight(days) + micros)).map(Timestamp)
}

fn make_in_session_zone(
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: f64,
    style: &Style,
) -> Result<TimestampTz> {
    let Timestamp(local) = make_timestamp(year, month, day, hour, minute, second)?;
    style.zone.to_utc(local).map(TimestampTz)
}

#[expect(clippy::too_many_arguments, reason = "they are the function's in SQL")]
fn make_in_named_zone(
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: f64,
    zone: &str,
    rules: ZoneRules,
) -> Result<TimestampTz> {
    let zone = Zone::offset_or_written(zone, rules)?;
    let Timestamp(local) = make_timestamp(year, month, day, hour, minute, second)?;
    zone.to_utc(local).map(TimestampTz)
}

fn make_interval(
    years: i32,
    months: i32,
    weeks: i32,
    days: i32,
    hours: i32,
    minutes: i32,
    seconds: f64,
) -> Result<Interval> {
    let months = i128::from(years) * 12 + i128::from(months);
    let days = i128::from(weeks) * 7 + i128::from(days);
    let minutes = i128::from(hours) * 60 + i128::from(minutes);
    let micros_of_seconds = to_micros(seconds).ok_or_else(out_of_range)?;
    let micros = minutes * i128::from(MINUTE_MICROS) + i128::from(micros_of_seconds);
    from_wide_parts(months, days, micros)
}

fn from_unix_time(seconds: f64) -> Result<TimestampTz> {
    if seconds.is_infinite() {
        // The cast saturates, and the extreme integers stand for the infinities.
        return Ok(TimestampTz(seconds as i64));
    }
    checked_timestamp(to_micros(seconds)).map(TimestampTz)
}
