use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive};

use super::{Piece, cased, ordinal_suffix, pieces, roman};
use crate::error::{Result, SqlState, bail};

const KEYS: &str = "FM EEEE MI PL PR SG RN TH 9 0 . , D G S L V B C";

struct Template<'a> {
    pieces: Vec<Piece<'a>>,
    /// For each digit before the point, and after it, whether it is written as `0`.
    whole: Vec<bool>,
    fraction: Vec<bool>,
    /// The digits after `V`.
    shift: i64,
}

impl<'a> Template<'a> {
    fn parse(template: &'a str) -> Result<Self> {
        let mut parsed = Self { pieces: pieces(template, KEYS), whole: Vec::new(), fraction: Vec::new(), shift: 0 };
        let (mut has_point, mut is_shifted) = (false, false);
        for piece in &parsed.pieces {
            match *piece {
                Piece::Key(digit @ ("9" | "0"), _) => {
                    if has_point { &mut parsed.fraction } else { &mut parsed.whole }.push(digit == "0");
                    parsed.shift += i64::from(is_shifted);
                }
                Piece::Key("." | "D", _) if std::mem::replace(&mut has_point, true) => {
                    bail!(SYNTAX_ERROR, "multiple decimal points")
                }
                Piece::Key("V", _) => is_shifted = true,
                _ => {}
            }
        }
        Ok(parsed)
    }

    fn place_of(&self, keys: &[&str]) -> Option<usize> {
        self.pieces.iter().position(|piece| matches!(piece, Piece::Key(key, _) if keys.contains(key)))
    }

    fn has(&self, key: &str) -> bool {
        self.place_of(&[key]).is_some()
    }
}

/// A double has only 15 digits to show.
pub(super) fn write_float(value: f64, template: &str) -> Result<String> {
    let mut parsed = Template::parse(template)?;
    let places = (f64::DIGITS as usize).saturating_sub(format!("{:.0}", value.abs()).len()).min(parsed.fraction.len());
    let is_plain = !parsed.has("EEEE") && !parsed.has("V");
    if is_plain {
        parsed.fraction.truncate(places);
    }
    write_parsed(if is_plain { format!("{value:.places$}") } else { value.to_string() }.parse().ok(), &parsed)
}

/// `None` is a value that no digits can show.
pub(super) fn write(value: Option<BigDecimal>, template: &str) -> Result<String> {
    write_parsed(value, &Template::parse(template)?)
}

