//! Reads dates and times in the spellings that PostgreSQL takes.
//!
//! The commonest spelling, that of ISO 8601, has a fast path. All else is left to [`Fields`].

use chrono::{Datelike, NaiveDate};
use covey_storage::values::DAY_MICROS;

use super::fields::{Fields, ParseError, Target};
use super::{SECOND_MICROS, Zone};
use crate::error::{Result, SqlState};
use crate::types::{Style, invalid_syntax};

pub fn parse_date(text: &str, style: &Style) -> Result<i32> {
    if let Some(days) = iso_date(text.as_bytes()) {
        return Ok(days);
    }
    parse_fields(text, Target::Date, style, Fields::days)
}

pub fn parse_time(text: &str, style: &Style) -> Result<i64> {
    parse_fields(text, Target::Time, style, |fields| {
        // The zone is ignored, but a place has no one offset without a date.
        let needs_date = matches!(fields.zone, Some(zone @ Zone::Named(_)) if zone.follows_rules());
        if !fields.has_time() || (needs_date && !fields.has_date()) {
            return Err(ParseError::Syntax);
        }
        fields.time_micros()
    })
}

/// Parses a timestamp with no time zone. A zone in the text is read and ignored.
pub fn parse_timestamp(text: &str, style: &Style) -> Result<i64> {
    if let Some(micros) = iso_timestamp(text.as_bytes()) {
        return Ok(micros);
    }
    parse_fields(text, Target::Timestamp, style, Fields::local_micros)
}

pub fn parse_timestamptz(text: &str, style: &Style) -> Result<i64> {
    if let Some(local_micros) = iso_timestamp(text.as_bytes()) {
        return style.zone.to_utc(local_micros);
    }
    parse_fields(text, Target::TimestampTz, style, |fields| {
        let zone = fields.zone.unwrap_or(style.zone);
        Ok(zone.to_utc(fields.local_micros()?)?)
    })
}

/// Reads the fields of a text, and makes a value of them with `finish`.
fn parse_fields<T>(
    text: &str,
    target: Target,
    style: &Style,
    finish: impl FnOnce(&Fields) -> Result<T, ParseError>,
) -> Result<T> {
    let out_of_range = || {
        let message = format!("date/time field value out of range: \"{text}\"");
        SqlState::DATETIME_FIELD_OVERFLOW.error(message)
    };
    let outcome = Fields::parse(text, target, style).and_then(|fields| finish(&fields));
    outcome.map_err(|error| match error {
        ParseError::Syntax => {
            invalid_syntax(SqlState::INVALID_DATETIME_FORMAT, target.type_name(), text)
        }
        ParseError::OutOfRange => out_of_range(),
        ParseError::FieldOrder => {
            out_of_range().with_hint("Perhaps you need a different \"datestyle\" setting.")
        }
        ParseError::Other(error) => error,
    })
}

fn decimal(digits: &[u8]) -> Option<u32> {
    let mut value = 0;
    for &digit in digits {
        value = value * 10 + char::from(digit).to_digit(10)?;
    }
    Some(value)
}

/// Reads `YYYY-MM-DD` as days.
fn iso_date(bytes: &[u8]) -> Option<i32> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = *bytes else {
        return None;
    };
    let year = decimal(&[y1, y2, y3, y4])?.cast_signed();
    let month = decimal(&[m1, m2])?;
    let day = decimal(&[d1, d2])?;
    let date = NaiveDate::from_ymd_opt(year, month, day)?;
    if date.year() == 0 {
        return None;
    }
    Some(date.to_epoch_days())
}

/// Reads `HH:MM:SS`, with up to six decimal places, as microseconds.
fn iso_time(bytes: &[u8]) -> Option<i64> {
    let [h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = *bytes else {
        return None;
    };
    let fraction_micros = match rest {
        [] => 0,
        [b'.', places @ ..] if (1..=6).contains(&places.len()) => {
            decimal(places)? * 10_u32.pow(6 - places.len() as u32)
        }
        _ => return None,
    };
    let hour = decimal(&[h1, h2])?;
    let minute = decimal(&[m1, m2])?;
    let second = decimal(&[s1, s2])?;
    if hour >= 24 || minute >= 60 || second >= 60 {
        return None;
    }
    let seconds = (hour * 60 + minute) * 60 + second;
    Some(i64::from(seconds) * SECOND_MICROS + i64::from(fraction_micros))
}

fn iso_timestamp(bytes: &[u8]) -> Option<i64> {
    let (date, rest) = bytes.split_at_checked("YYYY-MM-DD".len())?;
    let [b' ' | b'T', time @ ..] = rest else {
        return None;
    };
    let time_micros = iso_time(time)?;
    Some(i64::from(iso_date(date)?) * DAY_MICROS + time_micros)
}
