//! Dates as days and timestamps as microseconds, both since 1970, in the proleptic Gregorian calendar.

use std::fmt::{self, Write};

use chrono::{Datelike, NaiveDate};
use covey_storage::values::DAY_MICROS;

use super::invalid_syntax;
use crate::error::{Error, Result, SqlState};

pub(crate) const SECOND_MICROS: i64 = 1_000_000;
pub(crate) const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;
pub(crate) const HOUR_MICROS: i64 = 60 * MINUTE_MICROS;

/// From PostgreSQL's first day, in 4714 BC, to the end of the year 262142.
const DAYS: std::ops::RangeInclusive<i32> = -2_440_588..=NaiveDate::MAX.to_epoch_days();

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

pub(crate) fn checked_date(days: Option<i32>) -> Result<i32> {
    days.filter(|days| DAYS.contains(days)).ok_or_else(|| SqlState::DATETIME_FIELD_OVERFLOW.error("date out of range"))
}

pub(crate) fn checked_timestamp(micros: Option<i64>) -> Result<i64> {
    let is_in_range = |micros: &i64| DAYS.contains(&split(*micros).0);
    micros.filter(is_in_range).ok_or_else(|| SqlState::DATETIME_FIELD_OVERFLOW.error("timestamp out of range"))
}

pub(crate) fn is_infinite(micros: i64) -> bool {
    matches!(micros, i64::MIN | i64::MAX)
}

/// The day, and the microseconds into it.
pub(crate) fn split(micros: i64) -> (i32, i64) {
    (micros.div_euclid(DAY_MICROS) as i32, micros.rem_euclid(DAY_MICROS))
}

pub(crate) fn midnight(days: i32) -> i64 {
    match days {
        i32::MIN => i64::MIN,
        i32::MAX => i64::MAX,
        days => i64::from(days).saturating_mul(DAY_MICROS),
    }
}

pub(crate) fn day_of(micros: i64) -> i32 {
    match micros {
        i64::MIN => i32::MIN,
        i64::MAX => i32::MAX,
        micros => split(micros).0,
    }
}

/// Every finite date is checked as it is made, so it has a place in the calendar.
pub(crate) fn calendar(days: i32) -> NaiveDate {
    NaiveDate::from_epoch_days(days).unwrap_or_default()
}

pub(super) fn parse_date(text: &str) -> Result<i32> {
    if let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = *text.as_bytes() {
        let number =
            |digits: &[u8]| digits.iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?));
        let date = || {
            NaiveDate::from_ymd_opt(number(&[y1, y2, y3, y4])?.cast_signed(), number(&[m1, m2])?, number(&[d1, d2])?)
        };
        if let Some(date) = date().filter(|date| date.year() > 0) {
            return Ok(date.to_epoch_days());
        }
    }
    Ok(parse(text, "date")?.0)
}

pub(super) fn parse_timestamp(text: &str) -> Result<i64> {
    match parse(text, "timestamp")? {
        (days @ (i32::MIN | i32::MAX), _) => Ok(midnight(days)),
        (days, time) => checked_timestamp(midnight(days).checked_add(time)),
    }
}

enum Fault {
    Syntax,
    Range,
}

fn parse(text: &str, type_name: &str) -> Result<(i32, i64)> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    match lower.as_str() {
        "infinity" | "+infinity" => return Ok((i32::MAX, 0)),
        "-infinity" => return Ok((i32::MIN, 0)),
        "epoch" => return Ok((0, 0)),
        "now" | "today" | "tomorrow" | "yesterday" => {
            return Err(Error::unsupported(format_args!("the {type_name} \"{text}\""))
                .with_hint("Use current_date or localtimestamp."));
        }
        _ => {}
    }
    parse_fields(&lower).map_err(|fault| match fault {
        Fault::Syntax => invalid_syntax(SqlState::INVALID_DATETIME_FORMAT, type_name, text),
        Fault::Range => {
            SqlState::DATETIME_FIELD_OVERFLOW.error(format!("date/time field value out of range: \"{text}\""))
        }
    })
}

