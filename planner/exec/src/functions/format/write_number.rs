//! Writes a number by a template.

use std::fmt::Write;
use std::iter::repeat_n;

use arrow::datatypes::DataType;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::numeric::to_text;
use covey_storage::values::{Decimal, SmallDecimal};

use super::number_template::Template;
use super::template::{Piece, ordinal_suffix, roman, write_cased};
use crate::functions::math::integer_out_of_range;

/// No double has a digit other than zero beyond this many decimal places.
const MAX_FLOAT_PLACES: usize = 1000;
const INFINITY: &str = "Infinity";

/// Writes a float, which has only so many significant digits to show. `digits` is room to work in.
pub(super) fn write_float(
    out: &mut String,
    digits: &mut String,
    value: f64,
    significant_digits: u32,
    template: &Template,
) -> Result<()> {
    if template.has("RN") {
        out.push_str(&write_roman(value.round_ties_even().to_u32(), template));
        return Ok(());
    }
    if template.has("EEEE") {
        out.push_str(&float_in_scientific(value, template));
        return Ok(());
    }
    let shifted = value * 10_f64.powf(template.shift as f64);
    round_float(digits, shifted.abs(), 0)?;
    let max_places = (significant_digits as usize).saturating_sub(digits.len());
    let places = template.fraction.len().min(max_places);
    round_float(digits, shifted.abs(), places)?;
    let is_negative = shifted.is_sign_negative() && !shifted.is_nan();
    Number::new(is_negative, digits, template, places).write(out);
    Ok(())
}

/// Replaces `digits` with those of a float.
fn round_float(digits: &mut String, magnitude: f64, places: usize) -> Result<()> {
    digits.clear();
    if magnitude.is_infinite() {
        digits.push_str(INFINITY);
        return Ok(());
    }
    write!(digits, "{magnitude:.places$}").map_err(Error::bug)
}

/// `digits` is room to work in.
pub(super) fn write_numeric(
    out: &mut String,
    digits: &mut String,
    value: &Decimal,
    template: &Template,
) -> Result<()> {
    let places = template.fraction.len();
    if let Decimal::Small(small) = value
        && !template.has("RN")
        && !template.has("EEEE")
        && let Some(magnitude) = round_small(*small, template)
    {
        digits.clear();
        write!(digits, "{magnitude:0width$}", width = places + 1).map_err(Error::bug)?;
        digits.insert(digits.len() - places, '.');
        let is_negative = small.unscaled < 0 && magnitude != 0;
        Number::new(is_negative, digits, template, places).write(out);
        return Ok(());
    }
    let Some(big) = value.to_big() else {
        return write_special(out, value, template);
    };
    if template.has("RN") {
        let whole = big.with_scale_round(0, RoundingMode::HalfUp);
        let Some(whole) = whole.to_i32() else {
            return Err(integer_out_of_range(&DataType::Int32));
        };
        out.push_str(&write_roman(whole.to_u32(), template));
    } else if template.has("EEEE") {
        out.push_str(&numeric_in_scientific(big, places));
    } else {
        let shifted = times_power_of_ten(big, template.shift);
        let rounded = shifted.with_scale_round(places as i64, RoundingMode::HalfUp);
        let text = rounded.abs().to_plain_string();
        Number::new(rounded.is_negative(), &text, template, places).write(out);
    }
    Ok(())
}

/// Gives a number's magnitude in units of the template's last digit, if that fits in an integer.
fn round_small(value: SmallDecimal, template: &Template) -> Option<u128> {
    let magnitude = value.unscaled.unsigned_abs();
    let exponent = template.fraction.len() as i64 + template.shift - i64::from(value.scale);
    let factor = 10_u128.checked_pow(exponent.unsigned_abs().try_into().ok()?)?;
    if exponent >= 0 {
        magnitude.checked_mul(factor)
    } else {
        Some(magnitude.checked_add(factor / 2)? / factor)
    }
}

