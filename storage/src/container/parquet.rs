//! A container's lasting form: plain Parquet, with our index and checksums in its key-value metadata.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::{Buf, Bytes};
use object_store::ObjectStoreExt;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{ChunkReader, Length};
use serde::{Deserialize, Serialize};

use super::index::Index;
use super::size::Chunker;
use super::stream::ChunkStream;
use super::{ContainerFile, DecodedSize, stored, stored_name};
use crate::catalog::Column;
use crate::communal::{self, Communal};
use crate::format::{CONTAINER_INDEX, verify};
use crate::ids::{StorageId, Version};
use crate::{Error, Result};

/// Longer runs compress better than single chunks would.
pub(super) const CHUNKS_PER_ROW_GROUP: usize = 4;
const METADATA_KEY: &str = "covey";

#[derive(Serialize, Deserialize)]
struct Metadata {
    index: Arc<Index>,
    /// By row group, then column.
    checksums: Vec<Vec<u32>>,
}

/// Takes sorted rows a few at a time, and holds only one row group of them.
pub(super) struct Encoder {
    writer: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
    index: Index,
    chunker: Chunker,
    /// The row group's full chunks.
    waiting: Vec<RecordBatch>,
    waiting_bytes: u64,
    decoded: DecodedSize,
}

/// A file that is ready to be written.
pub(super) struct Finished {
    pub(super) file: ContainerFile,
    pub(super) bytes: Bytes,
    pub(super) index: Arc<Index>,
    pub(super) decoded: DecodedSize,
}

impl Encoder {
    pub(super) fn new(columns: &[Column], chunk_bytes: u64) -> Result<Self> {
        let field = |column: &Column| {
            let data_type = stored::for_parquet(&new_empty_array(&column.sql_type.arrow()))
                .data_type()
                .clone();
            Field::new(stored_name(column.id), data_type, !column.not_null)
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties(&schema)))?;
        Ok(Self {
            writer,
            schema,
            index: Index::new(columns.iter().map(|column| column.id).collect()),
            chunker: Chunker::new(chunk_bytes),
            waiting: Vec::new(),
            waiting_bytes: 0,
            decoded: DecodedSize::default(),
        })
    }

    /// The decoded size of the rows that it has yet to encode.
    pub(super) fn waiting_bytes(&self) -> u64 {
        self.waiting_bytes + self.chunker.waiting_bytes()
    }

    /// The size of what it has encoded.
    pub(super) fn file_bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// Gives the rows back, in their stored types.
    pub(super) fn push(&mut self, columns: &[ArrayRef]) -> Result<RecordBatch> {
        let rows = RecordBatch::try_new(
            self.schema.clone(),
            columns.iter().map(stored::for_parquet).collect(),
        )?;
        for chunk in self.chunker.push(&rows)? {
            self.add_chunk(chunk)?;
        }
        Ok(rows)
    }

    /// Encodes the rows that wait, however short a row group they make.
    pub(super) fn flush(&mut self) -> Result<()> {
        if let Some(chunk) = self.chunker.take()? {
            self.add_chunk(chunk)?;
        }
        self.write_row_group()
    }

    fn add_chunk(&mut self, chunk: RecordBatch) -> Result<()> {
        let size = self.index.add(&chunk);
        self.decoded += size;
        self.waiting_bytes += size.bytes;
        self.waiting.push(chunk);
        if self.waiting.len() == CHUNKS_PER_ROW_GROUP {
            self.write_row_group()?;
        }
        Ok(())
    }

    fn write_row_group(&mut self) -> Result<()> {
        for chunk in self.waiting.drain(..) {
            self.writer.write(&chunk)?;
        }
        self.waiting_bytes = 0;
        Ok(self.writer.flush()?)
    }

    pub(super) fn finish(mut self, id: StorageId, begun: Version) -> Result<Finished> {
        self.flush()?;
        let Self {
            mut writer,
            index,
            decoded,
            ..
        } = self;
        writer.sync().map_err(ParquetError::from)?;
        let blocks = writer.inner();
        let checksum = |column: &ColumnChunkMetaData| {
            let range = byte_range(column);
            crc32fast::hash(&blocks[range.start as usize..range.end as usize])
        };
        let checksums = writer
            .flushed_row_groups()
            .iter()
            .map(|group| group.columns().iter().map(checksum).collect())
            .collect();
        let (tail_offset, index) = (blocks.len(), Arc::new(index));
        let metadata = CONTAINER_INDEX.encode(&Metadata {
            index: index.clone(),
            checksums,
        })?;
        writer.append_key_value_metadata(KeyValue::new(METADATA_KEY.into(), metadata));

        let bytes = writer.into_inner()?;
        let (size_bytes, tail_checksum) =
            (bytes.len() as u64, crc32fast::hash(&bytes[tail_offset..]));
        let file = ContainerFile {
            id,
            begun,
            size_bytes,
            tail_offset: tail_offset as u64,
            tail_checksum,
        };
        Ok(Finished {
            file,
            bytes: bytes.into(),
            index,
            decoded,
        })
    }
}

