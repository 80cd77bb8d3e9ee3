use covey_storage::values::{DAY_MICROS, Interval};

use super::{Length, MONTH_DAYS, Unit};
use crate::error::{Result, SqlState};
use crate::types::invalid_syntax;
use crate::types::style::{IntervalFormat, Style};

/// Wide enough that no text can overflow it.
#[derive(Default)]
struct Total {
    months: i128,
    days: i128,
    micros: i128,
    /// Each unit may be given once.
    units: Vec<Unit>,
}

impl Total {
    /// A fraction spills into the finer parts, except that one of a year is rounded to months.
    fn add(&mut self, number: &str, unit: Unit) -> Option<()> {
        let amount: f64 = number.parse().ok().filter(|_| !self.units.contains(&unit) && unit != Unit::Quarter)?;
        let whole = number.split('.').next()?.parse::<i64>().map_or(amount.clamp(-1e19, 1e19) as i128, i128::from);
        let fraction = amount.fract();
        self.units.push(unit);
        let spilled_days = match unit.length() {
            Length::Micros(length) => {
                self.micros += whole * i128::from(length) + (fraction * length as f64).round_ties_even() as i128;
                0.0
            }
            Length::Days(length) => {
                self.days += whole * i128::from(length);
                fraction * f64::from(length)
            }
            Length::Months(1) => {
                self.months += whole;
                fraction * f64::from(MONTH_DAYS)
            }
            Length::Months(length) => {
                self.months += whole * i128::from(length) + (fraction * f64::from(length)).round_ties_even() as i128;
                0.0
            }
        };
        self.days += spilled_days as i128;
        self.micros += (spilled_days.fract() * DAY_MICROS as f64).round_ties_even() as i128;
        Some(())
    }

    /// Adds fields such as `-1:30` or `1-6`, whose sign covers them all.
    fn add_joined(&mut self, word: &str, separator: char, units: &[(Unit, f64)]) -> Option<()> {
        let sign = if word.starts_with('-') { "-" } else { "" };
        let fields: Vec<&str> = word.trim_start_matches(['+', '-']).split(separator).collect();
        for (field, &(unit, limit)) in fields.iter().zip(units.get(..fields.len())?) {
            field.parse::<f64>().ok().filter(|&amount| amount < limit)?;
            self.add(&format!("{sign}{field}"), unit)?;
        }
        Some(())
    }
}

/// A last number with no unit counts in `default_unit`.
pub(crate) fn parse(text: &str, default_unit: Unit, style: &Style) -> Result<Interval> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    let total = match lower.strip_prefix('p') {
        Some(designators) => parse_iso(designators),
        // In the standard's style, a sign that is the only one covers every field.
        None if style.intervals == IntervalFormat::Standard
            && let Some(rest) = lower.strip_prefix('-')
            && !words(rest).any(|word| word.starts_with(['+', '-'])) =>
        {
            parse_words(&format!("{rest} ago"), default_unit)
        }
        None => parse_words(lower.trim_start_matches('@'), default_unit),
    };
    let total = total.filter(|total| !total.units.is_empty());
    let total = total.ok_or_else(|| invalid_syntax(SqlState::INVALID_DATETIME_FORMAT, "interval", text))?;
    match (total.months.try_into(), total.days.try_into(), total.micros.try_into()) {
        (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
        _ => Err(SqlState::INTERVAL_FIELD_OVERFLOW.error(format!("interval field value out of range: \"{text}\""))),
    }
}

/// Splits at spaces, and where letters meet anything else.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_ascii_whitespace().flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let is_letter = rest.chars().next()?.is_alphabetic();
            let word;
            (word, rest) = rest.split_at(rest.find(|c: char| c.is_alphabetic() != is_letter).unwrap_or(rest.len()));
            Some(word)
        })
    })
}

fn parse_words(text: &str, default_unit: Unit) -> Option<Total> {
    let mut total = Total::default();
    let mut words = words(text).map(|word| word.trim_matches(',')).filter(|word| !word.is_empty()).peekable();
    while let Some(word) = words.next() {
        if word == "ago" && words.peek().is_none() {
            (total.months, total.days, total.micros) = (-total.months, -total.days, -total.micros);
        } else if word.starts_with(char::is_alphabetic) {
            return None;
        } else if word.matches(':').count() == 1 && word.contains('.') {
            total.add_joined(word, ':', &[(Unit::Minute, 60.0), (Unit::Second, 61.0)])?;
        } else if word.contains(':') {
            total.add_joined(word, ':', &[(Unit::Hour, f64::MAX), (Unit::Minute, 60.0), (Unit::Second, 61.0)])?;
        } else if word.trim_start_matches('-').contains('-') {
            total.add_joined(word, '-', &[(Unit::Year, f64::MAX), (Unit::Month, 12.0)])?;
        } else {
            let unit = match words.peek() {
                None | Some(&"ago") => default_unit,
                Some(clock) if clock.contains(':') => Unit::Day,
                Some(hours) if default_unit == Unit::Hour && !hours.starts_with(char::is_alphabetic) => Unit::Day,
                Some(_) => Unit::named(words.next()?)?,
            };
            total.add(word, unit)?;
        }
    }
    Some(total)
}

fn parse_iso(text: &str) -> Option<Total> {
    let mut total = Total::default();
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    if !text.contains(|c: char| c.is_alphabetic() && c != 't') && (date.contains('-') || time.contains(':')) {
        let parts =
            [(date, '-', [Unit::Year, Unit::Month, Unit::Day]), (time, ':', [Unit::Hour, Unit::Minute, Unit::Second])];
        for (part, separator, units) in parts.into_iter().filter(|(part, ..)| !part.is_empty()) {
            total.add_joined(part, separator, &units.map(|unit| (unit, f64::MAX)))?;
        }
        return Some(total);
    }
    for (part, meaning_of_m) in [(date, Unit::Month), (time, Unit::Minute)] {
        let mut words = words(part);
        while let Some(number) = words.next() {
            let unit = words.next().filter(|letter| letter.len() == 1 && !number.starts_with(char::is_alphabetic))?;
            total.add(number, if unit == "m" { meaning_of_m } else { Unit::named(unit)? })?;
        }
    }
    Some(total)
}
