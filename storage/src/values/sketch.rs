use std::collections::BTreeSet;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::shards::hash_rows;

/// The standard error is about one over the root of this.
const KEPT_HASHES: usize = 256;

/// Estimates a column's distinct values from the least of their hashes. Exact for a few values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DistinctSketch(BTreeSet<u32>);

impl DistinctSketch {
    pub(crate) fn of(array: &ArrayRef) -> Result<Self> {
        // With few values every hash is low enough to be kept, and looking each one up would be slow.
        let (mut sketch, mut recent) = (Self::default(), [None; 4 * KEPT_HASHES]);
        let is_new = |&hash: &u32| recent[hash as usize % recent.len()].replace(hash) != Some(hash);
        sketch.extend(
            hash_rows(std::slice::from_ref(array))?
                .into_iter()
                .filter(is_new),
        );
        Ok(sketch)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.extend(other.0.iter().copied());
    }

    /// Whether merging the other would change nothing.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let ceiling = self
            .0
            .last()
            .filter(|_| self.0.len() == KEPT_HASHES)
            .copied()
            .unwrap_or(u32::MAX);
        other.0.range(..=ceiling).all(|hash| self.0.contains(hash))
    }

    fn extend(&mut self, hashes: impl IntoIterator<Item = u32>) {
        let mut ceiling = u32::MAX;
        for hash in hashes {
            if hash <= ceiling && self.0.insert(hash) && self.0.len() > KEPT_HASHES {
                ceiling = self.0.pop_last().unwrap_or(ceiling);
            }
        }
    }

    pub fn estimate(&self) -> f64 {
        match self.0.last() {
            Some(&last) if self.0.len() == KEPT_HASHES => {
                (KEPT_HASHES - 1) as f64 * f64::from(u32::MAX) / f64::from(last)
            }
            _ => self.0.len() as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    fn sketch(values: std::ops::Range<i64>) -> DistinctSketch {
        DistinctSketch::of(&(Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)).unwrap()
    }

    #[test]
    fn merged_sketches_count_shared_values_once() {
        let mut merged = sketch(0..60_000);
        merged.merge(&sketch(40_000..100_000));
        assert!(
            (merged.estimate() / 100_000.0 - 1.0).abs() < 0.2,
            "{}",
            merged.estimate()
        );
        assert_eq!(sketch(0..25).estimate(), 25.0);
    }
}
