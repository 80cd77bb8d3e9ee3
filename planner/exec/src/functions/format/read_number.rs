//! Reads a number by a template. As in PostgreSQL, each digit of the template takes one character
//! of the text, whatever that is.

use std::iter::Peekable;
use std::str::Chars;

use bigdecimal::BigDecimal;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::invalid_text;
use covey_sql::types::numeric::arithmetic::multiply;
use covey_sql::types::numeric::checked;
use covey_sql::types::numeric::transcendental::power;
use covey_storage::values::{Decimal, SmallDecimal};

use super::number_template::Template;
use super::template::Piece;

struct Scanner<'a> {
    template: &'a Template<'a>,
    rest: Peekable<Chars<'a>>,
    sign: Option<char>,
    digits: &'a mut String,
    /// The number of digits that have been read after the point, or `None` before the point.
    places: Option<usize>,
}

/// Parses a template, and refuses one by which nothing can be read.
pub(super) fn parse_template(text: &str) -> Result<Template<'_>> {
    let template = Template::parse(text)?;
    if let Some(key) = ["EEEE", "RN"].into_iter().find(|key| template.has(key)) {
        return Err(Error::unsupported(format_args!(
            "reading the formatting field \"{key}\""
        )));
    }
    Ok(template)
}

/// `digits` is room to work in.
pub(super) fn read(text: &str, template: &Template, digits: &mut String) -> Result<Decimal> {
    digits.clear();
    let mut scanner = Scanner {
        template,
        rest: text.chars().peekable(),
        sign: None,
        digits,
        places: None,
    };
    for &piece in &template.pieces {
        scanner.take(piece);
    }
    let Scanner {
        sign,
        digits,
        places,
        ..
    } = scanner;
    let places = places.unwrap_or(0);
    if digits.trim_start_matches('0').len() > template.whole.len() + places {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow");
    }
    if sign == Some('-') {
        digits.insert(0, '-');
    }
    let value = match small_decimal(digits, places) {
        Some(small) => Decimal::Small(small),
        None => {
            let unscaled = digits.parse().map_err(|_| invalid_text("numeric", text))?;
            checked(BigDecimal::new(unscaled, places as i64))?
        }
    };
    if !template.has("V") {
        return Ok(value);
    }
    // The result takes on the scale of this power, as it does in PostgreSQL.
    let factor = power(&Decimal::from(10_i64), &Decimal::from(-template.shift))?;
    multiply(&value, &factor)
}

fn small_decimal(digits: &str, places: usize) -> Option<SmallDecimal> {
    let scale = u8::try_from(places).ok()?;
    SmallDecimal::new(digits.parse().ok()?, scale.into())
}

impl Scanner<'_> {
    fn take(&mut self, piece: Piece) {
        match piece {
            Piece::Key("9" | "0", _) => {
                self.rest.next_if_eq(&' ');
                self.take_leading_sign();
                self.take_digit();
            }
            Piece::Key("." | "D", _) => {
                self.rest.next_if_eq(&' ');
                self.take_digit();
            }
            Piece::Key("," | "G", _) if !self.template.has("FM") => {
                self.rest.next_if_eq(&',');
            }
            Piece::Key("MI", _) => self.take_sign("-"),
            Piece::Key("PL", _) => self.take_sign("+"),
            Piece::Key("SG", _) => self.take_sign("+-"),
            Piece::Key("L", _) => self.skip_label(),
            Piece::Key("TH", _) if !self.template.has_point() => {
                self.skip_label();
                self.skip_label();
            }
            Piece::Key(..) => {}
            Piece::Literal(_) | Piece::Quoted(_) => {
                self.rest.next();
            }
        }
    }

    /// Skips a character that can be no part of a number.
    fn skip_label(&mut self) {
        self.rest.next_if(|next| !"0123456789.,+-".contains(*next));
    }

    fn take_sign(&mut self, signs: &str) {
        match self.rest.next_if(|next| signs.contains(*next)) {
            Some(sign) => self.sign = Some(sign),
            None => self.skip_label(),
        }
    }

    fn take_leading_sign(&mut self) {
        if self.sign.is_some() || !self.digits.is_empty() {
            return;
        }
        let has_brackets = self.template.has("PR");
        let is_sign = |&next: &char| next == '+' || next == '-' || (next == '<' && has_brackets);
        self.sign = match self.rest.next_if(is_sign) {
            Some('<') => Some('-'),
            sign => sign,
        };
    }

    /// Takes the character that stands where the template has a digit or the point.
    fn take_digit(&mut self) {
        let template = self.template;
        let Some(next) = self.rest.next() else { return };
        match next {
            '0'..='9' if self.places == Some(template.fraction.len()) => return,
            '0'..='9' => {
                self.digits.push(next);
                self.places = self.places.map(|places| places + 1);
            }
            '.' if template.has_point() && self.places.is_none() => self.places = Some(0),
            // The number has ended early, and its sign comes here.
            '+' | '-'
                if !self.digits.is_empty()
                    && ["MI", "PL", "SG"].into_iter().any(|key| template.has(key)) =>
            {
                self.sign.get_or_insert(next);
                return;
            }
            _ => return,
        }
        if template.has("S") && self.sign.is_none() && !self.digits.is_empty() {
            self.sign = self.rest.next_if(|next| "+-".contains(*next));
        }
    }
}
