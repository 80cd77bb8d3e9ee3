//! Decodes the escapes of `E'…'` and `U&'…'`.

use crate::error::{Error, Result, SqlState};
use crate::types::text_from_bytes;

/// The bytes of a value that is being decoded.
#[derive(Default)]
struct Decoded {
    bytes: Vec<u8>,
    /// The first half of a UTF-16 pair, whose second half must come next.
    high_surrogate: Option<u32>,
}

fn broken_pair() -> Error {
    SqlState::SYNTAX_ERROR.error("invalid Unicode surrogate pair")
}

impl Decoded {
    fn push_byte(&mut self, byte: u8) -> Result<()> {
        if self.high_surrogate.is_some() {
            return Err(broken_pair());
        }
        self.bytes.push(byte);
        Ok(())
    }

    fn push_code_point(&mut self, code: u32) -> Result<()> {
        let code = match (self.high_surrogate.take(), code) {
            (Some(high), 0xDC00..=0xDFFF) => 0x10000 + ((high & 0x3FF) << 10) + (code & 0x3FF),
            (Some(_), _) | (None, 0xDC00..=0xDFFF) => return Err(broken_pair()),
            (None, 0xD800..=0xDBFF) => {
                self.high_surrogate = Some(code);
                return Ok(());
            }
            (None, _) => code,
        };
        let Some(character) = char::from_u32(code).filter(|&character| character != '\0') else {
            return Err(SqlState::SYNTAX_ERROR.error("invalid Unicode escape value"));
        };
        self.bytes
            .extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        Ok(())
    }

    fn finish(self) -> Result<String> {
        if self.high_surrogate.is_some() {
            return Err(broken_pair());
        }
        text_from_bytes(&self.bytes).map(String::from)
    }
}

/// Takes as many digits as there are, up to `max_count`, and gives their value.
fn take_digits(rest: &mut &[u8], radix: u32, max_count: usize) -> u32 {
    let mut value = 0;
    for _ in 0..max_count {
        let Some(digit) = rest
            .first()
            .and_then(|&byte| char::from(byte).to_digit(radix))
        else {
            break;
        };
        value = value * radix + digit;
        *rest = &rest[1..];
    }
    value
}

/// Takes exactly `count` hexadecimal digits, or gives `None`.
fn take_code_point(rest: &mut &[u8], count: usize) -> Option<u32> {
    let length_before = rest.len();
    let code = take_digits(rest, 16, count);
    (length_before - rest.len() == count).then_some(code)
}

/// Decodes `E'…'`. Each piece is what one line has between its quotes.
pub(super) fn with_backslash_escapes(pieces: &[&str]) -> Result<String> {
    let mut decoded = Decoded::default();
    for piece in pieces {
        let mut rest = piece.as_bytes();
        while let Some(&byte) = rest.split_off_first() {
            match byte {
                b'\\' => backslash_escape(&mut rest, &mut decoded)?,
                b'\'' => {
                    // The quote is doubled.
                    rest.split_off_first();
                    decoded.push_byte(byte)?;
                }
                _ => decoded.push_byte(byte)?,
            }
        }
    }
    decoded.finish()
}

/// Decodes what follows a backslash.
fn backslash_escape(rest: &mut &[u8], decoded: &mut Decoded) -> Result<()> {
    if matches!(rest, [b'0'..=b'7', ..]) {
        return decoded.push_byte(take_digits(rest, 8, 3) as u8);
    }
    let Some(&letter) = rest.split_off_first() else {
        return Ok(());
    };
    let byte = match letter {
        b'u' | b'U' => {
            let digit_count = if letter == b'u' { 4 } else { 8 };
            let Some(code) = take_code_point(rest, digit_count) else {
                return Err(SqlState::INVALID_ESCAPE_SEQUENCE
                    .error("invalid Unicode escape")
                    .with_hint("Unicode escapes must be \\uXXXX or \\UXXXXXXXX."));
            };
            return decoded.push_code_point(code);
        }
        b'x' if rest.first().is_some_and(u8::is_ascii_hexdigit) => take_digits(rest, 16, 2) as u8,
        b'b' => b'\x08',
        b'f' => b'\x0c',
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        other => other,
    };
    decoded.push_byte(byte)
}

/// Decodes `U&'…'` or `U&"…"`, once its quotes are gone.
pub(super) fn with_unicode_escapes(written: &str, escape: u8) -> Result<String> {
    let mut decoded = Decoded::default();
    let mut rest = written.as_bytes();
    while let Some(&byte) = rest.split_off_first() {
        if byte != escape {
            decoded.push_byte(byte)?;
            continue;
        }
        if let Some(after) = rest.strip_prefix(&[escape]) {
            rest = after;
            decoded.push_byte(escape)?;
            continue;
        }
        let code = match rest.strip_prefix(b"+") {
            Some(after) => {
                rest = after;
                take_code_point(&mut rest, 6)
            }
            None => take_code_point(&mut rest, 4),
        };
        let Some(code) = code else {
            return Err(SqlState::SYNTAX_ERROR
                .error("invalid Unicode escape")
                .with_hint("Unicode escapes must be \\XXXX or \\+XXXXXX."));
        };
        decoded.push_code_point(code)?;
    }
    decoded.finish()
}
