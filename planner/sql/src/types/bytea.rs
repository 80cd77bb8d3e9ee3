//! The two text forms of `bytea`.

use std::fmt::{self, Write};

use crate::error::{Result, SqlState, bail};

pub fn parse(text: &str) -> Result<Vec<u8>> {
    text.strip_prefix("\\x")
        .map_or_else(|| parse_escaped(text), parse_hex)
}

pub fn parse_hex(text: &str) -> Result<Vec<u8>> {
    hex::decode(text.split_ascii_whitespace().collect::<String>()).map_err(|error| {
        SqlState::INVALID_PARAMETER_VALUE.error(match error {
            hex::FromHexError::InvalidHexCharacter { c, .. } => {
                format!("invalid hexadecimal digit: \"{c}\"")
            }
            _ => "invalid hexadecimal data: odd number of digits".into(),
        })
    })
}

pub fn parse_escaped(text: &str) -> Result<Vec<u8>> {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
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

pub fn write_escaped(
    out: &mut impl Write,
    bytes: &[u8],
    plain: std::ops::RangeInclusive<u8>,
) -> fmt::Result {
    bytes.iter().try_for_each(|&byte| match byte {
        b'\\' => out.write_str("\\\\"),
        _ if plain.contains(&byte) => out.write_char(byte.into()),
        _ => write!(out, "\\{byte:03o}"),
    })
}
