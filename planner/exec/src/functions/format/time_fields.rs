//! Makes a date and a time of the fields that a template has read.

use chrono::{Datelike, NaiveDate, Weekday};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::datetime::{JULIAN_DAYS, SECOND_MICROS, Zone, checked_date};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convention {
    Gregorian,
    IsoWeek,
}

/// As in PostgreSQL, a field that is zero counts as not given.
#[derive(Default)]
pub(super) struct Fields {
    pub(super) convention: Option<Convention>,
    pub(super) before_christ: i64,
    pub(super) century: i64,
    pub(super) year: i64,
    /// The number of digits that the template has for the year.
    pub(super) year_digits: usize,
    pub(super) month: i64,
    pub(super) week_of_year: i64,
    pub(super) week_of_month: i64,
    pub(super) julian_day: i64,
    pub(super) day_of_year: i64,
    pub(super) day: i64,
    /// Sunday is 1.
    pub(super) weekday: i64,
    pub(super) is_on_12_hour_clock: bool,
    pub(super) afternoon: i64,
    pub(super) hour: i64,
    pub(super) minute: i64,
    pub(super) second: i64,
    pub(super) second_of_day: i64,
    pub(super) millisecond: i64,
    pub(super) microsecond: i64,
    /// The decimal places of a second to which the result is rounded.
    pub(super) places: Option<u8>,
    pub(super) zone_sign: i64,
    pub(super) zone_hours: i64,
    pub(super) zone_minutes: i64,
}

/// A time on some clock, and that clock's zone if the text gives it.
pub(super) struct ClockTime {
    pub(super) days: i32,
    pub(super) micros: i64,
    pub(super) zone: Option<Zone>,
}

struct UncheckedDate {
    year: i32,
    month: i64,
    day: i64,
}

fn given_or(field: i64, default: i64) -> i64 {
    if field == 0 { default } else { field }
}

fn date_at(days: i64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(days.try_into().ok()?)
}

/// Gives a day of an ISO year, counting from 1.
fn day_of_iso_year(year: i32, day: i64) -> Option<NaiveDate> {
    let first = NaiveDate::from_isoywd_opt(year, 1, Weekday::Mon)?;
    date_at(i64::from(first.to_epoch_days()) + day - 1)
}

impl Fields {
    /// Combines the fields. `text` is what they were read from, and is used only in errors.
    pub(super) fn clock_time(&self, text: &str) -> Result<ClockTime> {
        let out_of_range = || {
            SqlState::DATETIME_FIELD_OVERFLOW
                .error(format!("date/time field value out of range: \"{text}\""))
        };
        let time = self.time()?;
        let date = self.date()?.ok_or_else(out_of_range)?;
        let micros = time.ok_or_else(out_of_range)?;
        if !(0..=15).contains(&self.zone_hours) || !(0..60).contains(&self.zone_minutes) {
            bail!(
                INVALID_TIME_ZONE_DISPLACEMENT,
                "time zone displacement out of range: \"{text}\""
            );
        }
        let offset = self.zone_sign * (self.zone_hours * 3600 + self.zone_minutes * 60);
        let zone = (self.zone_sign != 0).then_some(Zone::Fixed(offset as i32));
        Ok(ClockTime {
            days: checked_date(Some(date.to_epoch_days()))?,
            micros,
            zone,
        })
    }

    /// Gives microseconds since midnight, or `None` if a field is out of range.
    fn time(&self) -> Result<Option<i64>> {
        let mut hour = given_or(self.hour, self.second_of_day / 3600);
        let minute = given_or(self.minute, self.second_of_day / 60 % 60);
        let second = given_or(self.second, self.second_of_day % 60);
        let fraction = self.millisecond * 1000 + self.microsecond;
        if self.is_on_12_hour_clock {
            if !(1..=12).contains(&hour) {
                bail!(
                    INVALID_DATETIME_FORMAT,
                    "hour \"{hour}\" is invalid for the 12-hour clock"
                );
            }
            hour = hour % 12 + 12 * self.afternoon;
        }
        let limits = [
            (hour, 24),
            (minute, 60),
            (second, 60),
            (fraction, SECOND_MICROS),
        ];
        let is_valid = limits
            .into_iter()
            .all(|(value, limit)| (0..limit).contains(&value));
        if !is_valid {
            return Ok(None);
        }
        let seconds = (hour * 60 + minute) * 60 + second;
        Ok(Some(seconds * SECOND_MICROS + fraction))
    }

    /// Gives the year as astronomers count, for whom 1 BC is 0.
    fn year(&self) -> i64 {
        let sign = if self.before_christ == 0 { 1 } else { -1 };
        let signed = if self.century != 0 && (self.year == 0 || self.year_digits <= 2) {
            let century = self.century * sign;
            let within = match self.year {
                // With no year, the century's earliest is meant.
                0 if century > 0 => 1,
                _ => given_or(self.year % 100, 100),
            };
            century.signum() * ((century.abs() - 1) * 100 + within)
        } else {
            self.year * sign
        };
        if signed < 0 { signed + 1 } else { signed }
    }

    /// Gives the date, or `None` if a field is out of range.
    fn date(&self) -> Result<Option<NaiveDate>> {
        let is_iso = self.convention == Some(Convention::IsoWeek);
        let day_of_year = match self.week_of_year {
            week if week != 0 && !is_iso => (week - 1) * 7 + 1,
            _ => self.day_of_year,
        };
        let Some(UncheckedDate { year, month, day }) = self.year_month_day() else {
            return Ok(None);
        };
        if day_of_year == 0 || (month > 1 && day > 1) {
            return Ok(date_of(year, month, day));
        }
        if year == 0 && self.before_christ == 0 {
            bail!(
                INVALID_DATETIME_FORMAT,
                "cannot calculate day of year without year information"
            );
        }
        if is_iso {
            return Ok(day_of_iso_year(year, day_of_year));
        }
        let ordinal = u32::try_from(day_of_year).ok();
        let Some(counted) = ordinal.and_then(|ordinal| NaiveDate::from_yo_opt(year, ordinal))
        else {
            return Ok(None);
        };
        let month = if month > 1 {
            month
        } else {
            counted.month().into()
        };
        let day = if day > 1 { day } else { counted.day().into() };
        Ok(date_of(year, month, day))
    }

    /// Combines all the fields of the date but the day of the year.
    fn year_month_day(&self) -> Option<UncheckedDate> {
        let mut date = NaiveDate::from_yo_opt(self.year().try_into().ok()?, 1)?;
        if self.julian_day != 0 {
            date = date_at(self.julian_day - i64::from(JULIAN_DAYS))?;
        }
        if self.week_of_year != 0 && self.convention == Some(Convention::IsoWeek) {
            let days_from_monday = match self.weekday {
                0 => 0,
                ..=1 => 6,
                weekday => weekday - 2,
            };
            date = day_of_iso_year(
                date.year(),
                (self.week_of_year - 1) * 7 + 1 + days_from_monday,
            )?;
        }
        let day = if self.week_of_month == 0 {
            self.day
        } else {
            (self.week_of_month - 1) * 7 + 1
        };
        Some(UncheckedDate {
            year: date.year(),
            month: given_or(self.month, date.month().into()),
            day: given_or(day, date.day().into()),
        })
    }
}

fn date_of(year: i32, month: i64, day: i64) -> Option<NaiveDate> {
    NaiveDate::from_ymd_opt(year, month.try_into().ok()?, day.try_into().ok()?)
}