/// Writes NaN or an infinity, whose name stands in place of the digits if there is room.
fn write_special(out: &mut String, value: &Decimal, template: &Template) -> Result<()> {
    if template.has("RN") {
        let name = match value {
            Decimal::NaN => "NaN",
            _ => "infinity",
        };
        bail!(FEATURE_NOT_SUPPORTED, "cannot convert {name} to integer");
    }
    if template.has("EEEE") {
        out.push_str(&special_in_scientific(template));
        return Ok(());
    }
    let text = to_text(value);
    let name = text.trim_start_matches('-');
    Number::new(
        text.starts_with('-'),
        name,
        template,
        template.fraction.len(),
    )
    .write(out);
    Ok(())
}

fn times_power_of_ten(value: BigDecimal, exponent: i64) -> BigDecimal {
    let (unscaled, scale) = value.into_bigint_and_scale();
    BigDecimal::new(unscaled, scale - exponent)
}

fn write_roman(number: Option<u32>, template: &Template) -> String {
    const WIDTH: usize = 15;
    let mut text = match number {
        Some(number @ 1..4000) => roman(number),
        _ => "#".repeat(WIDTH),
    };
    if template.pieces.contains(&Piece::Key("RN", "rn")) {
        text.make_ascii_lowercase();
    }
    if template.has("FM") {
        text
    } else {
        format!("{text:>WIDTH$}")
    }
}

fn float_in_scientific(value: f64, template: &Template) -> String {
    let places = template.fraction.len();
    let text = format!("{:.1$e}", value.abs(), places.min(MAX_FLOAT_PLACES));
    match text.split_once('e') {
        Some((mantissa, exponent)) => {
            scientific(value < 0.0, mantissa, exponent.parse().unwrap_or(0))
        }
        None => special_in_scientific(template),
    }
}

/// An infinity or NaN has no exponent, so it fills the template with `#`.
fn special_in_scientific(template: &Template) -> String {
    let whole = "#".repeat(template.whole.len());
    let fraction = "#".repeat(template.fraction.len() + "e+00".len());
    format!(" {whole}.{fraction}")
}

/// As in PostgreSQL, the exponent is chosen before rounding, so the mantissa can reach ten.
fn numeric_in_scientific(value: BigDecimal, places: usize) -> String {
    let exponent = if value.is_zero() {
        0
    } else {
        value.digits() as i64 - value.fractional_digit_count() - 1
    };
    let mantissa = times_power_of_ten(value, -exponent);
    let rounded = mantissa.with_scale_round(places as i64, RoundingMode::HalfUp);
    scientific(
        rounded.is_negative(),
        &rounded.abs().to_plain_string(),
        exponent,
    )
}

fn scientific(is_negative: bool, mantissa: &str, exponent: i64) -> String {
    let sign = if is_negative { '-' } else { ' ' };
    format!("{sign}{mantissa}e{exponent:+03}")
}

/// A number in plain notation, fitted to a template.
struct Number<'a> {
    template: &'a Template<'a>,
    is_negative: bool,
    /// The digits before the point, and after it. All are `#` if the number does not fit.
    whole: &'a str,
    fraction: &'a str,
    /// How many of the template's decimal places are used. A float may have too few for all.
    places: usize,
    /// What is written where nothing else is: a space or, after `FM`, nothing.
    blank: &'static str,
}

