//! Functions of regular expressions.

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
use similar::similar_to_regex;

use super::declaration::values::{Set, TextArray};
use super::declaration::{Function, NamedParameter};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("regexp_like", &|text: &str, pattern: &str| {
        is_match(text, pattern, "")
    }),
    &REGEXP_LIKE,
    &Function::row("regexp_match", &|text: &str, pattern: &str| {
        first_match(text, pattern, "")
    }),
    &Function::row("regexp_match", &first_match),
    &Function::row("regexp_matches", &|text: &str, pattern: &str| {
        matches(text, pattern, "")
    }),
    &Function::row("regexp_matches", &matches),
    &Function::row("regexp_replace", &|text: &str, pattern: &str, new: &str| {
        replace(text, pattern, new, 1, 1, "")
    }),
    &Function::row("regexp_replace", &replace_with_flags),
    &Function::row("regexp_replace", &replace_first_from),
    &Function::row("regexp_replace", &replace_nth_from),
    &Function::row("regexp_replace", &replace),
    &Function::row("regexp_split_to_array", &|text: &str, pattern: &str| {
        split_to_array(text, pattern, "")
    }),
    &Function::row("regexp_split_to_array", &split_to_array),
    &Function::row("regexp_split_to_table", &|text: &str, pattern: &str| {
        split(text, pattern, "")
    }),
    &Function::row("regexp_split_to_table", &split),
    &Function::row("regexp_count", &count).with_named_parameters(&[
        NamedParameter::required("string"),
        NamedParameter::required("pattern"),
        NamedParameter::optional("start", "1"),
        NamedParameter::optional("flags", ""),
    ]),
    &Function::row("regexp_substr", &matched_text).with_named_parameters(&[
        NamedParameter::required("string"),
        NamedParameter::required("pattern"),
        NamedParameter::optional("start", "1"),
        NamedParameter::optional("n", "1"),
        NamedParameter::optional("flags", ""),
        NamedParameter::optional("subexpr", "0"),
    ]),
    &Function::row("regexp_instr", &match_position).with_named_parameters(&[
        NamedParameter::required("string"),
        NamedParameter::required("pattern"),
        NamedParameter::optional("start", "1"),
        NamedParameter::optional("n", "1"),
        NamedParameter::optional("endoption", "0"),
        NamedParameter::optional("flags", ""),
        NamedParameter::optional("subexpr", "0"),
    ]),
    &Function::row("substring", &first_group),
    &Function::row("substring", &|text: &str, pattern: &str, escape: &str| {
        first_group(text, &similar_to_regex(pattern, escape)?)
    }),
    &Function::row("similar_to_escape", &similar_to_regex),
];

/// Takes a text, a pattern and flags. The operator `~` and its kin are calls of it.
pub static REGEXP_LIKE: Function = Function::row("regexp_like", &is_match);

/// As a count of matches, this sets no limit.
const ALL_MATCHES: usize = usize::MAX;

struct CachedPattern {
    source: String,
    flags: String,
    compiled: Rc<Pattern>,
}

/// Compiles a pattern, unless this thread has done so lately.
fn compile(source: &str, flags: &str) -> Result<Rc<Pattern>> {
    const MAX_CACHED: usize = 32;
    thread_local! {
        static CACHE: RefCell<Vec<CachedPattern>> = RefCell::default();
    }
    CACHE.with_borrow_mut(|cache| {
        let is_same = |cached: &&CachedPattern| cached.source == source && cached.flags == flags;
        if let Some(cached) = cache.iter().find(is_same) {
            return Ok(cached.compiled.clone());
        }
        let compiled = Rc::new(Pattern::new(source, flags)?);
        let cached = CachedPattern {
            source: source.into(),
            flags: flags.into(),
            compiled: compiled.clone(),
        };
        cache.truncate(MAX_CACHED);
        cache.insert(0, cached);
        Ok(compiled)
    })
}

fn refuse_global(flags: &str) -> Result<()> {
    if flags.contains('g') {
        bail!(
            INVALID_PARAMETER_VALUE,
            "this function does not support the \"global\" option"
        );
    }
    Ok(())
}

/// Checks the argument of a parameter that has a minimum.
fn at_least(min: i32, parameter: &str, value: i32) -> Result<usize> {
    if value < min {
        bail!(
            INVALID_PARAMETER_VALUE,
            "invalid value for parameter \"{parameter}\": {value}"
        );
    }
    Ok(value as usize)
}

struct Match {
    whole: Range<usize>,
    groups: Groups,
}

impl Match {
    /// Gives the range of a group that took part in the match. Group 0 is the whole.
    fn group(&self, number: usize) -> Option<Range<usize>> {
        self.groups.get(number)?.clone()
    }
}

/// Finds up to `max_count` matches, from the character at `start`, which counts from 1.
fn find(
    text: &str,
    pattern: &str,
    flags: &str,
    start: i32,
    max_count: usize,
) -> Result<Vec<Match>> {
    let pattern = compile(pattern, flags)?;
    let skipped = at_least(1, "start", start)? - 1;
    let boundaries = text.char_indices().map(|(offset, _)| offset);
    let Some(mut offset) = boundaries.chain([text.len()]).nth(skipped) else {
        return Ok(Vec::new());
    };
    let mut matcher = pattern.matcher(text);
    let mut found = Vec::new();
    while found.len() < max_count
        && let Some(groups) = pattern.search(&mut matcher, offset)?
    {
        let whole = groups[0].clone().unwrap_or_default();
        let is_empty = whole.is_empty();
        offset = whole.end;
        found.push(Match { whole, groups });
        // An empty match would be found again at the same offset.
        if is_empty {
            match text[offset..].chars().next() {
                Some(next) => offset += next.len_utf8(),
                None => break,
            }
        }
    }
    Ok(found)
}

