//! Decodes a whole Parquet file from start to end, holding one chunk and a page or two of each column.
//!
//! The chunks are cut as they are read, since the file's own may be far too large: it may be from a node with more
//! memory, or of format version 1, whose chunks were bounded only in rows. None spans two row groups.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::column::page::PageReader;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::index::CHUNK_ROWS;
use super::part::compact_rows;
use super::size::Chunker;
use crate::Result;

/// Its rows are in their stored types.
pub(super) struct ChunkStream {
    bytes: Bytes,
    footer: ArrowReaderMetadata,
    next_row_group: usize,
    batches: Option<ParquetRecordBatchReader>,
    chunker: Chunker,
    ready: VecDeque<RecordBatch>,
}

impl ChunkStream {
    /// `bytes` are the whole file, and have been verified.
    pub(super) fn new(bytes: Bytes, footer: ArrowReaderMetadata, chunk_bytes: u64) -> Self {
        let chunker = Chunker::new(chunk_bytes);
        Self {
            bytes,
            footer,
            next_row_group: 0,
            batches: None,
            chunker,
            ready: VecDeque::new(),
        }
    }

    fn next_chunk(&mut self) -> Result<Option<RecordBatch>> {
        while self.ready.is_empty() {
            match self.batches.as_mut().map(Iterator::next) {
                Some(Some(rows)) => self.ready.extend(self.chunker.push(&rows?)?),
                Some(None) => {
                    self.ready.extend(self.chunker.take()?);
                    self.batches = None;
                }
                None if self.next_row_group == self.footer.metadata().num_row_groups() => {
                    return Ok(None);
                }
                None => self.open_row_group()?,
            }
        }
        self.ready
            .pop_front()
            .as_ref()
            .map(compact_rows)
            .transpose()
    }

    fn open_row_group(&mut self) -> Result<()> {
        let batch_rows = shortest_page(
            &self.bytes,
            self.footer.metadata().row_group(self.next_row_group),
        )?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.bytes.clone(),
            self.footer.clone(),
        );
        self.batches = Some(
            builder
                .with_row_groups(vec![self.next_row_group])
                .with_batch_size(batch_rows)
                .build()?,
        );
        self.next_row_group += 1;
        Ok(())
    }
}

impl Iterator for ChunkStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_chunk().transpose()
    }
}

/// The fewest rows in any page but a column's last. Pages are bounded in bytes, and a batch of this many rows touches
/// at most two of each column, however unevenly wide the rows are.
fn shortest_page(file: &Bytes, group: &RowGroupMetaData) -> Result<usize> {
    let mut shortest = CHUNK_ROWS;
    for column in group.columns() {
        let mut pages = SerializedPageReader::new(
            Arc::new(file.clone()),
            column,
            group.num_rows() as usize,
            None,
        )?;
        let mut previous_rows = None;
        while let Some(page) = pages.peek_next_page()? {
            if let Some(rows) = previous_rows {
                shortest = shortest.min(rows);
            }
            previous_rows = page.num_levels.filter(|&rows| rows > 0 && !page.is_dict);
            pages.skip_next_page()?;
        }
    }
    Ok(shortest)
}
