//! Identifiers. None is ever reused.

pub(crate) mod shard;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

/// A position in the commit log. The first entry is 1.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Version(pub u64);

/// A step in the history of the rows. Each commit that changes data closes one epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Epoch(pub u64);

/// Names a member of the cluster, across its restarts.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId(pub u64);

/// Names one run of one node. Each start takes the next number in the database.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Incarnation(pub u64);

/// Names the replica shard, or a segment of the hash space.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ShardId(pub u64);

/// Names a role, a database, a schema, a relation or a projection.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ObjectId(pub u64);

/// Names a column within its table, whatever the column is called.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ColumnId(pub u32);

/// Names a container.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct StorageId(pub u64);

macro_rules! display_as_number {
    ($id:ident) => {
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

display_as_number!(Version);
display_as_number!(Epoch);
display_as_number!(NodeId);
display_as_number!(Incarnation);
display_as_number!(ShardId);
display_as_number!(ObjectId);
display_as_number!(ColumnId);
display_as_number!(StorageId);

impl ShardId {
    /// The shard of unsegmented data, to which every node subscribes.
    pub const REPLICA: Self = Self(0);
}

impl Epoch {
    /// An epoch that is later than any other.
    pub const LAST: Self = Self(u64::MAX);
}

impl ObjectId {
    /// The parent of the databases.
    pub const ROOT: Self = Self(0);
    /// The parent of the roles.
    pub const ROLES: Self = Self(u64::MAX);
    /// The parent of the resource pools.
    pub const POOLS: Self = Self(u64::MAX - 1);
}

/// The hidden columns.
impl ColumnId {
    /// The column of row ids. An id names one version of a row, in whichever container it is.
    pub(crate) const ROW: Self = Self(0);
    /// The epoch in which the row was added.
    pub(crate) const EPOCH: Self = Self(u32::MAX);
    /// The id of the container in which a scan found the row.
    pub(crate) const CONTAINER: Self = Self(u32::MAX - 1);
    /// The value of the partition expression, which only a container's bounds have.
    pub const PARTITION: Self = Self(u32::MAX - 2);
    /// A projection's computed columns count from here.
    pub const FIRST_COMPUTED: Self = Self(1 << 31);
    /// The paths in `jsonb` columns that one scan reads count from here. No file has these ids.
    pub const FIRST_PATH: Self = Self(3 << 30);
}

/// Hands out ids with no commit, so that files can be written before their log entry.
/// The incarnation in the high bits keeps processes apart.
#[derive(Debug)]
pub struct IdSource {
    /// The counter that objects and containers share.
    next_id: AtomicU64,
    next_row: AtomicU64,
}

impl IdSource {
    const COUNTER_BITS: u32 = 43;

    pub(crate) fn new(incarnation: Incarnation) -> Self {
        let first = incarnation.0 << Self::COUNTER_BITS;
        Self {
            next_id: first.into(),
            next_row: first.into(),
        }
    }

    pub fn object(&self) -> ObjectId {
        ObjectId(self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn storage(&self) -> StorageId {
        StorageId(self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    /// Reserves `count` consecutive row ids, and returns the first.
    pub(crate) fn rows(&self, count: usize) -> u64 {
        self.next_row.fetch_add(count as u64, Ordering::Relaxed)
    }
}
