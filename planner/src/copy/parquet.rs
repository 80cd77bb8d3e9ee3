//! Users' Parquet files. Columns are found by name, and their values are read as text would be, with the same checks.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{Array as _, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Int64Type, IntervalUnit, Schema, TimeUnit};
use arrow::json::writer::{EncoderOptions, make_encoder};
use arrow::util::display::ArrayFormatter;
use covey_storage::external::{File, Place};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use object_store::buffered::BufReader;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{AsyncArrowWriter, ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::collect::{Collector, Decoded, Layout};
use super::json;
use super::records::bad_format;
use crate::bind::ResultColumn;
use crate::error::{Error, Result, SqlState};
use crate::exec::BATCH_ROWS;
use crate::session::RowStream;
use crate::types::array::Array;
use crate::types::{SqlType, Style, text_from_bytes, write_text};

const GROUP_BYTES: usize = 64 << 20;

fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let cast = cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() });
    cast.map_err(|_| bad_format(format!("cannot read values of the Parquet type {}", values.data_type())))
}

/// The library panics at some kinds of damage.
fn checked<T>(outcome: std::thread::Result<parquet::errors::Result<T>>, location: &str) -> Result<T> {
    let damaged = |cause: &dyn std::fmt::Display| bad_format(format!("cannot read \"{location}\" as Parquet: {cause}"));
    outcome.map_err(|_| damaged(&"it is damaged"))?.map_err(|cause| damaged(&cause))
}

pub(super) async fn read(
    place: &Place,
    file: &File,
    layout: Arc<Layout>,
    parallelism: usize,
) -> Result<impl Stream<Item = Result<Decoded>> + use<>> {
    let location = file.location.clone();
    let reader = BufReader::new(
        place.store.clone(),
        &place.store.head(&place.path(&location)?).await.map_err(std::io::Error::from)?,
    );
    let opened = AssertUnwindSafe(ParquetRecordBatchStreamBuilder::new(reader)).catch_unwind().await;
    let builder = checked(opened, &location)?;
    let names = builder.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
    let place_of = |name: &String| {
        json::place_of(name, names.iter().map(String::as_str)).ok_or_else(|| {
            (SqlState::UNDEFINED_COLUMN.error(format!("\"{}\" has no one column \"{name}\"", file.location)))
                .with_detail(format!("Its columns are {}.", names.join(", ")))
                .with_hint("List the columns to load after the table's name.")
        })
    };
    let places: Vec<_> = layout.copied().map(|column| place_of(&column.name)).try_collect()?;
    let mask = ProjectionMask::roots(builder.parquet_schema(), places.iter().copied());
    let batches = checked(Ok(builder.with_projection(mask).with_batch_size(BATCH_ROWS).build()), &location)?;

    let (names, places, mut next_row) = (Arc::new(names), Arc::new(places), 1);
    let parse = move |rows: Result<RecordBatch>| {
        let (layout, names, places, first_row) = (layout.clone(), names.clone(), places.clone(), next_row);
        next_row += rows.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        async move { tokio::task::spawn_blocking(move || columns(&layout, &names, &places, &rows?, first_row)).await? }
    };
    Ok(AssertUnwindSafe(batches)
        .catch_unwind()
        .map(move |outcome| checked(outcome, &location))
        .map(parse)
        .buffered(parallelism + 1))
}

/// `places` are those of the copied columns among the file's `names`.
fn columns(layout: &Layout, names: &[String], places: &[usize], rows: &RecordBatch, first_row: u64) -> Result<Decoded> {
    let text_of = |(column, place): (&covey_storage::catalog::Column, &usize)| {
        let values = rows.column(places.iter().unique().filter(|other| *other < place).count());
        as_text(values, column.sql_type).map_err(|error| layout.locate(error, first_row, Some(column), None))
    };
    let texts: Vec<_> = layout.copied().zip(places).map(text_of).try_collect()?;
    let mut collector = Collector::new(layout, rows.num_rows());
    (0..names.len())
        .filter(|place| !places.contains(place))
        .for_each(|place| collector.tally.note_unused(&names[place]));
    for (row, number) in (0..rows.num_rows()).zip(first_row..) {
        collector.row(number, |collector| {
            layout.copied().zip(&texts).try_for_each(|(column, texts)| {
                let bytes = texts.is_valid(row).then(|| texts.value(row).as_bytes());
                let pushed = bytes.map(text_from_bytes).transpose().and_then(|text| collector.push(column, text));
                pushed.map_err(|error| layout.locate(error, number, Some(column), bytes))
            })
        })?;
    }
    collector.finish()
}

fn has_interval(data_type: &DataType) -> bool {
    let schema = Schema::new(vec![Field::new("", data_type.clone(), true)]);
    schema.flattened_fields().iter().any(|field| *field.data_type() == DataType::Interval(IntervalUnit::DayTime))
}

