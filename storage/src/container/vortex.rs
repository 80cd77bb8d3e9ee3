//! A container's form in the depot: a Vortex file with one segment to a block, then our trailer,
//! then the trailer's length in four bytes. The container's columns come first, and after them is
//! one for each [frequent path](super::paths).

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use serde::{Deserialize, Serialize};
use vortex::VortexSessionDefault;
use vortex::array::ArrayRef;
use vortex::array::serde::SerializedArray;
use vortex::arrow::ArrowSessionExt;
use vortex::buffer::{Alignment, ByteBuffer, ByteBufferMut};
use vortex::compressor::{BtrBlocksCompressor, BtrBlocksCompressorBuilder, CompressionSessionExt};
use vortex::file::{DeserializeStep, Footer, VortexWriteOptions};
use vortex::io::runtime::BlockingRuntime;
use vortex::io::runtime::single::SingleThreadRuntime;
use vortex::io::session::RuntimeSessionExt;
use vortex::layout::layouts::compressed::CompressingStrategy;
use vortex::layout::layouts::flat::writer::FlatLayoutStrategy;
use vortex::layout::layouts::flat::{Flat, FlatLayout};
use vortex::layout::layouts::struct_::StructStrategy;
use vortex::session::VortexSession;
use vortex_btrblocks::SchemeExt;

use super::chunk_by_chunk::ChunkByChunk;
use super::index::Index;
use super::paths::{PathWriter, StoredPath, with_path_columns};
use super::special_values::SpecialRows;
use super::{Block, ContainerFile, stored};
use crate::format::{DEPOT_TRAILER, verify};
use crate::values::TextForm;
use crate::values::array::Arrays;
use crate::{Error, Result};

const WRITE_BUFFER_BYTES: usize = 256 << 10;

pub(super) static SESSION: LazyLock<VortexSession> = LazyLock::new(VortexSession::default);

/// The special values that a file's blocks lack, by chunk and then by column.
type SpecialBlocks = BTreeMap<usize, BTreeMap<usize, SpecialRows>>;

#[derive(Serialize, Deserialize)]
struct Trailer {
    /// The container that the file is a copy of.
    source: ContainerFile,
    index: Arc<Index>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    special_blocks: SpecialBlocks,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    paths: Vec<StoredPath>,
    segment_checksums: Vec<u32>,
    footer_offset: u64,
    footer_checksum: u32,
}

/// A copy that has its blocks and footer, and lacks its trailer.
pub(super) struct Unsealed<'a> {
    path: &'a Path,
    file: File,
    footer: Footer,
    special_blocks: SpecialBlocks,
    paths: Vec<StoredPath>,
}

/// Encodes chunks that are in Parquet's types, holding only a few at a time. This takes a while:
/// call it off the runtime.
pub(super) fn write<'a>(
    path: &'a Path,
    chunks: impl Iterator<Item = Result<RecordBatch>>,
    mut paths: PathWriter<'_>,
) -> Result<Unsealed<'a>> {
    // A session's runtime is shared with its clones, so each write has a session of its own.
    let runtime = SingleThreadRuntime::default();
    let session = VortexSession::default().with_handle(runtime.handle());
    let mut special_blocks = SpecialBlocks::new();
    let mut arrays = chunks
        .enumerate()
        .map(|(chunk, rows)| import(chunk, &paths.add(&rows?)?, &mut special_blocks));
    let Some(first) = arrays.next().transpose()? else {
        return Err(Error::Codec("a container has no rows".into()));
    };

    // By default the strategy would hold a chunk for each of the machine's cores.
    let columns = CompressingStrategy::new(ChunkByChunk, compressor()).with_concurrency(1);
    // Only the outermost struct is split, so that a column of arrays has one block for each chunk.
    let table = StructStrategy::new(Arc::new(FlatLayoutStrategy::default()), Arc::new(columns));
    let file = File::create(path).map_err(Error::io(path))?;
    let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
    let mut writer = VortexWriteOptions::new(session)
        .with_strategy(Arc::new(table))
        .with_file_statistics(Vec::new())
        .blocking(&runtime)
        .writer(&mut out, first.dtype().clone());
    writer.push(first)?;
    for array in arrays {
        writer.push(array?)?;
    }
    let footer = writer.finish()?.footer().clone();
    let file = out
        .into_inner()
        .map_err(|failed| Error::io(path)(failed.into_error()))?;
    Ok(Unsealed {
        path,
        file,
        footer,
        special_blocks,
        paths: paths.finish(),
    })
}

