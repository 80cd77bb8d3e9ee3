//! Rows that wait on disk. Their files have no names, so they go when they are dropped or the process ends.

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
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream;

use super::{BATCH_ROWS, batch, compacted, used_bytes};

/// Of what is read at a time. A merge holds this much of each of its files.
const PIECE_BYTES: usize = 256 << 10;
const BUCKET_COUNT: usize = 32;
/// Rows that have been dealt this often, and still do not fit, never will.
pub(super) const MAX_DEPTH: usize = 4;

#[derive(Debug)]
pub struct SpillFolder {
    pub path: PathBuf,
    pub written_bytes: AtomicU64,
}

impl SpillFolder {
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            path,
            written_bytes: 0.into(),
        })
    }

    pub(super) fn of(context: &TaskContext) -> Result<Arc<Self>> {
        context
            .session_config()
            .get_extension()
            .ok_or_else(|| Error::bug("a task has no folder to spill to"))
    }
}

/// For an operator that spills when it is refused.
pub(super) fn spillable_memory(operator: &str, context: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new(operator)
        .with_can_spill(true)
        .register(context.memory_pool())
}

fn failure(error: ArrowError) -> Error {
    if let ArrowError::IoError(_, cause) = error {
        Error::spill_failure(cause)
    } else {
        error.into()
    }
}

pub(super) struct SpillFile {
    folder: Arc<SpillFolder>,
    schema: SchemaRef,
    /// `None` until it has rows.
    writer: Option<StreamWriter<BufWriter<File>>>,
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
        let length = rows.num_rows().div_ceil(bytes / PIECE_BYTES + 1).max(1);
        for start in (0..rows.num_rows()).step_by(length) {
            let writer = match &mut self.writer {
                Some(writer) => writer,
                unopened => {
                    let file =
                        tempfile::tempfile_in(&self.folder.path).map_err(Error::spill_failure)?;
                    unopened.insert(
                        StreamWriter::try_new_buffered(file, &self.schema).map_err(failure)?,
                    )
                }
            };
            writer
                .write(&compacted(
                    &rows.slice(start, length.min(rows.num_rows() - start)),
                )?)
                .map_err(failure)?;
        }
        self.folder
            .written_bytes
            .fetch_add(bytes as u64, Ordering::Relaxed);
        Ok(())
    }

    /// Its rows, in the order in which they were written.
    pub(super) fn read(self) -> Result<SendableRecordBatchStream> {
        let open = |writer: StreamWriter<BufWriter<File>>| {
            let written = writer.into_inner().map_err(failure)?.into_inner();
            let mut file = written.map_err(|failed| Error::spill_failure(failed.into_error()))?;
            file.rewind().map_err(Error::spill_failure)?;
            StreamReader::try_new_buffered(file, None).map_err(failure)
        };
        let batches = stream::try_unfold(self.writer.map(open).transpose()?, |mut reader| async {
            // Reading never waits, and a cancel must get its turn.
            tokio::task::yield_now().await;
            let rows = reader.as_mut().map(next_rows).transpose()?.flatten();
            datafusion::error::Result::<_>::Ok(rows.zip(Some(reader)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema,
            batches,
        )))
    }
}

fn next_rows(reader: &mut StreamReader<BufReader<File>>) -> Result<Option<RecordBatch>> {
    let (mut pieces, mut row_count, mut bytes) = (Vec::new(), 0, 0);
    while row_count < BATCH_ROWS / 2
        && bytes < PIECE_BYTES / 2
        && let Some(piece) = reader.next().transpose().map_err(failure)?
    {
        (row_count, bytes) = (row_count + piece.num_rows(), bytes + used_bytes(&piece));
        pieces.push(piece);
    }
    Ok((row_count > 0)
        .then(|| concat_batches(&reader.schema(), &pieces))
        .transpose()?)
}

/// Files among which rows are dealt, so that those with equal keys share one.
pub(super) struct Buckets {
    seed: u64,
    pub(super) files: Vec<SpillFile>,
}

impl Buckets {
    /// Each has a hash of its own, so that the rows of one of its files can be dealt again.
    pub(super) fn new(folder: &Arc<SpillFolder>, schema: &SchemaRef) -> Self {
        let files = (0..BUCKET_COUNT)
            .map(|_| SpillFile::new(folder.clone(), schema.clone()))
            .collect();
        Self {
            seed: rand::random(),
            files,
        }
    }

    /// For other rows, which are dealt in the same way.
    pub(super) fn alike(&self, schema: &SchemaRef) -> Self {
        Self {
            seed: self.seed,
            ..Self::new(&self.files[0].folder, schema)
        }
    }

    pub(super) fn deal(&mut self, rows: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        let (mut hashes, mut shares) = (vec![0; rows.num_rows()], vec![Vec::new(); BUCKET_COUNT]);
        create_hashes(keys, &RandomState::with_seed(self.seed), &mut hashes)?;
        (0..)
            .zip(hashes)
            .for_each(|(row, hash)| shares[(hash >> 32) as usize % BUCKET_COUNT].push(row));
        for (file, share) in self.files.iter_mut().zip(shares) {
            let row_count = share.len();
            file.write(&batch(
                &file.schema.clone(),
                take_arrays(rows.columns(), &UInt32Array::from(share), None)?,
                row_count,
            )?)?;
        }
        Ok(())
    }
}
