//! The side of a join that is kept in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::concat_batches;
use covey_sql::error::{Result, bail};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::normalize_float_zero;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;

use super::index::Index;
use super::overflow::Overflow;
use super::{Alone, BUILD, Join, Work};
use crate::operators::integers::{integers, is_integer};
use crate::operators::spill::spillable_memory;
use crate::operators::{batch, compacted, used_bytes};

/// Every batch that takes a text from an array copies the array's list of buffers.
const MAX_TEXT_BUFFERS: usize = 8;

/// The keys of some rows, and a code for each row that may match.
pub(super) struct Keys {
    pub(super) codes: Int64Array,
    /// Those to compare where codes agree. There are none if the code is the key.
    pub(super) unproven: Vec<ArrayRef>,
}

impl Keys {
    pub(super) fn of(join: &Join, side: usize, rows: &RecordBatch) -> Result<Self> {
        let mut keys = Vec::new();
        for pair in &join.keys {
            keys.push(normalize_float_zero(
                &pair[side].evaluate(rows)?.into_array(rows.num_rows())?,
            ));
        }
        if let [only] = &keys[..]
            && is_integer(only.data_type())
            && !join.layout.matches_nulls
        {
            return Ok(Self {
                codes: integers(only),
                unproven: Vec::new(),
            });
        }
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(&keys, &RandomState::with_seed(1), &mut hashes)?;
        let nulls = (keys.iter().filter(|_| !join.layout.matches_nulls))
            .fold(None, |nulls, key| {
                NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref())
            });
        Ok(Self {
            codes: Int64Array::new(hashes.into_iter().map(u64::cast_signed).collect(), nulls),
            unproven: keys,
        })
    }
}

pub(super) struct Built {
    pub(super) rows: RecordBatch,
    pub(super) unproven_keys: Vec<ArrayRef>,
    pub(super) index: Index,
    /// For each row, if the join gives any of them alone.
    pub(super) has_matched: Vec<AtomicBool>,
    /// The partitions that are still matching rows with it.
    pub(super) prober_count: AtomicUsize,
    _memory: MemoryReservation,
}

#[derive(Clone)]
pub(super) enum Held {
    InMemory(Arc<Built>),
    OnDisk(Arc<Overflow>),
}

pub(super) async fn hold(
    work: Work,
    mut input: SendableRecordBatchStream,
    prober_count: usize,
) -> Result<Held> {
    let (mut batches, memory) = (Vec::new(), spillable_memory("Join", &work.context));
    while let Some(rows) = input.try_next().await? {
        // They are held twice while they are made into one batch.
        let reserved =
            memory.try_grow(2 * used_bytes(&rows) + rows.num_rows() * Index::BYTES_PER_ROW);
        batches.push(compacted(&rows)?);
        if let Err(refusal) = reserved {
            drop(memory);
            return Ok(Held::OnDisk(Arc::new(
                Overflow::of(&work, batches, input, prober_count)
                    .await?
                    .ok_or(refusal)?,
            )));
        }
    }
    let _timer = work.metrics.elapsed_compute().timer();
    let rows = concat_batches(&input.schema(), &std::mem::take(&mut batches))?;
    Built::of(&work.join, rows, prober_count, memory).map(|built| Held::InMemory(Arc::new(built)))
}

impl Built {
    fn of(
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
        let rows = with_few_buffers(&rows)?;
        let Keys { codes, unproven } = Keys::of(join, BUILD, &rows)?;
        let marked_count = if join.alone(BUILD) == Alone::None {
            0
        } else {
            rows.num_rows()
        };
        let index = Index::of(&codes);
        memory.resize(used_bytes(&rows) + index.memory_bytes() + marked_count);
        Ok(Self {
            index,
            unproven_keys: unproven,
            has_matched: (0..marked_count).map(|_| AtomicBool::new(false)).collect(),
            prober_count: prober_count.into(),
            rows,
            _memory: memory,
        })
    }
}

fn with_few_buffers(rows: &RecordBatch) -> Result<RecordBatch> {
    let own = |column: &ArrayRef| -> ArrayRef {
        match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(texts), _) if texts.data_buffers().len() > MAX_TEXT_BUFFERS => {
                Arc::new(texts.gc())
            }
            (_, Some(bytes)) if bytes.data_buffers().len() > MAX_TEXT_BUFFERS => {
                Arc::new(bytes.gc())
            }
            _ => column.clone(),
        }
    };
    batch(
        rows.schema_ref(),
        rows.columns().iter().map(own).collect(),
        rows.num_rows(),
    )
}