fn properties(schema: &Schema) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(64 * 1024);
    for field in schema.fields() {
        // Used once a column outgrows its dictionary. Keys and times tend to rise, and amounts do not.
        use DataType::{Date32, Decimal128, Int32, Int64, Timestamp};
        let encoding = match field.data_type() {
            Decimal128(..=9, _) => Encoding::BYTE_STREAM_SPLIT,
            Int32 | Int64 | Date32 | Timestamp(..) | Decimal128(..=18, _) => {
                Encoding::DELTA_BINARY_PACKED
            }
            _ => continue,
        };
        properties = properties.set_column_encoding(field.name().as_str().into(), encoding);
    }
    properties.build()
}

fn byte_range(column: &ColumnChunkMetaData) -> Range<u64> {
    let (start, length) = column.byte_range();
    start..start + length
}

/// A container in communal storage, of which only the tail has been read.
pub(super) struct ParquetFile {
    file: ContainerFile,
    footer: ArrowReaderMetadata,
    metadata: Metadata,
}

impl ParquetFile {
    pub(super) async fn open(store: &Communal, file: ContainerFile) -> Result<Self> {
        Self::with_tail(
            file,
            &fetch(
                store,
                &file,
                file.tail_offset..file.size_bytes,
                file.tail_checksum,
            )
            .await?
            .bytes,
        )
    }

    fn with_tail(file: ContainerFile, tail: &Bytes) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(tail)?;
        let pairs = footer
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten();
        let text = pairs
            .filter(|pair| pair.key == METADATA_KEY)
            .find_map(|pair| pair.value.as_deref());
        let metadata = CONTAINER_INDEX.decode(text.unwrap_or_default().as_bytes(), name(&file))?;
        Ok(Self {
            file,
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

    /// The row group that has this row of the container, and the row's place in it.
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

    /// A chunk's share of its row group's column.
    pub(super) fn block_bytes(&self, rows: Range<usize>, column: usize) -> Result<u64> {
        let group = self.footer.metadata().row_group(self.locate(rows.start)?.0);
        Ok(group.column(column).byte_range().1 * rows.len() as u64 / group.num_rows() as u64)
    }

    /// One column of one row group, in its stored type.
    pub(super) async fn read(
        &self,
        store: &Communal,
        row_group: usize,
        column: usize,
    ) -> Result<ArrayRef> {
        let group = self.footer.metadata().row_group(row_group);
        let checksum = self.metadata.checksums[row_group][column];
        let bytes = fetch(
            store,
            &self.file,
            byte_range(group.column(column)),
            checksum,
        )
        .await?;
        let mut batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, self.footer.clone())
                .with_row_groups(vec![row_group])
                .with_projection(ProjectionMask::roots(
                    self.footer.parquet_schema(),
                    [column],
                ))
                .with_batch_size(group.num_rows() as usize)
                .build()?;
        let batch = batches
            .next()
            .ok_or_else(|| Error::damaged(name(&self.file), "a row group is empty"))??;
        Ok(batch.column(0).clone())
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
        let checked = |range: Range<u64>, checksum| {
            let part = bytes.slice(range.start as usize..range.end as usize);
            verify(&part, Some(checksum), name(&file)).map(|()| part)
        };
        let parquet = ParquetFile::with_tail(
            file,
            &checked(file.tail_offset..file.size_bytes, file.tail_checksum)?,
        )?;
        let blocks = parquet
            .footer
            .metadata()
            .row_groups()
            .iter()
            .flat_map(|group| group.columns());
        for (block, &checksum) in blocks.zip(parquet.metadata.checksums.iter().flatten()) {
            checked(byte_range(block), checksum)?;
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

/// A whole file, of which every byte has been checked.
pub(crate) async fn read_verified(store: &Communal, file: ContainerFile) -> Result<Bytes> {
    Ok(WholeFile::read(store, file).await?.bytes)
}

fn name(file: &ContainerFile) -> String {
    format!("container \"{}\"", file.path())
}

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
        Ok(self
            .get_bytes(start, self.len().saturating_sub(start) as usize)?
            .reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.bytes
            .get_bytes(start.wrapping_sub(self.offset), length)
    }
}
