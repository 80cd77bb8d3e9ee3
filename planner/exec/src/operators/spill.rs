//! Spill files, in which rows wait on disk when memory is short.
//!
//! The files have no names, so they vanish when they are dropped or the process ends.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use covey_sql::error::{Error, Result};
use covey_storage::container::compact_rows;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::EmptyRecordBatchStream;
use futures::stream;

use super::rows::{BATCH_ROWS, batch, batch_stream, used_bytes};

/// A file is written and read in pieces of about this size. A merge holds one piece of each of its
/// files.
const PIECE_BYTES: usize = 256 << 10;
const BUCKET_COUNT: usize = 32;
/// Rows that have been partitioned this often, and still do not fit in memory, never will.
pub(super) const MAX_SPILL_DEPTH: usize = 4;

type Writer = StreamWriter<BufWriter<File>>;
type Reader = StreamReader<BufReader<File>>;

#[derive(Debug)]
pub struct SpillFolder {
    pub path: PathBuf,
    pub written_bytes: AtomicU64,
}

impl SpillFolder {
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            path,
            written_bytes: AtomicU64::new(0),
        })
    }

    pub(super) fn from_context(context: &TaskContext) -> Result<Arc<Self>> {
        context
            .session_config()
            .get_extension()
            .ok_or_else(|| Error::bug("a task has no folder to spill to"))
    }
}

/// Makes an empty reservation for an operator that spills when it is refused memory.
pub(super) fn spillable_memory(operator: &str, context: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new(operator)
        .with_can_spill(true)
        .register(context.memory_pool())
}

fn spill_error(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, cause) => Error::spill_failure(cause),
        other => other.into(),
    }
}

pub(super) struct SpillFile {
    folder: Arc<SpillFolder>,
    schema: SchemaRef,
    /// The file is created only when it gets its first rows.
    writer: Option<Writer>,
}

impl SpillFile {
    pub(super) fn new(folder: Arc<SpillFolder>, schema: SchemaRef) -> Self {
        Self {
            folder,
            schema,
            writer: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.writer.is_none()
    }

    pub(super) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let bytes = used_bytes(rows);
        let piece_count = bytes / PIECE_BYTES + 1;
        let piece_rows = rows.num_rows().div_ceil(piece_count).max(1);
        for start in (0..rows.num_rows()).step_by(piece_rows) {
            let length = piece_rows.min(rows.num_rows() - start);
            let piece = compact_rows(&rows.slice(start, length))?;
            self.writer()?.write(&piece).map_err(spill_error)?;
        }
        self.folder
            .written_bytes
            .fetch_add(bytes as u64, Ordering::Relaxed);
        Ok(())
    }

    fn writer(&mut self) -> Result<&mut Writer> {
        match &mut self.writer {
            Some(writer) => Ok(writer),
            unopened => {
                let file =
                    tempfile::tempfile_in(&self.folder.path).map_err(Error::spill_failure)?;
                let writer = Writer::try_new_buffered(file, &self.schema).map_err(spill_error)?;
                Ok(unopened.insert(writer))
            }
        }
    }

    /// Reads the rows back, in the order in which they were written.
    pub(super) fn read(self) -> Result<SendableRecordBatchStream> {
        let Some(writer) = self.writer else {
            return Ok(Box::pin(EmptyRecordBatchStream::new(self.schema)));
        };
        let batches = stream::try_unfold(into_reader(writer)?, |mut reader| async {
            // Reading never waits, and a cancel must get its turn.
            tokio::task::yield_now().await;
            let rows = read_batch(&mut reader)?;
            Ok(rows.map(|rows| (rows, reader)))
        });
        Ok(batch_stream(self.schema, batches))
    }
}

fn into_reader(writer: Writer) -> Result<Reader> {
    let buffered = writer.into_inner().map_err(spill_error)?;
    let mut file = buffered
        .into_inner()
        .map_err(|failure| Error::spill_failure(failure.into_error()))?;
    file.rewind().map_err(Error::spill_failure)?;
    Reader::try_new_buffered(file, None).map_err(spill_error)
}

/// Reads the next pieces of a file as one batch, since those of a bucket may be very small.
fn read_batch(reader: &mut Reader) -> Result<Option<RecordBatch>> {
    let mut pieces = Vec::new();
    let mut row_count = 0;
    let mut bytes = 0;
    while row_count < BATCH_ROWS / 2
        && bytes < PIECE_BYTES / 2
        && let Some(piece) = reader.next()
    {
        let piece = piece.map_err(spill_error)?;
        row_count += piece.num_rows();
        bytes += used_bytes(&piece);
        pieces.push(piece);
    }
    if row_count == 0 {
        return Ok(None);
    }
    Ok(Some(concat_batches(&reader.schema(), &pieces)?))
}

/// Buckets are spill files among which rows are partitioned by a hash, so that rows with equal keys
/// share a file.
pub(super) struct Buckets {
    seed: u64,
    pub(super) files: Vec<SpillFile>,
}

impl Buckets {
    /// Each set of buckets has its own seed, so that the rows of one file can be partitioned again.
    pub(super) fn new(folder: &Arc<SpillFolder>, schema: &SchemaRef) -> Self {
        let files = (0..BUCKET_COUNT)
            .map(|_| SpillFile::new(folder.clone(), schema.clone()))
            .collect();
        Self {
            seed: rand::random(),
            files,
        }
    }

    /// Makes empty buckets that partition rows of another schema in the same way as these.
    pub(super) fn with_same_hash(&self, schema: &SchemaRef) -> Self {
        Self {
            seed: self.seed,
            ..Self::new(&self.files[0].folder, schema)
        }
    }

    /// Writes each row to the bucket of its keys.
    pub(super) fn write(&mut self, rows: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(keys, &RandomState::with_seed(self.seed), &mut hashes)?;
        let mut rows_by_bucket = vec![Vec::new(); BUCKET_COUNT];
        for (row, hash) in (0..).zip(hashes) {
            rows_by_bucket[(hash >> 32) as usize % BUCKET_COUNT].push(row);
        }
        for (file, indices) in self.files.iter_mut().zip(rows_by_bucket) {
            let row_count = indices.len();
            let columns = take_arrays(rows.columns(), &UInt32Array::from(indices), None)?;
            let bucket_rows = batch(&file.schema, columns, row_count)?;
            file.write(&bucket_rows)?;
        }
        Ok(())
    }
}
