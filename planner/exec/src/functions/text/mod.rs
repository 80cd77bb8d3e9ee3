//! Functions of text.

pub mod case;
pub mod like;
pub(super) mod quoting;
pub(super) mod template;

use arrow::array::ArrayRef;
use arrow::datatypes::Int32Type;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::{Boolean, Integer, Text};
use covey_sql::types::check_size;
use datafusion::functions::{string, unicode};

use super::bytes::md5;
use super::declaration::values::{AnyValue, Set, TextArray};
use super::declaration::{Batch, Function, Signature, signature};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::datafusion("length", TEXT_TO_INTEGER, unicode::character_length)
        .with_aliases(&["char_length", "character_length"]),
    &Function::datafusion("octet_length", TEXT_TO_INTEGER, string::octet_length),
    &Function::row("bit_length", &|text: &str| text.len() as i32 * 8),
    &Function::datafusion("ascii", TEXT_TO_INTEGER, string::ascii),
    &Function::batch("chr", &[signature(&[Integer], Text)], |batch| {
        batch.map_to_text(|row| character(row.integer(0)))
    }),
    &SUBSTRING,
    &Function::datafusion("left", &[signature(&[Text, Integer], Text)], unicode::left),
    &Function::datafusion(
        "right",
        &[signature(&[Text, Integer], Text)],
        unicode::right,
    ),
    &Function::datafusion("btrim", TRIM, string::btrim),
    &Function::datafusion("ltrim", TRIM, string::ltrim),
    &Function::datafusion("rtrim", TRIM, string::rtrim),
    &Function::datafusion("reverse", TEXT_TO_TEXT, unicode::reverse),
    &Function::datafusion("translate", REPLACE, unicode::translate),
    &Function::batch("replace", REPLACE, |batch| {
        batch.map_to_text(|row| replace(row.text(0), row.text(1), row.text(2)))
    }),
    &Function::row("overlay", &|text: &str, new: &str, start: i32| {
        overlay(text, new, start, new.chars().count() as i32)
    }),
    &Function::row("overlay", &overlay),
    &Function::datafusion(
        "strpos",
        &[signature(&[Text, Text], Integer)],
        unicode::strpos,
    )
    .with_aliases(&["position"]),
    &Function::datafusion(
        "starts_with",
        &[signature(&[Text, Text], Boolean)],
        string::starts_with,
    )
    .with_aliases(&["^@"]),
    &Function::batch(
        "split_part",
        &[signature(&[Text, Text, Integer], Text)],
        |batch| batch.map_to_text(|row| split_part(row.text(0), row.text(1), row.integer(2))),
    ),
    &Function::row("string_to_array", &|text: &str, delimiter: Option<&str>| {
        string_to_array(text, delimiter, None)
    }),
    &Function::row("string_to_array", &string_to_array),
    &Function::row("string_to_table", &|text: &str, delimiter: Option<&str>| {
        string_to_table(text, delimiter, None)
    }),
    &Function::row("string_to_table", &string_to_table),
    &Function::batch("md5", TEXT_TO_TEXT, |batch| {
        batch.map_to_text(|row| Ok(md5(row.text(0).as_bytes())))
    })
    .costly(),
    &Function::row("to_hex", &|number: i32| format!("{number:x}")),
    &Function::row("to_hex", &|number: i64| format!("{number:x}")),
    &Function::row("pg_size_pretty", &pretty_size),
    &Function::row("num_nulls", &null_count),
    &Function::row("num_nonnulls", &|values: Vec<AnyValue>| {
        values.len() as i32 - null_count(values)
    }),
    &CHECK_LENGTH,
    &Function::batch("repeat", &[signature(&[Text, Integer], Text)], |batch| {
        batch.map_to_text(|row| repeat(row.text(0), row.integer(1)))
    }),
    &LETTER_OF_NAME,
];

const TEXT_TO_TEXT: &[Signature] = &[signature(&[Text], Text)];
const TEXT_TO_INTEGER: &[Signature] = &[signature(&[Text], Integer)];
const TRIM: &[Signature] = &[signature(&[Text], Text), signature(&[Text, Text], Text)];
const REPLACE: &[Signature] = &[signature(&[Text, Text, Text], Text)];

pub static SUBSTRING: Function = Function::batch(
    "substring",
    &[
        signature(&[Text, Integer], Text),
        signature(&[Text, Integer, Integer], Text),
    ],
    |batch| {
        batch.map_to_text(|row| substring(row.text(0), row.integer(1), row.optional_integer(2)))
    },
)
.with_aliases(&["substr"]);

/// Passes a count through, unless a text of that many characters would be too long.
pub static CHECK_LENGTH: Function = Function::batch("check_length", &[], check_length).internal();

