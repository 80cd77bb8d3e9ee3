//! Merges sorted containers into others, as a stream.
//!
//! Its memory does not grow with the rows that it merges. It holds one chunk of each input, as [`input_bytes`] reckons,
//! and a bounded amount of output.

mod input;
mod outputs;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{RowConverter, SortField};

use self::input::Input;
pub(crate) use self::input::input_bytes;
use self::outputs::{Encoded, Outputs};
use super::parquet::Finished;
use super::size::Chunker;
use super::writer::{SORT_OPTIONS, sort};
use super::{Body, Container, Part, Slice};
use crate::catalog::{Catalog, Column, Output, StoredContainer, TableDefinition};
use crate::ids::{ColumnId, Epoch, Version};
use crate::node::off_runtime;
use crate::{Result, Storage, communal};

/// What the inputs and outputs of one merge have in common.
struct Layout {
    columns: Vec<Column>,
    /// The places of the columns that the rows are sorted by.
    key: Vec<usize>,
    converter: RowConverter,
    chunk_bytes: u64,
}

impl Layout {
    fn new(table: &TableDefinition, keeps_epochs: bool, chunk_bytes: u64) -> Result<Self> {
        // Deleted rows may be older than a column's NOT NULL.
        let mut columns: Vec<_> = table
            .columns
            .iter()
            .map(|column| Column {
                not_null: false,
                ..column.clone()
            })
            .collect();
        columns.push(Column::hidden(ColumnId::ROW, ""));
        if keeps_epochs {
            columns.push(Column::hidden(ColumnId::EPOCH, ""));
        }
        let key = table.positions(&table.superprojection.order_by);
        // With no key, any order will do, and the ids give one.
        let key = if key.is_empty() {
            vec![table.columns.len()]
        } else {
            key
        };
        let field = |&place: &usize| {
            SortField::new_with_options(columns[place].sql_type.arrow(), SORT_OPTIONS)
        };
        let converter = RowConverter::new(key.iter().map(field).collect())?;
        Ok(Self {
            columns,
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

/// Writes the rows of containers with one home and partition, less those deleted at or before `ahm`. The caller holds `catalog`.
pub(crate) async fn merge(
    storage: &Storage,
    table: &TableDefinition,
    sources: &[&StoredContainer],
    ahm: Epoch,
    catalog: &Catalog,
) -> Result<Vec<Output>> {
    let budget = &storage.containers.budget;
    // No one can ask for an epoch before the AHM.
    let keeps_epochs = sources.iter().any(|source| source.epochs.1 > ahm);
    let layout = Arc::new(Layout::new(table, keeps_epochs, budget.chunk_bytes())?);
    let mut inputs = Vec::new();
    for part in Part::combine(
        sources.iter().map(|source| Part::less_deleted(source, ahm)),
        &layout.columns,
    )? {
        inputs.push(Input::open(&storage.containers, part, &layout).await?);
    }

    let cluster = catalog.cluster();
    let slice = sources[0].container.slice();
    let hashed = table.hashed_positions().filter(|_| {
        sources
            .iter()
            .any(|each| cluster.straddles(each.container.shard))
    });
    let mut outputs = Outputs::new(
        layout.clone(),
        cluster.clone(),
        cluster.home_of(slice.shard),
        hashed,
    );
    let mut written = Vec::new();
    loop {
        for mut input in std::mem::take(&mut inputs) {
            if input.fill(&layout).await? {
                inputs.push(input);
            }
        }
        // No row that is still unread comes before this.
        let Some(bound) = inputs.iter().map(Input::last_key).min() else {
            break;
        };
        let pieces = inputs
            .iter_mut()
            .map(|input| input.take_through(&bound))
            .collect();
        let layout = layout.clone();
        outputs = off_runtime(move || {
            for chunk in layout.chunks_of(sort(&layout.key, pieces)?)? {
                outputs.push(&chunk)?;
            }
            Ok(outputs)
        })
        .await?;
        // Rows may compress far worse in their new order, so the inputs' sizes do not bound the files'.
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
        only.share = None;
    }
    Ok(written)
}

async fn write(
    storage: &Storage,
    slice: &Slice,
    begun: Version,
    encoded: Encoded,
) -> Result<Output> {
    let Encoded {
        shard,
        encoder,
        row_ids,
    } = encoded;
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
        bounds: slice.bounded(index.bounds()),
        decoded: Some(decoded),
    };
    Ok(Output {
        container: Arc::new(container),
        share: Some(Arc::new(row_ids)),
    })
}
