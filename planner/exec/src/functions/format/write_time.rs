//! Writes a timestamp or an interval by a template.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::datetime::{
    HOUR_MICROS, JULIAN_DAYS, MINUTE_MICROS, MONTHS, SECOND_MICROS, WEEKDAYS, Zone, ZoneOffsets,
    calendar, split,
};
use covey_storage::values::Interval;

use super::template::{Piece, TIME_KEYS, ordinal_suffix, pieces, write_cased};

/// The length of the longest name of a month, and of a day.
const NAME_WIDTH: usize = 9;
/// An interval may have no months.
const ROMAN_MONTHS: [&str; 13] = [
    "", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII",
];

/// A template whose keys have been looked up, so that a value is written without a search.
pub(super) struct TimeTemplate<'a> {
    steps: Vec<Step<'a>>,
}

enum Step<'a> {
    Literal(char),
    Number {
        field: NumberField,
        is_padded: bool,
    },
    /// The suffix of the number before it, in the case of this text.
    Ordinal(&'a str),
    Word {
        key: &'static str,
        written: &'a str,
        is_padded: bool,
    },
}

/// Gives `None` for a field that needs a date, if the value is an interval.
type NumberField = fn(&Parts) -> Option<Number>;

/// The value to be written, in the parts that templates show.
pub(super) struct Parts {
    /// An interval has no date.
    date: Option<NaiveDate>,
    year: i64,
    month: i64,
    day: i64,
    micros: i64,
    /// Only a `timestamptz` has a zone.
    zoned: Option<Zoned>,
}

#[derive(Clone, Copy)]
struct Zoned {
    zone: Zone,
    utc_micros: i64,
    offset_seconds: i64,
}

/// A field that is written in digits, and padded with zeros.
struct Number {
    value: i64,
    min_digits: usize,
}

fn number(value: impl Into<i64>, min_digits: usize) -> Number {
    Number {
        value: value.into(),
        min_digits,
    }
}

/// Writes a number below 100 in two digits.
#[inline]
fn push_pair(out: &mut String, value: u8) {
    out.push(char::from(b'0' + value / 10 % 10));
    out.push(char::from(b'0' + value % 10));
}

impl Number {
    #[inline]
    fn write(&self, out: &mut String, is_padded: bool) {
        // Nearly every field has two digits or four.
        match (self.value, self.min_digits) {
            (value @ 0..100, 2) if is_padded => push_pair(out, value as u8),
            (value @ 0..10_000, 4) if is_padded => {
                push_pair(out, (value / 100) as u8);
                push_pair(out, (value % 100) as u8);
            }
            _ => self.write_any(out, is_padded),
        }
    }

    fn write_any(&self, out: &mut String, is_padded: bool) {
        let mut digits = [b'0'; 20];
        let mut start = digits.len();
        let mut rest = self.value.unsigned_abs();
        while rest > 0 {
            start -= 1;
            digits[start] += (rest % 10) as u8;
            rest /= 10;
        }
        let min_digits = if is_padded { self.min_digits.max(1) } else { 1 };
        if self.value < 0 {
            out.push('-');
        }
        for &digit in &digits[start.min(digits.len() - min_digits)..] {
            out.push(digit.into());
        }
    }
}

impl<'a> TimeTemplate<'a> {
    pub(super) fn parse(template: &'a str) -> Self {
        let mut steps = Vec::new();
        let mut previous = None;
        for piece in pieces(template, TIME_KEYS) {
            let previous_key = match previous {
                Some(Piece::Key(key, _)) => key,
                _ => "",
            };
            match piece {
                Piece::Literal(character) | Piece::Quoted(character) => {
                    steps.push(Step::Literal(character));
                }
                Piece::Key("FM" | "TM" | "FX", _) => {}
                Piece::Key("TH", written) if number_field(previous_key).is_some() => {
                    steps.push(Step::Ordinal(written));
                }
                Piece::Key("TH", written) => steps.extend(written.chars().map(Step::Literal)),
                Piece::Key(key, written) => steps.push(Step::of_key(key, written, previous_key)),
            }
            previous = Some(piece);
        }
        Self { steps }
    }

