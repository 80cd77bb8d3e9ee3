//! One input of a merge, read a chunk at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{OwnedRow, Rows};

use super::Layout;
use crate::Result;
use crate::catalog::TableDefinition;
use crate::container::stream::ChunkStream;
use crate::container::writer::sort;
use crate::container::{Body, Budget, ContainerFile, ContainerReader, Containers, DecodedSize, Part};

/// Two pages of a column may be held while its file is decoded. Those of text are cut by bytes, and others by rows.
const TEXT_PAGES_BYTES: u64 = 2 << 20;
const OTHER_PAGES_BYTES: u64 = 256 << 10;

/// The most memory that a merge holds for one input.
pub(crate) fn input_bytes(table: &TableDefinition, file: ContainerFile, size: DecodedSize, budget: &Budget) -> u64 {
    // A chunk and a page each hold at least one row, however wide.
    let mut streamed_bytes = budget.chunk_bytes() + 3 * size.widest_row_bytes;
    for column in &table.columns {
        let is_text = column.sql_type.arrow().primitive_width().is_none();
        streamed_bytes += if is_text { TEXT_PAGES_BYTES } else { OTHER_PAGES_BYTES };
    }
    file.size_bytes + size.bytes.min(streamed_bytes)
}

enum Source {
    /// The log, or a copy in the depot whose chunks are small enough.
    Blocks {
        reader: ContainerReader,
        next_chunk: usize,
    },
    Parquet {
        part: Part,
        chunks: Box<ChunkStream>,
        next_row: usize,
    },
}

impl Source {
    async fn next(&mut self, layout: &Layout) -> Result<Option<Vec<ArrayRef>>> {
        match self {
            Self::Blocks { reader, next_chunk } => {
                if *next_chunk == reader.chunks().len() {
                    return Ok(None);
                }
                let columns = reader.read(*next_chunk, &layout.columns).await?;
                *next_chunk += 1;
                let is_logged = reader.is_in_depot().is_none();
                Ok(Some(if is_logged { sort(&layout.key, vec![columns])? } else { columns }))
            }
            Self::Parquet { part, chunks, next_row } => {
                let Some(stored) = chunks.next().transpose()? else { return Ok(None) };
                let (columns, _) = part.undeleted_rows(&stored, *next_row, &layout.columns)?;
                *next_row += stored.num_rows();
                Ok(Some(columns))
            }
        }
    }
}

pub(super) struct Input {
    source: Source,
    /// What the source has given, cut again, since columns that the container lacks make its rows wider.
    chunks: VecDeque<RecordBatch>,
    columns: Vec<ArrayRef>,
    keys: Rows,
    /// How many of the chunk's rows have been taken.
    taken: usize,
}

impl Input {
    pub(super) async fn open(containers: &Arc<Containers>, part: Part, layout: &Layout) -> Result<Self> {
        let source = match part.body {
            Body::File(file) if !containers.has_copy_in_small_chunks(file) => {
                let chunks = Box::new(containers.stream(file).await?);
                Source::Parquet { part, chunks, next_row: 0 }
            }
            _ => {
                let mut reader = ContainerReader::open(containers, part).await?;
                reader.spare_cache();
                Source::Blocks { reader, next_chunk: 0 }
            }
        };
        let keys = layout.converter.empty_rows(0, 0);
        Ok(Self { source, chunks: VecDeque::new(), columns: Vec::new(), keys, taken: 0 })
    }

    /// False once it has no more rows.
    pub(super) async fn fill(&mut self, layout: &Layout) -> Result<bool> {
        while self.taken == self.keys.num_rows() {
            let Some(chunk) = self.chunks.pop_front() else {
                self.columns.clear();
                let Some(columns) = self.source.next(layout).await? else { return Ok(false) };
                self.chunks = layout.chunks_of(columns)?.into();
                continue;
            };
            self.keys = layout.converter.convert_columns(chunk.project(&layout.key)?.columns())?;
            self.columns = chunk.into_parts().1;
            self.taken = 0;
        }
        Ok(true)
    }

    pub(super) fn last_key(&self) -> OwnedRow {
        self.keys.row(self.keys.num_rows() - 1).owned()
    }

    pub(super) fn take_through(&mut self, bound: &OwnedRow) -> Vec<ArrayRef> {
        let rest = self.taken..self.keys.num_rows();
        // An input that ends at the bound is taken whole, so that the merge moves on even if it is not sorted.
        let count = if self.last_key() == *bound {
            rest.len()
        } else {
            rest.take_while(|&row| self.keys.row(row) <= bound.row()).count()
        };
        self.taken += count;
        self.columns.iter().map(|column| column.slice(self.taken - count, count)).collect()
    }
}
