//! Reads a container's file from the depot's copy, or from communal storage if there is no sound
//! copy.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::index::Index;
use super::parquet::{ParquetFile, WholeFile};
use super::paths::PathWriter;
use super::stream::ChunkStream;
use super::vortex::{self, VortexFile};
use super::{Block, Budget, ContainerFile};
use crate::blocking::off_runtime;
use crate::communal::Communal;
use crate::depot::{Arrival, Depot, Source};
use crate::ids::StorageId;
use crate::values::size::DecodedSize;
use crate::values::{Bounds, TextForm};
use crate::{Error, Result};

/// A node's access to containers, with verified footers and blocks kept in memory.
pub struct Containers {
    pub(super) store: Communal,
    pub(crate) budget: Budget,
    depot: Arc<Depot>,
    text_form: &'static dyn TextForm,
    parquet_files: Cache<StorageId, Arc<ParquetFile>>,
    vortex_files: Cache<StorageId, Arc<VortexFile>>,
    blocks: BlockCache,
    /// A small cache for the blocks of files that are read once through.
    transient_blocks: BlockCache,
}

type BlockCache = Cache<BlockKey, Block>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct BlockKey {
    container: StorageId,
    rows: RowRun,
    column: usize,
    /// The keys of a path in the column, or none for the column itself. A later copy of the same
    /// container may have other paths, so their positions would not do.
    keys: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum RowRun {
    /// A chunk of the depot's copy. It is named by its rows, since a later copy of the same
    /// container may have other chunks.
    DepotChunk(Range<usize>),
    RowGroup(usize),
}

fn cache<K, V>(capacity_bytes: u64, bytes: fn(&V) -> usize) -> Cache<K, V>
where
    K: std::hash::Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    let weigh = move |_: &K, value: &V| u32::try_from(bytes(value)).unwrap_or(u32::MAX);
    // The default policy would refuse a new value for as long as the cached ones have been read
    // more often.
    Cache::builder()
        .max_capacity(capacity_bytes)
        .weigher(weigh)
        .eviction_policy(EvictionPolicy::lru())
        .build()
}

impl Containers {
    pub fn new(
        store: Communal,
        depot: Depot,
        budget: Budget,
        text_form: &'static dyn TextForm,
    ) -> Self {
        let cache_bytes = budget.cache_bytes;
        Self {
            store,
            budget,
            depot: Arc::new(depot),
            text_form,
            parquet_files: cache(cache_bytes / 16, |file: &Arc<ParquetFile>| {
                file.memory_bytes()
            }),
            vortex_files: cache(cache_bytes / 16, |file: &Arc<VortexFile>| {
                file.memory_bytes()
            }),
            blocks: cache(cache_bytes / 16 * 13, Block::memory_bytes),
            transient_blocks: cache(cache_bytes / 16, Block::memory_bytes),
        }
    }

