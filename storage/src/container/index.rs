use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::ids::ColumnId;
use crate::values::Bounds;

/// Small enough that a chunk's decoded columns stay in the processor's cache.
pub(super) const CHUNK_ROWS: usize = 32 * 1024;

/// What both forms of a container say of their rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Index {
    pub(super) columns: Vec<ColumnId>,
    pub(super) chunks: Vec<Chunk>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub row_count: usize,
    pub bounds: BTreeMap<ColumnId, Bounds>,
}

impl Index {
    pub(super) fn add(&mut self, rows: &RecordBatch) {
        let chunk = |rows: RecordBatch| Chunk { row_count: rows.num_rows(), bounds: bounds_of(&rows, &self.columns) };
        self.chunks.extend(runs(rows, CHUNK_ROWS).map(chunk));
    }

    /// Of all the chunks together.
    pub(super) fn bounds(&self) -> BTreeMap<ColumnId, Bounds> {
        let around = |id| Bounds::around(self.chunks.iter().map(|chunk| (chunk.row_count as u64, &chunk.bounds[&id])));
        self.columns
            .iter()
            .filter(|id| ![ColumnId::ROW, ColumnId::EPOCH].contains(id))
            .map(|&id| (id, around(id)))
            .collect()
    }
}

pub(super) fn bounds_of(rows: &RecordBatch, columns: &[ColumnId]) -> BTreeMap<ColumnId, Bounds> {
    columns.iter().copied().zip(rows.columns().iter().map(|array| Bounds::of(array))).collect()
}

pub(super) fn runs(rows: &RecordBatch, length: usize) -> impl Iterator<Item = RecordBatch> {
    (0..rows.num_rows()).step_by(length).map(move |start| rows.slice(start, length.min(rows.num_rows() - start)))
}
