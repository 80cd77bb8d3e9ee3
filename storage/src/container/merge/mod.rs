//! Merges sorted containers into others, as a stream.
//!
//! Its memory does not grow with the rows that it merges. It holds one chunk of each input, as
//! [`input_bytes`] reckons, and a bounded amount of output.

mod input;
mod outputs;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{RowConverter, SortField};

use self::input::Input;
use self::outputs::{OpenOutput, Outputs};
use super::arrays::SORT_OPTIONS;
use super::chunker::Chunker;
use super::encoder::Finished;
use super::{Body, Container, Part, Slice};
use crate::blocking::off_runtime;
use crate::catalog::{Catalog, Column, MergeOutput, StoredContainer, TableDefinition};
use crate::ids::{ColumnId, Epoch, Version};
use crate::{Result, Storage, communal};

pub(crate) use self::input::input_bytes;

/// What the inputs and outputs of one merge have in common.
struct Layout {
    /// The table's columns, then the row id, and then the epoch if the merge keeps it.
    columns: Vec<Column>,
    row_id_position: usize,
    /// The positions of the columns that the rows are sorted by.
    key: Vec<usize>,
    converter: RowConverter,
    chunk_bytes: u64,
}

impl Layout {
    fn new(table: &TableDefinition, keeps_epochs: bool, chunk_bytes: u64) -> Result<Self> {
        // Deleted rows may be older than a column's NOT NULL.
        let mut columns = table.columns.clone();
        for column in &mut columns {
            column.not_null = false;
        }
        let row_id_position = columns.len();
        columns.push(Column::hidden(ColumnId::ROW, ""));
        if keeps_epochs {
            columns.push(Column::hidden(ColumnId::EPOCH, ""));
        }
        let mut key = table.sort_positions();
        // With no key, any order will do, and the ids give one.
        if key.is_empty() {
            key.push(row_id_position);
        }
        let mut fields = Vec::new();
        for &position in &key {
            let data_type = columns[position].sql_type.arrow();
            fields.push(SortField::new_with_options(data_type, SORT_OPTIONS));
        }
        let converter = RowConverter::new(fields)?;
        Ok(Self {
            columns,
            row_id_position,
            key,
            converter,
            chunk_bytes,
        })
    }

    fn chunks_of(&self, columns: Vec<ArrayRef>) -> Result<Vec<RecordBatch>> {
        let rows = RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?;
        Chunker::cut(&rows, self.chunk_bytes)
    }
}

/// Writes the rows of containers with one home and partition, less those deleted at or before
/// `ahm`. The caller holds `catalog`.
pub(crate) async fn merge(
    storage: &Storage,
    table: &TableDefinition,
    sources: &[&StoredContainer],
    ahm: Epoch,
    catalog: &Catalog,
) -> Result<Vec<MergeOutput>> {
    let budget = &storage.containers.budget;
    // No one can ask for an epoch before the AHM.
    let keeps_epochs = sources.iter().any(|source| source.last_epoch() > ahm);
    let layout = Arc::new(Layout::new(table, keeps_epochs, budget.chunk_bytes())?);
    let parts = sources.iter().map(|source| Part::less_deleted(source, ahm));
    let text_form = storage.containers.text_form();
    let mut inputs = Vec::new();
    for part in Part::combine(parts, &layout.columns, text_form)? {
        inputs.push(Input::open(&storage.containers, part, &layout).await?);
    }

    let cluster = catalog.cluster();
    let slice = sources[0].container.slice();
    let must_split = sources
        .iter()
        .any(|source| cluster.straddles(source.container.shard));
    let hashed = if must_split {
        table.hashed_positions()
    } else {
        None
    };
    let home = cluster.home_of(slice.shard);
    let mut outputs = Outputs::new(layout.clone(), cluster.clone(), home, hashed, text_form);

    let mut written = Vec::new();
    while let Some(pieces) = take_next_rows(&mut inputs, &layout).await? {
        outputs = off_runtime(move || {
            outputs.push_unsorted(pieces)?;
            Ok(outputs)
        })
        .await?;
        // Rows may compress far worse in their new order, so the inputs' sizes do not bound the
        // files'.
        while outputs.file_bytes() > budget.merge_bytes()
            && let Some(largest) = outputs.take_largest()
        {
            written.push(write(storage, &slice, catalog.version(), largest).await?);
        }
    }
    while let Some(largest) = outputs.take_largest() {
        written.push(write(storage, &slice, catalog.version(), largest).await?);
    }
    if let [only] = &mut written[..] {
        only.row_ids = None;
    }
    Ok(written)
}

/// Takes from each input the rows before which no unread row can come, and drops the inputs that
/// have ended. Returns `None` once they all have.
async fn take_next_rows(
    inputs: &mut Vec<Input>,
    layout: &Layout,
) -> Result<Option<Vec<Vec<ArrayRef>>>> {
    for mut input in std::mem::take(inputs) {
        if input.fill(layout).await? {
            inputs.push(input);
        }
    }
    let Some(bound) = inputs.iter().map(Input::last_key).min() else {
        return Ok(None);
    };
    let pieces = inputs.iter_mut().map(|input| input.take_through(&bound));
    Ok(Some(pieces.collect()))
}

/// Finishes an output's file, and writes it to communal storage and to the depot.
async fn write(
    storage: &Storage,
    slice: &Slice,
    begun: Version,
    output: OpenOutput,
) -> Result<MergeOutput> {
    let OpenOutput {
        shard,
        encoder,
        row_ids,
    } = output;
    let id = storage.ids.storage();
    let Finished {
        file,
        bytes,
        index,
        decoded,
    } = off_runtime(move || encoder.finish(id, begun)).await?;
    communal::upload(&storage.containers.store, &file.path(), bytes.clone()).await?;
    if let Err(error) = storage.containers.keep_merged(file, bytes).await {
        tracing::warn!("a merged container stays out of the depot: {error}");
    }
    let container = Container {
        id,
        shard,
        row_count: index.row_count(),
        first_row: None,
        body: Body::File(file),
        bounds: slice.with_partition_bounds(index.bounds()),
        decoded: Some(decoded),
    };
    Ok(MergeOutput {
        container: Arc::new(container),
        row_ids: Some(Arc::new(row_ids)),
    })
}
