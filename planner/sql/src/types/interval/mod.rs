//! Intervals, which have months, days and microseconds, and the units in which they are written.

mod read;
mod write;

use covey_storage::values::{Interval, SqlType};

pub use self::read::parse;
pub(super) use self::write::write;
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

/// This is a unit's length, in the one part of an interval that measures it.
pub enum Length {
    Micros(i64),
    Days(i32),
    Months(i32),
}

impl Unit {
    /// Finds the unit that a word in lowercase names.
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
    let mut truncated = interval;
    match unit.length() {
        Length::Micros(length) => truncated.micros -= interval.micros % length,
        Length::Days(length) => {
            truncated.days -= interval.days % length;
            truncated.micros = 0;
        }
        Length::Months(length) => {
            truncated.months -= interval.months % length;
            truncated.days = 0;
            truncated.micros = 0;
        }
    }
    truncated
}

/// Gives the unit of a field that an interval type's modifier names by its number.
fn field_unit(field: u8) -> Unit {
    const UNITS: [Unit; 6] = [
        Unit::Year,
        Unit::Month,
        Unit::Day,
        Unit::Hour,
        Unit::Minute,
        Unit::Second,
    ];
    UNITS[usize::from(field)]
}

/// Drops what the type's modifier leaves out.
pub fn fit(interval: Interval, sql_type: SqlType) -> Interval {
    let SqlType::Interval(Some(fields)) = sql_type else {
        return interval;
    };
    match field_unit(fields.last) {
        Unit::Second => Interval {
            micros: round(interval.micros, fields.precision),
            ..interval
        },
        unit => truncate(interval, unit),
    }
}

/// Parses an interval of a type, whose last field is the unit of a bare number.
pub(super) fn parse_as(text: &str, sql_type: SqlType, style: &Style) -> Result<Interval> {
    let SqlType::Interval(Some(fields)) = sql_type else {
        return parse(text, Unit::Second, style);
    };
    let last_unit = field_unit(fields.last);
    let mut interval = parse(text, last_unit, style)?;
    // For `MINUTE TO SECOND`, a time such as `1:30` has no hours.
    let is_minute_to_second = field_unit(fields.first) == Unit::Minute && last_unit == Unit::Second;
    if is_minute_to_second && text.matches(':').count() == 1 && !text.contains('.') {
        interval.micros /= 60;
    }
    Ok(fit(interval, sql_type))
}
