//! Reads intervals, in PostgreSQL's words, in the SQL standard's fields, or in ISO 8601.
//!
//! The functions here return `None` if the text is malformed.

use covey_storage::values::{DAY_MICROS, Interval};

use super::{Length, MONTH_DAYS, Unit};
use crate::error::{Result, SqlState, bail};
use crate::types::invalid_syntax;
use crate::types::style::{IntervalFormat, Style};

/// Parses an interval. A last number with no unit counts in `default_unit`.
pub fn parse(text: &str, default_unit: Unit, style: &Style) -> Result<Interval> {
    let lowercase = text.trim_ascii().to_ascii_lowercase();
    let total = match parse_total(&lowercase, default_unit, style.intervals) {
        Some(total) if !total.given_units.is_empty() => total,
        _ => {
            return Err(invalid_syntax(
                SqlState::INVALID_DATETIME_FORMAT,
                "interval",
                text,
            ));
        }
    };
    match total.to_interval() {
        Some(interval) => Ok(interval),
        None => bail!(
            INTERVAL_FIELD_OVERFLOW,
            "interval field value out of range: \"{text}\""
        ),
    }
}

fn parse_total(text: &str, default_unit: Unit, format: IntervalFormat) -> Option<Total> {
    if let Some(designators) = text.strip_prefix('p') {
        return parse_iso(designators);
    }
    // In the standard's style, a sign that is the only one covers every field.
    if format == IntervalFormat::Standard
        && let Some(rest) = text.strip_prefix('-')
        && !words(rest).any(|word| word.starts_with(['+', '-']))
    {
        return parse_words(rest, default_unit).map(Total::negated);
    }
    parse_words(text, default_unit)
}

/// A total adds up the fields of a text. It is wide enough that no text can overflow it.
#[derive(Default)]
struct Total {
    months: i128,
    days: i128,
    micros: i128,
    /// Each unit may be given only once.
    given_units: Vec<Unit>,
}

/// The parts of a number are read apart, since one double cannot hold all the digits of both.
struct Amount {
    whole: i128,
    fraction: f64,
}

impl Amount {
    fn parse(number: &str) -> Option<Self> {
        const BEYOND_ANY_FIELD: f64 = 1e19;
        let value: f64 = number.parse().ok()?;
        let (whole, places) = number.split_once('.').unwrap_or((number, ""));
        if value.abs() < BEYOND_ANY_FIELD
            && let Ok(whole) = whole.parse()
            && let Ok(fraction) = format!("0.{places}").parse::<f64>()
        {
            let fraction = fraction.copysign(value);
            return Some(Self { whole, fraction });
        }
        Some(Self {
            whole: value.clamp(-BEYOND_ANY_FIELD, BEYOND_ANY_FIELD) as i128,
            fraction: value.fract(),
        })
    }

    /// Multiplies the amount, and rounds the product to a whole number.
    fn times(&self, factor: i64) -> i128 {
        self.whole * i128::from(factor) + (self.fraction * factor as f64).round_ties_even() as i128
    }
}

/// This is one of the fields of a word such as `1:30` or `1-6`. Its amount is below `limit`.
struct JoinedField {
    unit: Unit,
    limit: f64,
}

const fn field(unit: Unit, limit: f64) -> JoinedField {
    JoinedField { unit, limit }
}

const YEAR_MONTH_FIELDS: &[JoinedField] = &[field(Unit::Year, f64::MAX), field(Unit::Month, 12.0)];
const CLOCK_FIELDS: &[JoinedField] = &[
    field(Unit::Hour, f64::MAX),
    field(Unit::Minute, 60.0),
    field(Unit::Second, 61.0),
];

impl Total {
    fn to_interval(&self) -> Option<Interval> {
        Some(Interval {
            months: self.months.try_into().ok()?,
            days: self.days.try_into().ok()?,
            micros: self.micros.try_into().ok()?,
        })
    }

    fn negated(self) -> Self {
        Self {
            months: -self.months,
            days: -self.days,
            micros: -self.micros,
            ..self
        }
    }

    /// Notes that units have been given, and fails if one of them had been already.
    fn mark_given(&mut self, units: &[Unit]) -> Option<()> {
        if units.iter().any(|unit| self.given_units.contains(unit)) {
            return None;
        }
        self.given_units.extend(units);
        Some(())
    }

    /// Adds so many of a unit. A fraction carries into the finer parts, except that one of a year
    /// is rounded to months.
    fn add(&mut self, number: &str, unit: Unit) -> Option<()> {
        if unit == Unit::Quarter {
            return None;
        }
        let amount = Amount::parse(number)?;
        self.mark_given(&[unit])?;
        if unit == Unit::Second && amount.fraction != 0.0 {
            self.mark_given(&[Unit::Millisecond, Unit::Microsecond])?;
        }
        match unit.length() {
            Length::Micros(micros) => self.micros += amount.times(micros),
            Length::Days(days) => {
                self.days += amount.whole * i128::from(days);
                self.add_fractional_days(amount.fraction * f64::from(days));
            }
            Length::Months(1) => {
                self.months += amount.whole;
                self.add_fractional_days(amount.fraction * f64::from(MONTH_DAYS));
            }
            Length::Months(months) => self.months += amount.times(months.into()),
        }
        Some(())
    }

    fn add_fractional_days(&mut self, days: f64) {
        self.days += days as i128;
        self.micros += (days.fract() * DAY_MICROS as f64).round_ties_even() as i128;
    }

