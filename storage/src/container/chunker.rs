//! Cuts rows into chunks, each of which fits in a bounded amount of memory.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use super::index::CHUNK_ROWS;
use crate::Result;
use crate::values::size::row_widths;

/// Each piece of a chunk has an overhead, so very many are joined before the chunk is full.
const MAX_PIECES: usize = 256;

/// Gathers rows into chunks of at most [`CHUNK_ROWS`] rows and `max_bytes`. A wider row is a chunk
/// by itself.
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

    /// Cuts all of these rows into chunks. Nothing is copied.
    pub(super) fn cut(rows: &RecordBatch, max_bytes: u64) -> Result<Vec<RecordBatch>> {
        let mut chunker = Self::new(max_bytes);
        let mut chunks = chunker.push(rows)?;
        if let Some(last) = chunker.take()? {
            chunks.push(last);
        }
        Ok(chunks)
    }

    pub(super) fn waiting_bytes(&self) -> u64 {
        self.bytes
    }

    /// Adds rows, and returns the chunks that have become full.
    pub(super) fn push(&mut self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut chunks = Vec::new();
        let mut start = 0;
        for (row, width) in row_widths(rows).into_iter().enumerate() {
            if self.row_count == CHUNK_ROWS || self.bytes + width > self.max_bytes {
                self.add_piece(rows.slice(start, row - start))?;
                if let Some(full) = self.take()? {
                    chunks.push(full);
                }
                start = row;
            }
            self.row_count += 1;
            self.bytes += width;
        }
        self.add_piece(rows.slice(start, rows.num_rows() - start))?;
        Ok(chunks)
    }

    /// Ends the current chunk, however short it is. Returns `None` if it has no rows.
    pub(super) fn take(&mut self) -> Result<Option<RecordBatch>> {
        self.row_count = 0;
        self.bytes = 0;
        self.join_pieces()
    }

    fn add_piece(&mut self, rows: RecordBatch) -> Result<()> {
        if self.pieces.len() == MAX_PIECES
            && let Some(joined) = self.join_pieces()?
        {
            self.pieces.push(joined);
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
