//! Identifiers. None is ever reused.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// A position in the commit log. The first entry is 1.
    Version(u64);
    /// Each commit that changes data closes one.
    Epoch(u64);
    NodeId(u64);
    /// One run of one node. Each start takes the next number in the database.
    Incarnation(u64);
    ShardId(u64);
    /// Names a role, a database, a schema, a relation or a projection.
    ObjectId(u64);
    /// Names a column within its table, whatever the column is called.
    ColumnId(u32);
    /// Names a container.
    StorageId(u64);
}

impl ShardId {
    pub const REPLICA: Self = Self(0);
}

impl Epoch {
    /// Later than any other.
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
    /// Names one version of a row, in whichever container it is.
    pub(crate) const ROW: Self = Self(0);
    /// The epoch in which the row was added.
    pub(crate) const EPOCH: Self = Self(u32::MAX);
    pub(crate) const CONTAINER: Self = Self(u32::MAX - 1);
    /// Only a container's bounds have it.
    pub const PARTITION: Self = Self(u32::MAX - 2);
    /// A projection's computed columns count from here.
    pub const FIRST_COMPUTED: Self = Self(1 << 31);
}

/// Hands out ids with no commit, so that files can be written before their log entry.
/// The incarnation in the high bits keeps processes apart.
#[derive(Debug)]
pub struct IdSource {
    things: AtomicU64,
    rows: AtomicU64,
}

impl IdSource {
    const COUNTER_BITS: u32 = 43;

    pub(crate) fn new(incarnation: Incarnation) -> Self {
        let first = incarnation.0 << Self::COUNTER_BITS;
        Self {
            things: first.into(),
            rows: first.into(),
        }
    }

    pub fn object(&self) -> ObjectId {
        ObjectId(self.things.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn storage(&self) -> StorageId {
        StorageId(self.things.fetch_add(1, Ordering::Relaxed))
    }

    /// The first of `count` consecutive ids.
    pub(crate) fn rows(&self, count: usize) -> u64 {
        self.rows.fetch_add(count as u64, Ordering::Relaxed)
    }
}
