//! Reads the blocks of one part, in whichever form it is.

use std::ops::AddAssign;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type};
use serde::{Deserialize, Serialize};

use super::files::OpenFile;
use super::index::Index;
use super::part::undeleted;
use super::paths::texts_at;
use super::stored::in_current_form;
use super::{Block, Body, Chunk, ColumnPath, Containers, Part, Selection, stored_name};
use crate::Result;
use crate::catalog::Column;
use crate::ids::ColumnId;
use crate::values::{Bounds, Key, Rows, TextForm};

/// These are counts of stored bytes, by where they were read from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReadBytes {
    pub communal: u64,
    pub depot: u64,
}

impl AddAssign for ReadBytes {
    fn add_assign(&mut self, other: Self) {
        self.communal += other.communal;
        self.depot += other.depot;
    }
}

pub struct ContainerReader {
    part: Part,
    index: Arc<Index>,
    /// The container's file, or `None` for rows that came from the log.
    file: Option<OpenFile>,
    text_form: &'static dyn TextForm,
}

impl ContainerReader {
    pub async fn open(containers: &Arc<Containers>, part: Part) -> Result<Self> {
        let text_form = containers.text_form();
        match &part.body {
            Body::File(file) => {
                let file = containers.open(*file).await?;
                Ok(Self {
                    part,
                    index: file.index.clone(),
                    file: Some(file),
                    text_form,
                })
            }
            Body::Logged(Rows(rows)) => {
                let mut index = Index::new(Vec::new());
                index.chunks.push(Chunk {
                    row_count: rows.num_rows(),
                    bounds: Default::default(),
                });
                Ok(Self {
                    part,
                    index: Arc::new(index),
                    file: None,
                    text_form,
                })
            }
        }
    }

    /// Has the blocks that this reader reads kept in memory only briefly, so that they displace no
    /// others.
    pub fn read_once(&mut self) {
        if let Some(file) = &mut self.file {
            file.is_read_once = true;
        }
    }

    /// Makes a read fail rather than go to communal storage. A block there is a whole row group's,
    /// which may be more than the caller can hold.
    pub(super) fn read_only_the_copy(&mut self) {
        if let Some(file) = &mut self.file {
            file.needs_copy = true;
        }
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.index.chunks
    }

    /// Whether the rows are read from the depot, or `None` if they came from the log.
    pub fn is_in_depot(&self) -> Option<bool> {
        self.file.as_ref().map(OpenFile::is_in_depot)
    }

    /// The file and the column's position in it, if the part has a file that stores the column.
    fn stored_column(&self, column: ColumnId) -> Option<(&OpenFile, usize)> {
        let file = self.file.as_ref()?;
        let position = self.index.columns.iter().position(|&id| id == column)?;
        Some((file, position))
    }

    /// One column of a chunk, with all of its rows, whether visible or not.
    pub async fn block(&self, chunk: usize, column: &Column) -> Result<Block> {
        let block = self.stored_block(chunk, column).await?;
        // Format version 1 stored arrays and `jsonb` as their text, and all numerics as
        // fixed-point.
        let stored_type = if column.sql_type.is_nested() && block.is_text() {
            Some(DataType::Utf8View)
        } else {
            block.fixed_point_type()
        };
        match stored_type {
            Some(stored_type) if stored_type != column.sql_type.arrow() => block
                .map(&stored_type, |stored| {
                    in_current_form(column, stored, self.text_form)
                }),
            _ => Ok(block),
        }
    }

    async fn stored_block(&self, chunk: usize, column: &Column) -> Result<Block> {
        if let Some((file, position)) = self.stored_column(column.id) {
            return file.block(chunk, position).await;
        }
        if let Body::Logged(Rows(rows)) = &self.part.body
            && let Some(values) = rows.column_by_name(&stored_name(column.id))
        {
            return Ok(Block::plain(values.clone()));
        }
        let rows = self.index.rows_of(chunk);
        let values = self
            .part
            .unstored(column, rows.start, rows.len(), self.text_form)?;
        Ok(Block::plain(values))
    }

