//! Reads the fields of a date and a time from a text, by a template.

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::{MONTHS, WEEKDAYS};

use super::template::{Piece, roman};
use super::time_fields::{Convention, Fields};

/// A key, with what its neighbours say of it.
#[derive(Clone, Copy)]
struct Slot<'a> {
    key: &'static str,
    written: &'a str,
    /// Whether a number takes all the digits that there are, and not a fixed count.
    is_greedy: bool,
}

struct Number {
    value: i64,
    /// The length of the number's text, with any spaces before it.
    length: usize,
}

struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
    /// After `FX`, each literal of the template stands for exactly one character.
    is_exact: bool,
    /// How many more characters have been skipped since the last field than the template had.
    surplus: i32,
}

pub(super) fn read(text: &str, pieces: &[Piece]) -> Result<Fields> {
    let mut scanner = Scanner {
        text,
        rest: text,
        is_exact: false,
        surplus: 0,
    };
    let mut fields = Fields::default();
    for position in 0..pieces.len() {
        if scanner.rest.is_empty() {
            break;
        }
        scanner.piece(pieces, position, &mut fields)?;
    }
    Ok(fields)
}

/// Reads the key at `position` as it would be read after `FX`, and gives the text that follows it.
pub(super) fn read_key_exactly<'a>(
    text: &'a str,
    pieces: &[Piece],
    position: usize,
    fields: &mut Fields,
) -> Result<&'a str> {
    let mut scanner = Scanner {
        text,
        rest: text,
        is_exact: true,
        surplus: 0,
    };
    scanner.piece(pieces, position, fields)?;
    Ok(scanner.rest)
}

fn is_separator(character: char) -> bool {
    character.is_ascii_punctuation() || character.is_ascii_whitespace()
}

fn begins_with_digit(pieces: &[Piece]) -> bool {
    match pieces {
        [Piece::Key("FM" | "TM", _), rest @ ..] => begins_with_digit(rest),
        [Piece::Key(key, _), ..] => width(key).is_some() && *key != "TZH",
        [Piece::Literal(literal) | Piece::Quoted(literal), ..] => literal.is_ascii_digit(),
        [] => false,
    }
}

/// Gives the number of digits of a key, or `None` for a key that is no number.
fn width(key: &str) -> Option<usize> {
    Some(match key {
        "HH24" | "HH12" | "HH" | "MI" | "SS" | "MM" | "DD" | "WW" | "IW" | "CC" | "TZH" | "TZM" => {
            2
        }
        "D" | "ID" | "W" | "Q" | "J" => 1,
        "MS" | "DDD" | "IDDD" => 3,
        "US" => 6,
        "SSSS" | "SSSSS" | "Y,YYY" | "YYYY" | "YYY" | "YY" | "Y" | "IYYY" | "IYY" | "IY" | "I" => {
            key.len()
        }
        _ => key.strip_prefix("FF")?.parse().ok()?,
    })
}

fn convention(key: &str) -> Option<Convention> {
    match key {
        "DDD" | "DD" | "D" | "MM" | "MONTH" | "MON" | "RM" | "WW" | "W" => {
            Some(Convention::Gregorian)
        }
        _ if key.starts_with('Y') => Some(Convention::Gregorian),
        _ if key.starts_with('I') => Some(Convention::IsoWeek),
        _ => None,
    }
}

/// Gives the length of the sign and the digits with which the text begins, if it has a digit.
fn integer_length(text: &str) -> Option<usize> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digits = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    (digits > 0).then_some(text.len() - unsigned.len() + digits)
}

/// Reads a year such as `2,024`, and gives the text after it too.
fn split_year_with_comma(text: &str) -> Option<(i64, &str)> {
    let (thousands, rest) = text.trim_ascii_start().split_once(',')?;
    let (units, rest) = rest.split_at(integer_length(rest)?.min(3));
    let thousands: i32 = thousands.parse().ok()?;
    let units: i64 = units.parse().ok()?;
    Some((i64::from(thousands) * 1000 + units, rest))
}

/// A short year is the one nearest to 2020.
fn whole_year(short: i64) -> i64 {
    match short {
        ..70 | 100..520 => short + 2000,
        70..100 => short + 1900,
        520..1000 => short + 1000,
        _ => short,
    }
}

