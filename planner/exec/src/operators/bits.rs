//! A verdict for each row, as one bit. These loops use the best instructions that the processor has.

use arrow::buffer::BooleanBuffer;
use fearless_simd::{Level, dispatch};

/// Multiplying eight bytes that are each 0 or 1 by this gathers them in the top byte.
const GATHERER: u64 = 0x0102_0408_1020_4080;

/// Every value is tested, so the test should have no branch.
pub(super) fn verdicts<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let (whole, rest) = values.as_chunks::<64>();
    let mut words = Vec::with_capacity(whole.len() + 1);
    dispatch!(Level::new(), _ => {
        for values in whole {
            let mut bytes = [0; 64];
            for place in 0..64 {
                bytes[place] = u8::from(test(values[place]));
            }
            let mut word = [0; 8];
            for (bits, &eight) in word.iter_mut().zip(bytes.as_chunks().0) {
                *bits = (u64::from_le_bytes(eight).wrapping_mul(GATHERER) >> 56) as u8;
            }
            words.push(u64::from_le_bytes(word));
        }
    });
    words.push(
        rest.iter()
            .rev()
            .fold(0, |word, &value| word << 1 | u64::from(test(value))),
    );
    BooleanBuffer::new(words.into(), 0, values.len())
}

/// `passed` has a verdict for each of the bits that are set in `rows`. Clears those that did not pass.
pub(super) fn narrowed(rows: &BooleanBuffer, passed: &BooleanBuffer) -> BooleanBuffer {
    let (passed, mut taken): (Vec<u64>, _) =
        (passed.bit_chunks().iter_padded().chain([0, 0]).collect(), 0);
    let mut words: Vec<u64> = rows.bit_chunks().iter_padded().collect();
    dispatch!(Level::new(), _ => {
        for word in &mut words {
            let next = u128::from(passed[taken / 64]) | u128::from(passed[taken / 64 + 1]) << 64;
            let (mut left, mut verdicts) = (std::mem::take(word), (next >> (taken % 64)) as u64);
            taken += left.count_ones() as usize;
            while left != 0 {
                *word |= (verdicts & 1) << left.trailing_zeros();
                (left, verdicts) = (left & (left - 1), verdicts >> 1);
            }
        }
    });
    BooleanBuffer::new(words.into(), 0, rows.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn two_tests_in_turn_pass_the_values_that_pass_both(values in prop::collection::vec(any::<u8>(), 0..400), least: u8) {
            let kept: Vec<_> = values.iter().copied().filter(|&value| value >= least).collect();
            let both = narrowed(&verdicts(&values, |value| value >= least), &verdicts(&kept, |value| value % 3 == 0));
            prop_assert!(both.iter().eq(values.iter().map(|&value| value >= least && value % 3 == 0)));
        }
    }
}
