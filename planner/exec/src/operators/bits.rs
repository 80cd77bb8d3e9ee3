//! Masks, which have one bit for each row that says whether it passes a filter.
//!
//! The loops are compiled for several instruction sets, and run in the best that the processor has.
//! `dispatch!` can do that only for code that is inlined into it.

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;
use fearless_simd::{Level, dispatch};

/// Multiplying eight bytes that are each 0 or 1 by this gathers them as the bits of the top byte.
const GATHER_MULTIPLIER: u64 = 0x0102_0408_1020_4080;

/// Makes a mask of the values that are true, and neither false nor NULL.
pub(super) fn mask_of_true(values: &BooleanArray) -> BooleanBuffer {
    match values.nulls() {
        Some(nulls) => nulls.inner() & values.values(),
        None => values.values().clone(),
    }
}

/// Makes a mask of the values for which the predicate holds. The predicate should have no branch,
/// so that the loop can be vectorized.
pub(super) fn mask_where<T: Copy>(values: &[T], predicate: impl Fn(T) -> bool) -> BooleanBuffer {
    let (chunks, rest) = values.as_chunks::<64>();
    let mut words = Vec::with_capacity(chunks.len() + 1);
    dispatch!(Level::new(), _ => push_words(&mut words, chunks, &predicate));
    let mut last_word = 0;
    for &value in rest.iter().rev() {
        last_word = last_word << 1 | u64::from(predicate(value));
    }
    words.push(last_word);
    BooleanBuffer::new(words.into(), 0, values.len())
}

#[inline(always)]
fn push_words<T: Copy>(words: &mut Vec<u64>, chunks: &[[T; 64]], predicate: &impl Fn(T) -> bool) {
    for chunk in chunks {
        let mut bytes = [0; 64];
        for index in 0..64 {
            bytes[index] = u8::from(predicate(chunk[index]));
        }
        let mut word = [0; 8];
        for (bits, &eight) in word.iter_mut().zip(bytes.as_chunks().0) {
            *bits = (u64::from_le_bytes(eight).wrapping_mul(GATHER_MULTIPLIER) >> 56) as u8;
        }
        words.push(u64::from_le_bytes(word));
    }
}

/// Narrows a mask by a second one, `passed`, which has a bit for each row that the first selects.
pub(super) fn narrow_mask(selected: &BooleanBuffer, passed: &BooleanBuffer) -> BooleanBuffer {
    // With the padding, two words can be read at any position.
    let passed: Vec<u64> = passed.bit_chunks().iter_padded().chain([0, 0]).collect();
    let mut words: Vec<u64> = selected.bit_chunks().iter_padded().collect();
    dispatch!(Level::new(), _ => deposit_bits(&mut words, &passed));
    BooleanBuffer::new(words.into(), 0, selected.len())
}

/// Replaces each set bit of `words` with the next bit of `source`.
#[inline(always)]
fn deposit_bits(words: &mut [u64], source: &[u64]) {
    let mut position = 0;
    for word in words {
        let low = u128::from(source[position / 64]);
        let high = u128::from(source[position / 64 + 1]);
        let mut next_bits = ((low | high << 64) >> (position % 64)) as u64;
        let mut unfilled = std::mem::take(word);
        position += unfilled.count_ones() as usize;
        while unfilled != 0 {
            *word |= (next_bits & 1) << unfilled.trailing_zeros();
            unfilled &= unfilled - 1;
            next_bits >>= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;
    use crate::operators::samples::check_property;

    #[test]
    fn two_filters_in_turn_pass_the_values_that_pass_both() {
        let values = prop::collection::vec(any::<u8>(), 0..400);
        check_property(256, (values, any::<u8>()), |(values, min)| {
            let is_large = |value: u8| value >= min;
            let is_multiple = |value: u8| value.is_multiple_of(3);
            let mut large = values.clone();
            large.retain(|&value| is_large(value));

            let first = mask_where(&values, is_large);
            let both = narrow_mask(&first, &mask_where(&large, is_multiple));

            let expected = values
                .iter()
                .map(|&value| is_large(value) && is_multiple(value));
            prop_assert_eq!(both.iter().collect_vec(), expected.collect_vec());
            Ok(())
        });
    }
}
