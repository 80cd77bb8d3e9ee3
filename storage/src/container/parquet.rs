//! A container's lasting form: plain Parquet, with our index and checksums in its key-value
//! metadata.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use bytes::{Buf, Bytes};
use object_store::ObjectStoreExt;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescriptor;
use serde::{Deserialize, Serialize};

use super::ContainerFile;
use super::index::Index;
use super::special_values::from_parquet;
use super::stream::ChunkStream;
use crate::communal::{self, Communal};
use crate::format::{CONTAINER_INDEX, verify};
use crate::{Error, Result};

pub(super) const METADATA_KEY: &str = "covey";

/// What a file has under [`METADATA_KEY`].
#[derive(Serialize, Deserialize)]
pub(super) struct Metadata {
    pub(super) index: Arc<Index>,
    /// The checksum of each block, by row group and then by column.
    pub(super) checksums: Vec<Vec<u32>>,
}

/// Says which of Parquet's leaf columns make up each of ours. A column of arrays has several, which
/// lie side by side and count as one block.
pub(super) struct Leaves {
    by_column: Vec<Range<usize>>,
}

impl Leaves {
    pub(super) fn of(schema: &SchemaDescriptor) -> Self {
        let mut by_column: Vec<Range<usize>> = Vec::new();
        for leaf in 0..schema.num_columns() {
            match by_column.get_mut(schema.get_column_root_idx(leaf)) {
                Some(leaves) => leaves.end = leaf + 1,
                None => by_column.push(leaf..leaf + 1),
            }
        }
        Self { by_column }
    }

    /// Where one column of a row group is in the file.
    fn byte_range(&self, group: &RowGroupMetaData, column: usize) -> Range<u64> {
        let leaves = &self.by_column[column];
        let (start, _) = group.column(leaves.start).byte_range();
        let (last_start, last_bytes) = group.column(leaves.end - 1).byte_range();
        start..last_start + last_bytes
    }

    /// The bytes of each column of a row group.
    pub(super) fn blocks<'f>(&self, group: &RowGroupMetaData, file: &'f [u8]) -> Vec<&'f [u8]> {
        let ranges = (0..self.by_column.len()).map(|column| self.byte_range(group, column));
        ranges
            .map(|range| &file[range.start as usize..range.end as usize])
            .collect()
    }
}

/// A container in communal storage, of which only the tail has been read.
pub(super) struct ParquetFile {
    file: ContainerFile,
    leaves: Leaves,
    footer: ArrowReaderMetadata,
    metadata: Metadata,
}

impl ParquetFile {
    pub(super) async fn open(store: &Communal, file: ContainerFile) -> Result<Self> {
        let range = file.tail_offset..file.size_bytes;
        let tail = fetch(store, &file, range, file.tail_checksum).await?;
        Self::with_tail(file, &tail.bytes)
    }

    fn with_tail(file: ContainerFile, tail: &Bytes) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(tail)?;
        let pairs = footer.file_metadata().key_value_metadata();
        let ours = pairs.and_then(|pairs| pairs.iter().find(|pair| pair.key == METADATA_KEY));
        let text = ours
            .and_then(|pair| pair.value.as_deref())
            .unwrap_or_default();
        let metadata = CONTAINER_INDEX.decode(text.as_bytes(), name(&file))?;
        Ok(Self {
            file,
            leaves: Leaves::of(footer.file_metadata().schema_descr()),
            footer: ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())?,
            metadata,
        })
    }

    pub(super) fn index(&self) -> &Arc<Index> {
        &self.metadata.index
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.footer.metadata().memory_size() * 2
    }

    /// The row group that has this row of the container, and the row's offset in that group.
    pub(super) fn locate(&self, row: usize) -> Result<(usize, usize)> {
        let mut offset = row;
        for (row_group, group) in self.footer.metadata().row_groups().iter().enumerate() {
            match offset.checked_sub(group.num_rows() as usize) {
                Some(rest) => offset = rest,
                None => return Ok((row_group, offset)),
            }
        }
        Err(Error::damaged(name(&self.file), "it has too few rows"))
    }

    /// A chunk's share, in bytes, of one column of its row group.
    pub(super) fn block_bytes(&self, rows: Range<usize>, column: usize) -> Result<u64> {
        let (row_group, _) = self.locate(rows.start)?;
        let group = self.footer.metadata().row_group(row_group);
        let range = self.leaves.byte_range(group, column);
        let column_bytes = range.end - range.start;
        Ok(column_bytes * rows.len() as u64 / group.num_rows() as u64)
    }

    /// Reads one column of one row group, in its stored type.
    pub(super) async fn read(
        &self,
        store: &Communal,
        row_group: usize,
        column: usize,
    ) -> Result<ArrayRef> {
        let group = self.footer.metadata().row_group(row_group);
        let checksum = self.metadata.checksums[row_group][column];
        let range = self.leaves.byte_range(group, column);
        let bytes = fetch(store, &self.file, range, checksum).await?;
        let projection = ProjectionMask::roots(self.footer.parquet_schema(), [column]);
        let mut batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, self.footer.clone())
                .with_row_groups(vec![row_group])
                .with_projection(projection)
                .with_batch_size(group.num_rows() as usize)
                .build()?;
        match batches.next() {
            Some(batch) if self.index().has_special_values(column) => {
                Ok(from_parquet(batch?.column(0)))
            }
            Some(batch) => Ok(batch?.column(0).clone()),
            None => Err(Error::damaged(name(&self.file), "a row group is empty")),
        }
    }
}