    pub(super) fn write(&self, out: &mut String, parts: &Parts) -> Result<()> {
        let mut number_start = 0;
        for step in &self.steps {
            match *step {
                Step::Literal(character) => out.push(character),
                Step::Number { field, is_padded } => {
                    number_start = out.len();
                    field(parts).ok_or_else(needs_date)?.write(out, is_padded);
                }
                Step::Ordinal(written) => {
                    let suffix = ordinal_suffix(&out[number_start..]);
                    write_cased(out, suffix, written);
                }
                Step::Word {
                    key,
                    written,
                    is_padded,
                } => {
                    let start = out.len();
                    parts.write_word(out, key, written)?;
                    while is_padded && out.len() < start + padded_width(key) {
                        out.push(' ');
                    }
                }
            }
        }
        Ok(())
    }
}

impl<'a> Step<'a> {
    fn of_key(key: &'static str, written: &'a str, previous_key: &str) -> Self {
        // A fraction's leading zeros are part of its value.
        let is_fraction = matches!(key, "MS" | "US") || key.starts_with("FF");
        let is_padded = is_fraction || !matches!(previous_key, "FM" | "TM");
        match number_field(key) {
            Some(field) => Self::Number { field, is_padded },
            None => Self::Word {
                key,
                written,
                is_padded,
            },
        }
    }
}

fn needs_date() -> Error {
    SqlState::INVALID_DATETIME_FORMAT.error("invalid format specification for an interval value")
}

fn padded_width(key: &str) -> usize {
    match key {
        "MONTH" | "DAY" => NAME_WIDTH,
        "RM" => "VIII".len(),
        _ => 0,
    }
}

/// Gives `None` for a key that is not written as a number.
fn number_field(key: &str) -> Option<NumberField> {
    let field: NumberField = match key {
        "HH24" => |parts| Some(number(parts.micros / HOUR_MICROS, 2)),
        "HH12" | "HH" => |parts| Some(number(parts.hour_of_12(), 2)),
        "MI" => |parts| Some(number(parts.micros / MINUTE_MICROS % 60, 2)),
        "SS" => |parts| Some(number(parts.micros / SECOND_MICROS % 60, 2)),
        "SSSS" | "SSSSS" => |parts| Some(number(parts.micros / SECOND_MICROS, 0)),
        "FF1" => |parts| Some(parts.fraction(1)),
        "FF2" => |parts| Some(parts.fraction(2)),
        "FF3" | "MS" => |parts| Some(parts.fraction(3)),
        "FF4" => |parts| Some(parts.fraction(4)),
        "FF5" => |parts| Some(parts.fraction(5)),
        "FF6" | "US" => |parts| Some(parts.fraction(6)),
        "YYYY" => |parts| Some(number(parts.year, 4)),
        "YYY" => |parts| Some(number(parts.year % 1000, 3)),
        "YY" => |parts| Some(number(parts.year % 100, 2)),
        "Y" => |parts| Some(number(parts.year % 10, 1)),
        "IYYY" => |parts| Some(number(parts.iso_year()?, 4)),
        "IYY" => |parts| Some(number(parts.iso_year()? % 1000, 3)),
        "IY" => |parts| Some(number(parts.iso_year()? % 100, 2)),
        "I" => |parts| Some(number(parts.iso_year()? % 10, 1)),
        "MM" => |parts| Some(number(parts.month, 2)),
        // Unlike other fields, a negative count of days has its sign instead of a digit.
        "DD" => |parts| Some(number(parts.day, if parts.day < 0 { 1 } else { 2 })),
        "DDD" => |parts| Some(number(parts.day_of_year(), 3)),
        "IDDD" => |parts| Some(number(parts.day_of_iso_year()?, 3)),
        "D" => |parts| Some(number(parts.date?.weekday().number_from_sunday(), 1)),
        "ID" => |parts| Some(number(parts.date?.weekday().number_from_monday(), 1)),
        "W" => |parts| Some(number((parts.day - 1) / 7 + 1, 1)),
        "WW" => |parts| Some(number(parts.date?.ordinal0() / 7 + 1, 2)),
        "IW" => |parts| Some(number(parts.date?.iso_week().week(), 2)),
        "Q" => |parts| Some(number((parts.month - 1) / 3 + 1, 1)),
        "CC" => |parts| Some(number(parts.century()?, 2)),
        "J" => |parts| Some(number(parts.date?.to_epoch_days() + JULIAN_DAYS, 0)),
        _ => return None,
    };
    Some(field)
}

