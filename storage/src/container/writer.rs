//! Turns the rows of one load into containers, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use tokio::task::JoinSet;

use super::arrays::{compact, concat_columns, sort};
use super::encoder::{Encoder, Finished};
use super::index::bounds_of;
use super::{Body, Container, Loaded, Size, Slice, stored_name};
use crate::blocking::off_runtime;
use crate::catalog::TableDefinition;
use crate::ids::{ColumnId, StorageId, Version};
use crate::values::{DistinctSketch, Rows};
use crate::{Result, Storage, communal};

/// However short of memory a node is, a load gathers this much before it writes. Smaller containers
/// would only have to be merged.
const MIN_WAITING_BYTES: usize = 2 << 20;
const ARRAY_OVERHEAD_BYTES: usize = 256;
const CONTAINER_ROWS: usize = 1 << 20;
/// How many containers may be being sorted and written while more rows come in.
const WRITES_IN_FLIGHT: usize = 3;

type Sketches = BTreeMap<ColumnId, DistinctSketch>;

impl Loaded {
    /// Makes a container that its log entry will carry. `batches` have the table's columns, and all
    /// belong to `slice`.
    pub fn logged(
        storage: &Storage,
        table: &TableDefinition,
        slice: &Slice,
        batches: Vec<RecordBatch>,
    ) -> Result<Self> {
        let columns = concat_columns(into_columns(batches))?;
        let sketches = sketches(table, &columns)?;
        let ids: Vec<_> = table
            .loaded_columns()
            .iter()
            .map(|column| column.id)
            .collect();
        let names = ids.iter().copied().map(stored_name);
        let rows = RecordBatch::try_from_iter(names.zip(columns.into_iter().map(compact)))?;
        // A borrowed row id, which comes last, needs no bounds.
        let bounds = bounds_of(&rows, &ids[..table.columns.len()]);
        let container = Container {
            id: storage.ids.storage(),
            shard: slice.shard,
            row_count: rows.num_rows() as u64,
            first_row: reserve_row_ids(storage, table, rows.num_rows()),
            bounds: slice.with_partition_bounds(bounds),
            body: Body::Logged(Rows(rows)),
            decoded: None,
        };
        Ok(Self {
            containers: vec![Arc::new(container)],
            sketches,
        })
    }
}

/// The rows of one slice that are not yet in a container.
#[derive(Default)]
struct Waiting {
    batches: Vec<RecordBatch>,
    row_count: usize,
    bytes: usize,
}

/// Gathers a load's rows by slice, and writes each slice's as files.
pub struct LoadWriter {
    storage: Arc<Storage>,
    table: Arc<TableDefinition>,
    begun: Version,
    waiting: BTreeMap<Slice, Waiting>,
    waiting_bytes: usize,
    writes: JoinSet<Result<Loaded>>,
    loaded: Loaded,
}

impl LoadWriter {
    /// Starts a load. `begun` is the version of a catalog that the load's transaction holds.
    pub fn new(storage: Arc<Storage>, table: Arc<TableDefinition>, begun: Version) -> Self {
        Self {
            storage,
            table,
            begun,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            writes: JoinSet::new(),
            loaded: Loaded::default(),
        }
    }

    /// Adds `rows`, which have the table's columns and all belong to `slice`.
    pub async fn push(&mut self, slice: Slice, rows: RecordBatch) -> Result<()> {
        let bytes = Size::of(&rows).bytes + rows.num_columns() * ARRAY_OVERHEAD_BYTES;
        self.waiting_bytes += bytes;
        let has_room = self.storage.containers.budget.add_waiting(bytes);

        let waiting = self.waiting.entry(slice.clone()).or_default();
        waiting.row_count += rows.num_rows();
        waiting.bytes += bytes;
        waiting.batches.push(rows);
        if waiting.row_count >= CONTAINER_ROWS {
            self.start_write(slice).await?;
        } else if !has_room
            && self.waiting_bytes > MIN_WAITING_BYTES
            && let Some((fullest, _)) = self.waiting.iter().max_by_key(|(_, waiting)| waiting.bytes)
        {
            self.start_write(fullest.clone()).await?;
        }
        Ok(())
    }

    /// Returns once every container is durable. Nothing is visible until it is committed.
    pub async fn finish(mut self) -> Result<Loaded> {
        while let Some(slice) = self.waiting.keys().next() {
            self.start_write(slice.clone()).await?;
        }
        self.wait_for_writes(0).await?;
        Ok(std::mem::take(&mut self.loaded))
    }

