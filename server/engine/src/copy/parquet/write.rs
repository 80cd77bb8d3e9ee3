//! Writes a query's rows as a Parquet file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Field, Schema, TimeUnit, TimestampMicrosecondType};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{SqlType, Style, write_text};
use futures::TryStreamExt;
use itertools::Itertools;
use parquet::arrow::AsyncArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tokio::io::AsyncWrite;

use crate::rows::RowStream;

const GROUP_BYTES: usize = 64 << 20;

/// Gives the count of rows.
pub(in crate::copy) async fn write(
    out: impl AsyncWrite + Unpin + Send,
    columns: &[ResultColumn],
    mut rows: RowStream,
) -> Result<u64> {
    if columns.is_empty() {
        return Err(Error::unsupported("a Parquet file with no columns"));
    }
    let failed = |cause: parquet::errors::ParquetError| {
        SqlState::IO_ERROR.error(format!("cannot write the Parquet file: {cause}"))
    };
    let schema = Arc::new(Schema::new(
        columns
            .iter()
            .map(|column| Field::new(&column.name, written_type(column.sql_type), true))
            .collect_vec(),
    ));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .build();
    let options = ArrowWriterOptions::new()
        .with_properties(properties)
        .with_skip_arrow_metadata(true);
    let mut writer =
        AsyncArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(failed)?;
    let mut row_count = 0;
    while let Some(batch) = rows.try_next().await? {
        let arrays = batch
            .columns()
            .iter()
            .zip(columns)
            .map(|(values, column)| written(values, column.sql_type));
        let batch = RecordBatch::try_new(schema.clone(), arrays.try_collect()?)?;
        writer.write(&batch).await.map_err(failed)?;
        row_count += batch.num_rows() as u64;
        if writer.in_progress_size() > GROUP_BYTES {
            writer.flush().await.map_err(failed)?;
        }
    }
    writer.close().await.map_err(failed).map(|_| row_count)
}

/// A type that Parquet lacks is written as text.
fn written_type(sql_type: SqlType) -> DataType {
    match sql_type {
        SqlType::TimestampTz(_) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        SqlType::Time(_) => DataType::Time64(TimeUnit::Microsecond),
        SqlType::Interval(_) | SqlType::Uuid => DataType::Utf8View,
        other => other.arrow(),
    }
}

/// Parquet has no infinities. DuckDB's are the greatest count and its negation, which is one above our `-infinity`.
fn written(values: &ArrayRef, sql_type: SqlType) -> Result<ArrayRef> {
    Ok(match written_type(sql_type) {
        DataType::Date32 => Arc::new(
            values
                .as_primitive::<Date32Type>()
                .unary::<_, Date32Type>(|days| days.max(-i32::MAX)),
        ),
        DataType::Timestamp(_, zone) => {
            let moments = values.as_primitive::<TimestampMicrosecondType>();
            let moments =
                moments.unary::<_, TimestampMicrosecondType>(|micros| micros.max(-i64::MAX));
            Arc::new(moments.with_timezone_opt(zone))
        }
        DataType::Utf8View => {
            let text = |row| {
                let mut text = String::new();
                write_text(&mut text, values, row, sql_type, &Style::STORED)
                    .map(|()| text)
                    .map_err(Error::bug)
            };
            let texts =
                (0..values.len()).map(|row| values.is_valid(row).then(|| text(row)).transpose());
            Arc::new(texts.collect::<Result<StringViewArray>>()?)
        }
        other => cast(values, &other)?,
    })
}
