use std::fmt::{self, Write};

use chrono::Datelike;

use super::{MONTHS, SECOND_MICROS, WEEKDAYS, Zone, calendar, day_of, is_infinite, split};
use crate::types::style::{DateFormat, DateOrder, Style};

pub fn write_date(out: &mut impl Write, days: i32, style: &Style) -> fmt::Result {
    write_moment(out, days, None, "", style)
}

/// With a zone, it is a moment in UTC to be shown there.
pub fn write_timestamp(
    out: &mut impl Write,
    micros: i64,
    zone: Option<Zone>,
    style: &Style,
) -> fmt::Result {
    let (local, suffix) = match zone.filter(|_| !is_infinite(micros)) {
        None => (micros, String::new()),
        Some(zone) => {
            let offset = zone.offset_at(micros);
            let suffix = if style.dates == DateFormat::Iso {
                offset_text(offset)
            } else {
                format!(" {}", zone.abbreviation_at(micros))
            };
            (micros + i64::from(offset) * SECOND_MICROS, suffix)
        }
    };
    write_moment(out, day_of(local), Some(split(local).1), &suffix, style)
}

/// ISO 8601, with the minutes of the offset even if there are none.
pub fn for_json(micros: i64, zone: Zone) -> String {
    let mut text = String::new();
    _ = write_timestamp(&mut text, micros, Some(zone), &Style::STORED);
    if !is_infinite(micros) && zone.offset_at(micros) % 3600 == 0 {
        text.insert_str(text.trim_end_matches(" BC").len(), ":00");
    }
    text.replacen(' ', "T", 1)
}

pub fn offset_text(offset: i32) -> String {
    let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
    match (size / 3600, size / 60 % 60, size % 60) {
        (hours, 0, 0) => format!("{sign}{hours:02}"),
        (hours, minutes, 0) => format!("{sign}{hours:02}:{minutes:02}"),
        (hours, minutes, seconds) => format!("{sign}{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

fn write_moment(
    out: &mut impl Write,
    days: i32,
    time: Option<i64>,
    zone: &str,
    style: &Style,
) -> fmt::Result {
    if matches!(days, i32::MIN | i32::MAX) {
        return out.write_str(if days < 0 { "-infinity" } else { "infinity" });
    }
    let date = calendar(days);
    let ((is_ad, year), month, day) = (date.year_ce(), date.month(), date.day());
    let (first, second) = if style.order == DateOrder::Dmy {
        (day, month)
    } else {
        (month, day)
    };
    match style.dates {
        DateFormat::Iso if year < 10_000 => {
            let [a, b, c, d, e, f, g, h] = [
                year / 1000,
                year / 100,
                year / 10,
                year,
                month / 10,
                month,
                day / 10,
                day,
            ]
            .map(|rest| b'0' + (rest % 10) as u8);
            out.write_str(
                str::from_utf8(&[a, b, c, d, b'-', e, f, b'-', g, h]).map_err(|_| fmt::Error)?,
            )
        }
        DateFormat::Iso => write!(out, "{year:04}-{month:02}-{day:02}"),
        DateFormat::Sql => write!(out, "{first:02}/{second:02}/{year:04}"),
        DateFormat::German => write!(out, "{day:02}.{month:02}.{year:04}"),
        DateFormat::Postgres if time.is_none() => write!(out, "{first:02}-{second:02}-{year:04}"),
        DateFormat::Postgres => {
            let (weekday, month) = (
                WEEKDAYS[date.weekday().num_days_from_sunday() as usize],
                MONTHS[month as usize - 1],
            );
            match style.order {
                DateOrder::Dmy => write!(out, "{weekday:.3} {day:02} {month:.3}"),
                _ => write!(out, "{weekday:.3} {month:.3} {day:02}"),
            }
        }
    }?;
    if let Some(time) = time {
        out.write_char(' ')?;
        write_clock(out, time.unsigned_abs())?;
        if style.dates == DateFormat::Postgres {
            write!(out, " {year:04}")?;
        }
    }
    out.write_str(zone)?;
    out.write_str(if is_ad { "" } else { " BC" })
}

pub fn write_clock(out: &mut impl Write, micros: u64) -> fmt::Result {
    let (seconds, fraction) = (
        micros / SECOND_MICROS.unsigned_abs(),
        micros % SECOND_MICROS.unsigned_abs(),
    );
    write!(
        out,
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )?;
    if fraction == 0 {
        Ok(())
    } else {
        out.write_str(format!(".{fraction:06}").trim_end_matches('0'))
    }
}
