//! Reads the columns of one chunk on demand, and keeps the selection of its rows that have passed
//! so far. Columns are named by their index among the scan's.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, SchemaRef};
use covey_sql::error::Result;
use covey_storage::catalog::Column;
use covey_storage::container::{Block, ContainerReader, Dictionary, ReadBytes, Selection};
use covey_storage::ids::ColumnId;
use covey_storage::values::Bounds;

use crate::operators::batch;
use crate::operators::bits::narrow_mask;

pub(super) struct ChunkReader<'a> {
    columns: &'a [Column],
    container: &'a ContainerReader,
    chunk_index: usize,
    row_count: usize,
    /// Each column's block is kept here once it has been read.
    blocks: Vec<Option<Block>>,
    /// Each column is kept here once it has been decoded for all rows.
    decoded: Vec<Option<ArrayRef>>,
    /// There is no selection while every row is selected.
    selection: Option<Selection>,
    read_bytes: ReadBytes,
}

impl<'a> ChunkReader<'a> {
    /// At first, all the rows that are visible to the statement are selected.
    pub(super) async fn new(
        columns: &'a [Column],
        container: &'a ContainerReader,
        chunk_index: usize,
    ) -> Result<Self> {
        Ok(Self {
            columns,
            container,
            chunk_index,
            row_count: container.chunks()[chunk_index].row_count,
            blocks: vec![None; columns.len()],
            decoded: vec![None; columns.len()],
            selection: container.visible(chunk_index).await?,
            read_bytes: ReadBytes::default(),
        })
    }

    pub(super) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(super) fn selected_count(&self) -> usize {
        self.selection
            .as_ref()
            .map_or(self.row_count, Selection::count)
    }

    pub(super) fn selection(&self) -> Option<&Selection> {
        self.selection.as_ref()
    }

    /// Gives the stored size of the blocks that have been read.
    pub(super) fn read_bytes(&self) -> ReadBytes {
        self.read_bytes
    }

    pub(super) fn index_of(&self, id: ColumnId) -> Option<usize> {
        self.columns.iter().position(|column| column.id == id)
    }

    pub(super) fn is_text(&self, column: usize) -> bool {
        self.columns[column].sql_type.is_text()
    }

    pub(super) fn bounds(&self, column: usize) -> Option<&Bounds> {
        let chunk = &self.container.chunks()[self.chunk_index];
        chunk.bounds.get(&self.columns[column].id)
    }

    fn data_type(&self, column: usize) -> DataType {
        self.columns[column].sql_type.arrow()
    }

    async fn block(&mut self, column: usize) -> Result<Block> {
        if let Some(block) = &self.blocks[column] {
            return Ok(block.clone());
        }
        let definition = &self.columns[column];
        let block = self.container.block(self.chunk_index, definition).await?;
        self.read_bytes += self
            .container
            .stored_bytes(&block, self.chunk_index, definition.id)
            .await?;
        self.blocks[column] = Some(block.clone());
        Ok(block)
    }

    /// Returns `None` unless the column is stored as a dictionary in this chunk.
    pub(super) async fn dictionary(&mut self, column: usize) -> Result<Option<Dictionary>> {
        let block = self.block(column).await?;
        Ok(block.dictionary(&self.data_type(column))?)
    }

    /// Decodes a column for every row, selected or not.
    pub(super) async fn all_values(&mut self, column: usize) -> Result<ArrayRef> {
        if let Some(values) = &self.decoded[column] {
            return Ok(values.clone());
        }
        let block = self.block(column).await?;
        let values = block.decode(&self.data_type(column), None)?;
        self.decoded[column] = Some(values.clone());
        Ok(values)
    }

    pub(super) async fn selected_values(&mut self, column: usize) -> Result<ArrayRef> {
        if let Some(values) = &self.decoded[column] {
            return match &self.selection {
                Some(selection) => Ok(selection.filter(values)?),
                None => Ok(values.clone()),
            };
        }
        let block = self.block(column).await?;
        Ok(block.decode(&self.data_type(column), self.selection.as_ref())?)
    }

    /// Decodes the selected rows of the scan's first columns, one for each field of the schema.
    pub(super) async fn selected_rows(&mut self, schema: &SchemaRef) -> Result<RecordBatch> {
        if self.selected_count() == 0 {
            return Ok(RecordBatch::new_empty(schema.clone()));
        }
        let mut columns = Vec::new();
        for column in 0..schema.fields().len() {
            columns.push(self.selected_values(column).await?);
        }
        batch(schema, columns, self.selected_count())
    }

    /// Narrows the selection by a mask that has a bit for every row of the chunk.
    pub(super) fn retain_of_all(&mut self, passed: BooleanBuffer) {
        let selection = match &self.selection {
            Some(selection) => Selection::new(selection.rows() & &passed),
            None => Selection::new(passed),
        };
        self.selection = if selection.count() < self.row_count {
            Some(selection)
        } else {
            None
        };
    }

    /// Narrows the selection by a mask that has a bit for each selected row.
    pub(super) fn retain_of_selected(&mut self, passed: BooleanBuffer) {
        match &self.selection {
            Some(selection) => {
                self.selection = Some(Selection::new(narrow_mask(selection.rows(), &passed)));
            }
            None => self.retain_of_all(passed),
        }
    }
}
