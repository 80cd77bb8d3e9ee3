//! The bitmap that says which integer keys a join's build side may have.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{max, min};
use arrow::datatypes::Int32Type;
use covey_storage::values::{Bounds, Key};

use crate::operators::bits::mask_where;
use crate::operators::integers::{FIBONACCI_MULTIPLIER, to_int64};

/// A range of keys up to this wide gets a bit for each key. A wider one is hashed into the bits.
const MAX_EXACT_BITS: u64 = 1 << 26;
const HASHED_BITS_PER_KEY: usize = 16;

/// A key's bit is its distance from `min_key`, times `multiplier`, shifted right by `shift`.
#[derive(Debug)]
pub(crate) struct KeyFilter {
    min_key: i64,
    max_key: i64,
    /// The multiplier is 1 if the filter is exact.
    multiplier: u64,
    shift: u32,
    /// The last word is empty, and stands for all that would follow it.
    words: Vec<u64>,
}

impl KeyFilter {
    pub(super) fn new(batches: &[ArrayRef]) -> Self {
        let batches: Vec<_> = batches.iter().map(to_int64).collect();
        let min_key = batches.iter().filter_map(min).min().unwrap_or(0);
        let max_key = batches.iter().filter_map(max).max().unwrap_or(0);
        let key_count = batches.iter().map(Array::len).sum();
        let mut filter = Self::empty(min_key, max_key, key_count);
        for key in batches.iter().flatten().flatten() {
            let bit = filter.bit(key);
            filter.words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        filter
    }

    fn empty(min_key: i64, max_key: i64, key_count: usize) -> Self {
        let span = max_key.abs_diff(min_key);
        let hashed_bits = (key_count * HASHED_BITS_PER_KEY)
            .next_power_of_two()
            .max(64) as u64;
        let zeroed_words = |bit_count: u64| vec![0; bit_count.div_ceil(64) as usize + 1];
        if span < MAX_EXACT_BITS.max(hashed_bits) {
            return Self {
                min_key,
                max_key,
                multiplier: 1,
                shift: 0,
                words: zeroed_words(span + 1),
            };
        }
        Self {
            min_key,
            max_key,
            multiplier: FIBONACCI_MULTIPLIER,
            shift: u64::BITS - hashed_bits.ilog2(),
            words: zeroed_words(hashed_bits),
        }
    }

    fn is_exact(&self) -> bool {
        self.multiplier == 1
    }

    fn bit(&self, key: i64) -> u64 {
        let distance = key.wrapping_sub(self.min_key).cast_unsigned();
        distance.wrapping_mul(self.multiplier) >> self.shift
    }

    /// Returns false only if no row of a chunk with these bounds can match.
    pub(crate) fn may_pass(&self, bounds: &Bounds, row_count: usize) -> bool {
        let Some((Key::Number(low), Key::Number(high))) = bounds.range else {
            return bounds.null_count < row_count as u64;
        };
        let low = low.max(self.min_key.into());
        let high = high.min(self.max_key.into());
        if low > high {
            return false;
        }
        !self.is_exact() || self.has_bit_between(self.bit(low as i64), self.bit(high as i64))
    }

    fn has_bit_between(&self, first: u64, last: u64) -> bool {
        (first / 64..=last / 64).any(|word| {
            let from_first = u64::MAX << first.saturating_sub(word * 64);
            let up_to_last = u64::MAX >> (word * 64 + 63).saturating_sub(last);
            self.words[word as usize] & from_first & up_to_last != 0
        })
    }

    /// Makes a mask of the keys that may match.
    pub(crate) fn evaluate(&self, keys: &ArrayRef) -> BooleanBuffer {
        match keys.as_primitive_opt::<Int32Type>() {
            Some(narrow) => self.evaluate_values(narrow.values()),
            None => self.evaluate_values(to_int64(keys).values()),
        }
    }

    fn evaluate_values<K: Copy + Into<i64>>(&self, keys: &[K]) -> BooleanBuffer {
        // These steps let the compiler see that no index into `words` is out of bounds.
        let Some(last) = self.words.len().checked_sub(1) else {
            return BooleanBuffer::new_unset(keys.len());
        };
        let words = &self.words[..=last];
        let min_key = self.min_key;
        let multiplier = self.multiplier;
        let shift = self.shift;
        let is_set = move |bit: u64| words[((bit / 64) as usize).min(last)] >> (bit % 64) & 1 == 1;
        let distance = move |key: K| key.into().wrapping_sub(min_key).cast_unsigned();
        if self.is_exact() {
            mask_where(keys, move |key| is_set(distance(key)))
        } else {
            mask_where(keys, move |key| {
                is_set(distance(key).wrapping_mul(multiplier) >> shift)
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use proptest::prelude::*;

    use super::*;
    use crate::operators::samples::check_property;

    fn array(keys: impl IntoIterator<Item = i64>) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(keys))
    }

    #[test]
    fn every_key_of_the_build_side_passes() {
        let keys = prop::collection::vec(any::<i64>(), 0..200);
        check_property(256, (keys, 0..64_u32), |(keys, dropped_bits)| {
            let keys = array(keys.iter().map(|key| key >> dropped_bits));
            let passed = KeyFilter::new(std::slice::from_ref(&keys)).evaluate(&keys);
            prop_assert_eq!(passed.count_set_bits(), keys.len());
            Ok(())
        });
    }

    #[test]
    fn bounds_pass_only_around_a_key() {
        let keys = prop::collection::vec(-200..200_i64, 0..6);
        let cases = (keys, -220..220_i64, 0..200_i64);
        check_property(256, cases, |(keys, low, width)| {
            let high = low + width;
            let bounds = Bounds {
                range: Some((Key::Number(low.into()), Key::Number(high.into()))),
                null_count: 0,
            };
            let has_key = keys.iter().any(|key| (low..=high).contains(key));
            prop_assert_eq!(KeyFilter::new(&[array(keys)]).may_pass(&bounds, 1), has_key);
            Ok(())
        });
    }

    #[test]
    fn a_narrow_range_passes_nothing_else() {
        let filter = KeyFilter::new(&[Arc::new(Int64Array::from(vec![Some(-2), None, Some(70)]))]);
        let passed = filter.evaluate(&array(-200..200));
        assert_eq!(passed.set_indices().collect::<Vec<_>>(), [198, 270]);
    }
}
