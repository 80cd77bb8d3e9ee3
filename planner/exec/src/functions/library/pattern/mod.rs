//! Regular expressions.

mod classes;
mod matcher;
mod search;
mod similar;
mod syntax;
mod tree;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use covey_sql::error::{Result, bail};
use covey_sql::types::check_size;
use matcher::Groups;
use search::Pattern;

use super::argument::Texts;
use super::output::Set;
use super::{Builtin, builtins};

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "regexp_like"(text: &str, pattern: &str) -> bool { compiled(pattern, "")?.is_match(text)? }
        "regexp_like :matches"(text: &str, pattern: &str, flags: &str) -> bool { compiled(pattern, once(flags)?)?.is_match(text)? }
        "regexp_match"(text: &str, pattern: &str) -> Option<Texts> { matches(text, pattern, "")?.pop() }
        "regexp_match"(text: &str, pattern: &str, flags: &str) -> Option<Texts> { matches(text, pattern, once(flags)?)?.pop() }
        "regexp_matches"(text: &str, pattern: &str) -> Set<Texts> { Set(matches(text, pattern, "")?) }
        "regexp_matches"(text: &str, pattern: &str, flags: &str) -> Set<Texts> { Set(matches(text, pattern, flags)?) }
        "regexp_replace"(text: &str, pattern: &str, new: &str) -> String { replace(text, pattern, new, 1, 1, "")? }
        "regexp_replace"(text: &str, pattern: &str, new: &str, flags: &str) -> String {
            replace(text, pattern, new, 1, (!flags.contains('g')).into(), flags)?
        }
        "regexp_replace"(text: &str, pattern: &str, new: &str, start: i32) -> String { replace(text, pattern, new, start, 1, "")? }
        "regexp_replace"(text: &str, pattern: &str, new: &str, start: i32, n: i32) -> String { replace(text, pattern, new, start, n, "")? }
        "regexp_replace"(text: &str, pattern: &str, new: &str, start: i32, n: i32, flags: &str) -> String {
            replace(text, pattern, new, start, n, flags)?
        }
        "regexp_split_to_array"(text: &str, pattern: &str) -> Texts { Texts(split(text, pattern, "")?.into_iter().collect()) }
        "regexp_split_to_array"(text: &str, pattern: &str, flags: &str) -> Texts { Texts(split(text, pattern, flags)?.into_iter().collect()) }
        "regexp_split_to_table"(text: &str, pattern: &str) -> Set<Option<String>> { Set(split(text, pattern, "")?) }
        "regexp_split_to_table"(text: &str, pattern: &str, flags: &str) -> Set<Option<String>> { Set(split(text, pattern, flags)?) }
        "regexp_count"(text: &str, pattern: &str, start: i32, flags: &str) -> i32 {
            find(text, pattern, once(flags)?, start, usize::MAX)?.len() as i32
        }
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32, flags: &str, group: i32) -> Option<String> {
            nth(text, pattern, start, n, flags, group)?.map(|range| text[range].into())
        }
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32, flags: &str, group: i32) -> i32 {
            let range = nth(text, pattern, start, n, flags, group)?;
            range.map_or(0, |range| text[..if end == 0 { range.start } else { range.end }].chars().count() as i32 + 1)
        }
        "substring"(text: &str, pattern: &str) -> Option<String> { first_group(text, pattern)? }
        "substring"(text: &str, pattern: &str, escape: &str) -> Option<String> { first_group(text, &similar::of_similar(pattern, escape)?)? }
        "similar_to_escape"(pattern: &str, escape: &str) -> String { similar::of_similar(pattern, escape)? }
    }
}

fn compiled(pattern: &str, flags: &str) -> Result<Rc<Pattern>> {
    const KEPT: usize = 32;
    thread_local!(static RECENT: RefCell<Vec<(String, String, Rc<Pattern>)>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        if let Some((.., known)) = recent
            .iter()
            .find(|known| known.0 == pattern && known.1 == flags)
        {
            return Ok(known.clone());
        }
        let new = Rc::new(Pattern::new(pattern, flags)?);
        recent.truncate(KEPT);
        recent.insert(0, (pattern.into(), flags.into(), new.clone()));
        Ok(new)
    })
}

