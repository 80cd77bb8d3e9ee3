//! A k-minimum-values sketch, which estimates how many distinct values a column has.

use std::collections::BTreeSet;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::fingerprints;
use super::hash::hash_rows;
use crate::Result;

/// How many hashes a sketch keeps. Its standard error is about one over the root of this.
const KEPT_HASHES: usize = 256;

/// The smallest hashes of a column's values. The estimate from them is exact for a few values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DistinctSketch(BTreeSet<u32>);

impl DistinctSketch {
    pub(crate) fn of(array: &ArrayRef) -> Result<Self> {
        let mut hashes = hashes_of(array)?;
        // With few values every hash is low enough to be kept, and looking each one up would be
        // slow. So a small direct-mapped cache drops most repeats first.
        let mut recent = [None; 4 * KEPT_HASHES];
        hashes.retain(|&hash| {
            let evicted = recent[hash as usize % recent.len()].replace(hash);
            evicted != Some(hash)
        });
        let mut sketch = Self::default();
        sketch.extend(hashes);
        Ok(sketch)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.extend(other.0.iter().copied());
    }

    /// Whether merging the other sketch into this one would change nothing.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let ceiling = self.ceiling().unwrap_or(u32::MAX);
        other.0.range(..=ceiling).all(|hash| self.0.contains(hash))
    }

    /// The largest hash of a sketch that is full.
    fn ceiling(&self) -> Option<u32> {
        if self.0.len() < KEPT_HASHES {
            return None;
        }
        self.0.last().copied()
    }

    fn extend(&mut self, hashes: impl IntoIterator<Item = u32>) {
        let mut ceiling = u32::MAX;
        for hash in hashes {
            if hash > ceiling {
                continue;
            }
            self.0.insert(hash);
            if self.0.len() > KEPT_HASHES {
                ceiling = self.0.pop_last().unwrap_or(ceiling);
            }
        }
    }

    pub fn estimate(&self) -> f64 {
        match self.ceiling() {
            Some(ceiling) => (KEPT_HASHES - 1) as f64 * f64::from(u32::MAX) / f64::from(ceiling),
            None => self.0.len() as f64,
        }
    }
}

/// The segmentation hash of an array is of its text, which would be slow to make.
fn hashes_of(column: &ArrayRef) -> Result<Vec<u32>> {
    let columns = std::slice::from_ref(column);
    if !column.data_type().is_nested() {
        return hash_rows(columns);
    }
    let fingerprints = fingerprints(columns, true)?.into_iter().flatten();
    Ok(fingerprints.map(|wide| wide as u32).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    fn sketch(values: std::ops::Range<i64>) -> DistinctSketch {
        let array: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
        DistinctSketch::of(&array).unwrap()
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
