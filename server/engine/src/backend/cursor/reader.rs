//! Reads a query's rows in any order, by keeping those that have passed. Rows count from 1.

use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::container::compact_rows;
use futures::{StreamExt, TryStreamExt};
use tempfile::SpooledTempFile;

use crate::rows::RowStream;

/// A spool moves from memory to a file when it grows past this size.
const MAX_IN_MEMORY_BYTES: usize = 1 << 20;
/// A cursor that is neither held nor `SCROLL` can go back until it has passed this much.
const LIMITED_RETENTION_BYTES: u64 = 64 << 20;

/// How many of the rows that have passed a reader keeps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retention {
    Nothing,
    /// The reader keeps all rows until they fill [`LIMITED_RETENTION_BYTES`], and then none.
    Limited,
    All,
}

pub(super) fn forward_only() -> Error {
    SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
        .error("cursor can only scan forward")
        .with_hint("Declare it with SCROLL option to enable backward scan.")
}

#[derive(Clone)]
pub(super) struct NumberedBatch {
    /// The number of the batch's first row among all of the query's.
    pub(super) first_row: u64,
    pub(super) rows: RecordBatch,
}

impl NumberedBatch {
    fn contains(&self, row: u64) -> bool {
        let end = self.first_row + self.rows.num_rows() as u64;
        (self.first_row..end).contains(&row)
    }
}

pub(super) struct Reader {
    /// The rows that are still to come, or `None` once the query has ended.
    unread: Option<RowStream>,
    read_count: u64,
    /// The batch that was last used.
    current: Option<NumberedBatch>,
    retention: Retention,
    /// All rows that have passed, or `None` if the reader cannot go back.
    spool: Option<Spool>,
}

impl Reader {
    pub(super) fn new(rows: RowStream, retention: Retention, spill_folder: &Path) -> Self {
        let spool = match retention {
            Retention::Nothing => None,
            Retention::Limited | Retention::All => Some(Spool::new(spill_folder)),
        };
        Self {
            unread: Some(rows),
            read_count: 0,
            current: None,
            retention,
            spool,
        }
    }

    pub(super) fn has_all_rows(&self) -> bool {
        self.unread.is_none()
    }

    /// Reads all rows that are left, and gives how many the query has.
    pub(super) async fn read_to_end(&mut self) -> Result<u64> {
        self.read_up_to(u64::MAX).await
    }

    /// Reads on until it has this row. Gives the row's number, or that of the last row if the
    /// query ends before it.
    pub(super) async fn read_up_to(&mut self, row: u64) -> Result<u64> {
        while self.read_count < row
            && let Some(unread) = &mut self.unread
        {
            match unread.try_next().await {
                Ok(Some(batch)) if batch.num_rows() == 0 => {}
                Ok(Some(batch)) => self.keep(batch)?,
                Ok(None) => self.unread = None,
                Err(error) => {
                    // Later reads must fail too, or the failure would pass for the end of the rows.
                    *unread = futures::stream::repeat(Err(error.clone())).boxed();
                    return Err(error);
                }
            }
        }
        Ok(self.read_count.min(row))
    }

    /// Gives the batch that has this row, or `None` if there is no such row.
    pub(super) async fn batch_with(&mut self, row: u64) -> Result<Option<NumberedBatch>> {
        if row == 0 || self.read_up_to(row).await? < row {
            return Ok(None);
        }
        let is_current = matches!(&self.current, Some(batch) if batch.contains(row));
        if !is_current {
            let spool = self.spool.as_mut().ok_or_else(forward_only)?;
            self.current = spool.batch_with(row)?;
        }
        Ok(self.current.clone())
    }

    /// Makes a batch that has just come the current one, and adds it to the spool.
    fn keep(&mut self, rows: RecordBatch) -> Result<()> {
        let first_row = self.read_count + 1;
        self.read_count += rows.num_rows() as u64;
        let batch = self.current.insert(NumberedBatch { first_row, rows });
        // If writing fails, the spool is lost rather than left with a gap.
        let Some(mut spool) = self.spool.take() else {
            return Ok(());
        };
        if self.retention == Retention::All || spool.size_bytes < LIMITED_RETENTION_BYTES {
            spool.append(batch)?;
            self.spool = Some(spool);
        }
        Ok(())
    }
}

/// Batches in Arrow's IPC format, one after another.
struct Spool {
    file: SpooledTempFile,
    size_bytes: u64,
    index: Vec<IndexEntry>,
}

#[derive(Clone, Copy)]
struct IndexEntry {
    first_row: u64,
    offset_bytes: u64,
}

impl Spool {
    fn new(folder: &Path) -> Self {
        Self {
            file: tempfile::spooled_tempfile_in(MAX_IN_MEMORY_BYTES, folder),
            size_bytes: 0,
            index: Vec::new(),
        }
    }

    fn append(&mut self, batch: &NumberedBatch) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), &batch.rows.schema())?;
        writer.write(&compact_rows(&batch.rows)?)?;
        let bytes = writer.into_inner()?;

        let offset_bytes = self.file.seek(SeekFrom::End(0))?;
        self.file.write_all(&bytes)?;
        self.size_bytes += bytes.len() as u64;
        self.index.push(IndexEntry {
            first_row: batch.first_row,
            offset_bytes,
        });
        Ok(())
    }

    /// Reads back the batch that has this row, which must have been appended.
    fn batch_with(&mut self, row: u64) -> Result<Option<NumberedBatch>> {
        let following = self.index.partition_point(|entry| entry.first_row <= row);
        let entry = self.index[following - 1];
        self.file.seek(SeekFrom::Start(entry.offset_bytes))?;
        let mut reader = StreamReader::try_new(&mut self.file, None)?;
        let Some(rows) = reader.next().transpose()? else {
            return Ok(None);
        };
        Ok(Some(NumberedBatch {
            first_row: entry.first_row,
            rows,
        }))
    }
}
