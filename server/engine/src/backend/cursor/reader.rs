//! Reads a query's rows in any order, by keeping those that have passed.

use std::io::{Seek, SeekFrom};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use covey_exec::operators::compacted;
use covey_sql::error::{Error, Result, SqlState};
use futures::TryStreamExt;
use tempfile::SpooledTempFile;

use crate::rows::RowStream;

const IN_MEMORY_BYTES: usize = 1 << 20;
/// A cursor that is neither held nor `SCROLL` can go back until it has passed this much.
const UNASKED_BYTES: u64 = 64 << 20;

struct Spool {
    file: SpooledTempFile,
    /// Each batch's first row, and where it lies.
    starts: Vec<(u64, u64)>,
}

/// Rows count from 1.
pub(super) struct Reader {
    /// `None` once they have all come.
    rows: Option<RowStream>,
    read_count: u64,
    /// The batch that was last used, after the number of its first row.
    current: Option<(u64, RecordBatch)>,
    spool: Option<Spool>,
    keeps_all: bool,
}

pub(super) fn forward_only() -> Error {
    (SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE.error("cursor can only scan forward"))
        .with_hint("Declare it with SCROLL option to enable backward scan.")
}

impl Reader {
    /// With no folder to spill to, it keeps nothing.
    pub(super) fn new(rows: RowStream, folder: Option<&Path>, keeps_all: bool) -> Self {
        let spool = folder.map(|folder| Spool {
            file: tempfile::spooled_tempfile_in(IN_MEMORY_BYTES, folder),
            starts: Vec::new(),
        });
        Self {
            rows: Some(rows),
            read_count: 0,
            current: None,
            spool,
            keeps_all,
        }
    }

    pub(super) fn has_all(&self) -> bool {
        self.rows.is_none()
    }

    /// Reads on until it has that many rows. Gives how many of them there are.
    pub(super) async fn reach(&mut self, count: u64) -> Result<u64> {
        while self.read_count < count
            && let Some(rows) = &mut self.rows
        {
            match rows.try_next().await.inspect_err(|error| {
                *rows = Box::pin(futures::stream::repeat(Err(error.clone())))
            })? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => self.keep(batch)?,
                None => self.rows = None,
            }
        }
        Ok(self.read_count.min(count))
    }

    fn keep(&mut self, batch: RecordBatch) -> Result<()> {
        let first = self.read_count + 1;
        self.read_count += batch.num_rows() as u64;
        let batch = &self.current.insert((first, batch)).1;
        // If writing fails, the spool is lost rather than left with a gap.
        let Some(mut spool) = self.spool.take() else {
            return Ok(());
        };
        let offset = spool.file.seek(SeekFrom::End(0))?;
        if self.keeps_all || offset < UNASKED_BYTES {
            let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
            writer.write(&compacted(batch)?)?;
            std::io::Write::write_all(&mut spool.file, &writer.into_inner()?)?;
            spool.starts.push((first, offset));
            self.spool = Some(spool);
        }
        Ok(())
    }

    /// The batch that has a row, after the number of its first. `None` if there is no such row.
    pub(super) async fn batch_with(&mut self, row: u64) -> Result<Option<(u64, RecordBatch)>> {
        if row == 0 || self.reach(row).await? < row {
            return Ok(None);
        }
        if !self
            .current
            .as_ref()
            .is_some_and(|(first, batch)| (*first..first + batch.num_rows() as u64).contains(&row))
        {
            let Spool { file, starts } = self.spool.as_mut().ok_or_else(forward_only)?;
            let (first, offset) = starts[starts.partition_point(|&(first, _)| first <= row) - 1];
            file.seek(SeekFrom::Start(offset))?;
            self.current = StreamReader::try_new(file, None)?
                .next()
                .transpose()?
                .map(|batch| (first, batch));
        }
        Ok(self.current.clone())
    }
}
