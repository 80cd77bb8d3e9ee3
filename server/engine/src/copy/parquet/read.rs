//! Reads a Parquet file's rows into a table's columns.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use covey_exec::operators::BATCH_ROWS;
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::Column;
use covey_storage::external::Reader;
use futures::{FutureExt, Stream, StreamExt};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::column::FileColumn;
use super::footer;
use crate::copy::collector::{Collector, Decoded};
use crate::copy::json::position_of_name;
use crate::copy::layout::{Layout, bad_format};

pub(in crate::copy) async fn read(
    reader: Reader,
    layout: Arc<Layout>,
    parallelism: usize,
) -> Result<impl Stream<Item = Result<Decoded>> + use<>> {
    let location = reader.file().location.clone();
    let opened = AssertUnwindSafe(footer::open(reader)).catch_unwind().await;
    let builder = unwrap_caught(opened, &location)?;
    let names = column_names(builder.schema());
    let positions = find_copied_columns(&layout, &names, &location)?;
    let schema = builder.parquet_schema();
    let decoder = Arc::new(Decoder::new(layout, schema, &names, &positions));
    let projection = ProjectionMask::roots(schema, positions);
    let batches = builder
        .with_projection(projection)
        .with_batch_size(BATCH_ROWS)
        .build()
        .map_err(|cause| read_error(&cause, &location))?;

    let mut next_row_number = 1;
    let decode = move |caught| {
        let batch: Result<RecordBatch> = unwrap_caught(caught, &location);
        let first_row_number = next_row_number;
        next_row_number += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        decode_on_thread(decoder.clone(), batch, first_row_number)
    };
    let batches = AssertUnwindSafe(batches).catch_unwind();
    Ok(batches.map(decode).buffered(parallelism + 1))
}

async fn decode_on_thread(
    decoder: Arc<Decoder>,
    batch: Result<RecordBatch>,
    first_row_number: u64,
) -> Result<Decoded> {
    let batch = batch?;
    tokio::task::spawn_blocking(move || decoder.decode(&batch, first_row_number)).await?
}

/// Makes an error of ours from one of the library's, or from its panic at some kinds of damage.
fn unwrap_caught<T>(
    caught: std::thread::Result<parquet::errors::Result<T>>,
    location: &str,
) -> Result<T> {
    match caught {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(cause)) => Err(read_error(&cause, location)),
        Err(_panic) => Err(bad_file("it is damaged", location)),
    }
}

/// Tells an error of the store from one that means that the file is bad.
fn read_error(cause: &ParquetError, location: &str) -> Error {
    let source = std::error::Error::source(cause);
    match source.and_then(|source| source.downcast_ref::<covey_storage::Error>()) {
        Some(store_error) => store_error.clone().into(),
        None => bad_file(cause, location),
    }
}

fn bad_file(cause: impl Display, location: &str) -> Error {
    bad_format(format!("cannot read \"{location}\" as Parquet: {cause}"))
}

fn column_names(schema: &Schema) -> Vec<String> {
    let fields = schema.fields().iter();
    fields.map(|field| field.name().clone()).collect()
}

/// Gives the position of each copied column among the file's `names`.
fn find_copied_columns(layout: &Layout, names: &[String], location: &str) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for Column { name, .. } in layout.copied_columns() {
        let Some(position) = position_of_name(name, names.iter().map(String::as_str)) else {
            return Err(SqlState::UNDEFINED_COLUMN
                .error(format!("\"{location}\" has no one column \"{name}\""))
                .with_detail(format!("Its columns are {}.", names.join(", ")))
                .with_hint("List the columns to load after the table's name."));
        };
        positions.push(position);
    }
    Ok(positions)
}

/// Turns the batches that are read from a file into the copied columns.
struct Decoder {
    layout: Arc<Layout>,
    /// The source of each copied column.
    sources: Vec<Source>,
    /// The file's columns that are not copied.
    unused_names: Vec<String>,
}

/// Where a copied column's values are.
struct Source {
    /// The position in a batch, which has only the columns that are read, in the file's order.
    batch_position: usize,
    /// The column's leaves in the file's schema.
    leaves: Vec<ColumnDescPtr>,
}

impl Decoder {
    /// `positions` are those of the copied columns among the file's `names`.
    fn new(
        layout: Arc<Layout>,
        schema: &SchemaDescriptor,
        names: &[String],
        positions: &[usize],
    ) -> Self {
        let read_positions = positions.iter().copied().sorted().dedup().collect_vec();
        let mut sources = Vec::new();
        for &position in positions {
            let leaves = (0..schema.num_columns())
                .filter(|&leaf| schema.get_column_root_idx(leaf) == position)
                .map(|leaf| schema.column(leaf));
            sources.push(Source {
                batch_position: read_positions.partition_point(|&other| other < position),
                leaves: leaves.collect(),
            });
        }
        let mut unused_names = Vec::new();
        for (position, name) in names.iter().enumerate() {
            if !positions.contains(&position) {
                unused_names.push(name.clone());
            }
        }
        Self {
            layout,
            sources,
            unused_names,
        }
    }

    fn decode(&self, batch: &RecordBatch, first_row_number: u64) -> Result<Decoded> {
        let layout = &self.layout;
        let mut columns = Vec::new();
        for (column, source) in layout.copied_columns().zip(&self.sources) {
            let array = batch.column(source.batch_position);
            let values = FileColumn::new(array, &mut source.leaves.iter())
                .map_err(|error| layout.at_field(error, first_row_number, column, None))?;
            columns.push((column, values));
        }
        let mut collector = Collector::new(layout, batch.num_rows());
        for name in &self.unused_names {
            collector.tally.note_unused(name);
        }
        for row in 0..batch.num_rows() {
            let row_number = first_row_number + row as u64;
            collector.add_row(row_number, |collector| {
                self.read_row(&columns, row, row_number, collector)
            })?;
        }
        collector.finish()
    }

    /// Pushes the fields of one row. `row` counts within the batch, and `row_number` in the file.
    fn read_row(
        &self,
        columns: &[(&Column, FileColumn)],
        row: usize,
        row_number: u64,
        collector: &mut Collector,
    ) -> Result<()> {
        for (column, values) in columns {
            let field = match values.field(row, column.sql_type) {
                Ok(field) => field,
                Err(error) => return Err(self.layout.at_field(error, row_number, column, None)),
            };
            if let Err(error) = collector.push_field(column, &field) {
                let text = field.into_text();
                let value = text.as_deref().map(str::as_bytes);
                return Err(self.layout.at_field(error, row_number, column, value));
            }
        }
        Ok(())
    }
}
