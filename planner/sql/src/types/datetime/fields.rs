//! The general reader of dates and times. Each token fills the next field that suits it.

use chrono::NaiveDate;
use covey_storage::values::DAY_MICROS;

use super::tokens::{is_weekday, month_number, run_length, skip_separators, take_token};
use super::zone::{MAX_DISPLACEMENT_HOURS, parse_offset};
use super::{
    DAY_RANGE, HOUR_MICROS, JULIAN_DAYS, MINUTE_MICROS, SECOND_MICROS, Zone, checked_timestamp,
    day_of, midnight, split,
};
use crate::error::{Error, SqlState};
use crate::types::style::{DateOrder, Style};

type Result<T> = std::result::Result<T, ParseError>;

pub(super) enum ParseError {
    Syntax,
    OutOfRange,
    /// A day or a month is out of range, but another order of fields might have allowed it.
    FieldOrder,
    Other(Error),
}

impl From<Error> for ParseError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// The text is read as a value of this type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Date,
    Time,
    Timestamp,
    TimestampTz,
}

impl Target {
    pub(super) fn type_name(self) -> &'static str {
        match self {
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::TimestampTz => "timestamp with time zone",
        }
    }
}

#[derive(Default)]
pub(super) struct Fields {
    is_time_only: bool,
    year: Option<i32>,
    month: Option<i32>,
    day: Option<i32>,
    /// This is a day that was given whole, as by `today`.
    epoch_days: Option<i32>,
    day_of_year: Option<i32>,
    time_micros: Option<i64>,
    pub(super) zone: Option<Zone>,
    is_pm: Option<bool>,
    is_bc: bool,
    /// Whether the year was given in at most two digits.
    has_short_year: bool,
    has_named_month: bool,
}

impl Fields {
    pub(super) fn parse(text: &str, target: Target, style: &Style) -> Result<Self> {
        let mut fields = Self {
            is_time_only: target == Target::Time,
            ..Self::default()
        };
        let lowercase = text.to_ascii_lowercase();
        let mut rest = skip_separators(&lowercase);
        while !rest.is_empty() {
            let token = take_token(&mut rest);
            match token.as_bytes() {
                [] => return Err(ParseError::Syntax),
                b"j" => {
                    let julian_day = parse_number(take_token(&mut rest))?;
                    set_once(&mut fields.epoch_days, julian_day - JULIAN_DAYS)?;
                }
                [b'+' | b'-', b'0'..=b'9', ..] => fields.add_offset(token)?,
                [b'0'..=b'9', ..] if token.contains(':') => fields.add_time(token)?,
                [b'0'..=b'9', ..] => fields.add_digits(token, style)?,
                _ => fields.add_word(token, style)?,
            }
            rest = skip_separators(rest);
        }
        Ok(fields)
    }

    pub(super) fn has_date(&self) -> bool {
        self.epoch_days.is_some()
            || self.day_of_year.is_some()
            || (self.year.is_some() && self.has_month_and_day())
    }

    fn has_month_and_day(&self) -> bool {
        self.month.is_some() && self.day.is_some()
    }

    pub(super) fn has_time(&self) -> bool {
        self.time_micros.is_some()
    }

    fn add_offset(&mut self, token: &str) -> Result<()> {
        let Some(offset) = parse_offset(token, MAX_DISPLACEMENT_HOURS) else {
            let message = format!("time zone displacement out of range: \"{token}\"");
            return Err(SqlState::INVALID_TIME_ZONE_DISPLACEMENT
                .error(message)
                .into());
        };
        set_once(&mut self.zone, Zone::Fixed(offset))
    }

    /// Adds a time whose parts are joined by colons.
    fn add_time(&mut self, token: &str) -> Result<()> {
        let parts: Vec<_> = token.split(':').collect();
        let micros = match parts[..] {
            [minute, second] if second.contains('.') => time_of_day("0", minute, second)?,
            [hour, minute] => time_of_day(hour, minute, "0")?,
            [hour, minute, second] => time_of_day(hour, minute, second)?,
            _ => return Err(ParseError::Syntax),
        };
        set_once(&mut self.time_micros, micros)
    }

    /// Adds a token that begins with a digit and has no colon.
    fn add_digits(&mut self, token: &str, style: &Style) -> Result<()> {
        let is_like_date = token.matches(['-', '/']).count() >= 2;
        let expects_time = self.has_date() || (self.is_time_only && !is_like_date);
        let has_date_field = self.year.is_some() || self.month.is_some() || self.day.is_some();
        let (digits, suffix) = token.split_at(run_length(token, |c| c.is_ascii_digit()));
        match digits.len() {
            4 | 6 if expects_time => self.add_packed_time(digits, suffix),
            _ if !suffix.is_empty() => self.add_joined_date(token, style),
            6.. if !has_date_field => self.add_packed_date(digits),
            _ => self.add_number(digits, style),
        }
    }

