//! Dates as days and timestamps as microseconds, both since 1970, in the proleptic Gregorian
//! calendar. The minimum and the maximum of each stand for the infinities.

mod fields;
mod offsets;
mod read;
mod rules;
mod tokens;
pub mod tzdata;
mod write;
mod zone;

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use chrono::NaiveDate;
use covey_storage::Clock;
pub use covey_storage::values::SECOND_MICROS;
use covey_storage::values::{DAY_MICROS, SqlType};

pub use self::offsets::ZoneOffsets;
pub use self::read::{parse_date, parse_time, parse_timestamp, parse_timestamptz};
pub use self::rules::{Place, ZoneRules};
pub use self::write::{for_json, offset_text, write_clock, write_date, write_timestamp};
pub use self::zone::Zone;
use crate::error::{Result, bail};

pub const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;
pub const HOUR_MICROS: i64 = 60 * MINUTE_MICROS;

/// Dates run from PostgreSQL's first day, in 4714 BC, to the end of the year 262142.
const DAY_RANGE: RangeInclusive<i32> = -JULIAN_DAYS..=NaiveDate::MAX.to_epoch_days();

/// PostgreSQL counts from 2000, and Arrow from 1970.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

/// There are this many days from the start of the Julian period to 1970.
pub const JULIAN_DAYS: i32 = 2_440_588;

static CLOCK: OnceLock<Clock> = OnceLock::new();

/// Makes `now()` and its kin read the clock that dates this process's commits, so that `AT TIME`
/// agrees with them.
pub fn set_clock(clock: Clock) {
    CLOCK.get_or_init(|| clock);
}

pub fn now_micros() -> i64 {
    match CLOCK.get() {
        Some(clock) => clock(),
        None => chrono::Utc::now().timestamp_micros(),
    }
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

/// Checks the result of arithmetic on dates, which is `None` if it has overflowed.
pub fn checked_date(days: Option<i32>) -> Result<i32> {
    match days {
        Some(days) if DAY_RANGE.contains(&days) => Ok(days),
        _ => bail!(DATETIME_FIELD_OVERFLOW, "date out of range"),
    }
}

/// Checks the result of arithmetic on timestamps, which is `None` if it has overflowed.
pub fn checked_timestamp(micros: Option<i64>) -> Result<i64> {
    match micros {
        Some(micros) if DAY_RANGE.contains(&finite_day_of(micros)) => Ok(micros),
        _ => bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range"),
    }
}

pub fn is_infinite(micros: i64) -> bool {
    matches!(micros, i64::MIN | i64::MAX)
}

/// Splits a finite timestamp into its day, and the microseconds into that day.
pub fn split(micros: i64) -> (i32, i64) {
    (finite_day_of(micros), micros.rem_euclid(DAY_MICROS))
}

fn finite_day_of(micros: i64) -> i32 {
    micros.div_euclid(DAY_MICROS) as i32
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
        micros => finite_day_of(micros),
    }
}

/// Gives the calendar date of a finite day. Every date is checked as it is made, so there is one.
pub fn calendar(days: i32) -> NaiveDate {
    NaiveDate::from_epoch_days(days).unwrap_or_default()
}

/// Rounds to so many decimal places of a second, with halves away from zero.
pub fn round(micros: i64, places: Option<u8>) -> i64 {
    let dropped_digits = 6_u32.saturating_sub(places.unwrap_or(6).into());
    let unit = 10_i64.pow(dropped_digits);
    micros.saturating_add(micros.signum() * (unit / 2)) / unit * unit
}

/// Rounds a time or timestamp as its type's modifier asks.
pub fn fit(micros: i64, sql_type: SqlType) -> i64 {
    match sql_type {
        SqlType::Time(places) => round(micros, places),
        _ if is_infinite(micros) => micros,
        // Halves are rounded away from PostgreSQL's epoch.
        SqlType::Timestamp(Some(places)) | SqlType::TimestampTz(Some(places)) => {
            round(micros - EPOCH_MICROS, Some(places)) + EPOCH_MICROS
        }
        _ => micros,
    }
}
