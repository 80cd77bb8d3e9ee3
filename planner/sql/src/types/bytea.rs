//! The two text forms of `bytea`: hex, and escape.

use std::fmt::{self, Write};
use std::ops::RangeInclusive;

use hex::FromHexError;

use crate::error::{Result, bail};

pub fn parse(text: &str) -> Result<Vec<u8>> {
    match text.strip_prefix("\\x") {
        Some(digits) => parse_hex(digits),
        None => parse_escaped(text),
    }
}

pub fn parse_hex(text: &str) -> Result<Vec<u8>> {
    let digits: String = text.split_ascii_whitespace().collect();
    match hex::decode(digits) {
        Ok(bytes) => Ok(bytes),
        Err(FromHexError::InvalidHexCharacter { c, .. }) => {
            bail!(
                INVALID_PARAMETER_VALUE,
                "invalid hexadecimal digit: \"{c}\""
            )
        }
        Err(_) => bail!(
            INVALID_PARAMETER_VALUE,
            "invalid hexadecimal data: odd number of digits"
        ),
    }
}

pub fn parse_escaped(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7', ..] => (octal_byte(&rest[1..4]), 4),
            [b'\\', ..] => bail!(
                INVALID_TEXT_REPRESENTATION,
                "invalid input syntax for type bytea"
            ),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// Gives the low eight bits of the number that these octal digits spell.
pub(super) fn octal_byte(digits: &[u8]) -> u8 {
    digits
        .iter()
        .fold(0, |byte, digit| byte << 3 | (digit - b'0'))
}

/// Writes the escape form. Bytes outside the range `unescaped` are written in octal.
pub fn write_escaped(
    out: &mut impl Write,
    bytes: &[u8],
    unescaped: RangeInclusive<u8>,
) -> fmt::Result {
    for &byte in bytes {
        if byte == b'\\' {
            out.write_str("\\\\")?;
        } else if unescaped.contains(&byte) {
            out.write_char(byte.into())?;
        } else {
            write!(out, "\\{byte:03o}")?;
        }
    }
    Ok(())
}
