//! `to_char`, and the functions that read what it writes.

mod number;
mod number_template;
mod read_number;
mod read_time;
mod time_fields;
mod write_time;

use bigdecimal::BigDecimal;
use covey_sql::types::datetime::{checked_timestamp, fit, is_infinite, midnight};
use covey_sql::types::{SqlType, Style};
use covey_storage::values::Interval;
use time_fields::Reading;
use write_time::Parts;

use super::argument::{Date, Moment, Timestamp};
use super::{Builtin, builtins};

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "to_char"(at: Timestamp, template: &str) -> Option<String> {
            (!is_infinite(at.0) && !template.is_empty()).then(|| Parts::of_local(at.0, None).write(template)).transpose()?
        }
        "to_char"(at: Moment, template: &str, style: &Style) -> Option<String> {
            let write = || Parts::of_local(style.zone.to_local(at.0)?, Some((style.zone, at.0))).write(template);
            (!is_infinite(at.0) && !template.is_empty()).then(write).transpose()?
        }
        "to_char"(span: Interval, template: &str) -> Option<String> {
            (!template.is_empty()).then(|| Parts::of_interval(span).write(template)).transpose()?
        }
        "to_char"(value: i32, template: &str) -> String { number::write(value.into(), template)? }
        "to_char"(value: i64, template: &str) -> String { number::write(value.into(), template)? }
        "to_char"(value: BigDecimal, template: &str) -> String { number::write(value, template)? }
        "to_char"(value: f32, template: &str) -> String { number::write_float(value.into(), f32::DIGITS, template)? }
        "to_char"(value: f64, template: &str) -> String { number::write_float(value, f64::DIGITS, template)? }
        "to_number"(text: &str, template: &str) -> Option<BigDecimal> { (!template.is_empty()).then(|| read_number::read(text, template)).transpose()? }
        "to_date"(text: &str, template: &str) -> Date { Date(read_time::read(text, template)?.reading(text)?.days) }
        "to_timestamp"(text: &str, template: &str, style: &Style) -> Moment {
            let fields = read_time::read(text, template)?;
            let Reading { days, micros, zone } = fields.reading(text)?;
            let moment = zone.unwrap_or(style.zone).to_utc(midnight(days) + micros)?;
            Moment(checked_timestamp(Some(fit(moment, SqlType::TimestampTz(fields.places))))?)
        }
    }
}

/// A piece of a template.
#[derive(Clone, Copy, PartialEq)]
enum Piece<'a> {
    /// As it is listed, and as it was written.
    Key(&'static str, &'a str),
    Literal(char),
    /// Between double quotes.
    Quoted(char),
}

/// `keys` has spaces between them, and a longer one before any with which it begins.
fn pieces<'a>(mut template: &'a str, keys: &'static str) -> Vec<Piece<'a>> {
    let (mut pieces, mut is_quoted) = (Vec::new(), false);
    while let Some(first) = template.chars().next() {
        let is_next = |key: &&str| {
            let start = template.get(..key.len()).unwrap_or_default();
            start.eq_ignore_ascii_case(key)
                && (start == *key
                    || start == key.to_lowercase()
                    || ["Month", "Mon", "Day", "Dy"].contains(&start))
        };
        let literal = if is_quoted {
            Piece::Quoted
        } else {
            Piece::Literal
        };
        let mut length = first.len_utf8();
        match keys.split(' ').find(is_next).filter(|_| !is_quoted) {
            Some(key) => {
                length = key.len();
                pieces.push(Piece::Key(key, &template[..length]));
            }
            None if first == '"' => is_quoted = !is_quoted,
            None if first == '\\'
                && let Some(next) = template[1..]
                    .chars()
                    .next()
                    .filter(|&next| is_quoted || next == '"') =>
            {
                length += next.len_utf8();
                pieces.push(literal(next));
            }
            None => pieces.push(literal(first)),
        }
        template = &template[length..];
    }
    pieces
}

const TIME_KEYS: &str = "FM FX TM TH HH24 HH12 HH MI SSSSS SSSS SS MS US FF1 FF2 FF3 FF4 FF5 FF6 A.M. P.M. AM PM Y,YYY \
    YYYY YYY YY Y IYYY IYY IY IDDD ID IW I B.C. A.D. BC AD MONTH MON MM DAY DY DDD DD D WW W CC J Q RM TZH TZM TZ OF";

/// In the case in which the key was written.
fn cased(text: &str, written: &str) -> String {
    match written {
        _ if written == written.to_uppercase() => text.to_uppercase(),
        _ if written == written.to_lowercase() => text.to_lowercase(),
        _ => text.into(),
    }
}

fn ordinal_suffix(digits: &str) -> &'static str {
    match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}

fn roman(mut number: u32) -> String {
    let mut text = String::new();
    for (value, letters) in [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1]
        .into_iter()
        .zip("M CM D CD C XC L XL X IX V IV I".split(' '))
    {
        text += &letters.repeat((number / value) as usize);
        number %= value;
    }
    text
}
