use std::num::NonZero;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use covey_sql::error::Result;

use super::number_template::Template;
use super::{Piece, cased, ordinal_suffix, roman};

/// No double has a digit other than zero beyond these.
const MAX_FLOAT_PLACES: usize = 1000;

/// A float has only so many digits to show.
pub(super) fn write_float(value: f64, digits: u32, template: &str) -> Result<String> {
    let mut template = Template::parse(template)?;
    if template.has("RN") {
        return Ok(write_roman(value.round_ties_even().to_u32(), &template));
    } else if template.has("EEEE") {
        let unshown = || {
            format!(
                " {}.{}",
                "#".repeat(template.whole.len()),
                "#".repeat(template.fraction.len() + 4)
            )
        };
        let text = format!(
            "{:.1$e}",
            value.abs(),
            template.fraction.len().min(MAX_FLOAT_PLACES)
        );
        return Ok(text
            .split_once('e')
            .map_or_else(unshown, |parts| write_scientific(value < 0.0, parts)));
    }
    let shifted = value * 10_f64.powf(template.shift as f64);
    let whole_digits = format!("{:.0}", shifted.abs()).len();
    template
        .fraction
        .truncate((digits as usize).saturating_sub(whole_digits));
    let text = match shifted.is_infinite() {
        true => "Infinity".into(),
        false => format!("{:.1$}", shifted.abs(), template.fraction.len()),
    };
    Ok(write_digits(
        shifted.is_sign_negative() && !shifted.is_nan(),
        &text,
        &template,
    ))
}

pub(super) fn write(value: BigDecimal, template: &str) -> Result<String> {
    let template = Template::parse(template)?;
    let places = template.fraction.len();
    if template.has("RN") {
        return Ok(write_roman(
            value.with_scale_round(0, RoundingMode::HalfUp).to_u32(),
            &template,
        ));
    } else if template.has("EEEE") {
        let precision = NonZero::<u64>::MIN.saturating_add(places as u64);
        let (digits, scale) = value
            .abs()
            .with_precision_round(precision, RoundingMode::HalfUp)
            .into_bigint_and_scale();
        let digits = digits.to_string();
        let exponent = if value.is_zero() {
            0
        } else {
            digits.len() as i64 - 1 - scale
        };
        let fraction = digits[1..]
            .chars()
            .chain(std::iter::repeat('0'))
            .take(places);
        let mantissa: String = digits
            .chars()
            .take(1)
            .chain((places > 0).then_some('.'))
            .chain(fraction)
            .collect();
        return Ok(write_scientific(
            value.is_negative(),
            (&mantissa, &exponent.to_string()),
        ));
    }
    let shifted = value * BigDecimal::new(BigInt::from(1), -template.shift);
    let rounded = shifted.with_scale_round(places as i64, RoundingMode::HalfUp);
    Ok(write_digits(
        rounded.is_negative(),
        &rounded.abs().to_plain_string(),
        &template,
    ))
}

fn write_roman(number: Option<u32>, template: &Template) -> String {
    const WIDTH: usize = 15;
    let text = number
        .filter(|number| (1..4000).contains(number))
        .map_or("#".repeat(WIDTH), roman);
    let text = if template.pieces.contains(&Piece::Key("RN", "rn")) {
        text.to_lowercase()
    } else {
        text
    };
    if template.has("FM") {
        text
    } else {
        format!("{text:>WIDTH$}")
    }
}

fn write_scientific(is_negative: bool, (mantissa, exponent): (&str, &str)) -> String {
    format!(
        "{}{mantissa}e{:+03}",
        if is_negative { '-' } else { ' ' },
        exponent.parse().unwrap_or(0)
    )
}

/// `text` has no sign, and has been rounded to the template's places.
fn write_digits(is_negative: bool, text: &str, template: &Template) -> String {
    let is_bare = template.has("FM");
    let places = template.fraction.len();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (whole, fraction) = match whole.len() {
        1.. if whole.len() <= template.whole.len() => (whole.to_owned(), fraction.to_owned()),
        _ => ("#".repeat(template.whole.len()), "#".repeat(places)),
    };
    let needed_places = template
        .fraction
        .iter()
        .rposition(|&is_zero| is_zero)
        .map_or(0, |last| last + 1);
    let fraction = if is_bare {
        &fraction[..fraction
            .trim_end_matches('0')
            .len()
            .max(needed_places)
            .min(fraction.len())]
    } else {
        &fraction
    };
    let has_point = template.has_point();
    // A point with no places after it is not written, and nor is that of NaN.
    let shows_point = places > 0 && whole != "NaN";
    let shown = if whole == "0" && shows_point && !(is_bare && fraction.is_empty()) {
        ""
    } else {
        &whole
    };
    let first_zero = template
        .whole
        .iter()
        .position(|&is_zero| is_zero)
        .unwrap_or(template.whole.len());
    let mut digits = format!(
        "{:>1$}",
        format!("{shown:0>0$}", template.whole.len() - first_zero),
        template.whole.len()
    ) + fraction;

    let blank = if is_bare { "" } else { " " };
    let sign = |minus, plus| if is_negative { minus } else { plus };
    let last_digit = template
        .pieces
        .iter()
        .rposition(|piece| matches!(piece, Piece::Key("9" | "0" | "." | "D", _)));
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
            Piece::Literal(character) | Piece::Quoted(character) => out.push(character),
            Piece::Key(key @ ("9" | "0" | "." | "D"), _) => {
                let next = if key == "." || key == "D" {
                    shows_point.then_some('.')
                } else {
                    (!digits.is_empty()).then(|| digits.remove(0))
                };
                has_begun |= next != Some(' ');
                out += if has_begun {
                    std::mem::take(&mut before)
                } else {
                    blank
                };
                out.extend(next.filter(|_| has_begun));
            }
            Piece::Key("," | "G", _) => out += if has_begun { "," } else { blank },
            Piece::Key("MI", _) => out += sign("-", blank),
            Piece::Key("PL", _) => out += sign(blank, "+"),
            Piece::Key("SG", _) => out += sign("-", "+"),
            Piece::Key("L", _) => out.push(' '),
            Piece::Key("TH", written) if !is_negative && !has_point && !whole.starts_with('#') => {
                out += &cased(ordinal_suffix(&whole), written)
            }
            Piece::Key(..) => {}
        }
        out += if Some(place) == last_digit { after } else { "" };
    }
    out
}
