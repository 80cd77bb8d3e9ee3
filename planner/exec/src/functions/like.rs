//! `LIKE` with a pattern that holds a constant text. That text is sought in many rows at once, and the pattern is
//! matched only with those that may have it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, Scalar, StringViewArray,
    UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::comparison::like;
use arrow::compute::take;
use arrow::datatypes::DataType;
use covey_sql::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Like;
use memchr::memmem::Finder;

use super::{Call, Kernel, declare};

/// How far one search runs on past its row. Rows need not lie in order, so the rest may be of no use.
const AHEAD_BYTES: usize = 1024;
/// A shorter text is in too many rows.
const LEAST_BYTES: usize = 3;

declare! {
    SEARCHED_LIKE = Kernel::new("searched_like", searched_like);
}

/// The same test by our kernel, where that is quicker.
pub fn searched(test: Expr) -> Expr {
    let is_suited = |pattern: &Expr| {
        let pattern = pattern.as_literal().and_then(|value| value.try_as_str()?);
        pattern.is_some_and(|pattern| inner_text(pattern).len() >= LEAST_BYTES)
    };
    match test {
        Expr::Like(Like {
            negated: false,
            case_insensitive: false,
            expr,
            pattern,
            ..
        }) if is_suited(&pattern) => SEARCHED_LIKE.call(vec![*expr, *pattern], DataType::Boolean),
        other => other,
    }
}

/// The longest run of plain characters between wildcards. One at either end is quick to test as it is.
fn inner_text(pattern: &str) -> &str {
    let runs: Vec<_> = pattern.split(['%', '_']).collect();
    let inner = runs
        .get(1..runs.len() - 1)
        .filter(|_| !pattern.contains('\\'))
        .unwrap_or_default();
    inner
        .iter()
        .copied()
        .max_by_key(|run| run.len())
        .unwrap_or_default()
}

fn searched_like(call: &Call) -> Result<ArrayRef> {
    let (texts, pattern) = (call.args[0].as_string_view(), call.args[1].slice(0, 1));
    let rows = UInt32Array::from(candidates(
        texts,
        inner_text(pattern.as_string_view().value(0)),
    ));
    let (matches, mut verdicts) = (
        like(&take(texts, &rows, None)?, &Scalar::new(pattern))?,
        vec![0_u64; texts.len().div_ceil(64)],
    );
    for row in matches
        .values()
        .set_indices()
        .map(|place| rows.value(place) as usize)
    {
        verdicts[row / 64] |= 1 << (row % 64);
    }
    Ok(Arc::new(BooleanArray::new(
        BooleanBuffer::new(verdicts.into(), 0, texts.len()),
        texts.nulls().cloned(),
    )))
}

/// At least the rows that hold the text.
fn candidates(texts: &StringViewArray, sought: &str) -> Vec<u32> {
    let (finder, buffers, mut rows) = (Finder::new(sought), texts.data_buffers(), Vec::new());
    // A stretch of one buffer that does not hold it.
    let mut clear: (u32, Range<usize>) = (0, 0..0);
    for (row, &view) in (0..)
        .zip(texts.views())
        .filter(|&(row, _)| texts.is_valid(row as usize))
    {
        let ByteView {
            length,
            buffer_index,
            offset,
            ..
        } = view.into();
        let (start, end) = (offset as usize, offset as usize + length as usize);
        if length <= MAX_INLINE_VIEW_LEN {
            rows.extend((length as usize >= sought.len()).then_some(row));
        } else if buffer_index != clear.0 || start < clear.1.start || end > clear.1.end {
            let bytes = &buffers[buffer_index as usize][start..];
            let bytes = &bytes[..bytes.len().min(length as usize + AHEAD_BYTES)];
            clear = (
                buffer_index,
                start
                    ..start
                        + finder
                            .find(bytes)
                            .map_or(bytes.len(), |at| at + sought.len() - 1),
            );
            rows.extend((end > clear.1.end).then_some(row));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_matches_the_rows_that_arrows_kernel_does(
            texts in prop::collection::vec(prop::option::weighted(0.9, "[abcé]{0,40}"), 1..200),
            picks in prop::collection::vec(any::<u32>(), 0..50),
            pattern in "[ab]?[%_][abé]{3,4}[%_]([ab]{0,2}%)?",
        ) {
            let rows = (0..texts.len() as u32).chain(picks.iter().map(|pick| pick % texts.len() as u32));
            let texts = take(&StringViewArray::from(texts.clone()), &UInt32Array::from_iter_values(rows), None)?;
            let pattern: ArrayRef = Arc::new(StringViewArray::from(vec![pattern]));
            let expected = like(&texts, &Scalar::new(&pattern))?;
            let ours = searched_like(&Call { caller: None, row_count: texts.len(), args: vec![texts, pattern], result: DataType::Boolean })?;
            prop_assert_eq!(ours.as_boolean(), &expected);
        }
    }
}
