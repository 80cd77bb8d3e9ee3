//! A segment shard's id says which equal part of the hash space it is, so it stays true when the
//! shard count changes.

use std::ops::RangeInclusive;

use super::ShardId;

pub const MAX_SHARDS: u32 = 1024;
/// An id is the shard count times this, plus the shard's position from 1.
const RADIX: u64 = 10_000;

impl ShardId {
    /// The segment at `position`, from 0, among `count` segments.
    pub(crate) fn segment(position: u64, count: u32) -> Self {
        Self(u64::from(count) * RADIX + position + 1)
    }

    /// Among `count` segments, the one that has this hash.
    pub(crate) fn containing(hash: u32, count: u32) -> Self {
        let position = ((u64::from(hash) + 1) * u64::from(count) - 1) >> 32;
        Self::segment(position, count)
    }

    /// The hashes of the rows that belong to the shard, or `None` for the replica.
    pub fn hashes(self) -> Option<RangeInclusive<u32>> {
        let count = self.0 / RADIX;
        if count == 0 {
            return None;
        }
        let position = self.0 % RADIX - 1;
        let first = (position << 32) / count;
        let end = ((position + 1) << 32) / count;
        Some(first as u32..=(end - 1) as u32)
    }

    /// Whether two segments, perhaps of different shard counts, have a hash in common.
    pub fn overlaps(self, other: Self) -> bool {
        let (Some(left), Some(right)) = (self.hashes(), other.hashes()) else {
            return false;
        };
        left.start() <= right.end() && right.start() <= left.end()
    }

    pub fn name(self) -> String {
        if self == Self::REPLICA {
            "replica".into()
        } else {
            format!("segment{:04}", self.0 % RADIX)
        }
    }
}
