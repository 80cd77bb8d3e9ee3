//! Reads the build side of a join into memory and indexes it, or spills it if it does not fit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use covey_sql::error::{Result, bail};
use covey_storage::container::{compact, compact_rows};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;

use super::filter::PairFilter;
use super::index::Index;
use super::keys::JoinKeys;
use super::spill::SpilledJoin;
use super::{BUILD, Join, Joiner};
use crate::operators::spill::spillable_memory;
use crate::operators::width::max_copied_bytes;
use crate::operators::{batch, used_bytes};

/// A column of texts with more buffers than this is rewritten, since every batch that takes a text
/// from an array copies the array's list of buffers.
const MAX_TEXT_BUFFERS: usize = 8;

#[derive(Clone)]
pub(super) enum BuildSide {
    InMemory(Arc<BuildTable>),
    Spilled(Arc<SpilledJoin>),
}

pub(super) struct BuildTable {
    pub(super) rows: RecordBatch,
    /// Putting one of the rows in a pair copies at most so many bytes of variable size.
    pub(super) max_copied_bytes: usize,
    /// These keys must be compared where codes agree. There are none if the code is the key.
    pub(super) hashed_keys: Vec<ArrayRef>,
    pub(super) index: Index,
    pub(super) filter: Option<PairFilter>,
    /// There is a flag for each row if the join tracks the build side's matches, and else none.
    pub(super) has_matched: Vec<AtomicBool>,
    /// So many partitions are still probing the table.
    pub(super) prober_count: AtomicUsize,
    _memory: MemoryReservation,
}

pub(super) async fn read_build_side(
    joiner: Joiner,
    mut input: SendableRecordBatchStream,
    prober_count: usize,
) -> Result<BuildSide> {
    let memory = spillable_memory("Join", &joiner.context);
    let mut batches = Vec::new();
    while let Some(rows) = input.try_next().await? {
        // The rows are held twice while they are made into one batch.
        let bytes = 2 * used_bytes(&rows) + rows.num_rows() * Index::MAX_BYTES_PER_ROW;
        let reserved = memory.try_grow(bytes);
        batches.push(compact_rows(&rows)?);
        if let Err(refusal) = reserved {
            // The operators below may need this memory while the rest of the input is spilled.
            drop(memory);
            return match SpilledJoin::new(&joiner, batches, input, prober_count).await? {
                Some(spilled) => Ok(BuildSide::Spilled(Arc::new(spilled))),
                None => Err(refusal.into()),
            };
        }
    }
    let _timer = joiner.metrics.elapsed_compute().timer();
    let rows = concat_batches(&input.schema(), &batches)?;
    batches.clear();
    let table = BuildTable::new(&joiner.join, rows, prober_count, memory)?;
    Ok(BuildSide::InMemory(Arc::new(table)))
}

impl BuildTable {
    fn new(
        join: &Join,
        rows: RecordBatch,
        prober_count: usize,
        memory: MemoryReservation,
    ) -> Result<Self> {
        if rows.num_rows() > i32::MAX as usize {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "the smaller side of a join has more than {} rows on one node",
                i32::MAX
            );
        }
        let columns = rows.columns().iter().map(with_few_buffers).collect();
        let rows = batch(rows.schema_ref(), columns, rows.num_rows())?;
        let keys = JoinKeys::evaluate(join, BUILD, &rows)?;
        let index = Index::new(&keys.codes);
        let flag_count = if join.tracks_matches(BUILD) {
            rows.num_rows()
        } else {
            0
        };
        memory.resize(used_bytes(&rows) + index.memory_bytes() + flag_count);
        let filter = PairFilter::new(join, &rows)?;
        let row_bytes = join.copied_bytes(BUILD, &rows, filter.as_ref());
        let key_bytes = max_copied_bytes(&keys.hashed_keys);
        let constant_bytes = filter.as_ref().map_or(0, |filter| filter.repeated_bytes);
        Ok(Self {
            max_copied_bytes: row_bytes + key_bytes + constant_bytes,
            filter,
            rows,
            hashed_keys: keys.hashed_keys,
            index,
            has_matched: (0..flag_count).map(|_| AtomicBool::new(false)).collect(),
            prober_count: AtomicUsize::new(prober_count),
            _memory: memory,
        })
    }
}

fn with_few_buffers(column: &ArrayRef) -> ArrayRef {
    if column.data_type().is_nested() {
        return compact(column.clone());
    }
    if let Some(texts) = column.as_string_view_opt()
        && texts.data_buffers().len() > MAX_TEXT_BUFFERS
    {
        return Arc::new(texts.gc());
    }
    if let Some(bytes) = column.as_binary_view_opt()
        && bytes.data_buffers().len() > MAX_TEXT_BUFFERS
    {
        return Arc::new(bytes.gc());
    }
    column.clone()
}
