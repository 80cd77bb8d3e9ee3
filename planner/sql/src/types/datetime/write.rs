//! Writes dates and times in each of PostgreSQL's date styles.

use std::fmt::{self, Write};

use chrono::{Datelike, NaiveDate};

use super::{MONTHS, SECOND_MICROS, WEEKDAYS, Zone, calendar, is_infinite, split};
use crate::types::style::{DateFormat, DateOrder, Style};

pub fn write_date(out: &mut impl Write, days: i32, style: &Style) -> fmt::Result {
    if matches!(days, i32::MIN | i32::MAX) {
        return write_infinity(out, days.into());
    }
    let date = calendar(days);
    write_numeric_date(out, date, style)?;
    write_era(out, date)
}

/// Writes a timestamp. If there is a zone, `micros` is a moment in UTC, to be shown in that zone.
pub fn write_timestamp(
    out: &mut impl Write,
    micros: i64,
    zone: Option<Zone>,
    style: &Style,
) -> fmt::Result {
    if is_infinite(micros) {
        return write_infinity(out, micros);
    }
    let offset_seconds = zone.map_or(0, |zone| zone.offset_at(micros));
    let (days, time_micros) = split(micros + i64::from(offset_seconds) * SECOND_MICROS);
    let date = calendar(days);
    if style.dates == DateFormat::Postgres {
        write_worded_day(out, date, style.order)?;
        out.write_char(' ')?;
        write_clock(out, time_micros.unsigned_abs())?;
        write!(out, " {:04}", year_of_era(date))?;
    } else {
        write_numeric_date(out, date, style)?;
        out.write_char(' ')?;
        write_clock(out, time_micros.unsigned_abs())?;
    }
    match zone {
        Some(_) if style.dates == DateFormat::Iso => out.write_str(&offset_text(offset_seconds))?,
        Some(zone) => write!(out, " {}", zone.abbreviation_at(micros))?,
        None => {}
    }
    write_era(out, date)
}

/// Writes a moment in ISO 8601, with the minutes of the offset even if there are none.
pub fn for_json(micros: i64, zone: Zone) -> String {
    let mut text = String::new();
    write_timestamp(&mut text, micros, Some(zone), &Style::STORED)
        .expect("writing to a string cannot fail");
    if !is_infinite(micros) && zone.offset_at(micros) % 3600 == 0 {
        let offset_end = text.trim_end_matches(" BC").len();
        text.insert_str(offset_end, ":00");
    }
    text.replacen(' ', "T", 1)
}

/// Writes an offset from UTC, such as `-03` or `+05:30`.
pub fn offset_text(offset_seconds: i32) -> String {
    let sign = if offset_seconds < 0 { '-' } else { '+' };
    let magnitude = offset_seconds.abs();
    let hours = magnitude / 3600;
    let minutes = magnitude / 60 % 60;
    let seconds = magnitude % 60;
    if seconds != 0 {
        format!("{sign}{hours:02}:{minutes:02}:{seconds:02}")
    } else if minutes != 0 {
        format!("{sign}{hours:02}:{minutes:02}")
    } else {
        format!("{sign}{hours:02}")
    }
}

/// Writes `HH:MM:SS`, and any fraction of a second. The hours may exceed a day.
pub fn write_clock(out: &mut impl Write, micros: u64) -> fmt::Result {
    let total_seconds = micros / SECOND_MICROS.unsigned_abs();
    let hours = total_seconds / 3600;
    let minutes = total_seconds / 60 % 60;
    let seconds = total_seconds % 60;
    write!(out, "{hours:02}:{minutes:02}:{seconds:02}")?;
    let fraction_micros = micros % SECOND_MICROS.unsigned_abs();
    if fraction_micros != 0 {
        out.write_str(format!(".{fraction_micros:06}").trim_end_matches('0'))?;
    }
    Ok(())
}

fn write_infinity(out: &mut impl Write, sign: i64) -> fmt::Result {
    out.write_str(if sign < 0 { "-infinity" } else { "infinity" })
}

fn year_of_era(date: NaiveDate) -> u32 {
    let (_, year) = date.year_ce();
    year
}

fn write_era(out: &mut impl Write, date: NaiveDate) -> fmt::Result {
    if date.year() < 1 {
        out.write_str(" BC")?;
    }
    Ok(())
}

fn write_numeric_date(out: &mut impl Write, date: NaiveDate, style: &Style) -> fmt::Result {
    let year = year_of_era(date);
    let month = date.month();
    let day = date.day();
    let is_day_first = style.order == DateOrder::Dmy;
    match style.dates {
        DateFormat::Iso if year < 10_000 => write_short_iso_date(out, year, month, day),
        DateFormat::Iso => write!(out, "{year}-{month:02}-{day:02}"),
        DateFormat::Sql if is_day_first => write!(out, "{day:02}/{month:02}/{year:04}"),
        DateFormat::Sql => write!(out, "{month:02}/{day:02}/{year:04}"),
        DateFormat::German => write!(out, "{day:02}.{month:02}.{year:04}"),
        DateFormat::Postgres if is_day_first => write!(out, "{day:02}-{month:02}-{year:04}"),
        DateFormat::Postgres => write!(out, "{month:02}-{day:02}-{year:04}"),
    }
}

/// Writes the commonest form of all without the formatter, which is slow.
fn write_short_iso_date(out: &mut impl Write, year: u32, month: u32, day: u32) -> fmt::Result {
    let last_digit = |number: u32| b'0' + (number % 10) as u8;
    let bytes = [
        last_digit(year / 1000),
        last_digit(year / 100),
        last_digit(year / 10),
        last_digit(year),
        b'-',
        last_digit(month / 10),
        last_digit(month),
        b'-',
        last_digit(day / 10),
        last_digit(day),
    ];
    out.write_str(str::from_utf8(&bytes).map_err(|_| fmt::Error)?)
}

/// Writes a day such as `Fri Jan 08`.
fn write_worded_day(out: &mut impl Write, date: NaiveDate, order: DateOrder) -> fmt::Result {
    let weekday = WEEKDAYS[date.weekday().num_days_from_sunday() as usize];
    let month = MONTHS[date.month0() as usize];
    let day = date.day();
    match order {
        DateOrder::Dmy => write!(out, "{weekday:.3} {day:02} {month:.3}"),
        DateOrder::Mdy | DateOrder::Ymd => write!(out, "{weekday:.3} {month:.3} {day:02}"),
    }
}
