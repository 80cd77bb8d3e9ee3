//! Computes the functions of regular expressions for a batch. Each takes a text and then a pattern.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewBuilder};
use arrow::datatypes::{DataType, Int32Type};
use covey_sql::error::Result;
use covey_sql::types::check_size;

use super::searcher::{ALL_MATCHES, Match, Query, Searcher, group, whole};
use super::similar::similar_to_regex;
use super::{at_least, refuse_global};
use crate::functions::declaration::values::{Set, TextArray};
use crate::functions::declaration::{Batch, Output, Row};

/// Reads a search from the start of the text. The call may end before its argument of flags.
fn query_at<'a>(batch: &Batch, row: Row<'a>, flags_arg: usize) -> Query<'a> {
    let has_flags = flags_arg < batch.args.len();
    Query {
        text: row.text(0),
        pattern: row.text(1),
        flags: if has_flags { row.text(flags_arg) } else { "" },
        start: 1,
    }
}

/// Gives for each row a part of its text, or NULL.
fn map_to_part(
    batch: &Batch,
    mut find: impl FnMut(Row) -> Result<Option<Range<usize>>>,
) -> Result<ArrayRef> {
    let mut parts = StringViewBuilder::with_capacity(batch.row_count);
    for row in batch.rows() {
        if let Some(row) = row
            && let Some(range) = find(row)?
        {
            parts.append_value(&row.text(0)[range]);
        } else {
            parts.append_null();
        }
    }
    Ok(Arc::new(parts.finish()))
}

pub(super) fn is_match(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    batch.map_to_boolean(|row| {
        let query = query_at(batch, row, 2);
        refuse_global(query.flags)?;
        searcher.is_match(query).map(Some)
    })
}

pub(super) fn count(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    batch.map::<Int32Type>(|row| {
        let query = Query {
            start: row.integer(2),
            ..query_at(batch, row, 3)
        };
        refuse_global(query.flags)?;
        Ok(searcher.find(query, ALL_MATCHES)?.len() as i32)
    })
}

/// Gives a match's groups, or the whole match if the pattern has no group.
fn reported_groups(found: &Match) -> &Match {
    if found.len() > 1 { &found[1..] } else { found }
}

fn group_texts(text: &str, found: &Match) -> TextArray {
    let groups = reported_groups(found).iter().cloned();
    TextArray(groups.map(|range| Some(text[range?].to_owned())).collect())
}

pub(super) fn matches(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    batch.map_to_datum(|row| {
        let query = query_at(batch, row, 2);
        let max_count = if query.flags.contains('g') {
            ALL_MATCHES
        } else {
            1
        };
        let all = searcher.find(query, max_count)?;
        let arrays = all.map(|found| group_texts(query.text, found));
        Ok(Set(arrays.collect()).into_datum())
    })
}

pub(super) fn first_match(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    batch.map_to_datum(|row| {
        let query = query_at(batch, row, 2);
        refuse_global(query.flags)?;
        let first = searcher.find(query, 1)?.next();
        Ok(first
            .map(|found| group_texts(query.text, found))
            .into_datum())
    })
}

fn first_group_range(
    searcher: &mut Searcher,
    text: &str,
    pattern: &str,
) -> Result<Option<Range<usize>>> {
    let query = Query {
        text,
        pattern,
        flags: "",
        start: 1,
    };
    let first = searcher.find(query, 1)?.next();
    Ok(first.and_then(|found| group(reported_groups(found), 0)))
}

pub(super) fn first_group(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    map_to_part(batch, |row| {
        first_group_range(&mut searcher, row.text(0), row.text(1))
    })
}

/// The pattern is one of `SIMILAR TO`, and the third argument is its escape character.
pub(super) fn similar_part(batch: &Batch) -> Result<ArrayRef> {
    let is_constant = batch.args[1..].iter().all(|arg| arg.len() == 1);
    let mut searcher = Searcher::default();
    // No translation is empty.
    let mut pattern = String::new();
    map_to_part(batch, |row| {
        if pattern.is_empty() || !is_constant {
            pattern = similar_to_regex(row.text(1), row.text(2))?;
        }
        first_group_range(&mut searcher, row.text(0), &pattern)
    })
}