fn once(flags: &str) -> Result<&str> {
    if flags.contains('g') {
        bail!(
            INVALID_PARAMETER_VALUE,
            "this function does not support the \"global\" option"
        );
    }
    Ok(flags)
}

fn at_least(least: i32, name: &str, value: i32) -> Result<usize> {
    if value < least {
        bail!(
            INVALID_PARAMETER_VALUE,
            "invalid value for parameter \"{name}\": {value}"
        );
    }
    Ok(value as usize)
}

/// The first `count` matches from a position on, each with its range.
fn find(
    text: &str,
    pattern: &str,
    flags: &str,
    start: i32,
    count: usize,
) -> Result<Vec<(Range<usize>, Groups)>> {
    let pattern = compiled(pattern, flags)?;
    let mut matcher = pattern.matcher(text);
    let mut found = Vec::new();
    let mut from = text
        .char_indices()
        .map(|(at, _)| at)
        .chain([text.len()])
        .nth(at_least(1, "start", start)? - 1);
    while let Some(at) = from.filter(|_| found.len() < count)
        && let Some(groups) = pattern.search(&mut matcher, at)?
    {
        let whole = groups[0].clone().unwrap_or_default();
        from = if whole.is_empty() {
            text[whole.end..]
                .chars()
                .next()
                .map(|next| whole.end + next.len_utf8())
        } else {
            Some(whole.end)
        };
        found.push((whole, groups));
    }
    Ok(found)
}

fn nth(
    text: &str,
    pattern: &str,
    start: i32,
    n: i32,
    flags: &str,
    group: i32,
) -> Result<Option<Range<usize>>> {
    let (n, group) = (at_least(1, "n", n)?, at_least(0, "subexpr", group)?);
    Ok(find(text, pattern, once(flags)?, start, n)?
        .get(n - 1)
        .and_then(|(_, groups)| groups.get(group).cloned()?))
}

fn matches(text: &str, pattern: &str, flags: &str) -> Result<Vec<Texts>> {
    let texts = |(_, groups): (_, Groups)| {
        let shown = &groups[usize::from(groups.len() > 1)..];
        Texts(
            shown
                .iter()
                .map(|group| Some(text[group.clone()?].into()))
                .collect(),
        )
    };
    Ok(find(
        text,
        pattern,
        flags,
        1,
        if flags.contains('g') { usize::MAX } else { 1 },
    )?
    .into_iter()
    .map(texts)
    .collect())
}

fn first_group(text: &str, pattern: &str) -> Result<Option<String>> {
    Ok(matches(text, pattern, "")?
        .pop()
        .and_then(|groups| groups.0.elements.into_iter().next()?))
}

/// Replaces the `n`th match, or all of them if it is 0.
fn replace(
    text: &str,
    pattern: &str,
    new: &str,
    start: i32,
    n: i32,
    flags: &str,
) -> Result<String> {
    let (n, mut out, mut copied) = (at_least(0, "n", n)?, String::new(), 0);
    for (whole, groups) in find(
        text,
        pattern,
        flags,
        start,
        if n == 0 { usize::MAX } else { n },
    )?
    .into_iter()
    .skip(n.saturating_sub(1))
    {
        out += &text[std::mem::replace(&mut copied, whole.end)..whole.start];
        let mut rest = new.chars().peekable();
        while let Some(character) = rest.next() {
            match rest.next_if(|next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
                None | Some('\\') => out.push(character),
                Some(group) => {
                    out += &text[groups
                        .get(group.to_digit(10).unwrap_or(0) as usize)
                        .cloned()
                        .flatten()
                        .unwrap_or_default()]
                }
            }
            check_size(out.len())?;
        }
    }
    Ok(out + &text[copied..])
}

fn split(text: &str, pattern: &str, flags: &str) -> Result<Vec<Option<String>>> {
    let (mut parts, mut copied) = (Vec::new(), 0);
    for (whole, _) in find(text, pattern, once(flags)?, 1, usize::MAX)? {
        // An empty match splits nothing at an end, or just after another.
        if whole.start < text.len() && whole.end > copied {
            parts.push(Some(
                text[std::mem::replace(&mut copied, whole.end)..whole.start].into(),
            ));
        }
    }
    parts.push(Some(text[copied..].into()));
    Ok(parts)
}
