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
use parquet::schema::types::ColumnDescPtr;

/// Most footers come whole in a first read of this size.
const FOOTER_BYTES: usize = 256 << 10;
/// Columns that lie no further apart are fetched together.
const GAP_BYTES: u64 = 1 << 20;

pub(super) struct Source(Reader);

pub(super) async fn open(reader: Reader) -> Result<ParquetRecordBatchStreamBuilder<Source>> {
    let mut source = Source(reader);
    let mut footer =
        ArrowReaderMetadata::load_async(&mut source, ArrowReaderOptions::new()).await?;
    let leaves = footer.parquet_schema().columns();
    if leaves
        .iter()
        .any(|leaf| leaf.physical_type() == PhysicalType::INT96)
    {
        let mut leaves = leaves.iter();
        let fields: Fields = footer
            .schema()
            .fields()
            .iter()
            .map(|field| retype_int96(field, &mut leaves))
            .collect();
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?;
    }
    Ok(ParquetRecordBatchStreamBuilder::new_with_metadata(
        source, footer,
    ))
}

impl Source {
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.0.file().size_bytes {
            return Err(ParquetError::EOF("its footer points past its end".into()));
        }
        self.0
            .read(range)
            .await
            .map_err(|cause| ParquetError::External(Box::new(cause)))
    }
}

impl AsyncFileReader for Source {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.fetch(range).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        let source = &*self;
        async move {
            object_store::coalesce_ranges(&ranges, |range| source.fetch(range), GAP_BYTES).await
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        async move {
            let size_bytes = self.0.file().size_bytes;
            let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_BYTES));
            mend(&reader.load_and_finish(self, size_bytes).await?).map(Arc::new)
        }
        .boxed()
    }
}

/// Some writers leave the file's total of rows at 0, and the library would read no more than that.
fn mend(footer: &ParquetMetaData) -> Result<ParquetMetaData> {
    let mut row_groups = footer.row_groups().to_vec();
    for column in row_groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if has_false_dictionary_offset(column) {
            *column = column
                .clone()
                .into_builder()
                .set_dictionary_page_offset(None)
                .build()?;
        }
    }
    let file = footer.file_metadata();
    let file = FileMetaData::new(
        file.version(),
        row_groups
            .iter()
            .map(|group| group.num_rows())
            .fold(0, i64::saturating_add),
        file.created_by().map(String::from),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, row_groups))
}

/// Some writers say 0 for none. If there is a dictionary, it is then the first page at the data's offset.
fn has_false_dictionary_offset(column: &ColumnChunkMetaData) -> bool {
    column.dictionary_page_offset() == Some(0)
}

/// INT96 is a moment in UTC. The library would read it as nanoseconds with no zone, which wrap outside 1677 to 2262.
/// `leaves` are the file's columns from this field's first on, and it takes its own.
fn retype_int96(field: &FieldRef, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(member) => DataType::List(retype_int96(member, leaves)),
        DataType::LargeList(member) => DataType::LargeList(retype_int96(member, leaves)),
        DataType::ListView(member) => DataType::ListView(retype_int96(member, leaves)),
        DataType::LargeListView(member) => DataType::LargeListView(retype_int96(member, leaves)),
        DataType::FixedSizeList(member, length) => {
            DataType::FixedSizeList(retype_int96(member, leaves), *length)
        }
        DataType::Map(entry, is_sorted) => DataType::Map(retype_int96(entry, leaves), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| retype_int96(field, leaves))
                .collect(),
        ),
        other => match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(PhysicalType::INT96) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            _ => other.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
