//! A container's index: its columns, and the size and bounds of each chunk.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::special_values;
use crate::ids::ColumnId;
use crate::values::Bounds;
use crate::values::size::DecodedSize;

/// The most rows in a chunk: few enough that its decoded columns stay in the processor's cache.
/// Wide rows make shorter chunks.
pub(super) const CHUNK_ROWS: usize = 32 * 1024;

/// What either form of a container says of its rows. The two may cut them into different chunks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Index {
    pub(super) columns: Vec<ColumnId>,
    /// Those of the columns that hold `jsonb`, which a file's own types do not tell from bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) jsonb_columns: Vec<ColumnId>,
    pub(super) chunks: Vec<Chunk>,
    /// The decoded size of the largest chunk, which format version 1 does not have.
    #[serde(default)]
    pub(super) largest_chunk_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub row_count: usize,
    pub bounds: BTreeMap<ColumnId, Bounds>,
}

impl Index {
    pub(super) fn new(columns: Vec<ColumnId>) -> Self {
        Self {
            columns,
            jsonb_columns: Vec::new(),
            chunks: Vec::new(),
            largest_chunk_bytes: None,
        }
    }

    pub(super) fn with_jsonb_columns(mut self, jsonb_columns: Vec<ColumnId>) -> Self {
        self.jsonb_columns = jsonb_columns;
        self
    }

    /// Records the next chunk, and returns its size.
    pub(super) fn add(&mut self, chunk: &RecordBatch) -> DecodedSize {
        let size = DecodedSize::of(chunk);
        self.largest_chunk_bytes = self.largest_chunk_bytes.max(Some(size.bytes));
        self.chunks.push(Chunk {
            row_count: chunk.num_rows(),
            bounds: bounds_of(chunk, &self.columns),
        });
        size
    }

    pub(super) fn row_count(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.row_count as u64).sum()
    }

    /// The positions of a chunk's rows in the container.
    pub(super) fn rows_of(&self, chunk: usize) -> Range<usize> {
        let start = self.chunks[..chunk]
            .iter()
            .map(|earlier| earlier.row_count)
            .sum();
        start..start + self.chunks[chunk].row_count
    }

    /// Whether the column at this position is fixed-point, and has a NaN or an infinity.
    pub(super) fn has_special_values(&self, position: usize) -> bool {
        let id = self.columns[position];
        let mut bounds = self.chunks.iter().filter_map(|chunk| chunk.bounds.get(&id));
        bounds.any(special_values::are_within)
    }

    /// The bounds of all the chunks together, for each column that is not hidden.
    pub(super) fn bounds(&self) -> BTreeMap<ColumnId, Bounds> {
        let mut bounds = BTreeMap::new();
        for &id in &self.columns {
            if id == ColumnId::ROW || id == ColumnId::EPOCH {
                continue;
            }
            let runs = self
                .chunks
                .iter()
                .map(|chunk| (chunk.row_count as u64, &chunk.bounds[&id]));
            bounds.insert(id, Bounds::union(runs));
        }
        bounds
    }
}

pub(super) fn bounds_of(rows: &RecordBatch, columns: &[ColumnId]) -> BTreeMap<ColumnId, Bounds> {
    columns
        .iter()
        .copied()
        .zip(rows.columns().iter().map(|array| Bounds::of(array)))
        .collect()
}