fn is_match(text: &str, pattern: &str, flags: &str) -> Result<bool> {
    refuse_global(flags)?;
    compile(pattern, flags)?.is_match(text)
}

fn count(text: &str, pattern: &str, start: i32, flags: &str) -> Result<i32> {
    refuse_global(flags)?;
    Ok(find(text, pattern, flags, start, ALL_MATCHES)?.len() as i32)
}

/// Gives the texts of each match's groups, or of the whole match if the pattern has no group.
fn matches(text: &str, pattern: &str, flags: &str) -> Result<Set<TextArray>> {
    let max_count = if flags.contains('g') { ALL_MATCHES } else { 1 };
    let mut arrays = Vec::new();
    for Match { mut groups, .. } in find(text, pattern, flags, 1, max_count)? {
        if groups.len() > 1 {
            groups.remove(0);
        }
        let texts = groups.into_iter().map(|group| Some(text[group?].into()));
        arrays.push(TextArray(texts.collect()));
    }
    Ok(Set(arrays))
}

fn first_match(text: &str, pattern: &str, flags: &str) -> Result<Option<TextArray>> {
    refuse_global(flags)?;
    let Set(arrays) = matches(text, pattern, flags)?;
    Ok(arrays.into_iter().next())
}

fn first_group(text: &str, pattern: &str) -> Result<Option<String>> {
    let Some(TextArray(groups)) = first_match(text, pattern, "")? else {
        return Ok(None);
    };
    Ok(groups.elements.into_iter().next().flatten())
}

/// Gives the range of one group of the `n`th match.
fn nth_range(
    text: &str,
    pattern: &str,
    start: i32,
    n: i32,
    flags: &str,
    group: i32,
) -> Result<Option<Range<usize>>> {
    let n = at_least(1, "n", n)?;
    let group = at_least(0, "subexpr", group)?;
    refuse_global(flags)?;
    let found = find(text, pattern, flags, start, n)?;
    Ok(found.get(n - 1).and_then(|nth| nth.group(group)))
}

fn matched_text(
    text: &str,
    pattern: &str,
    start: i32,
    n: i32,
    flags: &str,
    group: i32,
) -> Result<Option<String>> {
    let range = nth_range(text, pattern, start, n, flags, group)?;
    Ok(range.map(|range| text[range].into()))
}

fn match_position(
    text: &str,
    pattern: &str,
    start: i32,
    n: i32,
    end_option: i32,
    flags: &str,
    group: i32,
) -> Result<i32> {
    let offset = match nth_range(text, pattern, start, n, flags, group)? {
        None => return Ok(0),
        Some(range) if end_option == 0 => range.start,
        Some(range) => range.end,
    };
    Ok(text[..offset].chars().count() as i32 + 1)
}

fn replace_with_flags(text: &str, pattern: &str, new: &str, flags: &str) -> Result<String> {
    let n = if flags.contains('g') { 0 } else { 1 };
    replace(text, pattern, new, 1, n, flags)
}

fn replace_first_from(text: &str, pattern: &str, new: &str, start: i32) -> Result<String> {
    replace(text, pattern, new, start, 1, "")
}

fn replace_nth_from(text: &str, pattern: &str, new: &str, start: i32, n: i32) -> Result<String> {
    replace(text, pattern, new, start, n, "")
}

/// Replaces the `n`th match, or every match if `n` is 0.
fn replace(
    text: &str,
    pattern: &str,
    new: &str,
    start: i32,
    n: i32,
    flags: &str,
) -> Result<String> {
    let n = at_least(0, "n", n)?;
    let max_count = if n == 0 { ALL_MATCHES } else { n };
    let found = find(text, pattern, flags, start, max_count)?;
    let mut out = String::new();
    let mut copied_bytes = 0;
    for replaced in found.iter().skip(n.saturating_sub(1)) {
        out += &text[copied_bytes..replaced.whole.start];
        write_replacement(&mut out, new, text, replaced)?;
        copied_bytes = replaced.whole.end;
    }
    Ok(out + &text[copied_bytes..])
}

/// In a replacement, `\1` to `\9` stand for groups, `\&` for the match, and `\\` for a backslash.
fn write_replacement(out: &mut String, new: &str, text: &str, replaced: &Match) -> Result<()> {
    let mut rest = new.chars().peekable();
    while let Some(character) = rest.next() {
        match rest.next_if(|next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
            None | Some('\\') => out.push(character),
            Some(reference) => {
                let number = reference.to_digit(10).unwrap_or(0) as usize;
                out.push_str(&text[replaced.group(number).unwrap_or_default()]);
            }
        }
        check_size(out.len())?;
    }
    Ok(())
}

fn split(text: &str, pattern: &str, flags: &str) -> Result<Set<String>> {
    refuse_global(flags)?;
    let mut parts = Vec::new();
    let mut part_start = 0;
    for Match { whole, .. } in find(text, pattern, flags, 1, ALL_MATCHES)? {
        // An empty match splits nothing at an end, or just after another match.
        if whole.start < text.len() && whole.end > part_start {
            parts.push(text[part_start..whole.start].into());
            part_start = whole.end;
        }
    }
    parts.push(text[part_start..].into());
    Ok(Set(parts))
}

fn split_to_array(text: &str, pattern: &str, flags: &str) -> Result<TextArray> {
    let Set(parts) = split(text, pattern, flags)?;
    Ok(TextArray(parts.into_iter().map(Some).collect()))
}
