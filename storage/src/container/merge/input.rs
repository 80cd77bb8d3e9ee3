//! One input of a merge, read a chunk at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{OwnedRow, Rows};

use super::Layout;
use crate::Result;
use crate::catalog::{Column, TableDefinition};
use crate::container::arrays::sort;
use crate::container::stream::ChunkStream;
use crate::container::{Body, Budget, ContainerFile, ContainerReader, Containers, Part};
use crate::values::size::DecodedSize;

/// Two pages of a column may be held while its file is decoded. Those of text are cut by bytes, and
/// others by rows.
const TEXT_PAGES_BYTES: u64 = 2 << 20;
const OTHER_PAGES_BYTES: u64 = 256 << 10;

fn is_text(column: &Column) -> bool {
    column.sql_type.arrow().primitive_width().is_none()
}

/// The most memory that a merge holds for one input.
pub(crate) fn input_bytes(
    table: &TableDefinition,
    file: ContainerFile,
    size: DecodedSize,
    budget: &Budget,
) -> u64 {
    // A chunk and a page each hold at least one row, however wide.
    let mut streamed_bytes = budget.chunk_bytes() + 3 * size.widest_row_bytes;
    for column in &table.columns {
        streamed_bytes += if is_text(column) {
            TEXT_PAGES_BYTES
        } else {
            OTHER_PAGES_BYTES
        };
    }
    // The sort keys are a second copy of their columns.
    let mut key = table.sort_positions().into_iter();
    let has_text_key = key.any(|position| is_text(&table.columns[position]));
    let key_bytes = if has_text_key {
        size.bytes.min(budget.chunk_bytes())
    } else {
        0
    };
    file.size_bytes + size.bytes.min(streamed_bytes) + key_bytes
}

/// Where an input's rows come from.
enum Source {
    /// The log, or a copy in the depot whose chunks are small enough.
    Blocks {
        reader: ContainerReader,
        next_chunk: usize,
    },
    /// The file in communal storage.
    Parquet(Box<ParquetSource>),
}

struct ParquetSource {
    chunks: ChunkStream,
    /// How many rows `chunks` has given.
    streamed_rows: usize,
}

impl Source {
    async fn parquet(containers: &Containers, file: ContainerFile) -> Result<Self> {
        let source = ParquetSource {
            chunks: containers.stream(file).await?,
            streamed_rows: 0,
        };
        Ok(Self::Parquet(Box::new(source)))
    }
}

impl ParquetSource {
    /// The next rows of the file, passing over the first `read_rows`.
    fn next_after(&mut self, read_rows: usize) -> Result<Option<RecordBatch>> {
        for chunk in &mut self.chunks {
            let chunk = chunk?;
            self.streamed_rows += chunk.num_rows();
            let unread_count = self.streamed_rows.saturating_sub(read_rows);
            if unread_count > 0 {
                let offset = chunk.num_rows() - unread_count;
                return Ok(Some(chunk.slice(offset, unread_count)));
            }
        }
        Ok(None)
    }
}

pub(super) struct Input {
    containers: Arc<Containers>,
    part: Part,
    source: Source,
    /// How many of the container's rows have been read, whether deleted or not.
    read_rows: usize,
    /// The rows that the source has given and that wait their turn. They are cut again, since
    /// columns that the container lacks make its rows wider.
    chunks: VecDeque<RecordBatch>,
    /// The current chunk.
    columns: Vec<ArrayRef>,
    /// The sort keys of the current chunk.
    keys: Rows,
    /// How many of the current chunk's rows have been taken.
    taken: usize,
}

impl Input {
    pub(super) async fn open(
        containers: &Arc<Containers>,
        part: Part,
        layout: &Layout,
    ) -> Result<Self> {
        let source = match part.body {
            Body::File(file) if !containers.has_copy_in_small_chunks(file) => {
                Source::parquet(containers, file).await?
            }
            _ => {
                let mut reader = ContainerReader::open(containers, part.clone()).await?;
                reader.read_once();
                reader.read_only_the_copy();
                Source::Blocks {
                    reader,
                    next_chunk: 0,
                }
            }
        };
        Ok(Self {
            containers: containers.clone(),
            part,
            source,
            read_rows: 0,
            chunks: VecDeque::new(),
            columns: Vec::new(),
            keys: layout.converter.empty_rows(0, 0),
            taken: 0,
        })
    }

    /// The next rows from the source, in order, or `None` at its end.
    async fn read(&mut self, layout: &Layout) -> Result<Option<Vec<ArrayRef>>> {
        loop {
            match &mut self.source {
                Source::Blocks { reader, next_chunk } => {
                    let Some(chunk) = reader.chunks().get(*next_chunk) else {
                        return Ok(None);
                    };
                    let outcome = reader.read(*next_chunk, &layout.columns).await;
                    *next_chunk += 1;
                    let Body::File(file) = self.part.body else {
                        // Rows in the log are not sorted.
                        return sort(&layout.key, vec![outcome?]).map(Some);
                    };
                    if let Ok(columns) = outcome {
                        self.read_rows += chunk.row_count;
                        return Ok(Some(columns));
                    }
                    // The copy has been evicted, or is damaged.
                    self.source = Source::parquet(&self.containers, file).await?;
                }
                Source::Parquet(source) => {
                    let Some(stored) = source.next_after(self.read_rows)? else {
                        return Ok(None);
                    };
                    let kept = self.part.undeleted_rows(
                        &stored,
                        self.read_rows,
                        &layout.columns,
                        self.containers.text_form(),
                    )?;
                    self.read_rows += stored.num_rows();
                    return Ok(Some(kept.columns));
                }
            }
        }
    }

    /// Makes sure that the current chunk has rows left to take. Returns false once the input has no
    /// more.
    pub(super) async fn fill(&mut self, layout: &Layout) -> Result<bool> {
        while self.taken == self.keys.num_rows() {
            let Some(chunk) = self.chunks.pop_front() else {
                self.columns.clear();
                let Some(columns) = self.read(layout).await? else {
                    return Ok(false);
                };
                self.chunks = layout.chunks_of(columns)?.into();
                continue;
            };
            let key = chunk.project(&layout.key)?;
            self.keys = layout.converter.convert_columns(key.columns())?;
            self.columns = chunk.columns().to_vec();
            self.taken = 0;
        }
        Ok(true)
    }

    pub(super) fn last_key(&self) -> OwnedRow {
        self.keys.row(self.keys.num_rows() - 1).owned()
    }

    /// Takes the current chunk's rows whose keys are not above `bound`.
    pub(super) fn take_through(&mut self, bound: &OwnedRow) -> Vec<ArrayRef> {
        let rest = self.taken..self.keys.num_rows();
        // An input that ends at the bound is taken whole, so that the merge moves on even if it is
        // not sorted, as format version 1's nested values are not. The rows still come out sorted
        // by the columns before the first nested one.
        let count = if self.last_key() == *bound {
            rest.len()
        } else {
            rest.take_while(|&row| self.keys.row(row) <= bound.row())
                .count()
        };
        let offset = self.taken;
        self.taken += count;
        self.columns
            .iter()
            .map(|column| column.slice(offset, count))
            .collect()
    }
}