    /// Adds `HHMM` or `HHMMSS`. The suffix may have a fraction of a second, and a negative offset.
    fn add_packed_time(&mut self, digits: &str, suffix: &str) -> Result<()> {
        let (fraction, offset) = suffix.split_at(run_length(suffix, |c| c != '-'));
        let second = format!("0{}{fraction}", &digits[4..]);
        let micros = time_of_day(&digits[..2], &digits[2..4], &second)?;
        set_once(&mut self.time_micros, micros)?;
        if !offset.is_empty() {
            self.add_offset(offset)?;
        }
        Ok(())
    }

    /// Adds `YYMMDD`, whose year may have more digits.
    fn add_packed_date(&mut self, digits: &str) -> Result<()> {
        let (year, month_and_day) = digits.split_at(digits.len() - 4);
        let (month, day) = month_and_day.split_at(2);
        self.year = Some(parse_number(year)?);
        self.month = Some(parse_number(month)?);
        self.day = Some(parse_number(day)?);
        self.has_short_year = year.len() == 2;
        Ok(())
    }

    /// Adds a date whose parts are joined by punctuation, such as `8-jan-99`.
    fn add_joined_date(&mut self, token: &str, style: &Style) -> Result<()> {
        let (numbers, words): (Vec<_>, Vec<_>) = token
            .split(['-', '/', '.'])
            .partition(|part| parse_number(part).is_ok());
        for word in words {
            let month = month_number(word).ok_or(ParseError::Syntax)?;
            set_once(&mut self.month, month)?;
            self.has_named_month = true;
        }
        for digits in numbers {
            self.add_number(digits, style)?;
        }
        if !self.has_date() {
            return Err(ParseError::Syntax);
        }
        Ok(())
    }

