//! Reads the columns of one chunk on demand, and keeps the selection of its rows that have passed
//! so far. Columns are named by their index among the scan's.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use covey_storage::catalog::Column;
use covey_storage::container::{
    Block, ColumnPath, ContainerReader, Dictionary, ReadBytes, Selection,
};
use covey_storage::ids::ColumnId;
use covey_storage::values::Bounds;

use super::Scan;
use crate::operators::batch;
use crate::operators::bits::narrow_mask;

/// Where the values of one of the scan's columns come from.
enum Source<'a> {
    Block(Block),
    /// The values are computed from the path's `jsonb` column.
    Computed(&'a ColumnPath),
}

pub(super) struct ChunkReader<'a> {
    scan: &'a Scan,
    container: &'a ContainerReader,
    chunk_index: usize,
    row_count: usize,
    /// Each column's block is kept here once it has been read.
    blocks: BTreeMap<ColumnId, Block>,
    /// Each column is kept here once it has been decoded for all rows.
    decoded: BTreeMap<ColumnId, ArrayRef>,
    /// There is no selection while every row is selected.
    selection: Option<Selection>,
    read_bytes: ReadBytes,
}

impl<'a> ChunkReader<'a> {
    /// At first, all the rows that are visible to the statement are selected.
    pub(super) async fn new(
        scan: &'a Scan,
        container: &'a ContainerReader,
        chunk_index: usize,
    ) -> Result<Self> {
        Ok(Self {
            scan,
            container,
            chunk_index,
            row_count: container.chunks()[chunk_index].row_count,
            blocks: BTreeMap::new(),
            decoded: BTreeMap::new(),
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
        self.scan.columns.iter().position(|column| column.id == id)
    }

    pub(super) fn is_text(&self, column: usize) -> bool {
        self.column(column).sql_type.is_text()
    }

    fn column(&self, index: usize) -> &'a Column {
        &self.scan.columns[index]
    }

    pub(super) fn bounds(&self, column: usize) -> Option<&Bounds> {
        let id = self.column(column).id;
        self.scan.bounds(self.container, self.chunk_index, id)
    }

    /// Reads a column's block, unless the column is a path that the container does not store.
    async fn source(&mut self, column: &Column) -> Result<Source<'a>> {
        let scan = self.scan;
        let Some(path) = scan.paths.get(&column.id) else {
            return Ok(Source::Block(self.block(column).await?));
        };
        if let Some(block) = self.blocks.get(&column.id) {
            return Ok(Source::Block(block.clone()));
        }
        let Some(block) = self.container.path_block(self.chunk_index, path) else {
            return Ok(Source::Computed(path));
        };
        self.read_bytes.depot += block.compressed_bytes().unwrap_or(0);
        self.blocks.insert(column.id, block.clone());
        Ok(Source::Block(block))
    }

    /// Reads the block of one of the table's own columns.
    async fn block(&mut self, column: &Column) -> Result<Block> {
        if let Some(block) = self.blocks.get(&column.id) {
            return Ok(block.clone());
        }
        let block = self.container.block(self.chunk_index, column).await?;
        self.read_bytes += self
            .container
            .stored_bytes(&block, self.chunk_index, column.id)
            .await?;
        self.blocks.insert(column.id, block.clone());
        Ok(block)
    }

    /// Returns `None` unless the column is stored as a dictionary in this chunk.
    pub(super) async fn dictionary(&mut self, column: usize) -> Result<Option<Dictionary>> {
        let column = self.column(column);
        match self.source(column).await? {
            Source::Block(block) => Ok(block.dictionary(&column.sql_type.arrow())?),
            Source::Computed(_) => Ok(None),
        }
    }

    /// Decodes a column for every row, selected or not.
    pub(super) async fn all_values(&mut self, column: usize) -> Result<ArrayRef> {
        let column = self.column(column);
        if let Some(values) = self.decoded.get(&column.id) {
            return Ok(values.clone());
        }
        let values = match self.source(column).await? {
            Source::Block(block) => block.decode(&column.sql_type.arrow(), None)?,
            Source::Computed(path) => {
                let documents = self.all_documents(&path.column).await?;
                self.container.compute_path(path, &documents)?
            }
        };
        self.decoded.insert(column.id, values.clone());
        Ok(values)
    }

    pub(super) async fn selected_values(&mut self, column: usize) -> Result<ArrayRef> {
        let column = self.column(column);
        if let Some(values) = self.decoded.get(&column.id) {
            return self.selected_among(values);
        }
        match self.source(column).await? {
            Source::Block(block) => Ok(block.decode(&column.sql_type.arrow(), self.selection())?),
            Source::Computed(path) => {
                let documents = self.selected_documents(&path.column).await?;
                Ok(self.container.compute_path(path, &documents)?)
            }
        }
    }

    fn selected_among(&self, all_values: &ArrayRef) -> Result<ArrayRef> {
        match &self.selection {
            Some(selection) => Ok(selection.filter(all_values)?),
            None => Ok(all_values.clone()),
        }
    }

    /// Decodes a `jsonb` column for every row, once for all the paths that are computed from it.
    async fn all_documents(&mut self, column: &Column) -> Result<ArrayRef> {
        if let Some(documents) = self.decoded.get(&column.id) {
            return Ok(documents.clone());
        }
        let block = self.block(column).await?;
        let documents = block.decode(&column.sql_type.arrow(), None)?;
        self.decoded.insert(column.id, documents.clone());
        Ok(documents)
    }

    async fn selected_documents(&mut self, column: &Column) -> Result<ArrayRef> {
        let is_dense = self.selection().is_none_or(Selection::is_dense);
        if is_dense || self.decoded.contains_key(&column.id) {
            let documents = self.all_documents(column).await?;
            return self.selected_among(&documents);
        }
        let block = self.block(column).await?;
        Ok(block.decode(&column.sql_type.arrow(), self.selection())?)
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