fn write_parsed(value: Option<BigDecimal>, template: &Template) -> Result<String> {
    let (is_bare, places) = (template.has("FM"), template.fraction.len());
    if template.has("RN") {
        let number = value
            .and_then(|value| value.with_scale_round(0, RoundingMode::HalfUp).to_u32())
            .filter(|n| (1..4000).contains(n));
        let is_lower = template.pieces.contains(&Piece::Key("RN", "rn"));
        let text = cased(&number.map_or("#".repeat(15), roman), if is_lower { "rn" } else { "RN" });
        return Ok(format!("{text:>0$}", if is_bare { 0 } else { 15 }));
    } else if let Some(value) = value.as_ref().filter(|_| template.has("EEEE")) {
        let rounded = value.with_precision_round(
            (places as u64 + 1).try_into().unwrap_or(std::num::NonZero::<u64>::MIN),
            RoundingMode::HalfUp,
        );
        let text = format!("{:.places$e}", rounded.abs().to_f64().unwrap_or(0.0));
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        return Ok(format!(
            "{}{digits}e{:+03}",
            if value.is_negative() { '-' } else { ' ' },
            exponent.parse().unwrap_or(0)
        ));
    }

    let rounded = value.map(|value| {
        (value * BigDecimal::new(BigInt::from(1), -template.shift))
            .with_scale_round(places as i64, RoundingMode::HalfUp)
    });
    let is_negative = rounded.as_ref().is_some_and(Signed::is_negative);
    let text = rounded.map(|rounded| rounded.abs().to_plain_string());
    let (whole, fraction) = text.as_deref().map_or(("", ""), |text| text.split_once('.').unwrap_or((text, "")));
    let (whole, fraction) = match whole.len() {
        1.. if whole.len() <= template.whole.len() => (whole.to_owned(), fraction.to_owned()),
        _ => ("#".repeat(template.whole.len()), "#".repeat(places)),
    };
    let needed_places = template.fraction.iter().rposition(|&is_zero| is_zero).map_or(0, |last| last + 1);
    let fraction =
        if is_bare { &fraction[..fraction.trim_end_matches('0').len().max(needed_places)] } else { &fraction };
    let has_point = template.place_of(&[".", "D"]).is_some();
    let shown = if whole == "0" && has_point && !(is_bare && fraction.is_empty()) { "" } else { &whole };
    let first_zero = template.whole.iter().position(|&is_zero| is_zero).unwrap_or(template.whole.len());
    let mut digits =
        format!("{:>1$}", format!("{shown:0>0$}", template.whole.len() - first_zero), template.whole.len()) + fraction;

    let blank = if is_bare { "" } else { " " };
    let sign = |minus, plus| if is_negative { minus } else { plus };
    let last_digit = template.pieces.iter().rposition(|piece| matches!(piece, Piece::Key("9" | "0" | "." | "D", _)));
    let (mut before, after) = match template.place_of(&["S"]) {
        Some(place) if Some(place) > last_digit => ("", sign("-", "+")),
        Some(_) => (sign("-", "+"), ""),
        None if template.has("PR") => (sign("<", blank), sign(">", blank)),
        None if template.has("MI") || template.has("SG") => ("", ""),
        None => (sign("-", blank), ""),
    };
    let (mut out, mut has_begun) = (String::new(), false);
    for (place, piece) in template.pieces.iter().enumerate() {
        match *piece {
            Piece::Literal(character) => out.push(character),
            Piece::Key(key @ ("9" | "0" | "." | "D"), _) => {
                let next =
                    if key == "." || key == "D" { Some('.') } else { (!digits.is_empty()).then(|| digits.remove(0)) };
                has_begun |= next != Some(' ');
                out += if has_begun { std::mem::take(&mut before) } else { blank };
                out.extend(next.filter(|_| has_begun));
            }
            Piece::Key("," | "G", _) => out += if has_begun { "," } else { blank },
            Piece::Key("MI", _) => out += sign("-", blank),
            Piece::Key("PL", _) => out += sign(blank, "+"),
            Piece::Key("SG", _) => out += sign("-", "+"),
            Piece::Key("L", _) => out.push(' '),
            Piece::Key("TH", written) if !is_negative && !has_point => out += &cased(ordinal_suffix(&whole), written),
            Piece::Key(..) => {}
        }
        out += if Some(place) == last_digit { after } else { "" };
    }
    Ok(out)
}

pub(super) fn read(text: &str, template: &str) -> Result<BigDecimal> {
    let template = Template::parse(template)?;
    let (mut rest, mut digits, mut places, mut is_negative) = (text.chars().peekable(), String::new(), None, false);
    let mut take_sign = |rest: &mut std::iter::Peekable<std::str::Chars>| {
        is_negative |= rest.next_if(|next| "+-<".contains(*next)).is_some_and(|sign| sign != '+');
    };
    for piece in &template.pieces {
        match *piece {
            Piece::Key("9" | "0" | "." | "D", _) => {
                rest.next_if_eq(&' ');
                if digits.is_empty() {
                    take_sign(&mut rest);
                }
                match rest.next() {
                    Some(digit @ '0'..='9') if places.is_none_or(|places| places < template.fraction.len()) => {
                        digits.push(digit);
                        places = places.map(|places| places + 1);
                    }
                    Some('.') if template.place_of(&[".", "D"]).is_some() => places = places.or(Some(0)),
                    Some('-') if template.has("S") || template.has("MI") => rest = "-".chars().peekable(),
                    _ => {}
                }
            }
            Piece::Key("," | "G", _) => drop(rest.next_if_eq(&',')),
            Piece::Key("S" | "MI" | "PL" | "SG", _) => take_sign(&mut rest),
            Piece::Key("L", _) => drop(rest.next_if(|next| !"0123456789.,+-".contains(*next))),
            Piece::Literal(_) => drop(rest.next()),
            Piece::Key(..) => {}
        }
    }
    let invalid =
        |_| SqlState::INVALID_TEXT_REPRESENTATION.error(format!("invalid input syntax for type numeric: \"{text}\""));
    let number = BigDecimal::new(digits.parse().map_err(invalid)?, places.unwrap_or(0) as i64 + template.shift);
    Ok(if is_negative { -number } else { number })
}
