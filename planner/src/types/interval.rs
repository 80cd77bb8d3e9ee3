use std::fmt::{self, Write};

use covey_storage::values::{DAY_MICROS, Interval};

use super::datetime::{HOUR_MICROS, MINUTE_MICROS, SECOND_MICROS, write_clock};
use super::invalid_syntax;
use crate::error::{Error, Result, SqlState};

pub(crate) const MONTH_DAYS: i32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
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
pub(crate) enum Length {
    Micros(i64),
    Days(i32),
    Months(i32),
}

impl Unit {
    /// `word` is in lowercase.
    pub(crate) fn named(word: &str) -> Option<Self> {
        Some(match word {
            "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Self::Microsecond,
            "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Self::Millisecond,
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
            "mil" | "mils" | "millennium" | "millennia" => Self::Millennium,
            _ => return None,
        })
    }

    pub(crate) fn length(self) -> Length {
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

pub(crate) fn out_of_range() -> Error {
    SqlState::DATETIME_FIELD_OVERFLOW.error("interval out of range")
}

/// Drops everything finer than `unit`.
pub(crate) fn truncate(interval: Interval, unit: Unit) -> Interval {
    let Interval { months, days, micros } = interval;
    match unit.length() {
        Length::Micros(length) => Interval { months, days, micros: micros - micros % length },
        Length::Days(length) => Interval { months, days: days - days % length, micros: 0 },
        Length::Months(length) => Interval { months: months - months % length, days: 0, micros: 0 },
    }
}

/// Wide enough that no text can overflow it.
#[derive(Default)]
struct Total {
    months: i128,
    days: i128,
    micros: i128,
    /// Each unit may be given once.
    units: Vec<Unit>,
}

impl Total {
    /// A fraction spills into the finer parts, except that one of a year is rounded to months.
    fn add(&mut self, number: &str, unit: Unit) -> Option<()> {
        let amount: f64 = number.parse().ok().filter(|_| !self.units.contains(&unit) && unit != Unit::Quarter)?;
        let whole = number.split('.').next()?.parse::<i64>().map_or(amount.clamp(-1e19, 1e19) as i128, i128::from);
        let fraction = amount.fract();
        self.units.push(unit);
        let spilled_days = match unit.length() {
            Length::Micros(length) => {
                self.micros += whole * i128::from(length) + (fraction * length as f64).round_ties_even() as i128;
                0.0
            }
            Length::Days(length) => {
                self.days += whole * i128::from(length);
                fraction * f64::from(length)
            }
            Length::Months(1) => {
                self.months += whole;
                fraction * f64::from(MONTH_DAYS)
            }
            Length::Months(length) => {
                self.months += whole * i128::from(length) + (fraction * f64::from(length)).round_ties_even() as i128;
                0.0
            }
        };
        self.days += spilled_days as i128;
        self.micros += (spilled_days.fract() * DAY_MICROS as f64).round_ties_even() as i128;
        Some(())
    }

    /// Adds fields such as `-1:30` or `1-6`, whose sign covers them all.
    fn add_joined(&mut self, word: &str, separator: char, units: &[(Unit, f64)]) -> Option<()> {
        let sign = if word.starts_with('-') { "-" } else { "" };
        let fields: Vec<&str> = word.trim_start_matches(['+', '-']).split(separator).collect();
        for (field, &(unit, limit)) in fields.iter().zip(units.get(..fields.len())?) {
            field.parse::<f64>().ok().filter(|&amount| amount < limit)?;
            self.add(&format!("{sign}{field}"), unit)?;
        }
        Some(())
    }
}

/// A last number with no unit counts in `default_unit`.
pub(crate) fn parse(text: &str, default_unit: Unit) -> Result<Interval> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    let total = match lower.strip_prefix('p') {
        Some(designators) => parse_iso(designators),
        None => parse_words(lower.trim_start_matches('@'), default_unit),
    };
    let total = total.filter(|total| !total.units.is_empty());
    let total = total.ok_or_else(|| invalid_syntax(SqlState::INVALID_DATETIME_FORMAT, "interval", text))?;
    match (total.months.try_into(), total.days.try_into(), total.micros.try_into()) {
        (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
        _ => Err(out_of_range()),
    }
}

/// Splits at spaces, and where letters meet anything else.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_ascii_whitespace().flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let is_letter = rest.chars().next()?.is_alphabetic();
            let word;
            (word, rest) = rest.split_at(rest.find(|c: char| c.is_alphabetic() != is_letter).unwrap_or(rest.len()));
            Some(word)
        })
    })
}

fn parse_words(text: &str, default_unit: Unit) -> Option<Total> {
    let mut total = Total::default();
    let mut words = words(text).map(|word| word.trim_matches(',')).filter(|word| !word.is_empty()).peekable();
    while let Some(word) = words.next() {
        if word == "ago" && words.peek().is_none() {
            (total.months, total.days, total.micros) = (-total.months, -total.days, -total.micros);
        } else if word.starts_with(char::is_alphabetic) {
            return None;
        } else if word.contains(':') {
            total.add_joined(word, ':', &[(Unit::Hour, f64::MAX), (Unit::Minute, 60.0), (Unit::Second, 61.0)])?;
        } else if word.trim_start_matches('-').contains('-') {
            total.add_joined(word, '-', &[(Unit::Year, f64::MAX), (Unit::Month, 12.0)])?;
        } else {
            let unit = match words.peek() {
                None | Some(&"ago") => default_unit,
                Some(clock) if clock.contains(':') => Unit::Day,
                Some(_) => Unit::named(words.next()?)?,
            };
            total.add(word, unit)?;
        }
    }
    Some(total)
}

fn parse_iso(text: &str) -> Option<Total> {
    let mut total = Total::default();
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    for (part, meaning_of_m) in [(date, Unit::Month), (time, Unit::Minute)] {
        let mut words = words(part);
        while let Some(number) = words.next() {
            let unit = words.next().filter(|letter| letter.len() == 1 && !number.starts_with(char::is_alphabetic))?;
            total.add(number, if unit == "m" { meaning_of_m } else { Unit::named(unit)? })?;
        }
    }
    Some(total)
}

pub(super) fn write(out: &mut impl Write, interval: Interval) -> fmt::Result {
    let (mut gap, mut follows_negative) = ("", false);
    for (amount, unit) in [(interval.months / 12, "year"), (interval.months % 12, "mon"), (interval.days, "day")] {
        if amount != 0 {
            let sign = if follows_negative && amount > 0 { "+" } else { "" };
            write!(out, "{gap}{sign}{amount} {unit}{}", if amount == 1 { "" } else { "s" })?;
            (gap, follows_negative) = (" ", amount < 0);
        }
    }
    if interval.micros == 0 && !gap.is_empty() {
        return Ok(());
    }
    let sign = match interval.micros < 0 {
        true => "-",
        false if follows_negative => "+",
        false => "",
    };
    write!(out, "{gap}{sign}")?;
    write_clock(out, interval.micros.unsigned_abs())
}