impl Unsealed<'_> {
    /// Appends the trailer, and opens the finished file.
    pub(super) fn seal(self, source: ContainerFile, index: Arc<Index>) -> Result<VortexFile> {
        let Self {
            path,
            mut file,
            footer,
            special_blocks,
            paths,
        } = self;
        let checksum =
            |range| read(path, range, Alignment::none()).map(|bytes| crc32fast::hash(&bytes));
        let segments = footer
            .segment_map()
            .iter()
            .map(|segment| segment.byte_range());
        let footer_offset = segments.clone().map(|range| range.end).max().unwrap_or(0);
        let footer_end = file.metadata().map_err(Error::io(path))?.len();
        let trailer = DEPOT_TRAILER.encode(&Trailer {
            source,
            index,
            special_blocks,
            paths,
            segment_checksums: segments.map(checksum).collect::<Result<_>>()?,
            footer_offset,
            footer_checksum: checksum(footer_offset..footer_end)?,
        })?;
        let length = (trailer.len() as u32).to_le_bytes();
        file.write_all(&[trailer.as_bytes(), &length].concat())
            .map_err(Error::io(path))?;
        VortexFile::open(path, source)
    }
}

/// A compressor with Vortex's own schemes, less those that cost a load or a scan more time than
/// their bytes are worth in a cache.
fn compressor() -> BtrBlocksCompressor {
    const LEFT_OUT: [&str; 5] = [
        "vortex.int.delta",
        "vortex.int.dict",
        "vortex.int.rle",
        "vortex.int.sparse",
        "vortex.string.onpair",
    ];
    let schemes = SESSION.compression().schemes().to_vec();
    let left_out = schemes
        .into_iter()
        .filter(|scheme| LEFT_OUT.contains(&scheme.scheme_name()));
    BtrBlocksCompressorBuilder::from_session(&SESSION)
        .exclude_schemes(left_out.map(SchemeExt::id))
        .build()
}

/// Converts the rows of a chunk, and records the special values that Vortex cannot hold.
fn import(
    chunk: usize,
    rows: &RecordBatch,
    special_blocks: &mut SpecialBlocks,
) -> Result<ArrayRef> {
    let mut columns = Vec::new();
    for (column, field) in rows.schema_ref().fields().iter().enumerate() {
        let mut array = rows.column(column).clone();
        if array.as_struct_opt().is_some() {
            // A chunk may be a slice, and a cast would go through the other chunks' elements too.
            let arrays = Arrays::of(&array);
            array = arrays.with_elements(arrays.used_elements());
        }
        array = cast(&array, &stored::vortex_type(field.data_type()))?;
        if let Some((finite, special)) = SpecialRows::take_from(&array) {
            special_blocks
                .entry(chunk)
                .or_default()
                .insert(column, special);
            array = finite;
        }
        columns.push((field.name(), array, field.is_nullable()));
    }
    let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
    let schema = rows.schema();
    Ok(SESSION.arrow().from_arrow_record_batch(rows, &schema)?)
}

/// A depot file, of which only the footer has been read. It holds no file descriptor.
pub(super) struct VortexFile {
    path: PathBuf,
    trailer: Trailer,
    footer: Footer,
    /// The layout of each block, by column and then by chunk.
    blocks: Vec<Vec<FlatLayout>>,
}

impl VortexFile {
    pub(super) fn open(path: &Path, source: ContainerFile) -> Result<Self> {
        let damaged = |cause| Error::damaged(path.display(), cause);
        let (trailer, footer_end) = read_trailer(path)?;
        if trailer.source != source || trailer.footer_offset > footer_end {
            return Err(damaged("it is a copy of another container"));
        }

        let bytes = read(path, trailer.footer_offset..footer_end, Alignment::none())?;
        verify(&bytes, Some(trailer.footer_checksum), path.display())?;
        let DeserializeStep::Done(footer) = Footer::deserializer(bytes, SESSION.clone())
            .with_size(footer_end)
            .deserialize()?
        else {
            return Err(damaged("its footer is incomplete"));
        };
        let blocks = block_layouts(&footer)?;
        let index = &trailer.index;
        let has_every_chunk = blocks
            .iter()
            .all(|column| column.len() == index.chunks.len());
        let has_every_bound = trailer
            .paths
            .iter()
            .all(|path| path.bounds.len() == index.chunks.len());
        let column_count = index.columns.len() + trailer.paths.len();
        if blocks.len() != column_count || !has_every_chunk || !has_every_bound {
            return Err(damaged("its blocks do not match its index"));
        }
        Ok(Self {
            path: path.to_owned(),
            trailer,
            footer,
            blocks,
        })
    }

