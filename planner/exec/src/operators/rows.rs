//! Makes, slices and measures batches of rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, TryStreamExt, stream};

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

/// Measures the memory that the rows would take on their own. They may be slices of larger arrays,
/// or share those with other rows.
pub fn used_bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(column_bytes).sum()
}

fn column_bytes(column: &ArrayRef) -> usize {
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
