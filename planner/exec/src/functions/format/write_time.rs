//! Writes a timestamp or an interval by a template.

use chrono::{Datelike, NaiveDate};
use covey_sql::error::{Result, bail};
use covey_sql::types::datetime::{
    HOUR_MICROS, JULIAN_DAYS, MINUTE_MICROS, MONTHS, SECOND_MICROS, WEEKDAYS, Zone, calendar,
    offset_text, split,
};
use covey_storage::values::Interval;

use super::template::{Piece, TIME_KEYS, cased, ordinal_suffix, pieces, roman};

/// The length of the longest name of a month, and of a day.
const NAME_WIDTH: usize = 9;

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

/// Gives as many of a year's last digits as the key has letters, or all of them for four letters.
fn year_digits(year: i64, key: &str) -> Number {
    match key.len() {
        4 => number(year, 4),
        count => number(year % 10_i64.pow(count as u32), count),
    }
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

    pub(super) fn of_timestamptz(utc_micros: i64, zone: Zone) -> Result<Self> {
        Ok(Self {
            zoned: Some(Zoned { zone, utc_micros }),
            ..Self::of_timestamp(zone.to_local(utc_micros)?)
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

    pub(super) fn write(&self, template: &str) -> Result<String> {
        let mut out = String::new();
        let mut previous = None;
        // The digits that the previous piece wrote, if it was a number.
        let mut previous_digits: Option<String> = None;
        for piece in pieces(template, TIME_KEYS) {
            let is_padded = !matches!(previous, Some(Piece::Key("FM" | "TM", _)));
            let mut digits = None;
            match piece {
                Piece::Literal(character) | Piece::Quoted(character) => out.push(character),
                Piece::Key("FM" | "TM" | "FX", _) => {}
                Piece::Key("TH", written) => match &previous_digits {
                    Some(digits) => out += &cased(ordinal_suffix(digits), written),
                    None => out += written,
                },
                Piece::Key(key, written) => match self.digits(key, is_padded) {
                    Some(text) => {
                        out += &text;
                        digits = Some(text);
                    }
                    None => out += &self.padded_word(key, written, is_padded)?,
                },
            }
            previous = Some(piece);
            previous_digits = digits;
        }
        Ok(out)
    }

    /// Gives `None` for a key that is not written as a number.
    fn digits(&self, key: &str, is_padded: bool) -> Option<String> {
        let Number { value, min_digits } =
            self.time_number(key).or_else(|| self.date_number(key))?;
        // A fraction's leading zeros are part of its value.
        let is_fraction = matches!(key, "MS" | "US") || key.starts_with("FF");
        if !is_padded && !is_fraction {
            return Some(value.to_string());
        }
        let width = min_digits + usize::from(value < 0);
        Some(format!("{value:0width$}"))
    }

    fn time_number(&self, key: &str) -> Option<Number> {
        let hour = self.micros / HOUR_MICROS;
        let fraction = self.micros % SECOND_MICROS;
        Some(match key {
            "HH24" => number(hour, 2),
            "HH12" | "HH" if hour % 12 == 0 => number(12, 2),
            "HH12" | "HH" => number(hour % 12, 2),
            "MI" => number(self.micros / MINUTE_MICROS % 60, 2),
            "SS" => number(self.micros / SECOND_MICROS % 60, 2),
            "SSSS" | "SSSSS" => number(self.micros / SECOND_MICROS, 0),
            "MS" => number(fraction / 1000, 3),
            "US" => number(fraction, 6),
            _ => {
                let places: u32 = key.strip_prefix("FF")?.parse().ok()?;
                number(fraction / 10_i64.pow(6 - places), places as usize)
            }
        })
    }

    fn date_number(&self, key: &str) -> Option<Number> {
        Some(match key {
            "YYYY" | "YYY" | "YY" | "Y" => year_digits(self.year, key),
            "IYYY" | "IYY" | "IY" | "I" => {
                let year = self.date?.iso_week().year();
                let year_of_era = if year > 0 { year } else { 1 - year };
                year_digits(year_of_era.into(), key)
            }
            "MM" => number(self.month, 2),
            // Unlike other fields, a negative count of days has its sign instead of a digit.
            "DD" if self.day < 0 => number(self.day, 1),
            "DD" => number(self.day, 2),
            "DDD" => match self.date {
                Some(date) => number(date.ordinal(), 3),
                None => number((self.year * 12 + self.month) * 30 + self.day, 3),
            },
            "IDDD" => {
                let date = self.date?;
                let earlier_weeks = date.iso_week().week0();
                number(earlier_weeks * 7 + date.weekday().number_from_monday(), 3)
            }
            "D" => number(self.date?.weekday().number_from_sunday(), 1),
            "ID" => number(self.date?.weekday().number_from_monday(), 1),
            "W" => number((self.day - 1) / 7 + 1, 1),
            "WW" => number(self.date?.ordinal0() / 7 + 1, 2),
            "IW" => number(self.date?.iso_week().week(), 2),
            "Q" => number((self.month - 1) / 3 + 1, 1),
            "CC" => {
                let sign = if self.date?.year() > 0 { 1 } else { -1 };
                number((self.year + 99) / 100 * sign, 2)
            }
            "J" => number(self.date?.to_epoch_days() + JULIAN_DAYS, 0),
            _ => return None,
        })
    }

    fn padded_word(&self, key: &str, written: &str, is_padded: bool) -> Result<String> {
        let Some(word) = self.word(key) else {
            bail!(
                INVALID_DATETIME_FORMAT,
                "invalid format specification for an interval value"
            );
        };
        let width = match key {
            "MONTH" | "DAY" if is_padded => NAME_WIDTH,
            "RM" if is_padded => "VIII".len(),
            _ => 0,
        };
        Ok(format!("{:width$}", cased(&word, written)))
    }

    /// Gives `None` for a key that needs a date, if the value is an interval.
    fn word(&self, key: &str) -> Option<String> {
        let month = || Some(MONTHS[self.date?.month0() as usize]);
        let weekday = || Some(WEEKDAYS[self.date?.weekday().num_days_from_sunday() as usize]);
        let offset_seconds = match self.zoned {
            Some(Zoned { zone, utc_micros }) => zone.offset_at(utc_micros),
            None => 0,
        };
        let is_morning = self.micros / HOUR_MICROS % 24 < 12;
        Some(match key {
            "AM" | "PM" if is_morning => "AM".into(),
            "AM" | "PM" => "PM".into(),
            "A.M." | "P.M." if is_morning => "A.M.".into(),
            "A.M." | "P.M." => "P.M.".into(),
            "AD" | "BC" if self.date?.year() > 0 => "AD".into(),
            "AD" | "BC" => "BC".into(),
            "A.D." | "B.C." if self.date?.year() > 0 => "A.D.".into(),
            "A.D." | "B.C." => "B.C.".into(),
            "Y,YYY" => format!("{},{:03}", self.year / 1000, self.year % 1000),
            "MONTH" => month()?.into(),
            "MON" => month()?[..3].into(),
            "DAY" => weekday()?.into(),
            "DY" => weekday()?[..3].into(),
            "RM" => roman(self.month.unsigned_abs() as u32),
            "TZ" => match self.zoned {
                Some(Zoned { zone, utc_micros }) => zone.abbreviation_at(utc_micros),
                None => String::new(),
            },
            "TZH" => offset_text(offset_seconds)[..3].into(),
            "TZM" => format!("{:02}", offset_seconds.abs() / 60 % 60),
            "OF" => offset_text(offset_seconds / 60 * 60),
            _ => return None,
        })
    }
}
