//! Upper and lower case, as PostgreSQL has them under `C.UTF-8`: one character for one, whatever
//! stands beside it. Rust's own mappings would make `SS` of `ß`, and `ς` of a final `Σ`.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use covey_sql::error::Result;
use itertools::Itertools;
use regex_automata::meta::Regex;

use super::TEXT_TO_TEXT;
use crate::functions::declaration::{Batch, Function};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &LOWER,
    &Function::batch("upper", TEXT_TO_TEXT, |batch| {
        change_case(batch, str::make_ascii_uppercase, upper)
    }),
    &Function::batch("initcap", TEXT_TO_TEXT, |batch| {
        batch.map_to_text(|row| Ok(capitalized(row.text(0))))
    })
    .costly(),
];

pub static LOWER: Function = Function::batch("lower", TEXT_TO_TEXT, |batch| {
    change_case(batch, str::make_ascii_lowercase, lower)
});

pub(crate) fn lower(character: char) -> char {
    // Only `İ` gives more than one character, and the first is the plain `i`.
    character.to_lowercase().next().unwrap_or(character)
}

pub(crate) fn upper(character: char) -> char {
    let after = |distance| char::from_u32(u32::from(character) + distance).unwrap_or(character);
    match character {
        // Greek letters with an iota below have capitals of their own.
        '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}' => after(8),
        '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}' => after(9),
        _ => character.to_uppercase().exactly_one().unwrap_or(character),
    }
}

fn change_case(
    batch: &Batch,
    change_ascii: fn(&mut str),
    change_character: fn(char) -> char,
) -> Result<ArrayRef> {
    let mut results = StringViewBuilder::with_capacity(batch.row_count);
    let mut changed = String::new();
    for text in batch.args[0].as_string_view() {
        let Some(text) = text else {
            results.append_null();
            continue;
        };
        changed.clear();
        if text.is_ascii() {
            changed.push_str(text);
            change_ascii(&mut changed);
        } else {
            changed.extend(text.chars().map(change_character));
        }
        results.append_value(&changed);
    }
    Ok(Arc::new(results.finish()))
}

/// Rust's own test for a digit would also take `²` and `½`.
fn is_decimal_digit(character: char) -> bool {
    static DIGIT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\p{Nd}").ok());
    let is_match = |digit: &Regex| digit.is_match(&character.to_string());
    character.is_ascii_digit() || (character.is_numeric() && DIGIT.as_ref().is_some_and(is_match))
}

fn capitalized(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut is_in_word = false;
    for character in text.chars() {
        if is_in_word {
            result.push(lower(character));
        } else {
            result.push(upper(character));
        }
        is_in_word = character.is_alphabetic() || is_decimal_digit(character);
    }
    result
}
