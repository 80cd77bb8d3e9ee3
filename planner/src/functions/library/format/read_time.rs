use std::collections::HashMap;

use chrono::{NaiveDate, Weekday};

use super::{Piece, TIME_KEYS, pieces, roman};
use crate::error::{Error, Result, SqlState, bail};
use crate::types::datetime::{JULIAN_DAYS, MONTHS, SECOND_MICROS, WEEKDAYS, Zone, checked_timestamp, midnight};

/// The time on some clock, and that clock's zone if the text gives it.
pub(super) fn read(text: &str, template: &str) -> Result<(i64, Option<Zone>)> {
    let (pieces, mut rest, mut fields) = (pieces(template, TIME_KEYS), text, Fields::new());
    let is_exact = matches!(pieces.first(), Some(Piece::Key("FX", _)));
    for (place, piece) in pieces.iter().enumerate() {
        if !is_exact && !matches!(piece, Piece::Literal(literal) if literal.is_alphanumeric()) {
            rest = if *piece == Piece::Literal(' ') { rest } else { rest.trim_start() };
        }
        let Some(next) = rest.chars().next() else { break };
        match *piece {
            Piece::Literal(literal) => {
                let is_sign = "+-".contains(next) && matches!(pieces.get(place + 1), Some(Piece::Key("TZH", _)));
                let is_skipped = is_exact || literal.is_alphanumeric() || !next.is_alphanumeric() && !is_sign;
                rest = &rest[if is_skipped { next.len_utf8() } else { 0 }..];
            }
            Piece::Key("FM" | "FX" | "TM", _) => {}
            Piece::Key("TH", _) => rest = rest.get(2..).unwrap_or_default(),
            Piece::Key(key @ ("TZ" | "OF"), _) => {
                return Err(Error::unsupported(format_args!("reading the formatting field \"{key}\"")));
            }
            Piece::Key(key, written) => {
                let is_number = |piece: Option<&Piece>| match piece {
                    Some(Piece::Key(key, _)) => width(key).is_some(),
                    Some(Piece::Literal(literal)) => literal.is_ascii_digit(),
                    None => false,
                };
                let is_bounded =
                    is_number(pieces.get(place + 1)) && !matches!(pieces[..place].last(), Some(Piece::Key("FM", _)));
                let invalid = || {
                    let start: String = rest.chars().take(width(key).unwrap_or(key.len())).collect();
                    SqlState::INVALID_DATETIME_FORMAT.error(format!("invalid value \"{start}\" for \"{written}\""))
                };
                let (field, value, length) = match width(key) {
                    Some(width) => number(key, rest, if is_bounded { width } else { usize::MAX }),
                    None => word(key, rest),
                }
                .ok_or_else(invalid)?;
                if fields.insert(field, value).is_some_and(|earlier| earlier != value) {
                    bail!(INVALID_DATETIME_FORMAT, "conflicting values for \"{written}\" field in formatting string");
                }
                fields.extend((key == "TZH" && next == '-').then_some(("west", 1)));
                rest = &rest[length..];
            }
        }
    }
    if let Some(hour @ (..=0 | 13..)) = fields.get("HH12") {
        bail!(INVALID_DATETIME_FORMAT, "hour \"{hour}\" is invalid for the 12-hour clock");
    }
    let out_of_range =
        || SqlState::DATETIME_FIELD_OVERFLOW.error(format!("date/time field value out of range: \"{text}\""));
    let (days, time) = date(&fields).zip(time(&fields)).ok_or_else(out_of_range)?;
    let sign = if fields.contains_key("west") { -1 } else { 1 };
    let zone = fields
        .get("TZH")
        .map(|hours| Zone::Fixed((sign * (hours.abs() * 3600 + fields.get("TZM").unwrap_or(&0) * 60)) as i32));
    Ok((checked_timestamp(midnight(days).checked_add(time))?, zone))
}

type Fields = HashMap<&'static str, i64>;

/// `None` for a key that is no number.
fn width(key: &str) -> Option<usize> {
    Some(match key {
        "HH24" | "HH12" | "HH" | "MI" | "SS" | "MM" | "DD" | "WW" | "IW" | "CC" | "TZM" => 2,
        "D" | "ID" | "W" | "Q" => 1,
        "MS" | "DDD" | "IDDD" | "TZH" => 3,
        "SSSS" | "SSSSS" | "Y,YYY" => 5,
        "US" => 6,
        "J" => 7,
        "YYYY" | "YYY" | "YY" | "Y" | "IYYY" | "IYY" | "IY" | "I" => key.len(),
        _ => key.strip_prefix("FF")?.parse().ok()?,
    })
}

