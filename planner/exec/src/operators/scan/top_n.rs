//! The filter of a scan below a sort of which only the first N rows are wanted.
//!
//! It remembers the N keys that sort first so far. The last of them is the threshold, and a row
//! whose key comes after it is dropped.

use std::ops::Bound;

use arrow::array::{Array, ArrayRef, BooleanArray, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use arrow::compute::{SortOptions, concat, filter, sort_limit};
use covey_sql::error::Result;
use covey_storage::container::compact;
use covey_storage::ids::ColumnId;
use covey_storage::values::{Key, Predicate};
use serde::{Deserialize, Serialize};

use crate::operators::bits::mask_of_true;

/// This describes a top-N sort by its first key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopN {
    /// The sort keeps this many rows, which is at least 1.
    pub count: usize,
    pub column: ColumnId,
    pub descends: bool,
    pub nulls_first: bool,
}

pub(super) struct TopNFilter {
    sort: TopN,
    /// These are the keys that sort first so far, in order.
    top_keys: Option<ArrayRef>,
}

impl TopNFilter {
    pub(super) fn new(sort: TopN) -> Self {
        Self {
            sort,
            top_keys: None,
        }
    }

    pub(super) fn column(&self) -> ColumnId {
        self.sort.column
    }

    fn options(&self) -> SortOptions {
        SortOptions {
            descending: self.sort.descends,
            nulls_first: self.sort.nulls_first,
        }
    }

    /// Gives the threshold as an array of one key, once N keys have been seen.
    fn threshold(&self) -> Option<ArrayRef> {
        let top_keys = self.top_keys.as_ref()?;
        if top_keys.len() < self.sort.count {
            return None;
        }
        Some(top_keys.slice(self.sort.count - 1, 1))
    }

    pub(super) fn has_threshold(&self) -> bool {
        self.threshold().is_some()
    }

    /// Makes a mask of the keys that do not come after the threshold. A tie passes, since a later
    /// key of the sort may put it first.
    pub(super) fn evaluate(&self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let Some(threshold) = self.threshold() else {
            return Ok(BooleanBuffer::new_set(keys.len()));
        };
        let passed_values = if threshold.is_valid(0) {
            let compare = if self.sort.descends { gt_eq } else { lt_eq };
            mask_of_true(&compare(keys, &Scalar::new(threshold))?)
        } else if self.sort.nulls_first {
            BooleanBuffer::new_unset(keys.len())
        } else {
            return Ok(BooleanBuffer::new_set(keys.len()));
        };
        match keys.nulls() {
            Some(nulls) if self.sort.nulls_first => Ok(&passed_values | &!nulls.inner()),
            _ => Ok(passed_values),
        }
    }

    /// Takes in the keys of rows that have passed every other filter, and then evaluates them
    /// against the new threshold.
    pub(super) fn update(&mut self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let passed = self.evaluate(keys)?;
        if passed.count_set_bits() == 0 {
            return Ok(passed);
        }
        let mut candidates = filter(keys, &BooleanArray::new(passed, None))?;
        if let Some(top_keys) = &self.top_keys {
            candidates = concat(&[top_keys.as_ref(), candidates.as_ref()])?;
        }
        let top_keys = sort_limit(&candidates, Some(self.options()), Some(self.sort.count))?;
        self.top_keys = Some(compact(top_keys));
        self.evaluate(keys)
    }

    /// Gives the predicate that a chunk's bounds must allow for any of its rows to pass.
    pub(super) fn predicate(&self) -> Option<Predicate> {
        let column = self.sort.column;
        let threshold = Bound::Included(Key::of(&self.threshold()?, 0)?);
        let (low, high) = if self.sort.descends {
            (threshold, Bound::Unbounded)
        } else {
            (Bound::Unbounded, threshold)
        };
        let mut alternatives = Vec::new();
        if self.sort.nulls_first {
            alternatives.push(Predicate::IsNull(column));
        }
        alternatives.push(Predicate::Within { column, low, high });
        Some(Predicate::Any(alternatives))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int32Array;
    use proptest::prelude::*;

    use super::*;
    use crate::operators::samples::check_property;

    fn sorts() -> impl Strategy<Value = TopN> {
        let cases = (1..12_usize, any::<bool>(), any::<bool>());
        cases.prop_map(|(count, descends, nulls_first)| TopN {
            count,
            column: ColumnId(1),
            descends,
            nulls_first,
        })
    }

    fn array(keys: Vec<Option<i32>>) -> ArrayRef {
        Arc::new(Int32Array::from(keys))
    }

    #[test]
    fn it_keeps_what_a_sort_puts_first_and_all_that_tie() {
        let chunk = prop::collection::vec(prop::option::of(0..20), 0..30);
        let chunks = prop::collection::vec(chunk, 1..6);
        check_property(256, (chunks, sorts()), |(chunks, sort)| {
            let mut top_n = TopNFilter::new(sort);
            let all_keys = array(chunks.concat());
            let top_keys = sort_limit(&all_keys, Some(top_n.options()), Some(sort.count))?;
            let top_keys: Vec<_> = Int32Array::from(top_keys.to_data()).iter().collect();
            for keys in chunks {
                let passed = top_n.update(&array(keys.clone()))?;
                for (key, has_passed) in keys.iter().zip(&passed) {
                    prop_assert!(has_passed || !top_keys.contains(key));
                }
            }
            Ok(())
        });
    }
}