    /// Adds a year, a month or a day. Which it is depends on its length, on the fields that are
    /// known, and on the session's order of fields.
    fn add_number(&mut self, digits: &str, style: &Style) -> Result<()> {
        let value = Some(parse_number(digits)?);
        let is_long = digits.len() > 2;
        let may_be_year = is_long || style.order == DateOrder::Ymd;
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 => self.day_of_year = value,
            (None, None, None) if !may_be_year && style.order == DateOrder::Dmy => self.day = value,
            (None, None, None) if !may_be_year => self.month = value,
            (None, Some(_), None) if !(may_be_year && self.has_named_month) => self.day = value,
            // What was taken for a short year was the day.
            (Some(_), Some(_), None) if self.has_named_month && is_long && self.has_short_year => {
                self.day = self.year;
                self.year = value;
                self.has_short_year = false;
            }
            (Some(_), Some(_), None) => self.day = value,
            (Some(_), None, None) | (None, None, Some(_)) => self.month = value,
            (None, ..) => {
                self.year = value;
                self.has_short_year = !is_long;
            }
            _ => return Err(ParseError::Syntax),
        }
        Ok(())
    }

    fn add_word(&mut self, word: &str, style: &Style) -> Result<()> {
        let today = || style.zone.to_local(style.now_micros).map(day_of);
        match word {
            "t" | "at" | "on" | "ad" => {}
            "bc" => self.is_bc = true,
            "am" | "pm" => set_once(&mut self.is_pm, word == "pm")?,
            "infinity" | "+infinity" => set_once(&mut self.epoch_days, i32::MAX)?,
            "-infinity" => set_once(&mut self.epoch_days, i32::MIN)?,
            "epoch" => {
                self.epoch_days = Some(0);
                self.zone = Some(Zone::Utc);
            }
            "allballs" => set_once(&mut self.time_micros, 0)?,
            "now" => {
                let (days, time_micros) = split(style.zone.to_local(style.now_micros)?);
                self.epoch_days = Some(days);
                self.time_micros = Some(time_micros);
                self.zone = Some(Zone::Fixed(style.zone.offset_at(style.now_micros)));
            }
            "today" => set_once(&mut self.epoch_days, today()?)?,
            "tomorrow" => set_once(&mut self.epoch_days, today()? + 1)?,
            "yesterday" => set_once(&mut self.epoch_days, today()? - 1)?,
            _ if is_weekday(word) => {}
            _ if let Some(month) = month_number(word) => self.add_named_month(month)?,
            _ if word.chars().all(char::is_alphabetic) => {
                let zone = Zone::written(word, style.zone_rules).map_err(|_| ParseError::Syntax)?;
                set_once(&mut self.zone, zone)?;
            }
            // A word with punctuation is a zone where no more of a date can be expected.
            _ if self.has_date() || self.has_month_and_day() || self.is_time_only => {
                set_once(&mut self.zone, Zone::written(word, style.zone_rules)?)?;
            }
            _ => self.add_joined_date(word, style)?,
        }
        Ok(())
    }

    fn add_named_month(&mut self, month: i32) -> Result<()> {
        // A number that was taken for the month was the day.
        if !self.has_named_month && self.day.is_none() {
            self.day = self.month.take();
        }
        self.has_named_month = true;
        set_once(&mut self.month, month)
    }

    /// Gives the date as days since 1970.
    pub(super) fn days(&self) -> Result<i32> {
        let days = match (self.epoch_days, self.year) {
            (Some(infinite @ (i32::MIN | i32::MAX)), None) => return Ok(infinite),
            (Some(days), None) => days,
            (None, Some(year)) => self.date_in(self.astronomical_year(year)?)?.to_epoch_days(),
            _ => return Err(ParseError::Syntax),
        };
        if !DAY_RANGE.contains(&days) {
            return Err(ParseError::OutOfRange);
        }
        Ok(days)
    }

    /// Turns the year as it was written into a count in which 1 BC is the year 0.
    fn astronomical_year(&self, written: i32) -> Result<i32> {
        match written {
            ..70 if self.has_short_year && !self.is_bc => Ok(2000 + written),
            _ if self.has_short_year && !self.is_bc => Ok(1900 + written),
            0 => Err(ParseError::OutOfRange),
            _ if self.is_bc => Ok(1 - written),
            _ => Ok(written),
        }
    }

    fn date_in(&self, year: i32) -> Result<NaiveDate> {
        let date = match (self.day_of_year, self.month, self.day) {
            (Some(day), ..) => NaiveDate::from_yo_opt(year, day.cast_unsigned()),
            (_, Some(month @ 1..=12), Some(day @ 1..=31)) => {
                NaiveDate::from_ymd_opt(year, month.cast_unsigned(), day.cast_unsigned())
            }
            (_, Some(_), Some(_)) | (_, Some(0 | 13..), _) => return Err(ParseError::FieldOrder),
            _ => return Err(ParseError::Syntax),
        };
        date.ok_or(ParseError::OutOfRange)
    }

    /// Gives the time since midnight.
    pub(super) fn time_micros(&self) -> Result<i64> {
        const NOON_MICROS: i64 = 12 * HOUR_MICROS;
        let micros = self.time_micros.unwrap_or(0);
        match self.is_pm {
            None => Ok(micros),
            Some(_) if micros >= NOON_MICROS + HOUR_MICROS => Err(ParseError::OutOfRange),
            Some(false) => Ok(micros % NOON_MICROS),
            Some(true) => Ok(micros % NOON_MICROS + NOON_MICROS),
        }
    }

    /// Gives the date and the time as a timestamp, with no regard to the zone.
    pub(super) fn local_micros(&self) -> Result<i64> {
        let days = self.days()?;
        if matches!(days, i32::MIN | i32::MAX) {
            return Ok(midnight(days));
        }
        let micros = midnight(days).checked_add(self.time_micros()?);
        Ok(checked_timestamp(micros)?)
    }
}

/// Sets a field, which a text may give only once.
fn set_once<T>(field: &mut Option<T>, value: T) -> Result<()> {
    if field.is_some() {
        return Err(ParseError::Syntax);
    }
    *field = Some(value);
    Ok(())
}

fn parse_number(digits: &str) -> Result<i32> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(ParseError::Syntax);
    }
    digits.parse().map_err(|_| ParseError::OutOfRange)
}

/// Gives the microseconds since midnight. A leap second and `24:00` are allowed.
fn time_of_day(hour: &str, minute: &str, second: &str) -> Result<i64> {
    let hour = i64::from(parse_number(hour)?);
    let minute = i64::from(parse_number(minute)?);
    let second: f64 = second.parse().map_err(|_| ParseError::Syntax)?;
    let second_micros = (second * SECOND_MICROS as f64).round_ties_even() as i64;
    if hour > 24 || minute > 59 || second_micros > MINUTE_MICROS {
        return Err(ParseError::OutOfRange);
    }
    let micros = hour * HOUR_MICROS + minute * MINUTE_MICROS + second_micros;
    if micros > DAY_MICROS {
        return Err(ParseError::OutOfRange);
    }
    Ok(micros)
}