fn as_text(values: &ArrayRef, target: SqlType) -> Result<StringViewArray> {
    let nulls = values.logical_nulls();
    let each = |text: &mut dyn FnMut(usize) -> Result<String>| {
        (0..values.len())
            .map(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| text(row)).transpose())
            .collect()
    };
    match (values.data_type(), target.element()) {
        (DataType::Dictionary(_, plain), _) => as_text(&converted(values, plain)?, target),
        (DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_), _)
            if matches!(target, SqlType::Bytes | SqlType::Uuid) =>
        {
            let (bytes, prefix) =
                (converted(values, &DataType::Binary)?, if target == SqlType::Bytes { "\\x" } else { "" });
            each(&mut |row| Ok(format!("{prefix}{}", hex::encode(bytes.as_binary::<i32>().value(row)))))
        }
        (DataType::List(member) | DataType::LargeList(member) | DataType::FixedSizeList(member, _), Some(element))
            if !member.data_type().is_nested() =>
        {
            let lists = converted(values, &DataType::List(member.clone()))?;
            each(&mut |row| {
                Ok(as_text(&lists.as_list::<i32>().value(row), element)?
                    .iter()
                    .map(|text| text.map(String::from))
                    .collect::<Array>()
                    .to_string())
            })
        }
        (nested, _) if nested.is_nested() && !has_interval(nested) => {
            let (field, options) =
                (Arc::new(Field::new("", nested.clone(), true)), EncoderOptions::default().with_explicit_nulls(true));
            let mut encoder = make_encoder(&field, values, &options).map_err(|cause| bad_format(cause.to_string()))?;
            each(&mut |row| {
                let mut bytes = Vec::new();
                encoder.encode(row, &mut bytes);
                Ok(json::as_text(text_from_bytes(&bytes)?, target)?.unwrap_or_default().into())
            })
        }
        (DataType::Date32 | DataType::Timestamp(..), _) => {
            let (numbers, formatter) =
                (converted(values, &DataType::Int64)?, ArrayFormatter::try_new(values, &Default::default())?);
            let greatest = if *values.data_type() == DataType::Date32 { i32::MAX.into() } else { i64::MAX };
            each(&mut |row| match numbers.as_primitive::<Int64Type>().value(row) {
                number if number == greatest => Ok("infinity".into()),
                number if number <= -greatest => Ok("-infinity".into()),
                _ => formatter
                    .value(row)
                    .try_to_string()
                    .map_err(|_| SqlState::DATETIME_FIELD_OVERFLOW.error("a date is out of range")),
            })
        }
        // The library has dropped its months by now.
        (lossy, _) if has_interval(lossy) => {
            Err(Error::unsupported("Parquet's INTERVAL type").with_hint("Write the column as text."))
        }
        (DataType::Float32 | DataType::Float64, _) => {
            let texts = converted(values, &DataType::Utf8View)?;
            Ok(texts.as_string_view().iter().map(|text| Some(json::without_zero_fraction(text?, target))).collect())
        }
        _ => Ok(converted(values, &DataType::Utf8View)?.as_string_view().clone()),
    }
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

/// Gives the count of rows.
pub(super) async fn write(
    out: object_store::buffered::BufWriter,
    columns: &[ResultColumn],
    mut rows: RowStream,
) -> Result<u64> {
    let failed = |cause: parquet::errors::ParquetError| {
        SqlState::IO_ERROR.error(format!("cannot write the Parquet file: {cause}"))
    };
    let schema = Arc::new(Schema::new(
        columns.iter().map(|column| Field::new(&column.name, written_type(column.sql_type), true)).collect_vec(),
    ));
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer = AsyncArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(failed)?;
    let convert = |(values, &ResultColumn { sql_type, .. }): (&ArrayRef, &ResultColumn)| -> Result<ArrayRef> {
        if written_type(sql_type) != DataType::Utf8View {
            return converted(values, &written_type(sql_type));
        }
        let text = |row| {
            let mut text = String::new();
            write_text(&mut text, values, row, sql_type, &Style::STORED).map(|()| text).map_err(Error::bug)
        };
        Ok(Arc::new(
            (0..values.len())
                .map(|row| values.is_valid(row).then(|| text(row)).transpose())
                .collect::<Result<StringViewArray>>()?,
        ))
    };
    let mut row_count = 0;
    while let Some(batch) = rows.try_next().await? {
        let batch =
            RecordBatch::try_new(schema.clone(), batch.columns().iter().zip(columns).map(convert).try_collect()?)?;
        writer.write(&batch).await.map_err(failed)?;
        row_count += batch.num_rows() as u64;
        if writer.in_progress_size() > GROUP_BYTES {
            writer.flush().await.map_err(failed)?;
        }
    }
    writer.close().await.map_err(failed).map(|_| row_count)
}
