//! What the catalog and the log record of a container.

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::ids::{ColumnId, ShardId, StorageId, Version};
use crate::values::size::{DecodedSize, Size};
use crate::values::{Bounds, DistinctSketch, Key, Predicate, Rows};

/// The folder of communal storage that holds the containers' files.
pub(crate) const DATA: &str = "data";

/// A container's Parquet file in communal storage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerFile {
    pub id: StorageId,
    /// The catalog that the file's writer held. The file's name shows this, so that a cleaner knows
    /// when it can no longer commit.
    pub(crate) begun: Version,
    pub size_bytes: u64,
    /// Where the file's tail starts. The tail is all that follows the last block, and holds the
    /// blocks' checksums.
    pub(crate) tail_offset: u64,
    pub(crate) tail_checksum: u32,
}

impl ContainerFile {
    pub(crate) fn path(&self) -> Path {
        Path::from(format!("{DATA}/{}-{}.parquet", self.id, self.begun))
    }

    /// The `id` and `begun` of the file with this path, or `None` if it is not a container's.
    pub(crate) fn parse_path(path: &Path) -> Option<(StorageId, Version)> {
        let (id, begun) = path.filename()?.strip_suffix(".parquet")?.split_once('-')?;
        Some((StorageId(id.parse().ok()?), Version(begun.parse().ok()?)))
    }
}

/// Where a container's rows are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Body {
    File(ContainerFile),
    Logged(Rows),
}

/// Rows that may share a container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slice {
    pub shard: ShardId,
    /// The value of the partition expression. `None` for NULL, and for a table that is not
    /// partitioned.
    pub partition: Option<Key>,
}

impl Slice {
    /// Adds the partition to a container's bounds.
    pub(crate) fn with_partition_bounds(
        &self,
        mut bounds: BTreeMap<ColumnId, Bounds>,
    ) -> BTreeMap<ColumnId, Bounds> {
        if let Some(key) = &self.partition {
            let partition = Bounds {
                range: Some((key.clone(), key.clone())),
                null_count: 0,
            };
            bounds.insert(ColumnId::PARTITION, partition);
        }
        bounds
    }
}

/// The catalog's record of a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub id: StorageId,
    /// The shard for which the container was written, under the shard count of that time.
    pub shard: ShardId,
    pub row_count: u64,
    /// The id of the first row, which the others follow. `None` if the container has a column of
    /// ids.
    pub(crate) first_row: Option<u64>,
    pub(crate) body: Body,
    pub bounds: BTreeMap<ColumnId, Bounds>,
    /// The size of the rows in memory. `None` for logged rows, and for a file of format version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) decoded: Option<DecodedSize>,
}

impl Container {
    /// The container's file, or `None` while its rows are only in the log.
    pub fn file(&self) -> Option<ContainerFile> {
        match self.body {
            Body::File(file) => Some(file),
            Body::Logged(_) => None,
        }
    }

    /// Whether the container is a file that format version 1 wrote.
    pub(crate) fn is_format_1_file(&self) -> bool {
        self.file().is_some() && self.decoded.is_none()
    }

    pub fn partition(&self) -> Option<&Key> {
        let (key, _) = self.bounds.get(&ColumnId::PARTITION)?.range.as_ref()?;
        Some(key)
    }

    pub(crate) fn slice(&self) -> Slice {
        Slice {
            shard: self.shard,
            partition: self.partition().cloned(),
        }
    }

    pub fn may_satisfy(&self, predicate: &Predicate) -> bool {
        predicate.may_hold(self.row_count, &|column| self.bounds.get(&column))
    }

    /// The size of the rows in memory, or `None` if only reading the file would tell.
    pub(crate) fn decoded_size(&self) -> Option<DecodedSize> {
        match &self.body {
            Body::File(_) => self.decoded,
            Body::Logged(Rows(rows)) => Some(DecodedSize::of(rows)),
        }
    }

    /// How much of the container a log entry carries.
    pub(crate) fn logged_size(&self) -> Size {
        match &self.body {
            Body::File(_) => Size::default(),
            Body::Logged(Rows(rows)) => Size::of(rows),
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
