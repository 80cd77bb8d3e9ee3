mod read;
mod write;

use covey_storage::values::{Interval, IntervalFields, SqlType};
pub use read::parse;
pub(super) use write::write;

use super::Style;
use super::datetime::{HOUR_MICROS, MINUTE_MICROS, SECOND_MICROS, round};
use crate::error::{Error, Result, SqlState};

pub const MONTH_DAYS: i32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
}

/// A unit's length, in the one part of an interval that measures it.
pub enum Length {
    Micros(i64),
    Days(i32),
    Months(i32),
}

impl Unit {
    /// `word` is in lowercase.
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "us" | "usec" | "usecs" | "usecond" | "useconds" | "microsecond" | "microseconds" => {
                Self::Microsecond
            }
            "ms" | "msec" | "msecs" | "msecond" | "mseconds" | "millisecond" | "milliseconds" => {
                Self::Millisecond
            }
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Second,
            "m" | "min" | "mins" | "minute" | "minutes" => Self::Minute,
            "h" | "hr" | "hrs" | "hour" | "hours" => Self::Hour,
            "d" | "day" | "days" => Self::Day,
            "w" | "week" | "weeks" => Self::Week,
            "mon" | "mons" | "month" | "months" => Self::Month,
            "qtr" | "quarter" => Self::Quarter,
            "y" | "yr" | "yrs" | "year" | "years" => Self::Year,
            "dec" | "decs" | "decade" | "decades" => Self::Decade,
            "c" | "cent" | "century" | "centuries" => Self::Century,
            "mil" | "mils" | "millennium" | "millenniums" | "millennia" => Self::Millennium,
            _ => return None,
        })
    }

    pub fn length(self) -> Length {
        match self {
            Self::Microsecond => Length::Micros(1),
            Self::Millisecond => Length::Micros(1000),
            Self::Second => Length::Micros(SECOND_MICROS),
            Self::Minute => Length::Micros(MINUTE_MICROS),
            Self::Hour => Length::Micros(HOUR_MICROS),
            Self::Day => Length::Days(1),
            Self::Week => Length::Days(7),
            Self::Month => Length::Months(1),
            Self::Quarter => Length::Months(3),
            Self::Year => Length::Months(12),
            Self::Decade => Length::Months(120),
            Self::Century => Length::Months(1200),
            Self::Millennium => Length::Months(12_000),
        }
    }
}

pub fn out_of_range() -> Error {
    SqlState::DATETIME_FIELD_OVERFLOW.error("interval out of range")
}

/// Drops everything finer than `unit`.
pub fn truncate(interval: Interval, unit: Unit) -> Interval {
    let Interval {
        months,
        days,
        micros,
    } = interval;
    match unit.length() {
        Length::Micros(length) => Interval {
            months,
            days,
            micros: micros - micros % length,
        },
        Length::Days(length) => Interval {
            months,
            days: days - days % length,
            micros: 0,
        },
        Length::Months(length) => Interval {
            months: months - months % length,
            days: 0,
            micros: 0,
        },
    }
}

/// The units of [`IntervalFields`].
const FIELDS: [Unit; 6] = [
    Unit::Year,
    Unit::Month,
    Unit::Day,
    Unit::Hour,
    Unit::Minute,
    Unit::Second,
];

/// Drops what the type's modifier leaves out.
pub fn fit(interval: Interval, sql_type: SqlType) -> Interval {
    match sql_type {
        SqlType::Interval(Some(IntervalFields {
            last: 5, places, ..
        })) => Interval {
            micros: round(interval.micros, places),
            ..interval
        },
        SqlType::Interval(Some(fields)) => truncate(interval, FIELDS[usize::from(fields.last)]),
        _ => interval,
    }
}

/// The type's last field is the unit of a bare number.
pub(super) fn parse_as(text: &str, sql_type: SqlType, style: &Style) -> Result<Interval> {
    let SqlType::Interval(Some(fields)) = sql_type else {
        return parse(text, Unit::Second, style);
    };
    let is_minutes_and_seconds = (fields.first, fields.last) == (4, 5)
        && text.matches(':').count() == 1
        && !text.contains('.');
    let parsed = parse(text, FIELDS[usize::from(fields.last)], style)?;
    Ok(fit(
        Interval {
            micros: parsed.micros / if is_minutes_and_seconds { 60 } else { 1 },
            ..parsed
        },
        sql_type,
    ))
}
