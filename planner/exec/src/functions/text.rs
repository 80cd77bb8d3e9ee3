use arrow::datatypes::Int32Type;
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::check_size;

use super::{Kernel, declare};

declare! {
    MD5 = Kernel::new("md5", |call| call.map_to_text(|row| Ok(format!("{:x}", <md5::Md5 as md5::Digest>::digest(row.text(0))))));
    SUBSTRING = Kernel::new("substring_of", |call| call.map_to_text(|row| substring(row.text(0), row.integer(1), row.has(2).then(|| row.integer(2)))));
    REPLACE = Kernel::new("replace_text", |call| call.map_to_text(|row| replace(row.text(0), row.text(1), row.text(2))));
    CHARACTER = Kernel::new("character_of", |call| call.map_to_text(|row| match char::from_u32(row.integer(0).cast_unsigned()) {
        Some('\0') => bail!(PROGRAM_LIMIT_EXCEEDED, "null character not permitted"),
        Some(character) => Ok(character.to_string()),
        None => bail!(PROGRAM_LIMIT_EXCEEDED, "requested character not valid for encoding: {}", row.integer(0)),
    }));
    SPLIT_PART = Kernel::new("split_part_of", |call| call.map_to_text(|row| split_part(row.text(0), row.text(1), row.integer(2))));
    /// Passes a count through, if text of that many copies of the second argument is not too long.
    CHECK_LENGTH = Kernel::new("check_length", |call| call.map::<Int32Type>(|row| {
        check_size(usize::try_from(row.integer(0)).unwrap_or(0) * row.text(1).len()).map(|()| row.integer(0))
    }));
    /// Rewrites a LIKE pattern with any escape character to one with a backslash.
    LIKE_ESCAPE = Kernel::new("like_escape", |call| call.map_to_text(|row| like_escape(row.text(0), row.text(1))));
}

pub(super) fn substring(text: &str, start: i32, length: Option<i32>) -> Result<&str> {
    if length.is_some_and(|length| length < 0) {
        bail!(SUBSTRING_ERROR, "negative substring length not allowed");
    }
    let offset = |position: i64| match ((position - 1).max(0) as usize).min(text.len()) {
        skipped if text.as_bytes()[..skipped].is_ascii() => skipped,
        skipped => text
            .char_indices()
            .nth(skipped)
            .map_or(text.len(), |(at, _)| at),
    };
    Ok(
        &text[offset(start.into())..length.map_or(text.len(), |length| {
            offset(i64::from(start) + i64::from(length))
        })],
    )
}

fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    if old.is_empty() {
        return Ok(text.to_owned());
    }
    if new.len() > old.len() {
        check_size(text.matches(old).count() * new.len())?;
    }
    Ok(text.replace(old, new))
}

fn split_part<'a>(text: &'a str, delimiter: &str, position: i32) -> Result<&'a str> {
    let skipped = position.unsigned_abs().saturating_sub(1) as usize;
    Ok(match position {
        0 => bail!(INVALID_PARAMETER_VALUE, "field position must not be zero"),
        _ if delimiter.is_empty() => (skipped == 0).then_some(text),
        1.. => text.split(delimiter).nth(skipped),
        _ => text
            .split(delimiter)
            .collect::<Vec<_>>()
            .into_iter()
            .nth_back(skipped),
    }
    .unwrap_or(""))
}

fn like_escape(pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        return Err(SqlState::INVALID_ESCAPE_SEQUENCE
            .error("invalid escape string")
            .with_hint("Escape string must be empty or one character."));
    }
    let (mut rewritten, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        if escape.starts_with(character) {
            let Some(escaped) = characters.next() else {
                bail!(
                    INVALID_ESCAPE_SEQUENCE,
                    "LIKE pattern must not end with escape character"
                );
            };
            rewritten.extend(
                matches!(escaped, '%' | '_' | '\\')
                    .then_some('\\')
                    .into_iter()
                    .chain([escaped]),
            );
        } else {
            rewritten.extend(
                (character == '\\')
                    .then_some('\\')
                    .into_iter()
                    .chain([character]),
            );
        }
    }
    Ok(rewritten)
}
