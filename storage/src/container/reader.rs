//! Reads the blocks of one part, in whichever form it is.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Int64Type};

use super::files::OpenFile;
use super::index::Index;
use super::part::undeleted;
use super::{Block, Body, Chunk, Containers, Part, Selection, stored_name};
use crate::Result;
use crate::catalog::Column;
use crate::ids::ColumnId;
use crate::values::{Key, Rows};

pub struct ContainerReader {
    part: Part,
    index: Arc<Index>,
    file: Option<OpenFile>,
}

impl ContainerReader {
    pub async fn open(containers: &Arc<Containers>, part: Part) -> Result<Self> {
        let (index, file) = match &part.body {
            Body::File(file) => containers
                .open(*file)
                .await
                .map(|file| (file.index.clone(), Some(file)))?,
            Body::Logged(Rows(rows)) => {
                let chunk = Chunk {
                    row_count: rows.num_rows(),
                    bounds: Default::default(),
                };
                (
                    Arc::new(Index {
                        chunks: vec![chunk],
                        ..Index::new(Vec::new())
                    }),
                    None,
                )
            }
        };
        Ok(Self { part, index, file })
    }

    /// Its blocks will be kept in memory only briefly, and displace no others.
    pub fn spare_cache(&mut self) {
        self.file.iter_mut().for_each(|file| file.is_passing = true);
    }

    /// A block in communal storage is a whole row group's, which may be more than the caller can hold.
    pub(super) fn read_only_the_copy(&mut self) {
        if let Some(file) = &mut self.file {
            file.needs_copy = true;
        }
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.index.chunks
    }

    /// `None` for rows that came from the log.
    pub fn is_in_depot(&self) -> Option<bool> {
        self.file.as_ref().map(OpenFile::is_in_depot)
    }

    pub async fn block(&self, chunk: usize, column: &Column) -> Result<Block> {
        match (
            &self.file,
            self.index.columns.iter().position(|&id| id == column.id),
            &self.part.body,
        ) {
            (Some(file), Some(place), _) => file.block(chunk, place).await,
            (_, _, Body::Logged(Rows(rows)))
                if let Some(values) = rows.column_by_name(&stored_name(column.id)) =>
            {
                Ok(Block::plain(values.clone()))
            }
            _ => {
                let rows = self.index.rows_of(chunk);
                self.part
                    .unstored(column, rows.start, rows.len())
                    .map(Block::plain)
            }
        }
    }

    /// The size of one of its blocks as it is stored, in communal storage or else in the depot.
    pub async fn stored_bytes(
        &self,
        block: &Block,
        chunk: usize,
        column: ColumnId,
    ) -> Result<[u64; 2]> {
        match self
            .file
            .as_ref()
            .zip(self.index.columns.iter().position(|&id| id == column))
        {
            Some((file, place)) => file.stored_bytes(block, chunk, place).await,
            None => Ok([0, 0]),
        }
    }

    /// The rows of a chunk that the part has. `None` if that is all of them.
    pub async fn visible(&self, chunk: usize) -> Result<Option<Selection>> {
        let Chunk { row_count, bounds } = &self.chunks()[chunk];
        let hidden = async |id| {
            self.block(chunk, &Column::hidden(id, ""))
                .await?
                .decode(&DataType::Int64, None)
        };
        let mut kept = match (
            &self.part.deleted,
            bounds
                .get(&ColumnId::ROW)
                .and_then(|ids| ids.range.as_ref()),
        ) {
            (Some(deleted), Some((Key::Number(least), Key::Number(greatest))))
                if deleted
                    .0
                    .range_cardinality(*least as u64..=*greatest as u64)
                    == 0 =>
            {
                None
            }
            (Some(deleted), _) if self.part.has_id_column() => {
                undeleted(deleted, &hidden(ColumnId::ROW).await?)
            }
            _ => self
                .part
                .undeleted_run(self.index.rows_of(chunk).start, *row_count),
        };
        if let Some(through) = self.part.through {
            let epochs = hidden(ColumnId::EPOCH).await?;
            let epochs = epochs.as_primitive::<Int64Type>().values();
            let is_old = BooleanBuffer::collect_bool(*row_count, |row| {
                epochs[row].cast_unsigned() <= through.0
            });
            kept = Some(kept.map_or(is_old.clone(), |kept| &kept & &is_old));
        }
        Ok(kept.map(Selection::new))
    }

    /// These columns of a chunk's visible rows.
    pub async fn read(&self, chunk: usize, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let (visible, mut arrays) = (self.visible(chunk).await?, Vec::new());
        for column in columns {
            arrays.push(
                self.block(chunk, column)
                    .await?
                    .decode(&column.sql_type.arrow(), visible.as_ref())?,
            );
        }
        Ok(arrays)
    }
}
