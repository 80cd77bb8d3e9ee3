//! Containers: immutable, sorted runs of one projection's rows in one shard and partition.
//!
//! The lasting form is Parquet, in communal storage. The depot holds the same rows in the same order
//! as Vortex, which scans faster. A *chunk* is a run of rows, and a *block* is one column of a chunk.
//! Neither format checks its bytes, so we keep a checksum for each block, and verify before decoding.
//!
//! The rows of a small commit are a container too, but lie unsorted in its log entry until they are merged.

mod block;
mod budget;
mod chunk_by_chunk;
mod files;
mod index;
mod merge;
mod parquet;
mod part;
mod reader;
mod size;
mod stored;
mod stream;
#[cfg(test)]
mod tests;
pub(crate) mod vortex;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use block::{Block, Dictionary, Selection};
pub use budget::Budget;
pub use files::Containers;
pub use index::Chunk;
pub(crate) use merge::{input_bytes, merge};
use object_store::path::Path;
pub(crate) use parquet::read_verified;
pub use part::{Part, compact};
pub use reader::ContainerReader;
use serde::{Deserialize, Serialize};
pub(crate) use size::DecodedSize;
pub use writer::{LoadWriter, SORT_OPTIONS, Size, encoded_bytes};

use crate::ids::{ColumnId, ShardId, StorageId, Version};
use crate::values::{Bounds, Condition, DistinctSketch, Key, Rows};

pub(crate) const DATA: &str = "data";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerFile {
    pub id: StorageId,
    /// The catalog that its writer held. Its name shows this, so that a cleaner knows when it can no longer commit.
    pub(crate) begun: Version,
    pub size_bytes: u64,
    /// The tail is all that follows the last block. It holds the blocks' checksums.
    tail_offset: u64,
    tail_checksum: u32,
}

impl ContainerFile {
    pub(crate) fn path(&self) -> Path {
        Path::from(format!("{DATA}/{}-{}.parquet", self.id, self.begun))
    }

    pub(crate) fn parse_path(path: &Path) -> Option<(StorageId, Version)> {
        let (id, begun) = path.filename()?.strip_suffix(".parquet")?.split_once('-')?;
        Some((StorageId(id.parse().ok()?), Version(begun.parse().ok()?)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Body {
    File(ContainerFile),
    Logged(Rows),
}

/// Rows that may share a container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slice {
    pub shard: ShardId,
    /// `None` for NULL, and for a table that is not partitioned.
    pub partition: Option<Key>,
}

impl Slice {
    /// Adds the partition to a container's bounds.
    fn bounded(&self, mut bounds: BTreeMap<ColumnId, Bounds>) -> BTreeMap<ColumnId, Bounds> {
        let only = |key: &Key| Bounds {
            range: Some((key.clone(), key.clone())),
            null_count: 0,
        };
        bounds.extend(
            self.partition
                .as_ref()
                .map(|key| (ColumnId::PARTITION, only(key))),
        );
        bounds
    }
}

/// The catalog's record of a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub id: StorageId,
    /// As it was when the container was written.
    pub shard: ShardId,
    pub row_count: u64,
    /// The id of its first row, which the others follow. `None` if it has a column of ids.
    first_row: Option<u64>,
    body: Body,
    pub bounds: BTreeMap<ColumnId, Bounds>,
    /// `None` for logged rows, and for a file of format version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decoded: Option<DecodedSize>,
}

impl Container {
    /// `None` while its rows are only in the log.
    pub fn file(&self) -> Option<ContainerFile> {
        match self.body {
            Body::File(file) => Some(file),
            Body::Logged(_) => None,
        }
    }

    pub fn partition(&self) -> Option<&Key> {
        Some(&self.bounds.get(&ColumnId::PARTITION)?.range.as_ref()?.0)
    }

    pub(crate) fn slice(&self) -> Slice {
        Slice {
            shard: self.shard,
            partition: self.partition().cloned(),
        }
    }

    pub fn may_satisfy(&self, condition: &Condition) -> bool {
        condition.may_hold(self.row_count, &|column| self.bounds.get(&column))
    }

    /// `None` if it is known only by reading the file.
    pub(crate) fn decoded_size(&self) -> Option<DecodedSize> {
        match &self.body {
            Body::File(_) => self.decoded,
            Body::Logged(Rows(rows)) => Some(DecodedSize::of(rows)),
        }
    }

    /// How much of it a log entry carries.
    pub(crate) fn logged_size(&self) -> Size {
        match &self.body {
            Body::File(_) => Size::default(),
            Body::Logged(rows) => Size::of(&rows.0),
        }
    }
}

/// Containers that wait for their commit. Their files are durable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loaded {
    pub(crate) containers: Vec<Arc<Container>>,
    pub(crate) sketches: BTreeMap<ColumnId, DistinctSketch>,
}

impl Loaded {
    pub fn row_count(&self) -> u64 {
        self.containers
            .iter()
            .map(|container| container.row_count)
            .sum()
    }

    pub fn merge(&mut self, other: Self) {
        self.containers.extend(other.containers);
        for (column, sketch) in &other.sketches {
            self.sketches.entry(*column).or_default().merge(sketch);
        }
    }
}

/// Columns are stored by id, so that renaming one rewrites nothing.
fn stored_name(column: ColumnId) -> String {
    format!("c{column}")
}
