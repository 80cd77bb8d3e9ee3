//! Turns the rows of one load into containers, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{
    LexicographicalComparator, SortColumn, SortOptions, lexsort_to_indices, take,
};
use tokio::task::JoinSet;

use super::index::bounds_of;
use super::parquet::{Encoder, Finished};
use super::part::{compact, join};
use super::{Body, Container, Loaded, Slice, stored_name};
use crate::catalog::TableDefinition;
use crate::ids::{ColumnId, Version};
use crate::node::off_runtime;
use crate::values::{DistinctSketch, Rows};
use crate::{Result, Storage, communal};

/// Of every sort key.
pub const SORT_OPTIONS: SortOptions = SortOptions {
    descending: false,
    nulls_first: false,
};

/// However short of memory a node is, a load waits for this much. Smaller containers would only have to be merged.
const LEAST_WAITING_BYTES: usize = 2 << 20;
const ARRAY_OVERHEAD_BYTES: usize = 256;
const CONTAINER_ROWS: usize = 1 << 20;
/// Containers that are being sorted and written while more rows come in.
const WRITES_IN_FLIGHT: usize = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    row_count: usize,
    bytes: usize,
}

impl Size {
    pub fn of(rows: &RecordBatch) -> Self {
        Self {
            row_count: rows.num_rows(),
            bytes: rows.columns().iter().map(held_bytes).sum(),
        }
    }

    /// Whether rows this few may travel in a log entry.
    pub fn is_small(self) -> bool {
        self.row_count <= 1000 && self.bytes <= 256 << 10
    }
}

impl std::ops::AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            row_count: self.row_count + other.row_count,
            bytes: self.bytes + other.bytes,
        };
    }
}

impl Loaded {
    /// A container that its log entry will carry. `batches` have the table's columns, and all belong to `slice`.
    pub fn logged(
        storage: &Storage,
        table: &TableDefinition,
        slice: &Slice,
        batches: Vec<RecordBatch>,
    ) -> Result<Self> {
        let columns = sort(
            &[],
            batches
                .into_iter()
                .map(|batch| batch.into_parts().1)
                .collect(),
        )?;
        let ids: Vec<_> = table.loaded_columns().map(|column| column.id).collect();
        let sketches = sketches(&ids, &columns)?;
        let rows = RecordBatch::try_from_iter(
            ids.iter()
                .copied()
                .map(stored_name)
                .zip(columns.into_iter().map(compact)),
        )?;
        let (id, row_count, first_row) = (
            storage.ids.storage(),
            rows.num_rows() as u64,
            first_row(storage, table, &rows),
        );
        let container = Container {
            id,
            shard: slice.shard,
            row_count,
            first_row,
            bounds: slice.bounded(bounds_of(&rows, &ids[..table.columns.len()])),
            body: Body::Logged(Rows(rows)),
            decoded: None,
        };
        Ok(Self {
            containers: vec![Arc::new(container)],
            sketches,
        })
    }
}

#[derive(Default)]
struct Waiting {
    batches: Vec<RecordBatch>,
    row_count: usize,
    bytes: usize,
}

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
    /// `begun` is the version of a catalog that the load's transaction holds.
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

    /// `rows` have the table's columns, and all belong to `slice`.
    pub async fn push(&mut self, slice: Slice, rows: RecordBatch) -> Result<()> {
        let (waiting, bytes) = (
            self.waiting.entry(slice.clone()).or_default(),
            Size::of(&rows).bytes + rows.num_columns() * ARRAY_OVERHEAD_BYTES,
        );
        waiting.row_count += rows.num_rows();
        waiting.bytes += bytes;
        self.waiting_bytes += bytes;
        let has_room = self.storage.containers.budget.add_waiting(bytes);
        waiting.batches.push(rows);
        if waiting.row_count >= CONTAINER_ROWS {
            self.start_write(slice).await?;
        } else if !has_room
            && self.waiting_bytes > LEAST_WAITING_BYTES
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
        if let Some(waiting) = self
            .waiting
            .remove(&slice)
            .filter(|waiting| waiting.row_count > 0)
        {
            self.waiting_bytes -= waiting.bytes;
            self.storage.containers.budget.remove_waiting(waiting.bytes);
            self.writes.spawn(write(
                self.storage.clone(),
                self.table.clone(),
                self.begun,
                slice,
                waiting,
            ));
        }
        Ok(())
    }

    async fn wait_for_writes(&mut self, left_running: usize) -> Result<()> {
        while self.writes.len() > left_running
            && let Some(written) = self.writes.join_next().await
        {
            self.loaded.merge(written??);
        }
        Ok(())
    }
}

impl Drop for LoadWriter {
    fn drop(&mut self) {
        self.storage
            .containers
            .budget
            .remove_waiting(self.waiting_bytes);
    }
}

/// Arrays decoded from one message share its buffer, so their capacities would count it many times.
fn held_bytes(array: &ArrayRef) -> usize {
    let text = array.as_string_view_opt().map(|text| text.data_buffers());
    let buffers = text.or_else(|| array.as_binary_view_opt().map(|bytes| bytes.data_buffers()));
    let text: usize = buffers
        .into_iter()
        .flat_map(|buffers| buffers.iter())
        .map(|buffer| buffer.len())
        .sum();
    text + array.len() * array.data_type().primitive_width().unwrap_or(16)
}

