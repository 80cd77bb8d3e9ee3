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

/// They are read apart, since one double cannot hold all the digits of both.
fn whole_and_fraction(number: &str) -> Option<(i128, f64)> {
    const BEYOND_ANY_FIELD: f64 = 1e19;
    let amount: f64 = number.parse().ok()?;
    let (whole, places) = number.split_once('.').unwrap_or((number, ""));
    match (whole.parse::<i128>(), format!("0.{places}").parse::<f64>()) {
        (Ok(whole), Ok(fraction)) if amount.abs() < BEYOND_ANY_FIELD => {
            Some((whole, fraction.copysign(amount)))
        }
        _ => Some((
            amount.clamp(-BEYOND_ANY_FIELD, BEYOND_ANY_FIELD) as i128,
            amount.fract(),
        )),
    }
}

impl Total {
    fn negated(self) -> Self {
        Self {
            months: -self.months,
            days: -self.days,
            micros: -self.micros,
            ..self
        }
    }

    fn claim(&mut self, unit: Unit) -> Option<()> {
        (!self.units.contains(&unit)).then(|| self.units.push(unit))
    }

    fn claim_parts_of_second(&mut self) -> Option<()> {
        self.claim(Unit::Millisecond)?;
        self.claim(Unit::Microsecond)
    }

    /// A time such as `1:30` stands for all the units below a day.
    fn add_clock(&mut self, word: &str) -> Option<()> {
        let earlier = std::mem::take(&mut self.units);
        let units = [
            (Unit::Hour, f64::MAX),
            (Unit::Minute, 60.0),
            (Unit::Second, 61.0),
        ];
        let has_no_hours = word.matches(':').count() == 1 && word.contains('.');
        self.add_joined(word, ':', if has_no_hours { &units[1..] } else { &units })?;
        self.units = earlier;
        for (unit, _) in units {
            self.claim(unit)?;
        }
        self.claim_parts_of_second()
    }

    /// A fraction spills into the finer parts, except that one of a year is rounded to months.
    fn add(&mut self, number: &str, unit: Unit) -> Option<()> {
        let (whole, fraction) = whole_and_fraction(number).filter(|_| unit != Unit::Quarter)?;
        self.claim(unit)?;
        if unit == Unit::Second && fraction != 0.0 {
            self.claim_parts_of_second()?;
        }
        let spilled_days = match unit.length() {
            Length::Micros(length) => {
                self.micros += whole * i128::from(length)
                    + (fraction * length as f64).round_ties_even() as i128;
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
                self.months += whole * i128::from(length)
                    + (fraction * f64::from(length)).round_ties_even() as i128;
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
        let fields: Vec<&str> = word
            .trim_start_matches(['+', '-'])
            .split(separator)
            .collect();
        for (field, &(unit, limit)) in fields.iter().zip(units.get(..fields.len())?) {
            field.parse::<f64>().ok().filter(|&amount| amount < limit)?;
            self.add(&format!("{sign}{field}"), unit)?;
        }
        Some(())
    }
}

/// A last number with no unit counts in `default_unit`.
pub fn parse(text: &str, default_unit: Unit, style: &Style) -> Result<Interval> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    let total = match lower.strip_prefix('p') {
        Some(designators) => parse_iso(designators),
        // In the standard's style, a sign that is the only one covers every field.
        None if style.intervals == IntervalFormat::Standard
            && let Some(rest) = lower.strip_prefix('-')
            && !words(rest).any(|word| word.starts_with(['+', '-'])) =>
        {
            parse_words(rest, default_unit).map(Total::negated)
        }
        None => parse_words(&lower, default_unit),
    };
    let total = total.filter(|total| !total.units.is_empty());
    let total =
        total.ok_or_else(|| invalid_syntax(SqlState::INVALID_DATETIME_FORMAT, "interval", text))?;
    match (
        total.months.try_into(),
        total.days.try_into(),
        total.micros.try_into(),
    ) {
        (Ok(months), Ok(days), Ok(micros)) => Ok(Interval {
            months,
            days,
            micros,
        }),
        _ => Err(SqlState::INTERVAL_FIELD_OVERFLOW
            .error(format!("interval field value out of range: \"{text}\""))),
    }
}

/// Splits at spaces, and where letters meet anything else.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_ascii_whitespace().flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let is_letter = rest.chars().next()?.is_alphabetic();
            let word;
            (word, rest) = rest.split_at(
                rest.find(|c: char| c.is_alphabetic() != is_letter)
                    .unwrap_or(rest.len()),
            );
            Some(word)
        })
    })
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
        } else if word.starts_with(char::is_alphabetic) {
            return None;
        } else if word.contains(':') {
            total.add_clock(word)?;
        } else if word.trim_start_matches('-').contains('-') {
            total.add_joined(word, '-', &[(Unit::Year, f64::MAX), (Unit::Month, 12.0)])?;
        } else {
            let unit = match words.peek() {
                None => default_unit,
                Some(clock) if clock.contains(':') => Unit::Day,
                Some(hours)
                    if default_unit == Unit::Hour && !hours.starts_with(char::is_alphabetic) =>
                {
                    Unit::Day
                }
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
    add_iso_part(&mut total, date, '-', [Unit::Year, Unit::Month, Unit::Day])?;
    add_iso_part(
        &mut total,
        time,
        ':',
        [Unit::Hour, Unit::Minute, Unit::Second],
    )?;
    Some(total)
}

/// A date or a time, such as `1y2m3d`, `0001-02-03` or `00010203`.
fn add_iso_part(total: &mut Total, part: &str, separator: char, units: [Unit; 3]) -> Option<()> {
    let is_date = units[0] == Unit::Year;
    if part.contains(char::is_alphabetic) {
        let mut words = words(part);
        while let Some(number) = words.next() {
            let unit = match words
                .next()
                .filter(|_| !number.starts_with(char::is_alphabetic))?
            {
                "m" => units[1],
                letter
                    if letter.len() == 1 && if is_date { "ywd" } else { "hs" }.contains(letter) =>
                {
                    Unit::named(letter)?
                }
                _ => return None,
            };
            total.add(number, unit)?;
        }
        return Some(());
    }
    let first_width = if is_date { 4 } else { 2 };
    if part.len() == first_width + 4 && part.bytes().all(|byte| byte.is_ascii_digit()) {
        let (first, rest) = part.split_at(first_width);
        let joined = format!("{first}{separator}{}{separator}{}", &rest[..2], &rest[2..]);
        return add_iso_part(total, &joined, separator, units);
    }
    // Unlike in `-1:30`, a sign covers only its own field.
    let mut rest = part;
    for unit in units {
        let Some(after_sign) = rest.get(1..) else {
            break;
        };
        let end = after_sign.find(separator).map_or(rest.len(), |at| at + 1);
        total.add(&rest[..end], unit)?;
        rest = rest[end..].strip_prefix(separator).unwrap_or_default();
    }
    rest.is_empty().then_some(())
}
