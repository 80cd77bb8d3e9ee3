//! Reads a container's file from the depot's copy, or from communal storage if there is no sound copy.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use super::index::{CHUNK_ROWS, Index};
use super::parquet::{CHUNKS_PER_ROW_GROUP, ParquetFile};
use super::vortex::{self, VortexFile};
use super::{Block, Budget, ContainerFile, decoded_bytes};
use crate::communal::Communal;
use crate::depot::{Arrival, Depot, Source};
use crate::ids::StorageId;
use crate::node::off_runtime;
use crate::{Error, Result};

/// A node's access to containers, with verified footers and blocks kept in memory.
pub struct Containers {
    pub(super) store: Communal,
    pub(crate) budget: Budget,
    depot: Arc<Depot>,
    parquet_files: Cache<StorageId, Arc<ParquetFile>>,
    vortex_files: Cache<StorageId, Arc<VortexFile>>,
    blocks: Blocks,
    /// Of files that are read once through.
    passing: Blocks,
}

type Blocks = Cache<(StorageId, Run, usize), Block>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Run {
    DepotChunk(usize),
    RowGroup(usize),
}

fn cache<K, V>(capacity_bytes: u64, bytes: fn(&V) -> usize) -> Cache<K, V>
where
    K: std::hash::Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    let weigh = move |_: &K, value: &V| u32::try_from(bytes(value)).unwrap_or(u32::MAX);
    // By default it would refuse what is read now, for as long as what it holds has been read more often.
    Cache::builder().max_capacity(capacity_bytes).weigher(weigh).eviction_policy(EvictionPolicy::lru()).build()
}

impl Containers {
    pub fn new(store: Communal, depot: Depot, budget: Budget) -> Self {
        let cache_bytes = budget.cache_bytes;
        Self {
            store,
            budget,
            depot: Arc::new(depot),
            parquet_files: cache(cache_bytes / 16, |file: &Arc<ParquetFile>| file.memory_bytes()),
            vortex_files: cache(cache_bytes / 16, |file: &Arc<VortexFile>| file.memory_bytes()),
            blocks: cache(cache_bytes / 16 * 13, Block::memory_bytes),
            passing: cache(cache_bytes / 16, Block::memory_bytes),
        }
    }

    pub fn depot(&self) -> &Depot {
        &self.depot
    }

    /// Forgets what is in memory too.
    pub fn clear_depot(&self) {
        self.depot.clear();
        self.parquet_files.invalidate_all();
        self.vortex_files.invalidate_all();
        self.blocks.invalidate_all();
        self.passing.invalidate_all();
    }

    pub(super) async fn open(self: &Arc<Self>, file: ContainerFile) -> Result<OpenFile> {
        let copy = self.depot_copy(file);
        let index = match &copy {
            Some(copy) => copy.index().clone(),
            None => self.parquet(file).await?.index().clone(),
        };
        Ok(OpenFile { containers: self.clone(), file, index, copy, is_passing: false })
    }

    fn depot_copy(&self, file: ContainerFile) -> Option<Arc<VortexFile>> {
        let path = self.depot.access(file.id)?;
        let opened = self.vortex_files.try_get_with(file.id, || VortexFile::open(&path, file).map(Arc::new));
        opened.inspect_err(|error| self.discard_copy(file.id, error)).ok()
    }

    fn discard_copy(&self, id: StorageId, cause: &Error) {
        if self.depot.remove(id) {
            tracing::warn!("dropped a file from the depot: {cause}");
            // This is a miss now, and so has it fetched again.
            self.depot.access(id);
        }
        self.vortex_files.invalidate(&id);
    }

    async fn parquet(&self, file: ContainerFile) -> Result<Arc<ParquetFile>> {
        if let Some(opened) = self.parquet_files.get(&file.id) {
            return Ok(opened);
        }
        let opened = Arc::new(ParquetFile::open(&self.store, file).await?);
        self.parquet_files.insert(file.id, opened.clone());
        Ok(opened)
    }

