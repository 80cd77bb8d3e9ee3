//! `SIMILAR TO`.

use covey_sql::error::{Result, SqlState, bail};

/// A pattern of `SIMILAR TO` as one of PostgreSQL's regular expressions. Its only group is that between escaped quotes.
pub(super) fn of_similar(pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        let error = SqlState::INVALID_ESCAPE_SEQUENCE.error("invalid escape string");
        return Err(error.with_hint("Escape string must be empty or one character."));
    }
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut rest = pattern.chars();
    // A class such as `[:alpha:]` opens a second level.
    let mut bracket_depth = 0;
    let mut bracket_start = 0;
    while let Some(character) = rest.next() {
        match character {
            _ if escape.starts_with(character) => match rest.next() {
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
                    // As the first member, it stands for itself.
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
