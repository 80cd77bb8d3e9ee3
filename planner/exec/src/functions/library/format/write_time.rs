use chrono::{Datelike, NaiveDate};
use covey_sql::error::{Result, SqlState};
use covey_sql::types::datetime::{
    HOUR_MICROS, JULIAN_DAYS, MINUTE_MICROS, MONTHS, SECOND_MICROS, WEEKDAYS, Zone, calendar,
    offset_text, split,
};
use covey_storage::values::Interval;

use super::{Piece, TIME_KEYS, cased, ordinal_suffix, pieces, roman};

pub(super) struct Parts {
    /// An interval has none.
    date: Option<NaiveDate>,
    year: i64,
    month: i64,
    day: i64,
    micros: i64,
    /// With the moment in UTC.
    zone: Option<(Zone, i64)>,
}

impl Parts {
    pub(super) fn of_local(local: i64, zone: Option<(Zone, i64)>) -> Self {
        let (date, micros) = (calendar(split(local).0), split(local).1);
        Self {
            date: Some(date),
            year: date.year_ce().1.into(),
            month: date.month().into(),
            day: date.day().into(),
            micros,
            zone,
        }
    }

    pub(super) fn of_interval(
        Interval {
            months,
            days,
            micros,
        }: Interval,
    ) -> Self {
        Self {
            date: None,
            year: (months / 12).into(),
            month: (months % 12).into(),
            day: days.into(),
            micros,
            zone: None,
        }
    }

    pub(super) fn write(&self, template: &str) -> Result<String> {
        let (mut out, mut is_bare, mut number) = (String::new(), false, None::<String>);
        for piece in pieces(template, TIME_KEYS) {
            let (last_number, was_bare) = (number.take(), std::mem::take(&mut is_bare));
            match piece {
                Piece::Literal(character) | Piece::Quoted(character) => out.push(character),
                Piece::Key("FM" | "TM", _) => is_bare = true,
                Piece::Key("FX", _) => {}
                Piece::Key("TH", written) => {
                    out += &last_number.map_or(written.into(), |digits| {
                        cased(ordinal_suffix(&digits), written)
                    })
                }
                Piece::Key(key, _) if let Some((value, width)) = self.number(key) => {
                    let is_fraction = ["MS", "US"].contains(&key) || key.starts_with("FF");
                    let width = if was_bare && !is_fraction {
                        0
                    } else {
                        width + usize::from(value < 0)
                    };
                    out += number.insert(format!("{value:0width$}")).as_str();
                }
                Piece::Key(key, written) => {
                    let refused = || {
                        SqlState::INVALID_DATETIME_FORMAT
                            .error("invalid format specification for an interval value")
                    };
                    let (word, width) = self.word(key).ok_or_else(refused)?;
                    out += &format!(
                        "{:1$}",
                        cased(&word, written),
                        if was_bare { 0 } else { width }
                    );
                }
            }
        }
        Ok(out)
    }

    /// With its least count of digits.
    fn number(&self, key: &str) -> Option<(i64, usize)> {
        let (hour, fraction) = (self.micros / HOUR_MICROS, self.micros % SECOND_MICROS);
        let last_digits = |year: i64| {
            (
                if key.len() == 4 {
                    year
                } else {
                    year % 10_i64.pow(key.len() as u32)
                },
                key.len(),
            )
        };
        let of_date = |value: fn(NaiveDate) -> u32, width| {
            self.date.map(|date| (i64::from(value(date)), width))
        };
        Some(match key {
            "HH24" => (hour, 2),
            "HH12" | "HH" => (if hour % 12 == 0 { 12 } else { hour % 12 }, 2),
            "MI" => (self.micros / MINUTE_MICROS % 60, 2),
            "SS" => (self.micros / SECOND_MICROS % 60, 2),
            "SSSS" | "SSSSS" => (self.micros / SECOND_MICROS, 0),
            "MS" => (fraction / 1000, 3),
            "US" => (fraction, 6),
            _ if let Some(Ok(places)) = key.strip_prefix("FF").map(str::parse::<u32>) => {
                (fraction / 10_i64.pow(6 - places), places as usize)
            }
            "YYYY" | "YYY" | "YY" | "Y" => last_digits(self.year),
            "IYYY" | "IYY" | "IY" | "I" => {
                let year = self.date?.iso_week().year();
                last_digits(if year > 0 { year } else { 1 - year }.into())
            }
            "MM" => (self.month, 2),
            // Unlike the others, a negative count of days has its sign in place of a digit.
            "DD" => (self.day, if self.day < 0 { 1 } else { 2 }),
            "DDD" => of_date(|date| date.ordinal(), 3)
                .unwrap_or(((self.year * 12 + self.month) * 30 + self.day, 3)),
            "IDDD" => of_date(
                |date| date.iso_week().week0() * 7 + date.weekday().number_from_monday(),
                3,
            )?,
            "D" => of_date(|date| date.weekday().number_from_sunday(), 1)?,
            "ID" => of_date(|date| date.weekday().number_from_monday(), 1)?,
            "W" => ((self.day - 1) / 7 + 1, 1),
            "WW" => of_date(|date| date.ordinal0() / 7 + 1, 2)?,
            "IW" => of_date(|date| date.iso_week().week(), 2)?,
            "Q" => ((self.month - 1) / 3 + 1, 1),
            "CC" => (
                (self.year + 99) / 100 * if self.date?.year() > 0 { 1 } else { -1 },
                2,
            ),
            "J" => ((self.date?.to_epoch_days() + JULIAN_DAYS).into(), 0),
            _ => return None,
        })
    }

    /// With the width that it is padded to.
    fn word(&self, key: &str) -> Option<(String, usize)> {
        let month = || self.date.map(|date| MONTHS[date.month0() as usize]);
        let weekday = || {
            self.date
                .map(|date| WEEKDAYS[date.weekday().num_days_from_sunday() as usize])
        };
        let offset = self.zone.map_or(0, |(zone, at)| zone.offset_at(at));
        let dotted = |word: &str| {
            (
                if key.contains('.') {
                    word.into()
                } else {
                    word.replace('.', "")
                },
                0,
            )
        };
        Some(match key {
            "AM" | "PM" | "A.M." | "P.M." => dotted(if self.micros / HOUR_MICROS % 24 < 12 {
                "A.M."
            } else {
                "P.M."
            }),
            "AD" | "BC" | "A.D." | "B.C." => dotted(if self.date?.year() > 0 {
                "A.D."
            } else {
                "B.C."
            }),
            "Y,YYY" => (format!("{},{:03}", self.year / 1000, self.year % 1000), 0),
            "MONTH" => (month()?.into(), 9),
            "MON" => (month()?[..3].into(), 0),
            "DAY" => (weekday()?.into(), 9),
            "DY" => (weekday()?[..3].into(), 0),
            "RM" => (roman(self.month.unsigned_abs() as u32), 4),
            "TZ" => (
                self.zone
                    .map(|(zone, at)| zone.abbreviation_at(at))
                    .unwrap_or_default(),
                0,
            ),
            "TZH" => (offset_text(offset)[..3].into(), 0),
            "TZM" => (format!("{:02}", offset.abs() / 60 % 60), 0),
            "OF" => (offset_text(offset / 60 * 60), 0),
            _ => return None,
        })
    }
}