/// A time zone is read and ignored, as PostgreSQL does for these types.
fn parse_fields(text: &str) -> Result<(i32, i64), Fault> {
    let is_iso_separator = |at: &usize| {
        let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        is_digit(at.wrapping_sub(1)) && is_digit(at + 1)
    };
    let (head, tail) = text
        .match_indices('t')
        .map(|(at, _)| at)
        .find(is_iso_separator)
        .map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    let (mut parts, mut time, mut meridian, mut is_bc) = (Vec::new(), None, None, false);
    for word in head.split([' ', ',', '\t']).chain(tail.split(' ')).filter(|word| !word.is_empty()) {
        match word {
            "bc" | "ad" => is_bc = word == "bc",
            "am" | "pm" => meridian = Some(word),
            _ if is_zone(word) && !parts.is_empty() => {}
            _ if word.contains(':') && time.is_none() => {
                let (clock, suffix) = word
                    .split_at(word.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(word.len()));
                match suffix {
                    "am" | "pm" => meridian = Some(suffix),
                    _ if suffix.is_empty() || is_zone(suffix) => {}
                    _ => return Err(Fault::Syntax),
                }
                time = Some(parse_clock(clock)?);
            }
            _ => parts.extend(word.split(['-', '/', '.'])),
        }
    }
    let time = match (time.unwrap_or(0), meridian) {
        (time, None) => time,
        (time, Some(_)) if time >= 13 * HOUR_MICROS => return Err(Fault::Range),
        (time, Some(half)) => time % (12 * HOUR_MICROS) + i64::from(half == "pm") * 12 * HOUR_MICROS,
    };
    Ok((parse_day(&parts, is_bc)?, time))
}

fn is_zone(word: &str) -> bool {
    let is_offset =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    matches!(word, "z" | "utc" | "gmt") || word.strip_prefix(['+', '-']).is_some_and(is_offset)
}

fn number(digits: &str) -> Result<u32, Fault> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse().map_err(|_| Fault::Range)
}

fn parse_clock(clock: &str) -> Result<i64, Fault> {
    let (hour, rest) = clock.split_once(':').ok_or(Fault::Syntax)?;
    let (minute, second) = rest.split_once(':').unwrap_or((rest, "0"));
    let (hour, minute) = (i64::from(number(hour)?), i64::from(number(minute)?));
    let second = (second.parse::<f64>().map_err(|_| Fault::Syntax)? * SECOND_MICROS as f64).round_ties_even() as i64;
    if hour > 24 || minute > 59 || second > MINUTE_MICROS {
        return Err(Fault::Range);
    }
    Some(hour * HOUR_MICROS + minute * MINUTE_MICROS + second).filter(|&time| time <= DAY_MICROS).ok_or(Fault::Range)
}

/// Where the order is not plain, it is month, day, year.
fn parse_day(parts: &[&str], is_bc: bool) -> Result<i32, Fault> {
    let named = |word: &str| {
        (1..)
            .zip(MONTHS)
            .find(|(_, name)| word == *name || word == &name[..3] || word == "sept" && *name == "september")
    };
    let month = |word: &str| named(word).map_or_else(|| number(word), |(month, _)| Ok(month));
    let (year, month, day) = match *parts {
        [packed] if matches!(packed.len(), 6 | 8) && packed.is_ascii() => {
            let (year, rest) = packed.split_at(packed.len() - 4);
            (year, number(&rest[..2])?, &rest[2..])
        }
        [first, second, third] if first.len() > 2 && named(first).is_none() => (first, month(second)?, third),
        [first, second, third] if named(second).is_some() => (third, month(second)?, first),
        [first, second, third] => (third, month(first)?, second),
        _ => return Err(Fault::Syntax),
    };
    let day = number(day)?;
    let year = match i32::try_from(number(year)?).map_err(|_| Fault::Range)? {
        short if year.len() <= 2 && !is_bc => short + if short < 70 { 2000 } else { 1900 },
        0 => return Err(Fault::Range),
        year if is_bc => 1 - year,
        year => year,
    };
    NaiveDate::from_ymd_opt(year, month, day)
        .map(|date| date.to_epoch_days())
        .filter(|days| DAYS.contains(days))
        .ok_or(Fault::Range)
}

pub(super) fn write_date(out: &mut impl Write, days: i32) -> fmt::Result {
    write_moment(out, days, None)
}

pub(super) fn write_timestamp(out: &mut impl Write, micros: i64) -> fmt::Result {
    write_moment(out, day_of(micros), Some(split(micros).1))
}

fn write_moment(out: &mut impl Write, days: i32, time: Option<i64>) -> fmt::Result {
    if matches!(days, i32::MIN | i32::MAX) {
        return out.write_str(if days < 0 { "-infinity" } else { "infinity" });
    }
    let date = calendar(days);
    let (is_ad, year) = date.year_ce();
    write!(out, "{year:04}-{:02}-{:02}", date.month(), date.day())?;
    if let Some(time) = time {
        out.write_char(' ')?;
        write_clock(out, time.unsigned_abs())?;
    }
    out.write_str(if is_ad { "" } else { " BC" })
}

pub(super) fn write_clock(out: &mut impl Write, micros: u64) -> fmt::Result {
    let (seconds, fraction) = (micros / SECOND_MICROS.unsigned_abs(), micros % SECOND_MICROS.unsigned_abs());
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 { Ok(()) } else { out.write_str(format!(".{fraction:06}").trim_end_matches('0')) }
}
