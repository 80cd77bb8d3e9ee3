//! Rewrites PostgreSQL's patterns in the syntax of Rust's regular expressions.

use std::iter::Peekable;
use std::str::Chars;

use crate::error::{Result, SqlState, bail};

pub(super) struct Rewritten {
    pub(super) pattern: String,
    /// Whether PostgreSQL might take a longer match than the first that is found.
    pub(super) prefers_longest: bool,
}

pub(super) fn rewrite(pattern: &str, flags: &str) -> Result<Rewritten> {
    let embedded = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    let (more, pattern) = embedded.filter(|(more, _)| more.chars().all(char::is_alphabetic)).unwrap_or(("", pattern));
    let (mut ignores_case, mut dot_is_any, mut is_by_line, mut is_spaced, mut is_literal) =
        (false, true, false, false, false);
    for flag in flags.chars().chain(more.chars()) {
        match flag {
            'g' => {}
            'i' | 'c' => ignores_case = flag == 'i',
            'x' | 't' => is_spaced = flag == 'x',
            'q' => is_literal = true,
            's' | 'n' | 'm' | 'p' | 'w' => (dot_is_any, is_by_line) = ("sw".contains(flag), "nmw".contains(flag)),
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{flag}\""),
        }
    }
    let modes = [(ignores_case, "(?i)"), (dot_is_any, "(?s)"), (is_by_line, "(?m)"), (is_spaced, "(?x)")];
    let mut out: String = modes.into_iter().filter(|(is_on, _)| *is_on).map(|(_, mode)| mode).collect();
    if let Some(literal) = pattern.strip_prefix("***=").or(is_literal.then_some(pattern)) {
        return Ok(Rewritten { pattern: out + &fancy_regex::escape(literal), prefers_longest: false });
    }
    let pattern = pattern.trim_start_matches("***:").replace("[[:<:]]", "\\m").replace("[[:>:]]", "\\M");
    let (mut rest, mut has_choice, mut is_lazy) = (pattern.chars().peekable(), false, false);
    while let Some(character) = rest.next() {
        has_choice |= character == '|' || character == ')' && rest.peek().is_some_and(|next| "?*+{".contains(*next));
        is_lazy |= "*+?}".contains(character) && rest.peek() == Some(&'?');
        match character {
            '\\' => escape(&mut out, rest.next()),
            '[' => bracket(&mut out, &mut rest, dot_is_any),
            '{' if !rest.peek().is_some_and(char::is_ascii_digit) => out += "\\{",
            other => out.push(other),
        }
    }
    Ok(Rewritten { pattern: out, prefers_longest: has_choice && !is_lazy })
}

fn escape(out: &mut String, escaped: Option<char>) {
    out.push('\\');
    match escaped {
        Some('b') => *out += "x08",
        Some('B') => *out += "\\",
        Some('e') => *out += "x1b",
        Some('y') => *out += "b",
        Some('Y') => *out += "B",
        Some('m') => *out += "<",
        Some('M') => *out += ">",
        Some('Z') => *out += "z",
        Some(plain) if !plain.is_ascii_alphanumeric() => *out += &format!("x{{{:x}}}", u32::from(plain)),
        other => out.extend(other),
    }
}

/// From after its opening bracket.
fn bracket(out: &mut String, rest: &mut Peekable<Chars>, may_match_newline: bool) {
    out.push('[');
    if rest.next_if_eq(&'^').is_some() {
        *out += if may_match_newline { "^" } else { "^\\n" };
    }
    let mut is_first = true;
    while let Some(character) = rest.next() {
        match character {
            ']' if !is_first => return out.push(']'),
            '[' if rest.next_if_eq(&':').is_some() => {
                *out += &match rest.by_ref().take_while(|&c| c != ']').collect::<String>().trim_end_matches(':') {
                    "alpha" => "\\p{Alphabetic}".into(),
                    "alnum" => "\\p{Alphabetic}0-9".into(),
                    "upper" => "\\p{Uppercase}".into(),
                    "lower" => "\\p{Lowercase}".into(),
                    other => format!("[:{other}:]"),
                };
            }
            '\\' => escape(out, rest.next()),
            '-' if !is_first && rest.peek() != Some(&']') => out.push('-'),
            plain if plain.is_alphanumeric() => out.push(plain),
            other => escape(out, Some(other)),
        }
        is_first = false;
    }
}

/// A pattern of `SIMILAR TO` as one of PostgreSQL's regular expressions. Its only group is that between escaped quotes.
pub(super) fn of_similar(pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        let error = SqlState::INVALID_ESCAPE_SEQUENCE.error("invalid escape string");
        return Err(error.with_hint("Escape string must be empty or one character."));
    }
    let (mut parts, mut rest, mut is_in_bracket) = (vec![String::new()], pattern.chars(), false);
    while let Some(character) = rest.next() {
        let piece = match character {
            _ if escape.starts_with(character) => match rest.next() {
                Some('"') if !is_in_bracket => {
                    parts.push(String::new());
                    continue;
                }
                other => other.map_or(String::new(), |escaped| format!("\\{escaped}")),
            },
            '[' | ']' => {
                is_in_bracket = character == '[';
                character.into()
            }
            '\\' => "\\\\".into(),
            _ if is_in_bracket => character.into(),
            // What comes before the group takes as little as it can.
            '%' if parts.len() == 1 && pattern.contains(&format!("{escape}\"")) => ".*?".into(),
            '%' => ".*".into(),
            '_' => ".".into(),
            '(' => "(?:".into(),
            '.' | '^' | '$' => format!("\\{character}"),
            other => other.into(),
        };
        parts.last_mut().into_iter().for_each(|part| *part += &piece);
    }
    match &parts[..] {
        [whole] => Ok(format!("^(?:{whole})$")),
        [before, group] => Ok(format!("^(?:{before})({group})$")),
        [before, group, after] => Ok(format!("^(?:{before})({group})(?:{after})$")),
        _ => bail!(
            INVALID_ESCAPE_SEQUENCE,
            "SQL regular expression may not contain more than two escape-double-quote separators"
        ),
    }
}
