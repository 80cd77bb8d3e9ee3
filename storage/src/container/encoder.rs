//! Encodes sorted rows as a container's Parquet file.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use super::chunker::Chunker;
use super::index::Index;
use super::parquet::{Leaves, METADATA_KEY, Metadata};
use super::special_values::{convert_rows, to_parquet};
use super::{ContainerFile, stored, stored_name};
use crate::Result;
use crate::catalog::Column;
use crate::format::CONTAINER_INDEX;
use crate::ids::{StorageId, Version};
use crate::values::SqlType;
use crate::values::nested::map_leaves;
use crate::values::size::DecodedSize;

/// How many chunks a row group has. Longer runs compress better than single chunks would.
pub(super) const CHUNKS_PER_ROW_GROUP: usize = 4;

/// Takes sorted rows a few at a time, and holds only one row group of them.
pub(super) struct Encoder {
    writer: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
    index: Index,
    chunker: Chunker,
    /// The full chunks of the row group that is being gathered.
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
    pub(super) fn new<'a>(
        columns: impl IntoIterator<Item = &'a Column>,
        chunk_bytes: u64,
    ) -> Result<Self> {
        let mut ids = Vec::new();
        let mut jsonb_ids = Vec::new();
        let mut fields = Vec::new();
        for column in columns {
            let data_type = stored::parquet_type(&column.sql_type.arrow());
            ids.push(column.id);
            if column.sql_type == SqlType::Jsonb {
                jsonb_ids.push(column.id);
            }
            fields.push(Field::new(
                stored_name(column.id),
                data_type,
                !column.not_null,
            ));
        }
        let schema = Arc::new(Schema::new(fields));
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties(&schema)))?;
        Ok(Self {
            writer,
            schema,
            index: Index::new(ids).with_jsonb_columns(jsonb_ids),
            chunker: Chunker::new(chunk_bytes),
            waiting: Vec::new(),
            waiting_bytes: 0,
            decoded: DecodedSize::default(),
        })
    }

    /// The decoded size of the rows that are yet to be encoded.
    pub(super) fn waiting_bytes(&self) -> u64 {
        self.waiting_bytes + self.chunker.waiting_bytes()
    }

    /// The size of the file so far.
    pub(super) fn file_bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// Adds rows, and returns them in their stored types.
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
            // The writer would convert the elements of the whole batch that was sliced.
            let chunk = convert_rows(&chunk, |column| map_leaves(column, Arc::clone))?;
            self.writer.write(&convert_rows(&chunk, to_parquet)?)?;
        }
        self.waiting_bytes = 0;
        Ok(self.writer.flush()?)
    }

    /// The checksum of each block that has been written, by row group and then by column.
    fn block_checksums(&self) -> Vec<Vec<u32>> {
        let written = self.writer.inner();
        let mut checksums = Vec::new();
        for group in self.writer.flushed_row_groups() {
            let blocks = Leaves::of(group.schema_descr()).blocks(group, written);
            checksums.push(blocks.into_iter().map(crc32fast::hash).collect());
        }
        checksums
    }

    pub(super) fn finish(mut self, id: StorageId, begun: Version) -> Result<Finished> {
        self.flush()?;
        self.writer.sync().map_err(ParquetError::from)?;
        let tail_offset = self.writer.inner().len();
        let checksums = self.block_checksums();
        let index = Arc::new(self.index);
        let metadata = CONTAINER_INDEX.encode(&Metadata {
            index: index.clone(),
            checksums,
        })?;
        self.writer
            .append_key_value_metadata(KeyValue::new(METADATA_KEY.into(), metadata));

        let bytes = self.writer.into_inner()?;
        let file = ContainerFile {
            id,
            begun,
            size_bytes: bytes.len() as u64,
            tail_offset: tail_offset as u64,
            tail_checksum: crc32fast::hash(&bytes[tail_offset..]),
        };
        Ok(Finished {
            file,
            bytes: bytes.into(),
            index,
            decoded: self.decoded,
        })
    }
}

fn properties(schema: &Schema) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(64 * 1024);
    let mut types = schema.fields().iter().map(|field| field.data_type());
    if types.any(DataType::is_nested) {
        // Only this version's pages say how many rows their elements make up. Its default encodings
        // are slower to read.
        properties = properties
            .set_writer_version(WriterVersion::PARQUET_2_0)
            .set_encoding(Encoding::PLAIN);
    }
    for field in schema.fields() {
        // This encoding is used once a column outgrows its dictionary. Keys and times tend to rise,
        // and amounts do not.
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