    pub(super) fn index(&self) -> &Arc<Index> {
        &self.trailer.index
    }

    /// Finds a path of the `jsonb` column at this position. Also returns the position of the
    /// path's own column.
    pub(super) fn path(&self, column: usize, keys: &[String]) -> Option<(&StoredPath, usize)> {
        let positions = self.index().columns.len()..;
        let mut paths = self.trailer.paths.iter().zip(positions);
        paths.find(|(path, _)| path.column == column && path.keys == keys)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        1024 + 512 * self.trailer.segment_checksums.len()
    }

    pub(super) fn read(&self, chunk: usize, column: usize) -> Result<Block> {
        let layout = &self.blocks[column][chunk];
        let position = *layout.segment_id() as usize;
        let segment = &self.footer.segment_map()[position];
        let bytes = read(&self.path, segment.byte_range(), segment.alignment)?;
        let checksum = self.trailer.segment_checksums.get(position).copied();
        verify(&bytes, checksum, self.path.display())?;
        let serialized = SerializedArray::try_from(bytes)?;
        let row_count = layout.row_count() as usize;
        let array = serialized.decode(layout.dtype(), row_count, layout.array_ctx(), &SESSION)?;
        let block = Block::compressed(array);
        let special_blocks = self.trailer.special_blocks.get(&chunk);
        match special_blocks.and_then(|by_column| by_column.get(&column)) {
            Some(special) => block.map_fixed_point(|finite| Ok(special.put_back(finite))),
            None => Ok(block),
        }
    }

    /// Fails unless every block can be read, and has its checksum.
    pub(super) fn check_blocks(&self) -> Result<()> {
        for column in 0..self.blocks.len() {
            for chunk in 0..self.index().chunks.len() {
                self.read(chunk, column)?;
            }
        }
        Ok(())
    }

    /// Fails unless the file gives back these chunks. Vortex is young, so a new file is trusted
    /// only once it has.
    pub(super) fn check_against(
        &self,
        chunks: impl Iterator<Item = Result<RecordBatch>>,
        form: &dyn TextForm,
    ) -> Result<()> {
        for (chunk, rows) in chunks.enumerate() {
            let rows = with_path_columns(&rows?, &self.trailer.paths, form)?;
            for (column, written) in rows.columns().iter().enumerate() {
                let block = self.read(chunk, column)?;
                let decoded = block.decode(written.data_type(), None)?;
                if decoded.as_ref() != written.as_ref() {
                    return Err(Error::damaged(
                        self.path.display(),
                        "it does not read back as written",
                    ));
                }
            }
        }
        Ok(())
    }
}

fn read(path: &Path, range: std::ops::Range<u64>, alignment: Alignment) -> Result<ByteBuffer> {
    let mut bytes = ByteBufferMut::zeroed_aligned((range.end - range.start) as usize, alignment);
    File::open(path)
        .and_then(|file| file.read_exact_at(&mut bytes, range.start))
        .map_err(Error::io(path))?;
    Ok(bytes.freeze())
}

/// Reads a file's trailer. Also returns the offset at which the trailer starts, and so the footer
/// ends.
fn read_trailer(path: &Path) -> Result<(Trailer, u64)> {
    let cut_short = || Error::damaged(path.display(), "it is cut short");
    let size_bytes = path.metadata().map_err(Error::io(path))?.len();
    let end = size_bytes.checked_sub(4).ok_or_else(cut_short)?;
    let length_field = read(path, end..size_bytes, Alignment::none())?;
    let length = bytes::Buf::get_u32_le(&mut length_field.as_slice());
    let start = end.checked_sub(length.into()).ok_or_else(cut_short)?;
    let bytes = read(path, start..end, Alignment::none())?;
    let trailer = DEPOT_TRAILER.decode(&bytes, path.display())?;
    Ok((trailer, start))
}

fn block_layouts(footer: &Footer) -> Result<Vec<Vec<FlatLayout>>> {
    let mut columns = Vec::new();
    for column in footer.layout().children()? {
        let mut blocks = Vec::new();
        for layout in column.depth_first_traversal() {
            if let Some(block) = layout?.as_opt::<Flat>() {
                blocks.push(block.clone());
            }
        }
        columns.push(blocks);
    }
    Ok(columns)
}
