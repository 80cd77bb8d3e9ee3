//! How much memory rows take once they are decoded, and how to cut them so that each piece fits.
//!
//! A file's size says nothing of this: text may compress a thousandfold. A value counts for every row that has it,
//! even while the rows share its bytes, since a sort key or a copy of them does not.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use serde::{Deserialize, Serialize};

use super::index::CHUNK_ROWS;
use crate::Result;

/// What an array of text takes for each row, beside the text.
const VIEW_BYTES: usize = 16;
/// Each piece of a chunk has an overhead, so very many are joined before the chunk is full.
const MAX_PIECES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DecodedSize {
    pub(crate) bytes: u64,
    pub(crate) widest_row_bytes: u64,
}

impl DecodedSize {
    pub(crate) fn of(rows: &RecordBatch) -> Self {
        let widths = row_widths(rows);
        Self {
            bytes: widths.iter().sum(),
            widest_row_bytes: widths.into_iter().max().unwrap_or(0),
        }
    }
}

impl std::ops::AddAssign for DecodedSize {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.widest_row_bytes = self.widest_row_bytes.max(other.widest_row_bytes);
    }
}

fn row_widths(rows: &RecordBatch) -> Vec<u64> {
    let fixed_width =
        |column: &ArrayRef| column.data_type().primitive_width().unwrap_or(VIEW_BYTES) as u64;
    let mut widths = vec![rows.columns().iter().map(fixed_width).sum::<u64>(); rows.num_rows()];
    for column in rows.columns() {
        let views = match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(text), _) => text.views(),
            (_, Some(bytes)) => bytes.views(),
            _ => continue,
        };
        for (width, &view) in widths.iter_mut().zip(views.iter()) {
            // A view begins with its value's length.
            *width += u64::from(view as u32);
        }
    }
    widths
}

/// Gathers rows into chunks of at most [`CHUNK_ROWS`] rows and `max_bytes`. A wider row is a chunk by itself.
pub(super) struct Chunker {
    max_bytes: u64,
    pieces: Vec<RecordBatch>,
    row_count: usize,
    bytes: u64,
}

impl Chunker {
    pub(super) fn new(max_bytes: u64) -> Self {
        Self {
            max_bytes,
            pieces: Vec::new(),
            row_count: 0,
            bytes: 0,
        }
    }

    /// All of these rows as chunks. Nothing is copied.
    pub(super) fn cut(rows: &RecordBatch, max_bytes: u64) -> Result<Vec<RecordBatch>> {
        let mut chunker = Self::new(max_bytes);
        let mut chunks = chunker.push(rows)?;
        chunks.extend(chunker.take()?);
        Ok(chunks)
    }

    pub(super) fn waiting_bytes(&self) -> u64 {
        self.bytes
    }

    /// Gives the chunks that have become full.
    pub(super) fn push(&mut self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut chunks = Vec::new();
        let mut start = 0;
        for (row, width) in row_widths(rows).into_iter().enumerate() {
            if self.row_count == CHUNK_ROWS || self.bytes + width > self.max_bytes {
                self.add_piece(rows.slice(start, row - start))?;
                chunks.extend(self.take()?);
                start = row;
            }
            self.row_count += 1;
            self.bytes += width;
        }
        self.add_piece(rows.slice(start, rows.num_rows() - start))?;
        Ok(chunks)
    }

    /// Ends the chunk, however short it is. `None` if it has no rows.
    pub(super) fn take(&mut self) -> Result<Option<RecordBatch>> {
        self.row_count = 0;
        self.bytes = 0;
        self.join_pieces()
    }

    fn add_piece(&mut self, rows: RecordBatch) -> Result<()> {
        if self.pieces.len() == MAX_PIECES {
            self.pieces = Vec::from_iter(self.join_pieces()?);
        }
        if rows.num_rows() > 0 {
            self.pieces.push(rows);
        }
        Ok(())
    }

    fn join_pieces(&mut self) -> Result<Option<RecordBatch>> {
        let pieces = std::mem::take(&mut self.pieces);
        let Some(first) = pieces.first() else {
            return Ok(None);
        };
        Ok(Some(concat_batches(first.schema_ref(), &pieces)?))
    }
}
