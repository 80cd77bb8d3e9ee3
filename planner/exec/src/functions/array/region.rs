//! Finds the elements of a rectangular part of an array.

use std::ops::Range;

use covey_sql::types::array::Dimension;

/// Gives the offsets of those subscripts from `lower` to `upper` that the dimension has.
pub(super) fn offsets_between(dimension: Dimension, lower: i64, upper: i64) -> Range<usize> {
    let offset = |subscript: i64| {
        let offset = subscript - i64::from(dimension.lower);
        offset.clamp(0, dimension.length as i64) as usize
    };
    offset(lower)..offset(upper + 1)
}

/// Lists the runs of adjacent elements that make up a region, in row-major order. The region has a
/// range of offsets for each dimension, of which there is at least one.
pub(super) fn runs(
    dimensions: &[Dimension],
    region: &[Range<usize>],
) -> impl Iterator<Item = Range<usize>> {
    let last = region.len() - 1;
    let run_count: usize = region[..last].iter().map(Range::len).product();
    (0..run_count).map(move |mut run| {
        let mut start = region[last].start;
        let mut stride = dimensions[last].length;
        for (offsets, dimension) in region[..last].iter().zip(&dimensions[..last]).rev() {
            start += (offsets.start + run % offsets.len()) * stride;
            run /= offsets.len();
            stride *= dimension.length;
        }
        start..start + region[last].len()
    })
}

/// Counts the elements of an array. A count that overflows is the greatest there is.
pub(super) fn element_count(dimensions: &[Dimension]) -> usize {
    if dimensions.is_empty() {
        return 0;
    }
    let lengths = dimensions.iter().map(|dimension| dimension.length);
    lengths.fold(1, usize::saturating_mul)
}