    /// Adds a time such as `1:30`, which stands for all the units below a day.
    fn add_clock(&mut self, word: &str) -> Option<()> {
        let has_no_hours = word.matches(':').count() == 1 && word.contains('.');
        let fields = if has_no_hours {
            &CLOCK_FIELDS[1..]
        } else {
            CLOCK_FIELDS
        };
        let mut clock = Self::default();
        clock.add_joined(word, ':', fields)?;
        self.micros += clock.micros;
        self.mark_given(&[
            Unit::Hour,
            Unit::Minute,
            Unit::Second,
            Unit::Millisecond,
            Unit::Microsecond,
        ])
    }

    /// Adds the fields of a word such as `-1:30` or `1-6`, whose sign covers them all.
    fn add_joined(&mut self, word: &str, separator: char, fields: &[JoinedField]) -> Option<()> {
        let sign = if word.starts_with('-') { "-" } else { "" };
        let numbers = word.trim_start_matches(['+', '-']).split(separator);
        for (index, number) in numbers.enumerate() {
            let field = fields.get(index)?;
            let is_in_range = number.parse::<f64>().ok()? < field.limit;
            if !is_in_range {
                return None;
            }
            self.add(&format!("{sign}{number}"), field.unit)?;
        }
        Some(())
    }
}

/// Splits a text at spaces, and where letters meet anything else.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_ascii_whitespace()
        .flat_map(|mut rest| std::iter::from_fn(move || take_word(&mut rest)))
}

fn take_word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let is_letters = rest.chars().next()?.is_alphabetic();
    let end = rest.find(|c: char| c.is_alphabetic() != is_letters);
    let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
    *rest = after;
    Some(word)
}

fn starts_with_letter(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
}

fn parse_words(text: &str, default_unit: Unit) -> Option<Total> {
    let mut total = Total::default();
    let mut words = words(text)
        .map(|word| word.trim_matches([',', '@']))
        .filter(|word| !word.is_empty())
        .peekable();
    while let Some(word) = words.next() {
        if word == "ago" && words.peek().is_none() {
            total = total.negated();
        } else if starts_with_letter(word) {
            return None;
        } else if word.contains(':') {
            total.add_clock(word)?;
        } else if word.trim_start_matches('-').contains('-') {
            total.add_joined(word, '-', YEAR_MONTH_FIELDS)?;
        } else {
            // A number with no unit counts days if a time or a number of hours follows it.
            let unit = match words.peek() {
                None => default_unit,
                Some(next) if next.contains(':') => Unit::Day,
                Some(next) if default_unit == Unit::Hour && !starts_with_letter(next) => Unit::Day,
                Some(_) => Unit::named(words.next()?)?,
            };
            total.add(word, unit)?;
        }
    }
    Some(total)
}

/// This describes the date or the time of an ISO 8601 duration.
struct IsoPart {
    /// The part may be written as numbers with these letters, such as `1y2m3d`.
    designators: &'static [(&'static str, Unit)],
    /// Or it has these fields in turn, such as `0001-02-03` or `00010203`.
    fields: [Unit; 3],
    separator: char,
    first_field_digits: usize,
}

const ISO_DATE: IsoPart = IsoPart {
    designators: &[
        ("y", Unit::Year),
        ("m", Unit::Month),
        ("w", Unit::Week),
        ("d", Unit::Day),
    ],
    fields: [Unit::Year, Unit::Month, Unit::Day],
    separator: '-',
    first_field_digits: 4,
};

const ISO_TIME: IsoPart = IsoPart {
    designators: &[("h", Unit::Hour), ("m", Unit::Minute), ("s", Unit::Second)],
    fields: [Unit::Hour, Unit::Minute, Unit::Second],
    separator: ':',
    first_field_digits: 2,
};

/// Parses what follows the `P` of an ISO 8601 duration.
fn parse_iso(text: &str) -> Option<Total> {
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    let mut total = Total::default();
    ISO_DATE.add(&mut total, date)?;
    ISO_TIME.add(&mut total, time)?;
    Some(total)
}

impl IsoPart {
    fn add(&self, total: &mut Total, text: &str) -> Option<()> {
        let is_packed = text.len() == self.first_field_digits + 4
            && text.bytes().all(|byte| byte.is_ascii_digit());
        if text.contains(char::is_alphabetic) {
            self.add_designated(total, text)
        } else if is_packed {
            self.add_packed(total, text)
        } else {
            self.add_separated(total, text)
        }
    }

    fn add_designated(&self, total: &mut Total, text: &str) -> Option<()> {
        let mut words = words(text);
        while let Some(number) = words.next() {
            if starts_with_letter(number) {
                return None;
            }
            let letter = words.next()?;
            let (_, unit) = self
                .designators
                .iter()
                .find(|(known, _)| *known == letter)?;
            total.add(number, *unit)?;
        }
        Some(())
    }

    fn add_packed(&self, total: &mut Total, digits: &str) -> Option<()> {
        let (first, rest) = digits.split_at(self.first_field_digits);
        let (second, third) = rest.split_at(2);
        for (number, unit) in [first, second, third].into_iter().zip(self.fields) {
            total.add(number, unit)?;
        }
        Some(())
    }

    /// Unlike in `-1:30`, a sign here covers only its own field.
    fn add_separated(&self, total: &mut Total, text: &str) -> Option<()> {
        let mut rest = text;
        for unit in self.fields {
            let Some(after_sign) = rest.get(1..) else {
                break;
            };
            let end = after_sign
                .find(self.separator)
                .map_or(rest.len(), |position| position + 1);
            total.add(&rest[..end], unit)?;
            rest = rest[end..].strip_prefix(self.separator).unwrap_or_default();
        }
        if !rest.is_empty() {
            return None;
        }
        Some(())
    }
}
