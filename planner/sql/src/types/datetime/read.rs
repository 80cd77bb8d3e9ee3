//! Reads dates and times in the spellings that PostgreSQL takes. Each word or number fills the next field that suits it.

use chrono::{Datelike, NaiveDate};
use covey_storage::values::DAY_MICROS;

use super::zone::parse_offset;
use super::{
    DAYS, HOUR_MICROS, JULIAN_DAYS, MINUTE_MICROS, MONTHS, SECOND_MICROS, WEEKDAYS, Zone, calendar,
    checked_timestamp, midnight, split,
};
use crate::error::{Error, Result, SqlState};
use crate::types::style::{DateOrder, Style};

fn digits(bytes: &[u8]) -> Option<u32> {
    bytes.iter().try_fold(0, |sum, &digit| {
        Some(sum * 10 + char::from(digit).to_digit(10)?)
    })
}

/// This and the next read the commonest spelling quickly, and leave all else to [`read`].
fn iso_days(bytes: &[u8]) -> Option<i32> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = *bytes else {
        return None;
    };
    let date = NaiveDate::from_ymd_opt(
        digits(&[y1, y2, y3, y4])?.cast_signed(),
        digits(&[m1, m2])?,
        digits(&[d1, d2])?,
    );
    date.filter(|date| date.year() > 0)
        .map(|date| date.to_epoch_days())
}

fn iso_micros(bytes: &[u8]) -> Option<i64> {
    let (
        date,
        &[
            b' ' | b'T',
            h1,
            h2,
            b':',
            m1,
            m2,
            b':',
            s1,
            s2,
            ref rest @ ..,
        ],
    ) = bytes.split_at_checked(10)?
    else {
        return None;
    };
    let fraction = match rest {
        [] => 0,
        [b'.', places @ ..] if (1..=6).contains(&places.len()) => {
            digits(places)? * 10_u32.pow(6 - places.len() as u32)
        }
        _ => return None,
    };
    let (hour, minute, second) = (digits(&[h1, h2])?, digits(&[m1, m2])?, digits(&[s1, s2])?);
    let time = i64::from((hour * 60 + minute) * 60 + second) * SECOND_MICROS + i64::from(fraction);
    (hour < 24 && minute < 60 && second < 60)
        .then_some(i64::from(iso_days(date)?) * DAY_MICROS + time)
}

pub fn parse_date(text: &str, style: &Style) -> Result<i32> {
    iso_days(text.as_bytes()).map_or_else(|| read(text, "date", style, |fields| fields.days()), Ok)
}

pub fn parse_time(text: &str, style: &Style) -> Result<i64> {
    read(text, "time", style, |fields| {
        // The zone is ignored, but a place has no one offset without a date.
        let lacks_date = !fields.has_date()
            && matches!(fields.zone, Some(zone @ Zone::Named(_)) if zone.follows_rules());
        if fields.time.is_none() || lacks_date {
            Err(Fault::Syntax)
        } else {
            fields.micros()
        }
    })
}

/// A zone is read and ignored.
pub fn parse_timestamp(text: &str, style: &Style) -> Result<i64> {
    iso_micros(text.as_bytes()).map_or_else(|| read(text, "timestamp", style, Fields::local), Ok)
}

pub fn parse_timestamptz(text: &str, style: &Style) -> Result<i64> {
    if let Some(local) = iso_micros(text.as_bytes()) {
        return style.zone.to_utc(local);
    }
    read(text, "timestamp with time zone", style, |fields| {
        Ok(fields.zone.unwrap_or(style.zone).to_utc(fields.local()?)?)
    })
}

