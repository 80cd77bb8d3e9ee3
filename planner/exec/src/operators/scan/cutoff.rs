//! For a sort of which only the first rows are wanted: drops those that come after as many others.

use std::ops::Bound;

use arrow::array::{Array, ArrayRef, BooleanArray, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use arrow::compute::{SortOptions, concat, filter, sort_limit};
use covey_sql::error::Result;
use covey_storage::container::compact;
use covey_storage::ids::ColumnId;
use covey_storage::values::{Condition, Key};
use serde::{Deserialize, Serialize};

use crate::operators::truths;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    /// At least 1.
    pub count: usize,
    /// The column that is the sort's first key.
    pub column: ColumnId,
    pub descends: bool,
    pub nulls_first: bool,
}

pub(super) struct Cutoff {
    pub(super) wanted: Wanted,
    /// The first keys so far, in order.
    first: Option<ArrayRef>,
}

impl Cutoff {
    pub(super) fn new(wanted: Wanted) -> Self {
        Self {
            wanted,
            first: None,
        }
    }

    fn options(&self) -> SortOptions {
        SortOptions {
            descending: self.wanted.descends,
            nulls_first: self.wanted.nulls_first,
        }
    }

    fn full(&self) -> Option<&ArrayRef> {
        self.first
            .as_ref()
            .filter(|first| first.len() == self.wanted.count)
    }

    /// A tie is kept, since a later key may put it first.
    pub(super) fn are_in_time(&self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let Some(first) = self.full() else {
            return Ok(BooleanBuffer::new_set(keys.len()));
        };
        let (
            last,
            Wanted {
                descends,
                nulls_first,
                ..
            },
        ) = (first.slice(first.len() - 1, 1), self.wanted);
        let by_value = match last.is_null(0) {
            true if nulls_first => BooleanBuffer::new_unset(keys.len()),
            true => return Ok(BooleanBuffer::new_set(keys.len())),
            false => truths(&if descends { gt_eq } else { lt_eq }(
                keys,
                &Scalar::new(last),
            )?),
        };
        Ok(keys
            .nulls()
            .filter(|_| nulls_first)
            .map_or(by_value.clone(), |nulls| &by_value | &!nulls.inner()))
    }

    pub(super) fn is_full(&self) -> bool {
        self.full().is_some()
    }

    /// Takes the keys of rows that have passed every test, and says which of those may be wanted.
    pub(super) fn sift(&mut self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let passed = self.are_in_time(keys)?;
        if passed.count_set_bits() == 0 {
            return Ok(passed);
        }
        let new = filter(keys, &BooleanArray::new(passed, None))?;
        let all = concat(
            &self
                .first
                .iter()
                .chain([&new])
                .map(AsRef::as_ref)
                .collect::<Vec<_>>(),
        )?;
        self.first = Some(compact(sort_limit(
            &all,
            Some(self.options()),
            Some(self.wanted.count),
        )?));
        self.are_in_time(keys)
    }

    /// What the bounds of a chunk must allow.
    pub(super) fn condition(&self) -> Option<Condition> {
        let (column, last) = (
            self.wanted.column,
            Bound::Included(Key::of(self.full()?, self.wanted.count - 1)?),
        );
        let (low, high) = if self.wanted.descends {
            (last, Bound::Unbounded)
        } else {
            (Bound::Unbounded, last)
        };
        let nulls = self.wanted.nulls_first.then_some(Condition::IsNull(column));
        Some(Condition::Any(
            nulls
                .into_iter()
                .chain([Condition::Within { column, low, high }])
                .collect(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int32Array;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_keeps_what_a_sort_puts_first_and_all_that_tie(
            chunks in prop::collection::vec(prop::collection::vec(prop::option::of(0..20), 0..30), 1..6),
            count in 1..12_usize,
            (descends, nulls_first) in any::<(bool, bool)>(),
        ) {
            let mut cutoff = Cutoff::new(Wanted { count, column: ColumnId(1), descends, nulls_first });
            let array = |keys: Vec<Option<i32>>| Arc::new(Int32Array::from(keys)) as ArrayRef;
            let first = sort_limit(&array(chunks.concat()), Some(cutoff.options()), Some(count)).unwrap();
            let first: Vec<_> = Int32Array::from(first.to_data()).iter().collect();
            for keys in chunks {
                let kept = cutoff.sift(&array(keys.clone())).unwrap();
                prop_assert!(keys.iter().zip(&kept).all(|(key, is_kept)| is_kept || !first.contains(key)));
            }
        }
    }
}