    async fn start_write(&mut self, slice: Slice) -> Result<()> {
        self.wait_for_writes(WRITES_IN_FLIGHT - 1).await?;
        if let Some(waiting) = self.waiting.remove(&slice)
            && waiting.row_count > 0
        {
            self.waiting_bytes -= waiting.bytes;
            self.storage.containers.budget.remove_waiting(waiting.bytes);
            let storage = self.storage.clone();
            let table = self.table.clone();
            self.writes
                .spawn(write(storage, table, self.begun, slice, waiting));
        }
        Ok(())
    }

    async fn wait_for_writes(&mut self, max_running: usize) -> Result<()> {
        while self.writes.len() > max_running
            && let Some(written) = self.writes.join_next().await
        {
            self.loaded.merge(written??);
        }
        Ok(())
    }
}

impl Drop for LoadWriter {
    fn drop(&mut self) {
        let budget = &self.storage.containers.budget;
        budget.remove_waiting(self.waiting_bytes);
    }
}

/// Makes one container of waiting rows: its file in communal storage, and its copy in the depot.
async fn write(
    storage: Arc<Storage>,
    table: Arc<TableDefinition>,
    begun: Version,
    slice: Slice,
    waiting: Waiting,
) -> Result<Loaded> {
    let containers = &storage.containers;
    let _room = containers.budget.room_to_encode(waiting.bytes).await;
    let id = storage.ids.storage();
    let chunk_bytes = containers.budget.chunk_bytes();
    let definition = table.clone();
    let encoding = move || encode(&definition, waiting.batches, chunk_bytes, id, begun);
    let EncodedRows {
        sketches,
        rows,
        finished,
    } = off_runtime(encoding).await?;
    let Finished {
        file,
        bytes,
        index,
        decoded,
    } = finished;
    let container = Container {
        id,
        shard: slice.shard,
        row_count: rows.num_rows() as u64,
        first_row: reserve_row_ids(&storage, &table, rows.num_rows()),
        body: Body::File(file),
        bounds: slice.with_partition_bounds(index.bounds()),
        decoded: Some(decoded),
    };

    let path = file.path();
    let (uploaded, kept) = tokio::join!(
        communal::upload(&containers.store, &path, bytes),
        containers.keep_loaded(file, rows, index),
    );
    uploaded?;
    if let Err(error) = kept {
        tracing::warn!("a loaded container stays out of the depot: {error}");
    }
    Ok(Loaded {
        containers: vec![Arc::new(container)],
        sketches,
    })
}

/// One container's rows, sorted and encoded.
struct EncodedRows {
    sketches: Sketches,
    /// The sorted rows in their stored types, from which the depot's copy is made.
    rows: RecordBatch,
    finished: Finished,
}

fn encode(
    table: &TableDefinition,
    batches: Vec<RecordBatch>,
    chunk_bytes: u64,
    id: StorageId,
    begun: Version,
) -> Result<EncodedRows> {
    let columns = sort(&table.sort_positions(), into_columns(batches))?;
    let sketches = sketches(table, &columns)?;
    let mut encoder = Encoder::new(table.loaded_columns(), chunk_bytes)?;
    let rows = encoder.push(&columns)?;
    let finished = encoder.finish(id, begun)?;
    Ok(EncodedRows {
        sketches,
        rows,
        finished,
    })
}

/// The size that a file of these rows, which have the table's columns, would have. Nothing is
/// written.
pub async fn encoded_bytes(table: TableDefinition, batches: Vec<RecordBatch>) -> Result<u64> {
    off_runtime(move || {
        let mut encoder = Encoder::new(table.loaded_columns(), u64::MAX)?;
        encoder.push(&sort(&table.sort_positions(), into_columns(batches))?)?;
        let finished = encoder.finish(StorageId::default(), Version::default())?;
        Ok(finished.file.size_bytes)
    })
    .await
}

fn into_columns(batches: Vec<RecordBatch>) -> Vec<Vec<ArrayRef>> {
    batches
        .into_iter()
        .map(|batch| batch.columns().to_vec())
        .collect()
}

/// A sketch of each of the table's own columns.
fn sketches(table: &TableDefinition, arrays: &[ArrayRef]) -> Result<Sketches> {
    let mut sketches = Sketches::new();
    for (column, array) in table.columns.iter().zip(arrays) {
        sketches.insert(column.id, DistinctSketch::of(array)?);
    }
    Ok(sketches)
}

/// The first of the ids for new rows, or `None` if the rows come with ids.
fn reserve_row_ids(storage: &Storage, table: &TableDefinition, row_count: usize) -> Option<u64> {
    if table.borrows_ids {
        None
    } else {
        Some(storage.ids.rows(row_count))
    }
}
