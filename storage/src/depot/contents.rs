//! What a depot holds, and what it gives up to make room.
//!
//! The least recently used files go first. But those that have been read more than once are spared
//! by files that have not, so that one pass over much data does not flush what is in daily use.
//! Pinned files never go.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::ids::StorageId;

/// How many quarters of the capacity may hold files that are spared for having been read again. New
/// ones must be able to get in.
const SPARED_QUARTERS: u64 = 3;
const REMEMBERED_MISSES: usize = 100_000;

/// How a file came to be in the depot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Load,
    Mergeout,
    Peer,
    Communal,
    Restart,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DepotFile {
    pub id: StorageId,
    pub size_bytes: u64,
    pub access_count: u64,
    pub last_access: SystemTime,
    pub source: Source,
    pub is_pinned: bool,
}

/// A file on its way in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(crate) source: Source,
    /// The file may displace only files that were last used before this time.
    pub(crate) displaces_before: SystemTime,
}

impl Arrival {
    pub(crate) fn new(source: Source) -> Self {
        Self {
            source,
            displaces_before: SystemTime::now(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) capacity_bytes: u64,
    pub(super) used_bytes: u64,
    pub(super) files: HashMap<StorageId, DepotFile>,
    /// The pinned files, including those that have yet to come.
    pub(super) pinned: HashSet<StorageId>,
    /// How often each absent file has been asked for.
    pub(super) misses: HashMap<StorageId, u64>,
    /// The misses that no one has yet tried to fill.
    pub(super) unfilled: HashSet<StorageId>,
}

impl Contents {
    /// Records a use of a file. Returns false if that is a miss.
    pub(super) fn access(&mut self, id: StorageId) -> bool {
        if let Some(file) = self.files.get_mut(&id) {
            file.access_count += 1;
            file.last_access = SystemTime::now();
            return true;
        }
        if self.misses.len() >= REMEMBERED_MISSES {
            self.misses.clear();
        }
        *self.misses.entry(id).or_default() += 1;
        self.unfilled.insert(id);
        false
    }

    pub(super) fn pin_only(&mut self, ids: HashSet<StorageId>) {
        for file in self.files.values_mut() {
            file.is_pinned = ids.contains(&file.id);
        }
        self.pinned = ids;
    }

    pub(super) fn has_missed_again(&self, id: StorageId) -> bool {
        self.misses.get(&id).is_some_and(|&count| count > 1)
    }

    /// The files to drop so that another fits. `None` means that it stays out, and scans read
    /// around the depot.
    pub(super) fn plan_eviction(
        &self,
        id: StorageId,
        size_bytes: u64,
        arrival: Arrival,
    ) -> Option<Vec<StorageId>> {
        let mut lacking_bytes = (self.used_bytes + size_bytes).saturating_sub(self.capacity_bytes);
        if lacking_bytes == 0 {
            return Some(Vec::new());
        }
        let is_pinned = self.pinned.contains(&id);
        let may_displace_hot = is_pinned || self.has_missed_again(id);
        let mut candidates = self
            .eviction_order(may_displace_hot)
            .into_iter()
            .filter(|file| is_pinned || file.last_access < arrival.displaces_before);
        let mut victims = Vec::new();
        while lacking_bytes > 0 {
            let file = candidates.next()?;
            lacking_bytes = lacking_bytes.saturating_sub(file.size_bytes);
            victims.push(file.id);
        }
        Some(victims)
    }

    /// The files that may go, in the order in which they would. Those that are spared for having
    /// been read again come last, if at all.
    fn eviction_order(&self, includes_hot: bool) -> Vec<&DepotFile> {
        let max_hot_bytes = self.capacity_bytes / 4 * SPARED_QUARTERS;
        let unpinned = self.files.values().filter(|file| !file.is_pinned);
        let mut hot_bytes = 0;
        let mut hot = Vec::new();
        let mut order = Vec::new();
        for file in unpinned.sorted_by_key(|file| Reverse(file.last_access)) {
            let was_read_again = file.access_count > 1;
            if was_read_again {
                hot_bytes += file.size_bytes;
            }
            if was_read_again && hot_bytes <= max_hot_bytes {
                hot.push(file);
            } else {
                order.push(file);
            }
        }
        order.reverse();
        if includes_hot {
            order.extend(hot.into_iter().rev());
        }
        order
    }

    pub(super) fn insert(
        &mut self,
        id: StorageId,
        size_bytes: u64,
        source: Source,
        last_access: SystemTime,
    ) {
        let access_count = self.misses.remove(&id).unwrap_or(0);
        self.remove(id);
        self.used_bytes += size_bytes;
        let is_pinned = self.pinned.contains(&id);
        self.files.insert(
            id,
            DepotFile {
                id,
                size_bytes,
                access_count,
                last_access,
                source,
                is_pinned,
            },
        );
    }

    /// Forgets a file. Returns false if the depot did not have it.
    pub(super) fn remove(&mut self, id: StorageId) -> bool {
        let Some(file) = self.files.remove(&id) else {
            return false;
        };
        self.used_bytes -= file.size_bytes;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// A full depot, with files 1 to 4 of 25 bytes, of which 1 was used longest ago.
    fn full(access_counts: [u64; 4]) -> Contents {
        let mut contents = Contents {
            capacity_bytes: 100,
            ..Contents::default()
        };
        for (id, count) in (1..).zip(access_counts) {
            contents.misses.insert(StorageId(id), count);
            contents.insert(
                StorageId(id),
                25,
                Source::Load,
                SystemTime::UNIX_EPOCH + Duration::from_secs(id),
            );
        }
        contents
    }

    fn victims(contents: &Contents, size_bytes: u64) -> Option<Vec<u64>> {
        let victims =
            contents.plan_eviction(StorageId(9), size_bytes, Arrival::new(Source::Communal))?;
        Some(victims.into_iter().map(|id| id.0).collect())
    }

    #[test]
    fn the_least_recently_used_go_first_unless_they_are_pinned() {
        let mut contents = full([1; 4]);
        assert_eq!(victims(&contents, 30), Some(vec![1, 2]));
        contents.pin_only([StorageId(1)].into());
        assert_eq!(victims(&contents, 30), Some(vec![2, 3]));
        assert_eq!(victims(&contents, 76), None);
    }

    #[test]
    fn files_that_were_read_again_yield_only_to_one_that_was_too() {
        let mut contents = full([2, 2, 1, 0]);
        assert_eq!(victims(&contents, 50), Some(vec![3, 4]));
        assert_eq!(victims(&contents, 51), None);
        contents.misses.insert(StorageId(9), 2);
        assert_eq!(victims(&contents, 51), Some(vec![3, 4, 1]));
    }

    #[test]
    fn a_depot_full_of_files_that_were_read_again_still_takes_new_ones() {
        assert_eq!(victims(&full([2; 4]), 25), Some(vec![1]));
    }
}