/// The field that it fills, its value, and the length of its text.
fn number(key: &'static str, text: &str, most: usize) -> Option<(&'static str, i64, usize)> {
    let is_part = |&(at, byte): &(usize, u8)| {
        byte.is_ascii_digit() || at == 0 && b"+-".contains(&byte) || byte == b',' && key == "Y,YYY" && at < 3
    };
    let length = text.bytes().enumerate().take(most).take_while(is_part).count();
    let value = i64::from(text[..length].replace(',', "").parse::<i32>().ok()?);
    // A short year is the one nearest to 2020.
    let year = match value {
        _ if key.len() > 3 || length > 3 => value,
        0..70 => value + 2000,
        70..100 => value + 1900,
        100..520 => value + 2000,
        _ => value + 1000,
    };
    let (field, value) = match key {
        "HH" => ("HH12", value),
        "SSSSS" => ("SSSS", value),
        _ if key == "MS" || key == "US" || key.starts_with("FF") => {
            ("US", value * 10_i64.pow(6_u32.checked_sub(length as u32)?))
        }
        _ if key.starts_with('Y') => ("YYYY", year),
        "IYYY" | "IYY" | "IY" | "I" => ("IYYY", year),
        _ => (key, value),
    };
    Some((field, value, length))
}

fn word(key: &str, text: &str) -> Option<(&'static str, i64, usize)> {
    let cut =
        |names: &[&str], length: usize| names.iter().map(|name| name[..length.min(name.len())].to_owned()).collect();
    let (field, names): (_, Vec<String>) = match key {
        "AM" | "PM" => ("PM", cut(&["AM", "PM"], 2)),
        "A.M." | "P.M." => ("PM", cut(&["A.M.", "P.M."], 4)),
        "AD" | "BC" => ("BC", cut(&["AD", "BC"], 2)),
        "A.D." | "B.C." => ("BC", cut(&["A.D.", "B.C."], 4)),
        "MONTH" | "MON" => ("MM", cut(&MONTHS, if key == "MON" { 3 } else { 9 })),
        "DAY" | "DY" => ("D", cut(&WEEKDAYS, if key == "DY" { 3 } else { 9 })),
        _ => ("MM", (1..=12).map(roman).collect()),
    };
    let found = (1..)
        .zip(names)
        .filter(|(_, name)| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name)));
    found.max_by_key(|(_, name)| name.len()).map(|(place, name)| (field, place, name.len()))
}

fn date(fields: &Fields) -> Option<i32> {
    let get = |field| fields.get(field).map(|&value| value as i32).filter(|&value| value != 0);
    let year = match (get("YYYY").or(get("IYYY")), get("CC")) {
        (year, Some(century)) if year.is_none_or(|year| year / 100 == 20 || year / 100 == 19) => {
            (century - 1).checked_mul(100)? + year.map_or(1, |year| (year + 99) % 100 + 1)
        }
        (year, _) => year.unwrap_or(-1),
    };
    let year = if get("BC") == Some(2) { -year } else { year };
    let year = year + i32::from(year < 0);
    let week_start = |week: i32| week.checked_mul(7).map(|days| days - 6);
    let date = if let Some(julian) = get("J") {
        NaiveDate::from_epoch_days(julian.checked_sub(JULIAN_DAYS)?)
    } else if let Some(day) = get("IDDD").or_else(|| week_start(get("IW")?)?.checked_add(get("ID").unwrap_or(1) - 1)) {
        NaiveDate::from_epoch_days(
            NaiveDate::from_isoywd_opt(year, 1, Weekday::Mon)?.to_epoch_days().checked_add(day - 1)?,
        )
    } else if let Some(day) = get("DDD").or_else(|| week_start(get("WW")?)) {
        NaiveDate::from_yo_opt(year, day.try_into().ok()?)
    } else {
        let day = get("DD").or_else(|| week_start(get("W")?)).unwrap_or(1);
        NaiveDate::from_ymd_opt(year, get("MM").unwrap_or(1).try_into().ok()?, day.try_into().ok()?)
    };
    date.map(|date| date.to_epoch_days())
}

fn time(fields: &Fields) -> Option<i64> {
    let below = |field, limit| Some(fields.get(field).copied().unwrap_or(0)).filter(|value| (0..limit).contains(value));
    let hour = below("HH24", 24)? + below("HH12", 13)? % 12;
    let hour = fields.get("PM").map_or(hour, |half| hour % 12 + (half - 1) * 12);
    Some(
        (((hour * 60 + below("MI", 60)?) * 60 + below("SS", 60)?) + below("SSSS", 86_400)?) * SECOND_MICROS
            + below("US", SECOND_MICROS)?,
    )
}