impl<'a> Number<'a> {
    /// `text` has no sign, and has been rounded to `places`.
    fn new(is_negative: bool, text: &'a str, template: &'a Template<'a>, places: usize) -> Self {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let mut number = Self {
            template,
            is_negative,
            whole,
            fraction,
            places,
            blank: " ",
        };
        if !(1..=template.whole.len()).contains(&whole.len()) {
            number.whole = &template.overflow[..template.whole.len()];
            number.fraction = &template.overflow[..places];
        }
        if template.has("FM") {
            // Trailing zeros are dropped, back to the last digit that the template writes as `0`.
            let last_zero = template.fraction[..places]
                .iter()
                .rposition(|&is_zero| is_zero);
            let min_places = last_zero.map_or(0, |last| last + 1);
            let significant_places = number.fraction.trim_end_matches('0').len();
            let kept_places = significant_places
                .max(min_places)
                .min(number.fraction.len());
            number.fraction = &number.fraction[..kept_places];
            number.blank = "";
        }
        number
    }

    /// A point with no places after it is written only if the number does not fit. NaN and the
    /// infinities have none.
    fn shows_point(&self) -> bool {
        let is_special = self.whole == "NaN" || self.whole == INFINITY;
        self.whole.starts_with('#') || !(is_special || self.places == 0)
    }

    /// Gives a character for each digit of the template, with spaces for those that are not shown.
    fn padded_digits(&self) -> impl Iterator<Item = char> {
        let is_zero_needed = self.blank.is_empty() && self.fraction.is_empty();
        let hides_zero = self.whole == "0" && self.shows_point() && !is_zero_needed;
        let shown = if hides_zero { "" } else { self.whole };
        let width = self.template.whole.len();
        let first_zero = self.template.whole.iter().position(|&is_zero| is_zero);
        let zero_padded_width = width - first_zero.unwrap_or(width);
        let zero_count = zero_padded_width.saturating_sub(shown.len());
        let space_count = width.saturating_sub(zero_count + shown.len());
        let padding = repeat_n(' ', space_count).chain(repeat_n('0', zero_count));
        padding.chain(shown.chars()).chain(self.fraction.chars())
    }

    fn sign(&self, if_negative: &'static str, otherwise: &'static str) -> &'static str {
        if self.is_negative {
            if_negative
        } else {
            otherwise
        }
    }

    /// Gives the signs that stand just before the first digit that is shown, and after the last.
    fn signs(&self, last_digit: Option<usize>) -> (&'static str, &'static str) {
        let template = self.template;
        match template.position_of("S") {
            Some(position) if Some(position) > last_digit => ("", self.sign("-", "+")),
            Some(_) => (self.sign("-", "+"), ""),
            None if template.has("PR") => (self.sign("<", self.blank), self.sign(">", self.blank)),
            None if template.has("MI") || template.has("SG") => ("", ""),
            None => (self.sign("-", self.blank), ""),
        }
    }

    fn write(&self, out: &mut String) {
        let pieces = &self.template.pieces;
        let is_digit = |piece: &Piece| matches!(piece, Piece::Key("9" | "0" | "." | "D", _));
        let last_digit = pieces.iter().rposition(is_digit);
        let (leading_sign, trailing_sign) = self.signs(last_digit);
        let mut digits = self.padded_digits();
        let mut has_begun = false;
        for (position, piece) in pieces.iter().enumerate() {
            if !is_digit(piece) {
                self.write_other(out, *piece, has_begun);
                continue;
            }
            let next = match piece {
                Piece::Key("." | "D", _) => self.shows_point().then_some('.'),
                _ => digits.next(),
            };
            if !has_begun && next != Some(' ') {
                has_begun = true;
                out.push_str(leading_sign);
            }
            if !has_begun {
                out.push_str(self.blank);
            } else if let Some(next) = next {
                out.push(next);
            }
            if Some(position) == last_digit {
                out.push_str(trailing_sign);
            }
        }
    }

    /// Writes a piece that is neither a digit nor the point. `has_begun` is true after a digit.
    fn write_other(&self, out: &mut String, piece: Piece, has_begun: bool) {
        match piece {
            Piece::Literal(character) | Piece::Quoted(character) => out.push(character),
            Piece::Key("," | "G", _) if has_begun => out.push(','),
            Piece::Key("," | "G", _) => out.push_str(self.blank),
            Piece::Key("MI", _) => out.push_str(self.sign("-", self.blank)),
            Piece::Key("PL", _) => out.push_str(self.sign(self.blank, "+")),
            Piece::Key("SG", _) => out.push_str(self.sign("-", "+")),
            Piece::Key("L", _) => out.push(' '),
            Piece::Key("TH", written) if self.has_ordinal() => {
                write_cased(out, ordinal_suffix(self.whole), written)
            }
            Piece::Key(..) => {}
        }
    }

    fn has_ordinal(&self) -> bool {
        !self.is_negative && !self.template.has_point() && !self.whole.starts_with('#')
    }
}
