//! One input of a merge, read a chunk at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{OwnedRow, Rows};

use super::Layout;
use crate::Result;
use crate::catalog::{Column, TableDefinition};
use crate::container::stream::ChunkStream;
use crate::container::writer::sort;
use crate::container::{
    Body, Budget, ContainerFile, ContainerReader, Containers, DecodedSize, Part,
};

/// Two pages of a column may be held while its file is decoded. Those of text are cut by bytes, and others by rows.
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
    let key = table.positions(&table.superprojection.order_by);
    let has_text_key = key.into_iter().any(|place| is_text(&table.columns[place]));
    let key_bytes = if has_text_key {
        size.bytes.min(budget.chunk_bytes())
    } else {
        0
    };
    file.size_bytes + size.bytes.min(streamed_bytes) + key_bytes
}

enum Source {
    /// The log, or a copy in the depot whose chunks are small enough.
    Blocks {
        reader: ContainerReader,
        next_chunk: usize,
    },
    Parquet {
        chunks: Box<ChunkStream>,
        streamed_rows: usize,
    },
}

pub(super) struct Input {
    containers: Arc<Containers>,
    part: Part,
    source: Source,
    /// How many of the container's rows have been read, whether deleted or not.
    read_rows: usize,
    /// What the source has given, cut again, since columns that the container lacks make its rows wider.
    chunks: VecDeque<RecordBatch>,
    columns: Vec<ArrayRef>,
    keys: Rows,
    /// How many of the chunk's rows have been taken.
    taken: usize,
}

impl Input {
    pub(super) async fn open(
        containers: &Arc<Containers>,
        part: Part,
        layout: &Layout,
    ) -> Result<Self> {
        let source = match part.body {
            Body::File(file) if !containers.has_copy_in_small_chunks(file) => Source::Parquet {
                chunks: Box::new(containers.stream(file).await?),
                streamed_rows: 0,
            },
            _ => {
                let mut reader = ContainerReader::open(containers, part.clone()).await?;
                reader.spare_cache();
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

    async fn read(&mut self, layout: &Layout) -> Result<Option<Vec<ArrayRef>>> {
        loop {
            match &mut self.source {
                Source::Blocks { reader, next_chunk } => {
                    let Some(chunk) = reader.chunks().get(*next_chunk) else {
                        return Ok(None);
                    };
                    let outcome = reader.read(*next_chunk, &layout.columns).await;
                    let Body::File(file) = self.part.body else {
                        *next_chunk += 1;
                        return sort(&layout.key, vec![outcome?]).map(Some);
                    };
                    if let Ok(columns) = outcome {
                        self.read_rows += chunk.row_count;
                        *next_chunk += 1;
                        return Ok(Some(columns));
                    }
                    // The copy has been evicted, or is damaged.
                    let chunks = Box::new(self.containers.stream(file).await?);
                    self.source = Source::Parquet {
                        chunks,
                        streamed_rows: 0,
                    };
                }
                Source::Parquet {
                    chunks,
                    streamed_rows,
                } => {
                    let Some(stored) = chunks.next().transpose()? else {
                        return Ok(None);
                    };
                    *streamed_rows += stored.num_rows();
                    let unread_count = streamed_rows.saturating_sub(self.read_rows);
                    if unread_count > 0 {
                        let unread = stored.slice(stored.num_rows() - unread_count, unread_count);
                        let (columns, _) =
                            self.part
                                .undeleted_rows(&unread, self.read_rows, &layout.columns)?;
                        self.read_rows = *streamed_rows;
                        return Ok(Some(columns));
                    }
                }
            }
        }
    }

    /// False once it has no more rows.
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
            self.keys = layout
                .converter
                .convert_columns(chunk.project(&layout.key)?.columns())?;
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
            rest.take_while(|&row| self.keys.row(row) <= bound.row())
                .count()
        };
        self.taken += count;
        self.columns
            .iter()
            .map(|column| column.slice(self.taken - count, count))
            .collect()
    }
}
