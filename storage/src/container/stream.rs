//! Decodes a whole Parquet file from start to end, holding one chunk and a page or two of each
//! column.
//!
//! The chunks are cut as they are read, since the file's own may be far too large: it may be from a
//! node with more memory, or of format version 1, whose chunks were bounded only in rows. None
//! spans two row groups.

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

use super::arrays::compact_rows;
use super::chunker::Chunker;
use super::index::CHUNK_ROWS;
use super::special_values::{convert_rows, from_parquet};
use crate::Result;

/// A page may pack any number of repeated elements, so a batch takes about this many at most.
const MAX_BATCH_ELEMENTS: usize = 128 * 1024;

/// The chunks of a file, with the rows in their stored types.
pub(super) struct ChunkStream {
    bytes: Bytes,
    footer: ArrowReaderMetadata,
    next_row_group: usize,
    batches: Option<ParquetRecordBatchReader>,
    chunker: Chunker,
    ready: VecDeque<RecordBatch>,
}

impl ChunkStream {
    /// Starts at the beginning of `bytes`, which are the whole file and have been verified.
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
        loop {
            if let Some(chunk) = self.ready.pop_front() {
                return compact_rows(&chunk).map(Some);
            }
            let Some(batches) = &mut self.batches else {
                if self.next_row_group == self.footer.metadata().num_row_groups() {
                    return Ok(None);
                }
                self.open_row_group()?;
                continue;
            };
            match batches.next() {
                Some(rows) => {
                    let rows = convert_rows(&rows?, from_parquet)?;
                    self.ready.extend(self.chunker.push(&rows)?);
                }
                None => self.close_row_group()?,
            }
        }
    }

    fn open_row_group(&mut self) -> Result<()> {
        let group = self.footer.metadata().row_group(self.next_row_group);
        let batch_rows = shortest_page(&self.bytes, group)?;
        let bytes = self.bytes.clone();
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, self.footer.clone())
                .with_row_groups(vec![self.next_row_group])
                .with_batch_size(batch_rows)
                .build()?;
        self.batches = Some(batches);
        self.next_row_group += 1;
        Ok(())
    }

    fn close_row_group(&mut self) -> Result<()> {
        if let Some(last) = self.chunker.take()? {
            self.ready.push_back(last);
        }
        self.batches = None;
        Ok(())
    }
}

impl Iterator for ChunkStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_chunk().transpose()
    }
}

/// The fewest rows in any page but a column's last. Pages are bounded in bytes, and a batch of this
/// many rows touches at most two of each column, however unevenly wide the rows are. It is less
/// if the rows have very many elements.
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
            // In a column that is not a list, each level is a row.
            let row_count = page.num_rows.or(page.num_levels);
            previous_rows = row_count.filter(|&rows| rows > 0 && !page.is_dict);
            if let (Some(rows), Some(level_count)) = (previous_rows, page.num_levels) {
                let elements_per_row = level_count.div_ceil(rows).max(1);
                shortest = shortest.min(MAX_BATCH_ELEMENTS.div_ceil(elements_per_row));
            }
            pages.skip_next_page()?;
        }
    }
    Ok(shortest)
}
