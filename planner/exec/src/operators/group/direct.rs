//! Remembers the groups of integer keys that lie close together, so that they need no hashing.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;
use itertools::Itertools;

use crate::operators::integers::{is_integer, to_int64};

/// A longer index would outgrow the processor's nearer caches.
const MAX_LENGTH: usize = 1 << 14;
/// Fewer rows than this would not repay the making of an index.
const MIN_ROWS: usize = 1024;
const UNKNOWN: u32 = u32::MAX;

/// A group for each key of a range, as far as the hash table has told of them.
#[derive(Default)]
pub(super) struct DirectIndex {
    first_key: i64,
    groups: Vec<u32>,
}

impl DirectIndex {
    /// Gives the one key of each row, if an index could serve a table with this many groups.
    pub(super) fn integer_keys(keys: &[ArrayRef], group_count: usize) -> Option<ScalarBuffer<i64>> {
        let [key] = keys else {
            return None;
        };
        let is_suitable = is_integer(key.data_type())
            && key.null_count() == 0
            && key.len() >= MIN_ROWS
            && group_count <= MAX_LENGTH;
        is_suitable.then(|| to_int64(key).values().clone())
    }

    fn offset(&self, key: i64) -> usize {
        key.wrapping_sub(self.first_key) as usize
    }

    /// Gives the group of each key, if all of them are known.
    pub(super) fn look_up(&self, keys: &[i64]) -> Option<Vec<usize>> {
        if self.groups.is_empty() {
            return None;
        }
        let group_of = |&key| *self.groups.get(self.offset(key)).unwrap_or(&UNKNOWN) as usize;
        let groups: Vec<_> = keys.iter().map(group_of).collect();
        (!groups.contains(&(UNKNOWN as usize))).then_some(groups)
    }

    /// Records the group of each key. If some lie outside its range, the index moves there.
    pub(super) fn learn(&mut self, keys: &[i64], groups: &[usize]) {
        let Some((&min, &max)) = keys.iter().minmax().into_option() else {
            return;
        };
        if self.offset(min).max(self.offset(max)) >= self.groups.len() {
            self.groups.clear();
            let Some(spare) = (MAX_LENGTH as u64 - 1).checked_sub(max.abs_diff(min)) else {
                return;
            };
            self.first_key = min.wrapping_sub_unsigned(spare / 2);
            self.groups.resize(MAX_LENGTH, UNKNOWN);
        }
        for (&key, &group) in keys.iter().zip(groups) {
            let offset = self.offset(key);
            if let Some(known) = self.groups.get_mut(offset) {
                *known = group as u32;
            }
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.groups.capacity() * size_of::<u32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_were_learnt_are_found() {
        for base in [0, i64::MIN, i64::MAX - 9] {
            let mut index = DirectIndex::default();
            index.learn(&[base + 9, base], &[0, 1]);
            assert_eq!(index.look_up(&[base, base + 9]), Some(vec![1, 0]));
            assert_eq!(index.look_up(&[base, base + 1]), None);
            assert_eq!(index.look_up(&[base ^ 1 << 40]), None);
        }
    }

    #[test]
    fn keys_that_lie_far_apart_are_not_kept() {
        let mut index = DirectIndex::default();
        index.learn(&[0, 1 << 20], &[0, 1]);
        assert_eq!(index.look_up(&[0]), None);
    }
}
