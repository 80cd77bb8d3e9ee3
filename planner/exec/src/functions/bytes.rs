//! Functions of `bytea`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::encoding::Encoding;
use covey_sql::types::{bytea, text_from_bytes};
use itertools::Itertools;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::declaration::Function;

const BASE64_LINE_BYTES: usize = 57;

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("length", &|bytes: &[u8]| bytes.len() as i32).with_aliases(&["octet_length"]),
    &Function::row("bit_length", &|bytes: &[u8]| bytes.len() as i32 * 8),
    &Function::row("bit_count", &bit_count),
    &Function::row("||", &|left: &[u8], right: &[u8]| [left, right].concat()),
    &Function::row("substring", &suffix).with_aliases(&["substr"]),
    &Function::row("substring", &substring).with_aliases(&["substr"]),
    &Function::row("strpos", &position).with_aliases(&["position"]),
    &Function::row("btrim", &trim),
    &Function::row("get_byte", &get_byte),
    &Function::row("get_bit", &get_bit),
    &Function::row("set_byte", &set_byte),
    &Function::row("md5", &md5),
    &Function::row("sha224", &digest::<Sha224>),
    &Function::row("sha256", &digest::<Sha256>),
    &Function::row("sha384", &digest::<Sha384>),
    &Function::row("sha512", &digest::<Sha512>),
    &Function::row("convert_from", &convert_from),
    &Function::row("convert_to", &convert_to),
    &Function::row("encode", &encode),
    &Function::row("decode", &decode),
];

fn bit_count(bytes: &[u8]) -> i64 {
    bytes.iter().map(|byte| i64::from(byte.count_ones())).sum()
}

/// Gives the offset of a position that counts from 1, or of the nearest end.
fn clamped_offset(bytes: &[u8], position: i64) -> usize {
    (position - 1).clamp(0, bytes.len() as i64) as usize
}

fn suffix(bytes: &[u8], start: i32) -> Vec<u8> {
    bytes[clamped_offset(bytes, start.into())..].into()
}

fn substring(bytes: &[u8], start: i32, count: i32) -> Result<Vec<u8>> {
    if count < 0 {
        bail!(SUBSTRING_ERROR, "negative substring length not allowed");
    }
    let end = i64::from(start) + i64::from(count);
    Ok(bytes[clamped_offset(bytes, start.into())..clamped_offset(bytes, end)].into())
}

fn position(bytes: &[u8], part: &[u8]) -> i32 {
    memchr::memmem::find(bytes, part).map_or(0, |offset| offset as i32 + 1)
}

fn trim(bytes: &[u8], unwanted: &[u8]) -> Vec<u8> {
    let is_kept = |byte: &u8| !unwanted.contains(byte);
    let first = bytes.iter().position(is_kept);
    let last = bytes.iter().rposition(is_kept);
    match (first, last) {
        (Some(first), Some(last)) => bytes[first..=last].into(),
        _ => Vec::new(),
    }
}

fn checked_index(index: i64, count: usize) -> Result<usize> {
    let last = count as i64 - 1;
    if !(0..=last).contains(&index) {
        bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "index {index} out of valid range, 0..{last}"
        );
    }
    Ok(index as usize)
}

fn get_byte(bytes: &[u8], index: i32) -> Result<i32> {
    Ok(bytes[checked_index(index.into(), bytes.len())?].into())
}

fn get_bit(bytes: &[u8], index: i64) -> Result<i32> {
    let index = checked_index(index, bytes.len() * 8)?;
    Ok(i32::from((bytes[index / 8] >> (index % 8)) & 1))
}

fn set_byte(bytes: &[u8], index: i32, new: i32) -> Result<Vec<u8>> {
    let index = checked_index(index.into(), bytes.len())?;
    let mut changed = bytes.to_vec();
    changed[index] = new as u8;
    Ok(changed)
}

pub(super) fn md5(bytes: &[u8]) -> String {
    hex::encode(<md5::Md5 as md5::Digest>::digest(bytes))
}

fn digest<D: Digest>(bytes: &[u8]) -> Vec<u8> {
    D::digest(bytes).to_vec()
}

fn convert_from(bytes: &[u8], encoding: &str) -> Result<String> {
    let mut transcoder = Encoding::named(encoding)?.transcoder();
    let utf8 = transcoder.decode(bytes, true);
    Ok(text_from_bytes(&utf8)?.into())
}

fn convert_to(text: &str, encoding: &str) -> Result<Vec<u8>> {
    Ok(Encoding::named(encoding)?.encode(text)?.into())
}

fn encode(bytes: &[u8], format: &str) -> Result<String> {
    match format.to_lowercase().as_str() {
        "hex" => Ok(hex::encode(bytes)),
        "base64" => Ok(base64_lines(bytes)),
        "escape" => {
            let mut text = String::new();
            bytea::write_escaped(&mut text, bytes, 1..=127).map_err(Error::bug)?;
            Ok(text)
        }
        _ => Err(unknown_format(format)),
    }
}

fn base64_lines(bytes: &[u8]) -> String {
    let mut text = String::new();
    for line in bytes.chunks(BASE64_LINE_BYTES) {
        BASE64_STANDARD.encode_string(line, &mut text);
        if line.len() == BASE64_LINE_BYTES {
            text.push('\n');
        }
    }
    text
}

fn decode(text: &str, format: &str) -> Result<Vec<u8>> {
    match format.to_lowercase().as_str() {
        "hex" => bytea::parse_hex(text),
        "base64" => BASE64_STANDARD
            .decode(text.split_ascii_whitespace().join(""))
            .map_err(|_| SqlState::INVALID_PARAMETER_VALUE.error("invalid base64 sequence")),
        "escape" => bytea::parse_escaped(text),
        _ => Err(unknown_format(format)),
    }
}

fn unknown_format(format: &str) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(format!("unrecognized encoding: \"{format}\""))
}
