//! The length and the quoting of names.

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
    if is_plain && !crate::keywords::needs_quotes(name) {
        name.into()
    } else {
        quoted(name, '"')
    }
}
