//! Writes a query's rows as a Parquet file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Schema, TimeUnit, TimestampMicrosecondType,
};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{SqlType, Style, write_text};
use covey_storage::values::decimal::is_finite_fixed;
use futures::TryStreamExt;
use itertools::Itertools;
use parquet::arrow::AsyncArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use tokio::io::AsyncWrite;

use crate::rows::RowStream;

const ROW_GROUP_BYTES: usize = 64 << 20;

/// Writes the rows to `out`, and gives their count.
pub(in crate::copy) async fn write(
    out: impl AsyncWrite + Unpin + Send,
    columns: &[ResultColumn],
    mut rows: RowStream,
) -> Result<u64> {
    if columns.is_empty() {
        return Err(Error::unsupported("a Parquet file with no columns"));
    }
    let fields = columns
        .iter()
        .map(|column| Field::new(&column.name, file_type(column.sql_type), true))
        .collect_vec();
    let schema = Arc::new(Schema::new(fields));
    let mut writer = AsyncArrowWriter::try_new_with_options(out, schema.clone(), writer_options())
        .map_err(write_error)?;
    let mut row_count = 0;
    while let Some(batch) = rows.try_next().await? {
        let mut arrays = Vec::new();
        for (values, column) in batch.columns().iter().zip(columns) {
            arrays.push(file_values(values, column.sql_type)?);
        }
        let batch = RecordBatch::try_new(schema.clone(), arrays)?;
        writer.write(&batch).await.map_err(write_error)?;
        row_count += batch.num_rows() as u64;
        if writer.in_progress_size() > ROW_GROUP_BYTES {
            writer.flush().await.map_err(write_error)?;
        }
    }
    writer.close().await.map_err(write_error)?;
    Ok(row_count)
}

fn writer_options() -> ArrowWriterOptions {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .build();
    ArrowWriterOptions::new()
        .with_properties(properties)
        .with_skip_arrow_metadata(true)
}

fn write_error(cause: ParquetError) -> Error {
    SqlState::IO_ERROR.error(format!("cannot write the Parquet file: {cause}"))
}

/// Gives the type that a column has in the file. A type that Parquet lacks is written as text.
fn file_type(sql_type: SqlType) -> DataType {
    match sql_type {
        SqlType::TimestampTz(_) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        SqlType::Time(_) => DataType::Time64(TimeUnit::Microsecond),
        SqlType::Interval(_) | SqlType::Uuid => DataType::Utf8View,
        _ if sql_type.is_variable_numeric() => DataType::Utf8View,
        other => other.arrow(),
    }
}

/// Converts values to their type in the file.
///
/// Parquet has no infinities. DuckDB's are a type's maximum and its negation, which is one above
/// our `-infinity`.
fn file_values(values: &ArrayRef, sql_type: SqlType) -> Result<ArrayRef> {
    match file_type(sql_type) {
        DataType::Date32 => {
            let dates = values.as_primitive::<Date32Type>();
            let dates = dates.unary::<_, Date32Type>(|days| days.max(-i32::MAX));
            Ok(Arc::new(dates))
        }
        DataType::Timestamp(_, zone) => {
            let moments = values.as_primitive::<TimestampMicrosecondType>();
            let moments =
                moments.unary::<_, TimestampMicrosecondType>(|micros| micros.max(-i64::MAX));
            Ok(Arc::new(moments.with_timezone_opt(zone)))
        }
        DataType::Decimal128(..) => {
            check_finite(values)?;
            Ok(values.clone())
        }
        DataType::Utf8View => as_texts(values, sql_type),
        other => Ok(cast(values, &other)?),
    }
}

fn check_finite(decimals: &ArrayRef) -> Result<()> {
    let mut values = decimals.as_primitive::<Decimal128Type>().iter().flatten();
    if !values.all(is_finite_fixed) {
        return Err(SqlState::NUMERIC_VALUE_OUT_OF_RANGE
            .error("a decimal in a Parquet file cannot be NaN or infinite")
            .with_hint("Cast the column to text or to double precision."));
    }
    Ok(())
}

fn as_texts(values: &ArrayRef, sql_type: SqlType) -> Result<ArrayRef> {
    let mut texts = StringViewBuilder::with_capacity(values.len());
    let mut text = String::new();
    for row in 0..values.len() {
        if values.is_null(row) {
            texts.append_null();
            continue;
        }
        text.clear();
        write_text(&mut text, values, row, sql_type, &Style::STORED).map_err(Error::bug)?;
        texts.append_value(&text);
    }
    Ok(Arc::new(texts.finish()))
}