    pub fn text_form(&self) -> &'static dyn TextForm {
        self.text_form
    }

    pub fn depot(&self) -> &Depot {
        &self.depot
    }

    /// Empties the depot, and the caches in memory too.
    pub fn clear_depot(&self) {
        self.depot.clear();
        self.parquet_files.invalidate_all();
        self.vortex_files.invalidate_all();
        self.blocks.invalidate_all();
        self.transient_blocks.invalidate_all();
    }

    pub(super) async fn open(self: &Arc<Self>, file: ContainerFile) -> Result<OpenFile> {
        let copy = self.depot_copy(file);
        let index = match &copy {
            Some(copy) => copy.index().clone(),
            None => self.parquet(file).await?.index().clone(),
        };
        Ok(OpenFile {
            containers: self.clone(),
            file,
            index,
            copy,
            is_read_once: false,
            needs_copy: false,
        })
    }

    fn depot_copy(&self, file: ContainerFile) -> Option<Arc<VortexFile>> {
        let path = self.depot.access(file.id)?;
        let opened = self
            .vortex_files
            .try_get_with(file.id, || VortexFile::open(&path, file).map(Arc::new));
        opened
            .inspect_err(|error| self.discard_copy(file.id, error))
            .ok()
    }

    fn discard_copy(&self, id: StorageId, cause: &Error) {
        if self.depot.remove(id) {
            tracing::warn!("dropped a file from the depot: {cause}");
            // Asking for the file again records a miss, which has it fetched anew.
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

    /// Whether the depot has a copy of which any chunk can be decoded within the budget.
    pub(super) fn has_copy_in_small_chunks(&self, file: ContainerFile) -> bool {
        let largest_chunk_bytes = self
            .depot_copy(file)
            .and_then(|copy| copy.index().largest_chunk_bytes);
        largest_chunk_bytes.is_some_and(|bytes| bytes <= self.budget.chunk_bytes())
    }

    /// All of a container's rows, from communal storage.
    pub(super) async fn stream(&self, file: ContainerFile) -> Result<ChunkStream> {
        let whole = WholeFile::read(&self.store, file).await?;
        Ok(whole.chunks(self.budget.chunk_bytes()))
    }

    /// Reads a container through, to learn what its record in the catalog does not say.
    pub(crate) async fn measure(&self, file: ContainerFile) -> Result<DecodedSize> {
        let chunks = self.stream(file).await?;
        off_runtime(move || {
            let mut size = DecodedSize::default();
            for chunk in chunks {
                size += DecodedSize::of(&chunk?);
            }
            Ok(size)
        })
        .await
    }

    /// Makes the depot's copy from communal storage.
    pub(crate) async fn warm(&self, file: ContainerFile, arrival: Arrival) -> Result<()> {
        self.copy_parquet(file, arrival, WholeFile::read(&self.store, file))
            .await
    }

    /// Makes the depot's copy from the Parquet file that a merge has just written.
    pub(super) async fn keep_merged(&self, file: ContainerFile, bytes: Bytes) -> Result<()> {
        let arrival = Arrival::new(Source::Mergeout);
        let verify = async { WholeFile::verified(file, bytes) };
        self.copy_parquet(file, arrival, verify).await
    }

    /// Makes the depot's copy from the file that `read` gives. `read` runs only once there is room.
    async fn copy_parquet(
        &self,
        file: ContainerFile,
        arrival: Arrival,
        read: impl Future<Output = Result<WholeFile>>,
    ) -> Result<()> {
        if !self.depot.would_take(file.id, file.size_bytes, arrival) {
            return Ok(());
        }
        let chunk_bytes = self.budget.chunk_bytes();
        let held_bytes = file.size_bytes / 2 + chunk_bytes;
        let _room = self.budget.room_to_encode(held_bytes as usize).await;
        let parquet = read.await?;
        let form = self.text_form();
        let write = move |path: &Path| transcode(&parquet, file, chunk_bytes, form, path);
        self.add_copy(file.id, arrival, write).await
    }

    /// Makes the depot's copy from the rows that a load has just encoded, in their stored types.
    pub(super) async fn keep_loaded(
        &self,
        file: ContainerFile,
        rows: RecordBatch,
        index: Arc<Index>,
    ) -> Result<()> {
        let arrival = Arrival::new(Source::Load);
        if !self.depot.would_take(file.id, file.size_bytes, arrival) {
            return Ok(());
        }
        let form = self.text_form();
        let paths = PathWriter::new(&index, self.budget.chunk_bytes(), form);
        self.add_copy(file.id, arrival, move |path| {
            let ranges = (0..index.chunks.len()).map(|chunk| index.rows_of(chunk));
            let chunks = ranges.map(|range| Ok(rows.slice(range.start, range.len())));
            let unsealed = vortex::write(path, chunks.clone(), paths)?;
            let copy = unsealed.seal(file, index.clone())?;
            copy.check_against(chunks, form)
        })
        .await
    }

    /// Keeps another node's copy, if it is sound.
    pub(crate) async fn keep_copy(
        &self,
        file: ContainerFile,
        bytes: Bytes,
        arrival: Arrival,
    ) -> Result<()> {
        self.add_copy(file.id, arrival, move |path| {
            std::fs::write(path, bytes).map_err(Error::io(path))?;
            VortexFile::open(path, file)?.check_blocks()
        })
        .await
    }

    /// Reads a whole copy for a node that can hold `max_bytes`. A node that is refused makes its
    /// own, as a stream.
    pub async fn copy_for_peer(&self, id: StorageId, max_bytes: u64) -> Result<Vec<u8>> {
        self.depot
            .read(id, max_bytes.min(self.budget.transfer_bytes()))
            .await
    }

    async fn add_copy(
        &self,
        id: StorageId,
        arrival: Arrival,
        write: impl FnOnce(&Path) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.vortex_files.invalidate(&id);
        let depot = self.depot.clone();
        off_runtime(move || depot.add(id, arrival, write)).await
    }
}

/// Writes a Parquet file's rows to `path` as Vortex, and checks that they read back.
fn transcode(
    parquet: &WholeFile,
    file: ContainerFile,
    chunk_bytes: u64,
    form: &dyn TextForm,
    path: &Path,
) -> Result<()> {
    let mut index = Index::new(parquet.index().columns.clone());
    let paths = PathWriter::new(parquet.index(), chunk_bytes, form);
    let indexed = parquet.chunks(chunk_bytes).map(|chunk| {
        let chunk = chunk?;
        index.add(&chunk);
        Ok(chunk)
    });
    let unsealed = vortex::write(path, indexed, paths)?;
    let copy = unsealed.seal(file, Arc::new(index))?;
    copy.check_against(parquet.chunks(chunk_bytes), form)
}

/// A container's file as one reader has it open.
pub(super) struct OpenFile {
    containers: Arc<Containers>,
    file: ContainerFile,
    pub(super) index: Arc<Index>,
    copy: Option<Arc<VortexFile>>,
    /// Whether the file's blocks go to the small cache, where they displace no others.
    pub(super) is_read_once: bool,
    /// Whether a read fails if the copy does, and does not go to communal storage.
    pub(super) needs_copy: bool,
}

impl OpenFile {
    pub(super) fn is_in_depot(&self) -> bool {
        self.copy.is_some()
    }

    /// A block's share of the Parquet file, in bytes.
    pub(super) async fn parquet_bytes(&self, chunk: usize, column: usize) -> Result<u64> {
        let parquet = self.containers.parquet(self.file).await?;
        parquet.block_bytes(self.index.rows_of(chunk), column)
    }

    /// Reads a block. `column` is a position in the index's columns.
    pub(super) async fn block(&self, chunk: usize, column: usize) -> Result<Block> {
        let id = self.file.id;
        let rows = self.index.rows_of(chunk);
        if let Some(copy) = &self.copy {
            let key = BlockKey {
                container: id,
                rows: RowRun::DepotChunk(rows.clone()),
                column,
                keys: Vec::new(),
            };
            match self.cache().try_get_with(key, || copy.read(chunk, column)) {
                Ok(block) => return Ok(block),
                Err(error) => self.containers.discard_copy(id, &error),
            }
        }
        if self.needs_copy {
            return Err(Error::Missing(format!(
                "the depot's copy of container {id}"
            )));
        }
        self.parquet_block(rows, column).await
    }

    /// The bounds in one chunk of a path in a column, if the copy has that path.
    pub(super) fn path_bounds(
        &self,
        chunk: usize,
        column: usize,
        keys: &[String],
    ) -> Option<&Bounds> {
        let (path, _) = self.copy.as_ref()?.path(column, keys)?;
        path.bounds.get(chunk)
    }

    /// Reads the block of a path in a column, if a sound copy has that path.
    pub(super) fn path_block(&self, chunk: usize, column: usize, keys: &[String]) -> Option<Block> {
        let copy = self.copy.as_ref()?;
        let (_, position) = copy.path(column, keys)?;
        let key = BlockKey {
            container: self.file.id,
            rows: RowRun::DepotChunk(self.index.rows_of(chunk)),
            column,
            keys: keys.to_vec(),
        };
        self.cache()
            .try_get_with(key, || copy.read(chunk, position))
            .inspect_err(|error| self.containers.discard_copy(self.file.id, error))
            .ok()
    }

    /// Reads some rows of a column from communal storage, and caches all of their row group's.
    async fn parquet_block(&self, rows: Range<usize>, column: usize) -> Result<Block> {
        let parquet = self.containers.parquet(self.file).await?;
        let (row_group, offset) = parquet.locate(rows.start)?;
        let key = BlockKey {
            container: self.file.id,
            rows: RowRun::RowGroup(row_group),
            column,
            keys: Vec::new(),
        };
        let whole = match self.cache().get(&key) {
            Some(block) => block,
            None => {
                let store = &self.containers.store;
                let block = Block::plain(parquet.read(store, row_group, column).await?);
                self.cache().entry(key).or_insert(block).into_value()
            }
        };
        whole.slice(offset, rows.len())
    }

    fn cache(&self) -> &BlockCache {
        if self.is_read_once {
            &self.containers.transient_blocks
        } else {
            &self.containers.blocks
        }
    }
}
