//! A segment shard's id says which equal part of the hash space it is, so it stays true when the shard count changes.

use std::ops::RangeInclusive;

use crate::ids::ShardId;

pub const MAX_SHARDS: u32 = 1024;
/// An id is the shard count times this, plus the shard's position from 1.
const RADIX: u64 = 10_000;

impl ShardId {
    pub(crate) fn segment(position: u64, count: u32) -> Self {
        Self(u64::from(count) * RADIX + position + 1)
    }

    /// Among `count` segments, the one that has this hash.
    pub(crate) fn containing(hash: u32, count: u32) -> Self {
        Self::segment(((u64::from(hash) + 1) * u64::from(count) - 1) >> 32, count)
    }

    /// `None` for the replica.
    pub fn hashes(self) -> Option<RangeInclusive<u32>> {
        let (count, end) = (self.0 / RADIX, self.0 % RADIX);
        let start = |position: u64| (position << 32) / count;
        (count > 0).then(|| start(end - 1) as u32..=(start(end) - 1) as u32)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.hashes()
            .zip(other.hashes())
            .is_some_and(|(a, b)| a.start() <= b.end() && b.start() <= a.end())
    }

    pub fn name(self) -> String {
        if self == Self::REPLICA {
            "replica".into()
        } else {
            format!("segment{:04}", self.0 % RADIX)
        }
    }
}
