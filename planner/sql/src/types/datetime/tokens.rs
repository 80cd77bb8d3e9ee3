//! Splits the text of a date or a time, which must be in lowercase, into tokens.

use super::{MONTHS, WEEKDAYS};

/// Skips the spaces and punctuation before a token. A sign belongs to its token.
pub(super) fn skip_separators(text: &str) -> &str {
    text.trim_start_matches(|c: char| {
        (c.is_ascii_whitespace() || c.is_ascii_punctuation()) && !matches!(c, '+' | '-')
    })
}

/// Takes the word, number, date, time or offset with which `rest` begins. It is empty if `rest`
/// begins with none of those.
pub(super) fn take_token<'a>(rest: &mut &'a str) -> &'a str {
    let (token, after) = rest.split_at(token_length(rest));
    *rest = after;
    token
}

fn token_length(text: &str) -> usize {
    match text.chars().next() {
        Some('+' | '-') => {
            let offset_length = run_length(&text[1..], |c| c.is_ascii_digit() || c == ':');
            let word_length = run_length(&text[1..], |c| c.is_ascii_alphabetic());
            1 + offset_length.max(word_length)
        }
        Some('0'..='9') => number_token_length(text),
        Some(first) if first.is_ascii_alphabetic() => word_token_length(text),
        _ => 0,
    }
}

/// Measures a number, a time such as `1:30:00.5`, or a date such as `1999-01-08` or `8-jan-99`.
fn number_token_length(text: &str) -> usize {
    let digit_count = run_length(text, |c| c.is_ascii_digit());
    let mut following = text[digit_count..].chars();
    match (following.next(), following.next()) {
        (Some(':'), _) => run_length(text, |c| c.is_ascii_digit() || matches!(c, ':' | '.')),
        (Some(separator @ ('-' | '/' | '.')), Some('0'..='9')) => {
            run_length(text, |c| c.is_ascii_digit() || c == separator)
        }
        (Some(separator @ ('-' | '/' | '.')), _) => {
            run_length(text, |c| c.is_ascii_alphanumeric() || c == separator)
        }
        _ => digit_count,
    }
}

/// Measures a word, a date such as `jan-8-99`, or a zone such as `europe/oslo` or `utc+3`.
fn word_token_length(text: &str) -> usize {
    let letter_count = run_length(text, |c| c.is_ascii_alphabetic());
    let (word, rest) = text.split_at(letter_count);
    match rest.chars().next() {
        Some('0'..='9') if word.len() == 1 || month_number(word).is_some() => letter_count,
        Some('-' | '/' | '.' | '+' | '0'..='9') => {
            run_length(text, |c| c.is_ascii_alphanumeric() || "+-/_.:".contains(c))
        }
        _ => letter_count,
    }
}

/// Measures the characters at the start of a text for which the predicate holds.
pub(super) fn run_length(text: &str, predicate: impl Fn(char) -> bool) -> usize {
    text.find(|c| !predicate(c)).unwrap_or(text.len())
}

/// Gives the number, from 1, of the month that a word names.
pub(super) fn month_number(word: &str) -> Option<i32> {
    let index = MONTHS.iter().position(|month| spells(word, month))?;
    Some(index as i32 + 1)
}

pub(super) fn is_weekday(word: &str) -> bool {
    WEEKDAYS.iter().any(|weekday| spells(word, weekday))
}

/// Says whether a word is a name, in full or by its first letters.
fn spells(word: &str, name: &str) -> bool {
    let is_abbreviation = word.len() == 3 || matches!(word, "sept" | "tues" | "thur" | "thurs");
    if !is_abbreviation {
        return name.eq_ignore_ascii_case(word);
    }
    name.get(..word.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(word))
}
