//! The length and the quoting of names.

use crate::keywords::{Category, Keyword};

/// PostgreSQL cuts longer names short.
pub const MAX_NAME_BYTES: usize = 63;

pub fn quoted(text: &str, quote: char) -> String {
    format!(
        "{quote}{}{quote}",
        text.replace(quote, &format!("{quote}{quote}"))
    )
}

pub fn quoted_if_needed(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    let is_reserved =
        Keyword::named(name).is_some_and(|keyword| keyword.category != Category::Unreserved);
    if is_plain && !is_reserved {
        name.into()
    } else {
        quoted(name, '"')
    }
}
