//! Writes a query's rows as a Parquet file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result, SqlState};
use futures::TryStreamExt;
use itertools::Itertools;
use parquet::arrow::AsyncArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use tokio::io::AsyncWrite;

use super::file_type::{Chooser, FileField, arrow_fields, parquet_schema};
use super::file_values::file_values;
use crate::rows::RowStream;

const ROW_GROUP_BYTES: usize = 64 << 20;
/// The file's types are chosen once this much of the result is in memory.
const SAMPLE_BYTES: usize = 64 << 20;

/// Writes the rows to `out`, and gives their count.
pub(in crate::copy) async fn write(
    out: impl AsyncWrite + Unpin + Send,
    columns: &[ResultColumn],
    mut rows: RowStream,
) -> Result<u64> {
    if columns.is_empty() {
        return Err(Error::unsupported("a Parquet file with no columns"));
    }
    let sample = Sample::read(&mut rows).await?;
    let mut file = FileWriter::new(out, sample.file_fields(columns)?)?;
    for batch in sample.batches {
        file.write(&batch).await?;
    }
    if !sample.has_all_rows {
        while let Some(batch) = rows.try_next().await? {
            file.write(&batch).await?;
        }
    }
    file.writer.close().await.map_err(write_error)?;
    Ok(file.row_count)
}

/// The first rows of a result.
struct Sample {
    batches: Vec<RecordBatch>,
    has_all_rows: bool,
}

impl Sample {
    async fn read(rows: &mut RowStream) -> Result<Self> {
        let mut sample = Self {
            batches: Vec::new(),
            has_all_rows: false,
        };
        let mut size_bytes = 0;
        while size_bytes < SAMPLE_BYTES {
            let Some(batch) = rows.try_next().await? else {
                sample.has_all_rows = true;
                break;
            };
            size_bytes += batch.get_array_memory_size();
            sample.batches.push(batch);
        }
        Ok(sample)
    }

    fn file_fields(&self, columns: &[ResultColumn]) -> Result<Vec<FileField>> {
        let chooser = Chooser::new(self.has_all_rows);
        let mut fields = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            let batches = self.batches.iter();
            let values = batches.map(|batch| batch.column(position).clone());
            fields.push(FileField {
                name: column.name.clone(),
                file_type: chooser.choose(column.sql_type, &values.collect_vec())?,
            });
        }
        Ok(fields)
    }
}

struct FileWriter<W> {
    writer: AsyncArrowWriter<W>,
    fields: Vec<FileField>,
    schema: SchemaRef,
    row_count: u64,
}

impl<W: AsyncWrite + Unpin + Send> FileWriter<W> {
    fn new(out: W, fields: Vec<FileField>) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .build();
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(parquet_schema(&fields).map_err(write_error)?);
        let schema = Arc::new(Schema::new(arrow_fields(&fields)));
        let writer = AsyncArrowWriter::try_new_with_options(out, schema.clone(), options)
            .map_err(write_error)?;
        Ok(Self {
            writer,
            fields,
            schema,
            row_count: 0,
        })
    }

    async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut arrays = Vec::new();
        for (values, field) in batch.columns().iter().zip(&self.fields) {
            let converted = file_values(values, &field.file_type)
                .map_err(|error| error.with_context(format!("COPY, column {}", field.name)))?;
            arrays.push(converted);
        }
        let batch = RecordBatch::try_new(self.schema.clone(), arrays)?;
        self.writer.write(&batch).await.map_err(write_error)?;
        self.row_count += batch.num_rows() as u64;
        if self.writer.in_progress_size() > ROW_GROUP_BYTES {
            self.writer.flush().await.map_err(write_error)?;
        }
        Ok(())
    }
}

fn write_error(cause: ParquetError) -> Error {
    SqlState::IO_ERROR.error(format!("cannot write the Parquet file: {cause}"))
}
