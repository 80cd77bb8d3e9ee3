//! Makes, cuts and sizes batches of rows.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use covey_storage::container::compact;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, TryStreamExt, stream};

/// The most rows that an operator of ours puts in a batch.
pub const BATCH_ROWS: usize = 4096;

/// It may have no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, row_count: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

pub(super) fn slices(
    rows: RecordBatch,
) -> impl Stream<Item = datafusion::error::Result<RecordBatch>> {
    let starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
    stream::iter(
        starts.map(move |start| Ok(rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start)))),
    )
}

pub(super) fn sliced(input: SendableRecordBatchStream) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(
        input.schema(),
        input.map_ok(slices).try_flatten(),
    ))
}

/// What the rows would take on their own. They may be slices of larger arrays, or share them.
pub fn used_bytes(rows: &RecordBatch) -> usize {
    let of_column =
        |column: &ArrayRef| match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(texts), _) => size_of_val(&texts.views()[..]) + texts.total_buffer_bytes_used(),
            (_, Some(bytes)) => size_of_val(&bytes.views()[..]) + bytes.total_buffer_bytes_used(),
            _ => column
                .to_data()
                .get_slice_memory_size()
                .unwrap_or_else(|_| column.get_array_memory_size()),
        };
    rows.columns().iter().map(of_column).sum()
}

/// A text may be a view of a whole block, which it would keep in memory.
pub fn compacted(rows: &RecordBatch) -> Result<RecordBatch> {
    batch(
        rows.schema_ref(),
        rows.columns().iter().cloned().map(compact).collect(),
        rows.num_rows(),
    )
}
