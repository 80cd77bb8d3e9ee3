//! Reads JSON text into the binary form, in one pass.

use covey_storage::values::jsonb::Jsonb;

use super::BinaryWriter;
use super::text::{check, unquoted};
use crate::error::{Error, Result, SqlState};
use crate::types::numeric;

/// Checks a text, and appends its binary form. After an error, the buffer is as it was.
pub fn parse_binary(out: &mut Vec<u8>, text: &str) -> Result<()> {
    let length = out.len();
    out.reserve(text.len());
    let outcome = parse_into(&mut BinaryWriter::new(out), text);
    if outcome.is_err() {
        out.truncate(length);
    }
    outcome
}

pub(super) fn parse_into(writer: &mut BinaryWriter, text: &str) -> Result<()> {
    let mut parser = Parser { text, position: 0 };
    parser.value(writer)?;
    parser.skip_spaces();
    if parser.position < text.len() {
        return Err(parser.syntax_error());
    }
    Ok(())
}

struct Parser<'a> {
    text: &'a str,
    position: usize,
}

impl Parser<'_> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    fn accept(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        if is_next {
            self.position += 1;
        }
        is_next
    }

    fn skip_spaces(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.position += 1;
        }
    }

    fn accept_punctuation(&mut self, byte: u8) -> bool {
        self.skip_spaces();
        self.accept(byte)
    }

    fn expect_punctuation(&mut self, byte: u8) -> Result<()> {
        if self.accept_punctuation(byte) {
            Ok(())
        } else {
            Err(self.syntax_error())
        }
    }

    /// Describes the mistake as the input of `json` would.
    #[cold]
    fn syntax_error(&self) -> Error {
        check(self.text).err().unwrap_or_else(|| {
            SqlState::INVALID_TEXT_REPRESENTATION.error("invalid input syntax for type json")
        })
    }

    fn value(&mut self, writer: &mut BinaryWriter) -> Result<()> {
        self.skip_spaces();
        match self.peek() {
            Some(b'[') => self.array(writer),
            Some(b'{') => self.object(writer),
            Some(b'"') => self.string(writer),
            Some(b't') => self.word(writer, "true", Jsonb::boolean(true)),
            Some(b'f') => self.word(writer, "false", Jsonb::boolean(false)),
            Some(b'n') => self.word(writer, "null", Jsonb::NULL),
            _ => self.number(writer),
        }
    }

    #[recursive::recursive]
    fn array(&mut self, writer: &mut BinaryWriter) -> Result<()> {
        self.expect_punctuation(b'[')?;
        writer.open()?;
        if !self.accept_punctuation(b']') {
            self.value(writer)?;
            while self.accept_punctuation(b',') {
                self.value(writer)?;
            }
            self.expect_punctuation(b']')?;
        }
        writer.close_array()
    }

    #[recursive::recursive]
    fn object(&mut self, writer: &mut BinaryWriter) -> Result<()> {
        self.expect_punctuation(b'{')?;
        writer.open()?;
        if !self.accept_punctuation(b'}') {
            self.field(writer)?;
            while self.accept_punctuation(b',') {
                self.field(writer)?;
            }
            self.expect_punctuation(b'}')?;
        }
        writer.close_object()
    }

    fn field(&mut self, writer: &mut BinaryWriter) -> Result<()> {
        self.string(writer)?;
        self.expect_punctuation(b':')?;
        self.value(writer)
    }

    fn word(&mut self, writer: &mut BinaryWriter, word: &str, value: Jsonb) -> Result<()> {
        if !self.text[self.position..].starts_with(word) {
            return Err(self.syntax_error());
        }
        self.position += word.len();
        writer.push(value)
    }

    fn string(&mut self, writer: &mut BinaryWriter) -> Result<()> {
        self.expect_punctuation(b'"')?;
        let start = self.position;
        let mut has_escapes = false;
        loop {
            match self.peek() {
                Some(b'"') => break,
                Some(b'\\') => {
                    has_escapes = true;
                    self.position += 2;
                }
                Some(b' '..) => self.position += 1,
                _ => return Err(self.syntax_error()),
            }
        }
        let end = self.position;
        self.position += 1;
        if has_escapes {
            writer.push_string(&unquoted(&self.text[start - 1..=end])?)
        } else {
            writer.push_string(&self.text[start..end])
        }
    }

    fn number(&mut self, writer: &mut BinaryWriter) -> Result<()> {
        let start = self.position;
        self.accept(b'-');
        if !self.accept(b'0') {
            self.digits()?;
        }
        if self.accept(b'.') {
            self.digits()?;
        }
        if self.accept(b'e') || self.accept(b'E') {
            if !self.accept(b'+') {
                self.accept(b'-');
            }
            self.digits()?;
        }
        writer.push_number(&numeric::parse(&self.text[start..self.position])?)
    }

    /// Passes over one or more digits.
    fn digits(&mut self) -> Result<()> {
        let start = self.position;
        while matches!(self.peek(), Some(b'0'..=b'9')) {
            self.position += 1;
        }
        if self.position == start {
            return Err(self.syntax_error());
        }
        Ok(())
    }
}
