//! Containers: immutable, sorted runs of one projection's rows in one shard and partition.
//!
//! The lasting form is Parquet, in communal storage. The depot holds the same rows in the same
//! order as Vortex, which scans faster. A *chunk* is a run of rows, and a *block* is one column of
//! a chunk. Neither format checks its bytes, so we keep a checksum for each block, and verify
//! before decoding.
//!
//! The rows of a small commit are a container too, but lie unsorted in its log entry until they are
//! merged.

mod arrays;
mod block;
mod budget;
mod chunk_by_chunk;
mod chunker;
mod encoder;
mod files;
mod index;
mod merge;
#[cfg(test)]
mod nested_tests;
mod parquet;
mod part;
mod paths;
mod reader;
mod special_values;
mod stored;
mod stream;
#[cfg(test)]
mod tests;
mod vortex;
mod writer;

use crate::catalog::container::Body;
use crate::ids::ColumnId;

pub use self::arrays::{SORT_OPTIONS, compact, compact_rows};
pub use self::block::{Block, Dictionary, Selection};
pub use self::budget::Budget;
pub use self::files::Containers;
pub use self::index::Chunk;
pub(crate) use self::merge::{input_bytes, merge};
pub(crate) use self::parquet::read_verified;
pub use self::part::Part;
pub use self::paths::ColumnPath;
pub use self::reader::{ContainerReader, ReadBytes};
pub use self::writer::{LoadWriter, encoded_bytes};
pub use crate::catalog::container::{Container, ContainerFile, Loaded, Slice};
pub use crate::values::size::Size;

/// The name of a column in a container. Columns are stored by id, so that renaming one rewrites
/// nothing.
fn stored_name(column: ColumnId) -> String {
    format!("c{column}")
}