fn sketches(ids: &[ColumnId], columns: &[ArrayRef]) -> Result<BTreeMap<ColumnId, DistinctSketch>> {
    let own = ids
        .iter()
        .zip(columns)
        .filter(|(id, _)| **id != ColumnId::ROW);
    own.map(|(&id, array)| Ok((id, DistinctSketch::of(array)?)))
        .collect()
}

fn first_row(storage: &Storage, table: &TableDefinition, rows: &RecordBatch) -> Option<u64> {
    (!table.borrows_ids).then(|| storage.ids.rows(rows.num_rows()))
}

async fn write(
    storage: Arc<Storage>,
    table: Arc<TableDefinition>,
    begun: Version,
    slice: Slice,
    Waiting { batches, bytes, .. }: Waiting,
) -> Result<Loaded> {
    let _room = storage.containers.budget.room_to_encode(bytes).await;
    let (id, definition) = (storage.ids.storage(), table.clone());
    let chunk_bytes = storage.containers.budget.chunk_bytes();
    let (
        sketches,
        rows,
        Finished {
            file,
            bytes,
            index,
            decoded,
        },
    ) = off_runtime(move || {
        let key = table.positions(&table.superprojection.order_by);
        let columns = sort(
            &key,
            batches
                .into_iter()
                .map(|batch| batch.into_parts().1)
                .collect(),
        )?;
        let ids: Vec<_> = table.loaded_columns().map(|column| column.id).collect();
        let mut encoder = Encoder::new(
            &table.loaded_columns().cloned().collect::<Vec<_>>(),
            chunk_bytes,
        )?;
        Ok((
            sketches(&ids, &columns)?,
            encoder.push(&columns)?,
            encoder.finish(id, begun)?,
        ))
    })
    .await?;
    let (row_count, first_row) = (
        rows.num_rows() as u64,
        first_row(&storage, &definition, &rows),
    );
    let (shard, bounds) = (slice.shard, slice.bounded(index.bounds()));
    let container = Container {
        id,
        shard,
        row_count,
        first_row,
        body: Body::File(file),
        bounds,
        decoded: Some(decoded),
    };

    let (containers, path) = (&storage.containers, file.path());
    let (put, kept) = tokio::join!(
        communal::upload(&containers.store, &path, bytes),
        containers.keep_loaded(file, rows, index),
    );
    put?;
    if let Err(error) = kept {
        tracing::warn!("a loaded container stays out of the depot: {error}");
    }
    Ok(Loaded {
        containers: vec![Arc::new(container)],
        sketches,
    })
}

/// Joins batches, and sorts them by the columns at these places.
/// It works a column at a time, and frees each as it goes, so that the rows are not held twice.
pub(super) fn sort(key: &[usize], batches: Vec<Vec<ArrayRef>>) -> Result<Vec<ArrayRef>> {
    let pieces: Vec<Vec<ArrayRef>> = (0..batches.first().map_or(0, Vec::len))
        .map(|column| batches.iter().map(|batch| batch[column].clone()).collect())
        .collect();
    drop(batches);
    let columns: Vec<_> = pieces
        .into_iter()
        .map(|pieces| join(&pieces))
        .collect::<Result<_>>()?;
    if key.is_empty() {
        return Ok(columns);
    }
    let key: Vec<_> = key
        .iter()
        .map(|&place| SortColumn {
            values: columns[place].clone(),
            options: Some(SORT_OPTIONS),
        })
        .collect();
    let rows = LexicographicalComparator::try_new(&key)?;
    if (1..columns[0].len()).all(|row| rows.compare(row - 1, row).is_le()) {
        return Ok(columns);
    }
    let mut order = lexsort_to_indices(&key, None)?.values().to_vec();
    // Rows that tie stay as they came, since neighbours tend to share values, which then compress.
    order
        .chunk_by_mut(|&a, &b| rows.compare(a as usize, b as usize).is_eq())
        .for_each(<[u32]>::sort_unstable);
    let order = UInt32Array::from(order);
    Ok(columns
        .into_iter()
        .map(|column| take(&column, &order, None))
        .collect::<Result<_, _>>()?)
}

/// The size of a file of these rows, which have the table's columns. Nothing is written.
pub async fn encoded_bytes(table: TableDefinition, batches: Vec<RecordBatch>) -> Result<u64> {
    off_runtime(move || {
        let key = table.positions(&table.superprojection.order_by);
        let mut encoder = Encoder::new(
            &table.loaded_columns().cloned().collect::<Vec<_>>(),
            u64::MAX,
        )?;
        encoder.push(&sort(
            &key,
            batches
                .into_iter()
                .map(|batch| batch.into_parts().1)
                .collect(),
        )?)?;
        Ok(encoder
            .finish(Default::default(), Version::default())?
            .file
            .size_bytes)
    })
    .await
}
