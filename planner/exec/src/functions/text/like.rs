//! What `LIKE` needs beyond Arrow's kernel: any escape character, and a quicker search.
//!
//! If a pattern holds a constant text, that text is sought in many rows at once, and the pattern
//! is matched only with those that may have it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, Scalar, StringViewArray,
    UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::comparison::like;
use arrow::compute::take;
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Like;
use memchr::memmem::Finder;

use crate::functions::declaration::Function;

/// How far one search runs on past its row. Rows need not lie in order, so more may be of no use.
const LOOKAHEAD_BYTES: usize = 1024;
/// A shorter text is in too many rows to be worth a search.
const MIN_SOUGHT_BYTES: usize = 3;

pub(crate) static FUNCTIONS: &[&Function] = &[&LIKE_ESCAPE, &SEARCHED_LIKE];

/// Rewrites a pattern that has any escape character as one that has a backslash.
pub static LIKE_ESCAPE: Function = Function::batch("like_escape", &[], |batch| {
    batch.map_to_text(|row| like_escape(row.text(0), row.text(1)))
})
.internal();

static SEARCHED_LIKE: Function = Function::batch("~~", &[], |batch| {
    searched_like(batch.args[0].as_string_view(), batch.args[1].slice(0, 1))
})
.internal();

/// Reads the text after `ESCAPE`, which is empty if the pattern has no escape character.
pub(crate) fn escape_character(escape: &str) -> Result<Option<char>> {
    if escape.chars().count() > 1 {
        return Err(SqlState::INVALID_ESCAPE_SEQUENCE
            .error("invalid escape string")
            .with_hint("Escape string must be empty or one character."));
    }
    Ok(escape.chars().next())
}

fn like_escape(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let mut rewritten = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if Some(character) == escape {
            match characters.next() {
                Some(special @ ('%' | '_' | '\\')) => rewritten.extend(['\\', special]),
                Some(plain) => rewritten.push(plain),
                None => bail!(
                    INVALID_ESCAPE_SEQUENCE,
                    "LIKE pattern must not end with escape character"
                ),
            }
        } else if character == '\\' {
            rewritten.push_str("\\\\");
        } else {
            rewritten.push(character);
        }
    }
    Ok(rewritten)
}

/// Replaces a `LIKE` with a call of our kernel, where that is quicker.
pub fn searched(predicate: Expr) -> Expr {
    match predicate {
        Expr::Like(Like {
            negated: false,
            case_insensitive: false,
            expr,
            pattern,
            ..
        }) if is_worth_searching(&pattern) => SEARCHED_LIKE
            .call(SqlType::Boolean)
            .on_untyped(vec![*expr, *pattern]),
        other => other,
    }
}

fn is_worth_searching(pattern: &Expr) -> bool {
    let pattern = pattern.as_literal().and_then(|value| value.try_as_str()?);
    pattern.is_some_and(|pattern| inner_text(pattern).len() >= MIN_SOUGHT_BYTES)
}

/// Gives the longest run of plain characters between two wildcards. A run at either end of the
/// pattern is quick to test as it is.
fn inner_text(pattern: &str) -> &str {
    if pattern.contains('\\') {
        return "";
    }
    let runs: Vec<_> = pattern.split(['%', '_']).collect();
    let [_, inner @ .., _] = &runs[..] else {
        return "";
    };
    let longest = inner.iter().max_by_key(|run| run.len());
    longest.copied().unwrap_or_default()
}

/// `pattern` has one element.
fn searched_like(texts: &StringViewArray, pattern: ArrayRef) -> Result<ArrayRef> {
    let sought = inner_text(pattern.as_string_view().value(0));
    let rows = UInt32Array::from(candidates(texts, sought));
    let matches = like(&take(texts, &rows, None)?, &Scalar::new(pattern))?;
    let mut words = vec![0_u64; texts.len().div_ceil(64)];
    for candidate in matches.values().set_indices() {
        let row = rows.value(candidate) as usize;
        words[row / 64] |= 1 << (row % 64);
    }
    let results = BooleanBuffer::new(words.into(), 0, texts.len());
    Ok(Arc::new(BooleanArray::new(results, texts.nulls().cloned())))
}

/// Lists the rows that hold the text, and perhaps others.
fn candidates(texts: &StringViewArray, sought: &str) -> Vec<u32> {
    let finder = Finder::new(sought);
    let buffers = texts.data_buffers();
    let mut rows = Vec::new();
    // The last search showed that this range of this buffer does not hold the text.
    let mut clear_buffer = 0;
    let mut clear: Range<usize> = 0..0;
    for (row, &view) in (0..).zip(texts.views()) {
        if texts.is_null(row as usize) {
            continue;
        }
        let view = ByteView::from(view);
        let length = view.length as usize;
        if view.length <= MAX_INLINE_VIEW_LEN {
            if length >= sought.len() {
                rows.push(row);
            }
            continue;
        }
        let start = view.offset as usize;
        let end = start + length;
        if view.buffer_index == clear_buffer && clear.start <= start && end <= clear.end {
            continue;
        }
        let bytes = &buffers[view.buffer_index as usize][start..];
        let bytes = &bytes[..bytes.len().min(length + LOOKAHEAD_BYTES)];
        let clear_bytes = match finder.find(bytes) {
            Some(offset) => offset + sought.len() - 1,
            None => bytes.len(),
        };
        clear_buffer = view.buffer_index;
        clear = start..start + clear_bytes;
        if end > clear.end {
            rows.push(row);
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner};

    use super::*;

    /// The rows are the texts in order, and then those that `picks` choose again.
    fn check_against_arrow(
        texts: Vec<Option<String>>,
        picks: Vec<u32>,
        pattern: String,
    ) -> TestCaseResult {
        let count = texts.len() as u32;
        let rows = (0..count).chain(picks.iter().map(|pick| pick % count));
        let rows = UInt32Array::from_iter_values(rows);
        let texts = take(&StringViewArray::from(texts), &rows, None)?;
        let pattern: ArrayRef = Arc::new(StringViewArray::from(vec![pattern]));
        let expected = like(&texts, &Scalar::new(&pattern))?;
        let ours = searched_like(texts.as_string_view(), pattern)?;
        prop_assert_eq!(ours.as_boolean(), &expected);
        Ok(())
    }

    #[test]
    fn it_matches_the_rows_that_arrows_kernel_does() {
        let texts = prop::collection::vec(prop::option::weighted(0.9, "[abcé]{0,40}"), 1..200);
        let picks = prop::collection::vec(any::<u32>(), 0..50);
        let patterns = "[ab]?[%_][abé]{3,4}[%_]([ab]{0,2}%)?";
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        TestRunner::new(config)
            .run(&(texts, picks, patterns), |(texts, picks, pattern)| {
                check_against_arrow(texts, picks, pattern)
            })
            .unwrap();
    }
}
