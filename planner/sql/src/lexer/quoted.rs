//! Finds the ends of strings and quoted names.

use std::borrow::Cow;

use super::escapes::{with_backslash_escapes, with_unicode_escapes};
use super::{Lexer, TokenKind, continues_word, cut_name, is_newline, is_space, starts_word};
use crate::error::Result;

/// What keeps a quote from ending a string.
#[derive(Clone, Copy, PartialEq)]
enum Escaping {
    Nothing,
    Doubling,
    DoublingOrBackslash,
}

fn undoubled<'a>(written: &'a str, doubled_quote: &str) -> Cow<'a, str> {
    if written.contains(doubled_quote) {
        Cow::Owned(written.replace(doubled_quote, &doubled_quote[1..]))
    } else {
        Cow::Borrowed(written)
    }
}

impl<'a> Lexer<'a> {
    /// Reads from an opening quote past its closing one, and gives what is written between them.
    fn between_quotes(&mut self, quote: u8, escaping: Escaping, what: &str) -> Result<&'a str> {
        self.offset += 1;
        let start = self.offset;
        loop {
            match *self.rest() {
                [] => return Err(self.unterminated(what)),
                [b'\\', _, ..] if escaping == Escaping::DoublingOrBackslash => self.offset += 2,
                [first, second, ..]
                    if first == quote && second == quote && escaping != Escaping::Nothing =>
                {
                    self.offset += 2;
                }
                [first, ..] if first == quote => break,
                _ => self.offset += 1,
            }
        }
        let written = &self.text[start..self.offset];
        self.offset += 1;
        Ok(written)
    }

    /// Moves on to the quote that continues a string on a later line, if there is one.
    fn find_continuation(&mut self) -> bool {
        let end = self.offset;
        self.skip_while(is_space);
        while self.rest().starts_with(b"--") {
            self.skip_while(|byte| !is_newline(byte));
            self.skip_while(is_space);
        }
        let gap = &self.text[end..self.offset];
        let continues = self.rest().starts_with(b"'") && gap.bytes().any(is_newline);
        if !continues {
            self.offset = end;
        }
        continues
    }

    fn string_value(&mut self) -> Result<Cow<'a, str>> {
        const WHAT: &str = "quoted string";
        let mut value = undoubled(self.between_quotes(b'\'', Escaping::Doubling, WHAT)?, "''");
        while self.find_continuation() {
            let more = self.between_quotes(b'\'', Escaping::Doubling, WHAT)?;
            value.to_mut().push_str(&undoubled(more, "''"));
        }
        Ok(value)
    }

    fn name_value(&mut self) -> Result<Cow<'a, str>> {
        let written = self.between_quotes(b'"', Escaping::Doubling, "quoted identifier")?;
        if written.is_empty() {
            return Err(self.fault("zero-length delimited identifier"));
        }
        Ok(undoubled(written, "\"\""))
    }

    pub(super) fn plain_string(&mut self) -> Result<()> {
        let value = self.string_value()?;
        self.push(TokenKind::String, value);
        Ok(())
    }

    pub(super) fn quoted_name(&mut self) -> Result<()> {
        let name = self.name_value()?;
        self.push(TokenKind::QuotedName, cut_name(name));
        Ok(())
    }

    /// Reads a string that has a letter before it, and gives what is written on each of its lines.
    fn prefixed_pieces(&mut self, escaping: Escaping, what: &str) -> Result<Vec<&'a str>> {
        self.offset += 1;
        let mut pieces = vec![self.between_quotes(b'\'', escaping, what)?];
        while self.find_continuation() {
            pieces.push(self.between_quotes(b'\'', escaping, what)?);
        }
        Ok(pieces)
    }

    fn escape_string_value(&mut self) -> Result<String> {
        let pieces = self.prefixed_pieces(Escaping::DoublingOrBackslash, "quoted string")?;
        with_backslash_escapes(&pieces).map_err(|error| error.at(self.start))
    }

    /// Reads `E'…'`.
    pub(super) fn escape_string(&mut self) -> Result<()> {
        let value = self.escape_string_value()?;
        self.push(TokenKind::String, value);
        Ok(())
    }

    /// Reads `B'…'` or `X'…'`.
    pub(super) fn bit_string(&mut self) -> Result<()> {
        let what = if matches!(self.rest(), [b'b' | b'B', ..]) {
            "bit string literal"
        } else {
            "hexadecimal string literal"
        };
        self.prefixed_pieces(Escaping::Nothing, what)?;
        self.push(TokenKind::BitString, self.written());
        Ok(())
    }

    /// Reads `U&'…'` or `U&"…"`, with the `UESCAPE` clause that may follow.
    pub(super) fn unicode_text(&mut self) -> Result<()> {
        self.offset += 2;
        let is_name = self.rest().starts_with(b"\"");
        let written = if is_name {
            self.name_value()?
        } else {
            self.string_value()?
        };
        let escape = self.escape_character()?;
        let value = with_unicode_escapes(&written, escape).map_err(|error| error.at(self.start))?;
        if is_name {
            self.push(TokenKind::QuotedName, cut_name(value.into()));
        } else {
            self.push(TokenKind::String, value);
        }
        Ok(())
    }

    fn escape_character(&mut self) -> Result<u8> {
        let end = self.offset;
        self.skip_blanks()?;
        let word_start = self.offset;
        self.skip_while(continues_word);
        if !self.text[word_start..self.offset].eq_ignore_ascii_case("uescape") {
            self.offset = end;
            return Ok(b'\\');
        }
        self.skip_blanks()?;
        let value = match self.rest() {
            [b'\'', ..] => self.string_value()?,
            [b'e' | b'E', b'\'', ..] => self.escape_string_value()?.into(),
            _ => return Err(self.fault("UESCAPE must be followed by a simple string literal")),
        };
        match *value.as_bytes() {
            [escape]
                if !escape.is_ascii_hexdigit()
                    && !b"+'\"".contains(&escape)
                    && !is_space(escape) =>
            {
                Ok(escape)
            }
            _ => Err(self.fault("invalid Unicode escape character")),
        }
    }

    /// Reads `$tag$…$tag$`. A `$` that begins no such string is a symbol, which no rule accepts.
    pub(super) fn dollar_string(&mut self) -> Result<()> {
        self.offset += 1;
        self.skip_while(|byte| starts_word(byte) || byte.is_ascii_digit());
        if !self.rest().starts_with(b"$") {
            self.offset = self.start;
            self.symbol(1);
            return Ok(());
        }
        self.offset += 1;
        let delimiter = self.written();
        let Some((value, _)) = self.text[self.offset..].split_once(delimiter) else {
            return Err(self.unterminated("dollar-quoted string"));
        };
        self.offset += value.len() + delimiter.len();
        self.push(TokenKind::String, value);
        Ok(())
    }
}