impl Slot<'_> {
    /// Sets a field, unless another key has given it another value.
    fn set(self, field: &mut i64, value: i64) -> Result<()> {
        if *field != 0 && *field != value {
            bail!(
                INVALID_DATETIME_FORMAT,
                "conflicting values for \"{}\" field in formatting string",
                self.written
            );
        }
        *field = value;
        Ok(())
    }

    fn invalid(self, text: &str) -> Error {
        let start: String = text
            .chars()
            .take(width(self.key).unwrap_or(self.key.len()))
            .collect();
        SqlState::INVALID_DATETIME_FORMAT.error(format!(
            "invalid value \"{start}\" for \"{}\"",
            self.written
        ))
    }
}

impl Scanner<'_> {
    /// Reads the text for one piece of the template.
    fn piece(&mut self, pieces: &[Piece], position: usize, fields: &mut Fields) -> Result<()> {
        let piece = pieces[position];
        let skips_spaces = match piece {
            Piece::Key(key, _) => key != "FX",
            Piece::Literal(_) | Piece::Quoted(_) => position == 0,
        };
        if skips_spaces {
            self.skip_spaces();
        }
        match piece {
            Piece::Literal(literal) if is_separator(literal) => self.skip_separator(),
            Piece::Literal(_) | Piece::Quoted(_) => self.skip_literal(),
            Piece::Key("FM" | "TM" | "TH", _) => {}
            Piece::Key(key, written) => {
                let later = &pieces[position + 1..];
                let is_unpadded = matches!(pieces[..position], [.., Piece::Key("FM", _)]);
                let is_greedy = is_unpadded || !begins_with_digit(later);
                self.field(
                    Slot {
                        key,
                        written,
                        is_greedy,
                    },
                    fields,
                )?;
                let has_suffix = width(key).is_some() && matches!(later, [Piece::Key("TH", _), ..]);
                if has_suffix {
                    self.skip_character();
                    self.skip_character();
                }
                self.surplus = 0;
                self.skip_spaces();
            }
        }
        Ok(())
    }

    fn skip_character(&mut self) {
        let mut characters = self.rest.chars();
        characters.next();
        self.rest = characters.as_str();
    }

    fn skip_spaces(&mut self) {
        while !self.is_exact
            && self
                .rest
                .starts_with(|next: char| next.is_ascii_whitespace())
        {
            self.skip_character();
            self.surplus = self.surplus.saturating_add(1);
        }
    }

    fn skip_separator(&mut self) {
        if self.is_exact || self.rest.starts_with(is_separator) {
            self.skip_character();
        } else {
            self.surplus -= 1;
        }
    }

    /// A space that has been skipped may stand for the literal.
    fn skip_literal(&mut self) {
        if !self.is_exact && self.surplus > 0 {
            self.surplus -= 1;
        } else {
            self.skip_character();
        }
    }

    fn number(&mut self, slot: Slot) -> Result<Number> {
        let before = self.rest;
        let start = before.trim_ascii_start();
        let width = width(slot.key).unwrap_or_default();
        if !slot.is_greedy && start.len() < width {
            bail!(
                INVALID_DATETIME_FORMAT,
                "source string too short for \"{}\" formatting field",
                slot.written
            );
        }
        let length = match integer_length(start) {
            Some(length) if slot.is_greedy => length,
            Some(length) if length >= width && integer_length(&start[..width]).is_some() => width,
            _ => return Err(slot.invalid(start)),
        };
        let Ok(value) = start[..length].parse::<i32>() else {
            bail!(
                DATETIME_FIELD_OVERFLOW,
                "value for \"{}\" in source string is out of range",
                slot.written
            );
        };
        self.rest = &start[length..];
        Ok(Number {
            value: value.into(),
            length: before.len() - self.rest.len(),
        })
    }

    /// Takes the longest name with which the text begins, and gives its index.
    fn word(
        &mut self,
        slot: Slot,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<i64> {
        let is_next = |name: &str| {
            self.rest
                .get(..name.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        let found = (0..).zip(names).filter(|(_, name)| is_next(name.as_ref()));
        let (index, name) = found
            .max_by_key(|(_, name)| name.as_ref().len())
            .ok_or_else(|| slot.invalid(self.rest))?;
        self.rest = &self.rest[name.as_ref().len()..];
        Ok(index)
    }

    fn field(&mut self, slot: Slot, fields: &mut Fields) -> Result<()> {
        if let Some(convention) = convention(slot.key)
            && *fields.convention.get_or_insert(convention) != convention
        {
            return Err(SqlState::INVALID_DATETIME_FORMAT
                .error("invalid combination of date conventions")
                .with_hint(
                    "Do not mix Gregorian and ISO week date conventions in a formatting template.",
                ));
        }
        fields.is_on_12_hour_clock |=
            ["HH", "HH12", "AM", "PM", "A.M.", "P.M."].contains(&slot.key);
        match slot.key {
            "FX" => self.is_exact = true,
            "TZ" | "OF" => {
                return Err(Error::unsupported(format_args!(
                    "reading the formatting field \"{}\"",
                    slot.key
                )));
            }
            "AM" | "PM" => slot.set(&mut fields.afternoon, self.word(slot, ["AM", "PM"])?)?,
            "A.M." | "P.M." => {
                slot.set(&mut fields.afternoon, self.word(slot, ["A.M.", "P.M."])?)?
            }
            "AD" | "BC" => slot.set(&mut fields.before_christ, self.word(slot, ["AD", "BC"])?)?,
            "A.D." | "B.C." => slot.set(
                &mut fields.before_christ,
                self.word(slot, ["A.D.", "B.C."])?,
            )?,
            "MONTH" => slot.set(&mut fields.month, self.word(slot, MONTHS)? + 1)?,
            "MON" => slot.set(
                &mut fields.month,
                self.word(slot, MONTHS.map(|name| &name[..3]))? + 1,
            )?,
            "RM" => slot.set(&mut fields.month, self.word(slot, (1..=12).map(roman))? + 1)?,
            "DAY" => fields.weekday = self.word(slot, WEEKDAYS)? + 1,
            "DY" => fields.weekday = self.word(slot, WEEKDAYS.map(|name| &name[..3]))? + 1,
            "Y,YYY" => {
                slot.set(&mut fields.year, self.year_with_comma(slot)?)?;
                fields.year_digits = 4;
            }
            "TZH" => {
                fields.zone_sign = self.zone_sign();
                slot.set(&mut fields.zone_hours, self.number(slot)?.value)?;
            }
            _ => self.numeric_field(slot, fields)?,
        }
        Ok(())
    }

    fn numeric_field(&mut self, slot: Slot, fields: &mut Fields) -> Result<()> {
        let Number { value, length } = self.number(slot)?;
        // In a fraction, 5 is a half.
        let fraction = |places: usize| value * 10_i64.pow(places.saturating_sub(length) as u32);
        match slot.key {
            "HH" | "HH12" | "HH24" => slot.set(&mut fields.hour, value),
            "MI" => slot.set(&mut fields.minute, value),
            "SS" => slot.set(&mut fields.second, value),
            "SSSS" | "SSSSS" => slot.set(&mut fields.second_of_day, value),
            "MS" => slot.set(&mut fields.millisecond, fraction(3)),
            "US" => slot.set(&mut fields.microsecond, fraction(6)),
            "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                fields.places = width(slot.key).map(|places| places as u8);
                slot.set(&mut fields.microsecond, fraction(6))
            }
            "TZM" => {
                fields.zone_sign = if fields.zone_sign < 0 { -1 } else { 1 };
                slot.set(&mut fields.zone_minutes, value)
            }
            "MM" => slot.set(&mut fields.month, value),
            "DD" => slot.set(&mut fields.day, value),
            "DDD" | "IDDD" => slot.set(&mut fields.day_of_year, value),
            "D" => slot.set(&mut fields.weekday, value),
            "ID" => slot.set(&mut fields.weekday, if value >= 7 { 1 } else { value + 1 }),
            "WW" | "IW" => slot.set(&mut fields.week_of_year, value),
            "W" => slot.set(&mut fields.week_of_month, value),
            "CC" => slot.set(&mut fields.century, value),
            "J" => slot.set(&mut fields.julian_day, value),
            // A quarter says nothing of the day.
            "Q" => Ok(()),
            year => {
                fields.year_digits = year.len();
                let is_short = year.len() < 4 && length < 4;
                let value = if is_short { whole_year(value) } else { value };
                slot.set(&mut fields.year, value)
            }
        }
    }

    fn year_with_comma(&mut self, slot: Slot) -> Result<i64> {
        let (year, rest) =
            split_year_with_comma(self.rest).ok_or_else(|| slot.invalid(self.rest))?;
        self.rest = rest;
        Ok(year)
    }

    /// A minus that was skipped as one separator too many was the sign.
    fn zone_sign(&mut self) -> i64 {
        let is_west = if self.rest.starts_with(['+', '-', ' ']) {
            let is_minus = self.rest.starts_with('-');
            self.skip_character();
            is_minus
        } else {
            self.surplus > 0 && self.text[..self.text.len() - self.rest.len()].ends_with('-')
        };
        if is_west { -1 } else { 1 }
    }
}