enum Fault {
    Syntax,
    Range,
    /// A day or month that another order of fields might have allowed.
    Order,
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

fn read<T>(
    text: &str,
    type_name: &str,
    style: &Style,
    finish: impl FnOnce(&Fields) -> Result<T, Fault>,
) -> Result<T> {
    let mut fields = Fields {
        is_time_only: type_name == "time",
        ..Fields::default()
    };
    let out_of_range = || {
        SqlState::DATETIME_FIELD_OVERFLOW
            .error(format!("date/time field value out of range: \"{text}\""))
    };
    fields
        .take_all(&text.to_ascii_lowercase(), style)
        .and_then(|()| finish(&fields))
        .map_err(|fault| match fault {
            Fault::Syntax => {
                crate::types::invalid_syntax(SqlState::INVALID_DATETIME_FORMAT, type_name, text)
            }
            Fault::Range => out_of_range(),
            Fault::Order => {
                out_of_range().with_hint("Perhaps you need a different \"datestyle\" setting.")
            }
            Fault::Other(error) => error,
        })
}

#[derive(Default)]
struct Fields {
    is_time_only: bool,
    year: Option<i32>,
    month: Option<i32>,
    day: Option<i32>,
    /// A day that was given whole, as by `today`.
    epoch_days: Option<i32>,
    day_of_year: Option<i32>,
    time: Option<i64>,
    zone: Option<Zone>,
    is_pm: Option<bool>,
    is_bc: bool,
    has_short_year: bool,
    has_named_month: bool,
}

fn set<T>(field: &mut Option<T>, value: T) -> Result<(), Fault> {
    field.replace(value).map_or(Ok(()), |_| Err(Fault::Syntax))
}

fn number(digits: &str) -> Result<i32, Fault> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse().map_err(|_| Fault::Range)
}

fn clock(hour: &str, minute: &str, second: &str) -> Result<i64, Fault> {
    let (hour, minute) = (i64::from(number(hour)?), i64::from(number(minute)?));
    let second = (second.parse::<f64>().map_err(|_| Fault::Syntax)? * SECOND_MICROS as f64)
        .round_ties_even() as i64;
    if hour > 24 || minute > 59 || second > MINUTE_MICROS {
        return Err(Fault::Range);
    }
    Some(hour * HOUR_MICROS + minute * MINUTE_MICROS + second)
        .filter(|&time| time <= DAY_MICROS)
        .ok_or(Fault::Range)
}

