//! Reads a Parquet file's rows into a table's columns.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use covey_exec::operators::BATCH_ROWS;
use covey_sql::error::{Result, SqlState};
use covey_storage::external::Reader;
use futures::{FutureExt, Stream, StreamExt};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::column::FileColumn;
use super::footer;
use crate::copy::collect::{Collector, Decoded, Layout};
use crate::copy::json;
use crate::copy::records::bad_format;

/// The library panics at some kinds of damage.
fn checked<T>(
    outcome: std::thread::Result<parquet::errors::Result<T>>,
    location: &str,
) -> Result<T> {
    let damaged = |cause: &dyn std::fmt::Display| {
        bad_format(format!("cannot read \"{location}\" as Parquet: {cause}"))
    };
    outcome
        .map_err(|_| damaged(&"it is damaged"))?
        .map_err(|cause| {
            let source = std::error::Error::source(&cause);
            match source.and_then(|source| source.downcast_ref::<covey_storage::Error>()) {
                Some(of_store) => of_store.clone().into(),
                None => damaged(&cause),
            }
        })
}

pub(in crate::copy) async fn read(
    reader: Reader,
    layout: Arc<Layout>,
    parallelism: usize,
) -> Result<impl Stream<Item = Result<Decoded>> + use<>> {
    let location = reader.file().location.clone();
    let builder = checked(
        AssertUnwindSafe(footer::open(reader)).catch_unwind().await,
        &location,
    )?;
    let names = builder
        .schema()
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .collect_vec();
    let place_of = |name: &String| {
        json::place_of(name, names.iter().map(String::as_str)).ok_or_else(|| {
            (SqlState::UNDEFINED_COLUMN
                .error(format!("\"{location}\" has no one column \"{name}\"")))
            .with_detail(format!("Its columns are {}.", names.join(", ")))
            .with_hint("List the columns to load after the table's name.")
        })
    };
    let places: Vec<_> = layout
        .copied()
        .map(|column| place_of(&column.name))
        .try_collect()?;
    let mask = ProjectionMask::roots(builder.parquet_schema(), places.iter().copied());
    let matching = Arc::new(Matching::new(
        layout,
        builder.parquet_schema(),
        &names,
        &places,
    ));
    let batches = checked(
        Ok(builder
            .with_projection(mask)
            .with_batch_size(BATCH_ROWS)
            .build()),
        &location,
    )?;

    let mut next_row = 1;
    let parse = move |rows: Result<RecordBatch>| {
        let matching = matching.clone();
        let first_row = next_row;
        next_row += rows.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        async move { tokio::task::spawn_blocking(move || matching.decode(&rows?, first_row)).await? }
    };
    Ok(AssertUnwindSafe(batches)
        .catch_unwind()
        .map(move |outcome| checked(outcome, &location))
        .map(parse)
        .buffered(parallelism + 1))
}

/// How a file's columns match those that are copied.
struct Matching {
    layout: Arc<Layout>,
    /// For each copied column, its place in the batches that are read, and its leaves in the file's schema.
    sources: Vec<(usize, Vec<ColumnDescPtr>)>,
    unused_names: Vec<String>,
}

impl Matching {
    /// `places` are those of the copied columns among the file's `names`.
    fn new(
        layout: Arc<Layout>,
        schema: &SchemaDescriptor,
        names: &[String],
        places: &[usize],
    ) -> Self {
        let source = |&place: &usize| {
            let leaves =
                (0..schema.num_columns()).filter(|&leaf| schema.get_column_root_idx(leaf) == place);
            let earlier_count = places
                .iter()
                .unique()
                .filter(|&&other| other < place)
                .count();
            (
                earlier_count,
                leaves.map(|leaf| schema.column(leaf)).collect(),
            )
        };
        let unused = names
            .iter()
            .enumerate()
            .filter(|(place, _)| !places.contains(place));
        let unused_names = unused.map(|(_, name)| name.clone()).collect();
        Self {
            layout,
            sources: places.iter().map(source).collect(),
            unused_names,
        }
    }

    fn decode(&self, rows: &RecordBatch, first_row: u64) -> Result<Decoded> {
        let layout = &self.layout;
        let mut columns = Vec::new();
        for (column, (place, leaves)) in layout.copied().zip(&self.sources) {
            let values = FileColumn::new(rows.column(*place), &mut leaves.iter());
            columns.push((
                column,
                values.map_err(|error| layout.locate(error, first_row, Some(column), None))?,
            ));
        }
        let mut collector = Collector::new(layout, rows.num_rows());
        for name in &self.unused_names {
            collector.tally.note_unused(name);
        }
        for (row, number) in (0..rows.num_rows()).zip(first_row..) {
            collector.row(number, |collector| {
                for &(column, ref values) in &columns {
                    let text = values.text(row, column.sql_type);
                    let text =
                        text.map_err(|error| layout.locate(error, number, Some(column), None))?;
                    let text = text.as_deref();
                    let pushed = collector.push(column, text);
                    pushed.map_err(|error| {
                        layout.locate(error, number, Some(column), text.map(str::as_bytes))
                    })?;
                }
                Ok(())
            })?;
        }
        collector.finish()
    }
}
