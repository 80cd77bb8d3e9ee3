//! Containers: immutable, sorted files of one table's rows in one shard.
//!
//! The lasting form is Parquet, in communal storage. The depot holds the same rows in the same order
//! as Vortex, which scans faster. A *chunk* is a run of rows, and a *block* is one column of a chunk.
//! Neither format checks its bytes, so we keep a checksum for each block, and verify before decoding.

mod block;
mod index;
mod parquet;
mod reader;
mod stored;
#[cfg(test)]
mod tests;
pub(crate) mod vortex;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use block::{Block, Dictionary, Selection};
pub use index::Chunk;
use object_store::path::Path;
pub use reader::{ContainerReader, Containers};
use serde::{Deserialize, Serialize};
pub use writer::LoadWriter;

use crate::ids::{ColumnId, ShardId, StorageId};
use crate::values::{Bounds, DistinctSketch};

/// All that a node needs to read a container.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerFile {
    pub id: StorageId,
    pub size_bytes: u64,
    /// The tail is all that follows the last block. It holds the blocks' checksums.
    tail_offset: u64,
    tail_checksum: u32,
}

impl ContainerFile {
    fn path(&self) -> Path {
        Path::from(format!("data/{}.parquet", self.id))
    }
}

/// The catalog's record of a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub file: ContainerFile,
    pub shard: ShardId,
    pub row_count: u64,
    pub bounds: BTreeMap<ColumnId, Bounds>,
}

/// Containers that are durable, and wait for their commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loaded {
    pub(crate) containers: Vec<Arc<Container>>,
    pub(crate) sketches: BTreeMap<ColumnId, DistinctSketch>,
}

impl Loaded {
    pub fn row_count(&self) -> u64 {
        self.containers.iter().map(|container| container.row_count).sum()
    }

    pub fn merge(&mut self, other: Self) {
        self.containers.extend(other.containers);
        for (column, sketch) in &other.sketches {
            self.sketches.entry(*column).or_default().merge(sketch);
        }
    }
}