    /// Makes the depot's copy from communal storage.
    pub(crate) async fn warm(&self, file: ContainerFile, arrival: Arrival) -> Result<()> {
        self.copy_from(&self.store, file, arrival).await
    }

    /// Makes the depot's copy from the Parquet file that a merge has just written.
    pub(super) async fn keep_merged(&self, file: ContainerFile, bytes: Bytes) -> Result<()> {
        let written: Communal = Arc::new(InMemory::new());
        written.put(&file.path(), bytes.into()).await?;
        self.copy_from(&written, file, Arrival::new(Source::Mergeout)).await
    }

    async fn copy_from(&self, store: &Communal, file: ContainerFile, arrival: Arrival) -> Result<()> {
        if !self.depot.would_take(file.id, file.size_bytes, arrival) {
            return Ok(());
        }
        let parquet = ParquetFile::open(store, file).await?;
        let (index, row_count) =
            (parquet.index(), parquet.index().chunks.iter().map(|chunk| chunk.row_count as u64).sum());
        let _room =
            self.budget.room_to_encode(decoded_bytes(row_count, index.columns.len(), file.size_bytes) as usize).await;
        self.keep_in_depot(file, parquet.read_chunks(store).await?, index.clone(), arrival).await
    }

    pub(super) async fn keep_in_depot(
        &self,
        file: ContainerFile,
        chunks: Vec<RecordBatch>,
        index: Arc<Index>,
        arrival: Arrival,
    ) -> Result<()> {
        if !self.depot.would_take(file.id, file.size_bytes, arrival) {
            return Ok(());
        }
        self.vortex_files.invalidate(&file.id);
        let depot = self.depot.clone();
        off_runtime(move || {
            let bytes = vortex::encode(file, &chunks, index)?;
            depot.add(file.id, &bytes, arrival, |path| VortexFile::open(path, file)?.check_against(&chunks))
        })
        .await
    }

    /// Keeps another node's copy, if it is sound.
    pub(crate) async fn keep_copy(&self, file: ContainerFile, bytes: Bytes, arrival: Arrival) -> Result<()> {
        self.vortex_files.invalidate(&file.id);
        let depot = self.depot.clone();
        off_runtime(move || depot.add(file.id, &bytes, arrival, |path| VortexFile::open(path, file)?.check_blocks()))
            .await
    }
}

pub(super) struct OpenFile {
    containers: Arc<Containers>,
    file: ContainerFile,
    pub(super) index: Arc<Index>,
    copy: Option<Arc<VortexFile>>,
    pub(super) is_passing: bool,
}

impl OpenFile {
    pub(super) fn is_in_depot(&self) -> bool {
        self.copy.is_some()
    }

    /// What was read for a block, from communal storage and from the depot.
    pub(super) async fn stored_bytes(&self, block: &Block, chunk: usize, column: usize) -> Result<[u64; 2]> {
        Ok(match block.compressed_bytes() {
            Some(bytes) => [0, bytes],
            None => [self.containers.parquet(self.file).await?.block_bytes(chunk, column), 0],
        })
    }

    /// `column` is a place in the index's columns.
    pub(super) async fn block(&self, chunk: usize, column: usize) -> Result<Block> {
        let Self { containers, file, .. } = self;
        let blocks = if self.is_passing { &containers.passing } else { &containers.blocks };
        if let Some(copy) = &self.copy {
            let key = (file.id, Run::DepotChunk(chunk), column);
            match blocks.try_get_with(key, || copy.read(chunk, column)) {
                Ok(block) => return Ok(block),
                Err(error) => containers.discard_copy(file.id, &error),
            }
        }

        let row_group = chunk / CHUNKS_PER_ROW_GROUP;
        let key = (file.id, Run::RowGroup(row_group), column);
        let whole = match blocks.get(&key) {
            Some(block) => block,
            None => {
                let array = containers.parquet(*file).await?.read(&containers.store, row_group, column).await?;
                blocks.entry(key).or_insert(Block::plain(array)).into_value()
            }
        };
        whole.slice(chunk % CHUNKS_PER_ROW_GROUP * CHUNK_ROWS, self.index.chunks[chunk].row_count)
    }
}
