//! Turns the rows of one load into containers, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{SortColumn, SortOptions, concat, lexsort_to_indices, take};
use object_store::PutMode;
use tokio::task::JoinSet;

use super::index::{CHUNK_ROWS, Index, bounds_of, runs};
use super::{Container, Containers, Loaded, parquet, stored};
use crate::Result;
use crate::catalog::TableDefinition;
use crate::ids::{IdSource, ShardId, StorageId};
use crate::values::DistinctSketch;

/// When the waiting rows of all shards pass this, the fullest shard's become a container.
const WAITING_BYTES: usize = 192 << 20;
const CONTAINER_ROWS: usize = 1 << 20;
/// Containers that are being sorted and written while more rows come in.
const WRITES_IN_FLIGHT: usize = 2;

#[derive(Default)]
struct Waiting {
    batches: Vec<RecordBatch>,
    row_count: usize,
    bytes: usize,
}

pub struct LoadWriter {
    containers: Arc<Containers>,
    ids: Arc<IdSource>,
    table: Arc<TableDefinition>,
    waiting: BTreeMap<ShardId, Waiting>,
    writes: JoinSet<Result<Loaded>>,
    loaded: Loaded,
}

impl LoadWriter {
    pub fn new(containers: Arc<Containers>, ids: Arc<IdSource>, table: Arc<TableDefinition>) -> Self {
        Self { containers, ids, table, waiting: BTreeMap::new(), writes: JoinSet::new(), loaded: Loaded::default() }
    }

    /// `rows` have the table's columns, and all belong to `shard`.
    pub async fn push(&mut self, shard: ShardId, rows: RecordBatch) -> Result<()> {
        let waiting = self.waiting.entry(shard).or_default();
        waiting.row_count += rows.num_rows();
        waiting.bytes += rows.columns().iter().map(held_bytes).sum::<usize>();
        waiting.batches.push(rows);
        if waiting.row_count >= CONTAINER_ROWS {
            self.start_write(shard).await?;
        }
        if self.waiting.values().map(|waiting| waiting.bytes).sum::<usize>() > WAITING_BYTES
            && let Some((&fullest, _)) = self.waiting.iter().max_by_key(|(_, waiting)| waiting.bytes)
        {
            self.start_write(fullest).await?;
        }
        Ok(())
    }

    /// Returns once every container is durable. Nothing is visible until it is committed.
    pub async fn finish(mut self) -> Result<Loaded> {
        while let Some(&shard) = self.waiting.keys().next() {
            self.start_write(shard).await?;
        }
        self.wait_for_writes(0).await?;
        Ok(self.loaded)
    }

    async fn start_write(&mut self, shard: ShardId) -> Result<()> {
        self.wait_for_writes(WRITES_IN_FLIGHT - 1).await?;
        if let Some(waiting) = self.waiting.remove(&shard).filter(|waiting| waiting.row_count > 0) {
            self.writes.spawn(write(
                self.containers.clone(),
                self.table.clone(),
                self.ids.storage(),
                shard,
                waiting.batches,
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

/// Arrays decoded from one message share its buffer, so their capacities would count it many times.
fn held_bytes(array: &ArrayRef) -> usize {
    const OVERHEAD: usize = 256;
    let text = array.as_string_view_opt().map_or(0, |text| text.data_buffers().iter().map(|buffer| buffer.len()).sum());
    OVERHEAD + text + array.len() * array.data_type().primitive_width().unwrap_or(16)
}

async fn write(
    containers: Arc<Containers>,
    table: Arc<TableDefinition>,
    id: StorageId,
    shard: ShardId,
    batches: Vec<RecordBatch>,
) -> Result<Loaded> {
    let (loaded, file, bytes, rows, index) = tokio::task::spawn_blocking(move || -> Result<_> {
        let ids: Vec<_> = table.columns.iter().map(|column| column.id).collect();
        let columns = sort(&table, batches)?;
        let sketches =
            ids.iter().zip(&columns).map(|(&id, array)| Ok((id, DistinctSketch::of(array)?))).collect::<Result<_>>()?;
        // Columns are stored by id, so that renaming one rewrites nothing.
        let named = (table.columns.iter().zip(&columns))
            .map(|(column, array)| (format!("c{}", column.id), stored::for_parquet(array), !column.not_null));
        let rows = RecordBatch::try_from_iter_with_nullable(named)?;
        let bounds = bounds_of(&rows, &ids);
        let index = Arc::new(Index::of(&rows, ids));
        let (file, bytes) = parquet::encode(id, &rows, index.clone())?;
        let container = Container { file, shard, row_count: rows.num_rows() as u64, bounds };
        Ok((Loaded { containers: vec![Arc::new(container)], sketches }, file, bytes, rows, index))
    })
    .await??;

    let path = file.path();
    let (put, kept) = tokio::join!(
        containers.store.put_opts(&path, bytes.into(), PutMode::Create.into()),
        containers.keep_in_depot(file, runs(&rows, CHUNK_ROWS).collect(), index),
    );
    put?;
    if let Err(error) = kept {
        tracing::warn!("a loaded container stays out of the depot: {error}");
    }
    Ok(loaded)
}

/// Works a column at a time, and frees each as it goes, so that the rows are not held twice.
fn sort(table: &TableDefinition, batches: Vec<RecordBatch>) -> Result<Vec<ArrayRef>> {
    let pieces: Vec<Vec<ArrayRef>> = (0..table.columns.len())
        .map(|column| batches.iter().map(|batch| batch.column(column).clone()).collect())
        .collect();
    drop(batches);
    let join = |pieces: Vec<ArrayRef>| concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    let columns = pieces.into_iter().map(join).collect::<Result<Vec<_>, _>>()?;

    let options = Some(SortOptions { descending: false, nulls_first: false });
    let keys: Vec<_> = (table.positions(&table.superprojection.order_by).into_iter())
        .map(|position| SortColumn { values: columns[position].clone(), options })
        .collect();
    if keys.is_empty() {
        return Ok(columns);
    }
    let order = lexsort_to_indices(&keys, None)?;
    Ok(columns.into_iter().map(|column| take(&column, &order, None)).collect::<Result<_, _>>()?)
}