/// A whole file in memory, of which every byte has been checked.
pub(super) struct WholeFile {
    parquet: ParquetFile,
    bytes: Bytes,
}

impl WholeFile {
    pub(super) async fn read(store: &Communal, file: ContainerFile) -> Result<Self> {
        let bytes = communal::read(store, &file.path())
            .await?
            .ok_or_else(|| Error::Missing(name(&file)))?;
        Self::verified(file, bytes)
    }

    pub(super) fn verified(file: ContainerFile, bytes: Bytes) -> Result<Self> {
        if bytes.len() as u64 != file.size_bytes || !bytes.starts_with(b"PAR1") {
            return Err(Error::damaged(name(&file), "it is not as it was written"));
        }
        let tail = bytes.slice(file.tail_offset as usize..);
        verify(&tail, Some(file.tail_checksum), name(&file))?;
        let parquet = ParquetFile::with_tail(file, &tail)?;
        let row_groups = parquet.footer.metadata().row_groups();
        for (group, checksums) in row_groups.iter().zip(&parquet.metadata.checksums) {
            let blocks = parquet.leaves.blocks(group, &bytes);
            for (block, &checksum) in blocks.into_iter().zip(checksums) {
                verify(block, Some(checksum), name(&file))?;
            }
        }
        Ok(Self { parquet, bytes })
    }

    pub(super) fn index(&self) -> &Index {
        self.parquet.index()
    }

    pub(super) fn chunks(&self, chunk_bytes: u64) -> ChunkStream {
        ChunkStream::new(self.bytes.clone(), self.parquet.footer.clone(), chunk_bytes)
    }
}

/// Reads a whole file, and checks every byte of it.
pub(crate) async fn read_verified(store: &Communal, file: ContainerFile) -> Result<Bytes> {
    Ok(WholeFile::read(store, file).await?.bytes)
}

fn name(file: &ContainerFile) -> String {
    format!("container \"{}\"", file.path())
}

/// Reads a range of a file from communal storage, and checks it.
async fn fetch(
    store: &Communal,
    file: &ContainerFile,
    range: Range<u64>,
    checksum: u32,
) -> Result<Excerpt> {
    let bytes = match store.get_range(&file.path(), range.clone()).await {
        Err(object_store::Error::NotFound { .. }) => return Err(Error::Missing(name(file))),
        other => other?,
    };
    verify(&bytes, Some(checksum), name(file))?;
    Ok(Excerpt {
        offset: range.start,
        bytes,
    })
}

/// Verified bytes from the middle of a file, which the Parquet reader addresses as the whole file.
struct Excerpt {
    offset: u64,
    bytes: Bytes,
}

impl Length for Excerpt {
    fn len(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

impl ChunkReader for Excerpt {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        let rest_bytes = self.len().saturating_sub(start);
        Ok(self.get_bytes(start, rest_bytes as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.bytes
            .get_bytes(start.wrapping_sub(self.offset), length)
    }
}
