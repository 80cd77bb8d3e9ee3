//! Translates the patterns of `SIMILAR TO` to regular expressions.

use covey_sql::error::{Result, bail};

use crate::functions::text::like::escape_character;

/// Translates a pattern. The result's only group is the part between escaped double quotes.
pub(super) fn similar_to_regex(pattern: &str, escape: &str) -> Result<String> {
    let parts = translate_parts(pattern, escape_character(escape)?);
    // What comes before the group takes as little as it can, and the group as much.
    match &parts[..] {
        [whole] => Ok(format!("^(?:{whole})$")),
        [before, group] => Ok(format!("^(?:{before}){{1,1}}?({group})$")),
        [before, group, after] => Ok(format!("^(?:{before}){{1,1}}?({group}){{1,1}}(?:{after})$")),
        _ => bail!(
            INVALID_ESCAPE_SEQUENCE,
            "SQL regular expression may not contain more than two escape-double-quote separators"
        ),
    }
}

/// Splits a pattern at its escaped double quotes, and translates each part.
fn translate_parts(pattern: &str, escape: Option<char>) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut rest = pattern.chars();
    // A class such as `[:alpha:]` opens a second level.
    let mut bracket_depth = 0;
    let mut bracket_start = 0;
    while let Some(character) = rest.next() {
        match character {
            _ if Some(character) == escape => match rest.next() {
                Some('"') if bracket_depth == 0 => parts.push(std::mem::take(&mut part)),
                Some(escaped) => part.extend(['\\', escaped]),
                None => {}
            },
            '\\' => part += "\\\\",
            '[' if bracket_depth == 0 => {
                part.push('[');
                bracket_depth = 1;
                bracket_start = part.len();
            }
            _ if bracket_depth > 0 => {
                match character {
                    '[' if rest.as_str().starts_with([':', '.', '=']) => bracket_depth += 1,
                    // As the first member of a class, a bracket stands for itself.
                    ']' if !["", "^"].contains(&&part[bracket_start..]) => bracket_depth -= 1,
                    _ => {}
                }
                part.push(character);
            }
            '%' => part += ".*",
            '_' => part.push('.'),
            '(' => part += "(?:",
            '.' | '^' | '$' => part.extend(['\\', character]),
            other => part.push(other),
        }
    }
    parts.push(part);
    parts
}
