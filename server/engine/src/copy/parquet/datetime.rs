//! Parquet's dates, times and timestamps, as text that the SQL types read.

use arrow::datatypes::TimeUnit;
use chrono::{Datelike, NaiveDate};
use covey_sql::error::{Result, SqlState};

const DAY_SECONDS: i64 = 86_400;
pub(super) const DAY_MILLIS: i64 = DAY_SECONDS * 1_000;
const SECOND_NANOS: i64 = 1_000_000_000;

fn ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => SECOND_NANOS,
    }
}

/// DuckDB writes the infinities as a type's maximum and its negation. Others write the minimum for
/// `-infinity`.
fn infinity_text(value: i64, max: i64) -> Option<&'static str> {
    if value == max {
        Some("infinity")
    } else if value <= -max {
        Some("-infinity")
    } else {
        None
    }
}

/// Gives the date that is so many days after the start of 1970.
pub(super) fn date_text(days: i64) -> Result<String> {
    match infinity_text(days, i32::MAX.into()) {
        Some(text) => Ok(text.into()),
        None => date_and_time_text(days, ""),
    }
}

/// Gives the moment that is so many ticks of `unit` after the start of 1970.
pub(super) fn timestamp_text(ticks: i64, unit: TimeUnit, is_utc: bool) -> Result<String> {
    if let Some(text) = infinity_text(ticks, i64::MAX) {
        return Ok(text.into());
    }
    let ticks_per_day = ticks_per_second(unit) * DAY_SECONDS;
    let time = time_text(ticks.rem_euclid(ticks_per_day), unit);
    let zone = if is_utc { "Z" } else { "" };
    date_and_time_text(ticks.div_euclid(ticks_per_day), &format!("T{time}{zone}"))
}

/// The text follows ISO 8601, but has PostgreSQL's years before 1 and after 9999.
fn date_and_time_text(days: i64, time: &str) -> Result<String> {
    let date = i32::try_from(days)
        .ok()
        .and_then(NaiveDate::from_epoch_days)
        .ok_or_else(|| SqlState::DATETIME_FIELD_OVERFLOW.error("a date is out of range"))?;
    let (is_ad, year) = date.year_ce();
    let era = if is_ad { "" } else { " BC" };
    let month = date.month();
    let day = date.day();
    Ok(format!("{year:04}-{month:02}-{day:02}{time}{era}"))
}

/// Gives a time of day or a duration. Its fraction has three, six or nine digits, as few as it
/// needs.
pub(super) fn time_text(ticks: i64, unit: TimeUnit) -> String {
    let ticks_per_second = ticks_per_second(unit);
    let sign = if ticks < 0 { "-" } else { "" };
    let all_seconds = (ticks / ticks_per_second).unsigned_abs();
    let hours = all_seconds / 3600;
    let minutes = all_seconds / 60 % 60;
    let seconds = all_seconds % 60;
    let whole = format!("{sign}{hours:02}:{minutes:02}:{seconds:02}");
    let nanos = (ticks % ticks_per_second).abs() * (SECOND_NANOS / ticks_per_second);
    if nanos == 0 {
        whole
    } else if nanos % 1_000_000 == 0 {
        format!("{whole}.{:03}", nanos / 1_000_000)
    } else if nanos % 1_000 == 0 {
        format!("{whole}.{:06}", nanos / 1_000)
    } else {
        format!("{whole}.{nanos:09}")
    }
}
