//! Reads a date or a time by the SQL standard's rules, under which the text must fit the template
//! exactly, and the template says what type the value has.

use std::ops::RangeInclusive;

use covey_sql::error::{Error, Result, bail};

use super::read_time::read_key_exactly;
use super::template::{Piece, TIME_KEYS, pieces};
use super::time_fields::Fields;

/// PostgreSQL has dates in these years. To call one invalid would let a filter drop it unnoticed.
const UNSUPPORTED_YEARS: RangeInclusive<i64> = 262_143..=5_874_897;
/// Only these may stand between keys with no quotes.
const SEPARATORS: &str = "-./,':; ";
/// These keys change how another is read.
const MODIFIERS: &[&str] = &["FM", "TM", "TH"];
const CLOCK_KEYS: &[&str] = &[
    "HH24", "HH12", "HH", "MI", "SSSSS", "SSSS", "SS", "MS", "US", "FF1", "FF2", "FF3", "FF4",
    "FF5", "FF6", "A.M.", "P.M.", "AM", "PM",
];

pub(crate) struct StandardTemplate<'a> {
    pieces: Vec<Piece<'a>>,
    has_date: bool,
    has_time: bool,
}

/// What a text says. A part is `None` if the template has no key for it.
pub(crate) struct Reading {
    pub(crate) days: Option<i32>,
    /// These are counted from midnight.
    pub(crate) micros: Option<i64>,
    pub(crate) offset_seconds: Option<i32>,
    /// The decimal places of a second to which the value is to be rounded.
    pub(crate) places: Option<u8>,
}

impl<'a> StandardTemplate<'a> {
    pub(crate) fn parse(template: &'a str) -> Result<Self> {
        let pieces = pieces(template, TIME_KEYS);
        let mut has_date = false;
        let mut has_time = false;
        for &piece in &pieces {
            match piece {
                Piece::Literal(literal) if !SEPARATORS.contains(literal) => bail!(
                    INVALID_DATETIME_FORMAT,
                    "invalid datetime format separator: \"{literal}\""
                ),
                Piece::Literal(_) | Piece::Quoted(_) => {}
                Piece::Key("FX" | "TZH" | "TZM" | "TZ" | "OF", _) => {}
                Piece::Key(key, _) if MODIFIERS.contains(&key) => {}
                Piece::Key(key, _) if CLOCK_KEYS.contains(&key) => has_time = true,
                Piece::Key(..) => has_date = true,
            }
        }
        Ok(Self {
            pieces,
            has_date,
            has_time,
        })
    }

    pub(crate) fn read(&self, text: &str) -> Result<Reading> {
        let mut fields = Fields::default();
        let mut rest = text;
        for (position, &piece) in self.pieces.iter().enumerate() {
            rest = match piece {
                Piece::Key(key, _) if MODIFIERS.contains(&key) => rest,
                _ if rest.is_empty() => bail!(
                    INVALID_DATETIME_FORMAT,
                    "input string is too short for datetime format"
                ),
                Piece::Key(..) => read_key_exactly(rest, &self.pieces, position, &mut fields)?,
                Piece::Literal(literal) => after_literal(rest, literal, "separator")?,
                Piece::Quoted(literal) => after_literal(rest, literal, "character")?,
            };
        }
        if !rest.trim_ascii_start().is_empty() {
            bail!(
                INVALID_DATETIME_FORMAT,
                "trailing characters remain in input string after datetime format"
            );
        }
        if UNSUPPORTED_YEARS.contains(&fields.year) {
            return Err(Error::unsupported("a date after the year 262142"));
        }
        let clock = fields.clock_time(text)?;
        Ok(Reading {
            days: self.has_date.then_some(clock.days),
            micros: self.has_time.then_some(clock.micros),
            offset_seconds: clock.zone.map(|fixed| fixed.offset_at(0)),
            places: fields.places,
        })
    }
}

fn after_literal<'t>(text: &'t str, literal: char, role: &str) -> Result<&'t str> {
    match text.strip_prefix(literal) {
        Some(rest) => Ok(rest),
        None => bail!(
            INVALID_DATETIME_FORMAT,
            "unmatched format {role} \"{literal}\""
        ),
    }
}