/// Gives the range of one group of one match. The text and the pattern are followed by the start
/// and the match's number, and the flags by the group's number.
fn nth_range(
    searcher: &mut Searcher,
    batch: &Batch,
    row: Row,
    flags_arg: usize,
) -> Result<Option<Range<usize>>> {
    let query = Query {
        start: row.integer(2),
        ..query_at(batch, row, flags_arg)
    };
    let n = at_least(1, "n", row.integer(3))?;
    let number = at_least(0, "subexpr", row.integer(flags_arg + 1))?;
    refuse_global(query.flags)?;
    let nth = searcher.find(query, n)?.nth(n - 1);
    Ok(nth.and_then(|found| group(found, number)))
}

pub(super) fn matched_text(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    map_to_part(batch, |row| nth_range(&mut searcher, batch, row, 4))
}

pub(super) fn match_position(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    batch.map::<Int32Type>(|row| {
        let end_option = row.integer(4);
        let offset = match nth_range(&mut searcher, batch, row, 5)? {
            None => return Ok(0),
            Some(range) if end_option == 0 => range.start,
            Some(range) => range.end,
        };
        Ok(row.text(0)[..offset].chars().count() as i32 + 1)
    })
}

/// After the replacement come either flags, or a start, a match's number and flags.
pub(super) fn replace(batch: &Batch) -> Result<ArrayRef> {
    let has_start = batch
        .args
        .get(3)
        .is_some_and(|arg| *arg.data_type() == DataType::Int32);
    let mut searcher = Searcher::default();
    let mut results = StringViewBuilder::with_capacity(batch.row_count);
    let mut out = String::new();
    for row in batch.rows() {
        let Some(row) = row else {
            results.append_null();
            continue;
        };
        out.clear();
        if has_start {
            let query = Query {
                start: row.integer(3),
                ..query_at(batch, row, 5)
            };
            let n = at_least(0, "n", row.optional_integer(4).unwrap_or(1))?;
            write_replaced(&mut out, &mut searcher, query, row.text(2), n)?;
        } else {
            let query = query_at(batch, row, 3);
            let n = if query.flags.contains('g') { 0 } else { 1 };
            write_replaced(&mut out, &mut searcher, query, row.text(2), n)?;
        }
        results.append_value(&out);
    }
    Ok(Arc::new(results.finish()))
}

/// Writes the text with its `n`th match replaced, or every match if `n` is 0.
fn write_replaced(
    out: &mut String,
    searcher: &mut Searcher,
    query: Query,
    new: &str,
    n: usize,
) -> Result<()> {
    let text = query.text;
    let max_count = if n == 0 { ALL_MATCHES } else { n };
    let mut copied_bytes = 0;
    for replaced in searcher.find(query, max_count)?.skip(n.saturating_sub(1)) {
        let range = whole(replaced);
        out.push_str(&text[copied_bytes..range.start]);
        write_replacement(out, new, text, replaced)?;
        copied_bytes = range.end;
    }
    out.push_str(&text[copied_bytes..]);
    check_size(out.len())
}

/// In a replacement, `\1` to `\9` stand for groups, `\&` for the match, and `\\` for a backslash.
fn write_replacement(out: &mut String, new: &str, text: &str, replaced: &Match) -> Result<()> {
    let mut rest = new.chars().peekable();
    while let Some(character) = rest.next() {
        match rest.next_if(|next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
            None | Some('\\') => out.push(character),
            Some(reference) => {
                let number = reference.to_digit(10).unwrap_or(0) as usize;
                out.push_str(&text[group(replaced, number).unwrap_or_default()]);
            }
        }
        check_size(out.len())?;
    }
    Ok(())
}

fn split(searcher: &mut Searcher, query: Query) -> Result<Vec<String>> {
    refuse_global(query.flags)?;
    let text = query.text;
    let mut parts = Vec::new();
    let mut part_start = 0;
    for found in searcher.find(query, ALL_MATCHES)? {
        let separator = whole(found);
        // An empty match splits nothing at an end, or just after another match.
        if separator.start < text.len() && separator.end > part_start {
            parts.push(text[part_start..separator.start].into());
            part_start = separator.end;
        }
    }
    parts.push(text[part_start..].into());
    Ok(parts)
}

pub(super) fn split_to_table(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    batch.map_to_datum(|row| {
        let parts = split(&mut searcher, query_at(batch, row, 2))?;
        Ok(Set(parts).into_datum())
    })
}

pub(super) fn split_to_array(batch: &Batch) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    batch.map_to_datum(|row| {
        let parts = split(&mut searcher, query_at(batch, row, 2))?;
        Ok(TextArray(parts.into_iter().map(Some).collect()).into_datum())
    })
}