/// The place, from 1, of a name that is given whole or by its first letters.
fn named(word: &str, names: &[&str]) -> Option<i32> {
    let is_short = word.len() == 3 || ["sept", "tues", "thur", "thurs"].contains(&word);
    let is_it = |name: &str| {
        name.get(..if is_short { word.len() } else { name.len() })
            .is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    (1..)
        .zip(names)
        .find(|(_, name)| is_it(name))
        .map(|(place, _)| place)
}

/// The length of the word, number, date, time or offset with which the text begins.
fn token_length(text: &str) -> usize {
    let run = |from: usize, test: &dyn Fn(char) -> bool| {
        text[from..]
            .find(|c| !test(c))
            .map_or(text.len(), |at| from + at)
    };
    let digits_or = |from, others: &str| run(from, &|c| c.is_ascii_digit() || others.contains(c));
    let (digits, letters) = (digits_or(0, ""), run(0, &|c| c.is_ascii_alphabetic()));
    match text[digits.max(letters)..].chars().next() {
        Some('+' | '-') if digits + letters == 0 => {
            digits_or(1, ":").max(run(1, &|c| c.is_ascii_alphabetic()))
        }
        Some(':') if digits > 0 => digits_or(0, ":."),
        Some(mark @ ('-' | '/' | '.'))
            if digits > 0 && text[digits + 1..].starts_with(|c: char| c.is_ascii_digit()) =>
        {
            run(0, &|c| c.is_ascii_digit() || c == mark)
        }
        Some(mark @ ('-' | '/' | '.')) if digits > 0 => {
            run(0, &|c| c.is_ascii_alphanumeric() || c == mark)
        }
        Some('0'..='9') if letters == 1 || named(&text[..letters], &MONTHS).is_some() => letters,
        Some('-' | '/' | '.' | '+' | '0'..='9') if letters > 0 => {
            run(0, &|c| c.is_ascii_alphanumeric() || "+-/_.:".contains(c))
        }
        _ => digits.max(letters),
    }
}

impl Fields {
    fn take_all(&mut self, mut rest: &str, style: &Style) -> Result<(), Fault> {
        loop {
            rest = rest.trim_start_matches(|c: char| {
                (c.is_ascii_whitespace() || c.is_ascii_punctuation()) && !"+-".contains(c)
            });
            let token;
            (token, rest) = rest.split_at(token_length(rest));
            match token.as_bytes() {
                [] if rest.is_empty() => return Ok(()),
                [] => return Err(Fault::Syntax),
                b"j" => {
                    let digits;
                    (digits, rest) = rest.split_at(token_length(rest));
                    set(&mut self.epoch_days, number(digits)? - JULIAN_DAYS)?;
                }
                [b'+' | b'-', b'0'..=b'9', ..] => self.take_offset(token)?,
                [b'0'..=b'9', ..] => self.take_digits(token, style)?,
                _ => self.take_word(token, style)?,
            }
        }
    }

    fn has_date(&self) -> bool {
        self.epoch_days.is_some()
            || self.day_of_year.is_some()
            || self.year.and(self.month).and(self.day).is_some()
    }

    fn take_offset(&mut self, token: &str) -> Result<(), Fault> {
        let message = || format!("time zone displacement out of range: \"{token}\"");
        let offset = parse_offset(token, 15)
            .ok_or_else(|| SqlState::INVALID_TIME_ZONE_DISPLACEMENT.error(message()))?;
        set(&mut self.zone, Zone::Fixed(offset))
    }

    fn take_digits(&mut self, token: &str, style: &Style) -> Result<(), Fault> {
        let wants_time =
            self.has_date() || self.is_time_only && token.matches(['-', '/']).count() < 2;
        let (whole, fraction) = token.split_at(
            token
                .find(|c: char| !c.is_ascii_digit())
                .unwrap_or(token.len()),
        );
        match (token.split(':').collect::<Vec<_>>().as_slice(), whole.len()) {
            (&[minute, second], _) if second.contains('.') => {
                set(&mut self.time, clock("0", minute, second)?)
            }
            (&[hour, minute], _) => set(&mut self.time, clock(hour, minute, "0")?),
            (&[hour, minute, second], _) => set(&mut self.time, clock(hour, minute, second)?),
            (&[_], 4 | 6) if wants_time => {
                let (fraction, offset) =
                    fraction.split_at(fraction.find('-').unwrap_or(fraction.len()));
                set(
                    &mut self.time,
                    clock(
                        &whole[..2],
                        &whole[2..4],
                        &format!("0{}{fraction}", &whole[4..]),
                    )?,
                )?;
                if offset.is_empty() {
                    Ok(())
                } else {
                    self.take_offset(offset)
                }
            }
            (&[_], _) if !fraction.is_empty() => self.take_date(token, style),
            (&[_], length @ 6..) if self.year.or(self.month).or(self.day).is_none() => {
                let (year, month, day) = (
                    &whole[..length - 4],
                    &whole[length - 4..length - 2],
                    &whole[length - 2..],
                );
                (self.year, self.month, self.day) = (
                    Some(number(year)?),
                    Some(number(month)?),
                    Some(number(day)?),
                );
                self.has_short_year = length == 6;
                Ok(())
            }
            (&[_], _) => self.take_number(token, style),
            _ => Err(Fault::Syntax),
        }
    }

    /// One whose parts are joined, such as `8-jan-99`.
    fn take_date(&mut self, token: &str, style: &Style) -> Result<(), Fault> {
        let (numbers, words): (Vec<_>, Vec<_>) = token
            .split(['-', '/', '.'])
            .partition(|part| number(part).is_ok());
        for word in words {
            set(&mut self.month, named(word, &MONTHS).ok_or(Fault::Syntax)?)?;
            self.has_named_month = true;
        }
        numbers
            .into_iter()
            .try_for_each(|part| self.take_number(part, style))?;
        if self.has_date() {
            Ok(())
        } else {
            Err(Fault::Syntax)
        }
    }

    fn take_number(&mut self, digits: &str, style: &Style) -> Result<(), Fault> {
        let (value, is_long) = (Some(number(digits)?), digits.len() > 2);
        let may_be_year = is_long || style.order == DateOrder::Ymd;
        match (self.year, self.month, self.day) {
            (Some(_), None, None) if digits.len() == 3 => self.day_of_year = value,
            (None, None, None) if !may_be_year && style.order == DateOrder::Dmy => self.day = value,
            (None, None, None) if !may_be_year => self.month = value,
            (None, Some(_), None) if !(may_be_year && self.has_named_month) => self.day = value,
            (Some(_), Some(_), None) if self.has_named_month && is_long && self.has_short_year => {
                (self.day, self.year, self.has_short_year) = (self.year, value, false);
            }
            (Some(_), Some(_), None) => self.day = value,
            (Some(_), None, None) | (None, None, Some(_)) => self.month = value,
            (None, ..) => (self.year, self.has_short_year) = (value, !is_long),
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    fn take_word(&mut self, word: &str, style: &Style) -> Result<(), Fault> {
        let now = || style.zone.to_local(style.now_micros).map(split);
        match word {
            "t" | "at" | "on" | "ad" => {}
            "bc" => self.is_bc = true,
            "am" | "pm" => set(&mut self.is_pm, word == "pm")?,
            "infinity" | "+infinity" => set(&mut self.epoch_days, i32::MAX)?,
            "-infinity" => set(&mut self.epoch_days, i32::MIN)?,
            "epoch" => (self.epoch_days, self.zone) = (Some(0), Some(Zone::Utc)),
            "allballs" => set(&mut self.time, 0)?,
            "now" => {
                (self.epoch_days, self.time) = Some(now()?).unzip();
                self.zone = Some(Zone::Fixed(style.zone.offset_at(style.now_micros)));
            }
            "today" => set(&mut self.epoch_days, now()?.0)?,
            "tomorrow" => set(&mut self.epoch_days, now()?.0 + 1)?,
            "yesterday" => set(&mut self.epoch_days, now()?.0 - 1)?,
            _ if named(word, &WEEKDAYS).is_some() => {}
            _ if let Some(month) = named(word, &MONTHS) => {
                // What was taken for the month was the day.
                if !std::mem::replace(&mut self.has_named_month, true) && self.day.is_none() {
                    self.day = self.month.take();
                }
                set(&mut self.month, month)?;
            }
            _ if word.chars().all(char::is_alphabetic) => set(
                &mut self.zone,
                Zone::written(word, style.zone_rules).map_err(|_| Fault::Syntax)?,
            )?,
            _ if self.has_date() || self.month.and(self.day).is_some() || self.is_time_only => {
                set(&mut self.zone, Zone::written(word, style.zone_rules)?)?
            }
            _ => self.take_date(word, style)?,
        }
        Ok(())
    }

    fn days(&self) -> Result<i32, Fault> {
        let year = match (self.epoch_days, self.year) {
            (Some(infinite @ (i32::MIN | i32::MAX)), None) => return Ok(infinite),
            (Some(days), None) => {
                return DAYS
                    .contains(&days)
                    .then(|| calendar(days).to_epoch_days())
                    .ok_or(Fault::Range);
            }
            (None, Some(short)) if self.has_short_year && !self.is_bc => {
                short + if short < 70 { 2000 } else { 1900 }
            }
            (None, Some(0)) => return Err(Fault::Range),
            (None, Some(year)) if self.is_bc => 1 - year,
            (None, Some(year)) => year,
            _ => return Err(Fault::Syntax),
        };
        let date = match (self.day_of_year, self.month, self.day) {
            (Some(day), ..) => NaiveDate::from_yo_opt(year, day.cast_unsigned()),
            (_, Some(month @ 1..=12), Some(day @ 1..=31)) => {
                NaiveDate::from_ymd_opt(year, month.cast_unsigned(), day.cast_unsigned())
            }
            (_, Some(_), Some(_)) | (_, Some(0 | 13..), _) => return Err(Fault::Order),
            _ => return Err(Fault::Syntax),
        };
        date.map(|date| date.to_epoch_days())
            .filter(|days| DAYS.contains(days))
            .ok_or(Fault::Range)
    }

    fn micros(&self) -> Result<i64, Fault> {
        match (self.time.unwrap_or(0), self.is_pm) {
            (time, None) => Ok(time),
            (time, Some(_)) if time >= 13 * HOUR_MICROS => Err(Fault::Range),
            (time, Some(is_pm)) => {
                Ok(time % (12 * HOUR_MICROS) + i64::from(is_pm) * 12 * HOUR_MICROS)
            }
        }
    }

    fn local(&self) -> Result<i64, Fault> {
        match self.days()? {
            infinite @ (i32::MIN | i32::MAX) => Ok(midnight(infinite)),
            days => Ok(checked_timestamp(
                midnight(days).checked_add(self.micros()?),
            )?),
        }
    }
}
