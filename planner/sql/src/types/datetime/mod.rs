//! Dates as days and timestamps as microseconds, both since 1970, in the proleptic Gregorian calendar.

mod read;
mod rules;
pub mod tzdata;
mod write;
mod zone;

use std::sync::OnceLock;

use chrono::NaiveDate;
use covey_storage::Clock;
use covey_storage::values::{DAY_MICROS, SqlType};
pub use read::{parse_date, parse_time, parse_timestamp, parse_timestamptz};
pub use rules::{Place, ZoneRules};
pub use write::{for_json, offset_text, write_clock, write_date, write_timestamp};
pub use zone::Zone;

use crate::error::{Result, SqlState};

pub const SECOND_MICROS: i64 = 1_000_000;
pub const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;
pub const HOUR_MICROS: i64 = 60 * MINUTE_MICROS;

/// From PostgreSQL's first day, in 4714 BC, to the end of the year 262142.
const DAYS: std::ops::RangeInclusive<i32> = -2_440_588..=NaiveDate::MAX.to_epoch_days();

/// PostgreSQL counts from 2000, and Arrow from 1970.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

/// From the first day of the Julian period to 1970.
pub const JULIAN_DAYS: i32 = 2_440_588;

static CLOCK: OnceLock<Clock> = OnceLock::new();

/// Makes `now()` and its kin read the clock that dates this process's commits, so that `AT TIME` agrees with them.
pub fn set_clock(clock: Clock) {
    CLOCK.get_or_init(|| clock);
}

pub fn now_micros() -> i64 {
    CLOCK
        .get()
        .map_or_else(|| chrono::Utc::now().timestamp_micros(), |clock| clock())
}

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

pub fn checked_date(days: Option<i32>) -> Result<i32> {
    days.filter(|days| DAYS.contains(days))
        .ok_or_else(|| SqlState::DATETIME_FIELD_OVERFLOW.error("date out of range"))
}

pub fn checked_timestamp(micros: Option<i64>) -> Result<i64> {
    let is_in_range = |micros: &i64| DAYS.contains(&split(*micros).0);
    micros
        .filter(is_in_range)
        .ok_or_else(|| SqlState::DATETIME_FIELD_OVERFLOW.error("timestamp out of range"))
}

pub fn is_infinite(micros: i64) -> bool {
    matches!(micros, i64::MIN | i64::MAX)
}

/// The day, and the microseconds into it.
pub fn split(micros: i64) -> (i32, i64) {
    (
        micros.div_euclid(DAY_MICROS) as i32,
        micros.rem_euclid(DAY_MICROS),
    )
}

pub fn midnight(days: i32) -> i64 {
    match days {
        i32::MIN => i64::MIN,
        i32::MAX => i64::MAX,
        days => i64::from(days).saturating_mul(DAY_MICROS),
    }
}

pub fn day_of(micros: i64) -> i32 {
    match micros {
        i64::MIN => i32::MIN,
        i64::MAX => i32::MAX,
        micros => split(micros).0,
    }
}

/// Every finite date is checked as it is made, so it has a place in the calendar.
pub fn calendar(days: i32) -> NaiveDate {
    NaiveDate::from_epoch_days(days).unwrap_or_default()
}

/// To so many decimal places of a second, with halves away from zero.
pub fn round(micros: i64, places: Option<u8>) -> i64 {
    let unit = 10_i64.pow(6_u32.saturating_sub(places.unwrap_or(6).into()));
    micros.saturating_add(micros.signum() * (unit / 2)) / unit * unit
}

/// Rounds a time or timestamp as its type's modifier asks.
pub fn fit(micros: i64, sql_type: SqlType) -> i64 {
    match sql_type {
        SqlType::Time(places) => round(micros, places),
        SqlType::Timestamp(places @ Some(_)) | SqlType::TimestampTz(places @ Some(_))
            if !is_infinite(micros) =>
        {
            round(micros - EPOCH_MICROS, places) + EPOCH_MICROS
        }
        _ => micros,
    }
}
