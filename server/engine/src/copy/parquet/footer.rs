//! Opens a Parquet file, and mends what the library would misread in its footer.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use covey_storage::external::Reader;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Type as PhysicalType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader,
};

use super::Leaves;

/// Most footers come whole in a first read of this size.
const FOOTER_BYTES: usize = 256 << 10;
/// Columns that lie no further apart than this are fetched together.
const MAX_GAP_BYTES: u64 = 1 << 20;

/// A file, as the library reads it.
pub(super) struct Source {
    reader: Reader,
}

pub(super) async fn open(reader: Reader) -> Result<ParquetRecordBatchStreamBuilder<Source>> {
    let mut source = Source { reader };
    let footer = ArrowReaderMetadata::load_async(&mut source, ArrowReaderOptions::new()).await?;
    let footer = with_int96_retyped(footer)?;
    Ok(ParquetRecordBatchStreamBuilder::new_with_metadata(
        source, footer,
    ))
}

impl Source {
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.reader.file().size_bytes {
            return Err(ParquetError::EOF("its footer points past its end".into()));
        }
        let bytes = self.reader.read(range).await;
        bytes.map_err(|cause| ParquetError::External(Box::new(cause)))
    }

    async fn fetch_all(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        object_store::coalesce_ranges(&ranges, |range| self.fetch(range), MAX_GAP_BYTES).await
    }

    async fn read_footer(&mut self) -> Result<Arc<ParquetMetaData>> {
        let size_bytes = self.reader.file().size_bytes;
        let footer = ParquetMetaDataReader::new()
            .with_prefetch_hint(Some(FOOTER_BYTES))
            .load_and_finish(self, size_bytes)
            .await?;
        Ok(Arc::new(mend(&footer)?))
    }
}

impl AsyncFileReader for Source {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.fetch(range).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        self.fetch_all(ranges).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        self.read_footer().boxed()
    }
}

fn mend(footer: &ParquetMetaData) -> Result<ParquetMetaData> {
    let mut row_groups = footer.row_groups().to_vec();
    // Some writers leave the file's total of rows at 0, and the library would read no more.
    let mut row_count: i64 = 0;
    for row_group in &mut row_groups {
        row_count = row_count.saturating_add(row_group.num_rows());
        for column in row_group.columns_mut() {
            mend_dictionary_offset(column)?;
        }
    }
    let file = footer.file_metadata();
    let file = FileMetaData::new(
        file.version(),
        row_count,
        file.created_by().map(String::from),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, row_groups))
}

/// Some writers give 0 for no offset. If there is a dictionary, it is then the first page at the
/// data's offset.
fn mend_dictionary_offset(column: &mut ColumnChunkMetaData) -> Result<()> {
    if column.dictionary_page_offset() == Some(0) {
        let builder = column.clone().into_builder();
        *column = builder.set_dictionary_page_offset(None).build()?;
    }
    Ok(())
}

/// Has INT96 read as what it is, a moment in UTC. The library would read it as nanoseconds with no
/// zone, which wrap outside 1677 to 2262.
fn with_int96_retyped(footer: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let leaves = footer.parquet_schema().columns();
    let has_int96 = leaves
        .iter()
        .any(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if !has_int96 {
        return Ok(footer);
    }
    let fields = retype_fields(footer.schema().fields(), &mut leaves.iter());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
}

fn retype_fields(fields: &Fields, leaves: &mut Leaves) -> Fields {
    let retyped = fields.iter().map(|field| retype_field(field, leaves));
    retyped.collect()
}

/// `leaves` must start with this field's, and is left after them.
fn retype_field(field: &FieldRef, leaves: &mut Leaves) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(member) => DataType::List(retype_field(member, leaves)),
        DataType::LargeList(member) => DataType::LargeList(retype_field(member, leaves)),
        DataType::ListView(member) => DataType::ListView(retype_field(member, leaves)),
        DataType::LargeListView(member) => DataType::LargeListView(retype_field(member, leaves)),
        DataType::FixedSizeList(member, length) => {
            DataType::FixedSizeList(retype_field(member, leaves), *length)
        }
        DataType::Map(entry, is_sorted) => DataType::Map(retype_field(entry, leaves), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(retype_fields(fields, leaves)),
        other => match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(PhysicalType::INT96) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            _ => other.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