impl Parts {
    pub(super) fn of_timestamp(local_micros: i64) -> Self {
        let (days, micros) = split(local_micros);
        let date = calendar(days);
        let (_, year_of_era) = date.year_ce();
        Self {
            date: Some(date),
            year: year_of_era.into(),
            month: date.month().into(),
            day: date.day().into(),
            micros,
            zoned: None,
        }
    }

    pub(super) fn of_timestamptz(utc_micros: i64, offsets: &ZoneOffsets) -> Result<Self> {
        let local_micros = offsets.to_local(utc_micros)?;
        let zoned = Zoned {
            zone: offsets.zone(),
            utc_micros,
            offset_seconds: (local_micros - utc_micros) / SECOND_MICROS,
        };
        Ok(Self {
            zoned: Some(zoned),
            ..Self::of_timestamp(local_micros)
        })
    }

    pub(super) fn of_interval(interval: Interval) -> Self {
        Self {
            date: None,
            year: (interval.months / 12).into(),
            month: (interval.months % 12).into(),
            day: interval.days.into(),
            micros: interval.micros,
            zoned: None,
        }
    }

    fn hour_of_12(&self) -> i64 {
        match self.micros / HOUR_MICROS % 12 {
            0 => 12,
            hour => hour,
        }
    }

    fn fraction(&self, places: u32) -> Number {
        let micros = self.micros % SECOND_MICROS;
        number(micros / 10_i64.pow(6 - places), places as usize)
    }

    fn iso_year(&self) -> Option<i32> {
        let year = self.date?.iso_week().year();
        Some(if year > 0 { year } else { 1 - year })
    }

    fn day_of_year(&self) -> i64 {
        match self.date {
            Some(date) => date.ordinal().into(),
            None => (self.year * 12 + self.month) * 30 + self.day,
        }
    }

    fn day_of_iso_year(&self) -> Option<u32> {
        let date = self.date?;
        Some(date.iso_week().week0() * 7 + date.weekday().number_from_monday())
    }

    fn century(&self) -> Option<i64> {
        let sign = if self.date?.year() > 0 { 1 } else { -1 };
        Some((self.year + 99) / 100 * sign)
    }

    fn write_word(&self, out: &mut String, key: &str, written: &str) -> Result<()> {
        match key {
            "Y,YYY" => {
                write!(out, "{},{:03}", self.year / 1000, self.year % 1000).map_err(Error::bug)?;
            }
            "TZ" => {
                if let Some(zoned) = self.zoned {
                    write_cased(out, &zoned.zone.abbreviation_at(zoned.utc_micros), written);
                }
            }
            "TZH" | "TZM" | "OF" => self.write_offset(out, key),
            _ => write_cased(out, self.name(key).ok_or_else(needs_date)?, written),
        }
        Ok(())
    }

    fn write_offset(&self, out: &mut String, key: &str) {
        let seconds = self.zoned.map_or(0, |zoned| zoned.offset_seconds);
        let minutes = number(seconds.abs() / 60 % 60, 2);
        if key == "TZM" {
            minutes.write(out, true);
            return;
        }
        out.push(if seconds < 0 { '-' } else { '+' });
        number(seconds.abs() / 3600, 2).write(out, true);
        if key == "OF" && minutes.value != 0 {
            out.push(':');
            minutes.write(out, true);
        }
    }

    /// Gives `None` for a key that needs a date, if the value is an interval.
    fn name(&self, key: &str) -> Option<&'static str> {
        let month = || Some(MONTHS[self.date?.month0() as usize]);
        let weekday = || Some(WEEKDAYS[self.date?.weekday().num_days_from_sunday() as usize]);
        let is_morning = self.micros / HOUR_MICROS % 24 < 12;
        Some(match key {
            "AM" | "PM" if is_morning => "AM",
            "AM" | "PM" => "PM",
            "A.M." | "P.M." if is_morning => "A.M.",
            "A.M." | "P.M." => "P.M.",
            "AD" | "BC" if self.date?.year() > 0 => "AD",
            "AD" | "BC" => "BC",
            "A.D." | "B.C." if self.date?.year() > 0 => "A.D.",
            "A.D." | "B.C." => "B.C.",
            "MONTH" => month()?,
            "MON" => &month()?[..3],
            "DAY" => weekday()?,
            "DY" => &weekday()?[..3],
            "RM" => ROMAN_MONTHS[self.month.unsigned_abs() as usize],
            _ => return None,
        })
    }
}