    /// The bounds of a path in a chunk, if the depot keeps the path as a column.
    pub fn path_bounds(&self, chunk: usize, path: &ColumnPath) -> Option<&Bounds> {
        let (file, position) = self.stored_column(path.column.id)?;
        file.path_bounds(chunk, position, &path.keys)
    }

    /// A path's text in all the rows of a chunk, if the depot keeps the path as a column.
    pub fn path_block(&self, chunk: usize, path: &ColumnPath) -> Option<Block> {
        let (file, position) = self.stored_column(path.column.id)?;
        file.path_block(chunk, position, &path.keys)
    }

    /// Computes a path's text from values of its `jsonb` column.
    pub fn compute_path(&self, path: &ColumnPath, documents: &ArrayRef) -> Result<ArrayRef> {
        texts_at(documents, &path.keys, self.text_form)
    }

    /// Gives the stored bytes that were read for a block.
    pub async fn stored_bytes(
        &self,
        block: &Block,
        chunk: usize,
        column: ColumnId,
    ) -> Result<ReadBytes> {
        let Some((file, position)) = self.stored_column(column) else {
            return Ok(ReadBytes::default());
        };
        match block.compressed_bytes() {
            Some(depot) => Ok(ReadBytes { communal: 0, depot }),
            None => Ok(ReadBytes {
                communal: file.parquet_bytes(chunk, position).await?,
                depot: 0,
            }),
        }
    }

    /// The rows of a chunk that the part has, or `None` if that is all of them.
    pub async fn visible(&self, chunk: usize) -> Result<Option<Selection>> {
        let undeleted = self.undeleted(chunk).await?;
        let Some(through) = self.part.through else {
            return Ok(undeleted.map(Selection::new));
        };
        let epochs = self.hidden_column(chunk, ColumnId::EPOCH).await?;
        let epochs = epochs.as_primitive::<Int64Type>().values();
        let is_old = |row: usize| epochs[row].cast_unsigned() <= through.0;
        let mut visible = BooleanBuffer::collect_bool(epochs.len(), is_old);
        if let Some(undeleted) = undeleted {
            visible = &visible & &undeleted;
        }
        Ok(Some(Selection::new(visible)))
    }

    /// The rows of a chunk that are not deleted, or `None` if that is all of them.
    async fn undeleted(&self, chunk: usize) -> Result<Option<BooleanBuffer>> {
        let Some(deleted) = &self.part.deleted else {
            return Ok(None);
        };
        // The bounds of the ids may spare reading them.
        if let Some(id_bounds) = self.chunks()[chunk].bounds.get(&ColumnId::ROW)
            && let Some((Key::Number(min), Key::Number(max))) = id_bounds.range
            && deleted.0.range_cardinality(min as u64..=max as u64) == 0
        {
            return Ok(None);
        }
        if self.part.has_id_column() {
            let ids = self.hidden_column(chunk, ColumnId::ROW).await?;
            return Ok(undeleted(deleted, &ids));
        }
        let rows = self.index.rows_of(chunk);
        Ok(self.part.undeleted_run(rows.start, rows.len()))
    }

    async fn hidden_column(&self, chunk: usize, id: ColumnId) -> Result<ArrayRef> {
        let block = self.block(chunk, &Column::hidden(id, "")).await?;
        block.decode(&DataType::Int64, None)
    }

    /// Decodes these columns of a chunk's visible rows.
    pub async fn read(&self, chunk: usize, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let visible = self.visible(chunk).await?;
        let mut arrays = Vec::new();
        for column in columns {
            let block = self.block(chunk, column).await?;
            arrays.push(block.decode(&column.sql_type.arrow(), visible.as_ref())?);
        }
        Ok(arrays)
    }
}