/// Gives a `name` its subscripts, which count from 0.
pub static LETTER_OF_NAME: Function = Function::row("letter_of_name", &letter_of_name).internal();

fn check_length(batch: &Batch) -> Result<ArrayRef> {
    batch.map::<Int32Type>(|row| {
        let count = row.integer(0);
        check_size(usize::try_from(count).unwrap_or(0))?;
        Ok(count)
    })
}

fn repeat(text: &str, count: i32) -> Result<String> {
    let count = usize::try_from(count).unwrap_or(0);
    check_size(count * text.len())?;
    Ok(text.repeat(count))
}

fn letter_of_name(name: &str, index: i32) -> Option<String> {
    const NAME_TYPE_BYTES: i32 = 64;
    if !(0..NAME_TYPE_BYTES).contains(&index) {
        return None;
    }
    let letter = name.chars().nth(index as usize);
    Some(letter.map(String::from).unwrap_or_default())
}

fn character(code: i32) -> Result<String> {
    match char::from_u32(code.cast_unsigned()) {
        Some('\0') => bail!(PROGRAM_LIMIT_EXCEEDED, "null character not permitted"),
        Some(character) => Ok(character.to_string()),
        None => bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "requested character not valid for encoding: {code}"
        ),
    }
}

/// Gives the byte offset of a character whose position counts from 1, or of the nearest end.
fn byte_offset(text: &str, position: i64) -> usize {
    let skipped = ((position - 1).max(0) as usize).min(text.len());
    if text.as_bytes()[..skipped].is_ascii() {
        return skipped;
    }
    let character = text.char_indices().nth(skipped);
    character.map_or(text.len(), |(offset, _)| offset)
}

fn substring(text: &str, start: i32, length: Option<i32>) -> Result<&str> {
    let end = match length {
        Some(..0) => bail!(SUBSTRING_ERROR, "negative substring length not allowed"),
        Some(length) => byte_offset(text, i64::from(start) + i64::from(length)),
        None => text.len(),
    };
    Ok(&text[byte_offset(text, start.into())..end])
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

fn overlay(text: &str, new: &str, start: i32, count: i32) -> Result<String> {
    let before = substring(text, 1, Some(start.saturating_sub(1)))?;
    let after = substring(text, start.saturating_add(count), None)?;
    Ok([before, new, after].concat())
}

/// A negative position counts from the end.
fn split_part<'a>(text: &'a str, delimiter: &str, position: i32) -> Result<&'a str> {
    if position == 0 {
        bail!(INVALID_PARAMETER_VALUE, "field position must not be zero");
    }
    let skipped = position.unsigned_abs() as usize - 1;
    let part = if delimiter.is_empty() {
        (skipped == 0).then_some(text)
    } else if position > 0 {
        text.split(delimiter).nth(skipped)
    } else {
        // Delimiters may overlap, so they are found from the start.
        let parts: Vec<_> = text.split(delimiter).collect();
        parts.into_iter().nth_back(skipped)
    };
    Ok(part.unwrap_or(""))
}

fn string_to_array(text: &str, delimiter: Option<&str>, null_text: Option<&str>) -> TextArray {
    let Set(parts) = string_to_table(text, delimiter, null_text);
    TextArray(parts.into_iter().collect())
}

/// With a NULL delimiter, each character is a part.
fn string_to_table(
    text: &str,
    delimiter: Option<&str>,
    null_text: Option<&str>,
) -> Set<Option<String>> {
    let parts: Vec<_> = match delimiter {
        _ if text.is_empty() => Vec::new(),
        None => text.split_inclusive(|_| true).collect(),
        Some("") => vec![text],
        Some(delimiter) => text.split(delimiter).collect(),
    };
    let value = |part: &str| (Some(part) != null_text).then(|| part.to_owned());
    parts.into_iter().map(value).collect()
}

fn null_count(values: Vec<AnyValue>) -> i32 {
    values.iter().filter(|value| value.is_null()).count() as i32
}

/// Shows a size in the smallest unit in which it is below 10,240.
fn pretty_size(size_bytes: i64) -> String {
    const LIMIT: i128 = 10 * 1024;
    let size_bytes = i128::from(size_bytes);
    let mut size = size_bytes;
    let mut unit = "bytes";
    for (power, larger_unit) in (1..).zip(["kB", "MB", "GB", "TB", "PB"]) {
        if size.abs() < LIMIT {
            break;
        }
        // Counting in half units lets a half round away from zero.
        let half_units = size_bytes * 2 / 1024_i128.pow(power);
        size = (half_units + size_bytes.signum()) / 2;
        unit = larger_unit;
    }
    format!("{size} {unit}")
}
