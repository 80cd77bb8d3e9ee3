//! `format`, which fills a template that has specifiers such as `%s` and `%1$-10I`.

use std::borrow::Cow;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::names::quoted_if_needed;
use covey_sql::types::{Style, check_size};

use super::quoting::literal;
use crate::functions::declaration::Function;
use crate::functions::declaration::values::AnyValue;

pub(crate) static FUNCTIONS: &[&Function] = &[&Function::row("format", &format)];

fn format(template: Option<&str>, values: Vec<AnyValue>, style: &Style) -> Result<Option<String>> {
    let Some(template) = template else {
        return Ok(None);
    };
    let mut formatter = Formatter {
        rest: template,
        values: &values,
        last_position: 0,
        style,
    };
    let mut out = String::new();
    while let Some((before, after)) = formatter.rest.split_once('%') {
        out += before;
        formatter.rest = after;
        formatter.write_specifier(&mut out)?;
    }
    Ok(Some(out + formatter.rest))
}

struct Formatter<'a> {
    /// The part of the template that has not been read.
    rest: &'a str,
    values: &'a [AnyValue<'a>],
    /// The position of the value that was used last, from 1.
    last_position: usize,
    style: &'a Style,
}

fn invalid(message: impl Into<String>) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(message)
}

impl<'a> Formatter<'a> {
    /// Reads a specifier from after its `%`, and writes its value.
    fn write_specifier(&mut self, out: &mut String) -> Result<()> {
        let position = self.take_number("$");
        let has_minus_flag = self.rest.starts_with('-');
        self.rest = self.rest.trim_start_matches('-');
        let signed_width = self.take_width()?;
        let text = self.take_conversion(position)?;

        let width = signed_width.unsigned_abs() as usize;
        check_size(width.saturating_add(out.len()))?;
        let padding = " ".repeat(width.saturating_sub(text.chars().count()));
        if has_minus_flag || signed_width < 0 {
            out.extend([text, padding]);
        } else {
            out.extend([padding, text]);
        }
        Ok(())
    }

    /// Takes the digits that come next, if there are some and `suffix` follows them.
    fn take_number(&mut self, suffix: &str) -> Option<usize> {
        let digit_count = self.rest.find(|next: char| !next.is_ascii_digit())?;
        if digit_count == 0 {
            return None;
        }
        let (digits, after) = self.rest.split_at(digit_count);
        self.rest = after.strip_prefix(suffix)?;
        Some(digits.parse().unwrap_or(usize::MAX))
    }

    fn take_width(&mut self) -> Result<i64> {
        let Some(after) = self.rest.strip_prefix('*') else {
            let width = self.take_number("").unwrap_or(0);
            return Ok(width.try_into().unwrap_or(i64::MAX));
        };
        self.rest = after;
        let position = self.take_number("$");
        match self.value(position)? {
            Some(width) => width
                .parse()
                .map_err(|_| invalid("a width in format() must be an integer")),
            None => Ok(0),
        }
    }

    /// Takes the letter that ends a specifier, and gives the text that it asks for.
    fn take_conversion(&mut self, position: Option<usize>) -> Result<String> {
        let mut characters = self.rest.chars();
        let conversion = characters.next();
        self.rest = characters.as_str();
        match conversion {
            Some('%') => Ok("%".into()),
            Some('s') => Ok(self.value(position)?.unwrap_or_default().into()),
            Some('L') => match self.value(position)? {
                Some(text) => Ok(literal(&text)),
                None => Ok("NULL".into()),
            },
            Some('I') => match self.value(position)? {
                Some(name) => Ok(quoted_if_needed(&name)),
                None => bail!(
                    NULL_VALUE_NOT_ALLOWED,
                    "null values cannot be formatted as an SQL identifier"
                ),
            },
            Some(other) => Err(invalid(format!(
                "unrecognized format() type specifier \"{other}\""
            ))),
            None => Err(invalid("unterminated format() type specifier")),
        }
    }

    /// Gives the text of the value at a position or, with none, of the value after the last.
    fn value(&mut self, position: Option<usize>) -> Result<Option<Cow<'a, str>>> {
        self.last_position = position.unwrap_or(self.last_position + 1);
        let Some(index) = self.last_position.checked_sub(1) else {
            return Err(invalid(
                "format specifies argument 0, but arguments are numbered from 1",
            ));
        };
        match self.values.get(index) {
            Some(value) => value.shown(self.style),
            None => Err(invalid("too few arguments for format()")),
        }
    }
}
