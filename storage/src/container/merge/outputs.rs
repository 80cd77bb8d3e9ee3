//! Encodes a merge's sorted rows, each with the others of its shard.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::Layout;
use crate::Result;
use crate::catalog::Cluster;
use crate::container::parquet::{CHUNKS_PER_ROW_GROUP, Encoder};
use crate::container::part::compact_rows;
use crate::ids::{ColumnId, ShardId};
use crate::shards::hash_rows;
use crate::values::RowSet;

/// A container that has yet to be finished and written.
pub(super) struct Encoded {
    pub(super) shard: ShardId,
    pub(super) encoder: Encoder,
    pub(super) row_ids: RowSet,
}

pub(super) struct Outputs {
    layout: Arc<Layout>,
    cluster: Arc<Cluster>,
    home: ShardId,
    /// The places of the hashed columns, if rows may belong to other shards than `home`.
    hashed: Option<Vec<usize>>,
    by_shard: BTreeMap<ShardId, Encoded>,
}

impl Outputs {
    pub(super) fn new(
        layout: Arc<Layout>,
        cluster: Arc<Cluster>,
        home: ShardId,
        hashed: Option<Vec<usize>>,
    ) -> Self {
        Self {
            layout,
            cluster,
            home,
            hashed,
            by_shard: BTreeMap::new(),
        }
    }

    pub(super) fn push(&mut self, chunk: &RecordBatch) -> Result<()> {
        let Some(hashed) = &self.hashed else {
            return self.push_to(self.home, chunk);
        };
        let hashes = hash_rows(chunk.project(hashed)?.columns())?;
        for (shard, own) in hashes
            .into_iter()
            .map(|hash| self.cluster.shard_of(hash))
            .zip(0_u32..)
            .into_group_map()
        {
            self.push_to(shard, &take_record_batch(chunk, &UInt32Array::from(own))?)?;
        }
        self.limit_waiting_rows()
    }

    /// Of all the files so far.
    pub(super) fn file_bytes(&self) -> u64 {
        self.by_shard
            .values()
            .map(|output| output.encoder.file_bytes())
            .sum()
    }

    /// Later rows of its shard go to a new container.
    pub(super) fn take_largest(&mut self) -> Option<Encoded> {
        let shard = self
            .by_shard
            .values()
            .max_by_key(|output| output.encoder.file_bytes())?
            .shard;
        self.by_shard.remove(&shard)
    }

    fn push_to(&mut self, shard: ShardId, rows: &RecordBatch) -> Result<()> {
        let Layout {
            columns,
            chunk_bytes,
            ..
        } = &*self.layout;
        let output = match self.by_shard.entry(shard) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Encoded {
                shard,
                encoder: Encoder::new(columns, *chunk_bytes)?,
                row_ids: RowSet::default(),
            }),
        };
        if let Some(place) = columns.iter().position(|column| column.id == ColumnId::ROW) {
            let ids = rows.column(place).as_primitive::<Int64Type>().values();
            output
                .row_ids
                .0
                .extend(ids.iter().map(|id| id.cast_unsigned()));
        }
        // A few rows that wait would otherwise keep all the text that they were read with.
        output.encoder.push(compact_rows(rows)?.columns()).map(drop)
    }

    /// However many shards there are, the rows that wait for them take no more than two row groups would.
    fn limit_waiting_rows(&mut self) -> Result<()> {
        let max_bytes = 2 * CHUNKS_PER_ROW_GROUP as u64 * self.layout.chunk_bytes;
        while self
            .by_shard
            .values()
            .map(|output| output.encoder.waiting_bytes())
            .sum::<u64>()
            > max_bytes
            && let Some(fullest) = self
                .by_shard
                .values_mut()
                .max_by_key(|output| output.encoder.waiting_bytes())
        {
            fullest.encoder.flush()?;
        }
        Ok(())
    }
}
