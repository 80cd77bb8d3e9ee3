use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::encoding::Encoding;
use covey_sql::types::{bytea, text_from_bytes};
use itertools::Itertools;
use sha2::Digest;

use super::{Builtin, builtins};

const BASE64_LINE_BYTES: usize = 57;

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "length octet_length"(bytes: &[u8]) -> i32 { bytes.len() as i32 }
        "bit_length"(bytes: &[u8]) -> i32 { bytes.len() as i32 * 8 }
        "bit_count"(bytes: &[u8]) -> i64 { bytes.iter().map(|byte| i64::from(byte.count_ones())).sum() }
        "||"(left: &[u8], right: &[u8]) -> Vec<u8> { [left, right].concat() }
        "substring substr"(bytes: &[u8], start: i32) -> Vec<u8> { bytes[place(bytes, start.into())..].into() }
        "substring substr"(bytes: &[u8], start: i32, count: i32) -> Vec<u8> {
            if count < 0 { bail!(SUBSTRING_ERROR, "negative substring length not allowed") }
            bytes[place(bytes, start.into())..place(bytes, i64::from(start) + i64::from(count))].into()
        }
        "strpos"(bytes: &[u8], part: &[u8]) -> i32 { memchr::memmem::find(bytes, part).map_or(0, |at| at as i32 + 1) }
        "btrim"(bytes: &[u8], unwanted: &[u8]) -> Vec<u8> {
            let kept = bytes.iter().positions(|byte| !unwanted.contains(byte)).minmax().into_option();
            kept.map_or(Vec::new(), |(first, last)| bytes[first..=last].into())
        }
        "get_byte"(bytes: &[u8], at: i32) -> i32 { bytes[index(bytes.len(), at.into())?].into() }
        "get_bit"(bytes: &[u8], at: i64) -> i32 { (bytes[index(bytes.len() * 8, at)? / 8] >> (at % 8) & 1).into() }
        "set_byte"(bytes: &[u8], at: i32, new: i32) -> Vec<u8> {
            let mut bytes = bytes.to_vec();
            let at = index(bytes.len(), at.into())?;
            bytes[at] = new as u8;
            bytes
        }
        "md5"(bytes: &[u8]) -> String { hex::encode(<md5::Md5 as md5::Digest>::digest(bytes)) }
        "sha224"(bytes: &[u8]) -> Vec<u8> { sha2::Sha224::digest(bytes).to_vec() }
        "sha256"(bytes: &[u8]) -> Vec<u8> { sha2::Sha256::digest(bytes).to_vec() }
        "sha384"(bytes: &[u8]) -> Vec<u8> { sha2::Sha384::digest(bytes).to_vec() }
        "sha512"(bytes: &[u8]) -> Vec<u8> { sha2::Sha512::digest(bytes).to_vec() }
        "convert_from"(bytes: &[u8], encoding: &str) -> String { text_from_bytes(&Encoding::named(encoding)?.reader().decode(bytes, true))?.into() }
        "convert_to"(text: &str, encoding: &str) -> Vec<u8> { Encoding::named(encoding)?.encode(text)?.into() }
        "encode"(bytes: &[u8], format: &str) -> String {
            let mut text = String::new();
            match format.to_lowercase().as_str() {
                "hex" => text = hex::encode(bytes),
                "base64" => {
                    let line = |line: &[u8]| BASE64_STANDARD.encode(line) + if line.len() == BASE64_LINE_BYTES { "\n" } else { "" };
                    text.extend(bytes.chunks(BASE64_LINE_BYTES).map(line));
                }
                "escape" => bytea::write_escaped(&mut text, bytes, 1..=127).map_err(Error::bug)?,
                _ => return Err(unknown_format(format)),
            }
            text
        }
        "decode"(text: &str, format: &str) -> Vec<u8> {
            match format.to_lowercase().as_str() {
                "hex" => bytea::parse_hex(text)?,
                "base64" => (BASE64_STANDARD.decode(text.split_ascii_whitespace().join("")))
                    .map_err(|_| SqlState::INVALID_PARAMETER_VALUE.error("invalid base64 sequence"))?,
                "escape" => bytea::parse_escaped(text)?,
                _ => return Err(unknown_format(format)),
            }
        }
    }
}

fn place(bytes: &[u8], position: i64) -> usize {
    (position - 1).clamp(0, bytes.len() as i64) as usize
}

fn index(count: usize, at: i64) -> Result<usize> {
    let out_of_range = || {
        SqlState::ARRAY_SUBSCRIPT_ERROR.error(format!(
            "index {at} out of valid range, 0..{}",
            count as i64 - 1
        ))
    };
    usize::try_from(at)
        .ok()
        .filter(|&at| at < count)
        .ok_or_else(out_of_range)
}

fn unknown_format(format: &str) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(format!("unrecognized encoding: \"{format}\""))
}
