//! Makes, slices and measures batches of rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use covey_sql::error::Result;
use covey_storage::container::compact;
use covey_storage::values::used_values;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, StreamExt, TryStreamExt, stream};

/// An operator of ours puts at most this many rows in a batch.
pub const BATCH_ROWS: usize = 4096;

/// Makes a batch. The row count is given since a batch may have no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, row_count: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    let rows = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
    Ok(rows)
}

/// Gives a stream of batches the type in which operators hand them to each other.
pub(super) fn batch_stream(
    schema: SchemaRef,
    batches: impl Stream<Item = datafusion::error::Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

/// Cuts a batch into slices of at most [`BATCH_ROWS`].
pub(super) fn slices(
    rows: RecordBatch,
) -> impl Stream<Item = datafusion::error::Result<RecordBatch>> {
    let starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
    stream::iter(starts.map(move |start| {
        let length = BATCH_ROWS.min(rows.num_rows() - start);
        Ok(rows.slice(start, length))
    }))
}

/// Cuts each batch of a stream into slices of at most [`BATCH_ROWS`].
pub(super) fn sliced(input: SendableRecordBatchStream) -> SendableRecordBatchStream {
    batch_stream(input.schema(), input.map_ok(slices).try_flatten())
}

/// Drops the unused parts of nested columns' buffers. An exchange does so only for flat columns,
/// and would send every buffer of the texts within an array or a row.
pub(super) fn with_compact_nested_columns(
    input: SendableRecordBatchStream,
) -> SendableRecordBatchStream {
    if !has_nested_column(&input.schema()) {
        return input;
    }
    let schema = input.schema();
    batch_stream(
        schema,
        input.map(|rows| Ok(compact_nested_columns(&rows?)?)),
    )
}

fn compact_nested_columns(rows: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    for column in &mut columns {
        if column.data_type().is_nested() {
            *column = compact(column.clone());
        }
    }
    batch(rows.schema_ref(), columns, rows.num_rows())
}

pub fn has_nested_column(schema: &Schema) -> bool {
    schema
        .fields()
        .iter()
        .any(|field| field.data_type().is_nested())
}

/// Measures the memory that the rows would take on their own. They may be slices of larger arrays,
/// or share those with other rows.
pub fn used_bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(column_bytes).sum()
}

#[recursive::recursive]
fn column_bytes(column: &ArrayRef) -> usize {
    if let Some(structs) = column.as_struct_opt() {
        return structs.columns().iter().map(column_bytes).sum();
    }
    if let Some(lists) = column.as_list_opt::<i32>() {
        return size_of_val(lists.value_offsets()) + column_bytes(&used_values(lists));
    }
    if let Some(texts) = column.as_string_view_opt() {
        return size_of_val(&texts.views()[..]) + texts.total_buffer_bytes_used();
    }
    if let Some(bytes) = column.as_binary_view_opt() {
        return size_of_val(&bytes.views()[..]) + bytes.total_buffer_bytes_used();
    }
    column
        .to_data()
        .get_slice_memory_size()
        .unwrap_or_else(|_| column.get_array_memory_size())
}
