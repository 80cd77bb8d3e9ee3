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
    /// Counts the commits that changed data.
    Epoch(u64);
    NodeId(u64);
    /// One run of one node. Each start takes the next number in the database.
    Incarnation(u64);
    ShardId(u64);
    TableId(u64);
    /// Names a column within its table, whatever the column is called.
    ColumnId(u32);
    /// Names a container.
    StorageId(u64);
}

impl ShardId {
    pub const REPLICA: Self = Self(0);
}

/// Hands out ids with no commit, so that files can be written before their log entry.
/// The incarnation in the high bits keeps processes apart.
#[derive(Debug)]
pub struct IdSource(AtomicU64);

impl IdSource {
    const COUNTER_BITS: u32 = 40;

    pub fn new(incarnation: Incarnation) -> Self {
        Self(AtomicU64::new(incarnation.0 << Self::COUNTER_BITS))
    }

    pub fn table(&self) -> TableId {
        TableId(self.0.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn storage(&self) -> StorageId {
        StorageId(self.0.fetch_add(1, Ordering::Relaxed))
    }
}
